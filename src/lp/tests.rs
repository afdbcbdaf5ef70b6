use ndarray::{Array2, array};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

use super::*;
use crate::error::Error;

#[derive(Debug)]
struct Case {
    grid: Array2<f64>,
    votes: Vec<u32>,
    options: LpOptions,
}

impl Case {
    /// Mixes ordinary input with every kind of degeneracy.
    fn random(seed: u64, max_classes: usize, max_rows: usize) -> Self {
        let rng = &mut Rng::seed_from_u64(seed);
        let class_count = rng.random_range(2..=max_classes);
        let row_count = if rng.random_bool(0.1) { 1 } else { rng.random_range(1..=max_rows) };
        let grid = random_grid(rng, row_count, class_count);
        let votes = random_votes(rng, &grid);
        let even = 1.0 / class_count as f64;
        let etas = [None, None, Some(15.0), Some(1.0), Some(2.0), Some(1.001)];
        let floors = [
            None,
            None,
            None,
            Some(0.0),
            Some(0.0),
            Some(even / 2.0),
            Some(even * 0.999),
            Some(even),
        ];
        let options = LpOptions {
            eta: etas[rng.random_range(0..etas.len())],
            min_probability: floors[rng.random_range(0..floors.len())],
            solver: LpSolver::Simplex,
        };
        Self { grid, votes, options }
    }

    fn decode(&self, solver: LpSolver) -> Vec<f64> {
        decode(&self.grid, &self.votes, LpOptions { solver, ..self.options }).unwrap()
    }

    fn eta(&self) -> f64 {
        self.options.eta.unwrap_or(self.grid.len() as f64)
    }

    fn floor(&self) -> f64 {
        LpDecoder::new(self.grid.view()).unwrap().build_program(&self.options).unwrap().floor
    }

    /// The objective as published, term by term.
    fn objective(&self, p: &[f64]) -> f64 {
        let mut sum = 0.0;
        for (weights, &vote) in self.grid.outer_iter().zip(&self.votes) {
            for (weight, probability) in weights.iter().zip(p) {
                let d = weight * probability - weights[vote as usize] * p[vote as usize];
                sum += if d > 0.0 { self.eta() * d } else { d };
            }
        }
        sum
    }

    fn assert_feasible(&self, p: &[f64]) {
        let floor = self.floor();
        assert!(p.iter().all(|&p| p >= floor), "{p:?} for {self:?}");
        assert!((p.iter().sum::<f64>() - 1.0).abs() < 1e-10, "{p:?} for {self:?}");
    }

    fn assert_no_worse(&self, p: &[f64], alternative: &[f64]) {
        let (objective, other_objective) = (self.objective(p), self.objective(alternative));
        let tolerance = 1e-9 * (self.grid.sum() + other_objective.abs());
        assert!(
            objective <= other_objective + tolerance,
            "{objective} at {p:?}, {other_objective} at {alternative:?} for {self:?}"
        );
    }
}

fn random_grid(rng: &mut Rng, row_count: usize, class_count: usize) -> Array2<f64> {
    let kind = rng.random_range(0..6);
    let mut grid = Array2::from_shape_simple_fn((row_count, class_count), || match kind {
        0 => f64::from(rng.random_range(1..4)),
        1 => f64::from(rng.random_range(0..3)),
        2 => 10_f64.powf(rng.random_range(-4.0..0.0)),
        3 if rng.random_bool(0.5) => 0.0,
        _ => rng.random(),
    });
    let (normalised, repeated) = (rng.random_bool(0.7), rng.random_bool(0.3));
    for mut weights in grid.outer_iter_mut() {
        if weights.sum() == 0.0 {
            weights.fill(1.0);
        }
        if normalised {
            weights /= weights.sum();
        }
    }
    let distinct = if repeated { rng.random_range(1..5) } else { row_count };
    Array2::from_shape_fn(grid.dim(), |(row, class)| grid[(row % distinct, class)])
}

/// Votes of ideal machines, some of them replaced by noise. Some classes may get none.
fn random_votes(rng: &mut Rng, grid: &Array2<f64>) -> Vec<u32> {
    let voted =
        if rng.random_bool(0.3) { rng.random_range(1..=grid.ncols()) } else { grid.ncols() };
    let power = [0, 1, 4][rng.random_range(0..3)];
    let truth: Vec<f64> = (0..voted).map(|_| rng.random::<f64>().powi(power)).collect();
    let noise = [0.0, 0.1, 1.0][rng.random_range(0..3)];
    let mut votes = ideal_votes(grid, &truth);
    for vote in &mut votes {
        if rng.random_bool(noise) {
            *vote = rng.random_range(0..voted as u32);
        }
    }
    votes
}

fn ideal_votes(grid: &Array2<f64>, truth: &[f64]) -> Vec<u32> {
    let vote = |row| {
        let score = |class: usize| grid[(row, class)] * truth[class];
        (0..truth.len()).max_by(|&a, &b| score(a).total_cmp(&score(b))).unwrap() as u32
    };
    (0..grid.nrows()).map(vote).collect()
}

fn decode(grid: &Array2<f64>, votes: &[u32], options: LpOptions) -> Result<Vec<f64>> {
    let mut probabilities = vec![f64::NAN; grid.ncols()];
    LpDecoder::new(grid.view())?.new_row_decoder(&options)?.decode(votes, &mut probabilities)?;
    Ok(probabilities)
}

fn options(eta: f64, floor: f64) -> LpOptions {
    LpOptions { eta: Some(eta), min_probability: Some(floor), ..LpOptions::default() }
}

fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    let close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(close, "{actual:?} is not {expected:?}");
}

#[cfg(feature = "highs")]
#[test]
fn simplex_reaches_the_objective_of_highs() {
    for (seeds, max_classes, max_rows) in [(0..400, 6, 30), (400..430, 12, 80), (430..436, 60, 20)]
    {
        for seed in seeds {
            let case = Case::random(seed, max_classes, max_rows);
            let (simplex, highs) = (case.decode(LpSolver::Simplex), case.decode(LpSolver::Highs));
            case.assert_feasible(&simplex);
            case.assert_no_worse(&simplex, &highs);
            case.assert_no_worse(&highs, &simplex);
        }
    }
}

#[cfg(not(feature = "highs"))]
#[test]
fn choosing_highs_without_it_names_the_feature() {
    let options = LpOptions { solver: LpSolver::Highs, ..LpOptions::default() };
    let outcome = decode(&array![[0.5, 0.5]], &[0], options);
    assert!(
        matches!(outcome, Err(Error::Parameter(message)) if message.contains("feature `highs`"))
    );
}

#[test]
fn no_feasible_point_nearby_is_better() {
    for seed in 0..400 {
        let case = Case::random(seed, 7, 30);
        let (p, floor) = (case.decode(LpSolver::Simplex), case.floor());
        case.assert_feasible(&p);
        // Scaling a subset of the classes keeps the breakpoints within it, as the best edges do.
        for subset in 1..(1 << p.len()) - 1 {
            let scaled = |class: usize| {
                if subset >> class & 1 == 1 { p[class] * 1.001 + 1e-9 } else { p[class] }
            };
            let mut alternative: Vec<f64> = (0..p.len()).map(scaled).collect();
            let sum: f64 = alternative.iter().sum();
            alternative.iter_mut().for_each(|p| *p /= sum);
            if alternative.iter().all(|&p| p >= floor) {
                case.assert_no_worse(&p, &alternative);
            }
        }
    }
}

#[test]
fn ideal_votes_recover_the_probabilities() {
    let rng = &mut Rng::seed_from_u64(0);
    let grid = Array2::from_shape_simple_fn((4000, 4), || rng.random());
    let truth = [0.1, 0.4, 0.2, 0.3];
    let actual = decode(&grid, &ideal_votes(&grid, &truth), LpOptions::default()).unwrap();
    assert_close(&actual, &truth, 5e-3);
}

#[test]
fn the_result_is_the_exact_vertex() {
    // The votes put p_0 between 0.6 and 0.8, and their majority pushes it to the top.
    let grid = array![[0.2, 0.8], [0.4, 0.6], [0.6, 0.4], [0.8, 0.2]];
    for eta in [15.0, 1e6, 1e300] {
        assert_close(&decode(&grid, &[1, 0, 0, 0], options(eta, 0.0)).unwrap(), &[0.8, 0.2], 1e-15);
    }
    assert_close(&decode(&grid, &[0; 4], LpOptions::default()).unwrap(), &[0.9, 0.1], 1e-15);
    assert_eq!(decode(&grid, &[0; 4], options(15.0, 0.0)).unwrap(), [1.0, 0.0]);
    assert_eq!(decode(&grid, &[0; 4], options(15.0, 0.5)).unwrap(), [0.5, 0.5]);
}

#[test]
fn symmetric_classes_get_equal_probabilities() {
    for eta in [1.0, 2.0, 15.0, 1e4] {
        let grid = array![[0.2, 0.8], [0.8, 0.2]];
        assert_close(&decode(&grid, &[1, 0], options(eta, 0.0)).unwrap(), &[0.5, 0.5], 1e-15);
        let actual = decode(&Array2::eye(4), &[0, 1, 2, 0], options(eta, 0.1)).unwrap();
        assert_close(&actual, &[0.3, 0.3, 0.3, 0.1], 1e-15);
    }
}

#[test]
fn the_scale_of_the_grid_moves_only_the_automatic_floor() {
    let grid = array![[0.2, 0.8], [0.4, 0.6], [0.6, 0.4]];
    for scale in [1e-300, 1e300] {
        let actual = decode(&(&grid * scale), &[1, 0, 0], options(15.0, 0.0)).unwrap();
        assert_close(&actual, &[0.8, 0.2], 1e-15);
    }
    assert_eq!(decode(&array![[5.0, 5.0]], &[0], LpOptions::default()).unwrap(), [0.75, 0.25]);
}

#[test]
fn earlier_rows_do_not_change_a_result() {
    for seed in 0..100 {
        let case = Case::random(seed, 8, 60);
        let decoder = LpDecoder::new(case.grid.view()).unwrap();

        let mut rows = decoder.new_row_decoder(&case.options).unwrap();
        let mut p = vec![0.0; case.grid.ncols()];
        rows.decode(&random_votes(&mut Rng::seed_from_u64(seed), &case.grid), &mut p).unwrap();
        rows.decode(&case.votes, &mut p).unwrap();
        assert_eq!(p, case.decode(LpSolver::Simplex));
    }
}

#[test]
fn the_screen_does_not_change_the_optimum() {
    for seed in 0..200 {
        let case = Case::random(seed, 12, 600);
        let mut unscreened = LpDecoder::new(case.grid.view()).unwrap();
        unscreened.table.order = None;
        let mut p = vec![0.0; case.grid.ncols()];
        unscreened.new_row_decoder(&case.options).unwrap().decode(&case.votes, &mut p).unwrap();
        let screened = case.decode(LpSolver::Simplex);
        case.assert_feasible(&screened);
        case.assert_no_worse(&screened, &p);
        case.assert_no_worse(&p, &screened);
    }
}

#[test]
fn bad_input_is_an_error_that_names_the_cause() {
    let fails = |grid: &Array2<f64>, votes: &[u32], options, cause: &str| {
        let error = decode(grid, votes, options).unwrap_err();
        assert!(matches!(error, Error::Parameter(_) | Error::Data(_)));
        assert!(error.to_string().contains(cause), "{error}");
    };
    let (grid, automatic) = (array![[0.5, 0.5]], LpOptions::default());
    fails(&array![[1.0]], &[0], automatic, "shape (1, 1)");
    fails(&Array2::zeros((0, 2)), &[], automatic, "shape (0, 2)");
    fails(&array![[0.0, 0.0]], &[0], automatic, "all zeros");
    for bad in [-0.1, f64::NAN, f64::INFINITY] {
        fails(&array![[1.0, bad]], &[0], automatic, "grid row 0 has the weight");
        fails(&grid, &[0], options(bad, 0.0), "eta is");
        fails(&grid, &[0], options(15.0, bad), "min_probability is");
    }
    fails(&grid, &[0], options(0.99, 0.0), "eta is");
    fails(&grid, &[0], options(15.0, 0.51), "min_probability is");
    fails(&grid, &[0, 1], automatic, "2 votes for 1 grid rows");
    fails(&grid, &[2], automatic, "a vote is 2");
}
