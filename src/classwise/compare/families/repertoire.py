"""What a kind of problem changes about the families' candidates and their order."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from classwise.compare.families.size import ProblemSize
from classwise.compare.trials.trial import Candidate

Recipe = Callable[[ProblemSize], Iterator[Candidate]]


@dataclass(frozen=True)
class Repertoire:
    """Each family's candidates, and the families that go first in each round."""

    families: Mapping[str, Recipe]
    quick: tuple[str, ...] = ()
    later: tuple[str, ...] = ()
