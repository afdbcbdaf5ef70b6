//! The exact minimum of the objective along one edge of the feasible region.
//!
//! Along an edge, probability flows from a falling group of classes to a rising group, and the
//! proportions within each group stay fixed. The slope increases at every breakpoint between
//! classes of different groups. The search bisects the lists of all those pairs together, to find
//! the breakpoint at which the slope becomes non-negative. A point on the edge is represented by
//! the groups' masses, not by a step length, so that a tiny mass keeps its relative precision.

use super::basis::{Basis, Link};
use super::breakpoints::{Breakpoint, Breakpoints, Span};
use super::table::{pair_count, pair_index};

/// How a class moves along the edge.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Group {
    Falling,
    Fixed,
    Rising,
}

/// The change in each `Group`'s mass for a unit of flow.
const DIRECTIONS: [f64; 3] = [-1.0, 0.0, 1.0];

/// A point on the edge: the factor on each `Group`'s proportions.
type Masses = [f64; 3];

/// A pair whose ratio changes along the edge.
#[derive(Clone, Copy)]
struct MovingPair {
    classes: [usize; 2],
    groups: [Group; 2],
    proportions: [f64; 2],
    /// The change in each probability for a unit of flow.
    rates: [f64; 2],
    /// `low..high` brackets the pair's breakpoints that are still undecided.
    low: usize,
    high: usize,
    /// The position at the trial point.
    trial: usize,
}

impl MovingPair {
    fn ascends(&self) -> bool {
        self.groups[0] > self.groups[1]
    }

    /// The position that the step is known to reach.
    fn reached_position(&self) -> usize {
        if self.ascends() { self.low } else { self.high }
    }

    /// Whether the pair's ratio at a point is above the breakpoint's.
    fn is_past(&self, breakpoint: &Breakpoint, masses: &Masses) -> bool {
        let probability = |side: usize| self.proportions[side] * masses[self.groups[side] as usize];
        breakpoint.ratio * probability(1) < probability(0)
    }

    fn position_at(&self, masses: &Masses, list: &[Breakpoint]) -> usize {
        self.low
            + list[self.low..self.high]
                .partition_point(|breakpoint| self.is_past(breakpoint, masses))
    }

    /// The first undecided breakpoint at which this pair alone adds `descent` to the slope.
    fn find_stopping_breakpoint(&self, descent: f64, list: &[Breakpoint]) -> Option<usize> {
        let slope = |breakpoint: &Breakpoint| {
            breakpoint.prefix_sums[0] * self.rates[0] + breakpoint.prefix_sums[1] * self.rates[1]
        };
        let (origin, ascends) = (slope(&list[self.reached_position()]), self.ascends());
        let entries = &list[self.low..=self.high];
        let split = entries.partition_point(|entry| (slope(entry) - origin < descent) == ascends);
        (1..entries.len()).contains(&split).then(|| self.low + split - 1)
    }

    /// The link that ties a moving class of the pair to the other.
    fn link(&self) -> (usize, Link) {
        let [a, b] = self.classes;
        if self.groups[0] == Group::Fixed {
            (b, Link::Breakpoint(a))
        } else {
            (a, Link::Breakpoint(b))
        }
    }

    /// The increase of the slope between two positions.
    fn gain(&self, from: usize, to: usize, list: &[Breakpoint]) -> f64 {
        let (from, to) = (list[from].prefix_sums, list[to].prefix_sums);
        (to[0] - from[0]) * self.rates[0] + (to[1] - from[1]) * self.rates[1]
    }

    /// The point at which the pair reaches `breakpoint`, if the moving groups have the mass
    /// `total`.
    fn masses_at(&self, breakpoint: &Breakpoint, total: f64) -> Masses {
        let (mass_a, mass_b) = (breakpoint.ratio * self.proportions[1], self.proportions[0]);
        let (upper, lower) = if self.ascends() { (mass_a, mass_b) } else { (mass_b, mass_a) };
        if !self.groups.contains(&Group::Falling) {
            [total - upper / lower, 1.0, upper / lower]
        } else if !self.groups.contains(&Group::Rising) {
            [lower / upper, 1.0, total - lower / upper]
        } else {
            let scale = total / (upper + lower);
            [lower * scale, 1.0, upper * scale]
        }
    }

    /// Records whether the step goes as far as the trial position.
    fn narrow(&mut self, reaches_trial: bool) {
        let raises_low = reaches_trial == self.ascends();
        self.low = if raises_low { self.trial } else { self.low };
        self.high = if raises_low { self.high } else { self.trial };
    }
}

pub(super) struct LineSearch {
    /// The edge to search, set by the caller.
    pub groups: Vec<Group>,
    /// Each probability over its group's mass; for a fixed class, the probability itself.
    proportions: Vec<f64>,
    /// The mass of the falling and the rising group together.
    moving_mass: f64,
    by_group: Vec<usize>,
    moving_pairs: Vec<[usize; 2]>,
    /// The pairs that still have undecided breakpoints.
    open: Vec<MovingPair>,
}

impl LineSearch {
    pub fn new(class_count: usize) -> Self {
        Self {
            groups: vec![Group::Fixed; class_count],
            proportions: vec![0.0; class_count],
            moving_mass: 0.0,
            by_group: Vec::with_capacity(class_count),
            moving_pairs: Vec::with_capacity(pair_count(class_count)),
            open: Vec::with_capacity(pair_count(class_count)),
        }
    }

    /// Moves along the edge until the slope has increased by `descent` or a class reaches the
    /// floor. Updates the positions and the gradient, and adds the link that ends the step.
    pub fn step(
        &mut self,
        mut descent: f64,
        floor: f64,
        breakpoints: &Breakpoints,
        basis: &mut Basis,
        gradient: &mut [f64],
    ) {
        let list = &breakpoints.list[..];
        self.compute_proportions(&basis.probabilities);
        self.list_moving_pairs();
        let mut stop = self.open_pairs(descent, floor, breakpoints, &basis.positions);
        while let Some(widest) = self.close_pairs(list, &mut basis.positions, gradient) {
            let pair = self.open[widest];
            let breakpoint = pair.low + (pair.high - pair.low) / 2;
            let (before, after) = if pair.ascends() {
                (breakpoint, breakpoint + 1)
            } else {
                (breakpoint + 1, breakpoint)
            };
            let masses = pair.masses_at(&list[breakpoint], self.moving_mass);
            let mut gain = 0.0;
            for (index, other) in self.open.iter_mut().enumerate() {
                other.trial =
                    if index == widest { before } else { other.position_at(&masses, list) };
                gain += other.gain(other.reached_position(), other.trial, list);
            }
            let gain_after = gain + pair.gain(before, after, list);
            if gain_after < descent {
                descent -= gain_after;
                self.open[widest].trial = after;
                self.open.iter_mut().for_each(|pair| pair.narrow(true));
                continue;
            }
            stop = pair.link();
            for other in &mut self.open {
                other.narrow(false);
                if gain < descent {
                    other.narrow(true);
                }
            }
        }

        if let (class, Link::Breakpoint(other)) = stop {
            // A descending pair has stopped one position past its breakpoint.
            let (a, b) = (class.min(other), class.max(other));
            if self.groups[a] < self.groups[b] {
                let position = &mut basis.positions[pair_index(a, b)];
                shift([a, b], position, *position - 1, list, gradient);
            }
        }
        basis.attach(stop.0, stop.1);
    }

    fn compute_proportions(&mut self, probabilities: &[f64]) {
        let mut masses: Masses = [0.0; 3];
        for (&group, probability) in self.groups.iter().zip(probabilities) {
            masses[group as usize] += probability;
        }
        masses[Group::Fixed as usize] = 1.0;
        for ((proportion, &group), p) in
            self.proportions.iter_mut().zip(&self.groups).zip(probabilities)
        {
            *proportion = p / masses[group as usize];
        }
        self.moving_mass = masses[Group::Falling as usize] + masses[Group::Rising as usize];
    }

    fn lowest_falling_class(&self) -> usize {
        (0..self.groups.len())
            .filter(|&class| self.groups[class] == Group::Falling)
            .min_by(|&a, &b| self.proportions[a].total_cmp(&self.proportions[b]))
            .unwrap_or_default()
    }

    /// Opens the pairs that the step may move, and returns the furthest link that can end it.
    ///
    /// That is the floor, or the first breakpoint at which one pair alone gains the whole
    /// `descent`. If the votes are consistent it is near, and most pairs have no breakpoint before
    /// it.
    fn open_pairs(
        &mut self,
        descent: f64,
        floor: f64,
        breakpoints: &Breakpoints,
        positions: &[usize],
    ) -> (usize, Link) {
        let list = &breakpoints.list[..];
        let lowest = self.lowest_falling_class();
        let min_mass = floor / self.proportions[lowest];
        let mut end = [min_mass, 1.0, self.moving_mass - min_mass];
        let (mut stop, mut opened_before_end) = ((lowest, Link::Floor), 0);
        self.open.clear();
        for &[a, b] in &self.moving_pairs {
            let index = pair_index(a, b);
            let (groups, proportions) =
                ([self.groups[a], self.groups[b]], [self.proportions[a], self.proportions[b]]);
            let Span { first, last, .. } = breakpoints.spans[index];
            let ascends = groups[0] > groups[1];
            let position = positions[index];
            let (low, high) = if ascends { (position, last) } else { (first, position) };
            let rates = [0, 1].map(|side| proportions[side] * DIRECTIONS[groups[side] as usize]);
            let mut pair =
                MovingPair { classes: [a, b], groups, proportions, rates, low, high, trial: 0 };
            let next = if ascends { position } else { position.saturating_sub(1) };
            if (low == high) | (pair.is_past(&list[next], &end) != ascends) {
                continue;
            }
            pair.trial = pair.position_at(&end, list);
            pair.narrow(false);
            if let Some(breakpoint) = pair.find_stopping_breakpoint(descent, list) {
                end = pair.masses_at(&list[breakpoint], self.moving_mass);
                (stop, opened_before_end) = (pair.link(), self.open.len());
                pair.trial = breakpoint + usize::from(!ascends);
                pair.narrow(false);
            }
            self.open.push(pair);
        }
        for pair in &mut self.open[..opened_before_end] {
            pair.trial = pair.position_at(&end, list);
            pair.narrow(false);
        }
        stop
    }

    fn list_moving_pairs(&mut self) {
        let class_count = self.groups.len();
        self.by_group.clear();
        let ends = [Group::Falling, Group::Fixed, Group::Rising].map(|group| {
            self.by_group.extend((0..class_count).filter(|&class| self.groups[class] == group));
            self.by_group.len()
        });
        self.moving_pairs.clear();
        for (start, end) in [(ends[1], ends[2]), (ends[0], ends[1])] {
            for &upper in &self.by_group[start..end] {
                let lower = &self.by_group[..start];
                self.moving_pairs
                    .extend(lower.iter().map(|&lower| [lower.min(upper), lower.max(upper)]));
            }
        }
    }

    /// Moves the pairs with no undecided breakpoint, and returns the open pair with the most.
    fn close_pairs(
        &mut self,
        list: &[Breakpoint],
        positions: &mut [usize],
        gradient: &mut [f64],
    ) -> Option<usize> {
        let (mut widest, mut max_width, mut index) = (None, 0, 0);
        while let Some(&MovingPair { classes: [a, b], low, high, .. }) = self.open.get(index) {
            if low == high {
                shift([a, b], &mut positions[pair_index(a, b)], low, list, gradient);
                self.open.swap_remove(index);
                continue;
            }
            if high - low > max_width {
                (widest, max_width) = (Some(index), high - low);
            }
            index += 1;
        }
        widest
    }
}

/// Moves a pair to a new position and updates the gradient.
pub(super) fn shift(
    classes: [usize; 2],
    position: &mut usize,
    to: usize,
    list: &[Breakpoint],
    gradient: &mut [f64],
) {
    for (side, class) in classes.into_iter().enumerate() {
        gradient[class] += list[to].prefix_sums[side] - list[*position].prefix_sums[side];
    }
    *position = to;
}
