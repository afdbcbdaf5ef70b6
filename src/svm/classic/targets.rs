//! Normalised regression targets.
//!
//! The bias absorbs a shift of the targets, and dividing the targets, ε, C and `tol` by one factor
//! divides the solution by it. So the solver always sees targets of order 1 or less, for which its
//! thresholds and its choice of precision were made.

use crate::data::Sample;
use crate::error::{Result, ensure};
use crate::solver::{Dual, Report};

/// Squares of targets up to this magnitude can be summed without overflow.
const MAX_TARGET: f64 = 1e100;

pub(super) struct Targets {
    /// `(y − centre) / scale`, in sample order; empty without regression.
    pub values: Vec<f64>,
    centre: f64,
    /// A power of two, so that a variable at its bound maps back to exactly C.
    pub scale: f64,
}

impl Targets {
    pub const NONE: Self = Self { values: Vec::new(), centre: 0.0, scale: 1.0 };

    /// Validates `y`, which must have an entry for each of `row_count` rows.
    pub fn new(y: &[f64], row_count: usize, sample: &Sample) -> Result<Self> {
        ensure!(y.len() == row_count, Data, "y has {} entries for {row_count} rows of X", y.len());
        for (row, target) in y.iter().enumerate() {
            ensure!(
                target.abs() <= MAX_TARGET,
                Data,
                "y must be finite with magnitude at most {MAX_TARGET:e}; got {target:e} in row {row}"
            );
        }
        let (targets, count) = (|| sample.rows.iter().map(|&row| y[row]), sample.len() as f64);
        let centre = targets().sum::<f64>() / count;
        let deviation = (targets().map(|y| (y - centre).powi(2)).sum::<f64>() / count).sqrt();
        let scale = 2f64.powi(deviation.max(1.0).log2().round() as i32);
        Ok(Self { values: targets().map(|y| (y - centre) / scale).collect(), centre, scale })
    }

    /// Every ε above the targets' range has the same solution, so it is capped there.
    pub fn normalise_epsilon(&self, epsilon: f64) -> f64 {
        let max_target = self.values.iter().fold(0.0, |max, y| y.abs().max(max));
        (epsilon / self.scale).min(2.0 * max_target + 1.0)
    }

    /// Converts a solution and its report to the units of the original targets.
    pub fn denormalise(&self, dual: &mut Dual<f64>, report: &mut Report) {
        dual.multiply(self.scale);
        dual.intercepts[0] += self.centre;
        report.objective *= self.scale * self.scale;
        report.violation *= self.scale;
    }
}
