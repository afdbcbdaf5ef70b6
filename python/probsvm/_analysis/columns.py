"""Numeric views of the columns of any table, with missing values and strings, for any model."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from .. import _core
from .._columns import extract_by_name, get_column_labels, is_column, is_frame

_SECONDS_PER_DAY = 86_400


class Column(NamedTuple):
    """`values` are numbers, days (since 1970, for dates) or `levels` indices; NaN if missing."""

    name: str
    kind: Literal["numbers", "dates", "levels"]
    values: np.ndarray
    levels: list[str]
    # Whether the source column is stored as numbers, so that any float is a valid value for it.
    is_continuous: bool = False
    # The schema that parsed the values, unless they were already numeric.
    schema: _core.Schema | None = None


class ColumnDict(dict[Any, Any]):
    """A dict of columns with the `columns` and `shape` of a data frame. Estimators take it too."""

    @property
    def columns(self) -> list[Any]:
        return list(self)

    @property
    def shape(self) -> tuple[int, int]:
        return count_rows(self), len(self)


def has_column_names(X: Any) -> bool:
    """Return whether `X`, a result of `as_table`, has the attribute `columns`."""
    return is_frame(X) or isinstance(X, ColumnDict)


def count_rows(X: Any) -> int:
    """Return the number of rows of anything that an estimator takes as `X`."""
    if isinstance(X, Mapping):
        lengths = {len(column) if is_column(column) else None for column in X.values()}
        if len(lengths) != 1 or (length := lengths.pop()) is None:
            raise ValueError(f"X must be a dict of columns of one length; got {X!r:.100}.")
        return length
    return X.shape[0] if getattr(X, "shape", ()) else len(X)


def select_rows(X: Any, row_indices: np.ndarray) -> Any:
    """Select rows of anything that an estimator takes as `X`, preserving its format."""
    if isinstance(X, Mapping):
        return {label: _safe_indexing(column, row_indices) for label, column in X.items()}
    # scikit-learn would return the rows of an Arrow record batch as a struct array.
    return X.take(row_indices) if hasattr(X, "column_names") else _safe_indexing(X, row_indices)


def select_columns(X: Any, labels: list[Any]) -> Any:
    """Select columns of a frame, an Arrow table, a dict or records, preserving the format."""
    if isinstance(X, Mapping):
        return {label: X[label] for label in labels}
    if isinstance(X, list | tuple):
        return [{label: row[label] for label in labels if label in row} for row in X]
    return X[labels] if is_frame(X) else X.select(labels)


def _extract_column(X: Any, label: Any) -> Any:
    """Return a column of an Arrow table, a dict or records as a series or a NumPy vector."""
    column = [row.get(label) for row in X] if isinstance(X, list | tuple) else X[label]
    if hasattr(column, "dtype"):
        return column
    values = column.to_pylist() if hasattr(column, "to_pylist") else column
    array = np.asarray(values)
    return array if array.dtype.kind in "biuf" else np.asarray(values, dtype=object)


def as_table(X: Any, name: str = "X") -> Any:
    """Return a data frame, a `ColumnDict`, a CSR matrix or a two-dimensional array."""
    if sparse.issparse(X):
        X = X.tocsr()
    elif not is_frame(X) and (labels := get_column_labels(X)) is not None:
        X = ColumnDict({label: _extract_column(X, label) for label in labels})
    elif not is_frame(X):
        array = np.asarray(X)
        # NumPy would turn the numbers of a list into text if any value is a string.
        X = np.asarray(X, dtype=object) if array.dtype.kind == "U" else array
    if len(X.shape) != 2 or 0 in X.shape:
        raise ValueError(f"{name} must have rows and columns; got shape {X.shape}.")
    return X


def is_numeric_matrix(X: Any) -> bool:
    """Return whether `X` is a numeric array or sparse matrix."""
    return not has_column_names(X) and X.dtype.kind in "biuf"


def get_column_names(X: Any) -> list[str]:
    """Return the names to show for the columns of a table."""
    if has_column_names(X):
        return [str(name) for name in X.columns]
    return [f"Column {index}" for index in range(X.shape[1])]


def get_column(X: Any, index: int) -> Any:
    """Return one column in the table's own form: a series or a vector."""
    if sparse.issparse(X):
        return X[:, [index]].toarray().ravel()
    if isinstance(X, ColumnDict):
        return X[X.columns[index]]
    return X.iloc[:, index] if hasattr(X, "iloc") else X[:, index]


def take_values(column: Any, row_indices: np.ndarray) -> Any:
    """Select values of a column by index, preserving its dtype and categories."""
    taken = _safe_indexing(column, row_indices)
    return taken.reset_index(drop=True) if hasattr(taken, "reset_index") else taken


def build_table_like(X: Any, columns: list[Any]) -> Any:
    """Join columns into a table in the format of `X`."""
    if has_column_names(X):
        return type(X)(dict(zip(X.columns, columns, strict=True)))
    if is_numeric_matrix(X):
        return np.column_stack(columns)
    return np.column_stack([column.astype(object) for column in columns])


def read_column(X: Any, index: int, *, keep_text: bool = False) -> Column:
    """Read numbers and dates as the estimators do, and anything else as levels.

    With `keep_text`, strings are always read as levels, never parsed.
    """
    name = str(X.columns[index]) if has_column_names(X) else f"Column {index}"
    column = get_column(X, index)
    values = np.asarray(column)
    if str(column.dtype).lower().startswith(("categor", "enum")):
        return _read_as_levels(name, values)
    if values.dtype.kind in "biuf":
        if np.isinf(values).any():
            raise ValueError(f"The column {name!r} must be finite or NaN; got infinity.")
        return Column(name, "numbers", values.astype(float), [], values.dtype.kind != "b")
    types = set(map(type, values.tolist()))
    has_text = any(issubclass(kind, str) for kind in types)
    if keep_text and has_text:
        return _read_as_levels(name, values)
    try:
        schema, matrix = _core.Schema.infer(
            *extract_by_name({name: column}, [name]), None, True, False
        )
    except ValueError:
        # Other models may accept the identifiers or ambiguous numbers that the core rejects.
        return _read_as_levels(name, values)
    kind = schema.fields()[0][1]
    if kind not in ("numbers", "dates", "durations"):
        return _read_as_levels(name, values)
    is_continuous = kind == "numbers" and not has_text and bool not in types
    column_kind: Any = "dates" if kind == "dates" else "numbers"
    return Column(
        name, column_kind, _convert_seconds_to_days(matrix, schema), [], is_continuous, schema
    )


def read_column_like(X: Any, index: int, template: Column) -> np.ndarray:
    """Return the values of a column, encoded with the levels or schema of `template`."""
    column = get_column(X, index)
    if template.kind == "levels":
        actual = _read_as_levels(template.name, np.asarray(column))
        codes_by_level = {level: code for code, level in enumerate(template.levels)}
        codes = [codes_by_level.get(level, np.nan) for level in actual.levels]
        return np.array([*codes, np.nan])[get_level_codes(actual)]
    schema = template.schema or _core.Schema.of_numbers([template.name])
    return _convert_seconds_to_days(
        schema.read(*extract_by_name({template.name: column}, [template.name])).matrix(), schema
    )


def _convert_seconds_to_days(matrix: np.ndarray, schema: _core.Schema) -> np.ndarray:
    """The core counts time in seconds, and matplotlib in days."""
    return matrix[:, 0] / (1 if schema.fields()[0][1] == "numbers" else _SECONDS_PER_DAY)


def _read_as_levels(name: str, values: np.ndarray) -> Column:
    is_present = np.array([not is_missing(value) for value in values.tolist()])
    # A missing value casts an integer column to float; level names must not change with it.
    texts = [
        str(int(value) if isinstance(value, float) and value.is_integer() else value)
        for value in values[is_present].tolist()
    ]
    codes = np.full(len(values), np.nan)
    levels, codes[is_present] = np.unique(np.array(texts, dtype=object), return_inverse=True)
    return Column(name, "levels", codes, levels.tolist())


def get_level_codes(column: Column) -> np.ndarray:
    """Return integer indices into `levels`, with `len(levels)` for a missing value."""
    return np.nan_to_num(column.values, nan=len(column.levels)).astype(int)


def is_missing(value: Any) -> bool:
    """Recognise None, NaN, NaT and NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither equal nor unequal to itself.
        return True
