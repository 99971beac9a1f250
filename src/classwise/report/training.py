"""The page about a run."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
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
from classwise.report import answer, data, errors, method, mistakes, reasons, search
from classwise.report.page import Answer, Block, Section, render_page
from classwise.runtime.stopping import Stopped, checkpoint, scope

_MOST_CURVES = 3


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
    _late: list[str] = field(default_factory=list, init=False)

    def html(self) -> str:
        """Return the page."""
        found, comparison = self.estimate, self.comparison
        answers = NamedOutcome(found.outcome, self.trained.target.class_names)
        # Fitting comes before drawing, whose cost is fixed.
        why, curve = self._fit()
        parts = {
            "Comparison": search.comparison_blocks(comparison, self.metric, self.why),
            "Errors": errors.error_blocks(answers, found.evaluation, found.baseline),
            "Threshold": errors.threshold_blocks(answers, self.trained.decision),
            "Mistakes": self._mistakes(),
            "Why": (block for blocks in why for block in blocks),
            "Learning": search.learning_blocks(comparison, curve),
            "Data": self._data(),
            "Method": self._method(),
        }
        sections = [Section(title, list(blocks)) for title, blocks in parts.items()]
        return render_page(self._answer(), sections)

    def _fit(self) -> tuple[list[Iterator[Block]], Any]:
        comparison, trained = self.comparison, self.trained
        effort = comparison.options.budget.report_effort(comparison.problem)
        kinds = {column.name: column.kind for column in trained.schema.columns}
        # What the model goes by is worth a late page, so it may take the time kept for drawing.
        first = partial(self._in_time, self.deadline)
        then = partial(self._in_time, self.deadline - budget.DRAWING_SECONDS)
        ranked = None
        if len(kinds) > 1:
            ranked = first("importance", permutation_importance, comparison, 0.3 * effort)
        names = [one.column for one in ranked] if ranked else list(kinds)[: len(kinds) == 1]
        varied = [name for name in names if kinds[name] in VARIED_KINDS][:_MOST_CURVES]
        curves = tree = linear = None
        if not set(kinds.values()).isdisjoint(VARIED_KINDS):
            curves = first("effect curves", partial_dependence, trained, varied, 0.1 * effort)
            tree = then("the small tree", small_tree, comparison, trained)
        if set(kinds.values()) != {"image"}:
            when = first if "text" in kinds.values() else then
            linear = when("odds and words", readable_linear, comparison, trained)
        curve = then("the learning curve", learning_curve, comparison, 0.25 * effort)
        return [
            reasons.importance_blocks(ranked or ()),
            reasons.effect_blocks(curves or (), trained),
            reasons.tree_blocks(tree, self.estimate.evaluation),
            reasons.linear_blocks(linear, linear is trained),
        ], curve

    def _in_time(self, end: float, what: str, compute: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with scope(end):
                checkpoint()
                return compute(*arguments)
        except Stopped:
            self._late.append(what)
            return None

    def _answer(self) -> Answer:
        found, trained, dataset = self.estimate, self.trained, self.dataset
        scores = found.evaluation, found.baseline
        headline, doubt = answer.verdict(trained, *scores, "new rows")
        compared = len(self.comparison.search.results)
        sentences = [
            doubt,
            f"It was chosen from {compared} models by {self.metric.name.replace('_', ' ')}. "
            * (compared > 1)
            + f"The estimate comes from {found.method}.",
        ]
        if not trained.decision.is_plain or found.decision.figures:
            sentences.append(found.decision.summary)
        return Answer(
            f"{dataset.name} · {count_of(len(dataset.y), 'row')}",
            headline,
            sentences,
            answer.tiles(*scores, self.metric.name),
            self._screened(self.notes),
        )

    def _screened(self, texts: Sequence[str]) -> list[str]:
        if self.show_rows:
            return list(texts)
        target = self.trained.target
        names = [*(one.name for one in self.dataset.columns), *target.columns, *target.class_names]
        return answer.without_cells(texts, [*names, target.separator])

    def _mistakes(self) -> Iterator[Block]:
        if self.show_rows:
            problem, chosen = self.comparison.problem, self.comparison.chosen
            outcome = scored_outcome(chosen.predictions.proba, problem, self.comparison.plan)
            rows = problem.validation.rows[places := mistakes.surest_mistakes(outcome)]
            frame, numbers = self.dataset.frame[rows], self.dataset.source_rows[rows] + 1
            yield from mistakes.mistake_blocks(outcome.take(places), frame, numbers, self.trained)

    def _data(self) -> Iterator[Block]:
        dataset = self.dataset
        yield data.balance_block(dataset.summary()["classes"], self.trained.target.multilabel)
        yield data.columns_block(dataset, self._screened([one.reason for one in dataset.columns]))
        yield from data.group_blocks(self.estimate.fairness, self.show_rows)

    def _method(self) -> Iterator[Block]:
        problem = self.comparison.problem
        facts = {
            "Model": self.trained.name,
            "Validation": problem.validation.method,
            "Estimate": self.estimate.method,
            "Decision": self.trained.decision.describe(self.trained.target.class_names),
            "Seed": str(problem.seed),
        }
        if self._late:
            facts["Left out for time"] = f"{', '.join(self._late)}; raise --time-limit to see them"
        yield method.method_block(facts)
        yield method.repeat_block(self.options)
