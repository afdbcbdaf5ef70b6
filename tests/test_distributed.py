"""Fits and predictions on a cluster of two worker processes, against local ones."""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, WorkerPlugin
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import probsvm
from probsvm import SVC, MulticlassSVM, PVMClassifier, distributed
from probsvm.distributed import _partitioned, _replicated, _sample
from probsvm.distributed._polling import poll_until_done
from tickets import MAX_TICKET_LOSS, generate_tickets

LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # Its status pages always listen.
    "threads_per_worker": 1,
}
FIXED = {"C": 4.0, "gamma": "median"}
SMALL_SEARCH = {"search": {"C": [1.0, 8.0]}, "gamma": "median"}


def make_data(row_count, class_count=3):
    return make_classification(row_count, 6, n_informative=4, n_classes=class_count, random_state=0)


X, y = make_data(240)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "sign": np.where(X[:, 2] > 0, "up", "down")})
NAMES = np.array(["ant", "bee", "cicada"])[y]
SPARSE = sparse.random(240, 300, density=0.03, format="csr", random_state=0)


@pytest.fixture(scope="module")
def cluster():
    with Client(n_workers=2, memory_limit="1GB", **LOOPBACK) as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=30)
    return cluster


def count_executed_tasks(client):
    return np.array([*client.run(lambda dask_worker: dask_worker.state.executed_count).values()])


def is_busy(client):
    return any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values())


def has_shared_data(client):
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    return any(name.startswith("probsvm") for names in plugins.values() for name in names)


def wait_until(condition, timeout):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_same_fit(distributed_result, local, rows):
    method = "predict_proba" if isinstance(local, PVMClassifier) else "decision_function"
    np.testing.assert_array_equal(
        getattr(distributed_result, method)(rows), getattr(local, method)(rows)
    )
    for name in ("C_", "n_components_", "n_iter_", "objective_", "support_", "tuning_results_"):
        np.testing.assert_equal(getattr(distributed_result, name), getattr(local, name))


CASES = {
    "tuned": (PVMClassifier(), X, y, {}),
    "low rank": (PVMClassifier(n_components=30, **SMALL_SEARCH), X, y, {}),
    "grown rank": (PVMClassifier(n_components="grow", **FIXED), X, y, {}),
    "sparse": (PVMClassifier(kernel="linear", **SMALL_SEARCH), SPARSE, y, {}),
    "weights": (
        PVMClassifier(class_weight={0: 2.0}, loss="llw", **SMALL_SEARCH),
        *(X, y, {"sample_weight": np.arange(240) % 4, "groups": np.arange(240) // 3}),
    ),
    "validation": (
        PVMClassifier(**SMALL_SEARCH),
        X[:160],
        y[:160],
        {"X_val": X[160:], "y_val": y[160:]},
    ),
    "text": (PVMClassifier(decoder="lp", **SMALL_SEARCH), FRAME, NAMES, {}),
    "double precision": (
        MulticlassSVM(C="tune", tol=1e-7, bias="exact", **SMALL_SEARCH),
        X,
        y > 0,
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_fit_equals_the_local_fit(client, case):
    model, rows, labels, keywords = CASES[case]
    before = count_executed_tasks(client)
    distributed_result = distributed.fit(clone(model), rows, labels, **keywords)
    assert (count_executed_tasks(client) > before).all()
    assert not has_shared_data(client)
    assert_same_fit(distributed_result, clone(model).fit(rows, labels, **keywords), rows)


def test_fit_gathers_dask_collections(client):
    model, weights = PVMClassifier(**FIXED), 1.0 + np.arange(240) % 3
    arrays = da.from_array(X, (100, 4)), da.from_array(y, 70), da.from_array(weights)
    frames = [dd.from_pandas(part, 3) for part in (FRAME, pd.Series(y), pd.Series(weights))]
    for rows, lazy in ((X, arrays), (FRAME, frames)):
        distributed_result = distributed.fit(clone(model), *lazy)
        assert_same_fit(distributed_result, clone(model).fit(rows, y, weights), rows)


def test_on_cluster_distributes_pipelines_and_grids_within_its_block(client):
    def run_fits():
        counts.append(count_executed_tasks(client).sum())
        pipeline = make_pipeline(MinMaxScaler(), PVMClassifier(**FIXED)).fit(X, y)
        counts.append(count_executed_tasks(client).sum())
        grid = MulticlassSVM(start="best").fit_grid(X, y, np.eye(3) + 0.5)
        counts.append(count_executed_tasks(client).sum())
        return pipeline.predict_proba(X), grid.decision_function(X), grid[1].dual_coef_

    counts = []
    with distributed.on_cluster(client):
        distributed_result = run_fits()
    np.testing.assert_equal(distributed_result, run_fits())
    assert (np.diff(counts) > 0).tolist() == [True, True, False, False, False]
    assert not has_shared_data(client)


def test_the_workers_memory_limit_holds_and_its_error_surfaces(client):
    model = PVMClassifier(n_components=5000, **FIXED)
    with pytest.raises(ValueError, match=r"low-rank factor .* allows 500\.0 MB"):
        distributed.fit(model, *make_data(5000))
    assert not hasattr(model, "classes_")
    assert not has_shared_data(client)


def test_ctrl_c_stops_the_client_and_the_workers(client, request):
    def interrupt():
        wait_until(lambda: is_busy(client), 10)
        signal.raise_signal(signal.SIGINT)
        return time.monotonic()

    slow = PVMClassifier(C=1e4, gamma="median", tol=1e-6, resolution=2000)
    # A job that a shell starts in the background inherits an ignored SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            distributed.fit(slow, *make_data(4000))
    wait_until(lambda: not is_busy(client), 2)
    assert time.monotonic() - sent.result() < 3


def test_prediction_over_arrays(client):
    model = PVMClassifier(**FIXED).fit(X, NAMES)
    rows = da.from_array(X, ((100, 0, 140), (4, 2)))
    p, labels = distributed.predict_proba(model, rows), distributed.predict(model, rows)
    assert p.chunks == ((100, 0, 140), (3,))
    np.testing.assert_array_equal(p.compute(), model.predict_proba(X))
    np.testing.assert_array_equal(labels.compute(), model.predict(X), strict=True)
    assert model.n_jobs is None


def test_prediction_over_frames(client):
    model, frame = PVMClassifier(**FIXED).fit(FRAME, NAMES), FRAME.assign(row=range(240))
    lazy = dd.from_pandas(frame, 4)
    rows, filtered = lazy[lazy.row >= 100].drop(columns="row"), FRAME[100:]
    p, labels = distributed.predict_proba(model, rows), distributed.predict(model, rows)
    expected = pd.DataFrame(model.predict_proba(filtered), filtered.index, model.classes_)
    pd.testing.assert_frame_equal(p.compute(), expected, check_exact=True)
    assert labels.compute().to_dict() == dict(
        zip(filtered.index, model.predict(filtered), strict=True)
    )


def test_raw_tables_on_a_cluster(client, tmp_path):
    raw = FRAME.assign(note=[None, "u", "v"] * 80, dose=["?", *map(str, range(239))])
    model = distributed.fit(PVMClassifier(**FIXED), raw, NAMES.astype(object))
    expected = PVMClassifier(**FIXED).fit(raw, NAMES).predict_proba(raw)
    lazy = dd.from_pandas(raw.iloc[:, ::-1].assign(row=range(240)), 4)
    np.testing.assert_array_equal(distributed.predict_proba(model, lazy).compute(), expected)
    distributed.predict(model, lazy[lazy.row >= 100]).to_frame("label").to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path)["label"].tolist() == model.predict(raw[100:]).tolist()


def test_probabilities_of_boolean_classes_are_written_to_parquet(client, tmp_path):
    model = PVMClassifier(**FIXED).fit(FRAME, y > 0)
    distributed.predict_proba(model, dd.from_pandas(FRAME, 2)).to_parquet(tmp_path)
    actual = pd.read_parquet(tmp_path)[["False", "True"]]
    np.testing.assert_array_equal(actual, model.predict_proba(FRAME))


def test_misuse_names_the_remedy():
    with pytest.raises(TypeError, match="on_cluster"):
        distributed.fit(SVC(), X, y)
    with pytest.raises(TypeError, match="model's own predict"):
        distributed.predict(SVC().fit(X, y), X)
    with pytest.raises(TypeError, match="no probabilities"):
        distributed.predict_proba(MulticlassSVM().fit(X, y), da.from_array(X))


class WorkerKiller(WorkerPlugin):
    """Kills the first worker to start a third task matching `task_name`, and records it."""

    def __init__(self, marker_directory, task_name=""):
        self.marker_directory, self.task_name, self.started_count = marker_directory, task_name, 0

    def transition(self, key, start, finish, **details):
        self.started_count += finish == "executing" and self.task_name in str(key)
        if self.started_count == 3 and not self.marker_directory.exists():
            self.marker_directory.mkdir()
            (self.marker_directory / key).touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def test_a_worker_killed_mid_fit_changes_nothing(client, tmp_path):
    marker_directory, before = tmp_path / "killed", set(client.nthreads())
    client.register_plugin(WorkerKiller(marker_directory), name="die")
    distributed_result = distributed.fit(PVMClassifier(), X, y)
    assert [path.name.split("-")[0] for path in marker_directory.iterdir()] == ["probsvm"]
    assert len(before - set(client.nthreads())) == 1
    assert_same_fit(distributed_result, PVMClassifier().fit(X, y), X)
    client.unregister_worker_plugin("die")


def test_a_worker_that_starts_mid_fit_gets_the_rows():
    # The worker is a thread here, which must not wait for the fit's own thread pool.
    with Client(n_workers=0, processes=False, set_as_default=False, **LOOPBACK) as empty_client:
        threading.Timer(0.3, empty_client.cluster.scale, [1]).start()
        distributed_result = distributed.fit(
            PVMClassifier(n_jobs=1, **FIXED), X, y, client=empty_client
        )
    assert_same_fit(distributed_result, PVMClassifier(**FIXED).fit(X, y), X)


def test_without_dask_the_error_names_the_extra():
    code = "import sys; sys.modules['dask'] = None; import probsvm; probsvm.distributed"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "ImportError: probsvm.distributed needs Dask" in error
    assert 'pip install ".[distributed]"' in error


def test_waiting_leaves_nothing_in_the_clients_loop(client):
    def count_loop_tasks():
        return len(asyncio.all_tasks(client.loop.asyncio_loop))

    before, sleep_future = count_loop_tasks(), client.submit(time.sleep, 1.0, pure=False)
    counts = [count_loop_tasks() for _ in poll_until_done([sleep_future])]
    assert len(counts) > 20
    assert min(counts[-10:]) <= before + 2


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_SHARED_BYTES", 1000), ("WORKER_BYTES_PER_DATA_BYTE", 10**6)]
)
def test_rows_that_are_too_large_to_copy_are_fitted_on_the_client(
    client, monkeypatch, limit, value
):
    monkeypatch.setattr(_replicated, limit, value)
    before = count_executed_tasks(client)
    with pytest.warns(UserWarning, match="runs on the client.*Dask array"):
        model = distributed.fit(PVMClassifier(**FIXED), X, y)
    assert (count_executed_tasks(client) == before).all()
    assert_same_fit(model, PVMClassifier(**FIXED).fit(X, y), X)


SAMPLE_SIZE = 1000


def simulate_nonlinear(row_count, seed):
    """Rows, labels and true probabilities, with a curve and an interaction."""
    rng = np.random.default_rng(seed)
    rows = rng.uniform(-2, 2, (row_count, 4))
    a, b, c, _ = rows.T
    true_probabilities = softmax(np.c_[0 * a, a * b, np.sin(2 * a) + c], axis=1)
    return (
        rows,
        (rng.random((len(a), 1)) > true_probabilities.cumsum(axis=1)).sum(axis=1),
        true_probabilities,
    )


X_LARGE, Y_LARGE, _ = simulate_nonlinear(20_000, 0)
X_NEW, _, TRUE_PROBABILITIES = simulate_nonlinear(4000, 1)
X_LAZY = da.from_array(X_LARGE, (2500, 2))


def compute_l1_error(probabilities, true_probabilities=TRUE_PROBABILITIES):
    return np.abs(probabilities - true_probabilities).sum(axis=1).mean()


@pytest.fixture
def fit_partitioned(client, monkeypatch):
    """`distributed.fit`, with a sample so small that a few thousand rows stay on their workers."""
    monkeypatch.setattr(_sample, "MAX_SAMPLE_ROW_COUNT", SAMPLE_SIZE)
    return distributed.fit


def test_all_partitions_contribute_although_the_client_reads_only_a_sample(
    client, fit_partitioned, monkeypatch
):
    training_inputs, read = [], PVMClassifier._prepare_training_rows
    monkeypatch.setattr(
        PVMClassifier,
        "_prepare_training_rows",
        lambda *arguments: training_inputs.append(arguments[1]) or read(*arguments),
    )
    model = fit_partitioned(PVMClassifier(), X_LAZY, da.from_array(Y_LARGE, 3000))
    assert [len(rows) <= SAMPLE_SIZE for rows in training_inputs] == [True]
    sample_model = PVMClassifier().fit(X_LARGE[:SAMPLE_SIZE], Y_LARGE[:SAMPLE_SIZE])
    assert compute_l1_error(model.predict_proba(X_NEW)) < 0.6 * compute_l1_error(
        sample_model.predict_proba(X_NEW)
    )
    assert model.support_.size == 0 and model.n_centres_ < model.n_support_.sum()
    wait_until(lambda: not client.who_has(), 5)


def test_the_samples_rank_is_bounded_unless_compression_is_off(fit_partitioned, monkeypatch):
    monkeypatch.setattr(_sample, "MAX_SAMPLE_ROW_COUNT", 3000)
    monkeypatch.setattr(_partitioned, "MAX_CENTRE_COUNT", 64)
    labels = np.sin(2 * X_LARGE.sum(axis=1)) * X_LARGE[:, 0] * X_LARGE[:, 1] > 0
    model = PVMClassifier(n_components="grow", C=10.0, gamma=1.0)
    assert fit_partitioned(model, X_LAZY, labels).n_components_ == 64
    assert fit_partitioned(model.set_params(compress=None), X_LAZY, labels).n_centres_ > 64


def test_a_model_of_partitions_is_saved_and_explains_itself(fit_partitioned, tmp_path):
    model = fit_partitioned(PVMClassifier(**FIXED), X_LAZY, Y_LARGE)
    model.save(tmp_path / "model")
    p = model.predict_proba(X_NEW)
    for restored in (probsvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(restored.predict_proba(X_NEW), p)
    low, high = np.moveaxis(model.predict_interval(X_NEW, level=0.9), 2, 0)
    assert ((low <= TRUE_PROBABILITIES) & (high >= TRUE_PROBABILITIES)).mean() > 0.9
    assert model.feature_importances_.argmin() == 3


def test_a_worker_killed_among_its_partitions_changes_nothing(client, fit_partitioned, tmp_path):
    expected = fit_partitioned(PVMClassifier(**FIXED), X_LAZY, Y_LARGE)
    marker_directory, before = tmp_path / "killed", set(client.nthreads())
    client.register_plugin(WorkerKiller(marker_directory, "measure"), name="die")
    model = fit_partitioned(PVMClassifier(**FIXED), X_LAZY, Y_LARGE)
    assert len(before - set(client.nthreads())) == 1
    assert_same_fit(model, expected, X_NEW)
    client.wait_for_workers(2, timeout=30)
    client.unregister_worker_plugin("die")


def test_partitions_of_a_raw_table(fit_partitioned):
    def make_table(rows):
        a, b, c, d = rows.T
        return pd.DataFrame(
            {
                "a": np.where(d > 1.99, "?", a.round(3).astype(str)),
                "b": b,
                "c": pd.Series(np.floor(2 * c)).map("level {}".format),
                "d": pd.Series(d).where(d > 0),
                "note": pd.Series(np.where(d > 0, "up", "down")).where(d < 1),
            }
        )

    names = np.array(["ant", "bee", "cicada"])
    raw = make_table(X_LARGE).assign(label=names[Y_LARGE])
    # Some partitions lack a class, one has no note at all, and the filter leaves one empty.
    raw = raw.sort_values("label", ignore_index=True).assign(row=range(len(X_LARGE)))
    raw.loc[:2499, "note"] = None
    lazy = dd.from_pandas(raw, 8)
    lazy = lazy[(lazy.row < 2500) | (lazy.row >= 5000)]
    rows = lazy.drop(columns=["label", "row"])
    model = fit_partitioned(PVMClassifier(), rows, lazy.label)
    local = PVMClassifier().fit(rows.compute(), lazy.label.compute())
    assert model.classes_.tolist() == names.tolist()
    new = make_table(X_NEW)
    assert compute_l1_error(model.predict_proba(new), local.predict_proba(new)) < 0.08
    distributed_result = distributed.predict_proba(model, dd.from_pandas(new.iloc[:, ::-1], 3))
    np.testing.assert_array_equal(distributed_result.compute(), model.predict_proba(new))


def test_partitions_with_weights_and_a_rare_class(fit_partitioned):
    labels = np.where(np.arange(len(X_LARGE)) % 4000 == 7, 3, Y_LARGE)
    # Rows of weight 0 have wrong labels, and one class has no other rows.
    is_dropped = np.arange(len(X_LARGE)) % 4 == 0
    labels[is_dropped], labels[0] = 0, 4
    weights = np.where(is_dropped, 0, np.where(labels == 1, 3.0, 1.0))
    model = fit_partitioned(
        PVMClassifier(class_weight={2: 2.0}),
        *(X_LAZY, labels, da.from_array(weights, 7000)),
        groups=da.arange(len(X_LARGE), chunks=6000) // 2,
    )
    p, true_probabilities = model.predict_proba(X_NEW), TRUE_PROBABILITIES * [1, 3, 2]
    assert (
        compute_l1_error(
            p[:, :3], true_probabilities / true_probabilities.sum(axis=1, keepdims=True)
        )
        < 0.1
    )
    assert 0 < p[:, 3].mean() < 0.001
    assert not p[:, 4].any()


def test_sparse_partitions_and_a_linear_kernel(fit_partitioned):
    rng = np.random.default_rng(0)
    rows = sparse.random(20_000, 100, density=0.05, format="csr", random_state=0)
    true_probabilities = 1 / (1 + np.exp(-rows @ rng.normal(0, 2, 100)))
    labels = rng.random(len(true_probabilities)) < true_probabilities
    lazy = da.from_array(rows, (5000, 100), asarray=False)
    model = fit_partitioned(PVMClassifier(kernel="linear"), lazy, labels)
    sample_model = PVMClassifier(kernel="linear").fit(rows[:SAMPLE_SIZE], labels[:SAMPLE_SIZE])
    errors = [
        np.abs(m.predict_proba(rows)[:, 1] - true_probabilities).mean()
        for m in (model, sample_model)
    ]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize(
    "params",
    [{"decoder": "lp"}, {"n_components": None}, {"cv": PredefinedSplit(np.arange(240) % 3)}],
)
def test_fits_that_need_all_rows_gather_them(client, monkeypatch, params):
    monkeypatch.setattr(_sample, "MAX_SAMPLE_ROW_COUNT", 50)
    model = PVMClassifier(**FIXED, **params)
    distributed_result = distributed.fit(clone(model), da.from_array(X, 100), y)
    assert_same_fit(distributed_result, model.fit(X, y), X)


SHUFFLES = {
    "p2p": lambda frame: frame.shuffle("key", shuffle_method="p2p"),
    "tasks": lambda frame: frame.shuffle("key", shuffle_method="tasks"),
    "staged tasks": lambda frame: frame.shuffle("key", shuffle_method="tasks", max_branch=2),
    "disk": lambda frame: frame.shuffle("key", shuffle_method="disk"),
    "set_index": lambda frame: frame.set_index("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "hash join": lambda frame: frame.merge(make_key_frame(), broadcast=False),
    "broadcast join": lambda frame: frame.merge(make_key_frame(), broadcast=True),
}
FEATURES = ["a", "b", "c"]


def make_key_frame():
    return dd.from_pandas(pd.DataFrame({"key": range(20), "value": 1}), 2)


@pytest.fixture
def parquet_frame(tmp_path):
    """Dask fuses its files into partitions by how many of the columns are selected."""
    frame = pd.DataFrame(X[:, :3], columns=FEATURES).assign(key=np.arange(240) * 7 % 20)
    dd.from_pandas(frame.assign(label=frame["a"] > 0), 6).to_parquet(tmp_path, write_index=False)
    return dd.read_parquet(tmp_path)


def assert_learns_first_column(X_lazy, y_lazy):
    model = distributed.fit(MulticlassSVM(kernel="linear"), X_lazy, y_lazy)
    assert model.score(X[:, :3], X[:, 0] > 0) > 0.9


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_separately_shuffled_arguments_are_rejected(client, parquet_frame, shuffle):
    source = SHUFFLES[shuffle](parquet_frame)
    features, labels = source[FEATURES], source["label"]
    for arguments in (
        (features.to_dask_array(), labels.to_dask_array()),
        (features, labels.to_dask_array()),
        (features, np.arange(240) % 2),
    ):
        with pytest.raises(ValueError, match=r"same Dask shuffle.*persist"):
            distributed.fit(PVMClassifier(**FIXED), *arguments)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_arguments_with_one_row_order_are_accepted(client, parquet_frame):
    shuffled = SHUFFLES["hash join"](parquet_frame)
    assert_learns_first_column(shuffled[FEATURES], shuffled["label"])
    array = shuffled[[*FEATURES, "label"]].astype(float).to_dask_array()
    assert_learns_first_column(array[:, :3], array[:, 3])
    for source in (parquet_frame, shuffled.persist()):
        assert_learns_first_column(
            source[FEATURES].to_dask_array(), source["label"].to_dask_array()
        )
    order = np.random.default_rng(0).permutation(240)
    assert_learns_first_column(
        da.from_array(X[:, :3], 80)[order], da.from_array(X[:, 0] > 0, 50)[order]
    )


@pytest.mark.parametrize("is_lazy", [False, True])
def test_labels_with_a_permuted_index_are_rejected(fit_partitioned, is_lazy):
    labels = pd.Series(Y_LARGE).sample(frac=1, random_state=0)
    labels = dd.from_pandas(labels, 3, sort=False) if is_lazy else labels
    with pytest.raises(ValueError, match="same index labels in different orders"):
        fit_partitioned(PVMClassifier(**FIXED), dd.from_pandas(pd.DataFrame(X_LARGE), 4), labels)


@pytest.mark.parametrize("row_count", [300, 3000], ids=["gathered", "partitioned"])
def test_a_categorical_column_may_be_null_in_one_file(fit_partitioned, tmp_path, row_count):
    tiers = np.array(["gold", "silver", "bronze"])[Y_LARGE[:row_count]]
    frame = pd.DataFrame({"noise": X_LARGE[:row_count, 3], "tier": tiers})
    frame[:100].assign(tier=None).to_csv(tmp_path / "0.csv", index=False)
    frame[100:].to_csv(tmp_path / "1.csv", index=False)
    lazy = dd.read_csv(tmp_path / "*.csv", dtype={"tier": "category"})
    model = fit_partitioned(PVMClassifier(**FIXED), lazy, Y_LARGE[:row_count])
    assert model.score(frame, Y_LARGE[:row_count]) == 1


def test_tokens_outside_the_sample_are_read_as_missing(fit_partitioned):
    frame = pd.DataFrame(X_LARGE[:6000]).add_prefix("x")
    frame["x3"] = frame["x3"].round(2).astype(str)
    frame.loc[::500, "x3"] = [f"below limit {index}" for index in range(12)]
    model = fit_partitioned(PVMClassifier(**FIXED), dd.from_pandas(frame, 3), Y_LARGE[:6000])
    probabilities = model.predict_proba(pd.DataFrame(X_NEW).add_prefix("x"))
    assert compute_l1_error(probabilities) < 0.2


@pytest.mark.parametrize("row_count", [300, 3000], ids=["gathered", "partitioned"])
def test_text_and_declared_column_types_on_a_cluster(fit_partitioned, row_count):
    labels = Y_LARGE[:row_count]
    words = np.array(["apple", "brick", "cloud"])[labels]
    text = pd.Series([f"note {row} mentions {word}" for row, word in enumerate(words)], name="note")
    frame = pd.DataFrame({"note": text, "code": np.arange(row_count) % 7, "leak": labels})
    column_types = {"code": "categorical", "leak": "ignore"}
    for X_local, params in ((frame, {"column_types": column_types}), (text, {})):
        lazy = dd.from_pandas(X_local, 3)
        model = fit_partitioned(PVMClassifier(**FIXED, **params), lazy, labels)
        assert model.column_types_ == {"note": "text"} | params.get("column_types", {})
        assert (distributed.predict(model, lazy).compute() == labels).mean() > 0.99


def corrupt_row(values, value):
    """Return a copy with `value` in row 7 of partition 3."""
    values = values.astype(float)
    values[7507] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y_LARGE[1:]}, "y has 19999 entries for 20000 rows"),
        ({"y": None}, "target y is None"),
        ({"y": corrupt_row(Y_LARGE, np.nan)}, "missing labels.* row 7(.|\n)*partition 3"),
        ({"y": 0 * Y_LARGE}, "class"),
        ({"sample_weight": corrupt_row(1 + Y_LARGE, -1)}, "-1.0 at index 7(.|\n)*partition 3"),
        ({"sample_weight": 0 * Y_LARGE}, "weight"),
        ({"X": da.from_array(corrupt_row(X_LARGE, np.inf), (2500, 4))}, "inf(.|\n)*partition 3"),
    ],
)
def test_bad_partitions_are_named(fit_partitioned, arguments, message):
    model = PVMClassifier(**FIXED)
    with pytest.raises(ValueError, match=message):
        fit_partitioned(model, **{"X": X_LAZY, "y": Y_LARGE} | arguments)
    assert not hasattr(model, "classes_")


def test_text_on_replicated_rows_and_on_partitions(client, fit_partitioned):
    table, labels = generate_tickets(3 * SAMPLE_SIZE)
    test_table, test_labels = generate_tickets(500, seed=1)
    local = PVMClassifier().fit(table[:300], labels[:300])
    replicated = distributed.fit(PVMClassifier(), table[:300], labels[:300])
    lazy_table = dd.from_pandas(test_table, 2)
    actual = distributed.predict_proba(replicated, lazy_table).compute()
    np.testing.assert_array_equal(actual, local.predict_proba(test_table))
    partitioned = fit_partitioned(PVMClassifier(), dd.from_pandas(table, 3), labels)
    assert log_loss(test_labels, partitioned.predict_proba(test_table)) < MAX_TICKET_LOSS
