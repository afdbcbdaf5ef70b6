//! The network's gradient, its contributions, and the independence of its held-out logits.

use ndarray::Array2;

use super::problem::Problem;
use super::trainer::Trainer;
use super::{FoldNetworks, fit_network};
use crate::components::{Contributions, LogitTrainingData};
use crate::data::{ClassWeight, Dataset, Sample, create_rng, sample_normal_matrix};
use crate::features::Marginal;
use crate::parallel::Job;
use crate::validation::{Fold, WeightedRows};

const ROW_COUNT: usize = 120;

/// Some values of the first column are missing, which gives it a second variable with levels.
fn simulate_data(column_count: usize, class_count: usize) -> (Array2<f64>, Vec<usize>) {
    let mut x = sample_normal_matrix(ROW_COUNT, column_count, 0);
    let get_class = |row| (9.0 + 2.0 * x[[row, 0]] * x[[row, 1]]) as usize % class_count;
    let y = (0..ROW_COUNT).map(get_class).collect();
    (0..ROW_COUNT).step_by(7).for_each(|row| x[[row, 0]] = f64::NAN);
    (x, y)
}

/// Calls `work` on rows of unequal weights, with one fold that holds out the first 20.
fn with_data<R>(x: &Array2<f64>, y: &[usize], work: impl FnOnce(&LogitTrainingData) -> R) -> R {
    let dataset = Dataset::new(x, y);
    let sample = Sample::new(&dataset, &ClassWeight::None).unwrap();
    let marginals = Marginal::fit_all(dataset.x, &sample, &dataset.codings());
    let rows = WeightedRows {
        groups: (0..ROW_COUNT).collect(),
        effective_weights: (0..ROW_COUNT).map(|row| 1.0 + (row % 3) as f64).collect(),
        logit_shifts: vec![0.0; sample.class_count()],
        sample,
    };
    let is_training = (0..ROW_COUNT).map(|row| row >= 20).collect();
    let fold = Fold { is_training, held_out: (0..20).collect() };
    let (dataset, rows, folds, marginals) = (&dataset, &rows, &[&fold], &marginals);
    work(&LogitTrainingData { dataset, rows, folds, marginals, seed: 0, job: &Job::default() })
}

#[test]
fn gradient_matches_finite_differences() {
    for class_count in [2, 3] {
        let (x, y) = simulate_data(3, class_count);
        with_data(&x, &y, |data| {
            let mut problem = Problem::new(data, None, 1);
            problem.hyperparameters.dropout_rate = 0.0;
            let mut trainer = Trainer::new(&problem, create_rng(0, "test"));
            trainer.compute_gradient(&problem, &Vec::from_iter(0..ROW_COUNT as u32));
            let parameters = trainer.optimiser.parameters.clone();
            let mut compute_loss = |index: usize, change: f32| {
                trainer.optimiser.average = parameters.clone();
                trainer.optimiser.average[index] += change;
                let members = vec![trainer.build_averaged_member(&problem)];
                let network =
                    super::Network { embedding: problem.embedding.clone(), members, step_count: 1 };
                let scores = network.predict_scores(data.dataset.x, &data.rows.sample.rows);
                let rows = scores.chunks(problem.output_count()).zip(&y).zip(&problem.weights);
                let losses = rows.map(|((scores, &label), &weight)| {
                    let logits = if let &[score] = scores { &[-score, score] } else { scores };
                    let normaliser = logits.iter().map(|logit| logit.exp()).sum::<f64>();
                    f64::from(weight) * (normaliser.ln() - logits[label])
                });
                losses.sum::<f64>() / ROW_COUNT as f64
            };
            let entry_count = problem.embedding.entry_count();
            let indices = (0..entry_count).chain((entry_count..parameters.len()).rev().step_by(11));
            let expected: Vec<(usize, f64)> = indices
                .map(|index| {
                    (index, (compute_loss(index, 1e-3) - compute_loss(index, -1e-3)) / 2e-3)
                })
                .collect();
            assert!(expected.iter().any(|(_, slope)| slope.abs() > 0.01));
            for (index, slope) in expected {
                let actual = f64::from(trainer.gradient[index]);
                assert!((actual - slope).abs() < 5e-4, "{index}: {actual} is not {slope}");
            }
        });
    }
}

#[test]
fn contributions_sum_to_the_scores_less_a_constant() {
    let (x, y) = simulate_data(4, 3);
    with_data(&x, &y, |data| {
        let (network, rows) = (fit_network(data, 20).unwrap(), Vec::from_iter(0..10));
        let mut contributions: Vec<_> = rows.iter().map(|_| Contributions::dense(4, 3)).collect();
        network.build_attributor(2.0).add(data.dataset.x, &rows, &mut contributions);
        let scores = network.predict_scores(data.dataset.x, &rows);
        let get_base = |row: usize, output: usize| {
            2.0 * scores[3 * row + output] - contributions[row].values.column(output).sum()
        };
        assert!((scores[0] - scores[3]).abs() > 0.01);
        for (row, output) in ndarray::indices((10, 3)) {
            assert!((get_base(row, output) - get_base(0, output)).abs() < 1e-4);
        }
    });
}

/// The columns are too many for the network, so they are screened by the labels.
#[test]
fn held_out_logits_do_not_depend_on_which_held_out_row_has_which_label() {
    let (x, mut y) = simulate_data(200, 2);
    let predict =
        |y: &[usize]| with_data(&x, y, |data| FoldNetworks::predict(data, 0..1, 5).unwrap());
    let (expected, original_labels) = (predict(&y), y.clone());
    y[..20].reverse();
    assert_ne!(y, original_labels);
    assert_eq!(predict(&y), expected);
}
