//! A precomputed kernel matrix, read from the caller's array without a copy.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Zip, s};
use serde::{Deserialize, Serialize};

use crate::data::Features;
use crate::error::{Result, ensure};
use crate::parallel::{self, Job};
use crate::simd::Real;

/// `X[i, j]` and `X[j, i]` are equal up to rounding if their relative difference is at most this.
const ROUNDING_TOLERANCE: f64 = 1e-15;
/// A matrix with a larger relative difference is rejected as asymmetric.
const MAX_ASYMMETRY: f64 = 1e-4;
/// The side length of a tile that fits the CPU cache together with its transpose.
const TILE_SIZE: usize = 64;

/// The precision to which a matrix equals its transpose.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Symmetry {
    Exact,
    /// Symmetric to about `f32` precision. Only the lower triangle is read, because a solver with a
    /// tight tolerance could cycle otherwise.
    Rough,
}

impl Symmetry {
    /// Classifies the finite matrix `x`. Returns an error if it is not square and symmetric.
    pub fn detect(x: Features, job: &Job) -> Result<Self> {
        let (row_count, column_count) = (x.rows(), x.columns());
        ensure!(
            row_count == column_count,
            Data,
            "a precomputed kernel must be a square matrix; X has shape ({row_count}, {column_count})"
        );
        let diagonal: Vec<f64> = (0..row_count).map(|i| x.get_value(i, i).abs()).collect();
        let tile_range = |first: usize| first..row_count.min(first + TILE_SIZE);
        let bands =
            parallel::map::<_, _, Result<Vec<bool>>>((0..row_count).step_by(TILE_SIZE), |top| {
                let tolerance = ROUNDING_TOLERANCE
                    * diagonal[tile_range(top)].iter().copied().fold(f64::MAX, f64::min);
                let mut is_rough = false;
                job.check_cancelled()?;
                if let Features::Sparse(sparse) = x {
                    // Only stored entries are compared: two implicit zeros are equal.
                    for i in tile_range(top) {
                        for &j in &sparse.indices[sparse.row_offsets[i]..sparse.row_offsets[i + 1]]
                        {
                            is_rough |= is_entry_asymmetric(
                                x,
                                i,
                                j as usize,
                                diagonal[i] + diagonal[j as usize],
                            )?;
                        }
                    }
                    return Ok(is_rough);
                }
                for left in (0..=top).step_by(TILE_SIZE) {
                    if !is_tile_symmetric(x, tile_range(top), tile_range(left), tolerance) {
                        for (i, j) in
                            tile_range(top).flat_map(|i| tile_range(left).map(move |j| (i, j)))
                        {
                            is_rough |= is_entry_asymmetric(x, i, j, diagonal[i] + diagonal[j])?;
                        }
                    }
                }
                Ok(is_rough)
            })?;
        Ok(if bands.contains(&true) { Self::Rough } else { Self::Exact })
    }
}

/// The fast path: whether every entry of a tile is within `tolerance` of its transposed entry.
fn is_tile_symmetric(
    x: Features,
    rows: Range<usize>,
    columns: Range<usize>,
    tolerance: f64,
) -> bool {
    let Features::F64(x) = x else { return false };
    let tile = s![rows, columns];
    Zip::from(x.slice(tile))
        .and(x.t().slice(tile))
        .fold(true, |all, a, b| all & ((a - b).abs() <= tolerance))
}

/// Whether `X[i, j]` and `X[j, i]` differ by more than rounding. Returns an error above
/// [`MAX_ASYMMETRY`].
fn is_entry_asymmetric(x: Features, i: usize, j: usize, diagonal_sum: f64) -> Result<bool> {
    let (entry, transposed) = (x.get_value(i, j), x.get_value(j, i));
    let (difference, scale) = ((entry - transposed).abs(), entry.abs() + diagonal_sum);
    ensure!(
        difference <= MAX_ASYMMETRY * scale,
        Data,
        "the precomputed kernel is not symmetric: X[{i}, {j}] is {entry} and X[{j}, {i}] is {transposed}"
    );
    Ok(difference > ROUNDING_TOLERANCE * scale)
}

/// A subset of the rows of a kernel matrix whose columns correspond to the training rows.
#[derive(Clone, Debug)]
pub(crate) struct PrecomputedRows<'x> {
    x: Features<'x>,
    symmetry: Symmetry,
    /// Rows that are scored but not trained on. Their row and column indices follow those of `x`.
    validation_rows: Option<Features<'x>>,
    /// The matrix row of each point.
    pub rows: Arc<[u32]>,
}

impl<'x> PrecomputedRows<'x> {
    /// Selects `rows` of `x`, followed by all `validation_rows`.
    pub fn new(
        x: Features<'x>,
        symmetry: Symmetry,
        rows: &[usize],
        validation_rows: Option<Features<'x>>,
    ) -> Self {
        let validation_indices =
            (x.rows()..).take(validation_rows.map_or(0, |validation_rows| validation_rows.rows()));
        let rows = rows.iter().copied().chain(validation_indices).map(|row| row as u32).collect();
        Self { x, symmetry, validation_rows, rows }
    }

    /// The entry between two validation rows is 0; no solver reads it.
    #[inline(always)]
    fn get_entry(&self, row: usize, column: usize) -> f64 {
        let (low, high, size) = (row.min(column), row.max(column), self.x.columns());
        match self.validation_rows {
            Some(_) if low >= size => 0.0,
            Some(validation_rows) if high >= size => validation_rows.get_value(high - size, low),
            _ if self.symmetry == Symmetry::Rough => self.x.get_value(high, low),
            _ => self.x.get_value(row, column),
        }
    }

    pub fn diagonal(&self, point: usize) -> f64 {
        self.get_entry(self.rows[point] as usize, self.rows[point] as usize)
    }

    /// Writes the kernel values of `point` in `columns`.
    pub fn read_row<T: Real>(&self, point: usize, columns: &[u32], out: &mut [T]) {
        fn gather_values<T: Real>(value: impl Fn(usize) -> f64, columns: &[u32], out: &mut [T]) {
            out.iter_mut().zip(columns).for_each(|(out, &j)| *out = T::of(value(j as usize)));
        }
        let row = self.rows[point] as usize;
        let is_direct = self.validation_rows.is_none() && self.symmetry == Symmetry::Exact;
        match self.x {
            Features::F64(x) if is_direct && let Some(values) = x.row(row).to_slice() => {
                gather_values(|j| values[j], columns, out);
            }
            _ => gather_values(|j| self.get_entry(row, j), columns, out),
        }
    }
}
