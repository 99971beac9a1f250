"""Which candidates to try on a problem, and in what order."""

from dataclasses import replace

from classwise.compare.budget import WorkBudget
from classwise.compare.families import repertoire_for
from classwise.compare.families.boosting import learned_reach
from classwise.compare.families.size import ProblemSize
from classwise.compare.options import CompareOptions
from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.problem import Problem, View
from classwise.compare.trials.sweeps import Foreign, Rounds
from classwise.compare.trials.trial import Candidate
from classwise.families import FAMILIES
from classwise.features.table import Table

# The quick round starts with the families that most often win, in case the time is very short.
_QUICK = (
    "logistic",
    "boosting",
    "bayes",
    "linear_svm",
    "sgd",
    "tree",
    "forest",
    "extra_trees",
    "mlp",
    "knn",
    "svm",
)
# Each mention takes that family's next candidate; what is left follows in turns.
_LATER = (
    *("boosting", "mlp", "boosting", "logistic", "mlp", "logistic", "svm", "extra_trees"),
    *("boosting", "mlp", "svm", "boosting", "boosting", "svm", "boosting", "knn", "forest"),
)


class Portfolio:
    """The candidates for a problem. They depend on the data and the options, never on the clock.

    `quick` has one for each family, and `skipped` says why a family has none.
    """

    def __init__(self, problem: Problem, options: CompareOptions) -> None:
        self._size = size = _size_of(problem, options)
        first = {name: _candidates(name, size)[0] for name in options.models}
        for name, estimator in options.foreign.items():
            view = View(size.encoding("standard", "onehot"))
            first[name] = Candidate(name, estimator, view, sweep=Foreign(), family=name)
        obstacles = {name: _obstacle(one, problem, options) for name, one in first.items()}
        self.skipped = {name: reason for name, reason in obstacles.items() if reason}
        order = dict.fromkeys([*repertoire_for(size).quick, *_QUICK, *first])
        self.quick = [first[name] for name in order if name in first and not obstacles[name]]

    def later(self, entries: list[CVResult]) -> list[Candidate]:
        """Return the other candidates, fitted to what the quick ones' `entries` have shown."""
        size = self._size
        for entry in entries:
            if isinstance(entry.candidate.sweep, Rounds):
                size = replace(size, reach=learned_reach(entry.candidate, int(max(entry.curve))))
        names = [entry.member.family for entry in entries if entry.member.family in FAMILIES]
        queues = {name: _candidates(name, size)[1:] for name in names}
        turns = [*repertoire_for(size).later, *_LATER]
        turns += names * max(map(len, queues.values()), default=0)
        return [queues[name].pop(0) for name in turns if queues.get(name)]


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
        budget=options.budget.seconds_per_fold(n_folds, len(options.models)),
        plain=options.prefer == "simple" or not options.may_blend,
        private=options.shareable,
    )


def _candidates(name: str, size: ProblemSize) -> list[Candidate]:
    """Return a family's candidates, named in full, and less any that repeat an earlier one."""
    distinct: dict[object, Candidate] = {}
    for candidate in repertoire_for(size).families[name](size):
        rows = candidate.view.max_rows
        sample = f"{rows:,} rows{' a fold' * bool(candidate.refit)}" if rows else ""
        parts = name, candidate.name, sample
        key = candidate.view, repr(candidate.estimator), candidate.sweep
        distinct.setdefault(
            key, replace(candidate, family=name, name=", ".join(filter(None, parts)))
        )
    return list(distinct.values())


def _obstacle(candidate: Candidate, problem: Problem, options: CompareOptions) -> str | None:
    ours = FAMILIES.get(candidate.family)
    if options.shareable and (ours is None or ours.holds_rows):
        return f"it {'would' if ours else 'might'} store training rows, which --shareable forbids"
    if problem.monotone and not (ours and "monotonic_cst" in candidate.estimator.get_params()):
        return "it cannot promise --increasing or --decreasing"
    if problem.weight is not None and not candidate.sweep.takes_weights(candidate.estimator):
        return "it cannot learn from weighted rows"
    return None
