"""The page about a saved model on new labelled rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from classwise.dataset.labels import class_sizes
from classwise.explain.partial_dependence import PartialDependence, partial_dependence
from classwise.messages import count_of, list_some
from classwise.metrics.evaluation import Evaluation, evaluate_outcome
from classwise.metrics.outcome import Outcome
from classwise.model.drift import Drift
from classwise.model.trained import Trained
from classwise.plots.inputs import NamedOutcome
from classwise.report import answer, data, errors, method, reasons
from classwise.report.page import Answer, Block, Section, render_page

_MOST_TRIED, _MOST_CURVES = 40, 3


@dataclass(frozen=True, eq=False)
class EvaluationReport:
    """A model's results on the rows called `source`. `mistakes` is empty unless rows are shown."""

    trained: Trained
    source: str
    outcome: Outcome
    evaluation: Evaluation
    drift: Sequence[Drift]
    mistakes: Iterable[Block]
    show_rows: bool

    def html(self) -> str:
        """Return the page."""
        trained, target, baseline = self.trained, self.trained.target, self._baseline()
        answers = NamedOutcome(self.outcome, target.class_names)
        facts = {
            "Model": trained.name,
            "Rows": f"{self.evaluation.rows:,} labelled rows of {self.source}",
            "Baseline": "the class shares of these rows",
            "Decision": trained.decision.describe(target.class_names),
        }
        parts = {
            "Drift": data.drift_blocks(self.drift),
            "Errors": errors.error_blocks(answers, self.evaluation, baseline),
            "Threshold": errors.threshold_blocks(answers, trained.decision),
            "Mistakes": self.mistakes,
            "Why": reasons.effect_blocks(self._curves(), trained),
            "Data": [data.balance_block(class_sizes(target, self.outcome.y), target.multilabel)],
            "Method": [method.method_block(facts)],
        }
        sections = [Section(title, list(blocks)) for title, blocks in parts.items()]
        return render_page(self._answer(baseline), sections)

    def _answer(self, baseline: Evaluation) -> Answer:
        trained, found, target = self.trained, self.evaluation, self.trained.target
        headline, doubt = answer.verdict(trained, found, baseline, "these rows")
        names = [*trained.schema.names, *target.columns, *target.class_names, trained.weight]
        notes = list(found.notes) if self.show_rows else answer.without_cells(found.notes, names)
        if drifted := [repr(one.column) for one in self.drift if one.drifted]:
            notes.insert(0, f"These columns have drifted from training: {list_some(drifted)}.")
        return Answer(
            f"{self.source} · {count_of(found.rows, 'row')}",
            headline,
            [doubt, "These figures hold only if the model was not trained on these rows."],
            answer.tiles(found, baseline, trained.metric),
            notes,
        )

    def _baseline(self) -> Evaluation:
        outcome, weights = self.outcome, self.outcome.row_weights
        pairs = zip(outcome.y.T, outcome.n_classes, strict=True)
        shares = np.concatenate([np.bincount(y, weights, k) for y, k in pairs]) / weights.sum()
        proba = np.tile(shares, (len(weights), 1))
        guessed = replace(outcome, proba=proba, predicted=self.trained.decision.decide(proba))
        names, metric = self.trained.target.class_names, [self.trained.metric]
        return evaluate_outcome(guessed, names, extra_metrics=metric)

    def _curves(self) -> list[PartialDependence]:
        """Return the curves that move most, trying the drifted columns first."""
        curves = partial_dependence(
            self.trained, [one.column for one in self.drift[:_MOST_TRIED]], 0.5
        )
        return sorted(curves, key=lambda c: -np.ptp(c.probabilities, axis=0).max())[:_MOST_CURVES]
