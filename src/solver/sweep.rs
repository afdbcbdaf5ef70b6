//! Coordinate descent through the weight vectors, for a linear kernel with many rows.
//!
//! Updating all scores costs a pass over the data, so small working sets would take quadratic time.
//! Here a variable's gradient is its value at the last scan, corrected by the change of the weights
//! since then (Hsieh et al. 2008). Each pass is shuffled, and shrinks the active set by the
//! variables that are clearly optimal at a bound. The next scan restores any that were removed
//! wrongly.
//!
//! An equality is enforced by the method of multipliers: a constant in the kernel penalises `Σ x`,
//! and after each pass the bias absorbs that constant's contribution to the scores.

use rand::seq::SliceRandom;

use super::selection::Variable;
use super::{Form, Problem, State};
use crate::data::create_rng;
use crate::error::Result;
use crate::kernel::Points;
use crate::parallel::Job;
use crate::simd::{Real, prefetch, with_simd};

/// The penalty on a violated equality, as a fraction of the kernel's mean diagonal.
const PENALTY_DIAGONAL_FRACTION: f64 = 0.1;

/// The data of one variable, stored together because variables are visited in random order.
#[derive(Clone, Copy)]
struct Entry<T> {
    variable_index: u32,
    point: u32,
    /// The weight vectors that it reads and writes.
    vectors: [u16; 2],
    x: T,
    gradient: T,
    lower: T,
    upper: T,
    diagonal: T,
}

/// The change of the weights and constant terms since the last scan.
struct WeightDelta<'p, T> {
    points: &'p Points<'p, T>,
    constant: f64,
    weights: Vec<f64>,
    terms: Vec<f64>,
    /// The sum of all steps.
    step_sum: f64,
    /// A step `δ` adds `δ · write[i] · z` to vector `i`, whose product with `z` lowers the gradient
    /// by `read[i]` times as much. Together they give the pattern of `Q`.
    read: &'static [f64],
    write: [f64; 2],
}

impl<T: Real> WeightDelta<'_, T> {
    /// Steps on a variable, and returns its violation before the step.
    #[inline(always)]
    fn step_variable(&mut self, entry: &mut Entry<T>, min_violation: f64) -> f64 {
        let (count, point) = (self.points.weight_count(), entry.point as usize);
        let mut gradient = entry.gradient.wide();
        for (&vector, read) in entry.vectors.iter().zip(self.read) {
            let vector = vector as usize;
            gradient -= read
                * (self.points.dot(point, &self.weights[vector * count..][..count])
                    + self.terms[vector]);
        }
        let up = if entry.x < entry.upper { gradient } else { f64::MIN };
        let violation = up.max(if entry.x > entry.lower { -gradient } else { f64::MIN });
        if violation > min_violation {
            let new = T::of(entry.x.wide() + gradient / entry.diagonal.wide().max(1e-20))
                .max(entry.lower)
                .min(entry.upper);
            let delta = (new - entry.x).wide();
            entry.x = new;
            self.step_sum += delta;
            for (&vector, write) in entry.vectors[..self.read.len()].iter().zip(self.write) {
                let (vector, factor) = (vector as usize, delta * write);
                self.terms[vector] += factor * self.constant
                    + self.points.add_to_weights(
                        point,
                        factor,
                        &mut self.weights[vector * count..][..count],
                    );
            }
        }
        violation
    }
}

/// Moves `variables` until no violation exceeds `target`, or `limit` visits are used. Returns their
/// new values and the number of visits.
pub(super) fn run_sweeps<T: Real>(
    problem: &Problem<T>,
    state: &State<T>,
    base: &[T],
    variables: &[Variable],
    target: f64,
    limit: u64,
    job: &Job,
) -> Result<(Vec<T>, u64)> {
    let Problem { gram, form, labels } = *problem;
    let columns = form.column_count();
    let (read, write): (&[f64], _) = match form {
        Form::WestonWatkins { .. } => (&[-0.5, 0.5], [-0.5, 0.5]),
        // An extra vector holds the mean over the classes.
        Form::LeeLinWahba { classes } => (&[1.0, -1.0], [1.0, 1.0 / classes as f64]),
        _ => (&[1.0], [1.0, 0.0]),
    };
    let (penalty, target) = match form.has_equality() {
        true => {
            let trace: f64 = (0..gram.len()).map(|row| gram.diagonal(row).wide()).sum();
            // Under an equality, the violation of a pair is the sum of those of its variables.
            (PENALTY_DIAGONAL_FRACTION * trace / gram.len() as f64, target / 2.0)
        }
        false => (0.0, target),
    };
    let entry = |(variable_index, &variable): (usize, &Variable)| {
        let (lower, upper) = state.get_bounds(variable);
        let first = if form.is_multiclass() { variable.column } else { 0 };
        let (row, index) = (variable.row as usize, variable.index(state.stride()));
        let second =
            if matches!(form, Form::WestonWatkins { .. }) { labels[row] as usize } else { columns };
        Entry {
            variable_index: variable_index as u32,
            point: gram.point_index(row),
            vectors: [first as u16, second as u16],
            x: state.x[index],
            gradient: problem.get_reduced_gradient(state, base, variable),
            lower,
            upper,
            diagonal: gram.diagonal(row) * T::of(form.curvature()) + T::of(penalty),
        }
    };
    let mut entries: Vec<Entry<T>> = variables.iter().enumerate().map(entry).collect();
    let mut values: Vec<T> = entries.iter().map(|entry| entry.x).collect();
    let points = gram.points();
    let (weights, terms) =
        (vec![0.0; (columns + 1) * points.weight_count()], vec![0.0; columns + 1]);
    let constant = gram.constant.wide() + penalty;
    let mut weight_delta =
        WeightDelta { points, constant, weights, terms, step_sum: 0.0, read, write };
    let mut random = create_rng(limit, "sweep");
    let (mut visits, mut shrink_threshold) = (0, f64::INFINITY);
    loop {
        entries.shuffle(&mut random);
        let (mut active_count, mut max_violation, mut sum, mut violator_count) =
            (0, 0.0f64, 0.0, 0.0);
        let len = entries.len().min((limit - visits) as usize);
        for start in (0..len).step_by(1 << 14) {
            job.check_cancelled()?;
            with_simd!(_simd => for index in start..len.min(start + (1 << 14)) {
                if let Some(upcoming) = entries.get(index + 8) {
                    prefetch(points.row(upcoming.point as usize));
                }
                let mut entry = entries[index];
                let violation = weight_delta.step_variable(&mut entry, target / 4.0);
                if violation > 0.0 {
                    values[entry.variable_index as usize] = entry.x;
                    max_violation = max_violation.max(violation);
                    (sum, violator_count) = (sum + violation, violator_count + 1.0);
                }
                entries[active_count] = entry;
                active_count += usize::from(violation > -shrink_threshold);
            });
        }
        entries.truncate(active_count);
        visits += len as u64;
        if max_violation <= target || visits >= limit {
            if form.has_equality() {
                subtract_from_sum(weight_delta.step_sum, &mut values, variables, state);
            }
            return Ok((values, visits));
        }
        weight_delta.terms[0] += penalty * weight_delta.step_sum;
        shrink_threshold = 0.5 * sum / violator_count;
    }
}

/// Subtracts `excess` from the sum of `values`: evenly from the free ones, and any remainder from
/// the first ones that can move.
fn subtract_from_sum<T: Real>(
    mut excess: f64,
    values: &mut [T],
    variables: &[Variable],
    state: &State<T>,
) {
    let bounds = |index: usize| state.get_bounds(variables[index]);
    let is_free =
        |&index: &usize| bounds(index).0 < values[index] && values[index] < bounds(index).1;
    let free: Vec<usize> = (0..values.len()).filter(is_free).collect();
    let even_parts = free.iter().enumerate().map(|(done, &index)| (index, free.len() - done));
    for (index, divisor) in even_parts.chain((0..values.len()).map(|index| (index, 1))) {
        let (old, (lower, upper)) = (values[index], bounds(index));
        let unclipped = T::of(old.wide() - excess / divisor as f64);
        values[index] = unclipped.max(lower).min(upper);
        excess += values[index].wide() - old.wide();
        if divisor == 1 && values[index] == unclipped {
            break;
        }
    }
}
