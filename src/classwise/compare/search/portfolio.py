"""Which candidates to try on a problem, and in what order.

This is a static portfolio, as in auto-sklearn 2.0 (Feurer and others, 2022): a fixed sequence of
configurations, here scaled to the problem's size.
"""

from collections.abc import Sequence
from dataclasses import replace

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


class Portfolio:
    """The candidates for a problem. They depend on the data and the options, never on the clock.

    `quick` has the `streamed` ones and then one for each family, and
    `skipped` says why a family has none.
    """

    def __init__(
        self, problem: Problem, options: CompareOptions, streamed: Sequence[Candidate] = ()
    ) -> None:
        self.ranked_only, self.preferred = options.ranked_only, options.preferred
        self._size = size = _size_of(problem, options)
        self._is_constrained = bool(problem.monotone)
        first = {name: _candidates(name, size, self._is_constrained)[0] for name in options.models}
        for name, estimator in options.classifiers.items():
            view = View(size.encoding("standard", "onehot"))
            first[name] = Candidate(name, estimator, view, sweep=UserClassifierFit(), family=name)
        reasons = {name: _reason_to_skip(one, problem, options) for name, one in first.items()}
        for name in options.models:
            reasons[name] = search_space(name).obstacle(size) or reasons[name]
        self.skipped = {name: reason for name, reason in reasons.items() if reason}
        own_first, own_later = SEARCH_ORDER.get(
            "wide" if size.wide_numbers else size.kind, ("", "")
        )
        default_first, default_later = SEARCH_ORDER["default"]
        self._later_order = own_later.split() + default_later.split()
        order = dict.fromkeys([*own_first.split(), *default_first.split(), *first])
        allowed = [first[name] for name in order if name in first and not reasons[name]]
        self.quick = [*streamed, *allowed]

    def later(self, quick_results: list[CVResult]) -> list[Candidate]:
        """Return the other candidates, adapted to what the quick ones have shown."""
        size = self._size
        families = []
        for result in quick_results:
            if (family := result.member.family) in FAMILIES:
                families.append(family)
                if update_size := search_space(family).update_size:
                    size = update_size(size, result)
        queues = {
            family: _candidates(family, size, self._is_constrained)[1:] for family in families
        }
        round_robin = families * max(map(len, queues.values()), default=0)
        turns = sorted(self._later_order + round_robin, key=lambda name: name not in self.preferred)
        return [queues[family].pop(0) for family in turns if queues.get(family)]


def default_folds(table: Table, n_classes: tuple[int, ...], budget: WorkBudget) -> int:
    """Return 8 folds, or 4 where the data is so large that time is better spent on each."""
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


def _candidates(family: str, size: ProblemSize, is_constrained: bool) -> list[Candidate]:
    """Return a family's candidates under their full names, without duplicates."""
    distinct: dict[object, Candidate] = {}
    usual = (screened(one, size) for one in search_space(family).candidates(size))
    for candidate in (*wide_candidates(family, size, is_constrained), *usual):
        name = f"{family}, {candidate.name}" if candidate.name else family
        if rows := candidate.view.max_rows:
            name += f", {rows:,} rows a fold" if candidate.refit else f", {rows:,} rows"
        key = candidate.view, repr(candidate.estimator), candidate.sweep
        distinct.setdefault(key, replace(candidate, family=family, name=name))
    return list(distinct.values())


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
