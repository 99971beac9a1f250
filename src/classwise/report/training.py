"""The page about a run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeVar

from classwise.compare import budget
from classwise.compare.findings.importance import permutation_importance
from classwise.compare.findings.learning import LearningCurve, learning_curve
from classwise.compare.findings.readable import readable_linear, readable_odds, small_tree
from classwise.compare.findings.result import TrainResult
from classwise.explain.partial_dependence import partial_dependence
from classwise.messages import count_of
from classwise.model.background import VARIED_KINDS
from classwise.plots.inputs import NamedOutcome
from classwise.report import data, errors, explanations, method, mistakes, overview, search
from classwise.report.page import Card, Overview, render_page
from classwise.report.periods import period_cards
from classwise.report.scorecard import scorecard_cards
from classwise.report.slices import slice_cards
from classwise.report.terms import term_cards
from classwise.report.threshold import threshold_cards
from classwise.report.validation import constraint_cards, whole_model_cards
from classwise.runtime.stopping import Stopped, checkpoint, scope

_MAX_CURVES = 3
_LATE_SHARE = 0.15

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class TrainingReport:
    """A run's results, always whole. `model` is where its model is saved, if it is.

    The samples are planned from the time limit alone, so that the page repeats. Only a part that
    would then end after `deadline` takes smaller ones.
    """

    run: TrainResult
    show_rows: bool
    deadline: float
    model: Path | None = None
    _hurried: list[str] = field(default_factory=list, init=False)

    def html(self, closing_notes: Callable[[], Iterable[str]] = tuple) -> str:
        """Return the page. It asks for the `closing_notes` once all else is fitted and drawn."""
        found, comparison = self.run.estimate, self.run.comparison
        named = NamedOutcome(found.outcome, self.run.trained.target.class_names)
        # The fits can shrink, so they come after the slices and leave time for the drawing.
        slices = self.run.weak_slices
        why, curve = self._fit()
        parts = {
            "Comparison": search.comparison_cards(self.run),
            "Time": period_cards(self.run),
            "Scorecard": scorecard_cards(self.run.trained),
            "Errors": errors.error_cards(named, found.evaluation, found.baseline),
            "Threshold": self._threshold(named),
            "Slices": slice_cards(slices),
            "Labels": mistakes.label_cards(self.run, self.show_rows),
            "Curves": term_cards(self.run.trained),
            "Model": self._model(),
            "Why": chain(*why),
            "Learning": search.learning_cards(comparison, curve),
            "Data": self._data(),
            "Method": self._method(),
        }
        drawn = {title: list(cards) for title, cards in parts.items()}
        return render_page(self._overview(closing_notes()), drawn, self._sources())

    def _sources(self) -> dict[str, str]:
        """Say which rows each section's figures come from."""
        found = self.run.estimate
        sources = dict.fromkeys(("Errors", "Threshold"), f"From {found.rows}.")
        held_out = "Comparison", "Time", "Slices", "Labels"
        sources |= dict.fromkeys(held_out, f"From {found.held_out_rows}.")
        sources["Why"] = "From the training rows."
        if any(column.kind in VARIED_KINDS for column in self.run.trained.schema.columns):
            sources["Why"] += " Scores are of held-out ones, and curves of made-up typical ones."
        sources["Curves"] = "The whole model, as it was fitted to the training rows."
        sources["Scorecard"] = "From the training rows."
        sources["Learning"] = "From held-out training rows; the learning curve may use only some."
        sources["Data"] = f"From all {count_of(len(self.run.dataset.y), 'training row')}."
        if found.fairness:
            sources["Data"] += f" The groups' rates come from {found.held_out_rows}."
        return sources

    def _fit(self) -> tuple[list[Iterator[Card]], LearningCurve | None]:
        comparison, trained = self.run.comparison, self.run.trained
        limit = comparison.options.budget.time_limit
        scale = comparison.options.budget.report_scale(comparison.problem)
        kinds = {column.name: column.kind for column in trained.schema.columns}
        why, names = [], list(kinds)
        if len(kinds) > 1:
            ranked = self._in_time(
                "importance", lambda share: permutation_importance(comparison, 0.3 * scale * share)
            )
            why.append(explanations.importance_cards(ranked))
            names = [one.column for one in ranked]
        why.append(explanations.found_cards(self.run.found_features))
        if not set(kinds.values()).isdisjoint(VARIED_KINDS):
            varied = [name for name in names if kinds[name] in VARIED_KINDS][:_MAX_CURVES]
            curves = self._in_time(
                "effect curves",
                lambda share: partial_dependence(trained, varied, 0.1 * scale * share),
            )
            why.append(explanations.effect_cards(curves, trained))
            if len(trained.target.outputs) == 1:
                why.append(self._in_time("the small tree", self._tree))
        if set(kinds.values()) != {"image"}:
            why.append(self._in_time("odds and words", self._linear))
        return why, self._in_time(
            "the learning curve",
            lambda share: learning_curve(comparison, 0.25 * scale * share, 0.05 * limit * share),
        )

    def _tree(self, share: float) -> Iterator[Card]:
        run = self.run
        tree = small_tree(run.comparison, run.trained, share=share)
        is_plain = run.trained.decision.is_plain
        return explanations.tree_cards(tree, run.estimate.cross_fitted, is_plain)

    def _linear(self, share: float) -> Iterator[Card]:
        sizes = share, explanations.MAX_CLASSES
        linear = readable_linear(self.run.comparison, self.run.trained, *sizes)
        odds = readable_odds(self.run.comparison, linear, *sizes)
        return explanations.linear_cards(linear, odds, linear is self.run.trained)

    def _in_time(self, part: str, compute: Callable[[float], Result]) -> Result:
        """Compute a part on its planned samples, or if time runs out on a small share of them."""
        try:
            with scope(self.deadline - budget.DRAWING_SECONDS):
                checkpoint()
                return compute(1.0)
        except Stopped:
            self._hurried.append(part)
            return compute(_LATE_SHARE)

    def _overview(self, closing_notes: Iterable[str]) -> Overview:
        found, trained, dataset = self.run.estimate, self.run.trained, self.run.dataset
        scores = found.evaluation, found.baseline
        headline, uncertainty = overview.verdict(trained, *scores, "new rows")
        source = f"The estimate comes from {found.method}."
        if (n_models := len(self.run.comparison.search.all_results)) > 1:
            metric = self.run.metric.name.replace("_", " ")
            source = f"The model was chosen from {n_models} candidates by {metric}. {source}"
        sentences = [uncertainty, *self.run.leakage.sentences, str(dataset.validation), source]
        if not trained.decision.is_plain or found.decision.figures:
            sentences.append(found.decision.summary)
        return Overview(
            f"{dataset.name} · {count_of(len(dataset.y), 'row')}",
            headline,
            sentences,
            overview.tiles(*scores, self.run.metric.name, trained.decision.is_plain),
            self._redacted([*self.run.notes, *closing_notes]),
            overview.left_out(dataset.columns, self._redacted([c.reason for c in dataset.columns])),
        )

    def _redacted(self, texts: Sequence[str]) -> list[str]:
        if self.show_rows:
            return list(texts)
        target, columns = self.run.trained.target, self.run.dataset.columns
        names = [*(one.name for one in columns), *target.columns, *target.class_names]
        return overview.redact_cells(texts, [*names, target.separator])

    def _threshold(self, named: NamedOutcome) -> Iterator[Card]:
        run = self.run
        is_training = run.estimate.outcome is run.estimate.cross_fitted
        is_tuned_here = run.comparison.plan.is_tuned and is_training
        return threshold_cards(named, run.trained.decision, self.model, is_tuned_here)

    def _model(self) -> Iterator[Card]:
        trained, n_rows = self.run.trained, self.run.comparison.chosen.n_training_rows
        yield from constraint_cards(trained)
        yield from whole_model_cards(trained, n_rows, self.show_rows)

    def _data(self) -> Iterator[Card]:
        dataset, target = self.run.dataset, self.run.trained.target
        yield data.balance_card(dataset.summary()["classes"], target.multilabel)
        yield data.columns_card(dataset, self._redacted([one.reason for one in dataset.columns]))
        yield from data.group_cards(self.run.estimate.fairness, self.show_rows)

    def _method(self) -> Iterator[Card]:
        trained, problem = self.run.trained, self.run.comparison.problem
        facts = {
            "Model": trained.name,
            "Validation": problem.validation.method,
            "Estimate": self.run.estimate.method,
            "Decision": trained.decision.describe(trained.target.class_names),
            "Seed": str(problem.seed),
        }
        if self._hurried:
            parts = ", ".join(self._hurried)
            facts["Smaller samples"] = f"to keep the time limit: {parts}. Another run may differ"
        yield method.method_card(facts)
        yield method.repeat_card(self.run.options)
