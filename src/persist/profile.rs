//! A PVM's statistics of its training rows.

use super::container::{ANY_LENGTH, Reader, Writer, check_consistent};
use crate::error::Result;
use crate::insight::explain::Background;
use crate::insight::uncertainty::IntervalEstimator;
use crate::insight::{Interpreter, ModelView};
use crate::model::{Pvm, TrainingProfile};

impl Writer {
    pub fn write_profile(&mut self, profile: &TrainingProfile) {
        self.write_vector("profile.shares", &profile.class_priors);
        self.write_vector("profile.constant_loss", &[profile.constant_loss]);
        self.write_value("profile.sample_size", profile.sample_size);
        profile.drift.iter().for_each(|reference| self.write_drift_reference(reference));
        let Some(Interpreter { background, uncertainty }) = &profile.interpreter else { return };
        self.write_vector("background.slopes", &background.slopes);
        self.write_array("background.base", background.base.view());
        self.write_array("background.means", background.means.view());
        // Importances are stored sparsely: most columns of a vocabulary occur in no sampled row.
        let used = (0..).zip(&background.importances).filter(|used| *used.1 > 0.0);
        let (columns, importances): (Vec<usize>, Vec<f32>) = used.unzip();
        self.write_integers("background.columns", &columns);
        self.write_vector("background.sizes", &importances);
        self.write_value("background.identical_columns", &background.identical_columns);
        self.write_array("variance.lines", uncertainty.slope_terms.view());
        uncertainty.components.iter().for_each(|variance| self.write_variance(variance));
    }
}

impl Reader<'_> {
    /// The training profile of `model`; `None` in format 1.
    pub fn read_profile(&self, model: &Pvm) -> Result<Option<TrainingProfile>> {
        if !self.has_tensor("profile.shares") {
            return Ok(None);
        }
        let class_priors: Vec<f64> =
            self.read_vector("profile.shares", model.present_classes.len())?;
        check_consistent(
            "profile.shares",
            class_priors.iter().all(|prior| prior.is_normal() && (0.0..=1.0).contains(prior)),
        )?;
        let constant_loss = self.read_non_finite_array("profile.constant_loss", [1])?[0];
        let view = model.get_view().filter(|_| self.has_tensor("background.base"));
        let read_interpreter = |model| {
            Ok::<_, crate::Error>(Interpreter {
                background: self.read_background(model)?,
                uncertainty: self.read_interval_estimator(model)?,
            })
        };
        let sample_size: Option<f64> = self.read_value("profile.sample_size")?;
        check_consistent("profile.sample_size", sample_size.is_none_or(|size| size >= 1.0))?;
        Ok(Some(TrainingProfile {
            sample_size,
            drift: self.read_drift_reference(model.ensemble.column_count(), model.class_count)?,
            class_priors,
            constant_loss,
            interpreter: view.map(read_interpreter).transpose()?,
        }))
    }

    fn read_background(&self, model: ModelView) -> Result<Background> {
        let component_count = model.ensemble.components().len();
        let slopes = match self.needs_migration()? {
            true => self.migrate_slopes(component_count)?,
            false => self.read_vector("background.slopes", component_count)?,
        };
        let mut importances = vec![0.0; model.ensemble.column_count()];
        let columns = self.read_integers("background.columns", ANY_LENGTH, importances.len())?;
        let used: Vec<f32> = self.read_vector("background.sizes", columns.len())?;
        check_consistent("background.sizes", used.iter().all(|&importance| importance >= 0.0))?;
        columns
            .into_iter()
            .zip(used)
            .for_each(|(column, importance)| importances[column] = importance);
        let shape = [Background::centered_column_count(model), model.output_count()];
        let name = "background.identical_columns";
        let identical_columns =
            self.read_value::<Option<Vec<Vec<usize>>>>(name)?.unwrap_or_default();
        check_consistent(
            name,
            identical_columns.iter().flatten().all(|&column| column < shape[0]),
        )?;
        Ok(Background {
            identical_columns,
            slopes,
            base: self.read_array("background.base", [model.output_count()])?,
            means: self.read_array("background.means", shape)?,
            importances,
        })
    }

    fn read_interval_estimator(&self, model: ModelView) -> Result<IntervalEstimator> {
        let output_count = model.output_count();
        let read_variance = |component| self.read_variance(component, output_count);
        Ok(IntervalEstimator {
            slope_terms: self.read_array("variance.lines", [output_count, 3])?,
            components: model
                .ensemble
                .components()
                .iter()
                .map(read_variance)
                .collect::<Result<_>>()?,
        })
    }
}
