"""The candidate of the scorecard, which takes the columns as they were written."""

from collections.abc import Iterator
from typing import Any

from classwise.classifiers.scorecard.estimator import ScorecardClassifier
from classwise.compare.families.search_space import SearchSpace
from classwise.compare.families.size import QUICK_SHARE, ProblemSize
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoder, Encoding
from classwise.features.encoders.categories import Codes
from classwise.features.encoders.exact import ExactNumbers

_SECONDS_PER_CELL, _SECONDS_PER_FEATURE = 1.5e-7, 1.5e-3


class ScorecardFit(ParameterSweep):
    """Gives the estimator the user's scale, event, codes and bins, in a fold's own features."""

    keeps_probabilities = True  # Calibrating them would break the scale.

    def parameters(self, problem: Problem, encoder: Encoder) -> dict[str, Any]:
        layout, wanted = problem.table.layout, problem.scorecard
        codes: dict[int, list[float]] = {}
        bins: dict[int, Any] = {}
        start = 0
        for part in encoder.parts:
            if isinstance(part, ExactNumbers):
                for j, code in zip(part.coded.tolist(), part.codes.tolist(), strict=True):
                    codes.setdefault(start + j, []).append(code)
                for j, source in enumerate(part.sources.tolist()):
                    if source in wanted.edges:
                        bins[start + j] = wanted.edges[source]
            elif isinstance(part, Codes):
                for j, groups in wanted.groups.items():
                    # The last code takes all other categories, such as those that a fold lacks.
                    named = list(part.lookup.levels(layout, j).values())[:-1]
                    code_of = {name: code for code, (name,) in enumerate(named)}
                    coded = ([code_of[name] for name in one if name in code_of] for one in groups)
                    bins[start + j] = list(filter(None, coded))
            start += part.width
        return {
            "bins": bins or None,
            "special_codes": codes or None,
            "pos_label": wanted.event,
            "base_points": wanted.scale.points,
            "base_odds": wanted.scale.odds,
            "points_to_double": wanted.scale.to_double,
        }


def _table(size: ProblemSize) -> Iterator[Candidate]:
    """Yield the model on the rows that a quick share pays for, then on more, then a shorter one."""
    n_features = max(size.numbers + len(size.levels), 1)
    for share in QUICK_SHARE, 1.0 if size.has_priority else 2 * QUICK_SHARE:
        view, seconds = size.affordable(Encoding("exact"), share, _SECONDS_PER_CELL * n_features)
        seconds += _SECONDS_PER_FEATURE * n_features
        yield Candidate("", ScorecardClassifier(), view, seconds, ScorecardFit())
    yield Candidate("fewer columns", ScorecardClassifier(alpha=8), view, seconds, ScorecardFit())


def _obstacle(size: ProblemSize) -> str | None:
    if size.n_classes != (2,):
        return "a total of points can only decide between two classes"
    if not size.numbers and not size.levels:
        return "it needs columns of numbers, dates or categories"
    return None


SCORECARD = SearchSpace(_table, text=_table, dense=_table, obstacle=_obstacle)
