"""The page about a run."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

from classwise.compare import budget
from classwise.compare.comparison import Comparison
from classwise.compare.findings.estimate import Estimate
from classwise.compare.findings.importance import permutation_importance
from classwise.compare.findings.learning import learning_curve
from classwise.compare.findings.readable import readable_linear, small_tree
from classwise.compare.leaderboard.ranking import scored_outcome
from classwise.dataset.dataset import Dataset
from classwise.explain.partial_dependence import partial_dependence
from classwise.messages import count_of
from classwise.metrics.catalog import Metric
from classwise.model.background import VARIED_KINDS
from classwise.model.trained import Trained
from classwise.plots.inputs import NamedOutcome
from classwise.report import data, errors, explanations, method, mistakes, overview, search
from classwise.report.page import Card, Overview, render_page
from classwise.runtime.stopping import Stopped, checkpoint, scope

_MAX_CURVES = 3


@dataclass(frozen=True, eq=False)
class TrainingReport:
    """A run's results. Whatever must still be fitted is left out once `deadline` has passed."""

    trained: Trained
    metric: Metric
    dataset: Dataset
    comparison: Comparison
    estimate: Estimate
    why: str
    notes: Sequence[str]
    options: Mapping[str, Any]
    show_rows: bool
    deadline: float = math.inf
    _omitted: list[str] = field(default_factory=list, init=False)

    def html(self) -> str:
        """Return the page."""
        found, comparison = self.estimate, self.comparison
        named = NamedOutcome(found.outcome, self.trained.target.class_names)
        # Fitting comes before drawing, whose cost is fixed.
        why, curve = self._fit()
        parts = {
            "Comparison": search.comparison_cards(comparison, self.metric, self.why),
            "Errors": errors.error_cards(named, found.evaluation, found.baseline),
            "Threshold": errors.threshold_cards(named, self.trained.decision),
            "Mistakes": self._mistakes(),
            "Why": chain(*why),
            "Learning": search.learning_cards(comparison, curve),
            "Data": self._data(),
            "Method": self._method(),
        }
        return render_page(self._overview(), parts)

    def _fit(self) -> tuple[list[Iterator[Card]], Any]:
        comparison, trained = self.comparison, self.trained
        effort = comparison.options.budget.report_effort(comparison.problem)
        kinds = {column.name: column.kind for column in trained.schema.columns}
        # Explanations are worth a late page, so they may use the time that is kept for drawing.
        essential = partial(self._before, self.deadline)
        optional = partial(self._before, self.deadline - budget.DRAWING_SECONDS)
        ranked, names = (), list(kinds)
        if len(kinds) > 1:
            ranked = essential("importance", permutation_importance, comparison, 0.3 * effort) or ()
            names = [one.column for one in ranked]
        varied = [name for name in names if kinds[name] in VARIED_KINDS][:_MAX_CURVES]
        curves = tree = linear = None
        if not set(kinds.values()).isdisjoint(VARIED_KINDS):
            curves = essential("effect curves", partial_dependence, trained, varied, 0.1 * effort)
            tree = optional("the small tree", small_tree, comparison, trained)
        if set(kinds.values()) != {"image"}:
            attempt = essential if "text" in kinds.values() else optional
            linear = attempt("odds and words", readable_linear, comparison, trained)
        curve = optional("the learning curve", learning_curve, comparison, 0.25 * effort)
        return [
            explanations.importance_cards(ranked),
            explanations.effect_cards(curves or (), trained),
            explanations.tree_cards(tree, self.estimate.evaluation),
            explanations.linear_cards(linear, linear is trained),
        ], curve

    def _before(self, end: float, what: str, compute: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with scope(end):
                checkpoint()
                return compute(*arguments)
        except Stopped:
            self._omitted.append(what)
            return None

    def _overview(self) -> Overview:
        found, trained, dataset = self.estimate, self.trained, self.dataset
        scores = found.evaluation, found.baseline
        headline, uncertainty = overview.verdict(trained, *scores, "new rows")
        source = f"The estimate comes from {found.method}."
        if (n_models := len(self.comparison.search.results)) > 1:
            metric = self.metric.name.replace("_", " ")
            source = f"It was chosen from {n_models} models by {metric}. {source}"
        sentences = [uncertainty, source]
        if not trained.decision.is_plain or found.decision.figures:
            sentences.append(found.decision.summary)
        return Overview(
            f"{dataset.name} · {count_of(len(dataset.y), 'row')}",
            headline,
            sentences,
            overview.tiles(*scores, self.metric.name),
            self._redacted(self.notes),
        )

    def _redacted(self, texts: Sequence[str]) -> list[str]:
        if self.show_rows:
            return list(texts)
        target = self.trained.target
        names = [*(one.name for one in self.dataset.columns), *target.columns, *target.class_names]
        return overview.redact_cells(texts, [*names, target.separator])

    def _mistakes(self) -> Iterator[Card]:
        if self.show_rows:
            problem, chosen = self.comparison.problem, self.comparison.chosen
            outcome = scored_outcome(chosen.predictions.proba, problem, self.comparison.plan)
            worst = mistakes.most_confident_mistakes(outcome)
            rows = problem.validation.rows[worst]
            frame, numbers = self.dataset.frame[rows], self.dataset.source_rows[rows] + 1
            yield from mistakes.mistake_cards(outcome.take(worst), frame, numbers, self.trained)

    def _data(self) -> Iterator[Card]:
        dataset = self.dataset
        yield data.balance_card(dataset.summary()["classes"], self.trained.target.multilabel)
        yield data.columns_card(dataset, self._redacted([one.reason for one in dataset.columns]))
        yield from data.group_cards(self.estimate.fairness, self.show_rows)

    def _method(self) -> Iterator[Card]:
        problem = self.comparison.problem
        facts = {
            "Model": self.trained.name,
            "Validation": problem.validation.method,
            "Estimate": self.estimate.method,
            "Decision": self.trained.decision.describe(self.trained.target.class_names),
            "Seed": str(problem.seed),
        }
        if self._omitted:
            facts["Left out for time"] = (
                f"{', '.join(self._omitted)}; raise --time-limit to see them"
            )
        yield method.method_card(facts)
        yield method.repeat_card(self.options)
