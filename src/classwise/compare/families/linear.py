"""Candidates of the linear families and of naive Bayes. They take text as sparse n-grams."""

from collections.abc import Iterator
from typing import Any

from classwise.classifiers.bayes.gaussian import GaussianNB
from classwise.classifiers.linear.logistic import LogisticRegression
from classwise.classifiers.linear.sgd import SGDClassifier
from classwise.classifiers.linear.svc import LinearSVC
from classwise.compare.families.size import QUICK, ProblemSize
from classwise.compare.trials.problem import View
from classwise.compare.trials.sweeps import LogisticPath, Strengths
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding


def _encoding(size: ProblemSize, numbers: Any = "standard", **options: Any) -> Encoding:
    reduce = 256 if size.dense_blocks and not size.texts else None
    return Encoding(numbers, reduce=reduce, **options)


def _is_sparse(size: ProblemSize, encoding: Encoding) -> bool:
    return bool(size.texts) or encoding.categories == "sparse"


def _cost(size: ProblemSize, encoding: Encoding, passes: float) -> float:
    """Return the seconds a row for some passes, each of which is one product with the weights."""
    cell = 1e-9 if _is_sparse(size, encoding) else 1.5e-10
    vectors = size.outputs * (1 + size.scores / size.outputs / 6)
    return passes * vectors * (1e-8 + cell * size.width(encoding))


def _converging(
    size: ProblemSize, encoding: Encoding, share: float, passes: float
) -> tuple[View, float]:
    """Return the view and the seconds for a solver that runs until it has converged.

    With as many dense columns as rows the classes are all but separable, and that takes three times
    the passes. Fewer rows would only make it more so, hence the sample stays as it is.
    """
    view, seconds = size.affordable(encoding, share, _cost(size, encoding, passes))
    if _is_sparse(size, encoding):
        return view, seconds
    width = size.width(encoding)
    filled = width - size.flags * encoding.n_bins * (encoding.numbers == "piecewise")
    return view, seconds * filled / width * (1 + 2 * min(1, filled / (view.max_rows or size.rows)))


def logistic(size: ProblemSize) -> Iterator[Candidate]:
    def candidate(name: str, encoding: Encoding, share: float, *path: float) -> Candidate:
        estimator = LogisticRegression(warm_start=True, tol=3e-4 / size.scores**0.5, max_iter=60)
        view, seconds = _converging(size, encoding, share, 30 * len(path))
        return Candidate(name, estimator, view, seconds, LogisticPath(path))

    yield candidate("", _encoding(size), 2 * QUICK, 0.003, 0.03, 0.2, 1, 10)
    if size.numbers and not size.plain:
        curves = _encoding(size, "piecewise")
        yield candidate("curves", curves, 0.06, 0.01, 0.04, 0.15, 0.6, 3)
    # With many rows, boosting finds what the crosses would, unless categories are most of the data.
    if len(size.levels) > (1 if size.rows < 5_000 else 1 + 2 * size.numbers) and not size.plain:
        crossed = _encoding(size, "piecewise", categories="sparse", crosses=36)
        yield candidate("crossed categories", crossed, 0.3, 0.01, 0.05, 0.25, 1, 5)
    yield candidate("", _encoding(size), 0.1, 0.003, 0.03, 0.2, 1, 10)


def linear_svm(size: ProblemSize) -> Iterator[Candidate]:
    encoding = _encoding(size)
    grids = [(0.1,), (0.002, 0.02, 1)]
    for share, grid in zip((QUICK, 0.2), grids, strict=True):
        view, seconds = _converging(size, encoding, share, 30 * len(grid))
        yield Candidate("", LinearSVC(tol=1e-2, max_iter=100), view, seconds, Strengths(grid))


def sgd(size: ProblemSize) -> Iterator[Candidate]:
    encoding = _encoding(size, "robust")
    view, seconds = size.affordable(encoding, QUICK, _cost(size, encoding, 40))
    rows = view.max_rows or size.rows
    alpha = 30 / rows
    estimator = SGDClassifier(
        loss="modified_huber", alpha=alpha, max_iter=10, tol=None, average=rows
    )
    yield Candidate("modified Huber", estimator, view, seconds)


def bayes(size: ProblemSize) -> Iterator[Candidate]:
    encoding = size.encoding("standard", "target")
    cost = _cost(size, encoding, 10)
    yield Candidate(
        "Gaussian", GaussianNB(var_smoothing=1e-2), *size.affordable(encoding, QUICK, cost)
    )
