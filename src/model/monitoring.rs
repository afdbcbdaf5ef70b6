//! Comparing new rows with the training distribution.

use super::Pvm;
use crate::calibration::{LabelledProbabilities, apply_probability_floor};
use crate::data::{Dataset, Features};
use crate::error::{Error, Result, ensure};
use crate::insight::drift::{DriftReference, DriftReport};
use crate::parallel::Job;
use crate::validation::WeightedRows;

/// Without held-out rows, the reference probabilities are those of this many training rows.
const MAX_IN_SAMPLE_ROWS: usize = 1000;
/// The cost of finding one value's bin, in multiply-adds.
const VALUE_COST: f64 = 100.0;

impl Pvm {
    /// Compares new rows with the training distribution of each column and of the probabilities.
    /// It needs no labels.
    ///
    /// # Errors
    /// As for prediction; also if there are no rows, the kernel is precomputed, or a version before
    /// 0.3 fitted the model.
    pub fn check_drift<'a>(&self, x: impl Into<Features<'a>>) -> Result<DriftReport> {
        let x = x.into();
        ensure!(
            !self.has_precomputed_kernel(),
            Parameter,
            "check_drift requires feature columns; got kernel=\"precomputed\""
        );
        let reference = self.profile.as_ref().and_then(|profile| profile.drift.as_ref());
        let reference = reference.ok_or_else(|| {
            Error::Parameter(
                "check_drift requires histograms of the training rows, which probsvm 0.2 and \
                 earlier did not store in this model; fit it again"
                    .into(),
            )
        })?;
        ensure!(x.rows() > 0, Data, "check_drift requires at least 1 row in X; got 0");
        let probabilities = reference.probabilities.as_ref().map(|_| self.predict_proba(x));
        let probabilities = probabilities.transpose()?;
        self.input.with_model_input(x, self.ensemble.column_count(), |x| {
            Job::run(VALUE_COST * x.rows() as f64 * x.columns() as f64, |job| {
                self.input.check_values(x, 0..x.rows())?;
                reference.compare(x, probabilities.as_ref().map(|p| p.view()), job)
            })
        })
    }

    fn has_precomputed_kernel(&self) -> bool {
        self.ensemble.svms().machines.kernel().function.kind.is_precomputed()
    }

    /// The reference of [`Self::check_drift`]. A model is more confident on its training rows than
    /// on new ones, so the probabilities are the `held_out` ones, if there are any.
    pub(super) fn fit_drift_reference(
        &self,
        data: &Dataset,
        rows: &WeightedRows,
        held_out: Option<LabelledProbabilities>,
        priors: &[f64],
        job: &Job,
    ) -> Result<Option<DriftReference>> {
        if self.has_precomputed_kernel() {
            return Ok(None);
        }
        let probabilities = match held_out.filter(|held_out| !held_out.labels.is_empty()) {
            Some(mut held_out) => {
                let floor = self.options.min_probability.unwrap_or(0.0);
                let values = held_out.probabilities.as_slice_mut().unwrap_or_default();
                apply_probability_floor(values, priors.len(), floor);
                Some(held_out)
            }
            None => self.predict_training_rows(data, rows, MAX_IN_SAMPLE_ROWS, job)?,
        };
        let classes = (priors, &self.present_classes[..]);
        DriftReference::new(data, &rows.sample.class_weights, probabilities.as_ref(), classes, job)
            .map(Some)
    }

    /// The in-sample probabilities of at most `max_row_count` random training rows. `None` with the
    /// LP decoder or a precomputed kernel, or if the scores overflow.
    pub(super) fn predict_training_rows(
        &self,
        data: &Dataset,
        rows: &WeightedRows,
        max_row_count: usize,
        job: &Job,
    ) -> Result<Option<LabelledProbabilities>> {
        let Some(view) = self.get_view() else { return Ok(None) };
        let (sample, row_count) = (&rows.sample, rows.sample.len().min(max_row_count));
        let outputs = match view.score_rows(data.x, &sample.rows[..row_count], job) {
            Err(Error::Overflow) => return Ok(None),
            outputs => outputs?,
        };
        Ok(Some(LabelledProbabilities {
            probabilities: outputs.probabilities,
            labels: sample.labels[..row_count].to_vec(),
            weights: (0..row_count).map(|index| sample.row_weight(index)).collect(),
        }))
    }
}
