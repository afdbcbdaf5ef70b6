//! The outer loop and its stopping criteria.

use serde::{Deserialize, Serialize};

use super::block::{Scratch, WorkingSet};
use super::descent::{MAX_BLOCK_SIZE, build_index_tags};
use super::selection::{Selector, Variable};
use super::sweep::run_sweeps;
use super::{Form, Problem, State};
use crate::error::{Error, Result};
use crate::kernel::CoefficientChange;
use crate::parallel::Job;
use crate::simd::{Buffer, Real};

/// The limits of the initial working set size. A block entry costs more than a score update does,
/// so the size starts at a small fraction of the row count.
const INITIAL_SET_SIZE_LIMITS: [usize; 2] = [128, 512];
/// The size doubles, up to this limit, after every 32 rounds in which over half of the set was
/// free.
const MAX_SET_SIZE: usize = MAX_BLOCK_SIZE / 2;
/// Working sets solve a linear problem in about the time of one sweep per this many rows.
const ROWS_PER_SWEEP: u64 = 100;
/// Lee-Lin-Wahba's scores are centred after changes that sum to this many times the largest.
pub(super) const MAX_UNCENTRED_CHANGE: f64 = 64.0;
/// The smallest violation that can be resolved, at any `tol`.
const GRADIENT_RESOLUTION: f64 = 1e-12;

/// The reason why a solve stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// No projected gradient exceeds `tol`.
    Converged,
    /// `max_iter` steps were taken.
    IterationLimit,
    /// Rounding or ill conditioning prevented progress; scaling the columns or lowering C helps.
    Stalled,
}

/// The outcome of one solve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// Why it stopped.
    pub status: Status,
    /// The step count, which is 1 if the initial point is optimal.
    pub iterations: u64,
    /// The dual objective.
    pub objective: f64,
    /// The largest projected gradient.
    pub violation: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stopping {
    pub tol: f64,
    pub max_iter: Option<u64>,
}

impl Stopping {
    /// The step count at which a solve without `max_iter` counts as stalled.
    fn compute_stall_limit(&self, variable_count: usize) -> u64 {
        let digits = (-self.tol.log10()).clamp(2.0, 6.0);
        (digits
            * digits
            * (3e5 + 500.0 * variable_count.min(200_000) as f64 + 50.0 * variable_count as f64))
            as u64
    }
}

/// Solves one problem for any number of bounds and initial points.
pub(crate) struct Solver<'g, 'a, T> {
    pub(super) problem: Problem<'g, 'a, T>,
    /// Whether a round may use several threads; false while other solves occupy them.
    threaded: &'g dyn Fn() -> bool,
    pub(super) selector: Selector<T>,
    pub(super) changes: Vec<CoefficientChange<T>>,
    scratch: Scratch<T>,
    index_tags: Buffer<T>,
}

impl<'g, 'a, T: Real> Solver<'g, 'a, T> {
    pub fn new(problem: Problem<'g, 'a, T>, threaded: &'g dyn Fn() -> bool) -> Self {
        let selector = Selector::new(&problem);

        Self {
            problem,
            threaded,
            selector,
            changes: Vec::new(),
            scratch: Scratch::default(),
            index_tags: build_index_tags(MAX_SET_SIZE),
        }
    }

    /// The memory of a solver and two states, in bytes.
    pub fn estimate_bytes(row_count: usize, column_count: usize) -> usize {
        (row_count * (6 * column_count + 6) + (row_count * column_count).min(MAX_SET_SIZE).pow(2))
            * size_of::<T>()
    }

    /// Whether sweeps handle every round that has more violators than a working set holds.
    pub(super) fn always_sweeps(&self) -> bool {
        !self.problem.form.has_equality() && self.problem.gram.prefers_sweeps()
    }

    /// The number of variable visits that sweeps may make in a solve of at most `limit` steps.
    ///
    /// With an equality they may not converge, so they get about the time that working sets would
    /// take. They are disabled under two equalities, and under `max_iter`, which counts pair steps.
    fn compute_sweep_budget(&self, stopping: Stopping, limit: u64) -> u64 {
        let Problem { gram, form, .. } = self.problem;
        match self.always_sweeps() {
            true => u64::MAX,
            false
                if gram.prefers_sweeps()
                    && form.equality_count() == 1
                    && stopping.max_iter.is_none() =>
            {
                ((gram.len() as u64).pow(2) / ROWS_PER_SWEEP).min(limit / 2)
            }
            false => 0,
        }
    }

    /// How many of `changes` the next update applies.
    fn compute_batch_size(&self, changes: &[CoefficientChange<T>]) -> usize {
        let Problem { gram, form, .. } = self.problem;
        let max_count = changes.len().min(gram.max_changes_per_update());
        if !matches!(form, Form::LeeLinWahba { .. }) || gram.uses_weight_vectors() {
            return max_count;
        }
        // These changes cancel only after centring, and large partial sums lose precision.
        let max_delta =
            changes[..max_count].iter().fold(T::zero(), |max, c| max.max(c.delta.abs()));
        let mut budget = T::of(MAX_UNCENTRED_CHANGE) * max_delta;
        let fits = |change: &&CoefficientChange<T>| {
            budget -= change.delta.abs();
            budget >= T::zero()
        };
        changes[..max_count].iter().take_while(fits).count().max(1)
    }

    /// Applies the recorded changes to the scores.
    pub(super) fn apply_changes(&mut self, state: &mut State<T>, job: &Job) -> Result<()> {
        let mut pending = &self.changes[..];
        while !pending.is_empty() {
            job.check_cancelled()?;
            let changes;
            (changes, pending) = pending.split_at(self.compute_batch_size(pending));
            self.problem.gram.update_scores(changes, &mut state.scores, (self.threaded)());
            state.recentre(self.problem.form, &mut self.selector.base);
        }
        self.changes.clear();
        Ok(())
    }

    pub(super) fn compute_initial_set_size(&self) -> usize {
        let [min_size, max_size] = INITIAL_SET_SIZE_LIMITS;
        (self.problem.gram.len() / 12).clamp(min_size, max_size)
    }

    /// Moves `state` to the optimum within its bounds.
    pub fn solve(&mut self, state: &mut State<T>, stopping: Stopping, job: &Job) -> Result<Report> {
        let problem = self.problem;
        let (mut set_size, mut full_round_count) = (self.compute_initial_set_size(), 0);
        let limit =
            stopping.max_iter.unwrap_or_else(|| stopping.compute_stall_limit(state.x.len()));
        let mut set = WorkingSet::default();
        let (mut iterations, mut visits_left) = (0, self.compute_sweep_budget(stopping, limit));
        let mut relaxation_steps_left = 0u64;
        let (status, violation) = loop {
            let violation = self.selector.scan_violations(&problem, state);
            state.set_multipliers(self.selector.estimate_multipliers());
            let tol = stopping.tol * self.get_tolerance_scale(state);
            let floor = 0.9 * tol.max(GRADIENT_RESOLUTION);
            if !violation.is_finite() {
                return Err(Error::Overflow);
            } else if violation <= tol {
                break (Status::Converged, violation);
            } else if violation <= GRADIENT_RESOLUTION {
                break (Status::Stalled, violation);
            } else if iterations >= limit {
                break (
                    stopping.max_iter.map_or(Status::Stalled, |_| Status::IterationLimit),
                    violation,
                );
            }
            if relaxation_steps_left > 0 {
                let allowed = relaxation_steps_left.min(limit - iterations);
                let (steps, is_worthwhile) =
                    self.run_relaxation(state, (violation, floor), allowed, job)?;
                (iterations, relaxation_steps_left) = (
                    iterations + steps,
                    if is_worthwhile { relaxation_steps_left - steps } else { 0 },
                );
                continue;
            }
            let is_complete =
                self.selector.select_variables(violation, set_size, &mut set.variables);
            if set.variables.is_empty() {
                break (Status::Stalled, violation);
            }
            // A block is solved only loosely, since later changes to other variables move its
            // optimum.
            let target = |fraction: f64| floor.max(violation * fraction);
            let (equality, steps_left) = (problem.form.has_equality(), limit - iterations);
            let uses_sweeps = !is_complete && visits_left > 0;
            let (values, steps) = if uses_sweeps {
                self.selector.select_variables(violation, usize::MAX / 4, &mut set.variables);
                let (base, allowed) = (&self.selector.base, steps_left.min(visits_left));
                let swept =
                    run_sweeps(&problem, state, base, &set.variables, target(0.02), allowed, job)?;
                visits_left = visits_left.saturating_sub(swept.1 + problem.gram.len() as u64);
                swept
            } else {
                let mut block = set.build_block(
                    &problem,
                    state,
                    &self.selector.base,
                    &mut self.scratch,
                    (self.threaded)(),
                );
                let allowed = steps_left.min(100 * block.len.max(64) as u64);
                let target = T::of(target(if is_complete { 0.05 } else { 0.15 }));
                let steps = block.descend(&self.index_tags, target, allowed);
                (block.x.to_vec(), steps)
            };
            iterations += steps;
            self.record_values(state, &mut set.variables, &values);
            if self.changes.is_empty() && uses_sweeps && equality {
                visits_left = 0;
            } else if self.changes.is_empty() {
                break (Status::Stalled, violation);
            }
            // Free variables stay in the set: they are coupled to the next ones, and the rounds
            // would zigzag without them.
            let (retained, max_retained) = (&mut set.variables, set_size / 2);
            if retained.len() > max_retained {
                retained.rotate_left(iterations as usize % max_retained);
                retained.truncate(max_retained);
                full_round_count += 1;
                if full_round_count % 32 == 0 {
                    set_size = MAX_SET_SIZE.min(2 * set_size);
                }
            }
            relaxation_steps_left =
                if is_complete { 0 } else { self.compute_relaxation_budget(steps) };
            if relaxation_steps_left > 0 {
                set.variables.clear();
            }
            self.apply_changes(state, job)?;
        };
        self.build_report(state, status, iterations, violation, stopping.tol)
    }

    /// The ν-hinge's decision values are its scores divided by the margin. Above a margin of 1, the
    /// tolerance applies to them, since `f32` could not resolve it in the scores.
    fn get_tolerance_scale(&self, state: &State<T>) -> f64 {
        if self.problem.form == Form::NuHinge { (-state.norm_multiplier).max(1.0) } else { 1.0 }
    }

    /// Records the new `values` of `variables`, and retains the variables that moved and are free.
    pub(super) fn record_values(
        &mut self,
        state: &mut State<T>,
        variables: &mut Vec<Variable>,
        values: &[T],
    ) {
        let (problem, mut retained_count) = (self.problem, 0);
        for index in 0..variables.len() {
            let (variable, new) = (variables[index], values[index]);
            let (row, x) =
                (variable.row as usize, &mut state.x[variable.index(problem.gram.stride())]);
            if new == *x {
                continue;
            }
            problem.form.record_change(
                variable.row,
                variable.column,
                problem.labels[row],
                new - *x,
                &mut self.changes,
            );
            *x = new;
            variables[retained_count] = variable;
            let (lower, upper) = state.get_bounds(variable);
            retained_count += usize::from((lower < new) & (new < upper));
        }
        variables.truncate(retained_count);
    }

    /// The multiplier of each equality as the mean gradient of its free variables, if it has any.
    fn average_free_gradients(&self, state: &State<T>) -> [f64; 2] {
        let Problem { gram, form, .. } = self.problem;
        let (mut sums, mut counts) = ([0.0; 2], [0.0; 2]);
        for column in 0..form.variable_column_count() as u32 {
            for variable in (0..gram.len() as u32).map(|row| Variable { row, column }) {
                let (lower, upper) = state.get_bounds(variable);
                let x = state.x[variable.index(state.stride())];
                if lower < x && x < upper {
                    let group = form.get_group(x);
                    sums[group] +=
                        self.problem.get_gradient(state, &self.selector.base, variable).wide();
                    counts[group] += 1.0;
                }
            }
        }
        let midpoints = self.selector.estimate_multipliers();
        [0, form.equality_count() - 1].map(|group| {
            if counts[group] > 0.0 { sums[group] / counts[group] } else { midpoints[group] }
        })
    }

    fn build_report(
        &self,
        state: &mut State<T>,
        status: Status,
        iterations: u64,
        violation: f64,
        tol: f64,
    ) -> Result<Report> {
        let (problem, base) = (&self.problem, &self.selector.base[..]);
        let objective = problem.compute_objective(state, base);
        if !objective.is_finite() {
            return Err(Error::Overflow);
        }
        let mut max_term = T::zero();
        for x in state.x.chunks_exact(state.stride()) {
            for (row, x) in x[..problem.gram.len()].iter().enumerate() {
                let term = x.abs() * problem.gram.diagonal(row);
                max_term = if term > max_term { term } else { max_term };
            }
        }
        if problem.form.has_equality() {
            state.set_multipliers(self.average_free_gradients(state));
        }
        // Convergence cannot be verified if the rounding error of a score's term exceeds `tol`.
        let is_below_rounding = (max_term * T::epsilon()).wide() > 10.0 * tol;
        let status =
            if is_below_rounding && status == Status::Converged { Status::Stalled } else { status };
        Ok(Report { status, iterations: iterations.max(1), objective, violation })
    }
}
