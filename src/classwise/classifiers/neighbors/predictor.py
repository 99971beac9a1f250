"""A fitted nearest-neighbour classifier: the training rows, their classes, and how they vote."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from classwise.classifiers.arrays import Matrix, read_only
from classwise.classifiers.neighbors.search import NeighborSearch
from classwise.runtime.jit import kernel
from classwise.runtime.outputs import first_columns
from classwise.runtime.records import record, require, require_array, require_indices
from classwise.runtime.scalar import read, write

_TIE_BREAK_FACTOR = 1 + 2e-15


def neighbor_weights(distances: np.ndarray, weights: Any) -> np.ndarray:
    """Return each neighbour's share of its query's vote.

    By distance, the neighbours that coincide with a query share all of it.

    >>> neighbor_weights(np.array([[1.0, 3.0], [0.0, 2.0]]), "distance")
    array([[0.75, 0.25],
           [1.  , 0.  ]])
    """
    if weights == "uniform":
        return np.full(distances.shape, 1 / distances.shape[1])
    if weights == "distance":
        nearest = distances[:, :1]
        votes = np.divide(
            nearest, distances, out=np.ones(distances.shape), where=distances > nearest
        )
    else:
        votes = np.asarray(weights(distances), np.float64)
    if votes.shape != distances.shape or not (np.isfinite(votes) & (votes >= 0)).all():
        raise ValueError("weights must give one finite number of at least 0 for each distance.")
    if not (totals := votes.sum(axis=1, keepdims=True)).all():
        raise ValueError("All neighbors of some sample are getting zero weights.")
    return votes / totals


@record("neighbors")
class NeighborsPredictor:
    """The vote of the k nearest rows (Cover and Hart, 1967). A tie goes to the nearest row's class.

    Copies made with `dataclasses.replace` share the search and its index.

    Attributes
    ----------
    search : NeighborSearch
    y : ndarray of int32, shape (n_samples, n_outputs)
        Class indices.
    output_sizes : tuple of int
        The number of classes of each output. Their probabilities lie side by side.
    n_neighbors : int
    weights : {"uniform", "distance"}
        A function of the distances works too, but cannot go in a model file.
    smoothing : float
        The number of extra neighbours that vote as the whole training set does. Above 0, no class
        that was seen has a probability of 0.
    row_weights : ndarray of float64, shape (n_samples,), or None
        Positive numbers by which each training row's vote is multiplied.

    Examples
    --------
    >>> search = NeighborSearch(np.array([[0.0], [1.0], [5.0], [6.0]]))
    >>> predictor = NeighborsPredictor(search, np.int32([[0], [0], [1], [1]]), (2,), 1, smoothing=1)
    >>> predictor.predict_proba(np.array([[0.2]]))
    array([[0.75, 0.25]])
    """

    search: NeighborSearch
    y: np.ndarray
    output_sizes: tuple[int, ...]
    n_neighbors: int
    weights: Any = "uniform"
    smoothing: float = 0.0
    row_weights: np.ndarray | None = None

    @property
    def n_features(self) -> int:
        return self.search.X.shape[1]

    @property
    def n_classes(self) -> int:
        return sum(self.output_sizes)

    def check(self) -> None:
        """Raise `ValueError` unless every row has a class, and enough rows can vote."""
        require(isinstance(self.search, NeighborSearch), "training rows")
        self.search.check()
        n_samples, sizes, k = self.search.X.shape[0], self.output_sizes, self.n_neighbors
        require(isinstance(sizes, tuple) and sizes, "an output")
        require_array(self.y, "y", np.int32, (n_samples, len(sizes)))
        for classes, size in zip(self.y.T, sizes, strict=True):
            require(isinstance(size, int), "a number of classes")
            require_indices(classes, "y", size)
        require(isinstance(k, int) and 1 <= k <= n_samples, "no more neighbours than rows")
        require(self.weights in ("uniform", "distance"), "uniform or distance weights")
        require(isinstance(self.smoothing, int | float), "a number for the smoothing")
        require(0 <= self.smoothing < math.inf, "a smoothing of at least 0")
        if (weights := self.row_weights) is not None:
            require_array(weights, "row_weights", np.float64, (n_samples,))
            require(((weights > 0) & (weights < math.inf)).all(), "positive row weights")

    def predict_proba(self, X: Matrix, n_jobs: int | None = None) -> np.ndarray:
        """Return each class's share of the vote."""
        return self.vote(*self.search.nearest(X, self.n_neighbors, n_jobs))

    def predict_proba_by_k(
        self, X: Matrix, ks: Sequence[int], n_jobs: int | None = None
    ) -> list[np.ndarray]:
        """Return the probabilities for each of several values of `n_neighbors`, from one search."""
        distances, rows = self.search.nearest(X, max(ks), n_jobs)
        return [self.vote(distances[:, :k], rows[:, :k]) for k in ks]

    def vote(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the probabilities that all of these neighbours, found by `search`, give."""
        offsets, class_priors = self._outputs
        prior_weight = self.smoothing / (rows.shape[1] + self.smoothing)
        votes = np.ascontiguousarray(neighbor_weights(distances, self.weights))
        if self.row_weights is not None:
            votes *= self.row_weights[rows]
            votes /= votes.sum(axis=1, keepdims=True)
        votes *= 1 - prior_weight
        proba = np.empty((len(rows), self.n_classes))
        proba[:] = prior_weight * class_priors
        _add_votes(read_only(rows), votes, read_only(self.y), offsets, proba)
        return proba

    @cached_property
    def _outputs(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each output's columns start, and each class's share of the training rows."""
        offsets = first_columns(self.output_sizes)
        outputs = zip(self.y.T, self.output_sizes, strict=True)
        counts = [np.bincount(classes, self.row_weights, size) for classes, size in outputs]
        return np.append(offsets, self.n_classes), np.concatenate(counts) / counts[0].sum()


@kernel
def _add_votes(
    rows: np.ndarray, votes: np.ndarray, y: np.ndarray, offsets: np.ndarray, proba: np.ndarray
) -> None:
    """Add the votes to `proba`. Of tied classes, raise the nearest by a rounding-sized factor."""
    for query in range(len(rows)):
        for output in range(y.shape[1]):
            start, stop = read(offsets, output), read(offsets, output + 1)
            for i in range(rows.shape[1]):
                cell = query, start + read(y, (read(rows, (query, i)), output))
                write(proba, cell, read(proba, cell) + read(votes, (query, i)))
            best, winner = -1.0, start
            for i in range(rows.shape[1]):
                column = start + read(y, (read(rows, (query, i)), output))
                if read(proba, (query, column)) > best:
                    best, winner = read(proba, (query, column)), column
            n_tied = 0
            for column in range(start, stop):
                n_tied += read(proba, (query, column)) == best
            if n_tied > 1:
                write(proba, (query, winner), best * _TIE_BREAK_FACTOR)
            elif best > 1:  # The shares were rounded upwards.
                write(proba, (query, winner), 1.0)
