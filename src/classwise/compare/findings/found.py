"""The found features that the chosen model relies on, by permutation importance on held-out rows.

Each fold finds its own. Those of the same two columns, such as their ratio and their difference,
stand in for each other, so they are shuffled together and named after the one that ranks highest.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from classwise.compare.leaderboard.models import RankedModel
from classwise.features.encode import Encoder, Feature
from classwise.features.encoders.arithmetic import Arithmetic, CategoryContrasts
from classwise.features.table import Layout, stack_rows
from classwise.metrics.confidence import Interval
from classwise.metrics.resampling import mean_interval
from classwise.model.ensemble import Ensemble
from classwise.runtime.pool import parallel_map

_MAX_PAIRS, _MAX_ROWS, _MAX_CELLS = 10, 1_000, 2_000_000


@dataclass(frozen=True)
class FoundFeature:
    """A formula of two `columns`, and the `rise` in held-out log loss when it is shuffled."""

    formula: str
    words: str
    columns: tuple[str, ...]
    rise: Interval

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain data."""
        rise = {"value": self.rise.value, "low": self.rise.low, "high": self.rise.high}
        return vars(self) | {"columns": list(self.columns), "rise": rise}


def found_features(chosen: RankedModel, saved: Ensemble) -> tuple[FoundFeature, ...]:
    """Return the saved model's found features whose rise is clearly above zero, largest first."""
    problem, layout = chosen.problem, chosen.problem.table.layout
    votes: dict[tuple[int, ...], dict[Feature, float]] = defaultdict(lambda: defaultdict(float))
    for weight, _, pipeline in saved.parts():
        for rank, feature in enumerate(_found_in(pipeline.encoder, layout).values(), 1):
            votes[feature.columns][feature] += weight / rank
    if not (pairs := sorted(votes, key=lambda pair: -sum(votes[pair].values()))[:_MAX_PAIRS]):
        return ()

    count = min(_MAX_ROWS, 1 + _MAX_CELLS // len(layout.names))
    scored = np.random.default_rng(problem.seed).permutation(np.flatnonzero(problem.truth.weight))
    folds = problem.validation.fold_of[scored[:count]]
    by_fold = {fold: scored[:count][folds == fold] for fold in np.unique(folds).tolist()}
    rises = parallel_map(lambda fold: _rises(chosen, pairs, fold, by_fold[fold]), by_fold)
    positions = np.concatenate(list(by_fold.values()))
    units = positions if problem.scored_groups is None else problem.scored_groups[positions]
    named = []
    for pair, values in zip(pairs, np.hstack(rises), strict=True):
        rise = mean_interval(values, problem.truth.weight[positions], problem.seed, units)
        if rise.low > 0:
            feature = max(votes[pair], key=votes[pair].__getitem__)
            columns = tuple(layout.names[column] for column in pair)
            named.append(FoundFeature(feature.name, str(feature.values[0]), columns, rise))
    return tuple(sorted(named, key=lambda one: -one.rise.value))


def _found_in(encoder: Encoder, layout: Layout) -> dict[int, Feature]:
    """Return an encoder's found features, by their position in its matrix."""
    found, start = dict[int, Feature](), 0
    for part in encoder.parts:
        if isinstance(part, Arithmetic | CategoryContrasts):
            found |= dict(enumerate(part.describe(layout), start))
        start += part.width
    return found


def _rises(
    chosen: RankedModel,
    pairs: list[tuple[int, ...]],
    fold: int,
    positions: np.ndarray,
) -> np.ndarray:
    """Return (n_pairs, n_positions): each row's extra loss with the next row's found features."""
    problem, n_copies = chosen.problem, len(pairs) + 1  # The first copy is left as it is.
    table = problem.table.take(problem.validation.rows[positions])
    tiled = np.tile(positions, n_copies)
    proba = np.zeros((len(tiled), sum(problem.n_classes)))
    for result, weight in zip(chosen.cv_results, chosen.weights, strict=True):
        pipeline = result.member.pipelines[fold]
        if not (features := _found_in(pipeline.encoder, table.layout)):
            proba += weight * result.predictions.proba[tiled]
            continue
        X = pipeline.encoder.transform(table)
        shifted, copies = X[np.roll(np.arange(len(positions)), -1)], [X]
        for pair in pairs:
            mask = np.zeros(X.shape[1], bool)
            mask[[j for j, feature in features.items() if feature.columns == pair]] = True
            is_dense = isinstance(X, np.ndarray)
            copies.append(np.where(mask, shifted, X) if is_dense else shifted * mask + X * ~mask)
        predicted = pipeline.predict_encoded(stack_rows(copies))
        proba += weight * result.member.calibrate(predicted)
    loss = -np.log(problem.truth.take(tiled).likelihoods(proba)).mean(axis=1).reshape(n_copies, -1)
    return loss[1:] - loss[0]
