"""Cross-validation on folds of clusters and forward in time, for rows that are not independent.

Random folds estimate the loss on rows that are as close to the training rows as these are to each
other. A new patient or a later month is further away, so both estimates are reported.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .. import _core, _inputs, _tables
from .._analysis.models import takes_kernel_matrix
from .._base import Estimator
from .._params import resolve_thread_count
from ._metrics import Predictions
from ._report import Report
from ._resampling import Split, split_rows
from ._study import Study

# The quantiles of time at which forward folds end their training rows. Each scores the rows up to
# the next. The first trains on half of the rows, since fewer would measure the sample size.
_CUTOFF_QUANTILES = (1 / 2, 2 / 3, 5 / 6)
# Errors are correlated in time, so each of this many periods is one observation in the intervals.
_PERIOD_COUNT = 24


def add_dependent_folds(
    report: Report, study: Study, group_splitter: Any, training: Predictions
) -> Report:
    """Return `report` with its `clustered` and `forward` reports, where the rows call for them."""
    trainer = study.trainer
    if takes_kernel_matrix(trainer.estimator):
        return report
    clusters, times = _find_row_structure(report.model, trainer.X, trainer.y, study.n_jobs)

    def validate_by_cluster() -> Report:
        splits = split_rows(group_splitter, trainer.X, trainer.y, clusters)
        # The clusters are not passed to `fit`, so that this scores the same model.
        return replace(study, groups=clusters).cross_validate(splits, report.model, training)

    def validate_forward() -> Report:
        edges = np.nanquantile(times, np.arange(1, _PERIOD_COUNT) / _PERIOD_COUNT, method="lower")
        by_period = replace(study, groups=np.searchsorted(edges, times))
        return by_period.cross_validate(split_forward(times), report.model, training)

    changes: dict[str, Any] = {"notes": list(report.notes)}
    validations = ("clustered", clusters, validate_by_cluster), ("forward", times, validate_forward)
    for name, structure, validate in validations:
        if structure is None:
            continue
        try:
            changes[name] = validate()
        except ValueError as error:
            # For example, an encoder rejects a category that only the later rows have.
            changes["notes"].append(
                f"The rows are not independent, so random folds may be optimistic, but {name} "
                f"folds failed: {error}"
            )
        else:
            changes["notes"] += [f"In {name} folds: {note}" for note in changes[name].notes]
    return replace(report, **changes)


def split_forward(times: np.ndarray) -> list[Split]:
    """Return expanding-window folds. Equal times stay together, and a missing time only trains."""
    known_times = times[~np.isnan(times)]
    distinct_times = np.unique(known_times)
    cutoffs = np.quantile(known_times, _CUTOFF_QUANTILES, method="lower")
    # The last time is always held out, even if most rows have it.
    cutoffs = np.unique(np.minimum(cutoffs, distinct_times[-2]))
    return [
        (np.flatnonzero(~(times > start)), np.flatnonzero((times > start) & (times <= end)))
        for start, end in pairwise([*cutoffs, np.inf])
    ]


def _find_row_structure(model: Any, X: Any, y: np.ndarray, n_jobs: int | None) -> tuple[Any, Any]:
    """Return each row's cluster index and its time. Either is None if the rows have none."""
    try:
        rows, schema = _encode_rows(model, X)
        data = _inputs.TrainingData(rows, _inputs.encode_labels(y)[1], schema=schema)
        thread_count = resolve_thread_count(getattr(model, "n_jobs", n_jobs) or n_jobs)
        return _core.find_row_structure(data, (thread_count, None, None))
    except TypeError, ValueError:
        # Another library's estimator may take input that is not a table, such as images.
        return None, None


def _encode_rows(model: Any, X: Any) -> tuple[_inputs.Rows, _core.Schema | None]:
    if isinstance(model, Estimator) and model._reader is not None:
        # Its schema follows `column_types`.
        reader, rows = model._reader, model._read_input(X)
    elif table := _tables.infer_schema(X, None, for_svc=False):
        reader, rows = table
    else:
        return _inputs.to_core_rows(check_array(X, **_inputs.ARRAY_CHECKS)), None
    matrix = rows.matrix() if isinstance(rows, _core.CodedTable) else rows
    return _inputs.to_core_rows(matrix), reader.schema
