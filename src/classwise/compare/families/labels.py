"""Candidates for a target of several outputs."""

from classwise.compare.families.repertoire import Repertoire
from classwise.compare.size import Size


def repertoire(size: Size, base: Repertoire) -> Repertoire:
    return base
