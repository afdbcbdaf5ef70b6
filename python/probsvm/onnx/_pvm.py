"""The probabilities of a `PVMClassifier`, as in `src/model/pvm.rs`."""

from functools import partial

import numpy as np

from ._file import ModelFile
from ._graph import Value
from ._marginalisation import predict_with_averaging
from ._routing import compute_routed_probabilities


def compute_probabilities(file: ModelFile, rows: Value) -> Value:
    probabilities = predict_with_averaging(file, rows, partial(compute_routed_probabilities, file))
    present_classes, class_count = file["present_classes"], file.document["classes"]
    # The floor is affine, so it commutes with the means over routes and draws.
    if floor := file.document["lp"]["min_probability"]:
        probabilities = probabilities * (1 - len(present_classes) * floor) + floor
    if len(present_classes) < class_count:
        return probabilities @ np.eye(class_count)[present_classes]
    return probabilities
