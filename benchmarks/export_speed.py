"""The time that ONNX Runtime takes for our boosted trees and for LightGBM's, on one thread.

    python -m benchmarks.export_speed --data DIR [TABLE ...]

Both have 300 trees of 31 leaves, on the same features. LightGBM is converted by onnxmltools,
without its slow `ZipMap`, and is timed in two forms: as converted, on one float32 matrix that the
caller has encoded already; and behind the least graph that takes the user's columns, as ours does.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnx
import polars as pl
from onnx import TensorProto, helper
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType

import classwise as cw
from classwise.export.onnx.file import feed
from classwise.features.encode import Encoding, fit_encoder
from classwise.features.pretrained.telemetry import import_onnxruntime
from classwise.io.raw import RawTable
from classwise.model.ensemble import Ensemble, Head, Member, Pipeline

TABLES = "electricity magic give_me_credit adult dry_bean"
TREES, LEAVES, BATCH_ROWS, MAX_ROWS = 300, 31, 2_000, 20_000


def with_columns(model: Any, columns: list[Any], levels: dict[str, list[str]]) -> Any:
    """Return LightGBM's graph with an input for each column, and a look-up for each category."""
    nodes, inputs, names = [], [], []
    for column in columns:
        is_category = column.name in levels
        kind = TensorProto.STRING if is_category else TensorProto.FLOAT
        inputs.append(helper.make_tensor_value_info(column.name, kind, ["N", 1]))
        names.append(f"{column.name} code" if is_category else column.name)
        if is_category:
            keys = levels[column.name]
            table = {"keys_strings": keys, "values_floats": list(map(float, range(len(keys))))}
            nodes.append(
                helper.make_node(
                    "LabelEncoder",
                    [column.name],
                    names[-1:],
                    domain="ai.onnx.ml",
                    default_float=np.nan,
                    **table,
                )
            )
    nodes.append(helper.make_node("Concat", names, ["X"], axis=1))
    own = model.graph
    graph = helper.make_graph([*nodes, *own.node], "columns", inputs, own.output, own.initializer)
    opsets = [helper.make_opsetid("", 15), helper.make_opsetid("ai.onnx.ml", 2)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def contenders(rows: pl.DataFrame) -> list[tuple[bytes, dict[str, np.ndarray]]]:
    """Return each graph with its inputs: ours, LightGBM's on columns, and on a matrix."""
    base = cw.train(rows, "label", models="bayes", folds=2, shuffle=True, special="none").model
    trained, y = base.trained, np.unique_inverse(rows["label"].to_numpy())[1]
    typed = trained.schema.apply(RawTable(rows)).frame
    table, width = trained.extractor.extract(typed), int(y.max()) + 1
    encoder, X = fit_encoder(Encoding("raw", "native"), table, y[:, None], (width,))
    rounds = TREES // (1 if width == 2 else width)
    ours = cw.HistGradientBoostingClassifier(
        max_iter=rounds,
        max_leaf_nodes=LEAVES,
        early_stopping=False,
        categorical_features=encoder.categorical,
    ).fit(X, y)
    pipeline = Pipeline(encoder, (Head(ours.predictor_, np.arange(width)),), width)
    ensemble = Ensemble((Member("boosting", "boosting", (pipeline,)),), np.ones(1))
    with tempfile.TemporaryDirectory() as folder:
        cw.Model(replace(trained, ensemble=ensemble)).export(path := Path(folder, "model.onnx"))
        exported = path.read_bytes()
    peer = lightgbm.LGBMClassifier(n_estimators=rounds, num_leaves=LEAVES, verbose=-1, n_jobs=1)
    labels = np.array(trained.target.class_names)[y]
    peer.fit(X, labels, categorical_feature=np.flatnonzero(encoder.categorical).tolist())
    converted = convert_lightgbm(
        peer, "peer", [("X", FloatTensorType([None, X.shape[1]]))], zipmap=False
    )
    converted.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "N"
    features = encoder.describe(table.layout)
    columns = [trained.schema.columns[feature.columns[0]] for feature in features]
    levels = {one.name: list(one.values) for one in features if one.kind == "code"}
    inputs = feed(trained.schema.columns, typed)
    singles = {
        column.name: inputs[column.name] if column.name in levels else X[:, [j]].astype(np.float32)
        for j, column in enumerate(columns)
    }
    n_leaves = sum(tree["num_leaves"] for tree in peer.booster_.dump_model()["tree_info"])
    print(f"Leaves: ours {(ours.predictor_.feature < 0).sum():,}, LightGBM {n_leaves:,}")
    onnx.checker.check_model(wrapped := with_columns(converted, columns, levels))
    return [
        (exported, inputs),
        (wrapped.SerializeToString(), singles),
        (converted.SerializeToString(), {"X": X.astype(np.float32)}),
    ]


def microseconds(graphs: list[tuple[bytes, dict[str, np.ndarray]]], size: int, calls: int) -> list:
    """Return each graph's least time for a row, in calls of `size` rows. They take turns."""
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [runtime.InferenceSession(data, options) for data, _ in graphs]
    starts = range(0, size * calls, size)
    feeds = [[{k: v[i : i + size] for k, v in own.items()} for i in starts] for _, own in graphs]
    times = np.empty((5, len(graphs)))
    for turn, k in np.ndindex(times.shape):
        start = time.thread_time()
        for inputs in feeds[k]:
            sessions[k].run(None, inputs)
        times[turn, k] = time.thread_time() - start
    return (times.min(axis=0) * 1e6 / size / calls).round(1).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES.split())
    parser.add_argument("--data", type=Path, required=True)
    options = parser.parse_args()
    print("Microseconds a row: ours, LightGBM on columns, LightGBM on a matrix")
    for name in options.tables:
        rows = pl.read_parquet(options.data / f"tables/{name}.train.parquet")
        graphs = contenders(rows.sample(min(MAX_ROWS, len(rows)), seed=0, shuffle=True))
        one, batch = microseconds(graphs, 1, 500), microseconds(graphs, BATCH_ROWS, 2)
        print(name, f"one row {one}", f"batch {batch}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
