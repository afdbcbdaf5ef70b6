"""Class probabilities for iris flowers and rock crabs, with no arguments, and plots of them."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from probsvm import PVMClassifier, plot

HERE = Path(__file__).parent
iris = load_iris()
crabs = np.loadtxt(HERE / "data" / "crabs.csv", delimiter=",", skiprows=1, dtype=str)
data = {
    "iris": (iris.data, iris.target_names[iris.target]),
    "crabs": (crabs[:, :-1].astype(float), crabs[:, -1]),
}
(HERE / "output").mkdir(exist_ok=True)

for name, (X, y) in data.items():
    X, X_new, y, y_new = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)
    model = PVMClassifier().fit(X, y)
    probabilities = model.predict_proba(X_new)

    accuracy, loss = model.score(X_new, y_new), log_loss(y_new, probabilities)
    print(f"\n{name}: accuracy {accuracy:.2f}, log loss {loss:.3f}")
    print(*(f"{label:>12}" for label in ["truth", *model.classes_]))
    for true_label, row in zip(y_new[:8], probabilities, strict=False):
        print(f"{true_label:>12}", *(f"{value:12.3f}" for value in row))

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    plot.probability_scatter(X, y, probabilities, X_new=X_new, y_new=y_new, ax=left)
    plot.probability_bars(probabilities, y=y_new, rows=slice(20), ax=right)
    figure.savefig(image_path := HERE / "output" / f"{name}.png")
    print("picture:", image_path)
