"""The population stability index of each column."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .._analysis.checks import check_count
from .._drift import DriftReport
from ._canvas import Entry, add_legend, label_axes, open_axes, set_tick_labels

_BAR_INCHES = 0.26
_PSI_THRESHOLD = 0.1
_COLORS = {True: "#D55E00", False: "0.65"}


def drift(report: DriftReport, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the PSI of the predicted probability, and of the columns that changed most.

    Parameters
    ----------
    report : DriftReport
        The result of `PVMClassifier.check_drift`.
    top : int, default=20
        The number of columns to show.
    ax : Axes, optional
        The target axes; by default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot. Its scale is linear up to the threshold, and logarithmic above it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from probsvm import PVMClassifier, plot
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> ax = plot.drift(PVMClassifier().fit(X, y).check_drift(X[50:]))
    """
    check_count(top, "top", 1)
    if not isinstance(report, DriftReport):
        raise ValueError(f"report must be the result of check_drift; got {type(report).__name__}.")
    entries = report._select_largest(top)
    values = [measures["psi"] for _, measures in entries]
    # A blank line separates the probability from the columns.
    positions = np.arange(len(entries), dtype=float)
    positions[1:] += 0.6 * bool(report.probabilities)

    with open_axes(ax, 4.5, _BAR_INCHES * (len(entries) + 3)) as ax:
        colors = [_COLORS[measures["is_drifted"]] for _, measures in entries]
        bars = ax.barh(positions, values, color=colors)
        labels = [f"{value:.2f}" for value in values]
        ax.bar_label(bars, labels, padding=3, fontsize="small")
        line_style: dict[str, Any] = {"color": "0.2", "linestyle": ":", "linewidth": 1}
        ax.axvline(_PSI_THRESHOLD, **line_style)
        ax.set_xscale("symlog", linthresh=_PSI_THRESHOLD)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set_xlim(0, 3 * max([*values, _PSI_THRESHOLD]))
        set_tick_labels(ax.yaxis, positions, [name for name, _ in entries])
        ax.invert_yaxis()
        ax.spines[["top", "right"]].set_visible(False)
        label_axes(ax, "Population stability index", "")
        legend: list[Entry] = [
            (Patch(color=_COLORS[True]), "Drifted"),
            (Patch(color=_COLORS[False]), "Not drifted"),
            (Line2D([], [], **line_style), "Threshold"),
        ]
        add_legend(ax, legend)
    return ax
