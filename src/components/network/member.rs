//! One multilayer perceptron of the ensemble, and its forward pass.

use crate::simd::{Buffer, Panels, pad_length, with_simd};

/// An affine map.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    /// Inputs × outputs.
    pub weights: Panels<f32>,
    pub biases: Vec<f32>,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    /// The embedding tables of all variables.
    pub tables: Vec<f32>,
    /// The hidden layers, whose widths need no padding, and then the output layer.
    pub layers: Vec<Layer>,
}

impl Layer {
    /// `weights` are by input and output.
    pub fn new(weights: &[f32], biases: &[f32]) -> Self {
        let mut panels = Panels::zeros(weights.len() / biases.len(), biases.len());
        panels.copy_from_rows(weights);
        Self { weights: panels, biases: biases.to_vec() }
    }

    /// The linear map that propagates gradients backwards through this layer.
    pub fn transpose(&self) -> Self {
        Self::new(&self.weights.to_column_major(), &vec![0.0; self.weights.depth])
    }

    /// The length of a row of outputs, with its padding.
    pub fn stride(&self) -> usize {
        pad_length(self.weights.width)
    }

    /// Maps the rows of `inputs`, which have no padding, to padded rows in `buffer`.
    pub fn apply<'b>(&self, inputs: &[f32], buffer: &'b mut Buffer<f32>) -> &'b mut [f32] {
        let inputs: Vec<&[f32]> = inputs.chunks_exact(self.weights.depth).collect();
        let outputs = buffer.scratch(inputs.len() * self.stride());
        let mut rows: Vec<&mut [f32]> = outputs.chunks_exact_mut(self.stride()).collect();
        for row in &mut rows {
            let (values, padding) = row.split_at_mut(self.biases.len());
            values.copy_from_slice(&self.biases);
            padding.fill(0.0);
        }
        self.weights.add_product(&inputs, &mut rows);
        outputs
    }
}

impl Member {
    /// The padded output rows for the rows of `inputs`. `buffers` has one entry for each layer, and
    /// receives its outputs. `modify` may change the activations of each hidden layer.
    pub fn compute_outputs<'b>(
        &self,
        mut inputs: &'b [f32],
        buffers: &'b mut [Buffer<f32>],
        mut modify: impl FnMut(&mut [f32]),
    ) -> &'b [f32] {
        for (index, (layer, buffer)) in self.layers.iter().zip(buffers).enumerate() {
            let outputs = layer.apply(inputs, buffer);
            if index + 1 < self.layers.len() {
                apply_relu(outputs);
                modify(outputs);
            }
            inputs = outputs;
        }
        inputs
    }
}

pub(super) fn apply_relu(values: &mut [f32]) {
    with_simd!(_simd => for value in values {
        *value = if *value < 0.0 { 0.0 } else { *value };
    });
}
