"""Weighted sums of the numbers, which a tree could only approximate with many splits.

These are projections on the linear discriminants (Fisher, 1936) and principal components.
"""

import numpy as np

from classwise.features.encoders.numbers import standard
from classwise.features.encoders.part import Feature, TrainingRows
from classwise.features.encoders.scaling import Scaler
from classwise.features.encoders.summary import SAMPLE_ROWS, ColumnSummary
from classwise.features.encoders.svd import project, randomized_svd
from classwise.features.table import Layout, Shape, Table
from classwise.runtime.pool import serial_blas
from classwise.runtime.records import record, require, require_array

_MAX_DISCRIMINANT_COLUMNS = 500


@record("encoder.rotation")
class Rotation:
    """Weighted sums of the standardised numbers."""

    scaler: Scaler
    directions: np.ndarray

    @property
    def width(self) -> int:
        return self.directions.shape[1]

    def transform(self, table: Table) -> np.ndarray:
        # Float32 sums vary with the batch and the processor, and a tree's leaf would with them.
        return project(self.scaler.apply(table.numbers), self.directions.astype(np.float64))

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
