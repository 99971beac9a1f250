"""Which made-up columns matter to a forest, and how its trees disagree."""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.inspection import permutation_importance

X, y = make_classification(1500, 6, n_informative=3, n_redundant=0, shuffle=False, random_state=0)
scores = {}
for kind in RandomForestClassifier, ExtraTreesClassifier:
    forest = kind(250, random_state=0).fit(X[:500], y[:500])
    shuffled = permutation_importance(forest, X[500:], y[500:], n_repeats=1, random_state=0)
    spread = np.std([tree.feature_importances_ for tree in forest.estimators_], axis=0)
    scores[kind.__name__] = [forest.feature_importances_, spread, shuffled.importances_mean]
