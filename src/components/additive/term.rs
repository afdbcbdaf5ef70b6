//! One term during fitting: its coefficients and their Newton update.

use super::basis::Basis;
use super::monotonic::{MIN_WEIGHT, Monotonicity};
use super::prior::{
    self, CoefficientGroup, PerHypothesis, PriorFamily, SPECTRUM_EXPONENTS, ZERO_PER_HYPOTHESIS,
};
use super::rows::{Derivatives, RowPositions, TableLayout};
use crate::features::Marginal;
use crate::simd::{F32x8, with_simd};

/// The maximum change of a logit in one step. Undamped Newton steps overshoot for rare classes.
pub(super) const MAX_STEP: f32 = 2.0;

pub(super) struct Term {
    pub first: usize,
    pub second: Option<usize>,
    bases: [Basis; 2],
    monotonicity: Option<Monotonicity>,
    /// Each group with its log Bayes factors, summed over the score columns, which share one
    /// hypothesis.
    pub groups: Vec<(CoefficientGroup, PerHypothesis)>,
}

/// The coefficients of a term for one score column.
pub(super) struct Effect {
    /// Indexed by function of the first basis and function of the second.
    coefficients: Vec<F32x8>,
    /// This column's log Bayes factors for each group.
    log_bayes_factors: Vec<PerHypothesis>,
    /// With a monotonic constraint, the projected table, which the logits include.
    projected: Option<Vec<F32x8>>,
}

impl Term {
    pub fn main_effect(variable: usize, basis: &Basis) -> Self {
        let function_count = basis.function_count();
        let group = |family, coefficients: std::ops::Range<usize>| {
            let variance_profiles = vec![vec![1.0; coefficients.len()]];
            CoefficientGroup { family, coefficients, variance_profiles }
        };
        let mut groups = match basis.has_levels() {
            true => vec![group(PriorFamily::Levels, 0..function_count)],
            false => vec![group(PriorFamily::Trend, 0..1)],
        };
        if !basis.has_levels() && function_count > 1 {
            let profile = |exponent| {
                basis.compute_prior_variances(1, exponent).into_iter().map(|v| v as f32).collect()
            };
            groups.push(CoefficientGroup {
                variance_profiles: SPECTRUM_EXPONENTS.map(profile).into(),
                ..group(PriorFamily::Curve, 1..function_count)
            });
        }
        Self::new((variable, None), [basis.clone(), Basis::constant()], groups)
    }

    pub fn pair((first, second): (usize, usize), bases: [Basis; 2]) -> Self {
        let profile = |&exponent: &i32| {
            let [a, b] = bases.each_ref().map(|basis| basis.compute_prior_variances(0, exponent));
            a.iter().flat_map(|a| b.iter().map(move |b| (a * b) as f32)).collect()
        };
        let is_white = bases.iter().all(|basis| basis.has_levels() || basis.function_count() == 1);
        let variance_profiles = SPECTRUM_EXPONENTS
            [..if is_white { 1 } else { SPECTRUM_EXPONENTS.len() }]
            .iter()
            .map(profile)
            .collect();
        let coefficients = 0..bases[0].function_count() * bases[1].function_count();
        let group = CoefficientGroup { family: PriorFamily::Pair, coefficients, variance_profiles };
        Self::new((first, Some(second)), bases, vec![group])
    }

    fn new(
        (first, second): (usize, Option<usize>),
        bases: [Basis; 2],
        groups: Vec<CoefficientGroup>,
    ) -> Self {
        let groups = groups.into_iter().map(|group| (group, ZERO_PER_HYPOTHESIS)).collect();
        Self { first, second, bases, monotonicity: None, groups }
    }

    /// Constrains this main effect as `marginal`, its variable, requires.
    pub fn with_constraint(self, marginal: &Marginal) -> Self {
        let (sign, knot_count) = (f32::from(marginal.monotonic_sign), marginal.counts.len());
        Self { monotonicity: (sign != 0.0).then_some(Monotonicity { sign, knot_count }), ..self }
    }

    /// An effect with zero coefficients.
    pub fn create_zero_effect(&self) -> Effect {
        Effect {
            coefficients: vec![
                F32x8::ZERO;
                self.bases[0].function_count() * self.bases[1].function_count()
            ],
            log_bayes_factors: vec![ZERO_PER_HYPOTHESIS; self.groups.len()],
            projected: self.monotonicity.map(|_| vec![F32x8::ZERO; self.bases[0].node_count]),
        }
    }

    /// Recomputes the sums of the log Bayes factors over all columns' `effects`.
    pub fn pool_bayes_factors<'e>(&mut self, effects: impl Iterator<Item = &'e Effect> + Clone) {
        with_simd!(_simd => for (index, (_, total)) in self.groups.iter_mut().enumerate() {
            *total = ZERO_PER_HYPOTHESIS;
            for effect in effects.clone() {
                total.iter_mut().zip(effect.log_bayes_factors[index]).for_each(|(sum, term)| *sum += term);
            }
        });
    }

    pub fn get_layout<'p>(&self, positions: &'p [RowPositions]) -> TableLayout<'p> {
        let stride = self.bases[1].node_count;
        let (first, second) =
            (&positions[self.first], self.second.map(|second| &positions[second]));
        TableLayout { first, second, stride, entry_count: self.bases[0].node_count * stride }
    }

    /// The gradient and the curvature in each coefficient.
    #[inline(always)]
    fn project(&self, sums: &[Derivatives]) -> [Vec<F32x8>; 2] {
        let [first, second] = &self.bases;
        let mut out = [Vec::new(), Vec::new()];
        for (order, out) in out.iter_mut().enumerate() {
            let entries: Vec<F32x8> = sums.iter().map(|sum| sum[order]).collect();
            *out = second.project(
                &first.project(&entries, second.node_count, order == 1),
                1,
                order == 1,
            );
        }
        out
    }

    #[inline(always)]
    fn expand(&self, coefficients: &[F32x8]) -> Vec<F32x8> {
        self.bases[0].expand(&self.bases[1].expand(coefficients, 1), self.bases[1].node_count)
    }

    /// The table entries of one score column.
    pub fn compute_table(&self, effect: &Effect) -> Vec<F32x8> {
        effect.projected.clone().unwrap_or_else(|| self.expand(&effect.coefficients))
    }

    /// Adds the log Bayes factors of a term with zero coefficients, given the derivative `sums`, to
    /// `log_bayes_factors`.
    pub fn add_log_bayes_factors(
        &self,
        sums: &[Derivatives],
        log_bayes_factors: &mut PerHypothesis,
    ) {
        with_simd!(_simd => {
            let [scores, precisions] = self.project(sums);
            for (sum, term) in log_bayes_factors.iter_mut().zip(self.groups[0].0.compute_log_bayes_factors(&scores, &precisions)) {
                *sum += term;
            }
        });
    }

    /// Moves one score column towards its posterior mean, and returns the change of each table
    /// entry.
    pub fn take_newton_step(
        &self,
        effect: &mut Effect,
        sums: &[Derivatives],
        priors: &[PerHypothesis],
    ) -> Vec<F32x8> {
        let Some((monotonicity, previous)) = self.monotonicity.zip(effect.projected.take()) else {
            return self.update_coefficients(effect, sums, priors);
        };
        // The smoother is fitted to the isotonic regression of the Newton targets, so that its prior
        // adapts only to an effect that the constraint allows. Its result is projected again.
        let to_target = |(&value, &[gradient, curvature]): (&F32x8, &Derivatives)| {
            value + gradient / (curvature + MIN_WEIGHT)
        };
        let targets =
            monotonicity.project(previous.iter().zip(sums).map(to_target).collect(), sums);
        let mut table = self.expand(&effect.coefficients);
        let to_derivatives =
            |((&target, &value), &[_, curvature]): ((&F32x8, &F32x8), &Derivatives)| {
                [curvature * (target - value), curvature]
            };
        let moved: Vec<_> = targets.iter().zip(&table).zip(sums).map(to_derivatives).collect();
        let steps = self.update_coefficients(effect, &moved, priors);
        table.iter_mut().zip(steps).for_each(|(value, step)| *value += step);
        let projected = effect.projected.insert(monotonicity.project(table, sums));
        projected.iter().zip(previous).map(|(&new, old)| new - old).collect()
    }

    /// The unconstrained step of [`Self::take_newton_step`].
    fn update_coefficients(
        &self,
        effect: &mut Effect,
        sums: &[Derivatives],
        priors: &[PerHypothesis],
    ) -> Vec<F32x8> {
        with_simd!(_simd => {
            let [mut scores, precisions] = self.project(sums);
            let old = &effect.coefficients;
            for ((score, &precision), &old) in scores.iter_mut().zip(&precisions).zip(old) {
                *score += precision * old;
            }
            let mut variances = vec![F32x8::ZERO; old.len()];
            for ((group, total), previous) in self.groups.iter().zip(&mut effect.log_bayes_factors) {
                let (current, mut pooled) = (group.compute_log_bayes_factors(&scores, &precisions), *total);
                for ((pooled, previous), current) in pooled.iter_mut().zip(previous).zip(current) {
                    *pooled = *pooled - std::mem::replace(previous, current) + current;
                }
                let posterior = prior::compute_posterior(&priors[group.family as usize], &pooled).0;
                group.add_posterior_variances(&posterior, &precisions, &mut variances);
            }
            let mut change = scores;
            let (mut diagonal_curvature, mut posterior) = (F32x8::ZERO, F32x8::splat(f32::MIN_POSITIVE));
            for (((change, &old), &variance), &precision) in change.iter_mut().zip(old).zip(&variances).zip(&precisions) {
                *change = *change * variance - old;
                diagonal_curvature += *change * *change * precision;
                posterior += *change * *change / (variance + 1e-12);
            }
            let mut steps = self.expand(&change);
            let (mut actual_curvature, mut max_step) = (F32x8::ZERO, F32x8::splat(MAX_STEP));
            for (&step, sum) in steps.iter().zip(sums) {
                actual_curvature += step * step * sum[1];
                // The step limit does not apply to entries without rows.
                max_step = max_step.max(step.zip(sum[1], |step, curvature| if curvature > 0.0 { step.abs() } else { 0.0 }));
            }
            // The step assumes a diagonal Hessian; an exact line search on the quadratic model
            // corrects its length.
            let step_length = (posterior / (posterior + (actual_curvature - diagonal_curvature).max(F32x8::ZERO)))
                .min(F32x8::splat(MAX_STEP) / max_step);
            for step in &mut steps {
                *step = *step * step_length;
            }
            for (coefficient, &change) in effect.coefficients.iter_mut().zip(&change) {
                *coefficient += change * step_length;
            }
            steps
        })
    }
}
