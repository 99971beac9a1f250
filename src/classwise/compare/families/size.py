"""The sizes of a problem, from which candidates' settings and costs are worked out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from classwise.compare.trials.problem import View
from classwise.features.encode import Encoding
from classwise.features.table import Table

QUICK = 0.015  # The share of the budget for a family's first candidate.
_LEAST_ROWS = 1_000


@dataclass(frozen=True)
class ProblemSize:
    """One fold's training rows, and the seconds of one core that all candidates have for it.

    `budget` comes from `WorkBudget.seconds_per_fold`, and never from the machine, so that
    every machine tries the same candidates in the same order.
    """

    rows: int
    scored_rows: int
    n_classes: tuple[int, ...]
    numbers: int
    levels: tuple[int, ...]
    texts: int
    terms: float  # The mean number of n-grams in a row.
    dense_blocks: tuple[int, ...]  # The widths of images and embeddings.
    budget: float = 0.0
    flags: int = 0  # The numbers that are only ever 0 or 1, and so get no curve.
    plain: bool = False  # Whether models must stay readable, with no derived features.
    private: bool = False  # Whether a model may keep nothing that one row alone taught it.
    reach: float | None = None  # Rounds times rate at which quick boosting did best, once known.

    @classmethod
    def of(cls, table: Table, n_classes: tuple[int, ...], n_folds: int) -> "ProblemSize":
        sparse = [block for block in table.blocks if not isinstance(block, np.ndarray)]
        some = table.numbers[:: 1 + table.n_rows // _LEAST_ROWS]
        return cls(
            rows=table.n_rows - table.n_rows // n_folds,
            scored_rows=table.n_rows // n_folds,
            n_classes=n_classes,
            numbers=table.numbers.shape[1],
            levels=table.layout.shape.n_levels,
            texts=len(sparse),
            terms=sum(block.nnz for block in sparse) / table.n_rows,
            dense_blocks=tuple(b.shape[1] for b in table.blocks if isinstance(b, np.ndarray)),
            flags=int(((some == 0) | (some == 1)).all(axis=0).sum()),
        )

    @property
    def outputs(self) -> int:
        return len(self.n_classes)

    @property
    def scores(self) -> int:
        """How many numbers a model must learn for a row: one for two classes, else one a class."""
        return sum(k if k > 2 else 1 for k in self.n_classes)

    @property
    def is_document(self) -> bool:
        """Whether text or images are most of the data, rather than a column of a table."""
        return bool(self.dense_blocks) or (self.texts > 0 and self.numbers + len(self.levels) < 4)

    def encoding(self, *form: Any, **options: Any) -> Encoding:
        """Return a dense encoding, in which each text or image gives some components."""
        components = (128 if self.is_document else 12) if self.texts or self.dense_blocks else None
        return Encoding(*form, **{"reduce": components, **options})

    def width(self, encoding: Encoding) -> float:
        """Return about how many values, zeros of sparse rows aside, a row has once encoded."""
        statistics = min(self.scores, 8) + 1
        most = {"onehot": encoding.max_onehot, "target": 2}.get(encoding.categories, 0)
        if most:
            categories = sum(k if k <= most else statistics for k in self.levels)
        else:
            categories = len(self.levels)
        numbers = self.numbers * (encoding.n_bins + 1 if encoding.numbers == "piecewise" else 1)
        crossed = encoding.crosses + self.numbers * encoding.repeated_numbers
        derived = encoding.arithmetic + encoding.rotation + crossed * statistics
        if encoding.reduce is None:
            blocks = self.terms + sum(self.dense_blocks)
        else:
            blocks = encoding.reduce * (self.texts + len(self.dense_blocks))
        return max(1.0, categories + numbers + derived + blocks)

    def affordable(
        self, encoding: Encoding, share: float, row_seconds: float
    ) -> tuple[View, float]:
        """Return the view with as many rows as a `share` of the budget buys, and their seconds."""
        least = max(_LEAST_ROWS, 20 * max(self.n_classes))
        rows = max(least, int(share * self.budget / row_seconds))
        if rows >= 0.8 * self.rows:
            return View(encoding), self.rows * row_seconds
        return View(encoding, int(float(f"{rows:.2g}"))), rows * row_seconds
