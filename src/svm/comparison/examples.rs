//! The rows of the binary SVM, which are differences of items, and their kernel.

use ndarray::Array2;
use rand::seq::SliceRandom;

use crate::data::create_rng;
use crate::error::{Result, ensure};
use crate::kernel::{Basis, KernelFunction, Points};
use crate::parallel::{self, Job};
use crate::simd::pad_length;

/// A row of the binary SVM: the difference `φ(to) − φ(from)` of two items.
#[derive(Clone, Copy)]
pub(super) struct Example {
    pub from: u32,
    pub to: u32,
    pub label: u32,
}

impl Example {
    /// Builds the shuffled examples of the labels `y`. Pair `i` has the items `2i` and `2i + 1`.
    pub fn build_shuffled(y: impl Iterator<Item = i8>) -> Vec<Self> {
        let mut examples = Vec::new();
        for (first, y) in (0..).step_by(2).zip(y) {
            let label = u32::from(y != 0);
            examples.extend((y >= 0).then_some(Self { from: first, to: first + 1, label }));
            examples.extend((y <= 0).then_some(Self { from: first + 1, to: first, label }));
        }
        examples.shuffle(&mut create_rng(0, "rows"));
        examples
    }
}

/// The feature difference of each example, for a linear kernel.
pub(super) fn compute_differences(
    items: &Points<f64>,
    examples: &[Example],
) -> Points<'static, f64> {
    let rows = examples.iter().map(|e| (items.row(e.from as usize), items.row(e.to as usize)));
    let values = rows.flat_map(|(from, to)| to.iter().zip(from).map(|(to, from)| to - from));
    Points::dense(items.column_count, values.collect())
}

/// The matrix of `(φ(to) − φ(from))·(φ(to′) − φ(from′))`, for a non-linear kernel.
pub(super) fn compute_pair_kernel(
    kernel: KernelFunction,
    items: &Points<f64>,
    examples: &[Example],
    job: &Job,
) -> Result<Array2<f64>> {
    const BATCH_SIZE: usize = 16;
    let (from, to): (Vec<u32>, Vec<u32>) = examples.iter().map(|e| (e.from, e.to)).unzip();
    let (example_count, stride) = (examples.len(), pad_length(examples.len()));
    let bytes = example_count.saturating_mul(example_count).saturating_mul(size_of::<f64>());
    ensure!(
        job.grant_memory(bytes, 0) == bytes,
        Parameter,
        "the kernel of these pairs needs {:.1} MB, more than memory_limit allows; raise that, or \
         use fewer pairs or the linear kernel",
        bytes as f64 / 1e6
    );
    let bases = [&from, &to].map(|side| Basis::new(&kernel, items, side));
    let mut matrix = vec![0.0; example_count * example_count];
    let batches = matrix.chunks_mut(BATCH_SIZE * example_count).zip(examples.chunks(BATCH_SIZE));
    parallel::try_for_each(batches, |(out, batch)| {
        job.check_cancelled()?;
        let rows: Vec<u32> = batch.iter().flat_map(|example| [example.from, example.to]).collect();
        let [with_from, with_to] =
            bases.each_ref().map(|basis| basis.compute_kernel_rows(&kernel, items, &rows));
        for (i, out) in out.chunks_mut(example_count).enumerate() {
            let (from, to) = (2 * i * stride, (2 * i + 1) * stride);
            for (j, out) in out.iter_mut().enumerate() {
                // This grouping of the terms makes the matrix exactly symmetric.
                *out = (with_to[to + j] + with_from[from + j])
                    - (with_from[to + j] + with_to[from + j]);
            }
        }
        Ok(())
    })?;
    Ok(Array2::from_shape_vec((example_count, example_count), matrix).expect("the lengths agree"))
}
