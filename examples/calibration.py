"""The PVM beside a Platt-scaled SVC, both scored out of fold on handwritten digits."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from probsvm import SVC, PVMClassifier, evaluate, plot

X, y = load_digits(return_X_y=True)
models = {"PVM": PVMClassifier(), "Platt": SVC(C=8, probability=True)}
reports = {name: evaluate(model, X, y, cv=3) for name, model in models.items()}
print(reports["PVM"].compare(reports["Platt"]))

figure, ax = plt.subplots(figsize=(6, 6.5), layout="constrained")
for name, report in reports.items():
    plot.reliability(y, report.probabilities, label=name, ax=ax)

(output_directory := Path(__file__).parent / "output").mkdir(exist_ok=True)
figure.savefig(output_directory / "calibration.png")
