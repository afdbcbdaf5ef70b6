//! The PVM.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArray3, PyReadonlyArray2};
use pyo3::prelude::*;
use pythonize::pythonize;

use super::convert::{Resources, Rows, TrainingData, parse_params};
use super::schema::PyCodedTable;
use crate::{Pvm, PvmBuilder};

#[pyclass(frozen, name = "Pvm", module = "probsvm._core")]
pub(super) struct PyPvm(pub Pvm);

type ExplanationArrays<'py> = (Bound<'py, PyArray3<f64>>, Bound<'py, PyArray2<f64>>);

type WordTuple = (usize, usize, String, Vec<f64>);

#[pymethods]
impl PyPvm {
    #[staticmethod]
    fn train(params: &Bound<PyAny>, data: TrainingData, resources: Resources) -> PyResult<Self> {
        let workers = data.workers.as_ref();
        let (builder, data): (PvmBuilder, _) = (parse_params(params)?, data.view()?);
        resources.run_with_workers(params.py(), workers, || builder.fit(&data)).map(Self)
    }

    #[pyo3(signature = (x, resources, options=None))]
    fn predict_proba<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        resources: Resources,
        options: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (x, options) = (x.view()?, options.map_or(Ok(self.0.options), parse_params)?);
        Ok(resources.run(py, || self.0.predict_proba_with(x, options))?.into_pyarray(py))
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        resources: Resources,
    ) -> PyResult<Bound<'py, PyArray1<usize>>> {
        let x = x.view()?;
        Ok(resources.run(py, || self.0.predict(x))?.into_pyarray(py))
    }

    fn predict_votes<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        resources: Resources,
    ) -> PyResult<Bound<'py, PyArray2<usize>>> {
        let x = x.view()?;
        Ok(resources.run(py, || self.0.predict_votes(x))?.into_pyarray(py))
    }

    fn priors<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(self.0.priors()?.into_pyarray(py))
    }

    fn with_priors<'py>(
        &self,
        probabilities: PyReadonlyArray2<'py, f64>,
        priors: Vec<f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let adjusted = self.0.with_priors(probabilities.as_array().to_owned(), &priors)?;
        Ok(adjusted.into_pyarray(probabilities.py()))
    }

    fn cheapest<'py>(
        &self,
        probabilities: PyReadonlyArray2<'py, f64>,
        costs: PyReadonlyArray2<f64>,
    ) -> PyResult<Bound<'py, PyArray1<usize>>> {
        let classes = self.0.cheapest(probabilities.as_array(), costs.as_array())?;
        Ok(classes.into_pyarray(probabilities.py()))
    }

    fn estimate_priors<'py>(
        &self,
        probabilities: PyReadonlyArray2<'py, f64>,
        resources: Resources,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (py, probabilities) = (probabilities.py(), probabilities.as_array());
        Ok(resources
            .run(py, || self.0.estimate_priors_from_probabilities(probabilities))?
            .into_pyarray(py))
    }

    fn predict_interval<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        resources: Resources,
        level: f64,
        priors: Option<Vec<f64>>,
    ) -> PyResult<Bound<'py, PyArray3<f64>>> {
        let x = x.view()?;
        Ok(resources
            .run(py, || match priors {
                Some(priors) => self.0.predict_interval_with_priors(x, level, &priors),
                None => self.0.predict_interval(x, level),
            })?
            .into_pyarray(py))
    }

    fn explain<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        resources: Resources,
        priors: Option<Vec<f64>>,
    ) -> PyResult<ExplanationArrays<'py>> {
        let x = x.view()?;
        let explanation = resources.run(py, || match priors {
            Some(priors) => self.0.explain_with_priors(x, &priors),
            None => self.0.explain(x),
        })?;
        Ok((explanation.values.into_pyarray(py), explanation.base_values.into_pyarray(py)))
    }

    fn check_drift<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        resources: Resources,
    ) -> PyResult<Bound<'py, PyAny>> {
        let x = x.view()?;
        Ok(pythonize(py, &resources.run(py, || self.0.check_drift(x))?)?)
    }

    /// The row, the column, the word and the values of each contribution.
    fn explain_words(&self, py: Python, table: &PyCodedTable) -> PyResult<Vec<WordTuple>> {
        let contributions = py.detach(|| self.0.explain_words(&table.0))?.into_iter();
        Ok(contributions.map(|c| (c.row, c.column, c.word, c.values.to_vec())).collect())
    }

    fn feature_importances<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(self.0.feature_importances()?.into_pyarray(py))
    }

    fn constant_loss(&self) -> Option<f64> {
        self.0.constant_loss()
    }

    fn grid<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.grid().into_pyarray(py)
    }

    fn centres(&self) -> Option<usize> {
        self.0.centres()
    }

    fn smoothing<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, self.0.smoothing())?)
    }

    fn lp_options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.options)?)
    }

    fn fit<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, self.0.fit())?)
    }
}
