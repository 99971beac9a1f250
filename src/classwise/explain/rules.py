"""A decision tree as if-then rules, in the user's columns and units.

A split on any feature of one category, be it an indicator, a code or a class rate, becomes the set
of levels that go each way. Conditions on the same subject merge into one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from classwise.classifiers.trees.predictor import LEAF, TreePredictor
from classwise.errors import list_some
from classwise.explain.curves import varied
from classwise.explain.wording import written
from classwise.features.date_parts import ELAPSED
from classwise.features.encode import Feature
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
    """Values above `low` and up to `high`; `only` lists those that the column has, if few."""

    subject: str
    low: Any
    high: Any
    missing: bool
    only: tuple[float, ...] = ()

    def __and__(self, other: "_Range") -> "_Range":
        low = max((end for end in (self.low, other.low) if end is not None), default=None)
        high = min((end for end in (self.high, other.high) if end is not None), default=None)
        return replace(self, low=low, high=high, missing=self.missing and other.missing)

    def __str__(self) -> str:
        low, high = self.low, self.high
        if low == np.inf or high == -np.inf or (None not in (low, high) and low >= high):
            return f"{self.subject} is missing"
        inside = [v for v in self.only if (low is None or v > low) and (high is None or v <= high)]
        if len(inside) == 1 and len(self.only) == 2:
            text = f"{self.subject} is {written(inside[0])}"
        elif high in (None, np.inf):
            text = f"{self.subject} " + (
                "is known" if low in (None, -np.inf) else f"> {written(low)}"
            )
        else:
            above = "" if low in (None, -np.inf) else f"{written(low)} < "
            text = f"{above}{self.subject} ≤ {written(high)}"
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
        inside = [written(level) for level in self.known if level in self.inside]
        outside = [written(level) for level in self.known if level not in self.inside]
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
        while node:
            lefts = np.where(tree.feature == LEAF, -2, tree.child)
            parent = int(np.argmax((lefts == node) | (lefts == node - 1)))
            conditions.append(self._sides(parent)[node - lefts[parent]])
            node = parent
        return _merged(conditions[::-1]), float(tree.cover[leaf] / tree.cover[0])

    @property
    def _tree(self) -> TreePredictor:
        return self.head.predictor

    @cached_property
    def _features(self) -> list[Feature]:
        return self.trained.ensemble.parts()[0][2].encoder.describe(self.trained.extractor.layout)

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
        subject, only = feature.name, tuple[float, ...]()
        column, background = self.trained.schema.columns[place], self.trained.background
        cut: Any = float(feature.offset + feature.scale * self._tree.threshold[node])
        if abs(self._tree.threshold[node]) > 1e38:
            cut = float(np.sign(cut) * np.inf)
        elif subject == column.name and np.isnan(background.steps[place]):
            only = tuple(background.choices[place].tolist())
        elif subject == column.name and (step := background.steps[place]):
            cut = float(round_to(np.floor(cut / step + 1e-4) * step, step))
        elif subject == f"{column.name} ({ELAPSED})":
            whole = background.steps[place] == DAY
            subject, cut = column.name, value_of(column, (np.floor(cut) if whole else cut) * DAY)
        left, gaps = bool(self._tree.missing_left[node]), bool(self.gaps[place])
        return (
            _Range(subject, None, cut, gaps and left, only),
            _Range(subject, cut, None, gaps and not left, only),
        )

    def _level_sides(self, node: int, place: int) -> tuple[_Levels, _Levels]:
        column, tree = self.trained.schema.columns[place], self._tree
        levels: tuple[str | None, ...] = (*column.categories, *[None] * int(self.gaps[place]))
        cells = np.append(np.arange(len(column.categories)), np.nan)[: len(levels)]
        row = self.trained.background.table(self.trained.extractor.layout).take(slice(1))
        X = self.trained.ensemble.parts()[0][2].encoder.transform(varied(row, [(place, cells)]))
        goes_left = X[:, tree.feature[node]] <= tree.threshold[node]
        left = frozenset(level for level, goes in zip(levels, goes_left, strict=True) if goes)
        return _Levels(column.name, left, levels), _Levels(
            column.name, frozenset(levels) - left, levels
        )
