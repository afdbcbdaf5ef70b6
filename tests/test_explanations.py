"""Explanations and feature importances."""

import pickle

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

import probsvm
from probsvm import PVMClassifier, plot
from simulated_models import (
    fit_simulation,
    generate_sparse_data,
    reconstruct_probabilities,
    simulate,
)


def test_identical_columns_share_their_contributions():
    X, y, _ = simulate("products", 600)
    X = X[:, [0, 1, 2, 3, 4, 0, 0]]
    model = PVMClassifier().fit(X, y)
    assert np.ptp(model.feature_importances_[[0, 5, 6]]) == 0 < model.feature_importances_[0]
    assert not np.ptp(model.explain(X[:9]).values[:, [0, 5, 6]], axis=1).any()
    X[:3, 5] += 1
    explanation = pickle.loads(pickle.dumps(model)).explain(X[:9])
    assert_array_equal(explanation.values, model.explain(X[:9]).values)
    assert_allclose(reconstruct_probabilities(explanation), model.predict_proba(X[:9]))


def test_top_features_and_frame_match_the_values():
    model, X = fit_simulation("table"), simulate("table", 20, seed=1)[0]
    explanation = model.explain(X)
    log_odds = pd.DataFrame(np.diff(explanation.values)[..., 0], columns=X.columns)
    expected = [row[row > 0].nlargest(2).index.tolist() for _, row in log_odds.iterrows()]
    assert explanation.get_top_features(2, target=1) == expected
    by_target = [explanation.get_top_features(2, target=label) for label in (0, 1)]
    by_prediction = [by_target[label][row] for row, label in enumerate(model.predict(X))]
    assert explanation.get_top_features(2) == by_prediction
    with pytest.raises(ValueError, match="target must be one of"):
        explanation.get_top_features(2, target="yes")
    frame = explanation.to_frame().set_index(["row", "feature", "class"])
    assert len(frame) == explanation.values.size
    expected_entry = [X["plan"][3], explanation.values[3, 2, 1], explanation.base_values[3, 1]]
    assert frame.loc[3, "plan", "1"].tolist() == expected_entry


def test_notebook_display_and_summary_of_a_wide_table():
    X, y, _ = simulate("wide", 200)
    names = ["<i>x</i>", *(f"column number {index}" for index in range(59))]
    model = PVMClassifier().fit(pd.DataFrame(X, columns=names), y)
    assert max(map(len, model.summary().splitlines())) <= 100
    assert "additive model" in model.summary().partition("Stages")[2]
    html = model._repr_mimebundle_()["text/html"]
    assert all(text in html for text in ("log loss", "Importance", "&lt;i&gt;x"))
    assert "<i>x" not in html and "log loss" not in PVMClassifier()._repr_html_()


MODELS = {
    "default": {},
    "plain": {"C": 1, "gamma": "scale"},
    "linear": {"kernel": "linear", "C": 1},
    "poly": {"kernel": "poly", "coef0": 1, "C": 0.3, "gamma": "scale"},
    "sigmoid": {"kernel": "sigmoid", "C": 1, "gamma": 0.001},
    "low rank": {"C": 1, "gamma": "scale", "n_components": 200},
    "llw": {"loss": "llw", "C": 1, "gamma": "scale"},
    "unscaled": {"scale": False, "C": 1, "gamma": "scale"},
    "floor": {"min_probability": 0.02, "C": 1, "gamma": "scale"},
}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_explanations_and_intervals_are_consistent_and_round_trip(kind, form, tmp_path):
    if form == "sparse":
        X, y = generate_sparse_data(class_count=3)
        X, informative = sparse.hstack([X, np.zeros((400, 1))], format="csr"), {0, 1, 2}
    else:
        X, y, _ = simulate("three_linear", 400)
        X, informative = np.column_stack([X, np.full(400, 3.0)]), {0, 1}
    model = PVMClassifier(**MODELS[kind]).fit(X, y)
    explanation, bounds, p = model.explain(X), model.predict_interval(X), model.predict_proba(X)
    assert_allclose(reconstruct_probabilities(explanation), p, atol=1e-12)
    assert not explanation.values[:, -1].any()
    assert model.feature_importances_[-1] == 0
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert set(np.argsort(-model.feature_importances_)[: len(informative)]) == informative
    assert ((bounds[..., 0] < p) & (p < bounds[..., 1])).all()
    model.save(tmp_path / "model")
    for loaded in (probsvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(loaded.explain(X[5:8]).values, explanation.values[5:8])
        assert_array_equal(loaded.predict_interval(X[5:8]), bounds[5:8])
        assert_array_equal(loaded.feature_importances_, model.feature_importances_)
        assert_array_equal(loaded.priors_, model.priors_)


@pytest.mark.parametrize("kind", ["default", "plain", "linear", "poly"])
def test_contributions_are_the_true_effects(kind):
    model = PVMClassifier(**MODELS[kind]).fit(*simulate("linear", 3000)[:2])
    X = simulate("linear", 500, seed=1)[0]
    values = model.explain(X).values
    effects, truth = values[..., 1] - values[..., 0], X * [1.0, -0.8, 0.6, 0.4, -0.2, 0, 0, 0]
    assert np.corrcoef(effects.ravel(), truth.ravel())[0, 1] > 0.9
    assert np.abs(effects.mean(axis=0)).max() < 0.2


def test_an_interaction_is_shared_by_its_columns():
    X = simulate("products", 500, seed=1)[0]
    values = fit_simulation("products", 4000).explain(X).values
    for column in (0, 1):
        assert np.corrcoef(values[:, column, 1], X[:, 0] * X[:, 1])[0, 1] > 0.85


def test_a_table_is_explained_by_its_own_columns_in_every_form():
    X, y, _ = simulate("table", 1500)
    X.insert(0, "key", [f"k{row:05}x" for row in range(len(X))])
    model, rows = PVMClassifier().fit(X, y), X[:20]
    explanation = model.explain(rows)
    assert explanation.feature_names == list(X)
    assert_allclose(reconstruct_probabilities(explanation), model.predict_proba(rows))
    assert not explanation.values[:, 0].any()
    assert list(np.argsort(model.feature_importances_)[:2]) == [0, 5]
    columns = rows.to_dict("list")
    forms = [rows[list(X)[::-1]], columns, rows.to_dict("records"), pl.DataFrame(columns)]
    for form in [*forms, rows.to_numpy(), rows.drop(columns="key")]:
        again = model.explain(form)
        assert_array_equal(again.values, explanation.values)
        assert_array_equal(again.data[:, 2:], rows.to_numpy()[:, 2:])
    assert_array_equal(model.explain(rows.iloc[3].to_dict()).values, explanation.values[3:4])


@pytest.mark.parametrize("kind", ["default", "plain"])
def test_missing_and_extreme_values_give_finite_results(kind):
    model = PVMClassifier(**MODELS[kind]).fit(*simulate("network", 500)[:2])
    X = np.full((4, 10), [[np.nan], [1e6], [-1e30], [1e200]])
    assert_allclose(reconstruct_probabilities(model.explain(X)), model.predict_proba(X), atol=1e-9)
    assert np.isfinite(model.predict_interval(X)).all()
    for method in (model.explain, model.predict_interval, model.estimate_priors):
        with pytest.raises(ValueError, match="infinity"):
            method(np.full((1, 10), np.inf))
        with pytest.raises(ValueError, match="features"):
            method(np.zeros((1, 9)))


@pytest.mark.parametrize(
    ("options", "cause"), [({"kernel": "precomputed"}, "precomputed"), ({"decoder": "lp"}, "LP")]
)
def test_unsupported_models_raise_on_explain_and_accept_priors(options, cause):
    X, y, _ = simulate("linear", 120)
    X = X @ X.T if "kernel" in options else X
    model = PVMClassifier(C=1, **options).fit(X, y)
    for method in (model.explain, model.predict_interval, lambda _: model.feature_importances_):
        with pytest.raises(ValueError, match=cause):
            method(X)
    assert not hasattr(model, "feature_importances_")
    assert (model.predict_proba(X, priors=[1, 9]) > model.predict_proba(X))[:, 1].all()
    assert model.estimate_priors(X[y == 1])[1] > 0.7


def test_feature_selection_finds_informative_columns():
    X, y, _ = simulate("curves", 1500)
    assert list(RFE(PVMClassifier(), n_features_to_select=4).fit(X, y).get_support(True)) == [
        *range(4)
    ]
    selector = SelectFromModel(PVMClassifier(), threshold=0.08).fit(X, y)
    assert list(selector.get_support(True)) == [*range(4)]


def test_the_summary_leads_with_quality_columns_and_importance():
    model, (X, y, _) = fit_simulation("table"), simulate("table", 5000, seed=1)
    lines = model.summary().splitlines()
    titles = [line for line in lines[1:] if not line.startswith(" ")]
    assert titles == ["Out of fold", "Columns", "Importance", "Stages", "Training"]
    loss, constant = float(lines[2].split()[2][:-1]), float(lines[3].split()[5][:-1])
    assert loss == pytest.approx(log_loss(y, model.predict_proba(X)), abs=0.03)
    assert constant == pytest.approx(-model.priors_ @ np.log(model.priors_), abs=1e-4)
    assert lines[lines.index("Stages") - 1].endswith("'noise'")
    noise = PVMClassifier().fit(X[["noise"]][:500], y[:500])
    assert "no better" in noise.summary()


@pytest.fixture
def close_figures():
    matplotlib.use("agg")
    yield
    plt.close("all")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_shap_draws_an_explanation(close_figures):
    shap = pytest.importorskip("shap")
    converted = fit_simulation("table").explain(simulate("table", 50, seed=1)[0]).to_shap()
    parts = {
        "waterfall": converted[0, :, 1],
        "bar": converted[:, :, 1],
        "beeswarm": converted[:, :, 1],
    }
    for name, part in parts.items():
        plt.figure()
        ax = getattr(shap.plots, name)(part, show=False)
        labels = [label.get_text() for axes in ax.figure.axes for label in axes.get_yticklabels()]
        assert any("income" in label for label in labels)


def test_plots_show_the_models_values(close_figures):
    model, X = fit_simulation("table"), simulate("table", 200, seed=1)[0]
    bars = [bar.get_width() for bar in plot.importance(model).patches]
    assert_allclose(bars, np.sort(model.feature_importances_)[::-1])
    values = model.explain(X[:1]).values[0]
    bars = [bar.get_width() for bar in plot.reasons(model, X, target=1).patches]
    assert sum(bars) == pytest.approx((values[:, 1] - values[:, 0]).sum())
    assert "90% interval" in plot.effect(model, X, "age").get_ylabel().replace("\n", " ")


@pytest.mark.parametrize("name", ["table", "three_linear"])
def test_a_selection_pipeline_takes_priors_and_costs_and_explains_itself(name, close_figures):
    X, y, _ = simulate(name, 300)
    model = probsvm.evaluate(PVMClassifier(), X, y, select_features=3, cv=2).model
    # Far from 1, so that an answer which ignored it would show.
    model.shrinkage_ = 0.5
    p, classes = model.predict_proba(X), len(model.classes_)
    priors, costs = np.arange(1, classes + 1), np.triu(np.ones((classes, classes)), 1) + 0.3
    adjusted = p * priors / model.shares_
    adjusted /= adjusted.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(X, priors=priors), adjusted)
    assert_array_equal(
        model.predict(X, priors=priors, costs=costs), (adjusted @ costs).argmin(axis=1)
    )
    proportions = model.estimate_priors(X)
    assert_allclose(
        model.predict_proba(X, priors=proportions).mean(axis=0), proportions, atol=0.005
    )
    explanation = model.explain(X)
    assert_allclose(reconstruct_probabilities(explanation), p)
    assert explanation.feature_names == list(model[0].get_feature_names_out())
    assert len(plot.reasons(model, X).patches) == len(plot.importance(model).patches) == 3


def test_a_selection_pipeline_of_another_classifier_refuses_priors():
    X, y, _ = simulate("linear", 100)
    model = probsvm.evaluate(GaussianNB(), X, y, select_features=3).model
    assert not hasattr(model, "explain")
    with pytest.raises(ValueError, match="GaussianNB takes no priors"):
        model.predict_proba(X, priors=[1, 2])
