"""AdaBoost's error after each round, on made-up nested rings."""

from sklearn.datasets import make_gaussian_quantiles
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import zero_one_loss
from sklearn.tree import DecisionTreeClassifier

X, y = make_gaussian_quantiles(n_samples=2000, n_features=4, n_classes=3, random_state=0)
weak = DecisionTreeClassifier(max_leaf_nodes=6)
model = AdaBoostClassifier(weak, n_estimators=30, random_state=0).fit(X[:700], y[:700])
scores = {
    "held out": [zero_one_loss(y[700:], stage) for stage in model.staged_predict(X[700:])][::5],
    "weighted": model.estimator_errors_[: len(model)].mean(),
    "first tree": model[0].score(X, y),
    "importances": model.feature_importances_,
}
