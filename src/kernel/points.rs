//! Scaled rows in the working precision.

use std::ops::Range;
use std::sync::Arc;

use super::PrecomputedRows;
use crate::data::Features;
use crate::features::{FeatureMap, Scaler, with_encoded};
use crate::parallel;
use crate::simd::{Real, STRIP, allocate_zeros};

/// Sparse rows `x` in CSR format, which represent the centred `x − μ`.
#[derive(Clone, Debug, Default)]
pub(crate) struct SparseRows {
    pub starts: Vec<usize>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
    /// `x·μ − μ·μ/2`, so that `(x − μ)·(z − μ) = x·z − offset(x) − offset(z)`.
    pub offsets: Vec<f64>,
}

impl SparseRows {
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let span = self.starts[row]..self.starts[row + 1];
        self.indices[span.clone()]
            .iter()
            .map(|&j| j as usize)
            .zip(self.values[span].iter().copied())
    }

    pub fn squared_norm(&self, row: usize) -> f64 {
        self.row(row).map(|(_, value)| value * value).sum()
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Storage<'x, T> {
    Dense(Vec<T>),
    /// Always `f64`, so that points of both precisions share it.
    Sparse(Arc<SparseRows>),
    /// A precomputed kernel, which has no coordinates.
    Precomputed(PrecomputedRows<'x>),
}

#[derive(Clone, Debug)]
pub(crate) struct Points<'x, T> {
    pub column_count: usize,
    pub storage: Storage<'x, T>,
}

impl<'x, T: Real> Points<'x, T> {
    pub fn dense(column_count: usize, values: Vec<T>) -> Self {
        Self { column_count, storage: Storage::Dense(values) }
    }

    pub fn precomputed(rows: PrecomputedRows<'x>) -> Self {
        Self { column_count: 0, storage: Storage::Precomputed(rows) }
    }

    pub fn new(scaler: &Scaler, x: Features, rows: &[usize]) -> Self {
        Self::from_map(&scaler.clone().into(), x, rows)
    }

    pub fn from_map(map: &FeatureMap, x: Features, rows: &[usize]) -> Self {
        let storage = match map.scaler.sparse {
            Some(_) => {
                Storage::Sparse(SparseRows { starts: vec![0], ..SparseRows::default() }.into())
            }
            None => Storage::Dense(Vec::new()),
        };
        let mut points = Self { column_count: map.output_count(), storage };
        points.extend(map, x, rows);
        points
    }

    pub fn extend(&mut self, map: &FeatureMap, x: Features, rows: &[usize]) {
        let column_count = self.column_count;
        let task_rows = (8192 / column_count).max(1);
        match (&mut self.storage, &map.scaler.sparse) {
            (Storage::Sparse(sparse), Some(centring)) => {
                let sparse = Arc::make_mut(sparse);
                with_encoded(map.encoder.as_ref(), x, rows, |x, rows| {
                    for &row in rows {
                        let mut offset = -centring.half_norm;
                        map.scaler.apply_sparse(centring, x, row, |j, value| {
                            sparse.indices.push(j as u32);
                            sparse.values.push(value);
                            offset += value * centring.shift[j];
                        });
                        sparse.starts.push(sparse.values.len());
                        sparse.offsets.push(offset);
                    }
                });
            }
            (Storage::Dense(values), None) => {
                let start = values.len();
                match start {
                    0 => *values = allocate_zeros(rows.len() * column_count),
                    _ => values.resize(start + rows.len() * column_count, T::zero()),
                }
                let tasks = rows
                    .chunks(task_rows)
                    .zip(values[start..].chunks_mut(task_rows * column_count));
                parallel::for_each(tasks, |(rows, out)| map.write_points(x, rows, out));
            }
            _ => unreachable!("points must be extended with the map that created them"),
        }
    }

    pub fn cast<U: Real>(&self) -> Points<'x, U> {
        let storage = match &self.storage {
            Storage::Dense(values) => {
                let mut cast = allocate_zeros(values.len());
                parallel::for_each(
                    cast.chunks_mut(1 << 19).zip(values.chunks(1 << 19)),
                    |(to, from)| {
                        to.iter_mut().zip(from).for_each(|(to, value)| *to = U::of(value.wide()));
                    },
                );
                Storage::Dense(cast)
            }
            Storage::Sparse(sparse) => Storage::Sparse(sparse.clone()),
            Storage::Precomputed(precomputed) => Storage::Precomputed(precomputed.clone()),
        };
        Points { column_count: self.column_count, storage }
    }

    pub fn len(&self) -> usize {
        match &self.storage {
            Storage::Dense(values) => values.len() / self.column_count,
            Storage::Precomputed(precomputed) => precomputed.rows.len(),
            Storage::Sparse(sparse) => sparse.offsets.len(),
        }
    }

    pub fn indices(&self) -> Range<u32> {
        0..self.len() as u32
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self.storage, Storage::Sparse(_))
    }

    pub fn bytes(&self) -> usize {
        match &self.storage {
            Storage::Dense(values) => size_of_val(&values[..]),
            Storage::Precomputed(precomputed) => size_of_val(&precomputed.rows[..]),
            Storage::Sparse(sparse) => 12 * sparse.values.len() + 16 * sparse.offsets.len(),
        }
    }

    /// One row of dense points; empty for other storage types.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[T] {
        self.rows(row..row + 1)
    }

    /// Consecutive rows, in row-major order.
    #[inline(always)]
    pub fn rows(&self, rows: Range<usize>) -> &[T] {
        match &self.storage {
            Storage::Dense(values) => {
                &values[rows.start * self.column_count..]
                    [..(rows.end - rows.start) * self.column_count]
            }
            Storage::Sparse(_) | Storage::Precomputed(_) => &[],
        }
    }

    /// The number of weights of a linear function. Sparse rows have one more, for their offset.
    pub fn weight_count(&self) -> usize {
        self.column_count + usize::from(self.is_sparse())
    }

    /// Calls `visit(j, x_j)` with the terms of a linear function `Σ w_j x_j` at a row.
    #[inline(always)]
    pub fn for_each_term(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match &self.storage {
            Storage::Dense(_) | Storage::Precomputed(_) => {
                self.row(row).iter().enumerate().for_each(|(j, x)| visit(j, x.wide()))
            }
            Storage::Sparse(sparse) => {
                sparse.row(row).for_each(|(j, value)| visit(j, value));
                visit(self.column_count, sparse.offsets[row]);
            }
        }
    }

    /// The value at `row` of the linear function with `weights`, without its constant term.
    #[inline(always)]
    pub fn dot(&self, row: usize, weights: &[f64]) -> f64 {
        let mut total = 0.0;
        if self.is_sparse() {
            self.for_each_term(row, |j, value| total += value * weights[j]);
            return total;
        }
        let ((strips, remainder), (weight_strips, weight_remainder)) =
            (self.row(row).as_chunks::<STRIP>(), weights.as_chunks::<STRIP>());
        if !strips.is_empty() {
            let mut sums = [0.0; STRIP];
            for (strip, weights) in strips.iter().zip(weight_strips) {
                sums.iter_mut()
                    .zip(strip)
                    .zip(weights)
                    .for_each(|((sum, x), w)| *sum += x.wide() * w);
            }
            // Without `black_box`, the compiler sees the reduction order and uses narrower vectors
            // in the loop.
            let mut sums = std::hint::black_box(sums);
            for width in [8, 4, 2, 1] {
                (0..width).for_each(|lane| sums[lane] += sums[lane + width]);
            }
            total = sums[0];
        }
        remainder.iter().zip(weight_remainder).fold(total, |sum, (x, w)| sum + x.wide() * w)
    }

    /// Adds the function `z ↦ factor · x_row·z` to `weights`, and returns its constant term.
    #[inline(always)]
    pub fn add_to_weights(&self, row: usize, factor: f64, weights: &mut [f64]) -> f64 {
        match &self.storage {
            Storage::Dense(_) | Storage::Precomputed(_) => {
                weights.iter_mut().zip(self.row(row)).for_each(|(w, x)| *w += factor * x.wide());
                0.0
            }
            Storage::Sparse(sparse) => {
                sparse.row(row).for_each(|(j, value)| weights[j] += factor * value);
                weights[self.column_count] -= factor;
                -factor * sparse.offsets[row]
            }
        }
    }

    /// `x·x` of a row; for a precomputed kernel, in its feature space.
    pub fn squared_norm(&self, row: usize) -> f64 {
        match &self.storage {
            Storage::Dense(_) => self.row(row).iter().map(|x| x.wide() * x.wide()).sum(),
            Storage::Precomputed(precomputed) => precomputed.diagonal(row),
            Storage::Sparse(sparse) => sparse.squared_norm(row) - 2.0 * sparse.offsets[row],
        }
    }
}
