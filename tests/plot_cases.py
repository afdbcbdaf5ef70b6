"""The data and the calls that the tests of the plots share."""

import numpy as np
from matplotlib.collections import PathCollection
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

from probsvm import plot

X, CODES = load_iris(return_X_y=True)
# As mathematics, the first name would lose its dollar signs and the second would not parse.
NAMES = np.array(["$5 to $10", r"$\nonsense{$", "_private"])
Y = NAMES[CODES]
MODEL = GaussianNB().fit(X, Y)
PROBABILITIES = MODEL.predict_proba(X)

CLASS_PLOTS = {
    "scatter": lambda x, y, model, p, **kw: plot.probability_scatter(x, y, p, **kw),
    "bars": lambda x, y, model, p, **kw: plot.probability_bars(p, classes=model.classes_, **kw),
    "regions": lambda x, y, model, p, **kw: plot.decision_regions(model, x, y, resolution=9, **kw),
    "roc": lambda x, y, model, p, **kw: plot.roc(y, p, **kw),
    "precision": lambda x, y, model, p, **kw: plot.precision_recall(y, p, **kw),
    "effect": lambda x, y, model, p, **kw: plot.effect(model, x, 0, **kw),
    "confusion": lambda x, y, model, p, **kw: plot.confusion(y, model.predict(x), **kw),
    "heatmap": lambda x, y, model, p, **kw: plot.features(x, y, **kw),
    "profiles": lambda x, y, model, p, **kw: plot.features(x, y, kind="profiles", **kw),
}


def get_point_sets(ax):
    return [np.asarray(c.get_offsets()) for c in ax.collections if isinstance(c, PathCollection)]
