//! Identical columns. A fit uses an arbitrary one of them, so they share their contributions.

use std::hash::{BuildHasher, Hasher};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use ndarray::{Array2, Axis};

use crate::data::Features;

/// The groups of at least two non-constant columns that are identical in `rows`, in ascending order.
///
/// Columns are compared by hash. A collision is harmless, because [`share_contributions`] compares
/// the values again.
pub(super) fn find_identical_columns(x: Features, rows: &[usize]) -> Vec<Vec<usize>> {
    let mut hashers = vec![FixedState::default().build_hasher(); x.columns()];
    let (mut first_row, mut row_values) = (vec![0.0; x.columns()], vec![0.0; x.columns()]);
    let mut varies = vec![false; x.columns()];
    x.copy_row(rows[0], &mut first_row);
    for &row in rows {
        x.copy_row(row, &mut row_values);
        for (column, &value) in row_values.iter().enumerate() {
            hashers[column].write_u64(to_key(value));
            varies[column] |= to_key(value) != to_key(first_row[column]);
        }
    }
    let mut by_hash: HashMap<u64, Vec<usize>> = HashMap::default();
    for column in (0..x.columns()).filter(|&column| varies[column]) {
        by_hash.entry(hashers[column].finish()).or_default().push(column);
    }
    let mut groups: Vec<_> = by_hash.into_values().filter(|group| group.len() > 1).collect();
    groups.sort_unstable();
    groups
}

/// Averages `contributions`, columns × score columns, within each group whose values agree in `row`.
pub(super) fn share_contributions(
    groups: &[Vec<usize>],
    (x, row): (Features, usize),
    contributions: &mut Array2<f64>,
) {
    let get_key = |column: usize| to_key(x.get_value(row, column));
    for group in groups {
        if group.iter().all(|&column| get_key(column) == get_key(group[0])) {
            let mean = contributions.select(Axis(0), group).sum_axis(Axis(0)) / group.len() as f64;
            group.iter().for_each(|&column| contributions.row_mut(column).assign(&mean));
        }
    }
}

/// Equal for equal values, and for all NaNs. Adding 0 turns -0 into 0.
fn to_key(value: f64) -> u64 {
    if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() }
}
