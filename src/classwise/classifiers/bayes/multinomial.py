"""Naive Bayes for counts: by how well a class fits a row, or how badly the others do."""

from typing import Any

import numpy as np

from classwise.classifiers.bayes.discrete import DiscreteNB, bounded_log, by_event
from classwise.classifiers.bayes.predictor import DiscretePredictor


def _log_shares(counts: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return the log of each smoothed count's share of its row, laid out for `by_event`."""
    shares = np.add(counts, alpha, order="F")
    shares /= shares.sum(axis=1, keepdims=True)
    return bounded_log(shares)


class MultinomialNB(DiscreteNB):
    """Naive Bayes for counts, such as those of words; TF-IDF values work too.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        The count that is added to every feature in every class.
    force_alpha : bool, default=True
        If false, an `alpha` below 1e-10 is raised to that.
    fit_prior : bool, default=True
        Whether the priors are the classes' shares of the training weight, or equal.
    class_prior : array of shape (n_classes,) or None, default=None
        Priors to use in place of either.
    n_jobs : int or None, default=None
        Threads to use. It never changes the result.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The labels, their training weights and their log probabilities.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        Each feature's weighted count in each class, and its smoothed log probability.

    Examples
    --------
    >>> MultinomialNB().fit([[3, 0], [0, 2]], ["spam", "ham"]).predict([[2, 1]]).tolist()
    ['spam']
    """

    _scores_show_nan = True

    def _estimate(self) -> np.ndarray:
        return _log_shares(self.feature_count_, self._alpha)

    def _predictor(self) -> DiscretePredictor:
        return DiscretePredictor(by_event(self.feature_log_prob_), self._log_prior)


class ComplementNB(DiscreteNB):
    """Naive Bayes for counts that scores a class by how badly all the others fit the row.

    It suits text with classes of unequal size, and takes no account of the priors.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior, n_jobs
        As in `MultinomialNB`.
    norm : bool, default=False
        Whether to scale each class's weights to a sum of 1.

    Attributes
    ----------
    feature_all_ : ndarray of shape (n_features,)
        Each feature's count over all classes. The other attributes are those of `MultinomialNB`.

    Examples
    --------
    >>> ComplementNB().fit([[3, 0], [0, 2]], ["spam", "ham"]).predict([[0, 1]]).tolist()
    ['ham']
    """

    _scores_show_nan = True

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            n_jobs=n_jobs,
        )
        self.norm = norm

    @property
    def feature_all_(self) -> np.ndarray:
        """Each feature's count over all classes."""
        return self.feature_count_.sum(axis=0)

    def _estimate(self) -> np.ndarray:
        logs = _log_shares(self.feature_all_ - self.feature_count_, self._alpha)
        sums = logs.sum(axis=1, keepdims=True) if self.norm else -1
        logs /= np.where(sums == 0, 1, sums)
        return logs

    def _predictor(self) -> DiscretePredictor:
        intercept = self._log_prior if len(self.classes_) == 1 else np.zeros(len(self.classes_))
        return DiscretePredictor(by_event(self.feature_log_prob_), intercept)
