//! The public functions that compute a kernel matrix or γ on unscaled rows.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};

use super::{Basis, GammaRule, Kernel, KernelFunction, Points};
use crate::data::Features;
use crate::error::{Error, Result, check_positive, ensure};
use crate::features::Scaler;
use crate::parallel::{self, Job};
use crate::simd::{Buffer, STRIP, allocate_zeros, dot, pad_length, sum_pairs, with_simd};

/// The size of one block of the result. A matrix product packs its operands once per batch, so a
/// tall matrix with many columns uses batches of twice this height.
const BATCH_ROWS: usize = 64;
const TILE_COLUMNS: usize = 512;
/// Centring only limits cancellation, so the mean of at most this many rows suffices.
const MAX_CENTRING_ROWS: usize = 128;
/// The minimum column count at which a general matrix product, and copying the lower triangle of a
/// symmetric result, are faster.
const MIN_MATMUL_COLUMNS: usize = 64;
/// A squared distance below this fraction of the sum of the squared norms has lost precision to
/// cancellation, and is recomputed directly.
const CANCELLATION_THRESHOLD: f64 = 1e-2;

/// Validates `x`. Returns its row indices, unit weights, and a scaler that centres if `centre` is
/// set.
fn prepare_unweighted_rows(x: Features, centre: bool) -> Result<(Vec<usize>, Vec<f64>, Scaler)> {
    ensure!(
        x.rows() > 0 && x.columns() > 0,
        Data,
        "the kernel requires at least one row and one column; got shape ({}, {})",
        x.rows(),
        x.columns()
    );
    x.check_finite()?;
    let centring_rows: Vec<usize> =
        (0..x.rows()).step_by(x.rows().div_ceil(MAX_CENTRING_ROWS)).collect();
    let scaler = Scaler::fit(x, &centring_rows, &vec![1.0; centring_rows.len()], centre, false)?;
    Ok(((0..x.rows()).collect(), vec![1.0; x.rows()], scaler))
}

/// The RBF parameter γ that `rule` gives for the unscaled rows of `x`.
pub fn estimate_gamma<'a>(x: impl Into<Features<'a>>, rule: GammaRule) -> Result<f64> {
    let x = x.into();
    Job::run(x.rows().pow(2) as f64 * (x.columns() + 100) as f64, |_| {
        let (rows, weights, scaler) = prepare_unweighted_rows(x, true)?;
        rule.compute_gamma(x, &scaler, &rows, &weights, false)
    })
}

/// The representation of `z`.
enum RightOperand {
    Basis(Basis<f64>),
    /// The points themselves, for a matrix product. `norms` are squared, and empty unless the
    /// kernel is a function of the distance.
    Matmul {
        norms: Vec<f64>,
    },
}

/// The kernel between each row of `x` and each row of `z`, which are not scaled.
pub fn kernel_matrix<'a, 'b>(
    x: impl Into<Features<'a>>,
    z: impl Into<Features<'b>>,
    kernel: Kernel,
    gamma: f64,
    degree: u32,
    coef0: f64,
) -> Result<Array2<f64>> {
    let (x, z) = (x.into(), z.into());
    ensure!(
        !kernel.is_precomputed(),
        Parameter,
        "kernel must be \"rbf\", \"linear\", \"poly\" or \"sigmoid\"; got \"precomputed\", which has no formula"
    );
    let kernel = KernelFunction::new(kernel, check_positive("gamma", gamma)?, degree, coef0)?;
    z.check_column_count("Y", x.columns())?;
    let (height, width) = (x.rows(), z.rows());
    let is_symmetric = x.columns() >= MIN_MATMUL_COLUMNS && is_same_view(x, z);
    Job::run(height as f64 * width as f64 * (2 * x.columns() + 30) as f64, |job| {
        job.require_memory(height.saturating_mul(width).saturating_mul(8), "the kernel matrix")?;
        if !is_symmetric {
            x.check_finite()?;
        }
        let (z_rows, _, scaler) = prepare_unweighted_rows(z, kernel.uses_distance())?;
        let map = scaler.into();
        let z = Points::<f64>::from_map(&map, z, &z_rows);
        let right_operand = match z.is_sparse() || z.column_count < MIN_MATMUL_COLUMNS {
            true => RightOperand::Basis(Basis::new(&kernel, &z, &z.indices().collect::<Vec<_>>())),
            false if kernel.uses_distance() => {
                RightOperand::Matmul { norms: compute_squared_norms(&z) }
            }
            false => RightOperand::Matmul { norms: Vec::new() },
        };
        let is_tall =
            matches!(right_operand, RightOperand::Matmul { .. }) && height >= 8 * BATCH_ROWS;
        let batch_rows = if is_tall { 2 * BATCH_ROWS } else { BATCH_ROWS };
        let mut values = allocate_zeros::<f64>(height * width);
        parallel::try_for_each(
            values.chunks_mut(batch_rows * width).enumerate(),
            |(batch, out)| {
                job.check_cancelled()?;
                let rows: Vec<usize> = (batch * batch_rows..).take(out.len() / width).collect();
                let end = if is_symmetric { rows[0] + rows.len() } else { width };
                let mapped = (!is_symmetric).then(|| Points::from_map(&map, x, &rows));
                let (points, rows): (_, Vec<u32>) = match &mapped {
                    Some(points) => (points, points.indices().collect()),
                    None => (&z, rows.iter().map(|&row| row as u32).collect()),
                };
                let (mut scratch, mut is_finite) = (Buffer::default(), true);
                for start in (0..end).step_by(TILE_COLUMNS) {
                    let len = TILE_COLUMNS.min(end - start);
                    let (span, tile) =
                        (start..start + len, scratch.scratch(rows.len() * pad_length(len)));
                    match &right_operand {
                        RightOperand::Basis(basis) => {
                            let mut tile: Vec<_> = tile.chunks_mut(pad_length(len)).collect();
                            basis.evaluate(
                                &kernel,
                                points,
                                &rows,
                                start..start + pad_length(len),
                                &mut tile,
                            );
                        }
                        RightOperand::Matmul { norms } => {
                            compute_dot_products((points, &rows), &z, span.clone(), tile);
                            apply_kernel_to_dots(&kernel, (points, &rows), (&z, norms), span, tile);
                        }
                    }
                    for (out, tile) in out.chunks_mut(width).zip(tile.chunks(pad_length(len))) {
                        out[start..start + len].copy_from_slice(&tile[..len]);
                        is_finite = tile[..len]
                            .iter()
                            .fold(is_finite, |all, value| all & value.is_finite());
                    }
                }
                if is_finite { Ok(()) } else { Err(Error::Overflow) }
            },
        )?;
        let mut values = Array2::from_shape_vec((height, width), values)
            .expect("values has height × width entries");
        if is_symmetric {
            copy_lower_to_upper(values.view_mut());
        }
        Ok(values)
    })
}

/// Whether both are views of the same dense rows.
fn is_same_view(x: Features, z: Features) -> bool {
    fn has_same_layout<T>(x: ArrayView2<T>, z: ArrayView2<T>) -> bool {
        (x.as_ptr(), x.shape(), x.strides()) == (z.as_ptr(), z.shape(), z.strides())
    }
    match (x, z) {
        (Features::F64(x), Features::F64(z)) => has_same_layout(x, z),
        (Features::F32(x), Features::F32(z)) => has_same_layout(x, z),
        _ => false,
    }
}

fn compute_squared_norms(points: &Points<f64>) -> Vec<f64> {
    let mut norms = vec![0.0; points.len()];
    with_simd!(_simd => for (row, norm) in norms.iter_mut().enumerate() {
        *norm = dot(points.row(row), points.row(row));
    });
    norms
}

/// Writes the dot products of adjacent `rows` of `x` with the rows `span` of `z`, in padded rows.
fn compute_dot_products(
    (x, rows): (&Points<f64>, &[u32]),
    z: &Points<f64>,
    span: Range<usize>,
    out: &mut [f64],
) {
    let (first, len) = (rows[0] as usize, span.len());
    let x = MatRef::from_column_major_slice(
        x.rows(first..first + rows.len()),
        x.column_count,
        rows.len(),
    );
    let z = MatRef::from_row_major_slice(z.rows(span), len, z.column_count);
    let out = MatMut::from_column_major_slice_mut(out, pad_length(len), rows.len());
    matmul(out.subrows_mut(0, len), Accum::Replace, z, x, 1.0, Par::Seq);
}

/// Replaces the dot products in `tile` by the values of `kernel`.
fn apply_kernel_to_dots(
    kernel: &KernelFunction,
    (x, rows): (&Points<f64>, &[u32]),
    (z, norms): (&Points<f64>, &[f64]),
    span: Range<usize>,
    tile: &mut [f64],
) {
    with_simd!(simd => for (values, &row) in tile.chunks_mut(pad_length(span.len())).zip(rows) {
        if kernel.uses_distance() {
            let row = x.row(row as usize);
            let squared_norm = dot(row, row);
            for (value, other) in values.iter_mut().zip(&norms[span.clone()]) {
                let distance = squared_norm + other - 2.0 * *value;
                *value = if distance > CANCELLATION_THRESHOLD * (squared_norm + other) { distance } else { f64::NAN };
            }
            for (value, other) in values.iter_mut().zip(span.clone()) {
                if !value.is_finite() {
                    *value = sum_pairs(row, z.row(other), |a, b| (a - b) * (a - b));
                }
            }
        }
        values[span.len()..].fill(0.0);
        kernel.apply(simd, values);
    });
}

/// Copies the lower triangle of a square matrix to the upper one, in blocks that fit the cache.
fn copy_lower_to_upper(matrix: ArrayViewMut2<f64>) {
    let half = matrix.nrows() / 2;
    if half == 0 {
        return;
    }
    let (top, bottom) = matrix.split_at(Axis(0), half);
    let ((first, mut upper), (lower, last)) =
        (top.split_at(Axis(1), half), bottom.split_at(Axis(1), half));
    let bands =
        upper.axis_chunks_iter_mut(Axis(0), STRIP).zip(lower.axis_chunks_iter(Axis(1), STRIP));
    parallel::for_each(bands, |(mut to, from)| {
        for (to, from) in to
            .axis_chunks_iter_mut(Axis(1), BATCH_ROWS)
            .zip(from.axis_chunks_iter(Axis(0), BATCH_ROWS))
        {
            from.t().assign_to(to);
        }
    });
    copy_lower_to_upper(first);
    copy_lower_to_upper(last);
}
