//! Softmax regression on a few features with non-negative slopes, for stacking and Platt scaling.
//!
//! `logit_c = base_c + Σ_f slope_f · feature_cf + offset_c`. Projected Newton steps minimise the
//! weighted log loss plus a Gaussian prior. Label smoothing
//! keeps the slopes finite on separable rows.

use faer::Mat;

use crate::linalg;
use crate::simd::{dot, exp_in_place, ln_in_place, sum_pairs, with_simd};

const MAX_NEWTON_STEPS: usize = 50;
/// The minimisation ends at a Newton decrement below this times the root of the total weight.
const MIN_DECREMENT: f64 = 1e-8;

/// The Gaussian prior of one parameter. Infinite precision fixes it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prior {
    pub mean: f64,
    pub precision: f64,
}

impl Prior {
    pub fn fixed(mean: f64) -> Self {
        Self { mean, precision: f64::INFINITY }
    }
}

/// Its matrices are rows × classes, so that the rows lie in the vector lanes.
pub(crate) struct Regression<'r> {
    pub base: Mat<f64>,
    /// One for each slope.
    pub features: Vec<Mat<f64>>,
    /// See [`Regression::smooth_labels`].
    pub targets: Mat<f64>,
    pub weights: &'r [f64],
    /// Of the slopes, and then of the classes' offsets.
    pub priors: Vec<Prior>,
}

/// The regression at some parameters.
pub(crate) struct Evaluation {
    pub parameters: Vec<f64>,
    /// Rows × classes.
    pub probabilities: Mat<f64>,
    /// Each row's loss, with its weight.
    pub losses: Vec<f64>,
    /// Their sum, with the prior's penalty.
    pub objective: f64,
}

impl Evaluation {
    pub fn loss(&self) -> f64 {
        self.losses.iter().sum()
    }
}

impl Regression<'_> {
    /// Each row's target distribution. A row with the label `y` has the fraction `get_smoothing(y)`
    /// of its weight distributed as `target_priors`.
    pub fn smooth_labels(
        labels: &[u32],
        get_smoothing: impl Fn(usize) -> f64,
        target_priors: &[f64],
    ) -> Mat<f64> {
        Mat::from_fn(labels.len(), target_priors.len(), |row, class| {
            let label = labels[row] as usize;
            get_smoothing(label) * target_priors[class]
                + if class == label { 1.0 - get_smoothing(label) } else { 0.0 }
        })
    }

    fn slope_count(&self) -> usize {
        self.features.len()
    }

    /// The logits, and the largest of each row.
    fn compute_logits(&self, parameters: &[f64]) -> (Mat<f64>, Vec<f64>) {
        let (slopes, offsets) = parameters.split_at(self.slope_count());
        let (mut logits, mut max_logits) = (self.base.clone(), vec![f64::MIN; self.weights.len()]);
        with_simd!(_simd => for (class, offset) in offsets.iter().enumerate() {
            let logits = logits.col_as_slice_mut(class);
            for (slope, feature) in slopes.iter().zip(&self.features).filter(|term| *term.0 != 0.0) {
                logits.iter_mut().zip(feature.col_as_slice(class)).for_each(|(sum, f)| *sum += slope * f);
            }
            for (logit, max_logits) in logits.iter_mut().zip(&mut max_logits) {
                *logit += offset;
                *max_logits = if *logit > *max_logits { *logit } else { *max_logits };
            }
        });
        (logits, max_logits)
    }

    pub fn evaluate(&self, parameters: Vec<f64>) -> Evaluation {
        let (mut probabilities, max_logits) = self.compute_logits(&parameters);
        let (mut losses, mut totals) = (vec![0.0; max_logits.len()], vec![0.0; max_logits.len()]);
        with_simd!(_simd => {
            for class in 0..self.base.ncols() {
                let (values, targets) = (probabilities.col_as_slice_mut(class), self.targets.col_as_slice(class));
                for ((logit, max_logits), (loss, target)) in values.iter_mut().zip(&max_logits).zip(losses.iter_mut().zip(targets)) {
                    *logit = (*logit - max_logits).max(-1e30);
                    *loss -= target * *logit;
                }
                exp_in_place(values);
                totals.iter_mut().zip(&*values).for_each(|(total, odds)| *total += odds);
            }
            let normalisers: Vec<f64> = totals.iter().map(|total| 1.0 / total).collect();
            for class in 0..self.base.ncols() {
                probabilities.col_as_slice_mut(class).iter_mut().zip(&normalisers).for_each(|(p, normaliser)| *p *= normaliser);
            }
            ln_in_place(&mut totals);
        });
        for ((loss, log_total), weight) in losses.iter_mut().zip(totals).zip(self.weights) {
            *loss = weight * (*loss + log_total);
        }
        let penalty = |(prior, value): (&Prior, &f64)| match prior.precision.is_finite() {
            true => prior.precision * (value - prior.mean).powi(2) / 2.0,
            false => 0.0,
        };
        let objective = losses.iter().sum::<f64>()
            + self.priors.iter().zip(&parameters).map(penalty).sum::<f64>();
        Evaluation { parameters, probabilities, losses, objective }
    }

    /// The minimum, from the priors' means.
    pub fn minimise(&self) -> Evaluation {
        let mut current = self.evaluate(self.priors.iter().map(|prior| prior.mean).collect());
        let min_decrement = MIN_DECREMENT * self.weights.iter().sum::<f64>().sqrt();
        for _ in 0..MAX_NEWTON_STEPS {
            let (gradient, hessian) = self.compute_derivatives(&current);
            let Some(step) = self.compute_newton_step(&current.parameters, &gradient, &hessian)
            else {
                break;
            };
            if step.iter().zip(&gradient).map(|(step, slope)| step * slope).sum::<f64>()
                < min_decrement
            {
                break;
            }
            let mut trials = (0..30).map(|halvings| {
                let parameters = current.parameters.iter().zip(&step).enumerate().map(
                    |(index, (value, step))| {
                        let value = value - step * 0.5f64.powi(halvings);
                        if index < self.slope_count() { value.max(0.0) } else { value }
                    },
                );
                self.evaluate(parameters.collect())
            });
            let Some(better) = trials.find(|trial| trial.objective < current.objective) else {
                break;
            };
            current = better;
        }
        current
    }

    /// The step to subtract. Slopes at 0 that it would turn negative stay fixed.
    fn compute_newton_step(
        &self,
        parameters: &[f64],
        gradient: &[f64],
        hessian: &Mat<f64>,
    ) -> Option<Vec<f64>> {
        let size = parameters.len();
        let is_at_bound = |index: usize| index < self.slope_count() && parameters[index] <= 0.0;
        let is_free = |&index: &usize| {
            self.priors[index].precision.is_finite()
                && !(is_at_bound(index) && gradient[index] >= 0.0)
        };
        let mut free: Vec<usize> = (0..size).filter(is_free).collect();
        while !free.is_empty() {
            let mut solved: Vec<f64> = free.iter().map(|&index| gradient[index]).collect();
            linalg::solve(
                Mat::from_fn(free.len(), free.len(), |i, j| hessian[(free[i], free[j])]),
                &mut solved,
            )?;
            let mut step = vec![0.0; size];
            free.iter().zip(solved).for_each(|(&index, value)| step[index] = value);
            if free.extract_if(.., |&mut index| is_at_bound(index) && step[index] > 0.0).count()
                == 0
            {
                return Some(step);
            }
        }
        None
    }

    /// The gradient, and the lower triangle of the Hessian, in the parameters that are not fixed.
    pub(super) fn compute_derivatives(&self, current: &Evaluation) -> (Vec<f64>, Mat<f64>) {
        let ((row_count, classes), size, p) =
            (self.base.shape(), self.priors.len(), &current.probabilities);
        let (mut gradient, mut hessian) = (vec![0.0; size], Mat::zeros(size, size));
        let free: Vec<usize> =
            (0..size).filter(|&index| self.priors[index].precision.is_finite()).collect();
        for &index in &free {
            gradient[index] = self.priors[index].precision
                * (current.parameters[index] - self.priors[index].mean);
            hessian[(index, index)] = self.priors[index].precision;
        }
        let (slopes, offsets) =
            free.split_at(free.partition_point(|&index| index < self.slope_count()));
        let [mut means, mut centred] = [(); 2].map(|()| vec![vec![0.0; row_count]; slopes.len()]);
        let [mut residuals, mut masses, mut weighted] = [(); 3].map(|()| vec![0.0; row_count]);
        with_simd!(_simd => {
            for (means, &slope) in means.iter_mut().zip(slopes) {
                for class in 0..classes {
                    let terms = p.col_as_slice(class).iter().zip(self.features[slope].col_as_slice(class));
                    means.iter_mut().zip(terms).for_each(|(mean, (p, feature))| *mean += p * feature);
                }
            }
            for (class, offset) in (self.slope_count()..size).enumerate() {
                let (p, targets) = (p.col_as_slice(class), self.targets.col_as_slice(class));
                combine(&mut masses, self.weights, p, |weight, p| weight * p);
                combine(&mut weighted, self.weights, targets, |weight, target| weight * target);
                combine(&mut residuals, &masses, &weighted, |mass, target| mass - target);
                gradient[offset] += sum_pairs(&residuals, &residuals, |residual, _| residual);
                hessian[(offset, offset)] += dot(self.weights, p);
                for (index, &slope) in slopes.iter().enumerate() {
                    let feature = self.features[slope].col_as_slice(class);
                    combine(&mut centred[index], feature, &means[index], |feature, mean| feature - mean);
                    combine(&mut weighted, &masses, &centred[index], |mass, feature| mass * feature);
                    gradient[slope] += dot(&residuals, &centred[index]);
                    hessian[(offset, slope)] = dot(&masses, &centred[index]);
                    for (&other, centred) in slopes[..=index].iter().zip(&centred) {
                        hessian[(slope, other)] += dot(&weighted, centred);
                    }
                }
            }
        });
        if !offsets.is_empty() {
            let roots: Vec<f64> = self.weights.iter().map(|weight| weight.sqrt()).collect();
            let scaled =
                Mat::from_fn(row_count, classes, |row, class| roots[row] * p[(row, class)]);
            let corner =
                hessian.submatrix_mut(self.slope_count(), self.slope_count(), classes, classes);
            linalg::add_outer_product(corner, scaled.transpose(), -1.0);
        }
        (gradient, hessian)
    }
}

/// `out_i = function(a_i, b_i)`.
#[inline(always)]
fn combine(out: &mut [f64], a: &[f64], b: &[f64], function: impl Fn(f64, f64) -> f64) {
    for (out, (&a, &b)) in out.iter_mut().zip(a.iter().zip(b)) {
        *out = function(a, b);
    }
}
