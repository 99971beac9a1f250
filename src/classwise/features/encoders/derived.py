"""Features of several numbers, which a tree could only approximate with many splits.

These are arithmetic combinations of two numbers, and projections on the linear discriminants
(Fisher, 1936) and principal components.
"""

import numpy as np

from classwise.features.encoders.numbers import robust, standard
from classwise.features.encoders.part import Feature, TrainingRows
from classwise.features.encoders.scaling import Scaler
from classwise.features.encoders.summary import SAMPLE_ROWS, ColumnSummary, summarize
from classwise.features.encoders.svd import project, randomized_svd
from classwise.features.table import Layout, Shape, Table
from classwise.runtime.pool import serial_blas
from classwise.runtime.records import record, require, require_array, require_indices

_OPERATIONS = {"÷": np.divide, "−": np.subtract, "×": np.multiply, "+": np.add}
_SEARCH_ROWS = 2048
_SEARCH_COLUMNS = 20
_SEARCH_BINS = 16
_MAX_DISCRIMINANT_COLUMNS = 500


def _calculate(numbers: np.ndarray, recipes: np.ndarray) -> np.ndarray:
    """Return a row for each recipe (operation, left, right), with NaN where it is undefined."""
    out = np.empty((len(recipes), len(numbers)))
    with np.errstate(all="ignore"):
        for code, operation in enumerate(_OPERATIONS.values()):
            chosen = recipes[:, 0] == code
            out[chosen] = operation(numbers.T[recipes[chosen, 1]], numbers.T[recipes[chosen, 2]])
    out[np.isinf(out)] = np.nan
    return out


@record("encoder.arithmetic")
class Arithmetic:
    """Ratios, differences, products and sums of two numbers, robustly scaled."""

    recipes: np.ndarray
    scaler: Scaler

    @property
    def width(self) -> int:
        return len(self.recipes)

    def transform(self, table: Table) -> np.ndarray:
        return self.scaler.apply(_calculate(table.numbers, self.recipes).T)

    def describe(self, layout: Layout) -> list[Feature]:
        return [
            Feature(
                f" {list(_OPERATIONS)[code]} ".join(map(layout.number_name, pair)),
                tuple(np.unique(layout.number_columns[pair]).tolist()),
            )
            for code, *pair in self.recipes.tolist()
        ]

    def check_against(self, shape: Shape) -> None:
        require_array(self.recipes, "recipes", np.int64, (None, 3))
        require_indices(self.recipes[:, 0], "operations", len(_OPERATIONS))
        require_indices(self.recipes[:, 1:], "operands", shape.n_numbers)
        require(isinstance(self.scaler, Scaler), "a scaler")
        self.scaler.check_against(self.width)
        require(len(self.scaler.sources) == self.width, "an output for each recipe")


def _binned_scores(candidates: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each candidate's between-bin sum of squares of the targets, over its quantile bins."""
    order = np.argsort(candidates, axis=1)
    starts = np.unique(np.arange(_SEARCH_BINS) * order.shape[1] // _SEARCH_BINS)
    sums = (np.add.reduceat(target[order], starts, axis=1) for target in targets.T)
    return np.sum([np.square(bin_sums).sum(axis=1) for bin_sums in sums], axis=0)


def fit_arithmetic(train: TrainingRows, unconstrained: np.ndarray, count: int) -> Arithmetic:
    """Choose the combinations that predict the labels best, relative to their better operand."""
    rows = train.sample(_SEARCH_ROWS)
    numbers = train.table.numbers[rows]
    targets = (train.targets[rows] - train.targets[rows].mean(axis=0)).astype(np.float32)
    single_scores = _binned_scores(numbers.T, targets)
    best = unconstrained[np.argsort(-single_scores[unconstrained], kind="stable")[:_SEARCH_COLUMNS]]
    pairs = best[np.column_stack(np.triu_indices(len(best), 1))]
    recipes = np.vstack([np.insert(pairs, 0, code, axis=1) for code in range(len(_OPERATIONS))])
    best_operand = single_scores[recipes[:, 1:]].max(axis=1)
    gains = _binned_scores(_calculate(numbers, recipes), targets) - best_operand
    recipes = recipes[np.argsort(-gains, kind="stable")[:count]]
    results = _calculate(train.table.numbers[train.sample(SAMPLE_ROWS)], recipes).T
    summary = summarize(results, np.arange(len(results)))
    return Arithmetic(recipes, robust(summary, np.arange(len(recipes))))


@record("encoder.rotation")
class Rotation:
    """Weighted sums of the standardised numbers."""

    scaler: Scaler
    directions: np.ndarray

    @property
    def width(self) -> int:
        return self.directions.shape[1]

    def transform(self, table: Table) -> np.ndarray:
        return project(self.scaler.apply(table.numbers), self.directions)

    def describe(self, layout: Layout) -> list[Feature]:
        columns = tuple(np.unique(layout.number_columns[self.scaler.sources]).tolist())
        return [Feature(f"component {i + 1} of the numbers", columns) for i in range(self.width)]

    def check_against(self, shape: Shape) -> None:
        require(isinstance(self.scaler, Scaler), "a scaler")
        self.scaler.check_against(shape.n_numbers)
        require_array(self.directions, "directions", np.float32, (len(self.scaler.sources), None))


def _discriminants(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the directions that best predict the targets, which for classes are Fisher's."""
    X, targets = X - X.mean(axis=0, dtype=np.float64), targets - targets.mean(axis=0)
    targets /= np.maximum(targets.std(axis=0), 1e-12)
    # The ridge grows with columns per row, so that few rows cannot overfit their labels.
    ridge = (1e-4 + 10 * (X.shape[1] / len(X)) ** 2) * len(X) * np.eye(X.shape[1])
    weights = np.linalg.solve(X.T @ X + ridge, X.T @ targets)
    eigenvalues, eigenvectors = np.linalg.eigh(targets.T @ X @ weights)
    return weights @ eigenvectors[:, eigenvalues > 1e-6 * len(X)][:, ::-1]


def fit_rotation(
    train: TrainingRows, summary: ColumnSummary, used: np.ndarray, count: int
) -> Rotation:
    """Return `count` directions: the discriminant ones first, then the principal ones."""
    rows = train.sample(4 * SAMPLE_ROWS)
    scaler = standard(summary, used)
    X = scaler.apply(train.table.numbers[rows])
    directions = randomized_svd(X[:SAMPLE_ROWS], count, train.rng())
    if len(used) <= min(_MAX_DISCRIMINANT_COLUMNS, len(X) // 10):
        with serial_blas():
            directions = np.hstack([_discriminants(X, train.targets[rows]), directions])
    directions = directions[:, :count].astype(np.float32)
    std = project(X, directions).std(axis=0)
    return Rotation(scaler, np.ascontiguousarray(directions / np.maximum(std, 1e-6)))
