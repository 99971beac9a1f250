"""Rows, labels and weights that the workers hold in blocks, matched by position."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from classwise.classifiers.trees.boosting.parts.cluster import HeldPart
from classwise.dask.boosting import is_dask
from classwise.runtime.actors import Actors
from classwise.runtime.interrupts import uninterrupted

_NAMES = "X", "y", "sample_weight"


def _require_rows(data: Any) -> Any:
    if not hasattr(type(data), "ndim"):
        raise ValueError(f"Give a Dask array, frame or series, not a {type(data).__name__}.")
    return data


def by_rows(X: Any) -> Any:
    """Return a Dask frame, or a Dask array whose blocks hold whole rows."""
    _require_rows(X)
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and columns, and it has {X.ndim}.")
    return X if hasattr(X, "columns") else X.rechunk({1: -1})


def take(block: Any, rows: Any) -> Any:
    """Return the rows at these positions."""
    if hasattr(block, "iloc"):
        return block.iloc[rows]
    return block.tocsr()[rows] if hasattr(block, "tocsr") else block[rows]


class Tasks:
    """Runs tasks on the cluster. Their results are kept until `cleanup` is closed."""

    def __init__(self, client: Any, cleanup: ExitStack) -> None:
        self.client, self._cleanup = client, cleanup

    def hold(self, collections: Sequence[Any]) -> list[list[Any]]:
        """Compute the collections together, and return the futures of each one's blocks."""
        blocks = [self._blocks(collection) for collection in collections]
        with uninterrupted():
            futures = self.client.compute([block for own in blocks for block in own])
            taken = iter(self._kept(futures))
        return [[next(taken) for _ in own] for own in blocks]

    def run(self, calls: Sequence[Sequence[Any]]) -> list[Any]:
        """Return the result of each call, which is a function and the futures that it takes."""
        with uninterrupted():
            futures = self._kept([self.client.submit(*call, pure=False) for call in calls])
        results = dict(Actors(self.client).results(dict(enumerate(futures))))
        return [results[index] for index in range(len(calls))]

    def _blocks(self, data: Any) -> list[Any]:
        if not is_dask(data):  # Only validation rows, which are few.
            from dask import delayed

            return [delayed(data if hasattr(data, "shape") else np.asarray(data), traverse=False)]
        blocks = data.to_delayed()
        return blocks if isinstance(blocks, list) else blocks.ravel().tolist()

    def _kept(self, futures: list[Any]) -> list[Any]:
        # Released and not cancelled, since the caller or another fit may hold the same blocks.
        for future in futures:
            self._cleanup.callback(future.release)
        return futures


class HeldRows:
    """X in blocks on the workers. Labels and weights may be in other blocks, or in memory."""

    def __init__(self, tasks: Tasks, X: Any, y: Any, weight: Any) -> None:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        for name, column in zip(_NAMES[1:], (y, weight), strict=True):
            if is_dask(column) and _require_rows(column).ndim != 1 and column.shape[1:] != (1,):
                raise ValueError(f"{name} must be one column, with a value for each row.")
        given = [by_rows(X) if is_dask(X) else X, y, weight]
        spread = [0, *(i for i in (1, 2) if is_dask(given[i]))]
        self._blocks = dict(zip(spread, tasks.hold([given[i] for i in spread]), strict=True))
        self._local: list[Any] = [
            None if i in spread or x is None else np.asarray(x) for i, x in enumerate(given)
        ]
        lengths = iter(tasks.run([(_length, b) for own in self._blocks.values() for b in own]))
        self._starts = {
            i: np.cumsum([0, *(next(lengths) for _ in own)]) for i, own in self._blocks.items()
        }
        self.blocks, self.starts = self._blocks[0], self._starts[0]
        self.n_rows = int(self.starts[-1])
        if self._local[2] is not None and self._local[2].ndim == 0:
            self._local[2] = np.broadcast_to(self._local[2], self.n_rows)
        for i, name in enumerate(_NAMES):
            if given[i] is not None:
                n_rows = self._starts[i][-1] if i in spread else len(np.atleast_1d(self._local[i]))
                if n_rows != self.n_rows:
                    raise ValueError(f"X has {self.n_rows:,} rows, and {name} has {n_rows:,}.")

    def parts(self, function: Callable[..., Any]) -> list[HeldPart]:
        """Return a call of `function(first row, X, y, weight)` for each block that has rows."""
        parts = []
        for index in np.flatnonzero(np.diff(self.starts)):
            start, stop = self.starts[index : index + 2].tolist()
            futures, sources = [self.blocks[index]], list[Any]()
            for i in (1, 2):
                if i in self._blocks:
                    starts = self._starts[i]
                    first, end = starts.searchsorted(start, "right") - 1, starts.searchsorted(stop)
                    futures += self._blocks[i][first:end]
                    edges = starts[first:end].tolist()
                    sources.append([slice(max(start - edge, 0), stop - edge) for edge in edges])
                else:
                    local = self._local[i]
                    sources.append(None if local is None else local[start:stop])
            parts.append(
                HeldPart(partial(_assemble, function, start, sources), futures, stop - start)
            )
        return parts


def _length(block: Any) -> int:
    return block.shape[0]


def _assemble(
    function: Callable[..., Any], start: int, sources: list[Any], X: Any, *blocks: Any
) -> Any:
    """Each source is the column itself, None, or the slices to take from the next few blocks."""
    columns, remaining = [], iter(blocks)
    for source in sources:
        if isinstance(source, list):
            pieces = [take(next(remaining), rows) for rows in source]
            _check_order(X, pieces[0])
            source = np.concatenate([np.asarray(p).reshape(-1) for p in pieces if len(p)])
        columns.append(source)
    return function(start, X, *columns)


def _check_order(X: Any, column: Any) -> None:
    """Dask may shuffle a frame's columns apart, and so leave each in another order."""
    if hasattr(X, "iloc") and hasattr(column, "iloc") and not X.index.equals(column.index):
        own, other = X.index, column.index
        if len(own) == len(other) and own.isin(other).all() and other.isin(own).all():
            raise ValueError(
                "X and y, or the weights, hold the same rows in different orders. Call `persist` "
                "on the frame before taking them from it."
            )
