//! Constraint screening: selects, for each pair of classes, the grid rows that can be active.
//!
//! A vote for `a` implies a lower bound on `p_a/p_b`, and a vote for `b` an upper bound. A
//! satisfied constraint adds no penalty, and few are violated at the optimum. So only a window of
//! each pair's breakpoints is kept: the range in which lower and upper bounds conflict, or else the
//! tightest of each, plus a margin on both sides. Omitting constraints can only lower the
//! objective, so an optimum that satisfies all omitted constraints is an optimum of the full
//! program.

use std::ops::Range;

use super::table::{
    BreakpointOrder, BreakpointTable, RANK_LANES, Ranks, pair_count, pair_index, pairs, ratio,
};

/// Accumulators per vote, so that a run of equal votes forms no serial dependency chain.
pub(super) const CHAINS: usize = 4;

pub(super) struct Screen<'a> {
    table: &'a BreakpointTable,
    /// The number of sorted rows by which a window extends beyond its required range.
    margin: usize,
    /// For each block of other classes and each vote: the highest constraint rank, or 0 for none.
    max_ranks: Vec<[Ranks; CHAINS]>,
    /// For each pair, two runs of its sorted rows. No row between them votes for either class.
    windows: Vec<[Range<usize>; 2]>,
    selected: Vec<u32>,
    /// Used only without a `BreakpointOrder`, when all constraints are kept and sorted per row of
    /// votes.
    rows_by_vote: Vec<u32>,
    sort_keys: Vec<(u64, u32)>,
}

impl<'a> Screen<'a> {
    pub fn new(table: &'a BreakpointTable, eta: f64) -> Self {
        let BreakpointTable { row_count, class_count, .. } = *table;
        let rows_to_sort = if table.order.is_some() { 0 } else { row_count };
        // The number of violated constraints that balance the linear part grows as M/η, and a class
        // has about one vote in k. The constant is measured, and affects only the speed.
        let margin = class_count + (0.3 * (class_count * row_count) as f64 / eta) as usize;
        Self {
            table,
            margin,
            max_ranks: vec![Default::default(); class_count.div_ceil(RANK_LANES) * class_count],
            windows: vec![[0..0, 0..0]; pair_count(class_count)],
            selected: vec![0; row_count],
            rows_by_vote: Vec::with_capacity(rows_to_sort),
            sort_keys: Vec::with_capacity(rows_to_sort),
        }
    }

    /// Prepares for a new row of votes.
    pub fn load(&mut self, votes: &[u32]) {
        let BreakpointTable { row_count, class_count, .. } = *self.table;
        let Some(order) = &self.table.order else {
            self.rows_by_vote.clear();
            self.rows_by_vote.extend(0..row_count as u32);
            self.rows_by_vote.sort_unstable_by_key(|&row| votes[row as usize]);
            return;
        };
        self.max_ranks.fill(Default::default());
        for (ranks, max_ranks) in
            order.rank_blocks(class_count).zip(self.max_ranks.chunks_mut(class_count))
        {
            for (row, &vote) in votes.iter().enumerate() {
                let row_ranks = ranks[vote as usize * row_count + row];
                let highest = &mut max_ranks[vote as usize][row % CHAINS];
                *highest = std::array::from_fn(|lane| highest[lane].max(row_ranks[lane]));
            }
        }
        for (pair, (a, b)) in pairs(class_count).enumerate() {
            let (end_of_a, start_of_b) =
                (self.highest_rank(a, b), row_count - self.highest_rank(b, a));
            let (low, high) = (end_of_a.min(start_of_b), end_of_a.max(start_of_b));
            self.windows[pair] = [
                low.saturating_sub(self.margin)..end_of_a,
                high..row_count.min(high + self.margin),
            ];
        }
    }

    /// The rows of a pair's window that vote for either class, in the order of their breakpoints.
    pub fn select_rows(&mut self, (a, b): (usize, usize), votes: &[u32]) -> &[u32] {
        let count = match &self.table.order {
            Some(order) => self.select_from_window(order, (a, b), votes),
            None => self.select_and_sort((a, b), votes),
        };
        &self.selected[..count]
    }

    /// Widens a pair's window if `p` violates an omitted constraint. Returns whether it did.
    pub fn widen_window(&mut self, (a, b): (usize, usize), votes: &[u32], p: &[f64]) -> bool {
        let Some(order) = &self.table.order else { return false };
        let [lower, upper] = &mut self.windows[pair_index(a, b)];
        let sorted_rows = order.sorted_rows(pair_index(a, b));
        let (weights_a, weights_b) = (self.table.column(a), self.table.column(b));
        let is_passed =
            |&row: &u16| ratio(weights_a[row as usize], weights_b[row as usize]) * p[b] < p[a];
        let any_vote =
            |class, rows: &[u16]| rows.iter().any(|&row| votes[row as usize] == class as u32);
        let (below, above) = (&sorted_rows[..lower.start], &sorted_rows[upper.end..]);
        if below.last().is_some_and(|row| !is_passed(row)) {
            let satisfied_count = below.partition_point(is_passed);
            if any_vote(a, &below[satisfied_count..]) {
                lower.start = satisfied_count.saturating_sub(self.margin);
                return true;
            }
        } else if above.first().is_some_and(is_passed) {
            let violated_count = above.partition_point(is_passed);
            if any_vote(b, &above[..violated_count]) {
                upper.end += above.len().min(violated_count + self.margin);
                return true;
            }
        }
        false
    }

    fn highest_rank(&self, vote: usize, other: usize) -> usize {
        let chains = &self.max_ranks[other / RANK_LANES * self.table.class_count + vote];
        chains.iter().fold(0, |highest, ranks| ranks[other % RANK_LANES].max(highest)).into()
    }

    fn select_from_window(
        &mut self,
        order: &BreakpointOrder,
        (a, b): (usize, usize),
        votes: &[u32],
    ) -> usize {
        let sorted_rows = order.sorted_rows(pair_index(a, b));
        let window = self.windows[pair_index(a, b)].clone();
        let (selected, mut count) = (&mut self.selected[..], 0);
        for run in window {
            for &row in &sorted_rows[run] {
                // Written unconditionally, because a branch here would be mispredicted.
                selected[count] = row.into();
                let vote = votes[row as usize];
                count += usize::from((vote == a as u32) | (vote == b as u32));
            }
        }
        count
    }

    fn select_and_sort(&mut self, (a, b): (usize, usize), votes: &[u32]) -> usize {
        let by_vote = &self.rows_by_vote;
        let start = |class| by_vote.partition_point(|&row| (votes[row as usize] as usize) < class);
        let voters = |class| by_vote[start(class)..start(class + 1)].iter().copied();
        let sorted = self.table.sort((a, b), voters(a).chain(voters(b)), &mut self.sort_keys);
        self.selected.iter_mut().zip(sorted).for_each(|(slot, row)| *slot = row);
        self.sort_keys.len()
    }
}
