"""What a fitted classifier predicts over the plane of two columns."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._analysis.checks import as_labels, check_count, get_class_indices, resolve_target_class
from .._analysis.columns import Column, as_table, get_column_names
from .._analysis.models import get_final_estimator, takes_kernel_matrix
from ._arguments import resolve_column_indices
from ._axes import (
    build_query_rows,
    format_axis_title,
    get_coordinates,
    get_nearest_values,
    read_axis_column,
    set_axis_ticks,
)
from ._canvas import (
    MARGIN_LINE,
    Entry,
    add_colorbar,
    add_legend,
    annotate_classes,
    circle_support_vectors,
    compute_class_medians,
    get_legend_height,
    label_axes,
    make_legend_marker,
    open_axes,
)
from ._colors import DISTINCT_COLOR_COUNT, get_class_colors, mix_with_white
from ._probabilities import select_probability


def decision_regions(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    columns: Any = (0, 1),
    kind: str = "regions",
    target: Any = None,
    margins: bool = True,
    support_vectors: bool = True,
    resolution: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fitted classifier's predictions over two columns, under the rows `X`.

    Parameters
    ----------
    model : fitted classifier
        The model to draw.
    X, y : table and labels
        The rows to draw.
    columns : two indices or names
        Numbers, dates or text. The others are held at their median or most frequent level.
    kind : {"regions", "probability"}
        Fill by predicted class, or with contours of probability.
    target : label, optional
        The class whose probability is drawn: by default the second of two, else the most probable.
    margins : bool
        Draw where a two-class SVM's decision value is ±1.
    support_vectors : bool
        Circle an SVM's support vectors; `X` must then be its training rows.
    resolution : int
        Points predicted along each axis.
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
    >>> ax = plot.decision_regions(model, X, y, columns=(2, 3))
    """
    check_is_fitted(model)
    check_count(resolution, "resolution", 2)
    if takes_kernel_matrix(model):
        raise ValueError("A model with a precomputed kernel has no columns to draw regions in.")
    if kind not in ("regions", "probability"):
        raise ValueError(f"kind must be 'regions' or 'probability'; got {kind!r}.")
    if kind == "probability" and not hasattr(model, "predict_proba"):
        raise ValueError(f"kind='probability' needs a model with predict_proba; got {model!r}.")
    if kind == "regions" and target is not None:
        raise ValueError(f"target={target!r} needs kind='probability'; got kind={kind!r}.")
    X, classes = as_table(X), np.asarray(model.classes_)
    true_indices = get_class_indices(as_labels(y, "y", X.shape[0]), classes, "y")
    names = get_column_names(X)
    column_pair = resolve_column_indices(columns, names, "columns")
    if len(column_pair) != 2:
        raise ValueError(f"columns must list two columns; got {columns!r}.")
    axes = [read_axis_column(X, index) for index in column_pair]
    points = np.column_stack([get_coordinates(axis, seed) for seed, axis in enumerate(axes)])
    horizontal, vertical = np.meshgrid(*(_make_axis_grid(axis, resolution) for axis in axes))
    grids = zip(column_pair, axes, (horizontal, vertical), strict=True)
    query_rows = build_query_rows(
        X, {index: get_nearest_values(X, index, axis, grid.ravel()) for index, axis, grid in grids}
    )
    colors, svm = get_class_colors(classes), get_final_estimator(model)

    with open_axes(ax, 5.5, get_legend_height(len(classes) + 2)) as ax:
        if kind == "regions":
            predicted = get_class_indices(model.predict(query_rows), classes, "The prediction")
            _fill_regions(ax, horizontal, vertical, predicted.reshape(horizontal.shape), colors)
        else:
            column = resolve_target_class(target, classes, "target")
            values, quantity_name = select_probability(
                model.predict_proba(query_rows), classes, column
            )
            # High confidence is white, so that uncertain regions stand out.
            end_colors: Any = (
                ["0.45", "white"]
                if column is None
                else ["white", mix_with_white(colors[column], 0.6)]
            )
            colormap = LinearSegmentedColormap.from_list("probability", end_colors)
            values, levels = values.reshape(horizontal.shape), np.linspace(0, 1, 11)
            add_colorbar(
                ax, ax.contourf(horizontal, vertical, values, levels, cmap=colormap), quantity_name
            )
            ax.contour(horizontal, vertical, values, levels[1:-1], colors="0.5", linewidths=0.3)
        ax.scatter(
            points[:, 0], points[:, 1], 22, colors[true_indices], edgecolors="0.2", linewidths=0.4
        )
        legend_names: Any = classes
        if len(classes) > DISTINCT_COLOR_COUNT:
            legend_names = annotate_classes(
                ax, compute_class_medians(points, true_indices), classes
            )
        entries: list[Entry] = [
            (make_legend_marker("o", color), name)
            for color, name in zip(colors, legend_names, strict=True)
        ]
        if hasattr(svm, "support_"):
            if margins and len(classes) == 2 and hasattr(model, "decision_function"):
                decisions = model.decision_function(query_rows).reshape(horizontal.shape)
                style = {f"{name}s": value for name, value in MARGIN_LINE.items()}
                ax.contour(horizontal, vertical, decisions, [-1, 1], **style)
                entries.append((Line2D([], [], **MARGIN_LINE), "Margin"))
            if support_vectors:
                entries.append(circle_support_vectors(ax, points, svm))
        add_legend(ax, entries)
        note = "Other columns held at typical values" if len(names) > 2 else None
        set_axis_ticks(ax.xaxis, axes[0])
        set_axis_ticks(ax.yaxis, axes[1])
        label_axes(ax, format_axis_title(axes[0]), format_axis_title(axes[1]), note)
    return ax


def _make_axis_grid(axis: Column, resolution: int) -> np.ndarray:
    low, high = np.nanmin(axis.values), np.nanmax(axis.values)
    padding = 0.5 if axis.kind == "levels" else 0.08 * (high - low) or 1.0
    return np.linspace(low - padding, high + padding, resolution)


def _fill_regions(
    ax: Axes,
    horizontal: np.ndarray,
    vertical: np.ndarray,
    predicted: np.ndarray,
    colors: np.ndarray,
) -> None:
    colormap = ListedColormap(mix_with_white(colors, 0.3))
    ax.pcolormesh(
        horizontal,
        vertical,
        predicted,
        cmap=colormap,
        vmin=-0.5,
        vmax=len(colors) - 0.5,
        rasterized=True,
    )
    for index in np.unique(predicted)[1:]:
        ax.contour(horizontal, vertical, predicted == index, [0.5], colors="0.3", linewidths=0.6)
