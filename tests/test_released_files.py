"""Pickles, joblib files and model files of releases 0.1.0 and 0.2.0 open with their outputs.

Each release wrote its own files and recorded its outputs in `expected.json`. They are never
rewritten, since they represent the files that users have.
"""

import json
import pickle
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import probsvm
from zoo import assert_same_outputs, compute_outputs

LOADERS = {
    ".pickle": lambda path: pickle.loads(path.read_bytes()),
    ".joblib": joblib.load,
    ".safetensors": probsvm.load,
}
PATHS = sorted(
    path for path in Path(__file__).parent.glob("data/format_*/pickles/*") if path.suffix in LOADERS
)

# scikit-learn warns about a pickle that another scikit-learn version wrote.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


@cache
def read_record(directory):
    return json.loads((directory / "expected.json").read_text())


def build_input(kind, values):
    if kind == "sparse":
        return sparse.csr_array(values)
    if kind != "table":
        return np.array(values)
    table = pd.DataFrame(values)
    return table.assign(
        day=pd.to_datetime(table["day"]),
        wait=pd.to_timedelta(table["wait"], "s"),
        rooms=table["rooms"].astype("category"),
        term=pd.to_datetime(table["term"]).astype("category"),
    )


def assert_same_attributes(model, expected):
    assert [name for name in expected["attributes"] if not hasattr(model, name)] == []
    for name, value in expected.get("attribute_values", {}).items():
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(getattr(model, name), value, 1e-6, 1e-6, err_msg=name)
        else:
            np.testing.assert_array_equal(getattr(model, name), value, err_msg=name)


def assert_same_optional_outputs(model, X, expected):
    """Compare the outputs that only some estimators or releases have."""
    if "encoded" in expected:
        assert model.encoded_names_ == expected["encoded_names"]
        np.testing.assert_array_equal(model.encode(X), expected["encoded"])
    if "votes" in expected:
        np.testing.assert_array_equal(model.predict_votes(X), expected["votes"])
    if "intervals" in expected:
        np.testing.assert_allclose(model.predict_interval(X), expected["intervals"], 0, 1e-4)
    if "explanation" in expected:
        explanation = model.explain(X)
        for name, values in expected["explanation"].items():
            np.testing.assert_allclose(getattr(explanation, name), values, 0, 1e-4, err_msg=name)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parts[-3]}/{path.name}")
def test_file_opens_with_its_recorded_outputs(path):
    record = read_record(path.parent)
    loaded, expected = LOADERS[path.suffix](path), record["models"][path.stem]
    X = build_input(expected["input"], record["inputs"][expected["input"]])
    # The second copy has passed through the current file format.
    for model in (loaded, pickle.loads(pickle.dumps(loaded))):
        if "report" in expected:
            actual = model.to_dict()
            assert {key: actual[key] for key in expected["report"]} == expected["report"]
            assert "accuracy" in str(model).lower()
            model = model.model
        assert_same_outputs(compute_outputs(model, X), expected["outputs"], 1e-5)
        assert_same_attributes(model, expected)
        assert_same_optional_outputs(model, X, expected)
        assert "solves" in model.summary()
