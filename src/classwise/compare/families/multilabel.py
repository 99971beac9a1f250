"""What the families share on a target of several outputs.

A family that can learn all outputs in one fit does so. That is cheaper than a fit for each, and
lets rare labels learn from common ones. The others fit each output to the same encoded matrix
(binary relevance).
"""

from collections.abc import Iterator
from dataclasses import replace

from classwise.compare.families.size import CandidateSource, ProblemSize
from classwise.compare.trials.trial import Candidate


def fit_jointly(generate: CandidateSource, size: ProblemSize) -> Iterator[Candidate]:
    """Yield the candidates of `generate`, each fitted to all outputs at once."""
    return (replace(candidate, joint=True) for candidate in generate(size))
