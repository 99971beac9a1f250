"""Each family's candidates for a problem of a given size: a quick one, then the likeliest to help.

A candidate's cost is estimated as seconds a training row, from timings on one core. Where all rows
would cost more than its share of the budget, it trains on a sample or for fewer steps.
"""

from pkgutil import resolve_name

from classwise.compare.families import documents, labels
from classwise.compare.families.repertoire import Repertoire
from classwise.compare.families.size import ProblemSize
from classwise.families import FAMILIES


def repertoire_for(size: ProblemSize) -> Repertoire:
    """Return every family as this kind of problem has it."""
    tabular = {name: resolve_name(f"{__name__}.{one.candidates}") for name, one in FAMILIES.items()}
    found = documents.repertoire(size, tabular) if size.is_document else Repertoire(tabular)
    return labels.repertoire(size, found) if size.outputs > 1 else found
