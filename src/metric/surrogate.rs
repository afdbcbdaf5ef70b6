//! The loss that ranks kernels: the leave-one-out log loss of kernel ridge regression, which is a
//! differentiable surrogate for the SVMs.
//!
//! The targets `R` are the class indicators minus the class proportions. With `P = (K + ridge·I)⁻¹`
//! and `A = PR`, the leave-one-out predictions have the closed form `μ_i = R_i − A_i / P_ii`. The
//! loss is the log loss of `softmax(T (proportions + μ))` at the optimal inverse temperature `T`.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, Par};

use super::Scalar;
use crate::calibration::{Prior, Regression};
use crate::data::Sample;
use crate::linalg::{invert, multiply};

/// Added to every kernel entry, in place of an explicit bias.
const BIAS_VARIANCE: f64 = 0.1;
/// When kernels are compared, probabilities are clipped to this, which bounds the loss of one row.
const MIN_PROBABILITY: f64 = 1e-3;
/// A weak prior, which keeps `T` finite when the classes are separable.
const TEMPERATURE_PRIOR: Prior = Prior { mean: 4.0, precision: 0.01 };

/// A minibatch of rows, with their labels and weights.
pub(super) struct Batch {
    /// Indices into the sample.
    pub rows: Vec<usize>,
    labels: Vec<u32>,
    weights: Vec<f64>,
    class_proportions: Vec<f64>,
}

/// The leave-one-out fit of a batch.
pub(super) struct LeaveOneOutFit<T> {
    /// `P`.
    inverse: Mat<T>,
    /// `A`.
    coefficients: Mat<T>,
    /// The gradient of the objective in `μ_i`, divided by `P_ii`.
    residuals: Mat<T>,
    /// The summed loss, which [`Self::compute_kernel_gradient`] differentiates.
    #[cfg(test)]
    pub objective: f64,
    /// The mean loss, with probabilities clipped to [`MIN_PROBABILITY`].
    pub loss: f64,
}

impl Batch {
    /// `weights` has one entry per row of `sample`.
    pub fn new(rows: Vec<usize>, sample: &Sample, weights: &[f64]) -> Self {
        let size = rows.len() as f64;
        let labels: Vec<u32> = rows.iter().map(|&row| sample.labels[row]).collect();
        let mut class_proportions = vec![0.0; sample.class_count()];
        labels.iter().for_each(|&label| class_proportions[label as usize] += 1.0 / size);
        let mean_weight = rows.iter().map(|&row| weights[row]).sum::<f64>() / size;
        let weights = rows.iter().map(|&row| weights[row] / mean_weight).collect();
        Self { rows, labels, weights, class_proportions }
    }

    /// None if `kernel` plus the ridge is not numerically positive definite.
    pub fn fit_leave_one_out<T: Scalar>(
        &self,
        mut kernel: Mat<T>,
        ridge: f64,
    ) -> Option<LeaveOneOutFit<T>> {
        let (size, class_count) = (self.rows.len(), self.class_proportions.len());
        for j in 0..size {
            let column = kernel.col_as_slice_mut(j);
            column.iter_mut().for_each(|entry| *entry += T::of(BIAS_VARIANCE));
            column[j] += T::of(ridge);
        }
        let inverse = invert(kernel)?;
        let indicator = |i: usize, class: usize| f64::from(self.labels[i] as usize == class);
        let targets = Mat::from_fn(size, class_count, |i, class| {
            T::of(indicator(i, class) - self.class_proportions[class])
        });
        let coefficients = multiply(inverse.as_ref(), targets.as_ref());
        let predict = |i: usize, class: usize| {
            indicator(i, class) - (coefficients[(i, class)] / inverse[(i, i)]).wide()
        };
        let uniform = vec![1.0 / class_count as f64; class_count];
        let regression = Regression {
            base: Mat::zeros(size, class_count),
            features: vec![Mat::from_fn(size, class_count, predict)],
            targets: Regression::smooth_labels(&self.labels, |_| 1.0 / size as f64, &uniform),
            weights: &self.weights,
            priors: [TEMPERATURE_PRIOR]
                .into_iter()
                .chain(vec![Prior::fixed(0.0); class_count])
                .collect(),
        };
        let fitted = regression.minimise();
        let (temperature, p) = (fitted.parameters[0], &fitted.probabilities);
        let residuals = Mat::from_fn(size, class_count, |i, class| {
            let residual = p[(i, class)] - regression.targets[(i, class)];
            T::of(self.weights[i] * temperature * residual) / inverse[(i, i)]
        });
        let losses = (0..size)
            .map(|i| -self.weights[i] * p[(i, self.labels[i] as usize)].max(MIN_PROBABILITY).ln());
        let loss = losses.sum::<f64>() / size as f64;
        loss.is_finite().then_some(LeaveOneOutFit {
            inverse,
            coefficients,
            residuals,
            #[cfg(test)]
            objective: fitted.objective,
            loss,
        })
    }

    /// The mean leave-one-out loss; infinite if the fit fails.
    pub fn compute_loss(&self, kernel: Mat<f64>, ridge: f64) -> f64 {
        self.fit_leave_one_out(kernel, ridge).map_or(f64::INFINITY, |fit| fit.loss)
    }
}

impl<T: Scalar> LeaveOneOutFit<T> {
    /// The symmetric gradient of the objective in the kernel's entries, with the columns padded by
    /// zeros to `stride`. Its trace is the gradient in the ridge.
    ///
    /// With the residuals `E` and `D = diag(E Aᵀ) / diag(P)`, it is `(P E Aᵀ + A Eᵀ P)/2 − P D P`.
    pub fn compute_kernel_gradient(&self, stride: usize) -> Mat<T> {
        let Self { inverse, coefficients, residuals, .. } = self;
        let (size, class_count) = residuals.shape();
        let mut scaled = inverse.clone();
        for i in 0..size {
            let factor = -(residuals.row(i) * coefficients.row(i).transpose()) / inverse[(i, i)];
            scaled.col_as_slice_mut(i).iter_mut().for_each(|entry| *entry *= factor);
        }
        let adjoints = multiply(inverse.as_ref(), residuals.as_ref());
        let concatenate = |first: &Mat<T>, second: &Mat<T>| {
            Mat::from_fn(size, 2 * class_count, |i, c| match c.checked_sub(class_count) {
                None => first[(i, c)],
                Some(c) => second[(i, c)],
            })
        };
        let (left, right) =
            (concatenate(&adjoints, coefficients), concatenate(coefficients, &adjoints));
        let mut gradient = Mat::zeros(stride, size);
        for (left, right, factor) in [(&scaled, inverse, 1.0), (&left, &right, 0.5)] {
            triangular::matmul(
                gradient.subrows_mut(0, size),
                BlockStructure::TriangularLower,
                Accum::Add,
                left,
                BlockStructure::Rectangular,
                right.transpose(),
                BlockStructure::Rectangular,
                T::of(factor),
                Par::Seq,
            );
        }
        crate::linalg::mirror_lower_triangle(gradient.subrows_mut(0, size));
        gradient
    }
}
