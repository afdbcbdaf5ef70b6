"""The choice between a fit on partitions and one on rows that the client holds."""

from typing import Any

import dask
import dask.dataframe as dd
from distributed import Client

from .._base import warn_unless_converged
from .._multiclass import MulticlassSVM
from .._pvm import PVMClassifier
from ._alignment import check_shuffles
from ._partitioned import can_stay_partitioned, fit_partitions
from ._partitions import Blocks, Partitions, has_partitions, stack_blocks
from ._replicated import get_current_client, on_cluster
from ._sample import choose_sample_size


def fit[Model: (PVMClassifier, MulticlassSVM)](
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    client: Client | None = None,
    **keywords: Any,
) -> Model:
    """Fit `model` on a cluster, and return it.

    If `X` is a Dask array or frame of many rows, a `PVMClassifier` is fitted on a sample and then
    corrected on all partitions, which stay on their workers. Any other fit gathers its rows and
    spreads its solves, and gives the same model as a local one.

    Parameters
    ----------
    model : PVMClassifier or MulticlassSVM
        It is fitted in place.
    X, y, sample_weight : arrays or frames, in memory or of Dask
        As in ``model.fit``. Rows are matched by position. After a merge or another shuffle,
        pass a Dask frame and Dask series, or persist their source first.
    client : distributed.Client, optional
        The current one by default.
    **keywords
        The other arguments of ``model.fit``.

    Returns
    -------
    PVMClassifier or MulticlassSVM
        The same `model`.
    """
    if not isinstance(model, PVMClassifier | MulticlassSVM):
        raise TypeError(
            f"fit takes a PVMClassifier or a MulticlassSVM, not {type(model).__name__}; for a "
            "pipeline that holds one, call its own fit inside `with on_cluster():`"
        )
    client = client or get_current_client()
    arguments = {"X": X, "y": y, "sample_weight": sample_weight, **keywords}
    check_shuffles("X", X, y=y, sample_weight=sample_weight, groups=keywords.get("groups"))
    check_shuffles("X_val", keywords.get("X_val"), y_val=keywords.get("y_val"))
    # In one graph, so that a shared source or shuffle is evaluated once.
    lazy = {name: value for name, value in arguments.items() if has_partitions(value)}
    arguments.update(zip(lazy, dask.persist(*lazy.values(), scheduler=client), strict=True))
    if isinstance(model, PVMClassifier) and can_stay_partitioned(model, X):
        blocks = Blocks(client, arguments["X"])
        # Sampling over half of the rows saves too little memory to justify an approximate fit.
        if blocks.row_count > 2 * (sample_size := choose_sample_size(blocks)):
            partitions = Partitions(client, blocks, arguments["y"], arguments["sample_weight"])
            other_arguments = _gather_arguments(
                client, {name: arguments[name] for name in keywords}, excluded_name="groups"
            )
            fit_partitions(model, partitions, sample_size, **other_arguments)
            warn_unless_converged(model._reports)
            return model
    with on_cluster(client):
        model.fit(**_gather_arguments(client, arguments))
    return model


def _gather_arguments(
    client: Client, arguments: dict[str, Any], excluded_name: str = ""
) -> dict[str, Any]:
    def gather(value: Any) -> Any:
        if isinstance(value, dd.DataFrame):
            return stack_blocks(list(dask.compute(*value.to_delayed(), scheduler=client)))
        return value.compute(scheduler=client) if dask.is_dask_collection(value) else value

    return {
        name: value if name == excluded_name else gather(value) for name, value in arguments.items()
    }
