//! The dense subproblem of a working set.

use super::selection::Variable;
use super::{Form, Problem, State};
use crate::kernel::SubKernel;
use crate::simd::{Buffer, Real, pad_length, with_simd};

/// Buffers that successive working sets reuse.
#[derive(Default)]
pub(super) struct Scratch<T> {
    vectors: Buffer<T>,
    matrix: Buffer<T>,
}

/// The working set's block of `Q`. Rows are computed lazily, since many are never read.
pub(super) struct Hessian<'s, 'a, T> {
    kernel: SubKernel<'s, 'a, T>,
    constant: T,
    form: Form,
    labels: &'s [T],
    columns: &'s [T],
    matrix: &'s mut [T],
    is_computed: Vec<bool>,
}

impl<T: Real> Hessian<'_, '_, T> {
    #[inline(always)]
    pub fn ensure_row(&mut self, t: usize) {
        if !self.is_computed[t] {
            self.compute_row(t);
        }
    }

    /// Row `t`, which [`Self::ensure_row`] must have computed.
    #[inline(always)]
    pub fn row(&self, t: usize) -> &[T] {
        &self.matrix[t * self.labels.len()..][..self.labels.len()]
    }

    #[inline(never)]
    fn compute_row(&mut self, requested_row: usize) {
        let (stride, constant) = (self.labels.len(), self.constant);
        let indicator = |a: T, b: T| if a == b { T::one() } else { T::zero() };
        for t in self.kernel.fill_rows(requested_row, self.matrix) {
            self.is_computed[t] = true;
            let (label, column) = (self.labels[t], self.columns[t]);
            let entries =
                self.matrix[t * stride..][..stride].iter_mut().zip(self.labels).zip(self.columns);
            with_simd!(_simd => match self.form {
                Form::WestonWatkins { .. } => for ((entry, &y), &c) in entries {
                    let pattern = indicator(y, label) + indicator(c, column)
                        - indicator(y, column) - indicator(c, label);
                    *entry = (*entry + constant) * (pattern * T::of(0.25));
                },
                Form::LeeLinWahba { classes } => for ((entry, _), &c) in entries {
                    let pattern = indicator(c, column) - T::of(1.0 / classes as f64);
                    *entry = (*entry + constant) * pattern;
                },
                _ if constant == T::zero() => {}
                _ => for ((entry, _), _) in entries {
                    *entry += constant;
                },
            });
        }
    }
}

/// All slices are padded with variables that are fixed at 0.
pub(super) struct Block<'s, 'a, T> {
    pub len: usize,
    pub x: &'s mut [T],
    pub gradient: &'s mut [T],
    pub lower: &'s [T],
    pub upper: &'s [T],
    pub diagonal: &'s [T],
    pub equality_count: usize,
    /// Two scratch vectors for each group of variables.
    pub work: [[&'s mut [T]; 2]; 2],
    pub hessian: Hessian<'s, 'a, T>,
}

impl<T: Real> Block<'_, '_, T> {
    /// The index of the equality of variable `t`.
    #[inline(always)]
    pub fn get_group(&self, t: usize) -> usize {
        self.hessian.form.get_group(self.upper[t])
    }
}

/// The variables of a working set, and the kernel row of each.
#[derive(Default)]
pub(super) struct WorkingSet {
    pub variables: Vec<Variable>,
    rows: Vec<u32>,
}

impl WorkingSet {
    pub fn build_block<'s, 'a, T: Real>(
        &'s mut self,
        problem: &Problem<'s, 'a, T>,
        state: &State<T>,
        base: &[T],
        scratch: &'s mut Scratch<T>,
        threaded: bool,
    ) -> Block<'s, 'a, T> {
        let Problem { gram, form, .. } = *problem;
        let (len, stride) = (self.variables.len(), pad_length(self.variables.len()));
        let vectors = scratch.vectors.scratch(11 * stride);
        vectors.fill(T::zero());
        let mut vectors = vectors.chunks_exact_mut(stride);
        let [x, gradient, lower, upper, diagonal, labels, columns] =
            [(); 7].map(|()| vectors.next().unwrap_or_default());
        let work = [(); 2].map(|()| [(); 2].map(|()| vectors.next().unwrap_or_default()));
        self.rows.clear();
        for (t, &variable) in self.variables.iter().enumerate() {
            let (row, index) = (variable.row as usize, variable.index(state.stride()));
            self.rows.push(variable.row);
            x[t] = state.x[index];
            gradient[t] = problem.get_reduced_gradient(state, base, variable);
            (lower[t], upper[t]) = state.get_bounds(variable);
            diagonal[t] = gram.diagonal(row) * T::of(form.curvature());
            (labels[t], columns[t]) =
                (T::of(problem.labels[row].into()), T::of(variable.column.into()));
        }
        let hessian = Hessian {
            kernel: gram.create_block(&self.rows, threaded),
            constant: gram.constant,
            form,
            labels,
            columns,
            matrix: scratch.matrix.scratch((stride * stride).next_power_of_two()),
            is_computed: vec![false; len],
        };
        let equality_count = form.equality_count();
        Block { len, x, gradient, lower, upper, diagonal, equality_count, work, hessian }
    }
}
