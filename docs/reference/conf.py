"""Sphinx's settings for the API reference, which `./run docs` builds from the docstrings."""

from functools import cached_property

import probsvm

project, release = "probsvm", probsvm.__version__
extensions = ["sphinx.ext.autodoc", "numpydoc"]
default_role = "py:obj"
html_show_copyright = False
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": True}
numpydoc_show_class_members = False


def skip_member(app, what, name, member, skip, options):
    """Leave out scikit-learn's methods, skl2onnx's hooks, and what "Attributes" lists already."""
    is_foreign = not (getattr(member, "__module__", None) or "").startswith("probsvm")
    is_attribute = isinstance(member, property | cached_property)
    return skip or is_foreign or is_attribute or name.startswith("onnx_")


def setup(app):
    app.connect("autodoc-skip-member", skip_member)
