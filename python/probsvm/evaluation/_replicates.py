"""Collapse repeated measurements of one sample into one row."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._analysis.checks import as_weights
from .._analysis.columns import (
    as_table,
    build_table_like,
    get_column,
    is_numeric_matrix,
    read_column,
    take_values,
)


class Samples(NamedTuple):
    """One row for each group, in sorted order of their `names`."""

    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    names: np.ndarray


def average_groups(
    X: Any, y: np.ndarray, weights: np.ndarray | None, groups: np.ndarray
) -> Samples:
    """Take each group's weighted mean row, ignoring missing values, and its mean weight."""
    names, first, group_indices, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    group_labels = y[first]
    is_mixed = y != group_labels[group_indices]
    if mixed := groups[is_mixed].tolist():
        raise ValueError(f"Group {mixed[0]!r} has several labels, so its rows are not replicates.")
    row_weights = as_weights(weights, len(y))
    mean_weights = np.bincount(group_indices, row_weights) / sizes
    # A group without weight does not affect the scores, but is still predicted.
    row_weights = np.where(mean_weights[group_indices] > 0, row_weights, 1.0)
    row_weights /= np.bincount(group_indices, row_weights)[group_indices]
    # Unlike csr_array, csr_matrix narrows its indices to the 32 bits that LIBSVM requires.
    averaging = sparse.csr_matrix((row_weights, (group_indices, np.arange(len(y)))))

    X = as_table(X)
    if sparse.issparse(X):
        means = type(X)(_average_sparse(X, averaging))
    elif is_numeric_matrix(X):
        means = _average_dense(X, averaging)
    else:
        means = build_table_like(
            X, [_merge_column(X, index, group_indices, averaging) for index in range(X.shape[1])]
        )
    return Samples(means, group_labels, None if weights is None else mean_weights, names)


def _average_dense(values: np.ndarray, averaging: Any) -> np.ndarray:
    present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return (averaging @ np.where(present, values, 0)) / (averaging @ present)


def _average_sparse(X: Any, averaging: Any) -> Any:
    filled, missing = (sparse.csr_matrix(X, dtype=float, copy=True) for _ in range(2))
    is_nan = np.isnan(filled.data)
    filled.data[is_nan], missing.data = 0, is_nan.astype(float)
    means, missing_weights = averaging @ filled, (averaging @ missing).tocoo()
    if missing_weights.nnz:
        # Renormalise by the weight of the values that are present.
        present_weights = np.where(
            missing_weights.data < 1 - 1e-12, 1 - missing_weights.data, np.nan
        )
        missing_weights.data = np.asarray(
            means[missing_weights.row, missing_weights.col]
        ).ravel() * (1 / present_weights - 1)
        means = means + missing_weights
    return means


def _merge_column(X: Any, index: int, group_indices: np.ndarray, averaging: Any) -> Any:
    """Average a column of numbers. Any other must be constant within each group, where present."""
    column = read_column(X, index, keep_text=True)
    values, present = column.values, ~np.isnan(column.values)
    # Each group's first row with a value, if it has one.
    order = np.lexsort((~present, group_indices))
    first = order[np.unique(group_indices[order], return_index=True)[1]]
    agrees = np.array_equal(values[present], values[first][group_indices][present])
    if column.is_continuous or (column.kind == "numbers" and not agrees):
        return _average_dense(values, averaging)
    if not agrees:
        raise ValueError(f"Column {column.name!r} is not numeric and varies among replicates.")
    return take_values(get_column(X, index), first)
