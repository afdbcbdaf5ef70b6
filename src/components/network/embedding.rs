//! The network's input: each variable is looked up in its own table of short vectors.

use std::ops::Range;

use crate::data::Features;
use crate::features::{KnotPosition, Variable};

/// The lengths that an embedding vector may have.
pub(crate) const EMBEDDING_WIDTHS: [usize; 4] = [1, 2, 4, 8];

/// Runs `$body` with `$width` as the constant `$constant`, so that its loops are unrolled.
macro_rules! with_width {
    ($width:expr, $constant:ident => $body:expr) => {
        with_width!(@arms $width, $constant, $body, 1 2 4 8)
    };
    (@arms $width:expr, $constant:ident, $body:expr, $($value:literal)*) => {
        match $width {
            $($value => {
                const $constant: usize = $value;
                $body
            })*
            _ => unreachable!("a width is one of EMBEDDING_WIDTHS"),
        }
    };
}

/// A variable, with the location of its table and of its inputs.
#[derive(Clone, Debug)]
pub(crate) struct EmbeddedVariable {
    pub variable: Variable,
    /// In a member's `tables`, by node and component.
    pub table: Range<usize>,
    pub inputs: Range<usize>,
}

/// The layout of the tables and of the input vector, which all members share.
#[derive(Clone, Debug)]
pub(crate) struct Embedding {
    pub variables: Vec<EmbeddedVariable>,
}

impl Embedding {
    /// Each variable comes with one of [`EMBEDDING_WIDTHS`].
    pub fn new(variables: impl IntoIterator<Item = (Variable, usize)>) -> Self {
        let (mut table, mut inputs) = (0..0, 0..0);
        let append = |(variable, width): (Variable, usize)| {
            table = table.end..table.end + width * variable.table_len();
            inputs = inputs.end..inputs.end + width;
            EmbeddedVariable { variable, table: table.clone(), inputs: inputs.clone() }
        };
        Self { variables: variables.into_iter().map(append).collect() }
    }

    pub fn input_count(&self) -> usize {
        self.variables.last().map_or(0, |last| last.inputs.end)
    }

    pub fn entry_count(&self) -> usize {
        self.variables.last().map_or(0, |last| last.table.end)
    }

    /// The knot positions of `rows`, by row and variable.
    pub fn locate_rows(&self, x: Features, rows: &[usize]) -> Vec<KnotPosition> {
        let mut positions = Vec::with_capacity(rows.len() * self.variables.len());
        for &row in rows {
            let variables = self.variables.iter().map(|embedded| &embedded.variable);
            positions.extend(variables.map(|v| v.locate(x.get_value(row, v.column))));
        }
        positions
    }

    /// Interpolates `tables` at `positions`, and writes `inputs` by row.
    pub fn look_up(&self, tables: &[f32], positions: &[KnotPosition], inputs: &mut [f32]) {
        let (variable_count, input_count) = (self.variables.len(), self.input_count());
        for (index, embedded) in self.variables.iter().enumerate() {
            let rows =
                positions.chunks_exact(variable_count).zip(inputs.chunks_exact_mut(input_count));
            with_width!(embedded.inputs.len(), WIDTH => {
                let table = tables[embedded.table.clone()].as_chunks::<WIDTH>().0;
                for (positions, inputs) in rows {
                    let KnotPosition { node, fraction } = positions[index];
                    let (low, high) = (table[node as usize], table[node as usize + 1]);
                    let values: [f32; WIDTH] =
                        std::array::from_fn(|j| low[j] + fraction * (high[j] - low[j]));
                    inputs[embedded.inputs.start..][..WIDTH].copy_from_slice(&values);
                }
            });
        }
    }

    /// The transpose of [`Self::look_up`]: adds the gradient in the `inputs` to that in the `tables`.
    pub fn scatter_gradient(&self, inputs: &[f32], positions: &[KnotPosition], tables: &mut [f32]) {
        let (variable_count, input_count) = (self.variables.len(), self.input_count());
        for (index, embedded) in self.variables.iter().enumerate() {
            let rows = positions.chunks_exact(variable_count).zip(inputs.chunks_exact(input_count));
            with_width!(embedded.inputs.len(), WIDTH => {
                let table = tables[embedded.table.clone()].as_chunks_mut::<WIDTH>().0;
                for (positions, inputs) in rows {
                    let KnotPosition { node, fraction } = positions[index];
                    let gradient = inputs[embedded.inputs.start..].as_chunks::<WIDTH>().0[0];
                    for (node, weight) in [(node, 1.0 - fraction), (node + 1, fraction)] {
                        let entry = &mut table[node as usize];
                        *entry = std::array::from_fn(|j| entry[j] + weight * gradient[j]);
                    }
                }
            });
        }
    }
}
