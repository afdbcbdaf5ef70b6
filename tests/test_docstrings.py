"""Every public name has a complete numpydoc docstring, whose examples give what they show."""

import doctest
import importlib
import inspect
import re
from dataclasses import is_dataclass

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import probsvm

MODULES = ["", ".evaluation", ".plot", ".distributed", ".onnx"]
# skl2onnx calls these, and users never do.
HOOKS = {"onnx_parser", "onnx_shape_calculator", "onnx_converter"}
OPTIONAL = {
    "GL01",  # The summary starts on the line of the quotes.
    "ES01",  # An extended summary.
    "SA01",  # See Also.
    "EX01",  # Examples, which only the package's own names must have.
    "PR03",  # The signature's order: the parameters that matter most come first.
}


def is_probsvm_function(member):
    return inspect.isfunction(member) and member.__module__.startswith("probsvm")


def find_public_objects():
    """Each class, function and method once, under its shortest name."""
    names = {}
    for module in (importlib.import_module(f"probsvm{suffix}") for suffix in MODULES):
        for name in module.__all__:
            path, public_object = f"{module.__name__}.{name}", getattr(module, name)
            names.setdefault(public_object, path)
            for method, member in inspect.getmembers(public_object, is_probsvm_function):
                if not method.startswith("_") and method not in HOOKS:
                    names.setdefault(inspect.unwrap(member), f"{path}.{method}")
    return {path: public_object for public_object, path in names.items()}


PUBLIC = find_public_objects()
WITH_EXAMPLES = [
    path for path, public_object in PUBLIC.items() if ">>>" in (public_object.__doc__ or "")
]


@pytest.mark.parametrize("path", PUBLIC)
def test_docstring_is_complete(path):
    # Users receive the dataclasses and never build them, so their fields are listed as attributes.
    optional = OPTIONAL | {"PR01"} if is_dataclass(PUBLIC[path]) else OPTIONAL
    assert [error for error in validate(path)["errors"] if error[0] not in optional] == []


def test_top_level_names_have_examples():
    assert {f"probsvm.{name}" for name in probsvm.__all__} - set(WITH_EXAMPLES) == set()


@pytest.mark.parametrize("path", WITH_EXAMPLES)
def test_example_matches_its_output(path, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[path]), {}, path, None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(verbose=False, optionflags=flags).run(example)
    plt.close("all")
    assert result.failed == 0


@pytest.mark.parametrize(
    "name", ["PVMClassifier", "MulticlassSVM", "ComparisonSVM", "SVC", "SVR", "OneClassSVM"]
)
def test_documented_attributes_match_fitted_attributes(name):
    model = getattr(probsvm, name)(kernel="linear")
    x = np.random.default_rng(0).normal(size=(40, 2))
    X = x[:, :, None] if name == "ComparisonSVM" else {"a": x[:, 0], "b": x[:, 1]}
    model.fit(X, (x[:, 1] - x[:, 0]).round().clip(-1, 1).astype(int))
    fitted = {key for key in dir(model) if re.fullmatch(r"[^_].*_", key) and hasattr(model, key)}
    listed = {entry.name for entry in NumpyDocString(inspect.getdoc(model))["Attributes"]}
    assert listed == fitted
