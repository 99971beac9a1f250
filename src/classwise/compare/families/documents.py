"""What the families share on data that is mostly text or images.

The families that suit such data have candidates of their own for it, and get most of the time. The
others start on the principal components of one shared sample of rows, since finding the components
costs more than their quick fits do.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from classwise.compare.families.size import CandidateSource, ProblemSize
from classwise.compare.trials.trial import Candidate, Refit
from classwise.features.encode import Encoding

COMMON_NGRAMS = Encoding(max_terms=15_000)
COMPONENTS = Encoding(reduce=200)
_SAMPLE_ROWS_PER_SECOND = 150
_MAX_SWEPT_CELLS = 5_000_000  # A sample is quick to fit, but all of a fold's rows are scored.
_REFIT_COST = 4.0  # A refit may take as long as this many folds did.


def with_larger_refit(size: ProblemSize, candidate: Candidate, exponent: int = 1) -> Candidate:
    """Let a subsampled candidate refit on more rows. Its time grows as rows ** `exponent`."""
    if (rows := candidate.view.max_rows) is None:
        return candidate
    max_rows = round(rows * _REFIT_COST ** (1 / exponent))
    growth = min(max_rows, size.rows + size.scored_rows) / rows
    return replace(candidate, refit=Refit(max_rows, growth**exponent))


def first_on_shared_sample(generate: CandidateSource, size: ProblemSize) -> Candidate:
    """Return the first candidate of `generate`, moved to the sample that the families share."""
    view, _ = size.affordable(size.encoding(), 1.0, size.outputs**0.5 / _SAMPLE_ROWS_PER_SECOND)
    rows = view.max_rows or size.rows
    first = next(generate(replace(size, rows=rows)))
    seconds = first.seconds * rows / (first.view.max_rows or rows)
    cells = len(first.sweep.values) * size.scored_rows * sum(size.n_classes)
    sweep = first.sweep.thinned(1 + cells // _MAX_SWEPT_CELLS)
    return replace(first, view=view, seconds=seconds, sweep=sweep)


def on_shared_sample(generate: CandidateSource, size: ProblemSize) -> Iterator[Candidate]:
    """Yield the first candidate on the shared sample, then the second (or only) one as it is."""
    yield first_on_shared_sample(generate, size)
    yield list(islice(generate(size), 2))[-1]
