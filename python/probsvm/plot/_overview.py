"""The panels of `Report.plot`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ._canvas import LITERAL_TEXT, open_figure, resize_to_fit_labels
from ._confusion import confusion, get_matrix_inches
from ._permutation import permutation
from ._ranking import precision_recall, roc
from ._reliability import reliability

_PANEL_INCHES = 4.2
_SPACING_INCHES = 0.8


def draw_overview(
    y: np.ndarray,
    predictions: np.ndarray,
    probabilities: np.ndarray | None,
    *,
    ranking: np.ndarray | None,
    classes: np.ndarray,
    target: Any,
    sample_weight: np.ndarray | None,
    groups: np.ndarray,
    permutation_test: tuple[float, np.ndarray, float] | None,
    permutation_metric: str,
    title: str,
) -> Figure:
    """Draw every plot whose inputs are available, in one or two full rows."""
    shared: dict[str, Any] = {"classes": classes, "sample_weight": sample_weight}
    panels: list[Callable[..., Axes]] = [partial(confusion, y, predictions, **shared)]
    shared["target"] = target
    if probabilities is not None:
        panels.append(partial(reliability, y, probabilities, groups=groups, **shared))
    if ranking is not None:
        panels += [partial(curve, y, ranking, **shared) for curve in (roc, precision_recall)]
    if permutation_test is not None:
        panels.append(partial(permutation, *permutation_test, metric=permutation_metric))

    rows = [panels] if len(panels) <= 3 else [panels[:2], panels[2:]]
    side = max(get_matrix_inches(len(classes)), _PANEL_INCHES)
    widths = [[_PANEL_INCHES] * len(row) for row in rows]
    widths[0][0] = side
    heights = [side + 0.4, _PANEL_INCHES - 0.5][: len(rows)]
    with open_figure() as figure:
        # Each row is a figure of its own, so that rows of two and of three both fill the width.
        subfigures = figure.subfigures(len(rows), 1, squeeze=False, height_ratios=heights)[:, 0]
        for subfigure, row, ratios in zip(subfigures, rows, widths, strict=True):
            axes = subfigure.subplots(1, len(row), squeeze=False, width_ratios=ratios)[0]
            for panel, ax in zip(row, axes, strict=True):
                panel(ax=ax)
        figure.suptitle(title, **LITERAL_TEXT)
        width = max(sum(row) + _SPACING_INCHES * (len(row) - 1) for row in widths)
        resize_to_fit_labels(figure, width, sum(heights) + _SPACING_INCHES * len(rows))
    return figure
