//! The parameters of the embedding tables during training.
//!
//! A number's table is a linear trend plus a cumulative sum of increments, so a gradient step moves
//! it smoothly. A category has one parameter vector for each level. The step is normalised for a
//! whole table and not for each entry, so a rare level moves little, as under a prior. Every table
//! has the mean 0 over the training rows, which is also the vector of the neutral node.

use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::embedding::Embedding;
use crate::features::Marginal;

/// The factor on the increments of a number's table. A larger one lets it bend sooner.
const INCREMENT_SCALE: f32 = 2.2;
/// The standard deviation of the initial increments, which make a table's components differ.
const INITIAL_INCREMENT: f32 = 0.15;
/// A level's parameters are scaled by `(proportion + LEVEL_PROPORTION_OFFSET)^LEVEL_SCALE_EXPONENT`,
/// which partly makes up for the small gradients of a category with many levels.
const LEVEL_PROPORTION_OFFSET: f32 = 0.02;
const LEVEL_SCALE_EXPONENT: f32 = -0.25;
/// A level with this proportion starts at a vector of expected length ½. A rarer one starts nearer
/// to 0, because its few rows could not undo a random vector.
const HALF_LENGTH_PROPORTION: f32 = 0.05;

/// The linear map from the parameters of one variable to its table.
pub(super) struct TableBasis {
    proportions: Vec<f32>,
    /// The factor on each node's parameters.
    scales: Vec<f32>,
    /// The trend at each knot, whose coefficients are stored at the neutral node. Empty for a
    /// category.
    trend: Vec<f32>,
}

impl TableBasis {
    pub fn new(marginal: &Marginal) -> Self {
        let to_f32 = |values: &[f64]| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
        let (proportions, trend) = (to_f32(&marginal.proportions()), to_f32(&marginal.positions));
        let scales = if trend.is_empty() {
            let get_scale = |&proportion: &f32| match proportion {
                0.0 => 0.0,
                _ => (proportion + LEVEL_PROPORTION_OFFSET).powf(LEVEL_SCALE_EXPONENT),
            };
            proportions.iter().map(get_scale).collect()
        } else {
            let steps = trend
                .array_windows()
                .map(|[low, high]| INCREMENT_SCALE * (high - low).max(0.0).sqrt());
            [0.0].into_iter().chain(steps).collect()
        };
        Self { proportions, scales, trend }
    }

    /// Draws the initial `parameters`, `width` for each node.
    pub fn initialise(&self, parameters: &mut [f32], width: usize, rng: &mut Xoshiro256PlusPlus) {
        let nodes = parameters.chunks_exact_mut(width).zip(&self.scales).zip(&self.proportions);
        for ((node, scale), proportion) in nodes {
            let length = proportion / (proportion + HALF_LENGTH_PROPORTION);
            let deviation = match self.trend.is_empty() {
                true => length / (scale.max(f32::EPSILON) * (width as f32).sqrt()),
                false => INITIAL_INCREMENT,
            };
            node.fill_with(|| deviation * sample_unit_variance(rng));
        }
        if !self.trend.is_empty() {
            parameters[self.trend.len() * width] = 1.0;
        }
    }

    /// Computes `table` from `parameters`.
    #[inline(always)]
    fn expand<const WIDTH: usize>(&self, parameters: &[[f32; WIDTH]], table: &mut [[f32; WIDTH]]) {
        let (mut sum, mut mean) = ([0.0; WIDTH], [0.0; WIDTH]);
        let (node_count, carry) = (self.scales.len(), f32::from(!self.trend.is_empty()));
        for node in 0..node_count {
            let trend = self.trend.get(node).unwrap_or(&0.0);
            for j in 0..WIDTH {
                sum[j] = carry * sum[j] + self.scales[node] * parameters[node][j];
                table[node][j] = sum[j] + trend * parameters[node_count][j];
                mean[j] += self.proportions[node] * table[node][j];
            }
        }
        for (entry, &proportion) in table.iter_mut().zip(&self.proportions) {
            let is_seen = f32::from(proportion > 0.0).max(carry);
            *entry = std::array::from_fn(|j| is_seen * (entry[j] - mean[j]));
        }
    }

    /// The transpose of [`Self::expand`], which turns the `gradient` in the table into that in the
    /// parameters.
    #[inline(always)]
    fn contract<const WIDTH: usize>(&self, gradient: &mut [[f32; WIDTH]]) {
        let (node_count, carry) = (self.scales.len(), f32::from(!self.trend.is_empty()));
        let (mut total, mut sum, mut trend_sum) = ([0.0; WIDTH], [0.0; WIDTH], [0.0; WIDTH]);
        for (entry, &proportion) in gradient.iter().zip(&self.proportions) {
            let is_seen = f32::from(proportion > 0.0).max(carry);
            total = std::array::from_fn(|j| total[j] + is_seen * entry[j]);
        }
        for node in (0..node_count).rev() {
            let trend = self.trend.get(node).unwrap_or(&0.0);
            for j in 0..WIDTH {
                let centred = gradient[node][j] - self.proportions[node] * total[j];
                trend_sum[j] += trend * centred;
                sum[j] = carry * sum[j] + centred;
                gradient[node][j] = self.scales[node] * sum[j];
            }
        }
        gradient[node_count..].copy_from_slice(&[trend_sum, [0.0; WIDTH]]);
    }
}

/// A uniform variable with mean 0 and variance 1.
pub(super) fn sample_unit_variance(rng: &mut Xoshiro256PlusPlus) -> f32 {
    12f32.sqrt() * (rng.random::<f32>() - 0.5)
}

/// Computes all `tables` from their `parameters`.
pub(super) fn expand_tables(
    embedding: &Embedding,
    bases: &[TableBasis],
    parameters: &[f32],
    tables: &mut [f32],
) {
    for (embedded, basis) in embedding.variables.iter().zip(bases) {
        let (parameters, table) =
            (&parameters[embedded.table.clone()], &mut tables[embedded.table.clone()]);
        with_width!(embedded.inputs.len(), WIDTH => {
            basis.expand::<WIDTH>(parameters.as_chunks().0, table.as_chunks_mut().0);
        });
    }
}

/// Turns the `gradient` in all tables into that in their parameters.
pub(super) fn contract_gradient(embedding: &Embedding, bases: &[TableBasis], gradient: &mut [f32]) {
    for (embedded, basis) in embedding.variables.iter().zip(bases) {
        let gradient = &mut gradient[embedded.table.clone()];
        with_width!(embedded.inputs.len(), WIDTH => basis.contract::<WIDTH>(gradient.as_chunks_mut().0));
    }
}
