//! The components of a PVM. Each predicts scores, and the calibrator stacks them.
//!
//! [`Component`] is their common interface: prediction, feature contributions and variance all go
//! through it. `docs/architecture.md` lists the steps that add one.

pub(crate) mod additive;
mod contributions;
mod ensemble;
mod kernel_svm;
pub(crate) mod network;
mod text;
mod training;
pub(crate) mod variance;

use std::sync::Arc;

use ndarray::Array2;

use self::additive::{AdditiveModel, AdditiveVariance};
pub(crate) use self::contributions::{Attributor, Contributions, l1_norm};
pub(crate) use self::ensemble::Ensemble;
pub(crate) use self::kernel_svm::{KernelSvm, KernelVariance, MeanFunction, landmark_count};
use self::network::{Network, NetworkVariance};
pub(crate) use self::text::TextScores;
pub(crate) use self::training::{LogitComponentKind, LogitFit, LogitTrainingData};
use self::variance::{FisherSample, SampleScores};
use crate::calibration::ComponentScores;
use crate::data::Features;
use crate::error::Result;

#[derive(Clone, Debug)]
pub(crate) enum Component {
    Additive(Arc<AdditiveModel>),
    Network(Arc<Network>),
    KernelSvm(KernelSvm),
    Text(TextScores),
}

/// Scores a small batch of rows, given the scores of the preceding components on that batch.
pub(crate) type BatchScorer<'s> =
    dyn Fn(&[usize], &[ComponentScores]) -> ComponentScores + Sync + 's;

/// The posterior variance of a component's term in the logits.
#[derive(Clone, Debug)]
pub(crate) enum ComponentVariance {
    Additive(AdditiveVariance),
    Network(NetworkVariance),
    KernelSvm(KernelVariance),
    /// The same at every row.
    Text(f64),
}

impl Component {
    /// The approximate cost of scoring one row, in multiply-adds.
    pub fn estimate_row_cost(&self) -> f64 {
        match self {
            Self::Additive(model) => model.estimate_row_cost(),
            Self::Text(scores) => scores.intercepts.len() as f64,
            Self::Network(network) => network.estimate_row_cost(),
            Self::KernelSvm(svms) => svms.machines.estimate_row_cost(),
        }
    }

    /// A scorer of the rows of `x`, prepared for about `row_count` rows in all.
    pub fn build_scorer<'s, 'x: 's>(
        &'s self,
        x: Features<'x>,
        row_count: usize,
    ) -> Box<BatchScorer<'s>> {
        match self {
            Self::Additive(model) => {
                Box::new(move |rows, _| ComponentScores::Logits(model.predict_scores(x, rows)))
            }
            Self::Text(scores) => {
                Box::new(move |rows, _| ComponentScores::Logits(scores.predict_scores(x, rows)))
            }
            Self::Network(network) => {
                Box::new(move |rows, _| ComponentScores::Logits(network.predict_scores(x, rows)))
            }
            Self::KernelSvm(svms) => {
                let compute_values = svms.machines.build_scorer(x, row_count);
                Box::new(move |rows, preceding| {
                    svms.add_mean(compute_values(rows), svms.machines.layout(), preceding)
                })
            }
        }
    }

    /// The component whose logits this one's scores include, if any.
    pub fn mean_function(&self) -> Option<MeanFunction> {
        match self {
            Self::Additive(_) | Self::Network(_) | Self::Text(_) => None,
            Self::KernelSvm(svms) => svms.mean,
        }
    }

    /// Attributors that split `slope` times the component's own score over the input columns.
    pub fn build_attributors(&self, slope: f64) -> Vec<Box<dyn Attributor + '_>> {
        match self {
            Self::Additive(model) => vec![model.build_attributor(slope)],
            Self::Text(scores) => vec![scores.build_attributor(slope)],
            Self::Network(network) => vec![network.build_attributor(slope)],
            Self::KernelSvm(svms) => svms.build_attributors(slope),
        }
    }

    pub fn fit_variance(
        &self,
        sample: &FisherSample,
        scores: SampleScores,
    ) -> Result<ComponentVariance> {
        match self {
            Self::Additive(model) => {
                AdditiveVariance::new(model, scores.slope, sample).map(ComponentVariance::Additive)
            }
            Self::Text(text) => Ok(ComponentVariance::Text(scores.slope.powi(2) * text.variance)),
            Self::Network(network) => {
                NetworkVariance::new(network, scores.slope, sample).map(ComponentVariance::Network)
            }
            Self::KernelSvm(svms) => {
                svms.fit_variance(sample, scores).map(ComponentVariance::KernelSvm)
            }
        }
    }

    /// Adds the `variance` that [`Self::fit_variance`] gave to `totals`, rows × score columns.
    pub fn add_variances(
        &self,
        variance: &ComponentVariance,
        x: Features,
        rows: &[usize],
        totals: &mut Array2<f64>,
    ) -> Result<()> {
        match (self, variance) {
            (Self::Additive(model), ComponentVariance::Additive(variance)) => {
                variance.add_variances(model, x, rows, totals)
            }
            (Self::Network(network), ComponentVariance::Network(variance)) => {
                variance.add_variances(network, x, rows, totals)
            }
            (Self::KernelSvm(svms), ComponentVariance::KernelSvm(variance)) => {
                *totals += &variance.predict_variances(&svms.machines, x, rows)?;
            }
            (Self::Text(_), ComponentVariance::Text(variance)) => *totals += *variance,
            (Self::Additive(_) | Self::KernelSvm(_) | Self::Network(_) | Self::Text(_), _) => {
                unreachable!("a variance is of its component's kind")
            }
        }
        Ok(())
    }
}
