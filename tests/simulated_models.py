"""Simulated data with known probabilities, and cached models of it."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import softmax

from probsvm import PVMClassifier

ROOT = Path(__file__).parent.parent
SIMULATIONS = runpy.run_path(str(ROOT / "benches" / "simulations.py"))


def simulate(name, row_count, seed=0):
    return SIMULATIONS["draw"](SIMULATIONS[name], row_count, seed)


@cache
def fit_simulation(name, row_count=1500):
    return PVMClassifier().fit(*simulate(name, row_count)[:2])


def reconstruct_probabilities(explanation):
    return softmax(explanation.base_values + explanation.values.sum(axis=1), axis=1)


def generate_sparse_data(row_count=400, class_count=2):
    """Sparse rows, in which the first `class_count` columns predict the class."""
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=row_count)
    X = (rng.random((row_count, 1200)) < 0.005).astype(float)
    X[np.arange(row_count), y] = rng.random(row_count) < 0.7
    return sparse.csr_array(X), y
