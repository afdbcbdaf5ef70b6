"""The result of `check_drift`."""

from dataclasses import dataclass
from typing import Any

# The text and HTML displays list at most this many columns, in descending order of PSI.
_MAX_DISPLAYED_COLUMNS = 15


@dataclass(frozen=True, repr=False)
class DriftReport:
    """How far new rows are from a model's training distribution.

    Each column and each probability has a dict of these measures:

    - "psi": the population stability index. Below 0.1 is stable, and above 0.25 a large change.
    - "p_value": of a G-test that the distribution is unchanged.
    - "is_drifted": whether the test is significant, at 1% over the whole report, and either the
      PSI is at least 0.1 or all values are missing.
    - "missing_rate" and "training_missing_rate": the fractions of missing values.
    - "unseen_rate" and "training_unseen_rate": the fractions of levels that the model lacks, or of
      numbers outside the training range.

    Attributes
    ----------
    row_count : int
        The number of new rows.
    columns : dict of dicts
        The measures of each column that the model reads, by name.
    probabilities : dict of dicts
        The measures of each class's probability, by label; empty with ``decoder="lp"``.
    drifted_columns : list of str
        The names of the drifted columns, in descending order of PSI.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from probsvm import PVMClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = PVMClassifier().fit(X, y)
    >>> model.check_drift(X).drifted_columns
    []
    >>> X["sepal width (cm)"] *= 10
    >>> model.check_drift(X).drifted_columns
    ['sepal width (cm)']
    """

    row_count: int
    columns: dict[str, dict[str, Any]]
    probabilities: dict[Any, dict[str, Any]]

    @property
    def drifted_columns(self) -> list[str]:
        """The names of the drifted columns, in descending order of PSI."""
        return [name for name, drift in self._sort_columns() if drift["is_drifted"]]

    def to_frame(self) -> Any:
        """Return the measures as a pandas data frame.

        Returns
        -------
        pandas.DataFrame
            One row for each column, indexed by its name, and then one for each probability, indexed
            as "P(label)". The column "kind" is "column" or "probability".
        """
        import pandas as pd

        entries = [(name, "column", drift) for name, drift in self.columns.items()]
        entries += [(name, "probability", drift) for name, drift in self._name_probabilities()]
        index = pd.Index([name for name, _, _ in entries], name="name")
        return pd.DataFrame([{"kind": kind, **drift} for _, kind, drift in entries], index=index)

    def _sort_columns(self) -> list[tuple[str, dict[str, Any]]]:
        return sorted(self.columns.items(), key=lambda entry: -entry[1]["psi"])

    def _name_probabilities(self) -> list[tuple[str, dict[str, Any]]]:
        return [(f"P({label})", drift) for label, drift in self.probabilities.items()]

    def _select_largest(self, count: int) -> list[tuple[str, dict[str, Any]]]:
        """The probability with the largest PSI, followed by the `count` such columns."""
        probabilities = sorted(self._name_probabilities(), key=lambda entry: -entry[1]["psi"])
        # Two classes have the same PSI, so the second, positive one is shown.
        largest = self._name_probabilities()[1:] if len(probabilities) == 2 else probabilities[:1]
        return largest + self._sort_columns()[:count]

    def _build_blocks(self) -> list[Any]:
        def format_rates(drift: dict[str, Any], name: str) -> str:
            return f"{drift[f'training_{name}']:.1%} → {drift[name]:.1%}"

        table = [["", "PSI", "Missing", "Unseen", "Drifted"]]
        for name, drift in self._select_largest(_MAX_DISPLAYED_COLUMNS):
            rates = [format_rates(drift, rate) for rate in ("missing_rate", "unseen_rate")]
            table.append([name, f"{drift['psi']:.3f}", *rates, "yes" * drift["is_drifted"] or "no"])
        heading = (
            f"{len(self.drifted_columns)} of {len(self.columns):,} columns drifted, "
            f"in {self.row_count:,} rows."
        )
        hidden_count = len(self.columns) - _MAX_DISPLAYED_COLUMNS
        footer = [f"{hidden_count:,} columns with a lower PSI are in to_frame()."]
        return [heading, table, *footer * (hidden_count > 0)]

    def __repr__(self) -> str:
        from .evaluation._rendering import render_text

        return render_text(self._build_blocks())

    def _repr_html_(self) -> str:
        from .evaluation._rendering import render_html

        return render_html(self._build_blocks())
