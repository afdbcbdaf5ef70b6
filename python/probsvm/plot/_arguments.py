"""Validate and resolve the arguments that select rows, columns and levels."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._analysis.columns import Column


def resolve_column_indices(requested: Any, names: Sequence[str], parameter_name: str) -> list[int]:
    """Resolve one or more columns, given by index or by name."""
    indices = []
    for column in [requested] if np.isscalar(requested) else requested:
        if isinstance(column, str) and column in names:
            indices.append(names.index(column))
        elif isinstance(column, Integral) and 0 <= int(column) < len(names):
            indices.append(int(column))
        else:
            raise ValueError(
                f"{parameter_name} contains {column!r}, which is neither the name of a column "
                f"nor an index from 0 to {len(names) - 1}."
            )
    if not indices or len(set(indices)) < len(indices):
        raise ValueError(f"{parameter_name} must list distinct columns; got {requested!r}.")
    return indices


def get_frequent_levels(column: Column, max_count: int) -> np.ndarray:
    """Return the indices of the most frequent levels, excluding those that occur once."""
    counts = np.bincount(column.values[~np.isnan(column.values)].astype(int))
    most_frequent = np.argsort(-counts, kind="stable")[:max_count]
    return np.sort(most_frequent[counts[most_frequent] > 1])


def as_finite_array(values: Any, name: str) -> np.ndarray:
    """Convert to floats, with none missing or infinite."""
    try:
        numbers = np.asarray(values, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be numeric; got {values!r:.100}.") from None
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be finite; got NaN or infinite values.")
    return numbers


def resolve_row_indices(rows: Any, row_count: int) -> np.ndarray:
    """Resolve indices, a slice or a mask; None means every row."""
    if rows is None:
        return np.arange(row_count)
    index = rows if isinstance(rows, slice) else np.asarray(rows).tolist()
    try:
        selected = np.arange(row_count)[index].ravel()
    except IndexError as error:
        raise ValueError(f"rows must be indices, a slice or a mask: {error}.") from None
    if selected.size == 0:
        raise ValueError(f"rows must select at least one row; got {rows!r}, which selects no row.")
    return selected
