"""Locates rows in the lookup tables of their variables, as `src/features/variable.rs` does.

A table is linear between the knots of a number, and constant beyond them. All variables are located
together, so the node count of the graph does not depend on the number of variables.
"""

from collections.abc import Sequence

import numpy as np

from ._file import CONSTANTS, Variable
from ._graph import Value, concatenate, merge_columns

_PERIODS = {"hour": CONSTANTS.day, "weekday": CONSTANTS.week, "season": CONSTANTS.year}


class KnotPositions:
    """Each value lies `fractions` of the way from `nodes` to the next node: rows × variables."""

    def __init__(self, variables: Sequence[Variable], rows: Value) -> None:
        numeric = [variable for variable in variables if variable.knots]
        categorical = [variable for variable in variables if not variable.knots]
        self.index_of = {variable: index for index, variable in enumerate(numeric + categorical)}
        blocks = [
            locate(group, _extract_values(group, rows))
            for locate, group in [(_locate_in_knots, numeric), (_locate_in_levels, categorical)]
            if group
        ]
        self.nodes, self.fractions = (concatenate(block) for block in zip(*blocks, strict=True))


def _extract_values(variables: Sequence[Variable], rows: Value) -> Value:
    blocks = []
    for part in dict.fromkeys(variable.part for variable in variables):
        indices = [index for index, variable in enumerate(variables) if variable.part == part]
        x = rows.take([variables[index].column for index in indices])
        if part == "gap":
            x = x.apply("IsNaN").cast(np.float64)
        elif part != "value":
            x = x - (x / _PERIODS[part]).apply("Floor") * _PERIODS[part]
        blocks.append(((x / CONSTANTS.day).apply("Floor") if part == "weekday" else x, indices))
    return merge_columns(blocks)


def _locate_in_knots(variables: Sequence[Variable], x: Value) -> tuple[Value, Value]:
    node_counts = np.array([variable.node_count for variable in variables])
    knots = np.full((len(variables), node_counts.max() + 1), np.inf)
    for padded_knots, variable in zip(knots, variables, strict=True):
        padded_knots[: variable.node_count] = variable.knots
    x.graph.record_row_size(knots.size)
    # ArgMax returns the first maximum, which is the first knot above the value.
    is_below = x.unsqueeze(2).apply("Less", knots[:, 1:]).cast(np.int32)
    nodes = is_below.apply("ArgMax", axis=2, keepdims=0)
    lower_knots = np.where(np.isfinite(knots), knots, 0)[:, :-1]
    interval_lengths = knots[:, 1:] - lower_knots
    intervals = nodes + np.arange(len(variables)) * lower_knots.shape[1]
    offsets = x - intervals.look_up(lower_knots.ravel())
    fractions = offsets / intervals.look_up(interval_lengths.ravel())
    is_missing = x.apply("IsNaN")
    return nodes.replace(is_missing, node_counts), fractions.replace(is_missing, 0).apply("Max", 0)


def _locate_in_levels(variables: Sequence[Variable], x: Value) -> tuple[Value, Value]:
    node_counts = np.array([variable.node_count for variable in variables])
    x = x.fill_nan(node_counts - 1)
    nodes = x.replace(x.apply("Less", 0), node_counts).apply("Min", node_counts)
    return nodes.cast(np.int64), nodes * 0
