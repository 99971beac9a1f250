"""The sentences that only some models add to an explanation: a rule, odds ratios or votes.

A model needs none of them, and a user's own classifier gets none.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from classwise.classifiers.trees.predictor import TreePredictor
from classwise.explain.coefficients import OddsRatio, odds_ratios
from classwise.explain.neighbor_votes import describe_votes, has_neighbors
from classwise.explain.rules import Rules
from classwise.families import FAMILIES
from classwise.features.table import Table
from classwise.model.trained import TrainedModel
from classwise.runtime.outputs import first_columns

_MAX_ODDS_RATIOS = 10


@dataclass(frozen=True, eq=False)
class ModelDetails:
    """Describes one model's decision rule, and its prediction in its own terms."""

    trained: TrainedModel

    def lines(self, row: Table, missing: np.ndarray, output: int, show_rows: bool) -> list[str]:
        """Return the sentences for one output of a row. `missing` marks its empty cells."""
        trained, target = self.trained, self.trained.target
        first = first_columns(target.n_classes)[output]
        columns = range(first, first + target.n_classes[output])
        members = [member for member in trained.ensemble.members if member.family in FAMILIES]
        is_single = len(members) == len(trained.ensemble.members) == 1
        knn = next((m.pipelines[0] for m in members if has_neighbors(m.pipelines[0])), None)

        lines = [] if trained.decision.is_plain else [trained.decision.describe(target.class_names)]
        if knn and (is_single or show_rows):
            lines += describe_votes(trained, knn, row, columns, show_rows)
        elif show_rows:
            lines.append("The model has no neighbours to show.")
        if is_single:
            lines += self._decision_path(row, missing, columns)
            ratios = [odds for odds in self._odds if odds.output == target.outputs[output].name]
            lines += map(str, ratios[:_MAX_ODDS_RATIOS])
        return lines

    def _decision_path(self, row: Table, missing: np.ndarray, columns: range) -> list[str]:
        pipeline = self.trained.ensemble.first_pipeline
        head = pipeline.head_of(columns)
        tree = head.predictor
        if not (isinstance(tree, TreePredictor) and tree.link == "mean" and tree.n_trees == 1):
            return []
        is_last_level = row.codes[0] + 1 == row.layout.shape.n_levels
        unseen = tuple(row.layout.code_columns[is_last_level].tolist())
        rules = Rules(self.trained, head, self.trained.background.gaps | missing, unseen)
        rule, coverage = rules.decision_path(pipeline.encoder.transform(row))
        sentence = f"The tree's rule: {rule}. It covers {coverage:.1%} of the training rows."
        return [sentence] if rule else []

    @cached_property
    def _odds(self) -> tuple[OddsRatio, ...]:
        # The predictor cannot tell: a linear SVM has the same one, but was not fitted to log-odds.
        is_logistic = self.trained.ensemble.members[0].family == "logistic"
        return odds_ratios(self.trained) if is_logistic else ()
