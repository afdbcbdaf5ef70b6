//! A dual problem, its variables and its solution.

use serde::{Deserialize, Serialize};

use super::Form;
use super::selection::Variable;
use crate::kernel::{Gram, LowRank, Points};
use crate::simd::{Buffer, Real, pad_length};

/// Variables and scores, column-major. A row with the bound 0 is held out, but still scored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "T: Real")]
pub(crate) struct State<T> {
    pub x: Buffer<T>,
    pub scores: Buffer<T>,
    /// The bounds: one column for all variables of a row, or two for regression.
    pub lower: Buffer<T>,
    pub upper: Buffer<T>,
    /// The fixed mean function that is included in the scores; empty if it is 0.
    pub mean: Buffer<T>,
    /// The exact bias; 0 without one.
    pub bias: f64,
    /// The multiplier of the constraint on `Σ |x|`: ε for ν-regression, minus the margin for the
    /// ν-hinge, and 0 otherwise.
    pub norm_multiplier: f64,
    stride: usize,
}

impl<T: Real> State<T> {
    pub fn zeros(form: Form, row_count: usize) -> Self {
        let stride = pad_length(row_count);
        let bound_column_count = 1 + usize::from(form.is_regression());
        Self {
            x: Buffer::zeros(form.variable_column_count() * stride),
            scores: Buffer::zeros(form.column_count() * stride),
            lower: Buffer::zeros(bound_column_count * stride),
            upper: Buffer::zeros(bound_column_count * stride),
            mean: Buffer::default(),
            bias: 0.0,
            norm_multiplier: 0.0,
            stride,
        }
    }

    /// The index of `variable` in a buffer of `len` entries, which may have one column for all.
    #[inline(always)]
    fn get_index(&self, variable: Variable, len: usize) -> usize {
        if len == self.stride { variable.row as usize } else { variable.index(self.stride) }
    }

    #[inline(always)]
    pub(super) fn get_bounds(&self, variable: Variable) -> (T, T) {
        let index = self.get_index(variable, self.lower.len());
        (self.lower[index], self.upper[index])
    }

    /// Sets the multipliers from the gradients at which negative and positive variables are free.
    pub(super) fn set_multipliers(&mut self, [negative, positive]: [f64; 2]) {
        self.bias = (positive + negative) / 2.0;
        self.norm_multiplier = (positive - negative) / 2.0;
    }

    /// Sets the scores of the first `row_count` rows to `mean(row, column) + K x`.
    pub fn set_mean(&mut self, row_count: usize, mean: impl Fn(usize, usize) -> f64) {
        if self.mean.is_empty() {
            self.mean = Buffer::zeros(self.scores.len());
        }
        let stride = self.stride();
        let columns = self.scores.chunks_exact_mut(stride).zip(self.mean.chunks_exact_mut(stride));
        for (column, (scores, old)) in columns.enumerate() {
            for (row, (score, old)) in scores[..row_count].iter_mut().zip(old).enumerate() {
                let new = T::of(mean(row, column));
                *score += new - std::mem::replace(old, new);
            }
        }
    }

    /// Sets all variables to 0.
    pub(super) fn clear(&mut self) {
        self.x.fill(T::zero());
        self.scores.fill(T::zero());
        self.scores.iter_mut().zip(&self.mean[..]).for_each(|(score, &mean)| *score = mean);
    }

    pub fn stride(&self) -> usize {
        self.stride
    }

    /// Writes a row's decision values, one per column.
    pub fn write_decision_values(&self, row: usize, out: &mut [f64]) {
        for (column, out) in out.iter_mut().enumerate() {
            *out = self.scores[column * self.stride() + row].wide() + self.bias;
        }
    }

    /// Converts Lee-Lin-Wahba's updates of `−K a` to updates of `f`, by subtracting each row's
    /// mean.
    pub(super) fn recentre(&mut self, form: Form, mean: &mut [T]) {
        let Form::LeeLinWahba { classes } = form else { return };
        let (stride, inverse_class_count) = (self.stride(), T::of(1.0 / classes as f64));
        mean.fill(T::zero());
        crate::simd::with_simd!(_simd => {
            for scores in self.scores.chunks_exact(stride) {
                mean.iter_mut().zip(scores).for_each(|(mean, &score)| *mean += inverse_class_count * score);
            }
            for scores in self.scores.chunks_exact_mut(stride) {
                scores.iter_mut().zip(&*mean).for_each(|(score, &mean)| *score -= mean);
            }
        });
    }
}

/// A solution as a function: `f_c(z) = intercepts[c] + Σ coefficient · K(row, z)`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Dual<T> {
    /// For each column, the `(row, coefficient)` pairs with a non-zero coefficient, sorted by row.
    pub columns: Vec<Vec<(u32, T)>>,
    pub intercepts: Vec<f64>,
}

impl<T: Real> Dual<T> {
    /// `constant` is the constant that was added to the kernel in place of a bias.
    pub fn new(form: Form, labels: &[u32], state: &State<T>, constant: f64) -> Self {
        let variables = || state.x.chunks_exact(state.stride());
        let mut totals = vec![T::zero(); labels.len()];
        for x in variables() {
            totals.iter_mut().zip(x).for_each(|(total, &x)| *total += x);
        }
        let support: Vec<usize> =
            (0..labels.len()).filter(|&row| totals[row] != T::zero()).collect();
        let columns: Vec<Vec<(u32, T)>> = variables()
            .take(form.column_count())
            .enumerate()
            .map(|(column, x)| {
                let coefficient = |row: usize| match form {
                    Form::WestonWatkins { .. } if labels[row] as usize == column => {
                        totals[row] * T::of(0.5)
                    }
                    Form::WestonWatkins { .. } => x[row] * T::of(-0.5),
                    Form::LeeLinWahba { classes } => totals[row] / T::of(classes as f64) - x[row],
                    _ => totals[row],
                };
                let (mut terms, mut count) = (vec![(0, T::zero()); support.len()], 0);
                for &row in &support {
                    terms[count] = (row as u32, coefficient(row));
                    count += usize::from(terms[count].1 != T::zero());
                }
                terms[..count].to_vec()
            })
            .collect();
        let intercept = |terms: &Vec<(u32, T)>| {
            state.bias + constant * terms.iter().map(|term| term.1.wide()).sum::<f64>()
        };
        Self { intercepts: columns.iter().map(intercept).collect(), columns }
    }

    /// The same function in terms of the landmarks, for a solution on their embedding `z`.
    pub fn project_on_landmarks(&self, low_rank: &LowRank, z: &Points<T>) -> Self {
        let columns = self.columns.iter().map(|terms| {
            let mut weights = vec![0.0; z.column_count];
            crate::simd::with_simd!(_simd => for &(row, value) in terms {
                z.add_to_weights(row as usize, value.wide(), &mut weights);
            });
            low_rank
                .landmarks
                .iter()
                .copied()
                .zip(low_rank.compute_coefficients(&weights).into_iter().map(T::of))
                .collect()
        });
        Self { columns: columns.collect(), intercepts: self.intercepts.clone() }
    }

    /// The same function in `f64`, with row `i` mapped to `map_row(i)`.
    pub fn reindex_rows(&self, map_row: impl Fn(u32) -> u32) -> Dual<f64> {
        let columns = self.columns.iter().map(|terms| {
            let mut terms: Vec<_> =
                terms.iter().map(|&(row, value)| (map_row(row), value.wide())).collect();
            terms.sort_unstable_by_key(|term| term.0);
            terms
        });
        Dual { columns: columns.collect(), intercepts: self.intercepts.clone() }
    }
}

impl Dual<f64> {
    /// Multiplies the function by `factor`.
    pub fn multiply(&mut self, factor: f64) {
        self.columns.iter_mut().flatten().for_each(|term| term.1 *= factor);
        self.intercepts.iter_mut().for_each(|intercept| *intercept *= factor);
    }
}

/// The parts of a problem that successive solves share; the bounds are in the [`State`].
#[derive(Clone, Copy)]
pub(crate) struct Problem<'g, 'a, T> {
    pub gram: &'g Gram<'a, T>,
    pub labels: &'g [u32],
    pub form: Form,
}

impl<T: Real> Problem<'_, '_, T> {
    /// Writes the term that the gradients of a row's variables share, for the rows from `first` on.
    #[inline(always)]
    pub(super) fn write_gradient_base(&self, state: &State<T>, first: usize, base: &mut [T]) {
        let (stride, scores, labels) =
            (state.stride(), &state.scores[first..], &self.labels[first..]);
        match self.form {
            Form::Hinge { .. } => {
                for (base, &y) in base.iter_mut().zip(labels) {
                    *base = T::of(f64::from(y) * 2.0 - 1.0);
                }
            }
            Form::NuHinge | Form::OneClass | Form::Regression { .. } | Form::NuRegression => {
                base.fill(T::zero())
            }
            Form::WestonWatkins { .. } => {
                for (row, (base, &y)) in base.iter_mut().zip(labels).enumerate() {
                    *base = T::one() - scores[y as usize * stride + row] * T::of(0.5);
                }
            }
            // Subtracting the mean keeps this correct between two centrings.
            Form::LeeLinWahba { classes } => {
                let inverse_class_count = T::of(1.0 / classes as f64);
                base.fill(T::of(self.form.margin()));
                for scores in (0..classes).map(|column| &scores[column * stride..]) {
                    base.iter_mut()
                        .zip(scores)
                        .for_each(|(base, &score)| *base -= inverse_class_count * score);
                }
            }
        }
    }

    /// The gradient of the objective in `variable`, given the rows' gradient `base`.
    #[inline(always)]
    pub(super) fn get_gradient(&self, state: &State<T>, base: &[T], variable: Variable) -> T {
        let score = state.scores[state.get_index(variable, state.scores.len())];
        let offset = T::of(self.form.gradient_offset(variable.column as usize));
        (base[variable.row as usize] + offset) + T::of(self.form.slope()) * score
    }

    /// The gradient of the Lagrangian, which is near 0 for a free variable and so rounds less.
    #[inline(always)]
    pub(super) fn get_reduced_gradient(
        &self,
        state: &State<T>,
        base: &[T],
        variable: Variable,
    ) -> T {
        let sign = self.form.get_sign(self.labels[variable.row as usize], variable.column as usize);
        self.get_gradient(state, base, variable) - T::of(state.bias + sign * state.norm_multiplier)
    }

    /// The dual objective, `(vᵀx + gᵀx) / 2`.
    pub(super) fn compute_objective(&self, state: &State<T>, base: &[T]) -> f64 {
        let (margin, slope) = (self.form.margin(), self.form.slope());
        let score_columns = state.scores.chunks_exact(state.stride()).cycle();
        let mut sum = 0.0;
        for (column, (x, scores)) in
            state.x.chunks_exact(state.stride()).zip(score_columns).enumerate()
        {
            let offset = self.form.gradient_offset(column);
            for ((x, score), base) in x.iter().zip(scores).zip(base) {
                let gradient = (base.wide() + offset) + slope * score.wide();
                sum += margin * x.wide().abs() + x.wide() * gradient;
            }
        }
        // A mean function adds to v what it adds to the gradient.
        for (index, (x, mean)) in state.x.iter().zip(state.mean.iter().cycle()).enumerate() {
            let row = index % state.stride();
            let label_term = match (self.form, self.labels.get(row)) {
                (Form::WestonWatkins { .. }, Some(&y)) => {
                    state.mean[y as usize * state.stride() + row]
                }
                _ => T::zero(),
            };
            sum += x.wide() * slope * (*mean - label_term).wide();
        }
        sum / 2.0
    }
}
