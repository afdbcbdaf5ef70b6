//! Predictions for a missing value or an unseen level of which the training rows had none.
//!
//! The model has learnt nothing about such a value, so the prediction is the mean probability over the
//! column's training distribution. That is a mean over `DRAW_COUNT` quantiles, in a random order for
//! each column, so several such columns form a Latin hypercube.

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::routing::BatchPredictor;
use crate::data::table::Coding;
use crate::data::{Dataset, Features, OwnedRows, Sample, create_rng};
use crate::error::Result;

pub(crate) const DRAW_COUNT: usize = 16;
/// The quantiles are those of this many rows.
const QUANTILE_ROW_COUNT: usize = 2000;
/// Columns below this importance move the logits too little for the mean to differ from the
/// prediction at their neutral value.
const MIN_IMPORTANCE: f64 = 0.02;

/// The values over which one column is averaged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ColumnDraws {
    pub column: usize,
    /// Whether a missing value is averaged over, and whether a negative one, the code of an unseen
    /// level, is.
    replaces_missing: bool,
    replaces_negative: bool,
    values: [f64; DRAW_COUNT],
}

impl ColumnDraws {
    /// The draws of the important columns of `sample`, which is in random order.
    pub fn fit_all(data: &Dataset, sample: &Sample, importances: &[f32], seed: u64) -> Vec<Self> {
        let min_importance = MIN_IMPORTANCE as f32 * importances.iter().sum::<f32>();
        let mut rng = create_rng(seed, "draws");
        let fit_column = |(column, coding): (usize, Coding)| {
            let get_value = |&row: &usize| data.x.get_value(row, column);
            let replaces_missing = !sample.rows.iter().map(get_value).any(f64::is_nan);
            let is_categorical = matches!(coding, Coding::Category { .. });
            let replaces_negative =
                is_categorical && !sample.rows.iter().map(get_value).any(|value| value < 0.0);
            let pairs = sample
                .rows
                .iter()
                .take(QUANTILE_ROW_COUNT)
                .enumerate()
                .map(|(index, row)| (get_value(row), sample.row_weight(index)));
            let mut values = compute_quantiles(pairs.filter(|pair| !pair.0.is_nan()).collect())?;
            values.shuffle(&mut rng);
            (replaces_missing || replaces_negative).then_some(Self {
                column,
                replaces_missing,
                replaces_negative,
                values,
            })
        };
        // A constrained column is averaged like any other, which keeps the prediction monotonic.
        let columns = Dataset { monotonic_signs: &[], ..*data }.codings().into_iter().enumerate();
        columns
            .filter(|&(column, _)| importances[column] > min_importance)
            .filter_map(fit_column)
            .collect()
    }

    fn replaces(&self, value: f64) -> bool {
        if value.is_nan() { self.replaces_missing } else { self.replaces_negative && value < 0.0 }
    }
}

/// The weighted quantiles at the midpoints of `DRAW_COUNT` strata, from `(value, weight)` pairs.
fn compute_quantiles(mut pairs: Vec<(f64, f64)>) -> Option<[f64; DRAW_COUNT]> {
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    for index in 1..pairs.len() {
        pairs[index].1 += pairs[index - 1].1;
    }
    let total = pairs.last()?.1;
    Some(std::array::from_fn(|stratum| {
        let cumulative = total * (stratum as f64 + 0.5) / DRAW_COUNT as f64;
        pairs[pairs.partition_point(|pair| pair.1 < cumulative)].0
    }))
}

pub(super) fn needs_averaging(draws: &[ColumnDraws], x: Features, row: usize) -> bool {
    draws.iter().any(|draws| draws.replaces(x.get_value(row, draws.column)))
}

/// The probabilities of a batch of `rows`, by `predict` or, where a row needs it, as a mean over the
/// draws. `predict_all` predicts all rows of a small matrix.
pub(super) fn predict_with_averaging(
    draws: &[ColumnDraws],
    (x, rows): (Features, &[usize]),
    predict: &BatchPredictor,
    predict_all: impl Fn(Features) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    let mut probabilities = predict(rows)?;
    let class_count = probabilities.len() / rows.len();
    for (&row, means) in rows.iter().zip(probabilities.chunks_exact_mut(class_count)) {
        if !needs_averaging(draws, x, row) {
            continue;
        }
        let mut copies = OwnedRows::select_rows(x, &[row; DRAW_COUNT]);
        for draws in draws.iter().filter(|draws| draws.replaces(x.get_value(row, draws.column))) {
            copies.replace_column(draws.column, &draws.values);
        }
        means.fill(0.0);
        for drawn in predict_all(copies.view())?.chunks_exact(class_count) {
            means
                .iter_mut()
                .zip(drawn)
                .for_each(|(mean, probability)| *mean += probability / DRAW_COUNT as f64);
        }
    }
    Ok(probabilities)
}
