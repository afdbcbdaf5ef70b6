//! The inputs of a fit.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::{Objective, PreparedRows, Search};
use crate::calibration::CalibrationParams;
use crate::components::LogitTrainingData;
use crate::data::{Dataset, TimeLimit};
use crate::error::{Result, ensure};
use crate::features::Marginal;
use crate::kernel::KernelParams;
use crate::parallel::Job;
use crate::svm::{AllInOneParams, Cost, Gamma};
use crate::validation::{CrossValidation, Fold};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TuningParams {
    pub cv: CrossValidation,
    pub search: Search,
    /// The upper limit of the rank search. A fit on partitions bounds its client's memory by it.
    pub last_rank: Option<usize>,
}

/// The values besides C and γ that the user fixed.
#[derive(Default)]
pub(crate) struct FixedParams {
    pub kernel: Option<KernelParams>,
    pub calibration: CalibrationParams,
    pub mean_slope: Option<f64>,
    /// Whether there are values for a model of distant rows, which the fit then need not test for.
    pub has_distant_model: bool,
    pub network_step_count: Option<usize>,
}

/// What the fitted model predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// Classes, by one SVM.
    Labels,
    /// Probabilities, by the calibrator.
    CalibratedProbabilities,
    /// Probabilities, by the linear programme on the SVMs' votes.
    LpProbabilities,
}

/// Everything that the stages of a fit read.
#[derive(Clone, Copy)]
pub(crate) struct FitTask<'t, 'd> {
    pub data: &'t Dataset<'d>,
    pub rows: &'t PreparedRows<'d>,
    /// The dataset's index of each class of `rows`.
    pub present_classes: &'t [usize],
    pub tuning: &'t TuningParams,
    pub fixed: &'t FixedParams,
    pub objective: &'t dyn Objective,
    /// The class weights of the SVMs that are validated.
    pub grid: &'t Array2<f64>,
    /// The class weights of the SVMs that are trained. They differ from `grid` only where SVMs are
    /// tuned without class weights.
    pub training_grid: &'t Array2<f64>,
    /// The class weights that the search scores in place of `grid`, if any.
    pub search_grid: Option<&'t Array2<f64>>,
    /// The time columns of `data`, if any.
    pub time_limits: &'t [TimeLimit],
    /// Whether a second model may be fitted for rows far from the training rows.
    pub allows_distant_model: bool,
    /// Whether the dual solutions are returned.
    pub keeps_duals: bool,
    pub job: &'t Job,
}

impl<'t, 'd> FitTask<'t, 'd> {
    /// The training data of a logit component on `folds`.
    pub fn build_logit_data(
        &self,
        folds: &'t [&'t Fold],
        marginals: &'t [Marginal],
    ) -> LogitTrainingData<'t, 'd> {
        let (rows, seed) = (&self.rows.weighted, self.rows.isotropic.params.random_state);
        LogitTrainingData { dataset: self.data, rows, folds, marginals, seed, job: self.job }
    }
}

impl TuningParams {
    /// Checks these parameters and `params`, and marks those with search candidates as tuned.
    /// A value that differs from the estimator's `defaults` conflicts with candidates.
    pub fn resolve(
        &self,
        mut params: AllInOneParams,
        defaults: &AllInOneParams,
        row_count: usize,
    ) -> Result<AllInOneParams> {
        params.check(defaults.c)?;
        self.cv.check(row_count)?;
        self.search.check()?;
        if self.search.has_costs() {
            ensure!(
                params.lam.is_none() && [Cost::Tune, defaults.c].contains(&params.c),
                Parameter,
                "C or lam is fixed, but search has candidates for it; give one or the other"
            );
            params.c = Cost::Tune;
        }
        if self.search.has_gammas() {
            ensure!(
                params.kernel.has_gamma(),
                Parameter,
                "search has candidates for gamma, which the kernel {:?} lacks; leave them out",
                params.kernel
            );
            ensure!(
                [Gamma::Tune, defaults.gamma].contains(&params.gamma),
                Parameter,
                "gamma is fixed, but search has candidates for it; give one or the other"
            );
            params.gamma = Gamma::Tune;
        }
        Ok(params)
    }
}
