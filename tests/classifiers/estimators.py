"""The table of estimators that the contract suite runs over. A new estimator adds one entry."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.datasets import make_classification
from sklearn.utils import get_tags

import classwise

WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
# scikit-learn exempts the twins from the same checks.
SAMPLED = dict.fromkeys(WEIGHT_CHECKS, "random draws differ between weighted and repeated rows")
ITERATIVE = dict.fromkeys(WEIGHT_CHECKS, "the solver stops short of the check's tolerance")
BINNED = dict.fromkeys(WEIGHT_CHECKS, "bins and leaf sizes count rows, not weights")


@dataclass(frozen=True)
class Entry:
    name: str
    settings: dict = field(default_factory=dict)
    exempt: dict = field(default_factory=dict)  # checks that the twin is exempt from, and why
    by_check: dict = field(default_factory=dict)  # settings that the twin gets for single checks
    endless: dict = field(default_factory=dict)  # settings that make a fit take very long
    has_twin: bool = True

    def build(self, **settings):
        model = getattr(classwise, self.name)(**(self.settings | settings))
        return model.set_params(random_state=0) if "random_state" in model.get_params() else model

    def data(self, n_samples=300, n_classes=3, n_features=8):
        """Made-up rows that the estimator can learn from, a third of whose cells are zero."""
        X, y = make_classification(
            n_samples,
            n_features,
            n_informative=6,
            n_classes=n_classes,
            n_clusters_per_class=1,
            class_sep=1.5,
            random_state=0,
        )
        X[np.abs(X) < 0.8] = 0
        if get_tags(self.build()).input_tags.positive_only:
            X = np.clip(np.round(X + 1), 0, 3)
        return X, y


ENTRIES = [
    # linear
    Entry("LogisticRegression", exempt=ITERATIVE),
    Entry("LogisticRegressionCV", {"Cs": [0.1, 1.0], "cv": 3}, ITERATIVE),
    Entry("LinearSVC", exempt=ITERATIVE),
    Entry("SGDClassifier", exempt=SAMPLED, endless={"max_iter": 10**6, "tol": None}),
    # bayes
    Entry("GaussianNB"),
    Entry("MultinomialNB"),
    Entry("ComplementNB"),
    Entry("BernoulliNB"),
    Entry("CategoricalNB"),
    # discriminant
    Entry("LinearDiscriminantAnalysis"),
    Entry("QuadraticDiscriminantAnalysis", {"reg_param": 0.01}),
    # neighbors
    Entry("KNeighborsClassifier"),
    Entry("KNeighborsRegressor"),
    # trees
    Entry("DecisionTreeClassifier"),
    Entry("RandomForestClassifier", {"n_estimators": 10}, SAMPLED, endless={"n_estimators": 5000}),
    Entry("ExtraTreesClassifier", {"n_estimators": 10}, endless={"n_estimators": 5000}),
    # boosting
    Entry(
        "HistGradientBoostingClassifier",
        {"max_iter": 10, "min_samples_leaf": 5},
        BINNED,
        endless={"max_iter": 10**5, "early_stopping": False},
    ),
    Entry(
        "GradientBoostingClassifier", {"n_estimators": 10}, BINNED, endless={"n_estimators": 10**5}
    ),
    Entry("AdaBoostClassifier", {"n_estimators": 10}, endless={"n_estimators": 10**5}),
    # additive
    Entry("AdditiveClassifier", exempt=SAMPLED, has_twin=False),
    # scorecard
    Entry("ScorecardClassifier", has_twin=False),
    # svm
    Entry("SVC", exempt=ITERATIVE, endless={"C": 1e6}),
    # mlp
    Entry(
        "MLPClassifier",
        {"max_iter": 100},
        by_check={WEIGHT_CHECKS[0]: {"solver": "lbfgs"}},
        endless={"max_iter": 10**6, "n_iter_no_change": 10**6},
    ),
]


def each_of(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.name)


CLASSIFIERS = [entry for entry in ENTRIES if not entry.name.endswith("Regressor")]
every_estimator, every_classifier = each_of(ENTRIES), each_of(CLASSIFIERS)
every_twin = each_of([entry for entry in ENTRIES if entry.has_twin])
every_twin_classifier = each_of([entry for entry in CLASSIFIERS if entry.has_twin])


def outputs(model, X):
    """The most detailed numbers that the model gives for these rows."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    return model.decision_function(X) if is_classifier(model) else model.predict(X)
