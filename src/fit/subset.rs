//! The training rows with their folds, and the subsets of them that the stages of a fit use.

use std::borrow::Cow;

use super::FitTask;
use super::plan::{MIN_SUBSAMPLE_CLASS_ROWS, SubsetPlan};
use crate::data::Sample;
use crate::validation::{CrossValidation, Fold, WeightedRows, make_forward_folds};

/// A fold, with the logits of each logit component that was fitted on its training rows.
#[derive(Clone)]
pub(super) struct ScoredFold {
    pub fold: Fold,
    /// By component, row and score column.
    pub logits: Vec<Vec<f32>>,
}

/// Rows with their folds. In each list, the user's validation rows follow those of `sample`.
#[derive(Clone)]
pub(super) struct FoldedRows {
    pub sample: Sample,
    /// By sample index.
    pub groups: Vec<usize>,
    pub labels: Vec<u32>,
    /// See [`WeightedRows`].
    pub effective_weights: Vec<f64>,
    pub folds: Vec<ScoredFold>,
}

impl FoldedRows {
    /// All rows of `task`, with one fold of its validation rows or, if `has_folds`, those of `cv`.
    pub fn new(task: &FitTask, has_folds: bool) -> Self {
        let WeightedRows { sample, groups, effective_weights, logit_shifts } = &task.rows.weighted;
        let (mut labels, mut weights) = (sample.labels.clone(), effective_weights.clone());
        let mut folds = Vec::new();
        if let Some((_, validation_labels)) = task.data.validation {
            let find_class = |label| task.present_classes.binary_search(label).ok();
            let classes: Vec<Option<usize>> = validation_labels.iter().map(find_class).collect();
            let get_weight = |class: &Option<usize>| {
                class.map_or(0.0, |class| sample.class_weights[class] / logit_shifts[class].exp())
            };
            let max_weight = classes.iter().map(get_weight).fold(f64::MIN_POSITIVE, f64::max);
            labels.extend(classes.iter().map(|class| class.unwrap_or(0) as u32));
            weights.extend(classes.iter().map(|class| get_weight(class) / max_weight));
            let held_out: Vec<usize> =
                (sample.len()..labels.len()).filter(|&index| weights[index] > 0.0).collect();
            if !held_out.is_empty() {
                folds.push(Fold { is_training: vec![true; sample.len()], held_out });
            }
        } else if has_folds {
            let seed = task.rows.isotropic.params.random_state;
            if let Some(blocks) = &task.rows.time_blocks {
                folds = make_forward_folds(blocks, sample);
            }
            if folds.is_empty() {
                folds = task.tuning.cv.split(task.data.y.len(), groups, sample, seed);
            }
        }
        let folds = folds.into_iter().map(|fold| ScoredFold { fold, logits: Vec::new() }).collect();
        Self {
            sample: sample.clone(),
            groups: groups.clone(),
            labels,
            effective_weights: weights,
            folds,
        }
    }

    /// These rows on random folds of `clusters`, which is by sample index.
    pub fn with_cluster_folds(&self, task: &FitTask, clusters: &[usize]) -> Self {
        let seed = task.rows.isotropic.params.random_state;
        let folds =
            CrossValidation::default().split(task.data.y.len(), clusters, &self.sample, seed);
        Self {
            sample: self.sample.clone(),
            groups: clusters.to_vec(),
            labels: self.labels.clone(),
            effective_weights: self.effective_weights.clone(),
            folds: folds.into_iter().map(|fold| ScoredFold { fold, logits: Vec::new() }).collect(),
        }
    }

    /// These rows, with the logits of `fits`, which are by component and fold.
    pub fn with_logits(mut self, fits: impl Iterator<Item = Vec<Vec<f32>>>) -> Self {
        for fold_logits in fits {
            self.folds
                .iter_mut()
                .zip(fold_logits)
                .for_each(|(fold, logits)| fold.logits.push(logits));
        }
        self
    }

    pub fn select(&self, plan: SubsetPlan) -> Cow<'_, Self> {
        let subset =
            plan.row_count.map_or(Cow::Borrowed(self), |count| Cow::Owned(self.subsample(count)));
        let fold_count = subset.count_needed_folds(plan);
        if fold_count == subset.folds.len() {
            return subset;
        }
        Cow::Owned(subset.take_folds(fold_count))
    }

    /// These rows with their first `fold_count` folds.
    pub fn take_folds(&self, fold_count: usize) -> Self {
        Self {
            sample: self.sample.clone(),
            groups: self.groups.clone(),
            labels: self.labels.clone(),
            effective_weights: self.effective_weights.clone(),
            folds: self.folds[..fold_count].to_vec(),
        }
    }

    pub fn list_folds(&self) -> Vec<&Fold> {
        self.folds.iter().map(|scored| &scored.fold).collect()
    }

    /// The number of leading folds that `plan` asks for. Repeated folds of few rows are all used.
    pub fn count_needed_folds(&self, plan: SubsetPlan) -> usize {
        let Some(target_count) = plan.held_out_row_count.filter(|&count| self.sample.len() > count)
        else {
            return self.folds.len();
        };
        let mut held_out_count = 0;
        let is_needed = |(index, scored): &(usize, &ScoredFold)| {
            let is_needed = held_out_count < target_count || *index < plan.min_fold_count;
            held_out_count += scored.fold.held_out.len();
            is_needed
        };
        self.folds.iter().enumerate().take_while(is_needed).count()
    }

    /// About `row_count` of the rows, reweighted to keep the class priors.
    fn subsample(&self, row_count: usize) -> Self {
        let training_count = self.sample.len();
        let mut selected = self.sample.select_leading_indices(row_count, MIN_SUBSAMPLE_CLASS_ROWS);
        let mut sample = self.sample.select_rows(&selected);
        let fraction = selected.len() as f64 / training_count as f64;
        let (totals, selected_totals) = (self.sample.class_totals(), sample.class_totals());
        let get_factor = |label: u32| {
            fraction * totals[label as usize]
                / selected_totals[label as usize].max(f64::MIN_POSITIVE)
        };
        for (weight, &label) in sample.weights.iter_mut().zip(&sample.labels) {
            *weight *= get_factor(label);
        }
        selected.extend(training_count..self.labels.len());
        let mut new_indices = vec![None; self.labels.len()];
        selected.iter().enumerate().for_each(|(new, &old)| new_indices[old] = Some(new));
        let select_logits = |logits: &Vec<f32>| {
            let width = logits.len() / self.labels.len();
            selected.iter().flat_map(|&index| &logits[index * width..][..width]).copied().collect()
        };
        let select_fold = |ScoredFold { fold, logits }: &ScoredFold| ScoredFold {
            fold: Fold {
                is_training: selected[..sample.len()]
                    .iter()
                    .map(|&index| fold.is_training[index])
                    .collect(),
                held_out: fold.held_out.iter().filter_map(|&index| new_indices[index]).collect(),
            },
            logits: logits.iter().map(select_logits).collect(),
        };
        let get_weight = |&index: &usize| {
            let factor = if index < training_count { get_factor(self.labels[index]) } else { 1.0 };
            self.effective_weights[index] * factor
        };
        let folds = self.folds.iter().map(select_fold);
        Self {
            folds: folds.filter(|scored| !scored.fold.held_out.is_empty()).collect(),
            groups: selected[..sample.len()].iter().map(|&index| self.groups[index]).collect(),
            labels: selected.iter().map(|&index| self.labels[index]).collect(),
            effective_weights: selected.iter().map(get_weight).collect(),
            sample,
        }
    }
}
