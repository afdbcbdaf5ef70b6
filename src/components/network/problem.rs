//! The training rows of a network, and the hyperparameters that follow from their number.

use super::embedding::Embedding;
use super::screening::select_variables;
use super::tables::TableBasis;
use crate::components::LogitTrainingData;
use crate::data::Features;
use crate::features::KnotPosition;

/// The rows at which `Hyperparameters::new` has its reference values, and the range in which they
/// follow power laws of the row count.
const REFERENCE_ROWS: f32 = 4000.0;
const SCALING_ROW_RANGE: [f32; 2] = [1000.0, 400_000.0];
/// Each reference value, and its exponent of `REFERENCE_ROWS / row_count`. They were fitted to the
/// test loss on tables of 4,000 to 90,000 rows.
const WEIGHT_DECAY_LAW: (f32, f32) = (0.002, 0.45);
const L1_THRESHOLD_LAW: (f32, f32) = (0.0005, 0.3);
const DROPOUT_RATE_LAW: (f32, f32) = (0.14, 0.5);
const RATE_EXPONENT: f32 = 0.37;
/// The widths of the hidden layers, from each number of rows on.
const HIDDEN_WIDTHS: [(usize, [usize; 2]); 3] =
    [(0, [64, 32]), (8000, [96, 48]), (25_000, [128, 64])];

/// More rows get wider layers, smaller steps and less regularisation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hyperparameters {
    pub hidden_widths: [usize; 2],
    /// The factor on all learning rates.
    pub rate_factor: f32,
    /// The fraction that a step takes off every weight.
    pub weight_decay: f32,
    /// The soft threshold that a step applies to the first layer's weights, as in the lasso.
    pub l1_threshold: f32,
    pub dropout_rate: f32,
}

impl Hyperparameters {
    fn new(row_count: usize) -> Self {
        let [min, max] = SCALING_ROW_RANGE;
        let ratio = REFERENCE_ROWS / (row_count as f32).clamp(min, max);
        let widths = HIDDEN_WIDTHS.iter().rfind(|(min_rows, _)| row_count >= *min_rows);
        let scale = |(value, exponent): (f32, f32), ratio: f32| value * ratio.powf(exponent);
        Self {
            hidden_widths: widths.unwrap_or(&HIDDEN_WIDTHS[0]).1,
            rate_factor: ratio.min(1.0).powf(RATE_EXPONENT),
            weight_decay: scale(WEIGHT_DECAY_LAW, ratio),
            l1_threshold: scale(L1_THRESHOLD_LAW, ratio),
            dropout_rate: scale(DROPOUT_RATE_LAW, ratio.min(1.0)),
        }
    }
}

/// The rows of one fold, or all rows. The lists have one entry for each of them.
pub(super) struct Problem<'t, 'd> {
    x: Features<'d>,
    rows: Vec<usize>,
    pub labels: Vec<u32>,
    /// Effective weights, with the mean 1.
    pub weights: Vec<f32>,
    /// For each class.
    pub logit_shifts: &'t [f64],
    pub embedding: Embedding,
    /// For each variable.
    pub bases: Vec<TableBasis>,
    pub hyperparameters: Hyperparameters,
    /// By row and variable; empty if they exceed the memory limit, and are computed for each batch.
    positions: Vec<KnotPosition>,
}

impl<'t, 'd> Problem<'t, 'd> {
    /// The training rows of the fold `fold_index`, or all rows. `problem_count` problems share the
    /// memory limit.
    pub fn new(
        data: &LogitTrainingData<'t, 'd>,
        fold_index: Option<usize>,
        problem_count: usize,
    ) -> Self {
        let (sample, mut weights) = (&data.rows.sample, data.rows.effective_weights.clone());
        if let Some(fold_index) = fold_index {
            let factors = data.compute_fold_factors(fold_index);
            weights.iter_mut().zip(factors).for_each(|(weight, factor)| *weight *= factor);
        }
        let indices: Vec<usize> = (0..sample.len()).filter(|&index| weights[index] > 0.0).collect();
        let mean_weight = weights.iter().sum::<f64>() / indices.len() as f64;
        let (embedding, marginals) = select_variables(data, &indices);
        let rows: Vec<usize> = indices.iter().map(|&index| sample.rows[index]).collect();
        // Half of the limit is left to the folds' logits and the trainers.
        let bytes = problem_count * rows.len() * marginals.len() * size_of::<KnotPosition>();
        let has_memory = data.job.grant_memory(bytes, bytes) == bytes;
        let x = data.dataset.x;
        Self {
            positions: if has_memory { embedding.locate_rows(x, &rows) } else { Vec::new() },
            labels: indices.iter().map(|&index| sample.labels[index]).collect(),
            weights: indices.iter().map(|&index| (weights[index] / mean_weight) as f32).collect(),
            logit_shifts: &data.rows.logit_shifts,
            bases: marginals.into_iter().map(TableBasis::new).collect(),
            hyperparameters: Hyperparameters::new(sample.len()),
            x,
            rows,
            embedding,
        }
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    pub fn class_count(&self) -> usize {
        self.logit_shifts.len()
    }

    /// Two classes have a single output, the log odds.
    pub fn output_count(&self) -> usize {
        if self.class_count() == 2 { 1 } else { self.class_count() }
    }

    /// The knot positions of the rows `indices`, by row and variable.
    pub fn locate_batch(&self, indices: &[u32]) -> Vec<KnotPosition> {
        if self.positions.is_empty() {
            let rows: Vec<usize> = indices.iter().map(|&index| self.rows[index as usize]).collect();
            return self.embedding.locate_rows(self.x, &rows);
        }
        let variable_count = self.bases.len();
        let get_row =
            |&index: &u32| &self.positions[index as usize * variable_count..][..variable_count];
        indices.iter().map(get_row).collect::<Vec<_>>().concat()
    }
}
