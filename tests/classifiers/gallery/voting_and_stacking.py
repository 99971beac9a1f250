"""Three classifiers alone, voting and stacked, on made-up columns of numbers and categories."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import RocCurveDisplay
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

numbers, y = make_classification(1500, 5, n_informative=3, shuffle=True, random_state=0)
X = (
    pd.DataFrame(numbers[:, 1:])
    .add_prefix("x")
    .assign(size=np.where(numbers[:, 0] > 0, "large", "small"))
)
columns = make_column_transformer((OneHotEncoder(), ["size"]), remainder=StandardScaler())
members = [
    ("linear", LogisticRegression()),
    ("forest", RandomForestClassifier(20, random_state=0)),
    ("bayes", GaussianNB()),
]
blends = [
    ("vote", VotingClassifier(members, voting="soft", weights=[1, 2, 1])),
    ("stack", StackingClassifier(members, LogisticRegression(), cv=2)),
]
scores = {}
for name, model in members + blends:
    fitted = make_pipeline(columns, model).fit(X[:500], y[:500])
    scores[name] = RocCurveDisplay.from_estimator(fitted, X[500:], y[500:]).roc_auc
