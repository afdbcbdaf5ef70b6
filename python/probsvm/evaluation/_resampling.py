"""Split the rows into folds, and shuffle the labels for the permutation test."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from .._analysis.checks import check_count

Split = tuple[np.ndarray, np.ndarray]


def make_splitter(cv: Any, *, stratify: bool, is_grouped: bool, seed: int) -> Any:
    """Turn a number of folds into a shuffling splitter; wrap anything else as it is."""
    if isinstance(cv, str):
        raise ValueError(
            f'cv must be a number, a splitter, a list of splits or "prefit"; got {cv!r}.'
        )
    if not isinstance(cv, Real):
        return check_cv(cv)
    check_count(cv, "cv", 2)
    if is_grouped:
        splitter = StratifiedGroupKFold if stratify else GroupKFold
    else:
        splitter = StratifiedKFold if stratify else KFold
    return splitter(cv, shuffle=True, random_state=seed)


def split_rows(splitter: Any, X: Any, y: np.ndarray, groups: np.ndarray | None) -> list[Split]:
    """Return the training and held-out rows of each fold, refusing folds that would leak."""
    rows = np.arange(len(y))
    # A splitter takes the length of X, which for a dict of columns is the column count.
    X = rows if isinstance(X, Mapping) else X
    splits = [(rows[train], rows[test]) for train, test in splitter.split(X, y, groups)]
    if not splits or any(len(train) == 0 or len(test) == 0 for train, test in splits):
        raise ValueError(
            f"cv gives no folds, or an empty one, for {len(y)} rows; "
            "use fewer folds or more groups."
        )
    for train, test in splits:
        if np.isin(test, train).any():
            raise ValueError("cv puts a row in both the training and the held-out part of a fold.")
        if groups is not None and np.isin(np.unique(groups[test]), np.unique(groups[train])).any():
            raise ValueError("cv splits a group; pass a number of folds or a group splitter.")
    return splits


def permute_label_rows(
    y: np.ndarray, groups: np.ndarray | None, rng: np.random.RandomState
) -> np.ndarray:
    """Return the source row of each permuted label, preserving the group structure."""
    if groups is None:
        return rng.permutation(len(y))
    _, first, group_indices, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    by_group, source_rows = np.argsort(group_indices, kind="stable"), np.empty(len(y), dtype=int)
    # Shuffling within groups that each have one label would change nothing.
    if np.array_equal(y, y[first][group_indices]):
        sorted_groups = group_indices[by_group]
        source_groups = rng.permutation(len(first))[sorted_groups]
        group_starts = sizes.cumsum() - sizes
        offsets = group_starts[source_groups] + np.arange(len(y)) % sizes[source_groups]
        source_rows[by_group] = by_group[offsets]
    else:
        source_rows[by_group] = np.lexsort((rng.rand(len(y)), group_indices))
    return source_rows
