"""The one owner of `--time-limit`, which has two separate effects.

`WorkBudget` sizes the work: the number of folds and of scored rows, each candidate's rows and
rounds, the length of the search, and the report's samples. It is a function of the limit, the
data's shape and the size of a cluster. It never reads a clock, so every machine plans the same work
and a run can be repeated.

`Deadline` is the wall clock, which stands still while kernels compile. It can only shrink planned
work or cut it out, and the result then says so. Time is reserved backwards from its end::

    | read, prepare | search | rank, refit | estimate, save | report: fit | report: draw |
    start                                  `search_end`                                  `end`

The refit's time comes from that of the trials. The other estimates are for one core of a modest
machine, and grow with the `slowdown` that is measured on this one.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.problem import Problem
from classwise.defaults import TIME_LIMIT
from classwise.runtime.pool import n_threads
from classwise.runtime.stopping import clock

_ASSUMED_CORES = 2
_MAX_CELLS_PER_SECOND_FOR_8_FOLDS = 5_000
_MAX_CELLS_PER_EXTRA_SECOND_FOR_16_FOLDS = 1_000
_SEARCH_SHARE = 0.7  # Of the limit. The rest is for what follows, and for estimates that are low.
_PATIENCE, _ROWS_PER_CANDIDATE = 12, 50
_PROBABILITIES_PER_SECOND, _MIN_PROBABILITIES = 400_000, 4_000_000

DRAWING_SECONDS = 1.3  # To import Matplotlib and draw the report's figures.
_REPORT_FIT_SECONDS = 0.8  # To fit and predict for the report, at a scale of 1.
_CURVE_SECONDS, MAX_CURVES = 0.06, 80  # To draw a term of an additive model.
_SAVING_SECONDS_PER_COLUMN = 1.2e-4  # In the model file, the results and the report.
_REPORT_SHARE_OF_LIMIT = 0.04
_MIN_REPORT_SCALE, _MAX_REPORT_SCALE = 0.5, 3.0
_CELLS_AT_SCALE_1 = 50_000
_CELLS_PER_BLOCK = 100  # A text or an image counts as this many cells.

_SECONDS_PER_SCORED_ROW, _SECONDS_PER_PROBABILITY, _SECONDS_PER_CLASS = 1.3e-6, 2.5e-7, 7e-4
_SIZING_SECONDS_PER_COLUMN = 5e-5  # To measure the model's file.
_RANKING_SECONDS, _RANKING_SHARE = 0.25, 0.1  # A model's one metric, as a share of all of them.
_WALL_SHARE = 0.7  # A trial is timed on one core, and a refit has them all.

_PROBE_NUMBERS, _PROBE_SECONDS = 1_000_000, 0.021  # Python adds up so many in this time.
_MAX_SLOWDOWN = 3.0
_NEGLIGIBLE_SECONDS = 0.3  # Even on the slowest machine this is not worth a probe.
_MAX_IMPORT_SECONDS = 3.0  # Longer imports are compiling bytecode, which happens only once.
_import_seconds: ContextVar[float] = ContextVar("import_seconds", default=0.0)


@dataclass(frozen=True)
class WorkBudget:
    """How much work a time limit buys, the same on every machine."""

    time_limit: float

    def default_folds(self, cells: float) -> int:
        """Return 8 folds, or 4 if a fit reads so many `cells` that more candidates gain more.

        Time beyond the default limit buys a small table 16, whose models each learn from more rows.
        """
        if cells < _MAX_CELLS_PER_EXTRA_SECOND_FOR_16_FOLDS * (self.time_limit - TIME_LIMIT):
            return 16
        return 8 if cells < _MAX_CELLS_PER_SECOND_FOR_8_FOLDS * self.time_limit else 4

    def scored_rows(self, n_classes: tuple[int, ...]) -> int:
        """Return the most rows that the folds may score. It binds only with very many classes."""
        probabilities = max(_MIN_PROBABILITIES, _PROBABILITIES_PER_SECOND * self.time_limit)
        return int(min(probabilities / sum(n_classes), sys.maxsize))

    def search_seconds(self, cluster_threads: int) -> float:
        """Return the core-seconds, by the candidates' estimates, at which a search is complete."""
        return _SEARCH_SHARE * self.time_limit * max(_ASSUMED_CORES, cluster_threads)

    def patience(self, n_scored_rows: int, cluster_threads: int) -> int:
        """Return how many candidates may gain nothing before a search ends.

        It grows with the budget, as far as there are rows to tell the candidates apart.
        """
        growth = self.search_seconds(cluster_threads) / WorkBudget(TIME_LIMIT).search_seconds(0)
        return max(_PATIENCE, int(min(growth * _PATIENCE, n_scored_rows / _ROWS_PER_CANDIDATE)))

    def seconds_per_fold(self, n_folds: int, n_families: int) -> float:
        """Return the core-seconds for one fold, of which each candidate may plan on a share."""
        # With fewer than three families, each gets a larger share.
        scale = max(1.0, 3 / max(1, n_families))
        return _ASSUMED_CORES * self.time_limit / n_folds * scale

    def report_scale(self, problem: Problem) -> float:
        """Return the scale of the report's samples: 1 for a small table, and more for a large."""
        table = problem.table
        cells = table.n_rows * (len(table.layout.names) + _CELLS_PER_BLOCK * len(table.blocks))
        wanted = max(1.0, cells / _CELLS_AT_SCALE_1)
        affordable = _REPORT_SHARE_OF_LIMIT * self.time_limit / _REPORT_FIT_SECONDS
        return max(_MIN_REPORT_SCALE, min(wanted, affordable, _MAX_REPORT_SCALE))


@contextmanager
def after_imports(seconds: float) -> Iterator[None]:
    """Have a run in the block count the command's imports, for which its user has waited too."""
    token = _import_seconds.set(min(seconds, _MAX_IMPORT_SECONDS))
    try:
        yield
    finally:
        _import_seconds.reset(token)


class Deadline:
    """When a run that starts now must end, as a reading of `clock`."""

    def __init__(self, budget: WorkBudget) -> None:
        self.budget = budget
        self.end = clock() + budget.time_limit - _import_seconds.get()
        self.uncounted_seconds = 0.0

    @property
    def elapsed(self) -> float:
        """The seconds so far that count against the limit."""
        return self.budget.time_limit - (self.end - clock())

    @property
    def is_overrun(self) -> bool:
        """Whether the run is late by more than a second and a tenth of the limit."""
        return clock() - self.end > max(1, self.budget.time_limit / 10)

    @cached_property
    def slowdown(self) -> float:
        """How many times as long this machine takes, under its present load, as the estimates'."""
        start = clock()
        sum(range(_PROBE_NUMBERS))
        return float(np.clip((clock() - start) / _PROBE_SECONDS, 1, _MAX_SLOWDOWN))

    def exclude(self, seconds: float) -> None:
        """Leave these seconds uncounted, as passes over a file larger than memory are."""
        self.uncounted_seconds += seconds
        self.end += seconds

    def search_end(
        self, problem: Problem, n_test_rows: int, has_report: bool, has_curves: bool = False
    ) -> float:
        """Return when the search and its refit must end, to leave time for what follows them.

        `has_curves` is whether the report is likely to draw each term of an additive model.
        """
        n_columns = len(problem.table.layout.names)
        reserved = _scoring_seconds(problem) + _SIZING_SECONDS_PER_COLUMN * n_columns
        if has_report:
            reserved += _SAVING_SECONDS_PER_COLUMN * n_columns + _scoring_seconds(problem) / 2
            reserved += _REPORT_FIT_SECONDS * self.budget.report_scale(problem) + DRAWING_SECONDS
            reserved += _CURVE_SECONDS * min(2 * n_columns, MAX_CURVES) if has_curves else 0
        if reserved > _NEGLIGIBLE_SECONDS:
            reserved *= self.slowdown
        # Scoring a test row is taken to cost what preparing a training row did.
        preparing = self.elapsed - _import_seconds.get()
        return self.end - reserved - n_test_rows / len(problem.y) * (preparing + 1)

    @property
    def report_end(self) -> float:
        """The end to give the report, which allows for drawing only as the estimates have it."""
        return self.end - DRAWING_SECONDS * (self.slowdown - 1)


def _scoring_seconds(problem: Problem) -> float:
    """Return the time for every metric of the chosen model and the baseline, with intervals."""
    n_classes = sum(problem.n_classes)
    row_seconds = _SECONDS_PER_SCORED_ROW + _SECONDS_PER_PROBABILITY * n_classes
    return len(problem.validation.rows) * row_seconds + _SECONDS_PER_CLASS * n_classes


def refit_seconds(problem: Problem, results: list[CVResult], weights: np.ndarray) -> float:
    """Return the time to rank the results, and refit the best or the ensemble with `weights`."""
    growth = len(problem.y) / np.mean([len(fold.train) for fold in problem.validation.folds])
    refits = [
        one.fit_seconds * (one.candidate.refit.relative_seconds if one.candidate.refit else growth)
        for one in results
    ]
    refit = refits[np.argmin([result.predictions.loss for result in results])]
    refit = max(refit, float(np.dot(weights > 0, refits)))
    n_ranked = len({result.member.family for result in results}) + 2  # The ensemble and baseline.
    ranking = _RANKING_SHARE * n_ranked * _scoring_seconds(problem)
    return _RANKING_SECONDS + (_WALL_SHARE if n_threads() > 1 else 1) * (ranking + float(refit))
