"""Exporting a model: refuse it or translate it, check the result, and only then write the file."""

import os
import shlex
from importlib.util import find_spec
from pathlib import Path

from classwise.errors import InputError, missing_extra
from classwise.export.backend import Unexportable
from classwise.export.check import TOLERANCE, Agreement, compare
from classwise.export.formula.predictors import PREDICTORS
from classwise.export.formula.reasons import has_reasons
from classwise.export.probes import probe_rows
from classwise.families import FAMILIES, in_words
from classwise.messages import count_of, list_some
from classwise.model.trained import TrainedModel
from classwise.runtime.files import atomic_write, try_writing

_MODULES = {"onnx": ("onnx", "onnxruntime"), "sql": ("sqlglot", "duckdb")}
_MAX_COMPUTED = {"onnx": 20_000, "sql": 500}  # Thresholds of computed features to check.
_SMALL_MODELS = "--models tree,logistic,additive,boosting --max-size 500kB"
_SMALL_FAMILIES = "--models scorecard,logistic,tree"


def export_model(
    trained: TrainedModel,
    path: str | os.PathLike[str],
    dialect: str | None = None,
    table: str | None = None,
    reasons: int = 0,
) -> Agreement:
    """Write a model in the format of the path's extension, and return how its check went."""
    path = Path(path).expanduser()
    format = _format(path, dialect, table, reasons)
    _refuse_parts(trained)
    if reasons and not has_reasons(trained):
        raise InputError(
            f"--reasons needs one scorecard or additive model of one target, and this is "
            f"{in_words(trained.family)}. Train with --models scorecard or --models additive."
        )
    try:
        if format == "onnx":
            data, agreement = _onnx(trained)
        else:
            data, agreement = _sql(trained, dialect or "", table or "", reasons)
    except Unexportable as cause:
        other = "Export it to ONNX, or train" if format == "sql" else "Train"
        raise InputError(
            f"This model cannot be exported to {format.upper()}: {cause}. "
            f"{other} a smaller one with {_SMALL_MODELS}."
        ) from None
    if not agreement.holds:
        raise InputError(
            f"The export failed its check, so nothing was written. On {agreement.rows:,} made-up "
            f"rows, {agreement.wrong:,} got another decision, and probabilities differed by up to "
            f"{agreement.difference:.2g}, where {TOLERANCE:g} is allowed. Train with "
            f"{_SMALL_FAMILIES}, whose arithmetic is exact."
        )
    with atomic_write(path) as file:
        file.write(data)
    return agreement


def _onnx(trained: TrainedModel) -> tuple[bytes, Agreement]:
    from classwise.export.onnx.file import run_onnx, to_onnx

    data, formula = to_onnx(trained)
    rows = probe_rows(trained, formula, _MAX_COMPUTED["onnx"])
    return data, compare(trained, rows, run_onnx(data, trained, rows))


def _sql(trained: TrainedModel, name: str, table: str, reasons: int) -> tuple[bytes, Agreement]:
    from classwise.export.sql.dialects import DIALECTS, PostgreSQLInDuckDB
    from classwise.export.sql.embedded import run_embedded
    from classwise.export.sql.statement import quote_table, to_sql

    dialect = DIALECTS.get({"postgresql": "postgres"}.get(name.lower(), name.lower()))
    if dialect is None:
        raise InputError(f"--dialect must be one of {', '.join(DIALECTS)}, not {name!r}.")
    quoted = quote_table(table, dialect)
    statement, formula = to_sql(trained, dialect, reasons)
    data = statement.text(quoted).encode()
    if dialect.name == "postgres":
        statement, formula = to_sql(trained, PostgreSQLInDuckDB(), reasons)
    rows = probe_rows(trained, formula, _MAX_COMPUTED["sql"])
    return data, compare(trained, rows, run_embedded(statement, rows))


def _format(path: Path, dialect: str | None, table: str | None, reasons: int) -> str:
    """Return the format, unless the options do not fit it or the file cannot be written."""
    format = path.suffix.lower().removeprefix(".")
    if format not in _MODULES:
        raise InputError(f"{path} names no format. Give a file that ends in .onnx or .sql.")
    if format == "onnx" and (dialect or table or reasons):
        raise InputError("--dialect, --table and --reasons are for SQL. Drop them, or give a .sql.")
    if format == "sql" and not (dialect and table):
        raise InputError(
            "SQL needs the database and the table to score, as in --dialect duckdb --table "
            "applications. The dialects are duckdb, postgres and sqlite."
        )
    if not isinstance(reasons, int) or not 0 <= reasons <= 100:
        raise InputError(f"--reasons must be a whole number from 0 to 100, not {reasons!r}.")
    if not all(map(find_spec, _MODULES[format])):
        raise missing_extra(format, f"Exporting to {format.upper()}")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file.")
    try:
        try_writing(path.parent)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Give another.") from error
    return format


def _refuse_parts(trained: TrainedModel) -> None:
    """Refuse the columns and the members that have no exporter, and name every option needed."""
    causes, options = [], []
    if documents := [c.name for c in trained.schema.columns if c.kind in ("text", "image")]:
        causes.append(
            f"it reads {count_of(len(documents), 'column')} of text or images "
            f"({list_some(list(map(repr, documents)))}), for which there is no standard operator"
        )
        options += [f"--ignore {shlex.quote(name)}" for name in documents]
    for _, member, pipeline in trained.ensemble.parts():
        if all(getattr(h.predictor, "record_tag", None) in PREDICTORS for h in pipeline.heads):
            continue
        cause = f"your own classifier {member.name!r}, which is code"
        if member.family in FAMILIES:
            cause = f"{in_words(member.family)}, whose ties of distance would break differently"
        causes.append(f"it has {cause}")
        options.append("--models " + ",".join(name for name in FAMILIES if name != "knn"))
        break
    if causes:
        remedy = f"Train with {' '.join(options)}"
        if len(documents) == len(trained.schema.columns):
            remedy = "Use classwise serve"
        raise InputError(f"This model cannot be exported: {'; and '.join(causes)}. {remedy}.")
