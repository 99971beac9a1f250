"""The MLP's hyperparameters: their valid values, and those that the solvers read."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from classwise.classifiers.mlp.activations import ACTIVATIONS
from classwise.classifiers.parameters import (
    ARRAY,
    BOOLEAN,
    NON_NEGATIVE,
    POSITIVE,
    Rule,
    integer,
    number,
    one_of,
)

_FRACTION = number(at_least=0, below=1)
_COUNT = integer(at_least=1)
_COUNTS = Rule(lambda v: ARRAY.accepts(v) and all(map(_COUNT.accepts, v)), "a sequence of those")

RULES = {
    "hidden_layer_sizes": _COUNT | _COUNTS,
    "activation": one_of(*ACTIVATIONS),
    "solver": one_of("adam", "sgd", "lbfgs"),
    "batch_size": _COUNT | one_of("auto"),
    "learning_rate": one_of("constant", "invscaling", "adaptive", "cosine"),
    "momentum": number(at_least=0, at_most=1),
    "n_frequencies": integer(at_least=0),
    "n_iter_no_change": _COUNT | one_of(np.inf),
    **dict.fromkeys(["max_iter", "max_fun"], _COUNT),
    **dict.fromkeys(["learning_rate_init", "epsilon", "frequency_scale"], POSITIVE),
    **dict.fromkeys(["alpha", "power_t", "tol", "weight_decay"], NON_NEGATIVE),
    **dict.fromkeys(["validation_fraction", "beta_1", "beta_2"], _FRACTION),
    **dict.fromkeys(["dropout", "label_smoothing", "average"], _FRACTION),
    **dict.fromkeys(["shuffle", "nesterovs_momentum"], BOOLEAN),
    **dict.fromkeys(["early_stopping", "scale_inputs"], BOOLEAN),
}


@dataclass(frozen=True)
class MLPHyperparameters:
    """The estimator's parameters that training needs, under the same names."""

    activation: str
    solver: str
    alpha: float
    learning_rate: str
    learning_rate_init: float
    max_iter: int
    max_fun: int
    tol: float
    shuffle: bool
    momentum: float
    nesterovs_momentum: bool
    beta_1: float
    beta_2: float
    epsilon: float
    dropout: float
    weight_decay: float
    scale_inputs: bool
    n_frequencies: int
    frequency_scale: float
    average: float
    batch_size: int | str
    power_t: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: float
    verbose: bool
    n_jobs: int | None

    @property
    def runs_all_epochs(self) -> bool:
        """Whether the training loss tells too little of the final weights to stop by."""
        return self.learning_rate == "cosine" or self.average > 0

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Return the estimator's hyperparameters, or raise `ValueError` if they conflict."""
        params = cls(**{field.name: getattr(estimator, field.name) for field in fields(cls)})
        is_regularised = params.dropout or params.weight_decay or params.scale_inputs
        if params.solver == "lbfgs" and (is_regularised or params.runs_all_epochs):
            raise ValueError(
                "dropout, weight_decay, scale_inputs, average and learning_rate='cosine' "
                "need the solver 'adam' or 'sgd'."
            )
        return params
