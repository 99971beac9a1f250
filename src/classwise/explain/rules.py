"""A decision tree as if-then rules, in the user's columns and units.

A split on any feature of one category, be it an indicator, a code or a class rate, becomes the set
of levels that go each way. Conditions on the same subject merge into one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from classwise.classifiers.trees.predictor import LEAF, TreePredictor
from classwise.explain.formatting import format_value
from classwise.explain.parts import first_pipeline
from classwise.explain.perturbation import encoded_cells
from classwise.features.date_parts import ELAPSED
from classwise.features.encode import Feature
from classwise.messages import list_some
from classwise.model.background import DAY, round_to, value_of
from classwise.model.ensemble import Head
from classwise.model.trained import Trained


@dataclass(frozen=True)
class Node:
    """A place in a tree.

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
class _Range:
    """Values above `low` and up to `high`, or none if not `known`, and perhaps `missing` ones.

    `only` lists the values that the column has, if few.
    """

    subject: str
    low: Any
    high: Any
    missing: bool
    only: tuple[float, ...]
    known: bool = True

    def __and__(self, other: "_Range") -> "_Range":
        low = max((end for end in (self.low, other.low) if end is not None), default=None)
        high = min((end for end in (self.high, other.high) if end is not None), default=None)
        missing, known = self.missing and other.missing, self.known and other.known
        return replace(self, low=low, high=high, missing=missing, known=known)

    def __str__(self) -> str:
        low, high = self.low, self.high
        if not self.known or (None not in (low, high) and low >= high):
            return f"{self.subject} is missing"
        inside = [v for v in self.only if (low is None or v > low) and (high is None or v <= high)]
        if len(inside) == 1 and len(self.only) == 2:
            text = f"{self.subject} is {format_value(inside[0])}"
        elif high is None:
            text = f"{self.subject} " + ("is known" if low is None else f"> {format_value(low)}")
        else:
            above = "" if low is None else f"{format_value(low)} < "
            text = f"{above}{self.subject} ≤ {format_value(high)}"
        return f"({text} or missing)" if self.missing else text


@dataclass(frozen=True)
class _Levels:
    """The levels `inside`, out of `known`. None is a missing or new level."""

    subject: str
    inside: frozenset[str | None]
    known: tuple[str | None, ...]

    def __and__(self, other: "_Levels") -> "_Levels":
        return replace(self, inside=self.inside & other.inside)

    def __str__(self) -> str:
        inside = [format_value(level) for level in self.known if level in self.inside]
        outside = [format_value(level) for level in self.known if level not in self.inside]
        verb, shown = (
            ("is", inside) if len(inside) <= len(outside) or not outside else ("is not", outside)
        )
        return f"{self.subject} {verb} {'one of ' * (len(shown) > 1)}{list_some(shown, 8)}"


def _merged(conditions: list[Any]) -> str:
    subjects: dict[str, Any] = {}
    for condition in conditions:
        subjects[condition.subject] = subjects.get(condition.subject, condition) & condition
    return " and ".join(map(str, subjects.values()))


@dataclass(frozen=True, eq=False)
class Rules:
    """Reads one head of a model that is a single tree. Only `gaps` columns are called missing."""

    trained: Trained
    head: Head
    gaps: np.ndarray

    def root(self) -> Node:
        """Return the whole tree."""
        return self._node(0, [])

    def path(self, X: Any) -> tuple[str, float]:
        """Return the rule that an encoded row follows, and the share of training rows that do."""
        tree, conditions = self._tree, []
        node = leaf = int(tree.apply(X)[0, 0])
        lefts = np.where(tree.feature == LEAF, -2, tree.child)
        while node:
            parent = int(np.argmax((lefts == node) | (lefts == node - 1)))
            conditions.append(self._sides(parent)[node - lefts[parent]])
            node = parent
        return _merged(conditions[::-1]), float(tree.cover[leaf] / tree.cover[0])

    @property
    def _tree(self) -> TreePredictor:
        return self.head.predictor

    @cached_property
    def _features(self) -> list[Feature]:
        return first_pipeline(self.trained).encoder.describe(self.trained.extractor.layout)

    def _node(self, node: int, conditions: list[Any]) -> Node:
        tree, children = self._tree, tuple[Node, ...]()
        share, proba = tree.cover[node] / tree.cover[0], np.zeros(self.trained.ensemble.width)
        if tree.feature[node] == LEAF:
            proba[self.head.columns] = tree.values[tree.child[node]]
        else:
            sides = enumerate(self._sides(node), tree.child[node])
            children = tuple(self._node(child, [*conditions, side]) for child, side in sides)
            proba += sum(np.multiply(c.probabilities, c.share / share) for c in children)
        last = _merged(conditions[-1:])
        return Node(last, _merged(conditions), float(share), tuple(proba.tolist()), children)

    def _sides(self, node: int) -> tuple[Any, Any]:
        """Return the conditions for going left and for going right."""
        feature = self._features[self._tree.feature[node]]
        place = feature.columns[0]
        if len(feature.columns) == 1 and self.trained.schema.columns[place].kind == "category":
            return self._level_sides(node, place)
        column, step = self.trained.schema.columns[place], self.trained.background.steps[place]
        is_date = feature.name == f"{column.name} ({ELAPSED})"
        subject, is_own = column.name if is_date else feature.name, feature.name == column.name
        few = is_own and np.isnan(step)
        only = tuple(self.trained.background.choices[place].tolist()) if few else ()
        goes_left, gaps = bool(self._tree.missing_left[node]), bool(self.gaps[place])
        left = _Range(subject, None, None, gaps and goes_left, only)
        right = replace(left, missing=gaps and not goes_left)
        if abs(threshold := float(self._tree.threshold[node])) > 1e38:  # Known against missing.
            return replace(left, known=threshold > 0), replace(right, known=threshold < 0)
        cut: Any = float(feature.offset + feature.scale * threshold)
        if is_date:
            cut = value_of(column, (np.floor(cut) if step == DAY else cut) * DAY)
        elif is_own and step > 0:
            cut = float(round_to(np.floor(cut / step + 1e-4) * step, step))
        return replace(left, high=cut), replace(right, low=cut)

    def _level_sides(self, node: int, place: int) -> tuple[_Levels, _Levels]:
        column, tree = self.trained.schema.columns[place], self._tree
        levels: tuple[str | None, ...] = (*column.categories, *[None] * int(self.gaps[place]))
        cells = np.append(np.arange(len(column.categories)), np.nan)[: len(levels)]
        X = encoded_cells(self.trained, first_pipeline(self.trained).encoder, [(place, cells)])
        goes_left = X[:, tree.feature[node]] <= tree.threshold[node]
        left = frozenset(level for level, goes in zip(levels, goes_left, strict=True) if goes)
        right = frozenset(levels) - left
        return _Levels(column.name, left, levels), _Levels(column.name, right, levels)
