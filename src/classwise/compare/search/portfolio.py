"""Which candidates to try on a problem, and in what order.

This is a static portfolio, as in auto-sklearn 2.0 (Feurer and others, 2022) and TabRepo (Salinas
and Erickson, 2024): a sequence of configurations, here scaled to the problem's size. It is in
`portfolio.jsonl`, which `python -m benchmarks.portfolio` learns from many tables. Each line is a
family, the name of one of its templates, and that template's keywords.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from classwise.compare.budget import WorkBudget
from classwise.compare.families.search_space import search_space
from classwise.compare.families.size import ProblemSize
from classwise.compare.families.wide import screened, wide_candidates
from classwise.compare.options import CompareOptions
from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.problem import Problem, View
from classwise.compare.trials.sweeps import UserClassifierFit
from classwise.compare.trials.trial import Candidate
from classwise.families import FAMILIES, SEARCH_ORDER
from classwise.features.table import Table

Configuration = tuple[str, str, dict[str, Any]]  # A line of the portfolio's file.

LEARNED = Path(__file__).with_name("portfolio.jsonl")
# The places among the learned candidates of the fixed ones, which serve the leaderboard.
_FIRST_FIXED, _FIXED_SPACING = 8, 3
_MAX_FIRST_SHARE, _MAX_FIRST_SECONDS = 0.05, 0.1  # For a fold. It may take whichever is more.
_SMALLER_BUDGETS = (0.5, 0.25)


class Portfolio:
    """The candidates for a problem. They depend on the data and the options, never on the clock.

    `quick` has the `streamed` ones and then one for each family, and `skipped` says why a family
    has none. `max_seconds` and `patience` say when the search through the later ones ends.
    """

    def __init__(
        self,
        problem: Problem,
        options: CompareOptions,
        streamed: Sequence[Candidate] = (),
        cluster_threads: int = 0,
    ) -> None:
        self.ranked_only, self.preferred = options.ranked_only, options.preferred
        self.max_seconds = options.budget.search_seconds(cluster_threads)
        self.patience = options.budget.patience(len(problem.validation.rows), cluster_threads)
        self._size = size = _size_of(problem, options)
        self._is_constrained = bool(problem.monotone)
        self._origins: dict[Candidate, tuple[Configuration, ProblemSize]] = {}
        first = {name: next(_fixed(name, size, self._is_constrained)) for name in options.models}
        for name, estimator in options.classifiers.items():
            view = View(size.encoding("standard", "onehot"))
            first[name] = Candidate(name, estimator, view, sweep=UserClassifierFit(), family=name)
        reasons = {name: _reason_to_skip(one, problem, options) for name, one in first.items()}
        for name in options.models:
            reasons[name] = search_space(name).obstacle(size) or reasons[name]
        self.skipped = {name: reason for name, reason in reasons.items() if reason}
        own_first, self._turns = map(
            str.split, SEARCH_ORDER["wide" if size.wide_numbers else size.kind]
        )
        order = dict.fromkeys([*own_first, *SEARCH_ORDER["table"][0].split(), *first])
        allowed = [first[name] for name in order if name in first and not reasons[name]]
        # The first candidate has no deadline. With very many classes, its least rows cost too much.
        share = _MAX_FIRST_SHARE * (1 if size.kind == "table" and not size.wide_numbers else 3)
        if allowed and allowed[0].seconds > max(share * size.core_seconds, _MAX_FIRST_SECONDS):
            allowed.sort(key=lambda one: (one.family not in FAMILIES, one.seconds))
        self.quick = [*streamed, *allowed]

    def later(self, quick_results: list[CVResult]) -> list[Candidate]:
        """Return the other candidates, adapted to what the quick ones have shown."""
        size, families = self._size, list[str]()
        for result in sorted(quick_results, key=lambda result: result.predictions.loss):
            if (family := result.member.family) in FAMILIES and family not in families:
                families.append(family)
                if update_size := search_space(family).update_size:
                    size = update_size(size, result)
        quick, queues = [], {}
        for family in families:
            first, *queues[family] = _distinct(_fixed(family, size, self._is_constrained))
            quick.append(first)
        own = _take_turns(queues, self._turns)
        fixed = _take_turns(queues, families * max(map(len, queues.values()), default=0))
        self._origins = {
            candidate: (configuration, size)
            for configuration in map(json.loads, LEARNED.read_text().splitlines())
            if configuration[0] in families
            for candidate in _learned(configuration, size)
        }
        places = [
            *enumerate(_distinct(self._origins)),
            *zip(count(_FIRST_FIXED, _FIXED_SPACING), fixed),
        ]
        merged = [candidate for _, candidate in sorted(places, key=lambda place: place[0])]
        later = _distinct([*quick, *own, *merged])[len(quick) :]
        return sorted(later, key=lambda candidate: candidate.family not in self.preferred)

    def smaller(self, candidate: Candidate) -> Iterator[Candidate]:
        """Yield a learned candidate as smaller and smaller budgets would size it."""
        if candidate in self._origins:
            configuration, size = self._origins[candidate]
            for share in _SMALLER_BUDGETS:
                smaller = replace(size, core_seconds=share * size.core_seconds)
                yield from _learned(configuration, smaller)


def default_folds(table: Table, n_classes: tuple[int, ...], budget: WorkBudget) -> int:
    """Return as many folds as the budget affords for data of this size."""
    size = ProblemSize.of(table, n_classes, 8)
    work = size.rows * size.width(size.encoding("raw", "native")) * size.scores**0.5
    return budget.default_folds(work)


def _size_of(problem: Problem, options: CompareOptions) -> ProblemSize:
    folds = problem.validation.folds
    n_folds = max(2, len(folds))
    size = ProblemSize.of(problem.table, problem.n_classes, n_folds)
    return replace(
        size,
        rows=len(folds[-1].train),
        scored_rows=len(folds[-1].test),
        core_seconds=options.budget.seconds_per_fold(n_folds, len(options.models)),
        interpretable=options.prefer == "simple",
        has_priority=options.prefer == "simple" or not options.has_ensemble,
        shareable=options.shareable,
    )


def _fixed(family: str, size: ProblemSize, is_constrained: bool) -> Iterator[Candidate]:
    usual = (screened(one, size) for one in search_space(family).candidates(size))
    for candidate in chain(wide_candidates(family, size, is_constrained), usual):
        yield _named(family, candidate)


def _learned(configuration: Configuration, size: ProblemSize) -> Iterator[Candidate]:
    family, template, params = configuration
    for candidate in search_space(family).configured(size, template, params):
        yield _named(family, screened(candidate, size))


def _named(family: str, candidate: Candidate) -> Candidate:
    name = f"{family}, {candidate.name}" if candidate.name else family
    if rows := candidate.view.max_rows:
        name += f", {rows:,} rows a fold" if candidate.refit else f", {rows:,} rows"
    return replace(candidate, family=family, name=name)


def _distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    distinct: dict[object, Candidate] = {}
    for one in candidates:
        distinct.setdefault((one.family, one.view, repr(vars(one.estimator)), one.sweep), one)
    return list(distinct.values())


def _take_turns(queues: dict[str, list[Candidate]], turns: list[str]) -> list[Candidate]:
    """Remove and return a family's next candidate for each of its turns."""
    return [queues[family].pop(0) for family in turns if queues.get(family)]


def _reason_to_skip(candidate: Candidate, problem: Problem, options: CompareOptions) -> str | None:
    family = FAMILIES.get(candidate.family)
    if options.shareable and (family is None or family.holds_rows):
        return f"it {'would' if family else 'might'} store training rows, which --shareable forbids"
    takes_constraints = family and "monotonic_cst" in candidate.estimator.get_params()
    if problem.monotone and not (takes_constraints and candidate.sweep.keeps_constraints):
        return "it cannot promise --increasing or --decreasing"
    if problem.weight is not None and not candidate.sweep.supports_weights(candidate.estimator):
        return "it cannot learn from weighted rows"
    return None
