//! The checked, weighted rows that a fit works on.

use serde::{Deserialize, Serialize};

use super::{Dataset, check_weights};
use crate::error::{Result, ensure};

/// A factor on the weight of every row of a class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClassWeight {
    /// All ones.
    #[default]
    None,
    /// Gives every class the same total weight.
    Balanced,
    /// One factor per class.
    #[serde(untagged)]
    Given(Vec<f64>),
}

/// The rows of a dataset that have positive weight.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    /// Row indices in the dataset.
    pub rows: Vec<usize>,
    pub labels: Vec<u32>,
    /// Sample weights, without the class factors.
    pub weights: Vec<f64>,
    /// The factor of each class.
    pub class_weights: Vec<f64>,
}

impl Sample {
    /// The rows of positive weight, with any number of classes and no class factors.
    pub fn from_weighted_rows(data: &Dataset) -> Result<Self> {
        let class_count = data.validate()?;
        let weight = |row: usize| data.weights.map_or(1.0, |weights| weights[row]);
        let rows: Vec<usize> = (0..data.y.len()).filter(|&row| weight(row) > 0.0).collect();
        ensure!(
            !rows.is_empty(),
            Data,
            "all sample weights are zero; give some rows a positive weight"
        );
        Ok(Self {
            labels: rows.iter().map(|&row| data.y[row] as u32).collect(),
            weights: rows.iter().map(|&row| weight(row)).collect(),
            class_weights: vec![1.0; class_count],
            rows,
        })
    }

    /// Requires at least two classes of positive weight.
    pub fn new(data: &Dataset, class_weight: &ClassWeight) -> Result<Self> {
        let mut sample = Self::from_weighted_rows(data)?;
        let class_count = sample.class_count();
        match class_weight {
            ClassWeight::None => {}
            ClassWeight::Balanced => {
                let totals = sample.class_totals();
                let mean_total = sample.total_weight()
                    / totals.iter().filter(|&&total| total > 0.0).count() as f64;
                sample.class_weights = totals
                    .iter()
                    .map(|&total| if total > 0.0 { mean_total / total } else { 0.0 })
                    .collect();
            }
            ClassWeight::Given(factors) => {
                ensure!(
                    factors.len() == class_count,
                    Parameter,
                    "class_weight has {} entries for {class_count} classes",
                    factors.len()
                );
                check_weights("class_weight", factors)?;
                sample.class_weights.clone_from(factors);
            }
        }
        let totals = sample.class_totals();
        ensure!(
            totals.iter().sum::<f64>().is_finite(),
            Data,
            "the weights overflow when summed; scale them down"
        );
        let present_count = totals.iter().filter(|&&total| total > 0.0).count();
        ensure!(
            present_count >= 2,
            Data,
            "the rows with positive weight hold {present_count} class; at least 2 classes are needed"
        );
        Ok(sample)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn class_count(&self) -> usize {
        self.class_weights.len()
    }

    /// A row's sample weight times its class's factor.
    pub fn row_weight(&self, index: usize) -> f64 {
        self.weights[index] * self.class_weights[self.labels[index] as usize]
    }

    /// The `n` of `C = 1/(2 n lam)`.
    pub fn total_weight(&self) -> f64 {
        self.weights.iter().sum()
    }

    /// The total weight, clamped to 1 to 10 times the row count in case weights are not counts.
    pub fn effective_len(&self) -> f64 {
        self.total_weight().clamp(self.len() as f64, 10.0 * self.len() as f64)
    }

    /// The unweighted row count of each class.
    pub fn class_counts(&self) -> Vec<f64> {
        let mut counts = vec![0.0; self.class_count()];
        self.labels.iter().for_each(|&label| counts[label as usize] += 1.0);
        counts
    }

    pub fn class_totals(&self) -> Vec<f64> {
        let mut totals = vec![0.0; self.class_count()];
        for (index, &label) in self.labels.iter().enumerate() {
            totals[label as usize] += self.row_weight(index);
        }
        totals
    }

    /// The indices of the first `row_count` rows, and of the first `per_class` of each class.
    pub fn select_leading_indices(&self, row_count: usize, per_class: usize) -> Vec<usize> {
        let mut counts = vec![0; self.class_count()];
        let is_leading = |&index: &usize| {
            let count = &mut counts[self.labels[index] as usize];
            *count += 1;
            index < row_count || *count <= per_class
        };
        (0..self.len()).filter(is_leading).collect()
    }

    pub fn select_rows(&self, indices: &[usize]) -> Self {
        Self {
            rows: indices.iter().map(|&index| self.rows[index]).collect(),
            labels: indices.iter().map(|&index| self.labels[index]).collect(),
            weights: indices.iter().map(|&index| self.weights[index]).collect(),
            class_weights: self.class_weights.clone(),
        }
    }

    /// Drops the classes without weight. Also returns the original index of each other class.
    pub fn without_empty_classes(&self) -> (Self, Vec<usize>) {
        let totals = self.class_totals();
        let present_classes: Vec<usize> =
            (0..self.class_count()).filter(|&class| totals[class] > 0.0).collect();
        let indices: Vec<usize> =
            (0..self.len()).filter(|&index| self.row_weight(index) > 0.0).collect();
        let mut sample = self.select_rows(&indices);
        for label in &mut sample.labels {
            *label = present_classes.partition_point(|&class| class < *label as usize) as u32;
        }
        sample.class_weights =
            present_classes.iter().map(|&class| self.class_weights[class]).collect();
        (sample, present_classes)
    }
}
