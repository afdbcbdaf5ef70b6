//! All-in-one SVMs. A single SVM is a grid of one.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArray3, PyReadonlyArray2};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pythonize::pythonize;

use super::convert::{Resources, Rows, TrainingData, parse_params};
use crate::{MulticlassSvmBuilder, SvmGrid};

#[pyclass(frozen, name = "SvmGrid", module = "probsvm._core")]
pub(super) struct PySvmGrid(pub SvmGrid);

#[pymethods]
impl PySvmGrid {
    #[staticmethod]
    #[pyo3(signature = (params, data, resources, weights=None))]
    fn train(
        params: &Bound<PyAny>,
        data: TrainingData,
        resources: Resources,
        weights: Option<PyReadonlyArray2<f64>>,
    ) -> PyResult<Self> {
        let workers = data.workers.as_ref();
        let (builder, data): (MulticlassSvmBuilder, _) = (parse_params(params)?, data.view()?);
        let weights = weights.as_ref().map(PyReadonlyArray2::as_array);
        resources.run_with_workers(params.py(), workers, || builder.train(&data, weights)).map(Self)
    }

    fn machine(&self, index: usize) -> PyResult<Self> {
        self.0
            .machine(index)
            .map(|machine| Self(machine.0))
            .ok_or_else(|| PyIndexError::new_err(index))
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        resources: Resources,
    ) -> PyResult<Bound<'py, PyArray2<usize>>> {
        let x = x.view()?;
        Ok(resources.run(py, || self.0.predict(x))?.into_pyarray(py))
    }

    fn decision_function<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        resources: Resources,
    ) -> PyResult<Bound<'py, PyArray3<f64>>> {
        let x = x.view()?;
        Ok(resources.run(py, || self.0.decision_function(x))?.into_pyarray(py))
    }

    fn weights<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.weights().to_owned().into_pyarray(py)
    }

    /// The dual coefficients of the first machine.
    fn dual_coef<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.first_dual_coef().into_pyarray(py)
    }

    /// The intercepts of the first machine.
    fn intercept<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.first_intercept().into_pyarray(py)
    }

    fn fit<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, self.0.fit())?)
    }
}
