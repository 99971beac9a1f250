"""The rows of a fit, as bin codes and scores, and the requests that they answer.

A shard is a range of rows. It knows nothing of gains, of other shards or of threads: it reads a
request (see `protocol`), and writes a histogram or its part of the answers.

A shard lists its rows in `order`, where each leaf owns two ranges: its in-bag rows, which the tree
is fitted to, and its out-of-bag rows (held out, of zero weight, or not sampled), which only need
their scores updated. The ranges of a node that has been split are empty.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.trees.boosting import gradients, protocol
from classwise.classifiers.trees.boosting.codes import BinCodes, dense_column
from classwise.classifiers.trees.boosting.gradients import CHUNK, LEAF_PRECISION, ScoredRows
from classwise.classifiers.trees.boosting.histograms import PREFETCH_ROWS, build_histogram
from classwise.classifiers.trees.boosting.layout import RowCells
from classwise.classifiers.trees.boosting.protocol import NO_NODE, ROOT, ShardAnswers, ShardRequest
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import read, write
from classwise.runtime.tile import aligned_zeros

IN_BAG, OUT_OF_BAG = range(2)

_IDENTITY = np.array([0, 1], np.uint8)  # as `goes_left` for `in_bag`, it puts in-bag rows first


class Shards(NamedTuple):
    """The shards in this process. Shard `s` owns `bounds[s]:bounds[s + 1]` of each row array."""

    bounds: np.ndarray
    codes: BinCodes
    cells: RowCells
    rows: ScoredRows
    packed: np.ndarray  # (outputs, rows): packed gradients
    order: np.ndarray
    scratch: np.ndarray
    ranges: np.ndarray  # (shards, nodes, IN_BAG or OUT_OF_BAG, start or stop)
    answers: ShardAnswers


def new_shards(
    codes: BinCodes, cells: RowCells, rows: ScoredRows, request: ShardRequest, n_shards: int
) -> Shards:
    """Cut the rows into shards of whole chunks."""
    n_scores, n_rows = rows.scores.shape
    n_chunks, n_output_groups = -(-n_rows // CHUNK), request.header["n_output_groups"]
    bounds = np.round(np.linspace(0, n_rows / CHUNK, n_shards + 1)).astype(np.int64) * CHUNK
    bounds[-1] = n_rows
    order, scratch = np.zeros((2, n_rows + PREFETCH_ROWS), np.uint32)
    answers = ShardAnswers(
        chunk_losses=np.zeros((n_chunks, 4)),
        chunk_sums=np.zeros((n_chunks, n_scores, 3)),
        root_totals=np.zeros((n_shards, n_output_groups), np.int64),
        leaf_sums=np.zeros((n_shards, *request.leaf_values.shape, 2), np.int64),
    )
    packed = aligned_zeros((n_output_groups, n_rows), np.int64)
    ranges = np.zeros((n_shards, len(request.leaf_values), 2, 2), np.int64)
    return Shards(bounds, codes, cells, rows, packed, order, scratch, ranges, answers)


@subroutine
def answer(
    shards: Shards, request: ShardRequest, shard: int, histogram: np.ndarray, clear: bool
) -> None:
    """Carry out a request. Any histogram is added to `histogram`, emptied first if `clear`."""
    header, answers = request.header, shards.answers
    start, stop = shards.bounds[shard], shards.bounds[shard + 1]
    if header.kind == protocol.GRADIENTS:
        gradients.compute_gradients(shards.rows, start, stop, answers)
    elif header.kind == protocol.START_TREE:
        gradients.quantize(request, shards.rows, start, stop, shards.packed)
        _fill_root(shards, header.has_out_of_bag, shard)
    elif header.kind == protocol.PARTITION:
        column = shards.codes.dense[dense_column(shards.codes, header.feature, start, stop)]
        _split_rows(shards, request, shards.ranges[shard], column)
    elif header.kind == protocol.LEAF_SUMS:
        _sum_leaves(shards, request, shard)
    elif header.kind == protocol.UPDATE_SCORES:
        _update_scores(shards, request, shards.ranges[shard])
    if header.histogram_node != NO_NODE:
        own = shards.ranges[shard, header.histogram_node, IN_BAG]
        rows = shards.order[own[0] : own[1] + PREFETCH_ROWS]
        build_histogram(shards.cells, shards.packed, rows, histogram, clear)


@subroutine
def partition(
    shards: Shards, start: int, stop: int, column: np.ndarray, goes_left: np.ndarray
) -> int:
    """Stably move the rows of `order[start:stop]` that go left to the front; return their end."""
    order, scratch = shards.order, shards.scratch
    left = right = start
    for i in range(start, stop):
        # Writing each row to both sides and advancing only one needs no branch.
        row = read(order, i)
        is_left = read(goes_left, read(column, row))
        write(order, left, row)
        write(scratch, right, row)
        left += is_left
        right += 1 - is_left
    for i in range(right - start):
        write(order, left + i, read(scratch, start + i))
    return left


@inline
def _fill_root(shards: Shards, has_out_of_bag: bool, shard: int) -> None:
    """Give the root all the shard's rows but the padding, and sum their packed gradients."""
    order, packed, root = shards.order, shards.packed, shards.ranges[shard, ROOT]
    start, stop = shards.bounds[shard], min(shards.bounds[shard + 1], shards.codes.dense.shape[1])
    for output in range(len(packed)):
        total = 0
        for row in range(start, stop):
            total += read(packed, (output, row))
        shards.answers.root_totals[shard, output] = total
    for row in range(start, stop):
        write(order, row, row)
    in_bag = shards.rows.in_bag
    middle = partition(shards, start, stop, in_bag, _IDENTITY) if has_out_of_bag else stop
    root[IN_BAG, 0], root[IN_BAG, 1] = start, middle
    root[OUT_OF_BAG, 0], root[OUT_OF_BAG, 1] = middle, stop


@inline
def _split_rows(
    shards: Shards, request: ShardRequest, ranges: np.ndarray, column: np.ndarray
) -> None:
    parent, right = ranges[request.header.node], request.header.n_nodes - 1
    for bag in range(2):
        start, stop = parent[bag, 0], parent[bag, 1]
        middle = partition(shards, start, stop, column, request.goes_left)
        ranges[right - 1, bag, 0], ranges[right - 1, bag, 1] = start, middle
        ranges[right, bag, 0], ranges[right, bag, 1] = middle, stop
        parent[bag, 1] = start


@subroutine
def _sum_leaves(shards: Shards, request: ShardRequest, shard: int) -> None:
    per_gradient = np.float32(LEAF_PRECISION / request.quantization.gradient_scale)
    per_hessian = np.float32(LEAF_PRECISION / request.quantization.leaf_hessian_scale)
    start, stop = shards.bounds[shard], shards.bounds[shard + 1]
    order, ranges, sums = shards.order, shards.ranges[shard], shards.answers.leaf_sums[shard]
    derivatives = shards.rows.derivatives
    for k in range(sums.shape[1]):
        gradients.store_derivatives(shards.rows, request.header.first_class + k, start, stop)
        for node in range(request.header.n_nodes):
            gradient = hessian = np.int64(0)
            for i in range(read(ranges, (node, IN_BAG, 0)), read(ranges, (node, IN_BAG, 1))):
                row = read(order, i)
                gradient += np.int64(read(derivatives, (0, row)) * per_gradient)
                hessian += np.int64(read(derivatives, (1, row)) * per_hessian)
            write(sums, (node, k, 0), gradient)
            write(sums, (node, k, 1), hessian)


@subroutine
def _update_scores(shards: Shards, request: ShardRequest, ranges: np.ndarray) -> None:
    order, values = shards.order, request.leaf_values
    for k in range(values.shape[1]):
        scores = shards.rows.scores[request.header.first_class + k]
        for node in range(request.header.n_nodes):
            value = read(values, (node, k))
            for bag in range(2):
                for i in range(read(ranges, (node, bag, 0)), read(ranges, (node, bag, 1))):
                    row = read(order, i)
                    write(scores, row, read(scores, row) + value)
