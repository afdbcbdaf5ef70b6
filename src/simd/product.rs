//! The blocked product behind kernels and predictions: `out[r][j] = finish(Σ_p term(a[r][p], b[p][j]))`.
//!
//! Every sum runs over `p` in order, in one lane. So an entry does not depend on the other rows,
//! the blocking or the vector width, which general matrix libraries do not guarantee.

use std::ops::Range;

use pulp::Simd;

use super::{Buffer, Lanes, Real, STRIP, pad_length, with_simd};

/// A `depth × width` matrix, stored as strips of [`STRIP`] columns and padded with zeros.
#[derive(Clone, Debug)]
pub(crate) struct Panels<T> {
    pub depth: usize,
    pub width: usize,
    values: Buffer<T>,
}

impl<T: Real> Panels<T> {
    pub fn zeros(depth: usize, width: usize) -> Self {
        Self { depth, width, values: Buffer::zeros(depth * pad_length(width)) }
    }

    pub fn from_columns<'a>(depth: usize, columns: impl ExactSizeIterator<Item = &'a [T]>) -> Self {
        let mut panels = Self::zeros(depth, columns.len());
        let strips = panels.values.as_chunks_mut::<STRIP>().0;
        for (j, column) in columns.enumerate() {
            for (line, &value) in strips[j / STRIP * depth..].iter_mut().zip(column) {
                line[j % STRIP] = value;
            }
        }
        panels
    }

    /// Replaces the entries by `values`, which are in row-major order.
    pub fn copy_from_rows(&mut self, values: &[T]) {
        let lines = self.values.as_chunks_mut::<STRIP>().0;
        for (p, row) in values.chunks_exact(self.width).enumerate() {
            for (strip, values) in row.chunks(STRIP).enumerate() {
                lines[strip * self.depth + p][..values.len()].copy_from_slice(values);
            }
        }
    }

    fn flat_index(&self, p: usize, j: usize) -> usize {
        (j / STRIP * self.depth + p) * STRIP + j % STRIP
    }

    pub fn get(&self, p: usize, j: usize) -> T {
        self.values[self.flat_index(p, j)]
    }

    pub fn set(&mut self, p: usize, j: usize, value: T) {
        let entry_index = self.flat_index(p, j);
        self.values[entry_index] = value;
    }

    /// The entries of column `j`, from row `first` on.
    #[inline(always)]
    pub fn column(&self, j: usize, first: usize) -> impl Iterator<Item = T> {
        self.strip(j)[first..].iter().map(move |line| line[j % STRIP])
    }

    /// The entries in column-major order, without padding.
    pub fn to_column_major(&self) -> Vec<T> {
        let mut values = Vec::with_capacity(self.depth * self.width);
        (0..self.width).for_each(|j| values.extend(self.column(j, 0)));
        values
    }

    pub fn count_non_zeros(&self) -> usize {
        with_simd!(_simd => self.values.iter().map(|&value| usize::from(value != T::zero())).sum())
    }

    /// `out += a · self`, for padded rows of `out`.
    pub fn add_product(&self, a: &[&[T]], out: &mut [&mut [T]]) {
        let task = ProductTask {
            a,
            index: |p| p,
            b: self,
            depth: 0..self.depth,
            columns: 0..pad_length(self.width),
            mode: OutputMode::Add,
        };
        with_simd!(simd => compute_product(simd, Dot, &task, out));
    }

    /// `out += factor · self[p]`, for a padded `out`.
    #[inline(always)]
    pub fn add_row(&self, p: usize, factor: T, out: &mut [T]) {
        for (strip, out) in out.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
            out.iter_mut()
                .zip(self.strip(strip * STRIP)[p])
                .for_each(|(out, value)| *out += factor * value);
        }
    }

    #[inline(always)]
    fn strip(&self, j: usize) -> &[[T; STRIP]] {
        &self.values.as_chunks().0[j / STRIP * self.depth..][..self.depth]
    }
}

pub(crate) trait Term: Copy {
    fn add<T: Real, S: Simd>(a: Lanes<T, S>, b: Lanes<T, S>, sum: Lanes<T, S>) -> Lanes<T, S>;
}

#[derive(Clone, Copy)]
pub(crate) struct Dot;

impl Term for Dot {
    #[inline(always)]
    fn add<T: Real, S: Simd>(a: Lanes<T, S>, b: Lanes<T, S>, sum: Lanes<T, S>) -> Lanes<T, S> {
        a.mul_add(b, sum)
    }
}

/// Computed from differences, so there is no cancellation and equal rows give exactly 0.
#[derive(Clone, Copy)]
pub(crate) struct SquaredDistance;

impl Term for SquaredDistance {
    #[inline(always)]
    fn add<T: Real, S: Simd>(a: Lanes<T, S>, b: Lanes<T, S>, sum: Lanes<T, S>) -> Lanes<T, S> {
        let difference = a - b;
        difference.mul_add(difference, sum)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct AbsoluteDistance;

impl Term for AbsoluteDistance {
    #[inline(always)]
    fn add<T: Real, S: Simd>(a: Lanes<T, S>, b: Lanes<T, S>, sum: Lanes<T, S>) -> Lanes<T, S> {
        sum + (a - b).abs()
    }
}

/// The path length between two leaves of a star graph, each identified by its edge length: `a + b`,
/// or 0 if `a == b`.
#[derive(Clone, Copy)]
pub(crate) struct StarDistance;

impl Term for StarDistance {
    #[inline(always)]
    fn add<T: Real, S: Simd>(a: Lanes<T, S>, b: Lanes<T, S>, sum: Lanes<T, S>) -> Lanes<T, S> {
        sum + a.if_unequal(b, a + b)
    }
}

/// Whether a product overwrites its output or is added to it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OutputMode {
    Replace,
    Add,
}

/// The operands of a product: `a[r][index(p)]` and `b[p][j]`, for `p` in `depth` and `j` in
/// `columns`.
pub(crate) struct ProductTask<'a, T, I> {
    pub a: &'a [&'a [T]],
    pub index: I,
    pub b: &'a Panels<T>,
    pub depth: Range<usize>,
    /// Starts and ends at multiples of [`STRIP`]; `out[r][0]` is its first column.
    pub columns: Range<usize>,
    pub mode: OutputMode,
}

#[inline(always)]
pub(crate) fn compute_product<T: Real, S: Simd, M: Term, I: Fn(usize) -> usize>(
    simd: S,
    _term: M,
    task: &ProductTask<T, I>,
    out: &mut [&mut [T]],
) {
    let Range { start, end } = task.columns;
    let next = if S::REGISTER_COUNT >= 32 {
        compute_tiles::<T, S, M, I, 4, 4>(simd, task, start..end, out)
    } else {
        compute_tiles::<T, S, M, I, 4, 2>(simd, task, start..end, out)
    };
    compute_tiles::<T, S, M, I, 8, 1>(simd, task, next..end, out);
}

/// Computes the `columns` that whole tiles of `VECTORS` cover, and returns the first remaining
/// column.
#[inline(always)]
fn compute_tiles<
    T: Real,
    S: Simd,
    M: Term,
    I: Fn(usize) -> usize,
    const ROWS: usize,
    const VECTORS: usize,
>(
    simd: S,
    task: &ProductTask<T, I>,
    columns: Range<usize>,
    out: &mut [&mut [T]],
) -> usize {
    let mut j = columns.start;
    while j + VECTORS * Lanes::<T, S>::COUNT <= columns.end {
        let (a_tiles, a_remainder) = task.a.as_chunks::<ROWS>();
        let (out_tiles, out_remainder) = out.as_chunks_mut::<ROWS>();
        for (a, out) in a_tiles.iter().zip(out_tiles) {
            compute_tile::<T, S, M, I, ROWS, VECTORS>(simd, task, *a, j, out);
        }
        for (a, out) in a_remainder.iter().zip(out_remainder) {
            compute_tile::<T, S, M, I, 1, VECTORS>(simd, task, [a], j, std::array::from_mut(out));
        }
        j += VECTORS * Lanes::<T, S>::COUNT;
    }
    j
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "fixed trip counts keep the sums in registers")]
fn compute_tile<
    T: Real,
    S: Simd,
    M: Term,
    I: Fn(usize) -> usize,
    const ROWS: usize,
    const VECTORS: usize,
>(
    simd: S,
    task: &ProductTask<T, I>,
    mut a: [&[T]; ROWS],
    j: usize,
    out: &mut [&mut [T]; ROWS],
) {
    let lanes = Lanes::<T, S>::COUNT;
    // With equal lengths, the compiler emits one bounds check for all rows and one for all strips.
    let row_len = a[0].len();
    for r in 0..ROWS {
        a[r] = &a[r][..row_len];
    }
    let mut strips: [&[[T; STRIP]]; VECTORS] = [&[]; VECTORS];
    for v in 0..VECTORS {
        strips[v] = &task.b.strip(j + v * lanes)[..task.depth.end];
    }
    let zero = Lanes::splat(simd, T::zero());
    let mut sums = [[zero; VECTORS]; ROWS];
    for p in task.depth.clone() {
        let entry_index = (task.index)(p);
        let mut b = [zero; VECTORS];
        for v in 0..VECTORS {
            b[v] = Lanes::load(simd, &strips[v][p][(j / lanes + v) % (STRIP / lanes) * lanes..]);
        }
        for r in 0..ROWS {
            let a = Lanes::splat(simd, a[r][entry_index]);
            for v in 0..VECTORS {
                sums[r][v] = M::add(a, b[v], sums[r][v]);
            }
        }
    }
    for r in 0..ROWS {
        let out = &mut out[r][j - task.columns.start..][..VECTORS * lanes];
        for v in 0..VECTORS {
            let out = &mut out[v * lanes..];
            match task.mode {
                OutputMode::Replace => sums[r][v].store(out),
                OutputMode::Add => (sums[r][v] + Lanes::load(simd, out)).store(out),
            }
        }
    }
}

/// `out += Σ factor · row`, in the order given.
#[inline(always)]
pub(crate) fn add_rows<T: Real, S: Simd>(simd: S, terms: &[(T, &[T])], out: &mut [T]) {
    let (groups, remainder) = terms.as_chunks::<4>();
    for group in groups {
        add_group(simd, *group, out);
    }
    for term in remainder {
        add_group(simd, [*term], out);
    }
}

#[inline(always)]
fn add_group<T: Real, S: Simd, const N: usize>(simd: S, mut terms: [(T, &[T]); N], out: &mut [T]) {
    let lanes = Lanes::<T, S>::COUNT;
    for (_, row) in &mut terms {
        *row = &row[..out.len()];
    }
    for (vector_index, out) in out.chunks_exact_mut(lanes).enumerate() {
        let mut sum = Lanes::load(simd, out);
        for &(factor, row) in &terms {
            sum = Lanes::splat(simd, factor)
                .mul_add(Lanes::load(simd, &row[vector_index * lanes..]), sum);
        }
        sum.store(out);
    }
}
