//! Owned rows: copies of training rows, or crossovers of them.

use ndarray::Array2;
use rand::{Rng, SeedableRng};
use rand_xoshiro::SplitMix64;

use super::{Csr, Features};

#[derive(Clone, Debug)]
pub(crate) enum OwnedRows {
    Dense(Array2<f64>),
    Sparse { columns: usize, starts: Vec<usize>, indices: Vec<u32>, values: Vec<f64> },
}

impl OwnedRows {
    /// Copies `rows` of `x`, which stay dense or sparse.
    pub fn select_rows(x: Features, rows: &[usize]) -> Self {
        let columns = x.columns();
        if !matches!(x, Features::Sparse(_)) {
            let mut dense = Array2::zeros((rows.len(), columns));
            for (&row, mut output) in rows.iter().zip(dense.rows_mut()) {
                x.visit_row(row, |j, value| output[j] = value);
            }
            return Self::Dense(dense);
        }
        let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for &row in rows {
            x.visit_row(row, |j, value| {
                indices.push(j as u32);
                values.push(value);
            });
            starts.push(values.len());
        }
        Self::Sparse { columns, starts, indices, values }
    }

    /// Rows that take each value from one of their `parents`. The choice is a hash of the
    /// value's position, so dense and sparse input give the same rows.
    pub fn from_uniform_crossover<const N: usize>(
        x: Features,
        parents: &[[usize; N]],
        seed: u64,
    ) -> Self {
        let columns = x.columns();
        let choose_parent = |child: usize, j: usize| {
            let entry_seed = seed.wrapping_add((child * columns + j) as u64);
            (SplitMix64::seed_from_u64(entry_seed).next_u64() % N as u64) as usize
        };
        if !matches!(x, Features::Sparse(_)) {
            let entry = |(child, j): (usize, usize)| {
                x.get_value(parents[child][choose_parent(child, j)], j)
            };
            return Self::Dense(Array2::from_shape_fn((parents.len(), columns), entry));
        }
        let collect_entries = |child: usize| {
            let mut entries = Vec::new();
            for (parent_index, row) in parents[child].into_iter().enumerate() {
                x.visit_row(row, |j, value| {
                    entries.extend((choose_parent(child, j) == parent_index).then_some((j, value)))
                });
            }
            entries
        };
        let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for mut entries in (0..parents.len()).map(collect_entries) {
            entries.sort_by_key(|entry| entry.0);
            indices.extend(entries.iter().map(|entry| entry.0 as u32));
            values.extend(entries.iter().map(|entry| entry.1));
            starts.push(values.len());
        }
        Self::Sparse { columns, starts, indices, values }
    }

    /// Gives row `i` the value `values[i]` in `column`, which sparse rows must store.
    pub fn replace_column(&mut self, column: usize, values: &[f64]) {
        match self {
            Self::Dense(dense) => dense.column_mut(column).assign(&ndarray::aview1(values)),
            Self::Sparse { indices, values: stored, .. } => {
                let entries =
                    stored.iter_mut().zip(&*indices).filter(|entry| *entry.1 as usize == column);
                entries.zip(values).for_each(|((stored, _), &value)| *stored = value);
            }
        }
    }

    pub fn view(&self) -> Features<'_> {
        match self {
            Self::Dense(dense) => dense.into(),
            Self::Sparse { columns, starts, indices, values } => {
                Csr { column_count: *columns, row_offsets: starts, indices, values }.into()
            }
        }
    }
}
