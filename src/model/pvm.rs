//! The fitted PVM, and its predictions.

use std::sync::OnceLock;

use ndarray::{Array1, Array2, Axis};

use super::marginalisation::predict_with_averaging;
use super::{ColumnDraws, FittedDecoder, Gate, Route, RouteParams, Smoothing, TrainingProfile};
use crate::calibration::ComponentScores;
use crate::components::Ensemble;
use crate::data::Features;
use crate::data::InputFormat;
use crate::error::Result;
use crate::linalg::argmax;
use crate::lp::LpOptions;
use crate::predict::BatchRunner;
use crate::svm::Fit;

/// A Probabilistic Vector Machine: a grid of class-weighted SVMs, the components beside it, and a
/// decoder that turns their scores into probabilities.
#[derive(Clone, Debug)]
pub struct Pvm {
    pub(crate) input: InputFormat,
    pub(crate) ensemble: Ensemble,
    pub(crate) decoder: FittedDecoder,
    /// The models that predict distant or later rows in place of this one.
    pub(crate) routes: Vec<Route>,
    /// The columns that are averaged over where their value is missing or unseen.
    pub(crate) draws: Vec<ColumnDraws>,
    pub(crate) options: LpOptions,
    pub(crate) fit: Fit,
    /// SVMs × present classes.
    pub(crate) grid: Array2<f64>,
    pub(crate) class_count: usize,
    /// The classes that had weight, in ascending order. The others have probability 0.
    pub(crate) present_classes: Vec<usize>,
    /// The column names that `smoothing` refers to, if any.
    pub(crate) column_names: Option<Vec<String>>,
    pub(crate) profile: Option<TrainingProfile>,
    /// Computed on first use.
    pub(crate) smoothing: OnceLock<Smoothing>,
}

impl Pvm {
    /// The class weights: SVMs × classes.
    pub fn grid(&self) -> Array2<f64> {
        let mut grid = Array2::zeros((self.grid.nrows(), self.class_count));
        for (&class, weights) in self.present_classes.iter().zip(self.grid.columns()) {
            grid.column_mut(class).assign(&weights);
        }
        grid
    }

    /// The stages of the fit, the selected hyperparameters and the solver's reports.
    pub fn fit(&self) -> &Fit {
        &self.fit
    }

    /// The number of basis vectors of the kernel: the centres if the model is compressed, and
    /// otherwise the support vectors or landmarks. A linear model has none.
    pub fn centres(&self) -> Option<usize> {
        self.ensemble.svms().machines.basis_size()
    }

    /// The fitted parameters besides C and γ. With those, they refit this model without tuning.
    pub fn smoothing(&self) -> &Smoothing {
        self.smoothing.get_or_init(|| {
            let (calibrator, names) = (self.decoder.calibrator(), self.column_names.as_deref());
            let mut smoothing =
                Smoothing::from_model(&self.ensemble, self.fit.components, calibrator, names);
            let profile = self.profile.as_ref().filter(|_| smoothing.offsets.is_some());
            smoothing.priors = profile.map(|profile| profile.class_priors.clone());
            for Route { gate, model } in &self.routes {
                let params = RouteParams {
                    c: model.fit.c,
                    gamma: model.fit.gamma,
                    smoothing: model.smoothing().clone(),
                };
                match gate {
                    Gate::Time(_) => smoothing.out_of_time = Some(Box::new(params)),
                    Gate::Distance { .. } => smoothing.distant = Some(Box::new(params)),
                }
            }
            smoothing
        })
    }

    /// The probabilities: rows × classes.
    pub fn predict_proba<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array2<f64>> {
        self.predict_proba_with(x, self.options)
    }

    /// The same with other options. Of those, the smooth decoder reads only `min_probability`.
    pub fn predict_proba_with<'a>(
        &self,
        x: impl Into<Features<'a>>,
        options: LpOptions,
    ) -> Result<Array2<f64>> {
        self.map_probabilities(x.into(), options, self.class_count, |probabilities, outputs| {
            for (&class, &probability) in self.present_classes.iter().zip(probabilities) {
                outputs[class] = probability;
            }
        })
    }

    /// The most probable class of each row.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array1<usize>> {
        let classes =
            self.map_probabilities(x.into(), self.options, 1, |probabilities, outputs| {
                outputs[0] = self.present_classes[argmax(probabilities.iter().copied())];
            })?;
        Ok(classes.remove_axis(Axis(1)))
    }

    /// Each SVM's class for each row: rows × SVMs.
    pub fn predict_votes<'a>(&self, x: impl Into<Features<'a>>) -> Result<Array2<usize>> {
        let (x, svm_count) = (x.into(), self.grid.nrows());
        self.build_runner(svm_count, self.ensemble.estimate_row_cost()).run(x, |batches| {
            let predict_scores = self.ensemble.build_scorer(batches.x, x.rows());
            batches.for_each(|rows, outputs| {
                let (scores, mut votes) = (predict_scores(rows)?, vec![0; svm_count]);
                let rows = ComponentScores::get_grid(&scores).rows();
                for (scores, outputs) in rows.zip(outputs.chunks_exact_mut(svm_count)) {
                    scores.compute_votes(&mut votes);
                    for (output, &vote) in outputs.iter_mut().zip(&votes) {
                        *output = self.present_classes[vote as usize];
                    }
                }
                Ok(())
            })
        })
    }

    /// Maps each row's probabilities of the present classes to `output_width` outputs.
    fn map_probabilities<O: Clone + Default + Send>(
        &self,
        x: Features,
        options: LpOptions,
        output_width: usize,
        write: impl Fn(&[f64], &mut [O]) + Sync,
    ) -> Result<Array2<O>> {
        let class_count = self.grid.ncols();
        self.decoder.kind().check_options(options, class_count)?;
        self.build_runner(output_width, self.estimate_row_cost(options)).run(x, |batches| {
            let predict = self.build_predictor(batches.x, x.rows(), options);
            let predict_all =
                |x: Features| self.build_predictor(x, 1, options)(&Vec::from_iter(0..x.rows()));
            batches.for_each(|rows, outputs| {
                let probabilities =
                    predict_with_averaging(&self.draws, (batches.x, rows), &predict, predict_all)?;
                let rows = probabilities
                    .chunks_exact(class_count)
                    .zip(outputs.chunks_exact_mut(output_width));
                rows.for_each(|(probabilities, outputs)| write(probabilities, outputs));
                Ok(())
            })
        })
    }

    /// A runner for `output_width` outputs a row, at `row_cost` multiply-adds.
    pub(super) fn build_runner(&self, output_width: usize, row_cost: f64) -> BatchRunner<'_> {
        BatchRunner {
            input: &self.input,
            column_count: self.ensemble.column_count(),
            output_width,
            row_cost,
            max_batch_size: self.ensemble.svms().machines.max_batch_size(),
        }
    }
}
