"""Assemble each row's `Explanation` from its SHAP values, details and counterfactual."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from classwise.columns.column import RARE, Column, plain_cells
from classwise.columns.declared_missing import without_missing
from classwise.columns.markers import MISSING
from classwise.columns.normalization import normalized_text, trimmed_text
from classwise.columns.schema import find_cells
from classwise.columns.special_codes import name_code
from classwise.explain.counterfactual import CounterfactualSearch, is_changed, mutable_columns
from classwise.explain.details import ModelDetails
from classwise.explain.formatting import format_value
from classwise.explain.reason_codes import ReasonCodes
from classwise.explain.results import Change, Contribution, Explanation
from classwise.explain.shap.ensemble import EnsembleShap
from classwise.explain.words_and_regions import find_pieces
from classwise.model.background import cells_of, value_of
from classwise.model.trained import Scored, TrainedModel
from classwise.runtime.pool import for_chunks, serial_blas


class _InputCell(NamedTuple):
    """A cell's value, and its text as the user wrote it."""

    value: Any
    text: str


class Explainer:
    """Explains the predictions of one model."""

    def __init__(self, trained: TrainedModel) -> None:
        self._trained = trained
        self._shap = EnsembleShap(trained)
        self._details = ModelDetails(trained)

    def explain(
        self, scored: Scored, change: str | Sequence[str] = (), show_rows: bool = False
    ) -> list[Explanation]:
        """Return each row's full explanation."""
        mutable = mutable_columns(self._trained, change)
        inputs = self._input_cells(scored)
        explanations = []
        for row, outputs in enumerate(self._contributions(scored, inputs)):
            table, values = scored.table.take(slice(row, row + 1)), scored.frame[row]
            missing = np.array([value is None for value in values.row(0)])
            warning = scored.warnings[row]
            for output, explanation in enumerate(outputs):
                details = tuple(self._details.lines(table, missing, output, show_rows))
                outputs[output] = replace(explanation, details=details, warning=warning)
            if mutable:
                cells = np.concatenate([cells_of(values.to_series(index)) for index in mutable])
                search = CounterfactualSearch(self._trained, table, mutable, cells)
                for output, explanation in enumerate(outputs):
                    outputs[output] = self._with_changes(explanation, search, inputs[row], output)
            explanations.append(_combine_outputs(outputs))
        return explanations

    def reasons(self, scored: Scored, count: int, codes: ReasonCodes | None) -> list[pl.Series]:
        """Return the columns `reason_1` and so on, null where a row has fewer reasons."""
        explained = self._contributions(scored, self._input_cells(scored), None if codes else count)
        if codes:
            return list(codes.columns([only for (only,) in explained], count))
        rows = [_combine_outputs(outputs).reasons(count) for outputs in explained]
        by_rank = ([row[n] if n < len(row) else None for row in rows] for n in range(count))
        return [pl.Series(f"reason_{n}", texts, pl.String) for n, texts in enumerate(by_rank, 1)]

    def _input_cells(self, scored: Scored) -> list[tuple[_InputCell, ...]]:
        """Return each row's cells, one for each column of the schema."""
        schema, columns = self._trained.schema, []
        found = find_cells(scored.raw, schema.columns)
        for (column, cells), series in zip(found, scored.frame, strict=True):
            raw_cells = plain_cells(without_missing(cells, column.missing)).to_list()
            pairs = zip(series.to_list(), raw_cells, strict=True)
            columns.append([_input_cell(column, value, raw) for value, raw in pairs])
        return list(zip(*columns, strict=True))

    def _contributions(
        self, scored: Scored, inputs: list[tuple[_InputCell, ...]], top: int | None = None
    ) -> list[list[Explanation]]:
        """Explain each output of each row by all columns, or the `top` most positive ones."""

        def explain_chunk(start: int, stop: int) -> list[list[Explanation]]:
            return self._explain_rows(scored, slice(start, stop), inputs[start:stop], top)

        with serial_blas():
            chunks = for_chunks(explain_chunk, len(inputs), self._shap.chunk_rows)
        return [row for chunk in chunks for row in chunk]

    def _explain_rows(
        self, scored: Scored, rows: slice, inputs: list[tuple[_InputCell, ...]], top: int | None
    ) -> list[list[Explanation]]:
        target, names = self._trained.target, self._trained.schema.names
        table = scored.table.take(rows)
        shap = self._shap.explain(table, scored.proba[rows])
        pieces = {
            index: find_pieces(self._shap, table, scored.frame.to_series(index)[rows], index, shap)
            for index in {block.column for block in table.layout.blocks}
        }

        def explain(row: int, output: int) -> Explanation:
            effects, contributions = shap.effects[row, output], []
            ranking = np.argsort(-effects if top else -np.abs(effects), kind="stable")
            for index in ranking[:top].tolist():
                value, text = inputs[row][index]
                parts = pieces[index][row][output] if index in pieces else ()
                effect = float(effects[index])
                contributions.append(Contribution(names[index], value, effect, text, parts))
            return Explanation(
                output=target.outputs[output].name,
                prediction=target.outputs[output].classes[shap.predicted[row, output]],
                base=float(shap.base[row, output]),
                score=float(shap.score[row, output]),
                contributions=tuple(contributions),
                is_label=target.multilabel,
            )

        outputs = range(len(target.outputs))
        return [[explain(row, output) for output in outputs] for row in range(len(inputs))]

    def _with_changes(
        self,
        explanation: Explanation,
        search: CounterfactualSearch,
        inputs: Sequence[_InputCell],
        output: int,
    ) -> Explanation:
        columns = self._trained.schema.columns
        classes = self._trained.target.outputs[output].classes
        tried = tuple(columns[index].name for index in search.columns)
        cells = search.nearest(output, classes.index(explanation.prediction))
        if cells is None:
            return replace(explanation, tried=tried)
        changes = tuple(
            _describe_change(columns[index], inputs[index], new)
            for index, old, new in zip(search.columns, search.cells, cells, strict=True)
            if is_changed(old, new)
        )
        instead = classes[search.predict(cells[None])[0, output]]
        return replace(explanation, tried=tried, changes=changes, instead=instead)


def _describe_change(column: Column, old: _InputCell, cell: float) -> Change:
    new = value_of(column, cell)
    is_percentage = old.text.endswith("%") and isinstance(new, float)
    text = f"{format_value(100 * new)}%" if is_percentage else format_value(new, column)
    return Change(column.name, old.value, new, f"{column.name} {text} (now {old.text})")


def _input_cell(column: Column, value: Any, raw: Any) -> _InputCell:
    """Pair a parsed value with its text. An unseen category stays as it was written."""
    if isinstance(raw, bytes):
        return _InputCell(None, "an image")
    if value in column.special:
        return _InputCell(value, name_code(value))
    kind, text = column.kind, raw.strip() if isinstance(raw, str) else ""
    if value is None or value == RARE:
        if kind == "category" and raw is not None and normalized_text(raw) not in MISSING:
            return _InputCell(trimmed_text(raw), f"{format_value(raw)} (new)")
        return _InputCell(None, format_value(None))
    if kind == "image":
        return _InputCell(raw, text)
    return _InputCell(value, format_value(text or value, column))


def _combine_outputs(outputs: list[Explanation]) -> Explanation:
    """Return one explanation that holds all. Predicted labels lead, the most probable first."""

    def label_order(label: Explanation) -> tuple[bool, float]:
        present = label.score if label.prediction else 1 - label.score
        return not label.prediction, -present

    if len(outputs) == 1:
        return outputs[0]
    if outputs[0].is_label:
        outputs = sorted(outputs, key=label_order)
    return replace(outputs[0], outputs=tuple(outputs))
