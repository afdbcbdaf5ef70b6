"""The default thread count, which follows the limits that the rest of a program sets."""

import os
from functools import cache
from multiprocessing import current_process
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

# The core's limit.
_MAX_THREADS = 1024


@cache
def _find_libraries_and_cores() -> tuple[list[Any], int]:
    """Return the loaded OpenMP libraries and the usable core count; both are slow to query."""
    libraries = ThreadpoolController().select(user_api="openmp").lib_controllers
    return libraries, min(cpu_count(), _MAX_THREADS)


def get_default_thread_count() -> int:
    """Return the thread count that scikit-learn would use: OpenMP's limit, within the usable cores.

    OpenMP reads `OMP_NUM_THREADS` once, when it is loaded, and then follows `threadpool_limits`.
    The variable's current value is unreliable: a local Dask cluster sets it to 1 in its client.
    """
    # The workers of a multiprocessing pool fill the cores, and get no limit from their parent.
    if "PoolWorker" in current_process().name and os.environ.get("OMP_NUM_THREADS", "1") == "1":
        return 1
    libraries, core_count = _find_libraries_and_cores()
    return min([core_count, *(library.num_threads or core_count for library in libraries)])
