//! The network of a PVM. Each tensor has the members as its first axis.

use ndarray::{Array1, Array2, Array3};

use super::container::{ANY_LENGTH, Reader, Writer, check_consistent};
use crate::components::network::{
    EMBEDDING_WIDTHS, Embedding, Layer, MAX_STEP_COUNT, Member, Network, NetworkVariance,
};
use crate::error::Result;
use crate::simd::STRIP;

/// Two hidden layers and the output layer.
const LAYER_COUNT: usize = 3;

impl Writer {
    pub fn write_network(&mut self, network: &Network) {
        let Network { embedding, members, step_count } = network;
        let variables = embedding.variables.iter();
        self.write_variables("network.variables", variables.clone().map(|v| &v.variable));
        self.write_value("network.widths", variables.map(|v| v.inputs.len()).collect::<Vec<_>>());
        self.write_value("network.steps", step_count);
        let tables = members.iter().flat_map(|member| member.tables.iter().copied());
        self.write_tensor("network.tables", &[members.len(), embedding.entry_count()], tables);
        for (index, first) in members[0].layers.iter().enumerate() {
            let layers = members.iter().map(|member| &member.layers[index]);
            let shape = [members.len(), first.weights.width, first.weights.depth];
            let weights = layers.clone().flat_map(|layer| layer.weights.to_column_major());
            self.write_tensor(&format!("network.weights.{index}"), &shape, weights);
            let biases = layers.flat_map(|layer| layer.biases.iter().copied());
            self.write_tensor(&format!("network.biases.{index}"), &shape[..2], biases);
        }
    }

    pub fn write_network_variance(&mut self, variance: &NetworkVariance) {
        self.write_vector("variance.network_factor", &[variance.factor]);
        self.write_array("variance.network_constants", variance.constants.view());
    }
}

impl Reader<'_> {
    pub fn read_network(&self, column_count: usize, output_count: usize) -> Result<Network> {
        let variables = self.read_variables("network.variables", column_count)?;
        let widths: Vec<usize> = self.read_value("network.widths")?;
        let has_valid_widths = widths.iter().all(|width| EMBEDDING_WIDTHS.contains(width));
        check_consistent(
            "network.widths",
            has_valid_widths && !widths.is_empty() && widths.len() == variables.len(),
        )?;
        let step_count = self.read_value("network.steps")?;
        check_consistent("network.steps", (1..=MAX_STEP_COUNT).contains(&step_count))?;
        let embedding = Embedding::new(variables.into_iter().zip(widths));
        let tables: Array2<f32> =
            self.read_array("network.tables", [ANY_LENGTH, embedding.entry_count()])?;
        check_consistent("network.tables", !tables.is_empty())?;
        let create_member = |tables: ndarray::ArrayView1<f32>| Member {
            tables: tables.to_vec(),
            layers: Vec::new(),
        };
        let mut members: Vec<Member> = tables.outer_iter().map(create_member).collect();
        let mut depth = embedding.input_count();
        for index in 0..LAYER_COUNT {
            let (name, is_hidden) = (format!("network.weights.{index}"), index + 1 < LAYER_COUNT);
            let expected_width = if is_hidden { ANY_LENGTH } else { output_count };
            let weights: Array3<f32> =
                self.read_array(&name, [members.len(), expected_width, depth])?;
            let width = weights.dim().1;
            check_consistent(&name, width > 0 && (!is_hidden || width.is_multiple_of(STRIP)))?;
            let biases: Array2<f32> =
                self.read_array(&format!("network.biases.{index}"), [members.len(), width])?;
            let layers = weights.outer_iter().zip(biases.outer_iter());
            for (member, (weights, biases)) in members.iter_mut().zip(layers) {
                let weights: Vec<f32> = weights.t().iter().copied().collect();
                member.layers.push(Layer::new(&weights, &biases.to_vec()));
            }
            depth = width;
        }
        Ok(Network { embedding, members, step_count })
    }

    pub fn read_network_variance(&self, output_count: usize) -> Result<NetworkVariance> {
        let factor: f64 = self.read_vector("variance.network_factor", 1)?[0];
        let constants: Array1<f64> =
            self.read_array("variance.network_constants", [output_count])?;
        let is_non_negative = constants.iter().chain([&factor]).all(|&value| value >= 0.0);
        check_consistent("variance.network_constants", is_non_negative)?;
        Ok(NetworkVariance { factor, constants })
    }
}
