"""Read probability and score matrices, and resolve the class of each column."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._analysis.checks import as_labels
from .._columns import is_frame
from ._arguments import as_finite_array

# Loose enough for a table that was rounded for print.
_SUM_TOLERANCE = 0.03


def as_scores(values: Any, name: str = "scores") -> np.ndarray:
    """Return a column per class; a vector scores the second of two classes."""
    scores = as_finite_array(values, name)
    if scores.ndim not in (1, 2) or scores.size == 0:
        raise ValueError(f"{name} must have shape (rows, classes); got {scores.shape}.")
    scores = scores.reshape(len(scores), -1)
    return np.column_stack([1 - scores, scores]) if scores.shape[1] == 1 else scores


def as_probabilities(values: Any) -> np.ndarray:
    """Return a column per class, each row a distribution."""
    probabilities = as_scores(values, "probabilities")
    if probabilities.min() < -1e-6 or np.abs(probabilities.sum(axis=1) - 1).max() > _SUM_TOLERANCE:
        sums = probabilities.sum(axis=1)
        raise ValueError(
            "probabilities must lie between 0 and 1 and sum to 1 in each row; got a minimum of "
            f"{probabilities.min():.3g} and sums from {sums.min():.3g} to {sums.max():.3g}."
        )
    return probabilities.clip(0, 1)


def resolve_column_classes(
    matrix: Any, column_count: int, classes: ArrayLike | None, y: np.ndarray | None = None
) -> np.ndarray:
    """Return `classes` if given, else a frame's header, the sorted labels or the indices."""
    if classes is not None:
        class_labels = as_labels(classes, "classes")
        if len(class_labels) != column_count or len(np.unique(class_labels)) != column_count:
            raise ValueError(
                f"classes must name each of the {column_count} columns once; got {classes}."
            )
        return class_labels
    header = list(matrix.columns) if is_frame(matrix) else []
    if y is None:
        return np.array(header) if len(header) == column_count else np.arange(column_count)
    present = np.unique(y).tolist()
    for candidate in (header, present):
        if len(candidate) == column_count and set(present) <= set(candidate):
            return np.array(candidate)
    raise ValueError(
        f"y has {len(present)} classes but there are {column_count} columns; "
        "pass classes=model.classes_ to name the columns."
    )


def select_probability(
    matrix: np.ndarray, classes: np.ndarray, column: int | None
) -> tuple[np.ndarray, str]:
    """Return one column, or for None each row's largest probability, and its axis label."""
    if column is None:
        return matrix.max(axis=1).clip(0, 1), "Probability of the predicted class"
    return matrix[:, column].clip(0, 1), f"Probability of {classes[column]}"
