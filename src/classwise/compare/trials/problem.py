"""The data of one comparison, and the encoded matrices that its candidates share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from classwise.compare.trials.scorecard_request import ScorecardRequest
from classwise.compare.validation.folds import Validation, stratified_sample
from classwise.compare.validation.truth import GroundTruth
from classwise.features.encode import Encoder, Encoding, fit_encoder
from classwise.features.table import Table

_MAX_CACHE_BYTES = 200 * 2**20


@dataclass(frozen=True)
class View:
    """A candidate's preprocessing: an encoding of at most `max_rows`, `without` some columns.

    An `encoder` that was fitted to other rows serves every fold as it is.
    """

    encoding: Encoding
    max_rows: int | None = None
    without: tuple[int, ...] = ()
    encoder: Encoder | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """Encoded rows, with their classes and weights."""

    X: Any
    y: np.ndarray
    weight: np.ndarray | None

    def of_output(self, output: int) -> "EncodedRows":
        return replace(self, y=np.ascontiguousarray(self.y[:, output]))

    def fit(self, estimator: Any, **fit_params: Any) -> Any:
        """Fit `estimator` to these rows, and return it."""
        if self.weight is not None:
            fit_params["sample_weight"] = self.weight
        return estimator.fit(self.X, self.y, **fit_params)

    @property
    def n_bytes(self) -> int:
        return int(self.X.nbytes if isinstance(self.X, np.ndarray) else 2 * self.X.data.nbytes)


@dataclass(frozen=True, eq=False)
class EncodedFold:
    """A fold after one view's preprocessing. A refit on all rows has no `test`."""

    encoder: Encoder
    train: EncodedRows
    test: EncodedRows | None


class _FoldCache:
    """An LRU cache of encoded folds. `functools.lru_cache` cannot be bounded in bytes."""

    def __init__(self) -> None:
        self._items: dict[Any, EncodedFold] = {}
        self._lock = threading.Lock()
        self.max_bytes = _MAX_CACHE_BYTES

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Pickle as an empty cache, so that only the table is sent to a cluster."""
        return _FoldCache, ()

    def get(self, key: Any, encode: Callable[[], EncodedFold]) -> EncodedFold:
        """Return the cached fold, or else `encode()`, which runs outside the lock."""
        encoded = self._items.get(key) or encode()
        with self._lock:
            self._items.pop(key, None)
            self._items[key] = encoded
            while sum(item.train.n_bytes for item in self._items.values()) > self.max_bytes:
                del self._items[next(iter(self._items))]
        return encoded

    def clear(self) -> None:
        with self._lock:
            self._items.clear()


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that a trial needs, beside its candidate.

    `weight` has a mean of 1, so that penalties mean the same with it as without. `monotone` gives
    the direction of the second class's probability in each constrained column.
    """

    table: Table
    y: np.ndarray
    n_classes: tuple[int, ...]
    weight: np.ndarray | None
    groups: np.ndarray | None
    validation: Validation
    seed: int
    monotone: dict[str, int] = field(default_factory=dict)
    scorecard: ScorecardRequest = field(default_factory=ScorecardRequest)
    cache: _FoldCache = field(default_factory=_FoldCache, init=False)

    @cached_property
    def truth(self) -> GroundTruth:
        """What out-of-fold predictions are scored against."""
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        # Half a row for each class keeps a class of no weight from being impossible.
        outputs = zip(self.y.T, self.n_classes, strict=True)
        counts = [np.maximum(np.bincount(y, weight, k), 0.5) for y, k in outputs]
        shares = np.concatenate([count / count.sum() for count in counts])
        rows = self.validation.rows
        weight = weight[rows] / weight[rows].mean()
        parts = self.validation.parts
        in_time = self.validation.kind == "time" and self.validation.periods is not None
        return GroundTruth(self.y[rows], self.n_classes, shares, weight, parts, in_time)

    @cached_property
    def scored_groups(self) -> np.ndarray | None:
        """The group of each scored row."""
        return _take_optional(self.groups, self.validation.rows)

    def encoded(self, view: View, fold: int | None) -> EncodedFold:
        """Return a fold's matrices, or for None the matrix of all rows."""
        return self.cache.get((view, fold), lambda: self._encode(view, fold))

    def _encode(self, view: View, fold: int | None) -> EncodedFold:
        train = np.arange(len(self.y)) if fold is None else self.validation.folds[fold].train
        seed = self.seed + (fold or 0)
        train = stratified_sample(self.y, train, view.max_rows or len(train), seed)
        y, weight = self.y[train], _take_optional(self.weight, train)
        table = self._take(train, view.without)
        if view.encoder is None:
            encoding = replace(view.encoding, monotone=tuple(self.monotone))
            groups = _take_optional(self.groups, train)
            encoder, X = fit_encoder(encoding, table, y, self.n_classes, weight, seed, groups)
        else:
            encoder, X = view.encoder, view.encoder.transform(table)
        scored = None
        if fold is not None:
            test = self.validation.folds[fold].test
            X_test = encoder.transform(self._take(test, view.without))
            scored = EncodedRows(X_test, self.y[test], _take_optional(self.weight, test))
        return EncodedFold(encoder, EncodedRows(X, y, weight), scored)

    def _take(self, rows: np.ndarray, without: tuple[int, ...]) -> Table:
        if not without:
            return self.table.take(rows)
        sources = np.repeat(rows[:, None], len(self.table.layout.names), axis=1)
        sources[:, without] = 0  # A column that is the same in every row tells nothing.
        return self.table.mix(sources)


def _take_optional(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]
