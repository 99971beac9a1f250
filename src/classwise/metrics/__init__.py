"""Classification metrics, for labels of any type, with intervals. An undefined value is NaN.

`y_true` and `y_pred` are lists, arrays or series; for multi-label data, matrices or frames of 0
and 1. `proba` and `scores` have a column for each class, or just the positive class's.

Other Parameters
----------------
labels : sequence
    The classes, in the order of the columns of `proba`. By default those seen, sorted. A frame
    whose columns are named for them may then have any order.
positive : label
    The positive one of two classes. By default the one that reads as 1, true or yes, else the
    rarer one; but a single column of scores is taken to be the last class's.
sample_weight : array-like
average : {"macro", "micro", "weighted"}
    By default the value is the positive class's if there are two, and else the macro average.
    A metric of scores is the positive class's of two under any average.

Examples
--------
>>> import classwise as cw
>>> cw.metrics.roc_auc([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4])
1.0
"""

from classwise.metrics.curves import decile_table, precision_recall_curve, roc_curve
from classwise.metrics.evaluation import Confusion, Evaluation
from classwise.metrics.functions import (
    accuracy,
    average_precision,
    balanced_accuracy,
    brier,
    class_table,
    confusion_matrix,
    evaluate,
    f1,
    fbeta,
    gini,
    hamming_loss,
    interval,
    ks,
    log_loss,
    mcc,
    precision,
    recall,
    roc_auc,
    specificity,
    subset_accuracy,
)
from classwise.metrics.resampling import Interval

__all__ = [
    "Confusion",
    "Evaluation",
    "Interval",
    "accuracy",
    "average_precision",
    "balanced_accuracy",
    "brier",
    "class_table",
    "confusion_matrix",
    "decile_table",
    "evaluate",
    "f1",
    "fbeta",
    "gini",
    "hamming_loss",
    "interval",
    "ks",
    "log_loss",
    "mcc",
    "precision",
    "precision_recall_curve",
    "recall",
    "roc_auc",
    "roc_curve",
    "specificity",
    "subset_accuracy",
]
