"""The input rows themselves, by class."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from .._analysis.association import compute_association_scores
from .._analysis.checks import as_labels
from .._analysis.columns import as_table, get_column_names, has_column_names, read_column
from ._arguments import get_frequent_levels, resolve_column_indices
from ._canvas import (
    add_colorbar,
    add_legend,
    get_legend_height,
    label_axes,
    open_axes,
    set_tick_labels,
)
from ._colors import DISTINCT_COLOR_COUNT, get_class_colors

_SELECTED_COLUMN_COUNT = 40
# A heatmap of more standardised columns than this is unreadable.
_MAX_COLUMN_COUNT = 100
_MAX_LEVEL_COUNT = 4
# The width that one vertical tick label needs.
_LABEL_INCHES = 0.14


def features(
    X: Any,
    y: ArrayLike,
    *,
    kind: str = "heatmap",
    columns: Any = None,
    scale: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows as a heatmap with a band per class, or as profiles across the columns.

    A category is drawn as indicators of its most frequent levels. Missing values are grey.

    Parameters
    ----------
    X, y : table and labels
        The rows to draw.
    kind : {"heatmap", "profiles"}
        "profiles" draws each class's mean and, for up to ten classes, its rows faintly.
    columns : indices or names, optional
        Of over 100 standardised columns, the default is the 40 that differ most between classes.
    scale : bool, default=True
        Standardise each column. Turn it off where the columns share a unit, as in a spectrum.
    ax : Axes, optional
        The target axes; by default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from probsvm import plot
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> ax = plot.features(X, y, kind="profiles")
    """
    if kind not in ("heatmap", "profiles"):
        raise ValueError(f"kind must be 'heatmap' or 'profiles'; got {kind!r}.")
    X = as_table(X)
    classes, class_indices = np.unique(as_labels(y, "y", X.shape[0]), return_inverse=True)
    names = get_column_names(X)
    is_wide = columns is None and scale and len(names) > _MAX_COLUMN_COUNT
    if is_wide:
        scores = compute_association_scores(X, class_indices, np.ones(len(class_indices)))
        selected = np.argsort(-scores, kind="stable")[:_SELECTED_COLUMN_COUNT].tolist()
    else:
        requested = range(len(names)) if columns is None else columns
        selected = resolve_column_indices(requested, names, "columns")
    values, labels = _encode_columns(X, selected)
    if scale:
        values = (values - values.mean(axis=0)) / np.ma.masked_equal(values.std(axis=0), 0).filled(
            1
        )
    title = None
    if is_wide:
        # Columns that are highest in the same class are adjacent, and so form blocks.
        means = np.ma.array([values[class_indices == c].mean(axis=0) for c in range(len(classes))])
        order = np.argsort(means.argmax(axis=0), kind="stable")
        values, labels = values[:, order], [labels[index] for index in order]
        title = f"The {len(selected)} of {len(names):,} columns that differ most by class"
    by_class = [values[class_indices == index] for index in range(len(classes))]
    quantity_name = "Standard deviations from the mean" if scale else "Value"

    # Names cannot be interpolated as column numbers can, so a new figure grows to show them all.
    label_count = (
        len(labels) if has_column_names(X) and (scale or len(labels) <= _MAX_COLUMN_COUNT) else 0
    )
    width = max(6.5, _LABEL_INCHES * label_count) if ax is None else ax.bbox.width / ax.figure.dpi
    with open_axes(ax, width, get_legend_height(len(classes))) as ax:
        if kind == "heatmap":
            _draw_heatmap(ax, by_class, classes, quantity_name, centred=scale)
        else:
            _draw_profiles(ax, by_class, classes)
        max_label_count = max(round(width / _LABEL_INCHES), _SELECTED_COLUMN_COUNT)
        ticks = range(0, len(labels), 1 + (len(labels) - 1) // max_label_count)
        set_tick_labels(ax.xaxis, ticks, [labels[tick] for tick in ticks])
        label_axes(
            ax,
            "" if has_column_names(X) else "Column",
            "" if kind == "heatmap" else quantity_name,
            title,
        )
    return ax


def _encode_columns(X: Any, selected: list[int]) -> tuple[Any, list[str]]:
    """Return the columns as a matrix with missing values masked, and its column names."""
    encoded, labels = [], []
    for index in selected:
        column = read_column(X, index)
        name = column.name if has_column_names(X) else str(index)
        if np.isnan(column.values).all():
            continue
        if column.kind != "levels":
            encoded.append(column.values)
            labels.append(name)
            continue
        levels = get_frequent_levels(column, _MAX_LEVEL_COUNT)
        # With two levels, one indicator determines the other.
        for level in levels[-1:] if len(column.levels) == 2 else levels:
            encoded.append(np.where(np.isnan(column.values), np.nan, column.values == level))
            labels.append(f"{name} = {column.levels[level]}")
    if not encoded:
        raise ValueError(
            f"Columns {selected} have only missing values, or strings in which no value repeats."
        )
    return np.ma.masked_invalid(np.column_stack(encoded)), labels


def _draw_heatmap(
    ax: Axes, by_class: list[np.ndarray], classes: np.ndarray, quantity_name: str, *, centred: bool
) -> None:
    style: dict[str, Any] = {"cmap": "BrBG", "vmin": -3, "vmax": 3}
    if not centred:
        values = np.ma.vstack(by_class)
        style = {"cmap": "viridis", "vmin": values.min(), "vmax": values.max()}
    style["cmap"] = colormaps[style["cmap"]].with_extremes(bad="0.6")
    # Bands of equal height keep a rare class visible and its name clear of its neighbours'.
    for index, rows in enumerate(by_class):
        extent = (-0.5, rows.shape[1] - 0.5, index + 0.5, index - 0.5)
        image = ax.imshow(rows, extent=extent, aspect="auto", interpolation="nearest", **style)
        ax.axhline(index - 0.5, color="black", linewidth=0.8)
    ax.set_ylim(len(classes) - 0.5, -0.5)
    ax.grid(False)
    set_tick_labels(ax.yaxis, range(len(classes)), classes)
    add_colorbar(ax, image, quantity_name, extend="both" if centred else "neither")


def _draw_profiles(ax: Axes, by_class: list[np.ndarray], classes: np.ndarray) -> None:
    entries = []
    for rows, label, color in zip(by_class, classes, get_class_colors(classes), strict=True):
        horizontal = np.arange(rows.shape[1])
        if len(classes) <= DISTINCT_COLOR_COUNT:
            lines = [np.column_stack([horizontal, row]) for row in np.ma.filled(rows, np.nan)]
            opacity = float(np.clip(8 / len(rows), 0.02, 0.3))
            ax.add_collection(LineCollection(lines, colors=[color], alpha=opacity, linewidths=0.6))
        marker = "o" if len(horizontal) <= _SELECTED_COLUMN_COUNT else ""
        (mean,) = ax.plot(horizontal, rows.mean(axis=0), color=color, marker=marker, ms=3, zorder=3)
        entries.append((mean, label))
    add_legend(ax, entries, title="Class mean")
