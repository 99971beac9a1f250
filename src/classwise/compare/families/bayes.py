"""Candidates of naive Bayes, which costs what a few passes of a linear model do."""

from collections.abc import Iterator

from classwise.classifiers.bayes.gaussian import GaussianNB
from classwise.classifiers.bayes.multinomial import MultinomialNB
from classwise.compare.families.linear import on_ngrams, row_seconds
from classwise.compare.families.search_space import SearchSpace
from classwise.compare.families.size import QUICK_SHARE, ProblemSize
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding


def _table(size: ProblemSize) -> Iterator[Candidate]:
    encoding = size.encoding("standard", "target")
    view, seconds = size.affordable(encoding, QUICK_SHARE, row_seconds(size, encoding, passes=10))
    yield Candidate("Gaussian", GaussianNB(var_smoothing=1e-2), view, seconds)


def _text(size: ProblemSize) -> Iterator[Candidate]:
    encoding = Encoding(categories="sparse", non_negative=True)
    yield on_ngrams(size, "multinomial", MultinomialNB(alpha=0.05), encoding, share=0.04, passes=3)


BAYES = SearchSpace(_table, text=_text, streaming=lambda X, fraction_done, is_first: {})
