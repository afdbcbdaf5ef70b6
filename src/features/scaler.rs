//! The transform of the numeric inputs of a kernel: standardisation `(x − centre) · factor`, a
//! [`ColumnShape`] per column, and then a whitening matrix.

use serde::{Deserialize, Serialize};

use crate::data::Features;
use crate::error::{Result, ensure};
use crate::simd::{ln, map_in_place, with_simd};

/// Rows are stored sparsely if they have more columns than this and a density below 10%.
const MIN_SPARSE_COLUMNS: usize = 64;
/// Values with a smaller relative difference are treated as equal.
pub(super) const ROUNDING_TOLERANCE: f64 = 16.0 * f64::EPSILON;

/// The learnt transform of one standardised column: `weight · asinh(warp · (x − pivot)) / warp`.
///
/// It is linear near the pivot and logarithmic far from it. With `warp = 0` it is linear
/// everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnShape {
    /// The column's weight in distances (its inverse ARD length scale).
    pub weight: f64,
    /// The asinh scale; larger values compress the tails more.
    pub warp: f64,
    /// The centre of the linear region.
    pub pivot: f64,
    /// `|x − pivot|` is clipped to this value.
    pub limit: Option<f64>,
}

impl ColumnShape {
    /// For a column that is not in the RBF term.
    pub(crate) const UNUSED: Self = Self { weight: 0.0, warp: 0.0, pivot: 0.0, limit: None };

    pub(crate) fn apply(&self, x: f64) -> f64 {
        let offset = self.compute_clipped_offset(x);
        self.scale_output(offset, asinh_abs(self.warp * offset))
    }

    #[inline(always)]
    fn compute_clipped_offset(&self, x: f64) -> f64 {
        let (limit, offset) = (self.limit.unwrap_or(f64::INFINITY), x - self.pivot);
        let offset = if offset < limit { offset } else { limit };
        if offset > -limit { offset } else { -limit }
    }

    #[inline(always)]
    fn scale_output(&self, offset: f64, asinh: f64) -> f64 {
        match self.warp == 0.0 {
            true => self.weight * offset,
            false => (self.weight / self.warp * asinh).copysign(offset),
        }
    }
}

/// `asinh |x|`, with `|x|` clipped so that `x²` cannot overflow.
#[inline(always)]
fn asinh_abs(x: f64) -> f64 {
    let magnitude = x.abs().min(1e150);
    ln(magnitude + (magnitude * magnitude + 1.0).sqrt())
}

/// `out = row · matrix`, for a row-major square matrix. Each sum is accumulated in index order.
#[inline(always)]
fn multiply_row(row: &[f64], matrix: &[f64], out: &mut [f64]) {
    /// Accumulates `N` outputs in registers. The last block may overlap the previous one.
    #[inline(always)]
    fn multiply_in_blocks<const N: usize>(row: &[f64], matrix: &[f64], out: &mut [f64]) {
        for start in (0..row.len()).step_by(N).map(|start| start.min(row.len() - N)) {
            let mut sums = [0.0; N];
            for (p, value) in row.iter().enumerate() {
                let entries = &matrix[p * row.len() + start..][..N];
                sums.iter_mut().zip(entries).for_each(|(sum, entry)| *sum += value * entry);
            }
            out[start..][..N].copy_from_slice(&sums);
        }
    }
    match row.len() {
        16.. => multiply_in_blocks::<16>(row, matrix, out),
        8.. => multiply_in_blocks::<8>(row, matrix, out),
        4.. => multiply_in_blocks::<4>(row, matrix, out),
        _ => multiply_in_blocks::<1>(row, matrix, out),
    }
}

/// Each column's weighted mean and population standard deviation, and the count and weighted
/// proportion of its non-zero values.
pub(crate) struct Moments {
    pub mean: Vec<f64>,
    pub standard_deviation: Vec<f64>,
    nonzero_counts: Vec<usize>,
    pub nonzero_proportions: Vec<f64>,
}

impl Moments {
    pub fn new(x: Features, rows: &[usize], weights: &[f64]) -> Result<Self> {
        let column_count = x.columns();
        let total: f64 = weights.iter().sum();
        let [mut mean, mut first, mut range, mut squares, mut nonzero_proportions] =
            [(); 5].map(|()| vec![0.0f64; column_count]);
        let mut nonzero_counts = vec![0; column_count];
        // `range` is the maximum distance from the first value. It is exactly 0 in a constant
        // column, and dividing by it prevents overflow and underflow of the squares.
        x.copy_row(rows[0], &mut first);
        with_simd!(_simd => for (&row, weight) in rows.iter().zip(weights) {
            let relative_weight = weight / total;
            let (mean, nonzero_counts, range) = (&mut mean[..], &mut nonzero_counts[..], &mut range[..]);
            let first = &first[..];
            x.visit_row(row, #[inline(always)] |j, value| {
                mean[j] += relative_weight * value;
                nonzero_counts[j] += usize::from(value != 0.0);
                let distance = (value - first[j]).abs();
                range[j] = if distance > range[j] { distance } else { range[j] };
            });
        });
        let mut inverse_range = vec![0.0; column_count];
        for j in 0..column_count {
            if nonzero_counts[j] < rows.len() {
                range[j] = range[j].max(first[j].abs());
            }
            ensure!(
                range[j] < 1e300,
                Data,
                "the values in column {j} are too large: their range must be below 1e300; got {:e}",
                range[j]
            );
            if range[j].is_normal() && range[j] > ROUNDING_TOLERANCE * first[j].abs() {
                inverse_range[j] = 1.0 / range[j]
            } else {
                mean[j] = first[j]
            }
        }
        with_simd!(_simd => for (&row, weight) in rows.iter().zip(weights) {
            let relative_weight = weight / total;
            let (squares, nonzero_proportions, mean, inverse_range) = (&mut squares[..], &mut nonzero_proportions[..], &mean[..], &inverse_range[..]);
            x.visit_row(row, #[inline(always)] |j, value| {
                let relative_weight = if value == 0.0 { 0.0 } else { relative_weight };
                squares[j] += relative_weight * ((value - mean[j]) * inverse_range[j]).powi(2);
                nonzero_proportions[j] += relative_weight;
            });
        });
        let standard_deviation = (0..column_count).map(|j| {
            let zero_proportion = if nonzero_counts[j] < rows.len() {
                (1.0 - nonzero_proportions[j]).max(0.0)
            } else {
                0.0
            };
            (squares[j] + zero_proportion * (mean[j] * inverse_range[j]).powi(2)).sqrt() * range[j]
        });
        Ok(Self {
            standard_deviation: standard_deviation.collect(),
            mean,
            nonzero_counts,
            nonzero_proportions,
        })
    }
}

/// Implicit centring of sparse rows, by a correction to their dot products.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SparseCentring {
    /// The columns with a density above 50%, in ascending order. They are centred explicitly,
    /// because the correction would suffer cancellation for a mean far from 0.
    pub full: Vec<u32>,
    /// The scaled mean μ of the other columns; 0 for the columns in `full`.
    pub shift: Vec<f64>,
    /// `μ·μ / 2`.
    pub half_norm: f64,
}

impl SparseCentring {
    pub fn new(scaler: &Scaler, full: Vec<u32>) -> Self {
        let mut shift: Vec<f64> =
            scaler.centre.iter().zip(&scaler.factor).map(|(c, f)| c * f).collect();
        full.iter().for_each(|&j| shift[j as usize] = 0.0);
        Self { half_norm: shift.iter().map(|s| s * s).sum::<f64>() / 2.0, full, shift }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scaler {
    pub centre: Vec<f64>,
    pub factor: Vec<f64>,
    /// Empty, or one per column. Always empty for sparse rows.
    pub shapes: Vec<ColumnShape>,
    /// Empty, or the whitening matrix that multiplies the transformed row. Always empty for sparse
    /// rows.
    pub mixing: Vec<f64>,
    /// Depends on the density of the values and not on the input format, so dense and sparse input
    /// give the same model.
    pub sparse: Option<SparseCentring>,
}

impl Scaler {
    pub fn identity(column_count: usize) -> Self {
        Self {
            centre: vec![0.0; column_count],
            factor: vec![1.0; column_count],
            shapes: Vec::new(),
            mixing: Vec::new(),
            sparse: None,
        }
    }

    /// Centres if `centre` or `scale` is set, and standardises if `scale` is. A constant column has
    /// the factor 1.
    pub fn fit(
        x: Features,
        rows: &[usize],
        weights: &[f64],
        centre: bool,
        scale: bool,
    ) -> Result<Self> {
        let Moments { mean, standard_deviation, nonzero_counts, .. } =
            Moments::new(x, rows, weights)?;
        let column_count = x.columns();
        let mut scaler = Self::identity(column_count);
        if scale {
            scaler.factor = standard_deviation
                .iter()
                .map(|d| if d.is_normal() { 1.0 / d } else { 1.0 })
                .collect();
        }
        if centre || scale {
            scaler.centre = mean;
        }
        if column_count > MIN_SPARSE_COLUMNS
            && nonzero_counts.iter().sum::<usize>() < rows.len() * column_count / 10
        {
            let full = (0..column_count)
                .filter(|&j| 2 * nonzero_counts[j] > rows.len())
                .map(|j| j as u32)
                .collect();
            scaler.sparse = Some(SparseCentring::new(&scaler, full));
        }
        Ok(scaler)
    }

    /// Replaces each column's factor by `factor(column, old)`.
    pub fn map_factors(mut self, factor: impl Fn(usize, f64) -> f64) -> Self {
        self.factor.iter_mut().enumerate().for_each(|(j, old)| *old = factor(j, *old));
        self.sparse = self.sparse.take().map(|centring| SparseCentring::new(&self, centring.full));
        self
    }

    /// A dense scaler with the centres and factors of `columns`.
    pub fn select_columns(&self, columns: &[usize]) -> Self {
        let gather = |values: &[f64]| columns.iter().map(|&j| values[j]).collect();
        Self { centre: gather(&self.centre), factor: gather(&self.factor), ..Self::identity(0) }
    }

    pub fn column_count(&self) -> usize {
        self.centre.len()
    }

    /// Transforms a dense row in place; a missing value maps to the centre. `scratch` has the
    /// length of `row`.
    #[inline(always)]
    pub fn apply(&self, row: &mut [f64], scratch: &mut [f64]) {
        for ((value, centre), factor) in row.iter_mut().zip(&self.centre).zip(&self.factor) {
            *value = if value.is_nan() { 0.0 } else { (*value - centre) * factor };
        }
        if !self.shapes.is_empty() {
            // `ColumnShape::apply` in three passes, so that the logarithm is vectorised.
            for ((value, warped), shape) in row.iter_mut().zip(&mut *scratch).zip(&self.shapes) {
                *value = shape.compute_clipped_offset(*value);
                *warped = shape.warp * *value;
            }
            map_in_place(scratch, asinh_abs);
            for ((value, &asinh), shape) in row.iter_mut().zip(&*scratch).zip(&self.shapes) {
                *value = shape.scale_output(*value, asinh);
            }
        }
        if !self.mixing.is_empty() {
            multiply_row(row, &self.mixing, scratch);
            row.copy_from_slice(scratch);
        }
    }

    /// Calls `emit(column, value)` for the scaled entries of a sparse row, in ascending column
    /// order.
    pub fn apply_sparse(
        &self,
        centring: &SparseCentring,
        x: Features,
        row: usize,
        mut emit: impl FnMut(usize, f64),
    ) {
        let centred = |j: usize, value: f64| (value - self.centre[j]) * self.factor[j];
        let mut full = centring.full.iter().map(|&j| j as usize).peekable();
        x.visit_row(row, |j, value| {
            let value = if value.is_nan() { self.centre[j] } else { value };
            while let Some(skipped) = full.next_if(|&next| next < j) {
                emit(skipped, centred(skipped, 0.0));
            }
            if full.next_if_eq(&j).is_some() {
                emit(j, centred(j, value));
            } else if value != 0.0 {
                emit(j, value * self.factor[j]);
            }
        });
        full.for_each(|j| emit(j, centred(j, 0.0)));
    }
}
