"""What runs on a worker during a fit."""

import threading
from concurrent.futures import CancelledError

from distributed import Worker, WorkerPlugin, get_worker

from .. import _core
from .._inputs import TrainingData


class SharedData(WorkerPlugin):
    """A fit's rows. Unlike scattered data, a plugin also reaches workers that start later."""

    def __init__(self, data: TrainingData) -> None:
        self.data = data

    def setup(self, worker: Worker) -> None:
        # A group of tasks takes all of a worker's threads and memory, so groups take turns.
        self.lock = threading.Lock()


def run_group(name: str, setup: bytes, tasks: list[bytes]) -> list[bytes]:
    """Run `tasks` on one kernel, built from the `SharedData` called `name`."""
    worker = get_worker()
    shared, limit = worker.plugins.get(name), worker.memory_manager.memory_limit

    def stop_if_abandoned(*progress: object) -> None:
        # Dask cannot stop a running task, but a fit that has ended takes its data away.
        if name not in worker.plugins:
            raise CancelledError

    if not isinstance(shared, SharedData):
        raise CancelledError
    with shared.lock:
        # The other half is for the rows, the messages and Dask itself.
        resources = worker.state.nthreads, limit // 2 if limit else None, stop_if_abandoned
        return _core.run_tasks(shared.data, setup, tasks, resources)
