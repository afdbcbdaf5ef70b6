"""Lays out a `Report` as paragraphs and tables."""

from typing import Any

from .._analysis.proportions import format_count
from ._intervals import CONFIDENCE_LEVEL
from ._metrics import METRIC_TITLES, Scores
from ._rendering import Block, Table, format_interval, format_score

_MAX_LISTED_FEATURES = 20
_MAX_LISTED_SEGMENTS = 50
_MAX_CONFUSION_HEADER_LENGTH = 60
_INTERVAL_TITLE = f"{CONFIDENCE_LEVEL:.0%} interval"
_CLASS_TITLES = {
    "share": "Prevalence",
    "mean_probability": "Mean probability",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "auc": "AUC",
    "average_precision": "Average precision",
}
_SEGMENT_TITLES = {
    "share": "Prevalence",
    "mean_probability": "Mean probability",
    **{name: METRIC_TITLES[name] for name in ("log_loss", "auc", "ks", "accuracy", "cost")},
}
# For each attribute that holds a report on other folds: its column title and its explanation.
_OTHER_FOLDS = {
    "clustered": (
        "Clustered folds",
        "Neighbouring rows are dependent, as replicates are. Random folds score rows like those "
        "in training;\nclustered folds score rows from new clusters. Pass groups= if known.",
    ),
    "forward": (
        "Forward folds",
        "The rows have a time order. Random folds score rows within the training period;\n"
        "forward folds score later rows (out-of-time validation).",
    ),
}


def build_blocks(report: Any) -> list[Block]:
    """Return the paragraphs and tables of a `Report`."""
    blocks: list[Block] = [_format_header(report), _build_score_table(report)]
    blocks.append(_format_legend(report))
    for attribute, (title, explanation) in _OTHER_FOLDS.items():
        if (other := getattr(report, attribute)) is not None:
            blocks += [explanation, _build_comparison_table(report, other, title)]
    if report.threshold is not None:
        blocks.append(
            f"By the costs, {report.positive_class} is predicted where its probability is above "
            f"{report.threshold:.3g}."
        )
    elif report.costs is not None and report.probabilities is not None:
        blocks.append("Each prediction is the class of least expected cost.")
    blocks.append(_build_breakdown_table("Class", report.per_class, _CLASS_TITLES))
    blocks.append(_build_confusion_table(report))
    if report.per_segment is not None:
        blocks += _build_segment_blocks(report.per_segment)
    if report.p_value is not None:
        blocks.append(
            f"Permutation test: p = {report.p_value:.3g}; {report.permutation_scores.size} "
            f"shuffles of the labels had a mean {report._get_tested_metric()} of "
            f"{report.permutation_scores.mean():.3f}."
        )
    if (features := report.selected_features) is not None:
        listed = ", ".join(map(str, features[:_MAX_LISTED_FEATURES]))
        ellipsis = ", ..." if len(features) > _MAX_LISTED_FEATURES else ""
        blocks.append(f"Features of the final model ({len(features)}): {listed}{ellipsis}")
    return [*blocks, *report.notes]


def _format_header(report: Any) -> str:
    method, noun = "not refitted (prefit)", "predictions"
    if report.is_refitted:
        method, noun = f"refitted on each of {len(report.folds)} folds", "held-out predictions"
    groups = "" if report.groups is None else f" in {report._get_group_indices().max() + 1} groups"
    weighted = "" if report.sample_weight is None else ", weighted"
    return (
        f"{report.estimator_name}, {method}: {len(report.rows)} {noun}{groups}{weighted}, "
        f"{len(report.classes)} classes"
    )


def _format_legend(report: Any) -> str:
    subject = "are means over the classes"
    if report.positive_class is not None:
        subject = f"describe class {report.positive_class}"
    training = " The training set is optimistic." if report.is_refitted else ""
    return (
        f"The baseline gives every row the class proportions of y.{training}\n"
        f"AUC, Gini, KS, average precision, precision, recall, specificity and F1 {subject}."
    )


def _list_defined_metrics(report: Any) -> list[str]:
    return [name for name in METRIC_TITLES if report.pooled.get(name) is not None]


def _format_estimate(report: Any, name: str) -> list[str]:
    """Return a metric's pooled value, interval and baseline."""
    interval = format_interval(report.intervals[name])
    return [format_score(report.pooled[name]), interval, format_score(report.baseline[name])]


def _build_score_table(report: Any) -> Table:
    header = ["", "Score", _INTERVAL_TITLE, "Baseline"]
    if report.is_refitted:
        header = ["", "Out of fold", *header[2:], "Fold mean ± SD", "Training set"]
    table = [header]
    for name in _list_defined_metrics(report):
        row = [METRIC_TITLES[name], *_format_estimate(report, name)]
        if report.is_refitted:
            std = "" if report.std[name] is None else f" ± {format_score(report.std[name])}"
            row += [format_score(report.mean[name]) + std, format_score(report.training[name])]
        table.append(row)
    return table


def _build_comparison_table(report: Any, other: Any, title: str) -> Table:
    rows = [
        [METRIC_TITLES[name], format_score(report.pooled[name]), *_format_estimate(other, name)]
        for name in _list_defined_metrics(other)
    ]
    return [["", "Random folds", title, _INTERVAL_TITLE, "Baseline"], *rows]


def _build_breakdown_table(
    key_title: str, breakdown: dict[Any, Scores], titles: dict[str, str]
) -> Table:
    names = [name for name in titles if any(row[name] is not None for row in breakdown.values())]
    rows = [
        [str(key), str(row["rows"]), *(format_score(row[name]) for name in names)]
        for key, row in breakdown.items()
    ]
    return [[key_title, "Rows", *(titles[name] for name in names)], *rows]


def _build_segment_blocks(per_segment: dict[Any, Any]) -> list[Block]:
    by_size = sorted(per_segment, key=lambda segment: -per_segment[segment]["rows"])
    largest = set(by_size[:_MAX_LISTED_SEGMENTS])
    listed = {
        "(missing)" if segment is None else segment: scores
        for segment, scores in per_segment.items()
        if segment in largest
    }
    blocks: list[Block] = [_build_breakdown_table("Segment", listed, _SEGMENT_TITLES)]
    if len(listed) < len(per_segment):
        blocks.append(f"The {len(listed)} largest of {len(per_segment)} segments; see per_segment.")
    return blocks


def _build_confusion_table(report: Any) -> Table:
    names = headers = [str(label) for label in report.classes]
    if sum(map(len, names)) > _MAX_CONFUSION_HEADER_LENGTH:
        headers = [f"#{number}" for number in range(1, len(names) + 1)]
        names = [f"{header} {name}" for header, name in zip(headers, names, strict=True)]
    rows = [
        [name, *map(format_count, counts)]
        for name, counts in zip(names, report.confusion, strict=True)
    ]
    return [["True \\ predicted", *headers], *rows]
