"""Everything that one training run found, which its files and its report are made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from classwise.compare.comparison import Comparison
from classwise.compare.findings.estimate import Estimate
from classwise.compare.findings.found import FoundFeature, found_features
from classwise.compare.findings.label_issues import LabelIssues, label_issues
from classwise.compare.findings.leakage import Leakage
from classwise.compare.findings.slices.select import WeakSlices, weak_slices
from classwise.dataset.dataset import Dataset
from classwise.metrics.catalog import Metric
from classwise.model.trained import TrainedModel


@dataclass(frozen=True, eq=False, repr=False)
class TrainResult:
    """What training found. `classwise.Run` describes the fields, and adds the user's methods."""

    trained: TrainedModel
    metric: Metric
    dataset: Dataset
    comparison: Comparison
    estimate: Estimate
    leakage: Leakage
    why: str
    notes: tuple[str, ...]
    options: Mapping[str, Any]
    folder: Path | None
    reused_trials: int

    @cached_property
    def weak_slices(self) -> WeakSlices:
        """`slices`, with the score of all rows and what was searched. Its layout is internal."""
        return weak_slices(self.comparison, self.dataset)

    @cached_property
    def doubted_labels(self) -> LabelIssues:
        """`label_issues`, with their counts. Its layout is internal."""
        return label_issues(self.comparison, self.dataset)

    @cached_property
    def found_features(self) -> tuple[FoundFeature, ...]:
        """The formulas of two columns that the model relies on, the most important first.

        Each has its `formula`, the same in `words`, its `columns`, and the `rise` in held-out log
        loss when it is shuffled, with a 95% interval.
        """
        return found_features(self.comparison.chosen, self.trained.ensemble)
