"""From rows of the source to the parts that boosting learns from, here or on a worker."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.trees.boosting.parts import Part
from classwise.compare.all_rows.stages import Stage
from classwise.compare.trials.problem import EncodedRows, Problem
from classwise.dataset.source_rows import Exclusion, LabelledRows, RowParser
from classwise.features.encode import Encoder, Encoding, fit_encoder
from classwise.features.extract import Extractor
from classwise.features.table import Table
from classwise.io.raw import RawTable

Batch = tuple[int, RawTable]  # Rows of the source, after the position of the first.

_MIN_ENCODER_SHARE = 0.25  # Of the sample's rows.
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class PartMaker:
    """Encodes the rows that one fit may learn from. It can be sent to a worker."""

    parser: RowParser
    extractor: Extractor
    encoder: Encoder
    exclusion: Exclusion
    output: int

    def __call__(self, batches: Iterable[Batch]) -> Part:
        parts = [Part(np.empty((0, self.encoder.n_features), np.float32), np.empty(0, np.int32))]
        for start, raw in batches:
            if rows := self.parser.parse(raw, start, self.exclusion):
                table = self.extractor.extract(rows.frame)
                part = Part(self.encoder.transform(table), rows.y[:, self.output], rows.weight)
                parts.append(_without(part, list(table.unreadable)))
        if len(parts) <= 2:
            return parts[-1]
        X, y, weight, _ = zip(*parts[1:], strict=True)
        return Part(np.concatenate(X), np.concatenate(y), _join(weight))


def _without(part: Part, rows: list[int]) -> Part:
    if not rows:
        return part
    weight = None if part.weight is None else np.delete(part.weight, rows)
    return Part(np.delete(part.X, rows, 0), np.delete(part.y, rows), weight)


def _join(weights: Iterable[Any]) -> np.ndarray | None:
    first, *others = weights
    return None if first is None else np.concatenate([first, *others])


class FittedEncoder(NamedTuple):
    """An encoder, and the rows that it learned from, if it learned anything from their labels.

    Those `rows` are cross-fitted, and take the place of the source's at `positions`. So no row's
    features hold its own label, and no scored row's label is in any. The bins come from `binned`.
    """

    encoder: Encoder
    binned: Any
    rows: EncodedRows | None
    positions: np.ndarray


def fit_stage_encoder(
    encoding: Encoding,
    problem: Problem,
    stage: Stage,
    source_rows: np.ndarray,
    others: Iterator[tuple[Table, LabelledRows]],
) -> FittedEncoder:
    """Fit an encoder to the stage's rows of the sample, whose positions are in `source_rows`.

    Where nearly all of the sample is scored, the labels must come from `others`: a second sample,
    which is read only if the encoder turns out to use them.
    """
    encoding = replace(encoding, monotone=tuple(problem.monotone))

    def fit(table: Table, y: np.ndarray, weight: Any, groups: Any = None) -> tuple[Encoder, Any]:
        return fit_encoder(encoding, table, y, problem.n_classes, weight, problem.seed, groups)

    if len(train := stage.train) >= _MIN_ENCODER_SHARE * len(problem.y):
        table, y, positions = problem.table.take(train), problem.y[train], source_rows[train]
        weight, groups = (a if a is None else a[train] for a in (problem.weight, problem.groups))
    else:
        encoder, X = fit(problem.table, problem.y, problem.weight)
        shuffled = np.random.default_rng(problem.seed).permutation(problem.y)
        if np.array_equal(X, fit(problem.table, shuffled, problem.weight)[1], equal_nan=True):
            return FittedEncoder(encoder, X, None, np.empty(0, np.int64))
        del X
        table, y, weight, positions = _joined(others)
        groups = None
    encoder, X = fit(table, y, weight, groups)
    return FittedEncoder(encoder, encoder.transform(table), EncodedRows(X, y, weight), positions)


def _joined(batches: Iterable[tuple[Table, LabelledRows]]) -> tuple[Table, Any, Any, Any]:
    tables, y, weight, positions = zip(*((t, *rows[1:]) for t, rows in batches), strict=True)
    return Table.concat(tables), np.concatenate(y), _join(weight), np.concatenate(positions)


def second_sample(
    batches: Iterable[Batch], parser: RowParser, extractor: Extractor, stage: Stage, share: float
) -> Iterator[tuple[Table, LabelledRows]]:
    """Yield about `share` of the rows that the stage allows, from all over the source."""
    for start, raw in batches:
        among = (start + np.arange(raw.frame.height)) * _GOLDEN % 1 < share
        if rows := parser.parse(raw, start, stage.exclusion, among):
            yield extractor.extract(rows.frame), rows
