"""The AdaBoost estimator."""

from collections import deque
from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from classwise.classifiers.adaboost import samme
from classwise.classifiers.arrays import Matrix
from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.inputs import draw_seed, require_two_classes, sample_weight_or_ones
from classwise.classifiers.losses import probabilities
from classwise.classifiers.parameters import NONE, POSITIVE, Rule, hyperparameters, integer
from classwise.classifiers.trees.decision_tree import DecisionTreeClassifier
from classwise.runtime.pool import thread_budget

_WEIGHTED_CLASSIFIER = Rule(
    lambda value: hasattr(value, "predict") and has_fit_parameter(value, "sample_weight"),
    "a classifier whose fit takes sample_weight",
)


@hyperparameters()
class AdaBoostClassifier(ProbabilisticClassifier):
    """A weighted vote of classifiers, each fitted with more weight on the last one's mistakes.

    Parameters
    ----------
    estimator : classifier, default=None
        What to boost; its `fit` must take `sample_weight`. None is a tree with one split.
        classwise's `DecisionTreeClassifier` is the fastest, as its rounds share one sort of `X`.
    n_estimators : int, default=50
        The most rounds. Boosting ends early at a classifier that is perfect, or no better than
        chance.
    learning_rate : float, default=1.0
        Multiplies the weight of each vote. A lower rate needs more rounds.
    random_state : int or RandomState, default=None
        Seeds each round's classifier.
    n_jobs : int, default=None
        The number of threads; None uses every usable core. It never changes the result.

    Attributes
    ----------
    estimator_ : classifier
        The unfitted classifier that each round copies.
    estimators_ : list of classifiers
        The fitted classifier of each round.
    estimator_weights_ : ndarray of shape (n_estimators,)
        The weight of each round's vote, and 0 for the rounds after an early end.
    estimator_errors_ : ndarray of shape (n_estimators,)
        Each round's weighted error rate, and 1 for the rounds after an early end.
    feature_importances_ : ndarray of shape (n_features,)
        The weighted mean of the classifiers' own, if they have any.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_classes_ : int
        Their number.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.
    predictor_ : TreePredictor
        The fitted model as plain data. Only classwise's own trees give one.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["out", "out", "in", "in", "out", "out"]
    >>> AdaBoostClassifier(n_estimators=5).fit(X, y).predict([[0.5], [2.5], [4.5]]).tolist()
    ['out', 'in', 'out']
    """

    _fitted_attribute = "estimators_"
    _takes_sparse = True
    _rules: ClassVar[dict[str, Rule]] = {
        "estimator": _WEIGHTED_CLASSIFIER | NONE,
        "n_estimators": integer(at_least=1),
        "learning_rate": POSITIVE,
    }

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    random_state: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a classifier for each round.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights of the samples. None weights them equally.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = self._check_fit_input(X)
        labels = self._fit_labels(y, X.shape[0])
        require_two_classes(labels)
        weights = sample_weight_or_ones(sample_weight, X.shape[0])
        stump = DecisionTreeClassifier(max_depth=1)
        self.estimator_ = stump if self.estimator is None else clone(self.estimator)
        has_own_trees = type(self.estimator_) is DecisionTreeClassifier
        learner = samme.tree_learner if has_own_trees else samme.any_learner
        generator = np.random.default_rng(draw_seed(self.random_state))
        seeds = generator.integers(2**31 - 1, size=self.n_estimators)
        with thread_budget(self.n_jobs):
            learn = learner(self.estimator_, X, labels)
            rounds = list(samme.boost(learn, weights, labels.n_classes, self.learning_rate, seeds))
        if not rounds:
            raise ValueError("The first classifier is no better than chance, so none is boosted.")
        estimators, votes, errors = zip(*rounds, strict=True)
        unused = 0, self.n_estimators - len(rounds)
        self.estimators_, self.n_classes_ = list(estimators), labels.n_classes
        self.estimator_weights_ = np.pad(votes, unused)
        self.estimator_errors_ = np.pad(errors, unused, constant_values=1)
        self.__dict__.pop("predictor_", None)
        if has_own_trees:
            self.predictor_ = samme.voting_trees(estimators, np.array(votes) / sum(votes))
        return self

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __bool__(self) -> bool:
        return True  # Or `model or default` would ask an unfitted model for its length.

    @property
    def feature_importances_(self) -> np.ndarray:
        """The weighted mean of the classifiers' importances."""
        check_is_fitted(self)
        importances = [estimator.feature_importances_ for estimator in self.estimators_]
        return np.average(importances, 0, self.estimator_weights_[: len(importances)])

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the weighted vote: 1 for a classifier's choice, and `-1 / (n_classes - 1)` else.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            A score for each class. With two classes, the second's less the first's.
        """
        return self._decisions(self._scores(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict probabilities from the vote. They stay near even, so calibrate them before use.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`.
        """
        if hasattr(self, "predictor_"):
            return super().predict_proba(X)
        return probabilities(self._scores(X))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class that wins the weighted vote.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        return self._labels_from_scores(self.decision_function(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the weighted vote after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Yields
        ------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            What `decision_function` would give.
        """
        yield from map(self._decisions, self._staged_scores(self._check_predict_input(X)))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the probabilities after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Yields
        ------
        ndarray of shape (n_samples, n_classes)
            What `predict_proba` would give.
        """
        yield from map(probabilities, self._staged_scores(self._check_predict_input(X)))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the predicted classes after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Yields
        ------
        ndarray of shape (n_samples,)
            What `predict` would give.
        """
        yield from map(self._labels_from_scores, self.staged_decision_function(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights of the samples. None weights them equally.

        Yields
        ------
        float
            What `score` would give.
        """
        for predicted in self.staged_predict(X):
            yield accuracy_score(y, predicted, sample_weight=sample_weight)

    def _scores(self, X: Any) -> np.ndarray:
        X = self._check_predict_input(X)
        if hasattr(self, "predictor_"):
            return self.predictor_.scores(X, self.n_jobs)
        return deque(self._staged_scores(X), maxlen=1).pop()

    def _staged_scores(self, X: Matrix) -> Iterator[np.ndarray]:
        scores, total, total_weight = samme.vote_scores(self.n_classes_), 0.0, 0.0
        for estimator, weight in zip(self.estimators_, self.estimator_weights_, strict=False):
            with thread_budget(self.n_jobs):
                votes = scores[np.searchsorted(self.classes_, estimator.predict(X))]
            total, total_weight = total + weight * votes, total_weight + weight
            yield total / total_weight

    def _decisions(self, scores: np.ndarray) -> np.ndarray:
        return scores.ravel() if self.n_classes_ == 2 else scores * (self.n_classes_ - 1)
