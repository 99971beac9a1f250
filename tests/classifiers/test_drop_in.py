"""scikit-learn's tools, with only the import changed. Its estimators give the expected answers."""

from pkgutil import resolve_name
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, load_wine, make_classification
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
    learning_curve,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale
from sklearn.semi_supervised import SelfTrainingClassifier

import classwise

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

HOMES = {
    "linear_model": ["LogisticRegression", "SGDClassifier"],
    "svm": ["SVC", "LinearSVC"],
    "naive_bayes": ["GaussianNB", "MultinomialNB"],
    "neighbors": ["KNeighborsClassifier"],
    "tree": ["DecisionTreeClassifier"],
    "ensemble": ["RandomForestClassifier", "ExtraTreesClassifier", "GradientBoostingClassifier"],
    "neural_network": ["MLPClassifier"],
}
TWINS = SimpleNamespace(
    **{name: resolve_name(f"sklearn.{home}:{name}") for home in HOMES for name in HOMES[home]}
)
X, y = load_wine(return_X_y=True)
X = scale(X)
# Only the first three columns say anything.
NOISY, SIDES = make_classification(
    600, 8, n_informative=3, n_redundant=0, class_sep=1.5, shuffle=False, random_state=1
)


def calibration(models):
    model = CalibratedClassifierCV(models.LinearSVC(), cv=3)
    return model.fit(X, y).predict_proba(X)


def stacking(models):
    members = [
        ("bayes", models.GaussianNB()),
        ("svm", models.SVC()),
        ("knn", models.KNeighborsClassifier()),
    ]
    return StackingClassifier(members, models.LogisticRegression()).fit(X, y).predict_proba(X)


def soft_voting(models):
    members = [("bayes", models.GaussianNB()), ("logistic", models.LogisticRegression())]
    return cross_val_predict(VotingClassifier(members, voting="soft"), X, y, method="predict_proba")


def one_vs_rest(models):
    return OneVsRestClassifier(models.SVC()).fit(X, y).decision_function(X)


def one_vs_one(models):
    return OneVsOneClassifier(models.SGDClassifier(random_state=0)).fit(X, y).score(X, y)


def recursive_feature_elimination(models):
    return RFE(models.LogisticRegression(), n_features_to_select=4).fit(X, y).ranking_


def selection_by_importance(models):
    forest = models.ExtraTreesClassifier(30, random_state=0)
    return SelectFromModel(forest, max_features=3, threshold=0).fit(NOISY, SIDES).get_support(True)


def importance_by_permutation(models):
    model = models.KNeighborsClassifier().fit(NOISY, SIDES)
    return permutation_importance(model, NOISY, SIDES, n_repeats=2, random_state=0).importances


def learning_curves(models):
    options = {"exploit_incremental_learning": True, "shuffle": True, "random_state": 0}
    return learning_curve(models.GaussianNB(), X, y, train_sizes=[30, 60, 140], **options)[2]


def grid_search_in_other_processes(models):
    search = GridSearchCV(models.SVC(), {"C": [0.03, 1], "gamma": [0.1, 3]}, n_jobs=2)
    return search.fit(X, y).cv_results_["mean_test_score"]


def bagging(models):
    model = BaggingClassifier(models.KNeighborsClassifier(), max_features=0.5, random_state=0)
    return model.fit(NOISY, SIDES).predict_proba(NOISY)


def adaptive_boosting(models):
    model = AdaBoostClassifier(models.DecisionTreeClassifier(max_depth=1), n_estimators=10)
    return model.fit(NOISY, SIDES).estimator_errors_


def a_chain_of_labels(models):
    chain = ClassifierChain(models.LogisticRegression()).fit(X, np.eye(3)[y])
    return chain.predict_proba(X)


def self_training(models):
    partly = np.where(np.arange(len(y)) % 4, -1, y)
    return SelfTrainingClassifier(models.GaussianNB()).fit(X, partly).transduction_


def a_tuned_threshold(models):
    model = TunedThresholdClassifierCV(models.GaussianNB(), scoring="f1")
    return model.fit(NOISY, SIDES).best_threshold_


def effect_curves(models):
    model = models.MLPClassifier(max_iter=30, shuffle=False, random_state=0).fit(X, y)
    return partial_dependence(model, X, [0], grid_resolution=5)["average"]


def text_in_a_pipeline(models):
    texts = ["win a prize now", "lunch at noon", "a prize for you", "see you at lunch"]
    model = make_pipeline(TfidfVectorizer(), models.MultinomialNB())
    return model.fit(texts, ["spam", "ham"] * 2).predict_proba(["prize", "noon"])


def mixed_columns_in_a_frame(models):
    frame, species = load_iris(return_X_y=True, as_frame=True)
    frame["size"] = np.where(frame.pop("petal width (cm)") > 1, "large", "small")
    steps = make_column_transformer((OneHotEncoder(), ["size"]), remainder=StandardScaler())
    kinds = models.RandomForestClassifier, models.GradientBoostingClassifier
    pipelines = [make_pipeline(steps, kind(n_estimators=30, random_state=0)) for kind in kinds]
    return [cross_val_score(p, frame, species, scoring="roc_auc_ovr").mean() for p in pipelines]


@pytest.mark.parametrize(
    ("use", "tolerance"),
    [
        (calibration, 5e-3),
        (stacking, 5e-3),
        (soft_voting, 5e-3),
        (one_vs_rest, 5e-3),
        (one_vs_one, 0.02),
        (recursive_feature_elimination, 0),
        (selection_by_importance, 0),
        (importance_by_permutation, 0),
        (learning_curves, 0),
        (grid_search_in_other_processes, 0.01),
        (bagging, 1e-12),
        (adaptive_boosting, 1e-9),
        (a_chain_of_labels, 5e-3),
        (self_training, 0),
        (a_tuned_threshold, 1e-9),
        (effect_curves, 1e-9),
        (text_in_a_pipeline, 1e-12),
        (mixed_columns_in_a_frame, 0.02),
    ],
)
def test_the_answer_is_scikit_learns(use, tolerance):
    assert_allclose(use(classwise), use(TWINS), rtol=0, atol=tolerance)
