"""Reduce rows to the one or two coordinates of a scatter plot."""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .._analysis.columns import (
    Column,
    get_column_names,
    has_column_names,
    read_column,
    read_column_like,
)
from ._arguments import get_frequent_levels, resolve_column_indices
from ._axes import read_axis_column

_MAX_INDICATOR_COUNT = 20


def project_rows(
    training: Any, y: np.ndarray, query: Any, method: str, components: Any
) -> list[Column]:
    """Fit a projection on `training`, and return one or two coordinates of `query`."""
    names = get_column_names(training)
    renamed = (
        has_column_names(training) and has_column_names(query) and get_column_names(query) != names
    )
    if renamed or query.shape[1] != len(names):
        raise ValueError(
            f"X_new must have the same columns as X, in the same order; expected {names!r:.200}, "
            f"got {get_column_names(query)!r:.200}."
        )
    if method == "original":
        return [read_axis_column(query, index) for index in _resolve_components(components, names)]
    if method not in ("discriminant", "pca"):
        raise ValueError(f"projection must be 'discriminant', 'pca' or 'original'; got {method!r}.")

    columns = [read_column(training, index) for index in range(len(names))]
    values = np.hstack([_encode_column(column.values, column) for column in columns])
    if method == "pca":
        reducer, title, subsets = PCA(), "Principal component", [values]
    else:
        reducer, title = LinearDiscriminantAnalysis(), "Discriminant factor"
        subsets = [values[y == label] for label in np.unique(y)]
        if not np.ptp([subset.mean(axis=0) for subset in subsets], axis=0).any():
            raise ValueError(
                "Discriminant factors need classes whose means differ; use projection='pca'."
            )
    if not any(np.ptp(subset, axis=0).any() for subset in subsets):
        raise ValueError("The rows of each class are all the same; use projection='original'.")
    pipeline = make_pipeline(StandardScaler(), reducer).fit(values, y)
    if query is not training:
        values = np.hstack(
            [
                _encode_column(read_column_like(query, index, c), c)
                for index, c in enumerate(columns)
            ]
        )
    projected = np.asarray(pipeline.transform(values))
    variance_ratios = reducer.explained_variance_ratio_[: projected.shape[1]]
    names = [f"{title} {number} ({ratio:.0%})" for number, ratio in enumerate(variance_ratios, 1)]
    return [
        Column(names[c], "numbers", projected[:, c], [])
        for c in _resolve_components(components, names)
    ]


def _encode_column(values: np.ndarray, training: Column) -> np.ndarray:
    """One-hot encode levels; impute numbers by the median, with a missing-value indicator."""
    if training.kind == "levels":
        return (values[:, None] == get_frequent_levels(training, _MAX_INDICATOR_COUNT)).astype(
            float
        )
    present, is_missing = training.values[~np.isnan(training.values)], np.isnan(values)
    if present.size == 0:
        return np.empty((len(values), 0))
    filled = np.where(is_missing, np.median(present), values) if is_missing.any() else values
    return np.column_stack(
        [filled] if len(present) == len(training.values) else [filled, is_missing]
    )


def _resolve_components(components: Any, names: list[str]) -> list[int]:
    requested = range(min(2, len(names))) if components is None else components
    selected = resolve_column_indices(requested, names, "components")
    if len(selected) > 2:
        raise ValueError(f"components must list one or two axes; got {components!r}.")
    return selected
