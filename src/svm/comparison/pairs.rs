//! Labelled pairs of items, and their validation.

use ndarray::{Array2, ArrayView3, Axis};

use crate::data::{MAX_ROWS, check_weights};
use crate::error::{Error, Result, ensure};
use crate::terms::WEIGHTS;

/// Pairs of items, as pairs × 2 × features, and how each compares: 1 if the second item is better,
/// −1 if the first is, and 0 for a tie.
#[derive(Clone, Copy, Debug)]
pub struct Comparisons<'a> {
    pub(super) pairs: ArrayView3<'a, f64>,
    pub(super) y: &'a [i8],
    weights: Option<&'a [f64]>,
}

impl<'a> Comparisons<'a> {
    /// One label per pair.
    pub fn new(pairs: impl Into<ArrayView3<'a, f64>>, y: &'a [i8]) -> Self {
        Self { pairs: pairs.into(), y, weights: None }
    }

    /// One weight per pair; 0 drops it.
    pub fn weights(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    pub(super) fn weight(&self, pair: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[pair])
    }

    /// Validates the labels and weights, and returns the total weight of the unequal pairs divided
    /// by that of the ties.
    pub(super) fn compute_weight_ratio(&self) -> Result<f64> {
        let pair_count = self.pairs.len_of(Axis(0));
        ensure!(
            pair_count <= MAX_ROWS,
            Data,
            "there are {pair_count} pairs; the limit is {MAX_ROWS}"
        );
        let weight_count = self.weights.map_or(pair_count, <[_]>::len);
        for (name, len) in [("y", self.y.len()), (WEIGHTS, weight_count)] {
            ensure!(len == pair_count, Data, "{name} has {len} entries for {pair_count} pairs");
        }
        check_weights(WEIGHTS, self.weights.unwrap_or_default())?;
        let (mut unequal, mut tied) = (0.0, 0.0);
        for (pair, &label) in self.y.iter().enumerate() {
            ensure!(
                (-1..=1).contains(&label),
                Data,
                "y is {label} for pair {pair}; use -1, 0 or 1"
            );
            *(if label == 0 { &mut tied } else { &mut unequal }) += self.weight(pair);
        }
        ensure!(
            unequal > 0.0,
            Data,
            "no pair with positive weight has a better item; add pairs labelled 1 or -1"
        );
        ensure!(
            tied > 0.0,
            Data,
            "no pair with positive weight is a tie, so nothing shows how large a difference must \
             be; add pairs labelled 0, or, for ranks alone, one that pairs an item with itself"
        );
        ensure!(
            (2.0 * (unequal + tied) + unequal / tied).is_finite(),
            Data,
            "{WEIGHTS} overflows: unequal pairs total {unequal:e} and ties {tied:e}; rescale it"
        );
        Ok(unequal / tied)
    }
}

/// Returns the items as rows: those of pair `i` are `2i` and `2i + 1`.
pub(super) fn flatten_pairs(pairs: ArrayView3<f64>) -> Result<Array2<f64>> {
    let (pair_count, items_per_pair, column_count) = pairs.dim();
    ensure!(
        items_per_pair == 2 && column_count > 0,
        Data,
        "pairs has the shape {:?}; it must be (pairs, 2, features)",
        pairs.dim()
    );
    if let Some(((pair, _, column), value)) = pairs.indexed_iter().find(|(_, v)| !v.is_finite()) {
        let kind = if value.is_nan() { "NaN" } else { "infinity" };
        return Err(Error::Data(format!(
            "pair {pair} contains {kind} in column {column}; impute the value or drop the pair"
        )));
    }
    Ok(pairs.to_shape((2 * pair_count, column_count)).expect("the lengths agree").into_owned())
}
