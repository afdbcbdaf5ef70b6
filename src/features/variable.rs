//! The variables derived from a column: its value, its missing-value indicator, and the cycles of a
//! date.
//!
//! A function of a variable is a lookup table with one value per node. The nodes of a numeric
//! variable are quantile knots, with linear interpolation and constant extrapolation. The nodes of
//! a category are its levels. An additional neutral node represents a missing number or an unseen
//! level.

use serde::{Deserialize, Serialize};

use super::scaler::ROUNDING_TOLERANCE;
use crate::data::table::Coding;
use crate::data::{Dataset, Features, Sample, TimeLimit};
use crate::parallel;

pub(crate) const DAY: f64 = 86_400.0;
pub(crate) const WEEK: f64 = 7.0 * DAY;
/// The mean Gregorian year.
pub(crate) const YEAR: f64 = 365.2425 * DAY;
/// Knots are quantiles of at most this many rows.
const MAX_QUANTILE_ROWS: usize = 20_000;
/// A numeric variable has `3 ∛row_count` knots, clamped to this range.
const KNOT_COUNT_RANGE: [usize; 2] = [8, 64];
/// A trend that is extrapolated has few knots, so that it cannot follow short fluctuations.
const TREND_KNOT_COUNT: usize = 2;
/// A calendar cycle is confounded with the trend unless the dates span this many of its periods.
/// Beside a trend of few knots, fewer periods suffice.
const MIN_PERIODS: f64 = 2.0;
const MIN_EXTRAPOLATED_PERIODS: f64 = 1.5;
/// A knot's position is the weighted mean of its standardised rank, with this weight, and its
/// z-score.
const RANK_WEIGHT: f64 = 0.6;
/// The z-score is clipped to this magnitude.
const MAX_Z_SCORE: f64 = 4.0;

/// The feature that a variable extracts from its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// The number, the date or the level.
    Value,
    /// Whether a number or a date is missing.
    Gap,
    /// A date's time of day.
    Hour,
    /// A date's day of the week.
    Weekday,
    /// A date's time of year.
    Season,
}

impl Part {
    #[inline(always)]
    fn extract_value(self, input: f64) -> f64 {
        match self {
            Self::Value => input,
            Self::Gap => f64::from(input.is_nan()),
            Self::Hour => input.rem_euclid(DAY),
            Self::Weekday => (input.rem_euclid(WEEK) / DAY).floor(),
            Self::Season => input.rem_euclid(YEAR),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Nodes {
    /// At least two, in ascending order.
    Knots(Vec<f64>),
    /// The number of level codes. A missing value has the last code.
    Levels(usize),
}

/// An interpolation position: `fraction` of the way from `node` to the next node.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct KnotPosition {
    pub node: u32,
    pub fraction: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Variable {
    pub column: usize,
    pub part: Part,
    pub nodes: Nodes,
}

impl Variable {
    /// The index of the neutral node, which follows the others.
    pub fn neutral_index(&self) -> usize {
        match &self.nodes {
            Nodes::Knots(knots) => knots.len(),
            Nodes::Levels(levels) => *levels,
        }
    }

    /// The length of a lookup table: the nodes, the neutral node, and one padding entry for
    /// interpolation.
    pub fn table_len(&self) -> usize {
        self.neutral_index() + 2
    }

    pub fn has_levels(&self) -> bool {
        matches!(self.nodes, Nodes::Levels(_))
    }

    #[inline(always)]
    pub fn locate(&self, input: f64) -> KnotPosition {
        let value = self.part.extract_value(input);
        let exact_position = |node: usize| KnotPosition { node: node as u32, fraction: 0.0 };
        match self.nodes {
            Nodes::Levels(levels) if value.is_nan() => exact_position(levels - 1),
            Nodes::Levels(levels) if value < 0.0 => exact_position(levels),
            Nodes::Levels(levels) => exact_position(levels.min(value as usize)),
            Nodes::Knots(ref knots) if value.is_nan() => exact_position(knots.len()),
            Nodes::Knots(ref knots) => {
                let node = knots[1..].partition_point(|&knot| knot <= value);
                let Some(next) = knots.get(node + 1) else { return exact_position(node) };
                let fraction = ((value - knots[node]) / (next - knots[node])).max(0.0);
                KnotPosition { node: node as u32, fraction: fraction as f32 }
            }
        }
    }

    /// Whether the nodes are well formed and the column index is below `column_count`.
    pub fn is_valid(&self, column_count: usize) -> bool {
        let has_nodes = match &self.nodes {
            Nodes::Knots(knots) => {
                knots.len() >= 2 && knots.is_sorted_by(|a, b| (b - a).is_finite() && a < b)
            }
            Nodes::Levels(levels) => (1..1 << 30).contains(levels),
        };
        has_nodes && self.column < column_count
    }
}

/// A variable with its distribution in the training rows.
#[derive(Clone, Debug)]
pub(crate) struct Marginal {
    pub variable: Variable,
    /// The row count at each node. A row between two knots is split by its interpolation weights.
    pub counts: Vec<f64>,
    /// The position of each knot on a robust scale with mean 0 and variance at most 1. Empty for a
    /// category.
    pub positions: Vec<f64>,
    /// 1 or -1 if the variable's effect must be increasing or decreasing, and otherwise 0.
    pub monotonic_sign: i8,
    /// False if a work limit restricts the variable to interactions.
    pub has_main_effect: bool,
}

impl Marginal {
    /// The non-constant variables of all columns. `sample` must be in random order.
    pub fn fit_all(x: Features, sample: &Sample, codings: &[Coding]) -> Vec<Self> {
        let knot_count = count_knots(sample);
        let columns: Vec<Vec<Self>> = parallel::map(codings.iter().enumerate(), |(j, &coding)| {
            let inputs: Vec<f64> = sample.rows.iter().map(|&row| x.get_value(row, j)).collect();
            let variables =
                derive_variables(j, coding, &inputs, knot_count, MIN_PERIODS).into_iter();
            variables.filter_map(|variable| Self::new(variable, &inputs)).collect()
        });
        columns.into_iter().flatten().collect()
    }

    /// The variables of the columns with a monotonic constraint, which [`Dataset::codings`] leaves
    /// out. A date is read as a number, because its cycles are not monotonic.
    pub fn fit_constrained(data: &Dataset, sample: &Sample) -> Vec<Self> {
        let mut signs = Vec::new();
        for (field, &sign) in data.monotonic_signs.iter().enumerate().filter(|entry| *entry.1 != 0)
        {
            signs.resize(data.x.columns(), 0);
            data.find_ordering_column(field).into_iter().for_each(|column| signs[column] = sign);
        }
        let to_coding = |&sign: &i8| if sign == 0 { Coding::LeftOut } else { Coding::Number };
        let codings: Vec<Coding> = signs.iter().map(to_coding).collect();
        let mut marginals = Self::fit_all(data.x, sample, &codings);
        for marginal in marginals.iter_mut().filter(|m| m.variable.part == Part::Value) {
            marginal.monotonic_sign = signs[marginal.variable.column];
        }
        marginals
    }

    /// The calendar cycles of a time column, and its trend up to the limit.
    pub fn fit_time(x: Features, sample: &Sample, limit: TimeLimit) -> Vec<Self> {
        let inputs: Vec<f64> =
            sample.rows.iter().map(|&row| x.get_value(row, limit.column)).collect();
        let cycles = derive_variables(
            limit.column,
            limit.coding,
            &inputs,
            count_knots(sample),
            MIN_EXTRAPOLATED_PERIODS,
        );
        let trend = limit.trend_end.map(|end| {
            let earlier =
                inputs.iter().copied().filter(|&input| input <= end).take(MAX_QUANTILE_ROWS);
            let knots = compute_quantile_knots(earlier.collect(), TREND_KNOT_COUNT);
            (knots.len() > 1).then_some(Variable {
                column: limit.column,
                part: Part::Value,
                nodes: Nodes::Knots(knots),
            })
        });
        let variables = trend
            .flatten()
            .into_iter()
            .chain(cycles.into_iter().filter(|variable| variable.part != Part::Value));
        variables.filter_map(|variable| Self::new(variable, &inputs)).collect()
    }

    fn new(variable: Variable, inputs: &[f64]) -> Option<Self> {
        let mut counts = vec![0.0; variable.table_len()];
        for &input in inputs {
            let KnotPosition { node, fraction } = variable.locate(input);
            counts[node as usize] += 1.0 - f64::from(fraction);
            counts[node as usize + 1] += f64::from(fraction);
        }
        counts.truncate(variable.neutral_index());
        let positions = match &variable.nodes {
            Nodes::Knots(knots) => compute_positions(knots, &counts),
            Nodes::Levels(_) => Vec::new(),
        };
        let varies = counts.iter().filter(|&&count| count > 0.0).count() > 1;
        varies.then_some(Self {
            variable,
            counts,
            positions,
            monotonic_sign: 0,
            has_main_effect: true,
        })
    }

    pub fn proportions(&self) -> Vec<f64> {
        let total: f64 = self.counts.iter().sum();
        self.counts.iter().map(|count| count / total).collect()
    }
}

fn count_knots(sample: &Sample) -> usize {
    ((3.0 * (sample.len() as f64).cbrt()) as usize).clamp(KNOT_COUNT_RANGE[0], KNOT_COUNT_RANGE[1])
}

fn derive_variables(
    column: usize,
    coding: Coding,
    inputs: &[f64],
    max_knots: usize,
    min_periods: f64,
) -> Vec<Variable> {
    let levels = |part, levels| Variable { column, part, nodes: Nodes::Levels(levels) };
    let number = |part: Part| {
        let values =
            inputs.iter().map(|&input| part.extract_value(input)).filter(|value| !value.is_nan());
        let knots = compute_quantile_knots(values.take(MAX_QUANTILE_ROWS).collect(), max_knots);
        (knots.len() > 1).then_some(Variable { column, part, nodes: Nodes::Knots(knots) })
    };
    let mut variables = match coding {
        Coding::LeftOut => return Vec::new(),
        Coding::Category { levels: level_count } => {
            return vec![levels(Part::Value, level_count + 1)];
        }
        Coding::Number | Coding::Date => vec![number(Part::Value), Some(levels(Part::Gap, 2))],
    };
    if coding == Coding::Date {
        let span = inputs.iter().copied().fold(f64::MIN, f64::max)
            - inputs.iter().copied().fold(f64::MAX, f64::min);
        variables.extend(
            [(DAY, number(Part::Hour)), (YEAR, number(Part::Season))]
                .into_iter()
                .chain([(WEEK, Some(levels(Part::Weekday, 8)))])
                .map(|(period, variable)| variable.filter(|_| span >= min_periods * period)),
        );
    }
    variables.into_iter().flatten().collect()
}

/// All distinct values if there are few, and otherwise about `max_knots` quantiles, including the
/// minimum and maximum.
fn compute_quantile_knots(mut values: Vec<f64>, max_knots: usize) -> Vec<f64> {
    values.sort_unstable_by(f64::total_cmp);
    // The count of a frequent value, such as 0, is capped at one quantile interval, which leaves
    // knots for the other values.
    let cap = (values.len() / max_knots).max(1);
    let runs: Vec<(f64, usize)> = values
        .chunk_by(|a, b| b - a <= ROUNDING_TOLERANCE * a.abs())
        .map(|run| (run[0], run.len().min(cap)))
        .collect();
    let total: usize = runs.iter().map(|run| run.1).sum();
    let keeps_all = 2 * runs.len() <= 3 * max_knots;
    let (mut knots, mut cumulative_count) = (Vec::new(), 0);
    for (index, &(value, count)) in runs.iter().enumerate() {
        let passes_quantile = (cumulative_count + count) * (max_knots - 1) / total
            > cumulative_count * (max_knots - 1) / total;
        if keeps_all || index == 0 || passes_quantile {
            knots.push(value);
        }
        cumulative_count += count;
    }
    knots
}

fn compute_positions(knots: &[f64], counts: &[f64]) -> Vec<f64> {
    let total: f64 = counts.iter().sum();
    let standardised = |values: Vec<f64>| {
        let mean = values.iter().zip(counts).map(|(v, n)| v * n).sum::<f64>() / total;
        let squares: f64 = values.iter().zip(counts).map(|(v, n)| (v - mean).powi(2) * n).sum();
        let deviation = (squares / total).sqrt().max(f64::MIN_POSITIVE);
        values.into_iter().map(move |value| (value - mean) / deviation)
    };
    let range = knots[knots.len() - 1] - knots[0];
    let scores = standardised(knots.iter().map(|knot| (knot - knots[0]) / range).collect());
    let mut below = 0.0;
    let blend = |(score, count): (f64, &f64)| {
        below += count;
        // A uniform variable has the variance 1/12.
        let rank = 12f64.sqrt() * (below - count / 2.0) / total;
        RANK_WEIGHT * rank + (1.0 - RANK_WEIGHT) * score.clamp(-MAX_Z_SCORE, MAX_Z_SCORE)
    };
    let blended: Vec<f64> = scores.zip(counts).map(blend).collect();
    // Not rescaled to variance 1: a nearly constant column carries little information and keeps a
    // small variance.
    let mean = blended.iter().zip(counts).map(|(v, n)| v * n).sum::<f64>() / total;
    blended.iter().map(|position| position - mean).collect()
}
