"""From an estimator to a standalone ONNX model: its inputs, outputs and metadata."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper

from .. import __version__
from ._file import ModelFile
from ._graph import ML_DOMAIN, Graph
from ._levels import TEXT_OPSET
from ._precision import find_float64_columns
from ._prediction import MIN_OPSET, Predictor
from ._schema import InputBlock, encode_inputs

# The first version of the ML domain whose LabelEncoder takes `keys_strings`.
ML_OPSET = 2


class InputSpec(NamedTuple):
    name: str
    dtype: Any
    # The field index of each column; after a fit on a matrix, the column index.
    indices: Sequence[int]


def export_model(estimator: Any, dtype: DTypeLike | None, combine_inputs: bool) -> onnx.ModelProto:
    if dtype is not None and dtype not in (np.float32, np.float64, float, "float32", "float64"):
        raise ValueError(f"dtype must be numpy.float32, numpy.float64 or None; got {dtype!r}")
    predictor = Predictor(estimator)
    file, labels = predictor.file, predictor.labels
    output_names = ["label", "probabilities" if predictor.has_probabilities else "scores"]
    metadata = {"classes": labels.tolist()}
    if predictor.is_regressor:
        output_names, metadata = ["prediction"], {}
    if not file.fields:
        input_dtype = dtype or (np.float64 if find_float64_columns(file) else np.float32)
        specs = [InputSpec("X", input_dtype, range(estimator.n_features_in_))]
    elif combine_inputs:
        specs = _combine_inputs(_list_column_inputs(file, dtype, output_names))
        metadata |= {spec.name: [file.fields[i].name for i in spec.indices] for spec in specs}
    else:
        specs = _list_column_inputs(file, dtype, output_names)

    prefix, has_text = "_", any(spec.dtype is object for spec in specs)
    while any(spec.name.startswith(prefix) for spec in specs):
        prefix += "_"
    graph = Graph(TEXT_OPSET if has_text else MIN_OPSET, prefix)
    inputs = [InputBlock(graph.create_value(spec.dtype, spec.name), spec.indices) for spec in specs]
    rows = encode_inputs(file, inputs) if file.fields else inputs[0].value
    class_indices, scores = predictor.predict(rows)
    output_infos = []
    if not predictor.is_regressor:
        label = graph.add_output(class_indices.look_up(labels, labels.dtype), output_names[0])
        output_infos.append(label.to_value_info(["rows"]))
    scores = graph.add_output(scores.cast(dtype or np.float32), output_names[-1])
    output_infos.append(scores.to_value_info(["rows", predictor.output_column_count]))

    input_infos = [value.to_value_info(["rows", len(indices)]) for value, indices in inputs]
    opsets = {"": graph.opset} | ({ML_DOMAIN: ML_OPSET} if has_text else {})
    model = helper.make_model_gen_version(
        graph.to_proto(type(estimator).__name__, input_infos, output_infos),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        producer_name="probsvm",
        producer_version=__version__,
    )
    properties = {key: json.dumps(value, ensure_ascii=False) for key, value in metadata.items()}
    helper.set_model_props(model, properties)
    return model


def _list_column_inputs(
    file: ModelFile, dtype: DTypeLike | None, output_names: list[str]
) -> list[InputSpec]:
    """Return one input for each field that the model reads."""
    float64_indices = find_float64_columns(file) if dtype is None else set()
    used_names, specs = {*output_names, "", *(field.name for field in file.fields)}, []
    for index, field in enumerate(file.fields):
        name = field.name
        # ONNX requires tensor names to be unique and non-empty.
        if name in ("", *output_names):
            while name in used_names:
                name += "_"
        if field.levels:
            specs.append(InputSpec(name, object, [index]))
        elif not field.is_ignored:
            needs_float64 = field.kind != "numbers" or index in float64_indices
            input_dtype = np.float64 if needs_float64 else dtype or np.float32
            specs.append(InputSpec(name, input_dtype, [index]))
    return specs


def _combine_inputs(specs: list[InputSpec]) -> list[InputSpec]:
    """Return one matrix of the numeric inputs, and one of the text inputs."""
    numeric = [spec for spec in specs if spec.dtype is not object]
    numeric_dtype = np.result_type(np.float32, *{spec.dtype for spec in numeric})
    combined = [
        InputSpec("X", numeric_dtype, [spec.indices[0] for spec in numeric]),
        InputSpec("X_text", object, [spec.indices[0] for spec in specs if spec.dtype is object]),
    ]
    return [spec for spec in combined if spec.indices]
