"""Classifiers that see the digits one batch at a time."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import CategoricalNB, MultinomialNB
from sklearn.utils import gen_batches, shuffle

X, y = shuffle(*load_digits(return_X_y=True), random_state=0)
scores = {}
for model, rows in [
    (SGDClassifier(average=True, random_state=0), X / 16),
    (MultinomialNB(), X),
    (CategoricalNB(min_categories=5), X // 4),
]:
    for batch in [*gen_batches(1000, 250)] * 2:
        model.partial_fit(rows[batch], y[batch], classes=np.arange(10))
    scores[type(model).__name__] = model.score(rows[1000:], y[1000:])
