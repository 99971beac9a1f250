"""Candidates of the support vector machine with an RBF kernel."""

from collections.abc import Iterator

import numpy as np

from classwise.classifiers.svm.svc import SVC
from classwise.compare.families import documents
from classwise.compare.families.search_space import SearchSpace
from classwise.compare.families.size import QUICK_SHARE, ProblemSize, significant
from classwise.compare.trials.sweeps import RegularizationPath
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding


def _svm(
    size: ProblemSize, encoding: Encoding, share: float, gamma: float | None, Cs: tuple[float, ...]
) -> Candidate:
    """Return an RBF SVM. `gamma` is in units of 1 / a row's variance, or None for "scale"."""
    n_classes = max(size.n_classes)
    path_cost = sum(1 + np.log10(max(C, 1)) / 2 for C in Cs) * min(1, 3 / n_classes)
    pair_seconds = size.outputs * path_cost * (1.3e-9 + 1.6e-11 * size.width(encoding))
    rows = min(size.rows, (share * size.core_seconds / pair_seconds) ** 0.5)
    # One-vs-one: a row trains one machine against each other class, and all machines score it.
    machines = size.outputs * len(Cs) * n_classes
    row_seconds = pair_seconds * (rows + size.scored_rows / 4) + 5e-7 * machines
    view, seconds = size.affordable(encoding, share, row_seconds)
    seconds += 1e-8 * machines * n_classes * size.scored_rows
    # Standardised numbers each add 1 to the variance of a row, and one-hot categories about 0.7.
    variance = size.numbers + 0.7 * len(size.levels) + 4 * size.texts
    estimator = SVC(gamma=significant(gamma / variance, 2) if gamma and variance else "scale")
    name = "RBF" if gamma is None else f"RBF, gamma={estimator.gamma}"
    if encoding.numbers == "quantile":
        name += ", ranks"
    return Candidate(name, estimator, view, seconds, RegularizationPath(Cs))


def _table(size: ProblemSize) -> Iterator[Candidate]:
    standard = size.encoding("standard", "onehot")
    yield _svm(size, standard, QUICK_SHARE, gamma=0.5, Cs=(2,))
    yield _svm(size, standard, 0.08, gamma=0.1, Cs=(2, 20, 200))
    yield _svm(size, size.encoding("quantile", "onehot"), 0.06, gamma=0.7, Cs=(1, 6))
    yield _svm(size, standard, 0.08, gamma=0.5, Cs=(6, 40))
    yield _svm(size, standard, 0.06, gamma=2.5, Cs=(1, 8))


def _multilabel(size: ProblemSize) -> Iterator[Candidate]:
    standard = size.encoding("standard", "onehot")
    yield _svm(size, standard, 3 * QUICK_SHARE, gamma=1.0, Cs=(1,))
    yield _svm(size, standard, 0.1, gamma=2.5, Cs=(1.5,))
    yield _svm(size, size.encoding("quantile", "onehot"), 0.1, gamma=1.2, Cs=(1, 3))
    yield _svm(size, standard, 0.1, gamma=0.3, Cs=(1, 5))


def _dense(size: ProblemSize) -> Iterator[Candidate]:
    def quick(sample: ProblemSize) -> Iterator[Candidate]:
        yield _svm(sample, documents.COMPONENTS, QUICK_SHARE, gamma=None, Cs=(6,))

    yield documents.first_on_shared_sample(quick, size)
    for share, Cs in [(0.5, (6,)), (0.1, (1.5, 25))]:
        candidate = _svm(size, documents.COMPONENTS, share, gamma=None, Cs=Cs)
        yield documents.with_larger_refit(size, candidate, exponent=2)


SVM = SearchSpace(_table, dense=_dense, multilabel=_multilabel)
