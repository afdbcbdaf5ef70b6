"""The base class of `PVMClassifier` and `MulticlassSVM`."""

from dataclasses import replace
from html import escape
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ._base import Estimator
from ._exportable import Exportable
from ._inputs import CLUSTER, TrainingData
from ._summary import Summary, build_summary, format_class_counts


class AllInOne(Exportable, ClassifierMixin, Estimator):
    _allows_missing = True

    def _prepare_training_data(self, *args: Any, **kwargs: Any) -> TrainingData:
        data, find_workers = super()._prepare_training_data(*args, **kwargs), CLUSTER.get()
        return replace(data, workers=find_workers(data)) if find_workers else data

    def _set_fitted_attributes(self, model: Any) -> None:
        super()._set_fitted_attributes(model)
        fit = model.fit()
        self.C_, self.lam_, self.gamma_ = fit["c"], fit["lam"], fit["gamma"]
        self.n_components_ = fit["components"]
        self.support_ = np.array(fit["support"], dtype=np.intp)
        self.n_support_ = np.array(fit["support_counts"], dtype=np.intp)
        self._reports = fit["reports"]
        columns = {"C": float, "gamma": float, "loss": float, "folds": int, "rows": int}
        self.tuning_results_: dict[str, Any] = {
            name: np.array([trial[name.lower()] for trial in fit["trials"]], dtype=dtype)
            for name, dtype in columns.items()
        }

    def summary(self) -> Summary:
        """Describe the fitted model.

        Returns
        -------
        str
            The column types, the stages of the fit and the solver statistics. A PVM's summary also
            has its out-of-fold log loss against that of the class priors, and the importances.
        """
        check_is_fitted(self)
        statistics = {
            "classes": len(self.classes_),
            "features": self.n_features_in_,
            "machines": len(self._reports),
            "C": self.C_,
            "gamma": self.gamma_,
            "kernel rank": self.n_components_ or "exact",
            "candidates tried": len(self.tuning_results_["loss"]) or None,
            "support vectors": format_class_counts(
                self.classes_.tolist(), self.n_support_.tolist()
            ),
            "centres kept": getattr(self, "n_centres_", None),
        }
        quality, importances = self._describe_quality(), self._describe_importances()
        stages = self._model.fit()["plan"]
        return build_summary(self, statistics, self._reports, quality, importances, stages)

    def _html_repr(self) -> str:
        """The notebook display: scikit-learn's diagram, followed by the summary of a fit."""
        diagram: str = super()._html_repr()
        if not self.__sklearn_is_fitted__():
            return diagram
        sections = self.summary().removeprefix(repr(self)).strip()
        # These classes keep MathJax from typesetting text between two dollar signs.
        return f'{diagram}<pre class="tex2jax_ignore mathjax_ignore">{escape(sections)}</pre>'

    def _describe_quality(self) -> list[str]:
        return []

    def _describe_importances(self) -> list[str]:
        return []
