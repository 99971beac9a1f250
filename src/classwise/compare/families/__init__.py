"""Each family's candidates for a problem of a given size: a quick one, then the likeliest to help.

A candidate's cost is estimated as seconds a training row, from timings on one core. Where all rows
would cost more than its share of the budget, it trains on a sample or for fewer steps.
"""

from classwise.compare.families import boosting, documents, labels, linear, local, network, trees
from classwise.compare.families.repertoire import Family, Repertoire
from classwise.compare.families.size import Size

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


def repertoire_for(size: Size) -> Repertoire:
    """Return every family as this kind of problem has it."""
    found = documents.repertoire(size, FAMILIES) if size.is_document else Repertoire(FAMILIES)
    return labels.repertoire(size, found) if size.outputs > 1 else found
