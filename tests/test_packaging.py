"""Package metadata."""

import tomllib
from pathlib import Path

import probsvm


def test_python_and_rust_have_the_same_version():
    manifest = tomllib.loads((Path(__file__).parents[1] / "Cargo.toml").read_text())
    assert probsvm.__version__ == manifest["package"]["version"]
