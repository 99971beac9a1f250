"""Naive Bayes for counts: multinomial (McCallum and Nigam, 1998) and complement.

P(feature j | class k) = (count[k, j] + alpha) / sum over j of (count[k, j] + alpha). The complement
model (Rennie and others, 2003) counts all classes but k, and negates the logarithm.
"""

import numpy as np

from classwise.classifiers.bayes.discrete import DiscreteNB, clipped_log, to_event_major
from classwise.classifiers.bayes.predictor import DiscretePredictor
from classwise.classifiers.parameters import hyperparameters


def _smoothed_log_frequencies(counts: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return each class's smoothed log frequencies, F-ordered for `to_event_major`."""
    frequencies = np.add(counts, alpha, order="F")
    frequencies /= frequencies.sum(axis=1, keepdims=True)
    return clipped_log(frequencies)


class MultinomialNB(DiscreteNB):
    """Naive Bayes for counts, such as those of words; TF-IDF values work too.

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
        The smoothed log probability of each feature, given the class.

    Examples
    --------
    >>> MultinomialNB().fit([[3, 0], [0, 2]], ["spam", "ham"]).predict([[2, 1]]).tolist()
    ['spam']
    """

    _scores_propagate_nan = True

    def _estimate_log_prob(self) -> np.ndarray:
        return _smoothed_log_frequencies(self.feature_count_, self._alpha)

    def _predictor(self) -> DiscretePredictor:
        return DiscretePredictor(to_event_major(self.feature_log_prob_), self._log_prior)


@hyperparameters(kw_only=True)
class ComplementNB(DiscreteNB):
    """Naive Bayes for counts that scores a class by how badly all the others fit the sample.

    It suits text with imbalanced classes. The priors do not affect its predictions.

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
    norm : bool, default=False
        Whether to scale each class's weights to a sum of 1.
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
        Each feature's weight: minus its smoothed log probability in the other classes.
    feature_all_ : ndarray of shape (n_features,)
        Each feature's weighted count over all classes.

    Examples
    --------
    >>> ComplementNB().fit([[3, 0], [0, 2]], ["spam", "ham"]).predict([[0, 1]]).tolist()
    ['ham']
    """

    _scores_propagate_nan = True

    norm: bool = False

    @property
    def feature_all_(self) -> np.ndarray:
        """Each feature's count over all classes."""
        return self.feature_count_.sum(axis=0)

    def _estimate_log_prob(self) -> np.ndarray:
        logs = _smoothed_log_frequencies(self.feature_all_ - self.feature_count_, self._alpha)
        sums = logs.sum(axis=1, keepdims=True) if self.norm else -1
        logs /= np.where(sums == 0, 1, sums)
        return logs

    def _predictor(self) -> DiscretePredictor:
        intercept = self._log_prior if len(self.classes_) == 1 else np.zeros(len(self.classes_))
        return DiscretePredictor(to_event_major(self.feature_log_prob_), intercept)
