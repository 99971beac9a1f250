"""Tables and trees as `CASE` expressions. Each comes with how deeply its `CASE`s nest."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.trees.predict.traversal import LEAF
from classwise.columns.column import Column
from classwise.export.backend import Intervals, Trees
from classwise.export.formula.columns import unseen_cell
from classwise.export.sql.dialects import Dialect

NEW_LINE = "\0line\0"
"""A line break before a `WHEN`. It is marked, since a category may hold a line break of its own."""

MANY_CONSTANTS = 200
_MANY_THRESHOLDS = 2_000
_MAX_WHENS, _BRANCHES = 32, 16


def case(lines: Sequence[str], otherwise: str) -> str:
    """Return a `CASE` with a line for each `WHEN`."""
    return NEW_LINE.join(["CASE", *lines, f"ELSE {otherwise} END"]) if lines else otherwise


def _search(tests: list[str], results: list[str]) -> tuple[list[str], str, int]:
    """Return the lines and the last result of ascending tests, in groups if there are many."""
    if len(results) <= _MAX_WHENS:
        return [f"WHEN {a} THEN {b}" for a, b in zip(tests, results, strict=False)], results[-1], 0
    size = max(_BRANCHES, -(-len(results) // _BRANCHES))
    starts = range(0, len(results), size)
    groups = [
        _search(tests[i : i + size][: len(results[i : i + size]) - 1], results[i : i + size])
        for i in starts
    ]
    inner = [case(lines, last).replace(NEW_LINE, f"{NEW_LINE}  ") for lines, last, _ in groups]
    lines, last, _ = _search(tests[size - 1 :: size][: len(inner) - 1], inner)
    return lines, last, 1 + max(depth for _, _, depth in groups)


def by_interval(dialect: Dialect, x: str, axis: Intervals, results: list[str]) -> tuple[str, int]:
    cuts, sign = axis.cuts.tolist(), "<" if axis.strict else "<="
    lines = [f"WHEN {x} IS NULL THEN {results[-1]}"]
    for code, result in zip(axis.codes.tolist(), results[len(cuts) + 1 :], strict=False):
        lines.append(f"WHEN {x} = {dialect.operand(code)} THEN {result}")
    rising = [i for i, cut in enumerate(cuts) if not i or cut > cuts[i - 1]] + [len(cuts)]
    ends = [a for a, b in pairwise(rising) if results[a] != results[b]]
    tests = [f"{x} {sign} {dialect.operand(cuts[i])}" for i in ends]
    intervals, last, depth = _search(tests, [results[i] for i in (*ends, len(cuts))])
    return case(lines + intervals, last), depth


def by_position(x: str, results: list[str]) -> tuple[str, int]:
    ends = [i for i in range(len(results) - 1) if results[i] != results[i + 1]]
    lines, last, depth = _search([f"{x} <= {i}" for i in ends], [results[i] for i in (*ends, -1)])
    return case(lines, last).replace(NEW_LINE, " "), depth


def by_key(dialect: Dialect, x: str, keys: np.ndarray, results: list[str]) -> tuple[str, int]:
    known, groups, tests = list(zip(keys.tolist(), results, strict=False)), [], []
    is_large = len(keys) > MANY_CONSTANTS
    for start in range(0, len(known), _BRANCHES):
        group = known[start : start + _BRANCHES]
        whens = " ".join(
            f"WHEN {dialect.one_of_many(key, x) if is_large else key} THEN {result}"
            for key, result in group
        )
        groups.append(f"CASE {x} {whens} ELSE {results[-1]} END")
        tests.append(f"{x} <= {group[-1][0]}")
    lines, last, depth = _search(tests[:-1], groups or results)
    return case(lines, last), depth + 1


def by_level(dialect: Dialect, level: Any, column: Column, results: list[str]) -> tuple[str, int]:
    otherwise, groups = results[unseen_cell(column)], dict[str, list[str]]()
    for name, result in zip(column.categories, results[1:], strict=False):
        if result != otherwise:
            groups.setdefault(result, []).append(name)
    lines = [f"WHEN {level} IS NULL THEN {results[0]}"]
    lines += [f"WHEN {dialect.is_in(str(level), names)} THEN {r}" for r, names in groups.items()]
    return case(lines, otherwise), 0


class _Subtree(NamedTuple):
    lines: list[str]  # Its `WHEN`s, last first.
    otherwise: str
    depth: int


class TreeWriter:
    """Writes trees with the shallower child of each split nested, and the other after it.

    So a `CASE` nests no deeper than the logarithm of its leaves (the tree's Strahler number).
    Without `levels`, a set of categories is a string of 0s and 1s that the code indexes.
    """

    def __init__(
        self, dialect: Dialect, trees: Trees, columns: list[str], levels: Mapping | None
    ) -> None:
        self._dialect, self._trees, self._columns, self._levels = dialect, trees, columns, levels
        predictor, self.n_trees = trees.predictor, trees.predictor.n_trees
        self._feature, self._child = predictor.feature.tolist(), predictor.child.tolist()
        self._cuts, self._missing_left = trees.cuts.tolist(), predictor.missing_left.tolist()
        self._is_large = len(set(self._cuts)) > _MANY_THRESHOLDS

    def write(self, tree: int, leaves: list[str]) -> tuple[str, int]:
        root, stop = self._trees.predictor.starts[tree : tree + 2].tolist()
        done: dict[int, _Subtree] = {}
        for node in reversed(range(root, stop)):
            if self._feature[node] == LEAF:
                done[node] = _Subtree([], leaves[self._child[node]], 0)
                continue
            left, right = (done.pop(root + self._child[node] + side) for side in (0, 1))
            if left == right:
                done[node] = left
                continue
            nests_left = left.depth < right.depth
            if left.depth == right.depth:  # Nest the one whose test needs no `IS NULL`.
                nests_left = not self._missing_left[node]
            inner, outer = (left, right) if nests_left else (right, left)
            outer.lines.append(f"WHEN {self._test(node, nests_left)} THEN {self._text(inner)}")
            done[node] = _Subtree(outer.lines, outer.otherwise, max(outer.depth, inner.depth + 1))
        return self._text(done[root]), done[root].depth + 1

    def _text(self, subtree: _Subtree) -> str:
        text = case(subtree.lines[::-1], subtree.otherwise)
        return text.replace(NEW_LINE, " " if self._levels is None else f"{NEW_LINE}  ")

    def _test(self, node: int, left: bool) -> str:
        x = self._columns[self._feature[node]]
        if node not in self._trees.sets:
            dialect, cut = self._dialect, self._cuts[node]
            threshold = dialect.one_of_many(cut, x) if self._is_large else dialect.operand(cut)
            test = f"{x} {'<=' if left else '>'} {threshold}"
            return f"{test} OR {x} IS NULL" if self._missing_left[node] == left else test
        passes = self._trees.sets[node] == left
        if self._levels is None:
            return _has_code(x, passes)
        level, column = self._levels[self._trees.columns[self._feature[node]]]
        return _has_level(self._dialect, str(level), column, passes)


def _has_code(code: str, passes: np.ndarray) -> str:
    if passes.sum() == 1:
        return f"{code} = {passes.argmax()}"
    if (~passes).sum() == 1:
        return f"{code} <> {passes.argmin()}"
    flags = (passes + ord("0")).astype(np.uint8).tobytes().decode()
    return f"SUBSTR('{flags}', {code} + 1, 1) = '1'"


def _has_level(dialect: Dialect, level: str, column: Column, passes: np.ndarray) -> str:
    """Name the categories that do not go with the unseen ones."""
    unseen_passes = passes[unseen_cell(column)]
    pairs = zip(column.categories, passes[1:], strict=False)
    names = [name for name, own in pairs if own != unseen_passes]
    test = dialect.is_in(level, names) if names else f"{level} <> {level}"
    if unseen_passes:
        test = f"NOT ({test})"
    return f"{test} OR {level} IS NULL" if passes[0] else test
