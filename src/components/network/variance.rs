//! The variance of the network's logits, from the disagreement of its members (a deep ensemble).
//!
//! A few members estimate a row's variance poorly, so it is shrunk towards the mean over the rows.

use ndarray::{Array1, Array2, Axis};

use super::Network;
use crate::components::variance::{FisherSample, check_f32_range};
use crate::data::Features;
use crate::error::Result;

/// The members share their training rows, so they disagree less than fits to new samples would,
/// and their common bias is not in it. This gave 90% intervals a coverage of 84 and 92% on two
/// simulations.
const DISAGREEMENT_FACTOR: f64 = 8.0;
/// The weight of the mean over the rows in a row's variance.
const MEAN_WEIGHT: f64 = 0.5;
/// The mean is taken over at most this many rows.
const MAX_SAMPLE_ROWS: usize = 600;

#[derive(Clone, Debug)]
pub(crate) struct NetworkVariance {
    /// The factor on the variance of a row's scores over the members.
    pub factor: f64,
    /// The constant term of each score column.
    pub constants: Array1<f64>,
}

impl Network {
    /// The unbiased variance of the scores over the members, rows × score columns.
    fn measure_disagreement(&self, x: Features, rows: &[usize]) -> Array2<f64> {
        let (output_count, member_count) = (self.output_count(), self.members.len() as f64);
        let mut sums = vec![[0.0; 2]; rows.len() * output_count];
        self.visit_member_scores(x, rows, |index, score| {
            sums[index] = [sums[index][0] + score, sums[index][1] + score * score];
        });
        Array2::from_shape_fn((rows.len(), output_count), |(row, output)| {
            let [sum, squares] = sums[row * output_count + output];
            (squares - sum * sum / member_count).max(0.0) / (member_count - 1.0).max(1.0)
        })
    }
}

impl NetworkVariance {
    /// `slope` is that of the model's logits in the network's scores.
    pub fn new(network: &Network, slope: f64, sample: &FisherSample) -> Result<Self> {
        let rows = &sample.rows[..sample.rows.len().min(MAX_SAMPLE_ROWS)];
        // Rows of nearly certain class have large, irrelevant disagreements, and little information.
        let information = sample.information.slice(ndarray::s![..rows.len(), ..]);
        let sums = (network.measure_disagreement(sample.x, rows) * information).sum_axis(Axis(0));
        let factor = DISAGREEMENT_FACTOR * (sample.logit_scale * slope).powi(2);
        let constants = factor * MEAN_WEIGHT * sums / information.sum_axis(Axis(0));
        check_f32_range(constants.iter().chain([&factor]))?;
        Ok(Self { factor: factor * (1.0 - MEAN_WEIGHT), constants })
    }

    /// Adds the variances of `rows` to `totals`, rows × score columns.
    pub fn add_variances(
        &self,
        network: &Network,
        x: Features,
        rows: &[usize],
        totals: &mut Array2<f64>,
    ) {
        totals.scaled_add(self.factor, &network.measure_disagreement(x, rows));
        *totals += &self.constants;
    }
}
