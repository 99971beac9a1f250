"""The effects of the user's columns on one pipeline's calibrated probabilities.

Both methods have `start`, the probabilities that effects are measured from, and `effects`, which
gives (n_rows, n_outputs, n_columns). An output's effects add up to `slopes` times the change of its
probabilities.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from classwise.explain.cost import predict_seconds
from classwise.explain.perturbation import mixed
from classwise.explain.shap.columns import Sharing
from classwise.explain.shap.linear import Scorer, scorer_of
from classwise.explain.shap.link import through_calibration
from classwise.features.table import Table
from classwise.model.background import N_ROWS
from classwise.model.ensemble import Head, Member, Pipeline, PriorPredictor
from classwise.runtime.outputs import first_columns

FEWEST_DONORS = 2


class Exact:
    """Linear models, naive Bayes and trees. `seconds` is about the work for one row."""

    def __init__(
        self,
        member: Member,
        pipeline: Pipeline,
        scorers: list[tuple[Head, Scorer]],
        sharing: Sharing,
        background: Table,
        n_classes: tuple[int, ...],
    ) -> None:
        self.member, self.pipeline = member, pipeline
        self._scorers, self._sharing, self._n_classes = scorers, sharing, n_classes
        self._raw = pipeline.predict_encoded(pipeline.encoder.transform(background.take(slice(1))))
        for head, scorer in scorers:
            self._raw[0, head.columns] = scorer.start()
        self.start = member.calibrate(self._raw)[0]
        self._outputs = np.repeat(np.arange(len(n_classes)), n_classes)
        self.seconds = sharing.seconds + sum(
            scorer.seconds * len(set(self._outputs[head.columns])) for head, scorer in scorers
        )

    def feature_effects(self, X: Any, slopes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each output that varies, with the effects of the encoded features."""
        end = self.pipeline.predict_encoded(X)
        slopes = through_calibration(slopes, self.member.calibration, self._raw, end)
        for head, scorer in self._scorers:
            outputs = self._outputs[head.columns]
            for output in np.unique(outputs).tolist():
                yield output, scorer.effects(X, slopes[:, head.columns] * (outputs == output))

    def effects(self, table: Table, slopes: np.ndarray) -> np.ndarray:
        X = self.pipeline.encoder.transform(table)
        shares = self._sharing.shares(table, X)
        found = np.zeros((table.n_rows, len(self._n_classes), len(table.layout.names)))
        for output, effects in self.feature_effects(X, slopes):
            found[:, output] = self._sharing.to_columns(effects, shares)
        return found


def exact_method(
    member: Member, pipeline: Pipeline, background: Table, n_classes: tuple[int, ...]
) -> Exact | None:
    """Return the exact method for a pipeline, if it has one.

    Indicators of crossed categories have none: no rule says which category one belongs to.
    """
    X, scorers = pipeline.encoder.transform(background), []
    for head in pipeline.heads:
        if scorer := scorer_of(head.predictor, X):
            scorers.append((head, scorer))
        elif not isinstance(head.predictor, PriorPredictor):
            return None
    sharing = Sharing(pipeline.encoder, background)
    if sharing.is_joint.any() and not isinstance(X, np.ndarray):
        return None
    return Exact(member, pipeline, scorers, sharing, background, n_classes)


def donor_seconds(pipeline: Pipeline, n_columns: int) -> float:
    """Return about what sampling costs for one row and one background row."""
    return 2 * n_columns * (predict_seconds(pipeline) + 1e-8 * n_columns)


class Sampled:
    """Any model: each donor, a background row, becomes the row one column at a time.

    It does so in a seeded order and in its reverse, which is exact for a pair of columns that
    interact. Every row gets the same donors and orders, so no row's effects depend on its batch.
    """

    def __init__(
        self,
        member: Member,
        pipeline: Pipeline,
        background: Table,
        n_classes: tuple[int, ...],
        seconds: float,
        turn: int,
    ) -> None:
        self.member, self.pipeline, self._background = member, pipeline, background
        self._firsts, width = first_columns(n_classes), len(background.layout.names)
        count = 2 ** int(
            np.log2(np.clip(seconds / donor_seconds(pipeline, width), FEWEST_DONORS, N_ROWS))
        )
        donors = (turn * count + np.arange(count)) % N_ROWS
        ranks = np.random.default_rng(turn).random((count, width)).argsort(axis=1)
        self._donors, self._ranks = np.tile(donors, 2), np.vstack([ranks, width - 1 - ranks])
        self._starts = np.tile(self._predict(background.take(donors)), (2, 1))
        self.start = self._starts.mean(axis=0)

    def _predict(self, table: Table) -> np.ndarray:
        X = self.pipeline.encoder.transform(table)
        return self.member.calibrate(self.pipeline.predict_encoded(X))

    def _by_output(self, weighted: np.ndarray) -> np.ndarray:
        return np.add.reduceat(weighted, self._firsts, axis=-1)

    def effects(self, table: Table, slopes: np.ndarray) -> np.ndarray:
        n_paths, width = self._ranks.shape
        along = np.empty((table.n_rows, n_paths, width + 1, len(self._firsts)))
        along[:, :, 0] = self._by_output(slopes[:, None] * self._starts)
        along[:, :, -1] = self._by_output(slopes * self._predict(table))[:, None]
        if steps := width - 1:
            along[:, :, 1:-1] = mixed(
                lambda mixes, rows: self._by_output(slopes[rows] * self._predict(mixes)),
                table,
                self._background,
                np.repeat(self._donors, steps),
                lambda mixes: self._ranks[mixes // steps] <= (mixes % steps)[:, None],
            ).reshape(table.n_rows, n_paths, steps, -1)
        gains = np.diff(along, axis=2)[:, np.arange(n_paths)[:, None], self._ranks]
        return gains.mean(axis=1).transpose(0, 2, 1)
