//! The free functions.

use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;
use serde::Deserialize;

use super::convert::{Resources, Rows, parse_params};
use crate::{GammaRule, Kernel};

#[derive(Deserialize)]
struct KernelParams {
    kernel: Kernel,
    gamma: f64,
    degree: u32,
    coef0: f64,
}

#[pyfunction]
pub(super) fn kernel_matrix<'py>(
    x: Rows,
    z: Rows,
    params: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let KernelParams { kernel, gamma, degree, coef0 } = parse_params(params)?;
    let (py, x, z) = (params.py(), x.view()?, z.view()?);
    Ok(Resources::default()
        .run(py, || crate::kernel_matrix(x, z, kernel, gamma, degree, coef0))?
        .into_pyarray(py))
}

#[derive(Deserialize)]
struct GammaParams {
    method: GammaRule,
}

#[pyfunction]
pub(super) fn estimate_gamma(x: Rows, params: &Bound<PyAny>) -> PyResult<f64> {
    let (x, GammaParams { method }) = (x.view()?, parse_params(params)?);
    Resources::default().run(params.py(), || crate::estimate_gamma(x, method))
}

#[pyfunction]
pub(super) fn probabilities_from_votes<'py>(
    votes: PyReadonlyArray2<usize>,
    grid: PyReadonlyArray2<f64>,
    options: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (py, votes, grid, options) =
        (options.py(), votes.as_array(), grid.as_array(), parse_params(options)?);
    Ok(Resources::default()
        .run(py, || crate::probabilities_from_votes(votes, grid, options))?
        .into_pyarray(py))
}

/// The eigenvalues of a small symmetric matrix. NumPy's BLAS threads would busy-wait during the fit.
#[pyfunction]
pub(super) fn eigenvalues(matrix: PyReadonlyArray2<f64>) -> Vec<f64> {
    let matrix = matrix.as_array();
    let size = matrix.nrows().min(matrix.ncols());
    let square = faer::Mat::from_fn(size, size, |i, j| matrix[[i, j]]);
    crate::linalg::symmetric_eigen(square.as_ref()).map(|eigen| eigen.0).unwrap_or_default()
}

#[pyfunction]
pub(super) fn check_size(row_count: usize, column_count: usize) -> PyResult<()> {
    Ok(crate::Dataset::check_size(row_count, column_count)?)
}
