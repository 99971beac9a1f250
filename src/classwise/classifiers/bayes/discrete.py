"""Naive Bayes for counts, for presence and for categories. They differ only in what they count."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.bayes.base import NaiveBayes
from classwise.classifiers.bayes.events import count_events
from classwise.classifiers.bayes.predictor import DiscretePredictor
from classwise.classifiers.parameters import ARRAY, BOOLEAN, NONE, Rule, number, whole

_NON_NEGATIVE = number(at_least=0, below=np.inf)
_LEAST_ALPHA = 1e-10
_MOST_COUNTERS = 1 << 27  # Categories of all columns, times classes: a gigabyte.
# With no smoothing, an unseen event has this log probability, so that scores stay numbers.
_IMPOSSIBLE = float(np.log(np.finfo(np.float64).tiny))


def _bounded(log_probabilities: np.ndarray) -> np.ndarray:
    return np.fmax(log_probabilities, _IMPOSSIBLE)


def _log_shares(amounts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return log(amounts / totals), a total for each row, in the memory of `amounts`."""
    amounts /= totals[:, None]
    return np.log(amounts, out=amounts)


class _DiscreteNB(NaiveBayes):
    """Subclasses define `_estimate`, and `_count` if their events are not the values of X."""

    _takes_sparse = True
    _takes_negative: ClassVar[bool] = False
    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": _NON_NEGATIVE | ARRAY,
        "force_alpha": BOOLEAN,
        "fit_prior": BOOLEAN,
        "class_prior": ARRAY | NONE,
        "norm": BOOLEAN,
        "binarize": _NON_NEGATIVE | NONE,
        "min_categories": whole(at_least=1) | ARRAY | NONE,
    }
    feature_count_: np.ndarray
    class_count_: np.ndarray

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = not self._takes_negative
        tags.classifier_tags.poor_score = True
        return tags

    @property
    def _threshold(self) -> float | None:
        return None

    def _learn(self, X: Matrix, y: np.ndarray, weights: np.ndarray, fresh: bool) -> None:
        self._check_finite(X)
        values = X if isinstance(X, np.ndarray) else X.data
        if not self._takes_negative and values.min(initial=0) < 0:
            raise ValueError(f"Negative values in data passed to {type(self).__name__} (input X).")
        alpha = self._smoothing()
        counts = np.bincount(y, weights, len(self.classes_)) + (0 if fresh else self.class_count_)
        log_prior = self._log_prior(counts)
        self._count(X, y, weights, fresh)
        self.class_count_, self.class_log_prior_ = counts, log_prior
        self.predictor_ = self._estimate(alpha)

    def _count(self, X: Matrix, y: np.ndarray, weights: np.ndarray, fresh: bool) -> None:
        counts = count_events(X, y, weights, len(self.classes_), self._threshold, None, self.n_jobs)
        self.feature_count_ = counts if fresh else counts + self.feature_count_

    def _estimate(self, alpha: np.ndarray) -> DiscretePredictor:
        """Set `feature_log_prob_` from the counts, and return the model."""
        raise NotImplementedError

    def _smoothing(self) -> np.ndarray:
        alpha = np.asarray(self.alpha, np.float64)
        if alpha.shape not in ((), (self.n_features_in_,)):
            raise ValueError(f"alpha must be one number, or {self.n_features_in_}: one a feature.")
        if not (np.isfinite(alpha).all() and alpha.min() >= 0):
            raise ValueError("All values in alpha must be finite, and at least 0.")
        if self.force_alpha or alpha.min() >= _LEAST_ALPHA:
            return alpha
        message = f"alpha too small: using {_LEAST_ALPHA}. Set force_alpha=True to keep it."
        warnings.warn(message, stacklevel=5)
        return np.maximum(alpha, _LEAST_ALPHA)

    def _log_prior(self, counts: np.ndarray) -> np.ndarray:
        if self.class_prior is not None:
            return np.log(self._given_priors(self.class_prior))
        return np.log(
            counts / counts.sum() if self.fit_prior else np.ones_like(counts) / len(counts)
        )


def _by_event(by_class: np.ndarray) -> np.ndarray:
    """Return bounded log probabilities with a row for each event, as the predictor holds them."""
    return np.fmax(by_class.T, _IMPOSSIBLE, order="C")


class MultinomialNB(_DiscreteNB):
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

    def _estimate(self, alpha: np.ndarray) -> DiscretePredictor:
        smoothed = self.feature_count_ + alpha
        self.feature_log_prob_ = _log_shares(smoothed, smoothed.sum(axis=1))
        return DiscretePredictor(_by_event(self.feature_log_prob_), self.class_log_prior_)


class ComplementNB(_DiscreteNB):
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

    def _estimate(self, alpha: np.ndarray) -> DiscretePredictor:
        self.feature_all_ = self.feature_count_.sum(axis=0)
        others = (self.feature_all_ + alpha) - self.feature_count_
        logs = _log_shares(others, others.sum(axis=1))
        np.fmax(logs, _IMPOSSIBLE, out=logs)
        sums = logs.sum(axis=1, keepdims=True) if self.norm else -1
        logs /= np.where(sums == 0, 1, sums)
        self.feature_log_prob_ = logs
        single = len(self.classes_) == 1
        return DiscretePredictor(
            _by_event(logs), self.class_log_prior_ if single else np.zeros(len(logs))
        )


class BernoulliNB(_DiscreteNB):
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

    @property
    def _threshold(self) -> float | None:
        return None if self.binarize is None else float(self.binarize)

    def _estimate(self, alpha: np.ndarray) -> DiscretePredictor:
        present = (self.feature_count_ + alpha) / (self.class_count_[:, None] + 2 * alpha)
        if present.max() > 1 + 1e-9 or present.min() < 0:
            raise ValueError("With binarize=None, X must hold values from 0 to 1.")
        absent = _bounded(np.log(1 - present))
        self.feature_log_prob_ = np.log(present, out=present)
        coef = _by_event(self.feature_log_prob_)
        coef -= absent.T
        return DiscretePredictor(coef, self.class_log_prior_ + absent.sum(axis=1), self._threshold)


class CategoricalNB(_DiscreteNB):
    """Naive Bayes for columns of categories, each numbered from 0 as by `OrdinalEncoder`.

    Parameters
    ----------
    alpha : float, default=1.0
        The count that is added to every category in every class.
    force_alpha, fit_prior, class_prior, n_jobs
        As in `MultinomialNB`.
    min_categories : int, array of shape (n_features,) or None, default=None
        The least number of categories of each column, to make room for those that training lacks.

    Attributes
    ----------
    n_categories_ : ndarray of shape (n_features,)
        Each column's number of categories.
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each column, its categories' weighted counts and smoothed log probabilities.

    Examples
    --------
    >>> CategoricalNB().fit([[0, 2], [1, 0]], ["yes", "no"]).predict([[0, 1]]).tolist()
    ['yes']
    """

    _takes_sparse = False
    _rules: ClassVar[dict[str, Rule]] = _DiscreteNB._rules | {"alpha": _NON_NEGATIVE}
    n_categories_: np.ndarray
    category_count_: list[np.ndarray]

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            n_jobs=n_jobs,
        )
        self.min_categories = min_categories

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    def _count(self, X: Matrix, y: np.ndarray, weights: np.ndarray, fresh: bool) -> None:
        sizes = np.maximum(self._needed_categories(X), 0 if fresh else self.n_categories_)
        counts = count_events(X, y, weights, len(self.classes_), None, sizes, self.n_jobs)
        columns = _by_column(counts, sizes)
        for column, before in zip(columns, [] if fresh else self.category_count_, strict=False):
            column[:, : before.shape[1]] += before
        self.n_categories_, self.category_count_ = sizes, columns

    def _needed_categories(self, X: np.ndarray) -> np.ndarray:
        least = np.asarray(1 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu" or least.shape not in ((), X.shape[1:]):
            raise ValueError(f"min_categories must be one whole number, or {X.shape[1]} of them.")
        sizes = np.maximum(np.floor(X.max(axis=0), dtype=np.float64) + 1, least)
        if sizes.sum() * len(self.classes_) > _MOST_COUNTERS:
            raise ValueError(
                f"Column {sizes.argmax()} would need {sizes.max():g} categories, which is too "
                "many. Number each column's categories from 0, as OrdinalEncoder does."
            )
        return sizes.astype(np.int64)

    def _estimate(self, alpha: np.ndarray) -> DiscretePredictor:
        sizes = self.n_categories_
        totals = self.class_count_[:, None] + alpha * np.repeat(sizes, sizes)
        logs = np.log((np.hstack(self.category_count_) + alpha) / totals)
        self.feature_log_prob_ = _by_column(logs, sizes)
        return DiscretePredictor(_by_event(logs), self.class_log_prior_, n_categories=sizes)


def _by_column(table: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    ends = sizes.cumsum().tolist()
    return [table[:, start:stop] for start, stop in zip([0, *ends], ends, strict=False)]
