"""Loading an estimator from a model file."""

import os
from typing import Any

from . import _annotations, _core
from ._comparison import ComparisonSVM
from ._multiclass import MulticlassSVM, SVMGrid
from ._one_class import OneClassSVM
from ._pvm import PVMClassifier
from ._svc import SVC, NuSVC
from ._svr import SVR, NuSVR

_ESTIMATORS = {
    cls.__name__: cls
    for cls in (PVMClassifier, MulticlassSVM, SVC, NuSVC, SVR, NuSVR, OneClassSVM, ComparisonSVM)
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model file that Python or Rust saved, without running any code from it.

    Parameters
    ----------
    path : str or path
        The file, from this version or an earlier one.

    Returns
    -------
    estimator or SVMGrid
        The fitted model, of the class that was saved.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, inconsistent or too new.

    Examples
    --------
    >>> import probsvm
    >>> probsvm.SVC().fit([[0.0], [1.0]], ["no", "yes"]).save("model.safetensors")
    >>> probsvm.load("model.safetensors").predict([[0.9]]).tolist()
    ['yes']
    """
    return from_bytes(_core.read_file(path))


def from_bytes(contents: bytes) -> Any:
    name, model, (class_count, column_count), params, annotations = _core.model_from_bytes(contents)
    # A file saved in Rust has only these parameters, with None for Python's default.
    params = {key: value for key, value in params.items() if value is not None}
    if (class_weight := params.pop("class_weight", "none")) != "none":
        params["class_weight"] = class_weight
    estimator = _ESTIMATORS.get(name, MulticlassSVM)()
    # The classic SVMs share one set of keys, of which each class has a subset.
    estimator.set_params(**{key: params[key] for key in params.keys() & estimator.get_params()})
    if (schema := _core.schema_of(model)) is not None:
        column_count = len(schema.fields())
    _annotations.restore_annotations(estimator, annotations, class_count, column_count)
    estimator._set_fitted_attributes(model)
    return SVMGrid(estimator) if name == "SVMGrid" else estimator
