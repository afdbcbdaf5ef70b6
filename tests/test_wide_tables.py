"""What the default fit learns does not depend on the work limits or on the order of the columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax

from probsvm import PVMClassifier, load


def fit_simulation(generate, row_count, test_row_count=1000):
    """Returns the model, its test rows, and the fraction of the attainable gain in log loss."""
    rng = np.random.default_rng(0)
    (X, logits), (X_test, test_logits) = generate(rng, row_count), generate(rng, test_row_count)
    if logits.ndim == 1:
        logits, test_logits = (np.c_[np.zeros(len(z)), z] for z in (logits, test_logits))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    model = PVMClassifier(random_state=0).fit(X, y)
    expected = softmax(test_logits, axis=1)
    constant, actual, optimal = (
        -(expected * np.log(p)).sum(axis=1).mean()
        for p in (expected.mean(axis=0), model.predict_proba(X_test), expected)
    )
    return model, X_test, (constant - actual) / (constant - optimal)


def to_levels(codes):
    return np.char.add("level", codes.astype(str))


@pytest.mark.parametrize("position", [0, 450])
def test_informative_column_is_found_among_many_columns_and_classes(position):
    def generate(rng, count):
        codes, X = rng.integers(12, size=count), pd.DataFrame(rng.normal(size=(count, 450)))
        X = X.add_prefix("noise")
        X.insert(position, "branch", to_levels(codes))
        return X, 5.0 * np.eye(12)[codes]

    assert fit_simulation(generate, 400, 300)[2] > 0.9


def test_screening_of_noise_columns_adds_no_confidence():
    rng = np.random.default_rng(0)
    X = sparse.random_array((900, 3000), density=0.03, rng=rng, format="csr")
    model = PVMClassifier(random_state=0).fit(X[:400], np.arange(400) % 2)
    assert -np.log(model.predict_proba(X[400:])).mean() < np.log(2) + 0.02


def test_nonlinear_effects_are_learnt_among_thousands_of_sparse_columns():
    def generate(rng, count):
        dense = rng.uniform(-2, 2, size=(count, 3))
        indicators = sparse.eye_array(4000, format="csr")[rng.integers(4000, size=count)]
        logits = 2 * np.cos(2 * dense[:, 0]) + 1.5 * dense[:, 1] * dense[:, 2]
        return sparse.hstack([indicators, sparse.csr_array(dense)], format="csr"), logits

    assert fit_simulation(generate, 1000)[2] > 0.85


@pytest.mark.parametrize("partner", ["number", "category"])
def test_interaction_of_a_category_without_main_effects_is_found(partner):
    def generate(rng, count):
        codes = rng.integers(3, size=(count, 30))
        numbers = rng.normal(size=(count, 50))
        X = (
            pd.DataFrame(numbers)
            .add_prefix("x")
            .join(pd.DataFrame(to_levels(codes)).add_prefix("c"))
        )
        other = numbers[:, -1] if partner == "number" else codes[:, -2] - 1
        return X, 3.0 * (codes[:, -1] - 1) * other

    assert fit_simulation(generate, 1200)[2] > 0.8


@pytest.mark.parametrize("class_count", [2, 3])
def test_low_rank_interaction_of_large_categories_is_found(class_count, tmp_path):
    users, items = np.random.default_rng(1).normal(size=(2, 60, 2))

    def generate(rng, count):
        user, item = rng.integers(60, size=(2, count))
        X = pd.DataFrame({"user": to_levels(user), "item": to_levels(item)})
        products = 2 * users[user] * items[item]
        return X, products.sum(axis=1) if class_count == 2 else np.c_[products, np.zeros(count)]

    model, X_test, gain = fit_simulation(generate, 4000)
    assert gain > 0.7
    model.save(tmp_path / "model.safetensors")
    loaded = load(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(loaded.predict_proba(X_test), model.predict_proba(X_test))


def test_kernel_stretches_a_column_where_the_label_changes():
    """Three thresholds interact, which neither the additive model nor a smooth kernel expresses."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 4))
    y = rng.random(2000) < expit(4 * np.sign(X[:, :3] - 0.54).prod(axis=1))
    model = PVMClassifier(random_state=0).fit(X, y)
    for scales in model.smoothing_["l1_scales"][:3]:
        # The threshold is in the seventh of twelve quantile intervals.
        assert np.argmax(scales["value"]) == 6
    fixed = dict(C=model.C_, gamma=model.gamma_, smoothing=model.smoothing_, random_state=0)
    refitted = PVMClassifier(**fixed).fit(X, y)
    np.testing.assert_allclose(refitted.predict_proba(X), model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("value", [np.nan, 50.0])
def test_invalid_log_scale_is_rejected(value):
    X, y = np.arange(40.0)[:, None], np.arange(40) % 2
    smoothing = {
        "width_mix": [0.5, 0, 0, 0],
        "l1_mix": [0.5, 0, 0, 0],
        "l1_weights": [{"value": 1.0}],
        "l1_scales": [{"value": [0.0, value]}],
    }
    with pytest.raises(ValueError, match="l1_scales"):
        PVMClassifier(smoothing=smoothing).fit(X, y)
