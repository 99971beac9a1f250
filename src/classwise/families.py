"""The portfolio's families. This imports nothing, so that `--help` and a loaded model can ask."""

from typing import NamedTuple

BASELINE, ENSEMBLE = "baseline", "ensemble"  # The leaderboard's two other rows.


class Family(NamedTuple):
    """A name for `--models`.

    `words` name it in a sentence, and `candidates` is the function in `compare/families/` that
    yields its candidates. If it `holds_rows`, its models are made of training rows.
    """

    words: str
    candidates: str
    holds_rows: bool = False
    discrete_probabilities: bool = False


# The most readable family comes first.
FAMILIES = {
    "tree": Family("a decision tree", "trees:tree", discrete_probabilities=True),
    "logistic": Family("logistic regression", "linear:logistic"),
    "bayes": Family("naive Bayes", "linear:bayes"),
    "linear_svm": Family("a linear SVM", "linear:linear_svm"),
    "sgd": Family("a linear model", "linear:sgd"),
    "knn": Family("nearest neighbours", "local:knn", holds_rows=True),
    "forest": Family("a random forest", "trees:forest"),
    "extra_trees": Family("a forest of extra trees", "trees:extra_trees"),
    "boosting": Family("gradient boosting", "boosting:boosting"),
    "svm": Family("a support vector machine", "local:svm", holds_rows=True),
    "mlp": Family("a neural network", "network:mlp"),
}


def in_words(family: str) -> str:
    """Return the family of a leaderboard's row as a sentence would have it."""
    others = {ENSEMBLE: "an ensemble of models", BASELINE: "the baseline"}
    return FAMILIES[family].words if family in FAMILIES else others.get(family, family)
