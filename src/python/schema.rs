//! Schemas, the tables that they have encoded, and the derived columns of a fit.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray2, ToPyArray};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::columns::{extract_scalar, extract_table};
use super::convert::{Resources, Rows, TrainingData, parse_params, rows_to_python};
use crate::data::derived::Derivation;
use crate::data::table::{Cell, CodedTable, ColumnType, Field, Kind, Schema};
use crate::derivation::{self, DerivedData};
use crate::parallel::Job;
use crate::remote::{decode, encode};

#[pyclass(frozen, name = "Schema", module = "probsvm._core")]
pub(super) struct PySchema(pub Schema);

#[pyclass(frozen, name = "CodedTable", module = "probsvm._core")]
pub(super) struct PyCodedTable(pub CodedTable);

#[pyclass(frozen, name = "Derivation", module = "probsvm._core")]
pub(super) struct PyDerivation(pub Arc<Derivation>);

type Matrix<'py> = Bound<'py, PyArray2<f64>>;
type Weights<'py> = Option<numpy::PyReadonlyArray1<'py, f64>>;

#[pymethods]
impl PySchema {
    /// From what `__getnewargs__` gave, so that a fit's data can travel to workers.
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        serde_json::from_str(json).map(Self).map_err(|e| PyValueError::new_err(e.to_string()))
    }

    fn __getnewargs__(&self) -> (String,) {
        (serde_json::json!(self.0).to_string(),)
    }

    /// The schema of a training table, and its coded matrix, for a model other than a PVM.
    #[staticmethod]
    fn infer<'py>(
        py: Python<'py>,
        names: Vec<String>,
        columns: Vec<Bound<PyAny>>,
        weights: Weights,
        named: bool,
        for_svc: bool,
    ) -> PyResult<(Self, Bound<'py, PyArray2<f64>>)> {
        let table = extract_table(names, &columns)?;
        let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        let infer = || match for_svc {
            true => Schema::infer_for_svc(&table, weights),
            false => Schema::infer(&table, weights)?.without_secondaries(),
        };
        let coded = py.detach(|| infer()?.read_weighted(&table, weights))?;
        Ok((Self(coded.schema.with_names(named)), coded.matrix.into_pyarray(py)))
    }

    /// The schema of a PVM's training table, and the coded table; or only its matrix, if that
    /// holds everything. `column_types` has the declared types by name.
    #[staticmethod]
    fn infer_for_pvm<'py>(
        names: Vec<String>,
        columns: Vec<Bound<PyAny>>,
        weights: Weights,
        named: bool,
        column_types: &Bound<'py, PyAny>,
    ) -> PyResult<(Self, Bound<'py, PyAny>)> {
        let (py, mut table) = (column_types.py(), extract_table(names, &columns)?);
        for (name, column_type) in
            parse_params::<foldhash::HashMap<String, ColumnType>>(column_types)?
        {
            table = table.with_column_type(&name, column_type)?;
        }
        let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        let coded = py.detach(|| {
            Schema::infer(&table, weights)?.with_names(named).read_weighted(&table, weights)
        })?;
        let schema = Self(coded.schema.clone());
        Ok(match coded.secondaries.iter().any(Option::is_some) {
            true => (schema, PyCodedTable(coded).into_bound_py_any(py)?),
            false => (schema, coded.matrix.into_pyarray(py).into_any()),
        })
    }

    #[staticmethod]
    fn infer_for_matrix(names: Vec<String>, x: Rows, weights: Weights) -> PyResult<Self> {
        let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        Ok(Self(Schema::infer_for_matrix(names, x.view()?, weights)?))
    }

    #[staticmethod]
    fn of_numbers(names: Vec<String>) -> PyResult<Self> {
        let fields = names.into_iter().map(|name| Field::new(name, Kind::Numbers));
        Ok(Self(Schema::from_checked_fields(fields.collect())?))
    }

    fn read(&self, names: Vec<String>, columns: Vec<Bound<PyAny>>) -> PyResult<PyCodedTable> {
        Ok(PyCodedTable(self.0.read(&extract_table(names, &columns)?)?))
    }

    /// The fast path for a dict of scalars, under `keys`: each field's name, or `None` if it is not
    /// read. Returns `None` for any other dict, which `read` then handles.
    fn read_record(
        &self,
        keys: &Bound<PyList>,
        record: &Bound<PyDict>,
    ) -> PyResult<Option<PyCodedTable>> {
        let mut cells = Vec::with_capacity(keys.len());
        for (field, key) in self.0.fields().iter().zip(keys) {
            let cell = match key.is_none() {
                true => Some(Cell::Gap),
                false => {
                    record.get_item(key)?.and_then(|value| extract_scalar(&field.name, &value))
                }
            };
            let Some(cell) = cell else { return Ok(None) };
            cells.push(cell);
        }
        Ok(self.0.encode_record(cells).map(PyCodedTable))
    }

    /// As `read`, but a value that cannot be parsed is missing.
    fn read_leniently(
        &self,
        names: Vec<String>,
        columns: Vec<Bound<PyAny>>,
    ) -> PyResult<PyCodedTable> {
        Ok(PyCodedTable(self.0.encode(&extract_table(names, &columns)?, &|_| false)?))
    }

    /// Each column's name, kind and details, and whether it is left out.
    fn fields(&self) -> Vec<(&str, String, String, bool)> {
        let fields = self.0.fields().iter();
        fields.map(|f| (&*f.name, f.kind.to_string(), f.details(), f.is_ignored())).collect()
    }

    fn column_types<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(
            py,
            &Vec::from_iter(self.0.fields().iter().map(Field::column_type)),
        )?)
    }

    /// The names of the columns that have a second representation, which needs their raw values.
    fn list_secondary_names(&self) -> Vec<&str> {
        let fields = self.0.fields().iter();
        fields.filter(|field| field.secondary.is_some()).map(|field| &*field.name).collect()
    }

    fn is_named(&self) -> bool {
        self.0.is_named()
    }

    fn indicator_names(&self) -> Vec<String> {
        self.0.indicator_names()
    }
}

#[pymethods]
impl PyCodedTable {
    fn matrix<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.matrix.to_pyarray(py)
    }

    /// An array, or CSR as `(data, indices, indptr)`; and the shape.
    fn indicators<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let CodedTable { schema, matrix, .. } = &self.0;
        let rows = rows_to_python(py, &schema.encode_one_hot(matrix.into()))?;
        (rows, (matrix.nrows(), schema.one_hot_column_count())).into_bound_py_any(py)
    }
}

#[pymethods]
impl PyDerivation {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        Ok(Self(decode(bytes)?))
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((encode(&self.0)?,))
    }
}

/// A derivation, with the training and validation matrices if it adds to them.
type DerivedMatrices<'py> = (PyDerivation, Option<Matrix<'py>>, Option<Matrix<'py>>);

/// A PVM's first stage on its own, so that Dask's workers get the same matrix as the client.
#[pyfunction]
pub(super) fn derive_columns<'py>(
    py: Python<'py>,
    data: TrainingData,
    resources: Resources,
) -> PyResult<Option<DerivedMatrices<'py>>> {
    let data = data.view()?;
    let derived = resources
        .run(py, || Job::run(f64::INFINITY, |job| derivation::derive_columns(&data, job)))?;
    Ok(derived.map(|DerivedData { derivation, x, validation_x }| {
        let [x, validation_x] =
            [x, validation_x].map(|matrix| matrix.map(|matrix| matrix.into_pyarray(py)));
        (PyDerivation(derivation), x, validation_x)
    }))
}
