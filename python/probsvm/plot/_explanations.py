"""Feature importances, one row's feature contributions, and the effect of one column."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from scipy.special import softmax
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._analysis.checks import check_count, check_level, get_class_index, resolve_target_class
from .._analysis.columns import (
    Column,
    as_table,
    count_rows,
    get_column,
    get_column_names,
    is_missing,
    select_rows,
    take_values,
)
from .._analysis.models import get_final_estimator, takes_kernel_matrix
from .._columns import is_column
from ._arguments import as_finite_array, resolve_column_indices
from ._axes import (
    MAX_LABELED_LEVELS,
    MISSING_LABEL,
    build_query_rows,
    get_nearest_values,
    read_axis_column,
    set_axis_ticks,
)
from ._canvas import Entry, add_legend, get_legend_height, label_axes, open_axes, set_tick_labels
from ._colors import get_class_colors

_BAR_INCHES = 0.26
_MAX_VALUE_LENGTH = 24
# The fraction of rows excluded at each end of a curve, so that outliers do not set its range.
_TAIL_FRACTION = 0.005


def importance(model: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the largest feature importances.

    Parameters
    ----------
    model : fitted estimator or pipeline with `feature_importances_`
        The model to draw.
    top : int, default=20
        The columns to show; the rest share one bar.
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
    >>> ax = plot.importance(model)
    """
    check_count(top, "top", 1)
    check_is_fitted(model)
    final = get_final_estimator(model)
    if not hasattr(final, "feature_importances_"):
        raise ValueError(
            f"{type(final).__name__} has no feature_importances_; use a PVMClassifier."
        )
    values = as_finite_array(final.feature_importances_, "feature_importances_")
    names = getattr(final, "feature_names_in_", None)
    if names is None and isinstance(model, Pipeline) and len(model) > 1:
        names = model[:-1].get_feature_names_out()
    if names is None:
        names = [f"Column {index}" for index in range(len(values))]
    values, names = _select_largest(values, names, top)

    with open_axes(ax, 4.5, _BAR_INCHES * (len(values) + 2)) as ax:
        colors = ["0.35" if rank < top else "0.75" for rank in range(len(values))]
        _draw_labeled_bars(ax, values, names, colors, "{:.3f}")
        label_axes(ax, "Importance", "")
    return ax


def reasons(
    model: Any,
    X: Any,
    row: int = 0,
    *,
    target: Any = None,
    against: Any = None,
    top: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw each feature's contribution to one row's log odds of one class against another.

    Parameters
    ----------
    model : fitted classifier with `explain`
        The model to draw.
    X, row : table or list of dicts, and an index into it; or one dict
        The row to explain.
    target, against : labels, optional
        By default the row's most probable class, and the most probable of the others. A bar has
        the colour of the class that it favours.
    top : int
        The columns to show; the rest share one bar.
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
    >>> ax = plot.reasons(model, X, row=70)
    """
    check_count(top, "top", 1)
    if not hasattr(model, "explain"):
        raise ValueError(f"{type(model).__name__} has no explain method; use a PVMClassifier.")
    is_record = isinstance(X, Mapping) and not all(map(is_column, X.values()))
    X = [X] if is_record else X if isinstance(X, list) else as_table(X)
    _check_row(row, count_rows(X))
    explanation = model.explain(select_rows(X, np.array([row])))
    classes, contributions = np.asarray(model.classes_), np.asarray(explanation.values)[0]
    base = np.reshape(explanation.base_values, len(classes))
    base_probabilities, probabilities = softmax(base), softmax(base + contributions.sum(axis=0))
    order = np.argsort(-probabilities, kind="stable")
    target_index = order[0] if target is None else get_class_index(target, classes, "target")
    against_index = (
        order[order != target_index][0]
        if against is None
        else get_class_index(against, classes, "against")
    )
    if target_index == against_index:
        raise ValueError(f"against must be another class than the target, {classes[target_index]}.")
    data = as_table(explanation.data)
    row_values = [
        np.asarray(get_column(data, index), dtype=object)[0] for index in range(len(contributions))
    ]
    names = [
        f"{name} = {_format_value(value)}"
        for name, value in zip(explanation.feature_names, row_values, strict=True)
    ]
    values, names = _select_largest(
        contributions[:, target_index] - contributions[:, against_index], names, top
    )

    colors = get_class_colors(classes)
    with open_axes(ax, 4.5, _BAR_INCHES * (len(values) + 2)) as ax:
        favoured_classes = np.where(values > 0, target_index, against_index)
        _draw_labeled_bars(ax, values, names, colors[favoured_classes], "{:+.2f}")
        pair = target_index, against_index
        add_legend(ax, [(Patch(color=colors[index]), f"For {classes[index]}") for index in pair])
        title = f"Probability of {classes[target_index]}: {probabilities[target_index]:.3g}"
        base_note = f"from {base_probabilities[target_index]:.3g} at the mean training log odds"
        # The softmax is not linear, so its value at the mean is not the mean probability.
        if (priors := getattr(model, "priors_", None)) is not None:
            base_note += f" (base rate {priors[target_index]:.3g})"
        title += f",\n{base_note}"
        label_axes(
            ax,
            f"Change in the log odds of {classes[target_index]} against {classes[against_index]}",
            "",
            title,
        )
        ax.title.set_fontsize("medium")
    return ax


def effect(
    model: Any,
    X: Any,
    column: int | str,
    *,
    target: Any = None,
    row: int | None = None,
    level: float = 0.9,
    resolution: int = 100,
    ax: Axes | None = None,
) -> Axes:
    """Draw the probability as one column varies, with its interval if the model gives one.

    Parameters
    ----------
    model : fitted classifier with `predict_proba`, and for the interval `predict_interval`
        The model to draw.
    X, column : table, and a column index or name
        They give the values to try. Of many levels, the 30 most frequent are drawn.
    target : label, optional
        The class to draw: by default the second of two, else all.
    row : int, optional
        Hold the other columns as in this row of `X`, not at their medians or modes.
    level : float, default=0.9
        The confidence level of the interval.
    resolution : int, default=100
        The maximum number of values to evaluate.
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
    >>> ax = plot.effect(model, X, "petal width (cm)")
    """
    check_is_fitted(model)
    check_level(level)
    check_count(resolution, "resolution", 2)
    if takes_kernel_matrix(model):
        raise ValueError("A model with a precomputed kernel has no columns to vary.")
    if not hasattr(model, "predict_proba"):
        raise ValueError(f"model must have predict_proba; got {model!r}.")
    X, classes = as_table(X), np.asarray(model.classes_)
    if row is not None:
        _check_row(row, X.shape[0])
    (index,) = resolve_column_indices([column], get_column_names(X), "column")
    target_index = resolve_target_class(target, classes, "target")
    class_indices = range(len(classes)) if target_index is None else [target_index]
    varied = read_axis_column(X, index)
    grid = _choose_grid(varied, resolution)

    def predict(query_values: Any) -> np.ndarray:
        """Return (rows, classes, 3): the probability and its bounds, which may be NaN."""
        rows = build_query_rows(X, {index: query_values}, row)
        estimate = model.predict_proba(rows)
        if not hasattr(model, "predict_interval"):
            return np.dstack([estimate, np.full((*estimate.shape, 2), np.nan)])
        return np.dstack([estimate, model.predict_interval(rows, level=level)])

    curves = predict(get_nearest_values(X, index, varied, grid))
    missing_rows = np.flatnonzero(np.isnan(varied.values))
    missing_estimates = (
        predict(take_values(get_column(X, index), missing_rows[:1])) if missing_rows.size else None
    )

    colors = get_class_colors(classes)
    with open_axes(ax, 5.5, get_legend_height(len(class_indices))) as ax:
        entries: list[Entry] = []
        for rank, class_index in enumerate(class_indices):
            # Offset the classes, so that their error bars do not overlap.
            shift = 0.5 * ((rank + 0.5) / len(class_indices) - 0.5)
            if varied.kind == "levels":
                line = _draw_error_bars(
                    ax, np.arange(len(grid)) + shift, curves[:, class_index], colors[class_index]
                )
            else:
                estimate, low, high = curves[:, class_index].T
                ax.fill_between(grid, low, high, color=colors[class_index], alpha=0.2, linewidth=0)
                (line,) = ax.plot(grid, estimate, color=colors[class_index])
            if missing_estimates is not None:
                step = 0.1 * (np.ptp(grid) or 1)
                _draw_error_bars(
                    ax,
                    np.array([grid[-1] + step * (1 + shift)]),
                    missing_estimates[:, class_index],
                    colors[class_index],
                )
            entries.append((line, classes[class_index]))
        _set_grid_ticks(ax, varied, grid, has_missing=missing_estimates is not None)
        ax.set_ylim(0, min(ax.get_ylim()[1], 1.02))
        if target_index is None:
            add_legend(ax, entries)
        quantity_name = (
            "Probability" if target_index is None else f"Probability of {classes[target_index]}"
        )
        if hasattr(model, "predict_interval"):
            quantity_name += f", with {100 * level:g}% interval"
        reference = "at typical values" if row is None else f"as in row {row}"
        label_axes(
            ax,
            varied.name,
            quantity_name,
            f"Other columns held {reference}" if X.shape[1] > 1 else None,
        )
    return ax


def _check_row(row: Any, row_count: int) -> None:
    check_count(row, "row", 0)
    if row >= row_count:
        raise ValueError(f"row must be an index from 0 to {row_count - 1}; got {row}.")


def _select_largest(
    values: np.ndarray, names: Sequence[Any], top: int
) -> tuple[np.ndarray, list[str]]:
    """Keep the `top` values by magnitude, followed by the sum of any others."""
    order = np.argsort(-np.abs(values), kind="stable")
    top_indices, other_indices = order[:top], order[top:]
    labels = [str(names[index]) for index in top_indices]
    if other_indices.size == 0:
        return values[top_indices], labels
    others = (
        f"{other_indices.size:,} other columns"
        if other_indices.size > 1
        else str(names[other_indices[0]])
    )
    return np.append(values[top_indices], values[other_indices].sum()), [*labels, others]


def _draw_labeled_bars(
    ax: Axes, values: np.ndarray, names: list[str], colors: Any, number_format: str
) -> None:
    bars = ax.barh(np.arange(len(values)), values, color=colors)
    ax.bar_label(bars, [number_format.format(value) for value in values], padding=3, size="small")
    ax.axvline(0, color="0.3", linewidth=0.8)
    set_tick_labels(ax.yaxis, range(len(values)), names)
    ax.margins(x=0.16)
    ax.set_ylim(len(values) - 0.4, -0.6)


def _format_value(value: Any) -> str:
    if is_missing(value):
        return MISSING_LABEL
    text = f"{value:.6g}" if isinstance(value, Real) and not isinstance(value, bool) else str(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[: _MAX_VALUE_LENGTH - 1]}…"


def _choose_grid(column: Column, resolution: int) -> np.ndarray:
    """Choose the query values: the most frequent levels, the distinct numbers, or a range."""
    present = column.values[~np.isnan(column.values)]
    distinct, counts = np.unique(present, return_counts=True)
    if column.kind == "levels":
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:MAX_LABELED_LEVELS]])
    low, high = np.quantile(present, [_TAIL_FRACTION, 1 - _TAIL_FRACTION], method="nearest")
    if len(distinct) <= MAX_LABELED_LEVELS or low == high:
        low, high = distinct[0], distinct[-1]
    in_range = distinct[(low <= distinct) & (distinct <= high)]
    if column.is_continuous and len(distinct) > MAX_LABELED_LEVELS:
        return np.linspace(low, high, resolution)
    return in_range[np.unique(np.linspace(0, len(in_range) - 1, resolution).round().astype(int))]


def _draw_error_bars(ax: Axes, coordinates: np.ndarray, estimates: np.ndarray, color: Any) -> Any:
    estimate, low, high = estimates.T
    ax.vlines(coordinates, low, high, color=color, alpha=0.6)
    return ax.plot(coordinates, estimate, "o", color=color, markersize=5)[0]


def _set_grid_ticks(ax: Axes, column: Column, grid: np.ndarray, *, has_missing: bool) -> None:
    """Label the levels, or draw a rug with a mark at every second percentile."""
    if column.kind == "levels":
        set_tick_labels(ax.xaxis, range(len(grid)), [column.levels[int(rank)] for rank in grid])
        ax.set_xlim(-0.5, len(grid) - 0.5)
        return
    set_axis_ticks(ax.xaxis, column)
    transform = ax.get_xaxis_transform()
    rug = np.nanquantile(column.values, np.linspace(0.01, 0.99, 50), method="nearest")
    ax.vlines(rug, 0, 0.025, transform=transform, color="0.3", linewidth=0.6)
    if has_missing:
        step = 0.1 * (np.ptp(grid) or 1)
        ax.set_xlim(right=grid[-1] + 1.6 * step)
        # Missing values have no numeric coordinate, so they get a shaded band without a tick.
        ax.axvspan(grid[-1] + 0.4 * step, grid[-1] + 1.6 * step, color="0.94", zorder=0)
        ax.set_xticks([t for t in ax.get_xticks() if ax.get_xlim()[0] <= t <= grid[-1]])
        below: dict[str, Any] = {"xytext": (0, -18), "textcoords": "offset points", "va": "top"}
        ax.annotate(MISSING_LABEL, (grid[-1] + step, 0), xycoords=transform, ha="center", **below)
