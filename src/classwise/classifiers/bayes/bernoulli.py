"""Naive Bayes for features that are present or absent."""

from typing import Any

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.bayes.discrete import DiscreteNB, bounded_log, by_event
from classwise.classifiers.bayes.predictor import DiscretePredictor


def _odds(log_present: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what each feature's presence adds to a score, and the score of a row with none."""
    log_absent = bounded_log(1 - present)
    return by_event(log_present - log_absent), log_absent.sum(axis=1)


class BernoulliNB(DiscreteNB):
    """Naive Bayes for features that are present or absent; absence is evidence too.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior, n_jobs
        As in `MultinomialNB`, whose attributes it has too.
    binarize : float or None, default=0.0
        A value above this is present. None says that X already holds only 0 and 1.

    Examples
    --------
    >>> BernoulliNB().fit([[1, 0], [0, 1]], ["spam", "ham"]).predict([[7, 0]]).tolist()
    ['spam']
    """

    _takes_negative = True

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        binarize: float | None = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            n_jobs=n_jobs,
        )
        self.binarize = binarize

    def _count(self, X: Matrix, y: np.ndarray, weights: np.ndarray, fresh: bool) -> None:
        if self.binarize is None and not 0 <= X.min() <= X.max() <= 1:
            raise ValueError("With binarize=None, X must hold values from 0 to 1.")
        super()._count(X, y, weights, fresh)

    @property
    def _threshold(self) -> float | None:
        return None if self.binarize is None else float(self.binarize)

    def _estimate(self) -> np.ndarray:
        present = np.add(self.feature_count_, self._alpha, order="F")
        present /= self.class_count_[:, None] + 2 * self._alpha
        logs = bounded_log(present.copy("F"))
        # The odds cost more than a prediction, so they are kept with what they came from.
        self._estimated = logs.copy("F"), _odds(logs, present)
        return logs

    def _predictor(self) -> DiscretePredictor:
        logs = np.asarray(self.feature_log_prob_)
        source, odds = self._estimated
        coef, absent = odds if np.array_equal(logs, source) else _odds(logs, np.exp(logs))
        return DiscretePredictor(coef, self._log_prior + absent, self._threshold)
