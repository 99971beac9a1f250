"""Accuracy and size along a tree's path of cost-complexity pruning, on made-up rows."""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

X, y = make_classification(2000, 6, n_informative=4, flip_y=0.1, random_state=0)
path = DecisionTreeClassifier(random_state=0).cost_complexity_pruning_path(X[:500], y[:500])
scores = {"impurities": path.impurities[-4:]}
for step in 2, 4, 8:
    alpha = path.ccp_alphas[-step] * 1.001
    tree = DecisionTreeClassifier(random_state=0, ccp_alpha=alpha).fit(X[:500], y[:500])
    nodes = tree.tree_
    depths = np.asarray(tree.decision_path(X).sum(axis=1))
    scores[step] = [
        tree.score(X[500:], y[500:]),
        nodes.node_count,
        nodes.max_depth,
        nodes.feature[0],
        depths.mean(),
    ]
