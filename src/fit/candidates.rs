//! The kernels that enter the search.

use super::plan::KernelPlan;
use super::subset::FoldedRows;
use super::{FitTask, Target};
use crate::error::Result;
use crate::features::{FeatureTransform, Marginal};
use crate::kernel::{GammaRule, KernelParams, KernelSpec};
use crate::metric::{KernelCandidate, KernelLearner, TransformData};
use crate::svm::Training;

/// For the calibrator, a learnt bandwidth must cover this many other rows on average. The LP's hard
/// votes do better with the ridge that narrower bandwidths add.
const MIN_NEIGHBOUR_COUNT: f64 = 1.5;
/// Standardisation inflates rare sparse features, so each is multiplied by its non-zero fraction to
/// this power. At ½, all non-zero values would have one size; text does best at ⅓.
const FREQUENCY_EXPONENT: f64 = 1.0 / 3.0;

/// At least one kernel. `importances` are those of the additive model's variables, if there is one.
pub(super) fn propose_kernels(
    task: &FitTask,
    plan: &KernelPlan,
    rows: &FoldedRows,
    marginals: &[Marginal],
    importances: Option<&[f64]>,
) -> Result<Vec<KernelCandidate>> {
    let training = &task.rows.isotropic;
    let isotropic = KernelSpec { map: training.map.clone(), function: training.build_kernel(1.0)? };
    // The additive model is the first logit component.
    let additive_scores = match importances.and(rows.folds.first()) {
        Some(fold) => &fold.logits[0][..rows.sample.len() * training.form.column_count()],
        None => &[],
    };
    let learner = KernelLearner {
        x: training.x,
        sample: &rows.sample,
        weights: &rows.effective_weights[..rows.sample.len()],
        groups: &rows.groups,
        additive_scores,
        seed: training.params.random_state,
        job: task.job,
    };
    let mut candidates = Vec::new();
    if plan.is_learnt {
        let is_calibrated = task.objective.target() == Target::CalibratedProbabilities;
        let min_neighbour_count = if is_calibrated { MIN_NEIGHBOUR_COUNT } else { 0.0 };
        let data = TransformData { isotropic: &isotropic, sample: &training.sample, marginals };
        candidates = learner.learn_kernels(data, importances, min_neighbour_count)?;
    }
    if candidates.is_empty() || plan.scales_by_frequency || plan.omits_columns {
        let kernel = build_unlearnt_kernel(task, plan, &isotropic, marginals)?;
        let alternative =
            plan.compares_gammas.then(|| learner.find_better_gamma(&kernel)).flatten();
        candidates.extend([kernel.into()].into_iter().chain(alternative));
    }
    Ok(candidates)
}

/// The kernel with the user's parameters, at the user's γ or at one from the data.
fn build_unlearnt_kernel(
    task: &FitTask,
    plan: &KernelPlan,
    isotropic: &KernelSpec,
    marginals: &[Marginal],
) -> Result<KernelSpec> {
    let training = &task.rows.isotropic;
    let frequency_exponent = plan.scales_by_frequency.then_some(FREQUENCY_EXPONENT);
    let transform = FeatureTransform { frequency_exponent, ..FeatureTransform::default() };
    let default_params = KernelParams { metric: transform, ..KernelParams::default() };
    let params = task.fixed.kernel.as_ref().unwrap_or(&default_params);
    let kernel = isotropic.with_params(params, training.x, &training.sample, marginals)?;
    let training = Training { map: kernel.map.clone(), ..training.clone() };
    let rule =
        if training.params.kernel.uses_distance() { GammaRule::Median } else { GammaRule::Scale };
    Ok(kernel
        .with_gamma(training.fixed_gamma()?.map_or_else(|| training.estimate_gamma(rule), Ok)?))
}
