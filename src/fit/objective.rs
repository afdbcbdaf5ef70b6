//! The losses that a search minimises on held-out rows.

use ndarray::{Array2, ArrayView2};

use super::Target;
use crate::calibration::{
    CalibrationParams, Calibrator, ComponentScores, LabelledProbabilities, ScoreFeatures, Stacking,
    StackingFit, StackingInput,
};
use crate::error::Result;
use crate::lp::{LpDecoder, LpOptions, LpSolver};
use crate::parallel;

/// Two losses differ if their paired difference exceeds this many standard errors.
const SIGNIFICANT_STANDARD_ERRORS: f64 = 1.0;
/// Error rates are compared with this multiple of the log loss added, which breaks their ties.
const TIE_BREAK_WEIGHT: f64 = 1e-7;
/// The LP may give a class the probability 0, which the log loss reads as this.
const MIN_LP_PROBABILITY: f64 = 1e-15;
/// A score keeps the probabilities of at most this many batches of held-out rows.
const MAX_KEPT_BATCHES: usize = 32;

/// The out-of-fold predictions of one candidate.
pub(crate) struct HeldOutRows<'h> {
    /// For each batch of rows, the scores of each component. The grid's are last.
    pub batches: &'h [Vec<ComponentScores>],
    pub inputs: &'h [StackingInput],
    pub grid: ArrayView2<'h, f64>,
    pub labels: Vec<u32>,
    /// Effective weights.
    pub weights: Vec<f64>,
    pub logit_shifts: &'h [f64],
    /// The degrees of freedom of the learnt kernel, over the weight of the rows it was learnt on.
    pub optimism: f64,
}

/// The quality of one candidate.
#[derive(Clone, Debug)]
pub(crate) struct Score {
    /// The loss that is reported.
    pub loss: f64,
    /// The loss that is compared, with penalties and tie breaks.
    pub objective: f64,
    /// Each held-out row's term of the loss.
    row_losses: Vec<f64>,
    /// The fraction of the loss without the SVMs that they remove.
    pub gain: f64,
    /// `gain` less two standard errors, which are large if a class is rare.
    pub gain_lower_bound: f64,
    pub calibrator: Option<Calibrator>,
    /// The calibrator's probabilities on some of the held-out rows.
    pub held_out: Option<LabelledProbabilities>,
}

impl Score {
    /// The loss without penalties.
    pub fn sum_row_losses(&self) -> f64 {
        self.row_losses.iter().sum()
    }

    /// Whether the objective is significantly above that of `other`, which is of the same rows.
    pub fn is_significantly_above(&self, other: &Self) -> bool {
        let differences = self.row_losses.iter().zip(&other.row_losses).map(|(a, b)| a - b);
        let mean = differences.clone().sum::<f64>() / self.row_losses.len() as f64;
        let variance: f64 = differences.map(|difference| (difference - mean).powi(2)).sum();
        // Where the rows are of one class, their losses differ only by rounding.
        let margin = SIGNIFICANT_STANDARD_ERRORS * variance.sqrt() + f64::EPSILON.sqrt();
        self.objective - other.objective > margin
    }
}

pub(crate) trait Objective: Sync {
    fn target(&self) -> Target;

    /// Scores a candidate. A calibrator is built only for a score that `is_final`, with all folds.
    fn score(&self, rows: &HeldOutRows, is_final: bool) -> Result<Score>;
}

/// The log loss of the calibrator.
pub(crate) struct CalibratedLogLoss<'p>(pub &'p CalibrationParams);

impl Objective for CalibratedLogLoss<'_> {
    fn target(&self) -> Target {
        Target::CalibratedProbabilities
    }

    fn score(&self, rows: &HeldOutRows, is_final: bool) -> Result<Score> {
        let total: f64 = rows.weights.iter().sum();
        Ok(rows.with_stacking_fit(self.0, |fit| {
            let loss_sum: f64 = fit.row_losses().iter().sum();
            let objective = (loss_sum + fit.penalty()) / total;
            let row_losses = fit.row_losses().iter().map(|loss| loss / total).collect();
            let (calibrator, gain) = is_final.then(|| fit.into_calibrator()).unzip();
            let gain = gain.unwrap_or(1.0);
            // The variance of a gain in log likelihood is twice the gain.
            let gain_lower_bound = gain - 2.0 * (2.0 * gain.abs() / loss_sum).sqrt();
            let held_out = calibrator.as_ref().map(|calibrator| rows.predict_sample(calibrator));
            Score {
                loss: objective,
                objective,
                row_losses,
                gain,
                gain_lower_bound,
                calibrator,
                held_out,
            }
        }))
    }
}

/// The error rate of the first SVM.
pub(crate) struct ErrorRate;

impl Objective for ErrorRate {
    fn target(&self) -> Target {
        Target::Labels
    }

    fn score(&self, rows: &HeldOutRows, _is_final: bool) -> Result<Score> {
        let sum_losses = |fit: StackingFit| fit.row_losses().iter().sum::<f64>();
        let log_loss = rows.with_stacking_fit(&CalibrationParams::default(), sum_losses)
            / rows.weights.iter().sum::<f64>();
        let score = rows.score_votes(|votes, label| Ok(f64::from(votes[0] != label)))?;
        Ok(Score { objective: score.loss + TIE_BREAK_WEIGHT * log_loss, ..score })
    }
}

/// The log loss of the LP decoder.
pub(crate) struct LpLogLoss<'d> {
    pub decoder: &'d LpDecoder,
    pub options: LpOptions,
}

impl Objective for LpLogLoss<'_> {
    fn target(&self) -> Target {
        Target::LpProbabilities
    }

    fn score(&self, rows: &HeldOutRows, _is_final: bool) -> Result<Score> {
        let options = LpOptions { solver: LpSolver::Simplex, ..self.options };
        let mut decoder = self.decoder.new_row_decoder(&options)?;
        let mut probabilities = vec![0.0; rows.grid.ncols()];
        let score = rows.score_votes(|votes, label| {
            decoder.decode(votes, &mut probabilities)?;
            Ok(-probabilities[label as usize].max(MIN_LP_PROBABILITY).ln())
        })?;
        Ok(Score { objective: score.loss + rows.optimism, ..score })
    }
}

impl HeldOutRows<'_> {
    fn with_stacking_fit<R>(
        &self,
        params: &CalibrationParams,
        read: impl FnOnce(StackingFit) -> R,
    ) -> R {
        let initial = Calibrator::from_params(params, self.inputs, self.grid);
        let compute_features = |component_index: usize| {
            let batches: Vec<Vec<ScoreFeatures>> = parallel::map(self.batches, |scores| {
                scores[component_index].compute_features(self.grid.ncols(), initial.sharpness)
            });
            batches.concat()
        };
        let stacking = Stacking {
            inputs: self.inputs,
            features: &(0..self.inputs.len()).map(compute_features).collect::<Vec<_>>(),
            labels: &self.labels,
            weights: &self.weights,
            logit_shifts: self.logit_shifts,
            params,
            initial: &initial,
            degrees_of_freedom: self.optimism * self.weights.iter().sum::<f64>(),
        };
        read(stacking.fit())
    }

    /// The probabilities of evenly spaced batches.
    fn predict_sample(&self, calibrator: &Calibrator) -> LabelledProbabilities {
        let stride = self.batches.len().div_ceil(MAX_KEPT_BATCHES);
        let (mut probabilities, mut indices, mut start) = (Vec::new(), Vec::new(), 0);
        for (batch_index, scores) in self.batches.iter().enumerate() {
            let end = start + ComponentScores::get_grid(scores).rows().len();
            if batch_index % stride == 0 {
                probabilities.extend(calibrator.predict_probabilities(scores));
                indices.extend(start..end);
            }
            start = end;
        }
        let shape = (indices.len(), calibrator.class_count());
        let get_weight = |&index: &usize| {
            self.weights[index] * self.logit_shifts[self.labels[index] as usize].exp()
        };
        LabelledProbabilities {
            probabilities: Array2::from_shape_vec(shape, probabilities).expect("the lengths agree"),
            labels: indices.iter().map(|&index| self.labels[index]).collect(),
            weights: indices.iter().map(get_weight).collect(),
        }
    }

    /// The weighted mean of `compute_loss(votes, label)`. Votes cannot be shifted to other class
    /// priors afterwards, so the rows have their sample weights.
    fn score_votes(
        &self,
        mut compute_loss: impl FnMut(&[u32], u32) -> Result<f64>,
    ) -> Result<Score> {
        let get_weight =
            |(weight, &label): (&f64, &u32)| weight * self.logit_shifts[label as usize].exp();
        let weights: Vec<f64> = self.weights.iter().zip(&self.labels).map(get_weight).collect();
        let total: f64 = weights.iter().sum();
        let mut votes = vec![0; self.grid.nrows()];
        let grids = self.batches.iter().map(|scores| ComponentScores::get_grid(scores));
        let rows = grids.flat_map(|batch| batch.rows()).zip(&self.labels).zip(&weights);
        let row_losses = rows.map(|((scores, &label), weight)| {
            scores.compute_votes(&mut votes);
            Ok(weight / total * compute_loss(&votes, label)?)
        });
        let row_losses: Vec<f64> = row_losses.collect::<Result<_>>()?;
        let loss = row_losses.iter().sum();
        Ok(Score {
            loss,
            objective: loss,
            row_losses,
            gain: 1.0,
            gain_lower_bound: 0.0,
            calibrator: None,
            held_out: None,
        })
    }
}
