"""Converts rows, labels and groups into the arrays that the core accepts."""

import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from . import _core

Floats = NDArray[np.float64]
Indices = NDArray[np.uintp]
Rows = NDArray[np.floating] | _core.CodedTable | tuple[int, Indices, NDArray[np.uint32], Floats]
# Takes a setup and its tasks, and yields their results in order, a list at a time.
Workers = Callable[[bytes, list[bytes]], Iterator[list[bytes]]]

_MAX_EIGENVALUE_ROW_COUNT = 128
# The core finds NaN and infinity itself, and names the column.
ARRAY_CHECKS: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": False,
}


@dataclass
class TrainingData:
    x: Rows
    y: Indices
    weights: Floats | None = None
    groups: Indices | None = None
    validation: tuple[Rows, Indices] | None = None
    workers: Workers | None = None
    schema: _core.Schema | None = None
    derivation: _core.Derivation | None = None


# Set by `probsvm.distributed`: returns workers for a fit's data, or None if they lack the memory.
CLUSTER: ContextVar[Callable[[TrainingData], Workers | None] | None] = ContextVar(
    "cluster", default=None
)


def to_core_rows(X: Any) -> Rows:
    """Convert what passed `ARRAY_CHECKS`, without a copy where possible."""
    if not sparse.issparse(X):
        return np.require(X, requirements=["A", "E"])
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    indices = X.indices.view(np.uint32) if X.indices.dtype == np.int32 else X.indices
    return (
        X.shape[1],
        X.indptr.astype(np.uintp),
        np.require(indices, np.uint32, ["C", "A"]),
        np.require(X.data, np.float64, ["C", "A"]),
    )


def as_rows(X: ArrayLike) -> Rows:
    return to_core_rows(check_array(X, **ARRAY_CHECKS))


def warn_if_indefinite(kernel: Any) -> None:
    """Check a sample of the rows, since a full eigendecomposition would outlast the fit."""
    if isinstance(kernel, tuple):
        column_count, row_offsets, indices, values = kernel
        kernel = sparse.csr_array(
            (values, indices, row_offsets), (len(row_offsets) - 1, column_count)
        )
    step = -(-kernel.shape[0] // _MAX_EIGENVALUE_ROW_COUNT)
    sample = sparse.csr_array(kernel[::step, ::step]).toarray().astype(float)
    # The core rejects a matrix that is not square, finite and symmetric.
    if (
        len({*kernel.shape}) > 1
        or not np.isfinite(sample).all()
        or not np.allclose(sample, sample.T)
    ):
        return
    eigenvalues = _core.eigenvalues(sample)
    smallest, largest = min(eigenvalues, default=0), max(eigenvalues, default=0)
    if smallest < -1e-4 * abs(largest):
        warnings.warn(
            f"the kernel is not positive semi-definite (an eigenvalue is {smallest:.3g} or lower), "
            "so the fit may be poor; pass similarities, not distances, or add to the diagonal",
            stacklevel=4,
        )


def as_floats(name: str, values: ArrayLike, dimension_count: int) -> Floats:
    try:
        array = np.require(np.asarray(values, dtype=np.float64), requirements=["C", "A", "E"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if array.ndim != dimension_count:
        raise ValueError(
            f"{name} must have {dimension_count} dimensions, not the shape {array.shape}"
        )
    return array


def encode_labels(y: ArrayLike | None) -> tuple[NDArray[Any], Indices]:
    """Return the sorted classes, and each row's index into them."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if isinstance(y, str):
        raise ValueError(
            f"y must hold one label for each row; got the string {y!r:.60}. If it names a column, "
            f"pass X.drop(columns={y!r:.60}) and X[{y!r:.60}]"
        )
    # On a vector of integers, scikit-learn's checks take as long as a small fit and find nothing.
    is_integer_vector = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iub"
    if not is_integer_vector:
        _check_no_missing_labels("y", y)
    labels = y if is_integer_vector else column_or_1d(y, warn=True)
    try:
        if not is_integer_vector:
            check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if is_integer_vector and 2 * len(classes) > len(codes):
            check_classification_targets(labels)  # Warns of what may be a regression's target.
    except TypeError as error:
        raise ValueError(f"y has labels of mixed types: {error}") from None
    _check_distinct_after_trimming(classes)
    return classes, codes.astype(np.uintp)


def _check_distinct_after_trimming(classes: NDArray[Any]) -> None:
    if classes.dtype.kind not in "OSUT":
        return
    label_by_words: dict[tuple[Any, ...], Any] = {}
    for label in classes.tolist():
        if isinstance(label, str | bytes):
            other = label_by_words.setdefault(tuple(label.split()), label)
            if other != label:
                raise ValueError(
                    f"y has the labels {other!r} and {label!r}, which differ only in white space; "
                    "make them equal, for example with str.strip, or rename one"
                )


def check_index_alignment(X: Any, **vectors: Any) -> None:
    """Reject a pandas series among `vectors` whose index is a permutation of the index of `X`.

    Rows are matched by position, so such a series is misaligned unless its index is stale.
    """
    pandas = get_pandas()
    if pandas is None or not isinstance(X, pandas.DataFrame | pandas.Series):
        return
    for name, vector in vectors.items():
        if not isinstance(vector, pandas.DataFrame | pandas.Series) or len(vector) != len(X):
            continue
        expected, actual = X.index, vector.index
        if actual.equals(expected) or not (actual.isin(expected) & expected.isin(actual)).all():
            continue
        if (is_different := np.asarray(actual != expected)).any():
            row = is_different.argmax()
            raise ValueError(
                f"X and {name} have the same index labels in different orders: row {row} is "
                f"{expected.tolist()[row]!r} in X and {actual.tolist()[row]!r} in {name}; pass "
                f"{name}.loc[X.index] to match them by label, or {name}.to_numpy() by position"
            )


def _check_no_missing_labels(name: str, y: Any) -> None:
    # As objects, since NumPy would turn NaN in a list of text into the label "nan".
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None).ravel()
    if labels.dtype.kind != "O":
        is_missing = labels != labels
    elif pandas := get_pandas():
        is_missing = pandas.isna(labels)
    else:
        is_missing = (labels != labels) | np.equal(labels, None)  # type: ignore[call-overload]
    if is_missing.any():
        raise ValueError(
            f"{name} has missing labels (NaN or null), first in row {is_missing.argmax()}; drop "
            "those rows"
        )


def encode_known_labels(name: str, y: ArrayLike, classes: NDArray[Any]) -> Indices:
    _check_no_missing_labels(name, y)
    code_by_label = {label: code for code, label in enumerate(classes.tolist())}
    try:
        return np.array(
            [code_by_label[label] for label in column_or_1d(y).tolist()], dtype=np.uintp
        )
    except KeyError as error:
        raise ValueError(f"{name} has the class {error.args[0]!r}, which y lacks") from None


def encode_groups(groups: ArrayLike) -> Indices:
    code_by_group: dict[Any, int] = {}
    codes = [
        code_by_group.setdefault(group, len(code_by_group))
        for group in column_or_1d(groups).tolist()
    ]
    return np.array(codes, dtype=np.uintp)
