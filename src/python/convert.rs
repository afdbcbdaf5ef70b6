//! Conversions of arguments and errors between Python and Rust.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, ToPyArray};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde::de::DeserializeOwned;

use super::schema::{PyCodedTable, PyDerivation, PySchema};
use crate::data::OwnedRows;
use crate::parallel::{Job, lock};
use crate::persist::FileError;
use crate::{Csr, Dataset, Error, Features, Progress, Runtime};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Io(error) => convert_file_error(&error).unwrap_or_else(|| error.into()),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            error => PyValueError::new_err(error.to_string()),
        }
    }
}

/// An `OSError` with its `errno` and `filename`, from which Python picks the subclass.
fn convert_file_error(error: &std::io::Error) -> Option<PyErr> {
    let FileError { path, source } = error.get_ref()?.downcast_ref()?;
    let (errno, path) = (source.raw_os_error()?, path.clone().into_os_string());
    let text = source.to_string();
    let text = text.trim_end_matches(&format!(" (os error {errno})")).to_owned();
    // On Windows the number is the system's own, from which Python derives `errno`.
    Some(PyOSError::new_err((errno, text, path, cfg!(windows).then_some(errno))))
}

/// Parameters from a dict; an error names the invalid one.
pub(super) fn parse_params<T: DeserializeOwned>(params: &Bound<PyAny>) -> PyResult<T> {
    serde_path_to_error::deserialize(&mut pythonize::Depythonizer::from_object(params)).map_err(
        |error| {
            let (path, cause) = (error.path().to_string(), error.inner().to_string());
            let cause = cause
                .replace("unknown variant", "unknown value")
                .replace("unknown field", "unknown key");
            // The parameter groups and enum variant names are internal, so errors omit them.
            let internal_keys = ["machine", "tuning", "lp", "random", "candidates", "powers"];
            let path = path
                .split('.')
                .filter(|part| !internal_keys.contains(part))
                .collect::<Vec<_>>()
                .join("'s ");
            PyValueError::new_err(format!("bad value for {path}: {cause}"))
        },
    )
}

/// A dense array, a coded table, or CSR as `(columns, indptr, indices, data)`.
pub(super) enum Rows<'py> {
    F64(PyReadonlyArray2<'py, f64>),
    F32(PyReadonlyArray2<'py, f32>),
    Coded(Bound<'py, PyCodedTable>),
    Sparse(
        usize,
        PyReadonlyArray1<'py, usize>,
        PyReadonlyArray1<'py, u32>,
        PyReadonlyArray1<'py, f64>,
    ),
}

/// A derived conversion would build an exception for each form that does not match.
impl<'py> FromPyObject<'_, 'py> for Rows<'py> {
    type Error = PyErr;

    fn extract(rows: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(if let Ok(x) = rows.cast::<PyArray2<f64>>() {
            Self::F64(x.try_readonly()?)
        } else if let Ok(table) = rows.cast::<PyCodedTable>() {
            Self::Coded(table.to_owned())
        } else if let Ok(x) = rows.cast::<PyArray2<f32>>() {
            Self::F32(x.try_readonly()?)
        } else {
            let (columns, starts, indices, values) = rows.extract()?;
            Self::Sparse(columns, starts, indices, values)
        })
    }
}

impl Rows<'_> {
    pub fn view(&self) -> PyResult<Features<'_>> {
        Ok(match self {
            Self::F64(x) => x.as_array().into(),
            Self::F32(x) => x.as_array().into(),
            Self::Coded(table) => (&table.get().0).into(),
            Self::Sparse(columns, starts, indices, values) => {
                Csr::new(*columns, starts.as_slice()?, indices.as_slice()?, values.as_slice()?)?
                    .into()
            }
        })
    }
}

/// An array, or CSR as `(data, indices, indptr)`.
pub(super) fn rows_to_python<'py>(
    py: Python<'py>,
    rows: &OwnedRows,
) -> PyResult<Bound<'py, PyAny>> {
    match rows {
        OwnedRows::Dense(dense) => Ok(dense.to_pyarray(py).into_any()),
        OwnedRows::Sparse { starts, indices, values, .. } => {
            (values.to_pyarray(py), indices.to_pyarray(py), starts.to_pyarray(py))
                .into_bound_py_any(py)
        }
    }
}

/// The fields of `probsvm._inputs.TrainingData`.
#[derive(FromPyObject)]
pub(super) struct TrainingData<'py> {
    x: Rows<'py>,
    y: PyReadonlyArray1<'py, usize>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    groups: Option<PyReadonlyArray1<'py, usize>>,
    validation: Option<(Rows<'py>, PyReadonlyArray1<'py, usize>)>,
    /// The schema that encoded `x` and the validation rows.
    schema: Option<Bound<'py, PySchema>>,
    /// What derived the columns of `x` that follow the schema's fields.
    derivation: Option<Bound<'py, PyDerivation>>,
    pub workers: Option<Py<PyAny>>,
}

impl TrainingData<'_> {
    pub fn view(&self) -> PyResult<Dataset<'_>> {
        let mut data = Dataset::new(self.x.view()?, self.y.as_slice()?);
        if let Some(weights) = &self.weights {
            data = data.weights(weights.as_slice()?);
        }
        if let Some(groups) = &self.groups {
            data = data.groups(groups.as_slice()?);
        }
        if let Some((x, y)) = &self.validation {
            data = data.validation(x.view()?, y.as_slice()?);
        }
        if let Some(schema) = &self.schema {
            data.derivation = self.derivation.as_ref().map(|derivation| &derivation.get().0);
            let derived_count = data.derivation.map_or(0, |derivation| derivation.column_count());
            data.x.check_column_count("X", schema.get().0.fields().len() + derived_count)?;
            // Python encodes both with this schema, but may pass either as a plain matrix.
            data.has_validation_schema_mismatch = false;
            data.schema = Some(&schema.get().0);
        }
        Ok(data)
    }
}

/// Threads, bytes of memory, and a function to call with `(stage, done, total)`.
#[derive(Default, FromPyObject)]
pub(super) struct Resources(Option<usize>, Option<usize>, Option<Py<PyAny>>);

impl Resources {
    /// Runs `work` without the GIL, while this thread checks for Ctrl-C and reports progress.
    pub fn run<R: Send>(
        self,
        py: Python,
        work: impl FnOnce() -> crate::Result<R> + Send,
    ) -> PyResult<R> {
        self.run_with_workers(py, None, work)
    }

    /// The same, with `workers` that run batches of solves.
    pub fn run_with_workers<R: Send>(
        self,
        py: Python,
        workers: Option<&Py<PyAny>>,
        work: impl FnOnce() -> crate::Result<R> + Send,
    ) -> PyResult<R> {
        let Self(threads, memory_limit, on_progress) = self;
        let python_error = Arc::new(Mutex::new(None));
        let observe = move |py: Python, Progress { stage, done, total }| {
            py.check_signals()?;
            on_progress
                .iter()
                .try_for_each(|report| report.call1(py, (stage, done, total)).map(drop))
        };
        let mut runtime = Runtime::new().observer({
            let python_error = python_error.clone();
            move |progress| match Python::try_attach(|py| observe(py, progress)) {
                Some(Err(error)) => {
                    *lock(&python_error) = Some(error);
                    ControlFlow::Break(())
                }
                _ => ControlFlow::Continue(()),
            }
        });
        runtime = threads.into_iter().fold(runtime, Runtime::threads);
        runtime = memory_limit.into_iter().fold(runtime, Runtime::memory_limit);
        if let Some(workers) = workers {
            let (workers, python_error) = (workers.clone_ref(py), python_error.clone());
            runtime = runtime.workers(Arc::new(move |setup, tasks, job| {
                Python::attach(|py| gather_results(workers.bind(py), setup, tasks, job)).map_err(
                    |error| {
                        lock(&python_error).get_or_insert(error);
                        Error::Cancelled
                    },
                )
            }));
        }
        let result = py.detach(|| runtime.install(work));
        let python_error = lock(&python_error).take();
        python_error.map_or_else(|| Ok(result?), Err)
    }
}

/// `workers` yields lists of results, and empty ones while it waits, so that it can be cancelled.
fn gather_results(
    workers: &Bound<PyAny>,
    setup: Vec<u8>,
    tasks: Vec<Vec<u8>>,
    job: &Job,
) -> PyResult<Vec<Vec<u8>>> {
    let mut results = Vec::new();
    for batch in workers.call1((setup, tasks))?.try_iter()? {
        results.extend(batch?.extract::<Vec<PyBackedBytes>>()?.iter().map(|bytes| bytes.to_vec()));
        job.check_cancelled()?;
    }
    Ok(results)
}
