"""Timing estimators against each other on one shape.

After a warm-up on a few rows, the contenders take turns, and each keeps its best time. A ratio is
the fastest peer's time over ours. A peer counts only if its accuracy is within a point of the best
peer's.
"""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from benchmarks.families import OURS, Contender, Family
from benchmarks.shapes import Data
from benchmarks.timing import best_seconds, timed

ACCURACY_MARGIN = 0.01
SECONDS_EACH = 1.0


@dataclass
class Result:
    """A contender's best seconds for each stage, and the quality of its model."""

    contender: Contender
    seconds: dict[str, float] = field(default_factory=dict)
    score: float = np.nan
    quality: dict[str, float] = field(default_factory=dict)
    spent: float = 0.0


def race(family: Family, data: Data, contenders: list[Contender], repeats: int) -> list[Result]:
    """Time each contender up to `repeats` times; slow ones run fewer."""
    data = data.rows(slice(family.max_rows)).converted(family.convert)
    few = np.concatenate(
        [np.flatnonzero(data.y == c)[: family.warm_up_rows] for c in np.unique(data.y)]
    )
    sample = data.rows(few)
    for contender in contenders:
        _fit(contender.build(), sample).predict(sample.X)
    results = [Result(contender) for contender in contenders]
    for turn in range(repeats):
        for result in results:
            if (
                turn == 0
                or result.spent < SECONDS_EACH
                or (turn == 1 and _matters(result, results))
            ):
                _run(result, family, data)
    return results


def fastest_peer(results: list[Result], stage: str) -> Result | None:
    """The peer to beat at this stage, or None if ours ran alone."""
    peers = [result for result in results if result.contender.name != OURS]
    best = max((peer.score for peer in peers), default=0)
    counted = [peer for peer in peers if peer.score >= best - ACCURACY_MARGIN]
    return min(counted, key=lambda peer: peer.seconds[stage], default=None)


def _matters(result: Result, results: list[Result]) -> bool:
    """Whether a second run could change a ratio: ours, or a peer that is near the lead."""
    return result.contender.name == OURS or any(
        seconds < 1.5 * fastest_peer(results, stage).seconds[stage]
        for stage, seconds in result.seconds.items()
    )


def _fit(model: Any, data: Data) -> Any:
    weights = {} if data.weights is None else {"sample_weight": data.weights}
    return model.fit(data.X, data.y, **weights)


def _run(result: Result, family: Family, data: Data) -> None:
    first = not result.seconds
    model = result.contender.build()
    _wait_for_idle_threads()
    seconds = best_seconds(lambda: _fit(model, data), 1)
    times = {"fit": seconds}
    if first or set(family.targets) != {"fit"}:
        times["predict"], predictions = timed(lambda: model.predict(data.X_test), 1)
        times["both"] = times["fit"] + times["predict"]
    result.spent += max(times.values())
    for stage in family.targets:
        result.seconds[stage] = min(times[stage], result.seconds.get(stage, np.inf))
    if first:
        score = accuracy_score if is_classifier(model) else r2_score
        result.score = score(data.y_test, predictions)
        result.quality = {name: measure(model, data) for name, measure in family.measures.items()}


def _wait_for_idle_threads() -> None:
    """OpenMP, OpenBLAS and TBB spin after their work, which would slow the next contender."""
    pause = 0.01
    for _ in range(100):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return
