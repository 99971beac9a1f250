"""The sparse text format of LIBSVM and SVMlight, parsed by scikit-learn.

A column is named by its index as written, so files that count from 0 and from 1 need no guess, and
a file of new rows agrees with training whichever indices it happens to use.
"""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.io.decoding import text_blocks
from classwise.io.limits import check_sparse_cells, check_width
from classwise.io.raw import RawTable
from classwise.messages import first_line

LIBSVM_START = re.compile(
    rb"(?:\s++|#[^\r\n]*+|[-+\d.,eE]++[ \t]*+[\r\n])*+"  # Comments, and rows of only zeros.
    rb"[-+\d.,eE]++(?:[ \t]++(?:qid|\d++):(?!0\d)[-+\d.eE]++)++[ \t]*+(?:[#\r\n]|\Z)"
)
_FEATURE = re.compile(r"feature_(\d{1,10})")
_BATCH_CELLS = 4_000_000
_PARSE_ERRORS = (ValueError, OverflowError)


def read_libsvm(
    paths: Sequence[Path], name: str, encoding: str | None, expected: Sequence[str]
) -> Iterator[RawTable]:
    """Yield `label`, any `qid`, and `feature_N` for each index that occurs or is `expected`."""
    indices = np.array([int(m[1]) for m in map(_FEATURE.fullmatch, expected) if m], np.int64)
    blocks, n_rows, n_bytes = [], 0, 0
    for path in paths:
        for matrix, leading, size in _parse_blocks(path, encoding):
            blocks.append((matrix, leading))
            indices = np.union1d(indices, matrix.indices)
            n_rows, n_bytes = n_rows + matrix.shape[0], n_bytes + size
            check_width(len(indices), name)
            check_sparse_cells(n_rows, len(indices), n_bytes, name)
    if not n_rows:
        raise InputError(f"{name} is empty. It needs a label and index:value pairs on each line.")
    labels = pl.concat([leading for _, leading in blocks], how="diagonal_relaxed")
    names, done = [f"feature_{index}" for index in indices], 0
    step = 1 + _BATCH_CELLS // max(1, len(names))
    for matrix, _ in blocks:
        for start in range(0, matrix.shape[0], step):
            cells = matrix[start : start + step].tocoo()
            dense = np.zeros((len(names), cells.shape[0]))
            dense[np.searchsorted(indices, cells.col), cells.row] = cells.data
            columns = [*labels.slice(done, cells.shape[0]), *map(pl.Series, names, dense)]
            lines = np.arange(cells.shape[0]) + done + 1
            yield RawTable(pl.DataFrame(columns), name, lines=lines, typed=False, target="label")
            done += cells.shape[0]


def _parse_blocks(path: Path, encoding: str | None) -> Iterator[tuple[Any, pl.DataFrame, int]]:
    """Yield each block's sparse matrix, its labels and query IDs, and its size in bytes."""
    line = 1
    for block, _ in text_blocks(path, encoding, []):
        lines = block.splitlines()
        try:
            matrix, labels, queries = _parse(lines)
        except _PARSE_ERRORS as error:
            raise InputError(
                f"{path.name}, line {line + _first_fault(lines)}: this is not libsvm data "
                f"({first_line(error)}). Write a numeric label, then index:value pairs in order."
            ) from None
        texts = [",".join(repr(one).removesuffix(".0") for one in row) or None for row in labels]
        leading = pl.DataFrame({"label": texts}, {"label": pl.String})
        if len(queries) == len(labels) > 0:
            leading = leading.with_columns(qid=queries)
        yield matrix, leading, len(block)
        line += len(lines)


def _parse(lines: list[bytes]) -> Any:
    from sklearn.datasets import load_svmlight_file

    file = io.BytesIO(b"\n".join(lines))
    return load_svmlight_file(file, multilabel=True, zero_based=True, query_id=True)


def _first_fault(lines: list[bytes]) -> int:
    """Find the line that cannot be parsed by bisection, since the parser does not name it."""
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _parse(lines[low:middle])
            low = middle
        except _PARSE_ERRORS:
            high = middle
    return low
