"""A fitted kernel SVM: support vectors, and one margin for each pair of classes."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from classwise.classifiers.arrays import Matrix, as_matrix, read_only
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.stored import require_matrix
from classwise.classifiers.svm.gram import KERNELS, KernelFunction
from classwise.classifiers.svm.points import (
    DensePoints,
    KernelPoints,
    PrecomputedPoints,
    even_chunk_size,
    padded,
    points_of,
)
from classwise.classifiers.svm.voting import add_margins, aggregate, pair_table, promote_winners
from classwise.runtime.pool import for_chunks, thread_budget
from classwise.runtime.records import record, require, require_array, require_indices

MAX_DEGREE = 1000
_VALUES_PER_CHUNK = 1 << 20
_FEW_QUERIES = 6
_MAX_DENSE_WEIGHTS = 1 << 22  # Beyond this, sparse support vectors take less memory than weights.


@record("kernel_svm")
class KernelPredictor:
    """One-vs-one decision values, laid out as in LIBSVM: a positive one favours the first class.

    Attributes
    ----------
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"}
    gamma, coef0, degree
        The kernel's constants.
    center : ndarray of float64, shape (n_features,)
        Dense rows have this subtracted before the kernel is applied.
    single_precision : bool
        Whether float32 is accurate enough for the kernel values.
    support : ndarray of int32
        The support vectors' indices among the training rows, class by class.
    vectors : ndarray, CSR array, or None for a precomputed kernel
    n_support : ndarray of int32, shape (n_classes,)
    dual_coef : ndarray of float64, shape (n_classes - 1, n_vectors)
        Each vector's coefficient against each of the other classes.
    intercept : ndarray of float64, shape (n_pairs,)
    slopes : ndarray of float64, shape (n_pairs,)
        Each pair's log-odds over its margin.
    break_ties : bool
        Whether the margins settle a tied vote, and not the order of the classes.

    Examples
    --------
    >>> from classwise import SVC
    >>> SVC().fit([[0], [10]], [0, 1]).predictor_.predict_proba(np.array([[5.0]])).round(3)
    array([[0.5, 0.5]])
    """

    kernel: str
    gamma: float
    coef0: float
    degree: int
    center: np.ndarray
    single_precision: bool
    support: np.ndarray
    vectors: Matrix
    n_support: np.ndarray
    dual_coef: np.ndarray
    intercept: np.ndarray
    slopes: np.ndarray
    break_ties: bool = True

    @property
    def n_features(self) -> int:
        return len(self.center)

    @property
    def n_classes(self) -> int:
        return len(self.n_support)

    @property
    def _dtype(self) -> type[np.floating]:
        return np.float32 if self.single_precision else np.float64

    def check(self) -> None:
        """Raise `ValueError` unless the arrays fit each other and the kernel."""
        require(self.kernel in (*KERNELS, "precomputed"), "a known kernel")
        for number in self.gamma, self.coef0:
            require(isinstance(number, float) and math.isfinite(number), "finite constants")
        require(isinstance(self.degree, int) and 0 <= self.degree <= MAX_DEGREE, "a small degree")
        require_array(self.center, "center", np.float64, (None,))
        require_array(self.n_support, "n_support", np.int32, (None,))
        require(self.n_classes > 1 and self.n_support.min() >= 0, "two classes or more")
        n_vectors, n_others = int(self.n_support.sum(dtype=np.int64)), self.n_classes - 1
        require_array(self.support, "support", np.int32, (n_vectors,))
        require_array(self.dual_coef, "dual_coef", np.float64, (n_others, n_vectors))
        require_array(self.intercept, "intercept", np.float64, (self.n_classes * n_others // 2,))
        require_array(self.slopes, "slopes", np.float64, self.intercept.shape)
        if self.kernel == "precomputed":
            require_indices(self.support, "support", self.n_features)
        else:
            require_matrix(self.vectors, "the support vectors")
            require(self.vectors.shape == (n_vectors, self.n_features), "a row for each vector")

    def margins(self, X: Matrix, n_jobs: int | None = None) -> np.ndarray:
        """Return a column for each pair of classes: (0, 1), (0, 2), …, (1, 2), …."""
        return self._map_margins(lambda margins: margins, X, n_jobs)

    def scores(self, X: Matrix, n_jobs: int | None = None) -> np.ndarray:
        """Return each class's votes, plus less than a third for the sum of its margins."""
        return self._map_margins(lambda m: aggregate(m, self.n_classes, self.slopes)[0], X, n_jobs)

    def predict_proba(self, X: Matrix, n_jobs: int | None = None) -> np.ndarray:
        """Return the pairs' coupled probabilities, among which the vote's winner is the highest."""

        def couple(margins: np.ndarray) -> np.ndarray:
            scores, proba = aggregate(margins, self.n_classes, self.slopes)
            votes = scores if self.break_ties else scores.round()
            return promote_winners(proba, votes.argmax(axis=0))

        return self._map_margins(couple, X, n_jobs)

    def hyperplanes(self) -> tuple[Matrix, np.ndarray]:
        """Return a linear kernel's weights, a row per pair, and their uncentred intercepts."""
        from scipy.sparse import csr_array

        pairs = np.repeat(pair_table(self.n_classes), self.n_support, axis=0).T
        cells = pairs.ravel(), np.tile(np.arange(len(self.support)), self.n_classes - 1)
        coef = csr_array((self.dual_coef.ravel(), cells), (len(self.intercept), len(self.support)))
        if not isinstance(self.vectors, np.ndarray):
            return coef @ self.vectors, self.intercept
        weights = coef @ (self.vectors - self.center)
        return weights, self.intercept - weights @ self.center

    def _map_margins(
        self, summarise: Callable[[np.ndarray], np.ndarray], X: Matrix, n_jobs: int | None
    ) -> np.ndarray:
        """Summarise the margins, which have a column per query, chunk by chunk."""
        require(X.shape[1] == self.n_features, f"X to have {self.n_features} columns")
        with thread_budget(n_jobs):
            X, vectors = as_matrix(X), self._vectors

        def chunk(start: int, stop: int) -> np.ndarray:
            queries = X[start:stop]
            margins = np.zeros((len(self.intercept), padded(stop - start)))
            if isinstance(vectors, LinearPredictor):
                margins[:, : stop - start] = vectors.scores(queries, 1).T
            else:
                values = _kernel_values(vectors, self._as_points(queries))
                add_margins(values, *self._layout, margins)
                margins += self.intercept[:, None]
            return summarise(margins)[:, : stop - start].T

        n_rows = len(self.intercept) + (len(vectors) if isinstance(vectors, KernelPoints) else 0)
        # Several panels of queries share each pass over the vectors, and every thread gets some.
        min_size = 320 if isinstance(X, np.ndarray) else 1024  # A sparse pass costs more.
        cached_size = max(_VALUES_PER_CHUNK // n_rows, 128)
        max_size = min(cached_size, max(X.shape[0] // 8, min_size), 4096)
        size = even_chunk_size(X.shape[0], 1 + X.shape[0] // max_size)
        return np.concatenate(for_chunks(chunk, X.shape[0], size, n_jobs) or [chunk(0, 0)])

    @cached_property
    def _vectors(self) -> KernelPoints | LinearPredictor:
        if self.kernel == "precomputed":
            return PrecomputedPoints(None, self.support, np.dtype(np.float64))
        dense = isinstance(self.vectors, np.ndarray)
        n_weights = len(self.intercept) * self.n_features
        if self.kernel == "linear" and (dense or n_weights <= _MAX_DENSE_WEIGHTS):
            weights, intercept = self.hyperplanes()
            weights = weights if dense else weights.toarray()
            return LinearPredictor(np.ascontiguousarray(weights.T), intercept)
        vectors = self._as_points(self.vectors)
        if isinstance(vectors, DensePoints):
            _ = vectors.as_rows  # Pack them once, before the threads start.
        return vectors

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        coef = np.array(self.dual_coef, self._dtype, order="C")
        return coef, np.append(0, np.cumsum(self.n_support)), pair_table(self.n_classes)

    def _as_points(self, X: Matrix) -> KernelPoints:
        """Return rows as points that are dense or sparse, as the support vectors are."""
        if self.kernel == "precomputed":
            if not isinstance(X, np.ndarray):
                raise TypeError("Sparse precomputed kernels are not supported.")
            return PrecomputedPoints(X.T, np.arange(len(X)), np.dtype(np.float64))
        if isinstance(self.vectors, np.ndarray):
            X = X if isinstance(X, np.ndarray) else X.toarray()
        elif isinstance(X, np.ndarray):
            from scipy.sparse import csr_array

            X = csr_array(X)
        function = KernelFunction(KERNELS.index(self.kernel), self.gamma, self.coef0, self.degree)
        return points_of(as_matrix(X), function, read_only(self.center), self._dtype)


def _kernel_values(vectors: KernelPoints, queries: KernelPoints) -> np.ndarray:
    """Return a row for each vector and a column for each query."""
    if len(queries) > _FEW_QUERIES or not isinstance(queries, DensePoints):
        return queries.kernel_block(vectors)
    # A few queries would leave most lanes of a tile empty, so the vectors fill them.
    values = np.zeros((len(vectors), padded(len(queries))), vectors.dtype)
    values[:, : len(queries)] = vectors.kernel_block(queries)[:, : len(vectors)].T
    return values
