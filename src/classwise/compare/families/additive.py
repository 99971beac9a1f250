"""Candidates of the additive model, which chooses its own pairs and stops by itself."""

from collections.abc import Iterator

import numpy as np

from classwise.classifiers.additive.estimator import AdditiveClassifier
from classwise.compare.families.search_space import SearchSpace
from classwise.compare.families.size import QUICK_SHARE, ProblemSize
from classwise.compare.trials.trial import Candidate

_STEP_ROW_SECONDS = 5e-9  # For one row, in one step of one score's term.
_STEP_OVERHEAD_ROWS = 1_000  # Choosing a step's cuts takes as long as so many rows.
_MIN_ROUNDS, _USUAL_ROUNDS, _MAX_ROUNDS = 25, 300, 400


def _additive(size: ProblemSize, share: float) -> Candidate:
    """Return the model with the rows, and then the rounds, that `share` pays for."""
    encoding, n_pairs = size.encoding("raw", "native"), 10 if size.interpretable else 20
    width = size.width(encoding)
    row_seconds = _STEP_ROW_SECONDS * size.scores * (width + min(n_pairs, width) / 2)
    # The curves and the pairs each get `max_rounds`.
    view, _ = size.affordable(encoding, share, 2 * _MIN_ROUNDS * row_seconds)
    round_seconds = row_seconds * ((view.max_rows or size.rows) + _STEP_OVERHEAD_ROWS)
    rounds = int(np.clip(share * size.core_seconds / round_seconds / 2, _MIN_ROUNDS, _MAX_ROUNDS))
    estimator = AdditiveClassifier(interactions=n_pairs, max_rounds=rounds)
    name = f"up to {rounds} rounds" if rounds < _MAX_ROUNDS else ""
    return Candidate(name, estimator, view, round_seconds * min(2 * rounds, _USUAL_ROUNDS))


def _table(size: ProblemSize) -> Iterator[Candidate]:
    yield (quick := _additive(size, QUICK_SHARE))
    if quick.view.max_rows or quick.estimator.max_rounds < _USUAL_ROUNDS / 2:
        yield _additive(size, 0.5 if size.has_priority else 0.1)


ADDITIVE = SearchSpace(_table)
