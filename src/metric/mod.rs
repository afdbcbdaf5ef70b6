//! Metric learning: the kernel candidates of the hyperparameter search, all ranked by the loss of
//! [`surrogate`].
//!
//! For an isotropic kernel, only γ is chosen. A learnt kernel belongs to the [`family`]: an RBF
//! term, which suits dense measurements, plus an L1 term, which suits tabular data and is
//! initialised from the importances of the additive model.

mod batches;
mod descent;
mod family;
mod gradient;
mod learnt;
mod surrogate;
#[cfg(test)]
mod tests;
mod warp;
mod whitening;

use faer::Mat;

use self::batches::BatchSampler;
use crate::data::{Features, Sample};
use crate::features::Marginal;
use crate::kernel::{Basis, KernelSpec, Points};
use crate::parallel::{self, Job};
use crate::simd::{Real, pad_length};

/// Factors on the default γ, each with a ridge; the first pair is the default. Fine structure
/// requires a narrow kernel, and a weak signal under large nuisance variation, as in spectra, a
/// nearly linear one. Gradient descent reaches neither from the default, because the loss is flat
/// in between.
const GAMMA_FACTORS_AND_RIDGES: [(f64, f64); 6] =
    [(1.0, 0.1), (8.0, 0.1), (64.0, 0.1), (512.0, 0.1), (0.05, 1e-4), (0.02, 1e-6)];

/// Values of γ are compared on this many rows, which is enough to detect large differences in loss.
const COMPARISON_ROWS: usize = 200;

/// The precision of the learner: `f32` for gradients, and `f64` to compare ill-conditioned kernels.
trait Scalar: Real + faer::traits::RealField {}
impl Scalar for f32 {}
impl Scalar for f64 {}

/// The index of the minimum of `losses`, if it is far enough below the first to justify a search.
fn find_better_alternative(losses: &[f64]) -> Option<usize> {
    let best = crate::linalg::argmax(losses.iter().map(|loss| -loss));
    (losses[best] < 0.95 * losses[0] - 0.01).then_some(best)
}

pub(crate) struct KernelCandidate {
    pub kernel: KernelSpec,
    /// The optimal ridge of the surrogate, if known. The optimal C is about inversely proportional
    /// to it.
    pub ridge: Option<f64>,
    /// The effective degrees of freedom that were fitted to the training labels.
    pub optimism: f64,
    /// Whether γ was optimised rather than selected from a grid, so that the search is over C only.
    pub has_learnt_gamma: bool,
}

impl From<KernelSpec> for KernelCandidate {
    fn from(kernel: KernelSpec) -> Self {
        Self { kernel, ridge: None, optimism: 0.0, has_learnt_gamma: false }
    }
}

/// The training data of kernel learning.
pub(crate) struct KernelLearner<'l> {
    pub x: Features<'l>,
    /// In random order.
    pub sample: &'l Sample,
    /// The effective sample weight of each row.
    pub weights: &'l [f64],
    /// The group of each row. The loss leaves out whole groups.
    pub groups: &'l [usize],
    /// The additive model's row-major scores on the sample; empty without an additive model.
    pub additive_scores: &'l [f32],
    pub seed: u64,
    pub job: &'l Job,
}

/// The data that a learnt kernel's feature map is fitted to, which may exceed the learner's sample.
#[derive(Clone, Copy)]
pub(crate) struct TransformData<'c> {
    pub isotropic: &'c KernelSpec,
    pub sample: &'c Sample,
    pub marginals: &'c [Marginal],
}

impl KernelLearner<'_> {
    /// `kernel` at another γ, if that is clearly better than its own.
    pub fn find_better_gamma(&self, kernel: &KernelSpec) -> Option<KernelCandidate> {
        let batch = BatchSampler::new(self).draw_batch(COMPARISON_ROWS);
        let rows: Vec<usize> = batch.rows.iter().map(|&index| self.sample.rows[index]).collect();
        let points = Points::<f64>::from_map(&kernel.map, self.x, &rows);
        let (point_indices, stride) =
            (points.indices().collect::<Vec<_>>(), pad_length(rows.len()));
        let basis = Basis::new(&kernel.function, &points, &point_indices);
        let losses: Vec<f64> = parallel::map(GAMMA_FACTORS_AND_RIDGES, |(factor, ridge)| {
            let function = kernel.with_gamma(factor * kernel.function.gamma).function;
            let mut values = vec![0.0; rows.len() * stride];
            basis.evaluate(
                &function,
                &points,
                &point_indices,
                0..stride,
                &mut values.chunks_mut(stride).collect::<Vec<_>>(),
            );
            let matrix = Mat::from_fn(rows.len(), rows.len(), |i, j| values[j * stride + i]);
            batch.compute_loss(matrix, ridge)
        });
        let (factor, ridge) = GAMMA_FACTORS_AND_RIDGES[find_better_alternative(&losses)?];
        Some(KernelCandidate {
            ridge: Some(ridge),
            ..kernel.with_gamma(factor * kernel.function.gamma).into()
        })
    }
}
