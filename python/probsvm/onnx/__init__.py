"""ONNX export, through the estimators' `to_onnx` or through skl2onnx."""

from importlib.util import find_spec

if find_spec("onnx") is None or find_spec("safetensors") is None:
    raise ImportError("ONNX export requires the extra `onnx`; run: pip install onnx safetensors")

__all__ = ["register"]


def register() -> None:
    """Register the converters of probsvm's estimators with skl2onnx.

    A pipeline exports without this. Meta-estimators need it, because their converters look the
    inner estimators up in the registry: `GridSearchCV`, `CalibratedClassifierCV` and others.

    Examples
    --------
    >>> import probsvm.onnx
    >>> probsvm.onnx.register()  # doctest: +SKIP
    """
    from .. import SVC, SVR, MulticlassSVM, NuSVC, NuSVR, OneClassSVM, PVMClassifier
    from ._skl2onnx import register_converter

    for estimator_type in (PVMClassifier, MulticlassSVM, SVC, NuSVC, SVR, NuSVR, OneClassSVM):
        register_converter(estimator_type)
