//! The plan of the network's trial.

use super::SubsetPlan;
use super::thresholds::*;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::fit) struct NetworkPlan {
    pub trial_subset: SubsetPlan,
    /// There is no trial if its held-out rows are spread over more folds.
    pub max_trial_fold_count: usize,
    /// The step counts at which the trial is scored, in ascending order.
    pub checkpoints: Vec<usize>,
    /// The trial does not stop earlier, because an interaction without main effects is found late.
    pub min_step_count: usize,
}

impl NetworkPlan {
    pub(super) fn new(row_count: usize, min_fold_count: usize) -> Option<Self> {
        let count_steps =
            |(factor, exponent): (f64, f64)| factor * (row_count as f64).powf(exponent);
        let max_step_count = count_steps(MAX_NETWORK_STEPS_LAW).min(MAX_NETWORK_STEPS);
        let get_checkpoint = |index: i32| (max_step_count / CHECKPOINT_RATIO.powi(index)) as usize;
        (row_count >= MIN_NETWORK_ROWS).then(|| Self {
            trial_subset: SubsetPlan {
                row_count: None,
                held_out_row_count: Some(CALIBRATION_HELD_OUT_ROWS.min(row_count / 3)),
                min_fold_count,
            },
            max_trial_fold_count: MAX_NETWORK_TRIAL_FOLDS,
            checkpoints: (0..CHECKPOINT_COUNT).rev().map(get_checkpoint).collect(),
            min_step_count: count_steps(MIN_NETWORK_STEPS_LAW) as usize,
        })
    }
}
