"""Whether exports agree with their default models on the whole test part of each table.

    python -m benchmarks.export --data DIR [--models DIR] [--time-limit SECONDS] [TABLE ...]

For ONNX and each database it prints the largest difference in a probability, the rows with another
decision (and those of them that are ties), and the file's size. `--models` keeps the models, and
uses those that are there. A model that SQL refuses is trained again as the refusal says.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import polars as pl

import classwise as cw
from classwise.columns.normalization import trimmed_text
from classwise.compare.budget import Deadline
from classwise.export.check import compare
from classwise.export.onnx.file import run_onnx
from classwise.io.raw import RawTable
from tests.export.databases import postgres_server, run_query

FORMATS = "onnx", "duckdb", "sqlite", "postgres"


def trained(path: Path, data: Path, **options: Any) -> cw.Model:
    """Return a saved model, or train one on all the work that its time limit plans."""
    if not path.exists():
        start = Deadline.__init__

        def never_late(deadline: Deadline, budget: Any) -> None:
            start(deadline, budget)
            deadline.exclude(1e6)

        with patch.object(Deadline, "__init__", never_late):
            cw.train(data, "label", **options).model.save(path)
    return cw.load(path)


def rows_to_score(model: cw.Model, path: Path) -> pl.DataFrame:
    """Return the model's columns: categories as the file spells them, and the rest typed."""
    rows, schema = pl.read_parquet(path), model.trained.schema
    typed = schema.apply(RawTable(rows)).frame
    columns = []
    for column in schema.columns:
        if column.kind == "category":
            texts = [cell if cell is None else trimmed_text(cell) for cell in rows[column.name]]
            columns.append(pl.Series(column.name, texts, pl.String))
        else:
            columns.append(typed[column.name])
    return pl.DataFrame(columns)


def agreement(model: cw.Model, rows: pl.DataFrame, format: str, postgres: Any) -> str:
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        if format == "onnx":
            model.export(path := Path(folder, "model.onnx"))
            found = run_onnx(path.read_bytes(), model.trained, rows)
        else:
            model.export(path := Path(folder, "model.sql"), dialect=format, table="rows")
            found = run_query(path.read_bytes().decode(), format, rows, postgres=postgres)
            found = found[rows.width :]
        size = path.stat().st_size
    result = compare(model.trained, rows, found)
    return (
        f"{result.difference:.0e}, {result.wrong + result.ties} ({result.ties}), "
        f"{size / 1e6:.2f} MB, {time.perf_counter() - start:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--time-limit", type=float, default=3)
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=FORMATS)
    options = parser.parse_args()
    tables = options.data / "tables"
    names = options.tables or sorted(p.name.split(".")[0] for p in tables.glob("*.test.parquet"))
    with tempfile.TemporaryDirectory() as scratch, postgres_server() as postgres:
        for name in names:
            folder, data = options.models or Path(scratch), tables / f"{name}.train.parquet"
            model = trained(folder / f"{name}.classwise", data, time_limit=options.time_limit)
            if any(column.kind == "text" for column in model.trained.schema.columns):
                print(name, "has text", sep="\t")
                continue
            rows = rows_to_score(model, test := tables / f"{name}.test.parquet")
            families = ",".join(sorted({one.family for one in model.trained.ensemble.members}))
            for format in options.formats:
                try:
                    result = agreement(model, rows, format, postgres)
                except cw.InputError as refusal:
                    print(name, len(rows), families, format, refusal, sep="\t")
                    _, families, _, size = str(refusal).rstrip(".").split()[-4:]
                    smaller = {"models": families, "max_size": size}
                    path = folder / f"{name}.smaller.classwise"
                    model = trained(path, data, time_limit=options.time_limit, **smaller)
                    result = agreement(model, rows := rows_to_score(model, test), format, postgres)
                print(name, len(rows), families, format, result, sep="\t", flush=True)


if __name__ == "__main__":
    main()
