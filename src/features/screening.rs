//! Ranks the columns of a wide table for the stages that cannot afford all of them.
//!
//! Columns whose G-test of independence from the label is significant after a correction for the
//! number of columns come first, by strength. The others are ranked without the labels, because
//! cross-validation could not tell a selection of chance associations from a real effect: by the
//! number of rows outside their largest bin, and then by a checksum. The ranking takes time in
//! proportion to the stored values, and does not depend on the order of the columns.

use super::Marginal;
use crate::data::table::Coding;
use crate::data::{Features, Sample};
use crate::parallel;

/// Columns are tested on at most this many rows, with at least that many of each class.
const MAX_ROWS: usize = 20_000;
const MIN_CLASS_ROWS: usize = 20;
/// The non-zero values of a numeric column are divided into this many quantile bins.
const QUANTILE_BIN_COUNT: usize = 4;

/// The non-zero values of a column, each with the index of its row among the tested rows.
type Entries = Vec<(f64, u32)>;

/// The work limits of the stages that read single variables, in columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ColumnLimits {
    /// The columns that have variables, and so can enter a pair or the L1 term.
    pub variables: usize,
    /// Those among them that have a main effect in the additive model.
    pub main_effects: usize,
}

/// The indices of the columns that are not left out, from the most to the least promising.
/// `sample` must be in random order.
pub(super) fn rank_columns(x: Features, sample: &Sample, codings: &[Coding]) -> Vec<usize> {
    let sample = sample.select_rows(&sample.select_leading_indices(MAX_ROWS, MIN_CLASS_ROWS));
    let mut sparse_columns: Vec<Entries> = vec![Vec::new(); codings.len()];
    let is_sparse = matches!(x, Features::Sparse(_));
    for (index, &row) in (0..).zip(&sample.rows).filter(|_| is_sparse) {
        x.visit_row(row, |column, value| sparse_columns[column].push((value, index)));
    }
    // The expected maximum of that many standard normal variates is just below this.
    let (threshold, class_counts) =
        ((2.0 * (codings.len() as f64).ln()).sqrt(), sample.class_counts());
    let used =
        sparse_columns.into_iter().enumerate().filter(|(j, _)| codings[*j] != Coding::LeftOut);
    let mut keys: Vec<_> = parallel::map(used, |(column, mut entries)| {
        if !is_sparse {
            entries.extend(sample.rows.iter().map(|&row| x.get_value(row, column)).zip(0..));
        }
        entries.retain(|entry| entry.0 != 0.0);
        let bins =
            split_into_bins(&mut entries, matches!(codings[column], Coding::Category { .. }));
        let z_score = test_independence(&bins, &sample.labels, &class_counts);
        let zero_count = sample.len() - bins.iter().map(|bin| bin.len()).sum::<usize>();
        let largest_bin = bins.iter().map(|bin| bin.len()).fold(zero_count, usize::max);
        let checksum = compute_checksum(bins.iter().copied().flatten().map(|entry| entry.1));
        (if z_score > threshold { z_score } else { 0.0 }, (largest_bin, checksum), column)
    });
    keys.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    keys.into_iter().map(|key| key.2).collect()
}

/// The FNV-1a hash of `values`.
fn compute_checksum(values: impl Iterator<Item = u32>) -> u64 {
    values.fold(0xcbf2_9ce4_8422_2325, |hash, value| {
        (hash ^ u64::from(value)).wrapping_mul(0x100_0000_01b3)
    })
}

impl Marginal {
    /// [`Self::fit_all`] on the highest ranked columns within `limits`, and on those for which
    /// `is_required` holds.
    pub fn fit_screened(
        x: Features,
        sample: &Sample,
        codings: &[Coding],
        limits: ColumnLimits,
        is_required: impl Fn(usize) -> bool,
    ) -> Vec<Self> {
        if codings.len() <= limits.variables.min(limits.main_effects) {
            return Self::fit_all(x, sample, codings);
        }
        let (mut selected, mut ranks) =
            (vec![Coding::LeftOut; codings.len()], vec![0; codings.len()]);
        for (rank, column) in rank_columns(x, sample, codings).into_iter().enumerate() {
            ranks[column] = rank;
            if rank < limits.variables || is_required(column) {
                selected[column] = codings[column];
            }
        }
        let mut marginals = Self::fit_all(x, sample, &selected);
        for marginal in &mut marginals {
            marginal.has_main_effect = ranks[marginal.variable.column] < limits.main_effects;
        }
        marginals
    }

    /// A checksum of the variable's values in `rows`, which breaks ties between variables without
    /// regard to the labels or the order of the columns.
    pub fn compute_checksum(&self, x: Features, rows: &[usize]) -> u64 {
        let locate =
            |&row: &usize| self.variable.locate(x.get_value(row, self.variable.column)).node;
        compute_checksum(rows.iter().map(locate))
    }
}

/// Sorts `entries` and splits them into levels, or into quantile bins and the missing values.
fn split_into_bins(entries: &mut Entries, is_categorical: bool) -> Vec<&[(f64, u32)]> {
    entries.sort_by(|a, b| a.0.is_nan().cmp(&b.0.is_nan()).then(a.0.total_cmp(&b.0)));
    let (mut remaining, missing) =
        entries.split_at(entries.partition_point(|entry| !entry.0.is_nan()));
    let min_len = if is_categorical { 1 } else { remaining.len().div_ceil(QUANTILE_BIN_COUNT) };
    let mut bins = Vec::from_iter((!missing.is_empty()).then_some(missing));
    while !remaining.is_empty() {
        let last = remaining[min_len.min(remaining.len()) - 1].0;
        let bin;
        (bin, remaining) = remaining.split_at(remaining.partition_point(|entry| entry.0 <= last));
        bins.push(bin);
    }
    bins
}

/// The G statistic of bins against classes as a z-score, by the Wilson-Hilferty transform. The rows
/// that are in none of `bins` form one more bin.
fn test_independence(bins: &[&[(f64, u32)]], labels: &[u32], class_counts: &[f64]) -> f64 {
    let (mut statistic, mut bin_count) = (0.0, 0.0);
    let mut add_bin = |counts: &[f64]| {
        let proportion = counts.iter().sum::<f64>() / labels.len() as f64;
        for (count, total) in counts.iter().zip(class_counts).filter(|pair| *pair.0 > 0.0) {
            statistic += 2.0 * count * (count / (proportion * total)).ln();
        }
        bin_count += f64::from(proportion > 0.0);
    };
    let (mut counts, mut zero_counts) = (vec![0.0; class_counts.len()], class_counts.to_vec());
    for bin in bins {
        counts.fill(0.0);
        for &(_, row) in *bin {
            counts[labels[row as usize] as usize] += 1.0;
            zero_counts[labels[row as usize] as usize] -= 1.0;
        }
        add_bin(&counts);
    }
    add_bin(&zero_counts);
    let degrees_of_freedom = ((bin_count - 1.0) * (class_counts.len() - 1) as f64).max(1.0);
    // G overstates the evidence of small counts; this is Williams's correction for equal margins.
    let correction =
        1.0 + (bin_count + 1.0) * (class_counts.len() + 1) as f64 / (6 * labels.len()) as f64;
    let variance = 2.0 / (9.0 * degrees_of_freedom);
    ((statistic / correction / degrees_of_freedom).cbrt() - 1.0 + variance) / variance.sqrt()
}
