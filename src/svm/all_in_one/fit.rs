//! The hyperparameters and diagnostics of a fit.

use serde::{Deserialize, Serialize};

use crate::solver::{Report, Status};

/// The selected hyperparameters, the support vectors and the solver's reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fit {
    /// The cost C.
    pub c: f64,
    /// `1 / (2 n C)`, where n is the sum of the sample weights.
    pub lam: f64,
    /// The kernel coefficient γ, if the kernel has one.
    pub gamma: Option<f64>,
    /// The rank of the kernel approximation; `None` for the exact kernel.
    pub components: Option<usize>,
    /// One solver report per SVM.
    pub reports: Vec<Report>,
    /// The indices of the training rows that are support vectors of any SVM. It is empty for a PVM
    /// that does not store those rows: a linear, low-rank or compressed one.
    pub support: Vec<usize>,
    /// The class index of each row in `support`.
    pub support_classes: Vec<u32>,
    /// The number of support vectors of each class, whether or not `support` lists them.
    pub support_counts: Vec<usize>,
    /// The candidates that the search evaluated, in order.
    pub trials: Vec<Trial>,
    /// The stages of the fit, in order; empty for a model that version 0.2 or earlier saved.
    #[serde(default)]
    pub plan: Vec<String>,
}

/// One candidate of a search.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The cost C.
    pub c: f64,
    /// The kernel coefficient γ, if the kernel has one.
    pub gamma: Option<f64>,
    /// The validation log loss of a PVM, or error rate of an SVM. For a pruned candidate it is the
    /// incumbent's loss, plus their difference on the folds that both were scored on.
    pub loss: f64,
    /// The number of folds scored, which is lower for a pruned candidate.
    pub folds: usize,
    /// The number of rows that the search used.
    pub rows: usize,
}

impl Fit {
    /// Whether every solve reached the tolerance.
    pub fn converged(&self) -> bool {
        self.reports.iter().all(|report| report.status == Status::Converged)
    }
}

/// The number of entries of `classes` for each class.
pub(crate) fn count_by_class(classes: &[u32], class_count: usize) -> Vec<usize> {
    let mut counts = vec![0; class_count];
    classes.iter().for_each(|&class| counts[class as usize] += 1);
    counts
}
