//! Raw columns, from the forms in which `probsvm._columns` passes them.

use std::num::NonZeroU32;

use numpy::{Element, PyArray1, PyArrayMethods, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};

use super::arrow;
use crate::data::table::{Cell, Column, Quantity, Table};

/// The ordinal of 1 January 1970 in Python's calendar.
const EPOCH_ORDINAL: i64 = 719_163;

pub(super) fn extract_table(names: Vec<String>, sources: &[Bound<PyAny>]) -> PyResult<Table> {
    names.into_iter().zip(sources).try_fold(Table::new(), |table, (name, source)| {
        let column = extract_column(&name, source)?;
        Ok(table.with(name, column))
    })
}

/// `source` is a list, a NumPy vector, an Arrow stream, `(codes, levels, ordered_levels)` for a
/// categorical, or `(ticks, ticks_per_second, is_date, zone_name)`.
fn extract_column(name: &str, source: &Bound<PyAny>) -> PyResult<Column> {
    let py = source.py();
    if let Ok(values) = source.cast::<PyList>() {
        return extract_objects(name, &values.iter().collect::<Vec<_>>());
    }
    if let Ok(parts) = source.cast::<PyTuple>() {
        return if parts.len() == 3 {
            extract_categorical(name, parts)
        } else {
            extract_times(name, parts)
        };
    }
    let (column, to_list) = if source.is_instance_of::<PyUntypedArray>() {
        (extract_numbers(source), intern!(py, "tolist"))
    } else {
        let is_polars = source.hasattr(intern!(py, "to_list"))?;
        let to_list = if is_polars { intern!(py, "to_list") } else { intern!(py, "to_pylist") };
        (arrow::extract_column(source)?, to_list)
    };
    column.map_or_else(|| extract_column(name, &source.call_method0(to_list)?), Ok)
}

/// Each element of `source` through `convert`, if it is a vector of `T`.
fn map_vector<T: Element + Copy, U>(
    source: &Bound<PyAny>,
    convert: impl Fn(T) -> U,
) -> Option<Vec<U>> {
    let array = source.cast::<PyArray1<T>>().ok()?.try_readonly().ok()?;
    Some(match array.as_slice() {
        Ok(values) => values.iter().map(|&value| convert(value)).collect(),
        Err(_) => array.as_array().iter().map(|&value| convert(value)).collect(),
    })
}

fn extract_numbers(source: &Bound<PyAny>) -> Option<Column> {
    let floats = map_vector::<f64, _>(source, f64::from).or_else(|| {
        // Larger integers are read as objects, since floats would merge distinct codes.
        let is_exact = |value: i64| value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS;
        let floats =
            map_vector(source, |value| if is_exact(value) { value as f64 } else { f64::NAN });
        floats.filter(|floats| !floats.iter().fold(false, |any, value| any | value.is_nan()))
    });
    floats.map(Column::from_numbers)
}

fn extract_times(name: &str, parts: &Bound<PyTuple>) -> PyResult<Column> {
    let (ticks, ticks_per_second, is_date, zone_name): (
        Bound<PyAny>,
        NonZeroU32,
        bool,
        Option<String>,
    ) = parts.extract()?;
    // NumPy's NaT is the minimum integer.
    let ticks = map_vector(&ticks, |tick: i64| (tick != i64::MIN).then_some(tick));
    let ticks = ticks.ok_or_else(|| PyValueError::new_err("times must be 64-bit integers"))?;
    let quantity = if is_date { Quantity::Date } else { Quantity::Duration };
    Column::from_ticks(
        quantity,
        ticks.into_iter(),
        ticks_per_second.get().into(),
        zone_name.as_deref(),
    )
    .ok_or_else(|| {
        let zone_name = zone_name.unwrap_or_default();
        PyValueError::new_err(format!(
            "column '{name}' has the unknown time zone {zone_name:?}; convert it to an IANA zone"
        ))
    })
}

fn extract_categorical(name: &str, parts: &Bound<PyTuple>) -> PyResult<Column> {
    let (codes, levels, ordered_levels): (Bound<PyAny>, Bound<PyList>, Bound<PyList>) =
        parts.extract()?;
    // pandas codes a missing value as -1, which becomes an index beyond all levels.
    let indices = map_vector(&codes, |code: i8| code as usize)
        .or_else(|| map_vector(&codes, |code: i16| code as usize))
        .or_else(|| map_vector(&codes, |code: i32| code as usize))
        .or_else(|| map_vector(&codes, |code: i64| code as usize))
        .ok_or_else(|| PyValueError::new_err("the codes of categories must be integers"))?;
    let get_level = |index| extract_cell(name, &levels.get_item(index)?);
    let column = Column::from_level_indices(indices.into_iter(), levels.len(), get_level)?;
    let ordered_levels = ordered_levels.iter().map(|level| extract_cell(name, &level));
    Ok(column.ordered(ordered_levels.collect::<PyResult<Vec<_>>>()?))
}

fn extract_objects(name: &str, values: &[Bound<PyAny>]) -> PyResult<Column> {
    let is_missing = |value: &Bound<PyAny>| {
        value.is_none() || value.cast::<PyFloat>().is_ok_and(|float| float.value().is_nan())
    };
    let texts = values.iter().map(|value| match value.cast_exact::<PyString>() {
        Ok(text) => text.to_str().ok().map(Some),
        Err(_) => is_missing(value).then_some(None),
    });
    if let Some(texts) = texts.collect::<Option<Vec<_>>>() {
        return Ok(Column::of_texts(texts.into_iter()));
    }
    Ok(values.iter().map(|value| extract_cell(name, value)).collect::<PyResult<Vec<_>>>()?.into())
}

/// The cell of `value`; `None` if it is a sequence or is invalid.
pub(super) fn extract_scalar(name: &str, value: &Bound<PyAny>) -> Option<Cell> {
    let is_builtin = value.is_none()
        || value.is_instance_of::<PyFloat>()
        || value.is_instance_of::<PyString>()
        || value.is_instance_of::<PyInt>();
    let is_scalar = is_builtin || !value.hasattr(intern!(value.py(), "__len__")).ok()?;
    is_scalar.then(|| extract_cell(name, value).ok())?
}

fn extract_cell(name: &str, value: &Bound<PyAny>) -> PyResult<Cell> {
    static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static DATE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static CONVERT_VALUE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    Ok(if value.is_none() {
        Cell::Gap
    } else if let Ok(number) = value.cast::<PyFloat>() {
        Cell::Number(number.value())
    } else if let Ok(text) = value.cast::<PyString>() {
        Cell::Text(text.to_string_lossy().into_owned())
    } else if let Ok(boolean) = value.cast::<PyBool>() {
        Cell::Bool(boolean.is_true())
    } else if value.is_instance_of::<PyInt>() {
        let small = value.extract::<i64>().map(i128::from);
        let integer = small.or_else(|_| value.extract()).map(Cell::Integer);
        integer.or_else(|_| value.str().map(|digits| Cell::Text(digits.to_string())))?
    } else if value.is_exact_instance(DECIMAL.import(py, "decimal", "Decimal")?) {
        Cell::Number(value.extract()?)
    } else if value.is_exact_instance(DATE.import(py, "datetime", "date")?) {
        let ordinal: i64 = value.call_method0(intern!(py, "toordinal"))?.extract()?;
        Cell::NaiveDate(((ordinal - EPOCH_ORDINAL) * 86_400) as f64)
    } else {
        let converted =
            CONVERT_VALUE.import(py, "probsvm._columns", "convert_value")?.call1((name, value))?;
        match converted.extract::<(f64, bool, Option<i32>)>() {
            Ok((seconds, true, Some(offset))) => Cell::ZonedDate { seconds, offset },
            Ok((seconds, true, None)) => Cell::NaiveDate(seconds),
            Ok((seconds, false, _)) => Cell::Duration(seconds),
            Err(_) => extract_cell(name, &converted)?,
        }
    })
}
