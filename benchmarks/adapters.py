"""Peers that are not scikit-learn classifiers, given that interface at the least cost to them."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class _Adapter(ClassifierMixin, BaseEstimator):
    """Labels are class indices, so the likeliest column is the prediction."""

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)


class FaissNeighbors(_Adapter):
    """A vote of the five nearest rows in faiss's exact index."""

    def fit(self, X: Any, y: np.ndarray) -> Self:
        from faiss import IndexFlatL2

        self.index_, self.y_ = IndexFlatL2(X.shape[1]), y
        self.index_.add(X)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        labels = self.y_[self.index_.search(X, 5)[1]]
        votes = np.zeros((len(labels), self.y_.max() + 1))
        for column in labels.T:
            votes[np.arange(len(votes)), column] += 0.2
        return votes


class YdfBoosting(_Adapter):
    """YDF's 100 trees of 31 leaves, with exact cuts, which it predicts from fastest."""

    def fit(self, X: Any, y: np.ndarray, sample_weight: Any = None) -> Self:
        from ydf import GradientBoostedTreesLearner

        weights = {} if sample_weight is None else {"weight": sample_weight}
        learner = GradientBoostedTreesLearner(
            label="y",
            weights="weight" if weights else None,
            num_trees=100,
            shrinkage=0.1,
            growing_strategy="BEST_FIRST_GLOBAL",
            max_num_nodes=31,
            max_depth=-1,
            min_examples=20,
            use_hessian_gain=True,
            validation_ratio=0.0,
            early_stopping="NONE",
            num_threads=1,  # On two cores it fits faster so. It still predicts on all.
        )
        self.model_ = learner.train({"X": np.ascontiguousarray(X), "y": y} | weights, verbose=0)
        self.order_ = np.argsort([int(name) for name in self.model_.label_classes()])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        proba = self.model_.predict({"X": np.ascontiguousarray(X)})
        return (np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba)[:, self.order_]
