//! Screens pairs of variables for interactions that remain in the residuals.

use super::basis::Basis;
use super::factor::Factor;
use super::prior::{self, PerHypothesis, ZERO_PER_HYPOTHESIS};
use super::rows::{Derivatives, RowPositions, scatter_derivatives};
use super::term::Term;
use crate::error::Result;
use crate::features::{Marginal, Part};
use crate::parallel::{self, Job};
use crate::simd::with_simd;

/// The indices of two variables.
type VariablePair = [usize; 2];

/// With one score column, all pairs among this many of the most important variables are candidates.
const TOP_VARIABLE_COUNT: f64 = 24.0;
/// A pair has at most one coefficient per this many rows, and its table at most this many entries.
const MIN_ROWS_PER_COEFFICIENT: usize = 4;
const MAX_TABLE_ENTRIES: usize = 1 << 15;
/// A pair uses this factor times `∛row_count` of each variable's smoothest functions.
const FUNCTION_COUNT_FACTOR: f64 = 0.75;
/// The minimum posterior probability of an effect for a pair to be added. Its prior still shrinks
/// it.
const MIN_INCLUSION_PROBABILITY: f32 = 0.3;

/// Two categories may have a low-rank interaction if they have at least this many combinations of
/// levels, and fewer than that many rows per combination or too large a table for a full term.
const MIN_FACTOR_COMBINATIONS: usize = 100;
const MAX_FACTOR_ROWS_PER_COMBINATION: usize = 64;
/// The model stores such an interaction as a table of at most this many values (16 MB).
const MAX_FACTOR_TABLE_VALUES: usize = 1 << 22;
/// With one score column, this many pairs of categories are tested for a factor.
const FACTOR_CANDIDATE_COUNT: usize = 48;
/// The test uses at most this many rows per level of the larger category.
const MAX_FACTOR_ROWS_PER_LEVEL: usize = 200;
/// A factor's log Bayes factor must exceed the logarithm of the number of tests by this.
const MIN_FACTOR_LOG_ODDS: f32 = 3.0;

pub(super) struct PairScreen<'s> {
    pub marginals: &'s [Marginal],
    pub bases: &'s [Basis],
    pub positions: &'s [RowPositions],
    /// Indexed by score column and row.
    pub derivatives: &'s [Vec<Derivatives>],
    /// The number of training rows, which come first.
    pub row_count: usize,
}

/// The indices of the variables, in descending order of `importance`.
fn sort_by_importance(importance: &[f64]) -> Vec<usize> {
    let mut variables: Vec<usize> = (0..importance.len()).collect();
    variables.sort_by(|&a, &b| importance[b].total_cmp(&importance[a]));
    variables
}

/// All pairs of `variables`, such that the pairs among any prefix come first.
fn iterate_pairs(variables: &[usize]) -> impl Iterator<Item = [usize; 2]> {
    let indexed = variables.iter().enumerate();
    indexed.flat_map(|(index, &b)| variables[..index].iter().map(move |&a| [a, b]))
}

/// The pairs of categories to test for a [`Factor`], given each variable's `importance`.
pub(super) fn list_factor_candidates(
    bases: &[Basis],
    importance: &[f64],
    row_count: usize,
    score_column_count: usize,
) -> Vec<[usize; 2]> {
    let mut categories = sort_by_importance(importance);
    categories.retain(|&v| bases[v].has_levels() && bases[v].function_count() > 2);
    let is_eligible = |&[a, b]: &[usize; 2]| {
        let combinations = bases[a].function_count() * bases[b].function_count();
        let entry_count = bases[a].node_count * bases[b].node_count;
        combinations >= MIN_FACTOR_COMBINATIONS
            && entry_count * score_column_count <= MAX_FACTOR_TABLE_VALUES
            && (combinations * MAX_FACTOR_ROWS_PER_COMBINATION > row_count
                || entry_count > MAX_TABLE_ENTRIES)
    };
    let count = FACTOR_CANDIDATE_COUNT.div_ceil(score_column_count.isqrt());
    iterate_pairs(&categories).filter(is_eligible).take(count).collect()
}

impl PairScreen<'_> {
    /// The candidate pairs, each in ascending order, given each variable's `importance`.
    pub fn list_candidates(&self, importance: &[f64], job: &Job) -> Result<Vec<[usize; 2]>> {
        let variables = sort_by_importance(importance);
        let top_count = (TOP_VARIABLE_COUNT / (self.derivatives.len() as f64).sqrt()) as usize;
        let mut pairs: Vec<_> =
            iterate_pairs(&variables[..top_count.min(variables.len())]).collect();
        if top_count < variables.len() {
            pairs.extend(self.find_strongest_products(&variables, top_count, job)?);
        }
        pairs.iter_mut().for_each(|pair| pair.sort_unstable());
        pairs.sort_unstable();
        // A pairwise term could reverse the direction of a monotonic main effect.
        pairs.retain(|pair| pair.iter().all(|&v| self.marginals[v].monotonic_sign == 0));
        pairs.retain(|&[a, b]| {
            let (a, b) = (&self.marginals[a].variable, &self.marginals[b].variable);
            a.column != b.column || a.part != Part::Value
        });
        Ok(pairs)
    }

    /// The terms of the `candidates` that are probable under `prior`, in descending order of Bayes
    /// factor.
    pub fn select_terms(
        &self,
        candidates: Vec<[usize; 2]>,
        prior: &PerHypothesis,
        job: &Job,
    ) -> Result<Vec<Term>> {
        let score_pair = |pair: [usize; 2]| {
            job.check_cancelled()?;
            let Some(term) = self.build_term(pair) else { return Ok(None) };
            let (layout, mut log_bayes_factors) =
                (term.get_layout(self.positions), ZERO_PER_HYPOTHESIS);
            for derivatives in self.derivatives {
                let mut sums = vec![Derivatives::default(); layout.entry_count];
                with_simd!(_simd => scatter_derivatives(layout, 0, &derivatives[..self.row_count], &mut sums));
                term.add_log_bayes_factors(&sums, &mut log_bayes_factors);
            }
            let (posterior, strength) = prior::compute_posterior(prior, &log_bayes_factors);
            let probability = prior::compute_inclusion_probability(&posterior).0[0];
            Ok((probability > MIN_INCLUSION_PROBABILITY).then_some((strength.0[0], term)))
        };
        let scored: Result<Vec<_>> = parallel::map(candidates, score_pair);
        let mut selected: Vec<_> = scored?.into_iter().flatten().collect();
        selected.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(selected.into_iter().map(|pair| pair.1).collect())
    }

    /// The term of a pair, with as many functions of its numeric variables as the rows determine.
    fn build_term(&self, [a, b]: [usize; 2]) -> Option<Term> {
        if self.bases[a].node_count * self.bases[b].node_count > MAX_TABLE_ENTRIES {
            return None;
        }
        let max_functions =
            (FUNCTION_COUNT_FACTOR * (self.row_count as f64).cbrt()).ceil() as usize;
        let bases = (1..=max_functions)
            .rev()
            .map(|count| [a, b].map(|variable| self.bases[variable].truncated(count)))
            .find(|[first, second]| {
                first.function_count() * second.function_count() * MIN_ROWS_PER_COEFFICIENT
                    <= self.row_count
            })?;
        Some(Term::pair((a, b), bases))
    }

    /// For each score column, the most significant new factor among `candidates`, if there is one.
    /// Also returns the candidates that have a significant factor in any column.
    pub fn select_factors(
        &self,
        candidates: &[[usize; 2]],
        job: &Job,
    ) -> Result<(Vec<Option<Factor>>, Vec<VariablePair>)> {
        let threshold =
            MIN_FACTOR_LOG_ODDS + ((candidates.len() * self.derivatives.len()) as f32).ln();
        let (mut best_factors, mut significant_pairs) = (Vec::new(), Vec::new());
        for derivatives in self.derivatives {
            let fitted: Result<Vec<_>> = parallel::map(candidates, |&pair| {
                job.check_cancelled()?;
                let node_counts = pair.map(|variable| self.bases[variable].node_count);
                let max_rows = MAX_FACTOR_ROWS_PER_LEVEL * node_counts[0].max(node_counts[1]);
                let derivatives = &derivatives[..self.row_count.min(max_rows)];
                Ok(Factor::fit_residuals(pair, node_counts, self.positions, derivatives))
            });
            let mut fitted = fitted?;
            fitted.retain(|(_, log_bayes_factor)| *log_bayes_factor > threshold);
            significant_pairs.extend(fitted.iter().map(|(factor, _)| factor.pair));
            best_factors
                .push(fitted.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|best| best.0));
        }
        significant_pairs.sort_unstable();
        significant_pairs.dedup();
        Ok((best_factors, significant_pairs))
    }
}
