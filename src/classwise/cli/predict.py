"""`classwise predict`: the input's rows with a model's predictions beside them, in batches."""

import io
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from classwise.cli import options as shared
from classwise.cli.loading import loading
from classwise.cli.options import flag, option
from classwise.cli.paths import check_order, check_output

if TYPE_CHECKING:
    import polars as pl

_MAX_NOTES = 20


def predict(
    model: shared.ModelPath,
    data: shared.Data,
    out: Annotated[
        str | None,
        option("FILE", "A .csv, .xlsx, .parquet or .jsonl file. Default: CSV to standard output."),
    ] = None,
    reasons: shared.Reasons = 0,
    reason_codes: shared.ReasonCodes = None,
    threshold: shared.Threshold = None,
    costs: shared.Costs = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace --out if it exists.")] = False,
    embed: shared.Embed = None,
    cluster: shared.Cluster = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    sheet: shared.Sheet = None,
) -> None:
    """Predict new rows with a saved model.

    The output has the input's columns, then the prediction, each class's probability, and
    warnings about values unlike those of training.

    \b
    Examples:
      classwise predict runs/loans-1/model.classwise new.csv --out scored.xlsx
      classwise predict runs/loans-1 new.csv --reasons 3 --out scored.csv
      classwise predict runs/loans-1 new.csv --threshold 0.3 --out scored.csv
      classwise predict runs/photos-1 holiday/ > labels.csv
    """
    with loading():
        from classwise.api.model import load
        from classwise.cli import display
        from classwise.cli.progress import progress
        from classwise.io.writers import write_table
        from classwise.messages import count_of

    check_order(model, data)
    path = check_output("--out", out, model, data, overwrite) if out and out != "-" else None
    for table in filter(None, [reason_codes, costs] if path else []):
        check_output("--out", str(path), model, table, overwrite)
    on_screen = path is None and sys.stdout.isatty()
    stream: Any = _TerminalStream() if on_screen else sys.stdout.buffer
    n_rows = 0
    notes: list[str] = []

    def frames(batches: Iterable[tuple["pl.DataFrame", Iterable[str]]]) -> Iterator["pl.DataFrame"]:
        nonlocal n_rows, notes
        for frame, new_notes in batches:
            n_rows += frame.height
            notes = list(dict.fromkeys([*notes, *new_notes]))[:_MAX_NOTES]
            yield frame

    with progress("Predicting", animate=not on_screen) as report:
        reading = {"encoding": encoding, "separator": separator, "sheet": sheet}
        batches = load(model, embed=embed).score_batches(
            data,
            reasons=reasons,
            reason_codes=reason_codes,
            threshold=threshold,
            costs=costs,
            cluster=cluster,
            progress=report,
            **reading,
        )
        write_table(frames(batches), path or stream)
        stream.flush()
    display.log_notes(notes)
    if path is not None:
        display.log(f"Wrote {count_of(n_rows, 'row')} to {path}")


class _TerminalStream(io.RawIOBase):
    """Takes whole lines of UTF-8, and shows them in the terminal's encoding with no escapes."""

    def write(self, data: Any) -> int:
        from classwise.cli.display import escape_controls

        sys.stdout.write("\n".join(map(escape_controls, bytes(data).decode().split("\n"))))
        return len(data)
