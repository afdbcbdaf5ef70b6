//! A network simplex method for the decoder's program, in its `k − 1` free dimensions.
//!
//! Cutting one link of the basis frees a subtree, which can then exchange probability with the free
//! tree. The slope along that edge is the difference between the two groups' probability-weighted
//! mean gradients. A pivot follows the steepest edge to its minimum, past any number of
//! breakpoints, and relinks the forest there. The objective is convex, so a vertex with no
//! descending edge is optimal.

use super::basis::{Basis, Link};
use super::breakpoints::{Breakpoints, Span};
use super::line_search::{Group, LineSearch, shift};
use super::screen::Screen;
use super::table::{BreakpointTable, pair_index, pairs, true_weight};
use super::{LinearProgram, start};
use crate::error::{Error, Result};

/// Replaces ε = 0, so that every ratio of probabilities is defined.
const MIN_FLOOR: f64 = 1e-30;
/// A probability below this is an artefact of `MIN_FLOOR`, and is reported as 0.
const ZERO_THRESHOLD: f64 = 1e-20;
/// A slope counts as zero below this fraction of the sums that make up the gradient.
const SLOPE_TOLERANCE: f64 = 16.0 * f64::EPSILON;
/// The iteration limit, far above the few pivots per class that a solve takes.
const MAX_PIVOTS_PER_CLASS: usize = 10_000;

/// The edge on which the subtree under `class` moves as `group`.
#[derive(Clone, Copy)]
struct Edge {
    class: usize,
    group: Group,
    slope: f64,
}

/// Sums over a subtree, of `p` and of `p` times the gradient.
#[derive(Clone, Copy, Default)]
struct Subtree {
    mass: f64,
    cost: f64,
}

pub(super) struct Simplex<'a> {
    program: LinearProgram<'a>,
    floor: f64,
    screen: Screen<'a>,
    breakpoints: Breakpoints<'a>,
    basis: Basis,
    gradient: Vec<f64>,
    subtrees: Vec<Subtree>,
    line_search: LineSearch,
}

impl<'a> Simplex<'a> {
    pub fn new(program: &LinearProgram<'a>, table: &'a BreakpointTable) -> Self {
        let class_count = program.grid.ncols();
        Self {
            program: *program,
            floor: program.floor.max(MIN_FLOOR),
            screen: Screen::new(table, program.eta),
            breakpoints: Breakpoints::new(program, table),
            basis: Basis::new(class_count),
            gradient: vec![0.0; class_count],
            subtrees: vec![Subtree::default(); class_count],
            line_search: LineSearch::new(class_count),
        }
    }

    pub fn solve(&mut self, votes: &[u32], probabilities: &mut [f64]) -> Result<()> {
        self.screen.load(votes);
        self.breakpoints.load(votes, &mut self.screen);
        start::initialize_basis(&self.breakpoints, self.floor, &mut self.basis);
        self.descend()?;
        // Windows only grow, so this loop terminates.
        while self.add_violated_constraints(votes) {
            self.descend()?;
        }
        self.write_vertex(probabilities);
        Ok(())
    }

    /// Adds the screened-out constraints that the current vertex violates. Returns whether there
    /// were any.
    fn add_violated_constraints(&mut self, votes: &[u32]) -> bool {
        let Self { screen, breakpoints, basis, .. } = self;
        let mut admitted = false;
        for (index, pair) in pairs(basis.links.len()).enumerate() {
            if !screen.widen_window(pair, votes, &basis.probabilities) {
                continue;
            }
            admitted = true;
            let row = breakpoints.list[basis.positions[index]].row;
            breakpoints.write_list(pair, screen.select_rows(pair, votes), votes);
            let Span { first, last, .. } = breakpoints.spans[index];
            let tie_position = (first..last)
                .find(|&position| basis.is_tied(pair) && breakpoints.list[position].row == row);
            basis.positions[index] =
                tie_position.unwrap_or_else(|| breakpoints.position_at(pair, &basis.probabilities));
        }
        admitted
    }

    /// Pivots to the optimum over the listed breakpoints.
    fn descend(&mut self) -> Result<()> {
        let tolerance = SLOPE_TOLERANCE * self.sum_gradient();
        for _ in 0..MAX_PIVOTS_PER_CLASS * self.gradient.len() {
            let Some(edge) = self.steepest_edge(tolerance) else { return Ok(()) };
            self.cut(edge);
            let descent = -edge.slope - tolerance;
            self.line_search.step(
                descent,
                self.floor,
                &self.breakpoints,
                &mut self.basis,
                &mut self.gradient,
            );
            self.locate();
        }
        Err(Error::Lp("the simplex did not reach the optimum; choose the HiGHS solver".into()))
    }

    /// Recomputes the gradient, and returns the magnitude of its largest partial sum.
    fn sum_gradient(&mut self) -> f64 {
        let Breakpoints { list, spans, linear, .. } = &self.breakpoints;
        self.gradient.copy_from_slice(linear);
        let mut magnitude = linear.iter().fold(0.0, |max: f64, slope| max.max(slope.abs()));
        for (((a, b), span), &position) in pairs(linear.len()).zip(spans).zip(&self.basis.positions)
        {
            for (side, class) in [a, b].into_iter().enumerate() {
                self.gradient[class] += span.base[side] + list[position].prefix_sums[side];
                magnitude = magnitude.max(list[span.last].prefix_sums[side].abs());
            }
        }
        magnitude
    }

    fn locate(&mut self) {
        self.basis.locate(self.floor, |_, _, position| self.breakpoints.list[position].ratio);
    }

    fn steepest_edge(&mut self, tolerance: f64) -> Option<Edge> {
        self.sum_subtrees();
        let (basis, list) = (&self.basis, &self.breakpoints.list);
        let p = &basis.probabilities;
        let free_tree = self.subtrees[basis.free_root];
        let mut steepest: Option<Edge> = None;
        let mut consider = |class, group, slope: f64| {
            if slope < steepest.map_or(-tolerance, |edge| edge.slope) {
                steepest = Some(Edge { class, group, slope });
            }
        };
        for (class, &subtree) in self.subtrees.iter().enumerate() {
            if class == basis.free_root {
                continue;
            }
            let is_free = basis.in_free_tree[class];
            let removed = if is_free { subtree } else { Subtree::default() };
            let remainder = Subtree {
                mass: free_tree.mass - removed.mass,
                cost: free_tree.cost - removed.cost,
            };
            let slope = subtree.cost / subtree.mass - remainder.cost / remainder.mass;
            let Link::Breakpoint(parent) = basis.links[class] else {
                consider(class, Group::Rising, slope);
                continue;
            };
            // The gradient leaves out the breakpoint of the link, which the pair passes if it
            // ascends.
            let position = basis.positions[pair_index(class, parent)];
            let jump = |side: usize| {
                (list[position + 1].prefix_sums[side] - list[position].prefix_sums[side]).abs()
            };
            let side = usize::from(class > parent);
            let parent_speed = if is_free { p[parent] / remainder.mass } else { 0.0 };
            let gain = jump(side) * p[class] / subtree.mass + jump(1 - side) * parent_speed;
            let (rising_gain, falling_gain) =
                if class < parent { (gain, 0.0) } else { (0.0, gain) };
            consider(class, Group::Rising, rising_gain + slope);
            consider(class, Group::Falling, falling_gain - slope);
        }
        steepest
    }

    fn sum_subtrees(&mut self) {
        let classes = self.basis.probabilities.iter().zip(&self.gradient);
        for (subtree, (&mass, slope)) in self.subtrees.iter_mut().zip(classes) {
            *subtree = Subtree { mass, cost: mass * slope };
        }
        for &class in self.basis.order.iter().rev() {
            if let Link::Breakpoint(parent) = self.basis.links[class] {
                self.subtrees[parent].mass += self.subtrees[class].mass;
                self.subtrees[parent].cost += self.subtrees[class].cost;
            }
        }
    }

    /// Removes the link of the edge's subtree, and assigns each class to its group.
    fn cut(&mut self, edge: Edge) {
        let (basis, groups) = (&mut self.basis, &mut self.line_search.groups);
        let rises = edge.group == Group::Rising;
        for &class in &basis.order {
            groups[class] = match basis.links[class] {
                _ if class == edge.class => edge.group,
                Link::Breakpoint(parent) => groups[parent],
                Link::Floor => Group::Fixed,
                Link::Free if rises => Group::Falling,
                Link::Free => Group::Rising,
            };
        }
        if let Link::Breakpoint(parent) =
            std::mem::replace(&mut basis.links[edge.class], Link::Free)
            && rises == (edge.class < parent)
        {
            let classes = [edge.class.min(parent), edge.class.max(parent)];
            let position = &mut basis.positions[pair_index(edge.class, parent)];
            shift(classes, position, *position + 1, &self.breakpoints.list, &mut self.gradient);
        }
    }

    /// Writes the current vertex, computed from the unperturbed weights.
    fn write_vertex(&mut self, probabilities: &mut [f64]) {
        let grid = self.program.grid;
        self.basis.locate(self.floor, |a, b, position| {
            let row = self.breakpoints.list[position].row as usize;
            true_weight(grid, row, b) / true_weight(grid, row, a)
        });
        let floor_was_raised = self.program.floor < MIN_FLOOR;
        for (output, &p) in probabilities.iter_mut().zip(&self.basis.probabilities) {
            *output = if floor_was_raised && p < ZERO_THRESHOLD { self.program.floor } else { p };
        }
    }
}
