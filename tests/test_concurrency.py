"""Threads, processes and Ctrl-C."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from probsvm import (
    SVC,
    ComparisonSVM,
    MulticlassSVM,
    NuSVR,
    PVMClassifier,
    probabilities_from_votes,
)
from probsvm._params import resolve_thread_count
from zoo import assert_same_outputs, compute_outputs, generate_blobs

X, y = generate_blobs(300, 5)
MODELS = [PVMClassifier(), PVMClassifier(C=4, gamma=0.2, decoder="lp"), MulticlassSVM()]
parametrize_models = pytest.mark.parametrize("model", [*MODELS, SVC(probability=True)], ids=repr)
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
ignore_fork_warning = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def fit_and_predict(model):
    return compute_outputs(clone(model).fit(X, y), X)


def run_script(script):
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, text=True, cwd=Path(__file__).parent, timeout=120)


@parametrize_models
def test_threads_do_not_change_the_model(model):
    variants = [clone(model).set_params(n_jobs=n_jobs) for n_jobs in (1, 2, 3, None)]
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(fit_and_predict, variants)
    for actual in others:
        assert_same_outputs(actual, first)


@parametrize_models
def test_many_threads_predict_from_one_model(model):
    expected, model = fit_and_predict(model), clone(model).fit(X, y)
    batches = [slice(start, start + size) for start in range(40) for size in (1, 250)]
    with ThreadPoolExecutor(16) as pool:
        results = pool.map(lambda rows: compute_outputs(model, X[rows]), batches)
    for rows, actual in zip(batches, results, strict=True):
        assert_same_outputs(actual, {name: values[rows] for name, values in expected.items()})


def build_long_call(name):
    rows, labels = generate_blobs(30_000, 40, spread=0.05)
    if name == "prediction":
        model = SVC().fit(rows[:1500], labels[:1500])
        return lambda: model.predict(np.broadcast_to(rows[0], (10**7, 40)))
    if name == "decoding":
        votes, grid = np.resize(labels, (30_000, 100)), np.abs(rows[:100, :3])
        return lambda: probabilities_from_votes(votes, grid, solver="highs")
    if name == "comparison":
        model = ComparisonSVM(C=1e4, kernel="rbf")
        return lambda: model.fit(rows[:12_000].reshape(-1, 2, 40), labels[:12_000:2] - 1)
    model = {
        "tuning": PVMClassifier(),
        "training": PVMClassifier(C=100, gamma="median"),
        "landmarks": MulticlassSVM(n_components=4000),
        "embedding": MulticlassSVM(n_components=1500, tol=1e-7),
        "classic": SVC(C=100, probability=True),
        "regression": NuSVR(C=100),
    }[name]
    return lambda: model.fit(rows, labels)


@pytest.mark.parametrize(
    "name",
    [
        "tuning",
        "training",
        "landmarks",
        "embedding",
        "classic",
        "regression",
        "comparison",
        "prediction",
        "decoding",
    ],
)
def test_ctrl_c_stops_the_work_within_a_second(name):
    call, signal_times = build_long_call(name), []

    def interrupt():
        signal_times.append(time.monotonic())
        signal.raise_signal(signal.SIGINT)

    # A job that a shell starts in the background inherits an ignored SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    (timer := threading.Timer(0.4, interrupt)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - signal_times[0] < 1
    before = time.process_time()
    time.sleep(0.1)
    assert time.process_time() - before < 0.03
    assert MulticlassSVM().fit(X, y).score(X, y) > 0.8


def run_in_child(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(30)


@requires_linux
@ignore_fork_warning
@parametrize_models
def test_a_forked_child_fits_as_its_parent_did(model):
    expected = fit_and_predict(model)
    assert_same_outputs(run_in_child(fit_and_predict, model), expected)


@requires_linux
def test_joblib_workers_share_the_cores():
    def count_threads(model, X, y):
        tasks = Path("/proc/self/task").iterdir()
        return sum((task / "comm").read_text().startswith("probsvm") for task in tasks)

    search = GridSearchCV(MulticlassSVM(), {"C": [1, 2]}, scoring=count_threads, cv=2, n_jobs=2)
    threads_per_worker = max(1, joblib.cpu_count() // 2)
    counts = search.fit(X, y).cv_results_["mean_test_score"]
    assert counts.min() >= 1 and counts.max() <= int(
        os.environ.get("OMP_NUM_THREADS", threads_per_worker)
    )


@requires_linux
def test_highs_from_many_threads_is_quiet_and_starts_no_threads(capfd):
    model = PVMClassifier(C=4, gamma=0.2, decoder="lp", resolution=4)
    simplex = model.fit(X, y).predict_proba(X)
    model.set_params(lp_solver="highs").fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        counts = []
        for _ in range(2):
            actual = np.vstack(list(pool.map(model.predict_proba, [X[:50]] * 16)))
            np.testing.assert_allclose(actual, np.tile(simplex[:50], (16, 1)), atol=1e-6)
            counts.append(len(os.listdir("/proc/self/task")) - threading.active_count())
    assert counts[1] <= counts[0]
    assert capfd.readouterr() == ("", "")


@requires_linux
def test_a_new_process_fits_at_once_and_within_its_memory_limit():
    first, second, growth = run_script("""if True:
        import resource, time
        from probsvm import PVMClassifier
        from zoo import generate_blobs
        for _ in range(2):
            start = time.process_time()
            PVMClassifier().fit(*generate_blobs())
            print(time.process_time() - start)
        X, y = generate_blobs(4000, 40, spread=0.1)
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
        before = peak()
        PVMClassifier(C=1, gamma="median", memory_limit="40MB", n_jobs=2).fit(X, y)
        print(peak() - before)
    """).split()
    assert float(first) < float(second) + 0.1
    # The whole kernel takes 64 MB. The limit does not count stacks or newly touched code.
    assert int(growth) < 44e6


def count_fit_threads():
    MulticlassSVM().fit(X, y)
    tasks = Path("/proc/self/task").iterdir()
    return sum((task / "comm").read_text().startswith("probsvm") for task in tasks)


def send_limited_thread_count(pipe):
    with threadpool_limits(1):
        pipe.send(count_fit_threads())


@requires_linux
@ignore_fork_warning
def test_threadpool_limits_and_pool_workers_get_one_thread(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert run_in_child(count_fit_threads) == 1
    context = multiprocessing.get_context("fork")
    parent_end, child_end = context.Pipe()
    (child := context.Process(target=send_limited_thread_count, args=[child_end])).start()
    child.join(30)
    assert parent_end.poll() and parent_end.recv() == 1


def fit_under_address_space_limit():
    import resource

    rows, labels = generate_blobs(20_000, 5)
    SVC(n_jobs=1).fit(X, y)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
    return SVC(cache_size=1000, n_jobs=1).fit(rows, labels == 0).fit_status_


@requires_linux
@ignore_fork_warning
def test_the_cache_shrinks_under_a_limit_on_address_space():
    assert run_in_child(fit_under_address_space_limit) == 0


def fit_with_address_space(estimator, megabytes):
    import resource

    rows, labels = generate_blobs(30_000, 20, spread=3)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 10**6,) * 2)
    with pytest.raises(ValueError, match="raise ulimit"):
        estimator.set_params(n_jobs=1).fit(rows, labels)


@requires_linux
@ignore_fork_warning
@pytest.mark.parametrize(
    ("estimator", "megabytes"),
    [(SVC(), 20), (PVMClassifier(), 40), (MulticlassSVM(n_components=2000), 180)],
    ids=str,
)
def test_a_fit_beyond_the_address_space_is_an_error(estimator, megabytes):
    run_in_child(fit_with_address_space, estimator, megabytes)


def test_the_default_thread_count_ignores_a_later_omp_num_threads(monkeypatch):
    """A local Dask cluster sets the variable in its client, after OpenMP has read it."""
    expected = resolve_thread_count(None)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert resolve_thread_count(None) == resolve_thread_count(-1) == expected >= 1


def test_the_default_thread_count_follows_joblibs_cpu_count(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    script = "from probsvm._params import resolve_thread_count as f; print(f(None))"
    assert int(run_script(script)) == 1
