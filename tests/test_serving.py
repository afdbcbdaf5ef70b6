"""Serving: the fast path for one dict of scalars, and the import."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest

from probsvm import SVC, PVMClassifier

RECORD = {"x": 0.5, "size": "<5", "plan": "plus", "day": "2020-03-04", "note": "late again"}


@cache
def fit_model(estimator_type):
    rng = np.random.default_rng(0)
    words = np.array(["late", "again", "paid", "early", "never", "called", "twice", "moved"])
    X = pd.DataFrame(
        {
            "id": [f"c{row}" for row in range(300)],
            "x": rng.normal(size=300),
            "size": np.where(rng.random(300) < 0.3, "<5", rng.integers(5, 90, 300).astype(str)),
            "plan": rng.choice(["basic", "plus"], 300),
            "day": pd.to_datetime(rng.integers(18_000, 19_000, 300), unit="D"),
            "note": [" ".join(rng.choice(words, 6)) for _ in range(300)],
        }
    )
    y = X["x"] + (X["plan"] == "plus") + X["note"].str.count("late") - (X["size"] == "<5") > 1
    return estimator_type().fit(X if estimator_type is PVMClassifier else X[["x", "plan"]], y)


def predict_or_describe_error(model, rows):
    predict = getattr(model, "decision_function", None) or model.predict_proba
    try:
        return predict(rows).tolist()
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("estimator_type", [PVMClassifier, SVC])
@pytest.mark.parametrize("column", [*RECORD, "unknown"])
def test_a_record_gives_the_result_or_error_of_a_list_of_records(estimator_type, column):
    model = fit_model(estimator_type)
    values = [None, np.nan, np.inf, 7, True, 2**70, "12", "", "new", np.float32(2), Decimal("1.5")]
    for value in [*values, pd.NA, dt.date(2020, 1, 2), pd.Timestamp(0), b"plus", 1j]:
        record = RECORD | {column: value}
        assert predict_or_describe_error(model, record) == predict_or_describe_error(
            model, [record]
        )


def test_a_dict_of_columns_is_no_record():
    model, columns = (
        fit_model(PVMClassifier),
        {name: (value,) * 2 for name, value in RECORD.items()},
    )
    np.testing.assert_array_equal(model.predict_proba(columns), model.predict_proba([RECORD] * 2))
    with pytest.raises(ValueError, match="lacks the column 'plan'"):
        model.predict_proba({name: value for name, value in RECORD.items() if name != "plan"})


def test_import_loads_no_module_that_only_evaluation_needs():
    code = "import sys, probsvm; sys.exit('sklearn.model_selection' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
