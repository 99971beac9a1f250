"""What a kind of problem changes about the families' candidates and their order."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from classwise.compare.size import Size
from classwise.compare.trial import Candidate

Family = Callable[[Size], Iterator[Candidate]]


@dataclass(frozen=True)
class Repertoire:
    """Families that take the place of a table's, and those that go first in each round."""

    families: Mapping[str, Family] = field(default_factory=dict)
    quick: tuple[str, ...] = ()
    later: tuple[str, ...] = ()
