"""What the single tree and the forests share: their hyperparameters, labels and predictions."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.inputs import row_weights
from classwise.classifiers.trees.binning import BinnedMatrix
from classwise.classifiers.trees.cart.solver import CartGrower, label_rows
from classwise.classifiers.trees.cart.state import PARAMS, LabelledRows
from classwise.classifiers.trees.checks import (
    features_per_split,
    monotone_signs,
    row_count,
)
from classwise.classifiers.trees.grown import GrownTrees


class TreeClassifier(ProbabilisticClassifier):
    """A classifier that averages classification trees."""

    _takes_sparse: ClassVar[bool] = True
    _takes_nan: ClassVar[bool] = True
    _takes_outputs: ClassVar[bool] = True
    _takes_fortran: ClassVar[bool] = True

    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic_cst: Any
    _grown: GrownTrees
    _float64_columns: np.ndarray

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the decrease in impurity."""
        check_is_fitted(self)
        return self._grown.importances()

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Labels from `classes_`.
        """
        if getattr(self, "n_outputs_", None) != 1:
            return super().predict(X)
        X = self._check_predict_input(X)
        return self.classes_.take(self.predictor_.predict_indices(X, self.n_jobs))

    def _fit_rows(self, y: Any, n_rows: int, sample_weight: Any, class_weight: Any) -> LabelledRows:
        labels = self._fit_labels(y, n_rows)
        n_classes = [len(classes) for classes in labels.classes]
        self.n_outputs_ = len(n_classes)
        self.n_classes_ = np.array(n_classes) if len(n_classes) > 1 else n_classes[0]
        weights = row_weights(labels, sample_weight, class_weight)
        weights = np.ones(n_rows) if weights is None else weights
        if not 0 < weights.sum() < np.inf:
            raise ValueError("The sample and class weights must have a positive, finite total.")
        return label_rows(labels.codes, n_classes, weights)

    def _grower(
        self, binned: BinnedMatrix, rows: LabelledRows, splitter: str, n_draws: int, balance: bool
    ) -> CartGrower:
        """Translate the hyperparameters for the kernels, whose sizes count rows times outputs."""
        n_rows, n_outputs = rows.labels.shape
        min_leaf = row_count(self.min_samples_leaf, n_rows)
        params = np.zeros(1, PARAMS)
        params["n_outputs"], params["n_classes"] = n_outputs, np.sum(self.n_classes_)
        params["entropy"] = self.criterion != "gini"
        params["random_splits"] = splitter == "random"
        params["max_depth"] = min(self.max_depth or n_rows, n_rows)
        params["min_split"] = max(row_count(self.min_samples_split, n_rows), 2 * min_leaf)
        params["min_split"] *= n_outputs
        params["min_leaf"] = min_leaf * n_outputs
        params["min_weight_fraction"] = self.min_weight_fraction_leaf
        params["max_features"] = features_per_split(self.max_features, self.n_features_in_)
        params["max_leaves"] = min(self.max_leaf_nodes or 0, n_rows)
        params["min_decrease"] = self.min_impurity_decrease
        params["ccp_alpha"] = self.ccp_alpha
        params["n_draws"], params["balance"] = n_draws, balance
        return CartGrower(binned, rows, params, monotone_signs(self), self.n_jobs)

    def _keep(self, grown: GrownTrees) -> None:
        self._grown, self.predictor_ = grown, grown.predictor

    def _leaves(self, X: Any) -> np.ndarray:
        X = self._check_predict_input(X)
        return self.predictor_.apply(X, self.n_jobs).astype(np.intp)
