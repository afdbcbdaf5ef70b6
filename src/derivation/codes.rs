//! Finds the numeric columns that are also codes, such as postcodes.
//!
//! Where the labels depend smoothly on a number, two adjacent values have nearly the same class
//! proportions, and Pearson's `χ²` for the pair follows its null distribution. The column is a code
//! if many pairs exceed it, by enough to matter for the log loss.

use std::sync::OnceLock;

use super::TrainingRows;
use crate::data::derived::DerivedColumn;
use crate::data::table::{Kind, Secondary};
use crate::parallel;

/// The knots of the additive model can follow any effect of fewer distinct values.
const MIN_VALUE_COUNT: usize = 12;
/// One pair adds at most this many standard deviations, so that a few steps are not a code.
const MAX_PAIR_Z_SCORE: f64 = 3.0;
/// Adjacent pairs share a value, which inflates the variance of their sum by this factor.
const OVERLAP_FACTOR: f64 = 1.5;
const MIN_Z_SCORE: f64 = 4.0;
/// The excess `χ²` per row is about twice the log loss that the category can remove.
const MIN_EXCESS_PER_ROW: f64 = 0.02;

pub(super) fn find_code_columns(rows: &TrainingRows) -> Vec<DerivedColumn> {
    let group_keys = OnceLock::new();
    let fields = rows.coded.schema.fields().iter().enumerate();
    let candidates = fields.filter(|(_, field)| field.kind == Kind::Numbers && !field.is_declared);
    let columns: Vec<Option<DerivedColumn>> = parallel::map(candidates, |(index, field)| {
        let has_tokens = matches!(field.secondary, Some(Secondary::Tokens(_)));
        let is_integer = |value: f64| value.is_nan() || value.fract() == 0.0;
        (has_tokens || rows.get_values(index).all(is_integer)).then_some(())?;
        let mut distinct = foldhash::HashSet::default();
        rows.get_values(index)
            .find(|value| distinct.insert(value.to_bits()) && distinct.len() >= MIN_VALUE_COUNT)?;

        // Dependent rows are not independent evidence, so a group counts once for each value.
        let keys = group_keys.get_or_init(|| rows.compute_group_keys(&rows.hash_rows()));
        let mut observations: Vec<(f64, u64, u32)> =
            (rows.get_values(index).zip(keys).zip(&rows.sample.labels))
                .filter(|((value, _), _)| value.is_finite())
                .map(|((value, &key), &label)| (value + 0.0, key, label))
                .collect();
        observations.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then((a.1, a.2).cmp(&(b.1, b.2))));
        observations.dedup_by_key(|(value, key, _)| (*value, *key));
        let runs: Vec<_> =
            observations.chunk_by(|a, b| a.0 == b.0).filter(|run| run.len() > 1).collect();
        let labels: Vec<Vec<u32>> =
            runs.iter().map(|run| run.iter().map(|entry| entry.2).collect()).collect();
        is_code(&labels, rows.sample.class_count(), observations.len()).then(|| {
            DerivedColumn::Code { field: index, values: runs.iter().map(|run| run[0].0).collect() }
        })
    });
    columns.into_iter().flatten().collect()
}

/// `labels` has the labels of each value that repeats, in ascending order of the values.
fn is_code(labels: &[Vec<u32>], class_count: usize, row_count: usize) -> bool {
    let (mut total_excess, mut total_z_score, mut pair_count) = (0.0, 0.0, 0.0);
    let mut counts = vec![[0.0; 2]; class_count];
    for [first, second] in labels.array_windows() {
        counts.fill([0.0; 2]);
        first.iter().for_each(|&label| counts[label as usize][0] += 1.0);
        second.iter().for_each(|&label| counts[label as usize][1] += 1.0);
        let (m, n) = (first.len() as f64, second.len() as f64);
        let present = || counts.iter().filter(|[a, b]| a + b > 0.0);
        let degrees_of_freedom = present().count() as f64 - 1.0;
        if degrees_of_freedom > 0.0 {
            let chi_square: f64 =
                present().map(|[a, b]| (a * n - b * m).powi(2) / (m * n * (a + b))).sum();
            // The exact mean over all permutations of the labels.
            let excess = chi_square - degrees_of_freedom * (m + n) / (m + n - 1.0);
            total_excess += excess;
            total_z_score += (excess / (2.0 * degrees_of_freedom).sqrt()).min(MAX_PAIR_Z_SCORE);
            pair_count += 1.0;
        }
    }
    labels.len() >= MIN_VALUE_COUNT
        && total_z_score > MIN_Z_SCORE * f64::sqrt(OVERLAP_FACTOR * pair_count)
        && total_excess > MIN_EXCESS_PER_ROW * row_count as f64
}
