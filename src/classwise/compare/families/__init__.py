"""Each family's candidates for a problem of a given size: a quick one, then the likeliest to help.

A candidate's cost is estimated as seconds a training row, from timings on one core. Where all rows
would cost more than its share of the budget, it trains on a sample or for fewer steps.
"""

from collections.abc import Callable, Iterator

from classwise.compare.families import boosting, linear, local, network, trees
from classwise.compare.size import Size
from classwise.compare.trial import Candidate

Family = Callable[[Size], Iterator[Candidate]]

# The most readable family comes first.
FAMILIES: dict[str, Family] = {
    "tree": trees.tree,
    "logistic": linear.logistic,
    "bayes": linear.bayes,
    "linear_svm": linear.linear_svm,
    "sgd": linear.sgd,
    "knn": local.knn,
    "forest": trees.forest,
    "extra_trees": trees.extra_trees,
    "boosting": boosting.boosting,
    "svm": local.svm,
    "mlp": network.mlp,
}
