//! The accumulator of one row's feature contributions.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use crate::data::Features;

/// Attributes one term of the model to the input columns.
pub(crate) trait Attributor: Sync {
    /// Adds the term's contributions at a small batch of `rows` to `contributions`, one per row.
    fn add(&self, x: Features, rows: &[usize], contributions: &mut [Contributions]);
}

pub(crate) struct Contributions {
    /// The ascending indices of the columns that have an entry; `None` if all columns have one.
    columns: Option<Vec<usize>>,
    /// Entries × score columns.
    pub values: Array2<f64>,
}

impl Contributions {
    pub fn dense(column_count: usize, output_count: usize) -> Self {
        Self { columns: None, values: Array2::zeros((column_count, output_count)) }
    }

    pub fn sparse(columns: Vec<usize>, output_count: usize) -> Self {
        Self { values: Array2::zeros((columns.len(), output_count)), columns: Some(columns) }
    }

    /// Adds `amount(output)` to each output of `column`.
    #[inline(always)]
    pub fn add(&mut self, column: usize, amount: impl Fn(usize) -> f64) {
        if let Some(entry) = self.find_entry(column) {
            let values = self.values.row_mut(entry).into_iter();
            values.enumerate().for_each(|(output, value)| *value += amount(output));
        }
    }

    /// Adds `amount` to one `output` of `column`.
    #[inline(always)]
    pub fn add_to_output(&mut self, column: usize, output: usize, amount: f64) {
        if let Some(entry) = self.find_entry(column) {
            self.values[[entry, output]] += amount;
        }
    }

    #[inline(always)]
    fn find_entry(&self, column: usize) -> Option<usize> {
        self.columns.as_ref().map_or(Some(column), |indices| indices.binary_search(&column).ok())
    }

    pub fn entries(&self) -> impl Iterator<Item = (usize, ArrayView1<'_, f64>)> {
        let column = |entry: usize| self.columns.as_ref().map_or(entry, |indices| indices[entry]);
        self.values.outer_iter().enumerate().map(move |(entry, values)| (column(entry), values))
    }

    pub fn subtract_means(&mut self, means: &Array2<f32>) {
        self.values.iter_mut().zip(means).for_each(|(value, &mean)| *value -= f64::from(mean));
    }

    /// Distributes `logits − base − Σ values` over the entries, in proportion to their L1 norms.
    /// Returns the base, which absorbs the residual if all entries are 0.
    pub fn distribute_residual(
        &mut self,
        base: ArrayView1<f64>,
        logits: ArrayView1<f64>,
    ) -> Array1<f64> {
        let residual = &logits - &base - self.values.sum_axis(Axis(0));
        let total: f64 = self.values.outer_iter().map(l1_norm).sum();
        if !total.is_normal() {
            return &base + residual;
        }
        for mut values in self.values.outer_iter_mut() {
            let proportion = l1_norm(values.view()) / total;
            values.scaled_add(proportion, &residual);
        }
        base.to_owned()
    }
}

pub(crate) fn l1_norm(values: ArrayView1<f64>) -> f64 {
    values.fold(0.0, |sum, value| sum + value.abs())
}
