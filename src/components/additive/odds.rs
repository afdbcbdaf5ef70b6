//! For each class, the summed odds of all other classes.
//!
//! The sums avoid subtraction, which would suffer catastrophic cancellation when one class has a
//! probability near 1.

use crate::simd::{F32x8, exp_f32x8_in_place, with_simd};

/// The range of `logit − reference` within which every sum of the odds is a normal `f32`.
const LOGIT_RANGE: [f32; 2] = [-45.0, 60.0];

/// With a single score column, which already is the log odds, the vectors have no rows.
pub(super) struct ClassOdds {
    /// Each row's maximum logit at construction.
    reference: Vec<F32x8>,
    /// `exp(logit − reference)`, by score column and row.
    pub odds: Vec<Vec<F32x8>>,
}

impl ClassOdds {
    /// `logits` are by score column and row.
    pub fn new(logits: Vec<&[F32x8]>) -> Self {
        let mut reference = if logits.len() > 1 { logits[0].to_vec() } else { Vec::new() };
        with_simd!(_simd => for logits in &logits[1..] {
            reference.iter_mut().zip(*logits).for_each(|(max, &logit)| *max = max.max(logit));
        });
        let class_odds = Self { reference, odds: Vec::new() };
        Self {
            odds: crate::parallel::map(logits, |logits| class_odds.compute_odds(logits)),
            ..class_odds
        }
    }

    pub fn compute_odds(&self, logits: &[F32x8]) -> Vec<F32x8> {
        let ([min, max], mut odds) = (LOGIT_RANGE.map(F32x8::splat), self.reference.clone());
        with_simd!(_simd => for (odds, &logit) in odds.iter_mut().zip(logits) {
            *odds = (logit - *odds).max(min).min(max);
        });
        exp_f32x8_in_place(&mut odds);
        odds
    }

    /// For each of `columns`, the summed odds of all other columns.
    pub fn sum_competing_odds(&self, columns: &[usize]) -> Vec<Vec<F32x8>> {
        let zeros = vec![F32x8::ZERO; self.reference.len()];
        let (mut sums, mut suffix_sum) = (vec![zeros.clone()], zeros);
        for other in (0..self.odds.len()).filter(|other| !columns.contains(other)) {
            add_in_place(&mut sums[0], &self.odds[other]);
        }
        for index in 1..columns.len() {
            sums.push(sums[index - 1].clone());
            add_in_place(&mut sums[index], &self.odds[columns[index - 1]]);
        }
        for index in (1..columns.len()).rev() {
            add_in_place(&mut suffix_sum, &self.odds[columns[index]]);
            add_in_place(&mut sums[index - 1], &suffix_sum);
        }
        sums
    }

    /// The log odds of a column with `logits`, given the summed `competing_odds` of the other
    /// columns.
    pub fn compute_log_odds(&self, logits: &[F32x8], competing_odds: &[F32x8]) -> Vec<F32x8> {
        let mut log_odds = logits.to_vec();
        with_simd!(_simd => for ((logit, competing_odds), &reference) in log_odds.iter_mut().zip(competing_odds).zip(&self.reference) {
            *logit = *logit - reference - competing_odds.ln();
        });
        log_odds
    }
}

fn add_in_place(sums: &mut [F32x8], terms: &[F32x8]) {
    with_simd!(_simd => sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term));
}

#[test]
fn log_odds_are_accurate_when_one_class_dominates() {
    let logits = [30.0f32, 0.0, -1.0, 2.0, -3.0];
    let columns = logits.map(|logit| [F32x8::splat(logit)]);
    let class_odds = ClassOdds::new(columns.iter().map(|column| &column[..]).collect());
    let round = [3, 0, 1];
    for (column_index, competing_odds) in
        round.into_iter().zip(class_odds.sum_competing_odds(&round))
    {
        let other_columns = (0..logits.len()).filter(|&other| other != column_index);
        let expected =
            logits[column_index] - other_columns.map(|other| logits[other].exp()).sum::<f32>().ln();
        assert!(
            (class_odds.compute_log_odds(&columns[column_index], &competing_odds)[0].0[0]
                - expected)
                .abs()
                < 1e-4
        );
    }
}
