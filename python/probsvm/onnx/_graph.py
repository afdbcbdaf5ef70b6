"""Builds ONNX graphs from arithmetic on symbolic tensors.

Equal constants and equal nodes are stored once, and nodes that no output depends on are dropped.
So a module may compute a value again instead of sharing it, or compute one that is not used.
"""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
# From this opset on, every reduction takes its axes as an input. Before it, only ReduceSum does.
_AXES_INPUT_OPSET = 18
_BOOLEAN_OPERATORS = {"Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less", "RegexFullMatch"}
_INTEGER_OPERATORS = {"ArgMax", "LabelEncoder", "NonZero", "Shape"}

type Shape = Sequence[int | str | None]


def to_tensor_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _is_scalar(value: Any, expected: float) -> bool:
    return isinstance(value, int | float) and value == expected


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Operands that are numbers or arrays become constants of its dtype."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]
    # Makes NumPy defer `array @ value` to this class.
    __array_ufunc__ = None

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        """Apply an ONNX operator to this tensor and `operands`."""
        inputs = [self, *(self.graph.to_value(operand, self.dtype) for operand in operands)]
        dtype: DTypeLike = self.dtype
        if operator in _BOOLEAN_OPERATORS:
            dtype = bool
        elif operator in _INTEGER_OPERATORS:
            dtype = np.int64
        return self.graph.add_node(operator, inputs, dtype, **attributes)

    def apply_indexed(self, operator: str, *indices: Any, **attributes: Any) -> Value:
        """Apply an operator whose other operands are int64."""
        operands = (self.graph.to_value(index, np.int64) for index in indices)
        return self.apply(operator, *operands, **attributes)

    def __add__(self, other: Any) -> Value:
        return self if _is_scalar(other, 0) else self.apply("Add", other)

    def __radd__(self, other: Any) -> Value:
        return self + other

    def __sub__(self, other: Any) -> Value:
        return self.apply("Sub", other)

    def __rsub__(self, other: Any) -> Value:
        return self.graph.to_value(other, self.dtype) - self

    def __mul__(self, other: Any) -> Value:
        return self if _is_scalar(other, 1) else self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> Value:
        return self.apply("MatMul", other)

    def __rmatmul__(self, other: Any) -> Value:
        return self.graph.to_value(other, self.dtype) @ self

    def __neg__(self) -> Value:
        return self.apply("Neg")

    def cast(self, dtype: DTypeLike) -> Value:
        if self.dtype == dtype:
            return self
        return self.graph.add_node("Cast", [self], dtype, to=to_tensor_type(dtype))

    def take(self, indices: Any, axis: int = 1) -> Value:
        return self.apply_indexed("Gather", indices, axis=axis)

    def look_up(self, table: ArrayLike, dtype: DTypeLike = np.float64) -> Value:
        """Return `table[self]`."""
        return self.graph.to_value(table, dtype).take(self, axis=0)

    def reshape(self, *shape: int) -> Value:
        """A length of 0 keeps the length of that axis."""
        return self.apply_indexed("Reshape", shape)

    def unsqueeze(self, axis: int) -> Value:
        return self.apply_indexed("Unsqueeze", [axis])

    def transpose(self, *permutation: int) -> Value:
        return self.apply("Transpose", perm=permutation)

    def reduce(self, reduction: str, axis: int, *, keepdims: bool = False) -> Value:
        if reduction == "Sum" or self.graph.opset >= _AXES_INPUT_OPSET:
            return self.apply_indexed(f"Reduce{reduction}", [axis], keepdims=int(keepdims))
        return self.apply(f"Reduce{reduction}", axes=[axis], keepdims=int(keepdims))

    def replace(self, condition: Value, replacement: Any) -> Value:
        """Return `replacement` where `condition` holds, and this tensor elsewhere."""
        inputs = [condition, self.graph.to_value(replacement, self.dtype), self]
        return self.graph.add_node("Where", inputs, self.dtype)

    def fill_nan(self, replacement: Any) -> Value:
        return self.replace(self.apply("IsNaN"), replacement)

    def make_zeros(self, column_count: int) -> Value:
        """Return a matrix of zeros with the row count of this one."""
        return self.take([0]).apply("IsNaN").cast(self.dtype) * np.zeros(column_count)

    def to_value_info(self, shape: Shape | None = None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.name, to_tensor_type(self.dtype), shape)


def concatenate(values: Sequence[Value], axis: int = 1) -> Value:
    return values[0] if len(values) == 1 else values[0].apply("Concat", *values[1:], axis=axis)


def add_all(values: Sequence[Value]) -> Value:
    return sum(values[1:], values[0])


def merge_columns(blocks: Sequence[tuple[Value, ArrayLike]]) -> Value:
    """Merge matrices, each of which comes with the indices of its columns in the result."""
    merged = concatenate([block for block, _ in blocks])
    order = np.argsort(np.concatenate([indices for _, indices in blocks]))
    return merged if (order == np.arange(len(order))).all() else merged.take(order)


class Graph:
    """Nodes and constants. The names of intermediate tensors start with `prefix`."""

    def __init__(self, opset: int, prefix: str, parent: Graph | None = None) -> None:
        self.opset, self.prefix = opset, prefix
        # The largest number of elements that one row has in any tensor.
        self.max_row_size = 1
        self._root: Graph = parent._root if parent else self
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._values_by_digest: dict[bytes, Value] = {}
        self._name_counter: Iterator[int] = itertools.count()
        self._constant_bytes = 0

    def create_value(self, dtype: DTypeLike, name: str | None = None) -> Value:
        name = name or f"{self.prefix}{next(self._root._name_counter)}"
        return Value(self, name, np.dtype(dtype))

    def create_subgraph(self) -> Graph:
        return Graph(self.opset, self.prefix, self)

    def record_row_size(self, element_count: int) -> None:
        """Record that a tensor has `element_count` elements per row; see `map_batches`."""
        self.max_row_size = max(self.max_row_size, element_count)

    def to_value(self, value: Any, dtype: DTypeLike) -> Value:
        """Return `value` if it is a `Value`, and otherwise a constant of `dtype`."""
        if isinstance(value, Value):
            return value
        array = np.asarray(value, dtype)
        self._check_size(array.nbytes)
        tensor = numpy_helper.from_array(array)
        digest = hashlib.sha256(tensor.SerializeToString()).digest()
        if digest not in self._values_by_digest:
            self._root._constant_bytes += array.nbytes
            self._values_by_digest[digest] = constant = self.create_value(dtype)
            tensor.name = constant.name
            self._constants.append(tensor)
        return self._values_by_digest[digest]

    def _check_size(self, added_bytes: int) -> None:
        if (size := self._root._constant_bytes + added_bytes) > onnx.checker.MAXIMUM_PROTOBUF:
            raise ValueError(
                f"an ONNX file is limited to 2 GB; this graph needs at least {size} bytes. Fit a "
                "smaller model with n_components or compress, or serve it from a model file"
            )

    def add_node(
        self, operator: str, inputs: Sequence[Value], dtype: DTypeLike, **attributes: Any
    ) -> Value:
        """Add a node with one output of `dtype`, and return that output."""
        node = helper.make_node(operator, [value.name for value in inputs], [], **attributes)
        digest = hashlib.sha256(b"node" + node.SerializeToString()).digest()
        if digest not in self._values_by_digest:
            self._values_by_digest[digest] = output = self.create_value(dtype)
            node.name = output.name
            node.output.append(output.name)
            self._nodes.append(node)
        return self._values_by_digest[digest]

    def add_output(
        self, value: Value, name: str, operator: str = "Identity", **attributes: Any
    ) -> Value:
        """Add a node that writes `value` to the tensor `name`."""
        node_name = self.create_value(value.dtype).name
        self._nodes.append(
            helper.make_node(operator, [value.name], [name], node_name, **attributes)
        )
        return self.create_value(value.dtype, name)

    def collect_dependencies(
        self, output_names: Iterable[str]
    ) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """Return the nodes and constants that the outputs need."""
        required_names, nodes = set(output_names), []
        for node in reversed(self._nodes):
            if node.output[0] in required_names:
                required_names.update(_list_input_names(node))
                nodes.append(node)
        return nodes[::-1], [tensor for tensor in self._constants if tensor.name in required_names]

    def to_proto(
        self,
        name: str,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.GraphProto:
        nodes, constants = self.collect_dependencies(output.name for output in outputs)
        return helper.make_graph(nodes, name, inputs, outputs, constants)


def _list_input_names(node: onnx.NodeProto) -> Iterator[str]:
    """Include the inputs of nodes in subgraphs, which may read the enclosing graph's tensors."""
    yield from node.input
    for attribute in node.attribute:
        for inner_node in attribute.g.node:
            yield from _list_input_names(inner_node)


def evaluate_if(condition: Value, function: Callable[[Value], Value], rows: Value) -> Value:
    """Return the float64 matrix `function(rows)` if `condition` holds, and otherwise `[[0]]`."""
    then_graph, else_graph = rows.graph.create_subgraph(), rows.graph.create_subgraph()
    outputs = {
        "then_branch": function(then_graph.create_value(rows.dtype, rows.name)),
        "else_branch": else_graph.to_value([[0]], np.float64).apply("Identity"),
    }
    rows.graph.record_row_size(then_graph.max_row_size)
    branches = {
        name: output.graph.to_proto(output.name, [], [output.to_value_info([None, None])])
        for name, output in outputs.items()
    }
    return rows.graph.add_node("If", [condition], np.float64, **branches)


def _build_scan_body(inputs: Sequence[Value], output: Value, rank: int) -> onnx.GraphProto:
    """The first input and the output have `rank` axes."""
    first, *others = inputs
    input_infos = [first.to_value_info([None] * rank), *map(Value.to_value_info, others)]
    return first.graph.to_proto(first.name, input_infos, [output.to_value_info([None] * rank)])


def fold_items(state: Value, items: Value, step: Callable[[Value, Value], Value]) -> Value:
    """Run `state = step(state, item)` for each item, in one node. `state` has three axes."""
    subgraph = state.graph.create_subgraph()
    inputs = subgraph.create_value(state.dtype), subgraph.create_value(items.dtype)
    body = _build_scan_body(inputs, step(*inputs), rank=3)
    return state.apply("Scan", items, body=body, num_scan_inputs=1)


def map_batches(rows: Value, function: Callable[[Value], Value], max_element_count: int) -> Value:
    """Return `function(rows)`, computed in batches whose tensors fit in `max_element_count`."""
    subgraph = rows.graph.create_subgraph()
    batch = subgraph.create_value(rows.dtype)
    output = function(batch)
    max_batch_size = max(1, max_element_count // subgraph.max_row_size)
    row_count = rows.apply("Shape").take(0, axis=0)
    # Scan needs at least one batch, and batches of equal size, so the rows are padded with zeros.
    last_index = row_count.apply("Max", 1) - 1
    batch_count = last_index / max_batch_size + 1
    batch_size = last_index / batch_count + 1
    padding = (batch_count * batch_size - row_count) * [0, 0, 1, 0]
    shape = batch_count * [1, 0, 0] + batch_size * [0, 1, 0] + [0, 0, -1]
    batches = rows.apply_indexed("Pad", padding).apply_indexed("Reshape", shape)
    body = _build_scan_body([batch], output, rank=2)
    outputs = rows.graph.add_node("Scan", [batches], output.dtype, body=body, num_scan_inputs=1)
    return outputs.apply("Flatten", axis=2).apply_indexed("Slice", [0], row_count.unsqueeze(0), [0])
