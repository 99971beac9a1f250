"""How much a grid search flatters itself."""

from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.svm import SVC

X, y = load_iris(return_X_y=True)
folds = KFold(3, shuffle=True, random_state=0)
search = GridSearchCV(SVC(), {"C": [1, 30], "gamma": [0.01, 0.1]}, cv=folds)
scores = {
    "flat": search.fit(X, y).cv_results_["mean_test_score"],
    "nested": cross_val_score(search, X, y, cv=folds).mean(),
}
