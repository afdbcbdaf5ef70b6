//! The coefficients of a correction, in one vector that has the score columns innermost.
//!
//! The first block is the machines': a weight on each feature, and then a constant. With an additive
//! model, its constant and each of its tables follow. A category has a coefficient for each level.
//! A number has cosines along its knots, which are quantiles, so the cosines are nearly uncorrelated.

use std::ops::Range;

use ndarray::Array2;

use crate::components::additive::{
    AdditiveModel, LookupTable, compute_power_spectrum, evaluate_cosine,
};
use crate::features::Variable;

/// The most cosines along each number of a pair.
const PAIR_FREQUENCIES: usize = 12;
/// A cosine's prior variance falls as this power of its frequency: between Brownian motion and its
/// integral.
const DECAY: f64 = 3.0;

/// The functions along one side of a table. They are 0 at the neutral node.
struct Side {
    nodes: usize,
    /// Functions × nodes; none for the indicators of the first nodes.
    cosines: Option<Array2<f64>>,
    /// Each function's prior variance, up to a factor.
    spectrum: Vec<f64>,
}

impl Side {
    fn new(variable: Option<&Variable>, max_frequency_count: usize) -> Self {
        let (nodes, used) = variable.map_or((1, 1), |v| (v.table_len(), v.neutral_index()));
        if variable.is_none_or(Variable::has_levels) {
            return Self { nodes, cosines: None, spectrum: vec![1.0; used] };
        }
        let frequencies = max_frequency_count.min(used - 1);
        let cosine = |(f, node): (usize, usize)| match node < used {
            true => evaluate_cosine(f + 1, node as f64 / (used - 1) as f64),
            false => 0.0,
        };
        Self {
            nodes,
            cosines: Some(Array2::from_shape_fn((frequencies, nodes), cosine)),
            spectrum: compute_power_spectrum(frequencies, DECAY),
        }
    }

    /// Calls `visit` with the function, the node and the value of each entry that is not 0.
    fn entries(&self, mut visit: impl FnMut(usize, usize, f64)) {
        match &self.cosines {
            Some(cosines) => cosines.indexed_iter().for_each(|((f, node), &v)| visit(f, node, v)),
            None => (0..self.spectrum.len()).for_each(|level| visit(level, level, 1.0)),
        }
    }

    /// Turns the middle axis of outer × functions × `inner` values into nodes.
    fn expand(&self, values: &[f64], inner: usize) -> Vec<f64> {
        let blocks = values.chunks_exact(self.spectrum.len() * inner);
        let mut out = vec![0.0; blocks.len() * self.nodes * inner];
        for (from, to) in blocks.zip(out.chunks_exact_mut(self.nodes * inner)) {
            self.entries(|f, node, v| add(&mut to[node * inner..][..inner], v, &from[f * inner..]));
        }
        out
    }

    /// The transpose, with the functions' values squared if that `is_squared`.
    fn project(&self, values: &[f64], inner: usize, is_squared: bool) -> Vec<f64> {
        let (blocks, size) = (values.chunks_exact(self.nodes * inner), self.spectrum.len() * inner);
        let mut out = vec![0.0; blocks.len() * size];
        for (from, to) in blocks.zip(out.chunks_exact_mut(size)) {
            self.entries(|f, node, v| {
                let factor = if is_squared { v * v } else { v };
                add(&mut to[f * inner..][..inner], factor, &from[node * inner..]);
            });
        }
        out
    }
}

#[inline(always)]
pub(super) fn add(sums: &mut [f64], factor: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

pub(super) struct Space {
    pub columns: usize,
    /// Where each block lies in the vector.
    pub blocks: Vec<Range<usize>>,
    sides: Vec<[Side; 2]>,
}

impl Space {
    /// The block of the additive model's constant, and that of its first table.
    pub const CONSTANT: usize = 1;
    pub const TABLES: usize = 2;

    pub fn new(features: usize, additive: Option<&AdditiveModel>, columns: usize) -> Self {
        let (mut sizes, mut sides) = (vec![features + 1], Vec::new());
        if let Some(AdditiveModel { variables, tables, .. }) = additive {
            let of_table = |table: &LookupTable| {
                let most = table.second.map_or(usize::MAX, |_| PAIR_FREQUENCIES);
                [Some(table.first), table.second]
                    .map(|at| Side::new(at.map(|at| &variables[at]), most))
            };
            sides = tables.iter().map(of_table).collect();
            sizes.push(1);
            sizes.extend(sides.iter().map(|[a, b]| a.spectrum.len() * b.spectrum.len()));
        }
        let place = |end: &mut usize, size: usize| {
            *end += size * columns;
            Some(*end - size * columns..*end)
        };
        Self { columns, blocks: sizes.into_iter().scan(0, place).collect(), sides }
    }

    pub fn len(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.end)
    }

    /// The prior variances of a table's functions, up to a factor.
    pub fn spectrum(&self, table: usize) -> Vec<f64> {
        let [first, second] = &self.sides[table];
        first.spectrum.iter().flat_map(|a| second.spectrum.iter().map(move |b| a * b)).collect()
    }

    /// The values in a table's cells, from the whole vector of `coefficients`.
    pub fn expand(&self, table: usize, coefficients: &[f64]) -> Vec<f64> {
        let [first, second] = &self.sides[table];
        let own = &coefficients[self.blocks[Self::TABLES + table].clone()];
        first.expand(&second.expand(own, self.columns), second.nodes * self.columns)
    }

    /// The transpose, from sums in a table's `cells` to its block.
    pub fn project(&self, table: usize, cells: &[f64], is_squared: bool) -> Vec<f64> {
        let [first, second] = &self.sides[table];
        let lines = first.project(cells, second.nodes * self.columns, is_squared);
        second.project(&lines, self.columns, is_squared)
    }
}
