//! The stages that cross-validate the SVMs: the search for the kernel, C and γ on a subsample, and
//! then the choice of the rank and the calibration on all rows.

use ndarray::Array2;

use super::objective::Score;
use super::out_of_fold::GridValidator;
use super::plan::{FinalPlan, FitPlan};
use super::pruning::{Candidate, PrunedSearch, PruningRule};
use super::rank::{RankChoice, search_rank};
use super::search::{Axis, CostSequence, ObjectiveFunction, SearchSpace};
use super::subset::FoldedRows;
use super::{FitTask, Search, Target};
use crate::calibration::StackingInput;
use crate::components::{LogitComponentKind, MeanFunction};
use crate::error::Result;
use crate::metric::KernelCandidate;
use crate::svm::{Hyperparameters, KernelRowCache, Training, Trial};

/// A point is first scored on this fraction of the folds.
const EARLY_FOLD_FRACTION: f64 = 0.4;
/// A line search on the log loss continues only for this relative gain.
const MIN_LOG_LOSS_GAIN: f64 = 0.003;
/// A larger C must gain this fraction of the log loss. Less is within the solver's tolerance, and
/// the smaller C trains faster.
const MIN_GAIN_OF_LARGER_COST: f64 = 0.001;
/// The progress bar of the search expects this many points.
const EXPECTED_POINT_COUNT: usize = 12;
/// The folds that calibrate are solved to this multiple of `tol`, which leaves the loss unchanged.
const CALIBRATION_TOLERANCE_FACTOR: f64 = 2.0;

/// The initial C is set through the mean of a row's bound times the kernel's diagonal. That mean is
/// `DEFAULT_BOUND` or, if a ridge is known to suit the kernel, `BOUND_TIMES_RIDGE / ridge` within
/// `BOUND_RANGE`. Larger bounds are slow to solve, so only the search goes there.
const DEFAULT_BOUND: f64 = 4.0;
const BOUND_TIMES_RIDGE: f64 = 0.35;
const BOUND_RANGE: [f64; 2] = [0.5, 30.0];
/// A kernel that suits a ridge below this is nearly linear, and needs the bound
/// `LINEAR_BOUND_TIMES_RIDGE / ridge`, far beyond that range.
const MAX_LINEAR_RIDGE: f64 = 1e-3;
const LINEAR_BOUND_TIMES_RIDGE: f64 = 0.1;
/// Above this many classes, the best bound is inversely proportional to the class count.
const MAX_FULL_BOUND_CLASSES: f64 = 10.0;

/// The SVMs' settings after a stage.
pub(super) struct SvmSettings {
    pub kernel: KernelCandidate,
    pub hyperparameters: Hyperparameters,
    pub mean: Option<MeanFunction>,
    /// None if no fold was scored.
    pub score: Option<Score>,
}

/// Cross-validates the SVMs of one fit.
pub(super) struct Tuner<'t, 'd> {
    pub task: &'t FitTask<'t, 'd>,
    pub plan: &'t FitPlan,
}

impl<'t, 'd> Tuner<'t, 'd> {
    fn get_fixed_cost(&self) -> Option<f64> {
        let training = &self.task.rows.isotropic;
        training.params.fixed_cost(training.sample.total_weight())
    }

    /// The mean function with the user's slope or, if the SVMs fit residuals, with the margin.
    fn get_mean_function(&self, fits_residuals: bool) -> Option<MeanFunction> {
        let default_slope = fits_residuals.then(|| self.task.rows.isotropic.form.margin());
        let slope = self.task.fixed.mean_slope.or(default_slope).filter(|&slope| slope > 0.0)?;
        let is_additive = |&kind: &_| kind == LogitComponentKind::Additive;
        let component_index = self.plan.logit_components.iter().position(is_additive)?;
        Some(MeanFunction { component_index, slope })
    }

    /// How the calibrator treats each logit component, and then the grid.
    pub fn list_stacking_inputs(&self, mean: Option<MeanFunction>) -> Vec<StackingInput> {
        let get_input = |kind: &LogitComponentKind| StackingInput::Logits {
            fixed_weight: kind.get_fixed_weight(&self.task.fixed.calibration),
        };
        let grid =
            StackingInput::Grid { mean: mean.map(|mean| (mean.component_index, mean.slope)) };
        self.plan.logit_components.iter().map(get_input).chain([grid]).collect()
    }

    fn build_validator<'v>(
        &self,
        kernel: &KernelCandidate,
        mean: Option<MeanFunction>,
        rows: &'v FoldedRows,
        grid: &'v Array2<f64>,
        tolerance_factor: f64,
    ) -> GridValidator<'v, 'd> {
        let isotropic = &self.task.rows.isotropic;
        let mut params = isotropic.params.clone();
        params.tol = Some(tolerance_factor * params.tol());
        let (sample, map) = (rows.sample.clone(), kernel.kernel.map.clone());
        let mean_slope = mean.map_or(0.0, |mean| mean.slope);
        let training = Training { params, sample, map, mean_slope, ..*isotropic };
        GridValidator::new(training, rows, grid, mean, self.task.data.validation.map(|(x, _)| x))
    }

    /// Finds the best of `kernels`, with its C and γ, on `rows`. Also returns all scored points.
    pub fn search(
        &self,
        mut kernels: Vec<KernelCandidate>,
        rows: &FoldedRows,
        cache: &mut KernelRowCache,
    ) -> Result<(SvmSettings, Vec<Trial>)> {
        let (task, rank, mean) =
            (self.task, self.plan.search_rank(), self.get_mean_function(false));
        if let (None, Some(c)) = (self.plan.search, self.get_fixed_cost()) {
            let kernel = kernels.swap_remove(0);
            let hyperparameters = Hyperparameters { c, kernel: kernel.kernel.function, rank };
            return Ok((SvmSettings { kernel, hyperparameters, mean, score: None }, Vec::new()));
        }
        let build_candidate = |kernel: &KernelCandidate| {
            let grid = task.search_grid.unwrap_or(task.grid);
            let validator = self.build_validator(kernel, mean, rows, grid, 1.0);
            let c = self.get_fixed_cost().map_or_else(|| estimate_cost(&validator, kernel), Ok)?;
            Ok(Candidate {
                validator,
                inputs: self.list_stacking_inputs(mean),
                initial: Hyperparameters { c, kernel: kernel.kernel.function, rank },
                degrees_of_freedom: kernel.optimism,
            })
        };
        let candidates: Vec<Candidate> =
            kernels.iter().map(build_candidate).collect::<Result<_>>()?;
        let strategy = &task.tuning.search;
        let prefers_small_cost =
            *strategy == Search::Auto && task.objective.target() != Target::Labels;
        let rule = PruningRule {
            early_fold_fraction: EARLY_FOLD_FRACTION,
            min_gain_of_larger_cost: if prefers_small_cost { MIN_GAIN_OF_LARGER_COST } else { 0.0 },
        };
        let mut search = PrunedSearch::new(task, &candidates, rule, cache);
        task.job.begin_stage("tuning", EXPECTED_POINT_COUNT);
        if candidates.len() > 1 {
            for (index, candidate) in candidates.iter().enumerate() {
                search.candidate_index = index;
                strategy.screen_kernel(&self.build_space(candidate.initial, true), &mut search)?;
            }
            search.candidate_index =
                search.incumbent.as_ref().map_or(0, |best| best.candidate_index);
        }
        let index = search.candidate_index;
        let has_learnt_gamma = kernels[index].has_learnt_gamma;
        // Screening has already searched the best kernel's C.
        if !has_learnt_gamma || candidates.len() == 1 {
            let initial = Hyperparameters { c: search.best().c, ..candidates[index].initial };
            strategy.minimise(&self.build_space(initial, has_learnt_gamma), &mut search)?;
        }
        let trials = search.list_trials();
        let (hyperparameters, score) = match search.incumbent {
            Some(best) => (best.hyperparameters, Some(best.score)),
            None => (candidates[index].initial, None),
        };
        Ok((
            SvmSettings { kernel: kernels.swap_remove(index), hyperparameters, mean, score },
            trials,
        ))
    }

    fn build_space(&self, initial: Hyperparameters, keeps_gamma: bool) -> SearchSpace {
        let (tunes_cost, tunes_gamma) =
            self.plan.search.map_or((false, false), |plan| (plan.tunes_cost, plan.tunes_gamma));
        SearchSpace {
            c: Axis { initial: initial.c, is_tuned: tunes_cost },
            gamma: Axis { initial: initial.kernel.gamma, is_tuned: tunes_gamma && !keeps_gamma },
            total_weight: self.task.rows.isotropic.sample.total_weight(),
            min_gain: match self.task.objective.target() {
                Target::Labels => f64::EPSILON.sqrt(),
                Target::CalibratedProbabilities | Target::LpProbabilities => MIN_LOG_LOSS_GAIN,
            },
        }
    }

    /// Transfers the `searched` settings to all `rows`: rescales C, chooses the rank and calibrates.
    pub fn finalise(
        &self,
        searched: SvmSettings,
        plan: &FinalPlan,
        rows: &FoldedRows,
        cache: &mut KernelRowCache,
    ) -> Result<SvmSettings> {
        let SvmSettings { kernel, hyperparameters, score: search_score, .. } = searched;
        let hyperparameters =
            Hyperparameters { c: hyperparameters.c * plan.cost_factor, ..hyperparameters };
        let mean = self.get_mean_function(plan.fits_residuals);
        let unscored = SvmSettings { kernel, hyperparameters, mean, score: None };
        let mut score_rank =
            |rank| self.score_grid(&unscored, rank, &rows.select(plan.get_subset(rank)), cache);
        let choice = match &plan.rank_search {
            Some(rank_plan) => {
                self.task.job.begin_stage("choosing the rank", 0);
                let search_gain = search_score.as_ref().map_or(0.0, |score| score.gain_lower_bound);
                search_rank(rank_plan, search_gain, |rank| score_rank(Some(rank)))?
            }
            None => RankChoice {
                rank: hyperparameters.rank,
                score: search_score.filter(|_| !plan.calibrates),
            },
        };
        let score = match choice.score {
            None if plan.calibrates => {
                self.task.job.begin_stage("calibrating", 0);
                score_rank(choice.rank)?
            }
            score => score,
        };
        Ok(SvmSettings {
            hyperparameters: Hyperparameters { rank: choice.rank, ..hyperparameters },
            score,
            ..unscored
        })
    }

    /// The score of the full grid with `settings` and `rank`, on all folds of `rows`.
    pub fn score_grid(
        &self,
        settings: &SvmSettings,
        rank: Option<usize>,
        rows: &FoldedRows,
        cache: &mut KernelRowCache,
    ) -> Result<Option<Score>> {
        let SvmSettings { kernel, hyperparameters, mean, .. } = settings;
        // A subsample gets the same lam as all rows.
        let c = hyperparameters.c * self.task.rows.isotropic.sample.len() as f64
            / rows.sample.len() as f64;
        let grid = self.task.grid;
        let candidates = [Candidate {
            validator: self.build_validator(
                kernel,
                *mean,
                rows,
                grid,
                CALIBRATION_TOLERANCE_FACTOR,
            ),
            inputs: self.list_stacking_inputs(*mean),
            initial: Hyperparameters { c, rank, ..*hyperparameters },
            degrees_of_freedom: kernel.optimism,
        }];
        // A single point cannot be pruned, so all its folds run in parallel.
        let rule = PruningRule { early_fold_fraction: 1.0, min_gain_of_larger_cost: 0.0 };
        let mut search = PrunedSearch::new(self.task, &candidates, rule, cache);
        search.evaluate(hyperparameters.kernel.gamma, CostSequence::from_values(vec![c]))?;
        Ok(search.incumbent.map(|incumbent| incumbent.score))
    }
}

/// The initial C of a search; see [`DEFAULT_BOUND`].
fn estimate_cost(validator: &GridValidator, kernel: &KernelCandidate) -> Result<f64> {
    let (training, row_count) = (&validator.training, validator.training.sample.len());
    let class_weights = validator.grid.mean_axis(ndarray::Axis(0)).unwrap_or_default();
    let indices: Vec<u32> = (0..row_count as u32).collect();
    let diagonal = kernel.kernel.function.compute_diagonal(&validator.points, &indices)?;
    let scale_bound =
        |index| training.compute_bound(1.0, class_weights.view(), index) * diagonal[index].abs();
    let bound_at_unit_cost = (0..row_count).map(scale_bound).sum::<f64>() / row_count as f64;
    // A row has a variable for each other class, and with many classes several are at their bound.
    let class_factor = match training.form.column_count() {
        1 => 1.0,
        class_count => 2.0 * (MAX_FULL_BOUND_CLASSES / class_count as f64).min(1.0),
    };
    let target_bound = kernel.ridge.map_or(DEFAULT_BOUND, |ridge| match ridge {
        ..MAX_LINEAR_RIDGE => LINEAR_BOUND_TIMES_RIDGE / ridge,
        _ => (BOUND_TIMES_RIDGE / ridge).clamp(BOUND_RANGE[0], BOUND_RANGE[1]),
    });
    Ok(if bound_at_unit_cost.is_normal() {
        class_factor * target_bound / bound_at_unit_cost
    } else {
        1.0
    })
}
