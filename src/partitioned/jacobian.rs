//! How the calibrator's logits move when all machines, or the additive model, move.
//!
//! Let every machine's score for class `c` rise by `u_c`, and let `s_mc` be the soft votes. The
//! logit of `c` then rises by `(margin + tail · [|margin_c| > 1]) u_c − vote · Σ_m s_mc (s_m·u) / Σ_m s_mc`,
//! in the calibrator's factors. The additive model acts through its own factor and through the machines.

use crate::calibration::{Calibrator, ComponentScores, compute_soft_votes};
use crate::components::Ensemble;
use crate::simd::with_simd;

/// A number for each row and score column, for each of the two parts of a model.
pub(super) struct ByPart {
    pub machines: Vec<f64>,
    pub tables: Vec<f64>,
}

/// Of a batch of rows. All lists are by row and class.
pub(super) struct Jacobian {
    pub classes: usize,
    pub probabilities: Vec<f64>,
    additive_weight: f64,
    mean_slope: f64,
    machines: usize,
    /// The slope of a class's logit in its own score, apart from the votes.
    own: Vec<f64>,
    /// Also by machine; empty if the calibrator does not read them.
    soft_votes: Vec<f64>,
    /// The calibrator's factor on the votes, over their sum.
    vote_factors: Vec<f64>,
}

/// Makes each group of `columns` values sum to 0, as scores do. One column stands for two already.
pub(super) fn centre(values: &mut [f64], columns: usize) {
    for group in values.chunks_exact_mut(columns).filter(|_| columns > 1) {
        let mean = group.iter().sum::<f64>() / columns as f64;
        group.iter_mut().for_each(|value| *value -= mean);
    }
}

impl Jacobian {
    pub fn new(ensemble: &Ensemble, calibrator: &Calibrator, scores: &[ComponentScores]) -> Self {
        let (batch, weights) =
            (ComponentScores::get_grid(scores), calibrator.weights[scores.len() - 1]);
        let (classes, machines) = (calibrator.class_count(), batch.layout().machines);
        let means = scores[scores.len() - 1].compute_mean_scores();
        let get_slope =
            |mean: f64| weights.score + if mean.abs() > 1.0 { weights.tail } else { 0.0 };
        let classes_per_column = classes / batch.layout().columns;
        let slopes = means
            .into_iter()
            .flat_map(|mean| std::iter::repeat_n(get_slope(mean), classes_per_column));
        let soft_votes = match weights.vote {
            0.0 => Vec::new(),
            _ => {
                with_simd!(_simd => compute_soft_votes(batch, calibrator.sharpness, &mut vec![0.0; machines]))
            }
        };
        let votes = soft_votes.chunks_exact(machines);
        Self {
            probabilities: calibrator.predict_probabilities(scores),
            vote_factors: votes.map(|votes| weights.vote / votes.iter().sum::<f64>()).collect(),
            classes,
            additive_weight: ensemble
                .find_additive()
                .map_or(0.0, |(index, _)| calibrator.weights[index].score),
            mean_slope: ensemble.svms().mean.map_or(0.0, |mean| mean.slope),
            machines,
            own: slopes.collect(),
            soft_votes,
        }
    }

    /// `p (1 − p)`, by row and score column.
    pub fn variances(&self) -> impl Iterator<Item = f64> {
        let step = if self.classes == 2 { 2 } else { 1 };
        self.probabilities.iter().step_by(step).map(|p| p * (1.0 - p))
    }

    /// From score columns to classes.
    fn spread(&self, mut values: Vec<f64>) -> Vec<f64> {
        if self.classes == 2 {
            return values.into_iter().flat_map(|value| [-value, value]).collect();
        }
        centre(&mut values, self.classes);
        values
    }

    /// The transpose of [`Self::spread`].
    fn collect(&self, mut values: Vec<f64>) -> Vec<f64> {
        if self.classes == 2 {
            return values.as_chunks().0.iter().map(|[first, second]| second - first).collect();
        }
        centre(&mut values, self.classes);
        values
    }

    /// `S Sᵀ values` for each row's soft votes `S`, which are classes × machines.
    fn through_votes(&self, values: &[f64]) -> Vec<f64> {
        let (mut out, mut sums) = (vec![0.0; values.len()], vec![0.0; self.machines]);
        let rows = values.chunks_exact(self.classes).zip(out.chunks_exact_mut(self.classes));
        let votes = self.soft_votes.chunks_exact(self.classes * self.machines);
        with_simd!(_simd => for ((values, out), votes) in rows.zip(votes) {
            sums.fill(0.0);
            for (value, votes) in values.iter().zip(votes.chunks_exact(self.machines)) {
                sums.iter_mut().zip(votes).for_each(|(sum, vote)| *sum += value * vote);
            }
            for (out, votes) in out.iter_mut().zip(votes.chunks_exact(self.machines)) {
                *out = sums.iter().zip(votes).map(|(sum, vote)| sum * vote).sum();
            }
        });
        out
    }

    /// The change of the logits for a change of the scores.
    pub fn push(&self, change: ByPart) -> Vec<f64> {
        let (mut scores, tables) = (self.spread(change.machines), self.spread(change.tables));
        scores.iter_mut().zip(&tables).for_each(|(score, table)| *score += self.mean_slope * table);
        let direct = |at: usize| self.own[at] * scores[at] + self.additive_weight * tables[at];
        let mut logits: Vec<f64> = (0..scores.len()).map(direct).collect();
        let votes = self.through_votes(&scores).into_iter().zip(&self.vote_factors);
        logits.iter_mut().zip(votes).for_each(|(logit, (vote, factor))| *logit -= factor * vote);
        logits
    }

    /// The transpose: derivatives in the scores, from those in the logits.
    pub fn pull(&self, logits: &[f64]) -> ByPart {
        let times = |factors: &[f64]| logits.iter().zip(factors).map(|(a, b)| a * b).collect();
        let (mut machines, votes): (Vec<f64>, Vec<f64>) =
            (times(&self.own), times(&self.vote_factors));
        machines.iter_mut().zip(self.through_votes(&votes)).for_each(|(sum, vote)| *sum -= vote);
        let table = |(machine, logit): (&f64, &f64)| {
            self.mean_slope * machine + self.additive_weight * logit
        };
        let tables = self.collect(machines.iter().zip(logits).map(table).collect());
        ByPart { machines: self.collect(machines), tables }
    }
}
