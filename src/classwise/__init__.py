"""Compare every classical classifier on your data, and get a model, a report and reasons.

Names are imported on first use, so that the command and a loaded model start without paying for
scikit-learn, Matplotlib or the learners.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from classwise.version import __version__ as __version__

if TYPE_CHECKING:
    from classwise import metrics as metrics
    from classwise import plots as plots
    from classwise.api.auto import AutoClassifier as AutoClassifier
    from classwise.api.model import Model as Model
    from classwise.api.model import load as load
    from classwise.api.read import read as read
    from classwise.api.run import Run as Run
    from classwise.api.train import train as train
    from classwise.classifiers.adaboost.estimator import AdaBoostClassifier as AdaBoostClassifier
    from classwise.classifiers.additive.estimator import AdditiveClassifier as AdditiveClassifier
    from classwise.classifiers.bayes.bernoulli import BernoulliNB as BernoulliNB
    from classwise.classifiers.bayes.categorical import CategoricalNB as CategoricalNB
    from classwise.classifiers.bayes.gaussian import GaussianNB as GaussianNB
    from classwise.classifiers.bayes.multinomial import ComplementNB as ComplementNB
    from classwise.classifiers.bayes.multinomial import MultinomialNB as MultinomialNB
    from classwise.classifiers.discriminant.linear import (
        LinearDiscriminantAnalysis as LinearDiscriminantAnalysis,
    )
    from classwise.classifiers.discriminant.quadratic import (
        QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis,
    )
    from classwise.classifiers.linear.logistic import LogisticRegression as LogisticRegression
    from classwise.classifiers.linear.logistic_cv import (
        LogisticRegressionCV as LogisticRegressionCV,
    )
    from classwise.classifiers.linear.sgd import SGDClassifier as SGDClassifier
    from classwise.classifiers.linear.svc import LinearSVC as LinearSVC
    from classwise.classifiers.mlp.estimator import MLPClassifier as MLPClassifier
    from classwise.classifiers.neighbors.estimators import (
        KNeighborsClassifier as KNeighborsClassifier,
    )
    from classwise.classifiers.neighbors.estimators import (
        KNeighborsRegressor as KNeighborsRegressor,
    )
    from classwise.classifiers.scorecard.estimator import ScorecardClassifier as ScorecardClassifier
    from classwise.classifiers.svm.svc import SVC as SVC
    from classwise.classifiers.trees.boosting.classic import (
        GradientBoostingClassifier as GradientBoostingClassifier,
    )
    from classwise.classifiers.trees.boosting.hist import (
        HistGradientBoostingClassifier as HistGradientBoostingClassifier,
    )
    from classwise.classifiers.trees.decision_tree import (
        DecisionTreeClassifier as DecisionTreeClassifier,
    )
    from classwise.classifiers.trees.forest import ExtraTreesClassifier as ExtraTreesClassifier
    from classwise.classifiers.trees.forest import RandomForestClassifier as RandomForestClassifier
    from classwise.errors import InputError as InputError

_HOMES = {
    "InputError": "errors",
    "metrics": "metrics",
    "plots": "plots",
    "read": "api.read",
    "train": "api.train",
    "load": "api.model",
    "Model": "api.model",
    "Run": "api.run",
    "AutoClassifier": "api.auto",
    "LogisticRegression": "classifiers.linear.logistic",
    "LinearSVC": "classifiers.linear.svc",
    "SGDClassifier": "classifiers.linear.sgd",
    "GaussianNB": "classifiers.bayes.gaussian",
    "MultinomialNB": "classifiers.bayes.multinomial",
    "ComplementNB": "classifiers.bayes.multinomial",
    "BernoulliNB": "classifiers.bayes.bernoulli",
    "CategoricalNB": "classifiers.bayes.categorical",
    "KNeighborsClassifier": "classifiers.neighbors.estimators",
    "KNeighborsRegressor": "classifiers.neighbors.estimators",
    "DecisionTreeClassifier": "classifiers.trees.decision_tree",
    "RandomForestClassifier": "classifiers.trees.forest",
    "ExtraTreesClassifier": "classifiers.trees.forest",
    "GradientBoostingClassifier": "classifiers.trees.boosting.classic",
    "HistGradientBoostingClassifier": "classifiers.trees.boosting.hist",
    "LinearDiscriminantAnalysis": "classifiers.discriminant.linear",
    "QuadraticDiscriminantAnalysis": "classifiers.discriminant.quadratic",
    "AdaBoostClassifier": "classifiers.adaboost.estimator",
    "LogisticRegressionCV": "classifiers.linear.logistic_cv",
    "AdditiveClassifier": "classifiers.additive.estimator",
    "ScorecardClassifier": "classifiers.scorecard.estimator",
    "SVC": "classifiers.svm.svc",
    "MLPClassifier": "classifiers.mlp.estimator",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'classwise' has no attribute {name!r}")
    module = import_module(f"classwise.{_HOMES[name]}")
    globals()[name] = module if _HOMES[name] == name else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
