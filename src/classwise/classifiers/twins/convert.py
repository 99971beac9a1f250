"""Each estimator's twin. Most need only the hyperparameters and the public fitted attributes."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import (
    discriminant_analysis,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    svm,
    tree,
)
from sklearn.base import clone

from classwise.classifiers.base import Estimator
from classwise.classifiers.twins import private, trees

# These hold our own trees or records, or are made by the twin itself.
_NOT_COPIED = ("predictor_", "tree_", "estimators_", "init_", "embedding_")


def _nothing_more(model: Any, twin: Any) -> None:
    """The public attributes are the whole model."""


def _logistic(model: Any, twin: Any) -> None:
    """State the penalty in the parameters that this version of scikit-learn has not deprecated."""
    l2, l1 = model._penalties()
    strength, defaults = l2 + l1, type(twin)().get_params()
    twin.set_params(**{name: defaults[name] for name in ("penalty", "C") if name in defaults})
    twin.set_params(l1_ratio=l1 / strength if l1 else 0.0)
    if "alpha" in defaults:
        twin.set_params(alpha=strength)
    else:
        twin.set_params(C=1 / strength if strength else np.inf)
    if l1 and model.solver != "liblinear":
        twin.set_params(solver="saga")


def _sgd(model: Any, twin: Any) -> None:
    if isinstance(twin.coef_, np.ndarray):
        twin.coef_ = np.ascontiguousarray(twin.coef_)  # Its `partial_fit` takes no other order.


def _logistic_cv(model: Any, twin: Any) -> None:
    """State the penalties as `l1_ratios`, which scikit-learn has not deprecated."""
    ratios = model._grid()[1]
    twin.set_params(l1_ratios=tuple(ratios.tolist()), scoring=model._scoring())
    if "penalty" in twin.get_params():
        twin.set_params(penalty=type(twin)().penalty)
    if ratios.any() and model.solver != "liblinear":
        twin.set_params(solver="saga")


def _linear_discriminant(model: Any, twin: Any) -> None:
    private.complete_linear_discriminant(twin, model._n_features_out)


def _adaboost(model: Any, twin: Any) -> None:
    twin.estimators_ = [_member(estimator) for estimator in model.estimators_]
    # A clone of a twin has its parameters alone.
    twin.estimator_ = clone(twin.estimators_[0])
    twin.estimator = None if model.estimator is None else clone(twin.estimator_)


def _member(estimator: Any) -> Any:
    return as_sklearn(estimator) if isinstance(estimator, Estimator) else deepcopy(estimator)


def _gaussian(model: Any, twin: Any) -> None:
    if model.var_smoothing == 0 and not model._varies.all():
        raise ValueError("scikit-learn cannot score a constant column with var_smoothing=0.")


def _neighbors(model: Any, twin: Any) -> None:
    if hasattr(model, "classes_"):
        classes = model.classes_ if model.outputs_2d_ else [model.classes_]
        columns = [one[codes] for one, codes in zip(classes, model.predictor_.y.T, strict=True)]
        y = np.column_stack(columns) if model.outputs_2d_ else columns[0]
    else:
        y = model._y.copy()
    # Ours takes any `algorithm` with any metric.
    twin.set_params(algorithm="auto").fit(model._search.X.copy(), y)
    if hasattr(model, "feature_names_in_"):
        twin.feature_names_in_ = model.feature_names_in_.copy()


def _svc(model: Any, twin: Any) -> None:
    if hasattr(model, "predict_proba"):
        raise ValueError(
            "scikit-learn's SVC cannot give the same probabilities. For a twin with the same "
            "classes and margins, call set_params(probability=False) first; it needs no new fit."
        )
    breaks_ties = model.predictor_.break_ties and len(model.classes_) > 2
    if breaks_ties and model.decision_function_shape == "ovo":
        raise ValueError(
            "scikit-learn's SVC cannot break ties with decision_function_shape='ovo'. Call "
            "set_params(decision_function_shape='ovr') first; it needs no new fit."
        )
    twin.set_params(break_ties=breaks_ties)
    training_rows = deepcopy(model._rows) if callable(model.kernel) else None
    private.complete_svc(twin, model.predictor_.gamma, model.n_support_.copy(), training_rows)


def _mlp(model: Any, twin: Any) -> None:
    if model.activation == "silu":
        raise ValueError("scikit-learn's MLPClassifier has no activation='silu'.")
    if model.embedding_ is not None:
        raise ValueError("scikit-learn's MLPClassifier has no periodic embedding (n_frequencies).")
    if model.learning_rate == "cosine":
        twin.set_params(learning_rate="constant")
    private.complete_mlp(twin, model._multilabel)


TWINS: dict[type, Callable[[Any, Any], None]] = {
    linear_model.LogisticRegression: _logistic,
    linear_model.SGDClassifier: _sgd,
    linear_model.LogisticRegressionCV: _logistic_cv,
    svm.LinearSVC: _nothing_more,
    svm.SVC: _svc,
    naive_bayes.GaussianNB: _gaussian,
    naive_bayes.MultinomialNB: _nothing_more,
    naive_bayes.ComplementNB: _nothing_more,
    naive_bayes.BernoulliNB: _nothing_more,
    naive_bayes.CategoricalNB: _nothing_more,
    discriminant_analysis.LinearDiscriminantAnalysis: _linear_discriminant,
    discriminant_analysis.QuadraticDiscriminantAnalysis: _nothing_more,
    neighbors.KNeighborsClassifier: _neighbors,
    neighbors.KNeighborsRegressor: _neighbors,
    tree.DecisionTreeClassifier: trees.complete_tree,
    ensemble.RandomForestClassifier: trees.complete_forest,
    ensemble.ExtraTreesClassifier: trees.complete_forest,
    ensemble.GradientBoostingClassifier: trees.complete_boosting,
    ensemble.HistGradientBoostingClassifier: trees.complete_hist_boosting,
    ensemble.AdaBoostClassifier: _adaboost,
    neural_network.MLPClassifier: _mlp,
}
"""Each twin, and what completes it once the public attributes are copied, or else refuses."""


def as_sklearn(model: Any) -> Any:
    """Return the fitted twin of a fitted estimator, or of the nearest class that it extends."""
    by_name = {kind.__name__: kind for kind in TWINS}
    names = [kind.__name__ for kind in type(model).__mro__ if kind.__name__ in by_name]
    if not names:
        raise ValueError(f"scikit-learn has no estimator like {type(model).__name__}.")
    twin = by_name[names[0]]()
    _copy_parameters(model, twin)
    _copy_fitted_attributes(model, twin)
    TWINS[type(twin)](model, twin)
    return twin


def _copy_parameters(model: Any, twin: Any) -> None:
    """Copy the parameters that both have, but for a deprecated one that is at our default."""
    for name, default in twin.get_params(deep=False).items():
        value = getattr(model, name, default)
        is_deprecated = isinstance(default, str) and default == "deprecated"
        if not (is_deprecated and value == getattr(type(model), name, default)):
            setattr(twin, name, deepcopy(value))


def _copy_fitted_attributes(model: Any, twin: Any) -> None:
    for name in dir(model):
        is_fitted = name.endswith("_") and not name.startswith("_") and name not in _NOT_COPIED
        # The twin's class computes some for itself, as properties.
        if is_fitted and not hasattr(type(twin), name) and hasattr(model, name):
            setattr(twin, name, deepcopy(getattr(model, name)))
