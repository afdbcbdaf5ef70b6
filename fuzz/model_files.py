"""Fuzz the model file reader: python fuzz/model_files.py --seconds 900 --memory-mb 2000

Each case mutates the tensors, the JSON or the bytes of a model file and then recomputes the
checksum. It must raise ValueError, or load as a model whose methods give finite results or raise
ValueError. A case depends only on its number, so `--first N --cases 1` repeats a finding.
"""

import argparse
import faulthandler
import json
import os
import random
import time
import traceback
import warnings
import zlib
from collections import Counter
from itertools import count, islice, product
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from scipy import sparse

from probsvm import (
    SVC,
    SVR,
    ComparisonSVM,
    MulticlassSVM,
    NuSVC,
    NuSVR,
    OneClassSVM,
    PVMClassifier,
    SVMGrid,
)
from probsvm._load import from_bytes

DATA_DIRECTORY = Path(__file__).parents[1] / "tests" / "data" / "format_1"
INTEGERS = [0, 1, 2, 3, 15, 16, 17, 512, 1000, 1001, 10**8, 2**31, 2**32 - 1, 2**63, 2**64 - 1]
FLOATS = [0.0, -1.0, 0.5, 5e-324, 1e-300, 1e-30, 1e14, 1e30, 1e150, 1.7e308, -1.7e308]
WORDS = (
    *("", "rbf", "linear", "poly", "sigmoid", "precomputed", "lp", "smooth", "highs", "ovo", "ovr"),
    *("pvm", "svc", "svm_grid", "multiclass_svm", "comparison_svm"),
    *("text", "dates", "numbers", "<U999999999", "|O", "<M8[s]", "<f2", "S"),
    *("durations", "identifiers", "empty", "comma", "point", "%d/%m/%Y", "%", "%Q%999999d", "kg"),
)
VALUES = [None, 1.0, "red", "?", "1,5 kg", "3/4/2020", "01:30", pd.Timestamp(0), pd.Timedelta(0)]
SAMPLES = {"numbers": "1", "categories": "red", "dates": "2020-01-31", "durations": "01:30"}


def update_checksum(contents):
    return contents[:-4] + zlib.crc32(contents[:-4]).to_bytes(4, "little")


def unpack_file(contents):
    header = json.loads(contents[8 : 8 + int.from_bytes(contents[:8], "little")])
    return json.loads(header["__metadata__"]["probsvm"]), safetensors.numpy.load(contents)


def pack_file(document, tensors):
    tensors = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
    return update_checksum(safetensors.numpy.save(tensors, {"probsvm": json.dumps(document)}))


def iterate_json_entries(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from iterate_json_entries(node[key])


def change_value(rng, document, tensors, donor):
    node, key = rng.choice(list(iterate_json_entries(document)))
    if rng.random() < 0.15:
        del node[key]
        return
    other, other_key = rng.choice(list(iterate_json_entries(donor[0])))
    same_type_values = {int: INTEGERS, float: FLOATS, str: WORDS}.get(
        type(node[key]), [True, False]
    )
    other_type_values = [None, [], {}, -1, 1.5, "x", [node[key]], other[other_key]]
    node[key] = rng.choice(same_type_values if rng.random() < 0.6 else other_type_values)


def change_entries(rng, document, tensors, donor):
    name = rng.choice(sorted(tensors))
    tensors[name] = tensor = tensors[name].copy()
    if tensor.size:
        index = rng.randrange(tensor.size)
        values = [*FLOATS, np.nan, np.inf] if tensor.dtype.kind == "f" else INTEGERS
        value = rng.choice([*values, *[rng.choice(tensor.ravel())] * 5])
        tensor.flat[index : rng.choice([index + 1, None])] = np.array(value).astype(tensor.dtype)


def change_tensor(rng, document, tensors, donor):
    name, other = rng.choice(sorted(tensors)), rng.choice(sorted(donor[1]))
    match rng.randrange(5):
        case 0:
            del tensors[name]
        case 1:
            tensors[name] = tensors[name].astype(rng.choice(["f4", "f8", "u4", "u8", "i1"]))
        case 2:
            tensors[name] = rng.choice([tensors[name].T, tensors[name].ravel()])
        case 3:
            tensors[other] = donor[1][other]
        case 4:
            tensors[name] = donor[1].get(name, donor[1][other])


def change_size(rng, document, tensors, donor):
    """Change one length everywhere, so that the shapes may still agree."""
    old = rng.choice(tensors[rng.choice(sorted(tensors))].shape)
    new = rng.choice([0, 1, 2, max(old - 1, 0), old + 1, 16, 17, 33])
    for name in sorted(tensors):
        if old in (shape := tensors[name].shape) and rng.random() < 0.95:
            tensors[name] = np.resize(tensors[name], [new if n == old else n for n in shape])


def change_functions(rng, document, tensors, donor):
    """Put another model's decision functions into this file."""
    parts = ("scaler", "intercepts", "linear_weights", "basis", "block")
    for name in [name for name in tensors if name.startswith(parts)]:
        del tensors[name]
    tensors.update({name: tensor for name, tensor in donor[1].items() if name.startswith(parts)})
    document.update({key: donor[0].get(key) for key in ("kernel", "single_precision")})
    document["annotations"] = None


def change_schema(rng, document, tensors, donor):
    """Change a value in the schema, or take another model's."""
    if isinstance(document.get("schema"), dict) and document["schema"] and rng.random() < 0.8:
        change_value(rng, document["schema"], tensors, donor)
    else:
        document["schema"] = donor[0].get("schema")


MUTATIONS = [
    *[change_value, change_entries] * 3,
    *[change_tensor, change_size, change_functions, change_schema],
]


def create_mutant(case, seeds):
    rng = random.Random(case)
    document, tensors = unpack_file(rng.choice(seeds))
    if rng.random() < 0.5:
        document["annotations"] = None
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        rng.choice(MUTATIONS)(rng, document, tensors, unpack_file(rng.choice(seeds)))
    contents = bytearray(pack_file(document, tensors))
    for _ in range(rng.choice([0] * 8 + [1, 4])):
        index = rng.randrange(len(contents))
        contents[index : index + rng.choice([1, 1, 1, 0, 8])] = [rng.randrange(256)]
    return update_checksum(bytes(contents))


def call_ignoring_value_error(action, *arguments):
    try:
        return action(*arguments)
    except ValueError:
        return None


def exercise_model(model):
    """Call every method of a model, and validate the results."""
    if isinstance(model, SVMGrid):
        exercise_model(model[len(model) - 1])
    estimator = getattr(model, "_machines", model)
    X = np.random.default_rng(0).normal(size=(5, estimator.n_features_in_)) * [[0], *[[1]] * 4]
    if estimator._reader is not None and not isinstance(model, ComparisonSVM):
        fields = estimator._reader.schema.fields()
        X = {name: [SAMPLES.get(kind)] * 5 for name, kind, _, _ in fields}
        for name, value in product(list(X)[:8], VALUES):
            call_ignoring_value_error(estimator.encode, X | {name: [value] * 5})
    if isinstance(model, ComparisonSVM):
        call_ignoring_value_error(model.rank, X)
        X = np.stack([X, X[::-1]], axis=1)
    for name in ("predict", "predict_votes", "decision_function", "predict_proba"):
        result = (
            call_ignoring_value_error(getattr(model, name), X) if hasattr(model, name) else None
        )
        if result is not None and name == "decision_function":
            assert np.isfinite(result).all()
        if result is not None and name == "predict_proba":
            assert (result >= 0).all() and abs(result.sum(axis=1) - 1).max() < 1e-6
    for name in ("explain", "predict_interval", "estimate_priors", "check_drift"):
        if hasattr(model, name):
            call_ignoring_value_error(getattr(model, name), X)
    for name in ("coef_", "dual_coef_", "support_vectors_", "support_pairs_", "encoded_names_"):
        getattr(model, name, None)
    call_ignoring_value_error(estimator._to_bytes)


def run_case(case, seeds):
    """Run one case, and return whether its file loaded."""
    with warnings.catch_warnings(action="ignore"):
        if (model := call_ignoring_value_error(from_bytes, create_mutant(case, seeds))) is not None:
            exercise_model(model)
            if case % 16 == 0:
                model.summary()
    return model is not None


def create_table_files():
    """Create files of the current format, with every column type and parse format."""
    rows = np.arange(120)
    table = {
        "weight": [f"{row},5 kg" for row in rows],
        "day": [f"{1 + row % 28}/1/{2000 + row}" for row in rows],
        "wait": rows.astype("m8[s]"),
        "colour": np.resize(["red", "blue", "10"], 120),
    }
    coded = MulticlassSVM().fit(table, rows % 2)
    indicated = SVC(scale=True).fit(table | {"id": [f"id{row}" for row in rows]}, rows % 2)
    pvm = PVMClassifier().fit(table | {"copy": rows, "count": rows}, rows % 2 + (rows > 60))
    return [model._to_bytes() for model in (coded, indicated, pvm)]


def create_classic_files():
    """Create files of the other classic formulations, and of a linear model in dual form."""
    X, y = sparse.random_array((24, 200), density=0.02, format="csr", rng=0), np.arange(24) % 6
    estimators = (NuSVC(kernel="linear"), SVR(), NuSVR(kernel="linear"), OneClassSVM())
    return [estimator.fit(X, y)._to_bytes() for estimator in estimators]


def load_seed_files():
    committed = [path.read_bytes() for path in sorted(DATA_DIRECTORY.rglob("*.safetensors"))]
    return committed + 2 * create_table_files() + create_classic_files()


def main():
    import resource

    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"seconds": 900, "memory-mb": 2000, "first": 0, "cases": None}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (arguments.memory_mb * 10**6,) * 2)
    os.environ["OMP_NUM_THREADS"] = "1"
    seeds, counts, slowest, start = load_seed_files(), Counter(), 0.0, time.process_time()
    for case in islice(count(arguments.first), arguments.cases):
        if (case_start := time.process_time()) - start > arguments.seconds:
            break
        # A hang or an abort ends the process, and the last line then brackets the case.
        if case % 20_000 == 0:
            print(f"case {case}: {dict(counts)}", flush=True)
        faulthandler.dump_traceback_later(20, exit=True)
        try:
            counts["loaded" if run_case(case, seeds) else "rejected"] += 1
        except KeyboardInterrupt:
            raise
        except BaseException:  # A Rust panic is not an Exception.
            counts["findings"] += 1
            print(f"finding in case {case}:\n{traceback.format_exc(-3)}", flush=True)
        slowest = max(slowest, time.process_time() - case_start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{dict(counts)} in {time.process_time():.0f} s of processor time")
    print(f"slowest case {slowest:.2f} s, peak memory {peak:.0f} MB")
    raise SystemExit(bool(counts["findings"]))


if __name__ == "__main__":
    main()
