"""The text that `summary()` returns."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ._tables import Reader

# Numeric columns beyond this many are counted, not listed.
_MAX_NAMES = 50
# The width of a line within its section, which is indented by 2.
_LINE_WIDTH = 98


class Summary(str):
    """A string whose repr is its text, so that notebooks and the REPL show it unquoted."""

    def __repr__(self) -> str:
        return str(self)


def build_summary(
    estimator: Any,
    statistics: Mapping[str, Any],
    reports: Sequence[dict[str, Any]],
    quality: Sequence[str] = (),
    importance: Sequence[str] = (),
    stages: Sequence[str] = (),
) -> Summary:
    """Format the estimator's repr and each non-empty section. None statistics are omitted."""
    status_counts = Counter(report["status"].replace("_", " ") for report in reports)
    lines = {
        **statistics,
        "solves": ", ".join(f"{count} {status}" for status, count in status_counts.items()),
        "steps": sum(report["iterations"] for report in reports),
        "largest gradient": max(report["violation"] for report in reports),
    }
    width = max(map(len, lines))
    training = [
        f"{name:<{width}}  {f'{value:.4g}' if isinstance(value, float) else value}"
        for name, value in lines.items()
        if value is not None
    ]
    sections = {
        "Out of fold": quality,
        "Columns": _describe_columns(estimator._reader),
        "Importance": importance,
        "Stages": [
            line
            for stage in stages
            for line in textwrap.wrap(stage, _LINE_WIDTH, subsequent_indent="  ")
        ],
        "Training": training,
    }
    parts = ("\n  ".join([title, *section]) for title, section in sections.items() if section)
    return Summary("\n".join([repr(estimator), *parts]))


def _describe_columns(reader: Reader | None) -> list[str]:
    """Describe the column types, with one line for each type."""
    if reader is None:
        return []
    groups: dict[tuple[str, str], list[str]] = {}
    for name, kind, details, _ in reader.schema.fields():
        if kind == "categories":
            groups.setdefault((kind, ""), []).append(f"{name!r} ({details})")
        else:
            groups.setdefault((kind, details), []).append(repr(name))
    lines = []
    for (kind, details), names in groups.items():
        if (kind, details) == ("numbers", "") and len(names) > _MAX_NAMES:
            names = [*names[:_MAX_NAMES], f"and {len(names) - _MAX_NAMES} more"]
        heading = f"{kind} ({details})" if details else kind
        lines += _wrap_items(f"{heading}:", names)
    return lines


def _wrap_items(heading: str, items: Sequence[str]) -> list[str]:
    """Join `items` with commas after `heading`, and break lines only between items."""
    lines = [heading]
    for index, item in enumerate(items):
        text = item if index == len(items) - 1 else f"{item},"
        if index and len(lines[-1]) + 1 + len(text) > _LINE_WIDTH:
            lines.append(" ")
        lines[-1] += f" {text}"
    return lines


def format_class_counts(classes: Sequence[Any], counts: Sequence[int]) -> str:
    parts = ", ".join(f"{label}: {count}" for label, count in zip(classes, counts, strict=True))
    return f"{sum(counts)} ({parts})"
