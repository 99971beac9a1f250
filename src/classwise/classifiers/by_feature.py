"""What the additive model and the scorecard share: each feature has a kind, codes and a sign."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.inputs import require_two_classes, row_weights
from classwise.classifiers.parameters import ARRAY, NONE, Rule, integer, one_of
from classwise.classifiers.trees.bins import MAX_BINS
from classwise.classifiers.trees.boosting.categories import (
    categorical_mask,
    encode_categories,
    find_categories,
)
from classwise.classifiers.trees.checks import monotone_signs, positions


class TrainingSet(NamedTuple):
    """The rows that weigh anything, and each feature's kind, monotonic sign and special codes."""

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    categorical: np.ndarray
    signs: np.ndarray
    special_codes: list[np.ndarray]


class PerFeatureClassifier(ProbabilisticClassifier):
    """A classifier that bins each feature by itself, with bins for categories and special codes."""

    _takes_nan = True
    _rules: ClassVar[dict[str, Rule]] = {
        "categorical_features": one_of("from_dtype", None) | ARRAY,
        "special_codes": ARRAY | NONE,
        "monotonic_cst": ARRAY | NONE,
    }

    categorical_features: Any
    class_weight: Any

    def _training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        """Check the arguments of `fit`, and set `categories_`, `classes_` and the features."""
        self._check_parameters()
        self.categories_ = find_categories(self.categorical_features, X)
        values = self._check_fit_input(encode_categories(self.categories_, X))
        labels = self._fit_labels(y, len(values))
        require_two_classes(labels)
        y, weight = labels.y, row_weights(labels, sample_weight, self.class_weight)
        if weight is None:
            weight = np.ones(len(y))
        elif not weight.all():
            values, y, weight = (array[weight > 0] for array in (values, y, weight))
        categorical = categorical_mask(self.categorical_features, X, self.n_features_in_)
        signs, codes = monotone_signs(self, categorical), _special_codes(self, values, categorical)
        return TrainingSet(values, y, weight, categorical, signs, codes)

    def _check_predict_input(self, X: Any, finite: bool = True) -> Matrix:
        X = encode_categories(getattr(self, "categories_", {}), X)
        return super()._check_predict_input(X, finite)


def by_position(estimator: Any, parameter: str) -> dict[int, Any]:
    """Return a dict parameter with positions for its keys, once X has been checked."""
    is_position = integer(at_least=0, at_most=estimator.n_features_in_ - 1).accepts
    names = getattr(estimator, "feature_names_in_", None)
    return {
        int(key) if is_position(key) else positions([key], names, parameter)[0]: value
        for key, value in (getattr(estimator, parameter) or {}).items()
    }


def _special_codes(estimator: Any, X: np.ndarray, categorical: np.ndarray) -> list[np.ndarray]:
    """Return each feature's codes in ascending order, as float32 where X has them so."""
    given: Any = () if estimator.special_codes is None else estimator.special_codes
    if isinstance(given, Mapping):
        given = by_position(estimator, "special_codes")
    else:
        given = dict.fromkeys(np.flatnonzero(~categorical).tolist(), given)
    codes = [np.empty(0)] * len(categorical)
    for j, listed in given.items():
        exact = np.array(listed, np.float64, ndmin=1)
        if len(exact):
            rounded = exact.astype(np.float32)
            is_rounded = np.isin(rounded, X[:, j]) & ~np.isin(exact, X[:, j])
            codes[j] = np.unique(np.where(is_rounded, rounded, exact))
        if categorical[j] or len(codes[j]) > MAX_BINS or not np.isfinite(codes[j]).all():
            raise ValueError(
                f"special_codes must give a numeric column at most {MAX_BINS} finite numbers, "
                f"not {listed!r} for column {j}."
            )
    return codes
