"""From rows as they were read to their explanations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from classwise.classifiers.trees.predictor import TreePredictor
from classwise.explain.changes import Changes, changeable, is_changed
from classwise.explain.contributions import Contributions, Effects
from classwise.explain.neighbours import describe_votes
from classwise.explain.odds import odds_ratios
from classwise.explain.pieces import find_pieces
from classwise.explain.results import Change, Contribution, Explanation
from classwise.explain.rules import Rules
from classwise.explain.wording import head_of, written
from classwise.features.column import plain_cells
from classwise.features.words import MISSING, fold, spell
from classwise.model.background import cells_of, value_of
from classwise.model.trained import Scored, Trained
from classwise.readers.names import find_columns
from classwise.runtime.outputs import first_columns
from classwise.runtime.pool import for_chunks, serial_blas

_MOST_ODDS = 10


@dataclass(frozen=True, eq=False)
class _Batch(Scored):
    """Scored rows, with each column's values and how they were written."""

    values: list[list[Any]]
    shown: list[list[str]]


class Explainer:
    """Explains the decisions of one model."""

    def __init__(self, trained: Trained) -> None:
        self._trained, self._contributions = trained, Contributions(trained)

    def explain(
        self, scored: Scored, change: str | Sequence[str] = (), show_rows: bool = False
    ) -> list[Explanation]:
        """Return each row's whole explanation."""
        places = changeable(self._trained, change)
        batch = self._read(scored)
        found = self._weigh(batch, None)
        for row, outputs in enumerate(found):
            search = self._search(batch, row, places) if places else None
            for output, one in enumerate(outputs):
                details = self._details(batch, row, output, show_rows)
                one = replace(one, details=details, warning=batch.warnings[row])
                outputs[output] = (
                    self._with_change(one, search, batch, row, output) if search else one
                )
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

    def _details(self, batch: _Batch, row: int, output: int, show_rows: bool) -> tuple[str, ...]:
        trained, lines = self._trained, []
        first = first_columns(trained.target.n_classes)[output]
        columns = range(first, first + trained.target.n_classes[output])
        families = [member.family for member in trained.ensemble.members]
        if not trained.decision.is_plain:
            lines.append(trained.decision.describe(trained.target.class_names))
        if families == ["knn"] or (show_rows and "knn" in families):
            lines += describe_votes(
                trained, batch.table.take(slice(row, row + 1)), columns, show_rows
            )
        elif show_rows:
            lines.append("The model has no neighbours to show.")
        if families == ["tree"]:
            lines += self._path(batch, row, columns)
        if families == ["logistic"]:
            lines += self._odds[output]
        return tuple(lines)

    def _path(self, batch: _Batch, row: int, columns: range) -> list[str]:
        pipeline = self._trained.ensemble.members[0].pipelines[0]
        head = head_of(pipeline, columns)
        if not isinstance(head.predictor, TreePredictor):
            return []
        gaps = self._trained.background.gaps | [v is None for v in batch.frame.row(row)]
        X = pipeline.encoder.transform(batch.table.take(slice(row, row + 1)))
        rule, share = Rules(self._trained, head, gaps).path(X)
        return [f"The tree's rule: {rule}. It covers {share:.1%} of the training rows."] * bool(
            rule
        )

    @cached_property
    def _odds(self) -> list[list[str]]:
        """The strongest odds ratios of each output."""
        ratios = odds_ratios(self._trained)
        return [
            [str(odds) for odds in ratios if odds.output == output.name][:_MOST_ODDS]
            for output in self._trained.target.outputs
        ]

    def _search(self, batch: _Batch, row: int, places: list[int]) -> Changes:
        cells = [cells_of(batch.frame.to_series(place)[row : row + 1])[0] for place in places]
        return Changes(
            self._trained, batch.table.take(slice(row, row + 1)), places, np.array(cells)
        )

    def _with_change(
        self, one: Explanation, search: Changes, batch: _Batch, row: int, output: int
    ) -> Explanation:
        columns, classes = (
            self._trained.schema.columns,
            self._trained.target.outputs[output].classes,
        )
        one = replace(one, tried=tuple(columns[place].name for place in search.places))
        cells = search.smallest(output, classes.index(one.prediction))
        if cells is None:
            return one
        changes = []
        for place, old, cell in zip(search.places, search.cells, cells, strict=True):
            if is_changed(old, cell):
                name, new, was = (
                    columns[place].name,
                    value_of(columns[place], cell),
                    batch.shown[place][row],
                )
                now = (
                    f"{written(100 * new)}%"
                    if was[-1:] == "%" and isinstance(new, float)
                    else written(new)
                )
                changes.append(
                    Change(name, batch.values[place][row], new, f"{name} {now} (now {was})")
                )
        instead = classes[search.decide(cells[None])[0, output]]
        return replace(one, changes=tuple(changes), instead=instead)


def _as_given(kind: str, value: Any, cell: Any) -> tuple[Any, str]:
    """Return a cell's value and its text. What could not be read stays as it was written."""
    if isinstance(cell, bytes):
        return None, "an image"
    text = cell.strip() if isinstance(cell, str) else ""
    if value is None:
        unread = kind == "category" and cell is not None and fold(cell) not in MISSING
        return (spell(cell), f"{written(cell)} (new)") if unread else (None, written(None))
    if kind == "image":
        return cell, text
    return value, written(text if kind == "number" and text else value)


def _together(outputs: list[Explanation]) -> Explanation:
    if len(outputs) == 1:
        return outputs[0]
    if outputs[0].is_label:
        outputs = sorted(
            outputs,
            key=lambda one: (not one.prediction, -(one.score if one.prediction else 1 - one.score)),
        )
    return replace(outputs[0], outputs=tuple(outputs))
