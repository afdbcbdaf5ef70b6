//! Solves a `good_lp` problem with HiGHS: silently, on the calling thread, with its status checked.

use good_lp::solvers::highs::{HighsParallelType, HighsSolution, HighsSolverType};
use good_lp::variable::UnsolvedProblem;
use good_lp::{Constraint, ResolutionError, Solution, SolutionStatus, SolverModel};

use crate::error::{Error, Result, ensure};

/// The default of 1e-7 is too loose for objectives that weight a violation by 1e6.
const FEASIBILITY_TOLERANCE: f64 = 1e-9;
/// Far above what a solve needs. Unlike a time limit, it is deterministic.
const ITERATIONS_PER_CONSTRAINT: i32 = 1000;

/// The optimum, or `None` if the problem is infeasible.
///
/// The objective must be bounded, since HiGHS may report an unbounded problem as infeasible.
pub(crate) fn solve(
    problem: UnsolvedProblem,
    constraints: impl IntoIterator<Item = Constraint>,
) -> Result<Option<HighsSolution>> {
    let mut model = problem.using(good_lp::highs);
    let mut iteration_limit = ITERATIONS_PER_CONSTRAINT;
    for constraint in constraints {
        model.add_constraint(constraint);
        iteration_limit = iteration_limit.saturating_add(ITERATIONS_PER_CONSTRAINT);
    }
    // HiGHS keeps a scheduler for each calling thread. With one thread it starts no workers, so
    // there are none to race at shutdown or to be missing after a fork.
    let outcome = model
        .set_threads(1)
        .set_parallel(HighsParallelType::Off)
        .set_solver(HighsSolverType::Simplex)
        .set_option("primal_feasibility_tolerance", FEASIBILITY_TOLERANCE)
        .set_option("simplex_iteration_limit", iteration_limit)
        .solve();
    match outcome {
        Ok(solution) => {
            // good_lp returns `Ok` at a limit too.
            ensure!(
                matches!(solution.status(), SolutionStatus::Optimal),
                Lp,
                "HiGHS reached its limit of {iteration_limit} iterations; scale the input or use another solver"
            );
            Ok(Some(solution))
        }
        Err(ResolutionError::Infeasible) => Ok(None),
        Err(cause) => Err(Error::Lp(format!(
            "HiGHS found no optimum ({cause}); scale the input or use another solver"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use good_lp::{constraint, variable, variables};

    use super::*;

    #[test]
    fn distinguishes_optimal_infeasible_and_unbounded() {
        let maximise_x = |lower: f64, upper: f64| {
            let mut variables = variables!();
            let x = variables.add(variable().min(lower));
            let solution = solve(variables.maximise(x), [constraint!(x <= upper)]);
            solution.map(|solution| solution.map(|solution| solution.value(x)))
        };
        assert_eq!(maximise_x(0.0, 2.0).unwrap(), Some(2.0));
        assert_eq!(maximise_x(3.0, 2.0).unwrap(), None);
        assert!(matches!(maximise_x(0.0, f64::INFINITY), Err(Error::Lp(_))));
    }
}
