"""Drift detection against the training distribution."""

import pickle
from functools import cache

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import expit

import probsvm
from probsvm import PVMClassifier, plot
from zoo import FORMAT_1


def generate_table(row_count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.5, row_count),
            "age": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(45, 12, row_count)),
            "fees": (rng.random(row_count) < 0.08) * rng.exponential(50, row_count),
            "is_owner": (rng.random(row_count) < 0.4).astype(float),
            "plan": rng.choice(["basic", "plus", "gold"], row_count, p=[0.6, 0.3, 0.1]),
            "town": [
                f"town {chr(97 + n % 26)}{chr(97 + n // 26)}"
                for n in rng.zipf(1.3, row_count) % 400
            ],
        }
    )
    log_odds = 2 * (np.log(table["income"]) - 10) + (table["plan"] == "plus")
    return table, rng.random(row_count) < expit(log_odds)


@cache
def fit_model(row_count=2000):
    return PVMClassifier().fit(*generate_table(row_count, 0))


@pytest.mark.parametrize("training_count", [150, 2000])
def test_samples_of_the_training_distribution_are_rarely_flagged(training_count):
    model, sizes = fit_model(training_count), [1, 10, 50, 300, 3000] * 8
    reports = [model.check_drift(generate_table(n, seed)[0]) for seed, n in enumerate(sizes, 1)]
    assert np.mean([report.to_frame()["is_drifted"].mean() for report in reports]) <= 0.01


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("income", lambda values: values * 100),
        ("income", lambda values: values * 0.7),
        ("fees", lambda values: values * 100),
        ("fees", lambda values: values / 100),
        ("is_owner", lambda values: values + 1),
        ("age", lambda values: None),
        ("plan", lambda values: None),
        ("plan", lambda values: values.replace({"plus": "premium"})),
        ("plan", lambda values: values.replace({"basic": "gold", "gold": "basic"})),
        ("plan", lambda values: values.astype("category").cat.codes),
    ],
)
def test_exactly_the_changed_column_is_flagged(column, change):
    X = generate_table(1000, 1)[0]
    assert fit_model().check_drift(X.assign(**{column: change(X[column])})).drifted_columns == [
        column
    ]


def test_rates_and_probabilities_are_reported():
    X = generate_table(1000, 1)[0]
    X.loc[:249, "plan"], X.loc[:499, "age"], X["income"] = "new", np.nan, X["income"] * 2
    report = fit_model().check_drift(X)
    assert report.columns["plan"]["unseen_rate"] == 0.25
    assert report.columns["age"]["missing_rate"] == X["age"].isna().mean()
    training_rate = generate_table(2000, 0)[0]["age"].isna().mean()
    assert report.columns["age"]["training_missing_rate"] == pytest.approx(training_rate)
    assert report.probabilities[True]["is_drifted"]
    frame = report.to_frame()
    assert frame.index.tolist() == [*X, "P(False)", "P(True)"]
    assert frame.loc["income", "psi"] == report.columns["income"]["psi"]
    assert repr(report).startswith("3 of 6 columns drifted, in 1,000 rows")


def test_psi_and_p_value_match_their_definitions():
    old, new = np.array([300, 200, 100]), np.array([90, 80, 60])
    model = PVMClassifier(C=1).fit({"plan": np.repeat([*"abc"], old)}, np.arange(600) % 2)
    drift = model.check_drift({"plan": np.repeat([*"abc"], new)}).columns["plan"]
    p, q = old / old.sum(), new / new.sum()
    assert drift["psi"] == pytest.approx((q - p) @ np.log(q / p), rel=1e-5)
    expected = stats.chi2_contingency([old, new], lambda_="log-likelihood").pvalue
    assert drift["p_value"] == pytest.approx(expected, rel=1e-4)


def test_probabilities_of_an_overfitted_model_are_compared_out_of_fold():
    X = np.random.default_rng(0).normal(size=(2000, 6))
    y = X[:, 0] + X[:, 1] * X[:, 2] + np.random.default_rng(1).normal(size=2000) > 0
    model = PVMClassifier(C=100, gamma=1.0).fit(X[:1000], y[:1000])
    assert model.check_drift(X[:1000]).probabilities[True]["is_drifted"]
    assert not model.check_drift(X[1000:]).probabilities[True]["is_drifted"]


def test_sample_weights_define_the_population_and_class_weights_do_not():
    X, y = generate_table(2000, 0)
    weights = np.where(X["plan"] == "gold", 8, 1)
    population = X.loc[X.index.repeat(weights)]
    assert PVMClassifier().fit(X, y, weights).check_drift(population).drifted_columns == []
    report = PVMClassifier(class_weight={True: 9}).fit(X, y).check_drift(generate_table(999, 1)[0])
    assert not report.to_frame()["is_drifted"].any()


def test_sparse_and_dense_rows_give_the_same_report():
    X = sparse.random(600, 80, density=0.1, format="csr", random_state=0)
    model = PVMClassifier(kernel="linear", C=1).fit(X[:300], X[:300, 0].toarray().ravel() > 0)
    changed = X[300:].toarray()
    changed[:, 3] = 1
    reports = [model.check_drift(rows) for rows in (changed, sparse.csr_array(changed))]
    pd.testing.assert_frame_equal(*(report.to_frame() for report in reports))
    assert reports[0].drifted_columns == ["x3"]


def test_report_is_the_same_after_loading(tmp_path):
    model, X = fit_model(), generate_table(300, 1)[0].assign(age=1.0)
    model.save(tmp_path / "model")
    for loaded in (probsvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert loaded.check_drift(X) == model.check_drift(X)


def test_constant_and_extreme_columns_give_finite_measures():
    X = np.random.default_rng(0).normal(size=(100, 4)) * [1, 0, 1e150, 1e-300]
    model = PVMClassifier(C=1, gamma=1.0, decoder="lp").fit(X, X[:, 0] > 0)
    assert model.check_drift(X).to_frame()["psi"].max() < 1e-6
    report = model.check_drift(X + np.array([0, 1, 0, 0]))
    assert report.drifted_columns == ["x1"] and report.probabilities == {}
    with pytest.raises(ValueError, match="infinity"):
        model.check_drift(X + np.inf)


def test_unsupported_models_raise():
    old_model = probsvm.load(FORMAT_1 / "pvm_limited.safetensors")
    with pytest.raises(ValueError, match="fit it again"):
        old_model.check_drift(np.zeros((1, 3)))
    with pytest.raises(ValueError, match="precomputed"):
        PVMClassifier(kernel="precomputed", C=1).fit(np.eye(8), [0, 1] * 4).check_drift(np.eye(8))


def test_plot_and_html_show_names_as_text():
    matplotlib.use("agg")
    X, y = generate_table(300, 0)
    X = X.rename(columns={"age": "<b>$a^^$"})
    report = PVMClassifier().fit(X, y).check_drift(X.assign(fees=5.0))
    assert "&lt;b&gt;$a^^$" in report._repr_html_()
    ax = plot.drift(report)
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()[:2]] == ["P(True)", "fees"]
    assert ax.patches[1].get_width() == report.columns["fees"]["psi"]
    plt.close("all")
