"""A decision tree as if-then rules, in the user's columns and units.

A split on any feature of one category, be it one-hot, ordinal or target-encoded, becomes the set
of levels that go each way. Conditions on the same subject merge into one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from classwise.classifiers.trees.predictor import LEAF, TreePredictor
from classwise.columns.special_codes import name_code
from classwise.explain.formatting import format_value
from classwise.explain.perturbation import encode_grids
from classwise.features.date_parts import ELAPSED
from classwise.features.encode import Feature
from classwise.messages import list_some
from classwise.model.background import category_cells, value_of
from classwise.model.ensemble import Head
from classwise.model.marginals import DAY, round_to
from classwise.model.trained import TrainedModel
from classwise.numerals import PRECISE, distinct_digits


@dataclass(frozen=True)
class Node:
    """A node of a decision tree, in words.

    Attributes
    ----------
    condition, rule : str
        What leads here from the parent, and from the root.
    share : float
        The share of the training rows that arrive.
    probabilities : tuple of float
        Each class's share of those rows.
    children : tuple of Node
        Two, or none for a leaf.
    """

    condition: str
    rule: str
    share: float
    probabilities: tuple[float, ...]
    children: tuple["Node", ...] = ()


@dataclass(frozen=True)
class _NumericCondition:
    """Values above `low` and up to `high`, or none if not `known`, and the `cases`.

    The cases are "missing" and special codes. `discrete` lists the column's values, if few.
    """

    subject: str
    low: Any
    high: Any
    cases: tuple[str, ...]
    discrete: tuple[float, ...]
    show: Callable[[Any], str]
    known: bool = True
    filled: str = "is known"

    def __and__(self, other: "_NumericCondition") -> "_NumericCondition":
        low = max((end for end in (self.low, other.low) if end is not None), default=None)
        high = min((end for end in (self.high, other.high) if end is not None), default=None)
        cases = tuple(case for case in self.cases if case in other.cases)
        return replace(self, low=low, high=high, cases=cases, known=self.known and other.known)

    def __str__(self) -> str:
        low, high = self.low, self.high
        if not self.known or (None not in (low, high) and low >= high):
            text = f"{self.subject} is {' or '.join(self.cases) or 'missing'}"
            return f"({text})" if len(self.cases) > 1 else text
        inside = [
            v for v in self.discrete if (low is None or v > low) and (high is None or v <= high)
        ]
        if len(inside) == 1 and len(self.discrete) == 2:
            text = f"{self.subject} is {self.show(inside[0])}"
        elif high is None:
            text = f"{self.subject} " + (self.filled if low is None else f"> {self.show(low)}")
        else:
            above = "" if low is None else f"{self.show(low)} < "
            text = f"{above}{self.subject} ≤ {self.show(high)}"
        return f"({' or '.join([text, *self.cases])})" if self.cases else text


@dataclass(frozen=True)
class _CategoricalCondition:
    """The levels `inside`, out of `known`. None is missing."""

    subject: str
    inside: frozenset[str | None]
    known: tuple[str | None, ...]

    def __and__(self, other: "_CategoricalCondition") -> "_CategoricalCondition":
        return replace(self, inside=self.inside & other.inside)

    def __str__(self) -> str:
        inside = [format_value(level) for level in self.known if level in self.inside]
        outside = [format_value(level) for level in self.known if level not in self.inside]
        verb, shown = ("is not", outside) if 0 < len(outside) < len(inside) else ("is", inside)
        one_of = "one of " if len(shown) > 1 else ""
        return f"{self.subject} {verb} {one_of}{list_some(shown, 8)}"


def _conjunction(conditions: list[Any]) -> str:
    subjects: dict[str, Any] = {}
    for condition in conditions:
        subjects[condition.subject] = subjects.get(condition.subject, condition) & condition
    return " and ".join(map(str, subjects.values()))


@dataclass(frozen=True, eq=False)
class Rules:
    """The rules of one head of a single tree. Only columns marked in `gaps` can be missing.

    The columns in `unseen` have a new category in the row that is being explained. Thresholds
    are written with at least `digits` significant digits.
    """

    trained: TrainedModel
    head: Head
    gaps: np.ndarray
    unseen: tuple[int, ...] = ()
    digits: int = PRECISE

    def root(self) -> Node:
        """Return the whole tree."""
        return self._node(0, [])

    def decision_path(self, X: Any) -> tuple[str, float]:
        """Return the rule that an encoded row follows, and the share of training rows that do."""
        tree, conditions = self._tree, []
        node = leaf = int(tree.apply(X)[0, 0])
        lefts = np.where(tree.feature == LEAF, -2, tree.child)
        while node:
            parent = int(np.argmax((lefts == node) | (lefts == node - 1)))
            conditions.append(self._conditions(parent)[node - lefts[parent]])
            node = parent
        return _conjunction(conditions[::-1]), float(tree.cover[leaf] / tree.cover[0])

    @property
    def _tree(self) -> TreePredictor:
        return self.head.predictor

    @cached_property
    def _features(self) -> list[Feature]:
        return self.trained.ensemble.first_pipeline.encoder.describe(self.trained.extractor.layout)

    def _node(self, node: int, conditions: list[Any]) -> Node:
        tree, children = self._tree, tuple[Node, ...]()
        share, proba = tree.cover[node] / tree.cover[0], np.zeros(self.trained.ensemble.width)
        if tree.feature[node] == LEAF:
            proba[self.head.columns] = tree.values[tree.child[node]]
        else:
            sides = enumerate(self._conditions(node), start=tree.child[node])
            children = tuple(self._node(child, [*conditions, side]) for child, side in sides)
            proba += sum(np.multiply(c.probabilities, c.share / share) for c in children)
        last = _conjunction(conditions[-1:])
        return Node(last, _conjunction(conditions), float(share), tuple(proba.tolist()), children)

    def _conditions(self, node: int) -> tuple[Any, Any]:
        """Return the conditions for going left and for going right."""
        feature, background = self._features[self._tree.feature[node]], self.trained.background
        index = feature.columns[0]
        column, step = self.trained.schema.columns[index], background.steps[index]
        if len(feature.columns) == 1 and column.kind == "category":
            return self._categorical_conditions(node, index)
        has_gaps = self.gaps[list(feature.columns)].any()
        cases = (*map(name_code, column.special), *(["missing"] if has_gaps else []))
        filled = "is a quantity" if column.special else "is known"
        if feature.kind == "special":
            code = name_code(float(str(feature.values[0])))
            others = tuple(case for case in cases if case != code)
            left = _NumericCondition(
                column.name, None, None, others, (), format_value, filled=filled
            )
            return left, replace(left, cases=(code,), known=False)
        is_date = feature.name == f"{column.name} ({ELAPSED})"
        is_column = feature.name == column.name
        discrete = tuple(background.choices[index].tolist()) if is_column and np.isnan(step) else ()
        subject = column.name if is_date else feature.name
        missing_left = bool(self._tree.missing_left[node])  # A code's quantity is missing too.
        digits = self.digits
        if is_column and column.low is not None and column.high is not None:
            # A narrow range far from 0, as of latitudes, needs more.
            digits = distinct_digits(np.linspace(column.low, column.high, 100).tolist(), digits)
        show = partial(format_value, column=column if is_column else None, digits=digits)
        either = _NumericCondition(subject, None, None, cases, discrete, show, filled=filled)
        without = replace(either, cases=())
        left, right = (either, without) if missing_left else (without, either)
        if abs(encoded := float(self._tree.threshold[node])) > 1e38:  # Known against missing.
            return replace(left, known=encoded > 0), replace(right, known=encoded < 0)
        threshold: Any = float(feature.offset + feature.scale * encoded)
        if is_date:
            threshold = value_of(column, (np.floor(threshold) if step == DAY else threshold) * DAY)
        elif discrete and all(value.is_integer() for value in discrete):
            threshold = float(np.floor(threshold + 1e-4))
        elif is_column and step > 0:
            threshold = float(round_to(np.floor(threshold / step + 1e-4) * step, step))
        return replace(left, high=threshold), replace(right, low=threshold)

    def _categorical_conditions(self, node: int, index: int) -> tuple[Any, Any]:
        column = self.trained.schema.columns[index]
        with_rare = index in self.unseen or self.trained.background.has_rare(index)
        cells = category_cells(column, with_rare, self.gaps[index])
        levels = tuple(value_of(column, cell) for cell in cells)
        encoder = self.trained.ensemble.first_pipeline.encoder
        X = encode_grids(self.trained, encoder, [(index, cells)])
        goes_left = X[:, self._tree.feature[node]] <= self._tree.threshold[node]
        left = _CategoricalCondition(column.name, frozenset(compress(levels, goes_left)), levels)
        return left, replace(left, inside=frozenset(levels) - left.inside)
