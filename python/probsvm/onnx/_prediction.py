"""An estimator's prediction as graph nodes: from coded rows to labels and scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ._derived import check_exportable
from ._expansion import compute_decision_values, expand_to_classes
from ._file import ModelFile
from ._graph import Value, concatenate, map_batches
from ._pvm import compute_probabilities
from ._schema import find_invalid_values, to_model_layout
from ._svm import predict_classic

# The opset of a model without categorical columns.
MIN_OPSET = 13
# The element count of a batch's largest tensor. A few such tensors fit in the L2 cache.
_MAX_BATCH_ELEMENTS = 1 << 17


class Predictor:
    """With `raw_scores`, an estimator that has a decision function outputs that."""

    def __init__(self, estimator: Any, *, raw_scores: bool = False) -> None:
        check_is_fitted(estimator)
        if "_kernel_rows" in vars(estimator):
            raise ValueError(
                'ONNX export requires a built-in kernel or kernel="precomputed"; got the callable '
                f"kernel {estimator.kernel!r}"
            )
        self.estimator, self.file = estimator, ModelFile.from_bytes(estimator._to_bytes())
        if self.file.document.get("decoder") == "lp":
            raise ValueError(
                'ONNX export requires decoder="smooth"; got decoder="lp", which solves a linear '
                "programme for each row"
            )
        check_exportable(self.file)
        self.kind = self.file.document["kind"]
        self.is_regressor = self.kind in ("svr", "nu_svr")
        self._is_classic_classifier = self.kind in ("svc", "nu_svc")
        self._has_one_output = self.is_regressor or self.kind == "one_class_svm"
        has_sigmoids = "sigmoids" in self.file and len(self.file["sigmoids"]) > 0
        self.has_probabilities = self.kind == "pvm" or (has_sigmoids and not raw_scores)

    @property
    def output_column_count(self) -> int:
        if self._has_one_output:
            return 1
        class_count = len(self.estimator.classes_)
        if (
            not self._is_classic_classifier
            or self.has_probabilities
            or self.estimator._scores_by_class()
        ):
            return class_count
        return max(2, class_count * (class_count - 1) // 2)

    @property
    def labels(self) -> NDArray[Any]:
        """The classes as int64, uint64, float64 or booleans, and any others as text."""
        if self._has_one_output:
            # An outlier detector's labels. A regressor has no label output.
            return np.array([-1, 1], np.int64)
        classes = self.estimator.classes_
        if classes.dtype == object and not isinstance(classes[0], str):
            classes = np.array(classes.tolist())
        if classes.dtype == bool or classes.dtype == np.uint64:
            return classes
        if classes.dtype.kind in "iuf":
            return classes.astype(np.float64 if classes.dtype.kind == "f" else np.int64)
        return np.array([c.decode() if isinstance(c, bytes) else str(c) for c in classes], object)

    def predict(self, rows: Value) -> tuple[Value, Value]:
        """Return each row's class index, and its probabilities or decision values."""
        outputs = map_batches(rows, self._predict_batch, _MAX_BATCH_ELEMENTS)
        class_indices = outputs.take(self.output_column_count).cast(np.int64)
        return class_indices, outputs.apply_indexed("Slice", [0], [self.output_column_count], [1])

    def _predict_batch(self, rows: Value) -> Value:
        """The last column is the class index."""
        rows.graph.record_row_size(self.estimator.n_features_in_)
        rows = to_model_layout(self.file, rows.cast(np.float64))
        is_invalid = find_invalid_values(self.file, rows)
        outputs, class_scores = self._compute_outputs(rows.replace(is_invalid, 0))
        # A graph cannot raise an error, so a row that the model would reject gets NaN.
        invalid_counts = is_invalid.cast(np.float32).reduce("Sum", 1, keepdims=True)
        outputs = outputs.replace(invalid_counts.apply("Greater", 0), np.nan)
        return concatenate([outputs, class_scores.apply("ArgMax", axis=1).cast(np.float64)])

    def _compute_outputs(self, rows: Value) -> tuple[Value, Value]:
        """Return the outputs, and scores whose argmax is the class."""
        if self._is_classic_classifier:
            return predict_classic(self.file, rows, self.estimator, self.has_probabilities)
        if self.kind == "pvm":
            outputs = compute_probabilities(self.file, rows)
        else:
            values = compute_decision_values(self.file, rows).apply("Flatten")
            outputs = expand_to_classes(self.file, values)
            if self._has_one_output:
                return values, outputs
        return outputs, outputs
