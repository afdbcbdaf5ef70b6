"""The difference between two models that were scored on the same rows."""

from dataclasses import dataclass

from scipy import stats

from ._intervals import CONFIDENCE_LEVEL, Interval, Replicates, estimate_standard_error
from ._metrics import LOWER_IS_BETTER, METRIC_TITLES, METRICS, Scores
from ._rendering import Block, format_interval, format_score, render_html, render_text

# A smaller difference is rounding.
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class PairedComparison:
    """The result of `Report.compare`. Each dict is keyed by metric, with None where undefined.

    Attributes
    ----------
    names : tuple of str
        The two estimators.
    first, second, difference : dict
        Their pooled scores, and the first minus the second.
    intervals : dict
        The 95% interval of each difference, as (low, high).
    p_values : dict
        The two-sided p-value of each difference, under the hypothesis of equal performance.
    """

    names: tuple[str, str]
    first: Scores
    second: Scores
    difference: Scores
    intervals: dict[str, Interval | None]
    p_values: Scores

    def _build_blocks(self) -> list[Block]:
        table = [
            ["", "First", "Second", "Difference", f"{CONFIDENCE_LEVEL:.0%} interval", "p", "Better"]
        ]
        for name, title in METRIC_TITLES.items():
            if (difference := self.difference.get(name)) is not None:
                p_value, better = self.p_values[name], "unclear"
                if p_value is not None and p_value < 1 - CONFIDENCE_LEVEL:
                    better = "first" if (difference < 0) == (name in LOWER_IS_BETTER) else "second"
                scores = format_score(self.first[name]), format_score(self.second[name])
                change = format_score(difference, "+"), format_interval(self.intervals[name], "+")
                p_text = (
                    "<0.001" if p_value is not None and p_value < 0.001 else format_score(p_value)
                )
                table.append([title, *scores, *change, p_text, better])
        return [
            f"{self.names[0]} (first) against {self.names[1]} (second), on the same folds",
            table,
        ]

    def __repr__(self) -> str:
        return render_text(self._build_blocks())

    def _repr_html_(self) -> str:
        return render_html(self._build_blocks())


def compare_paired(
    names: tuple[str, str],
    scores: tuple[Scores, Scores],
    replicates: Replicates,
) -> PairedComparison:
    """Compare two sets of scores, given the jackknife `replicates` of their differences."""
    result = PairedComparison(
        names, *scores, dict.fromkeys(METRICS), dict.fromkeys(METRICS), dict.fromkeys(METRICS)
    )
    for name in METRICS:
        first, second = scores[0][name], scores[1][name]
        if first is None or second is None:
            continue
        result.difference[name] = difference = first - second
        if standard_error := estimate_standard_error(replicates[name]):
            result.intervals[name] = (
                difference - standard_error.margin,
                difference + standard_error.margin,
            )
            t_statistic = (
                abs(difference)
                / max(standard_error.error, _NEGLIGIBLE)
                * (abs(difference) > _NEGLIGIBLE)
            )
            result.p_values[name] = float(
                2 * stats.t.sf(t_statistic, standard_error.degrees_of_freedom)
            )
    return result
