//! Decisions from a PVM's probabilities: label shift, costs, intervals and explanations.

use ndarray::{Array1, Array2, Array3, ArrayView2, Axis};
use statrs::distribution::{ContinuousCDF, Normal};

use super::{Decoder, Pvm, priors};
use crate::calibration::LabelledProbabilities;
use crate::components::Ensemble;
use crate::data::{Dataset, Features};
use crate::error::{Error, Result, ensure};
use crate::insight::drift::DriftReference;
use crate::insight::explain::Explanation;
use crate::insight::{Interpreter, ModelView};
use crate::linalg::argmax;
use crate::parallel::Job;
use crate::validation::WeightedRows;

/// Statistics of the training rows. Files of format 1 do not have them.
#[derive(Clone, Debug)]
pub(crate) struct TrainingProfile {
    /// The weighted class proportions, for the classes that are present.
    pub class_priors: Vec<f64>,
    /// The log loss of predicting the class priors, with rows weighted as in validation.
    pub constant_loss: f64,
    /// `None` with the LP decoder or a precomputed kernel.
    pub interpreter: Option<Interpreter>,
    /// The effective number of rows behind `class_priors`; `None` in format 2.
    pub sample_size: Option<f64>,
    /// `None` with a precomputed kernel, and in format 2.
    pub drift: Option<DriftReference>,
}

impl Pvm {
    /// Adds the training profile to an otherwise final model. If the model was compressed,
    /// `uncompressed` holds the components before compression. `held_out` are the probabilities
    /// from the calibration, if it ran.
    pub(crate) fn with_profile(
        self,
        data: &Dataset,
        rows: &WeightedRows,
        uncompressed: Option<&Ensemble>,
        held_out: Option<LabelledProbabilities>,
        job: &Job,
    ) -> Result<Self> {
        let totals = Array1::from(rows.sample.class_totals());
        let class_priors = (&totals / totals.sum()).mapv(|prior| prior.max(f64::MIN_POSITIVE));
        let mut training_priors = class_priors.clone();
        if self.decoder.kind() == Decoder::Smooth {
            training_priors /= &Array1::from(rows.logit_shifts.clone()).exp();
            training_priors /= training_priors.sum();
        }
        let mut validation_counts = training_priors.clone();
        if let Some((_, labels)) = data.validation {
            validation_counts.fill(0.0);
            let classes =
                labels.iter().filter_map(|label| self.present_classes.binary_search(label).ok());
            classes.for_each(|class| validation_counts[class] += 1.0);
        }
        let constant_loss = -validation_counts.dot(&training_priors.ln()) / validation_counts.sum();
        let interpreter = match self.get_view() {
            Some(model) => {
                Interpreter::new(model, data.x, rows, (self.fit.components, uncompressed), job)?
            }
            None => None,
        };
        let drift = self.fit_drift_reference(data, rows, held_out, &class_priors.to_vec(), job)?;
        Ok(Self {
            profile: Some(TrainingProfile {
                sample_size: Some(priors::compute_sample_size(rows, class_priors.view())),
                drift,
                class_priors: class_priors.to_vec(),
                constant_loss,
                interpreter,
            }),
            ..self
        })
    }

    /// The view for explanations and intervals; none with the LP decoder or a precomputed kernel.
    pub(crate) fn get_view(&self) -> Option<ModelView<'_>> {
        let has_columns = !self.ensemble.svms().machines.kernel().function.kind.is_precomputed();
        Some(ModelView {
            input: &self.input,
            ensemble: &self.ensemble,
            calibrator: self.decoder.calibrator().filter(|_| has_columns)?,
            min_probability: self.options.min_probability.unwrap_or(0.0),
        })
    }

    /// The view that `method` needs, or an error if this kind of model does not support `method`.
    fn require_view(&self, method: &str) -> Result<ModelView<'_>> {
        self.get_view().ok_or_else(|| {
            Error::Parameter(match self.decoder.kind() {
                Decoder::Smooth => {
                    format!("{method} requires feature columns; got kernel=\"precomputed\"")
                }
                Decoder::Lp => format!(
                    "{method} requires decoder=\"smooth\"; the LP decoder's probabilities are \
                     piecewise constant"
                ),
            })
        })
    }

    fn require_profile(&self, method: &str) -> Result<&TrainingProfile> {
        self.profile.as_ref().ok_or_else(|| {
            Error::Parameter(format!(
                "{method} requires statistics of the training rows, which probsvm 0.1 did not \
                 store in this model; fit it again"
            ))
        })
    }

    fn require_interpreter(&self, method: &str) -> Result<(ModelView<'_>, &Interpreter)> {
        let model = self.require_view(method)?;
        Ok((model, self.require_profile(method)?.interpreter.as_ref().ok_or(Error::Overflow)?))
    }

    fn check_class_count(&self, actual: usize) -> Result<()> {
        let class_count = self.class_count;
        ensure!(
            actual == class_count,
            Data,
            "probabilities must have {class_count} columns, one per class; got {actual}"
        );
        Ok(())
    }

    /// Expands one value per present class to all classes, with 0 for the absent ones.
    fn expand_to_all_classes(&self, values: impl IntoIterator<Item = f64>) -> Array1<f64> {
        let mut all = Array1::zeros(self.class_count);
        self.present_classes.iter().zip(values).for_each(|(&class, value)| all[class] = value);
        all
    }

    /// The class priors that the probabilities refer to: the weighted class proportions of the
    /// training rows.
    ///
    /// # Errors
    /// If version 0.1 fitted the model.
    pub fn priors(&self) -> Result<Array1<f64>> {
        Ok(self.expand_to_all_classes(self.require_profile("priors")?.class_priors.iter().copied()))
    }

    /// Adjusts this model's `probabilities` to a population with the class `priors` (label shift).
    /// Only their ratios matter, so they may be counts.
    ///
    /// # Errors
    /// If a shape is wrong, a prior is negative, or one is positive for a class that had no weight.
    pub fn with_priors(
        &self,
        mut probabilities: Array2<f64>,
        priors: &[f64],
    ) -> Result<Array2<f64>> {
        self.check_class_count(probabilities.ncols())?;
        priors::apply_label_shift(&mut probabilities, &self.priors()?.to_vec(), priors)?;
        Ok(probabilities)
    }

    /// The class of minimum expected cost for each row of this model's `probabilities`, where
    /// `costs[[true, predicted]]` is the cost of a prediction. A tie goes to the lowest class
    /// index.
    ///
    /// # Errors
    /// If a shape is wrong, or a cost is not finite.
    pub fn cheapest(
        &self,
        probabilities: ArrayView2<f64>,
        costs: ArrayView2<f64>,
    ) -> Result<Array1<usize>> {
        self.check_class_count(probabilities.ncols())?;
        let class_count = self.class_count;
        ensure!(
            costs.dim() == (class_count, class_count),
            Parameter,
            "costs must have the shape ({class_count}, {class_count}); got {:?}",
            costs.dim()
        );
        for cost in costs {
            ensure!(cost.is_finite(), Parameter, "costs must be finite; got {cost}");
        }
        let costs = costs.t().as_standard_layout().into_owned();
        Ok(probabilities
            .map_axis(Axis(1), |p| argmax(costs.outer_iter().map(|cost| -cost.dot(&p)))))
    }

    /// Estimates the class priors of unlabelled rows, assuming that the class-conditional
    /// distributions are those of the training rows. The estimate is shrunk towards
    /// [`Self::priors`] where the model or the rows carry little information.
    ///
    /// # Errors
    /// As for prediction; also if there are no rows, or version 0.1 fitted the model.
    pub fn estimate_priors<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array1<f64>> {
        self.estimate_priors_from_probabilities(self.predict_proba(x)?.view())
    }

    /// [`Self::estimate_priors`], from this model's `probabilities`.
    pub(crate) fn estimate_priors_from_probabilities(
        &self,
        probabilities: ArrayView2<f64>,
    ) -> Result<Array1<f64>> {
        self.check_class_count(probabilities.ncols())?;
        let profile = self.require_profile("estimate_priors")?;
        let training_priors = Array1::from(profile.class_priors.clone());
        let probabilities = probabilities.select(Axis(1), &self.present_classes);
        ensure!(
            probabilities.nrows() > 0,
            Data,
            "estimate_priors requires at least 1 row in X; got 0"
        );
        let priors = priors::estimate_priors(probabilities, training_priors, profile.sample_size)?;
        Ok(self.expand_to_all_classes(priors))
    }

    /// Rows × classes × 2: a lower and an upper bound on each true probability. Over rows from the
    /// training distribution, the coverage is approximately `level`.
    ///
    /// # Errors
    /// As for prediction; also if `level` is not between 0 and 1, the kernel is precomputed, the
    /// decoder is the LP, or version 0.1 fitted the model.
    pub fn predict_interval<'a>(
        &self,
        x: impl Into<Features<'a>>,
        level: f64,
    ) -> Result<Array3<f64>> {
        ensure!(
            level > 0.0 && level < 1.0,
            Parameter,
            "level must be strictly between 0 and 1, such as 0.9; got {level}"
        );
        let (model, interpreter) = self.require_interpreter("predict_interval")?;
        let z_score = -Normal::standard().inverse_cdf((1.0 - level) / 2.0);
        let (x, classes) = (x.into(), (&self.present_classes[..], self.class_count));
        self.mix_intervals(
            x,
            level,
            interpreter.uncertainty.predict_bounds(model, x, z_score, classes)?,
        )
    }

    /// [`Self::predict_interval`] in a population with the class `priors`, which are taken as exact.
    ///
    /// # Errors
    /// As for [`Self::predict_interval`] and [`Self::with_priors`].
    pub fn predict_interval_with_priors<'a>(
        &self,
        x: impl Into<Features<'a>>,
        level: f64,
        priors: &[f64],
    ) -> Result<Array3<f64>> {
        let (x, factors) = (x.into(), self.compute_prior_ratios(priors)?);
        let mut bounds = self.predict_interval(x, level)?;
        priors::shift_bounds(&mut bounds, self.predict_proba(x)?.view(), &factors);
        Ok(bounds)
    }

    /// [`Self::explain`] in a population with the class `priors`, which change only the base values.
    ///
    /// # Errors
    /// As for [`Self::explain`] and [`Self::with_priors`].
    pub fn explain_with_priors<'a>(
        &self,
        x: impl Into<Features<'a>>,
        priors: &[f64],
    ) -> Result<Explanation> {
        let (ratios, mut explanation) = (self.compute_prior_ratios(priors)?, self.explain(x)?);
        explanation.base_values += &ratios.ln();
        Ok(explanation)
    }

    fn compute_prior_ratios(&self, priors: &[f64]) -> Result<Array1<f64>> {
        priors::compute_prior_ratios(&self.priors()?.to_vec(), priors)
    }

    /// Each column's contribution to each row's prediction. A categorical column has one
    /// contribution, not one per level.
    ///
    /// # Errors
    /// As for prediction; also if the kernel is precomputed, the decoder is the LP, or version 0.1
    /// fitted the model.
    pub fn explain<'a>(&self, x: impl Into<Features<'a>>) -> Result<Explanation> {
        let (model, interpreter) = self.require_interpreter("explain")?;
        let x = x.into();
        let explanation =
            interpreter.background.explain(model, x, &self.present_classes, self.class_count)?;
        let explanation = self.mix_explanations(x, explanation)?;
        Ok(Explanation {
            values: self.input.sum_by_field(explanation.values, Axis(1)),
            ..explanation
        })
    }

    /// Each column's proportion of the absolute contributions, on a sample of the training rows.
    /// They sum to 1, unless the model uses no column.
    ///
    /// # Errors
    /// If the kernel is precomputed, the decoder is the LP, or version 0.1 fitted the model.
    pub fn feature_importances(&self) -> Result<Array1<f64>> {
        self.require_interpreter("feature_importances_")?;
        let importances = self.get_column_importances().unwrap_or_default();
        let importances: Array1<f64> =
            importances.iter().map(|&importance| f64::from(importance)).collect();
        let importances = self.input.sum_by_field(importances, Axis(0));
        Ok(&importances / importances.sum().max(f64::MIN_POSITIVE))
    }

    /// The log loss of predicting the class priors for every row, as a baseline for the losses of
    /// the [trials](crate::Fit::trials). `None` if version 0.1 fitted the model.
    pub fn constant_loss(&self) -> Option<f64> {
        self.profile.as_ref().map(|profile| profile.constant_loss)
    }
}
