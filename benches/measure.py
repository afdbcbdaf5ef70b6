"""Timing, memory and summaries for the benchmarks."""

import os
import time
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np


def silence_warnings():
    """The peers warn of deprecations on every fit, in joblib's workers too."""
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"


def compute_geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def measure_seconds(function, first_seconds=None, clock=time.perf_counter):
    """Return the median time of at least three calls, or of fewer once they total two seconds.

    `first_seconds` is the time of a call that was already made.
    """
    times, total = ([first_seconds], first_seconds) if first_seconds else ([], 0)
    while total < 2 and (len(times) < 3 or total < 0.25):
        start = clock()
        function()
        times.append(clock() - start)
        total += times[-1]
    return float(np.median(times))


def read_memory_mb(field="VmHWM"):
    """Return this process's peak resident memory, or with "VmRSS" the current value. Linux only."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / 1e6


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class Ratios:
    """Speedups over the peers, by measure and case."""

    def __init__(self):
        self.by_measure = defaultdict(dict)

    def add(self, measure, case, our_seconds, peer_seconds):
        self.by_measure[measure][case] = speedup = peer_seconds / our_seconds
        times = f"{our_seconds:10.3g} s {peer_seconds:10.3g} s"
        print(f"{measure:22} {case:34} {times} {speedup:9.2f}×", flush=True)

    def print_summary(self):
        for measure, ratios in sorted(self.by_measure.items()):
            worst, mean = min(ratios, key=ratios.get), compute_geometric_mean([*ratios.values()])
            print(f"{measure:22} {mean:9.2f}×   worst {ratios[worst]:.2f}× ({worst})")
