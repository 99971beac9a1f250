"""The slider that tries other thresholds. It holds counts at each step, and no row's score."""

import os
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Any

import numpy as np

from classwise.model.decision import DecisionRule
from classwise.numerals import format_probability
from classwise.plots.inputs import NamedOutcome
from classwise.report.method import as_argument, shell_line
from classwise.report.page import Card

_QUANTILES = np.linspace(0, 1, 51)
_NEAREST_EDGE = 1e-8  # `--threshold` takes neither 0 nor 1.


def threshold_cards(
    named: NamedOutcome,
    rule: DecisionRule,
    model: str | os.PathLike[str] | None = None,
    is_tuned_here: bool = False,
) -> Iterator[Card]:
    """Yield the slider, for two classes, with the command that applies it to the saved `model`."""
    outcome = named.outcome
    if (positive := outcome.positive) is None:
        return
    order = [1 - positive, positive]
    costs = 1 - np.eye(2) if rule.costs is None else rule.costs[np.ix_(order, order)]
    proba, is_case = np.asarray(outcome.proba)[:, positive], outcome.y[:, 0] == positive
    current = _rounded(_threshold(rule, positive, costs), proba)
    steps = sorted({current, *_steps(proba[is_case]), *_steps(proba[~is_case])})
    size = len(steps) + 1
    passed = np.array(steps, float).searchsorted(proba, side="right")
    below = np.bincount(is_case * size + passed, outcome.row_weights, 2 * size).reshape(2, -1)
    below = below.cumsum(axis=1)
    matrices = np.stack([below[:, :-1], below[:, -1:] - below[:, :-1]], axis=-1).swapaxes(0, 1)
    path = "MODEL" if model is None else as_argument(model)
    data: dict[str, Any] = {
        "thresholds": [f"{step.normalize():f}" for step in steps],
        "counts": matrices.round(4).tolist(),
        "costs": costs.tolist(),
        "start": steps.index(current),
        "names": [named.names[k] for k in order],
        "command": shell_line(["classwise", "predict", path, "NEW.csv", "--threshold"]),
    }
    caption = (
        f"The model answers “{named.names[positive]}” from a probability of "
        f"{format_probability(float(current))}. A lower threshold misses fewer of them, and raises "
        "more false alarms."
    )
    if is_tuned_here and rule.thresholds is not None:
        caption += " A threshold tuned on these same rows looks a little better here than it is."
    yield Card("slider", "Try another threshold", caption, data, wide=True)


def _threshold(rule: DecisionRule, positive: int, costs: np.ndarray) -> float:
    """Return the least probability at which the rule answers with the positive class."""
    if rule.thresholds is not None:
        return float(rule.thresholds[0])
    alarm, miss = costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]
    break_even = float(np.clip(alarm / (alarm + miss), 0, 1)) if alarm + miss > 0 else 0.5
    tie = np.array([[1 - break_even, break_even] if positive else [break_even, 1 - break_even]])
    return break_even if rule.decide(tie)[0, 0] == positive else float(np.nextafter(break_even, 2))


def _rounded(threshold: float, proba: np.ndarray) -> Decimal:
    """Return a threshold in the fewest digits, from three up, that decide these rows as it does."""
    threshold = float(np.clip(threshold, _NEAREST_EDGE, 1 - _NEAREST_EDGE))
    n_passed = np.count_nonzero(proba >= threshold)
    for digits in range(3, 17):
        for rounding in (ROUND_HALF_EVEN, ROUND_CEILING, ROUND_FLOOR):
            short = _round_from_edge(threshold, digits, rounding)
            if np.count_nonzero(proba >= float(short)) == n_passed:
                return short
    return Decimal(repr(threshold))


def _steps(proba: np.ndarray) -> set[Decimal]:
    """Return every hundredth, and finer steps near 0 and 1 where one class's scores lie."""
    quantiles = np.quantile(proba, _QUANTILES) if len(proba) else proba
    inside = quantiles.clip(_NEAREST_EDGE, 1 - _NEAREST_EDGE).tolist()
    finer = {_round_from_edge(p, 2, ROUND_FLOOR) for p in inside}
    return finer | {Decimal(n) / 100 for n in range(1, 100)}


def _round_from_edge(p: float, digits: int, rounding: str) -> Decimal:
    """Round a probability's distance from 0, or from 1 if that is nearer, to significant digits."""
    exact, context = Decimal(repr(p)), Context(digits, rounding)
    return context.plus(exact) if p <= 0.5 else 1 - context.subtract(1, exact)
