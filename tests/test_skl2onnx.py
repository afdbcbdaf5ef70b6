"""Pipelines that hold our models export through skl2onnx."""

import subprocess
import sys

import numpy as np
import pytest
import skl2onnx
from skl2onnx.common import data_types
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import probsvm
import probsvm.onnx
from onnx_checks import assert_matches, generate_table, run_graph
from probsvm import SVC, SVR, MulticlassSVM, NuSVR, OneClassSVM, PVMClassifier
from zoo import generate_blobs


@pytest.mark.parametrize("opset", [13, None])
@pytest.mark.parametrize(
    "estimator", [PVMClassifier(), MulticlassSVM(), SVC(probability=True)], ids=repr
)
def test_pipeline(estimator, opset):
    X, y = generate_blobs()
    pipeline = make_pipeline(StandardScaler(), estimator).fit(X, np.array(["a", "b", "ç"])[y])
    rows, options = X[:1].astype(np.float32), {"zipmap": False}
    assert_matches(
        pipeline, X, skl2onnx.to_onnx(pipeline, rows, options=options, target_opset=opset)
    )


def test_pipeline_with_columns_before_or_inside_our_model():
    X, y = generate_table(150, 0)
    X = X[["b", "town"]]
    types = [
        ("town", data_types.StringTensorType([None, 1])),
        ("b", data_types.FloatTensorType([None, 1])),
    ]
    columns = make_column_transformer((StandardScaler(), ["b"]), (OneHotEncoder(), ["town"]))
    for steps in ([columns, SVC(probability=True)], [PVMClassifier()]):
        pipeline = make_pipeline(*steps).fit(X, y)
        exported = skl2onnx.convert_sklearn(
            pipeline, initial_types=types, options={"zipmap": False}
        )
        assert_matches(pipeline, X, exported)
    unnamed = [(f"in{index}", kind) for index, (_, kind) in enumerate(types[::-1])]
    exported = skl2onnx.convert_sklearn(pipeline, initial_types=unnamed, options={"zipmap": False})
    p = run_graph(exported, X.set_axis(["in0", "in1"], axis=1))[1]
    np.testing.assert_allclose(p, pipeline.predict_proba(X), atol=1e-4)
    with pytest.raises(ValueError, match="'town' has the wrong type"):
        skl2onnx.to_onnx(pipeline, np.zeros((1, 2), np.float32))
    with pytest.raises(ValueError, match="takes 2 columns"):
        skl2onnx.to_onnx(pipeline, np.zeros((1, 3), np.float32))
    with pytest.raises(ValueError, match="target_opset=20"):
        skl2onnx.convert_sklearn(pipeline, initial_types=types, target_opset=17)


def test_searches_and_ensembles():
    probsvm.onnx.register()
    (X, y), estimators = (
        generate_blobs(),
        [("pvm", PVMClassifier()), ("svc", SVC(probability=True))],
    )
    for model in (
        GridSearchCV(SVC(probability=True), {"C": [1, 2]}, cv=2),
        VotingClassifier(estimators, voting="soft", flatten_transform=False),
    ):
        rows, options = X[:1].astype(np.float32), {"zipmap": False}
        assert_matches(model.fit(X, y), X, skl2onnx.to_onnx(model, rows, options=options))


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize(
    "estimator", [SVC(), SVC(probability=True), MulticlassSVM(), PVMClassifier(C=1)], ids=repr
)
def test_calibration_and_stacking(estimator, class_count):
    probsvm.onnx.register()
    X, y = generate_blobs(class_count=class_count)
    X = X.astype(np.float32)
    for model in (
        CalibratedClassifierCV(estimator, cv=2, ensemble=False),
        StackingClassifier([("svm", estimator)], cv=2),
    ):
        options = {id(model.fit(X, y)): {"zipmap": False}}
        if isinstance(model, CalibratedClassifierCV) and hasattr(estimator, "predict_proba"):
            with pytest.raises(ValueError, match="already calibrated"):
                skl2onnx.to_onnx(model, X[:1], options=options)
        else:
            assert_matches(model, X, skl2onnx.to_onnx(model, X[:1], options=options))


def test_raw_scores_and_class_labels_options():
    X, y = generate_blobs(class_count=4)
    model = SVC(probability=True, decision_function_shape="ovo").fit(X, np.array(list("abcd"))[y])
    options = {"zipmap": False, "raw_scores": True, "output_class_labels": True}
    _, scores, classes = run_graph(skl2onnx.to_onnx(model, X[:1], options=options), X)
    np.testing.assert_allclose(scores, model.decision_function(X), atol=1e-4)
    assert classes.tolist() == list("abcd")


def test_skl2onnx_needs_no_registration_and_probsvm_does_not_import_it():
    script = """
import sys, numpy, probsvm
assert not {"onnx", "skl2onnx"} & set(sys.modules)
import onnxruntime, skl2onnx
from sklearn.pipeline import make_pipeline
X = numpy.arange(20, dtype="float32")[:, None]
model = make_pipeline(probsvm.SVC(probability=True)).fit(X, ["a"] * 10 + ["b"] * 10)
for _ in range(2):
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(model, X).SerializeToString())
    (row,), = session.run(["output_probability"], {"X": X[:1]})
    assert abs(row["b"] - model.predict_proba(X)[0, 1]) < 1e-4
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("estimator", [SVR(), NuSVR(kernel="linear"), OneClassSVM()], ids=repr)
def test_pipeline_of_a_regressor_or_outlier_detector(estimator):
    X, y = generate_blobs()
    X_new = (X + 0.25).astype(np.float32)
    pipeline = make_pipeline(StandardScaler(), estimator).fit(X, y)
    outputs = run_graph(skl2onnx.to_onnx(pipeline, X_new), X_new)
    np.testing.assert_allclose(outputs[0].ravel(), pipeline.predict(X_new), atol=1e-4)
    assert len(outputs) == (2 if isinstance(estimator, OneClassSVM) else 1)
