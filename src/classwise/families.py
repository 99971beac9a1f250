"""The registry of model families. It imports no estimator, so `--help` and loading stay fast."""

from typing import NamedTuple

BASELINE, ENSEMBLE = "baseline", "ensemble"  # The leaderboard's two other rows.


class Family(NamedTuple):
    """A name for `--models`.

    Attributes
    ----------
    description
        Its name in a sentence.
    search_space
        Its `SearchSpace` in `compare/families/`, as "module:name".
    holds_rows
        Whether its models store training rows, so that only `--store-rows` can choose them.
    discrete_probabilities
        Whether a model gives only a few distinct probabilities. A threshold that was tuned on the
        fold models must then be transferred to the refitted one.
    has_odds_ratios
        Whether a model's coefficients are log odds ratios, which the report can show as they are.
    readable
        Whether a person can read one of its models whole, so that `--prefer simple` may choose it.
    """

    description: str
    search_space: str
    holds_rows: bool = False
    discrete_probabilities: bool = False
    has_odds_ratios: bool = False
    readable: bool = False


# The most interpretable family comes first: `--prefer simple` follows this order.
FAMILIES = {
    "tree": Family("a decision tree", "trees:TREE", discrete_probabilities=True, readable=True),
    "scorecard": Family("a scorecard", "scorecard:SCORECARD", readable=True),
    "logistic": Family(
        "logistic regression", "linear:LOGISTIC", has_odds_ratios=True, readable=True
    ),
    "additive": Family("an additive model", "additive:ADDITIVE", readable=True),
    "bayes": Family("naive Bayes", "bayes:BAYES"),
    "discriminant": Family("discriminant analysis", "discriminant:DISCRIMINANT"),
    "linear_svm": Family("a linear SVM", "linear:LINEAR_SVM"),
    "sgd": Family("a linear model", "linear:SGD"),
    "knn": Family("nearest neighbours", "knn:KNN", holds_rows=True),
    "forest": Family("a random forest", "trees:FOREST"),
    "extra_trees": Family("a forest of extra trees", "trees:EXTRA_TREES"),
    "boosting": Family("gradient boosting", "boosting:BOOSTING"),
    "svm": Family("a support vector machine", "svm:SVM", holds_rows=True),
    "fourier": Family("a model of random Fourier features", "fourier:FOURIER"),
    "mlp": Family("a neural network", "mlp:MLP"),
}

# The order of the search for each kind of problem, with the likeliest winners first in case time is
# short. Each has two lists: the first round, in which every family tries one quick candidate, and
# the turns that come before the learned portfolio, in which each mention takes the family's next
# fixed candidate. A kind's first round is followed by that of a table. A family needs no mention:
# it then goes last.
SEARCH_ORDER = {
    "table": (
        "logistic boosting additive bayes linear_svm sgd tree forest extra_trees mlp fourier "
        "knn svm discriminant",
        "",
    ),
    "multilabel": (
        "mlp logistic extra_trees fourier knn forest svm",
        "extra_trees fourier svm mlp forest boosting fourier svm",
    ),
    "wide": ("logistic bayes", "bayes logistic"),
    "dense": ("logistic mlp fourier svm", "svm mlp fourier logistic mlp"),
    "text": ("linear_svm logistic mlp bayes sgd", "logistic mlp linear_svm logistic"),
    "text_and_dense": (
        "linear_svm logistic mlp bayes sgd",
        "svm fourier logistic mlp linear_svm logistic",
    ),
}


def in_words(family: str) -> str:
    """Return the family of a leaderboard row as a sentence would name it."""
    others = {ENSEMBLE: "an ensemble of models", BASELINE: "the baseline"}
    return FAMILIES[family].description if family in FAMILIES else others.get(family, family)
