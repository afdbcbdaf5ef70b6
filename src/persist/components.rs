//! The components of a PVM, with their variances.

use std::sync::Arc;

use half::bf16;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::Stored;
use super::container::{ANY_LENGTH, Reader, Writer, check_consistent, invalid_file};
use crate::components::additive::AdditiveVariance;
use crate::components::{
    Component, ComponentVariance, Ensemble, KernelSvm, KernelVariance, MeanFunction, TextScores,
    landmark_count,
};
use crate::error::Result;
use crate::predict::KernelMachines;

/// An entry of the list `ensemble`. Each kind has its own tensor names.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum ComponentRecord {
    Additive,
    Text,
    Network,
    KernelSvm { mean: Option<MeanFunction> },
}

impl Writer {
    pub fn write_ensemble(&mut self, ensemble: &Ensemble) {
        let write_component = |component: &Component| match component {
            Component::Additive(model) => {
                model.write(self);
                ComponentRecord::Additive
            }
            Component::Text(scores) => {
                self.write_value("text.component", scores);
                ComponentRecord::Text
            }
            Component::Network(network) => {
                self.write_network(network);
                ComponentRecord::Network
            }
            Component::KernelSvm(KernelSvm { machines, mean }) => {
                machines.write(self);
                ComponentRecord::KernelSvm { mean: *mean }
            }
        };
        let records: Vec<ComponentRecord> =
            ensemble.components().iter().map(write_component).collect();
        self.write_value("ensemble", records);
    }

    pub fn write_variance(&mut self, variance: &ComponentVariance) {
        match variance {
            ComponentVariance::Additive(AdditiveVariance {
                nodes,
                extrapolation,
                output_terms,
            }) => {
                self.write_tensor(
                    "variance.nodes",
                    &[nodes.len()],
                    nodes.iter().map(|node| node.to_bits()),
                );
                self.write_vector("variance.beyond", extrapolation);
                self.write_array("variance.tables", output_terms.view());
            }
            ComponentVariance::Text(variance) => self.write_value("variance.text", variance),
            ComponentVariance::Network(variance) => self.write_network_variance(variance),
            ComponentVariance::KernelSvm(KernelVariance { transform, means, variances }) => {
                let shape = (transform.depth, transform.width);
                let transform = Array2::from_shape_fn(shape, |(i, j)| transform.get(i, j));
                self.write_array("variance.transform", transform.view());
                self.write_array("variance.means", means.view());
                self.write_array("variance.features", variances.view());
            }
        }
    }
}

impl Reader<'_> {
    /// The components that `records` list, whose SVMs are `machines`.
    pub fn read_ensemble(
        &self,
        records: &[ComponentRecord],
        machines: KernelMachines,
    ) -> Result<Ensemble> {
        let inconsistent = || invalid_file("ensemble is inconsistent");
        let Some((&ComponentRecord::KernelSvm { mean }, logit_records)) = records.split_last()
        else {
            return Err(inconsistent());
        };
        let has_valid_mean =
            mean.is_none_or(|mean| mean.component_index < logit_records.len() && mean.slope > 0.0);
        let has_repeats =
            (1..records.len()).any(|index| records[..index].contains(&records[index]));
        check_consistent("ensemble", has_valid_mean && !has_repeats)?;
        let (column_count, output_count) = (machines.column_count(), machines.layout().columns);
        let read_component = |record: &ComponentRecord| match record {
            ComponentRecord::Additive => {
                Ok(Component::Additive(Arc::new(self.read_additive(column_count, output_count)?)))
            }
            ComponentRecord::Text => {
                let scores: TextScores = self.read_value("text.component")?;
                let is_valid =
                    scores.first_column < column_count && scores.intercepts.len() == output_count;
                check_consistent("text.component", is_valid).map(|()| Component::Text(scores))
            }
            ComponentRecord::Network => {
                Ok(Component::Network(Arc::new(self.read_network(column_count, output_count)?)))
            }
            ComponentRecord::KernelSvm { .. } => Err(inconsistent()),
        };
        let logit_components = logit_records.iter().map(read_component).collect::<Result<_>>()?;
        Ok(Ensemble::new(logit_components, KernelSvm { machines, mean }))
    }

    pub fn read_variance(
        &self,
        component: &Component,
        output_count: usize,
    ) -> Result<ComponentVariance> {
        Ok(match component {
            Component::Additive(model) => {
                let node_count = model.variables.iter().map(|variable| variable.table_len()).sum();
                let nodes = self.read_vector("variance.nodes", node_count)?;
                let nodes: Vec<bf16> = nodes.into_iter().map(bf16::from_bits).collect();
                check_consistent("variance.nodes", nodes.iter().all(|node| node.is_finite()))?;
                ComponentVariance::Additive(AdditiveVariance {
                    nodes,
                    extrapolation: self.read_vector("variance.beyond", model.variables.len())?,
                    output_terms: self.read_array("variance.tables", [output_count, 2])?,
                })
            }
            Component::Text(_) => {
                let variance = self.read_value("variance.text")?;
                check_consistent("variance.text", (0.0..f32::MAX.into()).contains(&variance))?;
                ComponentVariance::Text(variance)
            }
            Component::Network(_) => {
                ComponentVariance::Network(self.read_network_variance(output_count)?)
            }
            Component::KernelSvm(svms) => {
                let transform = self.read_array(
                    "variance.transform",
                    [landmark_count(&svms.machines), ANY_LENGTH],
                )?;
                check_consistent("variance.transform", transform.ncols() <= transform.nrows())?;
                ComponentVariance::KernelSvm(KernelVariance {
                    means: self.read_array("variance.means", [transform.ncols() + 1])?,
                    variances: self
                        .read_array("variance.features", [output_count, transform.ncols() + 1])?,
                    transform: KernelVariance::pack_transform(transform.view()),
                })
            }
        })
    }
}
