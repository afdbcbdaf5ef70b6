//! The objective as a linear part plus one sorted list of breakpoints for each pair of classes.
//!
//! In the pair `a < b`, the penalty of a row that votes for either class has a breakpoint at
//! `p_a/p_b = π_b/π_a`. For either vote, passing that breakpoint upwards adds `(η − 1)(π_a, −π_b)`
//! to the gradient. With prefix sums along a sorted list, any number of breakpoints is passed in
//! one step.
//!
//! Each pair also has a weak *tie breakpoint* at `p_a = p_b`. Together these add a tiny multiple of
//! `Σ |p_a − p_b|`, which selects the most uniform of several optima.

use super::LinearProgram;
use super::screen::{CHAINS, Screen};
use super::table::{BreakpointTable, Weight, pair_count, pair_index, pairs, ratio};

/// The weight of a tie breakpoint, relative to that of an average breakpoint.
const TIE_STRENGTH: f64 = 1e-9;

#[derive(Clone, Copy, Default)]
pub(super) struct Breakpoint {
    /// `p_a/p_b` at the breakpoint.
    pub ratio: f64,
    /// The prefix sum of the gradient changes of `a` and of `b`, excluding this breakpoint.
    pub prefix_sums: [f64; 2],
    pub row: u32,
}

/// One pair's part of the list.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub first: usize,
    /// The index of the sentinel entry.
    pub last: usize,
    /// The pair's contribution to the gradient of `a` and of `b` before its first breakpoint.
    pub base: [f64; 2],
}

/// The objective for one row of votes.
pub(super) struct Breakpoints<'a> {
    table: &'a BreakpointTable,
    /// `η − 1`, and its counterpart at a tie breakpoint.
    penalty: f64,
    tie_penalty: f64,
    /// The pairs' lists, concatenated. Each ends with a sentinel that holds only the total sums.
    pub list: Vec<Breakpoint>,
    /// The length of the part of `list` that this row of votes has used.
    used: usize,
    pub spans: Vec<Span>,
    /// The gradient of the linear part.
    pub linear: Vec<f64>,
    voted_weight: Vec<[f64; CHAINS]>,
}

impl<'a> Breakpoints<'a> {
    pub fn new(program: &LinearProgram, table: &'a BreakpointTable) -> Self {
        let LinearProgram { grid, eta, .. } = *program;
        let BreakpointTable { row_count, class_count, .. } = *table;
        let mean_weight = table.totals.iter().sum::<f64>() / grid.len() as f64;
        // A widened pair is appended again. Capacity that is never touched uses no physical memory.
        let listings = if table.order.is_some() { 3 } else { 1 };
        Self {
            table,
            penalty: eta - 1.0,
            // A huge η must not let the tie breakpoints outweigh the linear part.
            tie_penalty: TIE_STRENGTH * mean_weight * eta.min(grid.len() as f64),
            list: Vec::with_capacity(
                listings * (row_count * (class_count - 1) + 2 * pair_count(class_count)),
            ),
            used: 0,
            spans: vec![Span::default(); pair_count(class_count)],
            linear: vec![0.0; class_count],
            voted_weight: vec![[0.0; CHAINS]; class_count],
        }
    }

    /// Lists the breakpoints that pass the screen.
    pub fn load(&mut self, votes: &[u32], screen: &mut Screen) {
        self.write_linear_part(votes);
        self.used = 0;
        for pair in pairs(self.table.class_count) {
            self.write_list(pair, screen.select_rows(pair, votes), votes);
        }
    }

    /// The index of a pair's first breakpoint at or above `p_a/p_b`.
    pub fn position_at(&self, (a, b): (usize, usize), p: &[f64]) -> usize {
        let Span { first, last, .. } = self.spans[pair_index(a, b)];
        first + self.list[first..last].partition_point(|breakpoint| breakpoint.ratio * p[b] < p[a])
    }

    fn write_linear_part(&mut self, votes: &[u32]) {
        let (table, voted_weight) = (self.table, &mut self.voted_weight[..]);
        voted_weight.fill([0.0; CHAINS]);
        for (row, &vote) in votes.iter().enumerate() {
            voted_weight[vote as usize][row % CHAINS] += table.weight(row, vote as usize).value;
        }
        for ((slope, total), voted) in self.linear.iter_mut().zip(&table.totals).zip(voted_weight) {
            *slope = total - table.class_count as f64 * voted.iter().sum::<f64>();
        }
    }

    /// Appends a new list for a pair, from these sorted `rows` and its tie breakpoint.
    pub fn write_list(&mut self, (a, b): (usize, usize), rows: &[u32], votes: &[u32]) {
        let (start, end) = (self.used, self.used + rows.len() + 2);
        if self.list.len() < end {
            self.list.resize(end, Breakpoint::default());
        }
        let list = &mut self.list[start..end];
        let (weight_a, weight_b) = (self.table.column(a), self.table.column(b));
        let weights = |row: u32| (weight_a[row as usize], weight_b[row as usize]);
        let (mut sums, mut violated_sums) = ([0.0; 2], [0.0; 2]);
        let mut breakpoint =
            |row, (weight_a, weight_b): (Weight, Weight), penalty: f64, violated: f64| {
                let (prefix_sums, jump) =
                    (sums, [penalty * weight_a.value, -penalty * weight_b.value]);
                sums = [sums[0] + jump[0], sums[1] + jump[1]];
                violated_sums =
                    [violated_sums[0] + violated * jump[0], violated_sums[1] + violated * jump[1]];
                Breakpoint { ratio: ratio(weight_a, weight_b), prefix_sums, row }
            };
        // Votes for `a` are violated before their breakpoints. A factor avoids a mispredicted
        // branch.
        let violated = |row: u32| f64::from(u8::from(votes[row as usize] == a as u32));

        let tie_row = (self.table.row_count + a) as u32;
        let ratio_of = |row: u32| ratio(weight_a[row as usize], weight_b[row as usize]);
        let tie = rows.partition_point(|&row| ratio_of(row) < ratio_of(tie_row));
        for (slot, &row) in list.iter_mut().zip(&rows[..tie]) {
            *slot = breakpoint(row, weights(row), self.penalty, violated(row));
        }
        list[tie] = breakpoint(tie_row, weights(tie_row), self.tie_penalty, 0.5);
        for (slot, &row) in list[tie + 1..].iter_mut().zip(&rows[tie..]) {
            *slot = breakpoint(row, weights(row), self.penalty, violated(row));
        }
        list[rows.len() + 1] = Breakpoint { ratio: f64::INFINITY, prefix_sums: sums, row: 0 };
        self.spans[pair_index(a, b)] =
            Span { first: start, last: end - 1, base: violated_sums.map(|sum| -sum) };
        self.used = end;
    }
}
