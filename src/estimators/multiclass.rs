//! Fitting all-in-one SVMs.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::machine_setters;
use crate::data::{Dataset, Sample};
use crate::error::Result;
use crate::fit::{
    ErrorRate, FitTask, FixedParams, PreparedRows, TuningParams, Validation, fit_components,
};
use crate::parallel::Job;
use crate::predict::Predictor;
use crate::svm::{AllInOneParams, MulticlassSvm, SvmGrid, check_grid};

/// The parameters of a [`MulticlassSvm`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MulticlassSvmBuilder {
    machine: AllInOneParams,
    tuning: TuningParams,
}

impl MulticlassSvm {
    /// A builder with the defaults: an RBF kernel of the median width, and C = 1.
    pub fn builder() -> MulticlassSvmBuilder {
        MulticlassSvmBuilder::default()
    }
}

impl MulticlassSvmBuilder {
    machine_setters!();

    /// Trains one SVM.
    pub fn fit(&self, data: &Dataset) -> Result<MulticlassSvm> {
        self.train(data, None).map(MulticlassSvm)
    }

    /// Trains one SVM per row of class `weights`. Tuning is done once, without them.
    pub fn fit_grid(&self, data: &Dataset, weights: ArrayView2<f64>) -> Result<SvmGrid> {
        self.train(data, Some(weights))
    }

    pub(crate) fn train(
        &self,
        data: &Dataset,
        weights: Option<ArrayView2<f64>>,
    ) -> Result<SvmGrid> {
        Job::run(f64::INFINITY, |job| {
            let sample = Sample::new(data, &self.machine.class_weight)?;
            let unit_weights = Array2::ones((1, sample.class_count()));
            let grid = weights.map_or_else(|| unit_weights.clone(), |weights| weights.to_owned());
            check_grid("weights", grid.view(), sample.class_count())?;
            let params = self.tuning.resolve(
                self.machine.clone(),
                &AllInOneParams::default(),
                data.y.len(),
            )?;
            let fitted = fit_components(&FitTask {
                data,
                rows: &PreparedRows::new(
                    data,
                    &sample,
                    params,
                    &self.tuning,
                    Validation::Unchanged,
                    job,
                )?,
                present_classes: &Vec::from_iter(0..sample.class_count()),
                tuning: &self.tuning,
                fixed: &FixedParams::default(),
                objective: &ErrorRate,
                grid: &unit_weights,
                training_grid: &grid,
                search_grid: None,
                time_limits: &[],
                allows_distant_model: false,
                keeps_duals: true,
                job,
            })?;
            let input = data.create_input_format(!self.machine.kernel.is_precomputed());
            Ok(SvmGrid {
                predictor: Predictor { input, machines: fitted.svms.machines },
                fit: fitted.fit,
                duals: fitted.duals,
                weights: grid,
                training_row_count: data.y.len(),
            })
        })
    }
}
