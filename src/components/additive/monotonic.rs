//! The projection of a main effect onto monotonic tables, by weighted isotonic regression.
//!
//! Tables are interpolated linearly and are constant outside their knots, so a table with monotonic
//! knot values is monotonic for every input.

use super::rows::Derivatives;
use crate::simd::{F32X8_LANES, F32x8};

/// Projected values are multiples of this. Their differences are then exact in `f32`, so rounding
/// cannot make an interpolated value overshoot the next knot.
const RESOLUTION: f32 = 1.0 / 65_536.0;
/// Added to each weight, because a fold may have no rows at a knot.
pub(super) const MIN_WEIGHT: f32 = 1e-6;

/// The constraint on a table whose first `knot_count` entries belong to knots.
#[derive(Clone, Copy)]
pub(super) struct Monotonicity {
    /// 1 for increasing, and -1 for decreasing.
    pub sign: f32,
    pub knot_count: usize,
}

impl Monotonicity {
    /// The monotonic table that is nearest to `table` in each lane, with the curvatures of `sums`
    /// as weights.
    pub fn project(self, mut table: Vec<F32x8>, sums: &[Derivatives]) -> Vec<F32x8> {
        let knots = &mut table[..self.knot_count];
        for lane in 0..F32X8_LANES {
            let points = knots.iter().zip(sums).map(|(value, [_, curvature])| {
                (self.sign * value.0[lane], curvature.0[lane] + MIN_WEIGHT)
            });
            let fitted = fit_isotonic(points);
            for (knot, value) in knots.iter_mut().zip(fitted) {
                knot.0[lane] = self.sign * (value / RESOLUTION).round() * RESOLUTION;
            }
        }
        table
    }
}

/// The non-decreasing least-squares fit to `(value, weight)` points, by pooling adjacent violators.
fn fit_isotonic(points: impl Iterator<Item = (f32, f32)>) -> Vec<f32> {
    // The mean, the weight and the point count of each block.
    let mut blocks: Vec<(f32, f32, usize)> = Vec::new();
    for (mut mean, mut weight) in points {
        let mut count = 1;
        while let Some(previous) = blocks.pop_if(|previous| previous.0 > mean) {
            (weight, count) = (weight + previous.1, count + previous.2);
            mean += (previous.0 - mean) * previous.1 / weight;
        }
        blocks.push((mean, weight, count));
    }
    blocks.into_iter().flat_map(|(mean, _, count)| std::iter::repeat_n(mean, count)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn violators_are_pooled_to_their_weighted_mean() {
        let points = [(1.0, 1.0), (4.0, 1.0), (0.0, 3.0), (-2.0, 1.0), (5.0, 1.0)];
        let fitted = super::fit_isotonic(points.into_iter());
        assert_eq!(fitted[4], 5.0);
        assert!(fitted[..4].iter().all(|value| (value - 0.5).abs() < 1e-6), "{fitted:?}");
    }
}
