"""Attribute the effects of encoded features to the user's columns.

A feature of one column gives that column all of its effect. A joint feature, such as a ratio,
divides its effect by how far each column moves it in that row, with signs: a good income gets no
part of the blame for a bad ratio of debt to income. The days between two dates are divided without
signs, since in any later row both dates have moved far, and nearly cancel.
"""

from dataclasses import replace

import numpy as np

from classwise.explain.perturbation import evaluate_coalitions
from classwise.features.encode import Encoder
from classwise.features.encoders.crosses import CrossedOneHot
from classwise.features.encoders.date_differences import DateDifferences
from classwise.features.table import Table

_N_REFERENCES = 4
_SECONDS_PER_CELL = 1e-8
_RIDGE = 0.05  # Where the columns' moves cancel, this keeps their fractions bounded.


class ColumnAttribution:
    """Which columns each feature comes from. `seconds` is the estimated cost of one row."""

    def __init__(self, encoder: Encoder, background: Table) -> None:
        self._background = background
        sources: list[tuple[int, ...]] = []
        joint_parts, is_joint = [], []
        for part in encoder.parts:
            part_sources = [feature.columns for feature in part.describe(background.layout)]
            sources += part_sources
            if part_is_joint := any(len(columns) > 1 for columns in part_sources):
                joint_parts.append(part)
            is_joint += [part_is_joint] * len(part_sources)
        self._joint_encoder = replace(encoder, parts=tuple(joint_parts))
        is_signed = [not isinstance(part, DateDifferences) for part in joint_parts]
        self._is_signed = np.repeat(is_signed, [part.width for part in joint_parts] or 0)
        self.is_joint = np.array(is_joint, bool)
        self._single = np.flatnonzero(~self.is_joint)
        self._single_columns = np.array([sources[j][0] for j in self._single], np.int64)
        # Indexed [column, joint feature].
        self._uses = np.zeros((len(background.layout.names), sum(is_joint)), bool)
        for index, feature in enumerate(np.flatnonzero(self.is_joint)):
            self._uses[sources[feature], index] = True
        self._used = np.flatnonzero(self._uses.any(axis=1))
        self.seconds = _SECONDS_PER_CELL * _N_REFERENCES * len(self._used) * sum(self._uses.shape)

    @property
    def is_possible(self) -> bool:
        """Whether it can be done. No rule divides a one-hot feature cross between its columns."""
        return not any(isinstance(part, CrossedOneHot) for part in self._joint_encoder.parts)

    def fractions(self, table: Table) -> np.ndarray | None:
        """Return (n_rows, used columns, joint features), which sum to 1 for each feature."""
        if not len(self._used):
            return None
        replaced = np.repeat(self._used, _N_REFERENCES)
        without_column = evaluate_coalitions(
            lambda mixed, _: self._joint_encoder.transform(mixed),
            table,
            self._background,
            np.arange(len(replaced)) % _N_REFERENCES,
            lambda coalitions: np.arange(len(self._uses)) != replaced[coalitions, None],
        ).reshape(table.n_rows, len(self._used), _N_REFERENCES, -1)
        actual = self._joint_encoder.transform(table)[:, None, None].astype(np.float64)
        uses = self._uses[self._used]
        moves = np.nan_to_num(actual - without_column, posinf=0, neginf=0).mean(axis=2) * uses
        sizes = np.abs(moves) + 1e-12 * uses
        total = moves.sum(axis=1, keepdims=True)
        signed = moves * total / (total**2 + _RIDGE * (sizes**2).sum(axis=1, keepdims=True))
        signed *= self._is_signed
        remainder = 1 - signed.sum(axis=1, keepdims=True)
        return signed + remainder * sizes / sizes.sum(axis=1, keepdims=True)

    def to_columns(self, effects: np.ndarray, fractions: np.ndarray | None) -> np.ndarray:
        """Return (n_rows, n_columns), given the effects of the features."""
        n_columns = len(self._uses)
        sums = [np.bincount(self._single_columns, row[self._single], n_columns) for row in effects]
        columns = np.array(sums, float)
        if fractions is not None:
            columns[:, self._used] += np.einsum("icj,ij->ic", fractions, effects[:, self.is_joint])
        return columns
