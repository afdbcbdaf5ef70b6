//! How large a correction the rows outside the sample justify, block by block (empirical Bayes).
//!
//! Let a coefficient have the prior variance `v` and the information `h` in all rows, of which the
//! sample has the share `s`. The sample's fit is then off by the variance `1 / (s h + 1 / v)`, and
//! the other rows' gradient is `(1 + v h) / (1 + s v h)` times as variable as their noise alone would
//! make it. Each block gets the scale of `v` under which its gradients are likeliest. So a table
//! that the rest of the rows agree with stays as it is, and does not take on their noise.

use ndarray::{Array1, s};

use super::curvature::Curvature;
use super::sums::{Noise, Sums};
use crate::simd::Real;

/// The variance of a block's function is searched in steps of this factor, up to a whole margin.
const STEP: f64 = 3.0;
const LARGEST_VARIANCE: f64 = 1.0;
/// The log likelihood that a step must gain, so that weak evidence changes little.
const STEP_COST: f64 = 0.25;
/// Keeps the sample's share, and the other rows', above 0.
const MIN_SHARE: f64 = 1e-6;

/// For each coefficient, in the units of the loss.
pub(super) struct Prior {
    pub precisions: Array1<f64>,
    /// About the diagonal of the curvature.
    pub curvatures: Array1<f64>,
    /// One row's curvature, which bounds the step of a rare level that the sample hardly shows.
    pub damping: Array1<f64>,
}

/// What the rows say of one score column of one part of the model.
#[derive(Clone, Copy)]
struct Column {
    /// The variance of the gradient in a function of mean square 1.
    noise: f64,
    /// The loss for a unit of log likelihood: 1 for rows of weight 1 that the model describes.
    dispersion: f64,
    /// The sample's share of the information.
    share: f64,
}

impl Column {
    fn new(all: &Noise, sample: &Noise, is_table: bool) -> Self {
        let positive = |value: f64| value.max(1e-100);
        Self {
            noise: positive(if is_table { all.tables } else { all.machines }),
            dispersion: positive(all.logit) / positive(all.curvature),
            share: (sample.logit / positive(all.logit)).clamp(MIN_SHARE, 1.0 - MIN_SHARE),
        }
    }

    fn information(&self) -> f64 {
        self.noise / self.dispersion.powi(2)
    }
}

pub(super) fn estimate<T: Real>(curvature: &Curvature<T>, all: &Sums, sample: &Sums) -> Prior {
    let of_rest = curvature.gradient(&(&all.gradient - &sample.gradient));
    let (space, row_share) = (curvature.space(), curvature.row_share());
    let (mut precisions, mut curvatures, mut damping) = (Vec::new(), Vec::new(), Vec::new());
    for (block, range) in space.blocks.iter().enumerate() {
        let noises = all.noise.iter().zip(&sample.noise);
        let columns: Vec<_> = noises.map(|(all, own)| Column::new(all, own, block > 0)).collect();
        let squares = curvature.mean_squares.slice(s![range.clone()]);
        let spectrum = curvature.spectrum(block);
        let shapes = spectrum.iter().flat_map(|&shape| std::iter::repeat_n(shape, columns.len()));
        let mut shapes = Array1::from_iter(shapes);
        // The block's function then has the variance 1.
        shapes /= (shapes.dot(&squares) / columns.len() as f64).max(row_share);
        let log_likelihood = |variance: f64| {
            let term = |at: usize| {
                let (column, square) = (columns[at % columns.len()], squares[at] + row_share);
                let signal = variance * shapes[at] * square * column.information();
                let excess = (1.0 + signal) / (1.0 + column.share * signal);
                let noise = (1.0 - column.share) * column.noise * square;
                of_rest[range.start + at].powi(2) / (noise * excess) + excess.ln()
            };
            -0.5 * (0..range.len()).map(term).sum::<f64>()
        };
        let variance = likeliest(&columns, log_likelihood);
        for (at, column) in columns.iter().cycle().take(range.len()).enumerate() {
            precisions.push(column.dispersion / (variance * shapes[at]));
            curvatures.push(column.noise / column.dispersion * squares[at]);
            damping.push(column.noise / column.dispersion * row_share);
        }
    }
    Prior { precisions: precisions.into(), curvatures: curvatures.into(), damping: damping.into() }
}

/// The search starts at the error that the sample leaves in one coefficient, which is never less.
fn likeliest(columns: &[Column], log_likelihood: impl Fn(f64) -> f64) -> f64 {
    let information = columns.iter().map(|c| c.share * c.information()).fold(0.0, f64::max);
    let least = (1.0 / information).clamp(f64::EPSILON, LARGEST_VARIANCE);
    let variances = (0..).map(|step| (step, least * STEP.powi(step)));
    let scored = (variances.take_while(|&(_, variance)| variance <= LARGEST_VARIANCE))
        .map(|(step, variance)| (variance, log_likelihood(variance) - STEP_COST * f64::from(step)));
    scored
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map_or(least, |best| best.0)
}
