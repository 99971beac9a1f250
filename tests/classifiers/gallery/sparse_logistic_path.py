"""Coefficients along an L1 path, and the penalty that cross-validation picks."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.preprocessing import scale
from sklearn.svm import l1_min_c

X, y = load_breast_cancer(return_X_y=True)
X = scale(X[:, :10])
model, scores = LogisticRegression(l1_ratio=1, solver="liblinear", tol=1e-7, max_iter=10_000), {}
for factor in 2, 10, 30:
    scores[factor] = model.set_params(C=factor * l1_min_c(X, y, loss="log")).fit(X, y).coef_.copy()
tuned = LogisticRegressionCV(
    Cs=5, cv=3, l1_ratios=(0,), scoring="neg_log_loss", use_legacy_attributes=False
).fit(X, y)
scores |= {"C": tuned.C_, "losses": tuned.scores_.mean(axis=0), "score": tuned.score(X, y)}
