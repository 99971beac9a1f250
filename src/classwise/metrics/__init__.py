"""Classification metrics, for labels of any type, with intervals. An undefined value is NaN.

Labels are lists, arrays or series; for multi-label data, matrices or frames of 0 and 1. Without
`labels`, a frame of scores whose columns are named for the classes may have them in any order.
An average over classes leaves out those for which the metric is undefined.

scikit-learn's metrics are not used, because these score all jackknife replicates in one pass,
and evaluating a saved model does not import it.

Examples
--------
>>> import classwise as cw
>>> cw.metrics.roc_auc([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4])
1.0
"""

from classwise.metrics.confidence import Interval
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
