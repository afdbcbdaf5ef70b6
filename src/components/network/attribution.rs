//! Feature contributions of the network, by integrated gradients.
//!
//! The path runs straight from the mean embedding, which is 0, to the row's. On each of its segments,
//! a unit's derivative is replaced by its secant slope (DeepLIFT's rescale rule). So the contributions
//! sum exactly to the change of the logits, however few the segments.

use super::Network;
use super::member::{Layer, Member, apply_relu};
use crate::components::contributions::{Attributor, Contributions};
use crate::data::Features;
use crate::simd::{Buffer, with_simd};

const SEGMENT_COUNT: usize = 3;

impl Network {
    pub fn build_attributor(&self, slope: f64) -> Box<dyn Attributor + '_> {
        let transpose = |member: &Member| member.layers.iter().map(Layer::transpose).collect();
        let transposed_layers = self.members.iter().map(transpose).collect();
        Box::new(NetworkAttributor { network: self, transposed_layers, slope })
    }
}

struct NetworkAttributor<'m> {
    network: &'m Network,
    /// By member and layer.
    transposed_layers: Vec<Vec<Layer>>,
    slope: f64,
}

impl Attributor for NetworkAttributor<'_> {
    fn add(&self, x: Features, rows: &[usize], contributions: &mut [Contributions]) {
        let Network { embedding, members, .. } = self.network;
        let (input_count, output_count) = (embedding.input_count(), self.network.output_count());
        let positions = embedding.locate_rows(x, rows);
        let mut inputs = vec![0.0; rows.len() * input_count];
        let factor = self.slope / (members.len() * SEGMENT_COUNT) as f64;
        for (member, transposed) in members.iter().zip(&self.transposed_layers) {
            embedding.look_up(&member.tables, &positions, &mut inputs);
            let secants = compute_secants(member, &inputs);
            let (last, mut buffer) = (&transposed[transposed.len() - 1], Buffer::default());
            for output in 0..output_count {
                let weights = (0..last.weights.width).map(|unit| last.weights.get(output, unit));
                // By segment, row and unit.
                let mut gradients = weights.collect::<Vec<_>>().repeat(SEGMENT_COUNT * rows.len());
                for (index, (layer, secants)) in transposed.iter().zip(&secants).enumerate().rev() {
                    with_simd!(_simd => gradients.iter_mut().zip(secants).for_each(|(g, s)| *g *= s));
                    if index == 0 {
                        sum_segments(&mut gradients);
                    }
                    gradients = layer.apply(&gradients, &mut buffer).to_vec();
                }
                let row_terms = gradients
                    .chunks_exact(transposed[0].stride())
                    .zip(inputs.chunks_exact(input_count));
                for (row_contributions, (gradients, inputs)) in
                    contributions.iter_mut().zip(row_terms)
                {
                    for embedded in &embedding.variables {
                        let sum: f32 =
                            embedded.inputs.clone().map(|j| gradients[j] * inputs[j]).sum();
                        row_contributions.add_to_output(
                            embedded.variable.column,
                            output,
                            factor * f64::from(sum),
                        );
                    }
                }
            }
        }
    }
}

/// Replaces the blocks of all segments by their sum. The first layer is linear, so it can follow.
fn sum_segments(gradients: &mut Vec<f32>) {
    let length = gradients.len() / SEGMENT_COUNT;
    let (sums, others) = gradients.split_at_mut(length);
    for segment in others.chunks_exact(length) {
        sums.iter_mut().zip(segment).for_each(|(sum, gradient)| *sum += gradient);
    }
    gradients.truncate(length);
}

/// The secant slopes of each hidden layer's activations, by segment, row and unit.
fn compute_secants(member: &Member, inputs: &[f32]) -> Vec<Vec<f32>> {
    let scale_inputs =
        |point: usize| inputs.iter().map(move |input| input * point as f32 / SEGMENT_COUNT as f32);
    let mut values: Vec<f32> = (0..=SEGMENT_COUNT).flat_map(scale_inputs).collect();
    let mut buffer = Buffer::default();
    let compute_layer = |layer: &Layer| {
        values = layer.apply(&values, &mut buffer).to_vec();
        let ends = &values[values.len() / (SEGMENT_COUNT + 1)..];
        // `(relu(b) − relu(a)) / (b − a)`, in a form that has no cancellation.
        let compute_secant = |(a, b): (&f32, &f32)| {
            (a.max(0.0) + b.max(0.0)) / (a.abs() + b.abs()).max(f32::MIN_POSITIVE)
        };
        let secants = values.iter().zip(ends).map(compute_secant).collect();
        apply_relu(&mut values);
        secants
    };
    member.layers[..member.layers.len() - 1].iter().map(compute_layer).collect()
}
