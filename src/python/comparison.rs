//! The comparison SVM.

use numpy::{IntoPyArray, PyArray1, PyArray3, PyReadonlyArray1, PyReadonlyArray3, ToPyArray};
use pyo3::prelude::*;

use super::convert::{Resources, Rows, parse_params};
use crate::svm::{ComparisonParams, ComparisonSvm, Comparisons};

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(frozen, name = "ComparisonSvm", module = "probsvm._core")]
pub(super) struct PyComparisonSvm(pub ComparisonSvm);

#[pymethods]
impl PyComparisonSvm {
    #[staticmethod]
    fn train(
        params: &Bound<PyAny>,
        pairs: PyReadonlyArray3<f64>,
        y: PyReadonlyArray1<i8>,
        weights: Option<PyReadonlyArray1<f64>>,
        resources: Resources,
    ) -> PyResult<Self> {
        let (py, params) = (params.py(), parse_params::<ComparisonParams>(params)?);
        let mut data = Comparisons::new(pairs.as_array(), y.as_slice()?);
        if let Some(weights) = &weights {
            data = data.weights(weights.as_slice()?);
        }
        resources.run(py, || params.fit(&data)).map(Self)
    }

    fn rank<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        resources: Resources,
    ) -> PyResult<Vector<'py, f64>> {
        let x = x.view()?;
        Ok(resources.run(py, || self.0.rank(x))?.into_pyarray(py))
    }

    fn decision_function<'py>(
        &self,
        pairs: PyReadonlyArray3<'py, f64>,
        resources: Resources,
    ) -> PyResult<Vector<'py, f64>> {
        let (py, pairs) = (pairs.py(), pairs.as_array());
        Ok(resources.run(py, || self.0.decision_function(pairs))?.into_pyarray(py))
    }

    fn predict<'py>(
        &self,
        pairs: PyReadonlyArray3<'py, f64>,
        resources: Resources,
    ) -> PyResult<Vector<'py, i8>> {
        let (py, pairs) = (pairs.py(), pairs.as_array());
        Ok(resources.run(py, || self.0.predict(pairs))?.into_pyarray(py))
    }

    fn margin(&self) -> f64 {
        self.0.margin()
    }

    fn coef<'py>(&self, py: Python<'py>) -> Option<Vector<'py, f64>> {
        self.0.coef().map(|coef| coef.into_pyarray(py))
    }

    fn scale<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        self.0.scale().into_pyarray(py)
    }

    fn support<'py>(&self, py: Python<'py>) -> Vector<'py, usize> {
        self.0.support().to_pyarray(py)
    }

    fn support_pairs<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray3<f64>> {
        self.0.support_pairs().0.to_pyarray(py)
    }

    fn support_labels<'py>(&self, py: Python<'py>) -> Vector<'py, i8> {
        self.0.support_pairs().1.to_pyarray(py)
    }

    fn gamma(&self) -> Option<f64> {
        self.0.gamma()
    }

    fn tie_weight(&self) -> f64 {
        self.0.tie_weight()
    }

    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, &self.0.report())?)
    }

    fn shape(&self) -> (usize, usize, usize) {
        (self.0.training_pair_count, 2, self.0.predictor.column_count())
    }
}
