//! The prior on a group of coefficients: a spike at 0 plus a mixture of Gaussians of several
//! variances and smoothnesses.
//!
//! Let the likelihood of coefficient `f` be Gaussian, with precision `h_f` and score `s_f` at 0. If
//! a hypothesis gives it the variance `v_f`, its posterior variance is `q_f = v_f / (1 + v_f h_f)`,
//! its posterior mean is `q_f s_f`, and the hypothesis has the log Bayes factor `½ Σ_f (q_f s_f² −
//! ln(1 + v_f h_f))`. The fit averages over the hypotheses by their posterior, and learns their
//! prior from all groups of a family (empirical Bayes). It therefore acts as a ridge penalty when
//! many columns have small effects, and as feature selection when few have large ones.

use std::ops::Range;

use crate::simd::{F32x8, exp_f32x8_in_place};

/// The candidate variances of a group's function over the rows, in squared logits.
const EFFECT_VARIANCES: [f32; 9] = [0.001, 0.004, 0.016, 0.06, 0.25, 1.0, 4.0, 16.0, 64.0];
/// The initial prior on the index into [`EFFECT_VARIANCES`] is a discretised normal with this mean
/// and standard deviation. The nonlinear part of an effect is usually smaller than its trend.
const MEAN_VARIANCE_INDEX: f32 = 2.5;
const MEAN_CURVE_VARIANCE_INDEX: f32 = 2.0;
const VARIANCE_INDEX_DEVIATION: f32 = 1.5;
/// Powers of the Brownian spectrum: white noise, Brownian motion, and its second integral.
pub(super) const SPECTRUM_EXPONENTS: [i32; 3] = [0, 1, 3];
/// The prior expected number of interacting pairs. The kernel models those that are not selected.
const EXPECTED_PAIRS: f32 = 0.4;
/// Every variance at every smoothness, followed by the null hypothesis of no effect.
const HYPOTHESIS_COUNT: usize = EFFECT_VARIANCES.len() * SPECTRUM_EXPONENTS.len() + 1;

/// One value per hypothesis.
pub(super) type PerHypothesis = [F32x8; HYPOTHESIS_COUNT];
pub(super) const ZERO_PER_HYPOTHESIS: PerHypothesis = [F32x8::ZERO; HYPOTHESIS_COUNT];

/// Groups that share a prior.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PriorFamily {
    Trend,
    Curve,
    Levels,
    Pair,
}

pub(super) const PRIOR_FAMILIES: [PriorFamily; 4] =
    [PriorFamily::Trend, PriorFamily::Curve, PriorFamily::Levels, PriorFamily::Pair];

/// The initial prior of `family` in a model with `variable_count` variables.
pub(super) fn build_initial_prior(family: PriorFamily, variable_count: usize) -> PerHypothesis {
    let pair_count = (variable_count * variable_count.saturating_sub(1) / 2) as f32;
    // The prior probability of a non-zero effect. The expected number of interactions does not grow
    // with the number of pairs.
    let inclusion_probability = match family {
        PriorFamily::Trend | PriorFamily::Levels => 0.9,
        PriorFamily::Curve => 0.5,
        PriorFamily::Pair => (EXPECTED_PAIRS / pair_count).min(0.3),
    };
    let centre =
        if family == PriorFamily::Curve { MEAN_CURVE_VARIANCE_INDEX } else { MEAN_VARIANCE_INDEX };
    let density = |variance_index: usize| {
        (-(variance_index as f32 - centre).powi(2) / (2.0 * VARIANCE_INDEX_DEVIATION.powi(2))).exp()
    };
    let total =
        SPECTRUM_EXPONENTS.len() as f32 * (0..EFFECT_VARIANCES.len()).map(density).sum::<f32>();
    let mut prior = std::array::from_fn(|index| {
        F32x8::splat(inclusion_probability * density(index % EFFECT_VARIANCES.len()) / total)
    });
    let null: &mut PerHypothesis = &mut prior;
    null[HYPOTHESIS_COUNT - 1] = F32x8::splat(1.0 - inclusion_probability);
    prior
}

/// The posterior of the hypotheses, and the log Bayes factor of the mixture against no effect.
#[inline(always)]
pub(super) fn compute_posterior(
    prior: &PerHypothesis,
    log_bayes_factors: &PerHypothesis,
) -> (PerHypothesis, F32x8) {
    let mut maximum = F32x8::ZERO;
    for &log_bayes_factors in log_bayes_factors {
        maximum = maximum.max(log_bayes_factors);
    }
    let mut weights = *log_bayes_factors;
    for weight in &mut weights {
        *weight = *weight - maximum;
    }
    exp_f32x8_in_place(&mut weights);
    let mut total = F32x8::ZERO;
    for (weight, &prior) in weights.iter_mut().zip(prior) {
        *weight = *weight * prior;
        total += *weight;
    }
    let inverse_total = F32x8::ONE / total;
    for weight in &mut weights {
        *weight = *weight * inverse_total;
    }
    (weights, maximum + total.ln())
}

/// The posterior probability of a non-zero effect.
pub(super) fn compute_inclusion_probability(posterior: &PerHypothesis) -> F32x8 {
    F32x8::ONE - posterior[HYPOTHESIS_COUNT - 1]
}

/// Coefficients that share one hypothesis.
pub(super) struct CoefficientGroup {
    pub family: PriorFamily,
    pub coefficients: Range<usize>,
    /// Their variances for an effect of variance 1: one profile per smoothness, or a single one if
    /// all are equal.
    pub variance_profiles: Vec<Vec<f32>>,
}

impl CoefficientGroup {
    /// The log Bayes factor of each hypothesis.
    #[inline(always)]
    pub fn compute_log_bayes_factors(
        &self,
        scores: &[F32x8],
        precisions: &[F32x8],
    ) -> PerHypothesis {
        let (scores, precisions) =
            (&scores[self.coefficients.clone()], &precisions[self.coefficients.clone()]);
        let mut log_bayes_factors = ZERO_PER_HYPOTHESIS;
        for (profile, out) in self
            .variance_profiles
            .iter()
            .zip(log_bayes_factors.as_chunks_mut::<{ EFFECT_VARIANCES.len() }>().0)
        {
            for (out, effect_variance) in out.iter_mut().zip(EFFECT_VARIANCES) {
                // One logarithm is taken per product of three factors, which cannot overflow.
                for ((profile, scores), precisions) in
                    profile.chunks(3).zip(scores.chunks(3)).zip(precisions.chunks(3))
                {
                    let mut product = F32x8::ONE;
                    for ((&relative_variance, &score), &precision) in
                        profile.iter().zip(scores).zip(precisions)
                    {
                        let precision_ratio =
                            precision * (effect_variance * relative_variance) + 1.0;
                        *out += score * score * (0.5 * effect_variance * relative_variance)
                            / precision_ratio;
                        product = product * precision_ratio;
                    }
                    *out += product.ln() * -0.5;
                }
            }
        }
        for index in self.variance_profiles.len() * EFFECT_VARIANCES.len()..HYPOTHESIS_COUNT - 1 {
            log_bayes_factors[index] = log_bayes_factors[index % EFFECT_VARIANCES.len()];
        }
        log_bayes_factors
    }

    /// Adds each coefficient's posterior variance, averaged over the hypotheses, to `out`.
    #[inline(always)]
    pub fn add_posterior_variances(
        &self,
        posterior: &PerHypothesis,
        precisions: &[F32x8],
        out: &mut [F32x8],
    ) {
        let (precisions, out) =
            (&precisions[self.coefficients.clone()], &mut out[self.coefficients.clone()]);
        let mut weights = ZERO_PER_HYPOTHESIS;
        for (index, &weight) in posterior[..HYPOTHESIS_COUNT - 1].iter().enumerate() {
            weights[index % (self.variance_profiles.len() * EFFECT_VARIANCES.len())] += weight;
        }
        for (profile, weights) in
            self.variance_profiles.iter().zip(weights.as_chunks::<{ EFFECT_VARIANCES.len() }>().0)
        {
            for ((out, &relative_variance), &precision) in
                out.iter_mut().zip(profile).zip(precisions)
            {
                for (&weight, effect_variance) in weights.iter().zip(EFFECT_VARIANCES) {
                    *out += weight * (effect_variance * relative_variance)
                        / (precision * (effect_variance * relative_variance) + 1.0);
                }
            }
        }
    }
}
