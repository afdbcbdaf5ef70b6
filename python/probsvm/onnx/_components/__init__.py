"""The components of a `PVMClassifier`, with one module for each kind in `src/components`.

A module defines `compute_score_features(file, record, rows, preceding)`. `record` is the
component's entry in the model file's `ensemble`, and `preceding` holds the results of the earlier
components. The result has a tensor of rows × classes for each feature, under the name of the
feature's weight in the calibrator.
"""

from . import additive, kernel_svm, network

MODULES_BY_KIND = {"additive": additive, "kernel_svm": kernel_svm, "network": network}
