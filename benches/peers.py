"""The classifiers that we measure ourselves against.

Each is a function that fits X and y, and returns a function from rows to probabilities.
"""

import os

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from real_tables import get_string_columns

THREAD_COUNT = int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))


def estimate_median_gamma(X):
    distances = pdist(X[:2000], "sqeuclidean")
    return 1 / np.median(distances[distances > 0])


def make_svc_grid(X):
    return {
        "C": [0.5, 2, 8, 32, 128],
        "gamma": [factor * estimate_median_gamma(X) for factor in (0.25, 1, 4)],
    }


def fit_tuned_platt(X, y):
    """The peer for quality: C and gamma are chosen by the log loss of Platt's probabilities."""
    svc = SVC(probability=True, random_state=0)
    search = GridSearchCV(svc, make_svc_grid(X), cv=5, scoring="neg_log_loss", n_jobs=THREAD_COUNT)
    return search.fit(X, y).predict_proba


def search_svc(X, y):
    """The most accurate C and gamma of the grid."""
    search = GridSearchCV(SVC(), make_svc_grid(X), cv=5, n_jobs=THREAD_COUNT, refit=False)
    return search.fit(X, y).best_params_


def fit_searched_svc(X, y):
    """The peer for time: it searches without probabilities, and calibrates once."""
    return SVC(probability=True, random_state=0, **search_svc(X, y)).fit(X, y).predict_proba


def fit_stock(X, y):
    """What scikit-learn recommends."""
    return CalibratedClassifierCV(SVC(), ensemble=False).fit(X, y).predict_proba


def fit_logistic(X, y):
    return LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000).fit(X, y).predict_proba


def fit_encoded_platt(X, y):
    """Tuned Platt on a table: numbers imputed, flagged and standardised, and text one-hot."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=50, sparse_output=False)
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=one_hot
    )
    predict = fit_tuned_platt(encoder.fit_transform(X), y)
    return lambda rows: predict(encoder.transform(rows))


def split_folds(X, y):
    return StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)


def fit_fold_ensemble(fit_model, encode, X, y):
    """Average five models, each stopped early on its own fold."""
    X, folds = encode(X), split_folds(X, y)
    models = [
        fit_model(X.iloc[train], y[train], (X.iloc[valid], y[valid])) for train, valid in folds
    ]

    def predict(rows):
        rows = encode(rows)
        return np.mean([model.predict_proba(rows) for model in models], axis=0)

    return predict


def fit_catboost(X, y):
    from catboost import CatBoostClassifier

    string_columns = get_string_columns(X)

    def encode(rows):
        return rows.assign(
            **{
                name: rows[name].astype(object).fillna("missing").astype(str)
                for name in string_columns
            }
        )

    def fit_model(X, y, validation):
        model = CatBoostClassifier(
            iterations=3000,
            learning_rate=0.05,
            early_stopping_rounds=50,
            cat_features=string_columns,
            thread_count=THREAD_COUNT,
            verbose=0,
            allow_writing_files=False,
        )
        return model.fit(X, y, eval_set=validation)

    return fit_fold_ensemble(fit_model, encode, X, y)


def make_category_encoder(X):
    """Return a function that casts strings to the categories of X and sanitises column names."""
    dtypes = {
        name: pd.CategoricalDtype(X[name].dropna().unique()) for name in get_string_columns(X)
    }
    names = [f"c{index}" for index in range(X.shape[1])]

    def encode(rows):
        known = {
            name: rows[name].where(rows[name].isin(dtypes[name].categories)) for name in dtypes
        }
        return rows.assign(**known).astype(dtypes).set_axis(names, axis=1)

    return encode


def train_lightgbm(X, y, validation=None, tree_count=3000, **params):
    """Return one model, stopped early on the `(X, y)` pair `validation` if that is given."""
    from lightgbm import LGBMClassifier, early_stopping

    model = LGBMClassifier(
        n_estimators=tree_count,
        learning_rate=0.05,
        colsample_bytree=0.7,
        subsample=0.8,
        subsample_freq=1,
        n_jobs=THREAD_COUNT,
        verbose=-1,
        **params,
    )
    if validation is None:
        return model.fit(X, y)
    return model.fit(X, y, eval_set=[validation], callbacks=[early_stopping(50, verbose=False)])


def fit_lightgbm(X, y):
    X = pd.DataFrame(X)
    predict = fit_fold_ensemble(train_lightgbm, make_category_encoder(X), X, y)
    return lambda rows: predict(pd.DataFrame(rows))


def train_single_lightgbm(X, y):
    """Return the first of the five models of `fit_lightgbm`, and the encoder of its input."""
    encode = make_category_encoder(X)
    features, (train, valid) = encode(X), next(split_folds(X, y))
    return train_lightgbm(features.iloc[train], y[train], (features.iloc[valid], y[valid])), encode


def fit_calendar_lightgbm(X, y):
    """LightGBM with hour, weekday and month in place of each date, for rows in time order.

    The last fifth of the rows chooses the tree count, and the model is then refitted on all.
    """
    date_columns = [
        name
        for name in get_string_columns(X)
        if X[name].dropna().str.match(r"\d{4}-\d\d-\d\d").all()
    ]

    def expand_dates(rows):
        fields = {
            f"{name}_{field}": getattr(pd.to_datetime(rows[name]).dt, field)
            for name in date_columns
            for field in ("hour", "weekday", "month")
        }
        return rows.drop(columns=date_columns).assign(**fields)

    encode = make_category_encoder(expand_dates(X))
    features, boundary = encode(expand_dates(X)), 4 * len(y) // 5
    is_valid = (np.arange(len(y)) >= boundary) & np.isin(y, y[:boundary])
    stopped = train_lightgbm(features[:boundary], y[:boundary], (features[is_valid], y[is_valid]))
    model = train_lightgbm(features, y, tree_count=stopped.best_iteration_)
    return lambda rows: model.predict_proba(encode(expand_dates(rows)))
