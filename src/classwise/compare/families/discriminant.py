"""Candidates of discriminant analysis, with covariances regularised so that none is singular."""

from collections.abc import Iterator
from typing import Any

from classwise.classifiers.discriminant.linear import LinearDiscriminantAnalysis
from classwise.classifiers.discriminant.quadratic import QuadraticDiscriminantAnalysis
from classwise.compare.families.search_space import SearchSpace
from classwise.compare.families.size import QUICK_SHARE, ProblemSize
from classwise.compare.trials.problem import EncodedRows
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import Candidate

_PRODUCT_SECONDS = 5e-11  # Of a multiply-add in a large matrix product.
_DECOMPOSITION_SECONDS = 4e-10  # For each cubed column.
_MAX_QUADRATIC_CELLS = 1 << 18  # The model holds a square matrix for each class.
_MIN_VARIANCE = 1e-3
_SHARED = 0.0


class CovarianceSweep(ParameterSweep):
    """The linear kind for `_SHARED`, and the quadratic kind for any other value of `reg_param`.

    They are one candidate, since the search drops a family whose first is poor, and the quadratic
    kind is at its best where the linear one is poor.
    """

    def fit(self, estimator: Any, train: EncodedRows, validation: EncodedRows | None) -> Any:
        return tuple(train.fit(_of_kind(estimator, value)).predictor_ for value in self.values)

    def steps(self, estimator: Any) -> list[Any]:
        return [_of_kind(estimator, self.values[-1])]

    def describe(self, index: int) -> str:
        return "linear" if self.values[index] == _SHARED else "quadratic"


def _of_kind(linear: Any, value: float) -> Any:
    return linear if value == _SHARED else QuadraticDiscriminantAnalysis(reg_param=value)


def _table(size: ProblemSize) -> Iterator[Candidate]:
    encoding = size.encoding("standard")
    width = size.width(encoding)
    row_seconds = size.outputs * (3e-8 + 4e-9 * width + _PRODUCT_SECONDS * width**2)
    view, seconds = size.affordable(encoding, QUICK_SHARE, row_seconds)
    rows = view.max_rows or size.rows
    decomposition = _DECOMPOSITION_SECONDS * min(width, rows) ** 3
    # A direction in which no class varies may still part the classes, so it is kept by shrinkage.
    linear = LinearDiscriminantAnalysis("lsqr", shrinkage=min(0.5, width / rows))
    seconds += size.outputs * decomposition
    matrices, values = sum(size.n_classes), [_SHARED]
    scoring = 2 * _PRODUCT_SECONDS * matrices * width**2 * size.scored_rows
    quadratic_seconds = rows * row_seconds + matrices * decomposition + scoring
    is_small = matrices * width**2 <= _MAX_QUADRATIC_CELLS
    if is_small and quadratic_seconds <= QUICK_SHARE * size.core_seconds:
        values.append(min(0.5, max(_MIN_VARIANCE, width * max(size.n_classes) / rows)))
        seconds += quadratic_seconds
    yield Candidate("", linear, view, seconds, CovarianceSweep(tuple(values)))


DISCRIMINANT = SearchSpace(_table)
