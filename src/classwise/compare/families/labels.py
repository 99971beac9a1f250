"""Candidates for a target of several outputs.

A tree, a forest, a search for neighbours and, for yes-or-no labels, a network each learn all
outputs in one fit. That is cheaper than a fit for each, and lets rare labels learn from common
ones. The other families fit each output to the same encoded matrix.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from classwise.classifiers.trees.forest import ExtraTreesClassifier, RandomForestClassifier
from classwise.compare.families import linear, local, network
from classwise.compare.families.repertoire import Recipe, Repertoire
from classwise.compare.families.size import QUICK, ProblemSize
from classwise.compare.trials.sweeps import LogisticPath
from classwise.compare.trials.trial import Candidate

_FEWEST_TREES, _MOST_TREES = 16, 200
_MAX_LEAF_VALUES = 2_000_000  # In one forest, whose every leaf holds a share for every class.


def _jointly(family: Recipe, size: ProblemSize) -> Iterator[Candidate]:
    return (replace(candidate, joint=True) for candidate in family(size))


def _as_one_output(family: Recipe, size: ProblemSize) -> Iterator[Candidate]:
    """A network of labels costs what one of as many classes does."""
    return _jointly(family, replace(size, n_classes=(size.outputs,)))


def _fewer_rounds(family: Recipe, size: ProblemSize) -> Iterator[Candidate]:
    """Each number of rounds is scored on every output, so keep one in three."""
    for one in family(size):
        yield replace(one, sweep=one.sweep.thinned(3))


def _forest(size: ProblemSize, kind: Any, share: float, features: float) -> Candidate:
    encoding = size.encoding("raw", "target")
    width, n_values = size.width(encoding), sum(size.n_classes)
    tried = min(max(width**0.5, features * width), 2 * width**0.5)
    cost = size.outputs * np.log2(size.rows + 2) * (1e-8 + 2e-9 * tried)
    view, seconds = size.affordable(encoding, share, _FEWEST_TREES * cost)
    rows = view.max_rows or size.rows
    wanted = np.clip(share * size.budget / seconds * _FEWEST_TREES, _FEWEST_TREES, _MOST_TREES)
    # Leaves of one or two rows are worth more than further trees, once there are a few dozen.
    leaf = max(1, round(min(wanted, 50) * rows * n_values / 1.5 / _MAX_LEAF_VALUES))
    n_trees = int(min(wanted, 1.5 * leaf * _MAX_LEAF_VALUES / (rows * n_values)))
    estimator = kind(n_trees, max_features=min(1.0, tried / width), min_samples_leaf=leaf)
    return Candidate(
        f"{n_trees} trees", estimator, view, seconds * n_trees / _FEWEST_TREES, joint=True
    )


def _forests(kind: Any, features: float, size: ProblemSize) -> Iterator[Candidate]:
    yield _forest(size, kind, 2 * QUICK, features)
    yield _forest(size, kind, 0.12, features)


def _logistic(size: ProblemSize) -> Iterator[Candidate]:
    """Robust scaling leaves flags as they are. Standardised, a rare flag would fit a rare label."""
    first, *others = linear.logistic(size)
    view = replace(first.view, encoding=replace(first.view.encoding, numbers="robust"))
    yield replace(first, view=view, sweep=LogisticPath((0.004, 0.015, 0.06, 0.3, 2)))
    yield from others


def _networks(size: ProblemSize) -> Iterator[Candidate]:
    """Few rows carry many labels, so these are held back more than a table's networks."""
    settings = {"dropout": 0.5, "learning_rate_init": 0.005, "weight_decay": 0.1, "alpha": 0.0}
    standard, robust = size.encoding("standard", "onehot"), size.encoding("robust", "onehot")
    yield network.network(size, standard, 2 * QUICK, (128,), 20, **settings)
    yield network.network(size, robust, 0.08, (512,), 30, **settings)
    yield from network.mlp(size)


def _kernel_svms(size: ProblemSize) -> Iterator[Candidate]:
    standard = size.encoding("standard", "onehot")
    yield local.kernel_svm(size, standard, 3 * QUICK, 1.0, 1)
    yield local.kernel_svm(size, standard, 0.1, 2.5, 1.5)
    yield local.kernel_svm(size, size.encoding("quantile", "onehot"), 0.1, 1.2, 1, 3)
    yield local.kernel_svm(size, standard, 0.1, 0.3, 1, 5)


def repertoire(size: ProblemSize, base: Repertoire) -> Repertoire:
    """Return the candidates of `base`, fitted jointly where their family can be."""
    families, quick, later = dict(base.families), base.quick, base.later
    if not size.is_document:
        families["forest"] = partial(_forests, RandomForestClassifier, 0.0)
        families["extra_trees"] = partial(_forests, ExtraTreesClassifier, 0.25)
        families |= {"logistic": _logistic, "mlp": _networks, "svm": _kernel_svms}
        quick = ("mlp", "logistic", "extra_trees", "knn", "forest", "svm")
        later = ("extra_trees", "svm", "mlp", "forest", "boosting", "svm")
    for name in ("tree", "forest", "extra_trees"):
        families[name] = partial(_jointly, families[name])
    families["boosting"] = partial(_fewer_rounds, families["boosting"])
    if max(size.n_classes) == 2:
        families["mlp"] = partial(_as_one_output, families["mlp"])
    return Repertoire(families, quick, later)
