//! Initialises the ν duals, whose equalities fix the sum of the variables of each sign.
//!
//! Zero is not feasible for them. Filling arbitrary variables, as LIBSVM does, costs a kernel row
//! for each, and two more for each that the solver has to exchange. Instead the sums grow over
//! several rounds. Each round fills the variables with the best gradients and updates the scores,
//! so most variables that are filled stay so.

use super::selection::Variable;
use super::{Solver, State};
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::Real;

impl<T: Real> Solver<'_, '_, T> {
    /// Moves `state` so that the magnitudes of the variables of each equality sum to `total`, or
    /// as near as their bounds allow.
    pub fn set_totals(&mut self, state: &mut State<T>, total: f64, job: &Job) -> Result<()> {
        let form = self.problem.form;
        let mut deficits =
            if form.equality_count() == 1 { vec![total] } else { vec![-total, total] };
        for &x in state.x.iter() {
            deficits[form.get_group(x)] -= x.wide();
        }
        while deficits.iter().any(|&deficit| deficit != 0.0) {
            self.selector.scan_violations(&self.problem, state);
            let (mut variables, set_size) = (Vec::new(), self.compute_initial_set_size());
            self.selector.select_variables(f64::INFINITY, set_size, &mut variables);
            let mut values: Vec<T> =
                variables.iter().map(|variable| state.x[variable.index(state.stride())]).collect();
            for (group, deficit) in deficits.iter_mut().enumerate() {
                *deficit = self.add_to_group(state, group, *deficit, &variables, &mut values);
            }
            self.record_values(state, &mut variables, &values);
            self.apply_changes(state, job)?;
        }
        Ok(())
    }

    /// Adds up to `deficit` to the `values` of the `variables` of `group`, best gradient first.
    /// Returns the remaining deficit, which is 0 if no variable can move.
    fn add_to_group(
        &self,
        state: &State<T>,
        group: usize,
        mut deficit: f64,
        variables: &[Variable],
        values: &mut [T],
    ) -> f64 {
        let (problem, direction) = (&self.problem, deficit.signum());
        // The cost, index and limit of each variable that can move.
        let mut candidates: Vec<(f64, usize, T)> = Vec::new();
        for (index, &variable) in variables.iter().enumerate() {
            let (lower, upper) = state.get_bounds(variable);
            let limit = if direction > 0.0 { upper } else { lower };
            if problem.form.get_group(upper) == group && values[index] != limit {
                let gradient = problem.get_gradient(state, &self.selector.base, variable);
                candidates.push((-direction * gradient.wide(), index, limit));
            }
        }
        if candidates.is_empty() {
            return 0.0;
        }
        candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, index, limit) in candidates {
            let headroom = limit.wide() - values[index].wide();
            if headroom.abs() > deficit.abs() {
                values[index] = T::of(values[index].wide() + deficit);
                return 0.0;
            }
            (values[index], deficit) = (limit, deficit - headroom);
        }
        deficit
    }
}
