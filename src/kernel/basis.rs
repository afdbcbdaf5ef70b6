//! Basis vectors, stored in the layout that evaluates the kernel between a row and all of them.

use std::ops::Range;

use super::points::{Points, SparseRows, Storage};
use super::{KernelFunction, L1Term};
use crate::simd::{
    AbsoluteDistance, Buffer, Dot, OutputMode, Panels, ProductTask, Real, SquaredDistance,
    StarDistance, compute_product, pad_length, prefetch, with_simd,
};

/// Dense products are accumulated in blocks of this many columns, which fit the CPU cache.
const COLUMN_BLOCK_SIZE: usize = 192;

/// Sparse basis vectors in compressed sparse column format.
#[derive(Clone, Debug)]
pub(crate) struct InvertedIndex {
    pub starts: Vec<usize>,
    pub basis_indices: Vec<u32>,
    pub values: Vec<f64>,
    /// The term that each basis vector subtracts from a dot product: see
    /// [`compute_dot_correction`].
    pub corrections: Vec<f64>,
}

#[derive(Clone, Debug)]
pub(crate) enum Basis<T> {
    Dense(Panels<T>),
    Sparse(InvertedIndex),
    /// Columns of a precomputed kernel.
    Columns(Vec<u32>),
}

/// With this correction `c`, `x·z − c(x) − c(z)` is the centred dot product, or `−‖x − z‖²/2` for a
/// distance kernel.
fn compute_dot_correction(kernel: &KernelFunction, sparse: &SparseRows, row: usize) -> f64 {
    if kernel.uses_distance() { sparse.squared_norm(row) / 2.0 } else { sparse.offsets[row] }
}

impl InvertedIndex {
    fn new(
        kernel: &KernelFunction,
        sparse: &SparseRows,
        column_count: usize,
        rows: &[u32],
    ) -> Self {
        let mut starts = vec![0; column_count + 1];
        for &row in rows {
            sparse.row(row as usize).for_each(|(j, _)| starts[j] += 1);
        }
        for j in 0..column_count {
            starts[j + 1] += starts[j];
        }
        let (mut basis_indices, mut values) =
            (vec![0; starts[column_count]], vec![0.0; starts[column_count]]);
        for (basis_index, &row) in rows.iter().enumerate().rev() {
            for (j, value) in sparse.row(row as usize) {
                starts[j] -= 1;
                (basis_indices[starts[j]], values[starts[j]]) = (basis_index as u32, value);
            }
        }
        let corrections =
            rows.iter().map(|&row| compute_dot_correction(kernel, sparse, row as usize)).collect();
        Self { starts, basis_indices, values, corrections }
    }

    fn select_vectors(&self, selected: &[u32]) -> Self {
        let mut positions = vec![None; self.corrections.len()];
        (0..)
            .zip(selected)
            .for_each(|(index, &basis_index)| positions[basis_index as usize] = Some(index));
        let (mut starts, mut entries) = (vec![0], Vec::<(u32, f64)>::new());
        for ends in self.starts.windows(2) {
            let remap_entry = |index: usize| {
                Some((positions[self.basis_indices[index] as usize]?, self.values[index]))
            };
            let first = entries.len();
            entries.extend((ends[0]..ends[1]).filter_map(remap_entry));
            entries[first..].sort_unstable_by_key(|entry| entry.0);
            starts.push(entries.len());
        }
        let (basis_indices, values) = entries.into_iter().unzip();
        let corrections =
            selected.iter().map(|&basis_index| self.corrections[basis_index as usize]).collect();
        Self { starts, basis_indices, values, corrections }
    }

    fn compute_pairwise<T: Real>(
        &self,
        kernel: &KernelFunction,
        sparse: &SparseRows,
        row: usize,
        span: Range<usize>,
        out: &mut [T],
    ) {
        let mut dots = vec![0.0; span.len()];
        for (j, value) in sparse.row(row) {
            let column = self.starts[j]..self.starts[j + 1];
            let (basis_indices, values) =
                (&self.basis_indices[column.clone()], &self.values[column]);
            let first =
                basis_indices.partition_point(|&basis_index| (basis_index as usize) < span.start);
            for (&basis_index, other) in basis_indices[first..].iter().zip(&values[first..]) {
                let Some(dot) = dots.get_mut(basis_index as usize - span.start) else { break };
                *dot += value * other;
            }
        }
        let row_correction = compute_dot_correction(kernel, sparse, row);
        out.fill(T::zero());
        for ((out, dot), other) in out.iter_mut().zip(dots).zip(&self.corrections[span.start..]) {
            let centred = dot - (row_correction + other);
            *out = T::of(if kernel.uses_distance() { (-2.0 * centred).max(0.0) } else { centred });
        }
    }
}

impl<T: Real> Basis<T> {
    pub fn new(kernel: &KernelFunction, points: &Points<T>, rows: &[u32]) -> Self {
        match &points.storage {
            Storage::Precomputed(given) => {
                Self::Columns(rows.iter().map(|&row| given.rows[row as usize]).collect())
            }
            Storage::Sparse(sparse) => {
                Self::Sparse(InvertedIndex::new(kernel, sparse, points.column_count, rows))
            }
            Storage::Dense(_) => {
                let row = |(index, &row): (usize, &u32)| {
                    rows.get(index + 8)
                        .inspect(|&&upcoming| prefetch(points.row(upcoming as usize)));
                    points.row(row as usize)
                };
                Self::Dense(Panels::from_columns(
                    points.column_count,
                    rows.iter().enumerate().map(row),
                ))
            }
        }
    }

    /// The basis of the distinct vectors at the `selected` indices, in that order.
    pub fn select_vectors(&self, selected: &[u32]) -> Self {
        match self {
            Self::Dense(panels) => {
                let mut subset = Panels::zeros(panels.depth, selected.len());
                for (j, &basis_index) in selected.iter().enumerate() {
                    (0..panels.depth)
                        .for_each(|p| subset.set(p, j, panels.get(p, basis_index as usize)));
                }
                Self::Dense(subset)
            }
            Self::Sparse(inverted) => Self::Sparse(inverted.select_vectors(selected)),
            Self::Columns(columns) => Self::Columns(
                selected.iter().map(|&basis_index| columns[basis_index as usize]).collect(),
            ),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Dense(panels) => panels.width,
            Self::Sparse(inverted) => inverted.corrections.len(),
            Self::Columns(columns) => columns.len(),
        }
    }

    /// The approximate number of multiply-adds to evaluate the kernel for one row.
    pub fn estimate_row_cost(&self) -> f64 {
        let per_value = match self {
            Self::Dense(panels) => 2 * panels.depth + 16,
            Self::Sparse(_) => 200,
            Self::Columns(_) => 30,
        };
        (per_value * self.len()) as f64
    }

    /// Writes the squared distances (for a distance kernel) or dot products between `rows` and the
    /// basis vectors in `span`. The ends of `span` are padded; the padding receives finite values.
    pub fn compute_pairwise(
        &self,
        kernel: &KernelFunction,
        points: &Points<T>,
        rows: &[u32],
        span: Range<usize>,
        out: &mut [&mut [T]],
    ) {
        match (self, &points.storage) {
            (Self::Dense(b), _) => {
                let a: Vec<&[T]> = rows.iter().map(|&row| points.row(row as usize)).collect();
                let depth = b.depth - kernel.l1.map_or(0, |l1| l1.numbers + l1.levels);
                for first in (0..depth.max(1)).step_by(COLUMN_BLOCK_SIZE) {
                    let task = ProductTask {
                        a: &a,
                        index: |p| p,
                        b,
                        depth: first..depth.min(first + COLUMN_BLOCK_SIZE),
                        columns: span.clone(),
                        mode: if first == 0 { OutputMode::Replace } else { OutputMode::Add },
                    };
                    if kernel.uses_distance() {
                        with_simd!(simd => compute_product(simd, SquaredDistance, &task, out));
                    } else {
                        with_simd!(simd => compute_product(simd, Dot, &task, out));
                    }
                }
            }
            (Self::Sparse(inverted), Storage::Sparse(sparse)) => {
                for (&row, out) in rows.iter().zip(out) {
                    inverted.compute_pairwise(
                        kernel,
                        sparse,
                        row as usize,
                        span.clone(),
                        &mut out[..span.len()],
                    );
                }
            }
            (Self::Columns(columns), Storage::Precomputed(given)) => {
                let columns = &columns[span.start..span.end.min(columns.len())];
                for (&row, out) in rows.iter().zip(out) {
                    let (out, padding) = out[..span.len()].split_at_mut(columns.len());
                    given.read_row(row as usize, columns, out);
                    padding.fill(T::zero());
                }
            }
            _ => unreachable!("the basis and the points must have the same storage type"),
        }
    }

    /// The kernel values between `rows` and all basis vectors, as padded rows.
    pub fn compute_kernel_rows(
        &self,
        kernel: &KernelFunction,
        points: &Points<T>,
        rows: &[u32],
    ) -> Buffer<T> {
        let width = pad_length(self.len());
        let mut values = Buffer::zeros(rows.len() * width);
        let mut out: Vec<_> = values.chunks_exact_mut(width).collect();
        self.evaluate(kernel, points, rows, 0..width, &mut out);
        values
    }

    /// Writes the kernel values between `rows` and the basis vectors in `span`.
    pub fn evaluate(
        &self,
        kernel: &KernelFunction,
        points: &Points<T>,
        rows: &[u32],
        span: Range<usize>,
        out: &mut [&mut [T]],
    ) {
        if let Some(term) = kernel.l1 {
            return self.evaluate_with_l1(kernel, term, points, rows, span, out);
        }
        self.compute_pairwise(kernel, points, rows, span.clone(), out);
        with_simd!(simd => for out in out.iter_mut() {
            kernel.apply(simd, &mut out[..span.len()]);
        });
    }

    /// Writes the distances of the L1 term between `rows` and the basis vectors in `span`.
    pub fn compute_l1_distances(
        &self,
        kernel: &KernelFunction,
        points: &Points<T>,
        rows: &[u32],
        span: Range<usize>,
        out: &mut [&mut [T]],
    ) {
        let (Self::Dense(b), Some(term)) = (self, kernel.l1) else {
            unreachable!("L1 distances require an L1 term, whose points are dense")
        };
        let a: Vec<&[T]> = rows.iter().map(|&row| points.row(row as usize)).collect();
        let task = |depth, mode| ProductTask {
            a: &a,
            index: |p| p,
            b,
            depth,
            columns: span.clone(),
            mode,
        };
        let first_level = b.depth - term.levels;
        let first_number = first_level - term.numbers;
        with_simd!(simd => compute_product(simd, AbsoluteDistance, &task(first_number..first_level, OutputMode::Replace), out));
        if term.levels > 0 {
            with_simd!(simd => compute_product(simd, StarDistance, &task(first_level..b.depth, OutputMode::Add), out));
        }
    }

    fn evaluate_with_l1(
        &self,
        kernel: &KernelFunction,
        term: L1Term,
        points: &Points<T>,
        rows: &[u32],
        span: Range<usize>,
        out: &mut [&mut [T]],
    ) {
        self.compute_l1_distances(kernel, points, rows, span.clone(), out);
        with_simd!(simd => for out in out.iter_mut() {
            kernel.to_l1_function(term).apply(simd, &mut out[..span.len()]);
        });
        if kernel.mix == Some([0.0; super::WIDTH_COUNT]) {
            return;
        }
        // The RBF term is computed in blocks of rows, so that its values fit the CPU cache.
        const SCRATCH_ROWS: usize = 4;
        let mut scratch = Buffer::zeros(rows.len().min(SCRATCH_ROWS) * span.len());
        for (rows, out) in rows.chunks(SCRATCH_ROWS).zip(out.chunks_mut(SCRATCH_ROWS)) {
            let mut values: Vec<_> =
                scratch.chunks_exact_mut(span.len()).take(rows.len()).collect();
            self.compute_pairwise(kernel, points, rows, span.clone(), &mut values);
            with_simd!(simd => for (out, values) in out.iter_mut().zip(&mut values) {
                kernel.apply(simd, values);
                out.iter_mut().zip(values.iter()).for_each(|(out, &value)| *out += value);
            });
        }
    }
}
