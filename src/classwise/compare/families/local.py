"""Candidates of the families that compare a row with training rows: KNN and the kernel SVM."""

from collections.abc import Iterator

import numpy as np

from classwise.classifiers.neighbors.estimators import KNeighborsClassifier
from classwise.classifiers.svm.svc import SVC
from classwise.compare.families.size import QUICK, ProblemSize
from classwise.compare.trials.sweeps import Neighbours, Strengths
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding


def knn(size: ProblemSize) -> Iterator[Candidate]:
    encoding = size.encoding("robust", "onehot", max_onehot=8)
    cost = size.scored_rows * (3e-10 + 2e-11 * size.width(encoding))
    for share in (QUICK, 0.1):
        view, seconds = size.affordable(encoding, share, cost)
        rows = view.max_rows or size.rows
        ks = tuple(k for k in (1, 3, 5, 9, 15, 25, 40, 64) if k <= max(1, rows // 3))
        estimator = KNeighborsClassifier(weights="distance")
        seconds += size.scored_rows * ks[-1] * 1e-7
        yield Candidate("", estimator, view, seconds, Neighbours(ks), joint=True)


def kernel_svm(
    size: ProblemSize, encoding: Encoding, share: float, gamma: float | None, *Cs: float
) -> Candidate:
    """Return an RBF SVM. `gamma` is a multiple of the usual one, or None for the default."""
    effort = sum(1 + np.log10(max(C, 1)) / 2 for C in Cs) * min(1, 3 / max(size.n_classes))
    pair_seconds = size.outputs * effort * (1.3e-9 + 1.6e-11 * size.width(encoding))
    rows = min(size.rows, (share * size.budget / pair_seconds) ** 0.5)
    # A row also trains one machine against each other class, and is scored by all the machines.
    classes = max(size.n_classes)
    machines = size.outputs * len(Cs) * classes
    row_seconds = pair_seconds * (rows + size.scored_rows / 4) + 5e-7 * machines
    view, seconds = size.affordable(encoding, share, row_seconds)
    seconds += 1e-8 * machines * classes * size.scored_rows
    # Standardised numbers each add 1 to the variance of a row, and one-hot categories about 0.7.
    variance = size.numbers + 0.7 * len(size.levels) + 4 * size.texts
    estimator = SVC(gamma=float(f"{gamma / variance:.2g}") if gamma and variance else "scale")
    name = f"RBF, gamma={estimator.gamma}" + ", ranks" * (encoding.numbers == "quantile")
    return Candidate(name, estimator, view, seconds, Strengths(Cs))


def svm(size: ProblemSize) -> Iterator[Candidate]:
    standard = size.encoding("standard", "onehot")
    yield kernel_svm(size, standard, QUICK, 0.5, 2)
    yield kernel_svm(size, standard, 0.08, 0.1, 2, 20, 200)
    yield kernel_svm(size, size.encoding("quantile", "onehot"), 0.06, 0.7, 1, 6)
    yield kernel_svm(size, standard, 0.08, 0.5, 6, 40)
    yield kernel_svm(size, standard, 0.06, 2.5, 1, 8)
