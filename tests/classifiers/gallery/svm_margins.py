"""The margin of a linear SVM on made-up classes of unequal size, with and without weights."""

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import SVC, LinearSVC

X, y = make_blobs([400, 40], centers=[[0, 0], [2, 2]], cluster_std=[1.3, 0.6], random_state=0)
scores = {}
for weights in None, {1: 10}:
    for model in SVC(kernel="linear", class_weight=weights), LinearSVC(class_weight=weights):
        margins = (2 * y - 1) * model.fit(X, y).decision_function(X)
        scores[repr(weights), type(model).__name__] = [
            balanced_accuracy_score(y, model.predict(X)),
            np.mean(margins < 0.99),
            *model.coef_[0],
        ]
