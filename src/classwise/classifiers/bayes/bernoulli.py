"""Bernoulli naive Bayes (McCallum and Nigam, 1998).

P(feature j present | class k) = (count[k, j] + alpha) / (class_count[k] + 2 * alpha).
"""

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.bayes.discrete import DiscreteNB, clipped_log, to_event_major
from classwise.classifiers.bayes.predictor import DiscretePredictor
from classwise.classifiers.parameters import hyperparameters


def _log_odds(log_present: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what each feature's presence adds to a score, and the score of a row with none."""
    log_absent = clipped_log(1 - present)
    return to_event_major(log_present - log_absent), log_absent.sum(axis=1)


@hyperparameters(kw_only=True)
class BernoulliNB(DiscreteNB):
    """Naive Bayes for features that are present or absent; absence is evidence too.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Additive smoothing: the count that is added to every feature in every class.
    force_alpha : bool, default=True
        If false, an `alpha` below 1e-10 is raised to that.
    fit_prior : bool, default=True
        Whether the priors are the classes' weighted frequencies, or uniform.
    class_prior : array-like of shape (n_classes,), default=None
        Priors to use in place of either.
    binarize : float or None, default=0.0
        A value above this threshold is present. None says that X already holds only 0 and 1.
    n_jobs : int, default=None
        The number of threads; None uses every usable core. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.
    class_count_ : ndarray of shape (n_classes,)
        The total sample weight of each class.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log prior of each class.
    predictor_ : DiscretePredictor
        The fitted model as plain data, which is what a model file stores.
    feature_count_ : ndarray of shape (n_classes, n_features)
        Each feature's weighted count in each class.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The smoothed log probability that each feature is present, given the class.

    Examples
    --------
    >>> BernoulliNB().fit([[1, 0], [0, 1]], ["spam", "ham"]).predict([[7, 0]]).tolist()
    ['spam']
    """

    _takes_negative = True

    binarize: float | None = 0.0

    def _count(self, X: Matrix, y: np.ndarray, weights: np.ndarray, first_batch: bool) -> None:
        if self.binarize is None and not 0 <= X.min() <= X.max() <= 1:
            raise ValueError("With binarize=None, X must hold values from 0 to 1.")
        super()._count(X, y, weights, first_batch)

    @property
    def _threshold(self) -> float | None:
        return None if self.binarize is None else float(self.binarize)

    def _estimate_log_prob(self) -> np.ndarray:
        present = np.add(self.feature_count_, self._alpha, order="F")
        present /= self.class_count_[:, None] + 2 * self._alpha
        logs = clipped_log(present.copy("F"))
        # The odds cost more than a prediction, so they are cached with their source.
        self._estimated = logs.copy("F"), _log_odds(logs, present)
        return logs

    def _predictor(self) -> DiscretePredictor:
        logs = np.asarray(self.feature_log_prob_)
        source, odds = self._estimated
        coef, absent = odds if np.array_equal(logs, source) else _log_odds(logs, np.exp(logs))
        return DiscretePredictor(coef, self._log_prior + absent, self._threshold)
