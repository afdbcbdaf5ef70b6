"""The latency of one row at 10 and 170 numeric columns: python benches/record_latency.py

probsvm gets a dict, ONNX Runtime gets prepared tensors, and one LightGBM booster with default
parameters gets an array built from the dict. All run on one thread, and times are CPU times.
"""

import time
import timeit

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd

from probsvm import PVMClassifier

ROW_COUNT = 3000
CALL_COUNT = 50


def generate_table(column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, column_count))
    logits = 0.5 * X[:, :8].sum(axis=1) + X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2] + X[:, 3])
    return pd.DataFrame(X).add_prefix("x"), logits + rng.logistic(size=ROW_COUNT) > 0


def measure_microseconds(function):
    seconds = timeit.repeat(function, timer=time.process_time, number=CALL_COUNT, repeat=10)
    return 1e6 * min(seconds) / CALL_COUNT


def measure_onnx(model, record, combine_inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = model.to_onnx(dtype=np.float32, combine_inputs=combine_inputs)
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    if combine_inputs:
        inputs = {"X": np.float32([list(record.values())])}
    else:
        inputs = {name: np.float32([[value]]) for name, value in record.items()}
    return measure_microseconds(lambda: session.run(None, inputs))


def report_latencies(column_count):
    X, y = generate_table(column_count)
    model, record = PVMClassifier(n_jobs=1).fit(X, y), X[:1].to_dict("records")[0]
    booster = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(X, y).booster_
    latencies = [
        measure_microseconds(lambda: model.predict_proba(record)),
        measure_onnx(model, record, combine_inputs=False),
        measure_onnx(model, record, combine_inputs=True),
        measure_microseconds(
            lambda: booster.predict(np.array([[*record.values()]]), num_threads=1)
        ),
    ]
    print(column_count, *(f"{latency:.0f}" for latency in latencies), sep=" | ", flush=True)


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    print("columns | µs: dict | ONNX | ONNX with combine_inputs | LightGBM")
    for column_count in (10, 170):
        report_latencies(column_count)
