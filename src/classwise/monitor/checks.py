"""Every check of one set of rows, which is all of them or a period, and their findings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from classwise.io.names import name_key
from classwise.messages import list_some
from classwise.metrics.confidence import Interval
from classwise.metrics.resampling import intervals
from classwise.model.drift import Drift, measure_drift
from classwise.model.evaluation import Sample
from classwise.model.reference import row_scores
from classwise.model.trained import TrainedModel
from classwise.monitor import performance, shares
from classwise.monitor.result import CLASSES, COLUMNS, Monitoring, Verdict
from classwise.numerals import percent

FEW_ROWS = 200
_MIN_DEPENDENCE = 0.02  # Of the drifted columns together, for an alarm.
_OLD_FILE = (
    "The model file is from before training's estimate and scores were kept, so the columns alone "
    "are compared with training, and any labels with the model's own probabilities. Train again "
    "for every check."
)


@dataclass(frozen=True, eq=False)
class Checks:
    """The checks of one set of rows, which was chosen by `fixed_column` if it has one."""

    trained: TrainedModel
    rows: Sample
    labelled: Sample
    n_comparisons: int = 1
    fixed_column: str | None = None
    known_metrics: dict[str, Interval] | None = None

    @cached_property
    def _counts(self) -> list[np.ndarray]:
        pairs = zip(self.rows.extras["bins"].T, self.trained.background.counts, strict=True)
        return [np.bincount(bins, minlength=len(old)) for bins, old in pairs]

    @cached_property
    def drifts(self) -> list[Drift]:
        found = measure_drift(self.trained, self._counts, self.n_comparisons)
        fixed = self.fixed_column and name_key(self.fixed_column)
        return [one for one in found if not fixed or name_key(one.column) != fixed]

    @cached_property
    def _is_chosen_by_input(self) -> bool:
        """Whether one of the model's columns chose the rows, and so their scores and classes."""
        names = map(name_key, self.trained.schema.names)
        return self.fixed_column is not None and name_key(self.fixed_column) in names

    @cached_property
    def _proba(self) -> np.ndarray:
        """The probabilities that are compared with training's."""
        return np.asarray(self.rows.extras.get("undated", self.rows.outcome.proba))

    @cached_property
    def _watched(self) -> list[str]:
        names = performance.watched_metrics(self.labelled.outcome, self.trained.metric)
        return [name for name in names if name != "cost" or self.labelled.outcome.costs is not None]

    @cached_property
    def _metrics(self) -> dict[str, Interval] | None:
        outcome = self.labelled.outcome
        if not len(outcome.y):
            return None
        return self.known_metrics or intervals(self._watched, outcome)

    @cached_property
    def _are_labels_typical(self) -> bool:
        if (is_labelled := self.rows.extras["is_labelled"]).all():
            return True
        scores = row_scores(np.asarray(self.rows.outcome.proba), self.trained.decision)
        return shares.are_alike(scores[is_labelled], scores[~is_labelled])

    @cached_property
    def _are_metrics_foreseen(self) -> bool:
        """Whether the rows' dates or their choice move their scores, and the results follow."""
        reference, metrics = self.trained.reference, self._metrics
        if reference is None or metrics is None:
            return False
        if not self._is_chosen_by_input:
            both = np.asarray(self.rows.outcome.proba), self._proba
            scores = (row_scores(proba, reference.decision) for proba in both)
            if "undated" not in self.rows.extras or shares.are_alike(*scores):
                return False
        return performance.is_foreseen(reference, self.labelled.outcome, metrics["log_loss"])

    def result(self, dependence: Mapping[str, float]) -> Monitoring:
        """Return the findings, given the model's dependence on the columns where it is known."""
        reference = self.trained.reference
        ranked = sorted(self.drifts, key=lambda d: (not d.drifted, -dependence.get(d.column, -1)))
        columns = [(d.column, d.psi, d.drifted, dependence.get(d.column), d.change) for d in ranked]
        drifted = [one for one in ranked if one.drifted]
        matters = sum(dependence.get(one.column, 1.0) for one in drifted) >= _MIN_DEPENDENCE
        scores = None
        if reference is not None:
            scores = shares.score_drift(reference, self._proba, self.n_comparisons)
        classes, class_reasons = self._classes()
        falls = list(self._falls())
        changes = [*self._blank_columns(), *(_column_reasons(drifted) if matters else ())]
        if not self._is_chosen_by_input:
            if scores and scores.drifted:
                changes.append(f"The model's scores have drifted (PSI {scores.psi:.2f}).")
            changes += class_reasons
        verdict: Verdict = "degraded" if falls else "drifted" if changes else "ok"
        return Monitoring(
            verdict=verdict,
            reasons=(*falls, *changes),
            rows=self.rows.outcome.n_rows,
            labelled_rows=self.labelled.outcome.n_rows,
            columns=pl.DataFrame(columns, COLUMNS, orient="row"),
            classes=classes,
            scores=scores,
            metrics=self._metrics,
            training=reference.estimate if reference else None,
            estimated=performance.estimate_without_labels(self.rows.outcome),
            has_trained_rule=reference is None or reference.decision is self.trained.decision,
            notes=tuple(self._notes([] if matters else drifted)),
        )

    def _falls(self) -> Iterator[str]:
        if (metrics := self._metrics) is None:
            return
        trained, reference, outcome = self.trained, self.trained.reference, self.labelled.outcome
        if reference is None or not self._are_labels_typical:
            name = "accuracy" if len(outcome.n_classes) == 1 else "f1_micro"
            found = metrics.get(name) or intervals([name], outcome)[name]
            n_rows = int(trained.background.counts[0].sum())
            yield from performance.shortfalls(outcome, name, found, n_rows, self.n_comparisons)
            return
        if self._are_metrics_foreseen:
            return
        prefix = ""
        if (rule := reference.decision) is not trained.decision:
            prefix = "Under the trained rule: "
            decided = rule.decide(np.asarray(outcome.proba))
            outcome = replace(outcome, predicted=decided, costs=rule.costs)
            metrics = intervals(performance.watched_metrics(outcome, trained.metric), outcome)
        else:
            metrics = {name: metrics[name] for name in self._watched}
        for fall in performance.falls(reference, metrics, outcome.n_rows, self.n_comparisons):
            yield prefix + fall

    def _blank_columns(self) -> Iterator[str]:
        """Name the columns for which `predict` would refuse the rows, however little they weigh."""
        drifted = {one.column for one in self.drifts if one.drifted}
        for column, counts in zip(self.trained.schema.columns, self._counts, strict=True):
            if column.always_filled and column.name in drifted and not counts[:-1].any():
                yield f"Column {column.name!r} is blank in every row, and never was in training."

    def _classes(self) -> tuple[pl.DataFrame, list[str]]:
        """Return the table of the classes' shares, and the reasons that it gives."""
        reference, labelled = self.trained.reference, self.labelled.outcome
        names, shown = list(map(str, self.trained.target.class_names)), labelled.scored
        expected, unknown = self._proba.mean(axis=0)[shown], np.full(len(names), np.nan)
        actual = labelled.one_hot().mean(axis=0)[shown] if len(labelled.y) else unknown
        then, drifted, reasons = unknown, np.zeros(len(names), bool), []
        if reference is not None:
            then = shares.training_shares(reference)[shown]
            drifted = shares.expected_shift(reference, self._proba, self.n_comparisons)[shown]
            usual = reference.fitted.shares[shown]
            reasons += self._share_reasons("The model expects", drifted, usual, expected)
            if len(labelled.y) and self._are_labels_typical:
                has_dates = "undated" in self.rows.extras
                moved = shares.actual_shift(reference, labelled, has_dates, self.n_comparisons)
                reasons += self._share_reasons("The labels have", moved[shown], then, actual)
                drifted = drifted | moved[shown]
        table = pl.DataFrame([names, then, expected, actual, drifted], CLASSES, orient="col")
        return table.fill_nan(None), reasons

    def _share_reasons(
        self, subject: str, shifted: np.ndarray, old: np.ndarray, new: np.ndarray
    ) -> list[str]:
        target = self.trained.target
        classes = [k for k in np.argsort(-np.abs(new - old)) if shifted[k]]
        if target.positive is not None:
            classes = [k for k in classes if k == target.positive]
        changes = [
            f"class {target.class_names[k]!r} in {percent(new[k])} of rows "
            f"({percent(old[k])} in training)"
            for k in classes
        ]
        return [f"{subject} {list_some(changes, 3)}."] if changes else []

    def _notes(self, harmless: Sequence[Drift]) -> Iterator[str]:
        reference, n_labelled = self.trained.reference, self.labelled.outcome.n_rows
        if harmless:
            names = list_some([repr(one.column) for one in harmless])
            yield f"These columns have drifted, but the model hardly depends on them: {names}."
        if reference is None:
            yield _OLD_FILE
        elif reference.decision is not self.trained.decision:
            yield (
                "Training's estimate is for the rule that the model was trained with, so the "
                "verdict compares the decisions of that rule."
            )
        if n_labelled and not self._are_labels_typical:
            yield (
                "The labelled rows are not typical of all the rows, so their metrics are compared "
                "with the model's own probabilities for them, and not with training."
            )
        if self._are_metrics_foreseen:
            yield (
                "The model expects other results on rows of these dates or values than in "
                "training, and does as well as it expects. So its metrics raise no alarm."
            )
        if 0 < (n_labelled or self.rows.outcome.n_rows) < FEW_ROWS:
            kind = "labelled rows" if n_labelled else "rows"
            yield f"With under {FEW_ROWS} {kind}, only a large change can show."


def _column_reasons(drifted: Sequence[Drift]) -> Iterator[str]:
    names, first = list_some([repr(one.column) for one in drifted]), drifted[0]
    if len(drifted) == 1:
        yield f"Column {names} has drifted from training ({first.change})."
    else:
        yield (
            f"These columns have drifted from training: {names}. "
            f"Look first at {first.column!r} ({first.change})."
        )
