//! The calibrator: `p = softmax(offsets + Σ_k weights_k · features_k)` over the components `k`.

use ndarray::{Array2, ArrayView1, ArrayView2};
use serde::{Deserialize, Serialize};

use super::{ComponentScores, ScoreFeatures};
use crate::simd::exp_in_place;

/// The largest difference between the logits of a row, which keeps log probabilities finite.
pub(crate) const MAX_LOGIT_RANGE: f64 = 60.0;
const DEFAULT_SHARPNESS: f64 = 2.5;
/// The vote feature divides by the sharpness, which must exceed this.
pub(crate) const MIN_SHARPNESS: f64 = 1e-6;
/// Parameters of this magnitude or more could overflow the scores.
pub(crate) const MAX_PARAMETER_MAGNITUDE: f64 = 1e15;

/// The calibration parameters that the user fixed in `smoothing`. The others are fitted.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CalibrationParams {
    pub sharpness: Option<f64>,
    /// The weight of the SVMs' mean score. If it is fixed, nothing is fitted.
    pub temperature: Option<f64>,
    pub vote_weight: Option<f64>,
    pub tail_weight: Option<f64>,
    pub additive_weight: Option<f64>,
    pub text_weight: Option<f64>,
    pub network_weight: Option<f64>,
    pub offsets: Option<Vec<f64>>,
}

impl CalibrationParams {
    pub fn sharpness(&self) -> f64 {
        self.sharpness.unwrap_or(DEFAULT_SHARPNESS)
    }

    /// The weights of a grid of SVMs before any fit.
    pub fn get_grid_weights(&self, class_count: usize) -> ScoreFeatures {
        ScoreFeatures {
            score: self.temperature.unwrap_or(1.5 + 0.7 * (class_count as f64).ln()),
            vote: self.vote_weight.unwrap_or(0.0),
            tail: self.tail_weight.unwrap_or(0.0),
        }
    }

    /// The offsets before any fit. By default they cancel the mean log class weight of `grid`.
    pub fn get_offsets(&self, grid: ArrayView2<f64>) -> Vec<f64> {
        let compute_offset = |weights: ArrayView1<f64>| {
            -weights.fold(0.0, |sum, weight| sum + weight.max(1e-12).ln()) / weights.len() as f64
        };
        let compute_defaults = || grid.columns().into_iter().map(compute_offset).collect();
        self.offsets.clone().unwrap_or_else(compute_defaults)
    }
}

/// The map from the components' scores to probabilities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Calibrator {
    /// τ, the inverse temperature of the soft votes.
    pub sharpness: f64,
    /// One for each component.
    pub weights: Vec<ScoreFeatures>,
    /// One for each class.
    pub offsets: Vec<f64>,
}

impl Calibrator {
    pub fn class_count(&self) -> usize {
        self.offsets.len()
    }

    /// Whether it suits a model of these sizes, with values too small to overflow the logits.
    pub fn is_valid(&self, component_count: usize, class_count: usize) -> bool {
        let weights =
            self.weights.iter().flat_map(|weights| [weights.score, weights.vote, weights.tail]);
        let mut values = weights.chain(self.offsets.iter().copied()).chain([self.sharpness]);
        (self.weights.len(), self.offsets.len()) == (component_count, class_count)
            && self.sharpness > MIN_SHARPNESS
            && values.all(|value| value.abs() < MAX_PARAMETER_MAGNITUDE)
    }

    /// The probabilities by row and class, from the `scores` of each component.
    pub fn predict_probabilities<'s>(
        &self,
        scores: impl IntoIterator<Item = &'s ComponentScores>,
    ) -> Vec<f64> {
        let mut logits = Vec::new();
        for (scores, weights) in scores.into_iter().zip(&self.weights) {
            let features = scores.compute_features(self.class_count(), self.sharpness);
            if logits.is_empty() {
                logits = self.offsets.repeat(features.len() / self.class_count());
            }
            logits.iter_mut().zip(&features).for_each(|(logit, row)| *logit += row.dot(weights));
        }
        apply_softmax(&mut logits, self.class_count());
        logits
    }
}

/// The calibrated probabilities of some rows, with their labels.
#[derive(Clone, Debug)]
pub(crate) struct LabelledProbabilities {
    /// Rows × classes.
    pub probabilities: Array2<f64>,
    pub labels: Vec<u32>,
    /// Sample weights times class weights.
    pub weights: Vec<f64>,
}

/// Replaces each row of `class_count` logits by its probabilities.
fn apply_softmax(logits: &mut [f64], class_count: usize) {
    for row in logits.chunks_exact_mut(class_count) {
        let max =
            row.iter().fold(f64::NEG_INFINITY, |max, &logit| if logit > max { logit } else { max });
        row.iter_mut().for_each(|logit| *logit = (*logit - max).max(-MAX_LOGIT_RANGE));
    }
    exp_in_place(logits);
    for row in logits.chunks_exact_mut(class_count) {
        let normaliser = 1.0 / row.iter().sum::<f64>();
        row.iter_mut().for_each(|probability| *probability *= normaliser);
    }
}

/// Maps each probability `p` to `floor + (1 − class_count · floor) p`.
pub(crate) fn apply_probability_floor(probabilities: &mut [f64], class_count: usize, floor: f64) {
    let slope = 1.0 - class_count as f64 * floor;
    probabilities.iter_mut().for_each(|probability| *probability = floor + slope * *probability);
}
