//! Effective weights: the number of independent observations that each row amounts to.
//!
//! A count is its own effective weight. Other weights are scaled, within each class, to sum to Kish's
//! effective sample size `(Σw)² / Σw²`. The factor that this takes out of a class returns as a shift
//! of its logit, so weights that undo the downsampling of a class only correct the odds. A row in a
//! group of `m` rows with the intraclass correlation `ρ` is then divided by the design effect
//! `1 + (m − 1) ρ`.

use super::folds::renumber_groups;
use crate::data::{Features, Sample};

/// The intraclass correlation is estimated from at most this many pairs of rows.
const MAX_PAIRS: usize = 500;

#[derive(Clone)]
pub(crate) struct WeightedRows {
    /// In random order. Replicas of a row have the same dataset index.
    pub sample: Sample,
    /// By sample index, numbered from 0.
    pub groups: Vec<usize>,
    /// By sample index.
    pub effective_weights: Vec<f64>,
    /// For each class, the log of the factor from its effective weights to its sample weights.
    pub logit_shifts: Vec<f64>,
}

impl WeightedRows {
    /// Rows that are independent, except within the groups of `group_of_row`, which is by dataset row.
    pub fn new(x: Features, sample: Sample, group_of_row: Option<&[usize]>) -> Self {
        let groups = renumber_groups(
            sample.rows.iter().map(|&row| group_of_row.map_or(row, |groups| groups[row])),
        );
        let totals = sample.class_totals();
        let get_label = |index: usize| sample.labels[index] as usize;
        let get_proportion = |index: usize| {
            sample.row_weight(index) / totals[get_label(index)].max(f64::MIN_POSITIVE)
        };
        let mut squares = vec![f64::MIN_POSITIVE; totals.len()];
        (0..sample.len())
            .for_each(|index| squares[get_label(index)] += get_proportion(index).powi(2));
        let weights: Vec<f64> = (0..sample.len())
            .map(|index| get_proportion(index) / squares[get_label(index)])
            .collect();
        let design_effects = compute_design_effects(x, &sample, &groups, &weights);
        let weights =
            weights.iter().zip(design_effects).map(|(weight, effect)| weight / effect).collect();
        Self::from_effective_weights(sample, groups, weights)
    }

    /// Independent rows, each of which stands for its entry of `counts` observations.
    pub fn from_counts(sample: Sample, counts: Vec<f64>) -> Self {
        Self::from_effective_weights(sample, (0..counts.len()).collect(), counts)
    }

    fn from_effective_weights(
        sample: Sample,
        groups: Vec<usize>,
        effective_weights: Vec<f64>,
    ) -> Self {
        let totals = sample.class_totals();
        let mut effective_totals = vec![0.0; totals.len()];
        for (&label, weight) in sample.labels.iter().zip(&effective_weights) {
            effective_totals[label as usize] += weight;
        }
        let overall_factor = totals.iter().sum::<f64>() / effective_totals.iter().sum::<f64>();
        let compute_shift = |(total, effective): (&f64, &f64)| {
            if *total > 0.0 { (total / effective / overall_factor).ln() } else { 0.0 }
        };
        let logit_shifts = totals.iter().zip(&effective_totals).map(compute_shift).collect();
        Self { sample, groups, effective_weights, logit_shifts }
    }
}

/// A group's size is its effective sample size under `weights`.
fn compute_design_effects(
    x: Features,
    sample: &Sample,
    groups: &[usize],
    weights: &[f64],
) -> Vec<f64> {
    let mut moments = vec![[0.0; 3]; sample.len()];
    for (&group, weight) in groups.iter().zip(weights) {
        let [count, sum, squares] = moments[group];
        moments[group] = [count + 1.0, sum + weight, squares + weight * weight];
    }
    let grouped = (0..sample.len()).filter(|&index| moments[groups[index]][0] > 1.0);
    let correlation = estimate_intraclass_correlation(x, sample, groups, grouped);
    let get_size = |[_, sum, squares]: [f64; 3]| (sum * sum / squares).max(1.0);
    groups.iter().map(|&group| 1.0 + (get_size(moments[group]) - 1.0) * correlation).collect()
}

/// Estimates the intraclass correlation as label agreement times feature similarity within groups,
/// each beyond chance. `indices` are the rows that share their group.
fn estimate_intraclass_correlation(
    x: Features,
    sample: &Sample,
    groups: &[usize],
    indices: impl Iterator<Item = usize>,
) -> f64 {
    let (mut last_of_group, mut last_of_class) =
        (vec![None; sample.len()], vec![None; sample.class_count()]);
    let (mut pair_count, mut agreement_count) = (0, 0.0);
    let (mut net_nearer_count, mut comparison_count) = (0.0, f64::MIN_POSITIVE);
    let mut rows = [(); 3].map(|()| Vec::new());
    for index in indices {
        let (group, label) = (groups[index], sample.labels[index]);
        let same_class = last_of_class[label as usize].replace(index);
        let (Some(same_group), Some(same_class)) =
            (last_of_group[group].replace(index), same_class)
        else {
            continue;
        };
        agreement_count += f64::from(sample.labels[same_group] == label);
        if groups[same_class] != group {
            for (values, index) in rows.iter_mut().zip([index, same_group, same_class]) {
                values.resize(x.columns(), 0.0);
                x.copy_row(sample.rows[index], values);
            }
            for ((value, within), between) in rows[0].iter().zip(&rows[1]).zip(&rows[2]) {
                let difference = (value - between).abs() - (value - within).abs();
                if difference.abs() > 0.0 {
                    net_nearer_count += difference.signum();
                    comparison_count += 1.0;
                }
            }
        }
        pair_count += 1;
        if pair_count == MAX_PAIRS {
            break;
        }
    }
    let chance: f64 =
        sample.class_counts().iter().map(|count| (count / sample.len() as f64).powi(2)).sum();
    let label_agreement = (agreement_count / pair_count.max(1) as f64 - chance) / (1.0 - chance);
    // Two standard errors are subtracted, because large groups would multiply chance similarity.
    let feature_similarity = (net_nearer_count - 2.0 * comparison_count.sqrt()) / comparison_count;
    label_agreement.clamp(0.0, 1.0) * feature_similarity.clamp(0.0, 1.0)
}
