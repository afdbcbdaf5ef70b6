"""Fit a Dask array on one-thread workers, again with one of them killed, and then locally.

python benches/cluster.py [--rows 1000000] [--workers 2]
"""

import argparse
import os
import resource
import signal
import sys
import time

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, WorkerPlugin, wait
from sklearn.metrics import log_loss

from datasets import simulate_wide
from probsvm import PVMClassifier, distributed

COLUMN_COUNT = 24
PARTITION_COUNT = 32
TEST_ROW_COUNT = 200_000


class RowCounter(WorkerPlugin):
    """Records the peak number of rows in its worker's memory."""

    def setup(self, worker):
        self.data, self.peak_row_count = worker.data, 0

    def transition(self, key, start, finish, **details):
        if finish == "memory":
            blocks = {
                id(block): block for block in self.data.values() if isinstance(block, np.ndarray)
            }
            row_count = sum(
                len(block) for block in blocks.values() if block.shape[1:] == (COLUMN_COUNT,)
            )
            self.peak_row_count = max(self.peak_row_count, row_count)


class WorkerKiller(WorkerPlugin):
    """Kills the worker at `address` in the second round over the partitions."""

    def __init__(self, address):
        self.address, self.remaining_task_count = address, PARTITION_COUNT

    def setup(self, worker):
        self.is_chosen = worker.address == self.address

    def transition(self, key, start, finish, **details):
        self.remaining_task_count -= finish == "executing" and "measure" in str(key)
        if self.is_chosen and not self.remaining_task_count:
            os.kill(os.getpid(), signal.SIGKILL)


def generate_partition(row_count, index):
    return simulate_wide(row_count, seed=1 + index)[:2]


def make_collections(row_count):
    """The rows and labels, which the workers draw themselves."""
    parts = [
        dask.delayed(generate_partition, nout=2)(row_count, index)
        for index in range(PARTITION_COUNT)
    ]
    return (
        da.concatenate([da.from_delayed(X, (row_count, COLUMN_COUNT), float) for X, _ in parts]),
        da.concatenate([da.from_delayed(y, (row_count,), int) for _, y in parts]),
    )


def get_cpu_seconds():
    """Return the CPU time of this process and its workers."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def time_fit(fit, *arguments):
    """Return the model, the wall time and the CPU time."""
    start, cpu_time = time.perf_counter(), get_cpu_seconds()
    return fit(*arguments), time.perf_counter() - start, get_cpu_seconds() - cpu_time


def get_peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def fit_on_workers(model, row_count, worker_count, *, kill_worker):
    with Client(n_workers=worker_count, threads_per_worker=1, dashboard_address=None) as client:
        # Neither side is timed while it imports the package or draws its rows.
        client.run(exec, "import probsvm.distributed", {})
        client.register_plugin(RowCounter(), name="rows")
        X, y = dask.persist(*make_collections(row_count))
        wait([X, y])
        first_worker, rss_before = min(client.nthreads()), psutil.Process().memory_info().rss
        if kill_worker:
            client.register_plugin(WorkerKiller(first_worker))
        result = time_fit(distributed.fit, model, X, y)
        if (first_worker in client.nthreads()) == kill_worker:
            raise RuntimeError(
                f"kill_worker={kill_worker}, but the workers are {client.nthreads()}"
            )
        if not kill_worker:
            peak_row_counts = client.run(
                lambda dask_worker: dask_worker.plugins["rows"].peak_row_count
            ).values()
            print(f"the client grew by {(get_peak_bytes() - rss_before) / 1e9:.2f} GB")
            print(
                f"the workers held at most {' and '.join(f'{n:,}' for n in peak_row_counts)} rows"
            )
        return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    row_count, worker_count = options.rows // PARTITION_COUNT, options.workers
    print(
        f"{row_count * PARTITION_COUNT:,} x {COLUMN_COUNT} in {PARTITION_COUNT} partitions",
        flush=True,
    )
    X_test, y_test, true_probabilities = simulate_wide(TEST_ROW_COUNT, seed=0)
    print(f"the true probabilities: log loss {log_loss(y_test, true_probabilities):.4f}")

    def report_fit(name, model, seconds, cpu_time):
        loss = log_loss(y_test, model.predict_proba(X_test))
        print(f"{name}: log loss {loss:.4f}, {seconds:.1f} s, {cpu_time:.1f} CPU s", flush=True)
        return loss, seconds

    fits = {
        name: report_fit(
            name,
            *fit_on_workers(
                PVMClassifier(n_jobs=worker_count), row_count, worker_count, kill_worker=kill_worker
            ),
        )
        for name, kill_worker in ((f"{worker_count} workers", False), ("one of them killed", True))
    }
    X, y = dask.compute(*make_collections(row_count), scheduler="synchronous")
    # 8,000,000 rows need 10.5 GB, which the default of half the free memory may not grant.
    local = PVMClassifier(n_jobs=worker_count, memory_limit=0.8 * psutil.virtual_memory().available)
    local_loss, local_seconds = report_fit(
        f"local, {worker_count} threads", *time_fit(local.fit, X, y)
    )
    for name, (loss, seconds) in fits.items():
        ratios = f"log loss {loss / local_loss - 1:+.2%}, time {seconds / local_seconds:.2f}x"
        print(f"{name}, against local: {ratios}")


if __name__ == "__main__":
    main()
