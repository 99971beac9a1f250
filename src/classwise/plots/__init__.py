"""The report's figures, and some for teaching. Each takes an optional `ax`, and returns it.

Where a function takes `model, X, y`, these are a run alone; a classwise model and labelled rows; or
any fitted scikit-learn classifier with its rows and labels. Colours are Okabe and Ito's, which
colour-blind readers can tell apart, and names are drawn literally, never as mathematics.

Examples
--------
>>> import classwise as cw
>>> from matplotlib.figure import Figure
>>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
>>> cw.plots.roc(cw.GaussianNB().fit(X, y), X, y, ax=Figure().subplots()).get_xlabel()
'False positive rate'
"""

from classwise.plots.comparison import leaderboard, speed
from classwise.plots.counts import class_balance, confusion, drift
from classwise.plots.curves import calibration, precision_recall, roc, threshold
from classwise.plots.inspection import effect, importance, odds_ratios, top_words, tree
from classwise.plots.learning import learning_curve, loss_curve, sweep
from classwise.plots.teaching import decision_regions, logistic_curve, margin, neighbours

__all__ = [
    "calibration",
    "class_balance",
    "confusion",
    "decision_regions",
    "drift",
    "effect",
    "importance",
    "leaderboard",
    "learning_curve",
    "logistic_curve",
    "loss_curve",
    "margin",
    "neighbours",
    "odds_ratios",
    "precision_recall",
    "roc",
    "speed",
    "sweep",
    "threshold",
    "top_words",
    "tree",
]
