"""Saving, loading and pickling."""

import copy
import io
import json
import os
import pickle
import runpy
import subprocess
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

import probsvm
from probsvm import SVC, MulticlassSVM, PVMClassifier
from probsvm._load import from_bytes
from zoo import FORMAT_1, assert_same_outputs, compute_outputs, fit_example_models, generate_blobs

fuzzer = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "fuzz" / "model_files.py"))
FORMAT_3 = FORMAT_1.with_name("format_3")
PATHS = [*FORMAT_1.glob("*.safetensors"), *FORMAT_3.glob("*.safetensors")]
NAMES = sorted(path.stem for path in PATHS)
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def read_committed(name):
    return (FORMAT_1 / f"{name}.safetensors").read_bytes()


def save_and_load(model, directory):
    model.save(directory / "model")
    return probsvm.load(directory / "model")


def get_fitted_attributes(model):
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    actual = {name: getattr(model, name, None) for name in names}
    return {name: v.toarray() if hasattr(v, "toarray") else v for name, v in actual.items()}


def test_every_kind_has_a_committed_file():
    assert sorted(fit_example_models()) == NAMES


@pytest.mark.parametrize("path", sorted(PATHS), ids=lambda path: path.stem)
def test_committed_files_still_predict_the_same(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    rows, frame = np.array(expected.pop("rows")), expected.pop("frame", None)
    model = probsvm.load(path)
    assert_same_outputs(
        compute_outputs(model, pd.DataFrame(frame) if frame else rows), expected, 1e-5
    )


def test_format_2_still_predicts_the_same():
    """The model has a schema, both kernel terms, additive tables, centres and intervals."""
    directory = FORMAT_1.with_name("format_2")
    expected = json.loads((directory / "credit.json").read_text())
    rows = pd.read_csv(Path(__file__).parents[1] / "examples" / "data" / "credit.csv")[1000:1040]
    model = probsvm.load(directory / "credit.safetensors")
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], expected["p"], atol=1e-5)
    np.testing.assert_allclose(model.predict_interval(rows)[:, 0, 0], expected["low"], atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_save_pickle_and_deepcopy_are_exact(name, tmp_path):
    model, X = fit_example_models()[name]
    loaded = save_and_load(model, tmp_path)
    contents = (tmp_path / "model").read_bytes()
    is_compressed = name == "svc_sparse"
    assert (zlib.compress(contents, 1) if is_compressed else contents) in pickle.dumps(model)
    joblib.dump(model, tmp_path / "joblib")
    pickles = [pickle.loads(pickle.dumps(model, protocol)) for protocol in (2, 5)]
    for duplicate in [loaded, copy.deepcopy(model), joblib.load(tmp_path / "joblib"), *pickles]:
        assert type(duplicate) is type(model)
        assert_same_outputs(compute_outputs(duplicate, X), compute_outputs(model, X))
        np.testing.assert_equal(get_fitted_attributes(duplicate), get_fitted_attributes(model))
        assert duplicate.summary() == model.summary()
        duplicate.save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == contents


def test_a_new_process_gives_the_same_outputs(tmp_path):
    model, X = fit_example_models()["pvm"]
    model.save(tmp_path / "model")
    (tmp_path / "pickle").write_bytes(pickle.dumps((model, X)))
    script = """if True:
        import pickle, sys, probsvm
        unpickled, X = pickle.load(open(sys.argv[1] + "/pickle", "rb"))
        for model in (unpickled, probsvm.load(sys.argv[1] + "/model")):
            print(model.predict_proba(X).tolist(), model.predict(X), model.feature_names_in_)
    """
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    line = f"{model.predict_proba(X).tolist()} {model.predict(X)} {model.feature_names_in_}"
    assert printed.splitlines() == [line, line]


@pytest.mark.parametrize("name", NAMES)
def test_a_file_without_annotations_loads_as_rust_writes_it(name):
    model, X = fit_example_models()[name]
    estimator = getattr(model, "_machines", model)
    unannotated = from_bytes(probsvm._core.model_to_bytes(estimator._model, "null", False))
    np.testing.assert_array_equal(
        model.classes_.searchsorted(model.predict(X)), predict_indices(unannotated, X)
    )
    assert getattr(unannotated, "_machines", unannotated).kernel == estimator.kernel


def test_labels_and_names_given_in_rust_are_used():
    model, X = fit_example_models()["pvm_shaped"]
    annotations = json.dumps({"labels": ["no", "yes"], "feature_names": ["a", "b", "c"]})
    loaded = from_bytes(probsvm._core.model_to_bytes(model._model, annotations, False))
    actual = loaded.predict(pd.DataFrame(X, columns=["a", "b", "c"]))
    np.testing.assert_array_equal(actual, np.where(model.predict(X), "yes", "no"))
    reversed_frame = pd.DataFrame(X[:, ::-1], columns=["c", "b", "a"])
    np.testing.assert_array_equal(loaded.predict_proba(reversed_frame), model.predict_proba(X))


@pytest.mark.parametrize("name", NAMES)
def test_a_pickle_names_public_classes_only(name):
    class Inspector(pickle.Unpickler):
        def find_class(self, module, name):
            referenced.add((module, name))
            return super().find_class(module, name)

    referenced = set()
    Inspector(io.BytesIO(pickle.dumps(fit_example_models()[name][0]))).load()
    probsvm_names = {(module, name) for module, name in referenced if module.startswith("probsvm")}
    assert probsvm_names and probsvm_names <= {("probsvm", name) for name in probsvm.__all__}


def predict_indices(model, X):
    assert model.classes_.dtype.kind == "i"
    return model.predict(X) - model.classes_[0]


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([2.0, -1.0], np.float32),
        np.array([2**64 - 1, 2**64 - 2], np.uint64),
        np.array(["ü\n", '"']),
        np.array(["b", "a"], object),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type(labels, tmp_path):
    X, y = generate_blobs(20, class_count=2)
    model = SVC().fit(X, labels[y])
    np.testing.assert_array_equal(
        save_and_load(model, tmp_path).classes_, model.classes_, strict=True
    )


def test_parameters_round_trip_and_refit_the_same_model(tmp_path):
    X, y = generate_blobs()
    model = PVMClassifier(
        class_weight={np.int64(1): 2.5},
        grid=np.eye(3, dtype=np.float32) + 1,
        search={"C": (1, 10), "gamma": np.array([0.1])},
        cv={"folds": 2},
        memory_limit="1GB",
    ).fit(X, y)
    loaded = save_and_load(model, tmp_path)
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    np.testing.assert_array_equal(clone(loaded).fit(X, y).predict_proba(X), model.predict_proba(X))


def test_a_splitter_is_described_in_a_file_and_kept_in_a_pickle(tmp_path):
    model = MulticlassSVM(C="tune", cv=KFold(2)).fit(*generate_blobs())
    assert pickle.loads(pickle.dumps(model)).cv.n_splits == 2
    loaded = save_and_load(model, tmp_path)
    assert loaded.cv == repr(KFold(2))
    with pytest.raises(ValueError, match="cv is 'KFold"):
        loaded.fit(*generate_blobs())


def test_a_callable_kernel_is_pickled_but_not_saved(tmp_path):
    X, y = generate_blobs()
    # A copy, because rbf_kernel rounds differently when both arguments are one object.
    model = SVC(kernel=rbf_kernel).fit(X.copy(), y)
    assert_same_outputs(
        compute_outputs(pickle.loads(pickle.dumps(model)), X), compute_outputs(model, X)
    )
    with pytest.raises(ValueError, match="callable kernel; pickle"):
        model.save(tmp_path / "model")


def test_a_grid_of_one_stays_a_grid_and_a_member_becomes_an_svm(tmp_path):
    X, y = generate_blobs()
    assert len(save_and_load(MulticlassSVM().fit_grid(X, y, [[1, 1, 2]]), tmp_path)) == 1
    member = fit_example_models()["svm_grid"][0][1]
    assert_same_outputs(
        compute_outputs(save_and_load(member, tmp_path), X), compute_outputs(member, X)
    )


def test_an_unfitted_model_is_pickled_but_not_saved(tmp_path):
    assert pickle.loads(pickle.dumps(SVC(C=3))).C == 3
    with pytest.raises(NotFittedError):
        SVC().save(tmp_path / "model")


def test_truncation_and_bit_flips_are_rejected():
    contents = read_committed("comparison_svm")
    for index in range(len(contents)):
        flipped = bytearray(contents)
        flipped[index] ^= 1 << index % 8
        for damaged in (contents[:index], bytes(flipped)):
            with pytest.raises(ValueError, match="bad model file"):
                from_bytes(damaged)


@pytest.mark.parametrize(
    ("name", "part", "value", "message"),
    [
        ("pvm", "format", 4, "format 4.*upgrade"),
        ("pvm", "schema", {"fields": [], "named": True}, "schema is inconsistent"),
        ("svc", "annotations", {"encoding": [{"name": "a"}]}, "encoding: missing field"),
        ("pvm", "kind", "forest", "forest.*upgrade"),
        ("pvm", "classes", 10**12, "classes is inconsistent"),
        ("pvm", "basis.rows", np.nan, "basis.rows holds NaN"),
        ("pvm", "block.0.support", 10**6, "support is inconsistent"),
        ("pvm_lp", "grid", -1, "grid is inconsistent"),
        ("svc_sparse", "basis.starts", 2**63, "basis is inconsistent"),
        ("svc_precomputed", "basis.columns", 8, "basis.columns is inconsistent"),
        ("svm_grid", "kind", "multiclass_svm", "grid is inconsistent"),
        ("svc", "annotations", {"labels": [1, 2]}, "7 different labels"),
        ("svc", "annotations", {"label_type": "<U999999999"}, "type .* is unknown"),
        ("svc", "annotations", {"feature_names": ["a"]}, "2 column names"),
    ],
)
def test_inconsistent_file_with_valid_checksum_is_rejected(name, part, value, message):
    document, tensors = fuzzer.unpack_file(read_committed(name))
    if part in tensors:
        tensors[part].flat[-1] = value
    else:
        document[part] = value
    with pytest.raises(ValueError, match=f"bad model file.*{message}"):
        from_bytes(fuzzer.pack_file(document, tensors))


def test_scores_that_would_overflow_when_summed_are_an_error():
    document, tensors = fuzzer.unpack_file(read_committed("svc"))
    tensors["intercepts"][:] = 1.7e308
    with pytest.raises(ValueError, match="overflows"):
        from_bytes(fuzzer.pack_file(document, tensors)).decision_function([[0.0, 0.0]])


def test_mutated_files_are_rejected_or_usable():
    seeds = fuzzer.load_seed_files()
    assert 100 < sum(fuzzer.run_case(case, seeds) for case in range(1000)) < 900


def test_file_errors_name_the_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        probsvm.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        fit_example_models()["svc"][0].save(tmp_path / "absent" / "model")
    with pytest.raises(OSError, match="not a regular file"):
        fit_example_models()["svc"][0].save(tmp_path)


@posix
def test_saving_keeps_permissions_and_links(tmp_path):
    model, path, link = fit_example_models()["svc"][0], tmp_path / "model", tmp_path / "link"
    model.save(path)
    (tmp_path / "ordinary").touch()
    assert path.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    fit_example_models()["pvm"][0].save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert isinstance(probsvm.load(path), PVMClassifier)


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("killed", [False, True], ids=["full disk", "kill"])
def test_interrupted_save_preserves_the_old_file(killed, tmp_path):
    import resource
    import signal

    path, model = tmp_path / "model", fit_example_models()["svc"][0]
    path.write_bytes(old := read_committed("pvm"))
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
            model.save(path)
        finally:
            os._exit(3 if isinstance(sys.exception(), OSError) else 0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (-signal.SIGXFSZ if killed else 3)
    assert path.read_bytes() == old
    assert killed or list(tmp_path.iterdir()) == [path]
