"""Every feature beside its nearest peer, on simulated data that no default was chosen on."""

import time

import numpy as np
from scipy.spatial.distance import pdist
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.metrics import pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

import probsvm
from measure import measure_seconds, read_memory_mb, run_in_subprocess
from probsvm import MulticlassSVM, PVMClassifier

# Rows, columns and classes, then the SVC's parameters and any that are the PVM's alone.
CASES = {
    "100 rows": (100, 8, 3, {}, {}),
    "2 columns": (3000, 2, 2, {}, {}),
    "2,308 columns": (600, 2308, 4, {}, {}),
    "50 classes": (3000, 20, 50, {}, {}),
    "C = 0.01": (3000, 20, 4, {"C": 0.01}, {}),
    "C = 1,000": (2000, 8, 2, {"C": 1000}, {}),
    "linear": (3000, 20, 4, {"kernel": "linear", "C": 1}, {}),
    "linear, 10,000 rows": (10_000, 20, 2, {"kernel": "linear", "C": 0.1}, {}),
    "polynomial": (3000, 20, 4, {"kernel": "poly", "coef0": 1}, {}),
    "precomputed": (3000, 20, 2, {"kernel": "precomputed"}, {}),
    "Lee-Lin-Wahba": (3000, 20, 4, {}, {"loss": "llw"}),
    "LP decoder": (3000, 20, 4, {}, {"decoder": "lp"}),
}


def simulate(row_count, column_count, class_count):
    X, y = make_classification(
        row_count,
        column_count,
        n_informative=min(column_count, 12),
        n_redundant=0,
        n_classes=class_count,
        class_sep=1.5,
        flip_y=0.03,
        random_state=0,
    )
    return np.ascontiguousarray(scale(X)), y


def time_model(model, X, y, X_new, method):
    fit = measure_seconds(lambda: model.fit(X, y))
    predict = getattr(model, method)
    batch, one_row = (
        measure_seconds(lambda: predict(X_new)),
        measure_seconds(lambda: predict(X_new[:1])),
    )
    return {"fit": fit, "predict": batch, "one row": one_row}


def time_estimators(ratios, peers):
    for case, (row_count, column_count, class_count, shared_params, pvm_params) in CASES.items():
        X, y = simulate(row_count, column_count, class_count)
        params = {"C": 4, "gamma": 1 / column_count} | shared_params
        if case == "precomputed":
            X = probsvm.kernel_matrix(X)
        X_new = X[np.arange(100_000 if case == "100 rows" else 2000) % row_count]
        # These costs give a row the bound that it has in the SVC.
        svm_params = params | pvm_params | {"C": 2 * params["C"], "scale": False}
        pvm = PVMClassifier(**svm_params | {"C": svm_params["C"] * class_count})
        models_by_probability = {True: {"PVM": pvm}, False: {}}
        if not pvm_params:
            models_by_probability[True]["SVC proba"] = probsvm.SVC(probability=True, **params)
            models_by_probability[False]["SVC"] = probsvm.SVC(**params)
        if "decoder" not in pvm_params:
            models_by_probability[False]["MulticlassSVM"] = MulticlassSVM(**svm_params)
        for probability, models in models_by_probability.items():
            if not models:
                continue
            data = X, y, X_new, "predict_proba" if probability else "predict"
            peer_times = [
                time_model(SVC(probability=probability, **params), *data) for SVC in peers
            ]
            for name, model in models.items():
                for step, ours in time_model(model, *data).items():
                    ratios.add(f"{name} {step}", case, ours, min(peer[step] for peer in peer_times))


def time_functions(ratios):
    for row_count, column_count in ((100, 8), (4000, 20), (1000, 2308)):
        X, case = simulate(row_count, column_count, 2)[0], f"{row_count} × {column_count}"
        for kernel in ("rbf", "poly"):
            ours = measure_seconds(
                lambda X=X, k=kernel: probsvm.kernel_matrix(X, kernel=k, gamma=0.01)
            )
            peer = measure_seconds(lambda X=X, k=kernel: pairwise_kernels(X, metric=k, gamma=0.01))
            ratios.add("kernel_matrix", f"{kernel} {case}", ours, peer)
        ours = measure_seconds(lambda X=X: probsvm.estimate_gamma(X[:1000]))
        peer = measure_seconds(lambda X=X: np.median(pdist(X[:1000], "sqeuclidean")))
        ratios.add("estimate_gamma", case, ours, peer)


def time_tuning_and_ranking(ratios, peers):
    X, y = simulate(1500, 20, 4)
    candidates = {"C": [1, 4, 16], "gamma": [0.01, 0.04]}
    ours = measure_seconds(
        lambda: MulticlassSVM(C="tune", gamma="tune", search=candidates).fit(X, y)
    )
    peer = measure_seconds(lambda: GridSearchCV(svm.SVC(), candidates, n_jobs=2).fit(X, y))
    ratios.add("MulticlassSVM tuning", "6 candidates", ours, peer)

    pairs = np.stack([X[:-1], X[1:]], axis=1)
    differences = X[1:] - X[:-1]
    labels = np.round(differences[:, :3].sum(1) / 3 + differences[:, 3] / 9).clip(-1, 1).astype(int)
    ours = measure_seconds(lambda: probsvm.ComparisonSVM().fit(pairs, labels))
    ties = differences[labels == 0]
    rows = np.r_[(differences * labels[:, None])[labels != 0], ties, -ties]
    is_inequality = np.arange(len(rows)) < np.count_nonzero(labels)
    peer = min(
        measure_seconds(lambda SVC=SVC: SVC(kernel="linear").fit(rows, is_inequality))
        for SVC in peers
    )
    ratios.add("ComparisonSVM fit", "linear", ours, peer)


def time_first_call(estimator, row_count):
    X, y = simulate(row_count, 20, 4)
    before, start = read_memory_mb("VmRSS"), time.perf_counter()
    estimator.fit(X, y).predict_proba(X[:1])
    return time.perf_counter() - start, read_memory_mb() - before


def run_benchmarks(ratios, peers):
    time_functions(ratios)
    time_estimators(ratios, peers)
    time_tuning_and_ranking(ratios, peers)
    for row_count in (300, 8000):
        ours, memory = run_in_subprocess(
            time_first_call, PVMClassifier(C=32, gamma=0.05), row_count
        )
        peer_times = [
            run_in_subprocess(time_first_call, SVC(C=4, gamma=0.05, probability=True), row_count)
            for SVC in peers
        ]
        ratios.add("PVM first call", f"{row_count} rows", ours, min(peer_times)[0])
        print(
            f"peak memory, {row_count} rows: {memory:.0f} MB; "
            f"fastest peer {min(peer_times)[1]:.0f} MB"
        )
