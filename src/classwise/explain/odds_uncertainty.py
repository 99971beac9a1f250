"""How well some rows determine a logistic regression's odds ratios."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from classwise.features.table import Table
from classwise.model.trained import TrainedModel
from classwise.runtime.sampling import sample_rows

_MAX_CELLS = 1_000_000  # Of all the information matrices together.
_WORK, _MIN_ROWS = 2e9, 2000
_RIDGE = 0.01  # A vague prior, which keeps a direction that no row informs from being infinite.


@dataclass(frozen=True, eq=False)
class FisherInformation:
    """A sample of a model's training rows, each of which stands for `weight` rows.

    `X` has an intercept and then the `features`, which leave out those of texts and images.
    """

    features: np.ndarray
    X: np.ndarray
    proba: np.ndarray
    weight: float

    @staticmethod
    def of(trained: TrainedModel, table: Table, n_fitted: int) -> "FisherInformation | None":
        """Sample the table, `n_fitted` of whose rows trained the model. None if it is too wide."""
        encoder, layout = trained.ensemble.first_pipeline.encoder, table.layout
        blocks = {block.column for block in layout.blocks}
        features = np.flatnonzero([blocks.isdisjoint(f.columns) for f in encoder.describe(layout)])
        cells = (len(features) + 1) ** 2 * sum(trained.target.n_classes)
        if cells > _MAX_CELLS or not len(features):
            return None
        size = max(_MIN_ROWS, int(_WORK / max(cells, 1e5)))
        sample = table.take(sample_rows(table.n_rows, size))
        X = _dense(encoder.transform(sample)[:, features])
        X = np.column_stack([np.ones(len(X)), X])
        proba = trained.ensemble.predict_proba(sample)
        return FisherInformation(features, X, proba, n_fitted / len(X))

    def standard_errors(self, changes: np.ndarray, first: int, second: int) -> np.ndarray:
        """Return those of the log odds of one class against another, for each change of features.

        Each pair of classes is taken as a regression of its own (Begg and Gray, 1984).
        """
        p, q = self.proba[:, first], self.proba[:, second]
        weights = self.weight * p * q / np.maximum(p + q, 1e-300)
        information = (self.X.T * weights) @ self.X + _RIDGE * np.eye(self.X.shape[1])
        own = _dense(changes[:, self.features])
        own = np.column_stack([np.zeros(len(own)), own])
        return np.sqrt(np.abs((own * np.linalg.solve(information, own.T).T).sum(axis=1)))


def _dense(X: np.ndarray) -> np.ndarray:
    return np.asarray(sparse.csr_array(X).toarray() if sparse.issparse(X) else X, np.float64)
