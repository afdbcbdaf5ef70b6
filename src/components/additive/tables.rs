//! Converts the fitted terms to the lookup tables of an [`AdditiveModel`].

use super::{AdditiveModel, LookupTable};
use crate::features::Marginal;

/// A table whose scores have a smaller standard deviation is dropped from the model.
const MIN_EFFECT_DEVIATION: f64 = 0.002;

/// Converts the logits of one row to centred scores.
pub(super) fn centre_logits(logits: &mut [f64]) {
    let mean = logits.iter().sum::<f64>() / logits.len().max(2) as f64;
    logits.iter_mut().for_each(|logit| *logit -= mean);
}

/// A lookup table whose variables are indices of marginals, with its moments over the rows.
pub(super) struct FittedTable {
    table: LookupTable,
    /// One per score column.
    means: Vec<f64>,
    variance: f64,
}

impl FittedTable {
    /// `logits` are indexed by node of `first`, node of `second`, and score column.
    pub fn new(
        marginals: &[Marginal],
        (first, second): (usize, Option<usize>),
        column_count: usize,
        mut logits: Vec<f64>,
    ) -> Self {
        logits.chunks_exact_mut(column_count).for_each(centre_logits);
        let line_len = logits.len() / marginals[first].variable.table_len();
        let first_weights = marginals[first].proportions();
        let second_weights = second.map_or(vec![1.0], |second| marginals[second].proportions());
        fill_neutral(&mut logits, &first_weights, line_len);
        if second.is_some() {
            for line in logits.chunks_exact_mut(line_len) {
                fill_neutral(line, &second_weights, column_count);
            }
        }
        // The last entry is at neutral nodes only.
        let (means, mut variance) = (logits[logits.len() - column_count..].to_vec(), 0.0);
        for (line, a) in logits.chunks_exact(line_len).zip(&first_weights) {
            for (entry, b) in line.chunks_exact(column_count).zip(&second_weights) {
                let squares = entry.iter().zip(&means).map(|(value, mean)| (value - mean).powi(2));
                variance += a * b * squares.sum::<f64>();
            }
        }
        let values = logits.into_iter().map(|value| value as f32).collect();
        Self { table: LookupTable { first, second, values }, means, variance }
    }
}

/// For each of `variable_count` variables, the summed variance of its `tables`.
pub(super) fn compute_importance(tables: &[FittedTable], variable_count: usize) -> Vec<f64> {
    let mut importance = vec![0.0; variable_count];
    for FittedTable { table, variance, .. } in tables {
        for variable in [table.first].into_iter().chain(table.second) {
            importance[variable] += variance;
        }
    }
    importance
}

/// The model of the tables that are not negligible. The means of the others go to the intercepts.
pub(super) fn build_model(
    marginals: &[Marginal],
    fitted_tables: Vec<FittedTable>,
    mut intercepts: Vec<f64>,
) -> AdditiveModel {
    centre_logits(&mut intercepts);
    let (mut variables, mut tables) = (Vec::new(), Vec::new());
    let mut model_indices = vec![None; marginals.len()];
    let mut register_variable = |index: usize| {
        *model_indices[index].get_or_insert_with(|| {
            variables.push(marginals[index].variable.clone());
            variables.len() - 1
        })
    };
    for FittedTable { table, means, variance } in fitted_tables {
        if variance > MIN_EFFECT_DEVIATION.powi(2) {
            let first = register_variable(table.first);
            tables.push(LookupTable {
                first,
                second: table.second.map(&mut register_variable),
                ..table
            });
        } else {
            intercepts.iter_mut().zip(means).for_each(|(intercept, mean)| *intercept += mean);
        }
    }
    AdditiveModel { variables, tables, intercepts }
}

/// Sets the neutral node, and every node without rows, to the mean over the nodes weighted by
/// `proportions`. Each node has `width` values.
fn fill_neutral(values: &mut [f64], proportions: &[f64], width: usize) {
    let mut mean = vec![0.0; width];
    for (node, proportion) in values.chunks_exact(width).zip(proportions) {
        mean.iter_mut().zip(node).for_each(|(mean, value)| *mean += proportion * value);
    }
    for (node, out) in values.chunks_exact_mut(width).enumerate() {
        if proportions.get(node).is_none_or(|&proportion| proportion == 0.0) {
            out.copy_from_slice(&mean);
        }
    }
}
