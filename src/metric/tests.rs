//! The gradient against finite differences, the validity of the kernel, and the batch sampler.

use faer::Mat;
use foldhash::HashSet;

use super::KernelLearner;
use super::batches::BatchSampler;
use super::family::{KernelFamily, L1Variable, Parameters, TermParameters};
use super::surrogate::Batch;
use super::whitening::Whitening;
use crate::data::table::Coding;
use crate::data::{ClassWeight, Dataset, Sample, sample_normal_matrix};
use crate::features::Marginal;
use crate::parallel::Job;
use crate::simd::Buffer;

const ROW_COUNT: usize = 60;

/// Calls `check` with a problem that has unequal sample weights, an RBF term on three correlated
/// columns, and an L1 term on a numeric column with a missing value and on a category.
fn with_problem(class_count: usize, check: impl FnOnce(&KernelFamily, &Batch, Parameters)) {
    let mut x = sample_normal_matrix(ROW_COUNT, 5, class_count as u64);
    let to_class = |i: usize| (x[[i, 0]] + 0.5 * x[[i, 3]] + 10.0).floor() as usize % class_count;
    let y: Vec<usize> = (0..ROW_COUNT).map(to_class).collect();
    let sample = Sample::new(&Dataset::new(&x, &y), &ClassWeight::None).unwrap();
    let weights: Vec<f64> = x.column(4).iter().map(|z| (0.3 * z).exp()).collect();
    let values = Mat::from_fn(ROW_COUNT, 3, |i, j| x[[i, j]] + 0.5 * x[[i, 0]]);
    (0..ROW_COUNT).for_each(|row| x[[row, 1]] = (row % 3) as f64);
    x[[7, 0]] = f64::NAN;
    let codings = [Coding::Number, Coding::Category { levels: 3 }];
    let marginals = Marginal::fit_all((&x).into(), &sample, &codings);
    let variables = [&marginals[0], &marginals[2]].map(|marginal| {
        let values = x.column(marginal.variable.column);
        let positions = values.iter().map(|&value| marginal.variable.locate(value)).collect();
        L1Variable { marginal, positions }
    });
    let family = KernelFamily {
        whitening: Some(Whitening::new(&values, &sample).unwrap()),
        numeric_values: Mat::from_fn(3, ROW_COUNT, |j, i| values[(i, j)] as f32),
        variables: variables.into(),
    };
    let build_term = |gamma, weights: &[f64]| TermParameters {
        gamma,
        mix: [0.0, -0.5, -1.5, -2.0],
        weights: weights.to_vec(),
    };
    let parameters = Parameters {
        ridge: -1.0,
        alpha: 0.2,
        terms: [build_term(-2.0, &[0.3, -0.2, 0.0]), build_term(-1.0, &[0.2, -0.4])],
        log_scales: vec![vec![0.4, -0.3, 0.0, 0.2], vec![-0.5, 0.1, 0.3]],
    };
    check(&family, &Batch::new((0..ROW_COUNT).collect(), &sample, &weights), parameters);
}

#[test]
fn gradient_matches_finite_differences() {
    const STEP: f64 = 1e-3;
    for class_count in [2, 3] {
        with_problem(class_count, |family, batch, parameters| {
            let mut gradient =
                family.parametrise::<f64>(&parameters).compute_gradient(batch).unwrap();
            let mut single =
                family.parametrise::<f32>(&parameters).compute_gradient(batch).unwrap();
            assert_eq!(gradient.values_mut().count(), parameters.clone().values_mut().count());
            let slopes = gradient.values_mut().zip(single.values_mut()).map(|(a, b)| [*a.1, *b.1]);
            for (index, slopes) in slopes.enumerate() {
                let compute_objective = |step: f64| {
                    let mut moved = parameters.clone();
                    *moved.values_mut().nth(index).unwrap().1 += step;
                    let matrix =
                        family.parametrise::<f64>(&moved).compute_kernel_matrix(&batch.rows);
                    batch.fit_leave_one_out(matrix, moved.ridge.exp()).unwrap().objective
                };
                let expected = (compute_objective(STEP) - compute_objective(-STEP)) / (2.0 * STEP);
                let is_close =
                    |slope: &f64| (slope - expected).abs() < 2e-3 * expected.abs().max(0.5);
                assert!(
                    slopes.iter().all(is_close),
                    "parameter {index}: {slopes:?} for {expected}"
                );
            }
        });
    }
}

#[test]
fn kernel_is_positive_definite_with_unit_diagonal() {
    with_problem(2, |family, batch, parameters| {
        let kernel = family.parametrise::<f64>(&parameters).compute_kernel_matrix(&batch.rows);
        assert!((0..ROW_COUNT).all(|i| (kernel[(i, i)] - 1.0).abs() < 1e-12));
        let (eigenvalues, _) = crate::linalg::symmetric_eigen(kernel.as_ref()).unwrap();
        assert!(eigenvalues.iter().all(|&value| value > 0.0));
    });
}

#[test]
fn batches_have_one_row_per_group_and_local_batches_have_neighbours() {
    const ROW_COUNT: usize = 900;
    let x = sample_normal_matrix(ROW_COUNT, 1, 0);
    let y: Vec<usize> = (0..ROW_COUNT).map(|row| row % 2).collect();
    let sample = Sample::new(&Dataset::new(&x, &y), &ClassWeight::None).unwrap();
    let groups: Vec<usize> = (0..ROW_COUNT).map(|row| row / 3).collect();
    let draw_batches = |job: &Job| {
        let learner = KernelLearner {
            x: (&x).into(),
            sample: &sample,
            weights: &sample.weights,
            groups: &groups,
            additive_scores: &[],
            seed: 0,
            job,
        };
        let compute_similarities = |centre: usize| {
            let mut values = Buffer::zeros(ROW_COUNT);
            (0..ROW_COUNT).for_each(|row| values[row] = -(row.abs_diff(centre) as f32));
            values
        };
        let mut sampler = BatchSampler::new(&learner);
        Ok([sampler.draw_batch(40).rows, sampler.draw_local_batch(40, compute_similarities).rows])
    };
    let [global, local] = Job::run(0.0, draw_batches).unwrap();
    for rows in [&global, &local] {
        assert_eq!(rows.iter().map(|&row| groups[row]).collect::<HashSet<_>>().len(), 40);
    }
    let compute_span = |rows: &[usize]| rows.iter().max().unwrap() - rows.iter().min().unwrap();
    assert!(compute_span(&local) <= 250 && compute_span(&global) > 600);
}
