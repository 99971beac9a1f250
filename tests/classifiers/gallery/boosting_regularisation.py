"""Boosting's held-out loss by round on made-up rows, and its leaves as a linear model's inputs."""

from sklearn.datasets import make_hastie_10_2
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

X, y = make_hastie_10_2(3000, random_state=0)
scores = {}
for options in {}, {"subsample": 0.5}, {"max_features": 3}:
    model = GradientBoostingClassifier(
        n_estimators=40,
        learning_rate=0.2,
        max_leaf_nodes=4,
        max_depth=None,
        min_samples_split=5,
        random_state=0,
        **options,
    ).fit(X[:800], y[:800])
    scores[repr(options)] = [log_loss(y[1600:], p) for p in model.staged_predict_proba(X[1600:])][
        ::13
    ]
leaves = model.apply(X)[:, :, 0]
linear = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
scores["leaves"] = linear.fit(leaves[800:1600], y[800:1600]).score(leaves[1600:], y[1600:])
