//! Samples the minibatches of the surrogate loss.
//!
//! A uniform batch is much sparser than the training set, so it favours too smooth a kernel, and
//! most of its rows are far from the decision boundary. Rows are therefore sampled by a priority,
//! and a local batch consists of the neighbours of one row, at nearly the training set's density.

use foldhash::HashMap;
use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::KernelLearner;
use super::surrogate::Batch;
use crate::data::create_rng;
use crate::simd::Buffer;

/// With fewer groups than this, one row per group cannot fill a batch, and the groups are ignored.
const MIN_GROUPS: usize = 20;
/// A row's priority is the Gini impurity of the additive model's probabilities to this power.
const IMPURITY_EXPONENT: f64 = 0.75;
/// The exponent is proportionally smaller below this many rows, whose few uncertain rows would be in
/// every batch and be overfitted.
const FULL_PRIORITY_ROWS: f64 = 2500.0;
/// This fraction of the mean impurity is added to each row's, so that every row can be sampled.
const IMPURITY_FLOOR: f64 = 0.1;
/// A local batch is sampled from this many times its size of nearest rows.
const NEIGHBOURHOOD_FACTOR: usize = 2;

pub(super) struct BatchSampler<'b, 'l> {
    learner: &'b KernelLearner<'l>,
    /// Each row's relative probability of being sampled.
    priorities: Vec<f64>,
    /// Each row's group, as an index below `group_count`.
    groups: Vec<usize>,
    group_count: usize,
    rng: Xoshiro256PlusPlus,
}

impl<'b, 'l> BatchSampler<'b, 'l> {
    /// Rare classes are oversampled, because most batches would lack them otherwise.
    pub fn new(learner: &'b KernelLearner<'l>) -> Self {
        let (labels, class_counts) = (&learner.sample.labels, learner.sample.class_counts());
        let mut indices = HashMap::default();
        let mut groups: Vec<usize> = (learner.groups.iter())
            .map(|group| {
                let next_index = indices.len();
                *indices.entry(group).or_insert(next_index)
            })
            .collect();
        if indices.len() < MIN_GROUPS {
            groups = (0..labels.len()).collect();
        }

        Self {
            learner,
            priorities: labels.iter().map(|&y| 1.0 / class_counts[y as usize].sqrt()).collect(),
            group_count: groups.iter().max().map_or(0, |last| last + 1),
            groups,
            rng: create_rng(learner.seed, "batches"),
        }
    }

    /// Oversamples the rows on which the additive model is uncertain.
    pub fn prioritise_uncertain_rows(&mut self) {
        let additive_scores = self.learner.additive_scores;
        let column_count = additive_scores.len() / self.priorities.len();
        if column_count == 0 {
            return;
        }
        let compute_impurity = |scores: &[f32]| {
            let logits = if let &[score] = scores { &[-score, score] } else { scores };
            let maximum = logits.iter().copied().fold(f32::MIN, f32::max);
            let odds = logits.iter().map(|logit| f64::from(logit - maximum).exp());
            1.0 - odds.clone().map(|odds| odds * odds).sum::<f64>() / odds.sum::<f64>().powi(2)
        };
        let impurities: Vec<f64> =
            additive_scores.chunks_exact(column_count).map(compute_impurity).collect();
        let floor =
            IMPURITY_FLOOR * impurities.iter().sum::<f64>() / impurities.len() as f64 + 1e-9;
        let exponent = IMPURITY_EXPONENT * (impurities.len() as f64 / FULL_PRIORITY_ROWS).min(1.0);
        for (priority, impurity) in self.priorities.iter_mut().zip(impurities) {
            *priority *= (impurity + floor).powf(exponent);
        }
    }

    /// Samples at most `size` rows by priority.
    pub fn draw_batch(&mut self, size: usize) -> Batch {
        let keys = self.draw_keys();
        self.build_batch(keys, size)
    }

    /// Samples at most `size` rows by priority, among the neighbours of a row that is itself sampled
    /// by priority. `compute_similarities(row)` returns its kernel value with every row.
    pub fn draw_local_batch(
        &mut self,
        size: usize,
        compute_similarities: impl FnOnce(usize) -> Buffer<f32>,
    ) -> Batch {
        let mut keys = self.draw_keys();
        let centre = keys.iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |key| key.1);
        let similarities = compute_similarities(centre);
        retain_smallest(&mut keys, NEIGHBOURHOOD_FACTOR * size, |key| {
            (-similarities[key.1]).into()
        });
        self.build_batch(keys, size)
    }

    /// A random key and the row that has it, for each group. A row of the same group would reveal
    /// the label of a left-out row, so a batch has at most one row per group.
    fn draw_keys(&mut self) -> Vec<(f64, usize)> {
        let mut keys = vec![(f64::INFINITY, 0); self.group_count];
        for (row, (priority, &group)) in self.priorities.iter().zip(&self.groups).enumerate() {
            let key = self.rng.random::<f64>() / priority;
            if key < keys[group].0 {
                keys[group] = (key, row);
            }
        }
        keys
    }

    /// The batch of the `size` rows with the smallest `keys`.
    fn build_batch(&self, mut keys: Vec<(f64, usize)>, size: usize) -> Batch {
        retain_smallest(&mut keys, size, |key| key.0);
        let rows = keys.into_iter().map(|key| key.1).collect();
        Batch::new(rows, self.learner.sample, self.learner.weights)
    }
}

fn retain_smallest<T>(items: &mut Vec<T>, count: usize, get_key: impl Fn(&T) -> f64) {
    if items.len() > count {
        items.select_nth_unstable_by(count, |a, b| get_key(a).total_cmp(&get_key(b)));
        items.truncate(count);
    }
}
