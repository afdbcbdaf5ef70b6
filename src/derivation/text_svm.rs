//! A sparse linear SVM with the squared hinge loss of Weston and Watkins:
//!
//! `min ½ Σ_c ‖w_c‖² + C Σ_i s_i Σ_{c ≠ y_i} max(0, 1 − (w_{y_i} − w_c)·x_i)²`.
//!
//! The general solver has the plain hinge, whose scores saturate at the margin; those of the
//! squared hinge stay close to logits. This one does exact block coordinate ascent on the dual, one
//! row at a time. With `q = ‖x‖²`, `d = 1 / (2 C s)` and `S = Σ_c α_c`, the row's optimum is
//! `α_c = max(0, v_c − q S) / (q + d)`, where `v_c = 1 − (z_y − z_c) + q (α_c + S)` at the old `α`.

use rand::seq::SliceRandom;

use crate::data::create_rng;
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::{F32X8_LANES, F32x8, with_simd};

const MAX_PASS_COUNT: usize = 10;
/// From the second pass on, a row whose margins all exceed 1 by this much leaves the active set.
const SHRINKING_MARGIN: f32 = 0.1;
/// A solve ends when a pass changes the duals by this proportion of their sum.
const TOLERANCE: f64 = 0.2;
const ROWS_PER_CANCELLATION_CHECK: usize = 4096;

pub(super) struct Example<'v> {
    /// The features of each text column, and last the constant feature.
    pub vectors: Vec<&'v [(u32, f32)]>,
    squared_norm: f32,
    pub label: usize,
    pub weight: f32,
}

impl<'v> Example<'v> {
    pub fn new(vectors: Vec<&'v [(u32, f32)]>, label: usize, weight: f32) -> Self {
        let squared_norm = vectors.iter().copied().flatten().map(|(_, value)| value * value).sum();
        Self { vectors, squared_norm, label, weight }
    }
}

pub(super) struct TextSvm {
    class_count: usize,
    /// By feature, and then by block of classes.
    weights: Vec<F32x8>,
    /// By example and class.
    duals: Vec<f32>,
}

impl TextSvm {
    pub fn new(feature_count: usize, class_count: usize, example_count: usize) -> Self {
        let weights = vec![F32x8::ZERO; feature_count * class_count.div_ceil(F32X8_LANES)];
        Self { class_count, weights, duals: vec![0.0; example_count * class_count] }
    }

    fn block_count(&self) -> usize {
        self.class_count.div_ceil(F32X8_LANES)
    }

    /// Each class's weight for `feature`.
    pub fn get_weights(&self, feature: usize) -> &[f32] {
        &bytemuck::cast_slice(&self.weights[feature * self.block_count()..])[..self.class_count]
    }

    /// Each class's score.
    pub fn compute_scores(&self, vectors: &[&[(u32, f32)]]) -> Vec<f32> {
        let block_count = self.block_count();
        let mut scores = Vec::with_capacity(block_count * F32X8_LANES);
        with_simd!(_simd => for block in 0..block_count {
            // Independent sums hide the latency of the additions.
            let mut sums = [F32x8::ZERO; 4];
            for vector in vectors {
                let (chunks, remainder) = vector.as_chunks::<4>();
                for chunk in chunks {
                    for (sum, &(feature, value)) in sums.iter_mut().zip(chunk) {
                        *sum += self.weights[feature as usize * block_count + block] * value;
                    }
                }
                for &(feature, value) in remainder {
                    sums[0] += self.weights[feature as usize * block_count + block] * value;
                }
            }
            scores.extend(((sums[0] + sums[1]) + (sums[2] + sums[3])).0);
        });
        scores.truncate(self.class_count);
        scores
    }

    /// Solves for `cost`, from the current solution, which must be of the same `examples`.
    pub fn solve(&mut self, examples: &[&Example], cost: f32, job: &Job) -> Result<()> {
        let (mut order, mut rng) = (Vec::from_iter(0..examples.len()), create_rng(0, "text"));
        let mut changes = vec![F32x8::ZERO; self.block_count()];
        for pass in 0..MAX_PASS_COUNT {
            order.shuffle(&mut rng);
            let (mut total_change, mut active) = (0.0, Vec::with_capacity(order.len()));
            for indices in order.chunks(ROWS_PER_CANCELLATION_CHECK) {
                job.check_cancelled()?;
                for &index in indices {
                    let Example { vectors, squared_norm, label, weight } = examples[index];
                    let scores = self.compute_scores(vectors);
                    let limit = scores[*label] - 1.0 - SHRINKING_MARGIN;
                    let is_near_margin = scores
                        .iter()
                        .enumerate()
                        .any(|(class, &score)| class != *label && score > limit);
                    let duals = &mut self.duals[index * self.class_count..][..self.class_count];
                    let curvatures = (*squared_norm, 0.5 / (cost * weight));
                    let change = optimize_duals(
                        duals,
                        scores,
                        *label,
                        curvatures,
                        bytemuck::cast_slice_mut(&mut changes),
                    );
                    self.add_to_weights(vectors, &changes);
                    total_change += change;
                    if pass == 0 || is_near_margin || change > 0.0 {
                        active.push(index);
                    }
                }
            }
            order = active;
            let dual_sum: f64 = self.duals.iter().map(|&dual| f64::from(dual)).sum();
            if total_change <= TOLERANCE * dual_sum {
                break;
            }
        }
        Ok(())
    }

    fn add_to_weights(&mut self, vectors: &[&[(u32, f32)]], changes: &[F32x8]) {
        let weights = &mut self.weights[..];
        with_simd!(_simd => for (block, &change) in changes.iter().enumerate() {
            if change.0 == F32x8::ZERO.0 {
                continue;
            }
            for vector in vectors {
                for &(feature, value) in *vector {
                    weights[feature as usize * changes.len() + block] += change * value;
                }
            }
        });
    }
}

/// Sets one row's `duals` to their optimum, and `changes` to the factors with which the row is to
/// be added to each class's weights. Returns the L1 norm of the step.
fn optimize_duals(
    duals: &mut [f32],
    scores: Vec<f32>,
    label: usize,
    (q, d): (f32, f32),
    changes: &mut [f32],
) -> f64 {
    let (old_sum, label_score) = (duals.iter().sum::<f32>(), scores[label]);
    let mut targets = scores;
    for (target, dual) in targets.iter_mut().zip(&*duals) {
        *target += 1.0 - label_score + q * (dual + old_sum);
    }
    targets[label] = 0.0;
    // Michelot's method: `q S` rises, and the set of positive duals shrinks, until both are stable.
    let (mut threshold, mut previous_count) = (0.0, usize::MAX);
    loop {
        let active = targets.iter().filter(|&&target| target > threshold);
        let (count, total) =
            active.fold((0, 0.0), |(count, total), target| (count + 1, total + target));
        if count >= previous_count || count == 0 {
            break;
        }
        (threshold, previous_count) = (q * total / (q + d + q * count as f32), count);
    }
    let (mut sum_change, mut step_norm) = (0.0, 0.0);
    for ((dual, target), change) in duals.iter_mut().zip(targets).zip(&mut *changes) {
        let step = (target - threshold).max(0.0) / (q + d) - *dual;
        (*dual, *change) = (*dual + step, -step);
        (sum_change, step_norm) = (sum_change + step, step_norm + step.abs());
    }
    changes[label] = sum_change;
    step_norm.into()
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn the_solution_satisfies_the_kkt_conditions() -> Result<()> {
        let (class_count, cost, mut rng) = (11, 0.3, create_rng(0, "test"));
        let vectors: Vec<Vec<(u32, f32)>> = (0..60)
            .map(|row| (0..4).map(|j| (10 * j + (row * (j + 1)) % 10, rng.random())).collect())
            .collect();
        let examples: Vec<Example> = (vectors.iter().enumerate())
            .map(|(row, vector)| {
                Example::new(vec![vector], row % class_count, 1.0 + (row % 2) as f32)
            })
            .collect();
        let mut svm = TextSvm::new(40, class_count, examples.len());
        for _ in 0..300 {
            svm.solve(&Vec::from_iter(&examples), cost, &Job::default())?;
        }
        for (example, duals) in examples.iter().zip(svm.duals.chunks(class_count)) {
            let scores = svm.compute_scores(&example.vectors);
            for class in (0..class_count).filter(|&class| class != example.label) {
                let slack = (1.0 - scores[example.label] + scores[class]).max(0.0);
                assert!((duals[class] - 2.0 * cost * example.weight * slack).abs() < 1e-3);
            }
        }
        Ok(())
    }
}
