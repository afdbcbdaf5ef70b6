"""A fit on partitions: the client fits a sample, and the workers measure it on all their rows."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from sklearn.model_selection import PredefinedSplit

from .. import _core, _params
from .._pvm import PVMClassifier
from .._tables import read_unparsable_as_missing
from ._partitions import Partitions, Targets, annotate_row_errors
from ._polling import poll_until_done
from ._sample import draw_sample

# Every round evaluates the kernel between each row and each centre. A higher rank, or the exact
# kernel, would take gigabytes on the client for a model that is then cut down to as many.
MAX_CENTRE_COUNT = 1024
# The number of partial sums that one reduction task adds.
FAN_IN = 16


def can_stay_partitioned(model: PVMClassifier, X: Any) -> bool:
    """Return whether the fit can run without all rows on the client."""
    params = model.get_params()
    cv = params["cv"]
    lists_rows = isinstance(cv, Iterable | PredefinedSplit) and not isinstance(cv, Mapping)
    return (
        (isinstance(X, dd.DataFrame) or (isinstance(X, da.Array) and X.ndim == 2))
        and params["decoder"] == "smooth"
        and params["kernel"] != "precomputed"
        and params["n_components"] is not None
        # The refinement on partitions is unconstrained.
        and params["monotonic_cst"] is None
        and not lists_rows
    )


def fit_partitions(
    model: PVMClassifier,
    partitions: Partitions,
    sample_size: int,
    *,
    X_val: Any = None,
    y_val: Any = None,
    groups: Any = None,
) -> None:
    """Fit `model` on a sample of `sample_size` rows, then refine it on all partitions."""
    seed = _params.resolve_seed(model.get_params()["random_state"])
    # The core rejects any other seed, with its own message.
    sample = draw_sample(
        partitions, groups, sample_size, seed if isinstance(seed, int) and seed > 0 else 0
    )
    with model._rollback_on_error(), _params.open_fit_resources(model) as resources:
        with annotate_row_errors(f"a sample of {len(sample.y)} rows"):
            data = model._prepare_training_data(*sample[:3], X_val, y_val, sample.groups)
            params = model._build_core_params(sample.X, sample.y, sample.groups)
            if params["compress"] == "auto":
                params["compress"] = params["tuning"]["last_rank"] = MAX_CENTRE_COUNT
            model._set_fitted_attributes(_core.Pvm.train(params, data, resources))
        # As a task's result, it travels once to each worker, and again if they all lose it.
        reader = partitions.client.submit(copy.copy, _make_reader(model), pure=False)
        data = replace(data, workers=partial(_run_round, partitions, reader))
        weights = params["machine"]["class_weight"], data, sample.original_weights
        model._set_fitted_attributes(
            _core.refine(model._model, *weights, sample.positions, resources)
        )


def _make_reader(model: PVMClassifier) -> PVMClassifier:
    """Return a copy that encodes rows, with default parameters since others may not pickle."""
    reader = copy.copy(model)
    reader.set_params(**PVMClassifier().get_params())
    reader.support_ = np.empty(0, np.intp)
    return reader


def _run_round(
    partitions: Partitions, reader: Any, model: bytes, tasks: list[bytes]
) -> Iterator[list[bytes]]:
    client = partitions.client
    shared = {
        "reader": reader,
        "model": client.submit(bytes, model, pure=False),
        "task": tasks[0],
    }
    sums = client.map(_measure_partition, partitions.X, partitions.targets, pure=False, **shared)
    # The order of the additions is fixed, so the model does not depend on the cluster.
    while len(sums) > 1:
        chunks = [sums[start : start + FAN_IN] for start in range(0, len(sums), FAN_IN)]
        sums = client.map(_add_sums, chunks, pure=False)
        del chunks
    try:
        yield from poll_until_done(sums)
        yield [sums[0].result()]
    finally:
        sums[0].release()


def _measure_partition(
    X: Any, targets: Targets, reader: PVMClassifier, model: bytes, task: bytes
) -> bytes:
    with annotate_row_errors(f"partition {targets.partition_index}"), read_unparsable_as_missing():
        rows, codes = reader._prepare_rows(X), targets.encode_labels(reader.classes_)
        return _core.measure_partition(model, task, rows, codes, targets.weights)


def _add_sums(chunks: list[bytes]) -> bytes:
    return _core.add_sums(chunks)
