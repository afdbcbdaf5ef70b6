//! The components of one model, in the order of the calibrator's weights.

use super::additive::AdditiveModel;
use super::network::Network;
use super::{Component, KernelSvm};
use crate::calibration::ComponentScores;
use crate::data::Features;
use crate::error::{Error, Result};
use crate::predict::{DecisionFunctions, KernelMachines};

/// Any number of components that predict logits, followed by the grid of SVMs.
#[derive(Clone, Debug)]
pub(crate) struct Ensemble(Vec<Component>);

impl Ensemble {
    pub fn new(mut logit_components: Vec<Component>, svms: KernelSvm) -> Self {
        logit_components.push(Component::KernelSvm(svms));
        Self(logit_components)
    }

    pub fn components(&self) -> &[Component] {
        &self.0
    }

    pub fn logit_components(&self) -> &[Component] {
        &self.0[..self.0.len() - 1]
    }

    pub fn svms(&self) -> &KernelSvm {
        match self.0.last() {
            Some(Component::KernelSvm(svms)) => svms,
            _ => unreachable!("the constructor puts the SVMs last"),
        }
    }

    /// The additive model with its index, if there is one.
    pub fn find_additive(&self) -> Option<(usize, &AdditiveModel)> {
        self.0.iter().enumerate().find_map(|(index, component)| match component {
            Component::Additive(model) => Some((index, &**model)),
            _ => None,
        })
    }

    /// The network with its index, if there is one.
    pub fn find_network(&self) -> Option<(usize, &Network)> {
        self.0.iter().enumerate().find_map(|(index, component)| match component {
            Component::Network(network) => Some((index, &**network)),
            _ => None,
        })
    }

    /// This ensemble, with `functions` as the decision functions of its SVMs.
    pub fn with_functions(&self, functions: DecisionFunctions) -> Self {
        let KernelSvm { machines, mean } = self.svms();
        let machines = KernelMachines { map: machines.map.clone(), functions };
        Self::new(self.logit_components().to_vec(), KernelSvm { machines, mean: *mean })
    }

    /// The column count of a row in the model's input form.
    pub fn column_count(&self) -> usize {
        self.svms().machines.column_count()
    }

    pub fn estimate_row_cost(&self) -> f64 {
        self.0.iter().map(Component::estimate_row_cost).sum()
    }

    /// A function that gives each component's scores on a small batch of the rows of `x`. It is
    /// prepared for about `row_count` rows in all.
    pub fn build_scorer<'s, 'x: 's>(
        &'s self,
        x: Features<'x>,
        row_count: usize,
    ) -> impl Fn(&[usize]) -> Result<Vec<ComponentScores>> + Sync + use<'s> {
        let scorers: Vec<_> =
            self.0.iter().map(|component| component.build_scorer(x, row_count)).collect();
        move |rows| {
            let mut scores = Vec::with_capacity(scorers.len());
            for scorer in &scorers {
                scores.push(scorer(rows, &scores));
            }
            if scores.iter().all(ComponentScores::is_finite) {
                Ok(scores)
            } else {
                Err(Error::Overflow)
            }
        }
    }

    /// The scores of the logit components on a small batch of `rows`.
    pub fn predict_logits(&self, x: Features, rows: &[usize]) -> Vec<ComponentScores> {
        let predict = |component: &Component| component.build_scorer(x, rows.len())(rows, &[]);
        self.logit_components().iter().map(predict).collect()
    }
}
