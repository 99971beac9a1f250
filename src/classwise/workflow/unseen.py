"""The rows of `--test`: reading them early, and keeping their copies out of training."""

from dataclasses import replace

import numpy as np
import polars as pl

from classwise.dataset.dataset import Dataset
from classwise.dataset.target import Target
from classwise.errors import InputError
from classwise.io.table import RawTable, read_table
from classwise.messages import count_of
from classwise.workflow.request import Request


def set_aside(request: Request, dataset: Dataset, target: Target) -> tuple[RawTable, Dataset]:
    """Return the test rows, and the training rows without them. A mistake in either shows now."""
    raw = read_table(request.test, request.reading, (*dataset.schema.names, *target.columns))
    if not target.encode(raw)[1].any():
        raise InputError(f"{raw.name} has no row with a label in {target.columns[0]!r}.")
    typed = dataset.schema.apply(raw)
    if not (leaked := _leaked(dataset.frame, typed.frame)).any():
        return raw, dataset
    rows = count_of(int(leaked.sum()), "training row")
    left = min(len(np.unique(y[~leaked])) for y in dataset.y.T)
    if leaked.mean() > 0.5 or (left < 2 and not target.multilabel):
        raise InputError(
            f"--test repeats {rows} of the {len(leaked):,} in {dataset.name}. Give it rows that "
            "are not in the training data, or leave it out: the estimate does not need it."
        )
    notes = (*dataset.notes, f"Left out {rows} with a copy among the rows of --test.")
    return raw, replace(dataset.filter(~leaked), notes=notes)


def _leaked(train: pl.DataFrame, test: pl.DataFrame) -> np.ndarray:
    """Mark the training rows that the test rows repeat, if they repeat more than new rows would.

    A new row has a copy in training about as often as a training row has one among the others.
    """
    hashes = pl.concat([train, test], how="vertical_relaxed").hash_rows().to_numpy()
    trained, tested = np.split(hashes, [train.height])
    counts = np.unique(trained, return_counts=True)[1]
    usual = counts[counts > 1].sum() / train.height
    # Copies come in pairs, which doubles the variance of their share in training.
    noise = np.sqrt(usual * (1 - usual) * (1 / test.height + 2 / train.height))
    is_leak = np.isin(tested, trained).mean() > usual + 3 * noise
    return np.isin(trained, tested) & is_leak
