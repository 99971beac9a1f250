"""The additive classifier."""

from typing import Any, ClassVar, Self

import numpy as np

from classwise.classifiers.additive.solver import AdditiveConfig, fit_additive
from classwise.classifiers.by_feature import PerFeatureClassifier
from classwise.classifiers.inputs import draw_seed
from classwise.classifiers.parameters import Rule, hyperparameters, integer, number, one_of
from classwise.classifiers.trees.bins import MAX_BINS

_EFFECTIVE_ROUNDS = 20  # Rounds times learning rate that are enough for most data.


@hyperparameters(kw_only=True)
class AdditiveClassifier(PerFeatureClassifier):
    """A generalised additive model: one curve for each feature, and a few pairwise terms.

    It is fitted by cyclic gradient boosting, as an Explainable Boosting Machine is (Lou and others,
    2013; Nori and others, 2019). Sixteen bags each leave out an eighth of the rows, whose loss
    stops the boosting. The model is the mean of the bags, and their spread gives its bands.

    Parameters
    ----------
    interactions : int, default=20
        The most pairs. A pair is added only if chance is unlikely to explain it.
    learning_rate : float or "auto", default="auto"
        The shrinkage of each step, up to 1. "auto" is 0.05, or more for many rows or few rounds.
    max_rounds : int, default=2000
        The most rounds for the curves, and again once the pairs are added. A round has as many
        steps as there are terms.
    max_bins : int, default=255
        The most intervals of a curve, up to 255.
    categorical_features : array-like, "from_dtype" or None, default="from_dtype"
        The names, positions or mask of the categorical features, of at most 255 categories each.
        "from_dtype" takes a frame's categorical columns. An array holds codes from 0 to 254.
    special_codes : array-like or dict, default=None
        Numbers that are no quantities, such as -9 for "no record", and so get bins of their own.
        A list applies to every numeric feature; a dict maps a name or position to a list.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        1 if the second of two classes may only get likelier as a feature rises, -1 for the reverse,
        and 0 for neither. Such a feature is in no pair, so this holds for the whole model. Missing
        values and special codes are outside the order.
    class_weight : dict or "balanced", default=None
        The weight of each class. "balanced" gives all classes the same total weight.
    random_state : int, RandomState or None, default=None
        The seed of the bags and of the cuts that are tried.
    n_jobs : int, default=None
        The threads for binning and predicting. Boosting runs on one.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a frame with string names.
    terms_ : tuple of Term
        The curve of each feature, then the pairs. A term has `features`, and the `effects`, their
        standard `errors` and the rows' `shares` in each bin of its `axes`. An axis has a bin for
        each interval between its `thresholds`, one for each of its `levels`, and a last for NaN.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The mean score of the training rows. One score is the log-odds of the second class.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the mean absolute effects. A pair counts half for each.
    categories_ : dict
        For each categorical column of a frame, the label of each code.
    predictor_ : AdditivePredictor
        The fitted model as plain lookup tables.
    n_iter_ : int
        The number of rounds that were kept.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AdditiveClassifier(random_state=0).fit(X, y)
    >>> model.predict(X[[0, 50, 100]]), model.terms_[2].features
    (array([0, 1, 2]), (2,))
    """

    _rules: ClassVar[dict[str, Rule]] = PerFeatureClassifier._rules | {
        "interactions": integer(at_least=0),
        "learning_rate": number(above=0, at_most=1) | one_of("auto"),
        "max_rounds": integer(at_least=1),
        "max_bins": integer(at_least=2, at_most=MAX_BINS),
    }

    interactions: int = 20
    learning_rate: float | str = "auto"
    max_rounds: int = 2000
    max_bins: int = MAX_BINS
    categorical_features: Any = "from_dtype"
    special_codes: Any = None
    monotonic_cst: Any = None
    class_weight: Any = None
    random_state: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the curves and the pairs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows. NaN marks a missing value.
        y : array-like of shape (n_samples,)
            Their class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights, of which only the ratios matter. None weighs all rows alike.

        Returns
        -------
        self : AdditiveClassifier
            The fitted estimator.
        """
        rows, rate = self._training_set(X, y, sample_weight), self.learning_rate
        config = AdditiveConfig(
            self.interactions,
            self._automatic_rate(len(rows.y)) if isinstance(rate, str) else float(rate),
            self.max_rounds,
            self.max_bins,
            draw_seed(self.random_state),
            self.n_jobs,
        )
        self.predictor_, self.n_iter_ = fit_additive(rows, len(self.classes_), config)
        self.terms_, self.intercept_ = self.predictor_.terms, self.predictor_.intercept
        importances = np.zeros(self.n_features_in_)
        for term in self.terms_:
            importances[list(term.features)] += term.importance / len(term.features)
        self.feature_importances_ = importances / (importances.sum() or 1)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the scores: `intercept_` plus the effect of every term.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log-odds of the second.
        """
        X = self._check_predict_input(X)
        scores = self.predictor_.scores(X, self.n_jobs)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def term_effects(self, X: Any) -> np.ndarray:
        """Look up what each term adds to each sample's scores: the exact reasons for them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_terms) or (n_samples, n_terms, n_classes)
            Their sum over `terms_`, plus `intercept_`, is `decision_function`.
        """
        X = self._check_predict_input(X)
        tables = (term.effects.reshape(-1, len(self.intercept_)) for term in self.terms_)
        looked_up = zip(tables, self.predictor_.cells(X), strict=True)
        effects = np.stack([table[cells] for table, cells in looked_up], axis=1)
        return effects[:, :, 0] if effects.shape[2] == 1 else effects

    def _automatic_rate(self, n_rows: int) -> float:
        usual = 0.05 * max(1, n_rows / 1000) ** (1 / 3)
        return min(0.5, max(usual, _EFFECTIVE_ROUNDS / self.max_rounds))
