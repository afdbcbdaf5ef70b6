//! A vertex of the program, represented as a forest over the classes.
//!
//! `k − 1` active constraints determine a vertex. Each either ties two classes at a breakpoint,
//! which fixes their ratio, or holds a class at the floor ε. So the root of every tree but one is
//! at the floor, and the remaining *free* tree takes the remaining probability. No matrix is
//! needed.

use super::table::{pair_count, pair_index};

/// The active constraint that determines a class's probability.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    /// The class is the root of the free tree.
    Free,
    /// The class is on the floor.
    Floor,
    /// The class is tied to this parent, at their pair's current breakpoint.
    Breakpoint(usize),
}

pub(super) struct Basis {
    pub links: Vec<Link>,
    /// The classes, parents before their children.
    pub order: Vec<usize>,
    pub in_free_tree: Vec<bool>,
    pub free_root: usize,
    pub probabilities: Vec<f64>,
    /// For each pair, the index of the first breakpoint not yet passed. A tied pair is at that
    /// breakpoint.
    pub positions: Vec<usize>,
    ordered: Vec<bool>,
}

impl Basis {
    pub fn new(class_count: usize) -> Self {
        Self {
            links: vec![Link::Floor; class_count],
            order: Vec::with_capacity(class_count),
            in_free_tree: vec![false; class_count],
            free_root: 0,
            probabilities: vec![0.0; class_count],
            positions: vec![0; pair_count(class_count)],
            ordered: vec![false; class_count],
        }
    }

    pub fn is_tied(&self, (a, b): (usize, usize)) -> bool {
        self.links[a] == Link::Breakpoint(b) || self.links[b] == Link::Breakpoint(a)
    }

    /// Makes `class` the root of its tree, dropping the old root's link, and gives it `link`.
    pub fn attach(&mut self, mut class: usize, mut link: Link) {
        while let Link::Breakpoint(parent) = std::mem::replace(&mut self.links[class], link) {
            (class, link) = (parent, Link::Breakpoint(class));
        }
    }

    /// Computes the vertex from the links. `ratio(a, b, position)` is `p_a/p_b` at a breakpoint.
    pub fn locate(&mut self, floor: f64, ratio: impl Fn(usize, usize, usize) -> f64) {
        self.order_parents_first();
        let p = &mut self.probabilities;
        let (mut free_mass, mut fixed_mass) = (0.0, 0.0);
        for &class in &self.order {
            (p[class], self.in_free_tree[class]) = match self.links[class] {
                Link::Free => {
                    self.free_root = class;
                    (1.0, true)
                }
                Link::Floor => (floor, false),
                Link::Breakpoint(parent) => {
                    let position = self.positions[pair_index(class, parent)];
                    let ratio = ratio(class.min(parent), class.max(parent), position);
                    let value = if class < parent { p[parent] * ratio } else { p[parent] / ratio };
                    (value, self.in_free_tree[parent])
                }
            };
            *(if self.in_free_tree[class] { &mut free_mass } else { &mut fixed_mass }) += p[class];
        }
        let scale = (1.0 - fixed_mass).max(floor) / free_mass;
        let mut largest = self.free_root;
        for &class in self.order.iter().filter(|&&class| self.in_free_tree[class]) {
            p[class] *= scale;
            if p[class] > p[largest] {
                largest = class;
            }
        }
        // With the largest class at the root, subtracting a subtree from the free tree cannot
        // cancel to 0.
        if largest != self.free_root {
            self.attach(largest, Link::Free);
            self.free_root = largest;
            self.order_parents_first();
        }
    }

    fn order_parents_first(&mut self) {
        self.order.clear();
        self.ordered.fill(false);
        for mut class in 0..self.links.len() {
            let path_start = self.order.len();
            while !std::mem::replace(&mut self.ordered[class], true) {
                self.order.push(class);
                if let Link::Breakpoint(parent) = self.links[class] {
                    class = parent;
                }
            }
            self.order[path_start..].reverse();
        }
    }
}
