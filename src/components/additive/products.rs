//! A score test for the interaction of every pair of variables, which needs no main effects.
//!
//! A numeric variable is represented by its trend, and a category by the centred indicators of its
//! most frequent levels. The statistic of a pair is the sum of `(Σ_i g_i a_i b_i)²` over its features
//! `a` and `b` and the score columns, where `g` is the gradient. These sums are matrix products.

use std::cmp::Ordering;

use faer::Mat;

use super::pairs::PairScreen;
use crate::error::Result;
use crate::linalg::multiply;
use crate::parallel::{self, Job};

/// The number of pairs that are returned. If the work limit reduces the rows, it grows in
/// proportion, up to the second value.
const CANDIDATE_COUNT_RANGE: [usize; 2] = [30, 240];
/// The limit on the multiply-adds. It first reduces the rows, within the range below, and then
/// restricts one variable of each pair to the most important ones.
const MAX_WORK: usize = 8_000_000_000;
const ROW_COUNT_RANGE: [usize; 2] = [500, 16_384];
const MAX_LEVEL_FEATURES: usize = 16;
/// Features are clipped to this magnitude, so that one outlier cannot inflate every product.
const MAX_FEATURE_VALUE: f64 = 2.0;
/// The number of variables whose products with all later variables form one task.
const BLOCK_SIZE: usize = 64;

/// A pair of variables with its standardised statistic.
type ScoredPair = (f32, [usize; 2]);

fn compare_descending(a: &ScoredPair, b: &ScoredPair) -> Ordering {
    b.0.total_cmp(&a.0)
}

fn retain_strongest(pairs: &mut Vec<ScoredPair>, count: usize) {
    if pairs.len() > count {
        pairs.select_nth_unstable_by(count, compare_descending);
        pairs.truncate(count);
    }
}

impl PairScreen<'_> {
    /// The pairs with the largest statistics, except those among the first `excluded_count` of
    /// `variables`, which are in descending order of importance.
    pub(super) fn find_strongest_products(
        &self,
        variables: &[usize],
        excluded_count: usize,
        job: &Job,
    ) -> Result<Vec<[usize; 2]>> {
        let levels: Vec<_> = variables.iter().map(|&v| self.list_frequent_levels(v)).collect();
        let mut offsets = vec![0];
        for levels in &levels {
            offsets.push(offsets[offsets.len() - 1] + levels.len().max(1));
        }
        let (feature_count, column_count) = (offsets[variables.len()], self.derivatives.len());
        let affordable_rows = 2 * MAX_WORK / (feature_count.pow(2) * column_count);
        let row_count =
            affordable_rows.clamp(ROW_COUNT_RANGE[0], ROW_COUNT_RANGE[1]).min(self.row_count);
        let candidate_count = (CANDIDATE_COUNT_RANGE[0] * self.row_count.min(ROW_COUNT_RANGE[1])
            / row_count)
            .min(CANDIDATE_COUNT_RANGE[1]);

        let mut features = Mat::<f32>::zeros(row_count, feature_count);
        // For each variable, the sum of its features' variances, and of their squares.
        let mut moments = vec![[0.0; 2]; variables.len()];
        for (index, (&variable, levels)) in variables.iter().zip(&levels).enumerate() {
            for feature in offsets[index]..offsets[index + 1] {
                let out = features.col_as_slice_mut(feature);
                self.write_feature(variable, levels.get(feature - offsets[index]).copied(), out);
                let variance =
                    out.iter().map(|value| value * value).sum::<f32>() / row_count as f32;
                moments[index] =
                    [moments[index][0] + variance, moments[index][1] + variance * variance];
            }
        }
        let gradients: Vec<Vec<f32>> = (self.derivatives.iter())
            .map(|rows| rows[..row_count].iter().map(|row| row[0].0[0]).collect())
            .collect();
        let null_variance = gradients.iter().flatten().map(|g| g * g).sum::<f32>() + 1e-20;

        let mut work = 0;
        let block_starts = (0..variables.len()).step_by(BLOCK_SIZE).take_while(|&start| {
            let end = variables.len().min(start + BLOCK_SIZE);
            let size = (offsets[end] - offsets[start]) * (feature_count - offsets[start]);
            // The blocks cover a little more than the triangle that `affordable_rows` assumes.
            work += size * row_count * column_count;
            start == 0 || work <= 2 * MAX_WORK
        });
        let score_block = |start: usize| {
            let (end, first) = (variables.len().min(start + BLOCK_SIZE), offsets[start]);
            let later_features = features.subcols(first, feature_count - first);
            let mut squares = Mat::<f32>::zeros(feature_count - first, offsets[end] - first);
            for gradient in &gradients {
                job.check_cancelled()?;
                let weighted = Mat::from_fn(row_count, squares.ncols(), |row, feature| {
                    later_features[(row, feature)] * gradient[row]
                });
                let sums = multiply(later_features.transpose(), weighted.as_ref());
                faer::zip!(&mut squares, &sums)
                    .for_each(|faer::unzip!(square, sum)| *square += *sum * *sum);
            }
            let mut pairs = Vec::new();
            for a in start..end {
                for b in (a + 1).max(excluded_count)..variables.len() {
                    let sum_column = |feature: usize| {
                        let column = squares.col_as_slice(feature - first);
                        column[offsets[b] - first..offsets[b + 1] - first].iter().sum::<f32>()
                    };
                    let statistic = (offsets[a]..offsets[a + 1]).map(sum_column).sum::<f32>();
                    // The 1 penalises rare levels, whose statistics have heavy tails.
                    let score = (statistic / null_variance - moments[a][0] * moments[b][0])
                        / (1.0 + moments[a][1] * moments[b][1]).sqrt();
                    pairs.push((score, [variables[a], variables[b]]));
                }
            }
            retain_strongest(&mut pairs, candidate_count);
            pairs.shrink_to_fit();
            Ok(pairs)
        };
        let blocks: Result<Vec<_>> = parallel::map(block_starts.collect::<Vec<_>>(), score_block);
        let mut pairs = blocks?.concat();
        retain_strongest(&mut pairs, candidate_count);
        Ok(pairs.into_iter().map(|pair| pair.1).collect())
    }

    /// The levels that have a feature; none for a numeric variable.
    fn list_frequent_levels(&self, variable: usize) -> Vec<usize> {
        if !self.bases[variable].has_levels() {
            return Vec::new();
        }
        let counts = &self.marginals[variable].counts;
        let mut levels: Vec<usize> =
            (0..counts.len()).filter(|&level| counts[level] > 0.0).collect();
        levels.sort_by(|&a, &b| counts[b].total_cmp(&counts[a]));
        // The two centred indicators of a binary variable are collinear.
        levels.truncate(if levels.len() == 2 { 1 } else { MAX_LEVEL_FEATURES });
        levels
    }

    /// Writes the standardised indicator of `level`, or else the trend, for the first rows.
    fn write_feature(&self, variable: usize, level: Option<usize>, out: &mut [f32]) {
        let marginal = &self.marginals[variable];
        let table: Vec<f64> = match level {
            None => marginal.positions.clone(),
            Some(level) => {
                let p = marginal.proportions()[level];
                let standardise = |node| (f64::from(node == level) - p) / (p * (1.0 - p)).sqrt();
                (0..marginal.counts.len()).map(standardise).collect()
            }
        };
        for (out, &node) in out.iter_mut().zip(&self.positions[variable].nodes) {
            let value = table.get(node as usize).unwrap_or(&0.0);
            *out = value.clamp(-MAX_FEATURE_VALUE, MAX_FEATURE_VALUE) as f32;
        }
        // Clipping and rounding down to a node shift the mean, which would leak main effects.
        let mean = out.iter().sum::<f32>() / out.len() as f32;
        out.iter_mut().for_each(|value| *value -= mean);
    }
}
