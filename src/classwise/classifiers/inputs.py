"""Checks of labels, weights and seeds, shared by every estimator.

The wording of some errors is scikit-learn's convention, which its own checks and users look for.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets


@dataclass(frozen=True)
class Labels:
    """An encoded target: `codes`, int32 (n_samples, n_outputs), index each output's `classes`."""

    codes: np.ndarray
    classes: list[np.ndarray]

    @property
    def y(self) -> np.ndarray:
        """The class indices of the first, and usually the only, output."""
        return np.ascontiguousarray(self.codes[:, 0])

    @property
    def n_classes(self) -> int:
        """The number of classes of the first output."""
        return len(self.classes[0])


def check_target(y: Any, n_samples: int, multi_output: bool = False) -> np.ndarray:
    """Return `y` as an array of `n_samples` rows with no missing value; 2-D only if allowed."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if hasattr(y, "iloc") and not y.isna().to_numpy().any():
        y = y.to_numpy()  # check_array would turn pandas' nullable integers and flags into floats.
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"):
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        if not multi_output:
            y = column_or_1d(y, warn=True)
    if len(y) != n_samples:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_samples}, {len(y)}]"
        )
    return y


def encode_labels(y: Any, n_samples: int, multi_output: bool = False, known: Any = None) -> Labels:
    """Return `y` as indices of its sorted classes, or of the `known` classes of one output."""
    y = check_target(y, n_samples, multi_output)
    if y.ndim == 2 and y.shape[1] == 1:
        y = column_or_1d(y, warn=True)
    columns = [_encode_column(column) for column in y.reshape(n_samples, -1).T]
    classes, codes = (list(part) for part in zip(*columns, strict=True))
    if known is not None:
        known = np.unique(known)
        if len(unknown := np.setdiff1d(classes[0], known)):
            raise ValueError(f"y has the labels {unknown}, which are not in the classes {known}.")
        classes, codes = [known], [np.searchsorted(known, classes[0])[codes[0]]]
    return Labels(np.stack(codes, axis=1, dtype=np.int32), classes)


def _encode_column(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if y.dtype.kind in "iu" and 0 <= y.min() <= y.max() < 1 << 16:  # Counting beats sorting.
        present = np.bincount(y.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present).astype(y.dtype), (present.cumsum(dtype=np.int32) - 1)[y]
    if y.dtype.kind == "O":  # Hashing beats sorting Python objects.
        values = y.tolist()
        distinct = set(values)
        if not all(isinstance(label, str) for label in distinct):
            raise ValueError(
                "Unknown label type: y holds objects that are not all strings. "
                "Give it as numbers or as strings, with no missing label."
            )
        index = {label: i for i, label in enumerate(sorted(distinct))}
        codes = np.fromiter(map(index.__getitem__, values), np.int32, len(values))
        return np.array(list(index), dtype=object), codes
    classes = np.unique(y)
    if y.dtype.kind not in "biuU":
        with warnings.catch_warnings(action="ignore"):  # It would warn that no label repeats.
            check_classification_targets(classes)
    return classes, np.searchsorted(classes, y)


def require_two_classes(labels: Labels) -> None:
    """Refuse a target with one class, for the families that cannot learn from it."""
    if labels.n_classes < 2:
        raise ValueError(
            "Training needs at least 2 classes, but y contains only one class: "
            f"{labels.classes[0][0]}."
        )


def check_sample_weight(sample_weight: Any, n_samples: int) -> np.ndarray | None:
    """Return the weights as a new float64 array, or None if there are none."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_samples, sample_weight)
    weight = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weight.shape != (n_samples,):
        raise ValueError(f"sample_weight has the shape {weight.shape}, not ({n_samples},).")
    if weight.min() < 0:
        raise ValueError("Negative values in data passed to `sample_weight`.")
    if not weight.any():
        raise ValueError("sample_weight is all zero: at least one weight must be non-zero.")
    return np.ascontiguousarray(weight)


def sample_weight_or_ones(sample_weight: Any, n_samples: int) -> np.ndarray:
    """Return the weights as a new float64 array, which is all ones if there are none."""
    weight = check_sample_weight(sample_weight, n_samples)
    return np.ones(n_samples) if weight is None else weight


def class_factors(
    class_weight: Any, classes: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None
) -> np.ndarray:
    """Return each class's weight. "balanced" gives every class the same total `weight`."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(y, weight, len(classes))
        mean_total = totals.sum() / len(classes)
        return np.divide(mean_total, totals, out=np.zeros(len(classes)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    labels = classes.tolist()
    unweighted = [label for label in labels if label not in class_weight]
    if unweighted and not set(class_weight) <= set(labels):  # Likely a mistyped label.
        raise ValueError(f"The classes, {unweighted}, are not in class_weight.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise ValueError(f"class_weight must hold finite numbers of at least 0: {class_weight!r}.")
    return factors


def row_weights(labels: Labels, sample_weight: Any, class_weight: Any = None) -> np.ndarray | None:
    """Return each row's sample weight times its class weights, or None if there are neither."""
    given = check_sample_weight(sample_weight, len(labels.codes))
    if class_weight is None:
        return given
    n_outputs = len(labels.classes)
    if not isinstance(class_weight, list):
        if n_outputs > 1 and isinstance(class_weight, Mapping):
            raise ValueError("For several outputs, class_weight must be a list of dicts.")
        class_weight = [class_weight] * n_outputs
    if len(class_weight) != n_outputs:
        raise ValueError(f"class_weight has {len(class_weight)} entries for {n_outputs} outputs.")
    weight = np.ones(len(labels.codes)) if given is None else given.copy()
    for rule, classes, y in zip(class_weight, labels.classes, labels.codes.T, strict=True):
        weight *= class_factors(rule, classes, y, given)[y]
    if not weight.any():
        raise ValueError("class_weight and sample_weight leave every row with a weight of zero.")
    return weight


def draw_seed(random_state: Any) -> int:
    """Return the seed for `runtime.random` that a scikit-learn `random_state` stands for."""
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
