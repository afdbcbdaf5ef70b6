//! The search for the rank of the kernel's Nyström approximation.

use super::objective::Score;
use super::plan::RankPlan;
use crate::error::Result;

/// A higher rank must lower the loss by this fraction.
const MIN_GAIN: f64 = 0.003;
/// The rank also grows while the SVMs' gain is below this fraction of their gain in the search,
/// less `GAIN_TOLERANCE`. The two gains are of different rows, so only a large shortfall counts.
const MIN_RECOVERED_GAIN: f64 = 0.7;
const GAIN_TOLERANCE: f64 = 3.0 * MIN_GAIN;

/// A rank, with its score if that was computed.
#[derive(Default)]
pub(super) struct RankChoice {
    /// None for the exact kernel.
    pub rank: Option<usize>,
    pub score: Option<Score>,
}

/// Raises the rank while that lowers the loss, or while the SVMs gain clearly less than
/// `search_gain`, their gain with the exact kernel on fewer rows.
pub(super) fn search_rank(
    plan: &RankPlan,
    search_gain: f64,
    mut score_rank: impl FnMut(usize) -> Result<Option<Score>>,
) -> Result<RankChoice> {
    let mut previous = RankChoice::default();
    for &rank in &plan.ranks {
        let Some(score) = score_rank(rank)? else {
            return Ok(RankChoice { rank: Some(rank), score: None });
        };
        if plan.exact_kernel_gain.is_some_and(|gain| score.gain >= gain) {
            return Ok(RankChoice::default());
        }
        let improves_on = |lower: &Score| score.objective < (1.0 - MIN_GAIN) * lower.objective;
        let is_worthwhile = match &previous.score {
            Some(lower) => improves_on(lower) && lower.is_significantly_above(&score),
            None => plan.ranks.len() > 1 || plan.exact_kernel_gain.is_none(),
        };
        let is_underfitted = score.gain < MIN_RECOVERED_GAIN * search_gain - GAIN_TOLERANCE;
        let keeps_previous = previous.score.as_ref().is_some_and(|lower| !improves_on(lower));
        let current = RankChoice { rank: Some(rank), score: Some(score) };
        if !is_worthwhile && !is_underfitted {
            return Ok(if keeps_previous { previous } else { current });
        }
        previous = current;
    }
    Ok(if plan.ends_with_exact_kernel { RankChoice::default() } else { previous })
}
