"""The calibrator of `src/calibration`: `softmax(offsets + Σ weight · score feature)`."""

from ._components import MODULES_BY_KIND
from ._file import CONSTANTS, ModelFile
from ._graph import Value, add_all
from ._probabilities import compute_softmax


def compute_calibrated_probabilities(file: ModelFile, rows: Value) -> Value:
    """Return rows × present classes."""
    calibrator = file.document["calibrator"]
    component_features: list[dict[str, Value]] = []
    for record in file.document["ensemble"]:
        module = MODULES_BY_KIND[record["kind"]]
        features = module.compute_score_features(file, record, rows, component_features)
        component_features.append(features)
    terms = [
        feature * weights[name]
        for features, weights in zip(component_features, calibrator["weights"], strict=True)
        for name, feature in features.items()
        if weights[name]
    ]
    logits = add_all(terms or [rows.make_zeros(1)]) + calibrator["offsets"]
    return compute_softmax(logits, -CONSTANTS.max_logit_range)
