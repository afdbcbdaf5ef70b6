//! The additive model (a GAM with pairwise interactions): the class logits are a sum of lookup
//! tables, each of one variable or of two.
//!
//! It spans the same functions as an additive kernel, but with explicit features, so it is fitted
//! on all rows in linear time and evaluated by interpolation. The SVMs can use its scores as an
//! offset, and the calibrator stacks it with their margins.

mod attribution;
mod backfit;
mod basis;
mod factor;
mod monotonic;
mod odds;
mod pairs;
mod prior;
mod products;
mod rows;
mod tables;
mod term;
#[cfg(test)]
mod tests;
mod variance;

pub(crate) use self::backfit::AdditiveData;
pub(crate) use self::basis::{compute_power_spectrum, evaluate_cosine};
pub(crate) use self::variance::AdditiveVariance;
use crate::data::Features;
use crate::features::{KnotPosition, Variable};
use crate::simd::with_simd;

/// A function of one or two variables, identified by their indices in the model.
#[derive(Clone, Debug)]
pub(crate) struct LookupTable {
    pub first: usize,
    pub second: Option<usize>,
    /// Indexed by node of the first variable, node of the second, and score column.
    pub values: Vec<f32>,
}

/// Its scores are centred logits. Two classes have a single score column, that of the second class.
#[derive(Clone, Debug)]
pub(crate) struct AdditiveModel {
    pub variables: Vec<Variable>,
    pub tables: Vec<LookupTable>,
    /// One for each score column.
    pub intercepts: Vec<f64>,
}

impl AdditiveModel {
    /// The length of `table` along its second variable; 1 if it has none.
    pub fn stride(&self, table: &LookupTable) -> usize {
        table.second.map_or(1, |second| self.variables[second].table_len())
    }

    /// The approximate cost of scoring one row, in multiply-adds.
    pub fn estimate_row_cost(&self) -> f64 {
        (100 * self.variables.len() + (40 + 4 * self.intercepts.len()) * self.tables.len()) as f64
    }

    /// The knot positions of a batch of `rows`, indexed by variable and row.
    pub fn locate_rows(&self, x: Features, rows: &[usize]) -> Vec<KnotPosition> {
        let mut positions = Vec::with_capacity(rows.len() * self.variables.len());
        for variable in &self.variables {
            positions
                .extend(rows.iter().map(|&row| variable.locate(x.get_value(row, variable.column))));
        }
        positions
    }

    /// Adds the values of `table` at the `positions` of a batch to its row-major `scores`.
    #[inline(always)]
    pub fn add_table(&self, table: &LookupTable, positions: &[KnotPosition], scores: &mut [f64]) {
        let (column_count, stride) = (self.intercepts.len(), self.stride(table));
        let row_count = scores.len() / column_count;
        let first_positions = &positions[table.first * row_count..][..row_count];
        let second_positions =
            table.second.map(|second| &positions[second * row_count..][..row_count]);
        let interpolate =
            |low: f32, high: f32, position: KnotPosition| low + position.fraction * (high - low);
        for (row, out) in scores.chunks_exact_mut(column_count).enumerate() {
            let (a, b) = (
                first_positions[row],
                second_positions.map(|second_positions| second_positions[row]),
            );
            let corner =
                (a.node as usize * stride + b.unwrap_or_default().node as usize) * column_count;
            for (index, out) in (corner..).zip(out) {
                let interpolate_first = |index: usize| {
                    interpolate(table.values[index], table.values[index + stride * column_count], a)
                };
                *out += f64::from(b.map_or_else(
                    || interpolate_first(index),
                    |b| {
                        interpolate(
                            interpolate_first(index),
                            interpolate_first(index + column_count),
                            b,
                        )
                    },
                ));
            }
        }
    }

    /// The row-major scores of a batch of `rows`.
    pub fn predict_scores(&self, x: Features, rows: &[usize]) -> Vec<f64> {
        let (positions, mut scores) =
            (self.locate_rows(x, rows), self.intercepts.repeat(rows.len()));
        with_simd!(_simd => for table in &self.tables {
            self.add_table(table, &positions, &mut scores);
        });
        scores
    }
}
