//! One view over dense and sparse rows.

use ndarray::{Array2, ArrayBase, ArrayView1, ArrayView2, Ix2, ViewRepr};

use crate::data::table::CodedTable;
use crate::error::{Error, Result, ensure};
use crate::simd::with_simd;

/// Rows in compressed sparse row form.
#[derive(Clone, Copy, Debug)]
pub struct Csr<'a> {
    pub(crate) column_count: usize,
    pub(crate) row_offsets: &'a [usize],
    pub(crate) indices: &'a [u32],
    pub(crate) values: &'a [f64],
}

impl<'a> Csr<'a> {
    /// Row `i` has `values[starts[i]..starts[i + 1]]`, in the columns that `indices` gives in
    /// ascending order.
    pub fn new(
        columns: usize,
        starts: &'a [usize],
        indices: &'a [u32],
        values: &'a [f64],
    ) -> Result<Self> {
        let are_offsets_valid = starts.is_sorted()
            && starts.last().is_some_and(|&end| end <= indices.len() && end <= values.len());
        ensure!(
            are_offsets_valid,
            Data,
            "the sparse matrix's row starts must rise, and stay within its {} entries",
            indices.len().min(values.len())
        );
        for (row, bounds) in starts.windows(2).enumerate() {
            let indices = &indices[bounds[0]..bounds[1]];
            ensure!(
                indices.is_sorted_by(|a, b| a < b)
                    && indices.last().is_none_or(|&j| (j as usize) < columns),
                Data,
                "row {row} of the sparse matrix needs rising column indices below {columns}"
            );
        }
        Ok(Self { column_count: columns, row_offsets: starts, indices, values })
    }
}

/// The same type as `ArrayView2`. The explicit element type makes it covariant in its lifetime.
type View<'a, T> = ArrayBase<ViewRepr<&'a T>, Ix2, T>;

/// Borrowed rows of features. Arrays, views, [`Csr`] and [`CodedTable`] convert into it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Features<'a> {
    /// Double precision, in any memory layout.
    F64(View<'a, f64>),
    /// Single precision, in any memory layout.
    F32(View<'a, f32>),
    /// Sparse rows.
    Sparse(Csr<'a>),
    /// A table that a schema has encoded.
    Coded(&'a CodedTable),
}

macro_rules! convert_arrays {
    ($($variant:ident $float:ty),*) => {$(
        impl<'a> From<ArrayView2<'a, $float>> for Features<'a> {
            fn from(view: ArrayView2<'a, $float>) -> Self { Self::$variant(view) }
        }
        impl<'a> From<&'a Array2<$float>> for Features<'a> {
            fn from(array: &'a Array2<$float>) -> Self { Self::$variant(array.view()) }
        }
    )*};
}
convert_arrays!(F64 f64, F32 f32);

impl<'a> From<Csr<'a>> for Features<'a> {
    fn from(rows: Csr<'a>) -> Self {
        Self::Sparse(rows)
    }
}

impl<'a> From<&'a CodedTable> for Features<'a> {
    fn from(table: &'a CodedTable) -> Self {
        Self::Coded(table)
    }
}

impl Features<'_> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::F64(x) => x.nrows(),
            Self::F32(x) => x.nrows(),
            Self::Sparse(x) => x.row_offsets.len() - 1,
            Self::Coded(x) => x.matrix.nrows(),
        }
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        match self {
            Self::F64(x) => x.ncols(),
            Self::F32(x) => x.ncols(),
            Self::Sparse(x) => x.column_count,
            Self::Coded(x) => x.matrix.ncols(),
        }
    }

    /// Calls `visit(column, value)` for each stored entry of a row, in ascending column order.
    #[inline(always)]
    pub(crate) fn visit_row(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::F64(x) => visit_dense(x.row(row), visit),
            Self::F32(x) => visit_dense(x.row(row), visit),
            Self::Coded(x) => visit_dense(x.matrix.row(row), visit),
            Self::Sparse(x) => {
                for index in x.row_offsets[row]..x.row_offsets[row + 1] {
                    visit(x.indices[index] as usize, x.values[index]);
                }
            }
        }
    }

    pub(crate) fn copy_row(&self, row: usize, out: &mut [f64]) {
        match self {
            Self::F64(x) if let Some(values) = x.row(row).to_slice() => {
                return out[..values.len()].copy_from_slice(values);
            }
            Self::Sparse(_) => out.fill(0.0),
            _ => {}
        }
        self.visit_row(row, |j, value| out[j] = value);
    }

    pub(crate) fn check_finite(&self) -> Result<()> {
        let actual = self.find_non_finite(0..self.rows(), false);
        actual.map_or(Ok(()), |(row, column, value)| {
            Err(Self::create_non_finite_error(row, column, value))
        })
    }

    /// The row, column and value of the first infinity, or NaN unless it `allows_nan`.
    pub(crate) fn find_non_finite(
        &self,
        rows: impl IntoIterator<Item = usize>,
        allows_nan: bool,
    ) -> Option<(usize, usize, f64)> {
        let is_invalid = |value: f64| value.is_infinite() | (value.is_nan() & !allows_nan);
        let row = with_simd!(_simd => {
            for row in rows {
                // As wide as a value, so that the loop needs no packing of its vector lanes.
                let mut invalid_mask = 0u64;
                self.visit_row(row, |_, value| invalid_mask |= u64::from(is_invalid(value)));
                if invalid_mask != 0 {
                    return Some(row);
                }
            }
            None
        })?;
        let mut first = None;
        self.visit_row(row, |j, value| {
            first = first.or(is_invalid(value).then_some((row, j, value)))
        });
        first
    }

    pub(crate) fn create_non_finite_error(row: usize, column: usize, value: f64) -> Error {
        let kind = if value.is_nan() { "NaN" } else { "infinity" };
        Error::Data(format!(
            "X contains {kind} in column {column}, row {row}; impute the value or drop the row"
        ))
    }

    pub(crate) fn check_column_count(&self, name: &str, expected: usize) -> Result<()> {
        let actual = self.columns();
        ensure!(
            actual == expected,
            Data,
            "{name} has {actual} features, but {expected} are expected"
        );
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn get_value(&self, row: usize, column: usize) -> f64 {
        match self {
            Self::F64(x) => x[[row, column]],
            Self::F32(x) => x[[row, column]].into(),
            Self::Coded(x) => x.matrix[[row, column]],
            Self::Sparse(x) => {
                let range = x.row_offsets[row]..x.row_offsets[row + 1];
                let actual = x.indices[range.clone()].binary_search(&(column as u32));
                actual.map_or(0.0, |index| x.values[range.start + index])
            }
        }
    }
}

#[inline(always)]
fn visit_dense<T: Copy + Into<f64>>(row: ArrayView1<T>, mut visit: impl FnMut(usize, f64)) {
    match row.as_slice() {
        Some(values) => {
            for (j, &value) in values.iter().enumerate() {
                visit(j, value.into());
            }
        }
        None => row.iter().enumerate().for_each(|(j, &value)| visit(j, value.into())),
    }
}
