//! L-BFGS for a loss that is costly to measure, and whose curvature is nearly known.

use ndarray::Array1;

use crate::error::Result;

type Vector = Array1<f64>;

/// The most times that the loss is measured, with the first.
pub(super) const MAX_ROUNDS: usize = 12;
/// A step that promises less than this share of the loss is the last, and is taken unmeasured.
const MIN_GAIN: f64 = 3e-5;

/// Minimises the loss plus `½ Σ precisions · x²`. `measure` gives the loss and its gradient, which
/// at 0 are `start`. `solve` multiplies by an estimate of the inverse of the whole Hessian.
pub(super) fn minimise(
    start: (f64, Vector),
    precisions: &Vector,
    measure: impl Fn(&Vector) -> Result<(f64, Vector)>,
    solve: impl Fn(&Vector) -> Result<Vector>,
) -> Result<Vector> {
    let ((mut objective, mut gradient), mut here) = (start, Vector::zeros(precisions.len()));
    let (mut history, mut reach) = (Vec::new(), 1.0f64);
    for _ in 1..MAX_ROUNDS {
        let step = -reach * newton_step(&gradient, &history, &solve)?;
        let (promised, trial) = (-0.5 * gradient.dot(&step), &here + &step);
        if promised.is_nan() || promised <= MIN_GAIN * objective {
            return Ok(if promised > 0.0 && reach == 1.0 { trial } else { here });
        }
        let ((loss, slopes), pull) = (measure(&trial)?, precisions * &trial);
        let (reached, slopes) = (loss + 0.5 * pull.dot(&trial), slopes + pull);
        // A step that went too far still tells of the curvature.
        let change = &slopes - &gradient;
        if change.dot(&step) > 0.0 {
            history.push((step, change));
        }
        if reached < objective {
            (here, objective, gradient, reach) = (trial, reached, slopes, (2.0 * reach).min(1.0));
        } else {
            reach /= 2.0;
        }
    }
    Ok(here)
}

/// The two-loop recursion, over the steps and the changes of the gradient that they caused.
fn newton_step(
    gradient: &Vector,
    history: &[(Vector, Vector)],
    solve: &impl Fn(&Vector) -> Result<Vector>,
) -> Result<Vector> {
    let Some(((step, change), earlier)) = history.split_last() else { return solve(gradient) };
    let curvature = step.dot(change);
    let along = step.dot(gradient) / curvature;
    let rest = newton_step(&(gradient - along * change), earlier, solve)?;
    Ok((along - change.dot(&rest) / curvature) * step + rest)
}
