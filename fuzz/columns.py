"""Fuzz the column parsers and type inference: python fuzz/columns.py --seconds 600

Each case mutates the values of a column in a known format. Inference must raise ValueError, or give
a schema that reads its own training values to the same numbers after a pickle round trip, and that
reads or rejects other values. Some cases also fit a PVM, whose probabilities must be finite. A case
depends only on its number, so `--first N --cases 1` repeats a finding.
"""

import argparse
import datetime as dt
import faulthandler
import pickle
import random
import time
import warnings
from collections import Counter
from itertools import count, islice

import numpy as np

from probsvm import PVMClassifier, _core
from probsvm._tables import COLUMN_TYPES

CASE_TIMEOUT_SECONDS = 60
CASES_PER_FIT = 100
TIME_FORMATS = [
    *["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%d %H:%M:%S -0330", "%Y-%m-%dT%H:%M[Asia/Tokyo]"],
    *[
        "%Y%m%d",
        "%Y%m%dT%H%M%S",
        "%d/%m/%y",
        "%m/%d/%Y %I:%M %p EST",
        "%Y年%m月%d日",
        "%B %Y",
        "%c",
    ],
    *["%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S +0000 %Y", "%d/%b/%Y:%H:%M:%S +%H00"],
    *["%H:%M", "%j days, %H:%M:%S", "P%jDT%HH%MM", "%Hh %Mm %Ss", "%A the %d, in %B", "ORD-%j%f"],
]
NUMBER_FORMATS = [
    "{}",
    "{:,.2f}",
    "{:.0f}",
    "(${:,.0f})",
    "{:.1f} m²",
    "{:e}%",
    "<{:.0f}",
    "{:020.0f}",
]
FRAGMENTS = [
    *"0123456789.,:;|/+-−_ \t\n'\"=()[]<>≤%$€TZPe²³①½ßİ年😀\0\u0301\u200b\ufeff\ud800",
    *["inf", "nan", "N/A", "#DIV/0!", "true", " days ", " UTC", "+25:99", "9999", "-0", "1e999"],
    *["9" * 40, "a" * 300, "\u0301" * 300, "[", "[UTC]", "Mon, ", "2147483648", " (x)"],
]
OBJECTS = [
    *[None, True, -0.0, 1e308, float("inf"), 2**63, -(2**127), 10**50, b"\xff", dt.time(23)],
    *[dt.date.min, dt.datetime.max, dt.datetime(2020, 1, 1, tzinfo=dt.UTC), dt.timedelta.max],
]


def mutate_text(rng, text):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randint(0, len(text))
        end = start + rng.choice([0, 0, 1, 1, 3, 99])
        text = text[:start] + rng.choice(["", *FRAGMENTS, text[start:end] * 2]) + text[end:]
    return text


def generate_column(rng):
    if rng.random() < 0.6:
        template, start = (
            rng.choice(TIME_FORMATS),
            dt.datetime(rng.choice([1000, 1950, 2020, 9990]), 1, 1),
        )
        values = [
            (start + dt.timedelta(rng.uniform(0, 3000))).strftime(template) for _ in range(30)
        ]
    else:
        template, scale = rng.choice(NUMBER_FORMATS), 10.0 ** rng.randint(-3, 20)
        values = [template.format(rng.gauss(0, scale)) for _ in range(30)]
    for index in rng.sample(range(30), rng.choice([0, 1, 1, 3, 30])):
        values[index] = (
            rng.choice(OBJECTS) if rng.random() < 0.1 else mutate_text(rng, values[index])
        )
    return rng.choices(values, k=rng.choice([1, 5, 40, 80]))


def run_case(number):
    rng = random.Random(number)
    values, other_values = generate_column(rng), generate_column(rng)
    types = {"a": rng.choice(COLUMN_TYPES)} if rng.random() < 0.3 else {}
    try:
        schema, table = _core.Schema.infer_for_pvm(["a"], [values], None, True, types)
    except ValueError:
        return "rejected"
    expected = table.matrix() if isinstance(table, _core.CodedTable) else table
    actual = pickle.loads(pickle.dumps(schema)).read(["a"], [values]).matrix()
    assert np.array_equal(actual, expected, equal_nan=True)
    assert len(schema.read_leniently(["a"], [other_values]).matrix()) == len(other_values)
    if number % CASES_PER_FIT == 0:
        try:
            model = PVMClassifier(n_jobs=1, column_types=types).fit(
                {"a": values}, np.arange(len(values)) % 2
            )
            assert np.isfinite(model.predict_proba({"a": values})).all()
            assert np.isfinite(model.explain({"a": other_values}, words=True).values).all()
        except ValueError:
            pass
    return schema.column_types()[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="CPU time")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--cases", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    outcomes, max_seconds = Counter(), 0.0
    for number in islice(count(arguments.first), arguments.cases):
        if (start := time.process_time()) > arguments.seconds:
            break
        if number % CASES_PER_FIT == 0:
            faulthandler.dump_traceback_later(CASE_TIMEOUT_SECONDS, exit=True)
        try:
            outcomes[run_case(number)] += 1
        except BaseException as error:
            error.add_note(f"in case {number}")
            raise
        max_seconds = max(max_seconds, time.process_time() - start)
    print(f"{outcomes.total():,} cases: {dict(outcomes)}; the slowest took {max_seconds:.3f} s")


if __name__ == "__main__":
    main()
