//! The stage that tests whether the model of the random folds also holds far from the training rows.
//!
//! If the rows form clusters, the same components are fitted on folds of clusters and scored with the
//! calibrator of the random folds. The rows are dependent if it is overconfident there, or if the
//! model loses much of its gain over the class priors.

use super::objective::{HeldOutRows, Score};
use super::subset::FoldedRows;
use super::tuning::{SvmSettings, Tuner};
use super::{CalibratedLogLoss, FitTask, Objective, Target};
use crate::calibration::{CalibrationParams, Calibrator};
use crate::data::table::Coding;
use crate::error::Result;
use crate::features::Marginal;
use crate::neighbors::NeighborMetric;
use crate::svm::KernelRowCache;
use crate::validation::{Clustering, find_clusters};

/// Recalibration on the folds of clusters must lower the loss by this fraction,
const MIN_MISCALIBRATION: f64 = 0.02;
/// or the model must lose this fraction of its gain over the class priors there.
const MIN_LOST_GAIN: f64 = 0.1;
/// Either must also exceed this much log likelihood, beyond one for each class.
const MIN_LOG_LIKELIHOOD: f64 = 8.0;

/// The clusters of the rows of `task`, if it has any. `importances` are by marginal.
pub(super) fn find_task_clusters(
    task: &FitTask,
    marginals: &[Marginal],
    importances: Option<&[f64]>,
) -> Result<Option<Clustering>> {
    let (x, sample, mut codings) = (task.data.x, &task.rows.weighted.sample, task.data.codings());
    let mut column_importances = vec![0.0; codings.len()];
    for (marginal, importance) in marginals.iter().zip(importances.unwrap_or_default()) {
        column_importances[marginal.variable.column] += importance;
    }
    // A new row has a new row number wherever its other values lie.
    for limit in task.time_limits.iter().filter(|limit| limit.coding == Coding::Number) {
        codings[limit.column] = Coding::LeftOut;
    }
    find_clusters(
        x,
        sample,
        NeighborMetric::fit(x, &sample.rows, &codings, &column_importances),
        task.job,
    )
}

/// Whether the model of `settings` and `calibrator` fails on `rows`, which have folds of clusters.
pub(super) fn test_dependence(
    tuner: &Tuner,
    settings: &SvmSettings,
    calibrator: &Calibrator,
    rows: &FoldedRows,
    cache: &mut KernelRowCache,
) -> Result<bool> {
    let Some(score) = &settings.score else { return Ok(false) };
    let test = DependenceTest { calibrator, random_fold_loss: score.sum_row_losses() };
    let tuner = Tuner { task: &FitTask { objective: &test, ..*tuner.task }, plan: tuner.plan };
    let score = tuner.score_grid(settings, settings.hyperparameters.rank, rows, cache)?;
    Ok(score.is_some_and(|score| score.gain > 0.0))
}

/// An objective that tests a fitted calibrator on other folds. The score's `gain` is positive if the
/// rows are dependent.
struct DependenceTest<'t> {
    calibrator: &'t Calibrator,
    /// The calibrator's loss on the random folds.
    random_fold_loss: f64,
}

impl Objective for DependenceTest<'_> {
    fn target(&self) -> Target {
        Target::CalibratedProbabilities
    }

    fn score(&self, rows: &HeldOutRows, _is_final: bool) -> Result<Score> {
        // The rows have their effective weights, to which these offsets refer.
        let offsets = self
            .calibrator
            .offsets
            .iter()
            .zip(rows.logit_shifts)
            .map(|(offset, shift)| offset - shift);
        let calibrator = Calibrator { offsets: offsets.collect(), ..self.calibrator.clone() };
        let probabilities: Vec<f64> = rows
            .batches
            .iter()
            .flat_map(|scores| calibrator.predict_probabilities(scores))
            .collect();
        let (class_count, total) = (calibrator.class_count(), rows.weights.iter().sum::<f64>());
        let (mut loss, mut priors) = (0.0, vec![0.0; class_count]);
        for ((probabilities, &label), weight) in
            probabilities.chunks_exact(class_count).zip(&rows.labels).zip(&rows.weights)
        {
            loss -= weight / total * probabilities[label as usize].ln();
            priors[label as usize] += weight / total;
        }
        let constant_loss: f64 =
            priors.iter().map(|prior: &f64| -prior * prior.max(f64::MIN_POSITIVE).ln()).sum();
        let mut score = CalibratedLogLoss(&CalibrationParams::default()).score(rows, false)?;
        let recalibrated_loss = score.sum_row_losses();
        let noise = (MIN_LOG_LIKELIHOOD + class_count as f64) / total;
        let miscalibration =
            loss - recalibrated_loss - noise.max(MIN_MISCALIBRATION * recalibrated_loss);
        let lost_gain = loss
            - self.random_fold_loss
            - noise.max(MIN_LOST_GAIN * (constant_loss - self.random_fold_loss));
        score.gain = miscalibration.max(lost_gain);
        Ok(score)
    }
}
