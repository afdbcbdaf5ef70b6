//! Monotonic constraints, which hold for every input.
//!
//! A constrained column enters the model only through one monotonic table of the additive model:
//! [`Dataset::codings`] hides it from everything else. So the constraint holds if the calibrated log
//! odds never fall with the additive model's logit, which also enters the SVMs' mean function.

use super::ByColumn;
use crate::calibration::Calibrator;
use crate::components::Ensemble;
use crate::data::Dataset;

use crate::error::{Error, Result, ensure};

/// A slope that is this far below 0, relative to the terms that cancel in it, is rounding error.
const SLOPE_TOLERANCE: f64 = 1e-12;

/// The validated sign of each column of `data`; empty if no column is constrained.
pub(crate) fn resolve_monotonic_signs(
    constraints: &ByColumn<i8>,
    data: &Dataset,
    class_count: usize,
) -> Result<Vec<i8>> {
    let (mut signs, names) = (vec![0; data.input_codings().len()], data.column_names());
    match constraints {
        ByColumn::Ordered(values) => {
            ensure!(
                values.len() == signs.len(),
                Parameter,
                "monotonic_cst must have {} entries, one per column of X; got {}",
                signs.len(),
                values.len()
            );
            signs.copy_from_slice(values);
        }
        ByColumn::Named(values) => {
            for (name, &sign) in values {
                let index = names
                    .iter()
                    .flatten()
                    .take(signs.len())
                    .position(|candidate| candidate == name);
                let message =
                    || format!("monotonic_cst names '{name}', which is not a column of X");
                signs[index.ok_or_else(|| Error::Parameter(message()))?] = sign;
            }
        }
    }
    for (index, &sign) in signs.iter().enumerate().filter(|entry| *entry.1 != 0) {
        let name = names.as_ref().map_or(index.to_string(), |names| format!("'{}'", names[index]));
        ensure!(
            matches!(sign, -1 | 1),
            Parameter,
            "monotonic_cst must be -1, 0 or 1; got {sign} for column {name}"
        );
        ensure!(
            data.find_ordering_column(index).is_some(),
            Parameter,
            "monotonic_cst requires numbers, dates, durations or an ordered categorical; column \
             {name} has no order"
        );
        ensure!(
            class_count == 2,
            Parameter,
            "monotonic_cst requires 2 classes; y has {class_count}"
        );
    }
    Ok(if signs.iter().any(|&sign| sign != 0) { signs } else { Vec::new() })
}

/// Rejects a calibrator under which the log odds can fall where the additive model's logit rises.
/// Only values that the user fixed in `smoothing` can cause that.
pub(crate) fn check_monotonic(ensemble: &Ensemble, calibrator: &Calibrator) -> Result<()> {
    let Some((index, _)) = ensemble.find_additive() else { return Ok(()) };
    let mean_slope = ensemble.svms().mean.map_or(0.0, |mean| mean.slope);
    let svms = calibrator.weights[calibrator.weights.len() - 1];
    // In a common shift of the SVMs' scores, the tail feature has a slope from 0 to 1, and the vote
    // feature from -1 to 0.
    let through_svms = mean_slope * (svms.score + svms.tail.min(0.0) - svms.vote.max(0.0));
    let min_slope = calibrator.weights[index].score + through_svms;
    ensure!(
        min_slope >= -SLOPE_TOLERANCE * through_svms.abs(),
        Parameter,
        "monotonic_cst requires the additive model's net weight not to be negative, but the values \
         in smoothing make it {min_slope}; use the smoothing_ of a constrained fit, or none"
    );
    Ok(())
}
