//! Priors, costs, intervals and explanations, against known true probabilities.

use ndarray::{Array1, Array2, Axis, array};
use rand::RngExt;

use crate::data::create_rng;
use crate::{Dataset, Error, Pvm};

/// Rows, labels and the true probability of class 1. The third column is constant.
fn generate_data(row_count: usize, seed: u64) -> (Array2<f64>, Vec<usize>, Array1<f64>) {
    let mut random = create_rng(seed, "test");
    let mut x = Array2::from_shape_simple_fn((row_count, 3), || random.random_range(-2.0..2.0));
    x.column_mut(2).fill(1.0);
    let truth = x.dot(&array![-1.5, 0.5, 0.0]).mapv(|odds: f64| 1.0 / (1.0 + odds.exp()));
    let y = truth.iter().map(|&p| usize::from(random.random_bool(p))).collect();
    (x, y, truth)
}

fn fit_model(row_count: usize, seed: u64) -> Pvm {
    let (x, y, _) = generate_data(row_count, seed);
    Pvm::builder().fit(&Dataset::new(&x, &y)).unwrap()
}

#[test]
fn intervals_cover_true_probabilities_and_shrink_with_row_count() {
    const FIT_COUNT: u64 = 6;
    let (x, _, truth) = generate_data(200, FIT_COUNT);
    let [small_sample_width, large_sample_width] = [100, 600].map(|row_count| {
        let (mut covered, mut width) = (0, 0.0);
        for seed in 0..FIT_COUNT {
            let bounds = fit_model(row_count, seed).predict_interval(&x, 0.9).unwrap();
            for (ends, p) in bounds.index_axis(Axis(1), 1).outer_iter().zip(&truth) {
                covered += u64::from((ends[0]..=ends[1]).contains(p));
                width += ends[1] - ends[0];
            }
        }
        assert!(
            covered as f64 > 0.85 * (200 * FIT_COUNT) as f64,
            "{covered} with {row_count} rows"
        );
        width
    });
    assert!(large_sample_width < 0.6 * small_sample_width);
}

#[test]
fn contributions_sum_to_logits_and_round_trip() {
    let (model, (x, ..)) = (fit_model(300, 0), generate_data(50, 1));
    let explanation = model.explain(&x).unwrap();
    let odds = (&explanation.base_values + explanation.values.sum_axis(Axis(1))).exp();
    let reconstructed = &odds / &odds.sum_axis(Axis(1)).insert_axis(Axis(1));
    assert!((reconstructed - model.predict_proba(&x).unwrap()).abs().sum() < 1e-9);
    let importances = model.feature_importances().unwrap();
    assert!(importances[0] > importances[1] && importances[1] > 0.0 && importances[2] == 0.0);

    let loaded = Pvm::from_bytes(&model.to_bytes().unwrap()).unwrap();
    assert_eq!(loaded.explain(&x).unwrap(), explanation);
    assert_eq!(loaded.feature_importances().unwrap(), importances);
    assert_eq!(loaded.predict_interval(&x, 0.9).unwrap(), model.predict_interval(&x, 0.9).unwrap());
}

#[test]
fn label_shift_is_estimated_and_corrected() {
    let (model, (x, y, _)) = (fit_model(1000, 0), generate_data(10_000, 1));
    let selected: Vec<usize> = (0..y.len()).filter(|&row| y[row] == 0 || row % 10 == 0).collect();
    let rate = selected.iter().map(|&row| y[row] as f64).sum::<f64>() / selected.len() as f64;
    let x = x.select(Axis(0), &selected);
    assert!((model.estimate_priors(&x).unwrap()[1] - rate).abs() < 0.03);
    let adjusted =
        model.with_priors(model.predict_proba(&x).unwrap(), &[1.0 - rate, rate]).unwrap();
    assert!((adjusted.column(1).mean().unwrap() - rate).abs() < 0.02);
}

#[test]
fn costs_move_the_threshold_and_invalid_options_are_rejected() {
    let (model, p) = (fit_model(40, 0), array![[0.85, 0.15], [0.75, 0.25]]);
    let costs = array![[0.0, 1.0], [4.0, 0.0]];
    assert_eq!(model.cheapest(p.view(), costs.view()).unwrap(), array![0, 1]);
    for error in [
        model.cheapest(p.view(), Array2::eye(3).view()).unwrap_err(),
        model.with_priors(p.clone(), &[-1.0, 2.0]).unwrap_err(),
        model.predict_interval(&generate_data(1, 0).0, 1.0).unwrap_err(),
    ] {
        assert!(matches!(error, Error::Parameter(_)), "{error}");
    }
}
