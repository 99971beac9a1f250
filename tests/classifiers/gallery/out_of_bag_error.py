"""A forest's out-of-bag error as it grows, on made-up rows."""

from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

X, y = make_classification(700, 12, n_informative=6, n_clusters_per_class=1, random_state=0)
scores = {}
for max_features in "sqrt", None:
    forest = RandomForestClassifier(
        warm_start=True, oob_score=True, max_features=max_features, random_state=0
    )
    scores[max_features] = [
        forest.set_params(n_estimators=size).fit(X, y).oob_score_ for size in (25, 40)
    ]
