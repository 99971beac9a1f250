"""The files of a run: the model, `results.json`, the report, and the tables beside them."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from classwise.compare.findings.fairness import MIN_GROUP_ROWS
from classwise.compare.findings.result import TrainResult
from classwise.io.writers import write_table
from classwise.messages import count_of
from classwise.model.file import write_records
from classwise.model.prediction_columns import totals_table
from classwise.model.scorecard import scorecard_of
from classwise.runtime.pool import serial_blas, thread_budget
from classwise.version import __version__
from classwise.workflow.folder import (
    LABEL_ISSUES,
    MODEL,
    POINTS,
    REPORT,
    RESULTS,
    TOTALS,
    check_savable,
    write_together,
)

Result = TypeVar("Result", bound=TrainResult)


@contextmanager
def training_threads(result: TrainResult) -> Iterator[None]:
    """Use threads as training did, so that later fits too are independent of the core count."""
    with thread_budget(result.options.get("jobs")), serial_blas():
        yield


def write_run(
    result: Result, folder: Path, end: float, closing_notes: Callable[[], Iterable[str]] = tuple
) -> Result:
    """Write the files, and return the result with the `closing_notes`, which are asked for last.

    The report uses smaller samples if the clock is near `end`.
    """
    check_savable(result.trained)
    folder.mkdir(parents=True, exist_ok=True)
    write_records(result.trained, model := io.BytesIO())  # The closing notes come after this work.
    writers: dict[str, Callable[[BinaryIO], object]] = {
        MODEL: lambda file: file.write(model.getbuffer()),
        RESULTS: partial(_write_results, result),
    }
    if card := scorecard_of(result.trained):
        writers[POINTS] = partial(write_table, [card.points_table()])
        writers[TOTALS] = partial(write_table, [totals_table(card)])
    if result.options.get("show_rows"):
        writers[LABEL_ISSUES] = partial(write_table, [result.doubted_labels.frame()])
    # An earlier run's tables must not stay beside a model that they do not describe.
    outdated = [] if LABEL_ISSUES in writers else [LABEL_ISSUES]
    if TOTALS not in writers and (folder / TOTALS).exists():
        outdated += [POINTS, TOTALS]
    # With no earlier run to keep whole, the model is saved at once, whatever befalls the report.
    if not any((folder / name).exists() for name in (*writers, REPORT)):
        write_together(folder, writers)
        writers = {}
    notes = cache(lambda: tuple(closing_notes()))
    page = render_report(result, None, end, folder, notes).encode(errors="replace")
    if notes():
        result = with_notes(result, notes())
        writers[RESULTS] = partial(_write_results, result)
    write_together(folder, writers | {REPORT: lambda file: file.write(page)})
    for name in outdated:
        (folder / name).unlink(missing_ok=True)
    return result


def with_notes(result: Result, notes: Iterable[str]) -> Result:
    """Return a copy with more notes. Unlike `replace`, this keeps the findings that are cached."""
    copied = copy(result)
    vars(copied)["notes"] = (*result.notes, *notes)
    return copied


def _write_results(result: TrainResult, file: BinaryIO) -> None:
    """Write indented JSON. The confusion matrix, which can have millions of cells, takes a line."""
    entries = (
        f'"{key}": {json.dumps(value, indent=None if key == "confusion" else 1, allow_nan=False)}'
        for key, value in summarize(result).items()
    )
    file.write(("{\n " + ",\n".join(entries).replace("\n", "\n ") + "\n}").encode())


def render_report(
    result: TrainResult,
    show_rows: bool | None,
    end: float,
    folder: Path | None,
    closing_notes: Callable[[], Iterable[str]] = tuple,
) -> str:
    """Return the HTML of a run saved in `folder`. `show_rows` is by default what `train` had."""
    from classwise.report.training import TrainingReport

    if show_rows is None:
        show_rows = result.options.get("show_rows", False)
    with training_threads(result):
        return TrainingReport(result, show_rows, end, folder).html(closing_notes)


def summarize(result: TrainResult) -> dict[str, Any]:
    """Return the contents of `results.json`."""
    trained, comparison = result.trained, result.comparison
    summary = {
        **result.dataset.summary(),
        "notes": list(result.notes),
        "metric": result.metric.name,
        "chosen": trained.name,
        "why": result.why,
        "members": comparison.chosen.members,
        "found_features": [one.to_dict() for one in result.found_features],
        "holds_rows": trained.holds_rows,
        **result.estimate.to_dict(),
        **result.leakage.to_dict(),
        "slices": result.weak_slices.to_list(),
        "label_issues": result.doubted_labels.to_dict(),
        "leaderboard": comparison.records(),
        "time_limit_reached": comparison.search.limit_reached,
        "interrupted": comparison.search.interrupted,
        "reused_trials": result.reused_trials,
        "seed": comparison.problem.seed,
        "version": __version__,
    }
    if card := scorecard_of(trained):
        summary["scorecard"] = card.to_dict()
    return _redact(summary, result) if comparison.options.shareable else summary


def _redact(summary: dict[str, Any], result: TrainResult) -> dict[str, Any]:
    """Remove what `--shareable` holds back: quoted cells, columns' ranges and small groups."""
    from classwise.report.overview import redact_cells

    target, columns = result.trained.target, result.dataset.columns
    names = [*target.columns, *target.class_names, *(column.name for column in columns)]
    notes = [note for note in summary["notes"] if redact_cells([note], names) == [note]]
    if n_removed := len(summary["notes"]) - len(notes):
        notes.append(f"--shareable holds back {count_of(n_removed, 'note')} about single cells.")
    redacted_columns = [
        # A used column's reason gives its range, which is the values of two rows.
        one | {"reason": "used" if one["used"] else redact_cells([one["reason"]], names)[0]}
        for one in summary["columns"]
    ]
    groups = [group for group in summary["groups"] if group["rows"] >= MIN_GROUP_ROWS]
    return summary | {"notes": notes, "columns": redacted_columns, "groups": groups}
