"""Brier scores of naive Bayes and a linear SVM on made-up rows, before and after calibration."""

from sklearn.calibration import CalibratedClassifierCV, CalibrationDisplay
from sklearn.datasets import make_classification
from sklearn.metrics import brier_score_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

X, y = make_classification(3000, 12, n_informative=2, n_redundant=8, random_state=0)
models = [
    GaussianNB(),
    CalibratedClassifierCV(GaussianNB(), cv=2, method="isotonic"),
    CalibratedClassifierCV(LinearSVC(C=10), cv=2),
]
scores = {}
for number, model in enumerate(models):
    shown = CalibrationDisplay.from_estimator(model.fit(X[:500], y[:500]), X[500:], y[500:])
    scores[number] = brier_score_loss(y[500:], shown.y_prob)
