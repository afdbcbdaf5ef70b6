//! Fits the additive model by backfitting: one Newton step per table and class in each sweep.
//!
//! Eight models are fitted at once, one per SIMD lane. Lane 0 uses all rows, and each other lane
//! uses the training rows of one fold. Each lane learns its own priors, so its held-out scores do
//! not depend on the held-out labels, and lane 0 does not depend on the folds.

use std::collections::BTreeSet;

use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::AdditiveModel;
use super::basis::Basis;
use super::factor::Factor;
use super::odds::ClassOdds;
use super::pairs::{PairScreen, list_factor_candidates};
use super::prior::{self, PRIOR_FAMILIES, PerHypothesis, PriorFamily};
use super::rows::{BinaryProblem, Derivatives, RowPositions, TableLayout};
use super::tables::{self, FittedTable, centre_logits};
use super::term::{Effect, Term};
use crate::data::{Features, create_rng};
use crate::error::Result;
use crate::features::Marginal;
use crate::parallel::{self, Job};
use crate::simd::{F32X8_LANES, F32x8};

/// The number of sweeps after terms are added, and at the end. More sweeps gave no measurable gain.
const SWEEPS_PER_STAGE: usize = 3;
const FINAL_SWEEPS: usize = 2;
/// Pairs are screened this many times, because a strong interaction can mask another.
const SCREENING_ROUNDS: usize = 2;
/// A screening round adds at most this factor times `∛row_count` pairs.
const PAIR_COUNT_FACTOR: f64 = 0.6;
/// With more classes there is one screening round and fewer pairs. Each class needs its own tables,
/// whereas the kernel is shared and was measured to find the same effects faster.
const MAX_FULLY_SCREENED_CLASSES: usize = 3;
/// The maximum number of rank-one factors in one score column.
const MAX_FACTORS: usize = 8;
/// The weight of the initial prior, in coefficient groups, in the empirical Bayes update.
const HYPERPRIOR_PSEUDOCOUNT: f32 = 4.0;

/// Two classes are updated concurrently for every this many classes. Concurrent updates of
/// competing classes overshoot, so few run at once, and each sweep shuffles the order.
const CLASSES_PER_CONCURRENT_PAIR: usize = 8;
/// With fewer classes, all of them compete, and they are updated sequentially.
const MIN_CONCURRENT_CLASSES: usize = 4;

/// The training data of the additive model.
pub(crate) struct AdditiveData<'o> {
    pub marginals: &'o [Marginal],

    /// The training rows, followed by any rows that are only scored.
    pub rows: &'o [(Features<'o>, &'o [usize])],
    pub labels: &'o [u32],
    /// The effective sample weight of each training row.
    pub weights: &'o [f64],
    /// Added to each class's logit once it is fitted.
    pub logit_offsets: &'o [f64],
}

pub(crate) struct AdditiveFit {
    pub model: AdditiveModel,
    /// For each variable, the variance of the logits that its tables explain.
    pub importance: Vec<f64>,
    /// The model's scores on all rows, indexed by row and score column.
    pub scores: Vec<f32>,
    /// The scores of each fold's model, in the same layout.
    pub fold_scores: Vec<Vec<f32>>,
}

/// The state of the eight models during fitting.
struct Backfit<'b, 'o> {
    data: &'b AdditiveData<'o>,
    positions: &'b [RowPositions],
    labels: &'b [u32],
    weights: Vec<F32x8>,
    terms: Vec<Term>,
    initial_priors: [PerHypothesis; PRIOR_FAMILIES.len()],
    priors: [PerHypothesis; PRIOR_FAMILIES.len()],
    /// One per class. Two classes have a single column, the log odds.
    columns: Vec<ScoreColumn>,
    random: Xoshiro256PlusPlus,
}

/// The parameters and logits of one score column.
#[derive(Default)]
struct ScoreColumn {
    intercept: F32x8,
    /// One for each term.
    effects: Vec<Effect>,
    factors: Vec<Factor>,
    logits: Vec<F32x8>,
}

impl AdditiveData<'_> {
    /// `fold_weights(fold)` returns the factor on each training row's weight in that fold.
    pub fn fit(
        &self,
        fold_count: usize,
        fold_weights: impl Fn(usize) -> Vec<f64>,
        job: &Job,
    ) -> Result<AdditiveFit> {
        let (bases, positions): (Vec<Basis>, Vec<RowPositions>) =
            parallel::map(self.marginals, |marginal| {
                let variable = &marginal.variable;
                let values = self.rows.iter().flat_map(|(x, rows)| {
                    rows.iter().map(|&row| x.get_value(row, variable.column))
                });
                (
                    Basis::new(marginal),
                    values.map(|value| variable.locate(value)).collect::<RowPositions>(),
                )
            });
        let mut labels = self.labels.to_vec();
        labels.resize(self.rows.iter().map(|part| part.1.len()).sum(), 0);
        let (mut fit, mut fold_scores) = (None, Vec::new());
        for first in (0..fold_count.max(1)).step_by(F32X8_LANES - 1) {
            let lane_count = (fold_count - first).min(F32X8_LANES - 1);
            let mut weights: Vec<F32x8> =
                self.weights.iter().map(|&w| F32x8::splat(w as f32)).collect();
            for lane in 1..=lane_count {
                weights
                    .iter_mut()
                    .zip(fold_weights(first + lane - 1))
                    .for_each(|(w, f)| w.0[lane] *= f as f32);
            }
            weights.resize(labels.len(), F32x8::ZERO);
            let mut backfit = Backfit::new(self, &bases, &positions, &labels, weights);
            backfit.fit_terms(&bases, job)?;
            fold_scores.extend((1..=lane_count).map(|lane| backfit.collect_scores(lane)));
            let fitted_tables = backfit.build_tables();
            let importance = tables::compute_importance(&fitted_tables, bases.len());
            let model =
                tables::build_model(self.marginals, fitted_tables, backfit.collect_intercepts());
            fit = Some((model, importance, backfit.collect_scores(0)));
        }
        let (model, importance, scores) = fit.expect("the loop runs at least once");
        Ok(AdditiveFit { model, importance, scores, fold_scores })
    }
}

impl<'b, 'o> Backfit<'b, 'o> {
    fn new(
        data: &'b AdditiveData<'o>,
        bases: &[Basis],
        positions: &'b [RowPositions],
        labels: &'b [u32],
        weights: Vec<F32x8>,
    ) -> Self {
        // A pseudocount of ½ per class keeps the logits finite in a fold that lacks a class.
        let mut totals = vec![F32x8::splat(0.5); data.logit_offsets.len()];
        labels.iter().zip(&weights).for_each(|(&label, &weight)| totals[label as usize] += weight);
        let intercepts: Vec<F32x8> = match totals[..] {
            [first, second] => vec![(second / first).ln()],
            _ => totals.iter().map(|&total| (total / totals[0]).ln()).collect(),
        };
        let column = |intercept| ScoreColumn {
            intercept,
            effects: Vec::new(),
            factors: Vec::new(),
            logits: vec![intercept; labels.len()],
        };
        let priors = PRIOR_FAMILIES.map(|family| prior::build_initial_prior(family, bases.len()));
        Self {
            terms: Vec::new(),
            columns: intercepts.into_iter().map(column).collect(),
            random: create_rng(0, "partners"),
            initial_priors: priors,
            priors,
            data,
            positions,
            labels,
            weights,
        }
    }

    fn fit_terms(&mut self, bases: &[Basis], job: &Job) -> Result<()> {
        let row_count = self.data.labels.len();
        let main_effects = bases
            .iter()
            .enumerate()
            .filter(|(index, _)| self.data.marginals[*index].has_main_effect);
        self.add_terms(
            main_effects
                .map(|(index, basis)| {
                    Term::main_effect(index, basis).with_constraint(&self.data.marginals[index])
                })
                .collect(),
            job,
        )?;
        self.add_factors(bases, job)?;
        let class_factor = (MAX_FULLY_SCREENED_CLASSES as f64 / self.columns.len() as f64).min(1.0);
        for _ in
            0..if self.columns.len() > MAX_FULLY_SCREENED_CLASSES { 1 } else { SCREENING_ROUNDS }
        {
            let derivatives = self.compute_derivatives();
            let screen = self.build_screen(bases, &derivatives);
            let mut candidates = screen.list_candidates(&self.compute_importance(), job)?;
            candidates
                .retain(|&[a, b]| !self.terms.iter().any(|t| (t.first, t.second) == (a, Some(b))));
            let mut selected =
                screen.select_terms(candidates, &self.priors[PriorFamily::Pair as usize], job)?;
            selected
                .truncate((class_factor * PAIR_COUNT_FACTOR * (row_count as f64).cbrt()) as usize);
            if selected.is_empty() {
                break;
            }
            self.add_terms(selected, job)?;
        }
        (0..FINAL_SWEEPS).try_for_each(|_| self.run_sweep(job))
    }

    fn build_screen<'s>(
        &'s self,
        bases: &'s [Basis],
        derivatives: &'s [Vec<Derivatives>],
    ) -> PairScreen<'s> {
        let (marginals, row_count) = (self.data.marginals, self.data.labels.len());
        PairScreen { marginals, bases, positions: self.positions, derivatives, row_count }
    }

    /// Adds low-rank interactions of categories, one factor per score column at a time, while any is
    /// significant.
    fn add_factors(&mut self, bases: &[Basis], job: &Job) -> Result<()> {
        let (importance, row_count) = (self.compute_importance(), self.data.labels.len());
        let mut candidates =
            list_factor_candidates(bases, &importance, row_count, self.columns.len());
        for _ in 0..MAX_FACTORS {
            if candidates.is_empty() {
                break;
            }
            let derivatives = self.compute_derivatives();
            let factors;
            (factors, candidates) =
                self.build_screen(bases, &derivatives).select_factors(&candidates, job)?;
            if !candidates.is_empty() {
                self.columns
                    .iter_mut()
                    .zip(factors)
                    .for_each(|(column, factor)| column.factors.extend(factor));
                (0..SWEEPS_PER_STAGE).try_for_each(|_| self.run_sweep(job))?;
            }
        }
        Ok(())
    }

    /// Adds `terms` and refits.
    fn add_terms(&mut self, terms: Vec<Term>, job: &Job) -> Result<()> {
        for column in &mut self.columns {
            column.effects.extend(terms.iter().map(Term::create_zero_effect));
        }
        self.terms.extend(terms);
        (0..SWEEPS_PER_STAGE).try_for_each(|_| self.run_sweep(job))
    }

    fn compute_class_odds(&self) -> ClassOdds {
        ClassOdds::new(self.columns.iter().map(|column| &column.logits[..]).collect())
    }

    /// The one-versus-rest problem of score column `index` at `log_odds`.
    fn build_binary_problem(&self, index: usize, log_odds: Vec<F32x8>) -> BinaryProblem<'_> {
        let class = if self.columns.len() == 1 { 1 } else { index as u32 };
        BinaryProblem { class, labels: self.labels, weights: &self.weights, logits: log_odds }
    }

    fn compute_derivatives(&self) -> Vec<Vec<Derivatives>> {
        let (class_odds, all) = (self.compute_class_odds(), Vec::from_iter(0..self.columns.len()));
        parallel::map(
            class_odds.sum_competing_odds(&all).into_iter().enumerate(),
            |(index, competing_odds)| {
                self.build_binary_problem(
                    index,
                    class_odds.compute_log_odds(&self.columns[index].logits, &competing_odds),
                )
                .compute_derivatives()
            },
        )
    }

    fn run_sweep(&mut self, job: &Job) -> Result<()> {
        let (mut class_odds, mut order) =
            (self.compute_class_odds(), Vec::from_iter(0..self.columns.len()));
        let mut concurrent_count = 1;
        if order.len() >= MIN_CONCURRENT_CLASSES {
            concurrent_count = 2 * (order.len() / CLASSES_PER_CONCURRENT_PAIR).max(1);
            order.shuffle(&mut self.random);
        }
        for round in order.chunks(concurrent_count) {
            let take_column = |&index: &usize| (index, std::mem::take(&mut self.columns[index]));
            let tasks: Vec<_> =
                round.iter().map(take_column).zip(class_odds.sum_competing_odds(round)).collect();
            let updated: Result<Vec<_>> =
                parallel::map(tasks, |((index, mut column), competing_odds)| {
                    let problem = self.build_binary_problem(
                        index,
                        class_odds.compute_log_odds(&column.logits, &competing_odds),
                    );
                    self.update_column(&mut column, problem, job)?;
                    Ok((class_odds.compute_odds(&column.logits), column))
                });
            for (&index, updated) in round.iter().zip(updated?) {
                (class_odds.odds[index], self.columns[index]) = updated;
            }
            for (index, term) in self.terms.iter_mut().enumerate() {
                term.pool_bayes_factors(self.columns.iter().map(|column| &column.effects[index]));
            }
        }
        self.update_priors();
        Ok(())
    }

    /// Takes a Newton step in the intercept of `column`, and then in each of its effects and factors.
    fn update_column(
        &self,
        column: &mut ScoreColumn,
        mut problem: BinaryProblem,
        job: &Job,
    ) -> Result<()> {
        let constant_positions =
            RowPositions { nodes: vec![0; self.labels.len()], fractions: Vec::new() };
        let constant =
            TableLayout { first: &constant_positions, second: None, stride: 1, entry_count: 1 };
        let before = problem.logits.clone();
        let [gradient, curvature]: Derivatives =
            problem.step_and_accumulate(None, Some(constant))[0];
        let shift = gradient / (curvature + gradient.map(f32::abs) + 1e-3);
        let mut pending = (constant, vec![shift]);
        for (term, effect) in self.terms.iter().zip(&mut column.effects) {
            job.check_cancelled()?;
            let layout = term.get_layout(self.positions);
            let sums = problem.step_and_accumulate(Some((pending.0, &pending.1)), Some(layout));
            pending = (layout, term.take_newton_step(effect, &sums, &self.priors));
        }
        problem.step_and_accumulate(Some((pending.0, &pending.1)), None);
        for factor in &mut column.factors {
            job.check_cancelled()?;
            factor.take_newton_step(
                self.positions,
                problem.compute_derivatives(),
                &mut problem.logits,
            );
        }
        for ((logit, after), before) in column.logits.iter_mut().zip(problem.logits).zip(before) {
            *logit += after - before;
        }
        column.intercept += shift;
        Ok(())
    }

    /// One EM step on the priors. The prior of the pairs is fixed, because they were selected by
    /// their Bayes factors.
    fn update_priors(&mut self) {
        for family in [PriorFamily::Trend, PriorFamily::Curve, PriorFamily::Levels] {
            let mut count = HYPERPRIOR_PSEUDOCOUNT;
            let mut sums =
                self.initial_priors[family as usize].map(|probability| probability * count);
            let groups = self.terms.iter().flat_map(|term| &term.groups);
            for (_, log_bayes_factors) in groups.filter(|(group, _)| group.family == family) {
                let posterior =
                    prior::compute_posterior(&self.priors[family as usize], log_bayes_factors).0;
                sums.iter_mut().zip(posterior).for_each(|(sum, probability)| *sum += probability);
                count += 1.0;
            }
            self.priors[family as usize] = sums.map(|sum| sum / count);
        }
    }

    fn get_logit_offset(&self, column: usize) -> f64 {
        match *self.data.logit_offsets {
            [first, second] => second - first,
            ref logit_offsets => logit_offsets[column],
        }
    }

    fn collect_scores(&self, lane: usize) -> Vec<f32> {
        let mut row = vec![0.0; self.columns.len()];
        let mut scores = Vec::with_capacity(self.labels.len() * row.len());
        for index in 0..self.labels.len() {
            for (column, logit) in row.iter_mut().enumerate() {
                *logit = f64::from(self.columns[column].logits[index].0[lane])
                    + self.get_logit_offset(column);
            }
            centre_logits(&mut row);
            scores.extend(row.iter().map(|&score| score as f32));
        }
        scores
    }

    fn collect_intercepts(&self) -> Vec<f64> {
        let columns = self.columns.iter().enumerate();
        columns
            .map(|(index, column)| f64::from(column.intercept.0[0]) + self.get_logit_offset(index))
            .collect()
    }

    /// The tables of lane 0: one per term, and one per pair that has factors.
    fn build_tables(&self) -> Vec<FittedTable> {
        let (marginals, column_count) = (self.data.marginals, self.columns.len());
        let mut tables = Vec::new();
        for (index, term) in self.terms.iter().enumerate() {
            let mut logits = vec![0.0; term.get_layout(self.positions).entry_count * column_count];
            for (offset, column) in self.columns.iter().enumerate() {
                let out = logits[offset..].iter_mut().step_by(column_count);
                let entries = term.compute_table(&column.effects[index]);
                out.zip(entries).for_each(|(out, entry)| *out = entry.0[0].into());
            }
            tables.push(FittedTable::new(
                marginals,
                (term.first, term.second),
                column_count,
                logits,
            ));
        }
        let factors = self.columns.iter().flat_map(|column| &column.factors);
        for pair in factors.map(|factor| factor.pair).collect::<BTreeSet<_>>() {
            let [line_count, stride] =
                pair.map(|variable| marginals[variable].variable.table_len());
            let mut logits = vec![0.0; line_count * stride * column_count];
            for (offset, column) in self.columns.iter().enumerate() {
                for factor in column.factors.iter().filter(|factor| factor.pair == pair) {
                    for (entry, out) in
                        logits[offset..].iter_mut().step_by(column_count).enumerate()
                    {
                        *out += f64::from(factor.evaluate(entry / stride, entry % stride).0[0]);
                    }
                }
            }
            tables.push(FittedTable::new(
                marginals,
                (pair[0], Some(pair[1])),
                column_count,
                logits,
            ));
        }
        tables
    }

    fn compute_importance(&self) -> Vec<f64> {
        tables::compute_importance(&self.build_tables(), self.positions.len())
    }
}
