"""Text columns: free text, dirty strings and tags."""

import pickle
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

import probsvm
from probsvm import MulticlassSVM, PVMClassifier
from tickets import FILLER_WORDS, MAX_TICKET_LOSS, generate_tickets

X, y = generate_tickets(300)
X_TEST, y_TEST = generate_tickets(1000, seed=1)


def fit_model(X, y, **params):
    return PVMClassifier(n_jobs=1, **params).fit(X, y)


@cache
def fit_ticket_model():
    return fit_model(X.assign(message=X["message"].mask(X.index % 30 == 0)), y)


def test_free_text_is_learnt():
    model = fit_ticket_model()
    assert model.column_types_ == {"message": "text", "age": "numeric"}
    assert log_loss(y_TEST, model.predict_proba(X_TEST)) < MAX_TICKET_LOSS
    assert model.feature_importances_[0] > 0.9
    assert model.predict_proba({"message": None, "age": 0}).max() < 0.7


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series, pd.DataFrame])
def test_text_alone_fits(convert):
    model = fit_model(convert(X["message"].tolist()), y)
    messages = convert(X_TEST["message"].tolist())
    assert log_loss(y_TEST, model.predict_proba(messages)) < MAX_TICKET_LOSS
    assert model.explain(messages[:2]).data.shape == (2, 1)


def test_a_script_without_spaces_is_learnt():
    ideographs = {code: 0x4E00 + code for code in range(97, 123)} | {32: None}
    model = fit_model(X["message"].str.translate(ideographs), y)
    assert model.score(X_TEST["message"].str.translate(ideographs), y_TEST) > 0.85


def test_misspelt_levels_are_learnt_from_their_characters():
    rng, titles = np.random.default_rng(0), np.array(["accountant", "electrician", "paramedic"])
    labels = rng.integers(3, size=700)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    typos = zip(titles[labels], rng.integers(9, size=700), rng.choice(letters, 700), strict=True)
    values = [
        (title[:index] + letter + title[index + 1 :]).title() for title, index, letter in typos
    ]
    model = fit_model({"job": values[:200]}, labels[:200])
    assert model.score({"job": [value.upper() for value in values[200:]]}, labels[200:]) > 0.98


def test_delimited_tags_are_learnt():
    rng, tags = np.random.default_rng(0), np.array([f"t{index}" for index in range(14)])
    has_tag = rng.random((1500, 14)) < 0.35
    labels = has_tag[:, 3] > has_tag[:, 11]
    table = pd.DataFrame({"tags": [";".join(tags[row]) for row in has_tag]})
    assert fit_model(table[:500], labels[:500]).score(table[500:], labels[500:]) > 0.97


def test_the_text_score_interacts_with_other_columns():
    table, topics = generate_tickets(1400)
    logits = np.where(topics == "login", 4, -0.5) * table["age"] + 2 * (topics == "login")
    labels = np.random.default_rng(2).random(1400) < expit(logits)
    model = fit_model(table[:700], labels[:700])
    rows = pd.DataFrame(
        {"message": ["password locked", "invoice refund"] * 2, "age": [-2, -2, 2, 2]}
    )
    low_login, low_billing, high_login, high_billing = model.predict_proba(rows)[:, 1]
    assert low_login < low_billing - 0.2 and high_login > high_billing + 0.2


@pytest.mark.parametrize("copy_count", [1, 3])
def test_unrelated_text_predicts_the_priors(copy_count):
    labels = np.random.default_rng(3).permutation(y).repeat(copy_count)
    model = fit_model(X["message"].repeat(copy_count).tolist(), labels)
    assert log_loss(y_TEST, model.predict_proba(X_TEST["message"])) < np.log(3) + 0.04


def test_text_does_not_leak_within_groups():
    rng = np.random.default_rng(0)
    authors = np.arange(60).repeat(6)
    signatures = ["".join(rng.choice(list("bcdfghjklmnp"), 9)) for _ in range(120)]
    messages = [f"{' '.join(rng.choice(FILLER_WORDS, 4))} {signatures[a]}" for a in authors]
    model = PVMClassifier(n_jobs=1).fit(messages, authors % 2, groups=authors)
    p = model.predict_proba([f"please help {signature}" for signature in signatures[60:]])
    assert log_loss(np.arange(60) % 2, p) < np.log(2) + 0.05


def test_records_files_and_pickles_give_the_same_probabilities(tmp_path):
    model, rows = fit_ticket_model(), X_TEST[:20]
    model.save(tmp_path / "model")
    expected = model.predict_proba(rows)
    for restored in (probsvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(restored.predict_proba(rows.to_dict("records")), expected)
        assert_array_equal(restored.predict_proba(rows.iloc[3].to_dict()), expected[3:4])
        assert_array_equal(restored.predict_interval(rows), model.predict_interval(rows))
    assert b"invoice" not in (tmp_path / "model").read_bytes()


def test_the_model_depends_on_neither_row_order_nor_threads():
    expected = fit_model(X, y).predict_proba(X_TEST[:50])
    reversed_model = PVMClassifier(n_jobs=2).fit(X[::-1], y[::-1])
    assert_array_equal(reversed_model.predict_proba(X_TEST[:50]), expected)


def test_a_refit_with_the_tuned_values_is_the_same_model():
    tuned = fit_model(X, y)
    refitted = fit_model(X, y, C=tuned.C_, gamma=tuned.gamma_, smoothing=tuned.smoothing_)
    assert_allclose(
        refitted.predict_proba(X_TEST[:50]), tuned.predict_proba(X_TEST[:50]), atol=1e-9
    )


def test_validation_rows_and_zero_weights_have_text():
    weights = np.arange(300) >= 20
    labels = np.where(weights, y, "login")
    model = PVMClassifier(n_jobs=1).fit(X, labels, weights, X_val=X_TEST[:200], y_val=y_TEST[:200])
    assert log_loss(y_TEST[200:], model.predict_proba(X_TEST[200:])) < MAX_TICKET_LOSS


def test_explanations_add_up_and_name_the_words():
    model = fit_ticket_model()
    rows = pd.DataFrame({"message": ["Why is my PARCEL still not with you", None], "age": [0, 0]})
    explanation, p = model.explain(rows, words=True), model.predict_proba(rows)
    assert explanation.values.shape == (2, 2, 3) and model.explain(rows).words is None
    assert_allclose(softmax(explanation.base_values + explanation.values.sum(axis=1), axis=1), p)
    word, values = next(iter(explanation.words[0]["message"].items()))
    assert word == "parcel" and model.classes_[values.argmax()] == "delivery"
    assert explanation.words[1] == {}
    bounds = model.predict_interval(rows)
    assert (bounds[..., 0] < p).all() and (p < bounds[..., 1]).all()


def test_a_value_beyond_the_length_limit_is_rejected():
    with pytest.raises(ValueError, match=r"'message' holds .* 1000005 bytes .* limit of 1000000"):
        fit_ticket_model().predict({"message": "word " * 200_001, "age": 0})


def test_onnx_export_names_the_text_column():
    with pytest.raises(ValueError, match="column 'message', which is read as text"):
        fit_ticket_model().to_onnx()


def test_other_models_leave_text_out():
    assert "left out as free text: 'message'" in MulticlassSVM().fit(X, y).summary()


def test_evaluate_and_the_plots_accept_text():
    report = probsvm.evaluate(PVMClassifier(n_jobs=1), X, y, cv=3)
    assert report.pooled["log_loss"] < MAX_TICKET_LOSS + 0.1
    labels = probsvm.plot.importance(report.model).get_yticklabels()
    assert {label.get_text() for label in labels} <= {"message", "age"}
    assert report.model.check_drift(X_TEST).drifted_columns == []


@pytest.mark.parametrize(
    "names",
    [
        ["".join(pair) for pair in product("ABCDEFGHIJ", repeat=2)],
        [
            *[f"{word} county" for word in FILLER_WORDS] * 6,
            *[f"{word} city" for word in FILLER_WORDS],
        ],
    ],
    ids=["abbreviations", "few rare levels"],
)
def test_ordinary_categories_are_not_text(names):
    values = [*names, *names[:40]]
    assert fit_model({"region": values}, np.arange(len(values)) % 2).column_types_ == {
        "region": "categorical"
    }
