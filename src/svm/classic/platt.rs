//! Platt scaling: `P(positive | f) = 1 / (1 + exp(a f + b))`, fitted to out-of-fold scores f.
//!
//! It maximises the likelihood of the smoothed targets `(n₊ + 1)/(n₊ + 2)` and `1/(n₋ + 2)`, which
//! keep `a` finite when the scores separate the classes. As in scikit-learn, rows are not weighted.
//! The folds are random, and keep each of the dataset's groups together.

use faer::Mat;
use serde::{Deserialize, Serialize};

use crate::calibration::{Prior, Regression};
use crate::data::{Dataset, Sample};
use crate::error::Result;
use crate::parallel::{self, Job};
use crate::simd::Real;
use crate::solver::{Report, State, Status};
use crate::svm::binary::BinaryProblem;
use crate::validation::CrossValidation;

const FOLD_COUNT: usize = 5;
/// Keeps the Hessian definite when all scores are equal.
const RIDGE: f64 = 1e-10;
/// At or below this tolerance, a warm start from the full solution does not leak into a fold's
/// scores.
const MAX_WARM_START_TOL: f64 = 1e-2;
/// The upper limit of `a`. Uninformative scores give the class prior, and keep the SVM's ranking.
const MAX_SLOPE: f64 = -1e-3;
/// Pairwise probabilities are clamped to at least this distance from 0 and 1.
pub(crate) const MIN_PROBABILITY: f64 = 1e-7;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sigmoid {
    pub a: f64,
    pub b: f64,
}

impl Sigmoid {
    /// For a machine with a zero-weight class, whose decision value is a constant ±1.
    pub(super) const CERTAIN: Self = Self { a: -40.0, b: 0.0 };

    pub(super) fn apply(self, score: f64) -> f64 {
        (1.0 / (1.0 + (self.a * score + self.b).exp()))
            .clamp(MIN_PROBABILITY, 1.0 - MIN_PROBABILITY)
    }

    /// Fits the sigmoid of the machine `solved`, which was trained with the positive `weights`.
    pub(super) fn calibrate<T: Real>(
        binary: BinaryProblem<T>,
        weights: &[f64],
        row_groups: &RowGroups,
        (solved, report): (&State<T>, Report),
        seed: u64,
        job: &Job,
    ) -> Result<Self> {
        let sample = Sample {
            rows: (0..weights.len()).collect(),
            labels: binary.labels.to_vec(),
            weights: weights.to_vec(),
            class_weights: vec![1.0; 2],
        };
        // With very few rows, holding one out biases the machine against its class, and those
        // scores would give the sigmoid a slope of the wrong sign.
        let folds = match sample.class_counts().iter().all(|&count| count >= FOLD_COUNT as f64) {
            true => {
                CrossValidation::from(FOLD_COUNT).split(weights.len(), &row_groups.0, &sample, seed)
            }
            false => Vec::new(),
        };
        if folds.is_empty() {
            let scores: Vec<f64> =
                (0..weights.len()).map(|row| binary.get_score(solved, row)).collect();
            return Ok(Self::fit(&scores, binary.labels));
        }
        let is_warm_start =
            report.status == Status::Converged && binary.stopping.tol <= MAX_WARM_START_TOL;
        let scored: Vec<Vec<(f64, u32)>> = parallel::map::<_, _, Result<_>>(folds, |fold| {
            let get_weight = |row: usize| if fold.is_training[row] { weights[row] } else { 0.0 };
            let mut state = if is_warm_start { solved.clone() } else { binary.create_state() };
            binary.solve(&mut state, get_weight, job)?;
            let score_row = |&row: &usize| (binary.get_score(&state, row), binary.labels[row]);
            Ok(fold.held_out.iter().map(score_row).collect())
        })?;
        let (scores, labels): (Vec<f64>, Vec<u32>) = scored.into_iter().flatten().unzip();
        Ok(Self::fit(&scores, &labels))
    }

    fn fit(scores: &[f64], labels: &[u32]) -> Self {
        let positive_count = f64::from(labels.iter().sum::<u32>());
        let negative_count = labels.len() as f64 - positive_count;
        // Normalise the scores: a tiny C makes them nearly equal, and a huge C very large.
        let mean = scores.iter().sum::<f64>() / scores.len() as f64;
        let score_scale = scores.iter().map(|f| (f - mean).abs()).fold(1e-9, f64::max);
        let prior = Self { a: 0.0, b: ((negative_count + 1.0) / (positive_count + 1.0)).ln() };
        let ridge_prior = |mean| Prior { mean, precision: RIDGE };
        let feature = |row: usize, class: usize| class as f64 * (scores[row] - mean) / score_scale;
        let label_smoothing = [negative_count, positive_count].map(|count| 2.0 / (count + 2.0));
        let regression = Regression {
            base: Mat::zeros(scores.len(), 2),
            features: vec![Mat::from_fn(scores.len(), 2, feature)],
            targets: Regression::smooth_labels(labels, |label| label_smoothing[label], &[0.5; 2]),
            weights: &vec![1.0; scores.len()],
            priors: vec![ridge_prior(0.0), Prior::fixed(0.0), ridge_prior(-prior.b)],
        };
        let fitted = regression.minimise().parameters;
        let best = Self { a: -fitted[0], b: -fitted[2] };
        let Self { a, b } = if best.a < MAX_SLOPE {
            best
        } else {
            Self { a: MAX_SLOPE * score_scale.min(1.0), ..prior }
        };
        Self { a: a / score_scale, b: b - a / score_scale * mean }
    }
}

/// The group of each row of a sample or of one machine.
pub(super) struct RowGroups(Vec<usize>);

impl RowGroups {
    pub fn new(data: &Dataset, sample: &Sample) -> Self {
        Self(sample.rows.iter().map(|&row| data.groups.map_or(row, |groups| groups[row])).collect())
    }

    pub fn select(&self, rows: impl Iterator<Item = usize>) -> Self {
        Self(rows.map(|row| self.0[row]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_score_values_are_mapped_to_their_targets_at_any_scale() {
        for (centre, spread) in [(0.0, 1.0), (-1.0, 1e-6), (3e8, 1e9)] {
            let (low, high) = (centre - spread, centre + spread);
            let sigmoid = Sigmoid::fit(&[low, low, low, high], &[0, 0, 0, 1]);
            assert!((sigmoid.apply(low) - 1.0 / 5.0).abs() < 1e-4);
            assert!((sigmoid.apply(high) - 2.0 / 3.0).abs() < 1e-4);
        }
    }

    #[test]
    fn anticorrelated_scores_give_the_prior_and_keep_their_ranking() {
        let sigmoid = Sigmoid::fit(&[1.0, 2.0, -1.0, -2.0], &[0, 0, 1, 1]);
        assert!((0.5..0.501).contains(&sigmoid.apply(2.0)));
        assert!(sigmoid.apply(-2.0) < 0.5);
    }
}
