"""The candidates that an estimator tried while tuning itself."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import LogLocator, NullLocator

from .._analysis.models import get_final_estimator
from ._canvas import add_colorbar, add_legend, label_axes, make_legend_marker, open_axes

_LOSS = "Out-of-fold loss (lower is better)"


def tuning(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the loss of each candidate over C and gamma, or over the one that varied.

    A partial score comes from fewer folds or rows than the best-tested candidates had.

    Parameters
    ----------
    model : fitted estimator with `tuning_results_`
        The model to draw.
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
    >>> ax = plot.tuning(model)
    """
    model = get_final_estimator(model)
    if not hasattr(model, "tuning_results_"):
        raise ValueError(f"{model!r} has no tuning_results_; pass a fitted, self-tuning estimator.")
    results = {name: np.asarray(values) for name, values in model.tuning_results_.items()}
    is_scored = np.isfinite(results.get("loss", []))
    if not is_scored.any():
        raise ValueError("Nothing was tuned; fit the model with C='tune' or gamma='tune'.")
    results = {name: values[is_scored] for name, values in results.items()}
    loss = results["loss"]
    is_complete = results["rows"] == results["rows"].max()
    is_complete &= results["folds"] == results["folds"][is_complete].max()
    varied = [name for name in ("C", "gamma") if len(np.unique(results[name])) > 1] or ["C"]
    choice = [getattr(model, f"{name}_") for name in varied]

    with open_axes(ax) as ax:
        ax.set_xscale("log")
        if len(varied) == 2:
            ax.set_yscale("log")
            heights = results["gamma"]
            # Clip at the upper quartile, so that poor candidates do not use up the colour range.
            scale = Normalize(loss.min(), max(np.quantile(loss, 0.75), loss.min() + 1e-9))
        else:
            heights, scale = loss, None
            nearest = np.abs(results[varied[0]] - choice[0])
            choice.append(loss[np.lexsort((~is_complete, nearest))[0]])
        entries = []
        for rows, marker, size, name in (
            (~is_complete, "s", 30, "Partial score"),
            (is_complete, "o", 90, "Full score"),
        ):
            if rows.any():
                fill: dict[str, Any] = {"color": "0.4" if marker == "o" else "0.8"}
                if scale is not None:
                    fill = {"c": loss[rows], "norm": scale, "cmap": "viridis_r"}
                points = ax.scatter(
                    results[varied[0]][rows], heights[rows], size, marker=marker, **fill
                )
                points.set(edgecolor="0.2", linewidth=0.5)
                entries.append((make_legend_marker(marker, fill.get("color", "0.4")), name))
        (ring,) = ax.plot(*choice, "o", color="black", fillstyle="none", markersize=16, mew=1.5)
        if scale is not None:
            add_colorbar(ax, points, _LOSS, extend="max")
        ax.margins(0.08)
        # A search often spans less than two decades, where the default labels run together.
        for axis in (ax.xaxis, ax.yaxis)[: len(varied)]:
            axis.set_major_locator(LogLocator(base=2, numticks=7))
            axis.set_major_formatter("{x:.4g}")
            axis.set_minor_locator(NullLocator())
        add_legend(
            ax, [*entries[::-1], (make_legend_marker("o", ring.get_color(), mfc="none"), "Chosen")]
        )
        label_axes(ax, varied[0], _LOSS if scale is None else "gamma")
    return ax
