//! A model's logits at given rows, with the scores of its components.

use faer::Mat;
use ndarray::{Array2, Array3, ArrayViewMut3, Axis};

use crate::calibration::{Calibrator, apply_probability_floor};
use crate::components::{Ensemble, MeanFunction};
use crate::data::Features;
use crate::data::InputFormat;
use crate::error::{Error, Result};
use crate::linalg;
use crate::parallel::{self, Job};
use crate::predict::BatchRunner;

const BATCH_SIZE: usize = 64;
/// The relative ridge of [`ModelView::fit_slopes`].
const SLOPE_RIDGE: f64 = 1e-3;

/// A borrowed view of a PVM with the smooth decoder.
#[derive(Clone, Copy)]
pub(crate) struct ModelView<'m> {
    pub input: &'m InputFormat,
    pub ensemble: &'m Ensemble,
    pub calibrator: &'m Calibrator,
    pub min_probability: f64,
}

/// Rows × score columns, except `probabilities`. Two classes have one score column, for class 1.
pub(crate) struct ModelOutputs {
    /// Rows × classes.
    pub probabilities: Array2<f64>,
    /// The log probabilities, minus their mean over the classes.
    pub logits: Array2<f64>,
    /// Each component's own score, which excludes its mean function.
    pub components: Vec<Array2<f64>>,
}

impl ModelView<'_> {
    pub fn class_count(&self) -> usize {
        self.calibrator.class_count()
    }

    /// The number of score columns.
    pub fn output_count(&self) -> usize {
        self.ensemble.svms().machines.layout().columns
    }

    /// Scores a small batch of `rows` of `x`, which is already in the model's input form.
    pub fn score_batch(&self, x: Features, rows: &[usize]) -> Result<ModelOutputs> {
        let (class_count, output_count) = (self.class_count(), self.output_count());
        let to_matrix = |values: Vec<f64>, width| {
            Array2::from_shape_vec((rows.len(), width), values).expect("the lengths agree")
        };
        let scores = self.ensemble.build_scorer(x, 1)(rows)?;
        let mut probabilities = self.calibrator.predict_probabilities(&scores);
        apply_probability_floor(&mut probabilities, class_count, self.min_probability);
        let mut logits: Vec<f64> = Vec::with_capacity(rows.len() * output_count);
        for row in probabilities.chunks_exact(class_count) {
            if let [first, second] = row {
                logits.push((second / first).ln() / 2.0);
            } else {
                let start = logits.len();
                logits.extend(row.iter().map(|probability| probability.ln()));
                let mean = logits[start..].iter().sum::<f64>() / class_count as f64;
                logits[start..].iter_mut().for_each(|logit| *logit -= mean);
            }
        }
        let mut components: Vec<Array2<f64>> = Vec::with_capacity(scores.len());
        for (component, scores) in self.ensemble.components().iter().zip(&scores) {
            let mut own_scores = to_matrix(scores.compute_mean_scores(), output_count);
            if let Some(MeanFunction { component_index, slope }) = component.mean_function() {
                own_scores.scaled_add(-slope, &components[component_index]);
            }
            components.push(own_scores);
        }
        Ok(ModelOutputs {
            probabilities: to_matrix(probabilities, class_count),
            logits: to_matrix(logits, output_count),
            components,
        })
    }

    /// Scores any non-empty list of `rows`, in parallel batches.
    pub fn score_rows(&self, x: Features, rows: &[usize], job: &Job) -> Result<ModelOutputs> {
        let score = |rows| job.check_cancelled().and_then(|()| self.score_batch(x, rows));
        let batches: Result<Vec<ModelOutputs>> = parallel::map(rows.chunks(BATCH_SIZE), score);
        let batches = batches?;
        let concatenate_field = |field: &dyn Fn(&ModelOutputs) -> &Array2<f64>| {
            let views: Vec<_> = batches.iter().map(|batch| field(batch).view()).collect();
            ndarray::concatenate(Axis(0), &views).expect("the widths agree")
        };
        let indices = 0..self.ensemble.components().len();
        Ok(ModelOutputs {
            probabilities: concatenate_field(&|batch| &batch.probabilities),
            logits: concatenate_field(&|batch| &batch.logits),
            components: indices
                .map(|index| concatenate_field(&|batch| &batch.components[index]))
                .collect(),
        })
    }

    /// Computes a matrix of `shape` for each row of the user's `x`. `write` fills a batch of at
    /// most `max_batch_size` converted rows, at about `relative_cost` times the cost of predicting
    /// them.
    pub fn map_batches(
        &self,
        x: Features,
        shape: (usize, usize),
        (max_batch_size, relative_cost): (usize, f64),
        write: impl Fn(Features, &[usize], ArrayViewMut3<f64>) -> Result<()> + Sync,
    ) -> Result<Array3<f64>> {
        let output_width = shape.0 * shape.1;
        let runner = BatchRunner {
            input: self.input,
            column_count: self.ensemble.column_count(),
            output_width,
            row_cost: relative_cost * (self.ensemble.estimate_row_cost() + 1e4)
                + 10.0 * output_width as f64,
            max_batch_size,
        };
        let outputs = runner.run(x, |batches| {
            batches.for_each(|rows, outputs| {
                let outputs = ArrayViewMut3::from_shape((rows.len(), shape.0, shape.1), outputs);
                write(batches.x, rows, outputs.expect("the lengths agree"))
            })
        })?;
        Ok(outputs.into_shape_with_order((x.rows(), shape.0, shape.1)).expect("the lengths agree"))
    }

    /// A linear approximation of the calibrator: the slope of the logits in each component's own
    /// score. It is a ridge regression, shrunk to the calibrator's weights where scores are collinear.
    pub fn fit_slopes(&self, outputs: &ModelOutputs) -> Result<Vec<f64>> {
        let mut slopes: Vec<f64> =
            self.calibrator.weights.iter().map(|weights| weights.score).collect();
        for (index, component) in self.ensemble.components().iter().enumerate() {
            if let Some(mean) = component.mean_function() {
                slopes[mean.component_index] += slopes[index] * mean.slope;
            }
        }
        let centre =
            |values: &Array2<f64>| values - values.sum_axis(Axis(0)) / values.nrows() as f64;
        let scores: Vec<Array2<f64>> = outputs.components.iter().map(centre).collect();
        let mut residuals = centre(&outputs.logits);
        scores.iter().zip(&slopes).for_each(|(scores, slope)| residuals.scaled_add(-slope, scores));
        let gram = Mat::from_fn(scores.len(), scores.len(), |i, j| {
            let product = (&scores[i] * &scores[j]).sum();
            if i == j { (1.0 + SLOPE_RIDGE) * product + 1e-12 } else { product }
        });
        let mut corrections: Vec<f64> =
            scores.iter().map(|scores| (scores * &residuals).sum()).collect();
        linalg::solve(gram, &mut corrections).ok_or(Error::Overflow)?;
        Ok(slopes.iter().zip(corrections).map(|(slope, correction)| slope + correction).collect())
    }
}
