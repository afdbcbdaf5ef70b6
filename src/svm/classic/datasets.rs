//! Training data without class labels.

use crate::data::{Dataset, Features};
use crate::error::Result;

/// Training rows for a [`OneClassSvm`](crate::OneClassSvm).
#[derive(Clone, Copy, Debug)]
pub struct UnlabelledDataset<'a> {
    x: Features<'a>,
    weights: Option<&'a [f64]>,
}

impl<'a> UnlabelledDataset<'a> {
    /// `x` is a matrix or a [`CodedTable`](crate::CodedTable), as in [`Dataset::new`].
    pub fn new(x: impl Into<Features<'a>>) -> Self {
        Self { x: x.into(), weights: None }
    }

    /// Sample weights. Weight 2 is the same as repeating a row, and 0 as dropping it.
    pub fn weights(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Calls `work` with these rows as a dataset of one class.
    pub(crate) fn with_dataset<R>(&self, work: impl FnOnce(&Dataset) -> Result<R>) -> Result<R> {
        Dataset::check_size(self.x.rows(), self.x.columns())?;
        let labels = vec![0; self.x.rows()];
        work(&Dataset { weights: self.weights, ..Dataset::new(self.x, &labels) })
    }
}

/// Training rows with numeric targets, for an [`Svr`](crate::Svr) or a [`NuSvr`](crate::NuSvr).
#[derive(Clone, Copy, Debug)]
pub struct RegressionDataset<'a> {
    pub(crate) rows: UnlabelledDataset<'a>,
    pub(crate) targets: &'a [f64],
}

impl<'a> RegressionDataset<'a> {
    /// `x` is as in [`Dataset::new`], and `y` has one finite target per row.
    pub fn new(x: impl Into<Features<'a>>, y: &'a [f64]) -> Self {
        Self { rows: UnlabelledDataset::new(x), targets: y }
    }

    /// Sample weights. Weight 2 is the same as repeating a row, and 0 as dropping it.
    pub fn weights(self, weights: &'a [f64]) -> Self {
        Self { rows: self.rows.weights(weights), ..self }
    }
}
