"""Which candidates to try on a problem, and in what order."""

from dataclasses import dataclass, replace

from sklearn.utils.validation import has_fit_parameter

from classwise.compare.families import FAMILIES, Family
from classwise.compare.options import CompareOptions
from classwise.compare.problem import Problem, View
from classwise.compare.size import Size
from classwise.compare.sweeps import Foreign
from classwise.compare.trial import Candidate
from classwise.features.table import Table
from classwise.model.trained import ROW_HOLDING_FAMILIES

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
    *("boosting", "mlp", "boosting", "logistic", "svm", "boosting", "extra_trees", "mlp"),
    *("boosting", "svm", "knn", "forest", "boosting", "logistic", "mlp", "boosting"),
)
_LATER_FOR_DOCUMENTS = ("linear_svm", "logistic", "svm", "mlp", "knn", "svm", "mlp")


@dataclass(frozen=True)
class Portfolio:
    """One `quick` candidate a family, then the `later` ones, and why families are `skipped`."""

    quick: list[Candidate]
    later: list[Candidate]
    skipped: dict[str, str]


def default_folds(table: Table, n_classes: tuple[int, ...], time_limit: float) -> int:
    """Return 8 folds, or 4 where the data is so large that time is better spent on each."""
    size = Size.of(table, n_classes, 8, time_limit)
    work = size.rows * size.width(size.encoding("raw", "native")) * size.scores**0.5
    return 8 if work < 60_000 * time_limit else 4


def plan_portfolio(problem: Problem, options: CompareOptions) -> Portfolio:
    """Return the candidates. They depend on the data's sizes and the options alone."""
    folds = problem.validation.folds
    size = Size.of(problem.table, problem.n_classes, max(2, len(folds)), options.time_limit)
    size = replace(size, rows=len(folds[-1].train), scored_rows=len(folds[-1].test))
    size = replace(size, plain=options.prefer == "simple" or not options.may_blend)
    # With fewer families, each has more of the time.
    size = replace(size, budget=size.budget * max(1.0, 3 / max(1, len(options.models))))
    offered = {name: _candidates(FAMILIES[name], name, size) for name in options.models}
    for name, estimator in options.foreign.items():
        view = View(size.encoding("standard", "onehot"))
        offered[name] = [Candidate(name, estimator, view, sweep=Foreign(), family=name)]
    skipped = {
        name: reason
        for name, (first, *_) in offered.items()
        if (reason := _obstacle(first, problem, options))
    }
    queues = {name: queue for name, queue in offered.items() if name not in skipped}
    quick = [queues[name].pop(0) for name in dict.fromkeys([*_QUICK, *queues]) if name in queues]
    turns = [*(_LATER_FOR_DOCUMENTS if size.is_document else ()), *_LATER]
    turns += list(queues) * max(map(len, queues.values()), default=0)
    later = [queues[name].pop(0) for name in turns if queues.get(name)]
    return Portfolio(quick, later, skipped)


def _candidates(family: Family, name: str, size: Size) -> list[Candidate]:
    """Return a family's candidates, named in full, and less any that repeat an earlier one."""
    distinct = {}
    for candidate in family(size):
        rows = candidate.view.max_rows
        parts = name, candidate.name, rows and f"{rows:,} rows"
        key = candidate.view, repr(candidate.estimator), candidate.sweep
        distinct.setdefault(
            key, replace(candidate, family=name, name=", ".join(filter(None, parts)))
        )
    return list(distinct.values())


def _obstacle(candidate: Candidate, problem: Problem, options: CompareOptions) -> str | None:
    if options.shareable and candidate.family in ROW_HOLDING_FAMILIES:
        return "it would store training rows, which --shareable forbids"
    ours = candidate.family in FAMILIES
    if problem.monotone and not (ours and "monotonic_cst" in candidate.estimator.get_params()):
        return "it cannot promise --increasing or --decreasing"
    if problem.weight is not None and not has_fit_parameter(candidate.estimator, "sample_weight"):
        return "it cannot learn from weighted rows"
    return None
