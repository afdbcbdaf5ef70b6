//! The scores of a component on a batch of rows, and the features that the calibrator reads.
//!
//! SVM `m` of a grid favours class `c` where `π_mc p_c` is largest. So the more SVMs favour a
//! class, and the larger their margins, the more probable it is. Three features measure that:
//!
//! `score_c = mean_m f_mc`, `vote_c = log(mean_m softmax(τ f_m)_c) / τ − score_c`, and `tail_c`,
//! the part of `score_c` beyond ±1, where the hinge loss is flat.
//!
//! A component that predicts logits has those as its `score`, and 0 as its `vote` and `tail`.

use serde::{Deserialize, Serialize};

use crate::predict::{ScoreBatch, Scores};
use crate::simd::{exp_in_place, ln_in_place, with_simd};

/// The lower clamp on the exponent of a soft vote, which keeps each class's sum of votes positive.
pub(crate) const MIN_VOTE_EXPONENT: f64 = -500.0;
/// The SVM count of the automatic grid, for which the loops over SVMs are unrolled.
const UNROLLED_SVM_COUNT: usize = 8;

/// The features of one component for one row and class, or the calibrator's weights on them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ScoreFeatures {
    pub score: f64,
    pub vote: f64,
    pub tail: f64,
}

impl ScoreFeatures {
    pub const ZERO: Self = Self::from_score(0.0);

    pub const fn from_score(score: f64) -> Self {
        Self { score, vote: 0.0, tail: 0.0 }
    }

    #[inline(always)]
    pub fn dot(&self, other: &Self) -> f64 {
        self.score * other.score + self.vote * other.vote + self.tail * other.tail
    }

    /// `self += factor · other`.
    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        self.score += factor * other.score;
        self.vote += factor * other.vote;
        self.tail += factor * other.tail;
    }
}

/// The output of a component for a batch of rows. Two classes share one score column, which is
/// that of the second class; more classes have one column each.
pub(crate) enum ComponentScores {
    /// Centred logits, by row and score column.
    Logits(Vec<f64>),
    /// The decision values of a grid of SVMs.
    Grid(ScoreBatch),
}

impl ComponentScores {
    /// Whether the scores are finite, and small enough for their sums to be finite.
    pub fn is_finite(&self) -> bool {
        match self {
            Self::Logits(logits) => logits.iter().all(|logit| logit.is_finite()),
            Self::Grid(batch) => batch.is_finite(),
        }
    }

    /// The logits; empty for a grid.
    pub fn logits(&self) -> &[f64] {
        match self {
            Self::Logits(logits) => logits,
            Self::Grid(_) => &[],
        }
    }

    /// The decision values of the SVMs, which are the last of a model's `scores`.
    pub fn get_grid(scores: &[Self]) -> &ScoreBatch {
        let Some(Self::Grid(batch)) = scores.last() else {
            unreachable!("the SVMs are the last component")
        };
        batch
    }

    /// The logits, or the mean over the SVMs, by row and score column.
    pub fn compute_mean_scores(&self) -> Vec<f64> {
        let Self::Grid(batch) = self else { return self.logits().to_vec() };
        let compute_means = |scores: Scores| {
            let compute_mean =
                |column| scores.column(column).iter().sum::<f64>() / scores.layout.machines as f64;
            (0..scores.layout.columns).map(compute_mean).collect::<Vec<_>>()
        };
        batch.rows().flat_map(compute_means).collect()
    }

    /// The features by row and class, with `sharpness` as τ.
    pub fn compute_features(&self, class_count: usize, sharpness: f64) -> Vec<ScoreFeatures> {
        match self {
            Self::Logits(logits) if class_count == 2 => logits
                .iter()
                .flat_map(|&logit| [-logit, logit].map(ScoreFeatures::from_score))
                .collect(),
            Self::Logits(logits) => logits.iter().copied().map(ScoreFeatures::from_score).collect(),
            Self::Grid(batch) => with_simd!(_simd => match batch.layout().machines {
                UNROLLED_SVM_COUNT => compute_grid_features(batch, sharpness, &mut [0.0; UNROLLED_SVM_COUNT]),
                svm_count => compute_grid_features(batch, sharpness, &mut vec![0.0; svm_count]),
            }),
        }
    }
}

/// `softmax(sharpness · f_m)` over the classes, by row, class and SVM. `scratch` has one entry for
/// each SVM.
#[inline(always)]
pub(crate) fn compute_soft_votes(
    batch: &ScoreBatch,
    sharpness: f64,
    scratch: &mut [f64],
) -> Vec<f64> {
    let (svm_count, class_count) = (scratch.len(), batch.layout().columns.max(2));
    let mut votes = vec![0.0; batch.rows().len() * class_count * svm_count];
    for (scores, votes) in batch.rows().zip(votes.chunks_exact_mut(class_count * svm_count)) {
        let maxima = &mut *scratch;
        maxima.fill(f64::NEG_INFINITY);
        for (class, votes) in votes.chunks_exact_mut(svm_count).enumerate() {
            let (sign, values) = get_class_values(&scores, class);
            for ((vote, max), value) in votes.iter_mut().zip(&mut *maxima).zip(&values[..svm_count])
            {
                *vote = sign * value;
                *max = if *vote > *max { *vote } else { *max };
            }
        }
        for votes in votes.chunks_exact_mut(svm_count) {
            for (vote, max) in votes.iter_mut().zip(&*maxima) {
                *vote = (sharpness * (*vote - max)).max(MIN_VOTE_EXPONENT);
            }
        }
    }
    exp_in_place(&mut votes);
    for votes in votes.chunks_exact_mut(class_count * svm_count) {
        let normalisers = &mut *scratch;
        normalisers.fill(0.0);
        for votes in votes.chunks_exact(svm_count) {
            normalisers.iter_mut().zip(votes).for_each(|(total, vote)| *total += vote);
        }
        normalisers.iter_mut().for_each(|total| *total = 1.0 / *total);
        for votes in votes.chunks_exact_mut(svm_count) {
            votes.iter_mut().zip(&*normalisers).for_each(|(vote, factor)| *vote *= factor);
        }
    }
    votes
}

/// The SVMs' values in the score column of `class`, and the sign that makes them the class's.
#[inline(always)]
fn get_class_values<'s>(scores: &'s Scores, class: usize) -> (f64, &'s [f64]) {
    match (scores.layout.columns, class) {
        (1, 0) => (-1.0, scores.column(0)),
        (1, _) => (1.0, scores.column(0)),
        _ => (1.0, scores.column(class)),
    }
}

#[inline(always)]
fn compute_grid_features(
    batch: &ScoreBatch,
    sharpness: f64,
    scratch: &mut [f64],
) -> Vec<ScoreFeatures> {
    let (svm_count, class_count) = (scratch.len(), batch.layout().columns.max(2));
    let compute_mean = |values: &[f64]| values[..svm_count].iter().sum::<f64>() / svm_count as f64;
    let votes = compute_soft_votes(batch, sharpness, scratch);
    let mut log_votes: Vec<f64> = votes.chunks_exact(svm_count).map(compute_mean).collect();
    ln_in_place(&mut log_votes);
    let mut features = Vec::with_capacity(log_votes.len());
    for (scores, log_votes) in batch.rows().zip(log_votes.chunks_exact(class_count)) {
        for (class, log_vote) in log_votes.iter().enumerate() {
            let (sign, values) = get_class_values(&scores, class);
            let score = sign * compute_mean(values);
            let (vote, tail) = (log_vote / sharpness - score, score - score.clamp(-1.0, 1.0));
            features.push(ScoreFeatures { score, vote, tail });
        }
    }
    features
}
