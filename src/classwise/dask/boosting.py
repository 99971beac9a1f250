"""Histogram boosting for Dask arrays and frames."""

from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.trees.boosting.hist import HistGradientBoostingClassifier


def is_dask(data: Any) -> bool:
    """Return whether this is a Dask collection."""
    return hasattr(type(data), "__dask_graph__")


class DaskHistGradientBoostingClassifier(HistGradientBoostingClassifier):
    """`HistGradientBoostingClassifier` for rows that are spread over a Dask cluster.

    It has the same parameters and attributes, and is the same estimator for input in memory. Its
    methods also take Dask arrays, frames and series, in any chunks: rows, labels and weights are
    matched by position. The workers of the current `distributed.Client` fit them, and predictions
    are lazy Dask arrays. The model holds no reference to the cluster, and does not depend on the
    number of workers, on the chunks, or on a worker being lost.

    With Dask input, the bins come from a sample of up to 200,000 rows. Each row is held out with
    the chance `validation_fraction`, whatever its class. `n_jobs` is the threads of each worker,
    by default all that it has. There is no `warm_start`, and there are no staged predictions.

    Examples
    --------
    >>> import dask.array as da
    >>> from dask.distributed import Client
    >>> X = da.random.default_rng(0).normal(size=(100_000, 5), chunks=(25_000, 5))
    >>> with Client():  # doctest: +SKIP
    ...     model = DaskHistGradientBoostingClassifier().fit(X, X[:, 0] > X[:, 1])
    ...     proba = model.predict_proba(X).compute()
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        if not is_dask(X):
            if is_dask(X_val):
                raise ValueError("X_val is a Dask collection, so X must be one too.")
            return super().fit(
                X, y, sample_weight, X_val=X_val, y_val=y_val, sample_weight_val=sample_weight_val
            )
        from classwise.dask.fitting import fit

        validation = X_val, y_val, sample_weight_val
        self._check_parameters()
        self._check_validation_set(*validation)
        if self.warm_start and self.__sklearn_is_fitted__():
            raise ValueError("warm_start cannot go on with Dask input. Set it to False.")
        fit(self, (X, y, sample_weight), None if X_val is None else validation)
        return self

    def predict(self, X: Any) -> Any:
        return self._predict("predict", X)

    def predict_proba(self, X: Any) -> Any:
        return self._predict("predict_proba", X)

    def decision_function(self, X: Any) -> Any:
        return self._predict("decision_function", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. For Dask input it is counted on the workers.

        Parameters
        ----------
        X : Dask array or frame, or array-like, of shape (n_samples, n_features)
            The rows to predict.
        y : Dask array or series, or array-like, of shape (n_samples,)
            Their class labels.
        sample_weight : Dask array or series, or array-like, of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        score : float
            The weighted share of rows that are predicted right.
        """
        if not is_dask(X):
            return super().score(X, y, sample_weight)
        from classwise.dask.predicting import accuracy

        return accuracy(self.to_local(), X, y, sample_weight)

    def to_local(self) -> HistGradientBoostingClassifier:
        """Return the fitted model as the plain estimator.

        Returns
        -------
        estimator : HistGradientBoostingClassifier
            It has the same parameters, and shares the trees.
        """
        check_is_fitted(self)
        local = HistGradientBoostingClassifier()
        local.__dict__.update(vars(self))
        return local

    def _predict(self, method: str, X: Any) -> Any:
        if not is_dask(X):
            return getattr(super(), method)(X)
        from classwise.dask.predicting import predict_lazily

        return predict_lazily(self.to_local(), method, X)

    def _check_predict_input(self, X: Any, finite: bool = True) -> Matrix:
        if is_dask(X):
            raise ValueError("This method needs X in memory. Give it `X.compute()`, or a sample.")
        return super()._check_predict_input(X, finite)
