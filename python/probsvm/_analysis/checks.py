"""Validation of labels, counts and weights, shared by the report and the plots."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def as_labels(values: ArrayLike, name: str, row_count: int | None = None) -> np.ndarray:
    """Return a vector of sortable labels without missing values, of length `row_count` if given."""
    labels = np.asarray(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or labels.size == 0:
        raise ValueError(f"{name} must be a non-empty vector of labels; got shape {labels.shape}.")
    if row_count is not None and len(labels) != row_count:
        raise ValueError(f"{name} has {len(labels)} labels for {row_count} rows.")
    try:
        distinct = np.unique(labels)
        is_complete = all(label is not None and label == label for label in distinct)
    except TypeError:
        is_complete = False
    if not is_complete:
        raise ValueError(
            f"{name} must have no missing values and must not mix strings with numbers; "
            f"got {labels.tolist()!r:.100}."
        )
    # scikit-learn rejects numeric labels in an object array.
    if labels.dtype == object and not isinstance(distinct[0], str):
        return np.array(labels.tolist())
    return labels


def get_class_indices(labels: ArrayLike, classes: np.ndarray, name: str) -> np.ndarray:
    """Return the index of each label in `classes`, which need not be sorted."""
    indices = {label: index for index, label in enumerate(classes.tolist())}
    try:
        return np.array([indices[label] for label in np.asarray(labels).tolist()], dtype=int)
    except KeyError as error:
        message = f"{name} contains {error}, which is not among the classes {classes.tolist()}."
        raise ValueError(message) from None


def get_class_index(label: Any, classes: np.ndarray, name: str) -> int:
    """Return the index in `classes` of `label`, the value of the parameter `name`."""
    if np.ndim(label) != 0:
        raise ValueError(f"{name} must be one class; got {label!r}.")
    return int(get_class_indices([label], classes, name)[0])


def resolve_target_class(label: Any, classes: np.ndarray, name: str) -> int | None:
    """Return the index of `label`; by default 1 for two classes, and None for more."""
    if label is None:
        return 1 if len(classes) == 2 else None
    return get_class_index(label, classes, name)


def check_count(value: Any, name: str, minimum: int) -> None:
    """Raise unless `value` is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")


def as_weights(values: ArrayLike | None, row_count: int) -> np.ndarray:
    """Return a finite, non-negative weight for each row; 1 if none are given."""
    if values is None:
        return np.ones(row_count)
    try:
        weights = np.asarray(values, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"sample_weight must be numeric; got {values!r:.100}.") from None
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has shape {weights.shape} for {row_count} rows.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError(
            "sample_weight must be finite and not negative, and not all zero; "
            f"got values from {weights.min()} to {weights.max()}."
        )
    return weights


def encode_group_indices(groups: ArrayLike | None, row_count: int) -> np.ndarray:
    """Return each row's group index from 0. Without `groups`, each row is its own group."""
    if groups is None:
        return np.arange(row_count)
    return np.unique(as_labels(groups, "groups", row_count), return_inverse=True)[1]


def check_level(level: Any) -> None:
    """Reject a confidence level outside (0, 1)."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie strictly between 0 and 1; got {level!r}.")
