"""From Dask collections to the parts of a fit: their classes, their categories, and a sample."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from classwise.classifiers.inputs import Labels, draw_seed, encode_labels, require_two_classes
from classwise.classifiers.trees.boosting.categories import (
    Categories,
    categorical_mask,
    encode_categories,
    find_categories,
    merge_categories,
)
from classwise.classifiers.trees.boosting.hist import HistGradientBoostingClassifier
from classwise.classifiers.trees.boosting.parts import Part
from classwise.classifiers.trees.boosting.parts.cluster import WorkerStores
from classwise.classifiers.trees.boosting.parts.fit import boost_parts, check_row_count
from classwise.dask.rows import HeldRows, Tasks, take
from classwise.runtime.actors import current_client
from classwise.runtime.cluster import connect

_SAMPLE_ROWS, _MIN_SAMPLE_ROWS, _SAMPLE_CELLS = 200_000, 10_000, 1 << 25


def fit(estimator: HistGradientBoostingClassifier, train: Any, validation: Any) -> None:
    """Fit on X, y and weights. `validation` is three more like them, or None."""
    with current_client() as client, connect(client), ExitStack() as cleanup:
        tasks, X = Tasks(client, cleanup), train[0]
        rows = HeldRows(tasks, *train)
        check_row_count(rows.n_rows)
        categorical = categorical_mask(estimator.categorical_features, X, X.shape[1])
        found = tasks.run([(p.load, *p.futures) for p in rows.parts(partial(_survey, categorical))])
        estimator.classes_ = np.unique(np.concatenate([classes for classes, _ in found]))
        require_two_classes(Labels(np.empty((0, 1)), [estimator.classes_]))
        estimator.categories_ = merge_categories([categories for _, categories in found])
        sample = _draw_sample(tasks, rows, X.shape[1], estimator.categories_)
        sample = estimator._check_X(sample, reset=True, finite=True)

        estimator._seed = draw_seed(estimator.random_state)
        estimator._choose_early_stopping(rows.n_rows, validation is not None)
        holds_out = estimator.do_early_stopping_ and validation is None
        size = (estimator.validation_fraction or 0) if holds_out else 0
        fraction = size if size < 1 else size / rows.n_rows
        if size and not (fraction < 1 and _holds_any_out(estimator._seed, fraction, rows.n_rows)):
            raise ValueError(
                f"validation_fraction={size} cannot split {rows.n_rows} rows for training and "
                "validation; change it, or set early_stopping=False."
            )
        to_part = partial(_to_part, _input_checker(estimator))
        parts = rows.parts(partial(to_part, fraction))
        if validation is not None:
            parts += HeldRows(tasks, *validation).parts(partial(to_part, 1.0))
        stores = partial(WorkerStores, client, parts, estimator.n_jobs)
        boost_parts(estimator, sample, categorical, stores)


def _survey(categorical: np.ndarray, _: int, X: Any, y: Any, __: Any) -> tuple[Any, Categories]:
    return encode_labels(y, X.shape[0]).classes[0], find_categories(categorical, X)


def _draw_sample(tasks: Tasks, rows: HeldRows, n_features: int, categories: Categories) -> Any:
    """Gather the same rows whatever the blocks, and whatever `random_state`."""
    size = min(
        max(_SAMPLE_CELLS // max(n_features, 1), _MIN_SAMPLE_ROWS), _SAMPLE_ROWS, rows.n_rows
    )
    chosen = np.sort(np.random.default_rng(0).choice(rows.n_rows, size, replace=False))
    by_block = np.split(chosen, chosen.searchsorted(rows.starts[1:-1]))
    calls = [
        (partial(_encoded_rows, categories, own - start), block)
        for own, start, block in zip(by_block, rows.starts, rows.blocks, strict=False)
        if len(own)
    ]
    pieces = tasks.run(calls)
    if hasattr(pieces[0], "iloc"):
        import pandas

        return pandas.concat(pieces)
    return sparse.vstack(pieces) if sparse.issparse(pieces[0]) else np.concatenate(pieces)


def _encoded_rows(categories: Categories, positions: np.ndarray, X: Any) -> Any:
    return encode_categories(categories, take(X, positions))


def _input_checker(estimator: HistGradientBoostingClassifier) -> HistGradientBoostingClassifier:
    """Return an estimator that knows only the columns, the classes and the seed, to be sent out."""
    checker = HistGradientBoostingClassifier()
    names = {"n_features_in_", "feature_names_in_", "categories_", "classes_", "_seed"}
    for name in names & vars(estimator).keys():
        setattr(checker, name, getattr(estimator, name))
    return checker


def _held_out(seed: int, fraction: float, first_row: int, n_rows: int) -> np.ndarray:
    """Draw for each row the number at its position in one stream."""
    if fraction in (0, 1):
        return np.full(n_rows, bool(fraction))
    return np.random.Generator(np.random.PCG64(seed).advance(first_row)).random(n_rows) < fraction


def _holds_any_out(seed: int, fraction: float, n_rows: int) -> bool:
    starts = range(0, n_rows, _SAMPLE_ROWS)
    return any(_held_out(seed, fraction, at, min(_SAMPLE_ROWS, n_rows - at)).any() for at in starts)


def _to_part(
    checker: HistGradientBoostingClassifier,
    fraction: float,
    start: int,
    X: Any,
    y: Any,
    weight: Any,
) -> Part:
    X = checker._check_X(encode_categories(checker.categories_, X), reset=False, finite=False)
    y = encode_labels(y, X.shape[0], known=checker.classes_).y
    weight = None if weight is None else np.asarray(weight, np.float64)
    return Part(X, y, weight, _held_out(checker._seed, fraction, start, len(y)))
