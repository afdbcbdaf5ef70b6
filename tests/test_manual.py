"""Every example, and every Python block of the manual, runs. Rust blocks run as doc tests."""

import io
import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from probsvm import PVMClassifier

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
TEXT_BLOCK = re.compile(r"^```text\n(.*?)^```", re.DOTALL | re.MULTILINE)
CARGO_TARGET_DIRECTORY = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    # The manual reads its tables from the root of a clone.
    shutil.copytree(ROOT / "examples" / "data", "examples/data")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if PYTHON_BLOCK.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_page_runs(page):
    namespace = {}
    for block in PYTHON_BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)


def test_readme_output_matches_its_code_and_the_main_example(capsys):
    readme, namespace = (ROOT / "README.md").read_text("utf-8"), {}
    exec(PYTHON_BLOCK.search(readme)[1], namespace)
    printed = capsys.readouterr().out
    runpy.run_path(str(ROOT / "examples" / "credit.py"))
    assert printed in capsys.readouterr().out

    displayed = pd.read_csv(io.StringIO(TEXT_BLOCK.search(readme)[1]), sep=r"\s+")
    assert displayed.shape == pd.read_csv(io.StringIO(printed), sep=r"\s+").shape
    # Rounding on another processor can reorder the rows, so they are compared by index.
    actual = namespace["shown"].loc[displayed.index]
    pd.testing.assert_frame_equal(displayed, actual, check_dtype=False, rtol=0, atol=0.025)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_python_example_runs(script, capsys):
    runpy.run_path(str(script))
    assert capsys.readouterr().out


def run_example(name, *arguments):
    program = CARGO_TARGET_DIRECTORY / "release" / "examples" / name
    assert program.exists(), f"{program} does not exist; run: cargo build --release --examples"
    return subprocess.check_output([program, *map(str, arguments)], text=True)


def test_rust_example_prints_probabilities():
    rows = re.findall(r"^\w\.\w +\[(.*)\]", run_example("crabs"), re.MULTILINE)
    np.testing.assert_allclose(np.loadtxt(rows, delimiter=",").sum(axis=1), np.ones(10), atol=0.01)


def test_rust_serves_a_model_saved_by_python():
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = PVMClassifier().fit(X, X[:, 0] > X[:, 1])
    model.save("model")
    actual = np.loadtxt([run_example("serve", "model", 0.3, 0.2).strip("[]\n")], delimiter=",")
    np.testing.assert_allclose(actual, model.predict_proba([[0.3, 0.2]])[0], atol=1e-4)


def test_rust_serves_a_raw_record_by_name():
    age = np.random.default_rng(0).uniform(18, 80, 60)
    model = PVMClassifier().fit({"age": age, "plan": ["basic", "plus"] * 30}, age > 50)
    model.save("model")
    printed = run_example("serve", "model", "plan=Plus", "id=7", "age=52")
    expected = model.predict_proba({"age": 52, "plan": "plus"})[0]
    actual = np.loadtxt([printed.strip("[]\n")], delimiter=",")
    np.testing.assert_allclose(actual, expected, atol=1e-4)
