"""The plots take tables with strings, dates and missing values."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn.dummy import DummyClassifier

from plot_cases import CLASS_PLOTS, CODES, NAMES, PROBABILITIES, X, Y, get_point_sets
from probsvm import plot


def make_mixed_frame(library):
    def insert_missing(values, period):
        return [None if row % period == 0 else value for row, value in enumerate(values)]

    return library.DataFrame(
        {
            "length": insert_missing(X[:, 2].tolist(), 10),
            "site": insert_missing(NAMES[CODES // 2].tolist(), 7),
            "day": insert_missing(
                [datetime.date(2020, 1, 1) + datetime.timedelta(d) for d in range(150)], 11
            ),
            "wet": insert_missing((X[:, 1] > 3).tolist(), 13),
            "name": [f"row {row}" for row in range(150)],
            "empty": [None] * 150,
        }
    )


class RecordingClassifier(DummyClassifier):
    def predict_proba(self, x):
        self.queries_ = [*getattr(self, "queries_", []), x]
        return super().predict_proba(x)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("name", ["scatter", "regions", "heatmap", "profiles", "effect"])
def test_strings_dates_and_missing_values_are_drawn(name, library, ax):
    frame = make_mixed_frame(library)
    CLASS_PLOTS[name](frame, Y, DummyClassifier().fit(frame, Y), PROBABILITIES, ax=ax)
    ax.figure.draw_without_rendering()
    if name == "scatter":
        assert np.isfinite(np.vstack(get_point_sets(ax))).sum() == 300
    elif name == "regions":
        assert ax.get_xlabel() == "length (15 missing, not shown)"
        assert [text.get_text() for text in ax.get_yticklabels()] == [*NAMES[:2], "(missing)"]
    elif name == "effect":
        assert [text.get_text() for text in ax.texts] == ["(missing)"]
    else:
        ticks = [text.get_text() for text in ax.get_xticklabels()]
        assert ticks == ["length", f"site = {NAMES[1]}", "day", "wet"]


@pytest.mark.parametrize("library", [pd, pl])
def test_new_rows_are_read_as_the_training_rows_were(library):
    frame = make_mixed_frame(library)
    all_rows_ax = plot.probability_scatter(
        frame, Y, PROBABILITIES, rows=[140], ax=Figure().add_subplot()
    )
    single_row_ax = plot.probability_scatter(
        frame, Y, PROBABILITIES[140:141], X_new=frame[140:141], ax=Figure().add_subplot()
    )
    np.testing.assert_allclose(get_point_sets(single_row_ax), get_point_sets(all_rows_ax))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("column", ["site", "day", "wet"])
def test_effect_queries_values_of_the_column_type(column, library, ax):
    frame = make_mixed_frame(library)
    model = RecordingClassifier().fit(frame, Y)
    plot.effect(model, frame, column, row=3, ax=ax)
    ax.figure.draw_without_rendering()
    queried_values = [cell for rows in model.queries_ for cell in rows[column].to_list()]
    assert len(queried_values) > 2
    assert set(map(str, queried_values)) <= set(map(str, frame[column].to_list()))
    assert set(model.queries_[0]["name"].to_list()) == {"row 3"}
