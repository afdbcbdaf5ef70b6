"""From text to level codes, as in `src/data/table/levels.rs`.

A level's name and its usual notations are found by a dictionary lookup. Other spellings are matched
by one regular expression for each bit of the code, so a column of n levels takes about log₂ n
nodes. All bits must come from the same level, so levels that differ only in spelling are matched
case-sensitively.
"""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from itertools import accumulate

import numpy as np

from .. import _core
from ._file import CONSTANTS
from ._graph import ML_DOMAIN, Value, concatenate

# The first opset with RegexFullMatch.
TEXT_OPSET = 20
_UNSEEN = int(CONSTANTS.unseen_code)
# A column whose levels have more bytes is matched by lookup only, to bound the node count.
_MAX_LEVEL_BYTES = 20_000
# RE2 runs out of memory for its DFA at about four times this pattern length.
_MAX_PATTERN_BYTES = 6_000
# This class is repeated for every inner space, so it is shorter than the one for the margins.
_INNER_SPACE = r"[\s\x{a0}]"
_OUTER_SPACE = r"[\s\x{b}\x{85}\pZ\x{feff}\x{200b}]*"
_DECIMAL = re.compile(r"([+-]?)(?=\.?[0-9])0*([0-9]*)(?:\.([0-9]*?)0*)?")
_SECONDS = re.compile(r"-?[0-9]{1,11}\.[0-9]+")
# Notations of the levels 1, 0 and "".
_COMMON_NOTATIONS = ("True", "true", "False", "false", " ")


def encode_levels(columns: Sequence[Value], levels: Sequence[Sequence[str]]) -> Value:
    """Return a matrix of codes, with NaN for a missing value and −1 for an unseen level."""
    if (opset := columns[0].graph.opset) < TEXT_OPSET:
        raise ValueError(
            f"categorical columns require target_opset={TEXT_OPSET} or later; got {opset}"
        )
    exact_codes, bits, bit_values = [], [], []
    for index, (column, names) in enumerate(zip(columns, levels, strict=True)):
        code_by_text = _build_lookup_table(names)
        table = {"keys_strings": list(code_by_text), "values_int64s": list(code_by_text.values())}
        exact_code = column.apply("LabelEncoder", domain=ML_DOMAIN, default_int64=_UNSEEN, **table)
        exact_codes.append(exact_code)
        patterns = _build_level_patterns(names)
        # Regular expressions are slower than the lookup, so they get only the text that it missed.
        unmatched = column.replace(exact_code.apply("Greater", _UNSEEN), "")
        for bit in range(len(names).bit_length()):
            selected = [text for code, text in patterns.items() if (code - _UNSEEN) >> bit & 1]
            for chunk in _split_patterns(selected):
                bits.append(unmatched.apply("RegexFullMatch", pattern=_join_patterns(chunk)))
                bit_values.append((np.arange(len(columns)) == index) << bit)
    codes = concatenate(exact_codes).cast(np.float64)
    if bits:
        loose_codes = concatenate(bits).cast(np.float64) @ bit_values + _UNSEEN
        codes = codes.replace(codes.apply("Less", 0), loose_codes)
    markers = [*map(_escape, CONSTANTS.missing_markers), f"[{_escape(CONSTANTS.missing_fillers)}]*"]
    is_marker = concatenate(columns).apply("RegexFullMatch", pattern=_join_patterns(markers))
    return codes.replace(is_marker.apply("And", codes.apply("Less", 0)), np.nan)


def _build_lookup_table(levels: Sequence[str]) -> dict[str, int]:
    """Return the code of each level's name, and of the other notations that the crate accepts."""
    texts = [
        *_COMMON_NOTATIONS,
        *(text for level in levels for text in _list_time_notations(level)),
    ]
    field = {"name": "", "kind": {"categories": levels}}
    schema = _core.Schema(json.dumps({"fields": [field], "named": True}))
    codes = schema.read([""], [texts]).matrix()[:, 0]
    table = {text: int(code) for text, code in zip(texts, codes, strict=True) if code >= 0}
    return table | {level: code for code, level in enumerate(levels)}


def _list_time_notations(level: str) -> list[str]:
    """A level that is a date or a duration has its seconds, as a float, for a name."""
    if not _SECONDS.fullmatch(level):
        return []
    duration = timedelta(seconds=float(level))
    time = np.datetime64("1970-01-01", "us") + np.timedelta64(duration)
    timestamp = str(np.datetime_as_string(time)).removesuffix(".000000")
    timestamps = timestamp, timestamp.replace("T", " ")
    return [
        timestamp.removesuffix("T00:00:00"),
        *(text + zone for text in timestamps for zone in ("", "Z", "+00:00")),
        str(duration),
        f"{duration.days} days {timestamp.partition('T')[2]}",
    ]


def _escape(text: str) -> str:
    """Escape `text` in the syntax of RE2, which ONNX specifies."""
    return "".join(char if char.isalnum() else f"\\x{{{ord(char):x}}}" for char in text)


def _join_patterns(patterns: Sequence[str]) -> str:
    return f"{_OUTER_SPACE}(?i:{'|'.join(patterns)}){_OUTER_SPACE}"


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).replace("\ufeff", " ").strip().strip("\u200b")


def _list_unicode_forms(name: str) -> list[str]:
    """Return `name` unchanged, with composed accents, and with decomposed accents."""
    composed = _normalize_name(name)
    return list(dict.fromkeys([name.strip(), composed, unicodedata.normalize("NFD", composed)]))


def _build_loose_pattern(text: str) -> str:
    """Match a number with any leading and trailing zeros, or words with any space between them."""
    if number := _DECIMAL.fullmatch(text):
        sign, integer, fraction = number.groups()
        fraction_pattern = rf"\.{fraction}0*" if fraction else r"(?:\.0*)?"
        if not integer and not fraction:
            return r"[+-]?0+" + fraction_pattern
        return ("-" if sign == "-" else r"\+?") + "0*" + integer + fraction_pattern
    return f"{_INNER_SPACE}+".join(map(_escape, text.split()))


def _build_level_patterns(levels: Sequence[str]) -> dict[int, str]:
    """Return a pattern for each level code. No text matches two of them."""
    if len("".join(levels).encode()) > _MAX_LEVEL_BYTES:
        return {}
    names = [_normalize_name(level) for level in levels]
    loose_keys = [_build_loose_pattern(name.casefold()) for name in names]
    loose_key_counts, name_counts, patterns = Counter(loose_keys), Counter(names), {}
    for code, level in enumerate(levels):
        if names[code] and loose_key_counts[loose_keys[code]] == 1:
            patterns[code] = "|".join(map(_build_loose_pattern, _list_unicode_forms(level)))
        elif names[code] and name_counts[names[code]] == 1:
            patterns[code] = f"(?-i:{'|'.join(map(_escape, _list_unicode_forms(level)))})"
    return patterns


def _split_patterns(patterns: Sequence[str]) -> list[list[str]]:
    """Split `patterns` into chunks of about `_MAX_PATTERN_BYTES`."""
    chunks: dict[int, list[str]] = {}
    end_offsets = accumulate(len(pattern.encode()) for pattern in patterns)
    for pattern, end_offset in zip(patterns, end_offsets, strict=True):
        chunks.setdefault(end_offset // _MAX_PATTERN_BYTES, []).append(pattern)
    return list(chunks.values())
