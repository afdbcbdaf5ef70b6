"""Rows in a plane, coloured by probability."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, is_color_like, to_rgba
from numpy.typing import ArrayLike

from .._analysis.checks import as_labels, get_class_index, get_class_indices
from .._analysis.columns import Column, as_table
from ._arguments import resolve_row_indices
from ._axes import format_axis_title, get_coordinates, set_axis_ticks
from ._canvas import (
    add_colorbar,
    add_legend,
    annotate_classes,
    compute_class_medians,
    get_legend_height,
    label_axes,
    make_legend_marker,
    open_axes,
)
from ._colors import NEUTRAL, get_class_colors, mix_with_white
from ._probabilities import as_probabilities, resolve_column_classes, select_probability
from ._projection import project_rows

_MARKERS = "os^DvPX*"


def probability_scatter(
    X: Any,
    y: ArrayLike | None,
    probabilities: Any,
    *,
    X_new: Any = None,
    y_new: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    projection: str = "discriminant",
    components: Any = None,
    target: Any = None,
    colors: Sequence[Any] | None = None,
    midpoint: float | None = None,
    rows: Any = None,
    title: str | None = None,
    point_size: float = 30,
    ax: Axes | None = None,
) -> Axes:
    """Project rows on one or two axes and colour them by probability.

    A point is filled with its predicted class's colour, paler at lower confidence. Its shape and
    outline show its true class, where that is known, and a wrong prediction has a thick outline.

    Parameters
    ----------
    X, y : table and labels
        The rows that the projection is fitted on. If `y` is None, the predicted classes serve.
    probabilities : array or frame of shape (rows, classes)
        Those of `X_new` if it is given, else of `X`.
    X_new, y_new : table and labels, optional
        Rows to show in place of `X`, and their true classes.
    classes : array, optional
        The class of each column of `probabilities`.
    projection : {"discriminant", "pca", "original"}
        The first two work on standardised columns, with categories and missing values encoded.
    components : one or two indices or column names, default=(0, 1)
        With one axis, as two classes have one discriminant factor, the other is the probability.
    target : label, optional
        Colour by the probability of this class, not of each row's predicted class.
    colors : two or three colours, optional
        One scale for all classes, from the lowest possible probability to 1.
    midpoint : float, optional
        The probability at the middle of the colour scale; by default halfway.
    rows : indices, slice or mask, optional
        The rows to show.
    title : str, optional
        Shown above the plot.
    point_size : float, default=30
        The area of a point, as in matplotlib's `scatter`.
    ax : Axes, optional
        The target axes; by default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from probsvm import PVMClassifier, plot
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = PVMClassifier().fit(X, y)
    >>> ax = plot.probability_scatter(X, y, model.predict_proba(X))
    """
    X = as_table(X)
    X_shown = X if X_new is None else as_table(X_new, "X_new")
    matrix = as_probabilities(probabilities)
    if len(matrix) != X_shown.shape[0]:
        table = "X" if X_new is None else "X_new"
        raise ValueError(
            f"probabilities has {len(matrix)} rows but {table} has {X_shown.shape[0]}."
        )
    if y is None and X_new is not None and projection == "discriminant":
        raise ValueError("Discriminant factors for X_new need y, the labels of X.")
    if y_new is not None and X_new is None:
        raise ValueError("y_new requires X_new, the rows that it labels; got X_new=None.")
    labels = None if y is None else as_labels(y, "y", X.shape[0])
    classes = resolve_column_classes(probabilities, matrix.shape[1], classes, labels)
    predicted = matrix.argmax(axis=1)
    column = None if target is None else get_class_index(target, classes, "target")
    values, quantity_name = select_probability(matrix, classes, column)
    true_labels, name = (labels, "y") if X_new is None else (y_new, "y_new")
    marker_classes = predicted
    if true_labels is not None:
        marker_classes = get_class_indices(as_labels(true_labels, name, len(matrix)), classes, name)
    class_colors = get_class_colors(classes)
    by_class = colors is None and column is None
    if colors is None:
        colors = ["white", NEUTRAL if column is None else class_colors[column]]
    scale = _make_color_scale(colors, 1 / len(classes) if column is None else 0, midpoint)
    if labels is None:
        labels = predicted if X_new is None else np.zeros(X.shape[0])
    axes = project_rows(X, labels, X_shown, projection, components)
    if len(axes) == 1:
        axes.append(Column(quantity_name, "numbers", values, []))
    points = np.column_stack([get_coordinates(axis, seed) for seed, axis in enumerate(axes)])
    selected = resolve_row_indices(rows, len(matrix))
    # Drawn last, on top: the least confident rows, or those most likely to be the target.
    priorities = -values if column is None else values
    order = np.argsort(priorities[selected], kind="stable")
    selected = selected[order]
    is_misclassified = (marker_classes != predicted) & (column is None)
    has_shapes = len(classes) <= len(_MARKERS)

    def draw_points(ax: Axes, rows: np.ndarray, marker: str) -> None:
        fill: dict[str, Any] = {"c": values[rows], "cmap": scale.cmap, "norm": scale.norm}
        if by_class:
            # Each class's colour is as strong as the grey of the colour bar at that probability.
            strength = (1 - scale.to_rgba(values[rows])[:, 0]) / (1 - to_rgba(NEUTRAL)[0])
            fill = {"c": mix_with_white(class_colors[predicted[rows]], strength.clip(0, 1))}
        fill |= {
            "edgecolors": class_colors[marker_classes[rows]],
            "linewidths": 0.6 + 1.2 * is_misclassified[rows],
        }
        horizontal, vertical = points[rows].T
        ax.scatter(
            horizontal, vertical, point_size * (1 + is_misclassified[rows]), marker=marker, **fill
        )

    with open_axes(ax, 5.5, get_legend_height(len(classes) + 1)) as ax:
        if has_shapes:
            # The most frequent class is drawn first, so that it does not hide a rare one.
            present, counts = np.unique(marker_classes[selected], return_counts=True)
            for c in present[np.argsort(-counts, kind="stable")]:
                draw_points(ax, selected[marker_classes[selected] == c], _MARKERS[c])
            entries = [
                (make_legend_marker(_MARKERS[c], class_colors[c]), classes[c]) for c in present
            ]
        else:
            draw_points(ax, selected, "o")
            tags = annotate_classes(
                ax, compute_class_medians(points[selected], marker_classes[selected]), classes
            )
            entries = [
                (make_legend_marker("o", c), tag) for c, tag in zip(class_colors, tags, strict=True)
            ]
        if is_misclassified[selected].any():
            entries.append(
                (make_legend_marker("o", NEUTRAL, mfc="white", mew=1.8, ms=8), "Misclassified")
            )
        add_legend(ax, entries, title="Predicted" if true_labels is None else "True class")
        add_colorbar(ax, scale, quantity_name)
        set_axis_ticks(ax.xaxis, axes[0])
        set_axis_ticks(ax.yaxis, axes[1])
        label_axes(ax, format_axis_title(axes[0]), format_axis_title(axes[1]), title)
    return ax


def _make_color_scale(
    colors: Sequence[Any], min_probability: float, midpoint: float | None
) -> ScalarMappable:
    if isinstance(colors, str) or len(colors) not in (2, 3) or not all(map(is_color_like, colors)):
        raise ValueError(f"colors must list two or three colours; got {colors!r}.")
    if midpoint is None:
        midpoint = (min_probability + 1) / 2
    if not 0 < midpoint < 1:
        raise ValueError(f"midpoint must lie strictly between 0 and 1; got {midpoint!r}.")
    if midpoint <= min_probability:
        min_probability = 0
    low, high = to_rgba(colors[0]), to_rgba(colors[-1])
    middle = to_rgba(colors[1]) if len(colors) == 3 else tuple(np.mean([low, high], axis=0))
    stops: list[Any] = [
        (0, low),
        ((midpoint - min_probability) / (1 - min_probability), middle),
        (1, high),
    ]
    colormap = LinearSegmentedColormap.from_list("probability", stops)
    return ScalarMappable(Normalize(min_probability, 1), colormap)
