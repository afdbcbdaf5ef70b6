//! The network: a small ensemble of multilayer perceptrons (MLPs) on learnt embeddings.
//!
//! Member `m` looks each variable `j` up in its own table, `z_mj = T_mj(x_j)`, which is linear between
//! the knots of a number. Its logits are `W₃ relu(W₂ relu(W₁ z + b₁) + b₂) + b₃`, and the network's are
//! the mean over the members. It finds interactions of any order in time linear in the rows, its
//! prediction cost does not grow with them, and it stores no training row.

mod attribution;
#[macro_use]
mod embedding;
mod member;
mod optimiser;
mod problem;
mod screening;
mod tables;
#[cfg(test)]
mod tests;
mod trainer;
mod training;
mod variance;

pub(crate) use self::embedding::{EMBEDDING_WIDTHS, Embedding};
pub(crate) use self::member::{Layer, Member};
pub(crate) use self::screening::can_embed;
pub(crate) use self::training::{FoldNetworks, MAX_STEP_COUNT, fit_network};
pub(crate) use self::variance::NetworkVariance;
use crate::data::Features;
use crate::simd::Buffer;

/// Rows are scored in tiles of this size, whose activations stay in the CPU cache.
const TILE_ROWS: usize = 64;

/// Its scores are centred logits. Two classes have a single score column, that of the second class.
#[derive(Clone, Debug)]
pub(crate) struct Network {
    pub embedding: Embedding,
    /// At least one. All have layers of the same sizes.
    pub members: Vec<Member>,
    /// The optimiser steps that each member took.
    pub step_count: usize,
}

impl Network {
    pub fn output_count(&self) -> usize {
        self.members[0].layers.last().map_or(0, |layer| layer.biases.len())
    }

    /// The approximate cost of scoring one row, in multiply-adds.
    pub fn estimate_row_cost(&self) -> f64 {
        let layers = self.members.iter().flat_map(|member| &member.layers);
        let weight_count: usize = layers.map(|layer| layer.weights.depth * layer.stride()).sum();
        (100 * self.embedding.variables.len() + weight_count) as f64
    }

    /// The row-major scores of `rows`.
    pub fn predict_scores(&self, x: Features, rows: &[usize]) -> Vec<f64> {
        let mut scores = vec![0.0; rows.len() * self.output_count()];
        let factor = 1.0 / self.members.len() as f64;
        self.visit_member_scores(x, rows, |index, score| scores[index] += factor * score);
        scores
    }

    /// Calls `visit` with each member's scores on `rows`, and their row-major indices.
    fn visit_member_scores(&self, x: Features, rows: &[usize], mut visit: impl FnMut(usize, f64)) {
        let (output_count, input_count) = (self.output_count(), self.embedding.input_count());
        let mut inputs = vec![0.0; rows.len().min(TILE_ROWS) * input_count];
        let mut buffers = vec![Buffer::default(); self.members[0].layers.len()];
        for (tile_index, tile) in rows.chunks(TILE_ROWS).enumerate() {
            let positions = self.embedding.locate_rows(x, tile);
            let inputs = &mut inputs[..tile.len() * input_count];
            for member in &self.members {
                self.embedding.look_up(&member.tables, &positions, inputs);
                let outputs = member.compute_outputs(inputs, &mut buffers, |_| ());
                let output_rows = outputs.chunks_exact(outputs.len() / tile.len());
                for (row_index, row) in (tile_index * TILE_ROWS..).zip(output_rows) {
                    for (index, &score) in (row_index * output_count..).zip(&row[..output_count]) {
                        visit(index, score.into());
                    }
                }
            }
        }
    }
}
