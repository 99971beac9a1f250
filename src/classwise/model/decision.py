"""The last step of a model: from probabilities to decisions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from classwise.numerals import format_probability
from classwise.runtime.outputs import split_outputs
from classwise.runtime.records import record, require, require_array

COST_TOLERANCE = 1e-12


@record("decision_rule")
class DecisionRule:
    """How to decide each output. With only `n_classes` set, the likeliest class is taken.

    At most one of `thresholds`, `class_weights` and `costs` is set. Equal probabilities go to the
    earlier class, and equal expected costs to the likelier class.

    Attributes
    ----------
    n_classes : tuple of int
        The classes of each output. `proba` has the outputs side by side.
    thresholds : float64 (n_outputs,) or None
        For two-class outputs: class `positive` is taken if its probability is at least this.
    class_weights : float64 (sum(n_classes),) or None
        The class with the greatest probability times weight is taken.
    costs : float64 (n_classes, n_classes) or None
        Indexed [actual, predicted]. The class with the least expected cost is taken.
    coverage, set_cutoff : float or None
        The classes with a probability of at least `set_cutoff` make a row's prediction set, which
        contains the true class for the fraction `coverage` of rows (split conformal prediction).

    Examples
    --------
    >>> rule = DecisionRule((2,), thresholds=np.array([0.3]))
    >>> rule.decide(np.array([[0.8, 0.2], [0.6, 0.4]])).tolist()
    [[0], [1]]
    """

    n_classes: tuple[int, ...]
    positive: int = 1
    thresholds: np.ndarray | None = None
    class_weights: np.ndarray | None = None
    costs: np.ndarray | None = None
    coverage: float | None = None
    set_cutoff: float | None = None

    @property
    def is_plain(self) -> bool:
        """Whether every decision is the likeliest class."""
        return self.thresholds is None and self.class_weights is None and self.costs is None

    def decide(self, proba: np.ndarray) -> np.ndarray:
        """Return int32 (n, n_outputs) class indices."""
        if self.thresholds is not None:
            passed = proba[:, self.positive :: 2] >= self.thresholds
            return (passed if self.positive else ~passed).astype(np.int32)
        if self.costs is not None:
            expected = proba @ self.costs
            # Within rounding is a tie, so that a row's decision does not depend on its batch.
            tolerance = COST_TOLERANCE * np.abs(self.costs).max()
            cheapest = expected.min(axis=1, keepdims=True) + tolerance
            proba = np.where(expected <= cheapest, proba, -1.0)
        elif self.class_weights is not None:
            proba = proba * self.class_weights
        if len(self.n_classes) == 1:
            return proba.argmax(axis=1).astype(np.int32)[:, None]
        decisions = np.empty((len(proba), len(self.n_classes)), np.int32)
        for output, output_proba in enumerate(split_outputs(proba, self.n_classes)):
            decisions[:, output] = output_proba.argmax(axis=1)
        return decisions

    def prediction_sets(self, proba: np.ndarray) -> np.ndarray:
        """Return bool (n, n_classes): the classes that cannot be ruled out. A set can be empty."""
        if self.set_cutoff is None:
            raise ValueError("prediction sets need a model that was trained with a coverage")
        return proba >= self.set_cutoff

    def refer(self, proba: np.ndarray) -> np.ndarray:
        """Return bool (n,): the rows to review, whose set is not just the predicted class."""
        decided = self.decide(proba) == np.arange(proba.shape[1])
        return (self.prediction_sets(proba) != decided).any(axis=1)

    def describe(self, class_names: Sequence[Any]) -> str:
        """Return the rule as a sentence, given the names of the classes or of the labels."""
        if self.thresholds is not None:
            low, high = map(format_probability, (self.thresholds.min(), self.thresholds.max()))
            subject = "a label" if len(self.thresholds) > 1 else repr(class_names[self.positive])
            value = low if low == high else f"its own threshold, {low} to {high}"
            return f"Predicts {subject} when its probability is at least {value}."
        if self.costs is not None:
            return "Predicts the class with the least expected cost."
        if self.class_weights is not None:
            return "Predicts the likeliest class after weighting the rarer classes up."
        return "Predicts the likeliest class."

    def check(self) -> None:
        """Raise `ValueError` unless the fields fit together."""
        sizes = self.n_classes
        require(isinstance(sizes, tuple) and sizes, "at least one output")
        require(all(isinstance(size, int) and size > 0 for size in sizes), "classes in each output")
        require(isinstance(self.positive, int) and self.positive in (0, 1), "a positive of 0 or 1")
        total = sum(sizes)
        shapes = {"thresholds": (len(sizes),), "class_weights": (total,), "costs": (total, total)}
        given = {name: getattr(self, name) for name in shapes if getattr(self, name) is not None}
        require(len(given) <= 1, "one kind of decision rule")
        for name, array in given.items():
            require_array(array, name, np.float64, shapes[name])
            require(np.isfinite(array).all(), f"{name} to be finite")
        require(self.thresholds is None or set(sizes) == {2}, "two classes for a threshold")
        rates = (self.coverage, self.set_cutoff)
        has_sets = all(isinstance(rate, float) and 0 <= rate <= 1 for rate in rates)
        require(has_sets or all(rate is None for rate in rates), "a coverage and its threshold")
        require(len(sizes) == 1 or (self.costs is None and not has_sets), "a single output")
