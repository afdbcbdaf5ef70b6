//! Intervals for the true class probabilities.
//!
//! Each class's logit is modelled as a Gaussian process, with the variance of the Laplace
//! approximation, in which a row has the Fisher information `p (1 − p)`. The variance is a sum over
//! the model's terms: the intercept, the overall slope, and each component. A component's prior
//! variance is estimated from its fitted function, so the variance includes smoothing bias as well as
//! noise. The kernel's variance grows with the estimated [`interaction`] strength. A class's bounds are a
//! normal interval on its one-vs-rest log odds, widened in the tails.

mod interaction;

use ndarray::{Array2, Array3, ArrayView1, s};

use super::view::{ModelOutputs, ModelView};
use crate::components::variance::constants::{
    MIN_VARIANCE, PRIOR_INFORMATION, TAIL_LOG_ODDS, TAIL_POWER,
};
use crate::components::variance::{FisherSample, SampleScores, check_f32_range, weighted_mean};
use crate::components::{Component, ComponentVariance};
use crate::data::Features;
use crate::error::Result;
use crate::validation::WeightedRows;

const BATCH_SIZE: usize = 64;

/// All variances refer to a score column's logit, which for two classes is the log odds.
#[derive(Clone, Debug)]
pub(crate) struct IntervalEstimator {
    /// For each score column: the information-weighted mean log odds, the variance of the intercept
    /// at that mean, and the variance of the slope.
    pub slope_terms: Array2<f64>,
    /// One for each component.
    pub components: Vec<ComponentVariance>,
}

/// A class's one-vs-rest log odds, without the cancellation in `1 − p`.
fn log_odds(p: ArrayView1<f64>, class: usize) -> f64 {
    (p[class] / complement_probability(p, class)).ln()
}

fn complement_probability(p: ArrayView1<f64>, class: usize) -> f64 {
    match p[class] {
        ..0.99 => 1.0 - p[class],
        _ => p.iter().enumerate().filter(|other| other.0 != class).map(|other| other.1).sum(),
    }
}

impl IntervalEstimator {
    /// The scores belong to the first rows of `training_rows`: those of the final model, and those
    /// before compression.
    pub fn new(
        model: ModelView,
        slopes: &[f64],
        x: Features,
        training_rows: &WeightedRows,
        [scores, uncompressed_scores]: [&ModelOutputs; 2],
        rank: Option<usize>,
        importances: &[f32],
    ) -> Result<Self> {
        let ((row_count, output_count), class_count) = (scores.logits.dim(), model.class_count());
        // The information follows the observed class frequencies, not the weighted ones.
        let mut p =
            &scores.probabilities / &ArrayView1::from(&training_rows.logit_shifts).mapv(f64::exp);
        p.outer_iter_mut().for_each(|mut p| p /= p.sum());
        let weights = &training_rows.effective_weights;
        let scale = weights.iter().sum::<f64>() / weights[..row_count].iter().sum::<f64>();
        // Only differences between logits are identified, which adds a factor of `k / (k − 1)`.
        let scale = scale
            * if output_count == 1 { 1.0 } else { class_count as f64 / (class_count - 1) as f64 };
        let information = Array2::from_shape_fn((row_count, output_count), |(index, c)| {
            scale
                * weights[index]
                * (p[[index, c]] * complement_probability(p.row(index), c)).max(1e-6)
        });
        let mut slope_terms = Array2::zeros((output_count, 3));
        for (c, h) in information.columns().into_iter().enumerate() {
            let odds = scores
                .probabilities
                .outer_iter()
                .map(|p| log_odds(p, c + class_count - output_count));
            let pairs: Vec<(f64, f64)> = h.iter().copied().zip(odds).collect();
            let mean_odds = weighted_mean(pairs.iter().copied());
            let sum_of_squares: f64 =
                pairs.iter().map(|(h, odds)| h * (odds - mean_odds).powi(2)).sum();
            let variances = [h.sum() + PRIOR_INFORMATION[0], sum_of_squares + PRIOR_INFORMATION[1]];
            slope_terms.row_mut(c).assign(&ndarray::arr1(&[
                mean_odds,
                1.0 / variances[0],
                1.0 / variances[1],
            ]));
        }
        check_f32_range(&slope_terms)?;
        let (rows, logit_scale) =
            (&training_rows.sample.rows[..row_count], if output_count == 1 { 2.0 } else { 1.0 });
        let has_additive = model.ensemble.find_additive().is_some();
        let residual_factor = match has_additive {
            true => interaction::estimate_residual_factor(model, x, rows, scores, importances)?,
            false => 1.0,
        };
        let sample = FisherSample {
            x,
            rows,
            training_rows,
            information,
            logit_scale,
            rank,
            residual_factor,
            has_additive,
        };
        let fit_variance = |(index, component): (usize, &Component)| {
            let (current, uncompressed) =
                (&scores.components[index], &uncompressed_scores.components[index]);
            component
                .fit_variance(&sample, SampleScores { slope: slopes[index], current, uncompressed })
        };
        let components = model.ensemble.components().iter().enumerate().map(fit_variance);
        Ok(Self { slope_terms, components: components.collect::<Result<_>>()? })
    }

    /// Rows × `class_count` × 2. `present_classes` maps the model's classes to their indices.
    pub fn predict_bounds(
        &self,
        model: ModelView,
        x: Features,
        z_score: f64,
        (present_classes, class_count): (&[usize], usize),
    ) -> Result<Array3<f64>> {
        model.map_batches(x, (class_count, 2), (BATCH_SIZE, 2.0), |x, rows, mut out| {
            let probabilities = model.score_batch(x, rows)?.probabilities;
            let mut variances = Array2::zeros((rows.len(), model.output_count()));
            for (component, variance) in model.ensemble.components().iter().zip(&self.components) {
                component.add_variances(variance, x, rows, &mut variances)?;
            }
            for ((p, mut variances), mut out) in
                probabilities.outer_iter().zip(variances.outer_iter_mut()).zip(out.outer_iter_mut())
            {
                variances += &self.slope_terms.column(1);
                variances += MIN_VARIANCE;
                let weighted_sum =
                    p.iter().zip(&variances).map(|(p, variance)| p * p * variance).sum();
                for (c, &class) in present_classes.iter().enumerate() {
                    let (odds, output) = (log_odds(p, c), c.min(variances.len() - 1));
                    let sign = if variances.len() == 1 && c == 0 { -1.0 } else { 1.0 };
                    let slope_term = self.slope_terms.row(output);
                    let from_mean = odds - sign * slope_term[0];
                    let variance = one_vs_rest_variance(p, variances.view(), weighted_sum, c)
                        + slope_term[2] * from_mean.powi(2);
                    let [low, high] = [-1.0, 1.0].map(|side: f64| {
                        // The tail term needs log odds that are extreme both absolutely and
                        // relative to the class's mean, because a class may be rare.
                        let tail_distance = (side * odds).min(side * from_mean).max(0.0);
                        let variance = variance + (tail_distance / TAIL_LOG_ODDS).powi(TAIL_POWER);
                        // An overflowing kernel variance gives the interval [0, 1].
                        let half_width = z_score * variance.sqrt().min(1e100);
                        1.0 / (1.0 + (-odds - side * half_width).exp())
                    });
                    out.slice_mut(s![class, ..])
                        .assign(&ndarray::arr1(&[low.min(p[c]), high.max(p[c])]));
                }
            }
            Ok(())
        })
    }
}

/// The variance of a class's one-vs-rest log odds, by the delta method.
///
/// `weighted_sum` is `Σ p² v` over all classes, which keeps the cost per row linear in the classes.
fn one_vs_rest_variance(
    p: ArrayView1<f64>,
    variances: ArrayView1<f64>,
    weighted_sum: f64,
    class: usize,
) -> f64 {
    if variances.len() == 1 {
        return variances[0];
    }
    let term = |class: usize| p[class].powi(2) * variances[class];
    // Subtracting the dominant term from the sum would cancel catastrophically.
    let other_sum = match term(class) {
        class_term if class_term < weighted_sum / 2.0 => weighted_sum - class_term,
        _ => (0..p.len()).filter(|&other| other != class).map(term).sum(),
    };
    variances[class] + other_sum / complement_probability(p, class).powi(2)
}
