"""Observed frequency against predicted probability."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike
from scipy.special import expit

from .._analysis.checks import (
    as_labels,
    as_weights,
    check_count,
    check_level,
    encode_group_indices,
    get_class_indices,
    resolve_target_class,
)
from .._analysis.proportions import (
    Bin,
    compute_effective_count,
    compute_wilson_interval,
    summarise_bins,
)
from ._canvas import REFERENCE_LINE, Entry, add_legend, label_axes, open_axes
from ._colors import NEUTRAL, get_class_colors
from ._probabilities import as_probabilities, resolve_column_classes, select_probability

# An event rate within this distance of 0 or 1 would occupy only a corner of a linear plot.
_LOGIT_SCALE_RATE = 0.15
_MIN_BIN_COUNT, _MAX_BIN_COUNT = 3, 10
_MAX_LABELED_BINS = 12
_HISTOGRAM_BIN_COUNT = 40
_HISTOGRAM_LABEL = "rows by probability"
# Models that share a plot differ in marker and line, and in colours that no early class has.
_MODEL_STYLES = [
    {"color": "black", "marker": "o", "linestyle": "-"},
    {"color": "#aa3377", "marker": "s", "linestyle": "--"},
    {"color": "#999933", "marker": "^", "linestyle": "-."},
    {"color": "#6655cc", "marker": "D", "linestyle": ":"},
    {"color": "0.55", "marker": "v", "linestyle": "-"},
]


def reliability(
    y: ArrayLike,
    probabilities: Any,
    *,
    classes: ArrayLike | None = None,
    target: Any = None,
    bins: int | None = None,
    strategy: str = "auto",
    scale: str = "auto",
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often a class occurs against its predicted probability; the diagonal is perfect.

    Each bin has an error band and its counts, events / rows. A strip on top shows where the
    probabilities lie.

    Parameters
    ----------
    y : array of shape (rows,)
        The true labels.
    probabilities : array or frame of shape (rows, classes)
        A vector is the probability of the second of two classes.
    classes : array, optional
        The class of each column; by default a frame's header, or the sorted labels.
    target : label, optional
        The class: by default the second of two, else each row's most probable.
    bins : int, optional
        By default from 3 to 10, as many as the rows can support.
    strategy : {"auto", "quantile", "uniform"}
        Bins that are finer where the outcome is uncertain, of equal counts, or of equal widths.
    scale : {"auto", "linear", "logit"}
        "logit" stretches both ends, and is chosen for an event that is rare or nearly certain.
    level : float
        The confidence of each bin's band.
    sample_weight, groups : array of shape (rows,), optional
        Unequal weights, and groups of correlated rows, widen the bands.
    label : str, optional
        To compare models, draw each on the same `ax` with a label. The first sets the scale.
    ax : Axes, optional
        The target axes; by default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> from probsvm import plot
    >>> ax = plot.reliability([0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.4, 0.5, 0.8, 0.9])
    """
    check_level(level)
    if scale not in ("auto", "linear", "logit"):
        raise ValueError(f"scale must be 'auto', 'linear' or 'logit'; got {scale!r}.")
    matrix = as_probabilities(probabilities)
    y = as_labels(y, "y", len(matrix))
    weights, group_indices = as_weights(sample_weight, len(y)), encode_group_indices(groups, len(y))
    classes = resolve_column_classes(probabilities, matrix.shape[1], classes, y)
    column = resolve_target_class(target, classes, "target")
    values, quantity_name = select_probability(matrix, classes, column)
    predicted_class = matrix.argmax(axis=1) if column is None else column
    is_event = np.equal(get_class_indices(y, classes, "y"), predicted_class)
    bin_indices = _assign_bins(values, is_event, weights, bins, strategy)
    bin_summaries = summarise_bins(bin_indices, values, is_event, weights, group_indices)
    predicted, observed, *_, effective_row_count = np.transpose(bin_summaries)
    low, high = compute_wilson_interval(observed, effective_row_count, level)
    if scale == "auto":
        rate = np.average(is_event, weights=weights)
        scale = "logit" if min(rate, 1 - rate) < _LOGIT_SCALE_RATE else "linear"

    with open_axes(ax, 4.4, 5.0) as ax:
        if not _get_histogram_axes(ax):
            _prepare_axes(ax, scale, max_bin_size=effective_row_count.max())
        previous_entries = _get_legend_entries(ax)
        style: dict[str, Any] = _MODEL_STYLES[len(previous_entries) % len(_MODEL_STYLES)]
        if label is None and not previous_entries:
            style = style | {
                "color": NEUTRAL if column is None else get_class_colors(classes)[column]
            }
        ax.fill_between(predicted, low, high, color=style["color"], alpha=0.15, linewidth=0)
        ax.vlines(predicted, low, high, color=style["color"], alpha=0.5, linewidth=1)
        (curve,) = ax.plot(predicted, observed, markersize=4.5, clip_on=False, **style)
        _fit_limits(ax)
        _draw_histogram(ax, values, style["color"], filled=label is None)
        if label is not None:
            add_legend(ax, [*previous_entries, (curve, label)], location="upper left")
        elif len(bin_summaries) <= _MAX_LABELED_BINS:
            _write_counts(ax, bin_summaries)
        label_axes(ax, quantity_name, f"Observed frequency, with {100 * level:g}% band")
    return ax


def _assign_bins(
    values: np.ndarray, is_event: np.ndarray, weights: np.ndarray, bins: int | None, strategy: str
) -> np.ndarray:
    if strategy not in ("auto", "quantile", "uniform"):
        raise ValueError(f"strategy must be 'auto', 'quantile' or 'uniform'; got {strategy!r}.")
    if bins is None:
        # Only rows with an uncertain outcome carry information about calibration.
        information = compute_effective_count(weights) * np.average(
            (is_event - values) ** 2, weights=weights
        )
        bins = int(np.clip(np.sqrt(information), _MIN_BIN_COUNT, _MAX_BIN_COUNT))
    check_count(bins, "bins", 1)
    edges = np.arange(1, bins) / bins
    if strategy != "uniform":
        mass, variances = weights / weights.sum(), weights * values * (1 - values)
        if strategy == "auto" and variances.any():
            # Quantiles would spend nine bins in ten on the near-certain rows of a rare class.
            mass = 0.25 * mass + 0.75 * variances / variances.sum()
        order = np.argsort(values)
        edges = values[order[np.searchsorted(mass[order].cumsum(), edges - 1e-12)]]
    return np.searchsorted(edges, values)


def _get_histogram_axes(ax: Axes) -> list[Any]:
    return [child for child in ax.child_axes if child.get_label() == _HISTOGRAM_LABEL]  # type: ignore[attr-defined]


def _prepare_axes(ax: Axes, scale: str, max_bin_size: float) -> None:
    """Set the scale, and draw what all the models of one plot share."""
    histogram_axes = ax.inset_axes((0, 1.02, 1, 0.13), label=_HISTOGRAM_LABEL)
    if scale == "logit":
        # Log odds with a margin of about one row of a bin, so that 0 and 1 stay finite.
        margin = min(1 / max_bin_size, 0.02)

        def forward(p: np.ndarray) -> np.ndarray:
            p = np.clip(p, -margin / 2, 1 + margin / 2)
            return np.log((p + margin) / (1 - p + margin))

        def inverse(odds: np.ndarray) -> np.ndarray:
            return expit(odds) * (1 + 2 * margin) - margin

        for set_scale in (ax.set_xscale, ax.set_yscale, histogram_axes.set_xscale):
            set_scale("function", functions=(forward, inverse))
    ax.plot([0, 1], [0, 1], **REFERENCE_LINE)
    histogram_axes.spines[["top", "right"]].set_visible(False)
    histogram_axes.set_xticks([])
    histogram_axes.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    histogram_axes.tick_params(labelsize="x-small")
    histogram_axes.set_ylabel("Rows", size="small")


def _fit_limits(ax: Axes) -> None:
    """Give both axes one range: all of a linear scale, or else what the bands drawn so far need."""
    scale, ends = ax.xaxis.get_transform(), np.array([0.0, 1.0])
    if ax.get_xscale() != "linear":
        drawn = np.vstack([path.vertices for band in ax.collections for path in band.get_paths()])
        ends = np.array([drawn.min(), drawn.max()])
    low, high = scale.transform(ends)
    padding = 0.03 * (high - low)
    limits = tuple(scale.inverted().transform(np.array([low - padding, high + padding])))
    ax.set(xlim=limits, ylim=limits)
    _get_histogram_axes(ax)[0].set_xlim(limits)
    for axis in (ax.xaxis, ax.yaxis):
        if ax.get_xscale() != "linear":
            axis.set_major_locator(FixedLocator(_choose_round_ticks(scale, limits)))
            axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")


def _choose_round_ticks(scale: Any, limits: tuple[float, ...]) -> list[float]:
    """Choose round probabilities, the roundest first, wherever there is room for their labels."""
    small = [digit / 10**power for digit in (1, 2, 5, 3) for power in range(1, 6)]
    min_spacing = np.ptp(scale.transform(np.array(limits))) / 9.5
    ticks: list[float] = []
    for tick in [0.0, 1.0, 0.5, *(p for end in small for p in (end, 1 - end))]:
        coordinates = scale.transform(np.array([tick, *ticks]))
        if (
            limits[0] <= tick <= limits[1]
            and (np.abs(coordinates[1:] - coordinates[0]) > min_spacing).all()
        ):
            ticks.append(tick)
    return sorted(ticks)


def _draw_histogram(ax: Axes, values: np.ndarray, color: Any, *, filled: bool) -> None:
    scale = ax.xaxis.get_transform()
    low, high = scale.transform(np.array([0.0, 1.0]))
    # The bars go on beyond the limits, which a later model may widen.
    widths = min((high - low) / np.ptp(scale.transform(np.array(ax.get_xlim()))), 10)
    edges = np.linspace(low, high, round(_HISTOGRAM_BIN_COUNT * widths) + 1)
    counts, _ = np.histogram(scale.transform(values).clip(low, high), edges)
    edges = scale.inverted().transform(edges)
    _get_histogram_axes(ax)[0].stairs(counts, edges, color=color, fill=filled, alpha=0.6)


def _write_counts(ax: Axes, bin_summaries: list[Bin]) -> None:
    """Write events / rows upright beside each bin, in the half of the plot that is empty there."""
    scale = ax.xaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_xlim()))
    line_height, last = 0.03, -np.inf
    for entry in bin_summaries:
        horizontal, vertical = (
            scale.transform(np.array([entry.predicted, entry.observed])) - low
        ) / (high - low)
        last = max(horizontal, last + line_height)
        ax.text(
            last,
            0.98 if vertical < 0.5 else 0.02,
            f"{entry.event_count:,} / {entry.row_count:,}",
            transform=ax.transAxes,
            rotation=90,
            ha="center",
            va="top" if vertical < 0.5 else "bottom",
            size="x-small",
            color="0.35",
        )


def _get_legend_entries(ax: Axes) -> list[Entry]:
    legend = ax.get_legend()
    if legend is None:
        return []
    names = [text.get_text() for text in legend.get_texts()]
    return list(zip(legend.legend_handles, names, strict=True))
