//! Bases for the functions of one variable, in which both the prior and the likelihood are nearly
//! diagonal.
//!
//! A category has the indicators of its levels. A numeric variable has its linear trend, followed
//! by the eigenfunctions of the cubic spline kernel `|u − u′|³` with the trend projected out, from
//! smooth to rough (the Demmler-Reinsch basis). These have mean 0 and are orthonormal over the
//! training rows. The square roots of their eigenvalues decay like the spectrum of Brownian motion.
//!
//! On uniformly distributed positions the eigenfunctions approach cosines, and the spectrum a power
//! law. A fitted model does not store the positions, so its consumers use that limit:
//! [`evaluate_cosine`] and [`compute_power_spectrum`].

use std::f64::consts::{PI, SQRT_2};

use faer::Mat;

use crate::features::Marginal;
use crate::linalg::{multiply, symmetric_eigen};
use crate::simd::F32x8;

/// The first eigenfunction of Brownian motion, which is nearly linear, has four times the variance
/// of the second.
const TREND_VARIANCE: f64 = 4.0;

/// The orthonormal cosine basis on `[0, 1]`: function `frequency` at `position`.
pub(crate) fn evaluate_cosine(frequency: usize, position: f64) -> f64 {
    SQRT_2 * (PI * frequency as f64 * position).cos()
}

/// The relative prior variances `k^−decay` of the basis functions `k = 1..=function_count`.
pub(crate) fn compute_power_spectrum(function_count: usize, decay: f64) -> Vec<f64> {
    (1..=function_count).map(|k| (k as f64).powf(-decay)).collect()
}

#[derive(Clone)]
pub(super) struct Basis {
    /// The length of a table.
    pub node_count: usize,
    /// Each function's values at the nodes; none for indicators.
    matrix: Option<Vec<f32>>,
    /// Each function's variance under Brownian motion, up to a common factor.
    spectrum: Vec<f64>,
}

impl Basis {
    /// The second axis of a table that has one variable.
    pub fn constant() -> Self {
        Self { node_count: 1, matrix: None, spectrum: vec![1.0] }
    }

    pub fn new(marginal: &Marginal) -> Self {
        let (node_count, knot_count) = (marginal.variable.table_len(), marginal.positions.len());
        if marginal.variable.has_levels() {
            return Self { node_count, matrix: None, spectrum: vec![1.0; marginal.counts.len()] };
        }
        let (u, proportions) = (&marginal.positions, marginal.proportions());
        let roots: Vec<f64> = proportions.iter().map(|proportion| proportion.sqrt()).collect();
        let variance: f64 =
            u.iter().zip(&proportions).map(|(u, proportion)| u * u * proportion).sum();
        let projection = Mat::from_fn(knot_count, knot_count, |a, b| {
            f64::from(a == b) - roots[a] * roots[b] * (1.0 + u[a] * u[b] / variance)
        });
        let spline = Mat::from_fn(knot_count, knot_count, |a, b| {
            roots[a] * roots[b] * (u[a] - u[b]).abs().powi(3)
        });
        let half = multiply(projection.as_ref(), spline.as_ref());
        let eigen = symmetric_eigen(multiply(half.as_ref(), projection.as_ref()).as_ref());
        let (mut functions, mut spectrum) = (vec![u.clone()], vec![TREND_VARIANCE]);
        if let Some((values, vectors)) = eigen {
            // The two smallest eigenvalues are the constant's and the trend's, which are 0.
            for f in (2..knot_count).rev().take_while(|&f| values[f] > 1e-12) {
                functions.push((0..knot_count).map(|a| vectors[(a, f)] / roots[a]).collect());
                spectrum.push((values[f] / values[knot_count - 1]).sqrt());
            }
        }
        let padded = |function: Vec<f64>| function.into_iter().chain([0.0; 2]).map(|v| v as f32);
        Self {
            node_count,
            matrix: Some(functions.into_iter().flat_map(padded).collect()),
            spectrum,
        }
    }

    /// The `max_functions` smoothest functions of a numeric variable; all functions of a category.
    pub fn truncated(&self, max_functions: usize) -> Self {
        let mut basis = self.clone();
        if let Some(matrix) = &mut basis.matrix {
            matrix.truncate(max_functions * self.node_count);
            basis.spectrum.truncate(max_functions);
        }
        basis
    }

    pub fn function_count(&self) -> usize {
        self.spectrum.len()
    }

    pub fn has_levels(&self) -> bool {
        self.matrix.is_none()
    }

    /// The prior variances of the functions from index `first`, normalised so that their sum has
    /// variance 1 over the rows. A higher `smoothness` assigns less variance to the rough
    /// functions.
    pub fn compute_prior_variances(&self, first: usize, smoothness: i32) -> Vec<f64> {
        let powers = self.spectrum[first..].iter().map(|variance| variance.powi(smoothness));
        let total = if self.has_levels() { 1.0 } else { powers.clone().sum() };
        powers.map(|power| power / total).collect()
    }

    /// Contracts the middle axis of `sums` (outer × nodes × `inner`) with each function, or with
    /// its square if `is_squared`.
    #[inline(always)]
    pub fn project(&self, sums: &[F32x8], inner: usize, is_squared: bool) -> Vec<F32x8> {
        let (blocks, size) =
            (sums.chunks_exact(self.node_count * inner), self.function_count() * inner);
        let mut out = vec![F32x8::ZERO; blocks.len() * size];
        for (sums, out) in blocks.zip(out.chunks_exact_mut(size)) {
            let Some(matrix) = &self.matrix else {
                out.copy_from_slice(&sums[..size]);
                continue;
            };
            for (node, sums) in sums.chunks_exact(inner).enumerate() {
                for (out, function) in
                    out.chunks_exact_mut(inner).zip(matrix.chunks_exact(self.node_count))
                {
                    let value =
                        if is_squared { function[node] * function[node] } else { function[node] };
                    add_scaled(out, sums, value);
                }
            }
        }
        out
    }

    /// The values at the nodes of `coefficients`, which are outer × functions × `inner`.
    #[inline(always)]
    pub fn expand(&self, coefficients: &[F32x8], inner: usize) -> Vec<F32x8> {
        let (blocks, size) =
            (coefficients.chunks_exact(self.function_count() * inner), self.node_count * inner);
        let mut out = vec![F32x8::ZERO; blocks.len() * size];
        for (coefficients, out) in blocks.zip(out.chunks_exact_mut(size)) {
            let Some(matrix) = &self.matrix else {
                out[..coefficients.len()].copy_from_slice(coefficients);
                continue;
            };
            for (coefficients, function) in
                coefficients.chunks_exact(inner).zip(matrix.chunks_exact(self.node_count))
            {
                for (out, &value) in out.chunks_exact_mut(inner).zip(function) {
                    add_scaled(out, coefficients, value);
                }
            }
        }
        out
    }
}

#[inline(always)]
fn add_scaled(out: &mut [F32x8], terms: &[F32x8], factor: f32) {
    if let ([out], [term]) = (&mut *out, terms) {
        *out += *term * factor;
        return;
    }
    let (out, terms): (&mut [f32], &[f32]) =
        (bytemuck::cast_slice_mut(out), bytemuck::cast_slice(terms));
    for (out, term) in out.iter_mut().zip(terms) {
        *out += term * factor;
    }
}
