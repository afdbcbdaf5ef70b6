"""Converts the `X` that users pass into the rows that a model takes, by the model's schema."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from . import _columns, _core
from ._inputs import Floats, to_core_rows

COLUMN_TYPES = ("numeric", "categorical", "datetime", "duration", "text", "ignore")
_IS_LENIENT = ContextVar("is_lenient", default=False)


@contextmanager
def read_unparsable_as_missing() -> Iterator[None]:
    """For rows of the training table that a fold or a sample left out, which `fit` would accept."""
    token = _IS_LENIENT.set(True)
    try:
        yield
    finally:
        _IS_LENIENT.reset(token)


class Reader:
    """A schema, with the properties that every prediction needs cached."""

    def __init__(self, schema: _core.Schema) -> None:
        fields = schema.fields()
        self.schema, self.is_named = schema, schema.is_named()
        self.names = [name for name, *_ in fields]
        secondary_names = schema.list_secondary_names()
        self.used_names = {name for name, *_, is_ignored in fields if not is_ignored}
        self.used_names.update(secondary_names)
        self._record_keys = [name if name in self.used_names else None for name in self.names]
        # If every column is numeric, a numeric matrix needs no encoding.
        self.is_numeric = not secondary_names and all(kind == "numbers" for _, kind, _, _ in fields)

    @classmethod
    def create_numeric(cls, column_count: int) -> Reader:
        return cls(_core.Schema.of_numbers(create_default_names(column_count)))

    def read_record(self, record: dict[Any, Any]) -> _core.CodedTable | None:
        """Return the coded row of a valid dict of scalars, and None for any other dict."""
        return self.schema.read_record(self._record_keys, record) if self.is_named else None

    def read_by_name(self, X: Any, labels: list[Any]) -> Any:
        """Return a coded table, or a matrix if `X` and the schema are both all numeric."""
        is_same_order = self.is_numeric and labels == self.names
        if is_same_order and (matrix := _columns.as_numeric_matrix(X)) is not None:
            return matrix
        if self.is_numeric and hasattr(X, "sparse"):
            label_by_name = {str(label): label for label in labels}
            if len(label_by_name) == len(labels) and label_by_name.keys() >= self.used_names:
                reordered = X[[label_by_name[name] for name in self.names]]
                if (matrix := _columns.as_numeric_matrix(reordered)) is not None:
                    return matrix
        return self._read(*_columns.extract_by_name(X, labels, self.used_names))

    def read_by_position(self, X: Any, estimator_name: str) -> _core.CodedTable:
        """`X` is a two-dimensional array or a data frame."""
        if X.shape[1] != len(self.names):
            raise ValueError(
                f"X has {X.shape[1]} features, but {estimator_name} is expecting {len(self.names)} "
                f"features as input; pass the raw columns of the fit: {self.names!s:.500}"
            )
        if (labels := _columns.get_column_labels(X)) is None:
            return self._read(*_columns.extract_by_position(X, self.names))
        return self._read(self.names, _columns.extract_by_name(X, labels).sources)

    def _read(self, names: list[str], sources: list[Any]) -> _core.CodedTable:
        read = self.schema.read_leniently if _IS_LENIENT.get() else self.schema.read
        return read(names, sources)


def create_default_names(column_count: int) -> list[str]:
    return [f"x{index}" for index in range(column_count)]


def infer_schema(X: Any, weights: Floats | None, *, for_svc: bool) -> tuple[Reader, Any] | None:
    """Return the reader and the encoded matrix of a training table; None for a numeric array."""
    if (labels := _columns.get_column_labels(X)) is not None:
        if (matrix := _columns.as_numeric_matrix(X)) is not None:
            names = list(map(str, labels))
            if for_svc:
                return Reader(_core.Schema.of_numbers(names)), matrix
            schema = _core.Schema.infer_for_matrix(names, to_core_rows(matrix), weights)
            return Reader(schema), matrix
        columns = _columns.extract_by_name(X, labels)
    elif (rows := _columns.as_non_numeric_array(X)) is not None:
        columns = _columns.extract_by_position(rows, create_default_names(rows.shape[1]))
    else:
        return None
    schema, matrix = _core.Schema.infer(*columns, weights, labels is not None, for_svc)
    return Reader(schema), matrix


def infer_pvm_schema(
    X: Any, weights: Floats | None, column_types: Any
) -> tuple[Reader, Any] | None:
    """`infer_schema` for a PVM, whose rows are a coded table if any column has two forms."""
    if (text := _columns.as_single_text_column(X)) is not None:
        X = {X.name: X} if isinstance(getattr(X, "name", None), str) and X.name else text
    labels, rows = _columns.get_column_labels(X), _columns.as_non_numeric_array(X)
    if not column_types and rows is None:
        matrix = _columns.as_numeric_matrix(X)
        if labels is None:
            return None
        if matrix is not None and not _has_inexact_integers(matrix):
            names = list(map(str, labels))
            return Reader(
                _core.Schema.infer_for_matrix(names, to_core_rows(matrix), weights)
            ), matrix
    if labels is None:
        if rows is None:
            rows = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        names = create_default_names(rows.shape[1])
        types = _resolve_column_types(column_types, names)
        sources = _columns.extract_by_position(rows, names).sources
    else:
        names, types = list(map(str, labels)), _resolve_column_types(column_types, labels)
        used_names = {name for name in names if types.get(name) != "ignore"}
        used_sources = iter(_columns.extract_by_name(X, labels, used_names, for_fit=True).sources)
        sources = [next(used_sources) if name in used_names else [None] for name in names]
    sources = [
        [None] if types.get(n) == "ignore" else s for n, s in zip(names, sources, strict=True)
    ]
    schema, table = _core.Schema.infer_for_pvm(names, sources, weights, labels is not None, types)
    return Reader(schema), table


def _has_inexact_integers(matrix: Any) -> bool:
    """Whether the conversion to float64 may have merged distinct integers."""
    if sparse.issparse(matrix):
        return False
    return bool(max(np.fmax.reduce(matrix, axis=None), -np.fmin.reduce(matrix, axis=None)) >= 2**53)


def _resolve_column_types(column_types: Any, labels: list[Any]) -> dict[str, str]:
    """Return the declared types by name. A key is a label, or else an index."""
    if not isinstance(column_types, Mapping | None):
        raise ValueError(
            "column_types must be a dict from column names or indices to types; got "
            f"{column_types!r:.80}"
        )
    types: dict[str, str] = {}
    names = set(map(str, labels))
    for key, column_type in (column_types or {}).items():
        if not isinstance(column_type, str) or column_type not in COLUMN_TYPES:
            raise ValueError(
                f"column_types[{key!r}] must be one of {COLUMN_TYPES}; got {column_type!r}"
            )
        if str(key) in names:
            name = str(key)
        elif isinstance(key, Integral) and -len(labels) <= int(key) < len(labels):
            name = str(labels[int(key)])
        else:
            raise ValueError(
                f"column_types has the key {key!r}, which is neither the name nor the index of "
                f"one of the {len(labels)} columns of X: {labels!s:.300}"
            )
        if types.setdefault(name, column_type) != column_type:
            raise ValueError(
                f"column_types declares the column {name!r} as both {types[name]!r} and "
                f"{column_type!r}"
            )
    return types


def encode_one_hot(table: _core.CodedTable) -> Any:
    """Return an array, or a CSR array where a dense one would be large and mostly zeros."""
    rows, shape = table.indicators()
    return sparse.csr_array(rows, shape) if isinstance(rows, tuple) else rows
