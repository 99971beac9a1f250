"""The ONNX file: its inputs, outputs and metadata, and scoring rows with it."""

import json
from typing import Any

import numpy as np
import onnx
import polars as pl
from onnx import helper

from classwise.columns.column import Column
from classwise.dataset.target import Target
from classwise.export.backend import Unexportable
from classwise.export.formula.model import Formula, build_formula
from classwise.export.names import free_names
from classwise.export.onnx.graph import ML, Graph, element_type
from classwise.features.pretrained.telemetry import import_onnxruntime
from classwise.model.prediction_columns import class_columns, probability_columns
from classwise.model.trained import TrainedModel
from classwise.runtime.outputs import first_columns
from classwise.version import __version__

_OPSETS, _IR_VERSION = {"": 18, ML: 3}, 8
_MAX_BYTES = 2**31 - 1  # Of a Protocol Buffers message.
_BATCH_ROWS = 2_048


def to_onnx(trained: TrainedModel) -> tuple[bytes, Formula]:
    """Return a model's ONNX file, and its formula."""
    graph, target = Graph(trained.schema.columns), trained.target
    formula = build_formula(graph, trained)
    proba = formula.proba[1::2] if target.multilabel else formula.proba
    prediction, dtype = _labels(graph, target, formula)
    names = free_names(["prediction", "probabilities"], graph.inputs, str)
    results = prediction, graph.tensor(proba)
    shapes = ["N"] if target.form == "single" else ["N", len(target.outputs)], ["N", len(proba)]
    needed, nodes = set(results), []
    for name, node in reversed(graph.nodes.items()):
        if name in needed:
            needed.update(node.input)
            nodes.append(node)
    nodes.reverse()
    constants = [one for name, one in graph.constants.items() if name in needed]
    if sum(part.ByteSize() for part in (*nodes, *constants)) > _MAX_BYTES:
        raise Unexportable("it would pass the 2 GB that an ONNX file can hold")
    nodes += [helper.make_node("Identity", [a], [b]) for a, b in zip(results, names, strict=True)]
    inputs = [_value(one.name, one.dtype, ["N", 1]) for one in graph.inputs.values()]
    outputs = list(map(_value, names, (dtype, np.float64), shapes))
    model = helper.make_model(
        helper.make_graph(nodes, "classwise", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="classwise",
        producer_version=__version__,
    )
    kinds = {column.name: column.kind for column in trained.schema.columns}
    metadata = {"classes": target.class_names, "columns": kinds}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.checker.check_model(data := model.SerializeToString())
    return data, formula


def _value(name: str, dtype: Any, shape: Any) -> Any:
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


def _labels(graph: Graph, target: Target, formula: Formula) -> tuple[str, Any]:
    """Return the tensor of what `predict` gives, and its type. Several targets give text."""
    if target.multilabel:
        return graph.tensor(formula.decided), np.int64
    indices = graph.tensor(formula.decided + first_columns(target.n_classes))
    labels = np.array([str(one) for output in target.outputs for one in output.classes], object)
    if target.form == "single":
        indices = graph.flat(formula.decided)
        typed = np.array(target.outputs[0].classes)
        labels = typed if typed.dtype.kind in "bif" else labels
    return graph.node("Gather", graph.array(labels, labels.dtype), indices), labels.dtype


def open_session(data: bytes) -> Any:
    """Return an ONNX Runtime session of a file's contents."""
    return import_onnxruntime().InferenceSession(data, providers=["CPUExecutionProvider"])


def feed(columns: tuple[Column, ...], rows: pl.DataFrame) -> dict[str, np.ndarray]:
    """Return the inputs for rows of numbers, datetimes and text."""
    inputs = {}
    for column in columns:
        cells = rows[column.name]
        if column.kind == "category":
            values = cells.cast(pl.String).fill_null("").to_numpy()
        elif column.kind == "date":
            values = cells.dt.epoch("us").to_numpy() / 1e6
        else:
            values = cells.cast(pl.Float64).to_numpy()
        inputs[column.name] = values.reshape(-1, 1)
    return inputs


def run_onnx(data: bytes, trained: TrainedModel, rows: pl.DataFrame) -> list[pl.Series]:
    """Score rows with ONNX Runtime, and return the predictions and probabilities as columns."""
    session, target = open_session(data), trained.target
    batches = (feed(trained.schema.columns, batch) for batch in rows.iter_slices(_BATCH_ROWS))
    labels, proba = map(np.concatenate, zip(*(session.run(None, b) for b in batches), strict=True))
    if target.multilabel:
        decided, proba = labels, proba.repeat(2, axis=1)
    else:
        decided = np.empty((len(labels), len(target.outputs)), np.int64)
        for j, cells in enumerate(labels.reshape(decided.shape).T.tolist()):
            index = {str(label): k for k, label in enumerate(target.outputs[j].classes)}
            decided[:, j] = [index[str(cell)] for cell in cells]
    return [*class_columns(target, decided, "prediction"), *probability_columns(target, proba)]
