//! The additive model on simulated rows whose logits are known.

use ndarray::Array2;
use rand::RngExt;

use super::AdditiveData;
use super::backfit::AdditiveFit;
use crate::data::{ClassWeight, Dataset, Sample, create_rng, sample_normal_matrix};
use crate::features::Marginal;
use crate::parallel::Job;

const ROW_COUNT: usize = 4000;

/// A linear effect, a nonlinear effect and an interaction. The last two columns are noise.
fn compute_log_odds(x: &Array2<f64>, row: usize) -> f64 {
    x[[row, 0]] + 1.5 * x[[row, 1]].abs() + x[[row, 2]] * x[[row, 3]] - 1.0
}

fn simulate_data() -> (Array2<f64>, Vec<usize>) {
    let (x, mut random) = (sample_normal_matrix(ROW_COUNT, 6, 0), create_rng(0, "labels"));
    let draw =
        |row| usize::from(random.random_bool(1.0 / (1.0 + (-compute_log_odds(&x, row)).exp())));
    let y = (0..ROW_COUNT).map(draw).collect();
    (x, y)
}

/// Fits with one fold, which holds out every fifth row.
fn fit_with_one_fold(x: &Array2<f64>, y: &[usize]) -> AdditiveFit {
    let data = Dataset::new(x, y);
    let sample = Sample::new(&data, &ClassWeight::None).unwrap();
    let additive_data = AdditiveData {
        marginals: &Marginal::fit_all(data.x, &sample, &data.codings()),
        rows: &[(data.x, &sample.rows)],
        labels: &sample.labels,
        weights: &sample.weights,
        logit_offsets: &[0.0; 2],
    };
    let factors = |_| (0..ROW_COUNT).map(|row| f64::from(row % 5 != 0)).collect();
    Job::run(f64::INFINITY, |job| additive_data.fit(1, factors, job)).unwrap()
}

#[test]
fn fit_recovers_main_effects_and_interaction_and_ignores_noise() {
    let (x, y) = simulate_data();
    let fit = fit_with_one_fold(&x, &y);
    // A score is half of the log odds.
    let errors = (0..ROW_COUNT)
        .map(|row| (2.0 * f64::from(fit.scores[row]) - compute_log_odds(&x, row)).abs());
    assert!(errors.sum::<f64>() / (ROW_COUNT as f64) < 0.25);
    let (informative, noise) = fit.importance.split_at(4);
    assert!(
        informative.iter().all(|importance| noise.iter().all(|other| *importance > 20.0 * other))
    );
}

#[test]
fn lookup_tables_reproduce_training_scores() {
    let (x, y) = simulate_data();
    let (fit, rows) = (fit_with_one_fold(&x, &y), (0..100).collect::<Vec<_>>());
    let predicted = fit.model.predict_scores((&x).into(), &rows);
    assert!(predicted.iter().zip(&fit.scores).all(|(a, &b)| (a - f64::from(b)).abs() < 0.01));
}

#[test]
fn fold_model_does_not_depend_on_held_out_labels() {
    let (x, y) = simulate_data();
    let flipped: Vec<usize> =
        (0..ROW_COUNT).map(|row| y[row] ^ usize::from(row % 5 == 0)).collect();
    let (before, after) = (fit_with_one_fold(&x, &y), fit_with_one_fold(&x, &flipped));
    let change = |a: &[f32], b: &[f32]| {
        a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f32>() / ROW_COUNT as f32
    };
    let full_model_change = change(&before.scores, &after.scores);
    assert!(change(&before.fold_scores[0], &after.fold_scores[0]) < 0.05 * full_model_change);
}
