//! Label shift: adjusting probabilities to other class priors, and estimating those priors.
//!
//! If the class priors change from `t` to `π` while the class-conditional distributions stay fixed,
//! Bayes' rule multiplies each probability by `π_c / t_c`. The log likelihood of `π` on unlabelled
//! rows is `Σ_i ln Σ_c π_c p_ic / t_c` (Saerens, Latinne and Decaestecker 2002), which is concave.
//!
//! The model's own errors do not average out over the new rows, and a weak model amplifies them. So
//! the likelihood is tempered to the information that the training rows can support, and combined
//! with a Dirichlet prior of one row at `t`.

use faer::Mat;
use ndarray::{Array1, Array2, Array3, ArrayView1, ArrayView2, Axis};

use super::{FittedDecoder, Pvm};
use crate::calibration::LabelledProbabilities;
use crate::data::Dataset;
use crate::error::{Result, ensure};
use crate::linalg;
use crate::parallel::Job;
use crate::validation::WeightedRows;

const MAX_ITERATIONS: usize = 100;
/// Newton's method stops when the predicted gain in log likelihood is below this.
const TOLERANCE: f64 = 1e-9;
/// The variance of the error in a model's mean probability, relative to the sampling variance of
/// its training priors. It was chosen on simulations of weak models.
const CALIBRATION_VARIANCE_RATIO: f64 = 0.3;
/// Fixed offsets are adjusted to new class priors on at most this many training rows.
const MAX_OFFSET_ROWS: usize = 4000;
/// Class priors whose logarithms differ by less than this are equal up to rounding.
const PRIOR_TOLERANCE: f64 = 1e-9;

/// The validated `π_c / t_c`, after normalising `priors` to sum to 1.
pub(super) fn compute_prior_ratios(training_priors: &[f64], priors: &[f64]) -> Result<Array1<f64>> {
    let (actual, class_count) = (priors.len(), training_priors.len());
    ensure!(
        actual == class_count,
        Parameter,
        "priors must have {class_count} entries, one per class; got {actual}"
    );
    for (class, (&prior, &training_prior)) in priors.iter().zip(training_priors).enumerate() {
        ensure!(
            prior.is_finite() && prior >= 0.0,
            Parameter,
            "priors must be finite and not negative; got {prior}"
        );
        ensure!(
            prior == 0.0 || training_prior > 0.0,
            Parameter,
            "priors[{class}] must be 0, because that class had no weight in the fit; got {prior}"
        );
    }
    let max_prior = priors.iter().copied().fold(0.0, f64::max);
    ensure!(max_prior > 0.0, Parameter, "priors must have a positive entry; they are all 0");
    // Dividing by the maximum first keeps the sum finite.
    let priors = &ArrayView1::from(priors) / max_prior;
    Ok(&priors / priors.sum() / ArrayView1::from(training_priors).mapv(|prior| prior.max(1e-300)))
}

/// Adjusts `probabilities` from `training_priors` to `priors`, which need not sum to 1.
pub(super) fn apply_label_shift(
    probabilities: &mut Array2<f64>,
    training_priors: &[f64],
    priors: &[f64],
) -> Result<()> {
    let ratios = compute_prior_ratios(training_priors, priors)?;
    for mut row in probabilities.rows_mut() {
        row *= &ratios;
        // The LP decoder can give 0 to every class with a positive prior; fall back to the priors.
        if row.sum() == 0.0 {
            row.assign(&(&ratios * &ArrayView1::from(training_priors)));
        }
        row /= row.sum();
    }
    Ok(())
}

/// Multiplies the odds of `bounds` by the factor that the prior `ratios` put on each class's
/// one-vs-rest odds under `probabilities`.
pub(super) fn shift_bounds(
    bounds: &mut Array3<f64>,
    probabilities: ArrayView2<f64>,
    ratios: &Array1<f64>,
) {
    for (mut bounds, p) in bounds.outer_iter_mut().zip(probabilities.outer_iter()) {
        let shifted = &p * ratios;
        let (other_sums, shifted_other_sums) = (sum_others(p), sum_others(shifted.view()));
        for (class, mut bounds) in bounds.outer_iter_mut().enumerate() {
            let other_ratio = shifted_other_sums[class] / other_sums[class];
            bounds.mapv_inplace(|bound| match (ratios[class], other_ratio) {
                (0.0, _) => 0.0,
                (_, 0.0) => 1.0,
                (ratio, _) => bound * ratio / (bound * ratio + (1.0 - bound) * other_ratio),
            });
        }
    }
}

/// For each entry, the sum of the others, without the cancellation of subtracting it from the total.
fn sum_others(values: ArrayView1<f64>) -> Vec<f64> {
    let (mut sums, mut before, mut after) = (vec![0.0; values.len()], 0.0, 0.0);
    for (index, mirrored) in (0..values.len()).zip((0..values.len()).rev()) {
        sums[index] += before;
        sums[mirrored] += after;
        (before, after) = (before + values[index], after + values[mirrored]);
    }
    sums
}

/// The effective number of training rows behind the class `priors`. It is below the row count if
/// weights inflate a rare class.
pub(super) fn compute_sample_size(rows: &WeightedRows, priors: ArrayView1<f64>) -> f64 {
    let mut counts = Array1::from_elem(priors.len(), f64::MIN_POSITIVE);
    for (&label, weight) in rows.sample.labels.iter().zip(&rows.effective_weights) {
        counts[label as usize] += weight;
    }
    (1.0 / (priors.pow2() / counts).sum()).max(1.0)
}

/// Estimates the class priors of the rows with these `probabilities`, which refer to the positive
/// `training_priors` of `training_size` rows. Format 2 lacks that size, and is not tempered.
///
/// The priors are unconstrained: subtracting `total · Σπ` from the objective makes them sum to 1 at
/// the maximum.
pub(super) fn estimate_priors(
    probabilities: Array2<f64>,
    training_priors: Array1<f64>,
    training_size: Option<f64>,
) -> Result<Array1<f64>> {
    let (row_count, class_count) = probabilities.dim();
    let ratios = probabilities / &training_priors;
    let row_weight = training_size.map_or(1.0, |training_size| {
        // The fraction of the labels' variance that the probabilities claim to explain.
        let explained = (&ratios - 1.0).pow2().dot(&training_priors).sum()
            / (row_count * (class_count - 1)) as f64;
        let supported_size = training_size / (1.0 + CALIBRATION_VARIANCE_RATIO / explained);
        supported_size / (supported_size + row_count as f64)
    });

    let total = row_weight * row_count as f64 + 1.0;
    let objective = |priors: &Array1<f64>| {
        row_weight * ratios.dot(priors).ln().sum() + training_priors.dot(&priors.ln())
            - total * priors.sum()
    };
    Job::run(1e3 * (row_count * class_count) as f64, |job| {
        let mut priors = training_priors.clone();
        for _ in 0..MAX_ITERATIONS {
            job.check_cancelled()?;
            // The step is relative to the current priors, which keeps the Hessian well conditioned.
            let posteriors = &ratios * &priors / ratios.dot(&priors).insert_axis(Axis(1));
            let gradient =
                row_weight * posteriors.sum_axis(Axis(0)) + &training_priors - total * &priors;
            let hessian =
                row_weight * posteriors.t().dot(&posteriors) + Array2::from_diag(&training_priors);
            let mut step = gradient.to_vec();
            let hessian = Mat::from_fn(class_count, class_count, |a, b| hessian[[a, b]]);
            let solved = linalg::solve(hessian, &mut step);
            let step = Array1::from(step);
            if solved.is_none() || gradient.dot(&step) < TOLERANCE {
                break;
            }
            let current = objective(&priors);
            let max_step = 0.9 / step.fold(0.9f64, |max, step| max.max(-step));
            let mut candidates =
                (0..30).map(|halvings| &priors * (1.0 + max_step * 0.5f64.powi(halvings) * &step));
            let Some(improved) = candidates.find(|priors| objective(priors) > current) else {
                break;
            };
            priors = improved;
        }
        Ok(&priors / priors.sum())
    })
}

impl Pvm {
    /// Adjusts offsets that were fitted at the class `previous_priors` to those of `rows`.
    ///
    /// The refitted components follow only part of the label shift. The remaining fraction of it is
    /// the one that maximises the likelihood of the training rows.
    pub(crate) fn with_adjusted_offsets(
        mut self,
        previous_priors: &[f64],
        data: &Dataset,
        rows: &WeightedRows,
        job: &Job,
    ) -> Result<Self> {
        let totals = Array1::from(rows.sample.class_totals());
        let shift = (&totals / totals.sum() / ArrayView1::from(previous_priors)).ln();
        if shift.iter().all(|shift| shift.abs() < PRIOR_TOLERANCE) {
            return Ok(self);
        }
        let predicted = self.predict_training_rows(data, rows, MAX_OFFSET_ROWS, job)?;
        if let (Some(predicted), FittedDecoder::Smooth(calibrator)) = (predicted, &mut self.decoder)
        {
            let fraction = fit_shift_fraction(&predicted, &shift);
            let offsets = calibrator.offsets.iter_mut().zip(&shift);
            offsets.for_each(|(offset, shift)| *offset += fraction * shift);
        }
        Ok(self)
    }
}

/// The fraction from 0 to 1 of the logit `shift` that maximises the likelihood of `rows`, by
/// bisection on the derivative.
fn fit_shift_fraction(rows: &LabelledProbabilities, shift: &Array1<f64>) -> f64 {
    let weights = ArrayView1::from(&rows.weights);
    let observed = weights.dot(&Array1::from_iter(rows.labels.iter().map(|&c| shift[c as usize])));
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..16 {
        let fraction = f64::midpoint(low, high);
        let factors = (fraction * shift).exp();
        let means = rows.probabilities.dot(&(&factors * shift)) / rows.probabilities.dot(&factors);
        if weights.dot(&means) < observed { low = fraction } else { high = fraction }
    }
    low
}
