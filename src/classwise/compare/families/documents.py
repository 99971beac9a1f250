"""Candidates for data that is mostly text or images."""

from collections.abc import Iterator

from classwise.classifiers.bayes.discrete import MultinomialNB
from classwise.compare.families.repertoire import Repertoire
from classwise.compare.size import Size
from classwise.compare.trial import Candidate
from classwise.features.encode import Encoding


def _bayes(size: Size) -> Iterator[Candidate]:
    encoding = Encoding(categories="sparse", non_negative=True)
    cost = 2e-9 * size.scores * size.width(encoding)
    yield Candidate("multinomial", MultinomialNB(alpha=0.05), *size.affordable(encoding, 0.1, cost))


def repertoire(size: Size) -> Repertoire:
    later = ("linear_svm", "logistic", "svm", "mlp", "knn", "svm", "mlp")
    return Repertoire({"bayes": _bayes} if size.texts else {}, ("linear_svm",), later)
