"""Rounding the leaves of large boosted models, whose last bits are noise that does not compress.

The model itself is rounded, and not its file, so that both give the same answers. Rounding keeps
the order of the values, and so any monotonic constraint.
"""

from dataclasses import replace

import numpy as np

from classwise.classifiers.trees.predictor import TreePredictor
from classwise.model.ensemble import Head, Pipeline

_BITS = 13  # Significant ones. With the sign and the exponent, they fill three bytes of a float64.
_MIN_VALUES = 5_000


def with_rounded_leaves(pipeline: Pipeline) -> Pipeline:
    """Return the pipeline as it is saved."""
    return replace(pipeline, heads=tuple(map(_rounded, pipeline.heads)))


def _rounded(head: Head) -> Head:
    trees = head.predictor
    is_boosted = isinstance(trees, TreePredictor) and trees.link != "mean"
    if not is_boosted or trees.values.size < _MIN_VALUES:
        return head
    fractions, exponents = np.frexp(trees.values)
    values = np.ldexp(np.rint(fractions * 2**_BITS), exponents - _BITS)
    return replace(head, predictor=replace(trees, values=values))
