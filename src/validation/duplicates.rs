//! One representation for repeated rows and for frequency weights.
//!
//! Rows with the same values and label become one row with the sum of their weights, which loses
//! nothing. Whole-number weights are then counts of observations, and random folds must be able to
//! hold out some observations of a row while they train on others. So a count is distributed at
//! random over a few replicas of its row. Repeated rows and their counts thus give the same fit, at a
//! cost that does not grow with the counts.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashMapExt};
use rand::RngExt;

use crate::data::{Dataset, Sample, create_rng};
use crate::parallel;

/// A row has up to `REPLICA_BUDGET / row count` replicas, within this range.
const REPLICA_COUNT_RANGE: [usize; 2] = [2, 10];
const REPLICA_BUDGET: usize = 5000;
/// A much larger count than the mean gets more replicas, of about this many times the mean count.
/// Otherwise one replica would dominate the loss of its fold.
const MAX_RELATIVE_COUNT: f64 = 4.0;
/// A larger count is distributed in this many equal portions.
const MAX_PORTIONS: u64 = 1000;
/// Larger weights are not counts, because any of them is whole within `COUNT_TOLERANCE`.
const MAX_COUNT: f64 = 1e9;
/// The relative rounding error of a sum of equal weights.
const COUNT_TOLERANCE: f64 = 1e-10;
/// Equal weights on fewer rows of a class may be counts that are equal by chance.
const MIN_SAMPLED_ROWS: f64 = 10.0;
const ROWS_PER_TASK: usize = 4096;

/// `sample` with one row for each distinct combination of values, label and group.
pub(crate) fn combine_identical_rows(data: &Dataset, sample: &Sample) -> Sample {
    // Zeros are skipped, so that dense and sparse rows have the same entries.
    let visit_entries = |row: usize, visit: &mut dyn FnMut(usize, u64)| {
        data.x.visit_row(row, |column, value| {
            if value != 0.0 {
                visit(column, if value.is_nan() { u64::MAX } else { value.to_bits() });
            }
        });
    };
    let hash_row = |&row: &usize| {
        let mut hasher = FixedState::default().build_hasher();
        visit_entries(row, &mut |column, bits| {
            hasher.write_u128((column as u128) << 64 | u128::from(bits))
        });
        hasher.finish()
    };
    let list_entries = |row: usize| {
        let mut entries = Vec::new();
        visit_entries(row, &mut |column, bits| entries.push((column, bits)));
        entries
    };
    let hashes: Vec<Vec<u64>> = parallel::map(sample.rows.chunks(ROWS_PER_TASK), |rows| {
        rows.iter().map(hash_row).collect()
    });
    let mut first_indices = HashMap::with_capacity(sample.len());
    let (mut weights, mut distinct) = (sample.weights.clone(), Vec::new());
    for (index, (hash, &row)) in hashes.into_iter().flatten().zip(&sample.rows).enumerate() {
        let key = (hash, sample.labels[index], data.groups.map(|groups| groups[row]));
        let first = *first_indices.entry(key).or_insert(index);
        if first != index && list_entries(sample.rows[first]) == list_entries(row) {
            weights[first] += weights[index];
        } else {
            distinct.push(index);
        }
    }
    Sample { weights, ..sample.clone() }.select_rows(&distinct)
}

/// The weight of one observation in each class of `sample`. A weight that all of a class's rows share
/// is the inverse of its sampling rate, and otherwise a weight counts observations.
pub(crate) fn find_unit_weights(sample: &Sample) -> Vec<f64> {
    let mut ranges = vec![(f64::MAX, 0.0f64); sample.class_count()];
    for (&weight, &label) in sample.weights.iter().zip(&sample.labels) {
        let (min, max) = ranges[label as usize];
        ranges[label as usize] = (min.min(weight), max.max(weight));
    }
    let get_unit = |((min, max), row_count): ((f64, f64), f64)| {
        if min == max && row_count >= MIN_SAMPLED_ROWS { min } else { 1.0 }
    };
    ranges.into_iter().zip(sample.class_counts()).map(get_unit).collect()
}

/// The replicas of the rows of `sample`, with each one's count. None unless all weights are whole
/// multiples of their class's entry in `unit_weights`, and some are more than once that.
pub(crate) fn split_counts(
    sample: &Sample,
    unit_weights: &[f64],
    seed: u64,
) -> Option<(Sample, Vec<f64>)> {
    let get_unit = |index: usize| unit_weights[sample.labels[index] as usize];
    let to_count = |(index, weight): (usize, &f64)| {
        let count = weight / get_unit(index);
        let is_whole =
            (count - count.round()).abs() <= COUNT_TOLERANCE * count && count < MAX_COUNT;
        is_whole.then_some(count.round() as u64)
    };
    let row_counts: Vec<u64> =
        sample.weights.iter().enumerate().map(to_count).collect::<Option<_>>()?;
    let get_count = |index: usize| row_counts[index];
    if (0..sample.len()).all(|index| get_count(index) == 1) {
        return None;
    }
    let mean_count = row_counts.iter().sum::<u64>() as f64 / sample.len() as f64;
    let min_replica_count =
        (REPLICA_BUDGET / sample.len()).clamp(REPLICA_COUNT_RANGE[0], REPLICA_COUNT_RANGE[1]);
    let mut rng = create_rng(seed, "replicas");
    let (mut indices, mut counts, mut portions) = (Vec::new(), Vec::new(), Vec::<u64>::new());
    for index in 0..sample.len() {
        let portion_count = get_count(index).min(MAX_PORTIONS);
        let needed_count = (get_count(index) as f64 / (MAX_RELATIVE_COUNT * mean_count)) as usize;
        let replica_count = min_replica_count.max(needed_count);
        portions.clear();
        portions.resize(replica_count, 0);
        // The first portions go to different replicas, so that a few repeats stay separate rows.
        for portion in 0..portion_count as usize {
            portions[if portion < replica_count {
                portion
            } else {
                rng.random_range(0..replica_count)
            }] += 1;
        }
        for &portion in portions.iter().filter(|&&portion| portion > 0) {
            indices.push(index);
            counts.push(portion as f64 * get_count(index) as f64 / portion_count as f64);
        }
    }
    let weights = indices.iter().zip(&counts).map(|(&index, count)| count * get_unit(index));
    Some((Sample { weights: weights.collect(), ..sample.select_rows(&indices) }, counts))
}
