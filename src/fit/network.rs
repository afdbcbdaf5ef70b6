//! The stage that decides whether the model gets a network, and for how many steps it trains.
//!
//! It follows the search, because a network that has seen all rows would hide the differences
//! between SVMs that have seen a subsample. There are two tests. In a trial on the first folds, the
//! network must improve on the other logit components. Then it must improve on those and the SVMs
//! together, when the calibrator is fitted. Only then is it trained on all rows.

use faer::Mat;

use super::objective::{HeldOutRows, Score};
use super::plan::{FinalPlan, NetworkPlan};
use super::subset::FoldedRows;
use super::tuning::{SvmSettings, Tuner};
use super::{FitTask, Objective, Target};
use crate::calibration::{Calibrator, Prior, Regression, StackingInput};
use crate::components::network::{FoldNetworks, can_embed};
use crate::components::{LogitComponentKind, LogitTrainingData};
use crate::error::Result;
use crate::features::Marginal;
use crate::svm::KernelRowCache;

/// A checkpoint is the new best if it lowers the loss by this fraction.
const MIN_CHECKPOINT_GAIN: f64 = 0.002;
/// The trial stops early after this many checkpoints in a row that are not the best.
const MAX_STALLED_CHECKPOINTS: usize = 2;
/// The trial is passed with this fraction of the loss, and this much log likelihood.
const MIN_TRIAL_GAIN: f64 = 0.005;
const MIN_TRIAL_LOG_LIKELIHOOD: f64 = 3.0;
/// The network stays if it removes this fraction of the loss of all other components.
const MIN_FINAL_GAIN: f64 = 0.003;
/// With this gain in the trial, the network takes part in the choice of the rank. A weaker one
/// would hide the gain of the low ranks, and with it the larger gain of the exact kernel.
const MIN_DOMINANT_GAIN: f64 = 0.15;
/// The trial's loss is that of at most this many rows times classes.
const MAX_TRIAL_SCORES: usize = 60_000;
/// The prior precision of a slope in the trial's blend, which keeps it finite on separable rows.
const BLEND_PRECISION: f64 = 2.0;

/// The result of a trial that the network passed.
struct Trial {
    step_count: usize,
    /// The fraction of the other logit components' loss that the network removes.
    gain: f64,
    /// By fold and held-out row.
    logits: Vec<Vec<f32>>,
}

/// [`Tuner::finalise`], with a network if that pays. The calibrator then has a weight for it, after
/// those of the planned logit components.
pub(super) fn finalise_with_network(
    tuner: &Tuner,
    searched: SvmSettings,
    final_plan: &FinalPlan,
    (rows, marginals): (&FoldedRows, &[Marginal]),
    cache: &mut KernelRowCache,
) -> Result<(SvmSettings, Option<LogitComponentKind>)> {
    let task = tuner.task;
    let Some(plan) = final_plan.network.as_ref().filter(|_| can_embed(marginals)) else {
        return Ok((tuner.finalise(searched, final_plan, rows, cache)?, None));
    };
    let folds = rows.list_folds();
    let data = task.build_logit_data(&folds, marginals);
    let Some(Trial { step_count, gain, mut logits }) = run_trial(&data, plan, rows)? else {
        return Ok((tuner.finalise(searched, final_plan, rows, cache)?, None));
    };
    let (rank_plan, calibration_plan) = final_plan.split_at_calibration();
    let (searched, final_plan) = match gain >= MIN_DOMINANT_GAIN {
        true => (discount_gain(searched, gain), final_plan),
        false => (tuner.finalise(searched, &rank_plan, rows, cache)?, &calibration_plan),
    };
    let subset = final_plan.get_largest_subset(searched.hyperparameters.rank);
    let fold_count = rows.count_needed_folds(subset).max(logits.len());
    logits.extend(FoldNetworks::predict(&data, logits.len()..fold_count, step_count)?);
    let mut rows = rows.take_folds(fold_count);
    for (scored, logits) in rows.folds.iter_mut().zip(logits) {
        scored.logits.push(data.scatter_held_out(&scored.fold, &logits));
    }

    let (kind, index) =
        (LogitComponentKind::Network { step_count }, tuner.plan.logit_components.len());
    let objective = OptionalComponent { objective: task.objective, index };
    let tuner = Tuner {
        task: &FitTask { objective: &objective, ..*task },
        plan: &tuner.plan.with_component(Some(kind)),
    };
    let mut settings = tuner.finalise(searched, final_plan, &rows, cache)?;
    let calibrator = settings.score.as_mut().and_then(|score| score.calibrator.as_mut());
    let Some(Calibrator { weights, .. }) = calibrator else { return Ok((settings, None)) };
    let is_kept = weights[index].score > 0.0;
    if !is_kept {
        weights.remove(index);
    }
    Ok((settings, is_kept.then_some(kind)))
}

/// The search measured the SVMs without the network, so a rank need only recover what remains of
/// their gain after `network_gain`.
fn discount_gain(mut searched: SvmSettings, network_gain: f64) -> SvmSettings {
    if let Some(score) = &mut searched.score {
        score.gain_lower_bound = 1.0 - (1.0 - score.gain_lower_bound) / (1.0 - network_gain);
    }
    searched
}

/// Trains on the first folds with early stopping. `None` if the network gains too little.
fn run_trial(
    data: &LogitTrainingData,
    plan: &NetworkPlan,
    rows: &FoldedRows,
) -> Result<Option<Trial>> {
    let folds = &rows.folds[..rows.count_needed_folds(plan.trial_subset)];
    if folds.len() > plan.max_trial_fold_count {
        return Ok(None);
    }
    data.job.begin_stage("trying the network", 0);
    let blend = Blend::new(rows, folds.len(), &data.rows.logit_shifts);
    let baseline = blend.minimise_loss(None);
    let mut networks = FoldNetworks::new(data, 0..folds.len());
    let (mut best, mut best_loss, mut stalled_count) = (None, baseline, 0);
    for &step_count in &plan.checkpoints {
        let logits = networks.train_until(step_count)?;
        let loss = blend.minimise_loss(Some(&logits.concat()));
        stalled_count += 1;
        if loss < (1.0 - MIN_CHECKPOINT_GAIN) * best_loss {
            best = Some(Trial { step_count, gain: 1.0 - loss / baseline, logits });
            (best_loss, stalled_count) = (loss, 0);
        }
        if stalled_count >= MAX_STALLED_CHECKPOINTS && step_count >= plan.min_step_count {
            break;
        }
    }
    let min_gain = MIN_TRIAL_GAIN.max(MIN_TRIAL_LOG_LIKELIHOOD / baseline);
    Ok(best.filter(|trial| trial.gain >= min_gain))
}

/// The regression of the labels on the logit components, on the held-out rows of the first folds.
struct Blend<'b> {
    labels: Vec<u32>,
    weights: Vec<f64>,
    logit_shifts: &'b [f64],
    /// For each component other than the network, by row and score column.
    logits: Vec<Vec<f32>>,
}

impl<'b> Blend<'b> {
    fn new(rows: &FoldedRows, fold_count: usize, logit_shifts: &'b [f64]) -> Self {
        let folds = &rows.folds[..fold_count];
        let held_out = folds
            .iter()
            .flat_map(|scored| scored.fold.held_out.iter().map(move |&index| (scored, index)));
        let select_logits = |component: usize| {
            let width = folds[0].logits[component].len() / rows.labels.len();
            let values = held_out
                .clone()
                .flat_map(|(scored, index)| &scored.logits[component][index * width..][..width]);
            values.copied().collect()
        };
        Self {
            labels: held_out.clone().map(|(_, index)| rows.labels[index]).collect(),
            weights: held_out.clone().map(|(_, index)| rows.effective_weights[index]).collect(),
            logits: (0..folds[0].logits.len()).map(select_logits).collect(),
            logit_shifts,
        }
    }

    /// The sum of the rows' losses at the best slopes, with the `network_logits` if they are given.
    fn minimise_loss(&self, network_logits: Option<&[f32]>) -> f64 {
        let class_count = self.logit_shifts.len();
        let stride = (self.labels.len() * class_count).div_ceil(MAX_TRIAL_SCORES);
        let labels: Vec<u32> = self.labels.iter().copied().step_by(stride).collect();
        let to_feature = |logits: &[f32]| {
            Mat::from_fn(labels.len(), class_count, |row, class| {
                let logit = match class_count {
                    2 => [-1.0, 1.0][class] * logits[row * stride],
                    _ => logits[row * stride * class_count + class],
                };
                f64::from(logit) - self.logit_shifts[class]
            })
        };
        let components = self.logits.iter().map(Vec::as_slice).chain(network_logits);
        let features: Vec<Mat<f64>> = components.map(to_feature).collect();
        let prior = Prior { mean: 1.0 / features.len() as f64, precision: BLEND_PRECISION };
        let regression = Regression {
            base: Mat::zeros(labels.len(), class_count),
            targets: Regression::smooth_labels(&labels, |_| 0.0, &vec![0.0; class_count]),
            weights: &self.weights.iter().copied().step_by(stride).collect::<Vec<_>>(),
            priors: [vec![prior; features.len()], vec![Prior::fixed(0.0); class_count]].concat(),
            features,
        };
        regression.minimise().loss()
    }
}

/// `objective`, but the logit component `index` gets the weight 0 unless it gains `MIN_FINAL_GAIN`.
struct OptionalComponent<'o> {
    objective: &'o dyn Objective,
    index: usize,
}

impl Objective for OptionalComponent<'_> {
    fn target(&self) -> Target {
        self.objective.target()
    }

    fn score(&self, rows: &HeldOutRows, is_final: bool) -> Result<Score> {
        let mut inputs = rows.inputs.to_vec();
        inputs[self.index] = StackingInput::Logits { fixed_weight: Some(0.0) };
        let (labels, weights) = (rows.labels.clone(), rows.weights.clone());
        let reduced_rows =
            HeldOutRows { inputs: &inputs, grid: rows.grid.view(), labels, weights, ..*rows };
        let reduced = self.objective.score(&reduced_rows, is_final)?;
        let full = self.objective.score(rows, is_final)?;
        Ok(if full.objective < (1.0 - MIN_FINAL_GAIN) * reduced.objective { full } else { reduced })
    }
}
