"""Small fitted models that together cover every section of the model file, and shared assertions.

`data/format_1` holds the file that release 0.1.0 saved for each model. Those files are never
rewritten, since they represent the files that users have.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from probsvm import SVC, ComparisonSVM, MulticlassSVM, PVMClassifier

FORMAT_1 = Path(__file__).parent / "data" / "format_1"
METHODS = ("predict", "predict_proba", "decision_function")


def generate_blobs(row_count=60, column_count=3, class_count=3, seed=0, spread=1.5):
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % class_count
    class_means = spread * rng.normal(size=(class_count, column_count))
    return class_means[y] + rng.normal(size=(row_count, column_count)), y


def compute_outputs(model, X):
    """Return the result of each prediction method that `model` has, by method name."""
    return {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}


def assert_same_outputs(actual, expected, atol=0.0):
    assert actual.keys() == expected.keys()
    np.testing.assert_array_equal(actual["predict"], expected["predict"])
    for name in actual.keys() - {"predict"}:
        np.testing.assert_allclose(actual[name], expected[name], rtol=0, atol=atol)


def assert_valid_outputs(model, X):
    outputs = compute_outputs(model, X)
    assert np.isin(outputs["predict"], model.classes_).all()
    assert np.isfinite(outputs.get("decision_function", 0)).all()
    if (probabilities := outputs.get("predict_proba")) is not None:
        assert probabilities.shape == (len(outputs["predict"]), len(model.classes_))
        assert (probabilities >= 0).all()
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=0, atol=1e-9)


def fit_example(model, X, y, **fit_params):
    return model.fit(X, y, **fit_params), X[:4]


@cache
def fit_example_models():
    """Return a fitted model and four input rows for each name."""
    X, y = generate_blobs(24)
    labels = np.array(["ant", "bee", "cat"])[y]
    frame = pd.DataFrame({"size": X[:, 0], "colour": np.where(X[:, 1] > 0, "red", "blue")})
    wide = sparse.random(24, 70, density=0.04, format="csr", random_state=0)
    pairs = X.reshape(12, 2, 3)
    gains = np.digitize(pairs[:, 1, 0] - pairs[:, 0, 0], [-1, 1]) - 1
    shapes = [{"weight": 1.0 + j, "warp": 0.5 * j, "pivot": 0.1} for j in range(3)]
    shaped = {"columns": shapes, "width_mix": [0.5, 0.25, 0.25, 0.0]}
    mixed = {"mixing": [[1, 0.5, 0], [0, 1, -0.5], [0.2, 0, 1]], "tail_weight": 2.0}
    limited = {"columns": [shapes[0] | {"limit": 0.4}, shapes[1] | {"limit": 0.7}, shapes[2]]}
    network = {"network_steps": 5, "network_weight": 0.5}
    fixed = {"C": 4.0, "gamma": 0.3}
    return {
        "pvm": fit_example(PVMClassifier(), frame, labels),
        "pvm_shaped": fit_example(PVMClassifier(**fixed, smoothing=shaped), X, y > 0),
        "pvm_mixed": fit_example(PVMClassifier(**fixed, smoothing=mixed), X, y),
        "pvm_limited": fit_example(PVMClassifier(**fixed, smoothing=limited), X, y),
        "pvm_network": fit_example(PVMClassifier(**fixed, smoothing=network), frame, y),
        "pvm_lp": fit_example(
            PVMClassifier(**fixed, decoder="lp", resolution=6, n_components=8),
            *generate_blobs(24, class_count=4),
            sample_weight=np.arange(24) % 4 != 1,
        ),
        "multiclass_svm": fit_example(MulticlassSVM(kernel="poly", coef0=1.0, tol=1e-7), X, labels),
        "multiclass_svm_sparse": fit_example(MulticlassSVM(kernel="linear"), wide, y > 0),
        "svm_grid": (MulticlassSVM().fit_grid(X, y, [[1, 2, 3], [3, 2, 1]]), X[:4]),
        "svc": fit_example(SVC(probability=True, class_weight={0: 2.0}), *generate_blobs(28, 2, 7)),
        "svc_sparse": fit_example(SVC(multiclass="ovr", probability=True), wide, y),
        "svc_precomputed": fit_example(SVC(kernel="precomputed"), X[:8] @ X[:8].T, y[:8] > 0),
        "comparison_svm": fit_example(ComparisonSVM(C=np.inf), pairs, gains),
    }
