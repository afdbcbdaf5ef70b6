"""Run scikit-learn's own tests of its five LIBSVM estimators on ours, and count those that pass.

python benches/sklearn_suite.py [options of pytest]
"""

import sys
from collections import Counter

import pytest
import sklearn.svm

import probsvm

MODULES = ("sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse")
ESTIMATOR_NAMES = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")


class OutcomeCounter:
    """Counts the cases that fit one of them, or are given a class or an instance to test."""

    def __init__(self):
        self.uses_estimator, self.outcomes, self.failed = False, Counter(), []

    def track_calls(self, method):
        def wrapper(*args, **kwargs):
            self.uses_estimator = True
            return method(*args, **kwargs)

        return wrapper

    def pytest_runtest_setup(self):
        self.uses_estimator = False

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and self.uses_estimator:
            self.outcomes[report.outcome] += 1
            if report.failed:
                self.failed.append(report.nodeid.split("::")[-1])


if __name__ == "__main__":
    counter = OutcomeCounter()
    # Every estimator reads its parameters, or is fitted, or both.
    for name in ESTIMATOR_NAMES:
        estimator = getattr(probsvm, name)
        estimator.__new__ = counter.track_calls(lambda cls, *args, **kwargs: object.__new__(cls))
        estimator._fit = counter.track_calls(estimator._fit)
        setattr(sklearn.svm, name, estimator)
    options = sys.argv[1:] or ["-q", "--tb=no", "--disable-warnings", "-rN"]
    pytest.main(["--pyargs", *MODULES, "-p", "no:cacheprovider", *options], plugins=[counter])
    print(*counter.failed, sep="\n")
    print(f"{counter.outcomes['passed']} of {counter.outcomes.total()} cases that use them pass")
