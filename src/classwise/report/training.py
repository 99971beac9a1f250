"""The page about a run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

from classwise.compare import budget
from classwise.compare.findings.importance import permutation_importance
from classwise.compare.findings.learning import learning_curve
from classwise.compare.findings.readable import readable_linear, small_tree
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
from classwise.report.validation import constraint_cards, whole_model_cards
from classwise.runtime.stopping import Stopped, checkpoint, scope

_MAX_CURVES = 3


@dataclass(frozen=True, eq=False)
class TrainingReport:
    """A run's results. Whatever must still be fitted is left out once `deadline` has passed."""

    run: TrainResult
    show_rows: bool
    deadline: float
    _omitted: list[str] = field(default_factory=list, init=False)

    def html(self) -> str:
        """Return the page."""
        found, comparison = self.run.estimate, self.run.comparison
        named = NamedOutcome(found.outcome, self.run.trained.target.class_names)
        # Fitting comes before drawing, whose cost is fixed.
        why, curve = self._fit()
        parts = {
            "Comparison": search.comparison_cards(self.run),
            "Time": period_cards(self.run),
            "Scorecard": scorecard_cards(self.run.trained),
            "Errors": errors.error_cards(named, found.evaluation, found.baseline),
            "Threshold": errors.threshold_cards(named, self.run.trained.decision),
            "Slices": slice_cards(self.run.weak_slices),
            "Labels": mistakes.label_cards(self.run, self.show_rows),
            "Curves": term_cards(self.run.trained),
            "Model": self._model(),
            "Why": chain(*why),
            "Learning": search.learning_cards(comparison, curve),
            "Data": self._data(),
            "Method": self._method(),
        }
        return render_page(self._overview(), parts, self._sources())

    def _sources(self) -> dict[str, str]:
        """Say which rows each section's figures come from."""
        found = self.run.estimate
        sources = dict.fromkeys(("Errors", "Threshold"), f"From {found.rows}.")
        held_out = "Comparison", "Time", "Slices", "Labels"
        sources |= dict.fromkeys(held_out, f"From {found.held_out_rows}.")
        sources["Why"] = (
            "Importance and the tree's score come from held-out training rows; effect curves from "
            "made-up typical rows; rules, odds and words from the training rows."
        )
        sources["Curves"] = "The whole model, as it was fitted to the training rows."
        sources["Scorecard"] = "From the training rows."
        sources["Learning"] = "From held-out training rows."
        sources["Data"] = f"From all {count_of(len(self.run.dataset.y), 'training row')}."
        if found.fairness:
            sources["Data"] += f" The groups' rates come from {found.held_out_rows}."
        return sources

    def _fit(self) -> tuple[list[Iterator[Card]], Any]:
        comparison, trained = self.run.comparison, self.run.trained
        scale = comparison.options.budget.report_scale(comparison.problem)
        kinds = {column.name: column.kind for column in trained.schema.columns}
        # Explanations are worth a late page, so they may use the time that is kept for drawing.
        essential = partial(self._before, self.deadline)
        optional = partial(self._before, self.deadline - budget.DRAWING_SECONDS)
        ranked, names = (), list(kinds)
        if len(kinds) > 1:
            ranked = essential("importance", permutation_importance, comparison, 0.3 * scale) or ()
            names = [one.column for one in ranked]
        varied = [name for name in names if kinds[name] in VARIED_KINDS][:_MAX_CURVES]
        curves = tree = linear = None
        if not set(kinds.values()).isdisjoint(VARIED_KINDS):
            curves = essential("effect curves", partial_dependence, trained, varied, 0.1 * scale)
            tree = optional("the small tree", small_tree, comparison, trained)
        if set(kinds.values()) != {"image"}:
            attempt = essential if "text" in kinds.values() else optional
            linear = attempt("odds and words", readable_linear, comparison, trained)
        curve = optional("the learning curve", learning_curve, comparison, 0.25 * scale)
        return [
            explanations.importance_cards(ranked),
            explanations.found_cards(self.run.found_features),
            explanations.effect_cards(curves or (), trained),
            explanations.tree_cards(tree, self.run.estimate.cross_fitted),
            explanations.linear_cards(comparison, linear, linear is trained),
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
        found, trained, dataset = self.run.estimate, self.run.trained, self.run.dataset
        scores = found.evaluation, found.baseline
        headline, uncertainty = overview.verdict(trained, *scores, "new rows")
        source = f"The estimate comes from {found.method}."
        if (n_models := len(self.run.comparison.search.all_results)) > 1:
            metric = self.run.metric.name.replace("_", " ")
            source = f"It was chosen from {n_models} models by {metric}. {source}"
        sentences = [*self.run.leakage.sentences, uncertainty, str(dataset.validation), source]
        if not trained.decision.is_plain or found.decision.figures:
            sentences.append(found.decision.summary)
        return Overview(
            f"{dataset.name} · {count_of(len(dataset.y), 'row')}",
            headline,
            sentences,
            overview.tiles(*scores, self.run.metric.name),
            self._redacted(self.run.notes),
        )

    def _redacted(self, texts: Sequence[str]) -> list[str]:
        if self.show_rows:
            return list(texts)
        target, columns = self.run.trained.target, self.run.dataset.columns
        names = [*(one.name for one in columns), *target.columns, *target.class_names]
        return overview.redact_cells(texts, [*names, target.separator])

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
        if self._omitted:
            facts["Left out for time"] = (
                f"{', '.join(self._omitted)}; raise --time-limit to see them"
            )
        yield method.method_card(facts)
        yield method.repeat_card(self.run.options)
