"""Model-agnostic SHAP values by permutation sampling (Štrumbelj and Kononenko, 2014).

A background row, the reference, is turned into the explained row one column at a time, in a random
order. A column's effect is the mean change of the probability at its step. Each order is also run
in reverse (antithetic sampling), which is exact for pairwise interactions. Every row gets the same
references and orders, so its effects do not depend on its batch.

Moving one of two dates to a reference's time makes the days between them extreme, and gives the two
large effects that cancel. So such dates share their total effect, in proportion to size.
"""

import numpy as np

from classwise.explain.cost import predict_seconds
from classwise.explain.perturbation import evaluate_coalitions
from classwise.features.table import Table
from classwise.model.background import N_ROWS
from classwise.model.ensemble import Member, Pipeline
from classwise.runtime.outputs import first_columns

_MIN_REFERENCES = 2


def seconds_per_reference(pipeline: Pipeline, n_columns: int) -> float:
    """Return the estimated cost of one order and its reverse, for one row."""
    return 2 * n_columns * (predict_seconds(pipeline) + 1e-8 * n_columns)


class PermutationShap:
    """SHAP values of any pipeline, from as many references as fit in `seconds` per row.

    `expected` and `effects` are as in `ExactShap`. Each `seed` takes other references and orders.
    """

    def __init__(
        self,
        member: Member,
        pipeline: Pipeline,
        background: Table,
        n_classes: tuple[int, ...],
        seconds: float,
        seed: int,
    ) -> None:
        self.member, self.pipeline, self._background = member, pipeline, background
        self._offsets = first_columns(n_classes)
        n_columns = len(background.layout.names)
        affordable = seconds / seconds_per_reference(pipeline, n_columns)
        # Runs of 2, 4, 8, … background rows are stratified samples.
        count = 2 ** int(np.log2(np.clip(affordable, _MIN_REFERENCES, N_ROWS)))
        references = (seed * count + np.arange(count)) % N_ROWS
        ranks = np.random.default_rng(seed).random((count, n_columns)).argsort(axis=1)
        self._ranks = np.vstack([ranks, n_columns - 1 - ranks])  # Each column's step in each order.
        self._references = np.tile(references, 2)
        self._reference_proba = np.tile(self._predict(background.take(references)), (2, 1))
        self.expected = self._reference_proba.mean(axis=0)

    def effects(self, table: Table, multipliers: np.ndarray) -> np.ndarray:
        n_orders, n_columns = self._ranks.shape
        # The explained value of each output, before the first step and after each.
        values = np.empty((table.n_rows, n_orders, n_columns + 1, len(self._offsets)))
        values[:, :, 0] = self._sum_by_output(multipliers[:, None] * self._reference_proba)
        values[:, :, -1] = self._sum_by_output(multipliers * self._predict(table))[:, None]
        if n_inner := n_columns - 1:
            values[:, :, 1:-1] = evaluate_coalitions(
                lambda mixed, rows: self._sum_by_output(multipliers[rows] * self._predict(mixed)),
                table,
                self._background,
                np.repeat(self._references, n_inner),
                lambda steps: self._ranks[steps // n_inner] <= (steps % n_inner)[:, None],
            ).reshape(table.n_rows, n_orders, n_inner, -1)
        by_column = np.diff(values, axis=2)[:, np.arange(n_orders)[:, None], self._ranks]
        effects = by_column.mean(axis=1).transpose(0, 2, 1)
        if len(dates := table.layout.relative_dates) > 1:
            sizes = np.abs(effects[..., dates]) + 1e-300
            total = effects[..., dates].sum(axis=-1, keepdims=True)
            effects[..., dates] = total * (sizes / sizes.sum(axis=-1, keepdims=True))
        return effects

    def _predict(self, table: Table) -> np.ndarray:
        X = self.pipeline.encoder.transform(table)
        return self.member.calibrate(self.pipeline.predict_encoded(X))

    def _sum_by_output(self, weighted: np.ndarray) -> np.ndarray:
        return np.add.reduceat(weighted, self._offsets, axis=-1)
