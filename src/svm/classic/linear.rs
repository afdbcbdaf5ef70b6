//! The hyperplanes of a linear kernel, on the unscaled columns.
//!
//! A linear model normally predicts from its weight vectors. With many machines on wide sparse
//! rows, those dense vectors are far larger than the support vectors, so the model keeps the dual
//! form instead. With the scaler's centre μ and factors d, a machine with coefficients c then has
//! `w = d² ∘ Σ c_i (x_i − μ)` and the intercept `b − w·μ`, which are computed on request.

use ndarray::{Array1, Array2};

use super::ClassicSvm;
use crate::data::Features;
use crate::features::Scaler;
use crate::kernel::{Kernel, KernelFunction, Points};
use crate::solver::Dual;

/// Weight vectors predict several times faster, so they may be this many times as large.
const MAX_WEIGHT_SIZE_RATIO: usize = 2;

/// The kernel that a model with these `duals` predicts with. A linear kernel is evaluated in dual
/// form by expressing it as a polynomial of degree 1.
pub(super) fn select_prediction_kernel(
    kernel: KernelFunction,
    points: &Points<f64>,
    duals: &[Dual<f64>],
) -> KernelFunction {
    // The dual form has a column index, which is as large as one weight vector.
    let weight_bytes = (duals.len() - 1).saturating_mul(points.column_count * size_of::<f64>());
    let term_count: usize = duals.iter().map(|dual| dual.columns[0].len()).sum();
    let dual_bytes = points.bytes() + term_count * size_of::<f64>();
    let prefers_dual = points.is_sparse() && weight_bytes > MAX_WEIGHT_SIZE_RATIO * dual_bytes;
    match kernel.kind {
        Kernel::Linear if prefers_dual => {
            KernelFunction { kind: Kernel::Poly, gamma: 1.0, degree: 1, coef0: 0.0, ..kernel }
        }
        _ => kernel,
    }
}

impl ClassicSvm {
    /// The weights, machines × columns; `None` unless the kernel is linear.
    pub fn compute_coef(&self) -> Option<Array2<f64>> {
        let Some((vectors, scaler)) = self.get_linear_dual_form() else {
            return Some(self.predictor.machines.compute_hyperplanes()?.0 * self.scheme.sign());
        };
        let mut weights = Array2::zeros((self.scheme.machine_count(), vectors.columns()));
        let mut sums = vec![0.0; weights.nrows()];
        self.for_each_dual_term(|machine, vector, coefficient| {
            sums[machine] += coefficient;
            vectors.visit_row(vector, |j, value| weights[[machine, j]] += coefficient * value);
        });
        for ((machine, j), weight) in weights.indexed_iter_mut() {
            *weight = (*weight - sums[machine] * scaler.centre[j]) * scaler.factor[j].powi(2);
        }
        Some(weights)
    }

    /// The intercept of each machine. With a linear kernel, it applies to the unscaled columns.
    pub fn compute_intercepts(&self) -> Array1<f64> {
        let mut intercepts = Array1::from(self.intercepts.clone());
        let Some((vectors, scaler)) = self.get_linear_dual_form() else {
            let hyperplanes = self.predictor.machines.compute_hyperplanes();
            return hyperplanes.map_or(intercepts, |(_, linear)| linear * self.scheme.sign());
        };
        let weighted_centre = |j: usize| scaler.centre[j] * scaler.factor[j].powi(2);
        let norm: f64 = (0..vectors.columns()).map(|j| weighted_centre(j) * scaler.centre[j]).sum();
        let mut products = vec![-norm; vectors.rows()];
        for (vector, product) in products.iter_mut().enumerate() {
            vectors.visit_row(vector, |j, value| *product += value * weighted_centre(j));
        }
        self.for_each_dual_term(|machine, vector, coefficient| {
            intercepts[machine] -= coefficient * products[vector];
        });
        intercepts
    }

    /// The support vectors and the scaler, if this is a linear model in dual form.
    fn get_linear_dual_form(&self) -> Option<(Features<'_>, &Scaler)> {
        let (vectors, scaler) =
            (self.support_vectors.as_ref()?.view(), &self.predictor.machines.map.scaler);
        let is_dual_form = self.predictor.machines.kernel().function.kind == Kernel::Poly
            && scaler.column_count() == vectors.columns();
        (self.params.kernel == Kernel::Linear && is_dual_form).then_some((vectors, scaler))
    }

    /// Calls `visit(machine, support vector, coefficient)` for each non-zero coefficient.
    fn for_each_dual_term(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let counts = self.support_counts.iter().enumerate();
        let classes = counts.flat_map(|(class, &count)| std::iter::repeat_n(class, count));
        for (vector, class) in classes.enumerate() {
            for (row, &coefficient) in self.dual_coef.column(vector).iter().enumerate() {
                if coefficient != 0.0 {
                    visit(self.scheme.get_machine_index(class, row), vector, coefficient);
                }
            }
        }
    }
}
