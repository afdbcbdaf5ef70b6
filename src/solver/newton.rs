//! Newton steps on the free variables of a block, for ill-conditioned problems.
//!
//! With `P` the inverse of the free block of `Q`, the direction is `d = P g`. A constraint
//! `nᵀd = 0`, which is an equality or a bound that the step has reached, turns `P` into
//! `P − Pn (Pn)ᵀ / nᵀPn`. The step continues along the projected direction until it has length 1.
//! With a small ridge, a singular block, such as a linear kernel's, steps along its null space to
//! the bounds.

use faer::Mat;

use super::block::Block;
use crate::linalg::invert;
use crate::simd::{Real, add_rows, with_simd};

impl<T: Real> Block<'_, '_, T> {
    pub fn find_free_variables(&self) -> Vec<usize> {
        (0..self.len).filter(|&t| self.lower[t] < self.x[t] && self.x[t] < self.upper[t]).collect()
    }

    /// The cost of a Newton step on `free_count` variables, in greedy steps.
    pub fn estimate_newton_cost(free_count: usize) -> u64 {
        (400 + free_count * free_count / 6 + free_count.pow(3) / 1000) as u64
    }

    /// Takes the step only if it increases the objective and is feasible.
    pub fn take_newton_step(&mut self, free: &[usize]) -> Option<()> {
        free.iter().for_each(|&t| self.hessian.ensure_row(t));
        let ridge = (100.0 * T::epsilon().wide()).max(1e-10);
        let entry = |i: usize, j: usize| {
            self.hessian.row(free[j])[free[i]].wide() * if i == j { 1.0 + ridge } else { 1.0 }
        };
        let inverse = invert(Mat::from_fn(free.len(), free.len(), entry))?;
        let x = with_simd!(_simd => self.follow_projected_direction(free, &inverse));
        let deltas: Vec<T> = free.iter().zip(&x).map(|(&t, &x)| x - self.x[t]).collect();
        let terms: Vec<(T, &[T])> =
            free.iter().zip(&deltas).map(|(&t, &delta)| (-delta, self.hessian.row(t))).collect();
        let is_feasible = (0..self.equality_count).all(|group| {
            let members = (0..free.len()).filter(|&i| self.get_group(free[i]) == group);
            let (sum, size) = members.fold((0.0, 0.0), |(sum, size), i| {
                (sum + deltas[i].wide(), size + x[i].wide().abs() + deltas[i].wide().abs())
            });
            sum.abs() <= size * T::epsilon().wide()
        });
        let gradient = &mut *self.work[0][0];
        gradient.copy_from_slice(self.gradient);
        with_simd!(simd => add_rows(simd, &terms, gradient));
        let gain: f64 = free
            .iter()
            .zip(&deltas)
            .map(|(&t, delta)| delta.wide() * (self.gradient[t] + gradient[t]).wide())
            .sum();
        (gain > 0.0 && is_feasible).then(|| {
            self.gradient.copy_from_slice(gradient);
            free.iter().zip(x).for_each(|(&t, x)| self.x[t] = x);
        })
    }

    /// Returns the values of the free variables after the step.
    #[inline(always)]
    fn follow_projected_direction(&self, free: &[usize], inverse: &Mat<f64>) -> Vec<T> {
        let gather_free =
            |values: &[T]| free.iter().map(|&t| values[t].wide()).collect::<Vec<f64>>();
        let (mut x, lower, upper) =
            (gather_free(self.x), gather_free(self.lower), gather_free(self.upper));
        let mut direction = vec![0.0; free.len()];
        for (j, gradient) in gather_free(self.gradient).into_iter().enumerate() {
            add_scaled(gradient, inverse.col_as_slice(j), &mut direction);
        }
        // `Pn` and `nᵀPn` of each active constraint.
        let mut constraints: Vec<(Vec<f64>, f64)> = Vec::new();
        let groups: Vec<usize> = free.iter().map(|&t| self.get_group(t)).collect();
        for group in (0..self.equality_count).filter(|group| groups.contains(group)) {
            let members = || (0..free.len()).filter(|&i| groups[i] == group);
            let sum_members = |values: &[f64]| members().map(|i| values[i]).sum::<f64>();
            let mut column = vec![0.0; free.len()];
            for j in members() {
                add_scaled(1.0, inverse.col_as_slice(j), &mut column);
            }
            for (earlier, size) in &constraints {
                add_scaled(-sum_members(earlier) / size, earlier, &mut column);
            }
            let size = sum_members(&column);
            add_scaled(-sum_members(&direction) / size, &column, &mut direction);
            constraints.push((column, size));
        }
        let active_equality_count = constraints.len();
        let mut moving: Vec<usize> = (0..free.len()).collect();
        while moving.len() > active_equality_count {
            // The ridge makes directions so large that their rounding would violate an equality.
            for group in 0..self.equality_count {
                let members = || moving.iter().copied().filter(|&i| groups[i] == group);
                let mean = members().map(|i| direction[i]).sum::<f64>() / members().count() as f64;
                members().for_each(|i| direction[i] -= mean);
            }
            let bound = |i: usize| if direction[i] > 0.0 { upper[i] } else { lower[i] };
            let (mut step_length, mut blocking) = (1.0, None);
            for (index, &i) in moving.iter().enumerate() {
                if (bound(i) - x[i]).abs() < step_length * direction[i].abs() {
                    (step_length, blocking) = ((bound(i) - x[i]) / direction[i], Some(index));
                }
            }
            moving.iter().for_each(|&i| x[i] += step_length * direction[i]);
            let Some(j) = blocking.map(|index| moving.swap_remove(index)) else { break };
            x[j] = bound(j);
            let mut column = inverse.col_as_slice(j).to_vec();
            for (earlier, size) in &constraints {
                add_scaled(-earlier[j] / size, earlier, &mut column);
            }
            let size = column[j];
            if size <= 1e-13 * inverse[(j, j)] {
                break;
            }
            add_scaled(-direction[j] / size, &column, &mut direction);
            direction.iter_mut().for_each(|d| *d *= 1.0 - step_length);
            constraints.push((column, size));
        }
        free.iter().zip(x).map(|(&t, x)| T::of(x).max(self.lower[t]).min(self.upper[t])).collect()
    }
}

#[inline(always)]
fn add_scaled(factor: f64, values: &[f64], out: &mut [f64]) {
    out.iter_mut().zip(values).for_each(|(out, value)| *out += factor * value);
}
