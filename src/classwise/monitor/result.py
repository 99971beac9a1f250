"""What `Model.monitor` and `Model.evaluate` return."""

from dataclasses import dataclass, field
from math import isnan
from typing import Any, Literal

import polars as pl

from classwise.metrics.catalog import find_metric
from classwise.metrics.confidence import Interval
from classwise.metrics.evaluation import Evaluation
from classwise.monitor.against import Against
from classwise.monitor.performance import ASSUMPTION
from classwise.monitor.shares import ScoreDrift

Verdict = Literal["ok", "drifted", "degraded"]
COLUMNS = {"name": str, "psi": float, "drifted": bool, "dependence": float, "change": str}
CLASSES = {"name": str, "training": float, "expected": float, "actual": float, "drifted": bool}
_OF_A_PERIOD = "rows", "labelled_rows", "verdict", "reasons", "score_psi", "metrics", "estimated"
_OF_AN_EVALUATION = "verdict", "reasons", "training", "score_psi", "columns", "classes"


@dataclass(frozen=True, eq=False, repr=False)
class Monitoring:
    """Whether a model still holds on new rows. It prints as the verdict and its reasons.

    Attributes
    ----------
    verdict : {"ok", "drifted", "degraded"}
        "degraded" if labels show the model to be worse than training estimated; else "drifted" if
        the rows, their scores or their classes are unlike those of training.
    reasons : tuple of str
        Why it is not "ok", the gravest first.
    rows, labelled_rows : int
        How many rows there were, and how many of them had a label.
    columns : polars.DataFrame
        Each column's `name`, `psi`, whether it has `drifted`, the model's `dependence` on it from
        0 to 1, and its largest `change`. Drifted ones come first, by dependence.
    classes : polars.DataFrame
        Each class's `name`; its share in `training`, as the probabilities `expected` it, and among
        the `actual` labels; and whether that has `drifted`.
    scores : ScoreDrift or None
        The bins behind `score_psi`. Their layout is internal.
    metrics : dict of str to Interval, or None
        The metrics of the labelled rows, if there are any.
    training : dict of str to Interval, or None
        The estimate that training reported. A model saved by 0.1 has none.
    estimated : dict of str to float
        The metrics that the probabilities imply, if they are still calibrated. It needs no labels.
    has_trained_rule : bool
        Whether the decisions are by the rule that `training` is for.
    periods : dict of str to Monitoring
        With `by`, the same for each period, by its name.
    notes : tuple of str
        What a reader should know, but which raises no alarm.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5] * 9, "size": [*"ssssbbbb"] * 9}
    >>> model = cw.train(rows, target="size", models="logistic").model
    >>> model.monitor(rows).verdict, model.monitor({"length": [30] * 50}).verdict
    ('ok', 'drifted')
    """

    verdict: Verdict
    reasons: tuple[str, ...]
    rows: int
    labelled_rows: int
    columns: pl.DataFrame
    classes: pl.DataFrame
    scores: ScoreDrift | None
    metrics: dict[str, Interval] | None
    training: dict[str, Interval] | None
    estimated: dict[str, float]
    has_trained_rule: bool = True
    periods: dict[str, "Monitoring"] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def score_psi(self) -> float | None:
        """The population stability index of the model's scores; None for a model saved by 0.1."""
        return None if self.scores is None else self.scores.psi

    @property
    def comparable_training(self) -> dict[str, Interval]:
        """Those of training's metrics that hold under the present decision rule."""
        return {
            name: interval
            for name, interval in (self.training or {}).items()
            if self.has_trained_rule or not find_metric(name).needs_decision
        }

    @property
    def summary(self) -> str:
        """The verdict as a sentence."""
        if self.verdict == "degraded":
            return "The model has degraded."
        if self.verdict == "drifted":
            return "The rows have drifted from training."
        if self.metrics is None:
            return "No significant drift was found. There are no labels to check the model by."
        return "The model still holds."

    def to_dict(self) -> dict[str, Any]:
        """Convert the findings to plain data for JSON.

        Returns
        -------
        document : dict
            What `classwise monitor --json` prints. An undefined value is None.
        """
        periods = []
        for name, period in self.periods.items():
            found = period.to_dict()
            drifted = period.columns.filter("drifted")["name"].to_list()
            periods.append(
                {"period": name, **{key: found[key] for key in _OF_A_PERIOD}}
                | {"drifted_columns": drifted}
            )
        return {
            "verdict": self.verdict,
            "reasons": list(self.reasons),
            "rows": self.rows,
            "labelled_rows": self.labelled_rows,
            "score_psi": self.score_psi,
            "columns": self.columns.to_dicts(),
            "classes": self.classes.to_dicts(),
            "metrics": _plain(self.metrics),
            "training": _plain(self.training),
            "estimated": {k: None if isnan(v) else v for k, v in self.estimated.items()},
            "assumption": ASSUMPTION,
            "periods": periods,
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: {self.summary}", *(f"- {why}" for why in self.reasons)]
        return "\n".join([*lines, *self.notes])


def _plain(metrics: dict[str, Interval] | None) -> dict[str, Any] | None:
    return metrics and {name: interval.to_dict() for name, interval in metrics.items()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelEvaluation(Evaluation):
    """An `Evaluation` of a saved model, which is also compared with its training.

    Attributes
    ----------
    monitoring : Monitoring
        The verdict's reasons, and the drift.
    against : Against or None
        The comparison with another model, if one was given.
    """

    monitoring: Monitoring
    against: Against | None = None

    @property
    def verdict(self) -> Verdict:
        """Whether the model still holds: "ok", "drifted" or "degraded"."""
        return self.monitoring.verdict

    @property
    def training(self) -> dict[str, Interval] | None:
        """The estimate that training reported. A model saved by 0.1 has none."""
        return self.monitoring.training

    def to_dict(self) -> dict[str, Any]:
        """Convert the evaluation to plain data for JSON.

        Returns
        -------
        document : dict
            What `classwise evaluate --json` prints. An undefined value is None.
        """
        found = self.monitoring.to_dict()
        document = super().to_dict() | {key: found[key] for key in _OF_AN_EVALUATION}
        return document | ({"against": self.against.to_dict()} if self.against else {})

    def __repr__(self) -> str:
        lines = [super().__repr__(), "", self.monitoring.summary, *self.monitoring.reasons]
        return "\n".join([*lines, *([self.against.summary] if self.against else [])])
