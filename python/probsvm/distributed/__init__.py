"""Fitting and predicting on a Dask cluster."""

try:
    from ._fitting import fit
    from ._prediction import predict, predict_proba
    from ._replicated import on_cluster
except ImportError as error:
    raise ImportError(
        f'probsvm.distributed needs Dask ({error}); install the "distributed" extra, by running '
        'pip install ".[distributed]" in the source directory'
    ) from error

__all__ = ["fit", "on_cluster", "predict", "predict_proba"]
