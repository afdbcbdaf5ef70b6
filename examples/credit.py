"""Loan risk from a table with missing values and categories, checked on held-out rows."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.model_selection import train_test_split

from probsvm import PVMClassifier, plot

HERE = Path(__file__).parent

X = pd.read_csv(HERE / "data" / "credit.csv")
y = X.pop("Status")
X, X_new, y, y_new = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)

model = PVMClassifier().fit(X, y)
probabilities = model.predict_proba(X_new)
loans = X_new[["Job", "Home", "Income", "Amount"]].assign(
    p_bad=probabilities[:, 0].round(2), truth=y_new
)
print(loans.sort_values("p_bad", kind="stable")[::290])  # six loans, from safe to risky

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
plot.reliability(y_new, probabilities, target="bad", ax=left)
plot.reasons(model, X_new, row=0, target="bad", ax=right)
(HERE / "output").mkdir(exist_ok=True)
figure.savefig(image_path := HERE / "output" / "credit.png")
print("\nThe picture is in", image_path)
