//! The dual problems of the all-in-one SVMs on a sample of rows.
//!
//! Row `i` has the bound `C · π[y_i] · class_weight[y_i] · sample_weight_i` in the machine with
//! class weights π. Two classes are solved as the hinge-loss SVM, at half of that bound.
//!
//! The SVMs may have a fixed mean function. Given the additive model's logits `η`, it is `slope ·
//! (η + log π)`, centred over the classes, whose argmax is that model's class-weighted vote.

use ndarray::{ArrayView1, ArrayView2};

use std::sync::Arc;

use super::KernelRowCache;
use crate::data::{Dataset, Features, Sample};
use crate::error::{Error, Result, ensure};
use crate::features::{ColumnEncoding, Encoder, FeatureMap, Scaler, with_encoded};
use crate::kernel::{GammaRule, Gram, KernelFunction, LowRank, Points, Symmetry};
use crate::parallel::{self, Job};
use crate::simd::Real;
use crate::solver::{Form, Problem, Solver, State, Stopping};
use crate::svm::{AllInOneParams, Bias, Gamma, Hyperparameters, Start};

/// The constant added to the kernel in place of a bias, as a fraction of the mean diagonal. A
/// fraction of 1 gives the same probabilities in twice the steps.
const BIAS_DIAGONAL_FRACTION: f64 = 0.1;
/// A low-rank kernel is [conditioned](LowRank::conditioned) above this row count.
const MIN_ROWS_FOR_CONDITIONING: usize = 5000;
/// The conditioning penalty on a row's squared score, as a fraction of the row's bound. It is small
/// relative to the hinge loss.
const SCORE_PENALTY: f64 = 0.03;

/// Copies of the points in memory: both precisions, and the kernel basis.
const POINT_COPIES: usize = 4;

/// Validated rows and their feature map, which can be trained with any [`Hyperparameters`].
#[derive(Clone)]
pub(crate) struct Training<'d> {
    pub x: Features<'d>,
    pub symmetry: Symmetry,
    pub params: AllInOneParams,
    /// Shuffled: partial sums over rows sorted by class would grow large before they cancel.
    pub sample: Sample,
    pub map: Arc<FeatureMap>,
    pub form: Form,
    /// The slope of the mean function; 0 without one.
    pub mean_slope: f64,
}

impl<'d> Training<'d> {
    /// Uses the feature map of an isotropic kernel. `sample` must be shuffled.
    pub fn new(
        data: &Dataset<'d>,
        symmetry: Symmetry,
        sample: Sample,
        params: AllInOneParams,
    ) -> Result<Self> {
        let (x, kernel) = (data.x, params.kernel);
        let form = params.get_dual_form(sample.class_count())?;
        let map = if kernel.is_precomputed() {
            Scaler::for_kernel(kernel, x, &sample, params.scale)?.into()
        } else {
            let mut encoder = Encoder::fit(x, &sample, &data.codings());
            if encoder.output_count() == 0 && !data.monotonic_signs.is_empty() {
                // Every usable column is constrained. A single level makes the kernel a constant.
                encoder.0[0] = ColumnEncoding::Levels(vec![1.0]);
            }
            ensure!(
                encoder.output_count() > 0,
                Data,
                "all {} columns of X were ignored; at least 1 usable column is required",
                x.columns()
            );
            FeatureMap::fit_isotropic(encoder, x, &sample, kernel.uses_distance(), params.scale)?
        };
        if let Start::Given(start) = &params.start {
            let (actual, expected) = (start.dim(), (x.rows(), sample.class_count()));
            ensure!(
                actual == expected,
                Parameter,
                "start has the shape {actual:?}; it must be {expected:?}, rows by classes"
            );
            ensure!(
                start.iter().all(|value| value.is_finite()),
                Parameter,
                "start must be finite; it contains NaN or infinity"
            );
        }
        Ok(Self { x, symmetry, sample, params, map: Arc::new(map), form, mean_slope: 0.0 })
    }

    pub fn build_points(&self, scored_only: Option<Features<'d>>) -> Points<'d, f64> {
        Points::for_training(
            self.params.kernel,
            &self.map,
            (self.x, self.symmetry),
            &self.sample.rows,
            scored_only,
        )
    }

    pub fn estimate_gamma(&self, rule: GammaRule) -> Result<f64> {
        let mut order: Vec<usize> = (0..self.sample.len()).collect();
        order.sort_unstable_by_key(|&index| self.sample.rows[index]);
        let Sample { rows, weights, .. } = self.sample.select_rows(&order);
        with_encoded(self.map.encoder.as_ref(), self.x, &rows, |x, rows| {
            rule.compute_gamma(x, &self.map.scaler, rows, &weights, self.params.scale)
        })
    }

    /// γ, or `None` if the search selects it.
    pub fn fixed_gamma(&self) -> Result<Option<f64>> {
        match self.params.gamma {
            _ if !self.params.kernel.has_gamma() => Ok(Some(1.0)),
            Gamma::Tune => Ok(None),
            Gamma::Rule(rule) => self.estimate_gamma(rule).map(Some),
            Gamma::Value(gamma) => Ok(Some(gamma)),
        }
    }

    pub fn build_kernel(&self, gamma: f64) -> Result<KernelFunction> {
        KernelFunction::new(self.params.kernel, gamma, self.params.degree, self.params.coef0)
    }

    pub fn stopping(&self) -> Stopping {
        Stopping { tol: self.params.tol(), max_iter: self.params.max_iter }
    }

    /// The ratio of the solver's bounds and objective to those of the multiclass formulation.
    pub fn dual_scale(&self) -> f64 {
        if self.form.column_count() == 1 { 0.5 } else { 1.0 }
    }

    /// The solver's bound on the variables of sample row `index`.
    pub fn compute_bound(&self, c: f64, class_weights: ArrayView1<f64>, index: usize) -> f64 {
        c * class_weights[self.sample.labels[index] as usize]
            * self.sample.row_weight(index)
            * self.dual_scale()
    }

    /// The offset that `class_weights` add to an SVM's mean function, in each score column.
    pub fn compute_mean_offsets(&self, class_weights: ArrayView1<f64>) -> Vec<f64> {
        let logs = class_weights.mapv(|weight| weight.max(1e-12).ln());
        let centred = &logs - logs.sum() / logs.len() as f64;
        let score_columns = centred.iter().skip(logs.len() - self.form.column_count());
        score_columns.map(|log| self.mean_slope * log).collect()
    }

    /// Sets the mean function of `state`. `additive` holds the additive model's scores, row-major.
    pub fn set_mean<T: Real>(
        &self,
        state: &mut State<T>,
        class_weights: ArrayView1<f64>,
        additive: &[f32],
    ) {
        if self.mean_slope > 0.0 {
            let (offsets, column_count) =
                (self.compute_mean_offsets(class_weights), self.form.column_count());
            state.set_mean(additive.len() / column_count, |index, column| {
                self.mean_slope * f64::from(additive[index * column_count + column])
                    + offsets[column]
            });
        }
    }

    /// The constant added to the kernel in place of a bias; 0 for no bias or an exact one.
    pub fn compute_bias_constant(&self, diagonal: impl Fn(usize) -> f64) -> f64 {
        if matches!(self.params.bias, Bias::None | Bias::Exact) {
            return 0.0;
        }
        let sum: f64 = self
            .sample
            .weights
            .iter()
            .enumerate()
            .map(|(index, weight)| weight * diagonal(index).abs())
            .sum();
        if sum > 0.0 { sum / self.sample.total_weight() * BIAS_DIAGONAL_FRACTION } else { 1.0 }
    }

    /// The bytes of a low-rank factor of `rank`, including the points that it is computed from.
    pub fn estimate_factor_bytes<T: Real>(
        row_count: usize,
        point_bytes: usize,
        rank: usize,
    ) -> usize {
        POINT_COPIES * point_bytes
            + Gram::<T>::estimate_linear_bytes(row_count, rank)
            + 32 * rank * rank
    }

    /// Calls `work` with the exact or low-rank problem of `hyperparameters` on `points`. The kernel
    /// cache gets the memory that remains after the solvers and `reserved_bytes`.
    #[expect(clippy::too_many_arguments, reason = "each has a different owner")]
    pub fn with_problem<T: Real, R>(
        &self,
        hyperparameters: Hyperparameters,
        points: &Points<T>,
        labels: &[u32],
        reserved_bytes: usize,
        row_cache: &mut KernelRowCache,
        job: &Job,
        work: impl FnOnce(Problem<T>, Option<(&LowRank, &Points<T>)>) -> Result<R>,
    ) -> Result<R> {
        let low_rank = match hyperparameters.rank {
            Some(rank) => {
                // Release the cached rows of an earlier stage, so that the factor can use their
                // memory.
                *row_cache = KernelRowCache::default();
                let rank = rank.min(self.sample.len());
                job.require_memory(
                    reserved_bytes
                        + Self::estimate_factor_bytes::<T>(points.len(), points.bytes(), rank),
                    "the low-rank factor",
                )?;
                let row_count = self.sample.len();
                let mut low_rank =
                    LowRank::new(&hyperparameters.kernel, points, row_count, rank, job)?;
                if row_count > MIN_ROWS_FOR_CONDITIONING && row_count >= 4 * rank {
                    let mean_bound = hyperparameters.c
                        * self.sample.class_totals().iter().sum::<f64>()
                        / (row_count * self.sample.class_count()) as f64;
                    let penalty = SCORE_PENALTY * mean_bound * self.dual_scale();
                    low_rank = low_rank.precondition(
                        &hyperparameters.kernel,
                        points,
                        row_count,
                        penalty,
                        job,
                    )?;
                }
                Some((
                    low_rank.embed_rows(
                        &hyperparameters.kernel,
                        points,
                        &points.indices().collect::<Vec<_>>(),
                        job,
                    )?,
                    low_rank,
                ))
            }
            None => None,
        };
        let reserved_bytes = reserved_bytes + POINT_COPIES * points.bytes();
        let (kernel, points) = low_rank
            .as_ref()
            .map_or((hyperparameters.kernel, points), |(z, _)| (KernelFunction::LINEAR, z));
        let solver_bytes = Solver::<T>::estimate_bytes(points.len(), self.form.column_count())
            * parallel::threads();
        let cache_bytes = job.grant_memory(
            Gram::max_cache_bytes(&kernel, points, points.len()),
            reserved_bytes + solver_bytes,
        );
        let arena =
            row_cache.acquire_arena::<T>(cache_bytes, self, hyperparameters, points.len())?;
        let mut gram = Gram::new(kernel, points, points.indices().collect(), Some(arena))?;
        gram.constant = T::of(self.compute_bias_constant(|index| gram.diagonal(index).wide()));
        work(
            Problem { gram: &gram, labels, form: self.form },
            low_rank.as_ref().map(|(z, low_rank)| (low_rank, z)),
        )
    }

    /// Whether the SVMs of `grid` can be trained in `f32` with `hyperparameters`.
    pub fn allows_single_precision(
        &self,
        hyperparameters: Hyperparameters,
        points: &Points<f64>,
        grid: ArrayView2<f64>,
    ) -> Result<bool> {
        let weights = grid.mean_axis(ndarray::Axis(0)).unwrap_or_default();
        let bounds = (0..self.sample.len())
            .map(|index| self.compute_bound(hyperparameters.c, weights.view(), index));
        let (max_bound, sum_of_squares) = bounds.fold((0.0f64, 0.0), |(max_bound, sum), bound| {
            (max_bound.max(bound), sum + bound * bound)
        });
        if max_bound > 1e100 {
            return Err(Error::Overflow);
        }
        // Lee-Lin-Wahba's score updates have one sign until they are centred. Centring follows a
        // few dozen updates, or a whole round of them if they go through weight vectors.
        let growth = match self.form {
            Form::LeeLinWahba { .. }
                if hyperparameters.rank.is_some() || hyperparameters.kernel.kind.is_linear() =>
            {
                50.0
            }
            Form::LeeLinWahba { .. } => 6.0,
            _ => 1.0,
        };
        let effective_bound = growth * (sum_of_squares / self.sample.len() as f64).sqrt();
        hyperparameters.allows_single_precision(
            points,
            self.sample.len(),
            effective_bound,
            self.params.tol(),
        )
    }
}
