//! The training histograms of `check_drift`.

use super::container::{ANY_LENGTH, Reader, Writer, check_consistent};
use super::features::take_prefix;
use crate::data::MAX_ROWS;
use crate::error::Result;
use crate::insight::drift::{Bins, DriftReference, Histogram, Histograms};

/// Above the bin count of any column, because a bin holds at least 2% of the rows.
const MAX_BIN_COUNT: usize = 128;

impl Writer {
    pub fn write_drift_reference(&mut self, reference: &DriftReference) {
        self.write_histograms("drift.columns", &reference.columns);
        if let Some(histograms) = &reference.probabilities {
            self.write_histograms("drift.probabilities", histograms);
        }
    }

    fn write_histograms(&mut self, name: &str, histograms: &Histograms) {
        let (mut layout, mut all_edges, mut level_bins) = (Vec::new(), Vec::new(), Vec::new());
        let mut all_proportions = Vec::new();
        for Histogram { column, bins, proportions } in &histograms.columns {
            match bins {
                Bins::Numeric(edges) => {
                    layout.extend([*column, edges.len(), 0]);
                    all_edges.extend(edges);
                }
                Bins::Categorical(bins) => {
                    layout.extend([*column, 0, bins.len()]);
                    level_bins.extend(bins);
                }
            }
            all_proportions.extend(proportions);
        }
        self.write_value(name, histograms.sample_size);
        self.write_integers(&format!("{name}.layout"), &layout);
        self.write_vector::<f64>(&format!("{name}.edges"), &all_edges);
        self.write_integers(&format!("{name}.level_bins"), &level_bins);
        self.write_vector::<f32>(&format!("{name}.proportions"), &all_proportions);
    }
}

impl Reader<'_> {
    /// `None` in formats 1 and 2.
    pub fn read_drift_reference(
        &self,
        column_count: usize,
        class_count: usize,
    ) -> Result<Option<DriftReference>> {
        let probabilities = self.read_histograms("drift.probabilities", class_count)?;
        let columns = self.read_histograms("drift.columns", column_count)?;
        Ok(columns.map(|columns| DriftReference { columns, probabilities }))
    }

    fn read_histograms(&self, name: &str, column_count: usize) -> Result<Option<Histograms>> {
        let Some(sample_size) = self.read_value::<Option<f64>>(name)? else { return Ok(None) };
        let layout = self.read_integers(&format!("{name}.layout"), ANY_LENGTH, usize::MAX)?;
        let edges: Vec<f64> = self.read_vector(&format!("{name}.edges"), ANY_LENGTH)?;
        let level_bins =
            self.read_integers(&format!("{name}.level_bins"), ANY_LENGTH, MAX_BIN_COUNT)?;
        let proportions: Vec<f32> = self.read_vector(&format!("{name}.proportions"), ANY_LENGTH)?;
        let layout = layout.as_chunks::<3>().0;
        check_consistent(
            name,
            (0.5..=MAX_ROWS as f64).contains(&sample_size)
                && layout.is_sorted_by(|a, b| a[0] < b[0])
                && layout.iter().all(|entry| entry[0] < column_count && entry[1] != 1)
                && proportions.iter().all(|proportion| (0.0..2.0).contains(proportion)),
        )?;
        let (mut edges, mut level_bins) = (&edges[..], &level_bins[..]);
        let mut proportions = &proportions[..];
        let read_histogram = |&[column, edge_count, level_count]: &[usize; 3]| {
            let bins = match edge_count {
                0 => Bins::Categorical(take_prefix(name, &mut level_bins, Some(level_count))?),
                _ => Bins::Numeric(take_prefix(name, &mut edges, Some(edge_count))?),
            };
            let proportions = take_prefix(name, &mut proportions, Some(bins.len()))?;
            Ok(Histogram { column, bins, proportions })
        };
        let columns = layout.iter().map(read_histogram).collect::<Result<_>>()?;
        Ok(Some(Histograms { columns, sample_size }))
    }
}
