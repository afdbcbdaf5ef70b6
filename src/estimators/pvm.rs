//! Fitting a PVM.

use serde::{Deserialize, Serialize};

use super::{machine_setters, setters};
use crate::calibration::CalibrationParams;
use crate::components::Ensemble;
use crate::compression::{Compress, Compression};
use crate::data::{Dataset, Sample, TimeLimit};
use crate::derivation::with_derived_columns;
use crate::error::{Result, ensure};
use crate::fit::{
    CalibratedLogLoss, FitTask, FittedComponents, FixedParams, LpLogLoss, Objective, PreparedRows,
    TuningParams, Validation, fit_components,
};
use crate::lp::{LpDecoder, LpOptions};
use crate::model::{
    ByColumn, Decoder, FittedDecoder, Grid, Pvm, Smoothing, check_monotonic,
    resolve_monotonic_signs,
};
use crate::parallel::Job;
use crate::svm::{AllInOneParams, Components, Cost, Fit, Gamma, count_by_class};
use crate::terms::RBF_KERNEL;
use crate::validation::Clustering;

/// The default `tol` as a fraction of the margin, on the automatic grid and on others. It can be
/// loose, because the errors of single SVMs average out over the grid.
const AUTO_GRID_TOLERANCE: f64 = 0.1;
const OTHER_GRID_TOLERANCE: f64 = 0.05;
/// With the smooth decoder, this many SVMs rank the candidates of a search as the full grid does.
const SEARCH_SVM_COUNT: usize = 2;

/// The parameters of a [`Pvm`]. By default it tunes itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PvmBuilder {
    pub(super) machine: AllInOneParams,
    pub(super) tuning: TuningParams,
    pub(super) decoder: Decoder,
    pub(super) grid: Grid,
    resolution: Option<usize>,
    lp: LpOptions,
    pub(super) smoothing: Smoothing,
    #[serde(default)]
    compress: Compress,
    #[serde(default)]
    monotonic_cst: Option<ByColumn<i8>>,
    #[serde(default = "get_default_store_rows")]
    pub(super) store_rows: bool,
}

fn get_default_store_rows() -> bool {
    true
}

/// A model without routes, with the rows that it was fitted on.
pub(super) struct SingleModel {
    pub model: Pvm,
    pub sample: Sample,
    /// The clusters of `sample`, if distant rows need a model of their own.
    pub dependence: Option<Clustering>,
}

impl Pvm {
    /// A builder with the defaults: an RBF kernel, tuned out of fold, and the smooth decoder.
    pub fn builder() -> PvmBuilder {
        PvmBuilder {
            machine: AllInOneParams {
                c: Cost::Tune,
                gamma: Gamma::Tune,
                ..AllInOneParams::default()
            },
            tuning: TuningParams::default(),
            decoder: Decoder::default(),
            grid: Grid::default(),
            resolution: None,
            lp: LpOptions::default(),
            smoothing: Smoothing::default(),
            compress: Compress::default(),
            monotonic_cst: None,
            store_rows: get_default_store_rows(),
        }
    }
}

impl PvmBuilder {
    machine_setters!();
    setters! {
        /// How the SVMs' outputs become probabilities.
        decoder(decoder: Decoder) => decoder = decoder;
        /// The class weights of the SVMs.
        grid(grid: Grid) => grid = grid;
        /// The steps `r` of the uniform grid, or the rows of the automatic one.
        resolution(resolution: usize) => resolution = Some(resolution);
        /// The LP's η and solver, and the minimum probability.
        lp(options: LpOptions) => lp = options;
        /// Kernel and calibration parameters to fix; see [`Pvm::smoothing`].
        smoothing(smoothing: Smoothing) => smoothing = smoothing;
        /// Whether fewer centres replace the support vectors; by default, where the loss stays the same.
        compress(compress: Compress) => compress = compress;
        /// For each column, 1 if the probability of class 1 must never fall as the column rises, -1
        /// if it must never rise, and otherwise 0. It requires two classes.
        monotonic_cst(signs: ByColumn<i8>) => monotonic_cst = Some(signs);
        /// Whether the model may hold training rows, as by default. Otherwise its kernel is
        /// evaluated with averages of several rows.
        store_rows(store_rows: bool) => store_rows = store_rows;
    }

    /// Tunes the parameters that are not fixed, and trains the model.
    pub fn fit(&self, data: &Dataset) -> Result<Pvm> {
        Job::run(f64::INFINITY, |job| {
            with_derived_columns(data, job, |data| self.fit_with_routes(data, job))
        })
    }

    /// Fits a model without routes. `time_limits` are the time columns of `data`.
    pub(super) fn fit_single_model(
        &self,
        data: &Dataset,
        validation: Validation,
        time_limits: &[TimeLimit],
        job: &Job,
    ) -> Result<SingleModel> {
        self.compress.check()?;
        let all_rows = Sample::new(data, &self.machine.class_weight)?;
        let (sample, present_classes) = all_rows.without_empty_classes();
        let column_names = data.column_names();
        let fixed =
            self.parse_smoothing(column_names.as_deref(), data.x.columns(), present_classes.len())?;
        let params = self.resolve_params(data.y.len(), present_classes.len())?;
        let fixed = match data.monotonic_signs.is_empty() {
            true => fixed,
            false => constrain_params(fixed, params.get_dual_form(2)?.margin()),
        };
        let rows = PreparedRows::new(data, &sample, params, &self.tuning, validation, job)?;

        let seed = self.machine.random_state;
        let build_grid = |resolution| {
            let priors = (&rows.weighted.sample, &rows.weighted.logit_shifts[..]);
            self.grid.build(
                self.decoder,
                resolution,
                priors,
                &present_classes,
                all_rows.class_count(),
                seed,
            )
        };
        let grid = build_grid(self.resolution)?;
        self.decoder.check_options(self.lp, grid.ncols())?;
        let has_search_grid = self.grid == Grid::Auto
            && self.decoder == Decoder::Smooth
            && grid.nrows() > SEARCH_SVM_COUNT;
        let search_grid =
            has_search_grid.then(|| build_grid(Some(SEARCH_SVM_COUNT))).transpose()?;

        let lp_decoder =
            (self.decoder == Decoder::Lp).then(|| LpDecoder::new(grid.view())).transpose()?;
        let objective: &dyn Objective = match &lp_decoder {
            Some(decoder) => &LpLogLoss { decoder, options: self.lp },
            None => &CalibratedLogLoss(&fixed.calibration),
        };
        let FittedComponents {
            logit_components, svms, calibrator, held_out, dependence, fit, ..
        } = fit_components(&FitTask {
            data,
            rows: &rows,
            present_classes: &present_classes,
            tuning: &self.tuning,
            fixed: &fixed,
            objective,
            grid: &grid,
            training_grid: &grid,
            search_grid: search_grid.as_ref(),
            time_limits,
            allows_distant_model: matches!(validation, Validation::Random),
            keeps_duals: false,
            job,
        })?;
        let ensemble = Ensemble::new(logit_components, svms);
        if !data.monotonic_signs.is_empty() {
            check_monotonic(&ensemble, &calibrator)?;
        }
        let decoder = lp_decoder
            .map_or(FittedDecoder::Smooth(calibrator), |decoder| FittedDecoder::Lp(decoder.into()));

        let compressed = match decoder.calibrator() {
            Some(calibrator) => {
                let sample = &rows.weighted.sample;
                let compression =
                    Compression { ensemble: &ensemble, calibrator, x: data.x, sample, seed, job };
                match self.store_rows {
                    true => compression.run(self.compress)?,
                    false => compression.synthesize(&data.codings(), self.compress.max_count())?,
                }
            }
            None => None,
        };
        let (ensemble, uncompressed) = match compressed {
            Some(functions) => (ensemble.with_functions(functions), Some(ensemble)),
            None => (ensemble, None),
        };

        let stores_support = uncompressed.is_none()
            && fit.components.is_none()
            && ensemble.svms().machines.basis_size().is_some();
        let model = Pvm {
            input: data.create_input_format(!self.machine.kernel.is_precomputed()),
            ensemble,
            decoder,
            options: self.lp,
            fit: describe_support(fit, stores_support, &present_classes, all_rows.class_count()),
            grid,
            class_count: all_rows.class_count(),
            present_classes,
            column_names,
            routes: Vec::new(),
            draws: Vec::new(),
            profile: None,
            smoothing: Default::default(),
        };
        let has_fixed_offsets = self.smoothing.offsets.is_some();
        let model = match self.smoothing.priors.as_ref().filter(|_| has_fixed_offsets) {
            Some(priors) => model.with_adjusted_offsets(priors, data, &rows.weighted, job)?,
            None => model,
        };
        let model =
            model.with_profile(data, &rows.weighted, uncompressed.as_ref(), held_out, job)?;
        Ok(SingleModel { model, sample: rows.weighted.sample, dependence })
    }

    /// Checks `monotonic_cst` and `store_rows`. Returns the monotonic sign of each column, or no
    /// signs without constraints.
    pub(super) fn resolve_constraints(
        &self,
        data: &Dataset,
        class_count: usize,
    ) -> Result<Vec<i8>> {
        let resolve = |constraints| resolve_monotonic_signs(constraints, data, class_count);
        let signs = self.monotonic_cst.as_ref().map(resolve).transpose()?.unwrap_or_default();
        let kernel = self.machine.kernel;
        let requirements = [
            ("monotonic_cst", !signs.is_empty()),
            ("store_rows=False", !self.store_rows && !kernel.is_linear()),
        ];
        for (name, _) in requirements.into_iter().filter(|requirement| requirement.1) {
            ensure!(
                !kernel.is_precomputed(),
                Parameter,
                "{name} requires feature columns; got kernel=\"precomputed\""
            );
            ensure!(
                self.decoder == Decoder::Smooth,
                Parameter,
                "{name} requires decoder=\"smooth\"; got \"lp\""
            );
        }
        Ok(signs)
    }

    /// The checked parameters of the SVMs, with the default `tol` and the rank of `smoothing`.
    fn resolve_params(&self, row_count: usize, class_count: usize) -> Result<AllInOneParams> {
        let fraction =
            if self.grid == Grid::Auto { AUTO_GRID_TOLERANCE } else { OTHER_GRID_TOLERANCE };
        let default_tol = fraction * self.machine.get_dual_form(class_count)?.margin();
        let n_components = match (self.machine.n_components, self.smoothing.rank) {
            (Components::Auto, Some(rank)) => Components::Rank(rank),
            (n_components, _) => n_components,
        };
        let tol = self.machine.tol.or(Some(default_tol));
        let params = AllInOneParams { tol, n_components, ..self.machine.clone() };
        self.tuning.resolve(params, &Pvm::builder().machine, row_count)
    }

    /// Splits `smoothing` into checked kernel and calibration parameters.
    fn parse_smoothing(
        &self,
        column_names: Option<&[String]>,
        column_count: usize,
        class_count: usize,
    ) -> Result<FixedParams> {
        let kernel = self.smoothing.to_kernel_shape(column_names, column_count)?;
        let calibration = self.smoothing.to_calibration_params(class_count)?;
        let needs_rbf = kernel.as_ref().is_some_and(|kernel| {
            kernel.width_mix.is_some()
                || !(kernel.metric.columns.is_empty() && kernel.metric.whitening.is_empty())
        });
        ensure!(
            !needs_rbf || self.machine.kernel.uses_distance(),
            Parameter,
            "smoothing's columns, mixing and width_mix need {RBF_KERNEL}, not {:?}; leave them out",
            self.machine.kernel
        );
        let mean_slope = self.smoothing.mean_slope;
        let network_step_count = self.smoothing.network_steps;
        let needs_columns = kernel.is_some()
            || network_step_count.is_some()
            || calibration.additive_weight.or(mean_slope).is_some();
        ensure!(
            !(needs_columns && self.machine.kernel.is_precomputed()),
            Parameter,
            "smoothing has parameters of columns, which a precomputed kernel lacks; leave them out"
        );
        ensure!(
            self.decoder == Decoder::Smooth
                || calibration == CalibrationParams::default() && network_step_count.is_none(),
            Parameter,
            "smoothing has parameters of the smooth decoder, but decoder is \"lp\"; leave them out"
        );
        Ok(FixedParams {
            kernel,
            calibration,
            mean_slope,
            network_step_count,
            has_distant_model: self.smoothing.distant.is_some(),
        })
    }
}

/// The defaults of a fit with monotonic constraints. The SVMs cannot read the constrained columns,
/// so they fit the residuals of the additive model, with the slope `margin`. The calibrator is
/// linear, which keeps the net weight of the additive model non-negative.
fn constrain_params(fixed: FixedParams, margin: f64) -> FixedParams {
    let calibration = CalibrationParams {
        vote_weight: fixed.calibration.vote_weight.or(Some(0.0)),
        tail_weight: fixed.calibration.tail_weight.or(Some(0.0)),
        ..fixed.calibration
    };
    FixedParams { calibration, mean_slope: fixed.mean_slope.or(Some(margin)), ..fixed }
}

/// Maps the support vectors' classes to those of the dataset. Their indices and labels are dropped
/// unless the model `stores_support`, because no method needs them.
fn describe_support(
    fit: Fit,
    stores_support: bool,
    present_classes: &[usize],
    class_count: usize,
) -> Fit {
    let to_dataset_class = |&class: &u32| present_classes[class as usize] as u32;
    let support_classes: Vec<u32> = fit.support_classes.iter().map(to_dataset_class).collect();
    let support_counts = count_by_class(&support_classes, class_count);
    match stores_support {
        true => Fit { support_classes, support_counts, ..fit },
        false => Fit { support: Vec::new(), support_classes: Vec::new(), support_counts, ..fit },
    }
}
