"""One candidate on one fold. A trial is a pure function of the problem, so it can run anywhere."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from classwise.compare.trials.problem import EncodedFold, Problem, View
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.errors import InputError
from classwise.features.encode import Encoder
from classwise.model.ensemble import Head, Pipeline, PriorPredictor
from classwise.runtime.outputs import first_columns
from classwise.runtime.pool import parallel_map
from classwise.runtime.stopping import clock


@dataclass(frozen=True)
class Refit:
    """The row limit of a subsampled candidate's final fit, and its time in units of a fold's."""

    max_rows: int
    relative_seconds: float


@dataclass(frozen=True, eq=False)
class Candidate:
    """An unfitted estimator, with its preprocessing and its expected cost.

    Attributes
    ----------
    name
        Its distinguishing hyperparameters. The portfolio adds the family's name, and sets `family`.
    view
        How its rows are encoded and subsampled.
    seconds
        The expected time of one fold on one core.
    sweep
        The values of a hyperparameter that each fit serves.
    joint
        Whether it learns all outputs in one fit. Otherwise each has its own.
    refit
        How many rows its final fit may use, if that is more than `view` allows.
    streamed_rows
        The rows outside the problem that it has already learned from.
    """

    name: str
    estimator: Any
    view: View
    seconds: float = 0.0
    sweep: ParameterSweep = field(default_factory=ParameterSweep)
    joint: bool = False
    family: str = ""
    refit: Refit | None = None
    streamed_rows: int = 0

    def for_refit(self) -> "Candidate":
        """Return the candidate as it is fitted when no rows are held out."""
        if self.refit is None:
            return self
        return replace(self, view=replace(self.view, max_rows=self.refit.max_rows))

    def name_at(self, index: int) -> str:
        """Return its name with one value of its sweep."""
        return ", ".join(filter(None, [self.name, self.sweep.describe(index)]))

    def up_to(self, count: int) -> "Candidate":
        """Return the candidate with only the first `count` values of its sweep."""
        return replace(self, sweep=replace(self.sweep, values=self.sweep.values[:count]))


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate on a fold, or on all rows for None. A `pilot` may stop its sweep early."""

    candidate: Candidate
    fold: int | None
    pilot: bool = False


@dataclass(frozen=True, eq=False)
class TrialResult:
    """What a trial learned, and its probabilities on the scored rows for each value of the sweep.

    Each of `states` is a sweep's state, or for one class a `PriorPredictor`, with its columns.
    """

    encoder: Encoder
    states: tuple[tuple[Any, np.ndarray], ...]
    probas: tuple[np.ndarray, ...]
    seconds: float

    def pipeline(self, sweep: ParameterSweep, index: int, width: int) -> Pipeline:
        """Return the fitted pipeline for one value of the sweep."""
        heads = []
        for state, columns in self.states:
            is_constant = isinstance(state, PriorPredictor)
            heads.append(Head(state if is_constant else sweep.predictor(state, index), columns))
        return Pipeline(self.encoder, tuple(heads), width)


class TrialError(Exception):
    """A candidate could not be fitted. The comparison goes on without it."""

    status = "failed"  # As the leaderboard gives it.


Executor = Callable[[Problem, Sequence[Trial]], list[TrialResult]]


def ignore_convergence() -> AbstractContextManager[None]:
    """Silence convergence warnings: candidates limit their iterations on purpose."""
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def run_on_threads(problem: Problem, trials: Sequence[Trial]) -> list[TrialResult]:
    """The executor of one machine: one trial per core."""
    return parallel_map(lambda trial: run_trial(problem, trial), trials)


def run_trial(problem: Problem, trial: Trial, states: tuple[Any, ...] = ()) -> TrialResult:
    """Fit, unless the `states` are known, and predict. Whatever goes wrong is a `TrialError`."""
    try:
        start = clock()
        encoded = problem.encoded(trial.candidate.view, trial.fold)
        states = states or _fit_states(problem, trial, encoded)
        seconds = clock() - start
        test, width = encoded.test, sum(problem.n_classes)
        probas = _predict(trial.candidate.sweep, states, test.X, width) if test else ()
    except InputError:
        raise
    except Exception as error:
        raise TrialError(f"{type(error).__name__}: {error}") from error
    return TrialResult(encoded.encoder, states, probas, seconds)


def _fit_states(problem: Problem, trial: Trial, encoded: EncodedFold) -> tuple[Any, ...]:
    candidate, train = trial.candidate, encoded.train
    offsets = first_columns(problem.n_classes)
    columns = [offset + np.unique(y) for offset, y in zip(offsets, train.y.T, strict=True)]
    varying = [output for output, seen in enumerate(columns) if len(seen) > 1]
    constant = [(PriorPredictor(np.ones(1)), seen) for seen in columns if len(seen) == 1]
    template = _configure(problem, trial, encoded.encoder)

    def fit(output: int) -> tuple[Any, np.ndarray]:
        validation = encoded.test.of_output(output) if encoded.test and trial.pilot else None
        state = candidate.sweep.fit(clone(template), train.of_output(output), validation)
        return state, columns[output]

    if candidate.joint and len(varying) > 1:
        state = candidate.sweep.fit(template, replace(train, y=train.y[:, varying]), None)
        return ((state, np.concatenate([columns[output] for output in varying])), *constant)
    if len(varying) > 1:
        train = replace(train, X=candidate.sweep.prepare(template, train.X))
    return (*parallel_map(fit, varying), *constant)


def _configure(problem: Problem, trial: Trial, encoder: Encoder) -> Any:
    """Return the estimator with the parameters that depend on the fold and its encoder."""
    estimator = seeded(trial.candidate.estimator, problem.seed, trial.fold)
    return estimator.set_params(**encoder_params(problem, trial.candidate.sweep, encoder))


def seeded(estimator: Any, seed: int, fold: int | None) -> Any:
    """Return a clone in which each `random_state` that was not given has the fold's seed."""
    params = estimator.get_params()
    unset = [name for name in params if name.endswith("random_state") and params[name] is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, (seed * 1009 + (fold or 0)) % 2**32))


def encoder_params(problem: Problem, sweep: ParameterSweep, encoder: Encoder) -> dict[str, Any]:
    """Return the parameters that refer to an encoder's features, such as the constraints."""
    params = sweep.parameters(problem, encoder)
    if encoder.categorical.any():
        params["categorical_features"] = encoder.categorical
    if monotone := problem.monotone:
        layout = problem.table.layout
        by_column = np.array([monotone.get(name, 0) for name in layout.names])
        by_feature = [
            0 if one.kind in ("special", "missing") else by_column[list(one.columns)].sum()
            for one in encoder.describe(layout)
        ]
        params["monotonic_cst"] = np.array(by_feature)
    return params


def _predict(sweep: ParameterSweep, states: Any, X: Any, width: int) -> tuple[np.ndarray, ...]:
    """Return the probabilities for each value of the sweep that all outputs were fitted for."""
    fitted = [state for state, _ in states if not isinstance(state, PriorPredictor)]
    n_values = min(map(sweep.n_fitted, fitted), default=len(sweep.values))
    probas = np.zeros((n_values, X.shape[0], width))
    for state, columns in states:
        is_constant = isinstance(state, PriorPredictor)
        probas[:, :, columns] = 1.0 if is_constant else sweep.predict(state, X)[:n_values]
    if not np.isfinite(probas).all():
        raise ValueError("its probabilities are not all finite")
    return tuple(probas)
