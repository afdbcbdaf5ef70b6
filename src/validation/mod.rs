//! How rows are held out, and how much independent information each one carries.
//!
//! Random folds measure a model on queries that are as near to the training rows as those are to
//! each other. [`clusters`] gives folds for more distant queries, and [`time`] for later ones.

mod clusters;
mod duplicates;
mod folds;
mod signals;
#[cfg(test)]
mod tests;
mod time;
mod weights;

pub(crate) use clusters::{Clustering, find_clusters};
pub(crate) use duplicates::{combine_identical_rows, find_unit_weights, split_counts};
pub use folds::{CrossValidation, Folds};
pub(crate) use folds::{Fold, make_forward_folds};
pub(crate) use time::{TimeAxis, TimeRange};
pub(crate) use weights::WeightedRows;
