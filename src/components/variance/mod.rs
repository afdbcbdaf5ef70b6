//! What the components' variance estimators share: their inputs, priors and constants.

pub(crate) mod constants;
pub(super) mod prior;

use ndarray::Array2;

use crate::data::Features;
use crate::error::{Error, Result};
use crate::validation::WeightedRows;

/// A sample of the training rows, with its Fisher information scaled up to the full training set.
pub(crate) struct FisherSample<'a> {
    pub x: Features<'a>,
    pub rows: &'a [usize],
    pub training_rows: &'a WeightedRows,
    /// Rows × score columns.
    pub information: Array2<f64>,
    /// The factor from a score to the logit: 2 for two classes, and otherwise 1.
    pub logit_scale: f64,
    /// The kernel rank, or `None` if the kernel is exact.
    pub rank: Option<usize>,
    /// The factor on the variance of the kernel's residual after projection onto the landmarks.
    pub residual_factor: f64,
    /// Whether the model has an additive component, which the kernel partly repeats.
    pub has_additive: bool,
}

/// A component's own scores on a [`FisherSample`], rows × score columns.
#[derive(Clone, Copy)]
pub(crate) struct SampleScores<'s> {
    /// The slope of the model's logits in these scores.
    pub slope: f64,
    pub current: &'s Array2<f64>,
    /// The scores before compression.
    pub uncompressed: &'s Array2<f64>,
}

/// Returns [`Error::Overflow`] unless all `values` are finite in `f32`.
pub(crate) fn check_f32_range<'v>(values: impl IntoIterator<Item = &'v f64>) -> Result<()> {
    let fits = values.into_iter().all(|&value| (value as f32).is_finite());
    if fits { Ok(()) } else { Err(Error::Overflow) }
}

/// `Σ w v / Σ w` over the pairs `(w, v)`, or 0 if the total weight is 0.
pub(crate) fn weighted_mean(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (total, sum) = pairs.fold((0.0, 0.0), |(total, sum), (w, v)| (total + w, sum + w * v));
    if total > 0.0 { sum / total } else { 0.0 }
}
