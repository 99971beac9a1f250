"""What the two boosting estimators share: calling the solver, and predicting."""

import logging
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.losses import probabilities
from classwise.classifiers.trees.boosting.result import BoostingResult
from classwise.classifiers.trees.boosting.solver import BoostingProblem, boost
from classwise.classifiers.trees.dependence import partial_dependence

_MAX_ROWS, _MAX_CELLS = 1 << 28, 1 << 33
_STAGED_CELLS = 1 << 22


def check_size(n_rows: int, n_features: int) -> None:
    """Refuse a matrix that is too large. Preparing a fit takes time for every cell."""
    if n_rows > _MAX_ROWS or n_rows * n_features > _MAX_CELLS:
        raise ValueError(
            f"X has {n_rows:,} rows of {n_features:,} columns, and boosting takes at most "
            f"{_MAX_ROWS:,} rows and {_MAX_CELLS:,} cells, zeros included; use fewer of either."
        )


class BoostingClassifier(ProbabilisticClassifier):
    """A classifier whose trees add up to log-odds."""

    _takes_sparse = _takes_nan = _takes_fortran = True
    _log_odds_per_score = 1.0

    verbose: int
    _seed: int
    _gains: np.ndarray  # of each node's split

    def __sklearn_tags__(self) -> Tags:
        # `partial_dependence` reads the tags first. Doing this on import would slow every start.
        if "sklearn.inspection" in sys.modules:
            from classwise.classifiers.twins.private import enable_recursion

            enable_recursion(type(self))
        return super().__sklearn_tags__()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the total gain of the splits."""
        check_is_fitted(self)
        features = np.maximum(self.predictor_.feature, 0)  # A leaf gains nothing.
        totals = np.bincount(features, self._gains, self.n_features_in_)
        return totals / (totals.sum() or 1.0)

    def _partial_dependence(self, grid: Any, features: np.ndarray) -> np.ndarray:
        """Return `decision_function`, less its start, averaged over the features not given."""
        means = partial_dependence(self.predictor_, np.asarray(grid, np.float64), features)
        return means / self._log_odds_per_score

    def _boost(self, problem: BoostingProblem) -> np.ndarray:
        """Fit and keep the trees, and return their losses."""
        return self._keep(boost(problem, self._seed), resumes=problem.warm_start is not None)

    def _keep(self, result: BoostingResult, resumes: bool = False) -> np.ndarray:
        self.predictor_, losses, gains = result
        self.n_trees_per_iteration_ = self.predictor_.trees_per_round
        self._gains = np.append(self._gains, gains) if resumes else gains
        if self.verbose:
            message = "After %d rounds of boosting, the training loss is %.5g."
            logging.getLogger(__name__).info(message, self.predictor_.n_rounds, losses[0, -1])
        return losses

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The most probable labels.
        """
        X = self._check_predict_input(X)
        return self.classes_.take(self.predictor_.predict_indices(X, self.n_jobs))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the raw scores, before the logistic or softmax function.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The log-odds of the second class, or with more classes a score for each.
        """
        X = self._check_predict_input(X)
        return _flattened(self.predictor_.scores(X, self.n_jobs)) / self._log_odds_per_score

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function` after each boosting round.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict.

        Yields
        ------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The result from the trees so far.
        """
        yield from (scores / self._log_odds_per_score for scores in self._staged_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba` after each boosting round.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict.

        Yields
        ------
        proba : ndarray of shape (n_samples, n_classes)
            The result from the trees so far.
        """
        yield from map(probabilities, self._staged_scores(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each boosting round.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict.

        Yields
        ------
        y : ndarray of shape (n_samples,)
            The result from the trees so far.
        """
        yield from map(self._labels_from_scores, self.staged_predict_proba(X))

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        X = self._check_predict_input(X)
        predictor = self.predictor_
        batch = max(_STAGED_CELLS // (X.shape[0] * len(predictor.base)), 16)
        for first in range(1, predictor.n_rounds + 1, batch):
            rounds = range(first, min(first + batch, predictor.n_rounds + 1))
            yield from map(_flattened, predictor.staged_scores(X, rounds, self.n_jobs))


def _flattened(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] if scores.shape[1] == 1 else scores
