//! The classic SVMs.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, ToPyArray};
use pyo3::prelude::*;

use super::convert::{Resources, Rows, TrainingData, parse_params, rows_to_python};
use crate::data::OwnedRows;
use crate::svm::{ClassicParams, ClassicSvm};

type Matrix<'py> = Bound<'py, PyArray2<f64>>;

#[pyclass(frozen, name = "ClassicSvm", module = "probsvm._core")]
pub(super) struct PyClassicSvm(pub ClassicSvm);

#[pymethods]
impl PyClassicSvm {
    /// Only regression reads `targets`. Without a classifier, every label of `data` is 0.
    #[staticmethod]
    fn train(
        params: &Bound<PyAny>,
        data: TrainingData,
        targets: PyReadonlyArray1<f64>,
        resources: Resources,
    ) -> PyResult<Self> {
        let (py, params) = (params.py(), parse_params::<ClassicParams>(params)?);
        let (data, targets) = (data.view()?, targets.as_slice()?);
        resources.run(py, || params.fit(&data, targets)).map(Self)
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        break_ties: bool,
        resources: Resources,
    ) -> PyResult<Bound<'py, PyArray1<usize>>> {
        let x = x.view()?;
        Ok(resources.run(py, || self.0.predict_classes(x, break_ties))?.into_pyarray(py))
    }

    fn decision_function<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        by_class: bool,
        resources: Resources,
    ) -> PyResult<Matrix<'py>> {
        let x = x.view()?;
        let compute = || {
            if by_class {
                self.0.compute_class_scores(x)
            } else {
                self.0.compute_decision_values(x)
            }
        };
        Ok(resources.run(py, compute)?.into_pyarray(py))
    }

    fn predict_proba<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        resources: Resources,
    ) -> PyResult<Matrix<'py>> {
        let x = x.view()?;
        Ok(resources.run(py, || self.0.predict_proba(x))?.into_pyarray(py))
    }

    fn support<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<usize>> {
        self.0.support.to_pyarray(py)
    }

    fn support_counts(&self) -> &[usize] {
        &self.0.support_counts
    }

    /// An array, CSR as `(data, indices, indptr)`, or `None`.
    fn support_vectors<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.support_vectors.as_ref().map(|rows| rows_to_python(py, rows)).transpose()
    }

    fn is_sparse(&self) -> bool {
        matches!(self.0.support_vectors, Some(OwnedRows::Sparse { .. }))
    }

    fn dual_coef<'py>(&self, py: Python<'py>) -> Matrix<'py> {
        self.0.dual_coef.to_pyarray(py)
    }

    fn intercept<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.compute_intercepts().into_pyarray(py)
    }

    fn coef<'py>(&self, py: Python<'py>) -> Option<Matrix<'py>> {
        self.0.compute_coef().map(|coef| coef.into_pyarray(py))
    }

    fn sigmoids(&self) -> Vec<(f64, f64)> {
        self.0.sigmoids.iter().map(|sigmoid| (sigmoid.a, sigmoid.b)).collect()
    }

    fn gamma(&self) -> Option<f64> {
        self.0.gamma
    }

    fn class_weights(&self) -> &[f64] {
        &self.0.class_weights
    }

    fn reports<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, &self.0.reports)?)
    }

    fn shape(&self) -> (usize, usize) {
        (self.0.training_row_count, self.0.predictor.column_count())
    }
}
