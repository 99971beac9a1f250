"""Turn a run, a classwise model or a scikit-learn classifier into the outcome that is drawn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from classwise.errors import InputError
from classwise.metrics.labels import read_outcome
from classwise.metrics.outcome import Outcome
from classwise.runtime.sampling import sample_rows


@dataclass(frozen=True, eq=False)
class NamedOutcome:
    """An outcome, and a name for each of its scored classes."""

    outcome: Outcome
    names: tuple[Any, ...]

    def one_vs_rest(self, max_cells: int = 600_000) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the one-hot labels and the scores, both (n_rows, n_classes), and the weights.

        More rows than a figure can show are sampled.
        """
        outcome, size = self.outcome, max(1_000, max_cells // len(self.names))
        if len(outcome.y) > size:
            outcome = outcome.take(sample_rows(len(outcome.y), size))
        if outcome.proba is None:
            raise InputError("This figure needs predict_proba or decision_function.")
        scored = outcome.scored
        return outcome.one_hot()[:, scored], outcome.proba[:, scored], outcome.row_weights


def is_run(model: Any) -> bool:
    """Whether this is the result of `classwise.train`."""
    return hasattr(model, "comparison")


def require_run(run: Any) -> None:
    """Refuse anything but the result of `classwise.train`."""
    if not is_run(run):
        raise InputError(
            f"This figure needs the run that cw.train returned, not a {type(run).__name__}."
        )


def model_of(source: Any) -> Any:
    """Return a run's chosen model, or a classwise model itself; and None for anything else."""
    model = source.model if is_run(source) else source
    return model if hasattr(model, "trained") else None


def require_classifier(model: Any, X: Any, y: Any) -> None:
    """Refuse anything but a scikit-learn classifier with the rows to try it on."""
    if not hasattr(model, "fit") or model_of(model) is not None:
        raise InputError(
            "This figure takes the run that cw.train returned, or a scikit-learn classifier with "
            f"rows and labels, as (model, X, y). It was given a {type(model).__name__}."
        )
    if X is None or y is None:
        raise InputError("Give the rows and their labels after the classifier: (model, X, y).")


def outcome_of(model: Any, X: Any = None, y: Any = None, positive: Any = None) -> NamedOutcome:
    """Return a run's held-out outcome, or a model's on the given rows."""
    if isinstance(model, NamedOutcome):
        return model
    if is_run(model) and X is None:
        named = NamedOutcome(model.estimate.outcome, model.model.trained.target.class_names)
    elif fitted := model_of(model):
        if X is None or y is not None:
            raise InputError("Give a classwise model one table, with the labels in it.")
        named = NamedOutcome(fitted.outcome(X)[0], fitted.trained.target.class_names)
    else:
        named = _of_classifier(model, X, y)
    if positive is None:
        return named
    if named.outcome.positive is None or positive not in named.names:
        raise InputError(f"positive is {positive!r}. It must be one of exactly two classes.")
    return replace(named, outcome=replace(named.outcome, positive=named.names.index(positive)))


def _of_classifier(model: Any, X: Any, y: Any) -> NamedOutcome:
    require_classifier(model, X, y)
    method = getattr(model, "predict_proba", None) or getattr(model, "decision_function", None)
    scores = None if method is None else method(X)
    if scores is not None and not isinstance(scores, list) and np.ndim(scores) == 1:
        scores = np.column_stack([-scores, scores])
    labels = model.classes_ if np.ndim(y) == 1 else None
    outcome, names = read_outcome(y, model.predict(X), scores, labels=labels)
    return NamedOutcome(outcome, tuple(names))
