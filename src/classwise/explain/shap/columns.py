"""From the effects of encoded features back to the user's columns.

A feature of one column gives it all of its effect. One of several columns, such as a ratio, shares
its effect by how far each column moves it in that row, with signs: a good income gets no part of
the blame for a bad ratio of debt to income.
"""

from dataclasses import replace

import numpy as np

from classwise.explain.perturbation import mixed
from classwise.features.encode import Encoder
from classwise.features.table import Table

_DONORS = 4
_SECONDS_A_CELL = 1e-8
# Where the columns' moves cancel, this keeps their shares from growing without bound.
_DAMPING = 0.05


class Sharing:
    """How one encoder's features belong to columns. `seconds` is about the work for one row."""

    def __init__(self, encoder: Encoder, background: Table) -> None:
        self._background, layout = background, background.layout
        sources = [[f.columns for f in part.describe(layout)] for part in encoder.parts]
        joint = [any(len(columns) > 1 for columns in part) for part in sources]
        parts = tuple(part for part, is_joint in zip(encoder.parts, joint, strict=True) if is_joint)
        self._encoder = replace(encoder, parts=parts)
        self.is_joint = np.repeat(joint, list(map(len, sources))).astype(bool)
        flat = [columns for part in sources for columns in part]
        self._single = np.flatnonzero(~self.is_joint)
        self._owners = np.array([flat[j][0] for j in self._single], np.int64)
        self._uses = np.zeros((len(layout.names), int(self.is_joint.sum())), bool)
        for at, j in enumerate(np.flatnonzero(self.is_joint)):
            self._uses[flat[j], at] = True
        self._involved = np.flatnonzero(self._uses.any(axis=1))
        self.seconds = _SECONDS_A_CELL * _DONORS * len(self._involved) * sum(self._uses.shape)

    def shares(self, table: Table, X: np.ndarray) -> np.ndarray | None:
        """Return (n_rows, involved columns, joint features), which add up to 1 a feature."""
        if not len(self._involved):
            return None
        changed, width = np.repeat(self._involved, _DONORS), len(table.layout.names)
        others = mixed(
            lambda rows, _: self._encoder.transform(rows),
            table,
            self._background,
            np.arange(len(changed)) % _DONORS,
            lambda mixes: np.arange(width) != changed[mixes, None],
        ).reshape(table.n_rows, len(self._involved), _DONORS, -1)
        own, uses = (
            X[:, self.is_joint][:, None, None].astype(np.float64),
            self._uses[self._involved],
        )
        moves = np.nan_to_num(own - others, posinf=0, neginf=0).mean(axis=2) * uses
        sizes = np.abs(moves) + 1e-12 * uses
        total, spread = moves.sum(axis=1, keepdims=True), (sizes**2).sum(axis=1, keepdims=True)
        signed = moves * total / (total**2 + _DAMPING * spread)
        rest = 1 - signed.sum(axis=1, keepdims=True)
        return signed + rest * sizes / sizes.sum(axis=1, keepdims=True)

    def to_columns(self, effects: np.ndarray, shares: np.ndarray | None) -> np.ndarray:
        """Return (n_rows, n_columns), given the effects of the features."""
        width = len(self._uses)
        columns = np.array(
            [np.bincount(self._owners, row[self._single], width) for row in effects], float
        )
        if shares is not None:
            columns[:, self._involved] += np.einsum("icj,ij->ic", shares, effects[:, self.is_joint])
        return columns
