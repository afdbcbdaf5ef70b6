//! Low-rank interactions of two categories, whose full table would have too few rows per entry.
//!
//! A factor adds `u[a] · v[b]` to the logit of a row with the levels `a` and `b`, under the priors
//! `u ~ N(0, σ²)` and `v ~ N(0, 1)`. It is fitted to the quadratic approximation of the likelihood by
//! mean-field variational Bayes, with σ² estimated by EM. Without support in the data, the factor
//! shrinks to 0. As in backfitting, each SIMD lane is an independent model.

use rand::RngExt;

use super::rows::{Derivatives, RowPositions};
use super::term::MAX_STEP;
use crate::data::create_rng;
use crate::simd::{F32x8, with_simd};

/// A new factor takes this many steps of power iteration, and then as many variational ones.
const INITIAL_ITERATIONS: usize = 8;
const INITIAL_PRIOR_VARIANCE: f32 = 0.25;
const MIN_PRIOR_VARIANCE: f32 = 1e-4;

/// The Gaussian posterior of `u` or `v`, by node.
struct Loadings {
    means: Vec<F32x8>,
    variances: Vec<F32x8>,
    prior_variance: F32x8,
}

impl Loadings {
    /// The mean of the second moments.
    fn compute_mean_square(&self) -> F32x8 {
        let moments = self.means.iter().zip(&self.variances);
        moments.fold(F32x8::ZERO, |sum, (&mean, &variance)| sum + mean * mean + variance)
            / self.means.len() as f32
    }

    /// The KL divergence from the prior.
    fn compute_divergence(&self) -> F32x8 {
        let log_ratios = (self.variances.iter())
            .fold(F32x8::ZERO, |sum, &variance| sum + (self.prior_variance / variance).ln());
        let excess = self.compute_mean_square() / self.prior_variance - 1.0;
        (log_ratios + excess * self.means.len() as f32) * 0.5
    }
}

/// A rank-one term of one score column.
pub(super) struct Factor {
    /// The indices of its two variables.
    pub pair: [usize; 2],
    /// `u` and `v`.
    loadings: [Loadings; 2],
}

impl Factor {
    /// The leading factor of the residuals in `derivatives`, and a lower bound on its log Bayes
    /// factor in lane 0. Its `u` is 0, so it does not yet contribute to the logits.
    pub fn fit_residuals(
        pair: [usize; 2],
        node_counts: [usize; 2],
        positions: &[RowPositions],
        derivatives: &[Derivatives],
    ) -> (Self, f32) {
        let mut rng = create_rng(0, "factor");
        let loadings = [0, 1].map(|side| Loadings {
            means: (0..node_counts[side])
                .map(|_| F32x8::splat(rng.random_range(-1.0..1.0)))
                .collect(),
            variances: vec![F32x8::ZERO; node_counts[side]],
            prior_variance: F32x8::splat([INITIAL_PRIOR_VARIANCE, 1.0][side]),
        });
        let mut factor = Self { pair, loadings };
        for side in [0, 1].repeat(INITIAL_ITERATIONS) {
            factor.update_side(side, positions, derivatives);
            let loadings = &mut factor.loadings[side];
            loadings.variances.fill(F32x8::ZERO);
            let ratio = loadings.prior_variance / (loadings.compute_mean_square() + 1e-20);
            loadings.means.iter_mut().for_each(|mean| *mean = *mean * ratio.map(f32::sqrt));
        }
        let mut bound = F32x8::ZERO;
        for _ in 0..INITIAL_ITERATIONS {
            bound = factor.update_loadings(positions, derivatives);
        }
        factor.loadings[0].means.fill(F32x8::ZERO);
        (factor, bound.0[0])
    }

    /// Updates the factor given the `derivatives` at the `logits`, and adds its change to them.
    pub fn take_newton_step(
        &mut self,
        positions: &[RowPositions],
        mut derivatives: Vec<Derivatives>,
        logits: &mut [F32x8],
    ) {
        let [first, second] = self.pair.map(|variable| &positions[variable].nodes);
        for (row, ([score, curvature], logit)) in
            derivatives.iter_mut().zip(&mut *logits).enumerate()
        {
            let value = self.evaluate(first[row] as usize, second[row] as usize);
            *score += *curvature * value;
            *logit = *logit - value;
        }
        self.update_loadings(positions, &derivatives);
        for (row, logit) in logits.iter_mut().enumerate() {
            *logit += self.evaluate(first[row] as usize, second[row] as usize);
        }
    }

    #[inline(always)]
    pub fn evaluate(&self, first_node: usize, second_node: usize) -> F32x8 {
        self.loadings[0].means[first_node] * self.loadings[1].means[second_node]
    }

    /// Updates `u`, σ² and `v`, and returns the evidence lower bound. `derivatives` are those at a
    /// factor of 0.
    fn update_loadings(
        &mut self,
        positions: &[RowPositions],
        derivatives: &[Derivatives],
    ) -> F32x8 {
        self.update_side(0, positions, derivatives);
        self.loadings[0].prior_variance =
            self.loadings[0].compute_mean_square().max(F32x8::splat(MIN_PRIOR_VARIANCE));
        let log_likelihood = self.update_side(1, positions, derivatives);
        log_likelihood
            - self.loadings[0].compute_divergence()
            - self.loadings[1].compute_divergence()
    }

    /// Updates the posterior of `u` (side 0) or `v`, and returns the expected log likelihood.
    fn update_side(
        &mut self,
        side: usize,
        positions: &[RowPositions],
        derivatives: &[Derivatives],
    ) -> F32x8 {
        let [updated, fixed] =
            self.loadings.get_disjoint_mut([side, 1 - side]).expect("side is 0 or 1");
        let [nodes, fixed_nodes] = [side, 1 - side].map(|side| &positions[self.pair[side]].nodes);
        let (mut sums, mut log_likelihood) =
            (vec![Derivatives::default(); updated.means.len()], F32x8::ZERO);
        with_simd!(_simd => {
            for ((&[score, curvature], &node), &other) in derivatives.iter().zip(nodes).zip(fixed_nodes) {
                let (mean, sum) = (fixed.means[other as usize], &mut sums[node as usize]);
                sum[0] += score * mean;
                sum[1] += curvature * (mean * mean + fixed.variances[other as usize]);
            }
            let max_change = F32x8::splat(MAX_STEP) / (fixed.compute_mean_square() + 1e-12).map(f32::sqrt);
            for ((mean, variance), &[score, curvature]) in updated.means.iter_mut().zip(&mut updated.variances).zip(&sums) {
                *variance = updated.prior_variance / (curvature * updated.prior_variance + 1.0);
                *mean += (score * *variance - *mean).min(max_change).max(max_change * -1.0);
                log_likelihood += score * *mean - curvature * (*mean * *mean + *variance) * 0.5;
            }
        });
        log_likelihood
    }
}
