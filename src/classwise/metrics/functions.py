"""The metrics as plain functions of labels and probabilities. The package describes the options."""

from typing import Any, TypedDict, Unpack

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.metrics.catalog import AVERAGES, find_metric
from classwise.metrics.evaluation import (
    Confusion,
    Evaluation,
    count_confusions,
    evaluate_outcome,
    tabulate_classes,
)
from classwise.metrics.labels import read_outcome, require_probabilities
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import Interval, intervals
from classwise.metrics.statistics import OutcomeStatistics


class Options(TypedDict, total=False):
    """The keywords that every function takes."""

    labels: Any
    positive: Any
    sample_weight: Any


def accuracy(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> float:
    """Return the share of rows that are right.

    Examples
    --------
    >>> accuracy(["cat", "cat", "dog", "dog"], ["cat", "dog", "dog", "dog"])
    0.75
    """
    return _value("accuracy", y_true, y_pred, None, options)


def balanced_accuracy(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> float:
    """Return the mean of the classes' recalls.

    Examples
    --------
    >>> balanced_accuracy([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    return _value("balanced_accuracy", y_true, y_pred, None, options)


def precision(
    y_true: Any, y_pred: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the share of the rows called positive that are positive.

    Examples
    --------
    >>> precision(["no", "yes"], ["yes", "yes"])
    0.5
    """
    return _value("precision", y_true, y_pred, None, options, average)


def recall(
    y_true: Any, y_pred: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the share of the positive rows that are found.

    Examples
    --------
    >>> recall(["cat", "cat", "dog", "dog"], ["cat", "dog", "dog", "dog"], positive="cat")
    0.5
    """
    return _value("recall", y_true, y_pred, None, options, average)


def specificity(
    y_true: Any, y_pred: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the share of the negative rows that are called negative.

    Examples
    --------
    >>> specificity([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    return _value("specificity", y_true, y_pred, None, options, average)


def f1(
    y_true: Any, y_pred: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the harmonic mean of precision and recall.

    Examples
    --------
    >>> f1([0, 0, 1, 1], [0, 1, 1, 1])
    0.8
    """
    return _value("f1", y_true, y_pred, None, options, average)


def fbeta(
    y_true: Any, y_pred: Any, *, beta: float, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the F-measure in which recall counts `beta` times as much as precision.

    Examples
    --------
    >>> round(fbeta([0, 0, 1, 1], [0, 1, 1, 1], beta=2), 3)
    0.909
    """
    if not 0 < beta < 1e6:
        raise InputError(f"beta must be a positive number below a million, not {beta!r}.")
    name = "f" + np.format_float_positional(float(beta), trim="-")
    return _value(name, y_true, y_pred, None, options, average)


def mcc(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> float:
    """Return Matthews' correlation between the truth and the predictions, from -1 to 1.

    Examples
    --------
    >>> round(mcc([0, 0, 1, 1], [0, 1, 1, 1]), 3)
    0.577
    """
    return _value("mcc", y_true, y_pred, None, options)


def hamming_loss(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> float:
    """Return the share of all labels, over rows and columns, that are wrong.

    Examples
    --------
    >>> hamming_loss([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.25
    """
    return _value("hamming_loss", y_true, y_pred, None, options)


def subset_accuracy(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> float:
    """Return the share of rows in which every label is right.

    Examples
    --------
    >>> subset_accuracy([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.5
    """
    return _value("subset_accuracy", y_true, y_pred, None, options)


def log_loss(y_true: Any, proba: Any, **options: Unpack[Options]) -> float:
    """Return the mean negative logarithm of the probability given to the true class.

    Examples
    --------
    >>> round(log_loss(["no", "yes"], [[0.9, 0.1], [0.2, 0.8]]), 3)
    0.164
    """
    return _value("log_loss", y_true, None, proba, options)


def brier(y_true: Any, proba: Any, **options: Unpack[Options]) -> float:
    """Return the mean squared error of the probabilities, summed over classes if more than two.

    Examples
    --------
    >>> brier([0, 1], [0.5, 1.0])
    0.125
    """
    return _value("brier", y_true, None, proba, options)


def roc_auc(
    y_true: Any, scores: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the chance that a positive row scores above a negative one.

    Examples
    --------
    >>> roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    return _value("roc_auc", y_true, None, scores, options, average)


def average_precision(
    y_true: Any, scores: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the area under the precision-recall curve, as a sum of steps.

    Examples
    --------
    >>> round(average_precision([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 3)
    0.833
    """
    return _value("average_precision", y_true, None, scores, options, average)


def gini(
    y_true: Any, scores: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the Gini coefficient of credit scoring: twice the ROC AUC, less one.

    Examples
    --------
    >>> gini([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.5
    """
    return _value("gini", y_true, None, scores, options, average)


def ks(
    y_true: Any, scores: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the widest gap between the positives' and the negatives' distributions of scores.

    Examples
    --------
    >>> ks([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.5
    """
    return _value("ks", y_true, None, scores, options, average)


def confusion_matrix(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> Confusion:
    """Return the classes, and the counts with a row for each actual class.

    Examples
    --------
    >>> confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"]).counts
    array([[1, 1],
           [0, 1]])
    """
    return count_confusions(*read_outcome(y_true, y_pred, **options))


def class_table(
    y_true: Any, y_pred: Any, proba: Any = None, **options: Unpack[Options]
) -> pl.DataFrame:
    """Return each class's or label's size, precision, recall, specificity and F1.

    With `proba`, the table has each one's ROC AUC too.

    Examples
    --------
    >>> class_table(["cat", "cat", "dog"], ["cat", "dog", "dog"]).select("class", "recall").rows()
    [('cat', 0.5), ('dog', 1.0)]
    """
    return tabulate_classes(*read_outcome(y_true, y_pred, proba, **options))


def interval(
    metric: str,
    y_true: Any,
    answers: Any,
    *,
    groups: Any = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Interval:
    """Return a metric's value and its 95% bootstrap interval.

    Parameters
    ----------
    metric : str
        Such as "accuracy", "f2", "f1_macro" or "roc_auc".
    answers : array-like
        What that metric's function takes: predicted labels, or else probabilities or scores.
    groups : array-like, optional
        Rows that share a group, such as a customer, are resampled together.

    Examples
    --------
    >>> print(interval("accuracy", [0, 1] * 10, [0, 1] * 10))
    1.000 (0.839 to 1.000)
    """
    y_pred, proba = (answers, None) if find_metric(metric).needs_decision else (None, answers)
    outcome = _read(metric, y_true, y_pred, proba, options)
    return intervals([metric], outcome, seed, _read_groups(groups, outcome))[metric]


def evaluate(
    y_true: Any,
    y_pred: Any,
    proba: Any = None,
    *,
    groups: Any = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Evaluation:
    """Return the usual metrics with intervals, the confusion matrix and the table of classes.

    Examples
    --------
    >>> result = evaluate([0, 0, 1, 1], [0, 0, 0, 1], [0.1, 0.4, 0.35, 0.8])
    >>> result.metrics["roc_auc"].value, result.confusion.counts.tolist()
    (0.75, [[2, 0], [1, 1]])
    """
    outcome, names = read_outcome(y_true, y_pred, proba, **options)
    require_probabilities(outcome)
    return evaluate_outcome(outcome, names, seed=seed, groups=_read_groups(groups, outcome))


def _value(
    name: str, y_true: Any, y_pred: Any, proba: Any, options: Options, average: str | None = None
) -> float:
    if average not in (None, "binary", *AVERAGES):
        raise InputError(f"average must be one of {AVERAGES}, not {average!r}.")
    outcome = _read(name, y_true, y_pred, proba, options)
    if average == "binary" and outcome.positive is None:
        raise InputError(f"average='binary' needs two classes. Use one of {AVERAGES}.")
    metric = find_metric(f"{name}_{average}" if average in AVERAGES else name)
    return float(metric.compute(OutcomeStatistics(outcome))[0])


def _read(name: str, y_true: Any, y_pred: Any, proba: Any, options: Options) -> Outcome:
    outcome, _ = read_outcome(y_true, y_pred, proba, **options)
    if find_metric(name).name in ("log_loss", "brier"):
        require_probabilities(outcome)
    return outcome


def _read_groups(groups: Any, outcome: Outcome) -> np.ndarray | None:
    if groups is not None and np.shape(groups) != (len(outcome.y),):
        raise InputError(f"groups must hold one value for each of the {len(outcome.y)} rows.")
    return None if groups is None else np.asarray(groups).astype(str)
