//! Columns that come through Arrow's C interface: polars' own, and pyarrow's inside pandas.

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::data::table::{Cell, Column, Quantity};

/// None for a type that must be read as Python objects.
pub(super) fn extract_column(source: &Bound<PyAny>) -> PyResult<Option<Column>> {
    let capsule = source.call_method0(intern!(source.py(), "__arrow_c_stream__"))?;
    let stream = capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: by Arrow's PyCapsule interface, a capsule of this name holds a stream that its
    // consumer may move out. This is the only way to read text without an object for each value.
    let Ok(reader) = (unsafe { ArrayStreamReader::from_raw(stream.as_ptr().cast()) }) else {
        return Ok(None);
    };
    let chunks = reader.collect::<Result<Vec<_>, ArrowError>>();
    Ok(convert_chunks(&chunks.map_err(|cause| PyValueError::new_err(cause.to_string()))?))
}

fn convert_chunks(chunks: &[ArrayRef]) -> Option<Column> {
    macro_rules! iterate_values {
        ($type:ty) => {
            chunks.iter().flat_map(|chunk| chunk.as_primitive::<$type>())
        };
    }
    macro_rules! convert_integers {
        ($type:ty) => {
            Column::from_integers(iterate_values!($type).map(|value| value.map(i128::from)))
        };
    }
    macro_rules! convert_ticks {
        ($quantity:expr, $zone:expr, $unit:expr, $s:ty, $ms:ty, $us:ty, $ns:ty) => {
            match $unit {
                TimeUnit::Second => Column::from_ticks($quantity, iterate_values!($s), 1, $zone)?,
                TimeUnit::Millisecond => {
                    Column::from_ticks($quantity, iterate_values!($ms), 1_000, $zone)?
                }
                TimeUnit::Microsecond => {
                    Column::from_ticks($quantity, iterate_values!($us), 1_000_000, $zone)?
                }
                TimeUnit::Nanosecond => {
                    Column::from_ticks($quantity, iterate_values!($ns), 1_000_000_000, $zone)?
                }
            }
        };
    }
    Some(match chunks.first()?.data_type() {
        DataType::Float64 => convert_numbers(chunks, iterate_values!(Float64Type)),
        DataType::Float32 => convert_numbers(chunks, iterate_values!(Float32Type)),
        DataType::Boolean => {
            convert_numbers(chunks, chunks.iter().flat_map(|chunk| chunk.as_boolean()))
        }
        DataType::Int8 => convert_numbers(chunks, iterate_values!(Int8Type)),
        DataType::Int16 => convert_numbers(chunks, iterate_values!(Int16Type)),
        DataType::Int32 => convert_numbers(chunks, iterate_values!(Int32Type)),
        DataType::UInt8 => convert_numbers(chunks, iterate_values!(UInt8Type)),
        DataType::UInt16 => convert_numbers(chunks, iterate_values!(UInt16Type)),
        DataType::UInt32 => convert_numbers(chunks, iterate_values!(UInt32Type)),
        DataType::Int64 => convert_integers!(Int64Type),
        DataType::UInt64 => convert_integers!(UInt64Type),
        DataType::Utf8 => Column::of_texts(chunks.iter().flat_map(|c| c.as_string::<i32>())),
        DataType::LargeUtf8 => Column::of_texts(chunks.iter().flat_map(|c| c.as_string::<i64>())),
        DataType::Utf8View => Column::of_texts(chunks.iter().flat_map(|c| c.as_string_view())),
        DataType::Date32 => {
            let seconds =
                iterate_values!(Date32Type).map(|days| days.map(|days| i64::from(days) * 86_400));
            Column::from_ticks(Quantity::Date, seconds, 1, None)?
        }
        DataType::Timestamp(unit, zone) => convert_ticks!(
            Quantity::Date,
            zone.as_deref(),
            unit,
            TimestampSecondType,
            TimestampMillisecondType,
            TimestampMicrosecondType,
            TimestampNanosecondType
        ),
        DataType::Duration(unit) => convert_ticks!(
            Quantity::Duration,
            None,
            unit,
            DurationSecondType,
            DurationMillisecondType,
            DurationMicrosecondType,
            DurationNanosecondType
        ),
        DataType::Dictionary(..) => convert_dictionary(chunks)?,
        _ => return None,
    })
}

fn convert_numbers<T: Into<f64>>(
    chunks: &[ArrayRef],
    items: impl Iterator<Item = Option<T>>,
) -> Column {
    let mut values = Vec::with_capacity(chunks.iter().map(|chunk| chunk.len()).sum());
    items.for_each(|item| values.push(item.map_or(f64::NAN, Into::into)));
    Column::from_numbers(values)
}

/// Each chunk has its own levels, which are numbered consecutively.
fn convert_dictionary(chunks: &[ArrayRef]) -> Option<Column> {
    let (mut indices, mut offsets, mut chunk_levels) = (Vec::new(), Vec::new(), Vec::new());
    let mut level_count = 0;
    for chunk in chunks {
        let (dictionary, start) = (chunk.as_any_dictionary(), indices.len());
        if dictionary.values().is_empty() {
            indices.resize(start + chunk.len(), usize::MAX);
            continue;
        }
        indices.extend(dictionary.normalized_keys().into_iter().map(|key| level_count + key));
        for (row, is_valid) in chunk.nulls().into_iter().flatten().enumerate() {
            if !is_valid {
                indices[start + row] = usize::MAX;
            }
        }
        offsets.push(level_count);
        chunk_levels.push(dictionary.values());
        level_count += dictionary.values().len();
    }
    let get_level = |index: usize| {
        let chunk = offsets.partition_point(|&offset| offset <= index) - 1;
        get_cell(chunk_levels[chunk], index - offsets[chunk]).ok_or(())
    };
    Column::from_level_indices(indices.into_iter(), level_count, get_level).ok()
}

fn get_cell(array: &ArrayRef, index: usize) -> Option<Cell> {
    Some(match array.data_type() {
        _ if array.is_null(index) => Cell::Gap,
        DataType::Utf8 => array.as_string::<i32>().value(index).into(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(index).into(),
        DataType::Utf8View => array.as_string_view().value(index).into(),
        _ => {
            let column = convert_chunks(&[array.slice(index, 1)])?;
            let dictionary = column.to_dictionary();
            dictionary.values[dictionary.codes[0] as usize].clone()
        }
    })
}
