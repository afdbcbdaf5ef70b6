"""Converters for skl2onnx. The outputs follow that library's conventions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper
from skl2onnx import update_registered_converter, update_registered_parser
from skl2onnx.common import data_types
from sklearn.base import is_outlier_detector, is_regressor

from ._export import ML_OPSET
from ._graph import ML_DOMAIN, Graph, Value, concatenate
from ._levels import TEXT_OPSET
from ._prediction import MIN_OPSET, Predictor
from ._schema import InputBlock, encode_inputs

_DEFAULT_OPTIONS = {"zipmap": True, "raw_scores": False, "output_class_labels": False}


def register_converter(estimator_type: type) -> None:
    """skl2onnx accepts options only for registered types."""
    alias, options = _get_alias(estimator_type), {name: [True, False] for name in _DEFAULT_OPTIONS}
    update_registered_converter(estimator_type, alias, set_shapes, convert_model, options=options)
    update_registered_parser(estimator_type, _parse_model)


def _get_alias(estimator_type: type) -> str:
    return f"Probsvm{estimator_type.__name__}"


def _parse_model(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> list[Any]:
    operator = scope.declare_local_operator(_get_alias(type(model)), model)
    operator.inputs = inputs
    operator.outputs.extend(declare_outputs(model, scope, inputs))
    return operator.outputs


def _get_labels(predictor: Predictor) -> tuple[NDArray[Any], Any]:
    """Return the classes as text or int64, the only types of skl2onnx, and their tensor type."""
    labels = predictor.labels
    if labels.dtype == object:
        return labels, data_types.StringTensorType
    if (labels.astype(np.int64) != labels).any():
        raise ValueError(
            f"skl2onnx requires text or int64 labels; got {labels!r:.200}. Use the model's to_onnx"
        )
    return labels.astype(np.int64), data_types.Int64TensorType


def declare_outputs(model: Any, scope: Any, inputs: list[Any]) -> list[Any]:
    register_converter(type(model))
    options = scope.get_options(model, dict(_DEFAULT_OPTIONS))
    predictor = Predictor(model, raw_scores=options["raw_scores"])
    labels, label_type = _get_labels(predictor)
    is_double = isinstance(inputs[0].type, data_types.DoubleTensorType)
    score_type = data_types.DoubleTensorType if is_double else data_types.FloatTensorType
    if predictor.is_regressor:
        return [scope.declare_local_variable("variable", score_type([None, 1]))]
    if options["zipmap"] and predictor.has_probabilities:
        row_type = data_types.DictionaryType(label_type([]), data_types.FloatTensorType([]))
        outputs = {
            "output_label": label_type([None]),
            "output_probability": data_types.SequenceType(row_type),
        }
    else:
        name = "scores" if is_outlier_detector(model) else "probabilities"
        outputs = {
            "label": label_type([None]),
            name: score_type([None, predictor.output_column_count]),
        }
    if options["output_class_labels"]:
        outputs["class_labels"] = label_type([len(labels)])
    return [scope.declare_local_variable(name, kind) for name, kind in outputs.items()]


def set_shapes(operator: Any) -> None:
    """Complete the output types, which a meta-estimator's converter declares without shapes."""
    if is_regressor(operator.raw_operator):
        operator.outputs[0].type.shape = [None, 1]
        return
    label, scores = operator.outputs[:2]
    if not isinstance(scores.type, data_types.SequenceType):
        predictor = Predictor(operator.raw_operator)
        label.type = _get_labels(predictor)[1]([None])
        # A meta-estimator sets `raw_scores` on the container, which is not visible here.
        raw_count = Predictor(operator.raw_operator, raw_scores=True).output_column_count
        scores.type.shape = [
            None,
            raw_count if raw_count == predictor.output_column_count else None,
        ]


def _get_dtype(variable: Any) -> Any:
    return helper.tensor_dtype_to_np_dtype(variable.type.to_onnx_type().tensor_type.elem_type)


def _read_inputs(predictor: Predictor, graph: Graph, inputs: list[Any]) -> Value:
    """Match the inputs to the model's columns by name if possible, and otherwise by position."""
    file, column_count = predictor.file, predictor.estimator.n_features_in_
    values = [graph.create_value(_get_dtype(variable), variable.full_name) for variable in inputs]
    fields = {index: field for index, field in enumerate(file.fields) if not field.is_ignored}
    by_name = {variable.raw_name: value for variable, value in zip(inputs, values, strict=True)}
    widths = [(variable.type.shape or [None])[-1] for variable in inputs]
    if widths == [None]:
        widths = [column_count]
    has_text_input = any(value.dtype == object for value in values)
    if fields and all(field.name in by_name for field in fields.values()):
        columns = {index: by_name[field.name] for index, field in fields.items()}
    elif len(file.fields) > column_count:
        raise ValueError(
            f"the model needs inputs named {[field.name for field in fields.values()]}; "
            f"got {list(by_name)}"
        )
    elif None in widths or sum(widths) != column_count:
        raise ValueError(
            f"the model takes {column_count} columns, but its inputs have the widths {widths}; "
            "declare one input for each column, or one matrix of all columns"
        )
    elif not has_text_input and not any(field.levels for field in file.fields):
        return concatenate([value.cast(np.float64) for value in values])
    elif not fields:
        raise ValueError("the model was fitted on numbers, but an input is a StringTensorType")
    else:
        split = [v.take([j]) for v, width in zip(values, widths, strict=True) for j in range(width)]
        columns = {index: split[index] for index in fields}
    for index, field in fields.items():
        if (columns[index].dtype == object) != bool(field.levels):
            expected = "StringTensorType" if field.levels else "DoubleTensorType"
            raise ValueError(
                f"column {field.name!r} has the wrong type, {columns[index].dtype}; "
                f"declare it as {expected}"
            )
    return encode_inputs(file, [InputBlock(column, [index]) for index, column in columns.items()])


def _check_not_recalibrated(scope: Any, model: Any) -> None:
    """scikit-learn 1.10 calibrates the logits of `predict_proba`, and skl2onnx 1.21 does not."""
    calibrated_estimators = (
        calibrated.estimator
        for operator in scope.operators.values()
        for calibrated in getattr(operator.raw_operator, "calibrated_classifiers_", ())
    )
    for estimator in calibrated_estimators:
        nested = [estimator, *estimator.get_params().values()]
        if hasattr(estimator, "predict_proba") and any(item is model for item in nested):
            raise ValueError(
                "skl2onnx exports CalibratedClassifierCV correctly only for an estimator without "
                f"predict_proba; got {model!r}, which is already calibrated. Export it directly"
            )


def convert_model(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < MIN_OPSET:
        raise ValueError(f"target_opset must be at least {MIN_OPSET}; got {container.target_opset}")
    _check_not_recalibrated(scope, operator.raw_operator)
    options = container.get_options(operator.raw_operator, dict(_DEFAULT_OPTIONS))
    predictor = Predictor(operator.raw_operator, raw_scores=options["raw_scores"])
    labels, names = _get_labels(predictor)[0], [output.full_name for output in operator.outputs]
    # The lowest sufficient opset lets older runtimes load the graph.
    opset = min(container.target_opset, TEXT_OPSET)
    graph = Graph(opset, scope.get_unique_variable_name("probsvm") + "_")
    class_indices, scores = predictor.predict(_read_inputs(predictor, graph, operator.inputs))
    score_output = operator.outputs[0 if predictor.is_regressor else 1]
    if not predictor.is_regressor:
        graph.add_output(class_indices.look_up(labels, labels.dtype), names[0])
    if isinstance(score_output.type, data_types.SequenceType):
        keys = {"classlabels_strings" if labels.dtype == object else "classlabels_int64s": labels}
        graph.add_output(scores.cast(np.float32), names[1], "ZipMap", domain=ML_DOMAIN, **keys)
    else:
        graph.add_output(scores.cast(_get_dtype(score_output)), score_output.full_name)
    if len(names) > 2:
        graph.add_output(graph.to_value(labels, labels.dtype), names[2])
    nodes, constants = graph.collect_dependencies(names)
    container.initializers.extend(constants)
    container.nodes.extend(nodes)
    container.node_domain_version_pair_sets.add(("", graph.opset))
    if any(node.domain for node in nodes):
        container.node_domain_version_pair_sets.add((ML_DOMAIN, ML_OPSET))
