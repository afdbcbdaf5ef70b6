//! An SVM with one decision function and an exact bias: LIBSVM's five formulations.
//!
//! Each maximises its objective over signed variables with `|x_i| ≤ C w_i`, where `W = Σ w_i`:
//!
//! | formulation | objective, besides `−½ xᵀKx` | equalities |
//! |---|---|---|
//! | C-classification | `Σ │x_i│` | `Σ x = 0` |
//! | ν-classification | 0 | each class sums to `±ν C W / 2` |
//! | one-class | 0 | `Σ x = ν C W` |
//! | ε-regression | `Σ y_i x_i − ε │x_i│` | `Σ x = 0` |
//! | ν-regression | `Σ y_i x_i` | each sign sums to `±ν C W / 2` |
//!
//! The ν-classifier is divided by its margin, which makes it a C-classifier. The hard margin,
//! `C = ∞`, has no optimum unless the classes are separable. It is solved under a bound that only a
//! margin below the rounding error would reach, and the solution must then separate the rows. For
//! ε-regression, `C = ∞` likewise requires every row to be inside the tube.

use crate::error::{Error, Result, ensure};
use crate::kernel::{Gram, Kernel, Points};
use crate::parallel::Job;
use crate::simd::Real;
use crate::solver::{Dual, Form, Problem, Report, Solver, State, Status, Stopping};

/// The hard margin's bound on `α_i K(x, x)`. Scores are then still accurate to about 1e-5.
const HARD_MARGIN_BOUND: f64 = 1e11;
/// Above this bound the objective could overflow.
const MAX_BOUND: f64 = 1e100;

/// C may be infinite.
pub(super) fn check_cost(c: f64) -> Result<()> {
    ensure!(c > 0.0, Parameter, "C is {c}; choose a value above 0, or infinity for a hard margin");
    Ok(())
}

/// Rejects a linear hard margin on inseparable rows. Without HiGHS, the solve detects that instead.
#[cfg_attr(not(feature = "highs"), expect(unused_variables))]
pub(super) fn check_hard_margin(
    c: f64,
    kernel: Kernel,
    points: &Points<impl Real>,
    rows: impl Iterator<Item = (u32, u32)>,
    job: &Job,
) -> Result<()> {
    #[cfg(feature = "highs")]
    ensure!(
        c.is_finite()
            || kernel != Kernel::Linear
            || super::separation::may_be_separable(points, rows, job)?,
        Data,
        "no hyperplane separates the data, so there is no hard margin (C=inf); use a finite C"
    );
    Ok(())
}

/// One problem, which can be solved for any row weights.
#[derive(Clone, Copy)]
pub(super) struct BinaryProblem<'g, 'a, T> {
    pub gram: &'g Gram<'a, T>,
    pub form: Form,
    /// Label 1 is the positive class. Only a classifier reads the values.
    pub labels: &'g [u32],
    /// Empty, except for regression.
    pub targets: &'g [f64],
    pub c: f64,
    /// Read by the ν-classifier, ν-regression and the one-class SVM.
    pub nu: f64,
    pub stopping: Stopping,
    pub threaded: bool,
}

impl<T: Real> BinaryProblem<'_, '_, T> {
    pub fn create_state(&self) -> State<T> {
        let mut state = State::zeros(self.form, self.labels.len());
        if !self.targets.is_empty() {
            state.set_mean(self.targets.len(), |row, _| -self.targets[row]);
        }
        state
    }

    /// Moves `state` to the optimum. A row of weight 0 is held out, but still scored.
    pub fn solve(
        &self,
        state: &mut State<T>,
        weight: impl Fn(usize) -> f64,
        job: &Job,
    ) -> Result<Report> {
        let rows = 0..self.labels.len();
        let hard_bound = self.c.is_infinite().then(|| {
            let diagonal = rows.clone().map(|row| self.gram.diagonal(row).wide().abs());
            (HARD_MARGIN_BOUND / diagonal.fold(0.0, f64::max)).min(MAX_BOUND)
        });
        let bound = |row: usize| match weight(row) {
            0.0 => 0.0,
            weight => hard_bound.unwrap_or(self.c * weight),
        };
        if rows.clone().any(|row| bound(row) > MAX_BOUND) {
            return Err(Error::Overflow);
        }
        let problem = Problem { gram: self.gram, labels: self.labels, form: self.form };
        let threaded = || self.threaded;
        let mut solver = Solver::new(problem, &threaded);
        solver.set_bounds(state, bound, job)?;
        if let Some(total) = self.compute_total(bound) {
            solver.set_totals(state, total, job)?;
        } else if hard_bound.is_none() {
            solver.start_from_primal(state, self.stopping.tol, job)?;
        }
        let mut report = solver.solve(state, self.stopping, job)?;
        // A margin within the tolerance leaves even the signs of the decision values undetermined.
        let lacks_margin =
            self.form == Form::NuHinge && -state.norm_multiplier <= self.stopping.tol;
        if lacks_margin && report.status == Status::Converged {
            report.status = Status::Stalled;
        }
        let is_satisfied = |row: usize| {
            let mut variables = state.x.iter().skip(row).step_by(state.stride());
            let score = self.get_score(state, row);
            let is_feasible = match self.form {
                Form::Regression { epsilon } => score.abs() <= epsilon + 10.0 * self.stopping.tol,
                _ => (score > 0.0) == (self.labels[row] == 1),
            };
            is_feasible && variables.all(|x| x.wide().abs() < bound(row) / 2.0)
        };
        let action =
            if self.targets.is_empty() { "separates the data" } else { "fits y within epsilon" };
        ensure!(
            hard_bound.is_none() || rows.filter(|&row| bound(row) > 0.0).all(is_satisfied),
            Data,
            "no hard margin (C=inf) was found in {} steps: this kernel {action} barely or not at \
             all; use a finite C, or scale the columns",
            report.iterations
        );
        Ok(report)
    }

    /// The sum of magnitudes that each equality requires; `None` where the equality is `Σ x = 0`.
    fn compute_total(&self, bound: impl Fn(usize) -> f64) -> Option<f64> {
        let mut sums = [0.0; 2];
        for (row, &label) in self.labels.iter().enumerate() {
            sums[label as usize] += bound(row);
        }
        let total = self.nu * (sums[0] + sums[1]);
        match self.form {
            // A ν that is feasible for all rows may be slightly too large for a fold of them.
            Form::NuHinge => Some((total / 2.0).min(sums[0]).min(sums[1])),
            Form::NuRegression => Some(total / 2.0),
            Form::OneClass => Some(total),
            _ => None,
        }
    }

    /// The ratio of the solver's scores to the decision values.
    fn get_margin(&self, state: &State<T>) -> f64 {
        match self.form {
            Form::NuHinge => (-state.norm_multiplier).max(self.stopping.tol),
            _ => 1.0,
        }
    }

    /// The decision value of a training row; for regression, minus its target.
    pub fn get_score(&self, state: &State<T>, row: usize) -> f64 {
        let mut score = [0.0];
        state.write_decision_values(row, &mut score);
        score[0] / self.get_margin(state)
    }

    /// The decision function, with row `i` mapped to `map_row(i)`.
    pub fn extract_dual(&self, state: &State<T>, map_row: impl Fn(u32) -> u32) -> Dual<f64> {
        let mut dual = Dual::new(self.form, self.labels, state, 0.0).reindex_rows(map_row);
        dual.multiply(self.get_margin(state).recip());
        dual
    }
}
