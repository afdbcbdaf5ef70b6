//! The decoders, which turn the components' scores into probabilities.

use std::sync::OnceLock;

use ndarray::{Array2, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use crate::calibration::{Calibrator, ComponentScores, apply_probability_floor};
use crate::error::{Result, ensure};
use crate::lp::{LpDecoder, LpOptions, LpSolver};
use crate::parallel::{self, Job};

/// A batch of LPs takes about this many multiply-adds, which bounds the latency of cancelling.
const LP_BATCH_COST: f64 = 2e7;

/// How the SVMs' outputs become probabilities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decoder {
    /// By a calibrator of margins and soft votes, in closed form.
    #[default]
    Smooth,
    /// From hard votes, by the published linear programme.
    Lp,
}

impl Decoder {
    pub(crate) fn check_options(self, options: LpOptions, class_count: usize) -> Result<()> {
        let floor = options.min_probability.unwrap_or(0.0);
        ensure!(
            (0.0..=1.0).contains(&(floor * class_count as f64)),
            Parameter,
            "min_probability must be from 0 to 1/{class_count} with {class_count} classes; got {floor}"
        );
        let eta = options.eta.unwrap_or(1.0);
        ensure!(
            eta.is_finite() && eta >= 1.0,
            Parameter,
            "eta must be finite and at least 1; got {eta}"
        );
        let needs_highs = self == Self::Lp && options.solver == LpSolver::Highs;
        ensure!(
            !needs_highs || cfg!(feature = "highs"),
            Parameter,
            "the solver HiGHS needs the Cargo feature `highs`"
        );
        Ok(())
    }
}

/// The decoder of a fitted model.
#[derive(Clone, Debug)]
pub(crate) enum FittedDecoder {
    Smooth(Calibrator),
    /// A loaded model builds it from its grid on first use.
    Lp(OnceLock<LpDecoder>),
}

impl FittedDecoder {
    pub fn kind(&self) -> Decoder {
        match self {
            Self::Smooth(_) => Decoder::Smooth,
            Self::Lp(_) => Decoder::Lp,
        }
    }

    pub fn calibrator(&self) -> Option<&Calibrator> {
        if let Self::Smooth(calibrator) = self { Some(calibrator) } else { None }
    }

    /// The approximate cost of decoding one row, in multiply-adds.
    pub fn estimate_row_cost(&self, grid: ArrayView2<f64>, options: LpOptions) -> f64 {
        match self {
            Self::Smooth(_) => 100.0 * grid.len() as f64,
            Self::Lp(_) => estimate_lp_cost(grid, options.solver),
        }
    }

    /// The probabilities by row and class, from each component's `scores` on a batch.
    pub fn decode(
        &self,
        scores: &[ComponentScores],
        grid: ArrayView2<f64>,
        options: LpOptions,
    ) -> Result<Vec<f64>> {
        match self {
            Self::Smooth(calibrator) => {
                let mut probabilities = calibrator.predict_probabilities(scores);
                apply_probability_floor(
                    &mut probabilities,
                    grid.ncols(),
                    options.min_probability.unwrap_or(0.0),
                );
                Ok(probabilities)
            }
            Self::Lp(cached) => {
                let decoder = match cached.get() {
                    Some(decoder) => decoder,
                    None => LpDecoder::new(grid).map(|decoder| cached.get_or_init(|| decoder))?,
                };
                let (mut decoder, mut votes) =
                    (decoder.new_row_decoder(&options)?, vec![0; grid.nrows()]);
                let batch = ComponentScores::get_grid(scores);
                let mut probabilities = vec![0.0; batch.rows().len() * grid.ncols()];
                for (scores, probabilities) in
                    batch.rows().zip(probabilities.chunks_exact_mut(grid.ncols()))
                {
                    scores.compute_votes(&mut votes);
                    decoder.decode(&votes, probabilities)?;
                }
                Ok(probabilities)
            }
        }
    }
}

/// The approximate cost of one row's LP, in multiply-adds.
fn estimate_lp_cost(grid: ArrayView2<f64>, solver: LpSolver) -> f64 {
    (grid.len() as f64 + 100.0) * if solver == LpSolver::Highs { 1e6 } else { 500.0 }
}

/// The published decoder: probabilities from the `votes`, rows × SVMs, of the SVMs of `grid`.
pub fn probabilities_from_votes(
    votes: ArrayView2<usize>,
    grid: ArrayView2<f64>,
    options: LpOptions,
) -> Result<Array2<f64>> {
    let row_cost = estimate_lp_cost(grid, options.solver);
    Job::run(votes.nrows() as f64 * row_cost, |job| {
        let decoder = LpDecoder::new(grid)?;
        decoder.new_row_decoder(&options)?;
        let mut probabilities = Array2::zeros((votes.nrows(), grid.ncols()));
        let batch_size = ((LP_BATCH_COST / row_cost) as usize).max(1);
        let batches = votes
            .axis_chunks_iter(Axis(0), batch_size)
            .zip(probabilities.axis_chunks_iter_mut(Axis(0), batch_size));
        parallel::try_for_each(batches, |(votes, mut probabilities)| {
            job.check_cancelled()?;
            let (mut decoder, mut row_votes) = (decoder.new_row_decoder(&options)?, Vec::new());
            votes.rows().into_iter().zip(probabilities.rows_mut()).try_for_each(
                |(votes, probabilities)| {
                    row_votes.clear();
                    row_votes
                        .extend(votes.iter().map(|&vote| u32::try_from(vote).unwrap_or(u32::MAX)));
                    decoder.decode(&row_votes, probabilities.into_slice().unwrap_or_default())
                },
            )
        })?;
        Ok(probabilities)
    })
}
