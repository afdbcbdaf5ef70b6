//! Minibatch training of one member on the weighted log loss, by backpropagation with dropout.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::member::{Layer, Member};
use super::optimiser::{LayerLayout, Optimiser};
use super::problem::Problem;
use super::tables::{contract_gradient, expand_tables, sample_unit_variance};
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::{Buffer, exp_in_place, with_simd};

const BATCH_SIZE: usize = 256;
/// The initial weights of each layer have this standard deviation over the root of its fan-in.
const INITIAL_WEIGHT_SCALES: [f32; 3] = [0.8, 1.4, 0.3];
const INITIAL_BIAS_DEVIATION: f32 = 0.3;
/// A dropout mask is a window at one of this many offsets in a fixed random sequence.
const MASK_OFFSETS: usize = 8192;
/// A logit is at most this far below the largest of its row, which avoids subnormal gradients.
const MAX_LOGIT_RANGE: f32 = 20.0;

/// The state of a member in training. It does not refer to its [`Problem`], which every method takes.
pub(super) struct Trainer {
    layers: Vec<LayerLayout>,
    pub optimiser: Optimiser,
    /// The member at the current parameters.
    member: Member,
    rng: Xoshiro256PlusPlus,
    /// The rows in this epoch's order, and how many of them are used.
    order: Vec<u32>,
    used_count: usize,
    /// Factors of 0 or `1 / (1 − dropout_rate)`.
    dropout_factors: Vec<f32>,
    pub gradient: Vec<f32>,
    /// The input rows of the batch, and each layer's outputs.
    inputs: Buffer<f32>,
    outputs: Vec<Buffer<f32>>,
    /// The gradient in the inputs of each layer.
    input_gradients: Vec<Buffer<f32>>,
}

impl Trainer {
    pub fn new(problem: &Problem, mut rng: Xoshiro256PlusPlus) -> Self {
        let (parameters, layers) = initialise_parameters(problem, &mut rng);
        let dropout_rate = problem.hyperparameters.dropout_rate;
        let mask_length = BATCH_SIZE * problem.hyperparameters.hidden_widths[0] + MASK_OFFSETS;
        let draw_factor = |_| f32::from(rng.random::<f32>() >= dropout_rate) / (1.0 - dropout_rate);
        Self {
            dropout_factors: (0..mask_length).map(draw_factor).collect(),
            member: build_member(problem, &layers, &parameters),
            order: (0..problem.row_count() as u32).collect(),
            used_count: problem.row_count(),
            gradient: vec![0.0; parameters.len()],
            inputs: Buffer::default(),
            outputs: vec![Buffer::default(); layers.len()],
            input_gradients: vec![Buffer::default(); layers.len()],
            optimiser: Optimiser::new(parameters, problem.bases.len()),
            layers,
            rng,
        }
    }

    /// Trains until `step_count` steps are taken in all.
    pub fn train_until(&mut self, problem: &Problem, step_count: usize, job: &Job) -> Result<()> {
        let batch_size = BATCH_SIZE.min(self.order.len());
        while self.optimiser.step_count < step_count {
            job.check_cancelled()?;
            if self.used_count + batch_size > self.order.len() {
                self.order.shuffle(&mut self.rng);
                self.used_count = 0;
            }
            let batch = self.order[self.used_count..][..batch_size].to_vec();
            self.used_count += batch_size;
            self.compute_gradient(problem, &batch);
            self.optimiser.take_step(problem, &self.layers, &mut self.gradient);
            load_parameters(problem, &self.layers, &self.optimiser.parameters, &mut self.member);
        }
        Ok(())
    }

    /// The member at the averaged parameters. Its outputs are centred and include the logit shifts.
    pub fn build_averaged_member(&self, problem: &Problem) -> Member {
        let (mut parameters, output) = (self.optimiser.average.clone(), &self.layers[2]);
        let shifts = problem.logit_shifts;
        let biases = &mut parameters[output.biases.clone()];
        for (bias, shift) in biases.iter_mut().rev().zip(shifts.iter().rev()) {
            *bias += (shift - shifts[0]) as f32;
        }
        // The biases follow the weights as one more row.
        let rows = &mut parameters[output.weights.start..];
        for row in rows.chunks_exact_mut(problem.output_count()) {
            let mean = row.iter().sum::<f32>() / problem.class_count() as f32;
            row.iter_mut().for_each(|value| *value -= mean);
        }
        build_member(problem, &self.layers, &parameters)
    }

    /// Writes the gradient of the mean loss of the rows `batch`.
    pub fn compute_gradient(&mut self, problem: &Problem, batch: &[u32]) {
        let (embedding, row_count) = (&problem.embedding, batch.len());
        let positions = problem.locate_batch(batch);
        let inputs = self.inputs.scratch(row_count * embedding.input_count());
        embedding.look_up(&self.member.tables, &positions, inputs);
        let outputs = self.member.compute_outputs(inputs, &mut self.outputs, |activations| {
            let factors = &self.dropout_factors[self.rng.random_range(0..MASK_OFFSETS)..];
            with_simd!(_simd => activations.iter_mut().zip(factors).for_each(|(a, f)| *a *= f));
        });
        let output_gradient = differentiate_loss(problem, batch, outputs);

        let (mut deltas, kept_factor) =
            (&output_gradient[..], 1.0 / (1.0 - problem.hyperparameters.dropout_rate));
        let layers = self.layers.iter().zip(&mut self.input_gradients).enumerate();
        for (index, (layer, input_gradient)) in layers.rev() {
            let (depth, width) = layer.shape();
            let layer_inputs =
                if index == 0 { &*inputs } else { &self.outputs[index - 1][..row_count * depth] };
            let delta_matrix = MatRef::from_column_major_slice(deltas, width, row_count);
            let weight_gradient = &mut self.gradient[layer.weights.clone()];
            multiply_into(weight_gradient, delta_matrix, layer_inputs);
            let bias_gradient = &mut self.gradient[layer.biases.clone()];
            bias_gradient.fill(0.0);
            with_simd!(_simd => for row in deltas.chunks_exact(width) {
                bias_gradient.iter_mut().zip(row).for_each(|(sum, delta)| *sum += delta);
            });
            let weights = &self.optimiser.parameters[layer.weights.clone()];
            let input_gradient = input_gradient.scratch(row_count * depth);
            matmul(
                MatMut::from_column_major_slice_mut(input_gradient, depth, row_count),
                Accum::Replace,
                MatRef::from_row_major_slice(weights, depth, width),
                delta_matrix,
                1.0,
                Par::Seq,
            );
            if index > 0 {
                // An activation is positive only if the unit is active and was not dropped.
                with_simd!(_simd => for (delta, &input) in input_gradient.iter_mut().zip(layer_inputs) {
                    *delta *= if input > 0.0 { kept_factor } else { 0.0 };
                });
            }
            deltas = input_gradient;
        }
        let table_gradient = &mut self.gradient[..embedding.entry_count()];
        table_gradient.fill(0.0);
        embedding.scatter_gradient(deltas, &positions, table_gradient);
        contract_gradient(embedding, &problem.bases, table_gradient);
    }
}

/// `product = left · right`, where `product` is column-major and `right` is row-major.
fn multiply_into(product: &mut [f32], left: MatRef<f32>, right: &[f32]) {
    let right = MatRef::from_row_major_slice(right, left.ncols(), right.len() / left.ncols());
    let product = MatMut::from_column_major_slice_mut(product, left.nrows(), right.ncols());
    matmul(product, Accum::Replace, left, right, 1.0, Par::Seq);
}

/// The gradient of the mean loss of `batch` in its padded `outputs`, by row and output.
fn differentiate_loss(problem: &Problem, batch: &[u32], outputs: &[f32]) -> Vec<f32> {
    let (class_count, output_count) = (problem.class_count(), problem.output_count());
    let first_class = class_count - output_count;
    let mut odds = vec![0f32; batch.len() * class_count];
    let output_rows = outputs.chunks_exact(outputs.len() / batch.len());
    for (logits, outputs) in odds.chunks_exact_mut(class_count).zip(output_rows) {
        logits[first_class..].copy_from_slice(&outputs[..output_count]);
        let max = logits.iter().copied().fold(f32::MIN, f32::max);
        logits.iter_mut().for_each(|logit| *logit = (*logit - max).max(-MAX_LOGIT_RANGE));
    }
    exp_in_place(&mut odds);
    let mut gradient = Vec::with_capacity(batch.len() * output_count);
    for (odds, &index) in odds.chunks_exact(class_count).zip(batch) {
        let (label, normaliser) = (problem.labels[index as usize], 1.0 / odds.iter().sum::<f32>());
        let weight = problem.weights[index as usize] / batch.len() as f32;
        let differentiate =
            |class: usize| weight * (normaliser * odds[class] - f32::from(class as u32 == label));
        gradient.extend((first_class..class_count).map(differentiate));
    }
    gradient
}

/// Random parameters that predict about the class priors, with the layout of their layers.
fn initialise_parameters(
    problem: &Problem,
    rng: &mut Xoshiro256PlusPlus,
) -> (Vec<f32>, Vec<LayerLayout>) {
    let (embedding, [first_width, second_width]) =
        (&problem.embedding, problem.hyperparameters.hidden_widths);
    let mut parameters = vec![0.0; embedding.entry_count()];
    for (embedded, basis) in embedding.variables.iter().zip(&problem.bases) {
        basis.initialise(&mut parameters[embedded.table.clone()], embedded.inputs.len(), rng);
    }
    let sizes = [embedding.input_count(), first_width, second_width, problem.output_count()];
    // An embedding vector has a length of about 1, whatever its width.
    let fan_ins = [embedding.variables.len(), first_width, second_width];
    let mut layers = Vec::new();
    for (index, &[depth, width]) in sizes.array_windows().enumerate() {
        let mut append = |count: usize, deviation: f32| {
            parameters.extend((0..count).map(|_| deviation * sample_unit_variance(rng)));
            parameters.len() - count..parameters.len()
        };
        let deviation = INITIAL_WEIGHT_SCALES[index] / (fan_ins[index] as f32).sqrt();
        let weights = append(depth * width, deviation);
        layers.push(LayerLayout { weights, biases: append(width, INITIAL_BIAS_DEVIATION) });
    }
    // A pseudocount of ½ keeps the logits finite in a fold that lacks a class.
    let mut totals = vec![0.5; problem.class_count()];
    for (&label, &weight) in problem.labels.iter().zip(&problem.weights) {
        totals[label as usize] += f64::from(weight);
    }
    let output_biases = parameters.iter_mut().rev().take(problem.output_count());
    for (bias, total) in output_biases.zip(totals.iter().rev()) {
        *bias = (total / totals[0]).ln() as f32;
    }
    (parameters, layers)
}

fn build_member(problem: &Problem, layers: &[LayerLayout], parameters: &[f32]) -> Member {
    let build_layer = |layer: &LayerLayout| {
        Layer::new(&parameters[layer.weights.clone()], &parameters[layer.biases.clone()])
    };
    let mut tables = vec![0.0; problem.embedding.entry_count()];
    expand_tables(&problem.embedding, &problem.bases, parameters, &mut tables);
    Member { tables, layers: layers.iter().map(build_layer).collect() }
}

/// [`build_member`], in the storage of `member`.
fn load_parameters(
    problem: &Problem,
    layers: &[LayerLayout],
    parameters: &[f32],
    member: &mut Member,
) {
    expand_tables(&problem.embedding, &problem.bases, parameters, &mut member.tables);
    for (layer, layout) in member.layers.iter_mut().zip(layers) {
        layer.weights.copy_from_rows(&parameters[layout.weights.clone()]);
        layer.biases.copy_from_slice(&parameters[layout.biases.clone()]);
    }
}
