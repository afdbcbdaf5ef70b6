"""The confusion matrix."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.metrics import confusion_matrix

from .._analysis.checks import as_labels, as_weights, get_class_indices
from .._analysis.proportions import format_count
from ._canvas import label_axes, open_axes, set_tick_labels

# With more classes, a cell fits only one small number.
_MAX_DETAILED_CLASSES = 8


def confusion(
    y: ArrayLike,
    predictions: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    normalize: bool = False,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw counts of true against predicted labels, each shaded by its fraction of the true class.

    So a rare class shows as clearly as a common one.

    Parameters
    ----------
    y, predictions : arrays of shape (rows,)
        The true and the predicted labels.
    classes : array, optional
        Their order; by default sorted.
    normalize : bool, default=False
        Show only the fractions.
    sample_weight : array of shape (rows,), optional
        The weight of each row.
    ax : Axes, optional
        The target axes; by default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> from probsvm import plot
    >>> ax = plot.confusion(["no", "no", "yes"], ["no", "yes", "yes"])
    """
    y = as_labels(y, "y")
    predictions = as_labels(predictions, "predictions", len(y))
    if (y.dtype.kind in "biuf") != (predictions.dtype.kind in "biuf"):
        raise ValueError(
            "y and predictions must both be numbers or both be strings; "
            f"got {y.dtype} and {predictions.dtype}."
        )
    classes = np.union1d(y, predictions) if classes is None else as_labels(classes, "classes")
    indices = np.arange(len(classes))
    matrix = confusion_matrix(
        get_class_indices(y, classes, "y"),
        get_class_indices(predictions, classes, "predictions"),
        labels=indices,
        sample_weight=as_weights(sample_weight, len(y)),
    )
    proportions = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    is_detailed = len(classes) <= _MAX_DETAILED_CLASSES

    side = get_matrix_inches(len(classes))
    with open_axes(ax, side, side) as ax:
        ax.imshow(proportions, cmap="Greys", vmin=0, vmax=1.2, aspect="auto")
        for (row, column), count in np.ndenumerate(matrix):
            proportion = proportions[row, column]
            text = _format_percent(proportion) if normalize else format_count(count)
            if is_detailed and count and not normalize:
                text += f"\n{_format_percent(proportion)}"
            color = "white" if proportion > 0.65 else "black" if count else "0.65"
            size = "medium" if is_detailed else "x-small"
            ax.text(column, row, text, ha="center", va="center", color=color, size=size)
        ax.grid(False)
        # Grid lines make it easier to match a cell to its labels.
        edges, span = indices[1:] - 0.5, (-0.5, len(classes) - 0.5)
        ax.hlines(edges, *span, color="0.85", linewidth=0.5)
        ax.vlines(edges, *span, color="0.85", linewidth=0.5)
        set_tick_labels(ax.xaxis, indices, classes)
        set_tick_labels(ax.yaxis, indices, classes)
        label_axes(ax, "Predicted class", "True class")
    return ax


def _format_percent(proportion: float) -> str:
    """Round so that 0% and 100% appear only for exactly 0 and 1."""
    return (
        "<1%"
        if 0 < proportion < 0.005
        else ">99%"
        if 0.995 <= proportion < 1
        else f"{proportion:.0%}"
    )


def get_matrix_inches(class_count: int) -> float:
    """Return a side long enough for three digits in each cell."""
    return max(3.5, 0.3 * class_count, 0.55 * min(class_count, _MAX_DETAILED_CLASSES))
