"""`PVMClassifier()` against TF-IDF pipelines, on tables with free text or dirty strings.

DATA holds text/NAME.csv.gz, with the label in the column "target". The peers' log losses are read
from DATA/peer_scores.csv if it lists them, and are otherwise computed. OMP_NUM_THREADS sets the
thread count of both sides.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer

import peers
import real_tables
from measure import Ratios, compute_geometric_mean, measure_seconds, silence_warnings
from probsvm import PVMClassifier

MAX_ROW_COUNT = 6000
# No default may be chosen by the scores of these tables.
HELD_OUT = {"manager_salaries", "videogames"}
COSTS = (0.1, 0.3, 1, 3, 10, 30, 100)
SVD_COMPONENT_COUNT = 30
PARAGRAPH_LENGTH = 600


def list_text_columns(X):
    """For the peers, text has over 100 distinct values, and spaces in over a fifth of its rows."""
    strings = X[real_tables.get_string_columns(X)]
    return [n for n, c in strings.items() if c.nunique() > 100 and c.str.contains(" ").mean() > 0.2]


def make_vectorizer():
    return make_union(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), min_df=3, sublinear_tf=True),
    )


def fill_strings(X, names):
    return X.astype(dict.fromkeys(names, object)).fillna(dict.fromkeys(names, ""))


def fit_tfidf_logistic(X, y):
    """Logistic regression on TF-IDF, one-hot and quantile features, with C tuned on one fold."""
    string_names, text_names = real_tables.get_string_columns(X), list_text_columns(X)
    numeric_encoder = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True), QuantileTransformer(n_quantiles=100)
    )
    encoder = make_column_transformer(
        *[(make_vectorizer(), name) for name in text_names],
        (OneHotEncoder(handle_unknown="ignore"), [n for n in string_names if n not in text_names]),
        (numeric_encoder, [name for name in X if name not in string_names]),
    )
    features = encoder.fit_transform(fill_strings(X, string_names))
    train, valid = next(peers.split_folds(X, y))
    model, best_loss, best_cost = LogisticRegression(max_iter=300, warm_start=True), np.inf, None
    for cost in COSTS:
        model.set_params(C=cost).fit(features[train], y[train])
        if (loss := log_loss(y[valid], model.predict_proba(features[valid]))) > best_loss:
            break
        best_loss, best_cost = loss, cost
    model.set_params(C=best_cost).fit(features, y)
    return lambda rows: model.predict_proba(encoder.transform(fill_strings(rows, string_names)))


def fit_tfidf_lightgbm(X, y):
    """Five LightGBM models, with a truncated SVD of TF-IDF in place of each text column."""
    text_names = list_text_columns(X)
    reducer = partial(TruncatedSVD, SVD_COMPONENT_COUNT, random_state=0)
    encoder = make_column_transformer(
        *[(make_pipeline(make_vectorizer(), reducer()), name) for name in text_names]
    ).fit(fill_strings(X, text_names))

    def encode(rows):
        components = pd.DataFrame(encoder.transform(fill_strings(rows, text_names)), rows.index)
        return rows.drop(columns=text_names).join(components.add_prefix("component"))

    predict = peers.fit_lightgbm(encode(X), y)
    return lambda rows: predict(encode(rows))


def make_paragraph_row(X):
    """One row, whose longest text column holds a paragraph made of training values."""
    name = max(list_text_columns(X), key=lambda name: X[name].str.len().mean())
    return X[:1].assign(**{name: " ".join(X[name].dropna())[:PARAGRAPH_LENGTH]})


def compute_loss(split, predict_proba):
    return log_loss(split.y_test, predict_proba(split.X_test), labels=np.unique(split.y))


def get_peer_loss(split, name, data_directory):
    """Return the lower log loss of the two peers."""
    if (path := data_directory / "peer_scores.csv").exists():
        scores = pd.read_csv(path)
        is_match = (scores["table"] == name) & (scores["rows"] == len(split.y))
        if len(losses := scores["loss"][is_match & scores["peer"].str.startswith("tfidf")]):
            return losses.min()
    fits = fit_tfidf_logistic, fit_tfidf_lightgbm
    return min(compute_loss(split, fit(split.X, split.y)) for fit in fits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--held-out", action="store_true", help="include the held-out tables")
    parser.add_argument("--speed", action="store_true", help="also time the logistic peer")
    parser.add_argument("--cpu-time", action="store_true", help="measure CPU time, not wall time")
    arguments = parser.parse_args()
    silence_warnings()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    loss_ratios, speedups = {}, Ratios()
    for path in sorted((arguments.data / "text").glob("*.csv.gz")):
        name = path.name.removesuffix(".csv.gz")
        if name not in (arguments.only or [name]) or (name in HELD_OUT and not arguments.held_out):
            print(f"skipped {name}")
            continue
        split = real_tables.make_split(name, pd.read_csv(path), MAX_ROW_COUNT)
        start = clock()
        model = PVMClassifier().fit(split.X, split.y)
        fit_seconds = clock() - start
        loss, peer_loss = (
            compute_loss(split, model.predict_proba),
            get_peer_loss(split, name, arguments.data),
        )
        loss_ratios[name] = loss / peer_loss
        details = f"{loss:.5f} / {peer_loss:.5f}, fit {fit_seconds:.2f} s"
        print(f"X1 {name:18} {len(split.y):5} rows {loss / peer_loss:7.3f}   {details}", flush=True)
        if arguments.speed:
            start = clock()
            predict_peer = fit_tfidf_logistic(split.X, split.y)
            speedups.add("fit", name, fit_seconds, clock() - start)
            row = make_paragraph_row(split.X)
            calls = partial(model.predict_proba, row.iloc[0].to_dict()), partial(predict_peer, row)
            speedups.add(
                "one record", name, *(measure_seconds(call, clock=clock) for call in calls)
            )
    if not loss_ratios:
        parser.error(f"{arguments.data / 'text'} has no selected .csv.gz file")
    worst = max(loss_ratios, key=loss_ratios.get)
    mean = compute_geometric_mean([*loss_ratios.values()])
    print(f"X1 geometric mean {mean:.3f}, worst {loss_ratios[worst]:.3f} ({worst})")
    speedups.print_summary()


if __name__ == "__main__":
    main()
