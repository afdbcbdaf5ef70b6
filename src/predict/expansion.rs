//! A kernel expansion: many decision functions over one set of basis vectors.
//!
//! A batch of rows is evaluated against the basis one tile at a time: a block of kernel values,
//! then its product with the coefficients. If each class uses few of the basis vectors, every class
//! has its own coefficient block. Tile boundaries are fixed, so a row's scores do not depend on its
//! batch.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::kernel::{Basis, KernelFunction, Points};
use crate::parallel;
use crate::simd::{
    Buffer, Dot, OutputMode, Panels, ProductTask, Real, compute_product, pad_length, with_simd,
};
use crate::solver::Dual;

/// Basis vectors per tile. Each tile is summed separately, which limits `f32` rounding error.
pub(super) const TILE_SIZE: usize = 256;

/// The layout of a row of scores: the score of a machine in a score column has the index `column ·
/// stride + machine`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub machines: usize,
    pub columns: usize,
    pub stride: usize,
}

impl Layout {
    pub fn packed(machines: usize, columns: usize) -> Self {
        Self { machines, columns, stride: machines }
    }

    pub fn width(&self) -> usize {
        pad_length(self.columns * self.stride)
    }
}

/// The values of all decision functions at one row.
#[derive(Clone, Copy)]
pub(crate) struct Scores<'a> {
    pub values: &'a [f64],
    pub layout: Layout,
}

impl Scores<'_> {
    #[inline(always)]
    pub fn column(&self, column: usize) -> &[f64] {
        &self.values[column * self.layout.stride..][..self.layout.machines]
    }

    /// A machine's decision value for a class. Two classes share one column: `f_0 = −f_1`.
    pub fn decision(&self, machine: usize, class: usize) -> f64 {
        match (self.layout.columns, class) {
            (1, 0) => -self.values[machine],
            (1, _) => self.values[machine],
            _ => self.column(class)[machine],
        }
    }

    /// Writes each machine's argmax class to `votes`. A tie goes to the lowest class index.
    pub fn compute_votes(&self, votes: &mut [u32]) {
        if self.layout.columns == 1 {
            votes.iter_mut().zip(self.column(0)).for_each(|(vote, &f)| *vote = u32::from(f > 0.0));
            return;
        }
        let mut best = self.column(0).to_vec();
        votes.fill(0);
        with_simd!(_simd => for class in 1..self.layout.columns {
            for ((vote, best), &f) in votes.iter_mut().zip(&mut best).zip(self.column(class)) {
                (*vote, *best) = if f > *best { (class as u32, f) } else { (*vote, *best) };
            }
        });
    }
}

/// The coefficients of a subset of the basis vectors, for a contiguous range of outputs.
#[derive(Clone, Debug)]
pub(crate) struct CoefficientBlock<T> {
    /// Ascending basis indices, one per row of `coefficients`.
    pub support: Vec<u32>,
    pub coefficients: Panels<T>,
}

#[derive(Clone, Debug)]
pub(crate) enum Terms<T> {
    /// The padded outputs of the blocks are concatenated in a row of scores.
    Kernel { kernel: KernelFunction, basis: Arc<Basis<T>>, blocks: Vec<CoefficientBlock<T>> },
    /// The primal weights of a linear kernel.
    Linear(Panels<T>),
}

#[derive(Clone, Debug)]
pub(crate) struct Expansion<T> {
    pub terms: Terms<T>,
    pub layout: Layout,
    /// One per output.
    pub intercepts: Vec<f64>,
}

/// The ascending indices of the rows with a coefficient in any of `columns` of any dual.
pub(crate) fn find_support_rows<T: Sync>(
    duals: &[Dual<T>],
    columns: Range<usize>,
    row_count: usize,
) -> Vec<u32> {
    merge_row_sets(&find_support_rows_by_column(duals, columns, row_count), row_count)
}

/// The support rows of each of `columns`.
fn find_support_rows_by_column<T: Sync>(
    duals: &[Dual<T>],
    columns: Range<usize>,
    row_count: usize,
) -> Vec<Vec<u32>> {
    parallel::map(columns, |column| {
        let terms = duals.iter().flat_map(|dual| &dual.columns[column]);
        collect_distinct_rows(terms.map(|term| term.0), row_count)
    })
}

fn merge_row_sets(lists: &[Vec<u32>], row_count: usize) -> Vec<u32> {
    collect_distinct_rows(lists.iter().flatten().copied(), row_count)
}

fn collect_distinct_rows(indices: impl Iterator<Item = u32>, row_count: usize) -> Vec<u32> {
    let mut used = vec![false; row_count];
    indices.for_each(|row| used[row as usize] = true);
    (0..row_count as u32).filter(|&row| used[row as usize]).collect()
}

/// Maps each row index to its index in `indices`; rows that are absent map to 0.
pub(crate) fn invert_indices(indices: &[u32], row_count: usize) -> Vec<u32> {
    let mut inverse = vec![0; row_count];
    indices.iter().enumerate().for_each(|(index, &row)| inverse[row as usize] = index as u32);
    inverse
}

impl<T: Real> Expansion<T> {
    /// The decision functions that `duals`, one per machine, define on `points`.
    pub fn new(kernel: KernelFunction, points: &Points<T>, duals: &[Dual<T>]) -> Self {
        if kernel.kind.is_linear() {
            return Self::new_linear(points, duals);
        }
        let (row_count, column_count) = (points.len(), duals[0].columns.len());
        let by_class = find_support_rows_by_column(duals, 0..column_count, row_count);
        let basis_rows = merge_row_sets(&by_class, row_count);
        let split_size = by_class.iter().map(Vec::len).sum::<usize>() * pad_length(duals.len());
        let packed = Layout::packed(duals.len(), column_count);
        let (layout, groups) = if split_size < basis_rows.len() * packed.width() {
            (Layout { stride: pad_length(duals.len()), ..packed }, by_class)
        } else {
            (packed, vec![basis_rows.clone()])
        };
        let (basis_indices, columns_per_block) =
            (invert_indices(&basis_rows, row_count), column_count / groups.len());
        let blocks = parallel::map(groups.iter().enumerate(), |(group, support_rows)| {
            let block_indices = invert_indices(support_rows, row_count);
            let mut coefficients =
                Panels::zeros(support_rows.len(), columns_per_block * duals.len());
            for (machine, dual) in duals.iter().enumerate() {
                for (column, terms) in dual.columns[group * columns_per_block..]
                    [..columns_per_block]
                    .iter()
                    .enumerate()
                {
                    for &(row, value) in terms {
                        coefficients.set(
                            block_indices[row as usize] as usize,
                            column * duals.len() + machine,
                            value,
                        );
                    }
                }
            }
            CoefficientBlock {
                support: support_rows.iter().map(|&row| basis_indices[row as usize]).collect(),
                coefficients,
            }
        });
        let basis = Arc::new(Basis::new(&kernel, points, &basis_rows));
        Self {
            terms: Terms::Kernel { kernel, basis, blocks },
            intercepts: collect_intercepts(layout, duals),
            layout,
        }
    }

    fn new_linear(points: &Points<T>, duals: &[Dual<T>]) -> Self {
        let layout = Layout::packed(duals.len(), duals[0].columns.len());
        let mut intercepts = collect_intercepts(layout, duals);
        let mut panels = Panels::zeros(points.weight_count(), layout.columns * layout.stride);
        for (machine, dual) in duals.iter().enumerate() {
            for (column, terms) in dual.columns.iter().enumerate() {
                let (output, mut weights) =
                    (column * layout.stride + machine, vec![0.0; panels.depth]);
                with_simd!(_simd => for &(row, value) in terms {
                    intercepts[output] += points.add_to_weights(row as usize, value.wide(), &mut weights);
                });
                weights
                    .iter()
                    .enumerate()
                    .for_each(|(j, &weight)| panels.set(j, output, T::of(weight)));
            }
        }
        Self { terms: Terms::Linear(panels), layout, intercepts }
    }

    /// The expansion that holds only the decision functions of `machine`.
    pub fn select_machine(&self, machine: usize) -> Self {
        let Layout { columns, stride, .. } = self.layout;
        let layout = Layout::packed(1, columns);
        let mut intercepts = vec![0.0; layout.width()];
        (0..columns)
            .for_each(|column| intercepts[column] = self.intercepts[column * stride + machine]);
        let terms = match &self.terms {
            Terms::Linear(weights) => {
                let mut selected = Panels::zeros(weights.depth, columns);
                for (j, column) in
                    (0..weights.depth).flat_map(|j| (0..columns).map(move |column| (j, column)))
                {
                    selected.set(j, column, weights.get(j, column * stride + machine));
                }
                Terms::Linear(selected)
            }
            Terms::Kernel { kernel, basis, .. } => {
                let mut coefficients = Panels::zeros(basis.len(), columns);
                self.visit_coefficients(|basis_index, column, current, value| {
                    if current == machine {
                        coefficients.set(basis_index, column, value);
                    }
                });
                let blocks = vec![CoefficientBlock {
                    support: (0..basis.len() as u32).collect(),
                    coefficients,
                }];
                Terms::Kernel { kernel: *kernel, basis: basis.clone(), blocks }
            }
        };
        Self { terms, layout, intercepts }
    }

    /// Calls `visit(basis index, score column, machine, coefficient)` for each stored coefficient
    /// of a kernel expansion, with the machine varying fastest. A linear expansion has none.
    pub fn visit_coefficients(&self, mut visit: impl FnMut(usize, usize, usize, T)) {
        let Terms::Kernel { blocks, .. } = &self.terms else { return };
        let Layout { machines, columns, stride } = self.layout;
        let columns_per_block = columns / blocks.len();
        for column in 0..columns {
            let block = &blocks[column / columns_per_block];
            let first_output = column % columns_per_block * stride;
            for (term, &basis_index) in block.support.iter().enumerate() {
                for machine in 0..machines {
                    let value = block.coefficients.get(term, first_output + machine);
                    visit(basis_index as usize, column, machine, value);
                }
            }
        }
    }

    /// The approximate number of multiply-adds per row.
    pub fn row_cost(&self) -> f64 {
        let size = |panels: &Panels<T>| (panels.depth * pad_length(panels.width)) as f64;
        match &self.terms {
            Terms::Linear(weights) => size(weights),
            Terms::Kernel { basis, blocks, .. } => {
                basis.estimate_row_cost()
                    + blocks.iter().map(|b| size(&b.coefficients)).sum::<f64>()
            }
        }
    }

    /// Scores a small batch of `rows`. The result has `layout.width()` values per row.
    pub fn evaluate(&self, points: &Points<T>, rows: &[u32]) -> Vec<f64> {
        let width = self.layout.width();
        let mut sums = Buffer::<T>::zeros(rows.len() * width);
        match &self.terms {
            Terms::Linear(weights) if points.is_sparse() => {
                with_simd!(_simd => for (&row, out) in rows.iter().zip(sums.chunks_exact_mut(width)) {
                    points.for_each_term(row as usize, |j, value| weights.add_row(j, T::of(value), out));
                });
            }
            Terms::Linear(weights) => {
                let a: Vec<&[T]> = rows.iter().map(|&row| points.row(row as usize)).collect();
                weights.add_product(&a, &mut sums.chunks_exact_mut(width).collect::<Vec<_>>());
            }
            Terms::Kernel { kernel, basis, blocks } => {
                // A stride of an odd number of cache lines avoids cache set conflicts between rows.
                let stride = pad_length(basis.len()).min(TILE_SIZE) + 16;
                let mut values = Buffer::<T>::zeros(rows.len() * stride);
                let mut next_terms = vec![0; blocks.len()];
                let mut outputs: Vec<Vec<&mut [T]>> =
                    blocks.iter().map(|_| Vec::with_capacity(rows.len())).collect();
                for (index, block_sums) in sums.chunks_exact_mut(width / blocks.len()).enumerate() {
                    outputs[index % blocks.len()].push(block_sums);
                }
                for start in (0..basis.len()).step_by(TILE_SIZE) {
                    let end = pad_length(basis.len()).min(start + TILE_SIZE);
                    basis.evaluate(
                        kernel,
                        points,
                        rows,
                        start..end,
                        &mut values.chunks_exact_mut(stride).collect::<Vec<_>>(),
                    );
                    let a: Vec<&[T]> = values.chunks_exact(stride).collect();
                    for ((block, next_terms), out) in
                        blocks.iter().zip(&mut next_terms).zip(&mut outputs)
                    {
                        *next_terms = block.accumulate(&a, start..end, *next_terms, out);
                    }
                }
            }
        }
        let mut scores = Vec::with_capacity(sums.len());
        for sums in sums.chunks_exact(width) {
            scores.extend(
                sums.iter().zip(&self.intercepts).map(|(sum, intercept)| sum.wide() + intercept),
            );
        }
        scores
    }
}

impl<T: Real> CoefficientBlock<T> {
    /// Adds the terms of `tile`, starting at the term index `first`, and returns the index of the
    /// next tile's first term.
    fn accumulate(
        &self,
        kernel_values: &[&[T]],
        tile: Range<usize>,
        first: usize,
        out: &mut [&mut [T]],
    ) -> usize {
        let last = first
            + self.support[first..]
                .partition_point(|&basis_index| (basis_index as usize) < tile.end);
        let support = &self.support[..last];
        let task = ProductTask {
            a: kernel_values,
            index: |p: usize| support[p] as usize - tile.start,
            b: &self.coefficients,
            depth: first..last,
            columns: 0..pad_length(self.coefficients.width),
            mode: OutputMode::Add,
        };
        with_simd!(simd => compute_product(simd, Dot, &task, out));
        last
    }
}

fn collect_intercepts<T>(layout: Layout, duals: &[Dual<T>]) -> Vec<f64> {
    let mut intercepts = vec![0.0; layout.width()];
    for (machine, dual) in duals.iter().enumerate() {
        dual.intercepts.iter().enumerate().for_each(|(column, &intercept)| {
            intercepts[column * layout.stride + machine] = intercept
        });
    }
    intercepts
}
