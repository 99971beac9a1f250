"""The public metric functions, which take labels and probabilities as users hold them."""

from typing import Any, TypedDict, Unpack

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.metrics.catalog import AVERAGES, find_metric
from classwise.metrics.confidence import Interval
from classwise.metrics.evaluation import (
    Confusion,
    Evaluation,
    count_confusions,
    evaluate_outcome,
    tabulate_classes,
)
from classwise.metrics.labels import read_outcome, require_probabilities
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import intervals
from classwise.metrics.statistics import OutcomeStatistics


class Options(TypedDict, total=False):
    """The keywords that every function takes."""

    labels: Any
    positive: Any
    sample_weight: Any


def accuracy(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> float:
    """Return the fraction of rows that are predicted correctly.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    accuracy : float
        From 0 to 1, and higher is better.

    Other Parameters
    ----------------
    labels : array-like, default=None
        All of the classes. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means 1, true or yes, or else the rarer one.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> accuracy(["cat", "cat", "dog", "dog"], ["cat", "dog", "dog", "dog"])
    0.75
    """
    return _compute("accuracy", y_true, y_pred, None, options)


def balanced_accuracy(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> float:
    """Return the mean of the classes' recalls.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    balanced_accuracy : float
        From 0 to 1, and higher is better. Classes without rows are left out.

    Other Parameters
    ----------------
    labels : array-like, default=None
        All of the classes. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means 1, true or yes, or else the rarer one.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> balanced_accuracy([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    return _compute("balanced_accuracy", y_true, y_pred, None, options)


def precision(
    y_true: Any, y_pred: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the fraction of predicted positives that are positive: TP / (TP + FP).

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    average : {"binary", "macro", "micro", "weighted"} or None, default=None
        "macro" is the mean over the classes, "weighted" weights them by size, and "micro" pools
        them. "binary" takes the positive class, as None does if there are two; else None is
        "macro".
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    precision : float
        From 0 to 1, and higher is better. NaN if no row is predicted positive.

    Other Parameters
    ----------------
    labels : array-like, default=None
        All of the classes. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means 1, true or yes, or else the rarer one.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> precision(["no", "yes"], ["yes", "yes"])
    0.5
    """
    return _compute("precision", y_true, y_pred, None, options, average)


def recall(
    y_true: Any, y_pred: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the fraction of positives that are predicted positive: TP / (TP + FN).

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    average : {"binary", "macro", "micro", "weighted"} or None, default=None
        "macro" is the mean over the classes, "weighted" weights them by size, and "micro" pools
        them. "binary" takes the positive class, as None does if there are two; else None is
        "macro".
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    recall : float
        From 0 to 1, and higher is better. NaN if no row is positive.

    Other Parameters
    ----------------
    labels : array-like, default=None
        All of the classes. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means 1, true or yes, or else the rarer one.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> recall(["cat", "cat", "dog", "dog"], ["cat", "dog", "dog", "dog"], positive="cat")
    0.5
    """
    return _compute("recall", y_true, y_pred, None, options, average)


def specificity(
    y_true: Any, y_pred: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the fraction of negatives that are predicted negative: TN / (TN + FP).

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    average : {"binary", "macro", "micro", "weighted"} or None, default=None
        "macro" is the mean over the classes, "weighted" weights them by size, and "micro" pools
        them. "binary" takes the positive class, as None does if there are two; else None is
        "macro".
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    specificity : float
        From 0 to 1, and higher is better. NaN if no row is negative.

    Other Parameters
    ----------------
    labels : array-like, default=None
        All of the classes. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means 1, true or yes, or else the rarer one.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> specificity([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    return _compute("specificity", y_true, y_pred, None, options, average)


def f1(
    y_true: Any, y_pred: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the harmonic mean of precision and recall.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    average : {"binary", "macro", "micro", "weighted"} or None, default=None
        "macro" is the mean over the classes, "weighted" weights them by size, and "micro" pools
        them. "binary" takes the positive class, as None does if there are two; else None is
        "macro".
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    f1 : float
        From 0 to 1, and higher is better. NaN if no row is positive or predicted so.

    Other Parameters
    ----------------
    labels : array-like, default=None
        All of the classes. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means 1, true or yes, or else the rarer one.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> f1([0, 0, 1, 1], [0, 1, 1, 1])
    0.8
    """
    return _compute("f1", y_true, y_pred, None, options, average)


def fbeta(
    y_true: Any, y_pred: Any, *, beta: float, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the weighted harmonic mean of precision and recall.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    beta : float
        How many times as much recall counts as precision. Must be positive.
    average : {"binary", "macro", "micro", "weighted"} or None, default=None
        "macro" is the mean over the classes, "weighted" weights them by size, and "micro" pools
        them. "binary" takes the positive class, as None does if there are two; else None is
        "macro".
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    fbeta : float
        From 0 to 1, and higher is better. NaN if no row is positive or predicted so.

    Other Parameters
    ----------------
    labels : array-like, default=None
        All of the classes. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means 1, true or yes, or else the rarer one.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> round(fbeta([0, 0, 1, 1], [0, 1, 1, 1], beta=2), 3)
    0.909
    """
    if not 0 < beta < 1e6:
        raise InputError(f"beta must be a positive number below a million, not {beta!r}.")
    name = "f" + np.format_float_positional(float(beta), trim="-")
    return _compute(name, y_true, y_pred, None, options, average)


def mcc(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> float:
    """Return the Matthews correlation coefficient of the true and the predicted labels.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    mcc : float
        From -1 to 1, and 0 for guessing. NaN if either side has only one class.

    Other Parameters
    ----------------
    labels : array-like, default=None
        All of the classes. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means 1, true or yes, or else the rarer one.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> round(mcc([0, 0, 1, 1], [0, 1, 1, 1]), 3)
    0.577
    """
    return _compute("mcc", y_true, y_pred, None, options)


def hamming_loss(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> float:
    """Return the fraction of all labels, over rows and columns, that are wrong.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    hamming_loss : float
        From 0 to 1, and lower is better.

    Other Parameters
    ----------------
    labels : array-like, default=None
        All of the classes. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means 1, true or yes, or else the rarer one.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> hamming_loss([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.25
    """
    return _compute("hamming_loss", y_true, y_pred, None, options)


def subset_accuracy(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> float:
    """Return the fraction of rows in which every label is right.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    subset_accuracy : float
        From 0 to 1, and higher is better.

    Other Parameters
    ----------------
    labels : array-like, default=None
        All of the classes. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means 1, true or yes, or else the rarer one.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> subset_accuracy([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.5
    """
    return _compute("subset_accuracy", y_true, y_pred, None, options)


def log_loss(y_true: Any, proba: Any, **options: Unpack[Options]) -> float:
    """Return the mean negative logarithm of the probability given to the true class.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    proba : array-like of shape (n_samples, n_classes) or (n_samples,)
        The probability of each class, or only of the positive one.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    log_loss : float
        At least 0, and lower is better. Clipping limits one row's loss to about 36.

    Other Parameters
    ----------------
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means the one that reads as 1, true or yes, or else
        the rarer one; but a single column of scores is taken to be the last class's.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> round(log_loss(["no", "yes"], [[0.9, 0.1], [0.2, 0.8]]), 3)
    0.164
    """
    return _compute("log_loss", y_true, None, proba, options)


def brier(y_true: Any, proba: Any, **options: Unpack[Options]) -> float:
    """Return the mean squared error of the probabilities, summed over classes if more than two.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    proba : array-like of shape (n_samples, n_classes) or (n_samples,)
        The probability of each class, or only of the positive one.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    brier : float
        From 0 to 1, or to 2 for more than two classes. Lower is better.

    Other Parameters
    ----------------
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means the one that reads as 1, true or yes, or else
        the rarer one; but a single column of scores is taken to be the last class's.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> brier([0, 1], [0.5, 1.0])
    0.125
    """
    return _compute("brier", y_true, None, proba, options)


def roc_auc(
    y_true: Any, scores: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the area under the ROC curve: the chance that a positive outscores a negative.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    scores : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities or any other scores of each class, or only of the positive one.
    average : {"binary", "macro", "micro", "weighted"} or None, default=None
        Each class is scored against the rest. "macro" or None takes their mean, "weighted" weights
        them by size, and "micro" pools them. Two classes always give the positive one's value, and
        "binary" requires two.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    roc_auc : float
        From 0 to 1, and 0.5 for guessing. NaN without both positive and negative rows.

    Other Parameters
    ----------------
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means the one that reads as 1, true or yes, or else
        the rarer one; but a single column of scores is taken to be the last class's.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    return _compute("roc_auc", y_true, None, scores, options, average)


def average_precision(
    y_true: Any, scores: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the area under the precision-recall curve, as a sum of steps.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    scores : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities or any other scores of each class, or only of the positive one.
    average : {"binary", "macro", "micro", "weighted"} or None, default=None
        Each class is scored against the rest. "macro" or None takes their mean, "weighted" weights
        them by size, and "micro" pools them. Two classes always give the positive one's value, and
        "binary" requires two.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    average_precision : float
        From 0 to 1, and higher is better. NaN if no row is positive.

    Other Parameters
    ----------------
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means the one that reads as 1, true or yes, or else
        the rarer one; but a single column of scores is taken to be the last class's.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> round(average_precision([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 3)
    0.833
    """
    return _compute("average_precision", y_true, None, scores, options, average)


def gini(
    y_true: Any, scores: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the Gini coefficient of credit scoring: twice the ROC AUC, less one.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    scores : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities or any other scores of each class, or only of the positive one.
    average : {"binary", "macro", "micro", "weighted"} or None, default=None
        Each class is scored against the rest. "macro" or None takes their mean, "weighted" weights
        them by size, and "micro" pools them. Two classes always give the positive one's value, and
        "binary" requires two.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    gini : float
        From -1 to 1, and 0 for guessing. NaN without both positive and negative rows.

    Other Parameters
    ----------------
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means the one that reads as 1, true or yes, or else
        the rarer one; but a single column of scores is taken to be the last class's.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> gini([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.5
    """
    return _compute("gini", y_true, None, scores, options, average)


def ks(
    y_true: Any, scores: Any, *, average: str | None = None, **options: Unpack[Options]
) -> float:
    """Return the Kolmogorov-Smirnov statistic between the positives' and the negatives' scores.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    scores : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities or any other scores of each class, or only of the positive one.
    average : {"binary", "macro", "micro", "weighted"} or None, default=None
        Each class is scored against the rest. "macro" or None takes their mean, "weighted" weights
        them by size, and "micro" pools them. Two classes always give the positive one's value, and
        "binary" requires two.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    ks : float
        From 0 to 1, and higher is better. NaN without both positive and negative rows.

    Other Parameters
    ----------------
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means the one that reads as 1, true or yes, or else
        the rarer one; but a single column of scores is taken to be the last class's.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> ks([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.5
    """
    return _compute("ks", y_true, None, scores, options, average)


def confusion_matrix(y_true: Any, y_pred: Any, **options: Unpack[Options]) -> Confusion:
    """Count the rows of each pair of a true and a predicted class.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    confusion : Confusion
        The `labels`, and the `counts` with a row for each true class.

    Other Parameters
    ----------------
    labels : array-like, default=None
        All of the classes. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means 1, true or yes, or else the rarer one.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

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
    """Score each class, or each label, against the rest.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    proba : array-like of shape (n_samples, n_classes) or (n_samples,), default=None
        The probability of each class, or only of the positive one.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    table : polars.DataFrame
        The columns `class`, `actual` and `predicted` (row counts), `precision`, `recall`,
        `specificity`, `f1` and, given `proba`, `roc_auc`.

    Other Parameters
    ----------------
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means the one that reads as 1, true or yes, or else
        the rarer one; but a single column of scores is taken to be the last class's.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> class_table(["cat", "cat", "dog"], ["cat", "dog", "dog"]).select("class", "recall").rows()
    [('cat', 0.5), ('dog', 1.0)]
    """
    outcome, class_names = read_outcome(y_true, y_pred, proba, **options)
    return tabulate_classes(OutcomeStatistics(outcome), class_names)


def interval(
    metric: str,
    y_true: Any,
    answers: Any,
    *,
    groups: Any = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Interval:
    """Return a metric's value and its 95% confidence interval.

    Parameters
    ----------
    metric : str
        Such as "accuracy", "f2", "f1_macro" or "roc_auc".
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    answers : array-like
        What that metric's function takes: predicted labels, or else probabilities or scores.
    groups : array-like of shape (n_samples,), default=None
        Rows that share a group, such as a customer, count as one unit.
    seed : int, default=0
        Seeds the jackknife, which puts many rows or groups into random buckets.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    interval : Interval
        The `value`, and the ends `low` and `high`.

    Other Parameters
    ----------------
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means the one that reads as 1, true or yes, or else
        the rarer one; but a single column of scores is taken to be the last class's.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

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
    """Compute the standard metrics with intervals, the confusion matrix and a table of classes.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels of any type. Multi-label data is a matrix of 0 and 1.
    y_pred : array-like of the shape of `y_true`
        Predicted labels.
    proba : array-like of shape (n_samples, n_classes) or (n_samples,), default=None
        The probability of each class, or only of the positive one.
    groups : array-like of shape (n_samples,), default=None
        Rows that share a group, such as a customer, count as one unit.
    seed : int, default=0
        Seeds the jackknife, which puts many rows or groups into random buckets.
    **options : dict
        `labels`, `positive` and `sample_weight`, as below.

    Returns
    -------
    evaluation : Evaluation
        It includes the metrics of probabilities only if `proba` is given.

    Other Parameters
    ----------------
    labels : array-like, default=None
        The classes, in the order of the columns of any scores. None means those seen, sorted.
    positive : label, default=None
        The positive one of two classes. None means the one that reads as 1, true or yes, or else
        the rarer one; but a single column of scores is taken to be the last class's.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative row weights.

    Examples
    --------
    >>> result = evaluate([0, 0, 1, 1], [0, 0, 0, 1], [0.1, 0.4, 0.35, 0.8])
    >>> result.metrics["roc_auc"].value, result.confusion.counts.tolist()
    (0.75, [[2, 0], [1, 1]])
    """
    outcome, names = read_outcome(y_true, y_pred, proba, **options)
    require_probabilities(outcome)
    return evaluate_outcome(outcome, names, seed=seed, groups=_read_groups(groups, outcome))


def _compute(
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
