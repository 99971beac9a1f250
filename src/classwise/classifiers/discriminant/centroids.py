"""Nearest shrunken centroids (Tibshirani, Hastie, Narasimhan and Chu, 2002).

It is Gaussian naive Bayes with one variance for all classes, and so linear. Each class's mean moves
towards the overall mean by `threshold` standard errors, and a feature whose means all get there
drops out. With `spike_and_slab`, a mean instead keeps the share of its shift that is about the
posterior probability of that shift being real, so that clear shifts are not shrunk.

scikit-learn's `NearestCentroid` takes no row weights.
"""

from typing import Any, Self

import numpy as np
from scipy.special import expit

from classwise.classifiers.base import ProbabilisticClassifier
from classwise.classifiers.inputs import require_two_classes, sample_weight_or_ones
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.parameters import hyperparameters


@hyperparameters()
class ShrunkenCentroids(ProbabilisticClassifier):
    """Classifies by the nearest class mean, after the means are soft-thresholded."""

    threshold: float = 0.0
    spike_and_slab: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the centroids. A weight counts as so many rows."""
        X = np.asarray(self._check_fit_input(X), np.float64)
        labels = self._fit_labels(y, len(X))
        require_two_classes(labels)
        weight = sample_weight_or_ones(sample_weight, len(X))
        members = (labels.y == np.arange(labels.n_classes)[:, None]) * weight
        counts, total = members.sum(axis=1, keepdims=True).clip(1e-12), weight.sum()
        means, overall = members @ X / counts, weight @ X / total
        spread = np.sqrt(weight @ np.square(X - means[labels.y]) / max(1, total - len(means)))
        # The median keeps a feature that hardly varies from looking strong by chance.
        scale = ((spread + np.median(spread)) / 2).clip(1e-3 * (X.std() or 1))
        shifts = (means - overall) / scale
        error = np.sqrt((1 / counts - 1 / total).clip(1e-12))
        if self.spike_and_slab:  # The odds are even at the threshold.
            shifts *= expit(self.threshold * (np.abs(shifts) / error - self.threshold))
        else:
            shifts -= shifts.clip(-self.threshold * error, self.threshold * error)
        coef = shifts / scale
        intercept = np.log(counts[:, 0]) - np.square(shifts).sum(axis=1) / 2 - coef @ overall
        if labels.n_classes == 2:
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        self.predictor_ = LinearPredictor(np.ascontiguousarray(coef.T), intercept)
        return self
