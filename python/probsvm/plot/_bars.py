"""Each row's probabilities as one stacked bar."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._analysis.checks import as_labels, get_class_indices
from .._columns import is_frame
from ._arguments import resolve_row_indices
from ._canvas import (
    add_legend,
    annotate_classes,
    get_legend_height,
    label_axes,
    open_axes,
    set_tick_labels,
)
from ._colors import DISTINCT_COLOR_COUNT, get_class_colors
from ._probabilities import as_probabilities, resolve_column_classes

_MAX_LABELED_ROWS = 40
_BAR_INCHES = 0.2
# The x range of the strip of true classes, to the right of the bars.
_TRUE_CLASS_STRIP = (1.03, 1.08)


def probability_bars(
    probabilities: Any,
    *,
    y: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    row_names: ArrayLike | None = None,
    rows: Any = None,
    sort: bool = False,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one stacked bar per row, the first at the top.

    Parameters
    ----------
    probabilities : array or frame of shape (rows, classes)
        A vector is the probability of the second of two classes.
    y : array of shape (rows,), optional
        The true labels, for a strip beside the bars.
    classes : array, optional
        The class of each column; by default a frame's header, or the sorted labels.
    row_names : array of shape (rows,), optional
        By default a frame's index, or the row number. Up to 40 bars are labelled.
    rows : indices, slice or mask, optional
        The rows to show.
    sort : bool, default=False
        Order the rows by predicted class, then by confidence.
    title : str, optional
        Shown above the plot.
    ax : Axes, optional
        The target axes; by default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> from probsvm import plot
    >>> ax = plot.probability_bars([[0.8, 0.2], [0.3, 0.7]], classes=["no", "yes"])
    """
    matrix = as_probabilities(probabilities)
    labels = None if y is None else as_labels(y, "y", len(matrix))
    classes = resolve_column_classes(probabilities, matrix.shape[1], classes, labels)
    true_indices = None if labels is None else get_class_indices(labels, classes, "y")
    colors = get_class_colors(classes)
    if row_names is None and is_frame(probabilities):
        row_names = getattr(probabilities, "index", None)
    names = np.arange(len(matrix)) if row_names is None else np.asarray(row_names, dtype=object)
    if names.shape != (len(matrix),):
        raise ValueError(f"row_names has {names.size} names for {len(matrix)} rows.")
    selected = resolve_row_indices(rows, len(matrix))
    if sort:
        selected = selected[
            np.lexsort((-matrix[selected].max(axis=1), matrix[selected].argmax(axis=1)))
        ]
    matrix, row_count = matrix[selected], len(selected)
    is_labeled = row_count <= _MAX_LABELED_ROWS

    height = max(get_legend_height(len(classes)), _BAR_INCHES * row_count if is_labeled else 0)
    with open_axes(ax, height=height) as ax:
        entries = []
        starts = matrix.cumsum(axis=1) - matrix
        legend_names: Any = classes
        if is_labeled and len(classes) > DISTINCT_COLOR_COUNT:
            midpoints, predicted = starts + matrix / 2, matrix.argmax(axis=1)
            annotations = [(best, midpoints[row, best], row) for row, best in enumerate(predicted)]
            legend_names = annotate_classes(ax, annotations, classes)
        edges = np.arange(row_count + 1) - 0.5
        for label, start, width, color in zip(
            legend_names, starts.T, matrix.T, colors, strict=True
        ):
            if is_labeled:
                bars: Any = ax.barh(np.arange(row_count), width, left=start, color=color)
            else:
                # One outline per class: thousands of separate bars are slow and cause aliasing.
                sides = np.repeat(start, 2), np.repeat(start + width, 2)
                bars = ax.fill_betweenx(np.repeat(edges, 2)[1:-1], *sides, color=color, lw=0)
            entries.append((bars, label))
        if is_labeled:
            set_tick_labels(ax.yaxis, range(row_count), names[selected])
        else:
            ax.set_yticks([])
        if true_indices is not None:
            _draw_true_classes(ax, colors[true_indices[selected]], edges, has_borders=is_labeled)
        ax.set(
            xlim=(0, 1 if true_indices is None else _TRUE_CLASS_STRIP[1]),
            ylim=(edges[-1], edges[0]),
        )
        label_axes(ax, "Probability", "" if is_labeled else f"{row_count:,} rows", title)
        add_legend(ax, entries)
    return ax


def _draw_true_classes(
    ax: Axes, colors: np.ndarray, edges: np.ndarray, *, has_borders: bool
) -> None:
    ax.pcolormesh(
        _TRUE_CLASS_STRIP, edges, colors[:, None], edgecolors="white", linewidth=1.5 * has_borders
    )
    ticks = np.linspace(0, 1, 5)
    ax.set_xticks(
        [*ticks, np.mean(_TRUE_CLASS_STRIP)], [*(f"{tick:g}" for tick in ticks), "\nTrue"]
    )
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines["bottom"].set_bounds(0, 1)
