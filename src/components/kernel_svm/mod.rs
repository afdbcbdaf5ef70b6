//! The grid of class-weighted kernel SVMs, as a component.
//!
//! Its feature contributions follow a path from a baseline row: see [`integrated_gradients`] for the
//! RBF term and [`l1`] for the L1 term. [`variance`] has its posterior variance.

mod integrated_gradients;
mod l1;
mod secant;
mod variance;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use self::integrated_gradients::{KernelAttributor, LinearAttributor};
use self::l1::L1Attributor;
pub(crate) use self::variance::{KernelVariance, landmark_count};
use super::contributions::Attributor;
use super::variance::{FisherSample, SampleScores};
use crate::calibration::ComponentScores;
use crate::error::Result;
use crate::features::FeatureMap;
use crate::predict::{Expansion, KernelMachines, Layout, ScoreBatch, Terms, with_expansion};
use crate::simd::Real;

#[derive(Clone, Debug)]
pub(crate) struct KernelSvm {
    pub machines: KernelMachines,
    /// Present if the SVMs fit the residuals of another component.
    pub mean: Option<MeanFunction>,
}

/// Each SVM's decision value includes `slope` times the logits of an earlier component.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MeanFunction {
    pub component_index: usize,
    pub slope: f64,
}

impl KernelSvm {
    /// The decision values of a batch, from its kernel expansion's `values` in `layout` and the
    /// scores of the `preceding` components.
    pub fn add_mean(
        &self,
        values: Vec<f64>,
        layout: Layout,
        preceding: &[ComponentScores],
    ) -> ComponentScores {
        let mut batch = ScoreBatch::new(values, layout);
        if let Some(MeanFunction { component_index, slope }) = self.mean {
            batch.add_to_all_machines(slope, preceding[component_index].logits());
        }
        ComponentScores::Grid(batch)
    }

    pub(super) fn build_attributors(&self, slope: f64) -> Vec<Box<dyn Attributor + '_>> {
        let KernelMachines { map, functions } = &self.machines;
        with_expansion!(functions, expansion => build_kernel_attributors(map, expansion, slope))
    }

    pub(super) fn fit_variance(
        &self,
        sample: &FisherSample,
        scores: SampleScores,
    ) -> Result<KernelVariance> {
        let factor = sample.logit_scale * scores.slope;
        let logits = scores.uncompressed * factor;
        let compression_error = &logits - scores.current * factor;
        KernelVariance::new(&self.machines, &logits, &compression_error, sample)
    }
}

/// One attributor per kernel term. Together they attribute `slope` times the SVMs' mean score.
fn build_kernel_attributors<'m, T: Real>(
    map: &'m FeatureMap,
    expansion: &'m Expansion<T>,
    slope: f64,
) -> Vec<Box<dyn Attributor + 'm>> {
    let layout = expansion.layout;
    let scaled_mean = |sum: f64| slope * sum / layout.machines as f64;
    match &expansion.terms {
        Terms::Linear(weights) => {
            let shape = (weights.depth, layout.columns);
            let weights = Array2::from_shape_fn(shape, |(j, column)| {
                let outputs = (column * layout.stride..).take(layout.machines);
                scaled_mean(outputs.map(|output| weights.get(j, output).wide()).sum())
            });
            vec![Box::new(LinearAttributor::new(map, weights))]
        }
        Terms::Kernel { kernel, basis, .. } => {
            let mut coefficients = Array2::<f64>::zeros((layout.columns, basis.len()));
            expansion.visit_coefficients(|basis_index, column, _, value| {
                coefficients[[column, basis_index]] += value.wide()
            });
            coefficients.mapv_inplace(scaled_mean);
            let l1 = L1Attributor::new(map, kernel, basis, &coefficients);
            let l1 = l1.map(|attributor| Box::new(attributor) as Box<dyn Attributor>);
            let smooth_term = KernelAttributor::new(map, kernel, basis, coefficients);
            smooth_term
                .map(|attributor| Box::new(attributor) as Box<dyn Attributor>)
                .into_iter()
                .chain(l1)
                .collect()
        }
    }
}
