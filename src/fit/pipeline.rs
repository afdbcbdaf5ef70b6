//! The stages of a fit, in order. Each returns a value, and none changes an earlier one.

use super::FitTask;
use super::candidates::propose_kernels;
use super::dependence::{find_task_clusters, test_dependence};
use super::network::finalise_with_network;
use super::plan::{DataProfile, FitPlan, PlanParams, SearchSummary};
use super::subset::FoldedRows;
use super::tuning::{SvmSettings, Tuner};
use crate::calibration::{Calibrator, LabelledProbabilities};
use crate::components::{Component, KernelSvm, LogitComponentKind, LogitFit};
use crate::error::Result;
use crate::features::Marginal;
use crate::solver::Dual;
use crate::svm::{Fit, KernelRowCache, TrainedGrid, Training};
use crate::validation::Clustering;

/// The weight of SVMs that no held-out row has tested. A row on the margin gets odds of `e` to 1.
const UNVALIDATED_TEMPERATURE: f64 = 0.5;

/// The result of [`fit_components`].
pub(crate) struct FittedComponents {
    /// The components that predict logits. They precede `svms` in the calibrator.
    pub logit_components: Vec<Component>,
    pub svms: KernelSvm,
    /// Fitted out of fold where the objective has one, and otherwise from the parameters alone.
    pub calibrator: Calibrator,
    /// `None` unless the calibrator was fitted.
    pub held_out: Option<LabelledProbabilities>,
    /// The clusters of the rows, if the model does not hold on their folds.
    pub dependence: Option<Clustering>,
    pub fit: Fit,
    /// Empty unless the task keeps them.
    pub duals: Vec<Dual<f64>>,
}

pub(crate) fn fit_components(task: &FitTask) -> Result<FittedComponents> {
    let plan = plan_fit(task)?;
    let rows = FoldedRows::new(task, plan.has_folds);
    let marginals = if plan.needs_marginals { fit_marginals(task, &plan) } else { Vec::new() };
    let (logit_fits, fold_logits) = fit_logit_components(task, &plan, &rows, &marginals)?;
    let rows = rows.with_logits(fold_logits.into_iter());

    let kernel_rows = rows.select(plan.kernel.subset);
    let importances = logit_fits.iter().find_map(|fit| fit.importances.as_deref());
    let kernels = propose_kernels(task, &plan.kernel, &kernel_rows, &marginals, importances)?;

    let (tuner, mut cache) = (Tuner { task, plan: &plan }, KernelRowCache::default());
    let search_rows =
        plan.search.map_or(kernel_rows.clone(), |search| kernel_rows.select(search.subset));
    let (searched, trials) = tuner.search(kernels, &search_rows, &mut cache)?;

    let final_plan = plan.plan_final_stages(SearchSummary {
        row_count: search_rows.sample.len(),
        gain: searched.score.as_ref().map(|score| score.gain),
        has_folds: !rows.folds.is_empty(),
    });
    let (settings, network) =
        finalise_with_network(&tuner, searched, &final_plan, (&rows, &marginals), &mut cache)?;
    let plan = plan.with_component(network);
    let tuner = Tuner { task, plan: &plan };

    let calibrator = select_calibrator(&tuner, &settings);
    let dependence = match plan.finds_clusters {
        true => find_task_clusters(task, &marginals, importances)?,
        false => None,
    };
    let is_dependent = match &dependence {
        Some(clustering) if !task.fixed.has_distant_model => {
            let rows = rows.with_cluster_folds(task, &clustering.clusters);
            let rows = rows.take_folds(rows.count_needed_folds(final_plan.get_dependence_subset()));
            let folds = rows.list_folds();
            let data = task.build_logit_data(&folds, &marginals);
            let fold_logits = plan.logit_components.iter().map(|kind| kind.fit_folds(&data));
            let fold_logits: Vec<_> = fold_logits.collect::<Result<_>>()?;
            let rows = rows.with_logits(fold_logits.into_iter());
            let subset = rows.select(final_plan.get_dependence_subset());
            test_dependence(&tuner, &settings, &calibrator, &subset, &mut cache)?
        }
        _ => true,
    };

    let trained = train_svms(task, &settings, &logit_fits, cache)?;
    let held_out = settings.score.and_then(|score| score.held_out).filter(|_| plan.calibrates);
    let fit_network =
        |kind: LogitComponentKind| kind.fit_out_of_fold(&task.build_logit_data(&[], &marginals));
    let network_fit = network.map(fit_network).transpose()?.map(|(fit, _)| fit);
    Ok(FittedComponents {
        logit_components: logit_fits
            .into_iter()
            .chain(network_fit)
            .map(|fit| fit.component)
            .collect(),
        svms: KernelSvm { machines: trained.machines, mean: settings.mean },
        calibrator,
        held_out,
        dependence: dependence.filter(|_| is_dependent),
        fit: Fit { trials, plan: plan.describe_stages(&final_plan), ..trained.fit },
        duals: trained.duals,
    })
}

/// Makes the plan, and refuses at once a fit whose smallest low-rank factor exceeds the memory limit.
fn plan_fit(task: &FitTask) -> Result<FitPlan> {
    let Training { params, sample, map, form, .. } = &task.rows.isotropic;
    let profile = DataProfile {
        row_count: sample.len(),
        column_count: map.input_count(),
        score_column_count: form.column_count(),
        is_sparse: map.scaler.sparse.is_some(),
        is_encoded: map.encoder.is_some(),
        has_groups: task.rows.has_groups,
        has_text_scores: task
            .data
            .get_text_model()
            .is_some_and(|text| text.output_count() == form.column_count()),
    };
    let params = PlanParams {
        svm: params,
        tuning: task.tuning,
        fixed: task.fixed,
        target: task.objective.target(),
        grid_size: task.grid.len(),
        has_search_grid: task.search_grid.is_some(),
        allows_distant_model: task.allows_distant_model,
    };
    let plan = FitPlan::new(&profile, params);
    if let Some(rank) = plan.required_rank().filter(|_| !profile.is_sparse) {
        let point_bytes = profile.row_count * profile.column_count * size_of::<f32>();
        let bytes = Training::estimate_factor_bytes::<f32>(profile.row_count, point_bytes, rank);
        task.job.require_memory(bytes, "the low-rank factor")?;
    }
    Ok(plan)
}

fn fit_marginals(task: &FitTask, plan: &FitPlan) -> Vec<Marginal> {
    let (data, sample) = (task.data, &task.rows.weighted.sample);
    let l1_weights = task.fixed.kernel.as_ref().map_or(&[][..], |kernel| &kernel.metric.l1_weights);
    let has_l1_weight = |column: usize| l1_weights.get(column).is_some_and(|w| !w.is_empty());
    let mut marginals =
        Marginal::fit_screened(data.x, sample, &data.codings(), plan.column_limits, has_l1_weight);
    marginals.extend(
        data.time_limits.iter().flat_map(|&limit| Marginal::fit_time(data.x, sample, limit)),
    );
    marginals.sort_by_key(|marginal| marginal.variable.column);
    marginals
}

/// The calibrator that was fitted out of fold, or else one from the user's parameters.
fn select_calibrator(tuner: &Tuner, settings: &SvmSettings) -> Calibrator {
    let (task, inputs) = (tuner.task, tuner.list_stacking_inputs(settings.mean));
    let mut params = task.fixed.calibration.clone();
    if tuner.plan.calibrates {
        if let Some(calibrator) = settings.score.as_ref().and_then(|score| score.calibrator.clone())
        {
            return calibrator;
        }
        // No fold could be scored, so nothing justifies moving far from the class priors.
        let log_priors = task
            .rows
            .weighted
            .sample
            .class_totals()
            .into_iter()
            .map(|total| total.max(f64::MIN_POSITIVE).ln());
        params.offsets.get_or_insert_with(|| log_priors.collect());
        params.temperature = Some(UNVALIDATED_TEMPERATURE);
    }
    Calibrator::from_params(&params, &inputs, task.grid.view())
}

/// A component's held-out logits, by fold.
type FoldLogits = Vec<Vec<f32>>;

/// Fits each planned logit component to all rows and to each fold.
fn fit_logit_components(
    task: &FitTask,
    plan: &FitPlan,
    rows: &FoldedRows,
    marginals: &[Marginal],
) -> Result<(Vec<LogitFit>, Vec<FoldLogits>)> {
    let folds = rows.list_folds();
    let data = task.build_logit_data(&folds, marginals);
    plan.logit_components.iter().map(|kind| kind.fit_out_of_fold(&data)).collect()
}

/// Trains one SVM for each row of the grid, on all rows.
fn train_svms(
    task: &FitTask,
    settings: &SvmSettings,
    logit_fits: &[LogitFit],
    cache: KernelRowCache,
) -> Result<TrainedGrid> {
    let sample = &task.rows.weighted.sample;
    let training = Training {
        sample: sample.clone(),
        map: settings.kernel.kernel.map.clone(),
        mean_slope: settings.mean.map_or(0.0, |mean| mean.slope),
        params: task.rows.isotropic.params.clone(),
        ..task.rows.isotropic
    };
    let mean_logits =
        settings.mean.map_or(&[][..], |mean| &logit_fits[mean.component_index].logits);
    let mean_logits =
        &mean_logits[..mean_logits.len().min(sample.len() * training.form.column_count())];
    training.train_grid(
        (settings.hyperparameters, cache),
        mean_logits,
        task.training_grid.view(),
        task.keeps_duals,
        task.job,
    )
}
