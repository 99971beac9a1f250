"""From labels and probabilities as users hold them to an `Outcome`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from classwise.errors import InputError
from classwise.messages import suggest
from classwise.metrics.outcome import Outcome

_READ_AS_TRUE = frozenset({"1", "1.0", "+1", "+", "true", "t", "yes", "y"})


def default_positive(classes: Sequence[Any], sizes: Sequence[float] | np.ndarray) -> int:
    """Return the index of the class that reads as 1, true or yes, or else of the rarer of two."""
    reads_as_true = [str(label).strip().casefold() in _READ_AS_TRUE for label in classes]
    return reads_as_true.index(True) if sum(reads_as_true) == 1 else int(sizes[1] <= sizes[0])


def read_outcome(
    y_true: Any,
    y_pred: Any = None,
    proba: Any = None,
    *,
    labels: Any = None,
    positive: Any = None,
    sample_weight: Any = None,
) -> tuple[Outcome, list[Any]]:
    """Return the outcome, and the names of its scored classes."""
    truth = _read_labels(y_true, "y_true")
    y_pred = _reorder_columns(y_pred, getattr(y_true, "columns", []))
    given = [truth] if y_pred is None else [truth, _read_labels(y_pred, "y_pred")]
    if given[-1].shape != truth.shape:
        raise InputError(
            f"y_true has {len(truth)} rows and {truth.shape[1]} column(s), but y_pred has "
            f"{len(given[-1])} and {given[-1].shape[1]}. They must match."
        )
    multilabel = truth.shape[1] > 1 and all(np.isin(part, (0, 1)).all() for part in given)
    if truth.shape[1] == 1:
        indices, names = _encode_labels([part[:, 0] for part in given], labels, positive)
        outcome = _outcome(indices[..., None], (len(names),))
    else:
        headers = list(labels if labels is not None else getattr(y_true, "columns", []))
        outcome, names = _read_outputs(given, headers or list(range(truth.shape[1])), multilabel)
    if labels is None:
        proba = _reorder_columns(proba, names)
    scores = None if proba is None else _read_scores(proba, len(truth))
    outcome = replace(outcome, weight=_read_weights(sample_weight, len(truth)))
    outcome = replace(outcome, positive=_find_positive(outcome, names, positive, scores))
    return replace(
        outcome, proba=None if scores is None else _complete_scores(scores, outcome)
    ), names


def require_probabilities(outcome: Outcome) -> None:
    """Refuse scores that are not probabilities, where a metric would give nonsense."""
    if outcome.proba is None:
        return
    if outcome.n_classes == (1,) and outcome.proba.min() < 1:
        raise InputError("The labels are all of one class. Name both classes in labels.")
    sums = np.add.reduceat(outcome.proba, outcome.offsets, axis=1)
    if outcome.proba.min() < -1e-9 or np.abs(sums - 1).max() > 0.02:
        raise InputError(
            "proba must hold probabilities, between 0 and 1 and with a sum of 1 over the classes. "
            "Other scores suit only roc_auc, average_precision, gini, ks and the curves."
        )


def _reorder_columns(frame: Any, names: Sequence[Any]) -> Any:
    """Return a frame whose columns are `names` in their order, and anything else as it is."""
    columns = {str(column): column for column in getattr(frame, "columns", [])}
    wanted = list(map(str, names))
    if columns and sorted(columns) == sorted(wanted):
        return frame[[columns[name] for name in wanted]]
    return frame


def _outcome(indices: np.ndarray, n_classes: tuple[int, ...], multilabel: bool = False) -> Outcome:
    predicted = indices[1] if len(indices) > 1 else None
    return Outcome(indices[0], None, predicted, n_classes, multilabel=multilabel)


def _read_outputs(
    given: list[np.ndarray], headers: list[Any], multilabel: bool
) -> tuple[Outcome, list[Any]]:
    if len(headers) != given[0].shape[1]:
        raise InputError(f"labels must name each of the {given[0].shape[1]} columns of y_true.")
    if multilabel:
        return _outcome(np.stack(given).astype(np.int32), (2,) * len(headers), True), headers
    columns = [_encode_labels([part[:, j] for part in given], None) for j in range(len(headers))]
    indices, classes = zip(*columns, strict=True)
    names = [f"{head}: {k}" for head, ks in zip(headers, classes, strict=True) for k in ks]
    return _outcome(np.stack(indices, axis=-1), tuple(map(len, classes))), names


def _read_labels(values: Any, name: str) -> np.ndarray:
    values = values.toarray() if hasattr(values, "toarray") else values
    # From a list, NumPy would turn a NaN among strings into the label "nan".
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"{name} must hold one label a row, or a matrix, and at least one row.")
    array = array.reshape(len(array), -1)
    if array.dtype.kind in "fOM":
        for label in set(map(_hashable, array.flat)) if array.dtype == object else np.unique(array):
            _check_label(label, name)
    return array


def _hashable(label: Any) -> Any:
    if isinstance(label, list | set | tuple | np.ndarray):
        raise InputError("Give multi-label data as a matrix of 0 and 1, with a column a label.")
    return label


def _check_label(label: Any, name: str) -> None:
    if not isinstance(label, str) and str(label) in ("None", "nan", "<NA>", "NaT"):
        raise InputError(f"{name} has a missing label. Leave those rows out.")


def _check_not_scores(actual: list[Any], predicted: list[Any]) -> None:
    """Refuse fractions as labels where the other side shows that they are not classes."""
    fractions = [
        [label for label in side if isinstance(label, float | np.floating) and label % 1]
        for side in (actual, predicted)
    ]
    remedy = "If it is a class, list the classes in labels."
    if fractions[1] and set(fractions[1]).isdisjoint(actual):
        raise InputError(
            f"y_pred holds {fractions[1][0]}, which looks like a probability or a score. "
            f"This needs predicted labels. {remedy}"
        )
    if fractions[0] and set(predicted).isdisjoint(actual):
        raise InputError(
            f"y_true holds {fractions[0][0]}, which looks like a probability or a score. "
            f"The true labels come first. {remedy}"
        )


def _encode_labels(
    columns: list[np.ndarray], labels: Any, positive: Any = None
) -> tuple[np.ndarray, list[Any]]:
    """Return int32 (len(columns), n) class indices, and the classes."""
    try:
        parts = [np.unique(column, return_inverse=True) for column in columns]
        if labels is None and len(parts) == 2:
            _check_not_scores(parts[0][0].tolist(), parts[1][0].tolist())
        seen = sorted(dict.fromkeys(label for found, _ in parts for label in found.tolist()))
        if labels is None and len(seen) == 1 and positive not in (None, *seen):
            seen = sorted([*seen, positive])
    except TypeError:
        raise InputError("The labels mix text and numbers. Give them all one type.") from None
    if labels is not None:
        classes = list(dict.fromkeys(np.asarray(labels, dtype=object).tolist()))
    elif seen in ([0], [1]):
        classes = [type(seen[0])(0), type(seen[0])(1)]
    else:
        classes = seen
    classes = [label.item() if isinstance(label, np.generic) else label for label in classes]
    index = {label: k for k, label in enumerate(classes)}
    if unknown := [label for label in seen if label not in index]:
        raise InputError(f"The label {unknown[0]!r} is not in labels. Add it there.")
    codes = [np.array([index[k] for k in unique.tolist()], np.int32)[i] for unique, i in parts]
    return np.stack(codes), classes


def _read_scores(proba: Any, n_rows: int) -> np.ndarray:
    if isinstance(proba, list) and proba and np.ndim(proba[0]) == 2:
        proba = np.hstack(proba)
    scores = _read_numbers(proba, "proba")
    if scores.ndim not in (1, 2) or len(scores) != n_rows:
        raise InputError(f"y_true has {n_rows} rows, but the scores have shape {scores.shape}.")
    return scores.reshape(n_rows, -1)


def _read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weight = _read_numbers(sample_weight, "sample_weight")
    if weight.shape != (n_rows,) or weight.min() < 0 or not weight.any():
        raise InputError(f"sample_weight must hold {n_rows} numbers, none negative and not all 0.")
    return weight


def _read_numbers(values: Any, name: str) -> np.ndarray:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} has a missing or infinite value. Leave those rows out.")
    return numbers


def _find_positive(
    outcome: Outcome, names: list[Any], positive: Any, scores: np.ndarray | None
) -> int | None:
    if outcome.n_classes != (2,):
        if positive is not None and names != [positive]:
            raise InputError(
                f"positive needs exactly two classes, and there are {len(names)}. Leave it out, "
                "or name both classes in labels."
            )
        return None
    if positive is None:
        # One column of scores is usually predict_proba(X)[:, 1], whichever class is rarer.
        if scores is not None and scores.shape[1] == 1:
            return 1
        return default_positive(names, np.bincount(outcome.y[:, 0], minlength=2))
    if positive not in names:
        hint = suggest(str(positive), map(str, names))
        raise InputError(f"The positive class {positive!r} is not one of {names}. {hint}")
    return names.index(positive)


def _complete_scores(scores: np.ndarray, outcome: Outcome) -> np.ndarray:
    """Return a column for every class, where only the positive ones may have been given."""
    n_rows, width = scores.shape
    if width == sum(outcome.n_classes):
        return scores
    if outcome.n_classes == (2,) * width:
        pairs = (scores, 1 - scores) if outcome.positive == 0 else (1 - scores, scores)
        return np.stack(pairs, axis=-1).reshape(n_rows, -1)
    raise InputError(
        f"The scores have {width} column(s), but there are {len(outcome.scored)} classes. Give one "
        "column a class, and if y_true lacks some classes, list them all in labels."
    )
