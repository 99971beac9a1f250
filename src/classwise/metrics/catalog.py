"""The metrics by name: what each is called, which way is better, and how it is averaged."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from classwise.errors import InputError
from classwise.messages import suggest
from classwise.metrics import formulas
from classwise.metrics.confidence import Allowance, unseen_share
from classwise.metrics.formulas import Fraction, mean_of_defined
from classwise.metrics.outcome import Outcome
from classwise.metrics.statistics import ClassCounts, OutcomeStatistics, ratio

AVERAGES = ("macro", "micro", "weighted")
_LEAST_CONFIDENCE = 0.75
_KS_BIAS = 1.0  # By simulation.


@dataclass(frozen=True)
class Metric:
    """One number that says how good an outcome is.

    `needs_decision` tells a metric of predicted labels from a metric of probabilities.
    """

    name: str
    label: str
    _: KW_ONLY
    greater_is_better: bool = True
    needs_decision: bool = True
    minimum: float = 0.0

    def compute(self, stats: OutcomeStatistics) -> np.ndarray:
        """Return the value under each weighting."""
        raise NotImplementedError

    def bounds(self, outcome: Outcome) -> tuple[float, float]:
        """Return the least and the greatest possible value."""
        return self.minimum, 1.0

    def sample_size(self, stats: OutcomeStatistics) -> np.ndarray:
        """Return the effective number of rows behind the value."""
        return stats.total

    def allowance(self, stats: OutcomeStatistics, cases_per_row: float) -> Allowance:
        """Return what its interval must allow for, beside the variance that the rows show."""
        return Allowance()


@dataclass(frozen=True)
class RowMeanMetric(Metric):
    """The mean of a value per row."""

    formula: Callable[[OutcomeStatistics], np.ndarray]

    def compute(self, stats: OutcomeStatistics) -> np.ndarray:
        return self.formula(stats)

    def bounds(self, outcome: Outcome) -> tuple[float, float]:
        if self.name == "cost" and outcome.costs is not None:
            return outcome.costs.min(), outcome.costs.max()
        if self.name == "brier" and max(outcome.n_classes) > 2:
            return 0.0, 2.0
        return 0.0, np.inf if self.name == "log_loss" else 1.0

    def sample_size(self, stats: OutcomeStatistics) -> np.ndarray:
        return stats.total * (len(stats.outcome.n_classes) if self.name == "hamming_loss" else 1)

    def allowance(self, stats: OutcomeStatistics, cases_per_row: float) -> Allowance:
        """Allow for what few rows may lack: rows of no log loss, and confident mistakes."""
        if self.name != "log_loss":
            return Allowance()
        likeliest = np.maximum.reduceat(stats.proba, stats.outcome.offsets, axis=1)
        # Even odds give every sample the same loss, yet say nothing of a model fitted again.
        extra_loss = logit(likeliest.clip(_LEAST_CONFIDENCE, 1 - 1e-15)).mean(axis=1)
        share = unseen_share(2 * stats.total[0] * cases_per_row)
        return Allowance(share * self.compute(stats)[0], share * stats.mean(extra_loss)[0])


@dataclass(frozen=True)
class CountMetric(Metric):
    """A metric of the class counts alone, for which a decision rule can be tuned."""

    def from_counts(self, counts: ClassCounts, outcome: Outcome) -> np.ndarray:
        """Return the value for `counts`; `outcome` gives only the kind of problem."""
        raise NotImplementedError

    def compute(self, stats: OutcomeStatistics) -> np.ndarray:
        return self.from_counts(stats.class_counts, stats.outcome)


@dataclass(frozen=True)
class MulticlassMetric(CountMetric):
    """A formula over all the classes of an output, averaged over the outputs."""

    formula: Callable[[ClassCounts], np.ndarray]

    def from_counts(self, counts: ClassCounts, outcome: Outcome) -> np.ndarray:
        if outcome.multilabel:
            outputs = [counts.take(slice(k, k + 1)).with_rest() for k in range(len(outcome.scored))]
        else:
            outputs = [counts.take(slice(*ends)) for ends in pairwise([*outcome.offsets, None])]
        return mean_of_defined(np.stack([self.formula(output) for output in outputs]))

    def sample_size(self, stats: OutcomeStatistics) -> np.ndarray:
        return _effective_size(stats.actual)

    def allowance(self, stats: OutcomeStatistics, cases_per_row: float) -> Allowance:
        if self.name != "balanced_accuracy":
            return Allowance()
        return _flawless_classes(formulas.recall(stats.class_counts), cases_per_row)


@dataclass(frozen=True)
class PerClassMetric(CountMetric):
    """A fraction for each class: the positive class's, or else an average."""

    formula: Callable[[ClassCounts], Fraction]
    average: str | None = None

    def from_counts(self, counts: ClassCounts, outcome: Outcome) -> np.ndarray:
        counts = self._select(counts, outcome)
        weights = counts.actual if self.average == "weighted" else 1.0
        return mean_of_defined(ratio(*self.formula(counts)), weights)

    def sample_size(self, stats: OutcomeStatistics) -> np.ndarray:
        sizes = self.formula(self._select(stats.class_counts, stats.outcome))[1]
        return sizes.sum(axis=0) if self.average == "weighted" else _effective_size(sizes)

    def allowance(self, stats: OutcomeStatistics, cases_per_row: float) -> Allowance:
        if self.average == "weighted":
            return Allowance()
        fraction = self.formula(self._select(stats.class_counts, stats.outcome))
        return _flawless_classes(fraction, cases_per_row)

    def _select(self, counts: ClassCounts, outcome: Outcome) -> ClassCounts:
        if self.average is None and outcome.positive is not None:
            return counts.take(slice(outcome.positive, outcome.positive + 1))
        return counts.pooled() if self.average == "micro" else counts


@dataclass(frozen=True)
class RankingMetric(Metric):
    """A field of each class's `RankingScores`, rescaled to run from `minimum` to 1.

    Two classes have one ranking, the positive one's, whatever the average.
    """

    field: str
    average: str | None = None
    _: KW_ONLY
    needs_decision: bool = False

    def compute(self, stats: OutcomeStatistics) -> np.ndarray:
        if self.average == "micro" and stats.outcome.positive is None:
            stats = stats.pooled
        positive = stats.outcome.positive
        classes = list(range(len(stats.outcome.scored))) if positive is None else [positive]
        values = np.stack([getattr(stats.ranking(index), self.field) for index in classes])
        weights = stats.actual[classes] if self.average == "weighted" else 1.0
        return self.minimum + (1 - self.minimum) * mean_of_defined(values, weights)

    def sample_size(self, stats: OutcomeStatistics) -> np.ndarray:
        if self.average in ("micro", "weighted") and stats.outcome.positive is None:
            return stats.actual.sum(axis=0)
        return _effective_size(stats.actual)

    def allowance(self, stats: OutcomeStatistics, cases_per_row: float) -> Allowance:
        """Allow for KS being a maximum over thresholds, chosen where a small class looks best.

        In standard errors, such a bias falls as the size to the power -1/6 (Kim and Pollard, 1990).
        """
        if self.field != "ks":
            return Allowance()
        sizes = stats.actual[:, 0]
        rows = max(float(np.median(sizes * (1 - ratio(sizes, stats.total)))), 0.5)
        below = unseen_share(rows * cases_per_row)
        return Allowance(below, bias=_KS_BIAS * rows ** (-1 / 6))


def _flawless_classes(fraction: Fraction, cases_per_row: float) -> Allowance:
    """Allow for the smallest class whose rate is 1, or 0: it adds no variance to the mean rate."""
    correct, sizes = (part[fraction[1] > 0] for part in fraction)
    below, above = (
        unseen_share(sizes[is_extreme].min(initial=np.inf) * cases_per_row) / max(len(sizes), 1)
        for is_extreme in (correct == sizes, correct == 0)
    )
    return Allowance(below, above)


def _effective_size(sizes: np.ndarray) -> np.ndarray:
    """Return the size of a sample whose rate is as precise as the mean of the classes' rates."""
    return (sizes > 0).sum(axis=0) / mean_of_defined(ratio(np.ones(1), sizes))


_PROBABILITY_LOSS: dict[str, Any] = {"greater_is_better": False, "needs_decision": False}
_METRICS = {
    metric.name: metric
    for metric in (
        RowMeanMetric("accuracy", "Accuracy", formulas.accuracy),
        RowMeanMetric("subset_accuracy", "Subset accuracy", formulas.accuracy),
        RowMeanMetric(
            "hamming_loss", "Hamming loss", formulas.hamming_loss, greater_is_better=False
        ),
        RowMeanMetric("cost", "Cost per row", formulas.cost, greater_is_better=False),
        RowMeanMetric("log_loss", "Log loss", formulas.log_loss, **_PROBABILITY_LOSS),
        RowMeanMetric("brier", "Brier score", formulas.brier, **_PROBABILITY_LOSS),
        MulticlassMetric("balanced_accuracy", "Balanced accuracy", formulas.balanced_accuracy),
        MulticlassMetric("mcc", "MCC", formulas.mcc, minimum=-1.0),
        PerClassMetric("precision", "Precision", formulas.precision),
        PerClassMetric("recall", "Recall", formulas.recall),
        PerClassMetric("specificity", "Specificity", formulas.specificity),
        RankingMetric("roc_auc", "ROC AUC", "roc_auc"),
        RankingMetric("average_precision", "Average precision", "average_precision"),
        RankingMetric("gini", "Gini", "roc_auc", minimum=-1.0),
        RankingMetric("ks", "KS", "ks"),
    )
}
_SYNONYMS = {
    "auc": "roc_auc",
    "pr_auc": "average_precision",
    "logloss": "log_loss",
    "brier_score": "brier",
    "sensitivity": "recall",
}
_TRIVIAL_WINNERS = {
    "precision": "a model that predicts a class only for its one surest row",
    "recall": "a model that calls every row positive",
    "specificity": "a model that calls no row positive",
}


def find_metric(name: str) -> Metric:
    """Return any metric that can be reported. Its average may be a prefix or a suffix.

    >>> find_metric("macro-F2").name
    'f2_macro'
    """
    words = re.split(r"[\s_-]+", name.strip().lower())
    average = next((words.pop(end) for end in (-1, 0) if words[end] in AVERAGES), None)
    base = _SYNONYMS.get("_".join(words), "_".join(words))
    metric = _METRICS.get(base) or _f_measure(base)
    if metric is None:
        raise InputError(f"There is no metric {name!r}. {suggest(name, _choices())}")
    if average is None:
        return metric
    if not isinstance(metric, PerClassMetric | RankingMetric):
        raise InputError(f"{metric.label} has no {average} form. Use {metric.name!r}.")
    label = f"{metric.label} ({average})"
    return replace(metric, name=f"{metric.name}_{average}", label=label, average=average)


def get_metric(name: str) -> Metric:
    """Return a metric by which models can be chosen.

    >>> get_metric("f1").needs_decision
    True
    """
    metric = find_metric(name)
    if winner := _TRIVIAL_WINNERS.get(metric.name.split("_")[0]):
        raise InputError(
            f"{metric.label} alone cannot choose a model, because it is won by {winner}. Use f1, "
            "f2 (favours recall), f0.5 (favours precision), balanced_accuracy or --min-precision."
        )
    return metric


def standard_metrics(outcome: Outcome) -> tuple[str, ...]:
    """Return the names of the metrics to report for this kind of problem, the main one first."""
    if outcome.multilabel:
        names = "f1_micro f1_macro precision_micro recall_micro hamming_loss subset_accuracy"
    elif len(outcome.n_classes) > 1:
        names = "subset_accuracy hamming_loss balanced_accuracy f1_micro f1_macro"
    elif outcome.positive is not None:
        names = "accuracy balanced_accuracy precision recall specificity f1 mcc"
    else:
        names = "accuracy balanced_accuracy precision_macro recall_macro specificity_macro"
        names += " f1_macro f1_weighted mcc"
    if outcome.proba is not None:
        names += " log_loss brier roc_auc average_precision"
        names += "" if outcome.positive is None else " gini ks"
    if outcome.costs is not None:
        names += " cost"
    return tuple(names.split())


def _f_measure(name: str) -> PerClassMetric | None:
    if not re.fullmatch(r"f_?\d{1,6}(\.\d+)?", name) or not (beta := float(name.lstrip("f_"))):
        return None
    text = np.format_float_positional(beta, trim="-")
    return PerClassMetric(f"f{text}", f"F{text}", partial(formulas.fbeta, beta=beta))


def _choices() -> list[str]:
    f_measures = ["f1", "f2", "f0.5", *(f"f1_{average}" for average in AVERAGES)]
    usual = ["log_loss", "accuracy", "balanced_accuracy", "roc_auc", "mcc", *f_measures]
    return list(dict.fromkeys([*usual, *_METRICS]))
