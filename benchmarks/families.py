"""Who races whom, on which shapes, with which settings and targets."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import quality
from benchmarks.shapes import SHAPES, SPARSE

OURS = "classwise"
ALL_CORES = {"n_jobs": -1}


@dataclass(frozen=True)
class Contender:
    """An estimator, imported only when it is needed, and the shapes that it cannot take."""

    name: str
    path: str
    settings: dict[str, Any]
    without: tuple[str, ...] = ()

    def build(self) -> Any:
        """A new, seeded, unfitted estimator."""
        model = resolve_name(self.path)(**self.settings)
        return model.set_params(random_state=0) if "random_state" in model.get_params() else model


@dataclass(frozen=True)
class Family:
    """One race. `targets` maps each timed stage to the least acceptable mean ratio."""

    contenders: list[Contender]
    targets: dict[str, float]
    without: tuple[str, ...]
    measures: dict[str, quality.Measure] = field(default_factory=dict)
    max_rows: int | None = None
    warm_up_rows: int = 50  # Of each class.
    convert: Callable[[Any], Any] = lambda X: X

    @property
    def shapes(self) -> list[str]:
        """The shapes that this family takes."""
        return [shape for shape in SHAPES if shape not in self.without]


def _twins(path: str, onedal: bool = False, **settings: Any) -> list[Contender]:
    libraries = {"scikit-learn": "sklearn"} | ({"oneDAL": "sklearnex"} if onedal else {})
    peers = [Contender(name, f"{top}.{path}", settings) for name, top in libraries.items()]
    return [Contender(OURS, f"classwise:{path.split(':')[1]}", settings), *peers]


def _snap(name: str, **settings: Any) -> Contender:
    # With its histograms, Snap ML takes longer to grow full trees.
    settings |= {"use_histograms": False, "n_jobs": os.cpu_count()}
    return Contender("Snap ML", f"snapml:{name}", settings, without=("missing", "frame", *SPARSE))


def _boosters() -> list[Contender]:
    rounds = {"n_estimators": 100, "learning_rate": 0.1}
    histogram = {"learning_rate": 0.1, "max_leaf_nodes": 31, "early_stopping": False}
    lightgbm = rounds | {"num_leaves": 31, "verbose": -1} | ALL_CORES
    xgboost = rounds | {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
    catboost = rounds | {"depth": 5, "random_state": 0, "verbose": 0, "allow_writing_files": False}
    return [
        Contender(OURS, "classwise:HistGradientBoostingClassifier", histogram),
        Contender(
            "scikit-learn", "sklearn.ensemble:HistGradientBoostingClassifier", histogram, SPARSE
        ),
        Contender("LightGBM", "lightgbm:LGBMClassifier", lightgbm),
        Contender("LightGBM-q", "lightgbm:LGBMClassifier", lightgbm | {"use_quantized_grad": True}),
        Contender("XGBoost", "xgboost:XGBClassifier", xgboost),
        Contender("CatBoost", "catboost:CatBoostClassifier", catboost),
        # For many classes YDF has only its generic engine, which is slower than scikit-learn.
        Contender(
            "YDF",
            "benchmarks.adapters:YdfBoosting",
            {},
            without=("classes", "100-classes", *SPARSE),
        ),
    ]


def _counts(X: Any) -> Any:
    """Whole numbers from 0 to 15, as the discrete naive Bayes models expect."""
    return X if sparse.issparse(X) else np.clip(np.round(4 * X), 0, 15)


def _discrete_bayes(name: str, *without: str, **settings: Any) -> Family:
    targets = {"fit": 5.0, "predict": 1.0}
    twins = _twins(f"naive_bayes:{name}", **settings)
    return Family(twins, targets, ("missing", *without), LOG_LOSS, convert=_counts)


FIT = {"fit": 5.0}
EACH = {"fit": 5.0, "predict": 2.0}
LOG_LOSS: dict[str, quality.Measure] = {"log loss": quality.log_loss}
DEPTH_THREE = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 3} | ALL_CORES
PATH = {
    "l1_ratios": (0.0,),
    "use_legacy_attributes": False,
    "scoring": "accuracy",
    "max_iter": 10_000,
}
FAMILIES = {
    "logistic": Family(
        _twins("linear_model:LogisticRegression", onedal=True, max_iter=10_000),
        FIT,
        without=("missing",),
        measures=LOG_LOSS | {"objective": quality.logistic_objective},
    ),
    "logistic_cv": Family(
        [
            *_twins("linear_model:LogisticRegressionCV", **PATH),
            Contender(
                "scikit-learn-j", "sklearn.linear_model:LogisticRegressionCV", PATH | ALL_CORES
            ),
        ],
        FIT,
        without=("missing",),
        measures=LOG_LOSS,
    ),
    "linear_svm": Family(
        _twins("svm:LinearSVC"),
        FIT,
        without=("wide", "missing"),
        measures={"objective": quality.linear_svm_objective},
    ),
    "sgd": Family(
        _twins("linear_model:SGDClassifier", **ALL_CORES),
        FIT,
        without=("missing",),
        measures={"objective": quality.sgd_objective, "epochs": quality.epochs},
    ),
    "gaussian_nb": Family(
        _twins("naive_bayes:GaussianNB"), EACH, without=(*SPARSE, "missing"), measures=LOG_LOSS
    ),
    "multinomial_nb": _discrete_bayes("MultinomialNB"),
    "complement_nb": _discrete_bayes("ComplementNB"),
    "bernoulli_nb": _discrete_bayes("BernoulliNB"),
    "categorical_nb": _discrete_bayes("CategoricalNB", *SPARSE, min_categories=16),
    "lda": Family(
        _twins("discriminant_analysis:LinearDiscriminantAnalysis"),
        FIT,
        without=(*SPARSE, "missing", "weights"),
        measures=LOG_LOSS,
    ),
    "qda": Family(
        _twins("discriminant_analysis:QuadraticDiscriminantAnalysis", reg_param=0.01),
        FIT,
        without=(*SPARSE, "missing", "weights", "5000-columns"),
        measures=LOG_LOSS,
        warm_up_rows=1000,
    ),
    "knn": Family(
        [
            *_twins("neighbors:KNeighborsClassifier", onedal=True, **ALL_CORES),
            Contender("faiss", "benchmarks.adapters:FaissNeighbors", {}, without=SPARSE),
        ],
        {"both": 5.0},
        without=("sparse", "missing", "weights"),
        max_rows=100_000,
    ),
    "knn_regressor": Family(
        _twins("neighbors:KNeighborsRegressor", **ALL_CORES),
        {"both": 5.0},
        without=("sparse", "missing", "weights"),
        max_rows=100_000,
    ),
    "tree": Family(
        [*_twins("tree:DecisionTreeClassifier"), _snap("DecisionTreeClassifier")],
        FIT,
        without=("sparse",),
        measures={"leaves": quality.leaves},
        max_rows=100_000,
    ),
    "forest": Family(
        [
            *_twins("ensemble:RandomForestClassifier", onedal=True, **ALL_CORES),
            _snap("RandomForestClassifier", n_estimators=100),
        ],
        EACH,
        without=("sparse",),
        measures=LOG_LOSS | {"leaves": quality.leaves},
        max_rows=50_000,
    ),
    "extra_trees": Family(
        _twins("ensemble:ExtraTreesClassifier", **ALL_CORES),
        {"fit": 5.0, "predict": 1.0},
        without=("sparse",),
        measures=LOG_LOSS | {"leaves": quality.leaves},
        max_rows=50_000,
    ),
    "boosting": Family(
        _boosters(), EACH, without=("wide", "sparse", "5000-columns"), measures=LOG_LOSS
    ),
    "gradient_boosting": Family(
        [
            *_twins("ensemble:GradientBoostingClassifier"),
            Contender("LightGBM", "lightgbm:LGBMClassifier", DEPTH_THREE | {"verbose": -1}),
            Contender("XGBoost", "xgboost:XGBClassifier", DEPTH_THREE),
        ],
        EACH,
        without=("wide", "sparse", "missing", "5000-columns"),
        measures=LOG_LOSS,
        max_rows=20_000,
    ),
    "adaboost": Family(
        _twins("ensemble:AdaBoostClassifier"),
        EACH,
        without=("missing",),
        measures=LOG_LOSS,
        max_rows=50_000,
    ),
    "svm": Family(
        _twins("svm:SVC", onedal=True),
        EACH,
        without=("sparse", "missing"),
        measures={"support vectors": quality.support_vectors},
        max_rows=15_000,
    ),
    "mlp": Family(
        _twins("neural_network:MLPClassifier", max_iter=20, n_iter_no_change=20),
        FIT,
        without=("sparse", "missing"),
        measures=LOG_LOSS | {"training loss": quality.training_loss},
        max_rows=50_000,
    ),
}
