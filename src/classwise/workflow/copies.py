"""The rows of `--test`, and the training rows that were copied into them."""

from dataclasses import replace

import numpy as np
import polars as pl

from classwise.columns.schema import Schema
from classwise.dataset.dataset import Dataset
from classwise.dataset.source_rows import row_hashes
from classwise.dataset.target import Target
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.io.table import read_table
from classwise.messages import count_of
from classwise.workflow.options import TrainOptions


def read_test_rows(options: TrainOptions, dataset: Dataset, target: Target) -> RawTable:
    """Return the rows of `--test`. They are read early, so as to fail early."""
    raw = read_table(options.test, options.reading, (*dataset.schema.names, *target.columns))
    if not target.encode(raw)[1].any():
        raise InputError(f"{raw.name} has no row with a label in {target.columns[0]!r}.")
    return raw


def drop_copies(dataset: Dataset, target: Target, test: RawTable) -> Dataset:
    """Leave out the rows that the test rows repeat, and say so. If most are repeated, refuse."""
    leaked = _find_leaked_rows(dataset.frame, dataset.schema.apply(test).frame)
    if not leaked.any():
        return dataset
    rows = count_of(int(leaked.sum()), "training row")
    n_classes_left = min(len(np.unique(y[~leaked])) for y in dataset.y.T)
    if leaked.mean() > 0.5 or (n_classes_left < 2 and not target.multilabel):
        raise InputError(
            f"--test repeats {rows} of the {len(leaked):,} in {dataset.name}. Give it rows that "
            "are not in the training data, or leave it out: the estimate does not need it."
        )
    notes = (*dataset.notes, f"Left out {rows} with a copy among the rows of --test.")
    return replace(dataset.filter(~leaked), notes=notes)


def hashes_of_unseen(test: RawTable, schema: Schema, sample: pl.DataFrame) -> np.ndarray:
    """Return the `row_hashes` of the test rows that a sample does not hold.

    A sample is too thin to show that a few test rows were copied from its source. So any row
    outside it that equals one of these counts as a copy. Those that it holds are common cases.
    """
    return np.setdiff1d(row_hashes(schema.apply(test).frame), row_hashes(sample))


def _find_leaked_rows(train: pl.DataFrame, test: pl.DataFrame) -> np.ndarray:
    """Mark the training rows that the test rows repeat, if they repeat more than new rows would.

    A new row has a copy in training about as often as a training row has one among the others.
    """
    hashes = pl.concat([train, test], how="vertical_relaxed").hash_rows().to_numpy()
    train_hashes, test_hashes = np.split(hashes, [train.height])
    counts = np.unique(train_hashes, return_counts=True)[1]
    copy_rate = counts[counts > 1].sum() / train.height
    # Copies come in pairs, which doubles the variance of their share in training.
    standard_error = np.sqrt(copy_rate * (1 - copy_rate) * (1 / test.height + 2 / train.height))
    is_leak = np.isin(test_hashes, train_hashes).mean() > copy_rate + 3 * standard_error
    return np.isin(train_hashes, test_hashes) & is_leak
