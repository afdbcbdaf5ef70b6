//! Selects the asinh transform of each numeric column by the Box-Cox criterion: the likelihood that
//! the transformed values are normal within each class.
//!
//! It compresses heavy tails and sentinel values such as 9999. Classes that are far apart or differ
//! in variance are already normal within each class, and are left untransformed.

use crate::data::Sample;
use crate::features::ColumnShape;
use crate::parallel;

/// The transform is selected on at most this many rows, with at least that many per class.
const MAX_ROWS: usize = 1000;
const MIN_CLASS_ROWS: usize = 5;
/// The candidate asinh scales, in inverse units of the median absolute deviation.
const ASINH_SCALES: [f64; 3] = [0.1, 0.3, 1.0];
/// A stronger transform must raise the mean log likelihood by this much.
const MIN_LOG_LIKELIHOOD_GAIN: f64 = 0.03;
/// Values are clipped to this multiple of the training rows' maximum distance from the pivot, so a
/// drifting column, such as a timestamp, cannot move a new row far from all training rows.
const CLIP_FACTOR: f64 = 1.25;
/// The floor on a class's variance, relative to the column's. Without it, ties would dominate the
/// likelihood.
const MIN_RELATIVE_VARIANCE: f64 = 0.01;

/// The transforms of `column_count` standardised columns, with the weights that give them variance
/// 1.
pub(super) fn fit_transforms(
    value: impl Fn(usize, usize) -> f64 + Sync,
    column_count: usize,
    sample: &Sample,
) -> Vec<ColumnShape> {
    let mut rows = sample.select_leading_indices(MAX_ROWS, MIN_CLASS_ROWS);
    rows.sort_by_key(|&row| sample.labels[row]);
    let class_sizes: Vec<usize> =
        rows.chunk_by(|&a, &b| sample.labels[a] == sample.labels[b]).map(<[_]>::len).collect();
    parallel::map(0..column_count, |j| {
        let shape = fit_column_transform(
            &rows.iter().map(|&row| value(row, j)).collect::<Vec<_>>(),
            &class_sizes,
        );
        let max_distance =
            (0..sample.len()).map(|row| (value(row, j) - shape.pivot).abs()).fold(0.0, f64::max);
        match max_distance > 0.0 {
            true => ColumnShape { limit: Some(CLIP_FACTOR * max_distance), ..shape },
            false => ColumnShape::UNUSED,
        }
    })
}

/// `values` are sorted by class.
fn fit_column_transform(values: &[f64], class_sizes: &[usize]) -> ColumnShape {
    let pivot = compute_median(values.to_vec());
    let linear = ColumnShape { weight: 1.0, warp: 0.0, pivot, limit: None };
    let distances: Vec<f64> =
        values.iter().map(|x| (x - pivot).abs()).filter(|&d| d > 1e-12).collect();
    if distances.is_empty() {
        return linear;
    }
    let median_deviation = compute_median(distances);
    let score_shape = |shape: ColumnShape| {
        let warped: Vec<f64> = values.iter().map(|&x| shape.apply(x)).collect();
        let (total, mut remaining) = (compute_variance(&warped), &warped[..]);
        let classes = class_sizes.iter().filter_map(|&size| remaining.split_off(..size));
        let floor = MIN_RELATIVE_VARIANCE * total.min(median_deviation * median_deviation);
        let log_variances: f64 =
            classes.map(|class| class.len() as f64 * (compute_variance(class) + floor).ln()).sum();
        // The Jacobian: the slope of the transform at x is 1/√(1 + (warp (x − pivot))²).
        let log_jacobian: f64 =
            values.iter().map(|x| (shape.warp * (x - pivot)).powi(2).ln_1p()).sum();
        let weight = if shape.warp == 0.0 { 1.0 } else { 1.0 / total.sqrt() };
        (
            -(log_variances + log_jacobian) / (2.0 * values.len() as f64),
            ColumnShape { weight, ..shape },
        )
    };
    let mut best = score_shape(linear);
    for warp in ASINH_SCALES {
        let candidate = score_shape(ColumnShape { warp: warp / median_deviation, ..linear });
        if candidate.0 > best.0 + MIN_LOG_LIKELIHOOD_GAIN {
            best = candidate;
        }
    }
    best.1
}

pub(super) fn compute_median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

fn compute_variance(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64
}
