"""Races with settings away from the defaults. In each, no shape may be slower than its peer."""

from dataclasses import replace
from typing import Any

from benchmarks.families import FAMILIES, OURS, Family
from benchmarks.shapes import SHAPES, TEXT

_TWINS = (OURS, "scikit-learn", "oneDAL")
_DENSE = ("small", "mixed", "classes")
_LIBLINEAR = {name: {"l1_ratio": 1, "solver": "liblinear"} for name in _TWINS[1:]}


def _varied(
    name: str,
    settings: dict[str, Any],
    shapes: tuple[str, ...] = _DENSE,
    peers: dict[str, dict[str, Any]] | None = None,
) -> tuple[str, Family]:
    """Give the settings to ours and its twins, and to any other `peers` in their own words."""
    family, changes = FAMILIES[name], dict.fromkeys(_TWINS, settings) | (peers or {})
    return f"{name} {','.join(f'{key}={value}' for key, value in settings.items())}", replace(
        family,
        contenders=[
            replace(contender, settings=contender.settings | changes[contender.name])
            for contender in family.contenders
            if contender.name in changes
        ],
        targets=dict.fromkeys(family.targets, 1.0),
        without=tuple(shape for shape in SHAPES if shape not in shapes),
    )


def _boosters(lightgbm: dict[str, Any], xgboost: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {"LightGBM": lightgbm, "LightGBM-q": lightgbm, "XGBoost": xgboost}


VARIED = dict(
    [
        _varied("logistic", {"C": 0.01}, _DENSE + TEXT),
        _varied("logistic", {"C": 100}, _DENSE + TEXT),
        _varied("logistic", {"C": 10_000}, TEXT),
        _varied("logistic", {"l1_ratio": 1}, ("small", "mixed", *TEXT), _LIBLINEAR),
        _varied("linear_svm", {"C": 0.01}, _DENSE + TEXT),
        _varied("linear_svm", {"C": 100}, _DENSE + TEXT),
        _varied("linear_svm", {"loss": "hinge"}, _DENSE + TEXT),
        _varied("linear_svm", {"penalty": "l1"}, ("small", "classes", *TEXT)),
        _varied("sgd", {"loss": "log_loss"}, _DENSE + TEXT),
        _varied("sgd", {"penalty": "elasticnet"}, _DENSE + TEXT),
        _varied("sgd", {"average": True}, _DENSE + TEXT),
        _varied("knn", {"n_neighbors": 1}),
        _varied("knn", {"n_neighbors": 100, "weights": "distance"}),
        _varied("knn", {"metric": "manhattan"}),
        _varied("knn", {"metric": "cosine"}, _DENSE + TEXT),
        _varied("tree", {"max_depth": 3}, _DENSE + TEXT),
        _varied("tree", {"criterion": "entropy", "min_samples_leaf": 10}, _DENSE + TEXT),
        _varied("tree", {"max_leaf_nodes": 32, "max_features": "sqrt"}),
        _varied("forest", {"max_depth": 4}, _DENSE + TEXT),
        _varied("forest", {"n_estimators": 10, "max_features": None}),
        _varied("forest", {"criterion": "entropy", "class_weight": "balanced"}),
        _varied(
            "boosting",
            {"max_depth": 2},
            peers=_boosters({"max_depth": 2}, {"max_depth": 2}) | {"CatBoost": {"depth": 2}},
        ),
        _varied(
            "boosting",
            {"max_leaf_nodes": 255},
            peers=_boosters({"num_leaves": 255}, {"max_leaves": 255}) | {"CatBoost": {"depth": 8}},
        ),
        _varied("svm", {"C": 100}),
        _varied("svm", {"kernel": "poly"}),
        _varied("svm", {"kernel": "linear"}, ("small", "classes", *TEXT)),
        _varied("mlp", {"hidden_layer_sizes": (256, 256), "activation": "tanh"}),
        _varied("mlp", {"solver": "sgd", "batch_size": 32}),
    ]
)
