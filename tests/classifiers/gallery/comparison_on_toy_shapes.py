"""Nine classifiers on two made-up shapes, with each one's decision regions."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_circles, make_moons
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

models = [
    KNeighborsClassifier(3),
    SVC(kernel="linear", C=0.1),
    SVC(gamma=2),
    DecisionTreeClassifier(max_depth=5, random_state=0),
    RandomForestClassifier(20, max_depth=5, max_features=1, random_state=0),
    MLPClassifier(alpha=1, learning_rate_init=0.02, random_state=0),
    AdaBoostClassifier(n_estimators=20, random_state=0),
    GaussianNB(),
    QuadraticDiscriminantAnalysis(),
]
scores, ax = {}, plt.gca()
for make in make_moons, make_circles:
    X, y = make(1200, noise=0.15 if make is make_moons else 0.05, random_state=0)
    for number, model in enumerate(models):
        fitted = make_pipeline(StandardScaler(), model).fit(X[:300], y[:300])
        DecisionBoundaryDisplay.from_estimator(fitted, X, grid_resolution=8, ax=ax)
        scores[make.__name__, number] = fitted.score(X[300:], y[300:])
