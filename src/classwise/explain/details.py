"""The sentences in which a model of one family accounts for a decision in its own terms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from classwise.classifiers.trees.predictor import TreePredictor
from classwise.explain.coefficients import odds_ratios
from classwise.explain.neighbor_votes import describe_votes
from classwise.explain.parts import first_pipeline, head_of
from classwise.explain.rules import Rules
from classwise.features.table import Table
from classwise.model.trained import Trained
from classwise.runtime.outputs import first_columns

_MOST_ODDS = 10


@dataclass(frozen=True, eq=False)
class Accounts:
    """Gives the decision rule, and a tree's rule, a regression's odds ratios or a KNN's votes."""

    trained: Trained

    def of(self, row: Table, gaps: np.ndarray, output: int, show_rows: bool) -> tuple[str, ...]:
        """Return the sentences for one output of a row, whose missing cells are `gaps`."""
        trained, lines = self.trained, []
        first = first_columns(trained.target.n_classes)[output]
        columns = range(first, first + trained.target.n_classes[output])
        families = [member.family for member in trained.ensemble.members]
        if not trained.decision.is_plain:
            lines.append(trained.decision.describe(trained.target.class_names))
        if families == ["knn"] or (show_rows and "knn" in families):
            lines += describe_votes(trained, row, columns, show_rows)
        elif show_rows:
            lines.append("The model has no neighbours to show.")
        if families == ["tree"]:
            lines += self._path(row, gaps, columns)
        if families == ["logistic"]:
            lines += self._odds[output]
        return tuple(lines)

    def _path(self, row: Table, gaps: np.ndarray, columns: range) -> list[str]:
        pipeline = first_pipeline(self.trained)
        head = head_of(pipeline, columns)
        if not isinstance(head.predictor, TreePredictor):
            return []
        rules = Rules(self.trained, head, self.trained.background.gaps | gaps)
        rule, share = rules.path(pipeline.encoder.transform(row))
        if not rule:
            return []
        return [f"The tree's rule: {rule}. It covers {share:.1%} of the training rows."]

    @cached_property
    def _odds(self) -> list[list[str]]:
        """The strongest odds ratios of each output."""
        ratios = odds_ratios(self.trained)
        return [
            [str(odds) for odds in ratios if odds.output == output.name][:_MOST_ODDS]
            for output in self.trained.target.outputs
        ]
