//! The update of a member's parameters from their gradient.
//!
//! All parameters use momentum. A hidden layer's step is approximately orthogonalised (Muon), which
//! equalises its singular values. The biases and the output layer take Adam steps. An embedding table's
//! step is normalised as a whole. The learning rates are constant after a warm-up, and the result is
//! a moving average of the parameters, so training can stop after any step.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, Par, Scale};

use super::problem::Problem;
use crate::simd::with_simd;

const TABLE_RATE: f32 = 0.12;
const MUON_RATE: f32 = 0.07;
const ADAM_RATE: f32 = 0.022;
const WARM_UP_STEPS: f32 = 10.0;
/// The decay factors of the moving averages of the gradient and of its square.
const MOMENTUM: f32 = 0.9;
const SQUARE_DECAY: f32 = 0.98;
/// The tables' weight decay, relative to that of the layers.
const TABLE_DECAY_FACTOR: f32 = 0.5;
/// Step `t` enters the average of the parameters with a weight proportional to `t` to this power.
const AVERAGING_EXPONENT: f32 = 5.5;
/// The Newton-Schulz iteration `X ← (a + b XXᵀ + c (XXᵀ)²) X`, with Muon's coefficients.
const NEWTON_SCHULZ_COEFFICIENTS: [f32; 3] = [3.4445, -4.775, 2.0315];
const NEWTON_SCHULZ_STEPS: usize = 2;
/// Added to decaying averages and to denominators, so that none becomes subnormal or 0.
const TINY: f32 = 1e-18;

/// The location of a layer in the parameter vector, which starts with the tables.
#[derive(Clone, Debug)]
pub(super) struct LayerLayout {
    /// By input and output.
    pub weights: Range<usize>,
    pub biases: Range<usize>,
}

impl LayerLayout {
    /// The numbers of inputs and of outputs.
    pub fn shape(&self) -> (usize, usize) {
        (self.weights.len() / self.biases.len(), self.biases.len())
    }
}

pub(super) struct Optimiser {
    pub parameters: Vec<f32>,
    pub average: Vec<f32>,
    pub step_count: usize,
    momentum: Vec<f32>,
    /// The moving averages of each squared gradient entry, and of each table's squared norm.
    squares: Vec<f32>,
    table_squares: Vec<f32>,
}

impl Optimiser {
    pub fn new(parameters: Vec<f32>, variable_count: usize) -> Self {
        Self {
            average: parameters.clone(),
            step_count: 0,
            momentum: vec![0.0; parameters.len()],
            squares: vec![0.0; parameters.len()],
            table_squares: vec![0.0; variable_count],
            parameters,
        }
    }

    /// Takes one step against `gradient`, which it overwrites.
    pub fn take_step(&mut self, problem: &Problem, layers: &[LayerLayout], gradient: &mut [f32]) {
        self.step_count += 1;
        let (step, hyperparameters) = (self.step_count as f32, problem.hyperparameters);
        let warm_up = (step / WARM_UP_STEPS).min(1.0);
        let (rate, decay) =
            (warm_up * hyperparameters.rate_factor, warm_up * hyperparameters.weight_decay);
        with_simd!(_simd => for (momentum, gradient) in self.momentum.iter_mut().zip(&*gradient) {
            *momentum = MOMENTUM * *momentum + (1.0 - MOMENTUM) * gradient + TINY;
        });
        self.update_tables(problem, gradient, rate * TABLE_RATE, decay * TABLE_DECAY_FACTOR);
        for (index, layer) in layers.iter().enumerate() {
            self.take_adam_step(layer.biases.clone(), gradient, rate * ADAM_RATE, 0.0);
            if index + 1 < layers.len() {
                self.take_muon_step(layer, gradient, rate * MUON_RATE, decay);
            } else {
                self.take_adam_step(layer.weights.clone(), gradient, rate * ADAM_RATE, decay);
            }
        }
        let threshold = warm_up * hyperparameters.l1_threshold;
        let fraction = (AVERAGING_EXPONENT + 1.0) / (AVERAGING_EXPONENT + step);
        with_simd!(_simd => {
            for weight in &mut self.parameters[layers[0].weights.clone()] {
                *weight -= weight.max(-threshold).min(threshold);
            }
            for (average, parameter) in self.average.iter_mut().zip(&self.parameters) {
                *average += fraction * (parameter - *average);
            }
        });
    }

    /// The decay factor of the squares, which makes them plain means over the first steps.
    fn compute_square_decay(&self) -> f32 {
        (1.0 - 1.0 / self.step_count as f32).min(SQUARE_DECAY)
    }

    /// A table's step is divided by the geometric mean of its own gradient norm and the mean norm,
    /// so an informative variable learns faster than a noise variable.
    fn update_tables(&mut self, problem: &Problem, gradient: &[f32], rate: f32, decay: f32) {
        let (variables, square_decay) = (&problem.embedding.variables, self.compute_square_decay());
        for (embedded, square) in variables.iter().zip(&mut self.table_squares) {
            let entries = ndarray::aview1(&gradient[embedded.table.clone()]);
            *square = square_decay * *square + (1.0 - square_decay) * entries.dot(&entries) + TINY;
        }
        let mean_norm = (self.table_squares.iter().sum::<f32>() / variables.len() as f32).sqrt();
        for (embedded, square) in variables.iter().zip(&self.table_squares) {
            let (table, rate) = (embedded.table.clone(), rate / (square.sqrt() * mean_norm).sqrt());
            descend(&mut self.parameters[table.clone()], &self.momentum[table], rate, decay);
        }
    }

    fn take_adam_step(&mut self, range: Range<usize>, gradient: &mut [f32], rate: f32, decay: f32) {
        let (square_decay, steps) = (self.compute_square_decay(), &mut gradient[range.clone()]);
        let moments = self.momentum[range.clone()].iter().zip(&mut self.squares[range.clone()]);
        with_simd!(_simd => for (step, (momentum, square)) in steps.iter_mut().zip(moments) {
            *square = square_decay * *square + (1.0 - square_decay) * *step * *step + TINY;
            *step = momentum / square.sqrt();
        });
        descend(&mut self.parameters[range], steps, rate, decay);
    }

    fn take_muon_step(&mut self, layer: &LayerLayout, gradient: &mut [f32], rate: f32, decay: f32) {
        let ((depth, width), steps) = (layer.shape(), &mut gradient[layer.weights.clone()]);
        // Nesterov momentum.
        for (step, momentum) in steps.iter_mut().zip(&self.momentum[layer.weights.clone()]) {
            *step = MOMENTUM * momentum + (1.0 - MOMENTUM) * *step;
        }
        let matrix = MatMut::from_column_major_slice_mut(steps, width, depth);
        orthogonalise(if width <= depth { matrix } else { matrix.transpose_mut() });
        let rate = rate * (width.max(depth) as f32 / depth as f32).sqrt();
        descend(&mut self.parameters[layer.weights.clone()], steps, rate, decay);
    }
}

fn descend(parameters: &mut [f32], steps: &[f32], rate: f32, decay: f32) {
    with_simd!(_simd => for (parameter, step) in parameters.iter_mut().zip(steps) {
        *parameter = (1.0 - decay) * *parameter - rate * step;
    });
}

/// Moves the singular values of `matrix`, which has no more rows than columns, towards 1.
fn orthogonalise(mut matrix: MatMut<f32>) {
    let ([linear, cubic, quintic], size) = (NEWTON_SCHULZ_COEFFICIENTS, matrix.nrows());
    let (mut gram, mut factor) = (Mat::zeros(size, size), Mat::zeros(size, size));
    for iteration in 0..NEWTON_SCHULZ_STEPS {
        let current = matrix.to_owned();
        matmul(&mut gram, Accum::Replace, &current, current.transpose(), 1.0, Par::Seq);
        // The iteration needs singular values of at most 1, and this norm bounds their squares.
        let bound = if iteration == 0 { gram.norm_l2() + TINY } else { 1.0 };
        gram *= Scale(1.0 / bound);
        matmul(&mut factor, Accum::Replace, &gram, &gram, quintic, Par::Seq);
        for column in 0..size {
            let entries = factor.col_as_slice_mut(column).iter_mut().zip(gram.col_as_slice(column));
            entries.for_each(|(entry, gram_entry)| *entry += cubic * gram_entry);
            factor[(column, column)] += linear;
        }
        matmul(&mut matrix, Accum::Replace, &factor, &current, 1.0 / bound.sqrt(), Par::Seq);
    }
}
