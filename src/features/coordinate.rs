//! The kernel coordinates that are lookup tables of one variable.
//!
//! A coordinate has a weight and a vector of learnt log scales. For a numeric variable, a log scale
//! multiplies the slope of the table on one quantile interval, so the table is a monotone transform.
//! For a category, it multiplies the radius of one frequent level in the star metric of
//! [`crate::kernel::compute_l1_distance`]. A missing number and an unseen level are at 0.

use serde::{Deserialize, Serialize};

use super::{KnotPosition, Marginal, Variable};

/// A level with this many rows has half of the maximum radius.
const HALF_RADIUS_COUNT: f64 = 2.0;
/// A numeric variable has at most this many log scales.
const MAX_NUMERIC_SCALES: usize = 12;
/// A level has a log scale only if it has this proportion of the rows. The scale of a rarer level
/// would memorise its labels, which cross-validation on the same rows cannot detect.
const MIN_SCALED_LEVEL_PROPORTION: f64 = 0.02;

/// One coordinate of the L1 term.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct L1Coordinate {
    pub variable: Variable,
    pub weight: f64,
    pub log_scales: Vec<f64>,
    /// The weighted coordinate at each node.
    pub table: Vec<f32>,
}

impl L1Coordinate {
    pub fn new(marginal: &Marginal, weight: f64, log_scales: &[f64]) -> Self {
        let table = marginal.compute_coordinate_table(weight, log_scales);
        Self { variable: marginal.variable.clone(), weight, log_scales: log_scales.to_vec(), table }
    }

    #[inline(always)]
    pub fn evaluate(&self, value: f64) -> f32 {
        self.variable.locate(value).interpolate(&self.table)
    }
}

impl KnotPosition {
    #[inline(always)]
    pub fn interpolate(self, table: &[f32]) -> f32 {
        let (low, high) = (table[self.node as usize], table[self.node as usize + 1]);
        low + self.fraction * (high - low)
    }
}

impl Marginal {
    /// The number of log scales that can be learnt; 0 where the weight alone determines the metric.
    pub fn count_log_scales(&self) -> usize {
        match self.counts.iter().filter(|&&count| count > 0.0).count() {
            ..=2 => 0,
            _ if self.variable.has_levels() => self.list_frequent_levels().len(),
            _ => (self.counts.len() - 1).min(MAX_NUMERIC_SCALES),
        }
    }

    fn list_frequent_levels(&self) -> Vec<usize> {
        let min_count = MIN_SCALED_LEVEL_PROPORTION * self.counts.iter().sum::<f64>();
        (0..self.counts.len()).filter(|&level| self.counts[level] >= min_count).collect()
    }

    /// The coordinate at each node. Empty `log_scales` are equivalent to zeros.
    pub fn compute_coordinate_table(&self, weight: f64, log_scales: &[f64]) -> Vec<f32> {
        let mut table = match self.variable.has_levels() {
            true => self.compute_level_radii(weight, log_scales),
            false => self.stretch_positions(log_scales).map(|u| (weight * u) as f32).collect(),
        };
        table.resize(self.variable.table_len(), 0.0);
        table
    }

    /// The gradient in the `scale_count` log scales of `table`, given that in its entries.
    pub fn backpropagate_table(
        &self,
        table: &[f32],
        table_gradient: &[f64],
        scale_count: usize,
    ) -> Vec<f64> {
        if scale_count == 0 {
            return Vec::new();
        }
        if self.variable.has_levels() {
            let levels = self.list_frequent_levels().into_iter();
            return levels.map(|level| f64::from(table[level]) * table_gradient[level]).collect();
        }
        let proportions = self.proportions();
        let total: f64 = table_gradient[..proportions.len()].iter().sum();
        let (mut gradient, mut suffix_sum) = (vec![0.0; scale_count], 0.0);
        // An interval shifts all later knots, and the centring shifts all knots back.
        for knot in (1..proportions.len()).rev() {
            suffix_sum += table_gradient[knot] - proportions[knot] * total;
            gradient[self.get_scale_index(knot, scale_count)] +=
                suffix_sum * f64::from(table[knot] - table[knot - 1]);
        }
        gradient
    }

    /// The index of the log scale of the interval that ends at `knot`. It depends on the relative
    /// rank, so log scales apply to a training set with another number of knots.
    fn get_scale_index(&self, knot: usize, scale_count: usize) -> usize {
        (2 * knot - 1) * scale_count / (2 * (self.positions.len() - 1))
    }

    /// The knots' positions after each interval is scaled, with mean 0.
    fn stretch_positions(&self, log_scales: &[f64]) -> impl Iterator<Item = f64> {
        let (mut positions, mut mean) = (self.positions.clone(), 0.0);
        if !log_scales.is_empty() {
            let scales: Vec<f64> = log_scales.iter().map(|scale| scale.exp()).collect();
            for knot in 1..positions.len() {
                let length = self.positions[knot] - self.positions[knot - 1];
                positions[knot] =
                    positions[knot - 1] + length * scales[self.get_scale_index(knot, scales.len())];
            }
            mean = positions.iter().zip(self.proportions()).map(|(u, weight)| u * weight).sum();
        }
        positions.into_iter().map(move |position| position - mean)
    }

    /// The radius shrinks towards 0 for a rare level, and for a level that nearly all rows have.
    fn compute_level_radii(&self, weight: f64, log_scales: &[f64]) -> Vec<f32> {
        let (mut weights, levels) = (vec![weight; self.counts.len()], self.list_frequent_levels());
        // Log scales from a training set with another number of frequent levels do not apply.
        if levels.len() == log_scales.len() {
            levels.iter().zip(log_scales).for_each(|(&level, scale)| weights[level] *= scale.exp());
        }
        let radius = |(weight, (count, proportion)): (f64, (&f64, f64))| {
            (weight * (2.0 * (1.0 - proportion)).min(1.0) * count / (count + HALF_RADIUS_COUNT))
                as f32
        };
        let mut radii: Vec<f32> = weights
            .into_iter()
            .zip(self.counts.iter().zip(self.proportions()))
            .map(radius)
            .collect();
        // The radius also identifies the level, so ties are broken by one ULP.
        let mut order: Vec<usize> = (0..radii.len()).filter(|&level| radii[level] > 0.0).collect();
        order.sort_by(|&a, &b| radii[a].total_cmp(&radii[b]));
        let mut last = 0f32;
        for level in order {
            last = radii[level].max(last.next_up());
            radii[level] = last;
        }
        radii
    }
}
