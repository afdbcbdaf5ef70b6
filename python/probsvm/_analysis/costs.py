"""The cost of each pair of a true and a predicted class."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .checks import get_class_index


def as_costs(costs: Any, classes: np.ndarray) -> np.ndarray:
    """Return `costs[true][predicted]` as a matrix in the order of `classes`."""
    if hasattr(costs, "iloc"):
        costs = costs.to_dict("index")
    if isinstance(costs, Mapping):
        costs = _mapping_to_matrix(costs, classes)
    try:
        matrix = np.array(costs, dtype=float)
    except TypeError, ValueError:
        raise ValueError(
            f"costs must be a square numeric matrix or a dict of dicts; got {costs!r:.100}."
        ) from None
    if matrix.shape != (len(classes), len(classes)):
        raise ValueError(
            f"costs needs a row and a column for each of {classes.tolist()}; "
            f"got shape {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        true, predicted = classes[np.argwhere(~np.isfinite(matrix))[0]].tolist()
        raise ValueError(f"costs[{true!r}][{predicted!r}] must be given, as a finite number.")
    return matrix


def _mapping_to_matrix(costs: Mapping[Any, Any], classes: np.ndarray) -> np.ndarray:
    """The diagonal defaults to 0. Other entries have no default, and stay NaN."""
    matrix = np.where(np.eye(len(classes)), 0, np.nan).astype(object)
    for true, row in costs.items():
        if not isinstance(row, Mapping):
            raise ValueError(
                f"costs[{true!r}] must be a dict from predicted class to cost; got {row!r}."
            )
        for predicted, cost in row.items():
            matrix_index = tuple(
                get_class_index(label, classes, "costs") for label in (true, predicted)
            )
            matrix[matrix_index] = cost
    return matrix


def compute_threshold(costs: np.ndarray, positive: int) -> float | None:
    """Return the probability above which class `positive` of two has the lower expected cost."""
    negative = 1 - positive
    false_positive_cost = costs[negative, positive] - costs[negative, negative]
    false_negative_cost = costs[positive, negative] - costs[positive, positive]
    return (
        float(false_positive_cost / (false_positive_cost + false_negative_cost))
        if min(false_positive_cost, false_negative_cost) > 0
        else None
    )
