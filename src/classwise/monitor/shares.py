"""Drift in what comes out of a model: its scores, and the share of each class.

Each test needs a change that is both large and beyond chance. The scores must differ from both of
the reference's distributions, since new rows' scores may be like either.
"""

from dataclasses import dataclass

import numpy as np

from classwise.metrics.outcome import Outcome
from classwise.model.drift import MIN_PSI, g_test, stability_index
from classwise.model.reference import Reference, ScoreDistribution, row_scores

_SIGNIFICANCE = 0.005
_MIN_ODDS_RATIO = 1.5
# A model with little signal packs its scores so close that a trifle moves them to other bins.
_MIN_SCORE_MOVE = 0.03


@dataclass(frozen=True, eq=False)
class ScoreDrift:
    """The PSI of the scores, and new rows' `counts` in the bins of the nearer `training` ones."""

    psi: float
    drifted: bool
    training: ScoreDistribution
    counts: np.ndarray


def score_drift(reference: Reference, proba: np.ndarray, n_comparisons: int) -> ScoreDrift:
    """Compare the scores with those of training."""
    scores = row_scores(proba, reference.decision)
    design = reference.design_effects[-1], reference.part_rows
    found = []
    for training in reference.held_out, reference.fitted:
        old, new = training.counts, training.count(scores)
        psi = stability_index(old, new)
        drifted = (
            psi >= 2 * MIN_PSI
            and _largest_move(training, scores) >= _MIN_SCORE_MOVE
            and g_test(old, new, *design) < _SIGNIFICANCE / n_comparisons
        )
        if len(reference.class_counts) > 2:  # Confidence alone misses a move to another class.
            expected = training.shares * old.sum()
            psi = max(psi, stability_index(expected, proba.sum(axis=0)))
        found.append(ScoreDrift(psi, drifted, training, new))
    return min(found, key=lambda one: (one.drifted, one.psi))


def _largest_move(training: ScoreDistribution, scores: np.ndarray) -> float:
    """Return the most by which a decile of the scores has moved."""
    levels = training.counts.cumsum()[:-1] / training.counts.sum()
    return float(np.abs(np.quantile(scores, levels) - training.edges).max(initial=0))


def expected_shift(reference: Reference, proba: np.ndarray, n_comparisons: int) -> np.ndarray:
    """Tell for each class whether its mean probability differs from that in training."""
    held_out, fitted = (
        _shifted(reference, one.shares, one.counts.sum(), proba.mean(0), len(proba), n_comparisons)
        for one in (reference.held_out, reference.fitted)
    )
    return held_out & fitted


def actual_shift(
    reference: Reference, labelled: Outcome, has_dates: bool, n_comparisons: int
) -> np.ndarray:
    """Tell for each class whether its share of the labels differs from that in training.

    A model with dates may expect another share in this season or on this day, which is no drift.
    """
    old, n_old = training_shares(reference), reference.class_counts[: labelled.n_classes[0]].sum()
    now = labelled.one_hot().mean(axis=0), len(labelled.y), n_comparisons
    shifted = _shifted(reference, old, n_old, *now)
    if has_dates:
        shifted &= _shifted(reference, np.asarray(labelled.proba).mean(axis=0), n_old, *now)
    return shifted


def training_shares(reference: Reference) -> np.ndarray:
    """Return each class's share of the training rows."""
    return reference.class_counts * len(reference.decision.n_classes) / reference.class_counts.sum()


def _shifted(
    reference: Reference, old: np.ndarray, n_old: int, new: np.ndarray, n_new: int, n_tests: int
) -> np.ndarray:
    """Test each class against the rest. Two classes make one test."""
    effects = reference.design_effects[-1 - len(old) : -1]
    n_tests *= sum(1 if size == 2 else size for size in reference.decision.n_classes)
    old, new = old.clip(0, 1), new.clip(0, 1)
    up, down = new * (1 - old), old * (1 - new)
    shifted = np.maximum(up, down) > _MIN_ODDS_RATIO * np.minimum(up, down)
    for k in np.flatnonzero(shifted):
        counts = n_old * np.array([old[k], 1 - old[k]]), n_new * np.array([new[k], 1 - new[k]])
        shifted[k] = g_test(*counts, effects[k], reference.part_rows) < _SIGNIFICANCE / n_tests
    return shifted


def are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether two sets of scores are alike, or too few to tell apart."""
    if not (len(first) and len(second)):
        return True
    edges = np.unique(np.quantile(np.append(first, second), np.arange(1, 10) / 10))
    old, new = (
        np.bincount(edges.searchsorted(one), None, len(edges) + 1) for one in (first, second)
    )
    return stability_index(old, new) < MIN_PSI or g_test(old, new) >= _SIGNIFICANCE
