"""What to do with a finished model that is larger than its bound, and what to say of it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from classwise.compare.comparison import Comparison
from classwise.compare.leaderboard.bounds import Bounds
from classwise.compare.trials.cross_validation import CVResult
from classwise.errors import InputError
from classwise.families import ENSEMBLE
from classwise.model.file import estimated_size, stored_size
from classwise.model.trained import TrainedModel
from classwise.numerals import format_size

_NOTED_COST = 0.01


def file_size(trained: TrainedModel, bounds: Bounds) -> int:
    """Return the bytes of the model's file, exactly where that matters. With no file, it is 0."""
    if trained.user_members or bounds.max_bytes == math.inf:
        return 0
    size = estimated_size(trained)
    is_close = bounds.max_bytes / 1.5 < size < 1.5 * bounds.max_bytes
    return stored_size(trained) if bounds.is_strict or is_close else size


def tightened(comparison: Comparison, size: int) -> Bounds | None:
    """Return the bounds to choose again with, if the file is larger than its members foretold."""
    bounds, chosen = comparison.bounds, comparison.chosen
    if size <= bounds.max_bytes:
        return None
    planned = float(bounds.sizes(chosen.cv_results) @ chosen.n_saved_fits)
    if planned <= bounds.room and (bounds.is_strict or chosen.family == ENSEMBLE):
        return replace(bounds, room=planned - (size - bounds.max_bytes))
    if bounds.is_strict:
        raise InputError(
            f"No model fits in --max-size {format_size(bounds.max_bytes)}. The smallest, "
            f"{chosen.name!r}, needs --max-size {format_size(size)}."
        )
    return None


def size_notes(comparison: Comparison, size: int) -> Iterator[str]:
    """Say if the default bound was not kept, or if a bound cost accuracy."""
    bounds = comparison.bounds
    if bounds.max_bytes == math.inf:
        return
    limit = format_size(bounds.max_bytes)
    if size > bounds.max_bytes:
        yield (
            f"The model file takes about {format_size(size)}, over the default bound of {limit}, "
            f"as a smaller one would lose accuracy. To keep to it even so, give --max-size {limit}."
        )
    chosen = comparison.chosen
    cost = max(chosen.pruning_cost, comparison.size_cost)
    if bounds.is_strict:
        results = comparison.search.results
        allowed = min(chosen.predictions.loss, _least_loss(bounds.admitted(results)))
        cost = max(cost, allowed / max(_least_loss(results), 1e-9) - 1)
    if cost > _NOTED_COST:
        yield (
            f"Keeping the model within {limit} costs about {cost:.0%} in log loss. "
            "A higher --max-size allows a better one."
        )


def _least_loss(results: list[CVResult]) -> float:
    return min(result.predictions.loss for result in results)
