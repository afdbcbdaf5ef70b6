//! Whether a hyperplane separates two classes: the feasibility of `s_i (w·x_i + b) ≥ 1`, by HiGHS.
//!
//! Constraint generation: the LP starts with a subset of the rows, and each round adds rows that
//! its solution misclassifies. This keeps each solve short, so the search can be cancelled.

use good_lp::{Expression, ProblemVariables, Solution, variable};

use crate::error::Result;
use crate::highs;
use crate::kernel::Points;
use crate::parallel::Job;
use crate::simd::Real;

const ROWS_PER_ROUND: usize = 200;

/// Returns false if no hyperplane separates `rows`, which are `(point index, label)` pairs, and
/// true if one does or HiGHS fails.
pub(super) fn may_be_separable(
    points: &Points<impl Real>,
    rows: impl Iterator<Item = (u32, u32)>,
    job: &Job,
) -> Result<bool> {
    let mut inactive: Vec<(usize, f64)> =
        rows.map(|(point, label)| (point as usize, f64::from(label) * 2.0 - 1.0)).collect();
    // HiGHS treats tiny coefficients as zero, so each column is divided by its largest magnitude.
    let mut column_scales = vec![f64::MIN_POSITIVE; points.weight_count()];
    for &(point, _) in &inactive {
        points
            .for_each_term(point, |j, value| column_scales[j] = column_scales[j].max(value.abs()));
    }
    let mut active: Vec<_> = inactive.drain(..inactive.len().min(ROWS_PER_ROUND)).collect();
    loop {
        job.check_cancelled()?;
        let mut variables = ProblemVariables::new();
        let (weights, bias) =
            (variables.add_vector(variable(), column_scales.len()), variables.add(variable()));
        let constraints = active.iter().map(|&(point, sign)| {
            let mut margin: Expression = sign * bias;
            points.for_each_term(point, |j, value| {
                margin.add_mul(sign * value / column_scales[j], weights[j])
            });
            margin.geq(1.0)
        });
        let Ok(outcome) = highs::solve(variables.minimise(0.0), constraints) else {
            return Ok(true);
        };
        let Some(solution) = outcome else { return Ok(false) };
        let is_misclassified = |&mut (point, sign): &mut (usize, f64)| {
            let mut score = solution.value(bias);
            points.for_each_term(point, |j, value| {
                score += value / column_scales[j] * solution.value(weights[j])
            });
            sign * score <= 0.0
        };
        let previous_count = active.len();
        active.extend(
            inactive.extract_if(.., is_misclassified).take(ROWS_PER_ROUND.max(previous_count / 2)),
        );
        if active.len() == previous_count {
            return Ok(true);
        }
    }
}
