//! Calibration: from the out-of-fold scores of any number of components to probabilities.

mod calibrator;
mod regression;
mod scores;
mod stacking;
#[cfg(test)]
mod tests;

pub(crate) use calibrator::{
    CalibrationParams, Calibrator, LabelledProbabilities, MAX_PARAMETER_MAGNITUDE, MIN_SHARPNESS,
    apply_probability_floor,
};
pub(crate) use regression::{Prior, Regression};
#[cfg(any(feature = "python", test))]
pub(crate) use scores::compute_soft_votes;
pub(crate) use scores::{ComponentScores, ScoreFeatures};
pub(crate) use stacking::{Stacking, StackingFit, StackingInput};
#[cfg(feature = "python")]
pub(crate) use {calibrator::MAX_LOGIT_RANGE, scores::MIN_VOTE_EXPONENT};
