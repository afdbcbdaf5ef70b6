"""The plots draw the right numbers, keep users' text as typed and reject bad input."""

from itertools import pairwise
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.collections import QuadMesh
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import sparse
from scipy.stats import binomtest
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from plot_cases import CLASS_PLOTS, CODES, MODEL, NAMES, PROBABILITIES, X, Y, get_point_sets
from probsvm import PVMClassifier, plot
from probsvm.evaluation import evaluate

matplotlib.use("Agg")

PAIRS = np.random.default_rng(0).normal(size=(40, 2, 2))
WEIGHTS = np.array([2.0, -1.0])
RANK_DIFFERENCES = (PAIRS[:, 1] - PAIRS[:, 0]) @ WEIGHTS
OUTCOMES = np.sign(RANK_DIFFERENCES) * (np.abs(RANK_DIFFERENCES) > 1)


class ExplainableLogisticRegression(LogisticRegression):
    """A model whose feature contributions are known exactly."""

    @property
    def feature_importances_(self):
        return np.abs(self.coef_).sum(axis=0)

    def explain(self, x):
        names = [f"${index}" for index in range(x.shape[1])]
        values = x[:, :, None] * self.coef_.T
        return SimpleNamespace(
            values=values, base_values=self.intercept_, data=x, feature_names=names
        )

    def predict_interval(self, x, *, level):
        return self.predict_proba(x)[:, :, None] ** np.array([1 + level, 1 - level])


EXPLAINABLE_MODEL = ExplainableLogisticRegression(max_iter=500).fit(X, Y)


def make_ranker(**linear):
    return SimpleNamespace(margin_=0.25, support_=[1, 4], rank=lambda x: x @ WEIGHTS, **linear)


def make_tuned_model(C=(1, 10, 100), gamma=(0.1, 1, 0.5), loss=(0.9, 0.2, 0.3)):
    results = {"C": C, "gamma": gamma, "loss": loss, "folds": [2, 5, 5], "rows": [99] * 3}
    return SimpleNamespace(tuning_results_=results, C_=C[1], gamma_=gamma[1])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def sort_rows(rows):
    return rows[np.lexsort(rows.T)]


def get_legend_names(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("name", CLASS_PLOTS)
def test_names_are_rendered_literally_and_rcparams_are_unchanged(name, ax):
    settings = dict(matplotlib.rcParams)
    assert CLASS_PLOTS[name](X, Y, MODEL, PROBABILITIES, ax=ax) is ax
    ax.figure.draw_without_rendering()
    for label in NAMES:
        texts = [text for text in ax.figure.findobj(Text) if label in text.get_text()]
        assert texts
        assert not any(text.get_parse_math() for text in texts)
    assert dict(matplotlib.rcParams) == settings
    assert not pyplot.get_fignums()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["scatter", "bars", "regions", "roc", "heatmap"])
def test_a_new_figure_holds_many_long_names(name):
    x, codes = make_blobs(130, centers=26, random_state=0)
    y = np.array([f"class {code} with a rather long and descriptive name" for code in codes])
    model = GaussianNB().fit(x, y)
    ax = CLASS_PLOTS[name](x, y, model, model.predict_proba(x))
    ax.figure.draw_without_rendering()
    drawn = ax.figure.get_tightbbox()
    assert (drawn.min >= 0).all()
    assert (drawn.max <= ax.figure.get_size_inches()).all()
    assert ax.bbox.size.min() / ax.figure.dpi > 3.5


def test_new_rows_are_shown_in_the_training_projection(ax):
    plot.probability_scatter(
        X, Y, PROBABILITIES[::7], X_new=X[::7], projection="pca", components=(2, 0), ax=ax
    )
    expected = make_pipeline(StandardScaler(), PCA()).fit(X).transform(X[::7])[:, [2, 0]]
    np.testing.assert_allclose(sort_rows(np.vstack(get_point_sets(ax))), sort_rows(expected))


def test_two_classes_have_one_factor_against_the_probability(ax):
    second = GaussianNB().fit(X[50:], Y[50:]).predict_proba(X[50:])[:, 1]
    plot.probability_scatter(X[50:], Y[50:], second, target=NAMES[2], ax=ax)
    np.testing.assert_allclose(np.sort(np.vstack(get_point_sets(ax))[:, 1]), np.sort(second))


@pytest.mark.parametrize("library", [pd, pl])
def test_scatter_takes_named_columns_rows_and_colours(library, ax):
    frame = library.DataFrame({"note": Y.tolist(), "a": X[:, 0], "b": X[:, 1]})
    options = {"colors": ["red", "white", "blue"], "midpoint": 0.2, "target": 1, "rows": [70]}
    plot.probability_scatter(
        frame, None, PROBABILITIES, projection="original", components=["b", "a"], ax=ax, **options
    )
    (points,) = ax.collections
    np.testing.assert_allclose(points.get_offsets(), X[[70]][:, [1, 0]])
    np.testing.assert_allclose(points.get_array(), [PROBABILITIES[70, 1]])
    np.testing.assert_allclose(points.to_rgba(0.2), to_rgba("white"), atol=0.02)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "a")


def test_bars_stack_the_chosen_rows_under_their_names(ax):
    frame = pd.DataFrame(PROBABILITIES, columns=NAMES, index=[f"row {row}" for row in range(150)])
    plot.probability_bars(frame, rows=[133, 70, 0], sort=True, ax=ax)
    order = [0, 133, 70]
    ends = [[bar.get_x() + bar.get_width() for bar in bars] for bars in ax.containers]
    np.testing.assert_allclose(np.transpose(ends), PROBABILITIES[order].cumsum(axis=1))
    assert [text.get_text() for text in ax.get_yticklabels()] == [f"row {row}" for row in order]
    assert get_legend_names(ax) == NAMES.tolist()


def test_bars_of_many_classes_label_the_most_probable(ax):
    plot.probability_bars(np.eye(12)[[11, 2]], classes=list("ABCDEFGHIJKL"), ax=ax)
    assert [text.get_text() for text in ax.texts] == ["L", "C"]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, pd.DataFrame])
def test_regions_hold_other_columns_at_their_median(convert, ax):
    model = SVC().fit(convert(X), CODES)
    plot.decision_regions(model, convert(X), CODES, columns=(3, 2), resolution=12, ax=ax)
    (mesh,) = ax.findobj(QuadMesh)
    corners = mesh.get_coordinates()
    rows = np.tile(np.median(X, axis=0), (144, 1))
    rows[:, [3, 2]] = (corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2
    np.testing.assert_array_equal(mesh.get_array().ravel(), model.predict(rows))
    np.testing.assert_allclose(get_point_sets(ax)[-1], X[model.support_][:, [3, 2]])


@pytest.mark.parametrize("library", [pd, pl])
def test_margins_lie_at_one_with_a_text_column_beside(library, ax):
    frame = library.DataFrame({"a": X[50:, 2], "b": X[50:, 3], "site": ["x", "x", "x", "y"] * 25})
    encode = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    model = make_pipeline(encode, SVC(kernel="linear")).fit(frame, Y[50:])
    plot.decision_regions(model, frame, Y[50:], resolution=9, ax=ax)
    (margins,) = [c for c in ax.collections if list(getattr(c, "levels", [])) == [-1, 1]]
    for level, path in zip((-1, 1), margins.get_paths(), strict=True):
        a, b = path.vertices.T
        on_line = library.DataFrame({"a": a, "b": b, "site": ["x"] * len(a)})
        np.testing.assert_allclose(model.decision_function(on_line), level)


def test_probability_contours_follow_the_target(ax):
    model = GaussianNB().fit(X[:, 2:], Y)
    plot.decision_regions(model, X[:, 2:], Y, kind="probability", target=NAMES[0], ax=ax)
    top_band = ax.collections[0].get_paths()[-1]
    np.testing.assert_array_equal(top_band.contains_points(X[:, 2:]), CODES == 0)


def test_reliability_overlays_models(ax):
    y = [0, 0, 0, 1, 1, 1, 1, 0]
    plot.reliability(y, [0.25] * 4 + [0.75] * 4, strategy="uniform", label="_exact", ax=ax)
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.25, 0.25], [0.75, 0.75]])
    plot.reliability(Y, PROBABILITIES, bins=1, label="iris", ax=ax)
    expected = [[PROBABILITIES.max(axis=1).mean(), MODEL.score(X, Y)]]
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), expected)
    assert get_legend_names(ax) == ["_exact", "iris"]


def get_error_bars(ax):
    return np.array(ax.collections[-1].get_segments())[:, :, 1]


def test_reliability_has_counts_and_wilson_intervals(ax):
    plot.reliability(np.arange(40) < 10, np.full(40, 0.3), ax=ax)
    assert [text.get_text() for text in ax.texts] == ["10 / 40"]
    np.testing.assert_allclose(
        get_error_bars(ax), [binomtest(10, 40).proportion_ci(method="wilson")]
    )
    assert ax.child_axes[0].patches[0].get_data().values.sum() == 40


def test_copies_within_groups_do_not_narrow_the_band(ax):
    copies = np.repeat(np.arange(40), 5)
    plot.reliability(copies < 10, np.full(200, 0.3), groups=copies, ax=ax)
    np.testing.assert_allclose(
        get_error_bars(ax), [binomtest(10, 40).proportion_ci(method="wilson")]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [300, 20_000])
def test_a_rare_class_fills_the_reliability_plot(rows, ax):
    rng = np.random.default_rng(0)
    p = 1 / (1 + np.exp(rng.normal(4.3, 1, rows)))
    plot.reliability(rng.random(rows) < p, p, ax=ax)
    ax.figure.draw_without_rendering()
    coordinates = (ax.transData - ax.transAxes).transform(ax.lines[-1].get_xydata())
    assert ((coordinates >= 0) & (coordinates <= 1)).all()
    assert np.ptp(coordinates[:, 0]) > 0.3


def test_precision_recall_shows_prevalence_and_average_precision(ax):
    plot.precision_recall(Y, PROBABILITIES, target=NAMES[1], sample_weight=X[:, 0], ax=ax)
    area = average_precision_score(CODES == 1, PROBABILITIES[:, 1], sample_weight=X[:, 0])
    assert get_legend_names(ax)[0] == f"{NAMES[1]} (AP {area:.3f})"
    assert ax.lines[0].get_ydata()[0] == pytest.approx(np.average(CODES == 1, weights=X[:, 0]))


def test_confusion_shows_zeros_and_a_rare_class(ax):
    plot.confusion([0] * 998 + [1, 1], [0] * 997 + [1] * 3, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["997\n>99%", "1\n<1%", "0", "2\n100%"]
    assert ax.images[0].get_array()[1, 1] == 1


def test_a_class_has_one_colour_whatever_the_plot_and_the_order():
    def make_axes():
        return Figure().add_subplot()

    backwards = {"classes": NAMES[::-1]}
    scatter = plot.probability_scatter(X, Y, np.eye(3)[CODES], rows=[149], ax=make_axes())
    bars = plot.probability_bars(
        PROBABILITIES[:, ::-1], y=Y, rows=[149], ax=make_axes(), **backwards
    )
    lines = [
        plot.roc(Y, PROBABILITIES[:, ::-1], target=NAMES[2], ax=make_axes(), **backwards).lines[-1],
        plot.reliability(Y, PROBABILITIES, target=NAMES[2], ax=make_axes()).lines[-1],
        plot.features(X, Y, kind="profiles", ax=make_axes()).lines[-1],
        plot.effect(MODEL, X, 0, ax=make_axes()).lines[-1],
    ]
    actual = [scatter.collections[0].get_facecolor()[0], bars.collections[0].get_array()[0, 0]]
    actual += [to_rgba(line.get_color()) for line in lines]
    np.testing.assert_allclose(actual, [bars.patches[0].get_facecolor()] * 6, atol=0.01)


def test_misclassified_row_is_filled_as_predicted_and_outlined_as_true(ax):
    plot.probability_scatter(X, Y, np.eye(3)[[0, 0]], X_new=X[:2], y_new=NAMES[:2], ax=ax)
    right, wrong = ax.collections
    np.testing.assert_allclose(wrong.get_facecolor(), right.get_edgecolor(), atol=0.01)
    assert np.abs(wrong.get_edgecolor() - right.get_edgecolor()).max() > 0.3
    assert get_legend_names(ax) == [*NAMES[:2], "Misclassified"]


def test_effect_draws_the_predicted_probability_and_interval(ax):
    plot.effect(EXPLAINABLE_MODEL, X, 2, target=NAMES[1], level=0.5, ax=ax)
    coordinates, drawn = ax.lines[0].get_data()
    rows = np.tile(np.median(X, axis=0), (len(coordinates), 1))
    rows[:, 2] = coordinates
    np.testing.assert_allclose(drawn, EXPLAINABLE_MODEL.predict_proba(rows)[:, 1])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((drawn.min() ** 1.5, drawn.max() ** 0.5))


def test_reasons_add_up_to_the_log_odds(ax):
    plot.reasons(EXPLAINABLE_MODEL, X, 70, target=NAMES[1], against=NAMES[0], top=2, ax=ax)
    p, base = EXPLAINABLE_MODEL.predict_proba(X[70:71])[0], EXPLAINABLE_MODEL.intercept_
    total = base[1] - base[0] + sum(bar.get_width() for bar in ax.patches)
    assert total == pytest.approx(np.log(p[1] / p[0]))
    ticks = [text.get_text() for text in ax.get_yticklabels()]
    assert (ticks[0], ticks[-1]) == ("$2 = 4.8", "2 other columns")
    assert f"{p[1]:.3g}" in ax.get_title()


def test_importance_names_the_columns_that_a_selection_kept(ax):
    model = evaluate(
        ExplainableLogisticRegression(max_iter=500), X, Y, select_features=2, cv=2
    ).model
    plot.importance(model, ax=ax)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["x2", "x3"]
    np.testing.assert_allclose(
        [bar.get_width() for bar in ax.patches], model[-1].feature_importances_
    )


def test_features_draws_the_informative_columns_of_a_wide_table(ax):
    wide = np.random.default_rng(0).normal(size=(150, 2000))
    wide[:, [7, 900, 1999]] += 2 * np.eye(3)[CODES]
    plot.features(wide, Y, ax=ax)
    assert {"7", "900", "1999"} <= {text.get_text() for text in ax.get_xticklabels()}
    assert "40 of 2,000" in ax.get_title()


def test_features_labels_every_named_column_without_overlap():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 70))).add_prefix("sensor ")
    ax = plot.features(frame, Y)
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_xticklabels()] == list(frame)
    boxes = [text.get_window_extent() for text in ax.get_xticklabels()]
    assert all(left.x1 <= right.x0 for left, right in pairwise(boxes))


def test_reasons_distinguishes_its_base_from_the_base_rate(ax):
    model = PVMClassifier(C=1, gamma="median").fit(X[20:100], Y[20:100])
    plot.reasons(model, X, target=NAMES[0], ax=ax)
    assert ax.get_title().endswith("at the mean training log odds (base rate 0.375)")


def test_roc_follows_a_frames_columns_and_skips_absent_classes(ax):
    plot.roc(Y[50:], pd.DataFrame(PROBABILITIES[50:, ::-1], columns=NAMES[::-1]), ax=ax)
    areas = [roc_auc_score(c == CODES[50:], PROBABILITIES[50:, c]) for c in (2, 1)]
    assert get_legend_names(ax) == [
        f"{NAMES[2 - i]} (AUC {area:.3f})" for i, area in enumerate(areas)
    ]


def test_confusion_follows_the_given_order(ax):
    plot.confusion(Y, MODEL.predict(X), classes=NAMES[::-1], normalize=True, ax=ax)
    expected = confusion_matrix(Y, MODEL.predict(X), labels=NAMES[::-1], normalize="true")
    np.testing.assert_allclose(ax.images[0].get_array(), expected)


def test_tuning_separates_partial_scores_and_circles_the_selected_candidate(ax):
    plot.tuning(make_tuned_model(), ax=ax)
    assert [points.tolist() for points in get_point_sets(ax)] == [[[1, 0.1]], [[10, 1], [100, 0.5]]]
    assert ax.lines[0].get_xydata().tolist() == [[10, 1]]


@pytest.mark.parametrize(
    ("fixed", "name", "choice"),
    [
        ({"gamma": [1] * 3}, "C", 10),
        ({"gamma": [np.nan] * 3}, "C", 10),
        ({"C": [5] * 3}, "gamma", 1),
    ],
)
def test_tuning_of_one_parameter_puts_the_loss_on_an_axis(fixed, name, choice, ax):
    plot.tuning(make_tuned_model(**fixed), ax=ax)
    assert ax.get_xlabel() == name
    assert ax.lines[0].get_xydata().tolist() == [[choice, 0.2]]


@pytest.mark.parametrize("scores", [[0.5], [0.5] * 9, np.arange(30, 71) / 99])
def test_the_permutation_histogram_counts_every_shuffle(scores, ax):
    plot.permutation(0.9, scores, 0.02, ax=ax)
    assert sum(bar.get_height() for bar in ax.patches) == len(scores)
    assert get_legend_names(ax)[1] == "Real labels: 0.900, p = 0.02"


@pytest.mark.parametrize(("linear", "normal"), [({"coef_": WEIGHTS}, WEIGHTS), ({}, [1, 0])])
def test_comparison_lines_lie_at_their_rank_differences(linear, normal, ax):
    plot.comparison(make_ranker(**linear), PAIRS, OUTCOMES, ax=ax)
    for end in ("get_xy1", "get_xy2"):
        levels = sorted(np.dot(getattr(line, end)(), normal) for line in ax.lines)
        assert levels == pytest.approx([-1.25, -1, -0.75, 0.75, 1, 1.25])
    np.testing.assert_allclose(get_point_sets(ax)[-1] @ normal, RANK_DIFFERENCES[[1, 4]])


def test_features_are_grouped_by_class():
    heatmap = plot.features(sparse.csr_array(X), Y, scale=False, ax=Figure().add_subplot())
    np.testing.assert_allclose(heatmap.images[1].get_array(), X[50:100])
    profiles = plot.features(X, Y, kind="profiles", columns=[3, 0], ax=Figure().add_subplot())
    standardised = StandardScaler().fit_transform(X)[100:, [3, 0]]
    np.testing.assert_allclose(profiles.lines[2].get_ydata(), standardised.mean(axis=0))


@pytest.mark.parametrize(
    ("model", "permutations", "panels"),
    [
        (GaussianNB(), 2, 5),
        (GaussianNB(), 0, 4),
        (SVC(), 0, 3),
        (SVC(decision_function_shape="ovo"), 0, 1),
    ],
)
def test_a_report_draws_the_panels_whose_inputs_are_available(model, permutations, panels):
    report = evaluate(model, X, Y, cv=2, permutations=permutations)
    figure = report.plot()
    assert len(figure.axes) == panels
    counts = [int(text.get_text().split()[0]) for text in figure.axes[0].texts]
    assert counts == report.confusion.ravel().tolist()
    figure.draw_without_rendering()
    # No corner is empty: the last panel ends at the right edge.
    assert figure.axes[-1].bbox.x1 > 0.9 * figure.bbox.x1


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.probability_bars(2 * PROBABILITIES), "sum to 1"),
        (lambda: plot.probability_bars(PROBABILITIES * np.nan), "NaN"),
        (lambda: plot.probability_bars(PROBABILITIES, classes=["a", "b"]), "3 columns"),
        (lambda: plot.probability_bars(PROBABILITIES, rows=[150]), "rows must"),
        (lambda: plot.probability_bars(PROBABILITIES, rows=[]), "no row"),
        (lambda: plot.probability_bars(PROBABILITIES, row_names=["a"]), "row_names"),
        (lambda: plot.probability_scatter(X, Y, PROBABILITIES[1:]), "149 rows"),
        (lambda: plot.probability_scatter(X, Y, PROBABILITIES, target="rose"), "'rose'"),
        (lambda: plot.probability_scatter(X, Y, PROBABILITIES, components=(0, 2)), "from 0 to 1"),
        (lambda: plot.probability_scatter(X, Y, PROBABILITIES, projection="umap"), "projection"),
        (lambda: plot.probability_scatter(X, Y, PROBABILITIES, midpoint=1), "midpoint"),
        (lambda: plot.probability_scatter(X, Y, PROBABILITIES, colors=["red"]), "two or three"),
        (lambda: plot.probability_scatter(X, Y, PROBABILITIES, X_new=X[:, :2]), "same columns"),
        (lambda: plot.probability_scatter(0 * X, Y, PROBABILITIES), "means differ"),
        (lambda: plot.probability_scatter(CODES[:, None], Y, PROBABILITIES), "all the same"),
        (lambda: plot.features(pd.DataFrame({"name": list("abc")}), Y[::50]), "no value repeats"),
        (lambda: plot.features(X * np.inf, Y), "infinity"),
        (lambda: plot.probability_scatter(X, Y, PROBABILITIES, y_new=Y), "X_new"),
        (lambda: plot.reliability(Y, PROBABILITIES, level=1), "level"),
        (lambda: plot.reliability(Y, PROBABILITIES, scale="log"), "scale"),
        (lambda: plot.reliability(Y, PROBABILITIES, strategy="even"), "strategy"),
        (lambda: plot.precision_recall(Y, PROBABILITIES, sample_weight=[1]), "sample_weight"),
        (lambda: plot.importance(MODEL), "no feature_importances_"),
        (lambda: plot.reasons(MODEL, X), "no explain"),
        (lambda: plot.reasons(EXPLAINABLE_MODEL, X, 150), "from 0 to 149"),
        (
            lambda: plot.reasons(EXPLAINABLE_MODEL, X, target=NAMES[0], against=NAMES[0]),
            "another class",
        ),
        (lambda: plot.effect(MODEL, X, "height"), "'height'"),
        (lambda: plot.effect(SVC().fit(X, Y), X, 0), "predict_proba"),
        (lambda: plot.decision_regions(MODEL, X, Y, columns=[0]), "two columns"),
        (lambda: plot.decision_regions(SVC(), X, Y), "not fitted"),
        (lambda: plot.decision_regions(SVC().fit(X, Y), X, Y, kind="probability"), "predict_proba"),
        (lambda: plot.decision_regions(SVC().fit(X, Y), X[:9], Y[:9], resolution=2), "training"),
        (lambda: plot.reliability(CODES[50:], PROBABILITIES[50:]), "pass classes"),
        (lambda: plot.roc(Y[:50], PROBABILITIES[:50], classes=NAMES), "inside and outside"),
        (lambda: plot.confusion(Y, CODES), "both be"),
        (lambda: plot.tuning(MODEL), "no tuning_results_"),
        (lambda: plot.tuning(SimpleNamespace(tuning_results_={"loss": []})), "Nothing was tuned"),
        (lambda: plot.permutation(0.5, []), "empty"),
        (lambda: plot.comparison(make_ranker(), PAIRS[:, 0], OUTCOMES), "shape"),
        (lambda: plot.comparison(make_ranker(), PAIRS, OUTCOMES + 1), "not among"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_figure(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
    assert not pyplot.get_fignums()
