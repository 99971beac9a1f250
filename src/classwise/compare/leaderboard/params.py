"""A candidate's encoding and hyperparameters, as plain data."""

from dataclasses import asdict
from math import isfinite
from typing import Any

import numpy as np

from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import seeded

_NO_EFFECT = {"n_jobs", "verbose"}


def final_steps(result: CVResult, problem: Problem) -> list[Any]:
    """Return the unfitted estimators that follow the encoder, of which the last classifies."""
    sweep, estimator = (
        result.candidate.sweep,
        seeded(result.candidate.estimator, problem.seed, None),
    )
    given = sweep.parameters(problem, result.member.pipelines[0].encoder)
    return sweep.steps(estimator.set_params(**given))


def describe_params(result: CVResult, problem: Problem) -> dict[str, Any]:
    """Return the `params` of a cross-validated candidate."""
    steps = final_steps(result, problem)
    hyperparameters = {
        name: _plain(value)
        for step in steps
        for name, value in step.get_params(deep=False).items()
        if name not in _NO_EFFECT
    }
    return {
        "encoding": asdict(result.candidate.view.encoding) | {"monotone": dict(problem.monotone)},
        "estimator": type(steps[-1]).__name__,
        "hyperparameters": hyperparameters,
    }


def _plain(value: Any) -> Any:
    """Return a value as strict JSON can hold it: anything else becomes its `repr`."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    is_finite = isinstance(value, float) and isfinite(value)
    return value if is_finite or value is None or isinstance(value, str | int) else repr(value)
