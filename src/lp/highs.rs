//! The program in standard form, for HiGHS: one slack variable `≥ max(d_mc, 0)` per constraint.

use good_lp::{Expression, ProblemVariables, Solution, variable};

use super::LinearProgram;
use crate::error::{Error, Result};

pub(super) fn solve(
    program: &LinearProgram,
    votes: &[u32],
    probabilities: &mut [f64],
) -> Result<()> {
    let LinearProgram { grid, eta, floor } = *program;
    let mut variables = ProblemVariables::new();
    let p = variables.add_vector(variable().min(floor), grid.ncols());
    let mut objective = Expression::with_capacity(grid.len());
    let mut constraints = vec![p.iter().sum::<Expression>().eq(1.0)];
    for (weights, &vote) in grid.outer_iter().zip(votes) {
        let vote = vote as usize;
        for class in (0..p.len()).filter(|&class| class != vote) {
            let difference = weights[class] * p[class] - weights[vote] * p[vote];
            let slack = variables.add(variable().min(0.0));
            objective.add_mul(1.0, &difference);
            objective.add_mul(eta - 1.0, slack);
            constraints.push(difference.leq(slack));
        }
    }
    let solution = crate::highs::solve(variables.minimise(objective), constraints)?;
    let solution = solution.ok_or_else(|| {
        Error::Lp("HiGHS found no feasible point; choose the simplex solver".into())
    })?;
    for (probability, &variable) in probabilities.iter_mut().zip(&p) {
        *probability = solution.value(variable);
    }
    Ok(())
}
