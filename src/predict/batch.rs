//! The scores of one batch of rows, which are the input of a decoder.

use super::{Layout, Scores};

pub(crate) struct ScoreBatch {
    /// Row-major.
    values: Vec<f64>,
    layout: Layout,
    row_width: usize,
}

impl ScoreBatch {
    /// `values` has `layout.width()` entries for each row.
    pub fn new(values: Vec<f64>, layout: Layout) -> Self {
        Self { values, layout, row_width: layout.width() }
    }

    /// `values` has no padding between its rows.
    pub fn unpadded(values: Vec<f64>, layout: Layout) -> Self {
        Self { values, layout, row_width: layout.columns * layout.stride }
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Adds `factor` times `terms`, which are by row and score column, to every machine's scores.
    pub fn add_to_all_machines(&mut self, factor: f64, terms: &[f64]) {
        let Layout { machines, columns, stride } = self.layout;
        for (terms, row) in
            terms.chunks_exact(columns).zip(self.values.chunks_exact_mut(self.row_width))
        {
            for (column, term) in terms.iter().enumerate() {
                row[column * stride..][..machines]
                    .iter_mut()
                    .for_each(|score| *score += factor * term);
            }
        }
    }

    /// Whether every score is finite and small enough to be summed without overflow.
    pub fn is_finite(&self) -> bool {
        crate::simd::with_simd!(_simd => {
            self.values.iter().fold(true, |finite, score| finite & (score.abs() < 1e300))
        })
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = Scores<'_>> {
        self.values
            .chunks_exact(self.row_width)
            .map(|values| Scores { values, layout: self.layout })
    }
}
