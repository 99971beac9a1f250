"""Categorical naive Bayes.

P(feature j = c | class k) = (count[j][k, c] + alpha) / (class_count[k] + alpha * n_categories[j]).
"""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.bayes.discrete import DiscreteNB, clipped_log, to_event_major
from classwise.classifiers.bayes.events import count_events
from classwise.classifiers.bayes.predictor import DiscretePredictor
from classwise.classifiers.parameters import NON_NEGATIVE, Rule, hyperparameters

_MAX_COUNTERS = 1 << 27  # Categories of all columns, times classes: a gigabyte.


@hyperparameters(kw_only=True)
class CategoricalNB(DiscreteNB):
    """Naive Bayes for categorical features, each numbered from 0 as by `OrdinalEncoder`.

    Parameters
    ----------
    alpha : float, default=1.0
        Additive smoothing: the count that is added to every category in every class.
    force_alpha : bool, default=True
        If false, an `alpha` below 1e-10 is raised to that.
    fit_prior : bool, default=True
        Whether the priors are the classes' weighted frequencies, or uniform.
    class_prior : array-like of shape (n_classes,), default=None
        Priors to use in place of either.
    min_categories : int or array-like of shape (n_features,), default=None
        The least number of categories of each feature, to make room for those that training lacks.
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
    n_categories_ : ndarray of shape (n_features,)
        Each feature's number of categories.
    category_count_ : list of ndarray of shape (n_classes, n_categories)
        For each feature, its categories' weighted counts in each class.
    feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each feature, its categories' smoothed log probabilities, given the class.

    Examples
    --------
    >>> CategoricalNB().fit([[0, 2], [1, 0]], ["yes", "no"]).predict([[0, 1]]).tolist()
    ['yes']
    """

    _takes_sparse = False
    _rules: ClassVar[dict[str, Rule]] = DiscreteNB._rules | {"alpha": NON_NEGATIVE}

    min_categories: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    def _count(self, X: Matrix, y: np.ndarray, weights: np.ndarray, first_batch: bool) -> None:
        sizes = np.maximum(self._needed_categories(X), 0 if first_batch else self.n_categories_)
        counts = count_events(X, y, weights, len(self.classes_), None, sizes, self.n_jobs)
        columns = _by_column(counts, sizes)
        if not first_batch:
            for column, before in zip(columns, self.category_count_, strict=True):
                column[:, : before.shape[1]] += before
        self.n_categories_: np.ndarray = sizes
        self.category_count_: list[np.ndarray] = columns

    def _needed_categories(self, X: np.ndarray) -> np.ndarray:
        minimum = np.asarray(1 if self.min_categories is None else self.min_categories)
        if minimum.dtype.kind not in "iu" or minimum.shape not in ((), X.shape[1:]):
            raise ValueError(f"min_categories must be one whole number, or {X.shape[1]} of them.")
        sizes = np.maximum(np.floor(X.max(axis=0), dtype=np.float64) + 1, minimum)
        if sizes.sum() * len(self.classes_) > _MAX_COUNTERS:
            raise ValueError(
                f"Column {sizes.argmax()} would need {sizes.max():g} categories, which is too "
                "many. Number each column's categories from 0, as OrdinalEncoder does."
            )
        return sizes.astype(np.int64)

    def _estimate_log_prob(self) -> list[np.ndarray]:
        sizes = self.n_categories_
        totals = self.class_count_[:, None] + self._alpha * np.repeat(sizes, sizes)
        probabilities = (np.hstack(self.category_count_) + self._alpha) / totals
        return _by_column(clipped_log(probabilities), sizes)

    def _predictor(self) -> DiscretePredictor:
        coef = to_event_major(np.concatenate(self.feature_log_prob_, axis=1))
        return DiscretePredictor(coef, self._log_prior, n_categories=self.n_categories_)


def _by_column(table: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    ends = sizes.cumsum().tolist()
    return [table[:, start:stop] for start, stop in zip([0, *ends], ends, strict=False)]
