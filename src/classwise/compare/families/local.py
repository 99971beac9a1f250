"""Candidates of the families that compare a row with training rows: KNN and the kernel SVM."""

import math
from collections.abc import Iterator

from classwise.classifiers.neighbors.estimators import KNeighborsClassifier
from classwise.classifiers.svm.svc import SVC
from classwise.compare.size import QUICK, Size
from classwise.compare.sweeps import Neighbours
from classwise.compare.trial import Candidate
from classwise.features.encode import Encoding


def knn(size: Size) -> Iterator[Candidate]:
    encoding = size.encoding("robust", "onehot", max_onehot=8)
    cost = size.scored_rows * (3e-10 + 2e-11 * size.width(encoding))
    for share in (QUICK, 0.1):
        view, seconds = size.affordable(encoding, share, cost)
        rows = view.max_rows or size.rows
        ks = tuple(k for k in (1, 3, 5, 9, 15, 25, 40, 64) if k <= max(1, rows // 3))
        estimator = KNeighborsClassifier(weights="distance")
        seconds += size.scored_rows * ks[-1] * 1e-7
        yield Candidate("", estimator, view, seconds, Neighbours(ks), joint=True)


def _svm(size: Size, encoding: Encoding, share: float, C: float, reach: float) -> Candidate:
    width = size.width(encoding)
    pair_cost = (
        size.outputs
        * (2e-9 + 2e-11 * width)
        * (1 + math.log10(C))
        * min(1, 4 / max(size.n_classes))
    )
    rows = math.sqrt(share * size.budget / pair_cost)
    view, seconds = size.affordable(
        encoding, share, pair_cost * (min(rows, size.rows) + size.scored_rows / 4)
    )
    return Candidate(f"RBF, C={C:g}", SVC(C=C), view, seconds)


def svm(size: Size) -> Iterator[Candidate]:
    encoding = size.encoding("standard", "onehot")
    yield _svm(size, encoding, QUICK, 1, 1)
    yield _svm(size, encoding, 0.1, 10, 1)
