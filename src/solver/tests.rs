//! Checks the optimality of the duals from their variables and their definitions alone.

use ndarray::{Array1, Array2, Axis};
use rand::RngExt;

use super::{Form, Problem, Solver, State, Status, Stopping};
use crate::data::create_rng;
use crate::kernel::{Gram, KernelFunction, Points};
use crate::parallel::Job;

const TOL: f64 = 1e-7;

/// Solves a problem with varied bounds, some of them 0, and checks its KKT conditions and duality
/// gap.
fn assert_optimal(form: Form, classes: usize, (row_count, column_count): (usize, usize), c: f64) {
    let mut random = create_rng(0, "test");
    let labels: Vec<u32> = (0..row_count).map(|row| (row % classes) as u32).collect();
    let x = Array2::from_shape_fn((row_count, column_count), |(row, j)| {
        random.random_range(-1.0..1.0) + f64::from(j == labels[row] as usize)
    });
    let bound = |row: usize| c * (row % 7) as f64 / 3.0;
    let points = Points::dense(column_count, x.iter().copied().collect());
    let gram =
        Gram::new(KernelFunction::LINEAR, &points, points.indices().collect(), None).unwrap();
    let (mut state, job) = (State::zeros(form, row_count), Job::default());
    let mut solver = Solver::new(Problem { gram: &gram, labels: &labels, form }, &|| false);
    solver.set_bounds(&mut state, bound, &job).unwrap();
    if form.has_equality() {
        solver.start_from_primal(&mut state, TOL, &job).unwrap();
    }
    let report = solver.solve(&mut state, Stopping { tol: TOL, max_iter: None }, &job).unwrap();
    assert_eq!(report.status, Status::Converged);

    // Each variable is the multiplier of a constraint `direction · f(row) ≥ margin`.
    let mut constraints = Vec::new();
    for (row, &label) in labels.iter().enumerate() {
        let one_hot = |class: usize| Array1::from_shape_fn(classes, |c| f64::from(c == class));
        for column in 0..form.column_count() {
            let value = state.x[column * state.stride() + row];
            let sign = f64::from(label) * 2.0 - 1.0;
            constraints.push(match form {
                Form::Hinge { .. } => (row, sign * value, Array1::from(vec![sign]), 1.0),
                _ if column == label as usize => continue,
                Form::WestonWatkins { .. } => {
                    (row, value, (one_hot(label as usize) - one_hot(column)) / 2.0, 1.0)
                }
                _ => {
                    (row, value, 1.0 / classes as f64 - one_hot(column), 1.0 / (classes - 1) as f64)
                }
            });
        }
    }
    let mut coefficients = Array2::zeros((row_count, form.column_count()));
    for (row, alpha, direction, _) in &constraints {
        coefficients.row_mut(*row).scaled_add(*alpha, direction);
    }
    if form.has_equality() {
        assert!(coefficients.sum_axis(Axis(0))[0].abs() < 1e-9 * c);
    }
    let weights = x.t().dot(&coefficients);
    let (scores, penalty) = (x.dot(&weights) + state.bias, weights.pow2().sum() / 2.0);
    let (mut primal, mut dual) = (penalty, -penalty);
    for (row, alpha, direction, margin) in constraints {
        let slack = margin - direction.dot(&scores.row(row));
        assert!((0.0..=bound(row)).contains(&alpha), "{form:?}: row {row} is outside its box");
        assert!(alpha == 0.0 || slack > -2.0 * TOL, "{form:?}: row {row} should decrease");
        assert!(alpha == bound(row) || slack < 2.0 * TOL, "{form:?}: row {row} should increase");
        primal += bound(row) * slack.max(0.0);
        dual += alpha * margin;
    }
    assert!((primal - dual).abs() < 1e-4 * primal, "{form:?}: the gap is {primal} − {dual}");
}

/// Few columns give a singular kernel, and many give one of full rank.
fn assert_optimal_at_all_sizes(form: Form, classes: usize) {
    for (column_count, c) in [(5, 0.05), (5, 10.0), (200, 0.01), (200, 1.0)] {
        assert_optimal(form, classes, (150, column_count), c);
    }
}

#[test]
fn the_hinge_dual_is_solved_with_and_without_a_bias() {
    assert_optimal_at_all_sizes(Form::Hinge { exact_bias: true }, 2);
    assert_optimal_at_all_sizes(Form::Hinge { exact_bias: false }, 2);
}

#[test]
fn the_weston_watkins_dual_is_solved() {
    assert_optimal_at_all_sizes(Form::WestonWatkins { classes: 4 }, 4);
}

#[test]
fn the_lee_lin_wahba_dual_is_solved() {
    assert_optimal_at_all_sizes(Form::LeeLinWahba { classes: 4 }, 4);
}

/// The first two cases start from the primal, and the last uses sweeps.
#[test]
fn a_linear_hinge_dual_of_many_rows_is_solved_with_a_bias() {
    for (shape, c) in [((5000, 5), 0.01), ((5000, 5), 30.0), ((4200, 120), 0.01)] {
        assert_optimal(Form::Hinge { exact_bias: true }, 2, shape, c);
    }
}

/// Far more variables are free than a working set holds, and they are weakly coupled.
#[test]
fn weakly_coupled_problems_are_solved_by_relaxation() {
    assert_optimal(Form::Hinge { exact_bias: false }, 2, (600, 900), 0.01);
    assert_optimal(Form::WestonWatkins { classes: 12 }, 12, (330, 400), 0.01);
    assert_optimal(Form::LeeLinWahba { classes: 12 }, 12, (330, 400), 0.01);
}

/// Solves a form with signed variables and varied bounds, and checks its constraints and duality
/// gap. Each primal is `½‖w‖² + Σ bound · loss`, plus a term for each constant of an equality.
fn assert_gap_closes(form: Form, (row_count, column_count): (usize, usize), c: f64, nu: f64) {
    let mut rng = create_rng(0, "test");
    let labels: Vec<u32> = (0..row_count).map(|row| row as u32 % 2).collect();
    let x = Array2::from_shape_fn((row_count, column_count), |(row, j)| {
        rng.random_range(-1.0..1.0) + 1.5 * f64::from(j == labels[row] as usize)
    });
    let y = Array1::from_shape_fn(row_count, |row| x[[row, 0]] + rng.random_range(-1.0..1.0));
    let bounds = Array1::from_shape_fn(row_count, |row| c * (row % 7) as f64 / 3.0);
    let total = nu * bounds.sum();
    let points = Points::dense(column_count, x.iter().copied().collect());
    let gram =
        Gram::new(KernelFunction::LINEAR, &points, points.indices().collect(), None).unwrap();
    let (mut state, job) = (State::zeros(form, row_count), Job::default());
    if form.is_regression() {
        state.set_mean(row_count, |row, _| -y[row]);
    }
    let mut solver = Solver::new(Problem { gram: &gram, labels: &labels, form }, &|| false);
    solver.set_bounds(&mut state, |row| bounds[row], &job).unwrap();
    match form {
        Form::Regression { .. } => solver.start_from_primal(&mut state, TOL, &job),
        Form::OneClass => solver.set_totals(&mut state, total, &job),
        _ => solver.set_totals(&mut state, total / 2.0, &job),
    }
    .unwrap();
    let report = solver.solve(&mut state, Stopping { tol: TOL, max_iter: None }, &job).unwrap();
    assert_eq!(report.status, Status::Converged, "{form:?}");

    let mut coefficients = Array1::<f64>::zeros(row_count);
    for column in state.x.chunks(state.stride()) {
        for (row, &value) in column[..row_count].iter().enumerate() {
            assert!(value.abs() <= bounds[row], "{form:?}: row {row} is outside its box");
            coefficients[row] += value;
        }
    }
    let expected_sum = if form == Form::OneClass { total } else { 0.0 };
    assert!((coefficients.sum() - expected_sum).abs() < 1e-9 * bounds.sum(), "{form:?}");
    let norm: f64 = state.x.iter().map(|value| value.abs()).sum();
    assert!(form.has_zero_sum() || (norm - total).abs() < 1e-9 * total, "{form:?}");

    let weights = x.t().dot(&coefficients);
    let (scores, penalty) = (x.dot(&weights) + state.bias, weights.pow2().sum() / 2.0);
    let signs = Array1::from_shape_fn(row_count, |row| f64::from(labels[row]) * 2.0 - 1.0);
    let (errors, multiplier) = ((&y - &scores).abs(), state.norm_multiplier);
    let (slacks, primal_term, dual_term) = match form {
        Form::NuHinge => (-multiplier - &signs * &scores, multiplier * total, 0.0),
        Form::OneClass => (-&scores, state.bias * total, 0.0),
        Form::NuRegression => (errors - multiplier, multiplier * total, y.dot(&coefficients)),
        Form::Regression { epsilon } => {
            (errors - epsilon, 0.0, y.dot(&coefficients) - epsilon * norm)
        }
        _ => unreachable!("`assert_optimal` covers the other forms"),
    };
    let primal = penalty + primal_term + bounds.dot(&slacks.mapv(|slack| slack.max(0.0)));
    let dual = dual_term - penalty;
    let tolerance = 2.0 * TOL * bounds.sum() * multiplier.abs().max(1.0);
    assert!((primal - dual).abs() < tolerance, "{form:?}: the gap is {primal} − {dual}");
    assert!((report.objective - dual).abs() < tolerance, "{form:?}");
}

/// The kernel is singular with 5 columns, and has full rank with 200.
fn assert_gap_closes_at_all_sizes(form: Form) {
    for (column_count, c, nu) in [(5, 0.05, 0.9), (5, 10.0, 0.4), (200, 0.01, 0.1), (200, 1.0, 0.7)]
    {
        assert_gap_closes(form, (150, column_count), c, nu);
    }
    assert_gap_closes(form, (2000, 5), 0.1, 0.4);
}

#[test]
fn the_nu_hinge_dual_is_solved() {
    assert_gap_closes_at_all_sizes(Form::NuHinge);
}

#[test]
fn the_one_class_dual_is_solved() {
    assert_gap_closes_at_all_sizes(Form::OneClass);
    assert_gap_closes(Form::OneClass, (700, 5), 1.0, 1.0);
}

#[test]
fn the_regression_dual_is_solved() {
    assert_gap_closes_at_all_sizes(Form::Regression { epsilon: 0.2 });
    assert_gap_closes_at_all_sizes(Form::Regression { epsilon: 0.0 });
    // Too wide for the primal start, so it uses sweeps.
    assert_gap_closes(Form::Regression { epsilon: 0.2 }, (2000, 60), 0.01, 0.0);
}

/// With 200 columns and C = 1 the rows are interpolated, so ε is 0.
#[test]
fn the_nu_regression_dual_is_solved() {
    assert_gap_closes_at_all_sizes(Form::NuRegression);
    assert_gap_closes(Form::NuRegression, (700, 5), 1.0, 1.0);
}
