//! Splitting rows into folds: at random, by group, as given, or forward in time.

use foldhash::HashMap;
use ndarray::Array1;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::data::{Sample, create_rng};
use crate::error::{Result, ensure};
use crate::terms::X_VAL;

const MAX_FOLDS: usize = 10_000;
/// A fold reweights a class by at most this factor, however few of its rows it trains on.
const MAX_CLASS_FACTOR: f64 = 20.0;
/// Forward folds hold out this many consecutive periods, which make up the later half of the rows.
const FORWARD_FOLD_COUNT: usize = 4;

/// Folds drawn at random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Folds {
    /// The number of folds; 5 by default.
    pub folds: usize,
    /// How often they are drawn; once by default.
    pub repeats: usize,
    /// Whether each fold has the overall class proportions; true by default.
    pub stratify: bool,
}

impl Default for Folds {
    fn default() -> Self {
        Self { folds: 5, repeats: 1, stratify: true }
    }
}

/// How rows are held out for tuning. A number of folds converts into it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CrossValidation {
    /// Folds drawn at random, which keep each of the dataset's groups together.
    Random(Folds),
    /// Pairs of training rows and held-out rows.
    Splits(Vec<(Vec<usize>, Vec<usize>)>),
}

impl Default for CrossValidation {
    fn default() -> Self {
        Self::Random(Folds::default())
    }
}

impl From<usize> for CrossValidation {
    fn from(folds: usize) -> Self {
        Self::Random(Folds { folds, ..Folds::default() })
    }
}

/// One split of a sample, by sample index. Validation rows follow the sample's.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fold {
    pub is_training: Vec<bool>,
    pub held_out: Vec<usize>,
}

impl Fold {
    /// The factors that restore the sample's class priors in the training rows. Without them, the
    /// fold's model is biased against the class that it holds out most.
    pub fn compute_class_factors(&self, sample: &Sample) -> Array1<f64> {
        let mut training_totals = Array1::<f64>::zeros(sample.class_count());
        for index in (0..sample.len()).filter(|&index| self.is_training[index]) {
            training_totals[sample.labels[index] as usize] += sample.row_weight(index);
        }
        let totals = Array1::from(sample.class_totals());
        let fraction = training_totals.sum() / totals.sum();
        (totals * fraction / training_totals).mapv(|factor| factor.min(MAX_CLASS_FACTOR))
    }
}

impl CrossValidation {
    pub(crate) fn check(&self, row_count: usize) -> Result<()> {
        match self {
            Self::Random(Folds { folds, repeats, .. }) => {
                ensure!(*folds >= 2, Parameter, "cv has {folds} folds; choose 2 or more");
                ensure!(*repeats > 0, Parameter, "cv has 0 repeats; choose 1 or more");
                let count = row_count.min(*folds).saturating_mul(*repeats);
                ensure!(
                    count <= MAX_FOLDS,
                    Parameter,
                    "cv has {count} folds with its repeats; the limit is {MAX_FOLDS}"
                );
            }
            Self::Splits(splits) => {
                ensure!(
                    !splits.is_empty(),
                    Parameter,
                    "cv must give at least 1 split; got no splits"
                );
                for (training, held_out) in splits {
                    let max_row = training.iter().chain(held_out).copied().max().unwrap_or(0);
                    ensure!(
                        max_row < row_count,
                        Parameter,
                        "cv has the row index {max_row}, beyond the {row_count} rows of X"
                    );
                    let mut is_training = vec![false; row_count];
                    training.iter().for_each(|&row| is_training[row] = true);
                    let overlap_count = held_out.iter().filter(|&&row| is_training[row]).count();
                    ensure!(
                        overlap_count == 0,
                        Parameter,
                        "cv holds out {overlap_count} rows that it trains on; to score on the training rows, pass them as {X_VAL}"
                    );
                }
            }
        }
        Ok(())
    }

    /// The scorable folds of `sample`, which is drawn from `dataset_row_count` rows. Random folds
    /// keep together the rows that have the same entry in `groups`, which is by sample index.
    pub(crate) fn split(
        &self,
        dataset_row_count: usize,
        groups: &[usize],
        sample: &Sample,
        seed: u64,
    ) -> Vec<Fold> {
        let splits = match self {
            Self::Random(folds) => {
                return retain_scorable(folds.draw(groups, sample, seed), sample);
            }
            Self::Splits(splits) => splits,
        };
        let mut sample_indices = vec![None; dataset_row_count];
        sample.rows.iter().enumerate().for_each(|(index, &row)| sample_indices[row] = Some(index));
        let build_fold = |(training, held_out): &(Vec<usize>, Vec<usize>)| {
            let mut is_training = vec![false; sample.len()];
            for index in training.iter().filter_map(|&row| sample_indices[row]) {
                is_training[index] = true;
            }
            Fold {
                is_training,
                held_out: held_out.iter().filter_map(|&row| sample_indices[row]).collect(),
            }
        };
        retain_scorable(splits.iter().map(build_fold).collect(), sample)
    }
}

/// The scorable folds that each train on all rows before a period and hold out that period, latest
/// first. `blocks` numbers consecutive time intervals of about equal row counts, by sample index.
pub(crate) fn make_forward_folds(blocks: &[usize], sample: &Sample) -> Vec<Fold> {
    let block_count = blocks.iter().max().map_or(0, |last| last + 1);
    let get_start =
        |fold_index: usize| block_count - block_count * fold_index / (2 * FORWARD_FOLD_COUNT);
    let build_fold = |fold_index: usize| {
        let period = get_start(fold_index + 1)..get_start(fold_index);
        Fold {
            is_training: blocks.iter().map(|&block| block < period.start).collect(),
            held_out: (0..blocks.len()).filter(|&index| period.contains(&blocks[index])).collect(),
        }
    };
    retain_scorable((0..FORWARD_FOLD_COUNT).map(build_fold).collect(), sample)
}

/// Removes the held-out rows of classes that their fold does not train on, and then the folds that
/// have no held-out row or train on a single class.
fn retain_scorable(mut folds: Vec<Fold>, sample: &Sample) -> Vec<Fold> {
    folds.retain_mut(|fold| {
        let mut is_trained = vec![false; sample.class_count()];
        for (&label, &is_training) in sample.labels.iter().zip(&fold.is_training) {
            is_trained[label as usize] |= is_training;
        }
        fold.held_out.retain(|&index| is_trained[sample.labels[index] as usize]);
        !fold.held_out.is_empty()
            && is_trained.iter().filter(|&&is_trained| is_trained).count() >= 2
    });
    let mut labels =
        folds.iter().flat_map(|fold| &fold.held_out).map(|&index| sample.labels[index]);
    // On a single class, the best candidate would be one that always predicts it.
    let first = labels.next();
    if labels.all(|label| Some(label) == first) { Vec::new() } else { folds }
}

/// Renumbers `groups` from 0 in the order of their first occurrence.
pub(super) fn renumber_groups(groups: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut numbers = HashMap::default();
    let renumber = |group: usize| {
        let next = numbers.len();
        *numbers.entry(group).or_insert(next)
    };
    groups.into_iter().map(renumber).collect()
}

impl Folds {
    fn draw(&self, groups: &[usize], sample: &Sample, seed: u64) -> Vec<Fold> {
        let mut rng = create_rng(seed, "folds");
        // The folds must not depend on the groups' labels.
        let groups = renumber_groups(groups.iter().copied());
        let mut order: Vec<usize> = (0..sample.len()).collect();
        order.sort_by_key(|&index| groups[index]);
        let mut members: Vec<&[usize]> = order.chunk_by(|&a, &b| groups[a] == groups[b]).collect();
        let fold_count = self.folds.min(members.len());
        let get_stratum =
            |index: usize| if self.stratify { sample.labels[index] as usize } else { 0 };
        let mut folds = Vec::new();
        for _ in 0..self.repeats {
            members.shuffle(&mut rng);
            members.sort_by_key(|group| std::cmp::Reverse(group.len()));
            // Each group goes to the fold with the fewest rows of its classes, and then of all classes.
            let mut stratum_counts = vec![vec![0; sample.class_count()]; fold_count];
            let mut held_out = vec![Vec::new(); fold_count];
            for group in &members {
                let count_similar = |fold: usize| -> usize {
                    group.iter().map(|&index| stratum_counts[fold][get_stratum(index)]).sum()
                };
                let fold = (0..fold_count)
                    .min_by_key(|&fold| (count_similar(fold), held_out[fold].len()))
                    .unwrap_or(0);
                group.iter().for_each(|&index| stratum_counts[fold][get_stratum(index)] += 1);
                held_out[fold].extend(*group);
            }
            folds.extend(held_out.into_iter().map(|held_out: Vec<usize>| {
                let mut is_training = vec![true; sample.len()];
                held_out.iter().for_each(|&index| is_training[index] = false);
                Fold { is_training, held_out }
            }));
        }
        folds
    }
}
