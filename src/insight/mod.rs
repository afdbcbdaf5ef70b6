//! Explanations, probability intervals and drift detection of a PVM.
//!
//! All need statistics of the training rows, which are computed on a sample after the SVMs are
//! trained. They are averages and hold no row, but the average of a rare level can reveal labels.

pub(crate) mod drift;
mod duplicates;
pub(crate) mod explain;
#[cfg(test)]
mod tests;
pub(crate) mod uncertainty;
mod view;

use self::explain::Background;
use self::uncertainty::IntervalEstimator;
pub(crate) use self::view::ModelView;
use crate::components::Ensemble;
use crate::data::Features;
use crate::error::{Error, Result};
use crate::parallel::Job;
use crate::validation::WeightedRows;

/// The sample has an eighth of the rows, clamped to this range, to bound its share of the fit time.
const SAMPLE_SIZE_RANGE: [usize; 2] = [600, 4000];

#[derive(Clone, Debug)]
pub(crate) struct Interpreter {
    pub background: Background,
    pub uncertainty: IntervalEstimator,
}

impl Interpreter {
    /// `rank` is the kernel rank, or `None` if the kernel is exact. `uncompressed` holds the
    /// components before compression, if `model` was compressed.
    ///
    /// Returns `None` if the squared scores overflow, which must not fail the fit.
    pub fn new(
        model: ModelView,
        x: Features,
        rows: &WeightedRows,
        (rank, uncompressed): (Option<usize>, Option<&Ensemble>),
        job: &Job,
    ) -> Result<Option<Self>> {
        let training_rows = &rows.sample.rows;
        let sample_size = (training_rows.len() / 8)
            .clamp(SAMPLE_SIZE_RANGE[0], SAMPLE_SIZE_RANGE[1])
            .min(training_rows.len());
        let build = || {
            let scores = model.score_rows(x, &training_rows[..sample_size], job)?;
            let slopes = model.fit_slopes(&scores)?;
            let background = Background::new(model, slopes, x, &rows.sample, &scores, job)?;
            // Compression removes the high-frequency part of the fit, from which the roughness of
            // the true function is estimated.
            let uncompressed_scores = match uncompressed {
                Some(ensemble) => &ModelView { ensemble, ..model }.score_rows(
                    x,
                    &training_rows[..sample_size],
                    job,
                )?,
                None => &scores,
            };
            let uncertainty = IntervalEstimator::new(
                model,
                &background.slopes,
                x,
                rows,
                [&scores, uncompressed_scores],
                rank,
                &background.importances,
            )?;
            Ok(Self { background, uncertainty })
        };
        match build() {
            Err(Error::Overflow) => Ok(None),
            built => built.map(Some),
        }
    }
}
