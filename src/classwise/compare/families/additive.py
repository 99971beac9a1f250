"""The candidate of the additive model, which chooses its own rounds and pairs."""

from collections.abc import Iterator

from classwise.classifiers.additive.estimator import AdditiveClassifier
from classwise.compare.families.search_space import SearchSpace
from classwise.compare.families.size import QUICK_SHARE, ProblemSize
from classwise.compare.trials.trial import Candidate

_SECONDS_PER_SCORE = 4e-7  # For one row and feature, over all the rounds.
_SECONDS_PER_FEATURE = 5e-4
_FULL_SHARE = 0.1


def _table(size: ProblemSize) -> Iterator[Candidate]:
    """Yield the model on the rows that a quick share pays for, and then on more if there are."""
    encoding = size.encoding("raw", "native")
    n_curves = size.width(encoding) * size.scores
    estimator = AdditiveClassifier(interactions=10 if size.interpretable else 20)
    for share in 2 * QUICK_SHARE, 1.0 if size.interpretable else _FULL_SHARE:
        view, seconds = size.affordable(encoding, share, _SECONDS_PER_SCORE * n_curves)
        yield Candidate("", estimator, view, seconds + _SECONDS_PER_FEATURE * n_curves)


ADDITIVE = SearchSpace(_table)
