//! The hyperparameters of one solve, and the floating-point precision that they require.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::kernel::{KernelFunction, Points};

/// Evaluates `$body` with `$points` cast to `f32` if `$single`, and as `f64` otherwise.
macro_rules! with_precision {
    ($single:expr, $points:ident => $body:expr) => {
        if $single {
            let $points = &$points.cast::<f32>();
            $body
        } else {
            $body
        }
    };
}
pub(crate) use with_precision;

/// The values that the hyperparameter search selects.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hyperparameters {
    pub c: f64,
    pub kernel: KernelFunction,
    /// The rank of the Nyström approximation; `None` for the exact kernel.
    pub rank: Option<usize>,
}

impl Hyperparameters {
    /// Whether `f32` keeps the rounding error of a score below `tol`. A score sums about
    /// `row_count` terms of either sign, each of magnitude at most `max_bound · K(x, x)`.
    pub fn allows_single_precision(
        &self,
        points: &Points<f64>,
        row_count: usize,
        max_bound: f64,
        tol: f64,
    ) -> Result<bool> {
        let diagonal =
            self.kernel.compute_diagonal(points, &(0..row_count as u32).collect::<Vec<_>>())?;
        let diagonal_rms = (diagonal.iter().map(|k| k * k).sum::<f64>() / row_count as f64).sqrt();
        let rounding_error = f64::from(f32::EPSILON)
            * (max_bound * diagonal_rms * (row_count as f64).sqrt()).max(200.0);
        let in_range = [self.kernel.gamma, max_bound, diagonal_rms]
            .iter()
            .all(|value| (1e-12..1e12).contains(value));
        // A bounded kernel's diagonal does not limit the norms of the rows, which could overflow.
        let rows_in_range = !self.kernel.kind.has_gamma()
            || (0..row_count).all(|row| points.squared_norm(row) < 1e30);
        Ok(in_range && rows_in_range && 2.0 * rounding_error < tol)
    }
}
