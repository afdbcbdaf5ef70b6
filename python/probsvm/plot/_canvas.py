"""Figures, text, legends and marks, the same in every plot."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

# Text properties that keep matplotlib from reading users' text as mathematics.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
# The reference line for chance level or perfect calibration.
REFERENCE_LINE: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 1}
MARGIN_LINE: dict[str, Any] = {"color": "0.25", "linestyle": "--", "linewidth": 0.9}

_MAX_LEGEND_ROW_COUNT = 30
_PADDING_INCHES = 0.2

Entry = tuple[Any, Any]


@contextmanager
def open_figure() -> Iterator[Figure]:
    """Open a pyplot figure, and close it again if drawing fails."""
    from matplotlib import pyplot

    figure = pyplot.figure(layout="constrained")
    try:
        yield figure
    except Exception:
        pyplot.close(figure)
        raise


@contextmanager
def open_axes(ax: Axes | None, width: float = 5.0, height: float = 4.2) -> Iterator[Axes]:
    """Yield `ax`, or new axes of this size in inches whose figure grows to hold the labels."""
    if ax is not None:
        yield ax
        return
    with open_figure() as figure:
        ax = figure.add_subplot()
        yield ax
        resize_to_fit_labels(figure, width, height)


def resize_to_fit_labels(figure: Figure, width: float, height: float) -> None:
    """Size a figure so that its plots keep these inches however long the text around them is."""
    figure.set_size_inches(width, height)
    plots = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    inner_box = Bbox.union([ax.bbox for ax in plots])
    outer_box = Bbox.union([box for ax in figure.axes if (box := ax.get_tightbbox())])
    margins = np.subtract(outer_box.size, inner_box.size) / figure.dpi + _PADDING_INCHES
    figure.set_size_inches(width + margins[0], height + margins[1])


def label_axes(ax: Axes, x: Any, y: Any, title: str | None = None) -> None:
    """Name the axes and, if there is a title, the plot."""
    ax.set_xlabel(str(x), **LITERAL_TEXT)
    ax.set_ylabel(str(y), **LITERAL_TEXT)
    if title is not None:
        ax.set_title(title, **LITERAL_TEXT)


def set_tick_labels(axis: Any, indices: Iterable[float], names: Iterable[Any]) -> None:
    """Label ticks, rotated on the x axis where they could overlap."""
    texts = [str(name) for name in names]
    style = {"fontsize": "small", **LITERAL_TEXT}
    longest = max(map(len, texts))
    if axis.axis_name == "x" and longest > 2 and longest * len(texts) > 36:
        style.update(rotation=45 if len(texts) <= 12 else 90, rotation_mode="anchor", ha="right")
        style.update(va="top" if len(texts) <= 12 else "center")
    axis.set_ticks(list(indices), texts, **style)


def add_legend(
    ax: Axes, entries: Sequence[Entry], *, title: str | None = None, location: str | None = None
) -> None:
    """List (artist, name) pairs beside the axes, or inside them at `location`."""
    placement: dict[str, Any] = {"loc": location}
    if location is None:
        placement = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0}
    # Names are set afterwards, since matplotlib drops those that start with an underscore.
    legend = ax.legend(
        [artist for artist, _ in entries],
        [""] * len(entries),
        title=title,
        alignment="left",
        fontsize="small",
        labelspacing=0.25,
        ncols=1 + (len(entries) - 1) // _MAX_LEGEND_ROW_COUNT,
        frameon=location is not None,
        **placement,
    )
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=str(name), **LITERAL_TEXT)


def get_legend_height(entry_count: int) -> float:
    """Return a height in inches for axes beside a legend of `entry_count` entries."""
    return max(4.2, 0.17 * min(entry_count + 1, _MAX_LEGEND_ROW_COUNT + 1))


def make_legend_marker(marker: str, color: Any = "0.4", **style: Any) -> Line2D:
    """Make a legend symbol."""
    return Line2D([], [], linestyle="none", marker=marker, color=color, **style)


def add_colorbar(ax: Axes, colored: ScalarMappable, label: str, **options: Any) -> None:
    """Add a colour bar under the axes, which leaves the side to the legend."""
    bar = ax.figure.colorbar(colored, ax=ax, location="bottom", aspect=35, **options)
    bar.set_label(label, **LITERAL_TEXT)


def circle_support_vectors(ax: Axes, points: np.ndarray, model: Any) -> Entry:
    """Circle the model's support vectors among its training points."""
    training_row_count = getattr(model, "shape_fit_", points.shape)[0]
    if training_row_count != len(points) or np.max(model.support_, initial=0) >= len(points):
        raise ValueError(
            f"X has {len(points)} rows that are not the model's training rows, so its support "
            "vectors cannot be marked; "
            "pass support_vectors=False."
        )
    x, y = points[model.support_].T
    # Hundreds of heavy rings would hide the points that they mark.
    size, width = (70, 0.6) if len(x) <= 100 else (36, 0.25)
    rings = ax.scatter(x, y, size, facecolors="none", edgecolors="0.15", linewidths=width)
    return rings, "Support vector"


def compute_class_medians(
    points: np.ndarray, indices: np.ndarray
) -> list[tuple[int, float, float]]:
    """Return each class's index and the median of its points."""
    is_finite = ~np.isnan(points).any(axis=1)
    points, indices = points[is_finite], indices[is_finite]
    return [
        (class_index, *np.median(points[indices == class_index], axis=0))
        for class_index in np.unique(indices)
    ]


def annotate_classes(
    ax: Axes, annotations: Iterable[tuple[int, float, float]], classes: np.ndarray
) -> list[str]:
    """Write at each (class, x, y) the class's name, or a number if names are long.

    Returns the legend names. Used when there are more classes than distinct colours or markers.
    """
    legend_names = tags = [str(label) for label in classes]
    if max(map(len, tags)) > 3:
        tags = [str(number) for number in range(1, len(classes) + 1)]
        legend_names = [f"{tag}: {name}" for tag, name in zip(tags, legend_names, strict=True)]
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.9, "linewidth": 0}
    for index, x, y in annotations:
        ax.text(x, y, tags[index], ha="center", va="center", size="small", bbox=box, **LITERAL_TEXT)
    return legend_names
