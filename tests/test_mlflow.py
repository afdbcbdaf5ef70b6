"""skops, which is mlflow's default format, loads the models if their public names are trusted."""

import importlib

import numpy as np
import pytest
import skops.io
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import probsvm
from zoo import FORMAT_1, assert_same_outputs, compute_outputs, fit_example_models, generate_blobs

PUBLIC_TYPE_NAMES = [f"probsvm.{name}" for name in probsvm.__all__]


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_1.glob("*.safetensors")))
def test_skops_needs_only_public_names(name):
    model, X = fit_example_models()[name]
    loaded = skops.io.loads(skops.io.dumps(model), trusted=PUBLIC_TYPE_NAMES)
    assert_same_outputs(compute_outputs(loaded, X), compute_outputs(model, X))


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    """mlflow with a tracking store in `tmp_path`, and with telemetry disabled."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    return importlib.import_module("mlflow")


def test_mlflow_logs_and_loads(mlflow):
    X, y = generate_blobs()
    pipeline = make_pipeline(StandardScaler(), probsvm.SVC(probability=True)).fit(X, y)
    for (model, rows), name in [
        (fit_example_models()["pvm"], "PVMClassifier"),
        ((pipeline, X), "SVC"),
    ]:
        with mlflow.start_run():
            logged = mlflow.sklearn.log_model(
                model,
                name="model",
                input_example=rows,
                skops_trusted_types=[f"probsvm.{name}"],
                pyfunc_predict_fn="predict_proba",
                pip_requirements=[],
            )
        assert logged.flavors["sklearn"]["serialization_format"] == "skops"
        loaded = mlflow.sklearn.load_model(logged.model_uri)
        assert_same_outputs(compute_outputs(loaded, rows), compute_outputs(model, rows))
        served = mlflow.pyfunc.load_model(logged.model_uri).predict(rows)
        np.testing.assert_array_equal(served, model.predict_proba(rows))
