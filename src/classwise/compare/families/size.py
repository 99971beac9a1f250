"""The dimensions of a problem, from which candidates' hyperparameters and costs are derived."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from classwise.compare.trials.problem import View
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding
from classwise.features.table import Table

QUICK_SHARE = 0.015  # The share of the budget for a family's first candidate.
_MIN_ROWS = 1_000
_MIN_WIDE, _MIN_SCREENED = 100, 200


@dataclass(frozen=True)
class ProblemSize:
    """The dimensions of one fold, and the work that all candidates together may spend on it.

    Attributes
    ----------
    rows, scored_rows
        The number of training rows, and of validation rows.
    n_classes
        The number of classes of each output.
    numbers, levels, texts
        The number of numeric columns, of each categorical column's levels, and of text columns.
    terms
        The mean number of n-grams in a row.
    dense_blocks
        The width of each image or embedding column.
    core_seconds
        The budget for one fold. It comes from `WorkBudget.seconds_per_fold` and never from the
        machine, so that every machine tries the same candidates in the same order.
    binary_numbers
        The number of numeric columns that hold only 0 and 1, and so are not encoded piecewise.
    wide_numbers
        The number of numeric columns if they outnumber the rows, and otherwise 0. `numbers` is then
        how many of them screening keeps.
    interpretable
        Whether the readable families must stay readable: small, and with no derived features.
    has_priority
        Whether a readable family is asked for, alone or by `--prefer simple`, and so may take the
        whole budget.
    shareable
        Whether a model may keep nothing that it learned from a single row.
    effective_rounds
        Rounds times learning rate at which quick boosting did best, once that is known. It is
        large for data with much to learn, and small for noisy data.
    """

    rows: int
    scored_rows: int
    n_classes: tuple[int, ...]
    numbers: int
    levels: tuple[int, ...]
    texts: int
    terms: float
    dense_blocks: tuple[int, ...]
    core_seconds: float = 0.0
    binary_numbers: int = 0
    wide_numbers: int = 0
    interpretable: bool = False
    has_priority: bool = False
    shareable: bool = False
    effective_rounds: float | None = None

    @classmethod
    def of(cls, table: Table, n_classes: tuple[int, ...], n_folds: int) -> "ProblemSize":
        sparse = [block for block in table.blocks if not isinstance(block, np.ndarray)]
        sample = table.numbers[:: 1 + table.n_rows // _MIN_ROWS]
        n_numbers = table.numbers.shape[1]
        kept = min(n_numbers, screened_width(table))
        n_binary = int(((sample == 0) | (sample == 1)).all(axis=0).sum())
        return cls(
            rows=table.n_rows - table.n_rows // n_folds,
            scored_rows=table.n_rows // n_folds,
            n_classes=n_classes,
            numbers=kept,
            levels=table.layout.shape.n_levels,
            texts=len(sparse),
            terms=sum(block.nnz for block in sparse) / table.n_rows,
            dense_blocks=tuple(b.shape[1] for b in table.blocks if isinstance(b, np.ndarray)),
            binary_numbers=n_binary * kept // max(1, n_numbers),
            wide_numbers=n_numbers if n_numbers > max(table.n_rows, _MIN_WIDE) else 0,
        )

    @property
    def outputs(self) -> int:
        return len(self.n_classes)

    @property
    def scores(self) -> int:
        """How many scores a model gives a row: one for two classes, and else one per class."""
        return sum(k if k > 2 else 1 for k in self.n_classes)

    @property
    def is_document(self) -> bool:
        """Whether text or images are most of the data, rather than one column of a table."""
        return bool(self.dense_blocks) or (self.texts > 0 and self.numbers + len(self.levels) < 4)

    @property
    def kind(self) -> str:
        """The kind of problem, by which `classwise.families` orders the search."""
        if not self.is_document:
            return "multilabel" if self.outputs > 1 else "table"
        if not self.texts:
            return "dense"
        return "text_and_dense" if self.dense_blocks else "text"

    def encoding(self, *form: Any, **options: Any) -> Encoding:
        """Return a dense encoding, in which each text or image gives its principal components."""
        if self.texts or self.dense_blocks:
            options.setdefault("reduce", 128 if self.is_document else 12)
        return Encoding(*form, **options)

    def width(self, encoding: Encoding) -> float:
        """Return about how many values a row has once encoded, without a sparse row's zeros."""
        target_statistics = min(self.scores, 8) + 1
        max_onehot = {"onehot": encoding.max_onehot, "target": 2}.get(encoding.categories, 0)
        categories = len(self.levels)
        if max_onehot:
            categories = sum(k if k <= max_onehot else target_statistics for k in self.levels)
        numbers = self.numbers * (encoding.n_bins + 1 if encoding.numbers == "piecewise" else 1)
        crosses = encoding.crosses + (self.numbers if encoding.repeated_numbers else 0)
        derived = encoding.arithmetic + encoding.rotation + crosses * target_statistics
        if encoding.reduce is None:
            blocks = self.terms + sum(self.dense_blocks)
        else:
            blocks = encoding.reduce * (self.texts + len(self.dense_blocks))
        return max(1.0, categories + numbers + derived + blocks)

    def affordable(
        self, encoding: Encoding, share: float, row_seconds: float
    ) -> tuple[View, float]:
        """Return a view of as many rows as `share` of the budget pays for, and their seconds."""
        rows = max(
            _MIN_ROWS, 20 * max(self.n_classes), int(share * self.core_seconds / row_seconds)
        )
        if rows >= 0.8 * self.rows:
            return View(encoding), self.rows * row_seconds
        return View(encoding, int(significant(rows, 2))), rows * row_seconds


CandidateSource = Callable[[ProblemSize], Iterator[Candidate]]


def screened_width(table: Table) -> int:
    """Return the most numbers that a dense model learns from: about one for each row."""
    return max(table.n_rows, _MIN_SCREENED)


def significant(value: float, digits: int) -> float:
    """Round to so many significant digits, which keeps the candidates' names short."""
    return float(f"{value:.{digits}g}")
