//! The regression's derivatives, and calibrators fitted to scores with known probabilities.

use faer::Mat;
use rand::RngExt;

use super::*;
use crate::data::{create_rng, sample_normal_matrix};

#[test]
fn derivatives_match_finite_differences() {
    const STEP: f64 = 1e-5;
    let (rows, classes, size) = (30, 3, 5);
    let (base, features) =
        (sample_normal_matrix(rows, classes, 1), sample_normal_matrix(rows, 2 * classes, 2));
    let labels: Vec<u32> = (0..rows as u32).map(|row| row % 3).collect();
    let feature =
        |index| Mat::from_fn(rows, classes, |row, class| features[[row, 2 * class + index]]);
    let regression = Regression {
        base: Mat::from_fn(rows, classes, |row, class| base[[row, class]]),
        features: vec![feature(0), feature(1)],
        targets: Regression::smooth_labels(
            &labels,
            |label| [0.01, 0.02, 0.05][label],
            &[0.5, 0.3, 0.2],
        ),
        weights: &(0..rows).map(|row| 0.5 + (row % 4) as f64).collect::<Vec<_>>(),
        priors: vec![Prior { mean: 0.5, precision: 2.0 }; size],
    };
    let evaluate = |moved: usize, step: f64| {
        let mut parameters = vec![0.7, 0.2, 0.1, -0.3, 0.4];
        parameters[moved] += step;
        let evaluation = regression.evaluate(parameters);
        (evaluation.objective, regression.compute_derivatives(&evaluation))
    };
    let (_, (gradient, hessian)) = evaluate(0, 0.0);
    for i in 0..size {
        let ((above, (slopes_above, _)), (below, (slopes_below, _))) =
            (evaluate(i, STEP), evaluate(i, -STEP));
        assert!((gradient[i] - (above - below) / (2.0 * STEP)).abs() < 1e-5);
        for j in 0..=i {
            let difference = (slopes_above[j] - slopes_below[j]) / (2.0 * STEP);
            assert!((hessian[(i, j)] - difference).abs() < 1e-5);
        }
    }
}

/// The calibrator of components with these `inputs`, on rows of one `weight` whose true log odds are
/// the sum of `slopes` times standard normal scores.
fn fit_calibrator(
    inputs: &[StackingInput],
    slopes: &[f64],
    row_count: usize,
    weight: f64,
    seed: u64,
) -> Calibrator {
    let (scores, mut rng) =
        (sample_normal_matrix(row_count, slopes.len(), seed), create_rng(seed, "labels"));
    let log_odds = scores.dot(&ndarray::arr1(slopes));
    let draw_label = |log_odds: &f64| u32::from(rng.random_bool(1.0 / (1.0 + (-log_odds).exp())));
    let compute_features = |scores: ndarray::ArrayView1<f64>| {
        ComponentScores::Logits(scores.to_vec()).compute_features(2, 1.0)
    };
    let params = CalibrationParams::default();
    let stacking = Stacking {
        inputs,
        features: &scores.columns().into_iter().map(compute_features).collect::<Vec<_>>(),
        labels: &log_odds.iter().map(draw_label).collect::<Vec<_>>(),
        weights: &vec![weight; row_count],
        logit_shifts: &[0.0; 2],
        params: &params,
        initial: &Calibrator::from_params(&params, inputs, ndarray::array![[0.5, 0.5]].view()),
        degrees_of_freedom: 0.0,
    };
    stacking.fit().into_calibrator().0
}

const GRID: StackingInput = StackingInput::Grid { mean: None };

/// The fitted probability of the second class at the score 0.5 of a single grid.
fn fit_probability(row_count: usize, slope: f64, weight: f64, seed: u64) -> f64 {
    let calibrator = fit_calibrator(&[GRID], &[slope], row_count, weight, seed);
    calibrator.predict_probabilities([&ComponentScores::Logits(vec![0.5])])[1]
}

#[test]
fn many_rows_recover_the_true_probabilities() {
    for slope in [0.5f64, 2.0, 6.0] {
        let expected = 1.0 / (1.0 + (-0.5 * slope).exp());
        assert!((fit_probability(20_000, slope, 1.0, 0) - expected).abs() < 0.01);
    }
}

#[test]
fn uninformative_or_reversed_scores_give_the_class_priors() {
    for (seed, slope) in (0..10).flat_map(|seed| [(seed, 0.0), (seed, -2.0)]) {
        assert!((fit_probability(1000, slope, 1.0, seed) - 0.5).abs() < 0.05);
    }
}

#[test]
fn lower_effective_weights_give_less_confidence() {
    assert!(fit_probability(200, 6.0, 0.05, 0) < fit_probability(200, 6.0, 1.0, 0) - 0.03);
}

#[test]
fn any_number_of_components_get_their_non_negative_weights() {
    let logits = StackingInput::Logits { fixed_weight: None };
    let calibrator =
        fit_calibrator(&[logits, logits, logits, GRID], &[2.0, -1.0, 0.5, 1.0], 40_000, 1.0, 0);
    let weights: Vec<f64> = calibrator.weights.iter().map(|weights| weights.score).collect();
    assert_eq!(weights[1], 0.0);
    assert!(
        (weights[0] / weights[3] - 2.0).abs() < 0.15
            && (weights[2] / weights[3] - 0.5).abs() < 0.08
    );
}
