//! The columns that measure time, and how a model for queries beyond their range may use them.
//!
//! Such a model is validated on forward folds. It keeps a date's calendar cycles. Its trend ends at
//! the last quarter of the rows, so a later query gets that quarter's level and not the last week's.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::data::table::Coding;
use crate::data::{Dataset, Sample, TimeLimit};

/// The number of time blocks. Kernel learning compares only rows of different blocks.
const BLOCK_COUNT: usize = 128;
/// The trend is constant from this quantile of the time on.
const TREND_END_QUANTILE: f64 = 0.75;
/// A date orders the rows only if at least this fraction of them have it.
const MIN_KNOWN_FRACTION: f64 = 0.8;
/// Other dates advance with the main one if they order this fraction of the pairs of rows as it does.
const MIN_CONCORDANCE: f64 = 0.85;
/// Distinct whole numbers are row numbers if random draws from their range would have this many ties.
const MIN_EXPECTED_TIES: f64 = 7.0;
/// A class with this prior must occur both early and late, or the rows are sorted by label.
const MIN_CHECKED_PRIOR: f64 = 0.05;
const MIN_ROW_COUNT: usize = 20;

/// The range of a time column in the training rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TimeRange {
    pub column: usize,
    pub min: f64,
    pub max: f64,
}

pub(crate) struct TimeAxis {
    /// Of the main time column, and then of the others that advance with it.
    pub ranges: Vec<TimeRange>,
    /// For the same columns.
    pub limits: Vec<TimeLimit>,
    /// The time block of each row of the dataset. None if the main column cannot be validated
    /// forward, because some classes occur only early or only late.
    pub blocks: Option<Vec<usize>>,
}

/// A candidate column, with its known values on the sample in ascending order.
struct TimeColumn {
    column: usize,
    coding: Coding,
    sorted: Vec<f64>,
}

impl TimeColumn {
    fn new(data: &Dataset, sample: &Sample, column: usize, coding: Coding) -> Option<Self> {
        let values = sample.rows.iter().map(|&row| data.x.get_value(row, column));
        let mut seen = HashSet::default();
        let is_candidate = match coding {
            Coding::Date => true,
            Coding::Number => {
                values.clone().all(|value| value.fract() == 0.0 && seen.insert(value as i64))
            }
            _ => false,
        };
        let mut sorted: Vec<f64> =
            is_candidate.then(|| values.filter(|value| !value.is_nan()).collect())?;
        sorted.sort_unstable_by(f64::total_cmp);
        let (range, row_count) = (sorted.last()? - sorted[0], sample.len() as f64);
        let max_range = row_count.max(row_count * row_count / (2.0 * MIN_EXPECTED_TIES));
        let is_time = range > 0.0
            && sorted.len() as f64 >= MIN_KNOWN_FRACTION * row_count
            && (coding == Coding::Date || range <= max_range);
        is_time.then_some(Self { column, coding, sorted })
    }

    fn get_quantile(&self, probability: f64) -> f64 {
        self.sorted[(probability * (self.sorted.len() - 1) as f64) as usize]
    }
}

impl TimeAxis {
    /// The time axis of `sample`, which is in random order: its latest date, or else a row number.
    pub fn find(data: &Dataset, sample: &Sample) -> Option<Self> {
        let codings =
            (sample.len() >= MIN_ROW_COUNT).then(|| data.codings())?.into_iter().enumerate();
        let mut columns: Vec<TimeColumn> = codings
            .filter_map(|(column, coding)| TimeColumn::new(data, sample, column, coding))
            .collect();
        // A date of birth precedes the date of the event.
        let get_rank =
            |column: &TimeColumn| (column.coding == Coding::Date, column.get_quantile(0.5));
        columns
            .sort_by(|a, b| get_rank(b).partial_cmp(&get_rank(a)).expect("quantiles are not NaN"));
        let main = columns.first()?;
        let get_time = |row: usize| data.x.get_value(row, main.column);
        let is_concordant = |other: &TimeColumn| {
            let get_step = |pair: &[usize], column| {
                data.x.get_value(pair[1], column) - data.x.get_value(pair[0], column)
            };
            let products = sample
                .rows
                .windows(2)
                .map(|pair| get_step(pair, main.column) * get_step(pair, other.column));
            let (agreeing, count) =
                products.filter(|product| product.abs() > 0.0).fold((0.0, 0.0), |sums, product| {
                    (sums.0 + f64::from(product > 0.0), sums.1 + 1.0)
                });
            agreeing >= MIN_CONCORDANCE * count
        };
        let can_validate = has_classes_throughout(
            sample,
            get_time,
            main.get_quantile(0.5),
            main.get_quantile(TREND_END_QUANTILE),
        );
        // A missing time counts as the earliest.
        let get_block = |row: usize| {
            main.sorted.partition_point(|&time| time < get_time(row)) * BLOCK_COUNT
                / main.sorted.len()
        };
        let blocks = can_validate
            .then(|| (0..data.y.len()).map(|row| get_block(row).min(BLOCK_COUNT - 1)).collect());
        let selected = columns
            .iter()
            .filter(|column| column.coding == Coding::Number || is_concordant(column));
        let describe = |time: &TimeColumn| {
            let has_trend = can_validate && time.column == main.column;
            let trend_end = has_trend.then(|| time.get_quantile(TREND_END_QUANTILE));
            (
                TimeRange {
                    column: time.column,
                    min: time.get_quantile(0.0),
                    max: time.get_quantile(1.0),
                },
                TimeLimit { column: time.column, coding: time.coding, trend_end },
            )
        };
        let (ranges, limits) = selected.map(describe).unzip();
        Some(Self { ranges, limits, blocks })
    }
}

/// Whether every frequent class has rows both before `early_end` and from `late_start` on.
fn has_classes_throughout(
    sample: &Sample,
    get_time: impl Fn(usize) -> f64,
    early_end: f64,
    late_start: f64,
) -> bool {
    let mut occurs = vec![[false; 2]; sample.class_count()];
    for (&row, &label) in sample.rows.iter().zip(&sample.labels) {
        occurs[label as usize][0] |= get_time(row) <= early_end;
        occurs[label as usize][1] |= get_time(row) >= late_start;
    }
    let counts = sample.class_counts();
    let largest = counts.iter().copied().fold(0.0, f64::max);
    // The second class is checked however rare it is, so that sorted rare events are found too.
    let second_largest =
        counts.iter().copied().filter(|&count| count < largest).fold(0.0, f64::max);
    let min_count =
        (MIN_CHECKED_PRIOR * sample.len() as f64).min(second_largest.max(MIN_ROW_COUNT as f64));
    counts.iter().zip(occurs).all(|(&count, occurs)| count < min_count || occurs == [true; 2])
}
