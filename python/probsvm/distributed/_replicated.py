"""A fit on rows that the client holds: the core runs here, and hands its solves to Dask."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from uuid import uuid4

from dask.sizeof import sizeof
from distributed import Client, get_client

from .._inputs import CLUSTER, TrainingData, Workers
from ._polling import poll_until_done
from ._worker import SharedData, run_group

# The rows travel as one message, of which Dask makes a few copies. It cannot send 4 GiB at all.
MAX_SHARED_BYTES = 1 << 30
# A solve takes several times the rows' bytes, and may use only half of a worker's memory.
WORKER_BYTES_PER_DATA_BYTE = 12


@contextmanager
def on_cluster(client: Client | None = None) -> Iterator[None]:
    """Spread each `PVMClassifier` or `MulticlassSVM` fit that this thread makes in the block.

    Parameters
    ----------
    client : distributed.Client, optional
        The current one by default.

    Yields
    ------
    None
        It is a context manager, with nothing to bind.
    """
    active_client = client or get_current_client()
    with ExitStack() as last_fit:

        def share_data(data: TrainingData) -> Workers | None:
            last_fit.close()
            if not _fits_in_worker_memory(active_client, data):
                return None
            name = f"probsvm-{uuid4().hex}"
            last_fit.callback(_release, active_client, name)
            # The scheduler keeps the plugin, even if a worker dies while it is handed out.
            with suppress(OSError):
                active_client.register_plugin(SharedData(data), name=name)
            return partial(_run_batch, active_client, name)

        token = CLUSTER.set(share_data)
        try:
            yield
        finally:
            CLUSTER.reset(token)


def get_current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError("there is no Dask client; start one with distributed.Client()") from None


def _fits_in_worker_memory(client: Client, data: TrainingData) -> bool:
    size = sizeof([data.x, data.y, data.weights, data.groups, data.validation])
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    limits = [
        worker["memory_limit"] // WORKER_BYTES_PER_DATA_BYTE
        for worker in workers
        if worker["memory_limit"]
    ]
    if size <= min([MAX_SHARED_BYTES, *limits]):
        return True
    warnings.warn(
        f"the rows take {size / 1e6:.0f} MB, too much to copy to every worker, so this fit runs on "
        "the client; a PVMClassifier uses the cluster if distributed.fit gets them as a Dask array "
        "or frame",
        stacklevel=2,
    )
    return False


def _release(client: Client, name: str) -> None:
    # A lost worker or a closed client must not hide the fit's own result or error.
    with suppress(Exception):
        client.unregister_worker_plugin(name)


def _assign_tasks(task_count: int, threads: dict[str, int]) -> dict[str | None, list[int]]:
    """The tasks of each worker, in proportion to its threads."""
    slots: list[str | None] = [
        worker
        for lock in range(max(threads.values(), default=0))
        for worker, count in threads.items()
        if lock < count
    ]
    groups: dict[str | None, list[int]] = {}
    for task in range(task_count):
        # With no workers yet, one group waits for the first, and tells an adaptive cluster to grow.
        groups.setdefault(slots[task % len(slots)] if slots else None, []).append(task)
    return groups


def _run_batch(
    client: Client, name: str, setup: bytes, tasks: list[bytes]
) -> Iterator[list[bytes]]:
    groups = {}
    for worker, indices in _assign_tasks(len(tasks), client.nthreads()).items():
        # Only a preference, so that Dask can move the group if the worker dies.
        placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
        work = partial(run_group, name, setup, [tasks[task_index] for task_index in indices])
        groups[client.submit(work, key=f"probsvm-{uuid4().hex}", **placement)] = indices
    results: dict[int, bytes] = {}
    try:
        yield from poll_until_done(list(groups))
        for future, indices in groups.items():
            results.update(zip(indices, future.result(), strict=True))
    finally:
        for future in groups:
            future.release()
    yield [results[task_index] for task_index in range(len(tasks))]
