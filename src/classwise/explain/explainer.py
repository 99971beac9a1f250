"""From rows as they were read to their explanations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.column import Column, plain_cells
from classwise.columns.normalization import MISSING, normalized_text, trimmed_text
from classwise.explain.counterfactual import Changes, changeable, is_changed
from classwise.explain.details import Accounts
from classwise.explain.formatting import format_value
from classwise.explain.results import Change, Contribution, Explanation
from classwise.explain.shap.ensemble import Contributions, Effects
from classwise.explain.words_and_regions import find_pieces
from classwise.features.table import Table
from classwise.io.names import find_columns
from classwise.model.background import cells_of, value_of
from classwise.model.trained import Scored, Trained
from classwise.runtime.pool import for_chunks, serial_blas


@dataclass(frozen=True, eq=False)
class _Batch(Scored):
    """Scored rows, with each column's values and how they were written."""

    values: list[list[Any]]
    shown: list[list[str]]


class Explainer:
    """Explains the decisions of one model."""

    def __init__(self, trained: Trained) -> None:
        self._trained, self._contributions = trained, Contributions(trained)
        self._accounts = Accounts(trained)

    def explain(
        self, scored: Scored, change: str | Sequence[str] = (), show_rows: bool = False
    ) -> list[Explanation]:
        """Return each row's whole explanation."""
        places = changeable(self._trained, change)
        batch = self._read(scored)
        found = self._weigh(batch, None)
        for row, outputs in enumerate(found):
            table = batch.table.take(slice(row, row + 1))
            gaps = np.array([value is None for value in batch.frame.row(row)])
            search = self._search(table, batch.frame[row], places) if places else None
            for output, one in enumerate(outputs):
                details = self._accounts.of(table, gaps, output, show_rows)
                one = replace(one, details=details, warning=batch.warnings[row])
                if search:
                    one = self._with_change(one, search, batch, row, output)
                outputs[output] = one
        return [_together(outputs) for outputs in found]

    def reasons(self, scored: Scored, count: int) -> list[pl.Series]:
        """Return the columns `reason_1` and so on, null where a row has fewer reasons."""
        rows = [_together(row).reasons(count) for row in self._weigh(self._read(scored), count)]
        return [
            pl.Series(
                f"reason_{n + 1}", [row[n] if n < len(row) else None for row in rows], pl.String
            )
            for n in range(count)
        ]

    def _read(self, scored: Scored) -> _Batch:
        schema = self._trained.schema
        raw, values, shown = scored.raw, [], []
        names = find_columns(raw, schema.names)
        for column, series, name in zip(schema.columns, scored.frame, names, strict=True):
            cells = plain_cells(raw.frame[name]).to_list()
            pairs = zip(series.to_list(), cells, strict=True)
            both = [_as_given(column.kind, value, cell) for value, cell in pairs]
            values.append([value for value, _ in both])
            shown.append([text for _, text in both])
        return _Batch(**vars(scored), values=values, shown=shown)

    def _weigh(self, batch: _Batch, most: int | None) -> list[list[Explanation]]:
        """Return each row's contributions to each output: all, or the `most` that push hardest."""
        model, proba = self._contributions, batch.proba

        def weigh(start: int, stop: int) -> list[list[Explanation]]:
            table, frame = batch.table.take(slice(start, stop)), batch.frame[start:stop]
            effects = model.effects(table, proba[start:stop])
            pieces = {
                place: find_pieces(model, table, frame.to_series(place), place, effects)
                for place in {block.column for block in table.layout.blocks}
            }
            outputs = range(effects.score.shape[1])
            return [
                [
                    self._one(batch, start, effects, pieces, (row, output), most)
                    for output in outputs
                ]
                for row in range(stop - start)
            ]

        with serial_blas():
            chunks = for_chunks(weigh, len(proba), model.chunk_rows)
        return [row for chunk in chunks for row in chunk]

    def _one(
        self,
        batch: _Batch,
        start: int,
        effects: Effects,
        pieces: dict[int, Any],
        at: tuple[int, int],
        most: int | None,
    ) -> Explanation:
        target, names = self._trained.target, self._trained.schema.names
        sizes, row, output = effects.columns[at], start + at[0], target.outputs[at[1]]
        contributions = tuple(
            Contribution(
                names[place],
                batch.values[place][row],
                float(sizes[place]),
                batch.shown[place][row],
                pieces[place][at[0]][at[1]] if place in pieces else (),
            )
            for place in np.argsort(-sizes if most else -np.abs(sizes), kind="stable")[
                :most
            ].tolist()
        )
        scores = float(effects.base[at]), float(effects.score[at])
        decided = output.classes[effects.decided[at]]
        return Explanation(output.name, decided, *scores, contributions, is_label=target.multilabel)

    def _search(self, table: Table, row: pl.DataFrame, places: list[int]) -> Changes:
        cells = np.concatenate([cells_of(row.to_series(place)) for place in places])
        return Changes(self._trained, table, places, cells)

    def _with_change(
        self, one: Explanation, search: Changes, batch: _Batch, row: int, output: int
    ) -> Explanation:
        columns = self._trained.schema.columns
        classes = self._trained.target.outputs[output].classes
        one = replace(one, tried=tuple(columns[place].name for place in search.places))
        cells = search.smallest(output, classes.index(one.prediction))
        if cells is None:
            return one
        changes = tuple(
            _change(columns[place], batch.values[place][row], batch.shown[place][row], cell)
            for place, old, cell in zip(search.places, search.cells, cells, strict=True)
            if is_changed(old, cell)
        )
        instead = classes[search.decide(cells[None])[0, output]]
        return replace(one, changes=changes, instead=instead)


def _change(column: Column, old: Any, was: str, cell: float) -> Change:
    """Return the change to `cell` of a value that was written as `was`."""
    new = value_of(column, cell)
    now = (
        f"{format_value(100 * new)}%"
        if was[-1:] == "%" and isinstance(new, float)
        else format_value(new)
    )
    return Change(column.name, old, new, f"{column.name} {now} (now {was})")


def _as_given(kind: str, value: Any, cell: Any) -> tuple[Any, str]:
    """Return a cell's value and its text. What could not be read stays as it was written."""
    if isinstance(cell, bytes):
        return None, "an image"
    text = cell.strip() if isinstance(cell, str) else ""
    if value is None:
        unread = kind == "category" and cell is not None and normalized_text(cell) not in MISSING
        return (
            (trimmed_text(cell), f"{format_value(cell)} (new)")
            if unread
            else (None, format_value(None))
        )
    if kind == "image":
        return cell, text
    return value, format_value(text if kind == "number" and text else value)


def _together(outputs: list[Explanation]) -> Explanation:
    if len(outputs) == 1:
        return outputs[0]
    if outputs[0].is_label:
        outputs = sorted(
            outputs,
            key=lambda one: (not one.prediction, -(one.score if one.prediction else 1 - one.score)),
        )
    return replace(outputs[0], outputs=tuple(outputs))
