"""Train on a raw table in Python, and save a model file for `examples/serve.rs`."""

import csv
from pathlib import Path

from probsvm import PVMClassifier

HERE = Path(__file__).parent
with open(HERE / "data" / "crabs.csv", newline="") as file:
    crabs = list(csv.DictReader(file))
labels = [crab.pop("target") for crab in crabs]

model = PVMClassifier().fit(crabs, labels)
(output_directory := HERE / "output").mkdir(exist_ok=True)
model.save(output_directory / "crabs.safetensors")
print("Python says:", model.predict_proba(crabs[0]).round(4)[0].tolist())
arguments = " ".join(f"{name}={value}" for name, value in crabs[0].items())
print(f"now run: cargo run --release --example serve examples/output/crabs.safetensors {arguments}")
