"""The nearest-neighbour classifier and regressor."""

import math
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, check_non_negative

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.base import Estimator, ProbabilisticClassifier
from classwise.classifiers.inputs import check_target
from classwise.classifiers.neighbors.predictor import NeighborsPredictor, neighbor_weights
from classwise.classifiers.neighbors.search import NeighborSearch
from classwise.classifiers.parameters import (
    CALLABLE,
    NONE,
    Rule,
    hyperparameters,
    instance,
    integer,
    number,
    one_of,
)
from classwise.runtime.outputs import split_outputs
from classwise.runtime.stopping import checkpoint

_NAMES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_ORDERS = {name: p for p, name in _NAMES.items()} | {"cityblock": 1, "l1": 1, "l2": 2}
_N_NEIGHBORS = integer(at_least=1)
_ORDER = number(above=0)


@hyperparameters()
class _Neighbors(Estimator):
    """The parameters and the searches that the classifier and the regressor share."""

    _fitted_attribute = "_search"
    _takes_sparse = True
    _takes_outputs = True
    _rules: ClassVar[dict[str, Rule]] = {
        "n_neighbors": _N_NEIGHBORS,
        "weights": one_of("uniform", "distance", None) | CALLABLE,
        "algorithm": one_of("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": integer(at_least=1),
        "p": _ORDER | NONE,
        "metric": one_of("minkowski", *_ORDERS, "cosine", "precomputed"),
        "metric_params": instance(dict) | NONE,
    }

    n_neighbors: int = 5
    _: KW_ONLY
    weights: Any = "uniform"
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float = 2
    metric: str = "minkowski"
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _order(self) -> float:
        extra = dict(self.metric_params or {})
        p = extra.pop("p", self.p) if self.metric == "minkowski" else _ORDERS.get(self.metric, 2)
        if extra:
            raise ValueError(f"metric_params can hold only Minkowski's 'p', not {list(extra)}.")
        if not _ORDER.accepts(p):
            raise ValueError(f"The Minkowski metric's 'p' must be {_ORDER.description}, not {p!r}.")
        return float(p)

    def _fit_search(self, X: Matrix) -> None:
        checkpoint()
        p = self._order()
        if self.metric == "precomputed":
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"Precomputed matrix must be square, not of the shape {X.shape}.")
            check_non_negative(X, "precomputed distance matrix")
        if p == math.inf and not isinstance(X, np.ndarray):
            raise ValueError("The Chebyshev metric is not valid for sparse input: make X dense.")
        metric = self.metric if self.metric in ("cosine", "precomputed") else "minkowski"
        self.effective_metric_ = _NAMES.get(p, metric) if metric == "minkowski" else metric
        self.effective_metric_params_ = {} if p in _NAMES else {"p": p, "w": None}
        self.n_samples_fit_ = X.shape[0]
        self._search = NeighborSearch(X.copy(), metric, None if p == math.inf else p)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find each sample's nearest training rows, by distance and then by row index.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None stands for the training rows, and then none is its own neighbour.
        n_neighbors : int, default=None
            How many to find. None uses the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances as well as the indices.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances, nearest first. Only with `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            The neighbours' positions in the training data.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if not _N_NEIGHBORS.accepts(k):
            raise ValueError(f"n_neighbors must be {_N_NEIGHBORS.description}, not {k!r}.")
        if X is None:
            distances, rows = self._nearest_others(int(k))
        else:
            X = self._check_predict_input(X)
            distances, rows = self._search.nearest(X, int(k), self.n_jobs)
        return (distances, rows) if return_distance else rows

    def _nearest_others(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        if k >= (n := self.n_samples_fit_):
            raise ValueError(
                f"Expected n_neighbors < n_samples_fit, but n_neighbors = {k}, n_samples_fit = {n}."
            )
        distances, rows = self._search.nearest(self._search.X, k + 1, self.n_jobs)
        others = rows != np.arange(n)[:, None]
        others[others.all(axis=1), -1] = False  # Earlier duplicates displaced the row itself.
        return distances[others].reshape(n, k), rows[others].reshape(n, k)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a sparse adjacency matrix.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None stands for the training rows, and then none is its own neighbour.
        n_neighbors : int, default=None
            How many to find. None uses the estimator's `n_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the stored values are ones or distances.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit)
            An entry for each query and each of its neighbours.
        """
        if mode not in ("connectivity", "distance"):
            raise ValueError(f"mode must be 'connectivity' or 'distance', not {mode!r}.")
        distances, rows = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(rows.size)
        parts = values, rows.ravel(), np.arange(0, rows.size + 1, rows.shape[1])
        container = csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix
        return container(parts, shape=(len(rows), self.n_samples_fit_))


class KNeighborsClassifier(_Neighbors, ProbabilisticClassifier):
    """Classify a sample by the vote of its exact nearest neighbours.

    Rows at equal distances are taken in their order. A tied vote goes to the class with the
    nearest row, whose probability is higher by a rounding-sized amount.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours that decide a prediction.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        Equal weights (also for None), one over the distance, or a function of a distance array.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Has no effect: one exact search serves for all.
    leaf_size : int, default=30
        Has no effect: a leaf is as wide as the CPU's vector registers allow.
    p : float, default=2
        The order of the Minkowski metric.
    metric : str, default="minkowski"
        Or "euclidean" ("l2"), "manhattan" ("l1", "cityblock"), "chebyshev", "cosine", or
        "precomputed", for which `X` holds the distances to the training rows.
    metric_params : dict, default=None
        May hold "p", which then overrides `p`.
    n_jobs : int, default=None
        The number of threads; None uses all cores. It never changes a result.

    Attributes
    ----------
    effective_metric_ : str
        The metric in use, such as "euclidean" for the Minkowski metric of order 2.
    effective_metric_params_ : dict
        The order of a Minkowski metric that has no name of its own; otherwise empty.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had string names.
    classes_ : ndarray of shape (n_classes,)
        The labels. With several outputs, a list with one such array for each.
    outputs_2d_ : bool
        Whether `y` had several outputs.
    predictor_ : NeighborsPredictor
        The fitted model as plain data.

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict([[1.1]]).tolist()
    ['a']
    >>> model.kneighbors([[1.25]])
    (array([[0.25, 0.75, 1.25]]), array([[1, 2, 0]]))
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Store a copy of the samples and their labels. The first search builds the index.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples, or with `metric="precomputed"` their square distance matrix.
        y : {array-like, sparse matrix} of shape (n_samples,) or (n_samples, n_outputs)
            Class labels.

        Returns
        -------
        KNeighborsClassifier
            This estimator, fitted.
        """
        X = self._check_fit_input(X)
        labels = self._fit_labels(y.toarray() if issparse(y) else y, X.shape[0])
        self._fit_search(X)
        sizes = tuple(map(len, labels.classes))
        self.outputs_2d_ = len(sizes) > 1
        self.predictor_ = NeighborsPredictor(
            self._search, labels.codes, sizes, int(self.n_neighbors), self.weights or "uniform"
        )
        return self

    def predict_proba(self, X: Any) -> Any:
        """Predict each class's share of the neighbours' vote.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features) or None
            The samples. None predicts each training row from the others.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            Columns follow `classes_`. With several outputs, a list with one such array for each.
        """
        neighbors = self.kneighbors(X)
        predictor, weights = self.predictor_, self.weights or "uniform"
        if weights != predictor.weights:  # As in scikit-learn, a change needs no new fit.
            predictor = replace(predictor, weights=weights)
        proba = predictor.vote(*neighbors)
        if self.outputs_2d_:
            return split_outputs(proba, predictor.output_sizes)
        return proba


class KNeighborsRegressor(RegressorMixin, _Neighbors):
    """Predict a sample's target as the weighted mean of those of its exact nearest neighbours.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours that decide a prediction.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        Equal weights (also for None), one over the distance, or a function of a distance array.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Has no effect: one exact search serves for all.
    leaf_size : int, default=30
        Has no effect: a leaf is as wide as the CPU's vector registers allow.
    p : float, default=2
        The order of the Minkowski metric.
    metric : str, default="minkowski"
        Or "euclidean" ("l2"), "manhattan" ("l1", "cityblock"), "chebyshev", "cosine", or
        "precomputed", for which `X` holds the distances to the training rows.
    metric_params : dict, default=None
        May hold "p", which then overrides `p`.
    n_jobs : int, default=None
        The number of threads; None uses all cores. It never changes a result.

    Attributes
    ----------
    effective_metric_ : str
        The metric in use, such as "euclidean" for the Minkowski metric of order 2.
    effective_metric_params_ : dict
        The order of a Minkowski metric that has no name of its own; otherwise empty.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had string names.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1.5]])
    array([0.5])
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Store a copy of the samples and their targets. The first search builds the index.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples, or with `metric="precomputed"` their square distance matrix.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Numeric targets.

        Returns
        -------
        KNeighborsRegressor
            This estimator, fitted.
        """
        X = self._check_fit_input(X)
        y = check_target(y, X.shape[0], multi_output=True)
        self._y = check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
        self._fit_search(X)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the weighted mean of the neighbours' targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features) or None
            The samples. None predicts each training row from the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The predicted targets.
        """
        distances, rows = self.kneighbors(X)
        weights = neighbor_weights(distances, self.weights or "uniform")
        return np.einsum("qk,qk...->q...", weights, self._y[rows])
