"""Peers' scores, kept between runs in a CSV file, since some take many minutes.

A score is keyed by digests of the peer's source and of the split, so it is recomputed
when either changes. Comments, docstrings and layout do not count as changes.
"""

import ast
import csv
import hashlib
import inspect
from functools import cache
from pathlib import Path

import numpy as np

KEY_COLUMNS = ["table", "rows", "seed", "split", "peer", "definition"]


def hash_text(text):
    return hashlib.sha256(text.encode()).hexdigest()[:10]


@cache
def hash_definition(function):
    """A digest of a function's code, and of that of the benchmarks' functions that it names."""
    tree = ast.parse(inspect.getsource(function)).body[0]
    if ast.get_docstring(tree):
        del tree.body[0]
    names = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)})
    helpers = [
        helper
        for helper in map(function.__globals__.get, names)
        if inspect.isfunction(helper)
        and Path(inspect.getfile(helper)).parent == Path(__file__).parent
    ]
    return hash_text(ast.unparse(tree) + "".join(map(hash_definition, helpers)))


def make_key(peer, split):
    """The label sequence and the shape identify the split, and are equal on every platform."""
    split_digest = hash_text(str([split.X.shape, np.r_[split.y, split.y_test].tolist()]))
    return (
        split.name,
        str(len(split.y)),
        str(split.seed),
        split_digest,
        peer.__name__,
        hash_definition(peer),
    )


class StoredScores:
    def __init__(self, path, measures):
        self.path, self.measures, self.scores = Path(path), measures, {}
        if self.path.exists():
            for row in csv.DictReader(self.path.read_text().splitlines()):
                self.scores[tuple(row[name] for name in KEY_COLUMNS)] = {
                    measure: float(row[measure]) for measure in measures
                }

    def get(self, peer, split):
        return self.scores.get(make_key(peer, split))

    def put(self, peer, split, scores):
        self.scores[make_key(peer, split)] = {
            measure: round(float(scores[measure]), 5) for measure in self.measures
        }
        self.path.parent.mkdir(exist_ok=True)
        with self.path.open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(KEY_COLUMNS + self.measures)
            writer.writerows(
                [*stored_key, *scores_by_measure.values()]
                for stored_key, scores_by_measure in sorted(self.scores.items())
            )
