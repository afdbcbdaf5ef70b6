//! Histograms of the columns of a matrix, over bins that are fixed on the training rows.

use crate::data::Features;
use crate::data::table::Coding;
use crate::error::Result;
use crate::parallel::{self, Job};

/// The bins that every histogram starts with: missing values; unseen levels, or numbers outside the
/// training range; and rare levels.
pub(super) const MISSING_BIN: usize = 0;
pub(super) const UNSEEN_BIN: usize = 1;
pub(super) const RARE_BIN: usize = 2;
const FIRST_VALUE_BIN: usize = 3;

/// A numeric column has about this many bins of equal frequency, besides its most frequent values.
const QUANTILE_BIN_COUNT: usize = 10;
/// Quantiles are estimated from this many rows.
const MAX_QUANTILE_ROWS: usize = 2000;
/// A bin holds at least this fraction of the training rows, and this many of them. Smaller bins
/// would add noise to the PSI, and describe single rows.
const MIN_BIN_FRACTION: f64 = 0.02;
const MIN_BIN_ROWS: usize = 5;
/// A level with fewer training rows than this is rare.
const MIN_COMMON_LEVEL_ROWS: usize = 3;
/// A column of a sparse matrix with fewer stored values has no histogram.
const MIN_STORED_VALUES: usize = 10;
/// Rows are counted in at most this many tasks of at least this many rows. The tasks are fixed, so
/// the sums do not depend on the thread count.
const MAX_TASK_COUNT: usize = 16;
const MIN_TASK_ROWS: usize = 2048;

#[derive(Clone, Debug)]
pub(crate) enum Bins {
    /// At least two ascending edges. Each bin includes its upper edge.
    Numeric(Vec<f64>),
    /// The bin of each level.
    Categorical(Vec<usize>),
}

impl Bins {
    pub fn len(&self) -> usize {
        match self {
            Self::Numeric(edges) => FIRST_VALUE_BIN + edges.len() - 1,
            Self::Categorical(bins) => bins.iter().fold(FIRST_VALUE_BIN, |a, &b| a.max(b)) + 1,
        }
    }

    #[inline(always)]
    fn find_bin(&self, value: f64) -> usize {
        match self {
            _ if value.is_nan() => MISSING_BIN,
            Self::Numeric(edges) => {
                let passed_count = edges.iter().filter(|&&edge| edge < value).count();
                let is_in_range = (1..edges.len()).contains(&passed_count);
                if is_in_range { FIRST_VALUE_BIN + passed_count - 1 } else { UNSEEN_BIN }
            }
            Self::Categorical(_) if value < 0.0 => UNSEEN_BIN,
            Self::Categorical(bins) => bins.get(value as usize).copied().unwrap_or(UNSEEN_BIN),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Histogram {
    pub column: usize,
    pub bins: Bins,
    /// The weighted proportion of the training rows in each bin.
    pub proportions: Vec<f32>,
}

/// The training distribution of some columns of a matrix.
#[derive(Clone, Debug)]
pub(crate) struct Histograms {
    /// In ascending order of column.
    pub columns: Vec<Histogram>,
    /// Kish's effective sample size of the rows.
    pub sample_size: f64,
}

/// What the bins of one column are derived from.
#[derive(Clone, Default)]
struct ColumnSummary {
    stored_count: usize,
    range: Option<[f64; 2]>,
    /// The non-zero values, and the number of missing ones, in the rows for the quantiles.
    values: Vec<f64>,
    missing_count: usize,
    /// The row count and the weight of each level.
    levels: Vec<(usize, f64)>,
}

impl ColumnSummary {
    fn extend_range(&mut self, value: f64) {
        let [min, max] = self.range.unwrap_or([value; 2]);
        self.range = Some([min.min(value), max.max(value)]);
    }

    /// Equal-frequency bins over the training range. `row_count` rows gave `values`.
    fn build_numeric_bins(mut self, row_count: usize) -> Bins {
        self.values.sort_unstable_by(f64::total_cmp);
        let mut runs: Vec<(f64, usize)> =
            self.values.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect();
        let present_count = row_count - self.missing_count;
        if present_count > self.values.len() {
            let index = runs.partition_point(|run| run.0 < 0.0);
            runs.insert(index, (0.0, present_count - self.values.len()));
        }
        let min_size = MIN_BIN_ROWS.max((MIN_BIN_FRACTION * present_count as f64) as usize);
        // A frequent value, such as 0, has its own bin, and the quantiles divide the other values.
        let is_frequent = |count: usize| count >= min_size.max(present_count / QUANTILE_BIN_COUNT);
        let other_count: usize = runs.iter().map(|run| run.1).filter(|&n| !is_frequent(n)).sum();
        let target_size = min_size.max(other_count / QUANTILE_BIN_COUNT);
        let [low, high] = round_outwards(self.range.unwrap_or_default());
        let (mut edges, mut size, mut remaining_count) = (vec![low], 0, present_count);
        for pair in runs.windows(2) {
            let ((value, count), (next_value, next_count)) = (pair[0], pair[1]);
            (size, remaining_count) = (size + count, remaining_count - count);
            let is_full = size >= target_size || is_frequent(next_count) && size >= min_size;
            if is_full && remaining_count >= MIN_BIN_ROWS {
                edges.push(value.midpoint(next_value).min(next_value.next_down()));
                size = 0;
            }
        }
        edges.push(high);
        Bins::Numeric(edges)
    }

    /// One bin for each frequent level, one for the other common levels, and the rare bin.
    fn build_categorical_bins(&self, row_count: usize) -> Bins {
        let min_size = MIN_BIN_ROWS.max((MIN_BIN_FRACTION * row_count as f64) as usize);
        let mut last_bin = FIRST_VALUE_BIN;
        let assign_bin = |&(count, _): &(usize, f64)| match count {
            ..MIN_COMMON_LEVEL_ROWS => RARE_BIN,
            _ if count < min_size => FIRST_VALUE_BIN,
            _ => {
                last_bin += 1;
                last_bin
            }
        };
        Bins::Categorical(self.levels.iter().map(assign_bin).collect())
    }
}

/// Widens `[min, max]` to round numbers, so that the edges do not reveal the extreme values.
fn round_outwards([min, max]: [f64; 2]) -> [f64; 2] {
    let step = 10f64.powf((max - min).log10().floor() - 1.0);
    // `min` and `max` ignore the NaN that a zero or infinite step gives.
    let low = (((min / step).ceil() - 1.0) * step).min(min.next_down());
    let high = (((max / step).floor() + 1.0) * step).max(max);
    [low.max(f64::MIN), high.min(f64::MAX)]
}

impl Histograms {
    /// The histograms of the first `codings.len()` columns of `x`. `rows` are in random order, and
    /// have these `weights`.
    pub fn fit(
        x: Features,
        codings: &[Coding],
        rows: &[usize],
        weights: &[f64],
        job: &Job,
    ) -> Result<Self> {
        let mut summaries = summarize_columns(x, codings, rows, weights);
        let is_sparse = matches!(x, Features::Sparse(_));
        let bins: Vec<Option<Bins>> =
            parallel::map(summaries.iter_mut().zip(codings), |(summary, coding)| match coding {
                Coding::LeftOut => None,
                _ if is_sparse && summary.stored_count < MIN_STORED_VALUES => None,
                Coding::Category { .. } => Some(summary.build_categorical_bins(rows.len())),
                Coding::Number | Coding::Date => {
                    if summary.stored_count < rows.len() {
                        summary.extend_range(0.0);
                    }
                    let row_count = rows.len().min(MAX_QUANTILE_ROWS);
                    Some(std::mem::take(summary).build_numeric_bins(row_count))
                }
            });
        let bins = bins.into_iter().enumerate().filter_map(|(column, bins)| Some((column, bins?)));
        let mut histograms = Self::from_bins(x, bins, rows, weights, job)?;
        // A training row counts towards its own level, and a new row does not. Leaving it out makes
        // the levels at the threshold rare, which removes the bias of that bin (as in Good-Turing).
        let total: f64 = weights.iter().sum();
        for Histogram { column, proportions, .. } in &mut histograms.columns {
            let levels = summaries[*column].levels.iter();
            let borderline = levels.filter(|level| level.0 == MIN_COMMON_LEVEL_ROWS);
            let proportion = (borderline.map(|level| level.1).sum::<f64>() / total) as f32;
            proportions[RARE_BIN] += proportion;
            proportions[FIRST_VALUE_BIN] = (proportions[FIRST_VALUE_BIN] - proportion).max(0.0);
        }
        Ok(histograms)
    }

    /// The histograms of `rows` over the given `(column, bins)`, in ascending order of column.
    pub fn from_bins(
        x: Features,
        bins: impl Iterator<Item = (usize, Bins)>,
        rows: &[usize],
        weights: &[f64],
        job: &Job,
    ) -> Result<Self> {
        let create = |(column, bins)| Histogram { column, bins, proportions: Vec::new() };
        let total: f64 = weights.iter().sum();
        let mut histograms = Self {
            columns: bins.map(create).collect(),
            sample_size: 1.0 / weights.iter().map(|weight| (weight / total).powi(2)).sum::<f64>(),
        };
        let get_row = |index: usize| (rows[index], weights[index] / total);
        let proportions = histograms.count_rows(x, rows.len(), get_row, job)?;
        for (histogram, proportions) in histograms.columns.iter_mut().zip(proportions) {
            histogram.proportions = proportions.into_iter().map(|p| p as f32).collect();
        }
        Ok(histograms)
    }

    /// For each histogram, the total weight in each bin of the `row_count` rows of `x` that
    /// `get_row(index)` gives as `(row, weight)`.
    pub fn count_rows(
        &self,
        x: Features,
        row_count: usize,
        get_row: impl Fn(usize) -> (usize, f64) + Sync,
        job: &Job,
    ) -> Result<Vec<Vec<f64>>> {
        let (mut bins_by_column, mut bin_count) = (vec![None; x.columns()], 0);
        for Histogram { column, bins, .. } in &self.columns {
            bins_by_column[*column] = Some((bin_count, bins));
            bin_count += bins.len();
        }
        let task_size = row_count.div_ceil(MAX_TASK_COUNT).max(MIN_TASK_ROWS);
        let count_task = |start: usize| {
            let (mut counts, mut total) = (vec![0.0; bin_count], 0.0);
            for index in start..row_count.min(start + task_size) {
                if index % MIN_TASK_ROWS == 0 {
                    job.check_cancelled()?;
                }
                let (row, weight) = get_row(index);
                total += weight;
                x.visit_row(row, |column, value| {
                    if let Some((offset, bins)) = bins_by_column[column] {
                        counts[offset + bins.find_bin(value)] += weight;
                    }
                });
            }
            Ok((counts, total))
        };
        let tasks: Result<Vec<(Vec<f64>, f64)>> =
            parallel::map((0..row_count).step_by(task_size), count_task);
        let (mut counts, mut total) = (vec![0.0; bin_count], 0.0);
        for (task_counts, task_total) in tasks? {
            counts.iter_mut().zip(task_counts).for_each(|(sum, count)| *sum += count);
            total += task_total;
        }
        let collect_column = |(offset, bins): (usize, &Bins)| {
            let mut counts = counts[offset..][..bins.len()].to_vec();
            if matches!(x, Features::Sparse(_)) {
                counts[bins.find_bin(0.0)] += (total - counts.iter().sum::<f64>()).max(0.0);
            }
            counts
        };
        Ok(bins_by_column.into_iter().flatten().map(collect_column).collect())
    }
}

fn summarize_columns(
    x: Features,
    codings: &[Coding],
    rows: &[usize],
    weights: &[f64],
) -> Vec<ColumnSummary> {
    let create = |coding: &Coding| match *coding {
        Coding::Category { levels } => {
            ColumnSummary { levels: vec![(0, 0.0); levels], ..ColumnSummary::default() }
        }
        _ => ColumnSummary::default(),
    };
    let mut summaries: Vec<ColumnSummary> = codings.iter().map(create).collect();
    for (index, (&row, &weight)) in rows.iter().zip(weights).enumerate() {
        let is_quantile_row = index < MAX_QUANTILE_ROWS;
        x.visit_row(row, |column, value| {
            let Some(summary) = summaries.get_mut(column) else { return };
            summary.stored_count += 1;
            if value.is_nan() {
                summary.missing_count += usize::from(is_quantile_row);
            } else if summary.levels.is_empty() {
                summary.extend_range(value);
                summary.values.extend((is_quantile_row && value != 0.0).then_some(value));
            } else if let Some(level) = summary.levels.get_mut(value as usize)
                && value >= 0.0
            {
                *level = (level.0 + 1, level.1 + weight);
            }
        });
    }
    summaries
}
