//! The strength of column interactions, which the additive model cannot represent.
//!
//! Let two rows `a` and `b` swap a random half of their values, to give `a′` and `b′`. Then `f(a) +
//! f(b) − f(a′) − f(b′)` is 0 if `f` is additive. Half of its mean square is the variance of the
//! pairwise interactions.

use ndarray::{ArrayView1, Axis, s};

use super::super::view::{ModelOutputs, ModelView};
use crate::components::variance::constants::{
    ADDITIVE_FACTOR, FACTOR_PER_COLUMN, HALF_SATURATION_FRACTION, MAX_EFFECTIVE_COLUMNS,
};
use crate::data::{Features, OwnedRows};
use crate::error::Result;

const MAX_ROW_PAIRS: usize = 128;

/// The factor on the variance of the kernel's residual, in a model with an additive component.
///
/// Without interactions, the kernel only duplicates the additive model. If the fit found some, it
/// probably missed others, increasingly so with the effective column count. `scores` belong to
/// `rows`.
pub(super) fn estimate_residual_factor(
    model: ModelView,
    x: Features,
    rows: &[usize],
    scores: &ModelOutputs,
    importances: &[f32],
) -> Result<f64> {
    let pair_count = MAX_ROW_PAIRS.min(rows.len() / 2);
    let (a, b, indices) =
        (&rows[..pair_count], &rows[pair_count..2 * pair_count], Vec::from_iter(0..pair_count));
    let logits = &scores.logits;
    let mut contrasts =
        &logits.slice(s![..pair_count, ..]) + &logits.slice(s![pair_count..2 * pair_count, ..]);
    for (first, second) in [(a, b), (b, a)] {
        let parents: Vec<_> = first.iter().zip(second).map(|(&i, &j)| [i, j]).collect();
        let crossed = OwnedRows::from_uniform_crossover(x, &parents, 0);
        contrasts -= &model.score_batch(crossed.view(), &indices)?.logits;
    }
    let interaction = contrasts.pow2().sum() / (2 * pair_count) as f64;
    let half_saturation = HALF_SATURATION_FRACTION * logits.var_axis(Axis(0), 0.0).sum();
    // The effective column count: the participation ratio of the importances.
    let importances = ArrayView1::from(importances).mapv(f64::from);
    let effective_columns =
        importances.sum().powi(2) / (importances.pow2().sum() + f64::MIN_POSITIVE);
    let saturation = interaction / (interaction + half_saturation + f64::MIN_POSITIVE);
    Ok(ADDITIVE_FACTOR
        + FACTOR_PER_COLUMN * effective_columns.min(MAX_EFFECTIVE_COLUMNS) * saturation)
}
