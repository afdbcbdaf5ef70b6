"""Extracts the raw columns of data frames, records and arrays, in forms that the core accepts.

The core infers the column types. No data frame library is imported here. Columns are extracted
through each library's own API, because a narwhals series costs twice as much as a pandas one and
nine times as much as a polars one, which would dominate the latency of a one-row prediction.
"""

import datetime as dt
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from numbers import Complex, Integral, Real
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from narwhals import dependencies as libraries
from numpy.typing import NDArray
from scipy import sparse

_EPOCH = dt.datetime(1970, 1, 1)
_SECOND = dt.timedelta(seconds=1)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SCALAR_TYPES = (str, int, float, type(None))
# Up to this row count, one conversion to objects is faster than a pandas series for each column.
_MAX_OBJECT_ROW_COUNT = 16
# Listing a categorical's levels costs more than listing its values only above this level count.
_MAX_LISTED_LEVEL_COUNT = 500


class Columns(NamedTuple):
    """Each source is a list, a vector, an Arrow stream or a tuple: see `src/python/columns.rs`."""

    names: list[str]
    sources: list[Any]


def _is_instance(value: Any, library: Any, type_name: str) -> bool:
    """`library` is None if it has not been imported."""
    return library is not None and isinstance(value, getattr(library, type_name))


def _is_pandas_frame(X: Any) -> bool:
    return _is_instance(X, libraries.get_pandas(), "DataFrame")


def _is_polars_frame(X: Any) -> bool:
    return _is_instance(X, libraries.get_polars(), "DataFrame")


def is_frame(X: Any) -> bool:
    return _is_pandas_frame(X) or _is_polars_frame(X)


def get_column_labels(X: Any) -> list[Any] | None:
    """The column labels of a data frame, a dict or a list of dicts; None for any other input."""
    if is_frame(X):
        labels = X.columns
        return labels if isinstance(labels, list) else labels.tolist()
    # A sparse matrix in DOK format is a dict too.
    if isinstance(X, Mapping) and not sparse.issparse(X):
        return list(X)
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        try:
            return list(dict.fromkeys(chain.from_iterable(X)))
        except TypeError:
            raise ValueError("X mixes dicts with other rows; make every row a dict") from None
    pyarrow = libraries.get_pyarrow()
    is_arrow = _is_instance(X, pyarrow, "Table") or _is_instance(X, pyarrow, "RecordBatch")
    return X.column_names if is_arrow else None


def extract_by_name(
    X: Any, labels: list[Any], required: Collection[str] | None = None, *, for_fit: bool = False
) -> Columns:
    """Extract the `required` columns, or all. Their dtypes are kept for a fit, or if all are."""
    indices = [i for i, label in enumerate(labels) if required is None or str(label) in required]
    keys = [labels[index] for index in indices]
    if isinstance(X, Mapping):
        sources = _convert_mapping_values([X[key] for key in keys])
    elif isinstance(X, list | tuple):
        sources = [_extract_from_records(X, key) for key in keys]
    elif _is_pandas_frame(X):
        if required is not None and not for_fit and len(X) <= _MAX_OBJECT_ROW_COUNT:
            columns = X.to_numpy(dtype=object).T.tolist()
            sources = [columns[index] for index in indices]
        else:
            columns = [column for _, column in X.items()]
            sources = [_convert_pandas(columns[index].array) for index in indices]
    elif _is_polars_frame(X):
        columns = X.get_columns()
        sources = [_convert_polars(columns[index]) for index in indices]
    else:
        sources = [_convert_arrow(X.column(index)) for index in indices]
    return Columns(list(map(str, keys)), sources)


def as_non_numeric_array(X: Any) -> NDArray[Any] | None:
    """Unnamed rows as a two-dimensional array if any value is not a number, and otherwise None."""
    if isinstance(X, list | tuple):
        try:
            if np.asarray(X).dtype.kind not in "OSU":
                return None
        except ValueError:
            return None
        X = np.asarray(X, dtype=object)
    if not isinstance(X, np.ndarray) or X.ndim != 2 or X.dtype.kind not in "OSUT" or not X.size:
        return None
    if X.dtype.kind == "O":
        value_types = set(map(type, X.flat))
        # scikit-learn converts real numbers, and has its own error for dicts.
        if all(issubclass(value_type, Real) for value_type in value_types) or dict in value_types:
            return None
    return np.asarray(X)


def as_single_text_column(X: Any) -> NDArray[Any] | None:
    """A one-dimensional sequence of strings and missing values as one column; otherwise None."""
    if not is_column(X) or getattr(getattr(X, "dtype", None), "kind", "O") not in "OUT":
        return None
    values = X.to_pylist() if _is_arrow_array(X) else X
    for value in values:
        if isinstance(value, str):
            return np.fromiter(values, object, len(values))[:, None]
        if is_column(value) or isinstance(value, Mapping):
            break
    return None


def extract_by_position(rows: NDArray[Any], names: Sequence[str]) -> Columns:
    return Columns(list(names), list(rows.T))


def as_numeric_matrix(X: Any) -> Any:
    """An all-numeric data frame as one matrix, which is faster than by column; otherwise None."""
    if not is_frame(X) or 0 in X.shape:
        return None
    if _is_polars_frame(X):
        is_numeric = all(map(_has_numpy_equivalent, {*X.dtypes}))
        return X.to_numpy().astype(float, copy=False) if is_numeric else None
    dtypes = set(X.dtypes.tolist())
    if not all(dtype.kind in "biuf" for dtype in dtypes):
        return None
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return X.to_numpy(dtype=float)
    return X.sparse.to_coo().tocsr() if all(map(_is_sparse_with_zero_fill, dtypes)) else None


def _is_sparse_with_zero_fill(dtype: Any) -> bool:
    pandas = libraries.get_pandas()
    # `pd.NA == 0` has no truth value.
    is_sparse = isinstance(dtype, pandas.SparseDtype) and dtype.fill_value is not pandas.NA
    return is_sparse and bool(dtype.fill_value == 0)


def _has_numpy_equivalent(polars_type: Any) -> bool:
    return (polars_type.is_float() or polars_type.is_integer()) and "128" not in str(polars_type)


def _convert_mapping_values(values: list[Any]) -> list[Any]:
    """The values of a dict of columns, or of one record."""
    if not values or not all(map(is_column, values)):
        return [[value] for value in values]
    return list(map(_convert_sequence, values))


def _is_arrow_array(value: Any) -> bool:
    pyarrow = libraries.get_pyarrow()
    return _is_instance(value, pyarrow, "Array") or _is_instance(value, pyarrow, "ChunkedArray")


def is_column(value: Any) -> bool:
    if isinstance(value, _SCALAR_TYPES):
        return False
    is_vector = len(getattr(value, "shape", ())) == 1
    return is_vector or isinstance(value, list | tuple | range) or _is_arrow_array(value)


def _convert_sequence(column: Any) -> Any:
    if libraries.is_polars_series(column):
        return _convert_polars(column)
    if isinstance(column, np.ndarray):
        return _convert_numpy(column)
    if _is_arrow_array(column):
        return _convert_arrow(column)
    if hasattr(column, "isna"):
        return _convert_pandas(getattr(column, "array", column))
    return list(column)


def _extract_from_records(records: Sequence[Any], key: Any) -> list[Any]:
    try:
        return list(map(itemgetter(key), records))
    except LookupError, TypeError:
        row_index = next(
            index
            for index, record in enumerate(records)
            if not isinstance(record, Mapping) or key not in record
        )
        raise ValueError(
            f"row {row_index} of X lacks the column {key!r}; give it in every row, with None for "
            "a missing value"
        ) from None


def _convert_numpy(values: NDArray[Any]) -> Any:
    kind = values.dtype.kind
    if isinstance(values, np.ma.MaskedArray):
        return values.tolist()
    if kind in "mM":
        unit, step = np.datetime_data(values.dtype)
        if unit not in _TICKS_PER_SECOND or step != 1:
            unit = "s"
        ticks = values.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
        return ticks, _TICKS_PER_SECOND[unit], kind == "M", None
    if kind in "bf" or (kind in "iu" and values.itemsize < 8):
        values = values.astype(float, copy=False)
    return values if values.flags.aligned else values.copy()


def _convert_pandas(array: Any) -> Any:
    pandas, dtype = libraries.get_pandas(), array.dtype
    if type(array) is pandas.arrays.NumpyExtensionArray:
        return _convert_numpy(np.asarray(array))
    if isinstance(dtype, pandas.CategoricalDtype):
        if len(dtype.categories) > max(len(array), _MAX_LISTED_LEVEL_COUNT) and not dtype.ordered:
            return np.arange(len(array)), array.tolist(), []
        levels = dtype.categories.tolist()
        return array.codes, levels, levels if dtype.ordered else []
    if str(getattr(dtype, "storage", "")).startswith("pyarrow"):
        return _convert_arrow(array.__arrow_array__())
    if isinstance(dtype, pandas.PeriodDtype):
        return _convert_pandas(array.to_timestamp())
    if isinstance(dtype, pandas.DatetimeTZDtype):
        if (zone_name := _get_zone_name(dtype.tz)) is None:
            return array.tolist()
        return *_convert_numpy(np.asarray(array.tz_convert(None)))[:3], zone_name
    if dtype.kind in "biuf" and not isinstance(dtype, pandas.SparseDtype):
        floats = array.to_numpy(dtype=float, na_value=np.nan)
        # Larger integers may be category codes that float64 cannot distinguish.
        return array.tolist() if dtype.kind in "iu" and (abs(floats) >= 2**53).any() else floats
    return _convert_numpy(np.asarray(array))


def _get_zone_name(zone: dt.tzinfo) -> str | None:
    """The IANA name of a zoneinfo or pytz zone, or a fixed offset such as "+09:00"."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    offset = zone.utcoffset(None)
    return None if offset is None else _EPOCH.replace(tzinfo=dt.timezone(offset)).strftime("%:z")


def _convert_polars(series: Any) -> Any:
    dtype_name = type(series.dtype).__name__
    if dtype_name == "Extension" and series.dtype.ext_name().startswith("pandas."):
        return _convert_arrow(series.to_arrow())
    if dtype_name == "Enum":
        levels = series.dtype.categories.to_list()
        return series.to_physical().cast(int).fill_null(-1).to_numpy(), levels, levels
    # polars exports these types in layouts that the Arrow specification lacks.
    return series.to_list() if dtype_name in ("Object", "Null", "Int128", "UInt128") else series


def _convert_arrow(array: Any) -> Any:
    pyarrow = libraries.get_pyarrow()
    array = pyarrow.chunked_array([array]) if isinstance(array, pyarrow.Array) else array
    is_categorical = pyarrow.types.is_dictionary(array.type)
    value_type = array.type.value_type if is_categorical else array.type
    # Periods and intervals are stored as integers and structs, which only pandas can interpret.
    if not getattr(value_type, "extension_name", "").startswith("pandas."):
        # The core reads the common dictionaries, which are of unordered strings, without a copy.
        if not is_categorical or ("string" in str(value_type) and not array.type.ordered):
            return array
        array = array.unify_dictionaries().combine_chunks()
        codes, levels = array.indices.cast("int64").fill_null(-1), array.dictionary.to_pylist()
        return codes.to_numpy(), levels, levels if array.type.ordered else []
    is_ordered = is_categorical and array.type.ordered
    if is_categorical:
        chunks = [chunk.dictionary_decode() for chunk in array.chunks]
        array = pyarrow.chunked_array(chunks, value_type)
    values = pyarrow.table([array], ["values"]).to_pandas()["values"]
    if is_categorical:
        values = values.astype(libraries.get_pandas().CategoricalDtype(ordered=is_ordered))
    return _convert_pandas(values.array)


def convert_value(name: str, value: Any) -> Any:
    """For the core: convert any other value to None, a number, text, or a time.

    A time is `(seconds, is_date, utc_offset)`, where the offset is None without a time zone.
    """
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        ticks, ticks_per_second, is_date, _ = _convert_numpy(np.array([value]))
        return None if np.isnat(value) else (int(ticks[0]) / ticks_per_second, is_date, None)
    if _is_instance(value, libraries.get_pandas(), "Period"):
        value = value.start_time
    if isinstance(value, dt.datetime):
        offset = value.utcoffset()
        elapsed = value.replace(tzinfo=None) - _EPOCH - (offset or dt.timedelta())
        return elapsed.total_seconds(), True, None if offset is None else offset // _SECOND
    if isinstance(value, dt.date):
        return dt.date.fromordinal(value.toordinal())
    if isinstance(value, dt.timedelta):
        return value.total_seconds(), False, None
    if isinstance(value, np.bool_ | Integral):
        return bool(value) if isinstance(value, np.bool_) else int(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Complex | Iterable) and not isinstance(value, tuple):
        raise ValueError(
            f"column {name!r} holds a {type(value).__name__}, {value!r:.60}; convert it to numbers "
            "or text, or drop it"
        )
    return str(value)
