"""Pairs against the decision and margin lines of a `ComparisonSVM`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._analysis.checks import as_labels, get_class_indices
from ._arguments import as_finite_array
from ._canvas import (
    MARGIN_LINE,
    Entry,
    add_legend,
    circle_support_vectors,
    label_axes,
    open_axes,
    set_tick_labels,
)
from ._colors import get_class_colors

_OUTCOMES = ("First is better", "No difference", "Second is better")


def comparison(
    model: Any,
    pairs: ArrayLike,
    y: ArrayLike,
    *,
    feature_names: Sequence[str] = ("Column 0", "Column 1"),
    support_vectors: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each pair's difference, second item minus first, with decision and margin lines.

    A linear model of two features is drawn in their plane. Any other is drawn along the difference
    in rank, a strip for each label.

    Parameters
    ----------
    model : fitted ComparisonSVM
        The model to draw.
    pairs, y : arrays
        The pairs and their labels, as `fit` takes them.
    feature_names : two strings
        The names of the plane's axes.
    support_vectors : bool, default=True
        Circle the support vectors; `pairs` must then be the training pairs.
    ax : Axes, optional
        The target axes; by default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> from probsvm import ComparisonSVM, plot
    >>> pairs, y = [[[0, 0], [2, 1]], [[3, 2], [1, 0]], [[1, 1], [1, 1.2]]], [1, -1, 0]
    >>> ax = plot.comparison(ComparisonSVM().fit(pairs, y), pairs, y)
    """
    if not hasattr(model, "margin_"):
        raise ValueError(f"model must be a fitted ComparisonSVM; got {model!r}.")
    pairs = as_finite_array(pairs, "pairs")
    if pairs.ndim != 3 or pairs.shape[1] != 2:
        raise ValueError(f"pairs must have shape (pairs, 2, features); got {pairs.shape}.")
    if len(feature_names) != 2:
        raise ValueError(f"feature_names must name two features; got {feature_names!r}.")
    outcomes = get_class_indices(as_labels(y, "y", len(pairs)), np.array([-1, 0, 1]), "y")
    normal = np.ravel(getattr(model, "coef_", []))
    in_plane = pairs.shape[2] == normal.size == 2 and normal.any()
    if in_plane:
        points = pairs[:, 1] - pairs[:, 0]
    else:
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(pairs))
        rank_differences = model.rank(pairs[:, 1]) - model.rank(pairs[:, 0])
        points, normal = (
            np.column_stack([rank_differences, outcomes + jitter]),
            np.array([1.0, 0.0]),
        )

    with open_axes(ax, 5.5) as ax:
        entries: list[Entry] = []
        for outcome, color in enumerate(get_class_colors(np.arange(len(_OUTCOMES)))):
            horizontal, vertical = points[outcomes == outcome].T
            entries.append((ax.scatter(horizontal, vertical, 20, color=color), _OUTCOMES[outcome]))
        if in_plane:
            label_axes(ax, *(f"Difference in {name}" for name in feature_names))
            # The lines are anchored at points that may lie far outside the data.
            ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
        else:
            entries = []
            set_tick_labels(ax.yaxis, range(len(_OUTCOMES)), _OUTCOMES)
            label_axes(ax, "Rank of the second item − rank of the first", "")
        for level in (-1, 1):
            decision = _draw_level_line(ax, normal, level, color="black", linewidth=1.2)
            for side in (-1, 1):
                margin = _draw_level_line(ax, normal, level + side * model.margin_, **MARGIN_LINE)
        entries += [(decision, "Decision"), (margin, "Margin")]
        if support_vectors:
            entries.append(circle_support_vectors(ax, points, model))
        add_legend(ax, entries)
    return ax


def _draw_level_line(ax: Axes, normal: np.ndarray, level: float, **style: Any) -> Any:
    """Draw the line on which `normal · point` equals `level`."""
    unit = normal / (normal @ normal)
    x, y = level * unit
    return ax.axline((x, y), (x - unit[1], y + unit[0]), **style)
