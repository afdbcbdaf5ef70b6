"""How well scores rank each class above the rest: ROC and precision-recall curves."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike
from sklearn.metrics import auc, average_precision_score, precision_recall_curve, roc_curve

from .._analysis.checks import as_labels, as_weights, get_class_indices, resolve_target_class
from ._canvas import REFERENCE_LINE, Entry, add_legend, get_legend_height, label_axes, open_axes
from ._colors import get_class_colors
from ._probabilities import as_scores, resolve_column_classes


class _Ranking(NamedTuple):
    label: Any
    color: Any
    is_positive: np.ndarray
    scores: np.ndarray
    weights: np.ndarray


def roc(
    y: ArrayLike,
    scores: Any,
    *,
    classes: ArrayLike | None = None,
    target: Any = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the ROC curve of each class against the rest, with its area.

    Parameters
    ----------
    y : array of shape (rows,)
        The true labels.
    scores : array or frame of shape (rows, classes)
        Probabilities or decision values. A vector belongs to the second of two classes.
    classes : array, optional
        The class of each column; by default a frame's header, or the sorted labels.
    target : label, optional
        The class to draw: by default the second of two, else all that occur in `y`.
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
    >>> ax = plot.roc([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
    """
    rankings = _build_rankings(y, scores, classes, target, sample_weight)
    with open_axes(ax, 4.2, get_legend_height(len(rankings))) as ax:
        ax.plot([0, 1], [0, 1], **REFERENCE_LINE)
        entries = []
        for label, color, is_positive, values, weights in rankings:
            false_positive_rates, true_positive_rates, _ = roc_curve(
                is_positive, values, sample_weight=weights
            )
            (curve,) = ax.plot(false_positive_rates, true_positive_rates, color=color)
            entries.append(
                (curve, f"{label} (AUC {auc(false_positive_rates, true_positive_rates):.3f})")
            )
        _add_curve_legend(ax, entries, "lower right")
        label_axes(ax, "False positive rate (1 − specificity)", "True positive rate (sensitivity)")
    return ax


def precision_recall(
    y: ArrayLike,
    scores: Any,
    *,
    classes: ArrayLike | None = None,
    target: Any = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each class's precision against its recall, with the average precision (AP).

    Unlike `roc`, it shows how many positive predictions of a rare class are false. A dotted line
    marks the class's prevalence, which is the precision of random scores.

    Parameters
    ----------
    y : array of shape (rows,)
        The true labels.
    scores : array or frame of shape (rows, classes)
        Probabilities or decision values. A vector belongs to the second of two classes.
    classes : array, optional
        The class of each column; by default a frame's header, or the sorted labels.
    target : label, optional
        The class to draw: by default the second of two, else all that occur in `y`.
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
    >>> ax = plot.precision_recall([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
    """
    rankings = _build_rankings(y, scores, classes, target, sample_weight)
    with open_axes(ax, 4.2, get_legend_height(len(rankings) + 1)) as ax:
        entries = []
        for label, color, is_positive, values, weights in rankings:
            ax.axhline(np.average(is_positive, weights=weights), **REFERENCE_LINE).set_color(color)
            precision, recall, _ = precision_recall_curve(
                is_positive, values, sample_weight=weights
            )
            # scikit-learn ends on a precision of 1 that no threshold gives.
            precision[-1] = precision[-2]
            (curve,) = ax.plot(recall, precision, color=color, drawstyle="steps-post")
            area = average_precision_score(is_positive, values, sample_weight=weights)
            entries.append((curve, f"{label} (AP {area:.3f})"))
        ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        _add_curve_legend(ax, [*entries, (Line2D([], [], **REFERENCE_LINE), "Prevalence")], "best")
        label_axes(ax, "Recall (sensitivity)", "Precision")
    return ax


def _build_rankings(
    y: Any, scores: Any, classes: Any, target: Any, sample_weight: Any
) -> list[_Ranking]:
    matrix = as_scores(scores)
    y, weights = as_labels(y, "y", len(matrix)), as_weights(sample_weight, len(matrix))
    classes = resolve_column_classes(scores, matrix.shape[1], classes, y)
    has_weight = weights > 0
    true_indices, colors = get_class_indices(y, classes, "y")[has_weight], get_class_colors(classes)
    column = resolve_target_class(target, classes, "target")
    rankings = [
        _Ranking(
            classes[c], colors[c], true_indices == c, matrix[has_weight, c], weights[has_weight]
        )
        for c in (range(len(classes)) if column is None else [column])
        if 0 < (true_indices == c).sum() < len(true_indices)
    ]
    if not rankings:
        raise ValueError(
            "y must have rows both inside and outside the target class; "
            f"got only {np.unique(y[has_weight]).tolist()}."
        )
    return rankings


def _add_curve_legend(ax: Axes, entries: list[Entry], location: str) -> None:
    fits_inside = len(entries) <= 6 and all(len(name) <= 36 for _, name in entries)
    add_legend(ax, entries, location=location if fits_inside else None)
