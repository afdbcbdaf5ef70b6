//! Grids of class weights π; each row sums to one.
//!
//! The uniform grid (Duarte Silva 2025) gives each class in turn the weights `j/r`, `j = 1..r−1`,
//! and divides the remainder at random. The automatic grid is `softmax(s·z − ½ log prior)`, where
//! `z` takes the same normal quantiles for every class, in a different permutation for each.

use ndarray::Array2;
use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::Decoder;
use crate::data::{Sample, create_rng};
use crate::error::{Result, ensure};
use crate::svm::{MAX_GRID_ROWS, check_grid};

/// The smooth decoder has at most 8 machines, and fewer if machines × classes would exceed this.
/// With many classes, more machines were measured not to reduce the log loss.
const MAX_SCORE_COLUMNS: usize = 128;
/// The spread `s` for the smooth decoder, and for the LP decoder, which cannot extrapolate beyond
/// its grid.
const SPREADS: [f64; 2] = [1.5, 1.7];

/// The class weights of the machines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "snake_case",
    expecting = "expected \"auto\", \"uniform\" or an array of class weights"
)]
#[non_exhaustive]
pub enum Grid {
    /// A small grid that suits the decoder and the class priors.
    #[default]
    Auto,
    /// The published grid.
    Uniform,
    /// Machines × classes.
    #[serde(untagged)]
    Given(Array2<f64>),
}

/// The logarithms of the weighted class proportions.
fn compute_log_priors(sample: &Sample) -> Vec<f64> {
    let totals = sample.class_totals();
    let sum: f64 = totals.iter().sum();
    totals.iter().map(|total| (total / sum).max(1e-12).ln()).collect()
}

impl Grid {
    /// Builds the grid for `present_classes`, the classes of `sample`, out of `class_count` in all.
    pub(crate) fn build(
        &self,
        decoder: Decoder,
        resolution: Option<usize>,
        (sample, shifts): (&Sample, &[f64]),
        present_classes: &[usize],
        class_count: usize,
        seed: u64,
    ) -> Result<Array2<f64>> {
        let k = present_classes.len();
        let check_row_count = |row_count: usize| {
            ensure!(
                row_count <= MAX_GRID_ROWS,
                Parameter,
                "the grid would have {row_count} rows and the limit is {MAX_GRID_ROWS}; lower resolution"
            );
            Ok(row_count)
        };
        ensure!(
            resolution.is_none_or(|r| r >= 2),
            Parameter,
            "resolution must be at least 2; got {}",
            resolution.unwrap_or_default()
        );
        match (self, decoder) {
            (Self::Given(grid), _) => {
                check_grid("grid", grid.view(), class_count)?;
                let grid = grid.select(ndarray::Axis(1), present_classes);
                check_grid("grid, less the classes without weight,", grid.view(), k).map(|()| grid)
            }
            (Self::Uniform, _) => {
                let resolution =
                    resolution.unwrap_or((5.0 * sample.effective_len().sqrt()).ceil() as usize);
                let row_count =
                    check_row_count((resolution - 1).saturating_mul(if k == 2 { 1 } else { k }))?;
                Ok(build_uniform_grid(row_count, k, resolution, seed))
            }
            (Self::Auto, Decoder::Smooth) => {
                let row_count =
                    check_row_count(resolution.unwrap_or((MAX_SCORE_COLUMNS / k).clamp(2, 8)))?;
                // If the weights only correct class-wise sampling, the grid cancels them.
                let log_offsets = compute_log_priors(sample)
                    .into_iter()
                    .zip(shifts)
                    .map(|(log, shift)| -0.5 * (log - shift) - shift);
                Ok(build_automatic_grid(row_count, log_offsets.collect(), SPREADS[0], 0.0, seed))
            }
            (Self::Auto, Decoder::Lp) => {
                let row_count = check_row_count(resolution.unwrap_or(24 * (k - 1).min(16)))?;
                // The LP's minimum probability is half the smallest weight, and n rows cannot
                // support a probability below about 1/n.
                let floor = (2.0 / sample.effective_len()).min(0.1) / k as f64;
                Ok(build_automatic_grid(
                    row_count,
                    compute_log_priors(sample).iter().map(|log| -0.5 * log).collect(),
                    SPREADS[1],
                    floor,
                    seed,
                ))
            }
        }
    }
}

fn build_uniform_grid(
    row_count: usize,
    class_count: usize,
    resolution: usize,
    seed: u64,
) -> Array2<f64> {
    let mut random = create_rng(seed, "grid");
    let mut grid =
        Array2::from_shape_simple_fn((row_count, class_count), || 1.0 - random.random::<f64>());
    for (row, mut weights) in grid.rows_mut().into_iter().enumerate() {
        let (lead_class, lead_weight) =
            (row / (resolution - 1), (row % (resolution - 1) + 1) as f64 / resolution as f64);
        weights[lead_class] = 0.0;
        let other_sum = weights.sum();
        weights.mapv_inplace(|weight| weight / other_sum * (1.0 - lead_weight));
        weights[lead_class] = lead_weight;
    }
    grid
}

fn build_automatic_grid(
    row_count: usize,
    log_offsets: Vec<f64>,
    spread: f64,
    floor: f64,
    seed: u64,
) -> Array2<f64> {
    let class_count = log_offsets.len();
    let mut random = create_rng(seed, "grid");
    // Tukey's lambda distribution, at the shape that is closest to the normal.
    let quantile = |p: f64| 4.91 * (p.powf(0.14) - (1.0 - p).powf(0.14));
    let mut z: Vec<f64> = (0..row_count)
        .map(|row| spread * quantile((row as f64 + 0.5) / row_count as f64))
        .collect();
    let mut grid = Array2::zeros((row_count, class_count));
    for (class, mut column) in grid.columns_mut().into_iter().enumerate() {
        // Two classes have one free dimension, which opposite orders cover evenly.
        let scale = if class_count == 2 { 0.5f64.sqrt() } else { 1.0 };
        if class_count == 2 {
            z.reverse()
        } else {
            z.shuffle(&mut random)
        }
        column
            .iter_mut()
            .zip(&z)
            .for_each(|(weight, z)| *weight = (scale * z + log_offsets[class]).exp());
    }
    for mut weights in grid.rows_mut() {
        let sum = weights.sum();
        weights.mapv_inplace(|weight| floor + (1.0 - class_count as f64 * floor) * weight / sum);
    }
    grid
}
