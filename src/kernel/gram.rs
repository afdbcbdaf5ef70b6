//! The kernel matrix of a set of rows, as the solvers use it: small blocks, and `f += K Δ`.
//!
//! A row is read from the cache or recomputed, with bit-identical values, so the memory limit
//! cannot change a model. A linear kernel, including a low-rank factor, is updated through weight
//! vectors and caches no rows.

use super::cache::{Arena, RowCache};
use super::{Basis, Kernel, KernelFunction, Points};
use crate::error::{Error, Result};
use crate::parallel;
use crate::simd::{Buffer, Panels, Real, add_rows, pad_length, prefetch, with_simd};

/// Kernel columns per tile, chosen to fit the CPU cache.
const TILE_COLUMNS: usize = 2048;
/// Kernel rows computed per batch.
const BATCH_ROWS: usize = 32;
/// The points of a linear kernel are copied into panels only up to this size, to bound memory.
const MAX_PANEL_BYTES: usize = 48 << 20;

/// `scores[column] += delta · K[row]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CoefficientChange<T> {
    pub row: u32,
    pub column: u32,
    pub delta: T,
}

pub(crate) struct Gram<'a, T> {
    kernel: KernelFunction,
    points: &'a Points<'a, T>,
    /// The point index of each row.
    point_indices: Vec<u32>,
    /// Empty if updates read the points themselves.
    basis: Basis<T>,
    cache: RowCache<'a, T>,
    diagonal: Vec<T>,
    /// Added to every entry, in place of an explicit bias.
    pub constant: T,
}

impl KernelFunction {
    /// `K(x, x)` for each of `rows`.
    pub fn compute_diagonal<T: Real>(&self, points: &Points<T>, rows: &[u32]) -> Result<Vec<T>> {
        let mut values = vec![T::zero(); pad_length(rows.len())];
        parallel::for_each(
            values.chunks_mut(1 << 14).zip(rows.chunks(1 << 14)),
            |(values, rows)| {
                for (value, &row) in values.iter_mut().zip(rows) {
                    *value = match self.kind {
                        Kernel::Rbf => T::zero(),
                        _ => T::of(points.squared_norm(row as usize)),
                    };
                }
            },
        );
        with_simd!(simd => self.apply(simd, &mut values));
        values.truncate(rows.len());
        if let Some(term) = self.l1 {
            values.iter_mut().for_each(|value| *value += T::of(term.mix.iter().sum()));
        }
        // The bound leaves headroom for the sums that the solvers accumulate.
        let is_in_range = values.iter().all(|value| value.abs() < T::max_value() * T::epsilon());
        if is_in_range { Ok(values) } else { Err(Error::Overflow) }
    }
}

impl<'a, T: Real> Gram<'a, T> {
    /// The cache size in bytes beyond which `row_count` rows gain nothing.
    pub fn max_cache_bytes(kernel: &KernelFunction, points: &Points<T>, row_count: usize) -> usize {
        if uses_weight_vectors(kernel, points, row_count) {
            0
        } else {
            row_count.saturating_mul(pad_length(row_count) * size_of::<T>())
        }
    }

    /// The size in bytes of the dense points of a linear kernel, including any copy in panels.
    pub fn estimate_linear_bytes(row_count: usize, column_count: usize) -> usize {
        let bytes = row_count * column_count * size_of::<T>();
        if bytes > MAX_PANEL_BYTES { bytes } else { 2 * bytes }
    }

    /// Rows cached in `arena` must belong to the same `kernel` and `point_indices`.
    pub fn new(
        kernel: KernelFunction,
        points: &'a Points<'a, T>,
        point_indices: Vec<u32>,
        arena: Option<&'a mut Arena>,
    ) -> Result<Self> {
        let uses_weights = uses_weight_vectors(&kernel, points, point_indices.len());
        let is_large = point_indices.len() * points.column_count * size_of::<T>() > MAX_PANEL_BYTES;
        let in_basis =
            if uses_weights && (points.is_sparse() || is_large) { &[] } else { &point_indices[..] };
        Ok(Self {
            diagonal: kernel.compute_diagonal(points, &point_indices)?,
            basis: Basis::new(&kernel, points, in_basis),
            cache: RowCache::new(
                arena.filter(|_| !uses_weights),
                point_indices.len(),
                pad_length(point_indices.len()),
            ),
            constant: T::zero(),
            kernel,
            points,
            point_indices,
        })
    }

    pub fn len(&self) -> usize {
        self.point_indices.len()
    }

    /// The length of one column of scores.
    pub fn stride(&self) -> usize {
        pad_length(self.len())
    }

    pub fn diagonal(&self, row: usize) -> T {
        self.diagonal[row] + self.constant
    }

    pub fn points(&self) -> &'a Points<'a, T> {
        self.points
    }

    /// The point index of `row`.
    pub fn point_index(&self, row: usize) -> u32 {
        self.point_indices[row]
    }

    /// Whether updates go through weight vectors.
    pub fn uses_weight_vectors(&self) -> bool {
        uses_weight_vectors(&self.kernel, self.points, self.len())
    }

    /// Whether the fixed cost of an update is high enough that changes should be applied in large
    /// batches.
    pub fn prefers_sweeps(&self) -> bool {
        self.len() > 1024 && self.uses_weight_vectors()
    }

    /// The maximum number of changes per update, which bounds the latency of cancellation.
    pub fn max_changes_per_update(&self) -> usize {
        if self.uses_weight_vectors() { usize::MAX } else { 1024 }
    }

    fn get_point_indices(&self, rows: &[u32]) -> Vec<u32> {
        rows.iter().map(|&row| self.point_indices[row as usize]).collect()
    }

    /// Caches rows that are about to be read.
    pub fn cache_rows(&self, rows: impl Iterator<Item = u32>, threaded: bool) {
        let uncached = self.cache.filter_uncached(rows);
        let store = |batch: &[u32]| {
            self.cache.store_rows(batch, |rows, slots| {
                let rows = self.get_point_indices(rows);
                let mut tiles: Vec<_> =
                    slots.iter_mut().map(|slot| slot.chunks_mut(TILE_COLUMNS)).collect();
                for start in (0..self.stride()).step_by(TILE_COLUMNS) {
                    let mut out: Vec<_> = tiles.iter_mut().filter_map(Iterator::next).collect();
                    let span = start..self.stride().min(start + TILE_COLUMNS);
                    self.basis.evaluate(&self.kernel, self.points, &rows, span, &mut out);
                }
            });
        };
        if threaded {
            parallel::for_each(uncached.chunks(BATCH_ROWS), store)
        } else {
            uncached.chunks(BATCH_ROWS).for_each(store)
        }
    }

    #[inline(always)]
    pub fn is_cached(&self, row: u32) -> bool {
        self.cache.contains(row)
    }

    /// A padded row without the constant, read from the cache or computed into `scratch`.
    #[inline(always)]
    pub fn get_row<'r>(&'r self, row: u32, scratch: &'r mut Buffer<T>) -> &'r [T] {
        self.cache.get(row).unwrap_or_else(|| {
            let (out, point) = (scratch.scratch(self.stride()), [self.point_index(row as usize)]);
            self.basis.evaluate(&self.kernel, self.points, &point, 0..self.stride(), &mut [out]);
            out
        })
    }

    /// Applies `changes` to score columns of length `stride`. Changes to the same row must be
    /// adjacent.
    pub fn update_scores(
        &self,
        changes: &[CoefficientChange<T>],
        scores: &mut [T],
        threaded: bool,
    ) {
        let mut shifts = vec![0.0; scores.len() / self.stride()];
        for change in changes {
            shifts[change.column as usize] += change.delta.wide() * self.constant.wide();
        }
        if self.uses_weight_vectors() {
            self.update_by_weights(changes, scores, &mut shifts);
        } else {
            self.update_by_rows(changes, scores, threaded);
        }
        for (column, shift) in scores.chunks_exact_mut(self.stride()).zip(shifts) {
            if shift != 0.0 {
                with_simd!(_simd => column.iter_mut().for_each(|score| *score += T::of(shift)));
            }
        }
    }

    fn update_by_weights(
        &self,
        changes: &[CoefficientChange<T>],
        scores: &mut [T],
        shifts: &mut [f64],
    ) {
        let weight_count = self.points.weight_count();
        let mut weights = vec![0.0; shifts.len() * weight_count];
        with_simd!(_simd => for change in changes {
            let (point, column) = (self.point_indices[change.row as usize] as usize, change.column as usize);
            shifts[column] += self.points.add_to_weights(point, change.delta.wide(), &mut weights[column * weight_count..][..weight_count]);
        });
        let mut columns: Vec<&mut [T]> = scores.chunks_exact_mut(self.stride()).collect();
        if let Basis::Dense(panels) = &self.basis {
            let weights: Vec<T> = weights.into_iter().map(T::of).collect();
            if panels.width == 0 {
                return self.add_products(
                    &Panels::from_columns(weight_count, weights.chunks(weight_count)),
                    columns,
                );
            }
            return panels
                .add_product(&weights.chunks(weight_count).collect::<Vec<_>>(), &mut columns);
        }
        for (column, weights) in columns.into_iter().zip(weights.chunks_exact(weight_count)) {
            for (score, &point) in column.iter_mut().zip(&self.point_indices) {
                *score += T::of(self.points.dot(point as usize, weights));
            }
        }
    }

    /// Adds each row's products with the columns of `weights` to its scores.
    fn add_products(&self, weights: &Panels<T>, mut columns: Vec<&mut [T]>) {
        let width = pad_length(weights.width);
        let mut sums = Buffer::zeros(BATCH_ROWS * width);
        for (first, point_indices) in
            (0..).step_by(BATCH_ROWS).zip(self.point_indices.chunks(BATCH_ROWS))
        {
            let rows: Vec<&[T]> =
                point_indices.iter().map(|&index| self.points.row(index as usize)).collect();
            let next = self.point_indices.iter().skip(first + BATCH_ROWS).take(BATCH_ROWS);
            next.for_each(|&index| prefetch(self.points.row(index as usize)));
            sums.fill(T::zero());
            let mut out: Vec<&mut [T]> = sums.chunks_mut(width).take(rows.len()).collect();
            weights.add_product(&rows, &mut out);
            for (row, sums) in (first..).zip(out) {
                columns.iter_mut().zip(sums).for_each(|(scores, sum)| scores[row] += *sum);
            }
        }
    }

    fn update_by_rows(&self, changes: &[CoefficientChange<T>], scores: &mut [T], threaded: bool) {
        self.cache_rows(changes.iter().map(|change| change.row), threaded);
        let all_cached = changes.iter().all(|change| self.cache.contains(change.row));
        let batch_len = if all_cached { changes.len().max(1) } else { BATCH_ROWS };
        let batches: Vec<UpdateBatch<T>> = changes
            .chunks(batch_len)
            .map(|changes| UpdateBatch::new(self, changes, scores.len() / self.stride()))
            .collect();
        let threaded = threaded && changes.len() * self.stride() > 1 << 18;
        let tile_count = self.stride().div_ceil(TILE_COLUMNS).next_multiple_of(if threaded {
            parallel::threads()
        } else {
            1
        });
        let tile_len = self.stride().div_ceil(tile_count).next_multiple_of(64);
        let mut columns: Vec<_> =
            scores.chunks_exact_mut(self.stride()).map(|c| c.chunks_mut(tile_len)).collect();
        let tiles = (0..self.stride()).step_by(tile_len).map(|start| {
            (start, columns.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>())
        });
        let apply = |(start, mut tile): (usize, Vec<&mut [T]>)| {
            let mut scratch = Buffer::default();
            batches.iter().for_each(|batch| batch.apply(self, start, &mut tile, &mut scratch));
        };
        if threaded { parallel::for_each(tiles, apply) } else { tiles.for_each(apply) }
    }

    /// The block of the kernel between `rows` and themselves. A row may occur more than once.
    pub fn create_block<'g>(&'g self, rows: &'g [u32], threaded: bool) -> SubKernel<'g, 'a, T> {
        self.cache_rows(rows.iter().copied(), threaded);
        // Gathering from a long row causes CPU cache misses. With few features, recomputing is
        // faster.
        let is_recomputing_faster =
            matches!(&self.basis, Basis::Dense(panels) if panels.depth * rows.len() < self.len());
        let gathers = !is_recomputing_faster && rows.iter().all(|&row| self.cache.contains(row));
        let computed = (!gathers).then(|| {
            let points = self.get_point_indices(rows);
            (Basis::new(&self.kernel, self.points, &points), points)
        });
        SubKernel { gram: self, rows, computed }
    }
}

/// Whether updates go through weight vectors. With few rows per column, the kernel matrix is
/// faster.
fn uses_weight_vectors<T: Real>(
    kernel: &KernelFunction,
    points: &Points<T>,
    row_count: usize,
) -> bool {
    kernel.kind.is_linear()
        && row_count
            > if points.is_sparse() { 4096 } else { (16 * points.column_count).min(20_000) }
}

#[derive(Clone, Copy)]
enum RowSource<'a, T> {
    Cached(&'a [T]),
    /// An index into the batch's `uncached_points`.
    Computed(usize),
}

/// Changes grouped by score column, each with the source of its kernel row.
struct UpdateBatch<'a, T> {
    uncached_points: Vec<u32>,
    terms: Vec<(T, RowSource<'a, T>)>,
    /// The end offset in `terms` of each column.
    ends: Vec<usize>,
}

impl<'a, T: Real> UpdateBatch<'a, T> {
    fn new(gram: &Gram<'a, T>, changes: &[CoefficientChange<T>], column_count: usize) -> Self {
        let mut ends = vec![0; column_count];
        changes.iter().for_each(|change| ends[change.column as usize] += 1);
        let mut total = 0;
        for end in &mut ends {
            (*end, total) = (total, total + *end);
        }
        let (mut uncached_points, mut terms) =
            (Vec::new(), vec![(T::zero(), RowSource::Computed(0)); total]);
        for changes in changes.chunk_by(|a, b| a.row == b.row) {
            let register_uncached = || {
                uncached_points.push(gram.point_indices[changes[0].row as usize]);
                RowSource::Computed(uncached_points.len() - 1)
            };
            let source =
                gram.cache.get(changes[0].row).map_or_else(register_uncached, RowSource::Cached);
            for change in changes {
                terms[ends[change.column as usize]] = (change.delta, source);
                ends[change.column as usize] += 1;
            }
        }
        Self { uncached_points, terms, ends }
    }

    fn apply(&self, gram: &Gram<T>, start: usize, tile: &mut [&mut [T]], scratch: &mut Buffer<T>) {
        let len = tile[0].len();
        let scratch = scratch.scratch(self.uncached_points.len() * len);
        if !self.uncached_points.is_empty() {
            let mut out: Vec<&mut [T]> = scratch.chunks_exact_mut(len).collect();
            gram.basis.evaluate(
                &gram.kernel,
                gram.points,
                &self.uncached_points,
                start..start + len,
                &mut out,
            );
        }
        let resolve = |&(delta, source)| match source {
            RowSource::Cached(row) => (delta, &row[start..]),
            RowSource::Computed(index) => (delta, &scratch[index * len..]),
        };
        let (rows, mut first): (Vec<(T, &[T])>, _) = (self.terms.iter().map(resolve).collect(), 0);
        with_simd!(simd => for (scores, &end) in tile.iter_mut().zip(&self.ends) {
            add_rows(simd, &rows[std::mem::replace(&mut first, end)..end], scores);
        });
    }
}

/// A square block of a [`Gram`], without its constant, whose rows are produced on demand.
pub(crate) struct SubKernel<'g, 'a, T> {
    gram: &'g Gram<'a, T>,
    rows: &'g [u32],
    computed: Option<(Basis<T>, Vec<u32>)>,
}

impl<T: Real> SubKernel<'_, '_, T> {
    /// Writes row `row_index` into `block`, with the adjacent rows of the same SIMD group, and
    /// returns the range of rows written.
    pub fn fill_rows(&self, row_index: usize, block: &mut [T]) -> std::ops::Range<usize> {
        let stride = pad_length(self.rows.len());
        let Some((basis, points)) = &self.computed else {
            let source = self.gram.cache.get(self.rows[row_index]).unwrap_or_default();
            let (out, padding) =
                block[row_index * stride..][..stride].split_at_mut(self.rows.len());
            out.iter_mut().zip(self.rows).for_each(|(out, &row)| *out = source[row as usize]);
            padding.fill(T::zero());
            return row_index..row_index + 1;
        };
        let group = if matches!(basis, Basis::Dense(panels) if panels.depth > 16) { 4 } else { 1 };
        let first = row_index / group * group;
        let written = first..points.len().min(first + group);
        let mut out: Vec<&mut [T]> =
            block[first * stride..].chunks_exact_mut(stride).take(written.len()).collect();
        basis.evaluate(
            &self.gram.kernel,
            self.gram.points,
            &points[written.clone()],
            0..stride,
            &mut out,
        );
        written
    }
}
