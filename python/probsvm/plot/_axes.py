"""Map a column to an axis, and build query rows that vary along it."""

from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from scipy import sparse

from .._analysis.columns import (
    Column,
    build_table_like,
    get_column,
    get_level_codes,
    read_column,
    take_values,
)
from ._canvas import set_tick_labels

MISSING_LABEL = "(missing)"
MAX_LABELED_LEVELS = 30


def add_missing_level(column: Column) -> Column:
    """Give the missing values of a categorical column their own level."""
    if column.kind != "levels" or not np.isnan(column.values).any():
        return column
    return column._replace(
        values=get_level_codes(column).astype(float), levels=[*column.levels, MISSING_LABEL]
    )


def read_axis_column(X: Any, index: int) -> Column:
    """Read a column for use as an axis."""
    column = add_missing_level(read_column(X, index))
    if np.isnan(column.values).all():
        raise ValueError(f"The column {column.name!r} has only missing values; choose another.")
    return column


def get_coordinates(column: Column, seed: int) -> np.ndarray:
    """Return each row's coordinate, with jitter on levels to avoid overplotting."""
    if column.kind != "levels":
        return column.values
    return column.values + np.random.default_rng(seed).uniform(-0.3, 0.3, len(column.values))


def format_axis_title(column: Column) -> str:
    """Return the column name, with the number of missing values that are not drawn."""
    missing_count = np.count_nonzero(np.isnan(column.values))
    return f"{column.name} ({missing_count:,} missing, not shown)" if missing_count else column.name


def set_axis_ticks(axis: Any, column: Column) -> None:
    """Set level or date ticks; a numeric axis keeps its defaults."""
    if column.kind == "levels":
        ticks = range(0, len(column.levels), 1 + (len(column.levels) - 1) // MAX_LABELED_LEVELS)
        set_tick_labels(axis, ticks, [column.levels[tick] for tick in ticks])
    elif column.kind == "dates":
        axis.set_major_locator(locator := AutoDateLocator())
        axis.set_major_formatter(ConciseDateFormatter(locator))


def get_nearest_values(X: Any, index: int, column: Column, coordinates: np.ndarray) -> Any:
    """Map axis coordinates to values: unchanged if continuous, else the nearest in `X`."""
    if column.is_continuous:
        return coordinates
    rows = np.flatnonzero(~np.isnan(column.values))
    values, first = np.unique(column.values[rows], return_index=True)
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, coordinates)
    return take_values(get_column(X, index), rows[first[nearest]])


def build_query_rows(X: Any, varied: dict[int, Any], row: int | None = None) -> Any:
    """Build rows in the format of `X` that differ only in the `varied` columns.

    The other values are those of `row`, or else each column's median or mode.
    """
    row_count = len(next(iter(varied.values())))
    if sparse.issparse(X):
        return _build_sparse_query_rows(X, varied, row, row_count)

    def get_fixed_values(index: int) -> Any:
        if row is None:
            return _get_typical_values(X, index, row_count)
        return take_values(get_column(X, index), np.full(row_count, row))

    return build_table_like(
        X,
        [
            varied[column_index] if column_index in varied else get_fixed_values(column_index)
            for column_index in range(X.shape[1])
        ],
    )


def _get_typical_values(X: Any, index: int, row_count: int) -> Any:
    column = read_column(X, index)
    present = column.values[~np.isnan(column.values)]
    if present.size == 0:
        return take_values(get_column(X, index), np.zeros(row_count, dtype=int))
    is_levels = column.kind == "levels"
    typical = np.bincount(present.astype(int)).argmax() if is_levels else np.median(present)
    return get_nearest_values(X, index, column, np.full(row_count, typical))


def _build_sparse_query_rows(
    X: Any, varied: dict[int, Any], row: int | None, row_count: int
) -> Any:
    if row is None:
        # Only a column that is at least half filled can have a median other than zero.
        stored_columns = np.flatnonzero(
            2 * np.bincount(X.indices, minlength=X.shape[1]) >= X.shape[0]
        )
        fixed = np.nanmedian(X[:, stored_columns].toarray(), axis=0)
    else:
        stored_columns, fixed = X[[row]].indices, X[[row]].data
    stored = {
        column_index: np.full(row_count, value)
        for column_index, value in zip(stored_columns, fixed, strict=True)
    } | varied
    entry_indices = np.tile(np.arange(row_count), len(stored)), np.repeat(list(stored), row_count)
    values = np.concatenate(list(stored.values()))
    return sparse.csr_matrix((values, entry_indices), shape=(row_count, X.shape[1]))
