//! Gauss-Seidel passes over the rows, which update all scores after each step.
//!
//! Computing a working set's block is worthwhile only if its variables move several times each.
//! With many classes, or a narrow kernel, they are weakly coupled and move once. Then it is faster
//! to pass over the rows and step on each variable with a large violation.

use pulp::Simd;

use super::descent::take_coordinate_step;
use super::solve::MAX_UNCENTRED_CHANGE;
use super::violation::mask_above;
use super::{Form, Solver, State};
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::{Buffer, Lanes, Real, STRIP, with_simd};

/// Above this row count, a step's own score update is slower than a working set's batched one.
const MAX_ROWS: usize = 8192;
/// Passes follow a working set whose variables took fewer steps than this, on average.
const MAX_STEPS_PER_VARIABLE: f64 = 1.5;
/// The steps per row that passes may take before a working set is tried again.
const STEPS_PER_ROW: u64 = 2;
/// A pass steps where the violation exceeds this fraction of the maximum. The second value is for
/// Lee-Lin-Wahba, whose variables are more strongly coupled.
const THRESHOLDS: [f64; 2] = [0.35, 0.55];
/// Passes stop when one steps on fewer than one row in this many, since scanning then dominates.
const MAX_ROWS_PER_STEP: u64 = 32;

impl<T: Real> Solver<'_, '_, T> {
    /// The steps that passes may take after a full working set, which took `steps` to produce the
    /// recorded changes.
    pub(super) fn compute_relaxation_budget(&self, steps: u64) -> u64 {
        let (gram, form) = (self.problem.gram, self.problem.form);
        let applies = gram.len() <= MAX_ROWS && !gram.uses_weight_vectors() && !form.has_equality();
        let count_moved = || form.count_moved_variables(&self.changes, self.problem.labels);
        let is_worthwhile =
            applies && (steps as f64) < MAX_STEPS_PER_VARIABLE * count_moved() as f64;
        if is_worthwhile { STEPS_PER_ROW * gram.len() as u64 } else { 0 }
    }

    /// Runs passes until few violations are near `violation` and above `floor`. Returns the step
    /// count, and whether it was high enough to continue with passes.
    pub(super) fn run_relaxation(
        &mut self,
        state: &mut State<T>,
        (violation, floor): (f64, f64),
        limit: u64,
        job: &Job,
    ) -> Result<(u64, bool)> {
        let fraction =
            THRESHOLDS[usize::from(matches!(self.problem.form, Form::LeeLinWahba { .. }))];
        let threshold = T::of(floor.max(fraction * violation));
        let (min_steps, mut steps) = (self.problem.gram.len() as u64 / MAX_ROWS_PER_STEP, 0);
        loop {
            let taken =
                with_simd!(simd => self.run_pass(simd, state, threshold, limit - steps, job))?;
            state.recentre(self.problem.form, &mut self.selector.base);
            steps += taken;
            if taken <= min_steps {
                return Ok((steps, steps > min_steps));
            }
        }
    }

    #[inline(always)]
    fn run_pass<S: Simd>(
        &mut self,
        simd: S,
        state: &mut State<T>,
        threshold: T,
        limit: u64,
        job: &Job,
    ) -> Result<u64> {
        let (problem, mut row_buffer) = (self.problem, Buffer::default());
        let (mut steps, mut uncentred) = (0, T::zero());
        for first in (0..state.stride()).step_by(STRIP) {
            job.check_cancelled()?;
            let violations = self.selector.read_strip_violations(simd, &problem, state, first);
            let mut violators = mask_above(&violations, threshold);
            let rows = (0..STRIP).filter(|lane| violators >> lane & 1 == 1);
            if rows.clone().any(|lane| !problem.gram.is_cached((first + lane) as u32)) {
                problem.gram.cache_rows(rows.map(|lane| (first + lane) as u32), false);
            }
            while violators != 0 && steps < limit {
                let lane = violators.trailing_zeros() as usize;
                violators &= violators - 1;
                let (row, column) = (first + lane, self.selector.tags.column(violations[lane]));
                if let Some(delta) = self.step_variable(state, row, column, threshold) {
                    self.apply_row_changes(simd, state, row, &mut row_buffer);
                    (steps, uncentred) = (steps + 1, uncentred + delta.abs() / state.upper[row]);
                }
            }
            if matches!(problem.form, Form::LeeLinWahba { .. })
                && uncentred > T::of(MAX_UNCENTRED_CHANGE)
            {
                state.recentre(problem.form, &mut self.selector.base);
                uncentred = T::zero();
            }
        }
        Ok(steps)
    }

    /// Steps on a variable and records the change, unless earlier steps have removed its violation.
    #[inline(always)]
    fn step_variable(
        &mut self,
        state: &mut State<T>,
        row: usize,
        column: u32,
        threshold: T,
    ) -> Option<T> {
        let (problem, index) = (self.problem, column as usize * state.stride() + row);
        let mut base = [T::zero()];
        problem.write_gradient_base(state, row, &mut base);
        let gradient = base[0] + T::of(problem.form.slope()) * state.scores[index];
        let curvature = problem.gram.diagonal(row) * T::of(problem.form.curvature());
        let old = state.x[index];
        let new =
            take_coordinate_step(old, gradient, curvature, [state.lower[row], state.upper[row]]);
        if gradient.abs() <= threshold || new == old {
            return None;
        }
        state.x[index] = new;
        problem.form.record_change(
            row as u32,
            column,
            problem.labels[row],
            new - old,
            &mut self.changes,
        );
        Some(new - old)
    }

    /// Applies the recorded changes, which all belong to `row`.
    #[inline(always)]
    fn apply_row_changes<S: Simd>(
        &mut self,
        simd: S,
        state: &mut State<T>,
        row: usize,
        row_buffer: &mut Buffer<T>,
    ) {
        let (gram, lanes) = (self.problem.gram, Lanes::<T, S>::COUNT);
        let values = gram.get_row(row as u32, row_buffer).as_chunks::<STRIP>().0;
        let constant = Lanes::splat(simd, gram.constant);
        for change in &self.changes {
            let delta = Lanes::splat(simd, change.delta);
            let scores = &mut state.scores[change.column as usize * gram.stride()..];
            for (scores, values) in scores.as_chunks_mut::<STRIP>().0.iter_mut().zip(values) {
                for offset in (0..STRIP / lanes).map(|vector| vector * lanes) {
                    let value = Lanes::load(simd, &values[offset..]) + constant;
                    value
                        .mul_add(delta, Lanes::load(simd, &scores[offset..]))
                        .store(&mut scores[offset..]);
                }
            }
        }
        self.changes.clear();
    }
}
