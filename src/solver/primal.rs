//! Initialises a linear SVM with far more rows than columns by Newton's method on the primal.
//!
//! Each dual variable has a sign `s_i` and the slack `m_i = t_i − s_i (w·z_i + b)`, where `t_i` is 1
//! for the hinge and `s_i y_i − ε` for regression. The loss `max(m_i, 0)` is smoothed quadratically
//! over the band `0 < m_i < h`. At the optimum of that problem, `α_i = bound_i · clamp(m_i / h, 0, 1)`
//! is feasible for the dual, and no violation exceeds `h` (Chapelle 2007). `h` is reduced until the
//! band's variables fit in one working set. That takes a few dozen passes over the rows, for any C
//! and column scales.

use faer::{Mat, MatRef};

use super::{Problem, Solver, State};
use crate::error::Result;
use crate::linalg::{add_outer_product, solve};
use crate::parallel::Job;
use crate::simd::{Real, with_simd};

/// With fewer rows per column, the Hessians cost more than the working sets that they save.
const MIN_ROWS_PER_COLUMN: usize = 40;
/// At `w = 0`, this band contains every row of a hinge problem.
/// Each stage divides its width by `BAND_DIVISOR`.
const INITIAL_BAND_WIDTH: f64 = 2.0;
const BAND_DIVISOR: f64 = 4.0;
/// The last stage's band has at most this many rows, plus two per column.
const MAX_BAND_ROWS: usize = 64;
/// The limit on the Newton steps of one stage, and on the trials of one line search.
const MAX_STEPS: usize = 40;
/// A stage ends when a full step reduces the slope to this fraction: early stages, and the last.
const SLOPE_TOLERANCES: [f64; 2] = [0.1, 1e-7];
/// The rows that are added to the Hessian at a time.
const HESSIAN_BATCH_ROWS: usize = 256;

struct Primal<'p, 'g, 'a, T> {
    problem: &'p Problem<'g, 'a, T>,
    /// The point, sign and bound of each variable, column-major without padding.
    points: Vec<u32>,
    signs: Vec<f64>,
    bounds: Vec<f64>,
    /// `w`, and then `b`.
    weights: Vec<f64>,
    slacks: Vec<f64>,
    band_width: f64,
    alphas: Vec<f64>,
    /// `Σ α_i s_i (z_i, 1)`.
    dual_weights: Vec<f64>,
}

impl<T: Real> Solver<'_, '_, T> {
    /// Moves a problem with `Σ x = 0` near its optimum, if it is linear, dense and tall.
    pub fn start_from_primal(&mut self, state: &mut State<T>, tol: f64, job: &Job) -> Result<()> {
        let problem = self.problem;
        let (row_count, points) = (problem.gram.len(), problem.gram.points());
        let is_tall = !points.is_sparse() && row_count >= MIN_ROWS_PER_COLUMN * points.column_count;
        if !(is_tall && problem.gram.prefers_sweeps()) {
            return Ok(());
        }
        let Problem { gram, form, labels } = problem;
        let variable_count = row_count * form.variable_column_count();
        let variables = || (0..variable_count).map(|index| (index % row_count, index / row_count));
        let get_bound = |(row, column): (usize, usize)| {
            let index = column * state.stride() + row;
            (state.upper[index] - state.lower[index]).wide()
        };
        let get_sign = |(row, column): (usize, usize)| form.get_sign(labels[row], column);
        let get_slack = |variable: (usize, usize)| {
            let mean = state.mean.get(variable.0).map_or(0.0, |mean| mean.wide());
            form.margin() - get_sign(variable) * mean
        };
        let mut primal = Primal {
            problem: &problem,
            points: variables().map(|(row, _)| gram.point_index(row)).collect(),
            signs: variables().map(get_sign).collect(),
            bounds: variables().map(get_bound).collect(),
            weights: vec![0.0; points.column_count + 1],
            slacks: variables().map(get_slack).collect(),
            band_width: INITIAL_BAND_WIDTH,
            alphas: vec![0.0; variable_count],
            dual_weights: vec![0.0; points.column_count + 1],
        };
        loop {
            primal.minimise(SLOPE_TOLERANCES[0], job)?;
            let is_narrow =
                primal.variables_in_band().count() <= MAX_BAND_ROWS + 2 * points.column_count;
            if is_narrow || primal.band_width < tol.max(1e-6) / BAND_DIVISOR {
                break;
            }
            primal.band_width /= BAND_DIVISOR;
        }
        if !primal.minimise(SLOPE_TOLERANCES[1], job)? {
            return Ok(());
        }
        self.set_magnitudes(state, |row, column| primal.alphas[column * row_count + row], job)
    }
}

impl<T: Real> Primal<'_, '_, '_, T> {
    fn variables_in_band(&self) -> impl Iterator<Item = usize> {
        let is_inside = |&i: &usize| {
            (self.slacks[i] > 0.0) & (self.slacks[i] < self.band_width) & (self.bounds[i] > 0.0)
        };
        (0..self.bounds.len()).filter(is_inside)
    }

    /// Takes Newton steps, and returns whether one reduced the slope to `slope_tolerance` of its
    /// start.
    fn minimise(&mut self, slope_tolerance: f64, job: &Job) -> Result<bool> {
        let gram = self.problem.gram;
        self.update_alphas();
        for _ in 0..MAX_STEPS {
            job.check_cancelled()?;
            let Some(direction) = self.compute_direction() else { break };
            let (weight_direction, bias) = direction.split_at(direction.len() - 1);
            let mut gains = vec![0.0; gram.len()];
            with_simd!(_simd => for (gain, &point) in gains.iter_mut().zip(&self.points) {
                *gain = gram.points().dot(point as usize, weight_direction) + bias[0];
            });
            let gains: Vec<f64> = self
                .signs
                .iter()
                .zip(gains.iter().cycle())
                .map(|(sign, gain)| sign * gain)
                .collect();
            let dot =
                |other: &[f64]| weight_direction.iter().zip(other).map(|(a, b)| a * b).sum::<f64>();
            let (initial_penalty_slope, curvature) = (dot(&self.weights), dot(weight_direction));
            let slope = |length: f64| {
                initial_penalty_slope + length * curvature
                    - self.compute_loss_decrease_rate(&gains, length)
            };
            let ends = [slope(0.0), slope(1.0)];
            if !ends.iter().all(|slope| slope.is_finite()) {
                break;
            }
            // A step that changes no score by more than rounding error has converged.
            let is_negligible = gains.iter().all(|gain| gain.abs() < 1e-9 * self.band_width);
            let is_last = is_negligible || ends[1].abs() <= -slope_tolerance * ends[0];
            let length = if is_last { 1.0 } else { find_root(slope, ends) };
            self.weights.iter_mut().zip(&direction).for_each(|(w, d)| *w += length * d);
            self.slacks.iter_mut().zip(&gains).for_each(|(m, gain)| *m -= length * gain);
            self.update_alphas();
            if is_last {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn update_alphas(&mut self) {
        let (gram, columns, inverse_width) =
            (self.problem.gram, self.dual_weights.len() - 1, 1.0 / self.band_width);
        with_simd!(_simd => for i in 0..self.alphas.len() {
            let alpha = self.bounds[i] * (self.slacks[i] * inverse_width).clamp(0.0, 1.0);
            let change = self.signs[i] * (alpha - std::mem::replace(&mut self.alphas[i], alpha));
            if change != 0.0 {
                let weights = &mut self.dual_weights[..columns];
                gram.points().add_to_weights(self.points[i] as usize, change, weights);
                self.dual_weights[columns] += change;
            }
        });
    }

    fn compute_direction(&self) -> Option<Vec<f64>> {
        let (gram, size) = (self.problem.gram, self.weights.len());
        let variables: Vec<usize> = self.variables_in_band().collect();
        let (mut hessian, mut scaled) = (Mat::identity(size, size), Vec::new());
        // The bias is unpenalised, so an empty band would leave the Hessian singular.
        hessian[(size - 1, size - 1)] = f64::from(variables.is_empty());
        for batch in variables.chunks(HESSIAN_BATCH_ROWS) {
            scaled.clear();
            for &i in batch {
                let (sqrt_bound, point) = (self.bounds[i].sqrt(), self.points[i] as usize);
                scaled.extend(gram.points().row(point).iter().map(|z| sqrt_bound * z.wide()));
                scaled.push(sqrt_bound);
            }
            let scaled = MatRef::from_column_major_slice(&scaled, size, batch.len());
            add_outer_product(hessian.as_mut(), scaled, 1.0 / self.band_width);
        }
        let mut direction = self.dual_weights.clone();
        direction.iter_mut().zip(&self.weights[..size - 1]).for_each(|(d, w)| *d -= w);
        solve(hessian, &mut direction).map(|()| direction)
    }

    /// `Σ α_i gain_i` after a step of `length`.
    fn compute_loss_decrease_rate(&self, gains: &[f64], length: f64) -> f64 {
        const LANES: usize = 8;
        let (inverse_width, mut sums) = (1.0 / self.band_width, [0.0; LANES]);
        let term = |bound: f64, slack: f64, gain: f64| {
            bound * gain * ((slack - length * gain) * inverse_width).clamp(0.0, 1.0)
        };
        let [bounds, slacks, gains] =
            [&self.bounds[..], &self.slacks, gains].map(<[f64]>::as_chunks::<LANES>);
        with_simd!(_simd => for ((u, m), q) in bounds.0.iter().zip(slacks.0).zip(gains.0) {
            (0..LANES).for_each(|lane| sums[lane] += term(u[lane], m[lane], q[lane]));
        });
        let remainder =
            (0..gains.1.len()).map(|index| term(bounds.1[index], slacks.1[index], gains.1[index]));
        sums.into_iter().chain(remainder).sum()
    }
}

/// An approximate root of the increasing function `slope`, given its values at 0 and 1, by the
/// Illinois method.
fn find_root(slope: impl Fn(f64) -> f64, ends: [f64; 2]) -> f64 {
    let (mut old, mut new) = ((0.0, ends[0]), (1.0, ends[1]));
    for _ in 0..MAX_STEPS {
        if new.1.abs() <= -0.01 * ends[0] || ends[0] >= 0.0 {
            break;
        }
        let is_bracketed = old.1 * new.1 < 0.0;
        let secant = (old.0 * new.1 - new.0 * old.1) / (new.1 - old.1);
        let length = if is_bracketed { secant } else { 2.0 * new.0 };
        let value = slope(length);
        old = if is_bracketed && value * new.1 > 0.0 { (old.0, old.1 / 2.0) } else { new };
        new = (length, value);
    }
    new.0
}
