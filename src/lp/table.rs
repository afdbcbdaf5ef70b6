//! The simplex's state that depends only on the grid: its weights, and the order of its
//! breakpoints.
//!
//! Every weight is randomly perturbed, which removes degeneracy, so the simplex does not cycle. The
//! final vertex is computed from the unperturbed weights.

use ndarray::ArrayView2;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// The maximum relative perturbation: far above rounding error, far below the tie breakpoints'
/// weight.
const JITTER: f64 = 1e-11;
/// Replaces a zero weight, so that every ratio is finite.
const MIN_WEIGHT: f64 = 1e-100;
/// The memory limit of a `BreakpointOrder`. A larger grid sorts its breakpoints for each row of
/// votes.
const MAX_ORDER_BYTES: usize = 64 << 20;

/// Every `(a, b)` with `a < b`, in the order of `pair_index`.
pub(super) fn pairs(class_count: usize) -> impl Iterator<Item = (usize, usize)> {
    (1..class_count).flat_map(|b| (0..b).map(move |a| (a, b)))
}

pub(super) fn pair_count(class_count: usize) -> usize {
    class_count * (class_count - 1) / 2
}

/// The index in `pairs` of two different classes, given in either order.
pub(super) fn pair_index(one: usize, other: usize) -> usize {
    let (a, b) = (one.min(other), one.max(other));
    pair_count(b) + a
}

/// The weight before jitter. The tie rows that follow the grid have equal weights.
pub(super) fn true_weight(grid: ArrayView2<f64>, row: usize, class: usize) -> f64 {
    grid.get((row, class)).map_or(1.0, |weight| weight.max(MIN_WEIGHT))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Weight {
    pub value: f64,
    reciprocal: f64,
}

/// `p_a/p_b` at the breakpoint of a row with these two weights.
pub(super) fn ratio(weight_a: Weight, weight_b: Weight) -> f64 {
    weight_b.value * weight_a.reciprocal
}

#[derive(Clone, Debug)]
pub(super) struct BreakpointTable {
    pub row_count: usize,
    pub class_count: usize,
    /// The jittered weights, class by class: the grid rows, then one tie row for each class.
    weights: Vec<Weight>,
    /// Each class's weight summed over the grid rows.
    pub totals: Vec<f64>,
    pub order: Option<BreakpointOrder>,
}

impl BreakpointTable {
    pub fn new(grid: ArrayView2<f64>) -> Self {
        let (row_count, class_count) = grid.dim();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut weights = Vec::with_capacity((row_count + class_count) * class_count);
        for class in 0..class_count {
            weights.extend((0..row_count + class_count).map(|row| {
                let jitter = rng.random_range(-JITTER..JITTER);
                let value = true_weight(grid, row, class) * (1.0 + jitter);
                Weight { value, reciprocal: 1.0 / value }
            }));
        }
        let total = |column: &[Weight]| column[..row_count].iter().map(|weight| weight.value).sum();
        let totals = weights.chunks(row_count + class_count).map(total).collect();
        let table = Self { row_count, class_count, weights, totals, order: None };
        Self { order: BreakpointOrder::new(&table), ..table }
    }

    pub fn weight(&self, row: usize, class: usize) -> Weight {
        self.weights[class * (self.row_count + self.class_count) + row]
    }

    pub fn column(&self, class: usize) -> &[Weight] {
        let length = self.row_count + self.class_count;
        &self.weights[class * length..][..length]
    }

    /// The given rows in the order of their breakpoints in one pair.
    pub fn sort<'k>(
        &self,
        (a, b): (usize, usize),
        rows: impl Iterator<Item = u32>,
        keys: &'k mut Vec<(u64, u32)>,
    ) -> impl Iterator<Item = u32> + 'k {
        let (weight_a, weight_b) = (self.column(a), self.column(b));
        keys.clear();
        // Positive floats sort as their bits do.
        keys.extend(
            rows.map(|row| (ratio(weight_a[row as usize], weight_b[row as usize]).to_bits(), row)),
        );
        keys.sort_unstable_by_key(|&(ratio, _)| ratio);
        keys.iter().map(|&(_, row)| row)
    }
}

/// The ranks against this many classes fill one vector register.
pub(super) const RANK_LANES: usize = 8;
pub(super) type Ranks = [u16; RANK_LANES];

/// The order of every grid row's breakpoint in every pair, and its inverse.
#[derive(Clone, Debug)]
pub(super) struct BreakpointOrder {
    row_count: usize,
    sorted_rows: Vec<u16>,
    /// For each block of other classes, vote and row: the rank of the row's constraint against each
    /// class, from 1 for the loosest to `row_count` for the tightest.
    ranks: Vec<Ranks>,
}

impl BreakpointOrder {
    /// `None` if the grid is too large.
    fn new(table: &BreakpointTable) -> Option<Self> {
        let BreakpointTable { row_count, class_count, .. } = *table;
        let blocks = class_count.div_ceil(RANK_LANES);
        let row_bytes =
            size_of::<u16>() * pair_count(class_count) + size_of::<Ranks>() * blocks * class_count;
        if row_count > u16::MAX.into() || row_count > MAX_ORDER_BYTES / row_bytes {
            return None;
        }
        let mut sorted_rows = Vec::with_capacity(row_count * pair_count(class_count));
        let mut ranks = vec![Ranks::default(); blocks * class_count * row_count];
        let mut keys = Vec::new();
        for (a, b) in pairs(class_count) {
            for (position, row) in table.sort((a, b), 0..row_count as u32, &mut keys).enumerate() {
                sorted_rows.push(row as u16);
                for (vote, other, rank) in [(a, b, position + 1), (b, a, row_count - position)] {
                    let column = other / RANK_LANES * class_count + vote;
                    ranks[column * row_count + row as usize][other % RANK_LANES] = rank as u16;
                }
            }
        }
        Some(Self { row_count, sorted_rows, ranks })
    }

    pub fn sorted_rows(&self, pair: usize) -> &[u16] {
        &self.sorted_rows[pair * self.row_count..][..self.row_count]
    }

    /// For each block of other classes, the ranks by vote and row.
    pub fn rank_blocks(&self, class_count: usize) -> impl Iterator<Item = &[Ranks]> {
        self.ranks.chunks(class_count * self.row_count)
    }
}
