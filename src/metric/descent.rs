//! Minimises the surrogate loss over the kernel's parameters with Adam on minibatches.
//!
//! The log weights of each term have a Gaussian prior centred on their initial values. Its variance
//! grows with their mean squared change (empirical Bayes), so noise moves them little, while a few
//! informative columns can move far. The result is the mean of the last iterates, which makes it
//! less dependent on the seed.

use super::KernelLearner;
use super::batches::BatchSampler;
use super::family::{KernelFamily, ParameterKind, Parameters};
use crate::error::Result;
use crate::kernel::Basis;
use crate::parallel;

/// A batch has a tenth of the rows, clamped to this range. Its cost is cubic in its size.
const BATCH_SIZE_RANGE: [usize; 2] = [140, 192];
/// The number of passes over the rows. It is proportionally smaller for points of a higher
/// dimension, whose distances dominate the cost.
const EPOCH_COUNT: f64 = 8.0;
const MAX_FULL_EPOCH_DIMENSION: f64 = 200.0;
const MIN_STEP_COUNT: usize = 10;
/// This fraction of the steps beyond [`MIN_STEP_COUNT`] is averaged.
const AVERAGED_FRACTION: f64 = 0.4;
/// The neighbourhoods of the local batches are recomputed at this interval of steps.
const NEIGHBOURHOOD_INTERVAL: usize = 8;
/// Relative to the priors, a batch stands for all rows, but for at most this many times its own.
const MAX_LOSS_WEIGHT: f64 = 12.0;

/// The initial learning rate for up to that many steps; it falls as that power of more steps.
const LEARNING_RATE: f64 = 0.4;
const FULL_RATE_STEP_COUNT: f64 = 14.0;
const RATE_DECAY_EXPONENT: f64 = 0.3;
/// The learning rate falls linearly to this fraction of its initial value.
const FINAL_RATE_FRACTION: f64 = 0.2;
/// By term. An L1 weight scales a distance, whereas the square of an RBF weight does.
const WEIGHT_RATE_FACTORS: [f64; 2] = [1.0, 1.5];
/// Short memories, because the steps are few.
const ADAM_BETAS: [f64; 2] = [0.6, 0.9];

/// The prior variance of a log weight is this plus the mean squared change of its term's.
const MIN_WEIGHT_VARIANCE: f64 = 0.02;
const SCALE_VARIANCE: f64 = 0.6;
const ALPHA_PRECISION: f64 = 20.0;
/// From slight anti-whitening to the Mahalanobis distance.
const ALPHA_RANGE: [f64; 2] = [-0.25, 0.5];
/// The minimum ridge, which keeps the kernel matrix well conditioned in `f32`.
const MIN_RIDGE: f64 = 1e-3;
/// The fraction of the effective degrees of freedom that was measured to bias held-out scores.
const OPTIMISM_FACTOR: f64 = 0.3;

impl KernelLearner<'_> {
    /// Returns the optimised parameters, and their effective degrees of freedom.
    pub(super) fn optimise_parameters(
        &self,
        family: &KernelFamily,
        initial: &Parameters,
    ) -> Result<(Parameters, f64)> {
        let row_count = self.sample.len();
        let size = (row_count / 10).clamp(BATCH_SIZE_RANGE[0], BATCH_SIZE_RANGE[1]).min(row_count);
        // A step has a global batch and, unless that has all rows, a local one.
        let batch_count = if size == row_count { 1 } else { 2 };
        let dimension = (family.numeric_values.nrows() + family.variables.len()) as f64;
        let epoch_count = EPOCH_COUNT * (MAX_FULL_EPOCH_DIMENSION / dimension).min(1.0);
        let step_count =
            ((epoch_count * row_count as f64) as usize / (size * batch_count)).max(MIN_STEP_COUNT);
        let averaged_count =
            ((AVERAGED_FRACTION * (step_count - MIN_STEP_COUNT) as f64) as usize).max(1);
        let loss_weight = (self.weights.iter().sum::<f64>() / size as f64).min(MAX_LOSS_WEIGHT)
            / batch_count as f64;

        let mut sampler = BatchSampler::new(self);
        sampler.prioritise_uncertain_rows();
        let (mut parameters, mut optimiser) = (initial.clone(), Adam::new(initial, step_count));
        let (mut averages, mut neighbour_index) = (vec![0.0; optimiser.origin.len()], None);
        for step in 0..step_count {
            self.job.check_cancelled()?;
            let kernel = family.parametrise::<f32>(&parameters);
            if batch_count > 1 && step % NEIGHBOURHOOD_INTERVAL == 0 {
                let points = kernel.compute_points(&Vec::from_iter(0..row_count)).points;
                let basis =
                    Basis::new(&kernel.function, &points, &Vec::from_iter(points.indices()));
                neighbour_index = Some((kernel.function, points, basis));
            }
            let mut batches = vec![sampler.draw_batch(size)];
            batches.extend(neighbour_index.as_ref().map(|(function, points, basis)| {
                sampler.draw_local_batch(size, |row| {
                    basis.compute_kernel_rows(function, points, &[row as u32])
                })
            }));
            let gradients: Vec<_> = parallel::map(&batches, |batch| kernel.compute_gradient(batch));
            let mut slopes = vec![0.0; averages.len()];
            for mut gradient in gradients.into_iter().flatten() {
                for (sum, (_, slope)) in slopes.iter_mut().zip(gradient.values_mut()) {
                    *sum += loss_weight * *slope;
                }
            }
            optimiser.take_step(&mut parameters, &slopes, step);
            if step + averaged_count >= step_count {
                for (average, (_, value)) in averages.iter_mut().zip(parameters.values_mut()) {
                    *average += *value / averaged_count as f64;
                }
            }
            self.job.advance_stage("learning the kernel");
        }
        parameters.values_mut().zip(averages).for_each(|((_, value), average)| *value = average);
        let optimism = OPTIMISM_FACTOR * count_degrees_of_freedom(&parameters, initial);
        Ok((parameters, optimism))
    }
}

/// Adam on the loss plus the Gaussian priors, which are centred on `initial`.
struct Adam<'p> {
    initial: &'p Parameters,
    /// The values of `initial`, in the order of [`Parameters::values_mut`].
    origin: Vec<f64>,
    /// The moving averages of each parameter's gradient and of its square.
    moments: Vec<[f64; 2]>,
    step_count: usize,
}

impl<'p> Adam<'p> {
    fn new(initial: &'p Parameters, step_count: usize) -> Self {
        let origin: Vec<f64> = initial.clone().values_mut().map(|(_, value)| *value).collect();
        Self { initial, moments: vec![[0.0; 2]; origin.len()], origin, step_count }
    }

    fn take_step(&mut self, parameters: &mut Parameters, loss_gradient: &[f64], step: usize) {
        let step_count = self.step_count as f64;
        let rate = LEARNING_RATE
            * (FULL_RATE_STEP_COUNT / step_count).min(1.0).powf(RATE_DECAY_EXPONENT)
            * (1.0 - (1.0 - FINAL_RATE_FRACTION) * step as f64 / step_count);
        let changes = compute_mean_squared_changes(parameters, self.initial);
        let corrections = ADAM_BETAS.map(|beta| 1.0 - beta.powi(step as i32 + 1));
        for (index, (kind, value)) in parameters.values_mut().enumerate() {
            // A large ε keeps a gradient at the noise level from taking a full step.
            let (precision, rate_factor, epsilon) = match kind {
                ParameterKind::Weight(term) => {
                    (1.0 / (MIN_WEIGHT_VARIANCE + changes[term]), WEIGHT_RATE_FACTORS[term], 3.0)
                }
                ParameterKind::Scale => (1.0 / SCALE_VARIANCE, 1.0, 3.0),
                ParameterKind::Alpha => (ALPHA_PRECISION, 0.3, 0.5),
                ParameterKind::Unregularised => (0.0, 1.0, 0.5),
            };
            let slope = loss_gradient[index] + precision * (*value - self.origin[index]);
            let [mean, square] = &mut self.moments[index];
            *mean += (1.0 - ADAM_BETAS[0]) * (slope - *mean);
            *square += (1.0 - ADAM_BETAS[1]) * (slope * slope - *square);
            *value -= rate_factor * rate * *mean
                / corrections[0]
                / ((*square / corrections[1]).sqrt() + epsilon);
        }
        parameters.alpha = parameters.alpha.clamp(ALPHA_RANGE[0], ALPHA_RANGE[1]);
        parameters.ridge = parameters.ridge.max(MIN_RIDGE.ln());
    }
}

/// The mean squared change of each term's log weights.
fn compute_mean_squared_changes(parameters: &Parameters, initial: &Parameters) -> [f64; 2] {
    std::array::from_fn(|term| {
        let (new, old) = (&parameters.terms[term].weights, &initial.terms[term].weights);
        let sum: f64 = new.iter().zip(old).map(|(new, old)| (new - old).powi(2)).sum();
        sum / old.len().max(1) as f64
    })
}

/// The effective degrees of freedom of `parameters`. As in MacKay's evidence framework, they are the
/// squared changes over the prior variances.
fn count_degrees_of_freedom(parameters: &Parameters, initial: &Parameters) -> f64 {
    let terms = compute_mean_squared_changes(parameters, initial).into_iter().zip(&initial.terms);
    let in_weights = terms
        .map(|(change, term)| term.weights.len() as f64 * change / (MIN_WEIGHT_VARIANCE + change));
    let in_scales = parameters.log_scales.iter().flatten().map(|s| s * s / SCALE_VARIANCE);
    // Unequal initial weights were also derived from the labels.
    let in_initial_weights = initial.terms.iter().map(|term| {
        let mean = term.weights.iter().sum::<f64>() / term.weights.len().max(1) as f64;
        term.weights.iter().map(|weight| (weight - mean).powi(2).min(1.0)).sum::<f64>()
    });
    in_weights.chain(in_scales).sum::<f64>() + in_initial_weights.fold(0.0, f64::max)
}
