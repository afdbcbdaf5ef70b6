//! Rules that compute the kernel parameter γ from the data.
//!
//! `q10`, `q50` and `q90` are linearly interpolated quantiles of the non-zero squared distances
//! between rows. The weight of a pair is the product of its rows' weights.

use rand::seq::index;
use serde::{Deserialize, Serialize};

use super::{Basis, Kernel, KernelFunction, Points};
use crate::data::{Features, create_rng};
use crate::error::{Result, ensure};
use crate::features::{Moments, Scaler};
use crate::parallel;
use crate::simd::pad_length;

/// The quantile rules use all pairs in a random sample of at most this many rows.
const MAX_SAMPLE_ROWS: usize = 1000;

/// A rule for γ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GammaRule {
    /// `1 / q50`, where `q` are quantiles of the non-zero squared distances between rows.
    Median,
    /// `2 / (q10 + q90)`.
    QuantileMean,
    /// `(1/q10 + 1/q90) / 2`.
    QuantileHarmonic,
    /// scikit-learn's `1 / (columns · variance of all entries)`.
    Scale,
    /// scikit-learn's `1 / columns`.
    Auto,
}

impl GammaRule {
    /// γ for `rows` of `x` after `scaler`. `is_standardised` is whether `scaler` standardises.
    pub(crate) fn compute_gamma(
        self,
        x: Features,
        scaler: &Scaler,
        rows: &[usize],
        weights: &[f64],
        is_standardised: bool,
    ) -> Result<f64> {
        let distances = || {
            let sampled = index::sample(
                &mut create_rng(0, "width"),
                rows.len(),
                rows.len().min(MAX_SAMPLE_ROWS),
            );
            let (rows, weights): (Vec<usize>, Vec<f64>) =
                sampled.iter().map(|index| (rows[index], weights[index])).unzip();
            Distances::new(&Points::new(scaler, x, &rows), &weights)
        };
        let spread = match self {
            Self::Median => distances().compute_quantile(0.5),
            Self::QuantileMean | Self::QuantileHarmonic => {
                let mut distances = distances();
                let (low, high) =
                    (distances.compute_quantile(0.1), distances.compute_quantile(0.9));
                if self == Self::QuantileMean {
                    (low + high) / 2.0
                } else {
                    2.0 / (1.0 / low + 1.0 / high)
                }
            }
            Self::Scale => {
                compute_entry_variance(x, scaler, rows, weights, is_standardised)?
                    * x.columns() as f64
            }
            Self::Auto => x.columns() as f64,
        };
        // A spread of 0 means that all rows are equal, and then every γ gives the same kernel.
        let gamma = if spread == 0.0 { 1.0 } else { 1.0 / spread };
        ensure!(
            gamma.is_normal(),
            Data,
            "the squared distances between rows overflow or underflow (typical value {spread:e}); scale the columns of X"
        );
        Ok(gamma)
    }
}

/// The variance of all entries: the mean of the column variances plus the variance of the column
/// means.
fn compute_entry_variance(
    x: Features,
    scaler: &Scaler,
    rows: &[usize],
    weights: &[f64],
    is_standardised: bool,
) -> Result<f64> {
    let moments = Moments::new(x, rows, weights)?;
    let column_count = x.columns() as f64;
    let within: f64 = moments
        .standard_deviation
        .iter()
        .zip(&scaler.factor)
        .map(|(d, factor)| (d * factor).powi(2))
        .sum();
    let grand_mean = moments.mean.iter().sum::<f64>() / column_count;
    let between: f64 = moments.mean.iter().map(|mean| (mean - grand_mean).powi(2)).sum();
    Ok((within + if is_standardised { 0.0 } else { between }) / column_count)
}

/// Non-zero squared distances, each with its frequency weight.
struct Distances(Vec<(f64, f64)>);

impl Distances {
    fn new(points: &Points<f64>, weights: &[f64]) -> Self {
        let kernel = KernelFunction { kind: Kernel::Rbf, ..KernelFunction::LINEAR };
        let rows: Vec<u32> = (0..weights.len() as u32).collect();
        let basis = Basis::new(&kernel, points, &rows);
        // Weights below 1 are rescaled so that the smallest is 1, and can be treated as
        // frequencies.
        let min_weight = weights.iter().copied().fold(1.0, f64::min).max(1e-100);
        let batches: Vec<Vec<(f64, f64)>> = parallel::map(rows.chunks(32), |batch| {
            let len = pad_length(batch[batch.len() - 1] as usize + 1);
            let mut values = vec![0.0; batch.len() * len];
            basis.compute_pairwise(
                &kernel,
                points,
                batch,
                0..len,
                &mut values.chunks_mut(len).collect::<Vec<_>>(),
            );
            let mut pairs = Vec::with_capacity(values.len());
            for (&row, values) in batch.iter().zip(values.chunks(len)) {
                let row_weight = weights[row as usize] / min_weight;
                let earlier = values[..row as usize].iter().zip(weights).filter(|(d, _)| **d > 0.0);
                pairs.extend(earlier.map(|(d, weight)| (*d, row_weight * weight / min_weight)));
            }
            pairs
        });
        Self(batches.concat())
    }

    fn compute_quantile(&mut self, level: f64) -> f64 {
        if self.0.is_empty() {
            return 0.0;
        }
        let position = level * (sum_pair_weights(&self.0) - 1.0).max(0.0);
        let (low, high) =
            (self.select_by_rank(position.floor()), self.select_by_rank(position.ceil()));
        low + (high - low) * position.fract()
    }

    fn select_by_rank(&mut self, mut rank: f64) -> f64 {
        let mut pairs = &mut self.0[..];
        loop {
            let pivot_index = ((rank / sum_pair_weights(pairs) * pairs.len() as f64) as usize)
                .min(pairs.len() - 1);
            let pivot_index =
                pivot_index.clamp(pairs.len() / 16, pairs.len() - 1 - pairs.len() / 16);
            let (below, pivot, above) =
                pairs.select_nth_unstable_by_key(pivot_index, |pair| pair.0.to_bits());
            let before = sum_pair_weights(below);
            if rank < before {
                pairs = below;
            } else if rank < before + pivot.1 || above.is_empty() {
                return pivot.0;
            } else {
                (pairs, rank) = (above, rank - (before + pivot.1));
            }
        }
    }
}

fn sum_pair_weights(pairs: &[(f64, f64)]) -> f64 {
    pairs.iter().map(|pair| pair.1).sum()
}
