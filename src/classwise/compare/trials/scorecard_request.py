"""What the user asks of a scorecard, in the terms of a `Table`."""

from dataclasses import dataclass, field

from classwise import defaults
from classwise.classifiers.scorecard.predictor import Scale


@dataclass(frozen=True, eq=False)
class ScorecardRequest:
    """The scale, the index of the class that is the event, and the bins that were set by hand.

    `edges` are by position in `Table.numbers`, and `groups` of categories by that in `Table.codes`.
    """

    scale: Scale = field(default_factory=lambda: Scale(*defaults.SCALE))
    event: int = 1
    edges: dict[int, list[float]] = field(default_factory=dict)
    groups: dict[int, list[list[str]]] = field(default_factory=dict)
