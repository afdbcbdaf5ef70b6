//! The first stage of a fit: checking, ordering and weighting the training rows.

use super::TuningParams;
use crate::data::{Dataset, Sample};
use crate::error::Result;
use crate::parallel::Job;
use crate::svm::{AllInOneParams, Training};
use crate::validation::{
    CrossValidation, WeightedRows, combine_identical_rows, find_unit_weights, split_counts,
};

/// How the rows of a fit are validated. Lists are by dataset row.
#[derive(Clone, Copy)]
pub(crate) enum Validation<'v> {
    /// By the user's `cv`, groups or validation rows, on the rows as they are.
    Unchanged,
    /// The same, on rows in an order that depends on their values alone.
    Sorted,
    /// By random folds of observations, of which a row may stand for many.
    Random,
    /// By random folds of `clusters`, with `factors` on the weights within each class.
    Clusters { clusters: &'v [usize], factors: &'v [f64] },
    /// By forward folds of these time blocks.
    Forward(&'v [usize]),
}

/// The training rows, in random order.
pub(crate) struct PreparedRows<'d> {
    pub weighted: WeightedRows,
    /// The SVM problem on `weighted`, with the isotropic feature map.
    pub isotropic: Training<'d>,
    /// By sample index, if the rows are validated forward in time.
    pub time_blocks: Option<Vec<usize>>,
    pub has_groups: bool,
}

impl<'d> PreparedRows<'d> {
    pub fn new(
        data: &Dataset<'d>,
        sample: &Sample,
        params: AllInOneParams,
        tuning: &TuningParams,
        validation: Validation,
        job: &Job,
    ) -> Result<Self> {
        data.check_values(!params.kernel.is_precomputed())?;
        params.kernel.check_address_space(data.x)?;
        let symmetry = params.kernel.check_symmetry(data.x, job)?;
        let (seed, has_splits) =
            (params.random_state, matches!(tuning.cv, CrossValidation::Splits(_)));
        let unit_weights = find_unit_weights(sample);
        let sample = match validation {
            Validation::Unchanged => sample.clone(),
            _ if has_splits => sample.sorted_by_content(data.x),
            _ => combine_identical_rows(data, sample).sorted_by_content(data.x),
        };
        let sample = match validation {
            Validation::Clusters { factors, .. } => reweight_within_classes(sample, factors),
            _ => sample,
        };
        let groups = match validation {
            Validation::Clusters { clusters: groups, .. } | Validation::Forward(groups) => {
                Some(groups)
            }
            _ => data.groups,
        };
        let replicas = matches!(validation, Validation::Random)
            .then(|| split_counts(&sample, &unit_weights, seed))
            .flatten();
        let weighted = match replicas {
            Some((replicas, counts)) => {
                let order = Sample::draw_order(replicas.len(), seed);
                WeightedRows::from_counts(
                    replicas.select_rows(&order),
                    order.iter().map(|&index| counts[index]).collect(),
                )
            }
            None => WeightedRows::new(data.x, sample.shuffled(seed), groups),
        };
        let isotropic = Training::new(data, symmetry, weighted.sample.clone(), params)?;
        let time_blocks = match validation {
            Validation::Forward(blocks) => {
                Some(weighted.sample.rows.iter().map(|&row| blocks[row]).collect())
            }
            _ => None,
        };
        Ok(Self { weighted, isotropic, time_blocks, has_groups: groups.is_some() })
    }
}

/// Multiplies the weights by `factors`, which are by dataset row, and restores each class's total.
fn reweight_within_classes(mut sample: Sample, factors: &[f64]) -> Sample {
    let totals = sample.class_totals();
    sample.weights.iter_mut().zip(&sample.rows).for_each(|(weight, &row)| *weight *= factors[row]);
    let new_totals = sample.class_totals();
    for (weight, &label) in sample.weights.iter_mut().zip(&sample.labels) {
        *weight *= totals[label as usize] / new_totals[label as usize];
    }
    sample
}
