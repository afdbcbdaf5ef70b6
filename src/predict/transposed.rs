//! Scores of many rows, with the rows in the SIMD lanes.
//!
//! [`Expansion::evaluate`] vectorises over outputs, so it also multiplies zero coefficients and
//! padding. Here each non-zero coefficient is multiplied with a whole batch, and zeros are skipped.
//! Every sum has the same terms in the same order, so both methods give bit-identical scores.

use pulp::Simd;

use super::expansion::TILE_SIZE;
use super::{CoefficientBlock, Expansion, Terms};
use crate::kernel::{Basis, KernelFunction, Points};
use crate::simd::{Buffer, Lanes, Real, STRIP, with_simd};

/// Rows per batch: eight of the widest SIMD vectors, which hides the latency of the accumulation.
pub(crate) const BATCH_SIZE: usize = 128;
const ACCUMULATOR_COUNT: usize = 8;
/// Basis vectors per group, whose kernel values with a batch fit the L1 cache. It divides
/// [`TILE_SIZE`].
const GROUP_SIZE: usize = 64;
/// A stride of an odd number of cache lines avoids cache set conflicts between basis vectors.
const VALUE_STRIDE: usize = BATCH_SIZE + STRIP;
/// Minimum row count at which building the lists of non-zero coefficients is amortised.
const MIN_ROW_COUNT: usize = 512;
/// The cost of one listed term, and of starting a run, relative to one term of the dense product.
const TERM_COST: f64 = 1.3;
const RUN_COST: f64 = 5.0;

/// The non-zero terms of one output in one group of basis vectors.
struct OutputRun {
    output: usize,
    len: usize,
}

struct BasisGroup<T> {
    runs: Vec<OutputRun>,
    /// An index within the group, and its coefficient.
    terms: Vec<(u32, T)>,
}

struct TransposedExpansion<T> {
    kernel: KernelFunction,
    basis_points: Points<'static, T>,
    groups: Vec<BasisGroup<T>>,
    /// The index of each output in a row of scores.
    score_indices: Vec<usize>,
}

/// An expansion, prepared to score many batches by the faster of the two methods.
pub(crate) struct Scorer<'e, T> {
    pub expansion: &'e Expansion<T>,
    transposed: Option<TransposedExpansion<T>>,
}

impl<'e, T: Real> Scorer<'e, T> {
    /// `row_count` is the approximate total over all batches.
    pub fn new(expansion: &'e Expansion<T>, row_count: usize) -> Self {
        let transposed =
            (row_count >= MIN_ROW_COUNT).then(|| TransposedExpansion::new(expansion)).flatten();
        Self { expansion, transposed }
    }

    /// Scores at most [`BATCH_SIZE`] points. The result has `layout.width()` values per point.
    pub fn compute_scores(&self, points: &Points<T>) -> Vec<f64> {
        match &self.transposed {
            Some(transposed) if 2 * points.len() > BATCH_SIZE => {
                transposed.compute_scores(points, &self.expansion.intercepts)
            }
            _ => self.expansion.evaluate(points, &points.indices().collect::<Vec<_>>()),
        }
    }
}

impl<T: Real> TransposedExpansion<T> {
    /// Returns `None` if the dense product is estimated to be faster.
    fn new(expansion: &Expansion<T>) -> Option<Self> {
        let Terms::Kernel { kernel, basis, blocks } = &expansion.terms else { return None };
        let Basis::Dense(panels) = &**basis else { return None };
        let block_width = expansion.layout.width() / blocks.len();
        let score_indices: Vec<usize> = (blocks.iter().enumerate())
            .flat_map(|(block_index, block)| {
                (block_index * block_width..).take(block.coefficients.width)
            })
            .collect();
        let term_count: usize =
            blocks.iter().map(|block| block.coefficients.count_non_zeros()).sum();
        let run_count = term_count.min(score_indices.len() * basis.len().div_ceil(GROUP_SIZE));
        let dense_cost: usize = blocks.iter().map(|block| block.support.len() * block_width).sum();
        if TERM_COST * term_count as f64 + RUN_COST * run_count as f64 >= dense_cost as f64 {
            return None;
        }
        let groups =
            (0..basis.len()).step_by(GROUP_SIZE).map(|first| BasisGroup::new(blocks, first));
        Some(Self {
            kernel: *kernel,
            basis_points: Points::dense(panels.depth, panels.to_column_major()),
            groups: groups.collect(),
            score_indices,
        })
    }

    fn compute_scores(&self, points: &Points<T>, intercepts: &[f64]) -> Vec<f64> {
        // A partial batch is padded with copies of its last row.
        let rows: Vec<u32> = (0..BATCH_SIZE).map(|row| row.min(points.len() - 1) as u32).collect();
        let batch = Basis::new(&self.kernel, points, &rows);
        let basis_indices: Vec<u32> = self.basis_points.indices().collect();
        let mut values = Buffer::<T>::zeros(GROUP_SIZE * VALUE_STRIDE);
        let [mut sums, mut tile_sums] =
            [(); 2].map(|()| Buffer::zeros(self.score_indices.len() * BATCH_SIZE));
        for (groups, basis_indices) in
            self.groups.chunks(TILE_SIZE / GROUP_SIZE).zip(basis_indices.chunks(TILE_SIZE))
        {
            for (group, basis_indices) in groups.iter().zip(basis_indices.chunks(GROUP_SIZE)) {
                let lines = &mut values.as_chunks_mut::<VALUE_STRIDE>().0[..basis_indices.len()];
                let mut out: Vec<_> = lines.iter_mut().map(|line| &mut line[..]).collect();
                batch.evaluate(
                    &self.kernel,
                    &self.basis_points,
                    basis_indices,
                    0..BATCH_SIZE,
                    &mut out,
                );
                let (values, sums) = (values.as_chunks().0, tile_sums.as_chunks_mut().0);
                with_simd!(simd => group.accumulate(simd, values, sums));
            }
            with_simd!(_simd => for (sum, tile_sum) in sums.iter_mut().zip(tile_sums.iter_mut()) {
                *sum += std::mem::take(tile_sum);
            });
        }
        let mut scores = intercepts.repeat(points.len());
        let sums = sums.as_chunks::<BATCH_SIZE>().0;
        for (row, scores) in scores.chunks_exact_mut(intercepts.len()).enumerate().take(BATCH_SIZE)
        {
            sums.iter()
                .zip(&self.score_indices)
                .for_each(|(sums, &index)| scores[index] += sums[row].wide());
        }
        scores
    }
}

impl<T: Real> BasisGroup<T> {
    /// The group whose first basis index is `first`.
    fn new(blocks: &[CoefficientBlock<T>], first: usize) -> Self {
        let (mut runs, mut terms, mut output) = (Vec::new(), Vec::new(), 0);
        let mut non_zeros = [(0, T::zero()); GROUP_SIZE + 1];
        for CoefficientBlock { support, coefficients } in blocks {
            let [start, end] = [first, first + GROUP_SIZE]
                .map(|end| support.partition_point(|&basis_index| (basis_index as usize) < end));
            for j in 0..coefficients.width {
                // Zeros are skipped without a branch, which would be mispredicted.
                let mut len = 0;
                for (&basis_index, value) in
                    support[start..end].iter().zip(coefficients.column(j, start))
                {
                    non_zeros[len] = (basis_index - first as u32, value);
                    len += usize::from(value != T::zero());
                }
                terms.extend_from_slice(&non_zeros[..len]);
                runs.extend((len > 0).then_some(OutputRun { output, len }));
                output += 1;
            }
        }
        Self { runs, terms }
    }

    /// Adds the terms to `sums[output][row]`, given the kernel `values[basis vector][row]`.
    #[inline(always)]
    fn accumulate<S: Simd>(
        &self,
        simd: S,
        values: &[[T; VALUE_STRIDE]],
        sums: &mut [[T; BATCH_SIZE]],
    ) {
        let lanes = Lanes::<T, S>::COUNT;
        for first in (0..BATCH_SIZE / (ACCUMULATOR_COUNT * lanes))
            .map(|part| part * ACCUMULATOR_COUNT * lanes)
        {
            let mut remaining = &self.terms[..];
            for run in &self.runs {
                let terms;
                (terms, remaining) = remaining.split_at(run.len);
                let out = &mut sums[run.output][first..][..ACCUMULATOR_COUNT * lanes];
                let mut totals = Lanes::load_array::<ACCUMULATOR_COUNT>(simd, out);
                for &(index, coefficient) in terms {
                    let values = &values[index as usize][first..][..ACCUMULATOR_COUNT * lanes];
                    let coefficient = Lanes::splat(simd, coefficient);
                    for (v, total) in totals.iter_mut().enumerate() {
                        *total =
                            Lanes::load(simd, &values[v * lanes..]).mul_add(coefficient, *total);
                    }
                }
                Lanes::store_array(totals, out);
            }
        }
    }
}
