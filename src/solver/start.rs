//! Initialisation: a warm start under new bounds, or given values.

use super::selection::Variable;
use super::{Problem, Solver, State};
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::{Real, with_simd};

/// A variable at its bound moves with the bound if that grows by less than this factor. After a
/// larger change, too many variables would overshoot.
const MAX_TRACKED_BOUND_GROWTH: f64 = 2.0;
/// Above this violation after a change of bounds, sweeps converge faster from zero.
const COLD_START_VIOLATION: f64 = 30.0;

impl<T: Real> Solver<'_, '_, T> {
    /// Sets each row's bound on the magnitude of its variables, and projects the previous solution
    /// onto the new constraints.
    pub fn set_bounds(
        &mut self,
        state: &mut State<T>,
        bound: impl Fn(usize) -> f64,
        job: &Job,
    ) -> Result<()> {
        let (Problem { form, labels, .. }, stride) = (self.problem, state.stride());
        // For each bound, the magnitude from which its variables move with it.
        let mut tracking_thresholds = vec![T::infinity(); state.lower.len()];
        for column in 0..state.lower.len() / stride {
            for (row, &label) in labels.iter().enumerate() {
                let index = column * stride + row;
                let (bound, old) = (T::of(bound(row)), state.upper[index] - state.lower[index]);
                if bound < old * T::of(MAX_TRACKED_BOUND_GROWTH) {
                    tracking_thresholds[index] = old;
                }
                let is_negative = form.get_sign(label, column) < 0.0;
                (state.lower[index], state.upper[index]) =
                    if is_negative { (-bound, T::zero()) } else { (T::zero(), bound) };
            }
        }
        let mut x = state.x.to_vec();
        with_simd!(_simd => for x in x.chunks_exact_mut(tracking_thresholds.len()) {
            for (x, &magnitude) in x.iter_mut().zip(&tracking_thresholds) {
                *x = if x.abs() >= magnitude { T::infinity().copysign(*x) } else { *x };
            }
        });
        self.move_to(state, x, job)?;
        if self.always_sweeps()
            && self.selector.scan_violations(&self.problem, state) > COLD_START_VIOLATION
        {
            state.clear();
        }
        Ok(())
    }

    /// Sets the magnitude of each variable to `magnitude(row, column)`, projected onto the
    /// constraints.
    pub fn set_magnitudes(
        &mut self,
        state: &mut State<T>,
        magnitude: impl Fn(usize, usize) -> f64,
        job: &Job,
    ) -> Result<()> {
        let (stride, form) = (state.stride(), self.problem.form);
        let mut x = vec![T::zero(); state.x.len()];
        for (column, x) in x.chunks_exact_mut(stride).enumerate() {
            for (row, &label) in self.problem.labels.iter().enumerate() {
                if !form.is_multiclass() || label as usize != column {
                    let magnitude = T::of(magnitude(row, column).max(0.0));
                    let variable = Variable { row: row as u32, column: column as u32 };
                    let (lower, upper) = state.get_bounds(variable);
                    x[row] = magnitude.min(upper) + (-magnitude).max(lower);
                }
            }
        }
        self.move_to(state, x, job)
    }

    /// The dual objective of `state`.
    pub fn compute_objective(&mut self, state: &State<T>) -> f64 {
        self.problem.write_gradient_base(state, 0, &mut self.selector.base);
        self.problem.compute_objective(state, &self.selector.base)
    }

    /// Moves `state` to `x`, projected onto the constraints.
    fn move_to(&mut self, state: &mut State<T>, mut x: Vec<T>, job: &Job) -> Result<()> {
        with_simd!(_simd => for x in x.chunks_exact_mut(state.lower.len()) {
            for ((x, &lower), &upper) in x.iter_mut().zip(&state.lower[..]).zip(&state.upper[..]) {
                *x = x.max(lower).min(upper);
            }
        });
        if self.problem.form.has_zero_sum() {
            self.restore_equality(state, &mut x);
        }
        let (stride, old) = (state.stride(), &mut state.x[..]);
        let Problem { form, labels, .. } = self.problem;
        let mut moved = vec![(0, T::zero()); form.variable_column_count()];
        for (row, &label) in labels.iter().enumerate() {
            // Branch-free compaction, since a branch on which variables move would be mispredicted.
            let mut count = 0;
            for column in 0..form.variable_column_count() {
                moved[count] =
                    (column as u32, x[column * stride + row] - old[column * stride + row]);
                count += usize::from(moved[count].1 != T::zero());
            }
            for &(column, delta) in &moved[..count] {
                form.record_change(row as u32, column, label, delta, &mut self.changes);
            }
        }
        old.copy_from_slice(&x);
        self.apply_changes(state, job)
    }

    /// Restores `Σ x = 0` by moving the variables that a shift of the bias would affect first.
    fn restore_equality(&self, state: &State<T>, x: &mut [T]) {
        let excess = x.iter().map(|x| x.wide()).sum::<f64>();
        let limits = if excess > 0.0 { &state.lower } else { &state.upper };
        let Problem { form, labels, .. } = self.problem;
        // The sort key is the gradient, up to a constant.
        let mut movable: Vec<(f64, usize)> = Vec::new();
        for column in 0..form.variable_column_count() {
            for (row, &label) in labels.iter().enumerate() {
                let index = column * state.stride() + row;
                if x[index] != limits[index] {
                    let linear_term = (form.get_sign(label, column) + 1.0) * form.margin();
                    movable
                        .push((excess.signum() * (linear_term - state.scores[row].wide()), index));
                }
            }
        }
        movable.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut remaining = excess.abs();
        for (_, index) in movable {
            let headroom = (x[index] - limits[index]).wide().abs();
            if headroom > remaining {
                let shifted = x[index] - T::of(remaining.copysign(excess));
                x[index] = shifted.max(state.lower[index]).min(state.upper[index]);
                return;
            }
            (x[index], remaining) = (limits[index], remaining - headroom);
        }
    }
}
