"""A fitted scorecard: one table look-up for each feature, and a scale from the total to the odds.

    odds against the event = scale.odds * 2 ** ((total - scale.points) / scale.to_double)

The probabilities come from the whole points alone, so adding them by hand loses nothing.
"""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.losses import probabilities
from classwise.classifiers.scoring import ScoringPredictor
from classwise.runtime.records import record, require, require_array, require_indices

_ROWS_PER_CHUNK = 8192


@record("scorecard.scale")
class Scale:
    """At `points` the odds against the event are `odds` to 1, and `to_double` more double them.

    >>> round(math.exp(-Scale(600.0, 50.0, 20.0).log_odds(np.array(620))))
    100
    """

    points: float
    odds: float
    to_double: float

    @property
    def slope(self) -> float:
        """What one more point adds to the log-odds of the event."""
        return -math.log(2) / self.to_double

    def log_odds(self, totals: np.ndarray) -> np.ndarray:
        """Return the log-odds of the event."""
        return (totals - self.points) * self.slope - math.log(self.odds)

    def check(self) -> None:
        numbers = self.points, self.odds, self.to_double
        require(all(isinstance(one, Real) for one in numbers), "a scale of three numbers")
        require(abs(self.points) <= 1e6, "base points within a million")
        require(0 < self.odds < math.inf, "odds above 0")
        require(1 <= abs(self.to_double) <= 1000, "1 to 1,000 points to double the odds")


@record("scorecard.bins")
class Bins:
    """Which bin each value of a feature is in.

    `slots` has the bin of each interval, then of each of `levels`, and last of NaN. `levels` are
    categories or special codes, and match exactly. Any other number is in interval `i` if
    `edges[i - 1] <= x < edges[i]`. A categorical feature has no edges, so its one interval takes
    all other categories.

    >>> bins = Bins(np.array([2.0]), np.array([-9.0]), np.arange(4), False)
    >>> bins.find(np.array([1.5, 2, -9, np.nan])).tolist()
    [0, 1, 2, 3]
    """

    edges: np.ndarray
    levels: np.ndarray
    slots: np.ndarray
    is_categorical: bool

    @property
    def count(self) -> int:
        return int(self.slots.max()) + 1

    def find(self, values: np.ndarray) -> np.ndarray:
        """Return each value's bin."""
        values = np.ascontiguousarray(values, np.float64)
        slot = self.edges.searchsorted(values, "right")
        if len(self.levels):
            nearest = self.levels[:-1].searchsorted(values)
            slot = np.where(self.levels[nearest] == values, nearest + len(self.edges) + 1, slot)
        slot[np.isnan(values)] = -1
        return self.slots[slot]

    def check(self) -> None:
        for name, values in ("edges", self.edges), ("levels", self.levels):
            require_array(values, name, np.float64, (None,))
            require((values[1:] > values[:-1]).all(), f"ascending {name}")
        require_array(self.slots, "slots", np.int64, (len(self.edges) + len(self.levels) + 2,))
        require_indices(self.slots, "slots", len(self.slots))


@record("scorecard.characteristic")
class Characteristic:
    """A feature's part of the scorecard. Each array has a value for each of its bins.

    Only `points` predicts. The others describe the training rows: how many there were, their
    weighted `event_rate` (NaN if none), and `woe`, their weight of evidence against the event.
    """

    feature: int
    bins: Bins
    points: np.ndarray
    rows: np.ndarray
    event_rate: np.ndarray
    woe: np.ndarray
    information_value: float

    def look_up(self, X: np.ndarray) -> np.ndarray:
        """Return each row's points."""
        return self.points[self.bins.find(X[:, self.feature])]

    def check(self) -> None:
        require(isinstance(self.bins, Bins) and isinstance(self.feature, int), "a feature's bins")
        self.bins.check()
        for name in "points", "rows":
            require_array(getattr(self, name), name, np.int64, (self.bins.count,))
        for name in "event_rate", "woe":
            require_array(getattr(self, name), name, np.float64, (self.bins.count,))
        require_indices(self.points, "points", 10**7, start=-(10**7))


@record("scorecard")
class ScorecardPredictor(ScoringPredictor):
    """A scorecard for two classes, of which `event` is the index of one. X has `n_inputs` columns.

    Its single score is the log-odds of the second class.
    """

    characteristics: tuple[Characteristic, ...]
    scale: Scale
    event: int
    n_inputs: int

    @property
    def n_features(self) -> int:
        return self.n_inputs

    @property
    def n_classes(self) -> int:
        return 2

    @property
    def n_scores(self) -> int:
        return 1

    @property
    def intercept(self) -> np.ndarray:
        """The score of no points."""
        return self._scores_of(np.zeros(1))

    def totals(self, X: np.ndarray) -> np.ndarray:
        """Return each row's sum of points."""
        return sum((one.look_up(X) for one in self.characteristics), np.zeros(len(X), np.int64))

    def proba_of(self, totals: np.ndarray) -> np.ndarray:
        """Return the probabilities of the two classes at each total."""
        return probabilities(self._scores_of(totals))

    def score_terms(self, X: np.ndarray, k: int) -> np.ndarray:
        """Return what each feature's points add to `intercept`."""
        terms = np.zeros(X.shape)
        for one in self.characteristics:
            terms[:, one.feature] += self._scores_of(one.look_up(X)) - self.intercept
        return terms

    def check(self) -> None:
        """Raise `ValueError` unless the tables fit the width of X."""
        require(isinstance(self.scale, Scale) and self.event in (0, 1), "a scale and an event")
        require(self.characteristics, "a characteristic")
        for one in self.characteristics:
            require(isinstance(one, Characteristic), "characteristics")
            one.check()
            require(0 <= one.feature < self.n_inputs, "a feature of X")

    def _scores_of(self, totals: np.ndarray) -> np.ndarray:
        return self.scale.log_odds(totals) * (1 if self.event else -1)

    def _rows_per_chunk(self, X: Matrix) -> int:
        return _ROWS_PER_CHUNK

    def _score(self, X: Matrix, start: int, stop: int, out: np.ndarray) -> None:
        out[:, 0] = self._scores_of(self.totals(X[start:stop]))


@dataclass(frozen=True, eq=False)
class OneVsRestScorecards(ScoringPredictor):
    """A scorecard for each class against the rest, whose probabilities are scaled to sum to 1.

    A run never makes one, so it is no record.
    """

    cards: tuple[ScorecardPredictor, ...]

    @property
    def n_features(self) -> int:
        return self.cards[0].n_features

    @property
    def n_classes(self) -> int:
        return len(self.cards)

    @property
    def n_scores(self) -> int:
        return len(self.cards)

    def check(self) -> None:
        """Raise `ValueError` unless the scorecards read the same X."""
        require(len(self.cards) > 2, "three classes or more")
        for card in self.cards:
            require(isinstance(card, ScorecardPredictor), "scorecards")
            card.check()
            require(card.n_features == self.n_features, "the same features")

    def _rows_per_chunk(self, X: Matrix) -> int:
        return _ROWS_PER_CHUNK

    def _score(self, X: Matrix, start: int, stop: int, out: np.ndarray) -> None:
        for k, card in enumerate(self.cards):
            out[:, k] = -np.logaddexp(0, -card.scale.log_odds(card.totals(X[start:stop])))
