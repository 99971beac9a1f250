"""How often a stated 95% interval holds the true value, by simulation.

    python -m benchmarks.coverage [--samples N]

The data is made up. Each situation has a fixed model, whose true scores come from one very large
sample. "tie" is the interval of the model's difference from a rival, which decides ties.
The exit status is 1 if a coverage is outside the target by more than the simulation's own error.
Eight rows have no upper target: their intervals are meant to be wide.
"""

import argparse
import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from classwise.metrics.catalog import standard_metrics
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import jackknife, score

LEAST, MOST = 0.93, 0.99
TIES = ("log_loss", "accuracy", "roc_auc")
TRUTH_ROWS = 1_000_000


@dataclass(frozen=True)
class Situation:
    """A way to draw rows, and the probabilities that a model and its rival give them.

    `signal` separates the classes, and `prior` is the last class's log odds. Each group shifts its
    rows' true log odds by a normal draw with the deviation `shift`, which no model knows.
    `confidence` multiplies the model's log odds.
    """

    rows: int
    groups: int | None = None
    classes: int = 2
    signal: float = 1.5
    prior: float = 0.0
    shift: float = 0.0
    confidence: float = 1.0
    unequal: bool = False
    label_by_group: bool = False

    def draw(self, rng: np.random.Generator) -> tuple[Outcome, Outcome, np.ndarray | None]:
        """Return the model's outcome, the rival's, and each row's group."""
        n_groups = self.groups or self.rows
        sizes = rng.lognormal(0, 0.7, n_groups) if self.unequal else np.ones(n_groups)
        unit = np.repeat(np.arange(n_groups), np.ceil(sizes * self.rows / n_groups).astype(int))

        def noise(by_group: bool = False) -> np.ndarray:
            values = rng.normal(size=(n_groups if by_group else len(unit), self.classes))
            return (values[unit] if by_group else values) / np.sqrt(2)

        log_odds = self.signal * noise(self.label_by_group)
        log_odds[:, -1] += self.prior
        shifts = noise(by_group=True)
        chance = rng.gumbel(size=log_odds.shape)
        if self.label_by_group:
            chance = chance[np.searchsorted(unit, unit)]
        y = (log_odds + self.shift * shifts + chance).argmax(axis=1)
        if self.label_by_group:
            log_odds += 0.3 * noise()
        rival = log_odds + 0.7 * noise() + 0.5 * self.shift * noise(by_group=True)
        return self._outcome(y, log_odds), self._outcome(y, rival), unit if self.groups else None

    def _outcome(self, y: np.ndarray, log_odds: np.ndarray) -> Outcome:
        proba = softmax(self.confidence * log_odds, axis=1)
        # The rule allows for a rare class, as a tuned threshold does.
        predicted = (log_odds - 0.7 * self.prior * np.eye(self.classes)[-1]).argmax(axis=1)
        y, predicted = (labels.astype(np.int32)[:, None] for labels in (y, predicted))
        return Outcome(
            y, proba, predicted, (self.classes,), positive=1 if self.classes == 2 else None
        )


SITUATIONS = {
    "4 periods": Situation(1200, 4, prior=-1, shift=0.5),
    "5 groups": Situation(300, 5, shift=1),
    "8 groups": Situation(400, 8, shift=1),
    "8 groups, alike": Situation(400, 8),
    "12 unequal groups": Situation(400, 12, shift=1, unequal=True),
    "30 people": Situation(180, 30, signal=3, label_by_group=True),
    "9 positives in 500": Situation(500, signal=1.2, prior=-4.7),
    "9 clear positives": Situation(500, signal=2.5, prior=-6.5),
    "25 positives in 500": Situation(500, prior=-3.85),
    "8 rows": Situation(8),
    "30 rows": Situation(30),
    "150 rows": Situation(150),
    "150 easy rows": Situation(150, signal=8),
    "150 rows, overconfident": Situation(150, signal=3, confidence=2),
    "100 rows, 4 classes": Situation(100, classes=4, signal=2.5),
    "1,200 rows": Situation(1200),
}


def true_scores(situation: Situation, rows: int = TRUTH_ROWS) -> dict[str, float]:
    """Return the model's metrics, and its differences from the rival's, on very many rows."""
    groups = situation.groups and rows // 10
    model, rival, _ = replace(situation, rows=rows, groups=groups).draw(np.random.default_rng(0))
    truth = score(standard_metrics(model), model)
    return truth | {
        f"tie {name}": truth[name] - other for name, other in score(TIES, rival).items()
    }


def coverage(situation: Situation, samples: int, truth: dict[str, float]) -> dict[str, float]:
    """Return the share of the defined intervals that hold the truth, for each figure in it."""
    names = [name for name in truth if not name.startswith("tie ")]
    ties = [name for name in TIES if f"tie {name}" in truth]
    hits: dict[str, list[bool]] = {name: [] for name in truth}
    rng = np.random.default_rng(1)
    for seed in range(samples):
        model, rival, groups = situation.draw(rng)
        own, other = jackknife(names, model, seed, groups), jackknife(ties, rival, seed, groups)
        found = {name: one.interval() for name, one in own.items()}
        found |= {f"tie {name}": own[name].minus(other[name]) for name in ties}
        for name, interval in found.items():
            if not np.isnan(interval.value):
                hits[name].append(interval.low <= truth[name] <= interval.high)
    return {name: float(np.mean(covered)) for name, covered in hits.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    samples = parser.parse_args().samples
    low, high = (
        p + side * 2 * np.sqrt(p * (1 - p) / samples) for p, side in [(LEAST, -1), (MOST, 1)]
    )
    misses = 0
    for title, situation in SITUATIONS.items():
        found = coverage(situation, samples, true_scores(situation))
        outside = [
            f"{name} {share:.1%}" for name, share in found.items() if not LEAST <= share <= MOST
        ]
        misses += sum(
            share < low or (share > high and situation.rows > 8) for share in found.values()
        )
        span = f"{min(found.values()):.1%} to {max(found.values()):.1%}"
        print(f"{title:24} {span:16} {', '.join(outside)}", flush=True)
    print(f"Outside {LEAST:.0%} to {MOST:.0%} by more than two standard errors: {misses}")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
