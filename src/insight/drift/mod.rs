//! Drift detection: new rows against the training distribution of each column and probability.
//!
//! With the proportions `p` of the training rows and `q` of the new rows in the bins of a
//! [`histogram`], the population stability index is `PSI = Σ (q − p) ln(q / p)`. Without drift it is
//! about `(bins − 1)(1/n + 1/m)` for `n` and `m` rows, so a fixed threshold alone would flag small
//! samples. A column is flagged if its PSI is large and a two-sample G-test is significant too.

mod histogram;

use ndarray::ArrayView2;
use serde::Serialize;
use statrs::function::gamma::checked_gamma_ur;

pub(crate) use self::histogram::{Bins, Histogram, Histograms};
use self::histogram::{MISSING_BIN, RARE_BIN, UNSEEN_BIN};
use crate::calibration::LabelledProbabilities;
use crate::data::{ClassWeight, Dataset, Features, Sample};
use crate::error::Result;
use crate::parallel::Job;

/// The conventional PSI from which a change is worth investigating.
const MIN_DRIFT_PSI: f64 = 0.1;
/// The family-wise error rate of the tests of one report, with the Bonferroni correction.
const SIGNIFICANCE_LEVEL: f64 = 0.01;
/// The training histograms count at most this many rows, which adds under 0.001 to a PSI.
const MAX_REFERENCE_ROWS: usize = 20_000;
/// The bin edges of a probability, as log odds relative to its class prior. Quantiles would also
/// resolve differences between tiny probabilities, which vary between the models of the folds.
const LOG_ODDS_EDGES: [f64; 8] = [-3.0, -2.0, -1.0, -0.35, 0.35, 1.0, 2.0, 3.0];

/// How far one column, or one class's probability, is from its training distribution.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Drift {
    /// The population stability index. Below 0.1 is stable, and above 0.25 is a large change.
    pub psi: f64,
    /// The p-value of the hypothesis that the distribution is unchanged.
    pub p_value: f64,
    /// Whether the change is significant, and either the PSI is at least 0.1 or all values are
    /// missing.
    pub is_drifted: bool,
    /// The fraction of the new rows whose value is missing.
    pub missing_rate: f64,
    /// The same in the training rows.
    pub training_missing_rate: f64,
    /// The fraction of the new rows with a level that the model lacks, or with a number outside
    /// the training range.
    pub unseen_rate: f64,
    /// The same in the training rows, where it counts the levels that were too rare to keep.
    pub training_unseen_rate: f64,
}

/// The result of [`Pvm::check_drift`](crate::Pvm::check_drift).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DriftReport {
    /// The number of new rows.
    pub row_count: usize,
    /// The index and the drift of each monitored column: all but the ignored ones, and those of a
    /// sparse matrix with under 10 stored values.
    pub columns: Vec<(usize, Drift)>,
    /// The index of each class and the drift of its probability; empty with the LP decoder.
    pub probabilities: Vec<(usize, Drift)>,
}

impl DriftReport {
    /// The indices of the drifted columns, in descending order of PSI.
    pub fn drifted_columns(&self) -> Vec<usize> {
        let mut drifted: Vec<_> = self.columns.iter().filter(|entry| entry.1.is_drifted).collect();
        drifted.sort_by(|a, b| b.1.psi.total_cmp(&a.1.psi));
        drifted.into_iter().map(|entry| entry.0).collect()
    }
}

/// The training distribution that new rows are compared with.
#[derive(Clone, Debug)]
pub(crate) struct DriftReference {
    pub columns: Histograms,
    /// Its columns are class indices.
    pub probabilities: Option<Histograms>,
}

impl DriftReference {
    /// `class_weights`, `held_out` and `priors` are of the `present_classes`.
    pub fn new(
        data: &Dataset,
        class_weights: &[f64],
        held_out: Option<&LabelledProbabilities>,
        (priors, present_classes): (&[f64], &[usize]),
        job: &Job,
    ) -> Result<Self> {
        // Not the sample of the fit, in which identical rows are combined.
        let sample = Sample::new(data, &ClassWeight::None)?.shuffled(0);
        let row_count = sample.len().min(MAX_REFERENCE_ROWS);
        let (rows, weights) = (&sample.rows[..row_count], &sample.weights[..row_count]);
        let fit_probabilities = |held_out: &LabelledProbabilities| {
            // Class weights change the probabilities, but not the population of rows.
            let weights: Vec<f64> = (held_out.weights.iter().zip(&held_out.labels))
                .map(|(weight, &label)| weight / class_weights[label as usize])
                .collect();
            let bins = priors.iter().map(|&prior| build_probability_bins(prior)).enumerate();
            let (x, rows) = ((&held_out.probabilities).into(), Vec::from_iter(0..weights.len()));
            let mut histograms = Histograms::from_bins(x, bins, &rows, &weights, job)?;
            for histogram in &mut histograms.columns {
                histogram.column = present_classes[histogram.column];
            }
            Ok::<_, crate::Error>(histograms)
        };
        Ok(Self {
            columns: Histograms::fit(data.x, &data.input_codings(), rows, weights, job)?,
            probabilities: held_out.map(fit_probabilities).transpose()?,
        })
    }

    /// Compares the rows `x`, in the model's input form, and their `probabilities`.
    pub fn compare(
        &self,
        x: Features,
        probabilities: Option<ArrayView2<f64>>,
        job: &Job,
    ) -> Result<DriftReport> {
        let test_count = self.columns.columns.len()
            + self.probabilities.as_ref().map_or(0, |histograms| histograms.columns.len());
        let level = SIGNIFICANCE_LEVEL / test_count as f64;
        let compare_all = |histograms: &Histograms, x: Features| -> Result<Vec<_>> {
            let counts = histograms.count_rows(x, x.rows(), |row| (row, 1.0), job)?;
            let compare = |(histogram, counts): (&Histogram, Vec<f64>)| {
                let training = (&histogram.proportions[..], histograms.sample_size);
                (histogram.column, measure_drift(training, &counts, level))
            };
            Ok(histograms.columns.iter().zip(counts).map(compare).collect())
        };
        Ok(DriftReport {
            row_count: x.rows(),
            columns: compare_all(&self.columns, x)?,
            probabilities: match self.probabilities.as_ref().zip(probabilities) {
                Some((histograms, probabilities)) => compare_all(histograms, probabilities.into())?,
                None => Vec::new(),
            },
        })
    }
}

fn build_probability_bins(prior: f64) -> Bins {
    let to_probability = |log_odds: f64| prior / (prior + (1.0 - prior) * (-log_odds).exp());
    Bins::Numeric([&[-1.0][..], &LOG_ODDS_EDGES.map(to_probability), &[2.0]].concat())
}

/// Compares the `counts` of new rows with the `proportions` of `training_size` training rows, at
/// the significance `level`.
fn measure_drift((proportions, training_size): (&[f32], f64), counts: &[f64], level: f64) -> Drift {
    let new_size: f64 = counts.iter().sum();
    let training: Vec<f64> = proportions.iter().copied().map(f64::from).collect();
    let new: Vec<f64> = counts.iter().map(|count| count / new_size).collect();
    // Whether a rare level occurred in training is chance, so rare and unseen levels share a bin.
    let merge_rare = |proportions: &[f64]| {
        let mut merged = proportions.to_vec();
        merged[UNSEEN_BIN] += std::mem::take(&mut merged[RARE_BIN]);
        merged
    };
    let (mut psi, mut log_likelihood_ratio, mut bin_count) = (0.0, 0.0, 0.0);
    for (p, q) in merge_rare(&training).into_iter().zip(merge_rare(&new)) {
        if p + q == 0.0 {
            continue;
        }
        // An empty bin counts as half a row, which keeps the logarithm finite.
        let (floored_p, floored_q) =
            (p.max(q.min(0.5 / training_size)), q.max(p.min(0.5 / new_size)));
        psi += (floored_q - floored_p) * (floored_q / floored_p).ln();
        let pooled = (training_size * p + new_size * q) / (training_size + new_size);
        let divergence = |p: f64| if p > 0.0 { p * (p / pooled).ln() } else { 0.0 };
        log_likelihood_ratio += training_size * divergence(p) + new_size * divergence(q);
        bin_count += 1.0;
    }
    // The χ² tail of twice the ratio. It is undefined for one bin or equal proportions.
    let p_value = checked_gamma_ur((bin_count - 1.0) / 2.0, log_likelihood_ratio).unwrap_or(1.0);
    Drift {
        psi,
        p_value,
        is_drifted: p_value < level && (psi >= MIN_DRIFT_PSI || new[MISSING_BIN] == 1.0),
        missing_rate: new[MISSING_BIN],
        training_missing_rate: training[MISSING_BIN],
        unseen_rate: new[UNSEEN_BIN],
        training_unseen_rate: training[UNSEEN_BIN],
    }
}
