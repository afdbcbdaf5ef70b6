"""What a model file holds of its training rows."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.metrics import log_loss

import probsvm
from onnx_checks import assert_matches, generate_table
from probsvm import PVMClassifier


def generate_data(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    return X, rng.random(row_count) < expit(2 * X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]))


def read_tensors(model, directory: Path):
    model.save(directory / "model")
    return safetensors.numpy.load_file(directory / "model")


@pytest.mark.parametrize(
    "params", [{"kernel": "linear"}, {"compress": 8}, {"n_components": 32}, {"store_rows": False}]
)
def test_rows_outside_the_basis_leave_no_index_or_label(params, tmp_path):
    X, y = generate_data(1000)
    model = PVMClassifier(C=1, gamma=0.3, **params).fit(X, y)
    assert read_tensors(model, tmp_path)["support_codes"].size == 0
    for loaded in (model, probsvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert loaded.support_.size == 0 and loaded.n_support_.min() > 100


def recover_basis(model, directory):
    """The basis vectors in the units of `X`, for an isotropic kernel."""
    tensors = read_tensors(model, directory)
    return tensors["basis.rows"] / tensors["scaler.factor"] + tensors["scaler.centre"]


def test_store_rows_false_leaves_no_row_to_recover(tmp_path):
    X, y = generate_data(400)
    X[0, 3] = 50
    models = (
        PVMClassifier(C=1, gamma=0.3, store_rows=stores).fit(X, y) for stores in (True, False)
    )
    stored, synthetic = (recover_basis(model, tmp_path) for model in models)
    assert cdist(stored, X).min(axis=1).max() < 1e-4
    assert cdist(synthetic, X).min() > 0.02 and synthetic[:, 3].max() < 5
    assert len(synthetic) == 400 // 5


def test_store_rows_false_hides_a_word_of_one_document(tmp_path):
    common = sparse.random(200, 100, density=0.3, format="csr", random_state=0)
    X = sparse.hstack([common, sparse.eye(200), sparse.csr_array((200, 900))], format="csr")
    model = PVMClassifier(C=1, gamma=0.01, store_rows=False).fit(
        X, common[:, 0].toarray()[:, 0] > 0
    )
    entry_counts = np.diff(read_tensors(model, tmp_path)["basis.starts"])
    assert entry_counts[:100].sum() > 0 and entry_counts[100:].sum() == 0


def test_store_rows_false_keeps_the_log_loss_at_a_bounded_size():
    (X, y), (X_new, y_new) = generate_data(3000), generate_data(3000, seed=1)
    default, private = (PVMClassifier(store_rows=stores).fit(X, y) for stores in (True, False))
    default_loss, loss = (log_loss(y_new, m.predict_proba(X_new)) for m in (default, private))
    assert loss < 1.02 * default_loss and private.n_centres_ <= 512
    assert PVMClassifier(store_rows=False, compress=20).fit(X[:500], y[:500]).n_centres_ <= 20


def test_store_rows_false_explains_and_exports_a_table():
    X, y = generate_table(400, 0, class_count=3)
    model = PVMClassifier(store_rows=False).fit(X, y)
    assert_matches(model, X)
    assert (
        np.isfinite(model.explain(X).values).all() and np.isfinite(model.predict_interval(X)).all()
    )


@pytest.mark.parametrize("row_count", [2, 3, 7, 40])
def test_store_rows_false_fits_few_and_repeated_rows(row_count):
    X = pd.DataFrame({"flag": np.arange(row_count) % 2, "plan": ["a"] * row_count})
    p = PVMClassifier(store_rows=False).fit(X, X["flag"]).predict_proba(X)[:, 1]
    assert np.isfinite(p).all() and (row_count < 40 or p[1] - p[0] > 0.5)


@pytest.mark.parametrize("params", [{"kernel": "precomputed"}, {"decoder": "lp"}])
def test_store_rows_false_rejects_models_that_need_rows(params):
    with pytest.raises(ValueError, match="store_rows=False requires"):
        PVMClassifier(store_rows=False, **params).fit(np.eye(8), [0, 1] * 4)


def test_strings_that_occur_once_are_in_no_file(tmp_path):
    X, y = generate_table(300, 0)
    notes, amounts = ["usual", "other"] * 149 + ["Jane Doe", "usual"], [*range(299), "ask J. Smith"]
    model = PVMClassifier().fit(X.assign(note=notes, amount=list(map(str, amounts))), y)
    model.save(tmp_path / "model")
    graph = model.to_onnx().SerializeToString()
    for contents in ((tmp_path / "model").read_bytes(), pickle.dumps(model), graph):
        assert b"usual" in contents
        assert not any(text in contents for text in (b"Jane", b"Smith", X["id"][7].encode()))
