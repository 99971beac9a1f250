"""What a user should know about a search and its result."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from classwise.compare.budget import Deadline
from classwise.compare.comparison import Comparison
from classwise.compare.leaderboard.models import RankedModel
from classwise.compare.leaderboard.ranking import is_tied
from classwise.compare.memory.gate import MemoryGate
from classwise.compare.search.schedule import Search
from classwise.families import BASELINE, FAMILIES
from classwise.features.images.screening import suggest_encoder
from classwise.messages import count_of
from classwise.metrics.catalog import Metric
from classwise.model.scorecard import scorecard_of
from classwise.model.trained import TrainedModel


def resource_notes(deadline: Deadline, n_reused: int | None) -> Iterator[str]:
    """Say how long a file larger than memory took, and how many trials a resumed run reused."""
    if seconds := deadline.uncounted_seconds:
        yield f"The passes over the whole file took {seconds:.0f} s, beside the time limit."
    if n_reused is not None:
        yield f"Reused {count_of(n_reused, 'trial')} of an earlier run."


def memory_notes(gate: MemoryGate) -> Iterator[str]:
    """Say which families had candidates that were too large for the memory limit."""
    for families, what in (gate.left_out, "left out"), (gate.reduced, "made smaller"):
        if families:
            yield (
                f"To keep to the memory limit of {gate.budget}, "
                f"{count_of(len(families), 'candidate')} of {', '.join(dict.fromkeys(families))} "
                f"{'was' if len(families) == 1 else 'were'} {what}."
            )


def column_notes(comparison: Comparison) -> Iterator[str]:
    """Say if the columns predict nothing."""
    if not _beats_the_baseline(comparison.chosen, comparison.ranked):
        yield (
            "No model clearly beats the baseline, which ignores the columns and predicts the class "
            "shares. These columns may say little about the label, or there may be too few rows."
        )


def _beats_the_baseline(chosen: RankedModel, ranked: list[RankedModel]) -> bool:
    baseline = next(one for one in ranked if one.family == BASELINE)
    if np.isnan(baseline.loss):  # The metric is undefined for a constant answer, as MCC is.
        return (chosen.low or 0) > 0
    return baseline.loss > chosen.loss and not is_tied(baseline, chosen)


def time_notes(search: Search, deadline: Deadline) -> Iterator[str]:
    """Say what cut the search short."""
    limit = deadline.budget.time_limit
    if search.interrupted:
        yield "The run was interrupted; this is the best of the finished models."
    if search.limit_reached:
        yield (
            f"The time limit of {limit:g} s cut the search short, so another run may differ. "
            "A higher --time-limit may find a better model."
        )


def overrun_notes(deadline: Deadline) -> Iterator[str]:
    """Say if the run is past its `deadline`. This is asked last, once the report is drawn."""
    if deadline.is_overrun:
        limit = deadline.budget.time_limit
        yield (
            f"The run took {deadline.elapsed:.0f} s, over the time limit of {limit:g} s: reading "
            "the data, one model and its report are finished however long they take."
        )


def model_notes(comparison: Comparison, trained: TrainedModel, metric: Metric) -> Iterator[str]:
    """Say if a pretrained encoder or stored rows would do better, and if the model holds rows."""
    loss = comparison.chosen.predictions.loss
    baseline_loss = comparison.find(BASELINE).predictions.loss
    yield from suggest_encoder(comparison.problem.table.layout, loss, baseline_loss)
    if comparison.options.prefer == "simple" and not comparison.chosen.is_readable:
        readable = ", ".join(name for name, family in FAMILIES.items() if family.readable)
        yield (
            "--prefer simple found no model that can be read whole. That takes one of "
            f"{readable} among --models, and no images or embeddings."
        )
    if trained.holds_rows:
        yield "The model holds training rows, so it is as private as the data."
    if scores := comparison.better_with_rows(metric):
        yield (
            f"With --store-rows, the {metric.name.replace('_', ' ')} would go from {scores[0]:.4f} "
            f"to {scores[1]:.4f}, a gain beyond noise. The model would then hold training rows."
        )


def scorecard_notes(given: Mapping[str, Any], trained: TrainedModel) -> list[str]:
    """Return a note if the user shaped a scorecard, and another model was chosen."""
    named = [f"--{name}" for name in ("scale", "bins") if name in given]
    if not named or scorecard_of(trained):
        return []
    return [
        f"The chosen model is not a scorecard, so it has no use for {' or '.join(named)}. "
        "--models scorecard chooses one."
    ]
