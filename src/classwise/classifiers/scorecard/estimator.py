"""The scorecard classifier."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from classwise import defaults
from classwise.classifiers.by_feature import PerFeatureClassifier, TrainingSet, by_position
from classwise.classifiers.parameters import (
    ARRAY,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Rule,
    hyperparameters,
    instance,
    integer,
    number,
)
from classwise.classifiers.scorecard.binning import FeatureSpec
from classwise.classifiers.scorecard.predictor import OneVsRestScorecards, Scale
from classwise.classifiers.scorecard.solver import ScorecardConfig, fit_scorecard
from classwise.classifiers.trees.boosting.categories import (
    category_codes,
)

if TYPE_CHECKING:
    import polars as pl


@hyperparameters(kw_only=True)
class ScorecardClassifier(PerFeatureClassifier):
    """A points scorecard: a few bins for each chosen feature, and whole points for each bin.

    Each feature gets the bins of highest penalised likelihood, with round edges. They are monotone
    unless a turn gains more than chance would. Missing values and special codes have their own.
    Logistic regression on the bins' weights of evidence then selects the features, and reverses
    none. The probability follows from a row's total alone: the odds against the event are
    `base_odds * 2 ** ((total - base_points) / points_to_double)`.

    With more than two classes, each has a scorecard against the rest.

    Parameters
    ----------
    max_bins : int, default=8
        The most intervals or groups of categories for a feature.
    min_bin_size : float, default=0.02
        The least share of the weight in each of them.
    max_features : int, default=20
        The most features in the scorecard.
    alpha : float, default=1.5
        The penalty on a feature's coefficient for each of its bins. More keeps fewer features.
    bins : dict, default=None
        Bins set by hand, by a feature's name or position: the edges of a numeric one, as in
        `{"age": [25, 40]}`, or groups of categories, as in `{"area": [["a", "b"], "c"]}`. An edge
        belongs to the bin above it. Such a feature is always in the scorecard.
    base_points : float, default=600
        The total at which the odds are `base_odds`.
    base_odds : float, default=50
        The odds against the event at `base_points`.
    points_to_double : float, default=20
        The points that double those odds. If negative, more points make the event likelier.
    pos_label : label, default=None
        The event, of two classes. By default the second.
    categorical_features : array-like, "from_dtype" or None, default="from_dtype"
        The names, positions or mask of the categorical features. "from_dtype" takes a frame's
        categorical columns, in which a label that `fit` did not see counts as missing.
    special_codes : array-like or dict, default=None
        Numbers that are no quantities, such as -9 for "no record", and so get bins of their own.
        A list applies to every numeric feature; a dict maps a name or position to a list.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        1 if the second of two classes may only get likelier as a feature rises, -1 for the reverse,
        and 0 for neither. Missing values and special codes are outside the order.
    class_weight : dict or "balanced", default=None
        The weight of each class. "balanced" gives all classes the same total weight.
    n_jobs : int, default=None
        The threads for binning and predicting.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a frame with string names.
    information_values_ : ndarray of shape (n_features,) or (n_classes, n_features)
        The information value of each feature's bins, whether or not it was selected.
    predictor_ : ScorecardPredictor or OneVsRestScorecards
        The fitted model as plain lookup tables.
    categories_ : dict
        For each categorical column of a frame, the label of each code.

    Examples
    --------
    >>> X = [[age] for age in range(20, 60)]
    >>> y = [1, 1, 1, 0] * 5 + [0, 0, 0, 1] * 5
    >>> model = ScorecardClassifier(bins={0: [40]}).fit(X, y)
    >>> model.scorecard().select("bin", "rows", "event_rate").rows()
    [('(-inf, 40)', 20, 0.75), ('[40, inf)', 20, 0.25), ('missing', 0, None)]
    >>> model.points([[40]]).tolist() == [model.scorecard()["points"][1]]
    True
    """

    _takes_fortran = True
    _rules: ClassVar[dict[str, Rule]] = PerFeatureClassifier._rules | {
        "max_bins": integer(at_least=2),
        "min_bin_size": number(at_least=0, at_most=0.5),
        "max_features": integer(at_least=1),
        "alpha": NON_NEGATIVE,
        "bins": instance(Mapping) | NONE,
        "base_points": number(at_least=-1e6, at_most=1e6),
        "base_odds": POSITIVE,
        "points_to_double": number(at_least=1, at_most=1000) | number(at_least=-1000, at_most=-1),
    }

    max_bins: int = 8
    min_bin_size: float = 0.02
    max_features: int = 20
    alpha: float = 1.5
    bins: Any = None
    base_points: float = defaults.SCALE[0]
    base_odds: float = defaults.SCALE[1]
    points_to_double: float = defaults.SCALE[2]
    pos_label: Any = None
    categorical_features: Any = "from_dtype"
    special_codes: Any = None
    monotonic_cst: Any = None
    class_weight: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the bins, select the features, and set the points.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows. NaN marks a missing value.
        y : array-like of shape (n_samples,)
            Their class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each stands for. None counts each once.

        Returns
        -------
        self : ScorecardClassifier
            The fitted estimator.
        """
        rows = self._training_set(X, y, sample_weight)
        event, n_classes = self._event(), len(self.classes_)
        config = ScorecardConfig(
            self._specs(rows),
            self.max_bins,
            self.min_bin_size,
            self.max_features,
            self.alpha,
            Scale(float(self.base_points), float(self.base_odds), float(self.points_to_double)),
            self.n_jobs,
        )
        if n_classes == 2:
            fitted = fit_scorecard(rows.X, rows.y == 1, rows.weight, event, config)
            self.predictor_, self.information_values_ = fitted
        else:
            fits = [
                fit_scorecard(rows.X, rows.y == k, rows.weight, 1, config) for k in range(n_classes)
            ]
            self.predictor_ = OneVsRestScorecards(tuple(card for card, _ in fits))
            self.information_values_ = np.array([found for _, found in fits])
        return self

    def points(self, X: Any) -> np.ndarray:
        """Add up each sample's points.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The totals, as whole numbers.
        """
        X = self._check_predict_input(X)
        if isinstance(self.predictor_, OneVsRestScorecards):
            return np.column_stack([card.totals(X) for card in self.predictor_.cards])
        return self.predictor_.totals(X)

    def scorecard(self) -> "pl.DataFrame":
        """Return the points table, with the most informative feature first.

        Returns
        -------
        polars.DataFrame
            For each `column` and `bin`: its training `rows`, their `event_rate`, their weight of
            evidence against the event, `woe`, and its `points`. With more than two classes, each
            row also has its `class`.
        """
        import polars as pl

        from classwise.classifiers.scorecard.table import Wording, points_table

        check_is_fitted(self)

        def wording(j: int) -> Wording:
            name = self.feature_names_in_[j] if hasattr(self, "feature_names_in_") else f"x{j}"
            labels = self._labels_of(j)
            return Wording(name, None if labels is None else dict(enumerate(labels)))

        if not isinstance(self.predictor_, OneVsRestScorecards):
            return points_table(self.predictor_, wording)
        return pl.concat(
            points_table(card, wording).with_columns(pl.lit(label).alias("class"))
            for card, label in zip(self.predictor_.cards, self.classes_.tolist(), strict=True)
        )

    def _event(self) -> int:
        classes = self.classes_.tolist()
        if self.pos_label is None:
            return 1
        if len(classes) > 2 or self.pos_label not in classes:
            raise ValueError(f"pos_label={self.pos_label!r} must be one of two classes: {classes}.")
        return classes.index(self.pos_label)

    def _labels_of(self, j: int) -> list[Any] | None:
        """Return the labels of a frame's categorical column. Unnamed columns are numbered."""
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return self.categories_.get(names[j])

    def _specs(self, rows: TrainingSet) -> list[FeatureSpec]:
        categorical, codes, signs = rows.categorical, rows.special_codes, rows.signs
        by_hand = {
            j: self._groups(j, given) if categorical[j] else _edges(given)
            for j, given in by_position(self, "bins").items()
        }
        return [
            FeatureSpec(bool(categorical[j]), codes[j], int(signs[j]), by_hand.get(j))
            for j in range(len(signs))
        ]

    def _groups(self, j: int, given: Any) -> list[list[float]]:
        labels, listed = self._labels_of(j), given if ARRAY.accepts(given) else [given]
        groups = [list(group) if ARRAY.accepts(group) else [group] for group in listed]
        if labels is not None:
            groups = [category_codes(labels, group).tolist() for group in groups]
        codes = np.array([code for group in groups for code in group], np.float64)
        if np.isnan(codes).any() or len(set(codes)) < len(codes) or not all(groups):
            raise ValueError(f"bins must name categories that occur, each once, not {given!r}.")
        return groups


def _edges(given: Any) -> np.ndarray:
    if not (ARRAY.accepts(given) and all(map(number(above=-np.inf, below=np.inf).accepts, given))):
        raise ValueError(f"bins must give a numeric column a list of finite edges, not {given!r}.")
    return np.unique(np.array(list(given), np.float64))
