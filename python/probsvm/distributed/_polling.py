"""Waiting for results in a way that the core can cancel."""

import time
from collections.abc import Iterator, Sequence

from distributed import Future

_POLL_SECONDS = 0.005


def poll_until_done(futures: Sequence[Future]) -> Iterator[list[bytes]]:
    """Yield an empty list at each poll, until all are done or one has failed."""
    # Dask's own `wait` leaves a task behind in the client's loop whenever it times out.
    while futures := [future for future in futures if not _has_result(future)]:
        time.sleep(_POLL_SECONDS)
        yield []


def _has_result(future: Future) -> bool:
    if future.status in ("error", "cancelled"):
        future.result()
    return bool(future.status == "finished")
