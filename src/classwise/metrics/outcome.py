"""What every metric is computed from: true labels, probabilities and predicted labels."""

from dataclasses import dataclass, replace

import numpy as np

from classwise.runtime.outputs import first_columns

_PER_ROW_FIELDS = "y", "proba", "predicted", "weight", "folds"


@dataclass(frozen=True, eq=False)
class Outcome:
    """A model's predictions for some rows, with the true labels.

    A problem is a list of outputs: one for an ordinary target, one a label for multi-label data
    (absent, present), and one a column for several categorical targets.

    Attributes
    ----------
    y, predicted : int32 (n, n_outputs)
        Class indices. `predicted` may be None if no metric that is asked for needs decisions.
    proba : float64 (n, sum(n_classes))
        The outputs side by side. May be None if only decisions are scored.
    positive : int or None
        The positive class of a single two-class output.
    costs : float64 (n_classes, n_classes) or None
        The cost of each decision, indexed [actual, predicted].
    sample : (int64 (n,), int) or None
        If these rows stand for more: their positions among all, and how many there are.
    folds : int64 (n,) or None
        If several models made the predictions: each row's fold.
        ROC AUC then pairs only rows of one fold.
    """

    y: np.ndarray
    proba: np.ndarray | None
    predicted: np.ndarray | None
    n_classes: tuple[int, ...]
    weight: np.ndarray | None = None
    positive: int | None = None
    multilabel: bool = False
    costs: np.ndarray | None = None
    sample: tuple[np.ndarray, int] | None = None
    folds: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        """How many rows were scored."""
        return len(self.y) if self.sample is None else self.sample[1]

    @property
    def offsets(self) -> np.ndarray:
        """Each output's first column in `proba`."""
        return first_columns(self.n_classes)

    @property
    def scored(self) -> np.ndarray:
        """The columns of `proba` that averages run over; a label's absence is not a class."""
        return self.offsets + 1 if self.multilabel else np.arange(sum(self.n_classes))

    @property
    def row_weights(self) -> np.ndarray:
        """The weights as float64, ones if there are none."""
        return np.ones(len(self.y)) if self.weight is None else np.asarray(self.weight, np.float64)

    def one_hot(self) -> np.ndarray:
        """Return bool (n, sum(n_classes)): whether each class is the row's true one."""
        is_true = np.zeros((len(self.y), sum(self.n_classes)), bool)
        np.put_along_axis(is_true, self.y + self.offsets, True, axis=1)
        return is_true

    def take(self, rows: np.ndarray) -> "Outcome":
        """Return the outcome of some rows, given by index or by mask."""
        parts = {name: getattr(self, name) for name in _PER_ROW_FIELDS}
        taken = {name: part[rows] for name, part in parts.items() if part is not None}
        return replace(self, **taken, sample=None)
