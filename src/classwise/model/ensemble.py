"""From a table to probabilities. A single model is an ensemble of one member with one pipeline.

Ensemble = weighted Members, calibrated
Member   = the mean of Pipelines (a refit on all rows, fold models, or both), each calibrated
Pipeline = an Encoder and Heads
Head     = a family's predictor, and the columns of `proba` that it fills
"""

from functools import cached_property
from typing import Any

import numpy as np

from classwise.features.encode import Encoder
from classwise.features.table import Table
from classwise.model.calibration import Calibration
from classwise.runtime.pool import parallel_map
from classwise.runtime.records import record, require, require_array, require_indices

_BLOCK_ROWS = 20_000  # Bounds the memory of the encoded matrices.
_MIN_PARALLEL_ROWS = 200  # For fewer, threads cost more than they save.


@record("shares")
class PriorPredictor:
    """The baseline, which predicts the class priors, `shares`, for every row."""

    shares: np.ndarray

    @property
    def n_classes(self) -> int:
        return len(self.shares)

    def predict_proba(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        return np.tile(self.shares, (X.shape[0], 1))

    def check(self) -> None:
        require_array(self.shares, "shares", np.float64, (None,))


@record("head")
class Head:
    """A predictor of one or several outputs. It has no column for a class that it never saw."""

    predictor: Any
    columns: np.ndarray

    def check(self) -> None:
        require_array(self.columns, "columns", np.int64, (int(np.sum(self.predictor.n_classes)),))


@record("pipeline")
class Pipeline:
    """Everything that was learned from one set of training rows."""

    encoder: Encoder
    heads: tuple[Head, ...]
    width: int

    def predict_encoded(self, X: Any) -> np.ndarray:
        """Return the uncalibrated probabilities of rows that `encoder` has transformed."""
        if len(self.heads[0].columns) == self.width:
            return self.heads[0].predictor.predict_proba(X)
        proba = np.zeros((X.shape[0], self.width))
        for head in self.heads:
            proba[:, head.columns] = head.predictor.predict_proba(X)
        return proba

    def head_of(self, columns: range) -> Head:
        """Return the head that predicts the output with these probability columns."""
        return next(head for head in self.heads if np.isin(head.columns, columns).any())

    def check(self) -> None:
        require(isinstance(self.encoder, Encoder) and self.heads, "an encoder and a head")
        for head in self.heads:
            require_indices(head.columns, "columns", self.width)
            n_features = getattr(head.predictor, "n_features", self.encoder.n_features)
            require(n_features == self.encoder.n_features, "a predictor that fits its encoder")


@record("member")
class Member:
    """One candidate, as it is saved. `name` describes its hyperparameters."""

    name: str
    family: str
    pipelines: tuple[Pipeline, ...]
    calibration: Calibration | None = None

    def calibrate(self, proba: np.ndarray) -> np.ndarray:
        """Return one pipeline's probabilities, calibrated."""
        return proba if self.calibration is None else self.calibration.apply(proba)

    def check(self) -> None:
        require(self.pipelines, "a pipeline")
        if self.calibration is not None:
            require(len(self.calibration.shares) == self.pipelines[0].width, "matching classes")


@record("ensemble")
class Ensemble:
    """A weighted mean of members."""

    members: tuple[Member, ...]
    weights: np.ndarray
    calibration: Calibration | None = None

    @property
    def width(self) -> int:
        """The number of probabilities per row."""
        return self.first_pipeline.width

    @property
    def first_pipeline(self) -> Pipeline:
        """The pipeline that represents an ensemble of one member."""
        return self.members[0].pipelines[0]

    def parts(self) -> list[tuple[float, Member, Pipeline]]:
        """Return every pipeline, with its member and its weight in the mean."""
        return [
            (weight / len(member.pipelines), member, pipeline)
            for member, weight in zip(self.members, self.weights, strict=True)
            for pipeline in member.pipelines
        ]

    def predict_proba(self, table: Table) -> np.ndarray:
        """Return float64 (n_rows, width), the outputs side by side."""
        if 0 < table.n_rows <= _BLOCK_ROWS:
            return self._predict_block(table)
        proba = np.empty((table.n_rows, self.width))
        for start in range(0, table.n_rows, _BLOCK_ROWS):
            rows = np.arange(start, min(start + _BLOCK_ROWS, table.n_rows))
            proba[rows] = self._predict_block(table.take(rows))
        return proba

    @cached_property
    def _by_encoder(self) -> list[list[tuple[float, Member, Pipeline]]]:
        """The `parts`, grouped so that each encoder runs once."""
        groups: dict[Encoder, list[tuple[float, Member, Pipeline]]] = {}
        for weight, member, pipeline in self.parts():
            groups.setdefault(pipeline.encoder, []).append((float(weight), member, pipeline))
        return list(groups.values())

    def _predict_block(self, table: Table) -> np.ndarray:
        def weighted_sum(parts: list[tuple[float, Member, Pipeline]]) -> Any:
            X = parts[0][2].encoder.transform(table)
            terms = (w * member.calibrate(pipe.predict_encoded(X)) for w, member, pipe in parts)
            return sum(terms, next(terms))

        if table.n_rows == 1:
            proba = sum(map(weighted_sum, self._by_encoder), np.zeros((1, self.width)))
        else:
            n_jobs = 1 if table.n_rows < _MIN_PARALLEL_ROWS else None
            sums = parallel_map(weighted_sum, self._by_encoder, n_jobs)
            proba = sum(sums, np.zeros((table.n_rows, self.width)))
        return proba if self.calibration is None else self.calibration.apply(proba)

    def check(self) -> None:
        require_array(self.weights, "weights", np.float64, (len(self.members),))
        require(self.weights.min() > 0 and abs(self.weights.sum() - 1) < 1e-9, "weights of sum 1")
        widths = {pipeline.width for _, _, pipeline in self.parts()}
        require(widths == {self.width}, "members with the same classes")
        if self.calibration is not None:
            require(len(self.calibration.shares) == self.width, "matching classes")
