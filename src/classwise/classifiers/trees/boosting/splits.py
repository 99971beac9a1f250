"""The best split of each feature, from histograms.

With G and H the sums of gradients and Hessians, a split gains (Chen and Guestrin, 2016)

    G_left² / (H_left + l2) + G_right² / (H_right + l2) - G² / (H + l2).

A running sum over a feature group's bins gives the left side of every threshold for sixteen
features at once. Gains are added up in a buffer over the output groups, and in a symmetric tree
over the leaves of a level; a split that breaks a limit adds nothing. Where values are missing,
their bin 0 is tried on both sides.

Categories are first sorted by their Newton step (Fisher, 1958) and then split like numbers. Those
too rare to rank are pooled in bin 0.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from classwise.classifiers.trees.boosting.gradients import hash32, row_count
from classwise.classifiers.trees.boosting.histograms import HistogramPool, complete_group
from classwise.classifiers.trees.boosting.layout import (
    MAX_HISTOGRAM_BINS,
    VECTOR_LANES,
    HistogramLayout,
)
from classwise.classifiers.trees.boosting.protocol import NO_NODE
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import read, write
from classwise.runtime.structs import Struct, new_struct
from classwise.runtime.tile import aligned_zeros
from classwise.runtime.vector import (
    Vec,
    bits,
    convert,
    iota,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)

_ZERO = np.float32(0)
_MIN_CATEGORY_ROWS = 10
_CATEGORY_SMOOTHING = 10.0
_ROUNDING = 1 + 1e-6  # A gain must exceed the rounding error of the scores that it compares.


class Splitter(NamedTuple):
    """Each thread's scratch space for finding splits, and each lane's best in two searches."""

    params: Struct
    quantization: Struct
    layout: HistogramLayout
    pool: HistogramPool
    job: Struct
    gains: np.ndarray  # (threads, missing right or left, bins, VECTOR_LANES)
    sorted_bins: np.ndarray  # (threads, outputs, cells): a group of categorical features
    keys: np.ndarray  # (threads, bins)
    ranks: np.ndarray  # (threads, bins)
    best_gains: np.ndarray  # (2, lanes)
    best_splits: np.ndarray  # (2, lanes): twice the last bin that goes left, plus 1 if bin 0 does


def new_splitter(
    params: Struct, quantization: Struct, layout: HistogramLayout, pool: HistogramPool
) -> Splitter:
    """Allocate the arrays for finding splits."""
    n_threads, n_output_groups = len(pool.has_partial), pool.totals.shape[1]
    job = new_struct(
        built=NO_NODE,  # the node whose histogram the shards have just built
        sibling=NO_NODE,  # the node that holds their parent's histogram, to subtract it from
        n_searches=0,  # 2 for a split's children, 1 for a root or a symmetric level
        n_nodes=0,  # of the tree, whose newest are searched
        threshold_seed=0,
    )
    return Splitter(
        params,
        quantization,
        layout,
        pool,
        job,
        gains=aligned_zeros((n_threads, 2, MAX_HISTOGRAM_BINS, VECTOR_LANES), np.float32),
        sorted_bins=aligned_zeros(
            (n_threads, n_output_groups, MAX_HISTOGRAM_BINS * VECTOR_LANES), np.int64
        ),
        keys=np.zeros((n_threads, MAX_HISTOGRAM_BINS), np.float32),
        ranks=np.zeros((n_threads, MAX_HISTOGRAM_BINS), np.int32),
        best_gains=aligned_zeros((2, len(layout.lanes)), np.float32),
        best_splits=aligned_zeros((2, len(layout.lanes)), np.int32),
    )


class GainParams(NamedTuple):
    """What a gain depends on, read once so that it stays in registers through a scan."""

    gradient_shift: int
    hessian_shift: int
    hessian_mask: int
    count_mask: int
    n_rows: int
    min_rows: int
    min_hessian: int
    gradient_scale: float
    hessian_scale: float
    l2: float
    constrained: bool
    lower: float
    upper: float


@inline
def gain_params(params: Struct, quantization: Struct, node: Struct) -> GainParams:
    """Gather what the gains of this node's splits depend on."""
    return GainParams(
        quantization.gradient_shift,
        quantization.hessian_shift,
        quantization.hessian_mask,
        quantization.count_mask,
        node.count,
        params.min_rows,
        quantization.min_hessian,
        quantization.gradient_scale,
        quantization.hessian_scale,
        params.l2,
        params.constrained,
        node.lower,
        node.upper,
    )


@inline
def _unpack(params: GainParams, sums: Vec) -> tuple[Vec, Vec]:
    """Return the quantised gradients and Hessians."""
    # AVX2 has no signed shift of 64 bits, so the gradient's sign is extended in 32.
    words, shift = convert(sums, np.uint64), min(params.gradient_shift, 32)
    gradient = convert(words >> shift, np.int32) >> (params.gradient_shift - shift)
    return gradient, convert(words >> params.hessian_shift, np.int32) & params.hessian_mask


@inline
def _row_counts(params: GainParams, counts: np.ndarray, bin_index: int) -> Vec:
    sums = load(counts, bin_index * VECTOR_LANES, VECTOR_LANES)
    return convert(sums, np.int32) & params.count_mask


@inline
def _newton_step(params: GainParams, gradient: Vec, hessian: Vec) -> tuple[Vec, Vec]:
    """Return the best value that constraints allow, and twice the loss that it saves."""
    negative_gradient = convert(gradient, np.float32) * -params.gradient_scale
    penalized_hessian = convert(hessian, np.float32) * params.hessian_scale + params.l2
    value = negative_gradient / penalized_hessian
    if params.constrained:
        value = minimum(maximum(value, params.lower), params.upper)
        return value, value * (2 * negative_gradient - penalized_hessian * value)
    return value, value * negative_gradient


@inline
def split_gain(
    params: GainParams, total: int, left: Vec, left_rows: Vec, monotone: Vec
) -> tuple[Vec, Vec]:
    """Return the gain of sending `left` of a node's `total` left, and the sides' mean value."""
    all_gradient, all_hessian = _unpack(params, splat(total, VECTOR_LANES))
    gradient, hessian = _unpack(params, left)
    unsplit_score = _newton_step(params, all_gradient, all_hessian)[1] * _ROUNDING
    left_value, left_score = _newton_step(params, gradient, hessian)
    right_value, right_score = _newton_step(params, all_gradient - gradient, all_hessian - hessian)
    gain = left_score + right_score - unsplit_score
    if params.constrained:
        gain = where((right_value - left_value) * monotone >= 0, gain, 0)
    # One comparison serves both limits: AVX2 is slow to combine masks wider than a register.
    spare_rows = minimum(left_rows, params.n_rows - left_rows) - params.min_rows
    spare_hessian = minimum(hessian, all_hessian - hessian) - params.min_hessian
    gain = maximum(where(minimum(spare_rows, spare_hessian) >= 0, gain, 0), 0)
    return gain, (left_value + right_value) * 0.5


@subroutine
def rank_categories(
    quantization: Struct, histogram: np.ndarray, column: Struct, keys: np.ndarray, ranks: np.ndarray
) -> None:
    """Give each bin of a categorical feature its rank from 1 on, or 0 if it is too rare."""
    n_bins = column.n_codes + 1
    for bin_index in range(n_bins):
        cell = column.cell + bin_index * VECTOR_LANES
        sums = read(histogram, (quantization.first_output, cell))
        gradient = (sums >> quantization.gradient_shift) * quantization.gradient_scale
        quantized = (sums >> quantization.hessian_shift) & quantization.hessian_mask
        hessian = quantized * quantization.hessian_scale
        is_common = row_count(quantization, read(histogram, (0, cell))) >= _MIN_CATEGORY_ROWS
        write(keys, bin_index, gradient / (hessian + _CATEGORY_SMOOTHING) if is_common else np.inf)
    for bin_index in range(n_bins):
        key, rank = read(keys, bin_index), 0
        if key < np.inf:
            for other in range(n_bins):
                other_key = read(keys, other)
                rank += (other_key < key) | ((other_key == key) & (other <= bin_index))
        write(ranks, bin_index, rank)


@inline
def _sort_categories(splitter: Splitter, group: int, histogram: np.ndarray, thread_id: int) -> None:
    """Copy a categorical group to `sorted_bins`, in the order of the first output's ranks."""
    out, keys = splitter.sorted_bins[thread_id], splitter.keys[thread_id]
    ranks = splitter.ranks[thread_id]
    for output in range(len(out)):
        for bin_index in range(splitter.layout.groups[group].n_bins):
            store(out, (output, bin_index * VECTOR_LANES), splat(0, VECTOR_LANES))
    for j in range(VECTOR_LANES):
        column = splitter.layout.lanes[group * VECTOR_LANES + j]
        if column.n_codes > 0:
            rank_categories(splitter.quantization, histogram, column, keys, ranks)
            for output in range(len(out)):
                for bin_index in range(column.n_codes + 1):
                    target = (output, read(ranks, bin_index) * VECTOR_LANES + j)
                    packed = read(histogram, (output, column.cell + bin_index * VECTOR_LANES))
                    write(out, target, read(out, target) + packed)


@inline
def _add_gains(
    params: GainParams,
    group: Struct,
    sums: np.ndarray,
    counts: np.ndarray,
    total: int,
    signs: Vec,
    gains: np.ndarray,
) -> int:
    """Add the gain of each threshold to `gains`, and return the end of the bins scanned.

    The scan ends once no lane leaves enough rows on the right, which is soon for sparse features.
    """
    max_left_rows = params.n_rows - params.min_rows
    end = 0
    for missing_left in range(group.n_missing_sides):
        left = load(sums, 0, VECTOR_LANES) * missing_left
        left_rows = _row_counts(params, counts, 0) * missing_left
        for bin_index in range(1, group.n_bins):
            left += load(sums, bin_index * VECTOR_LANES, VECTOR_LANES)
            left_rows += _row_counts(params, counts, bin_index)
            if not bits(left_rows <= max_left_rows):
                break
            end = max(end, bin_index + 1)
            gain = split_gain(params, total, left, left_rows, signs)[0]
            position = (missing_left, bin_index, 0)
            store(gains, position, load(gains, position, VECTOR_LANES) + gain)
    return end


@inline
def _take_best(
    group: Struct, is_random: bool, seed: int, end: int, gains: np.ndarray
) -> tuple[Vec, Vec]:
    """Return each lane's best gain and split, or those of a random useful split; zero `gains`."""
    best_gain = best_score = zero = splat(_ZERO, VECTOR_LANES)
    best_split = splat(np.int32(0), VECTOR_LANES)
    for missing_left in range(group.n_missing_sides):
        previous_gain = zero
        counters = iota(np.uint32, VECTOR_LANES) + (
            seed + missing_left * (group.n_bins - 1) * VECTOR_LANES
        )
        for bin_index in range(1, end):
            gain = score = load(gains, (missing_left, bin_index, 0), VECTOR_LANES)
            store(gains, (missing_left, bin_index, 0), zero)
            if is_random:
                # An empty bin repeats the split before it, and must not make that one likelier.
                counters += VECTOR_LANES
                draw = convert(convert(hash32(counters) >> 8, np.int32), np.float32) + 1
                score = where((gain > 0) & (gain != previous_gain), draw, 0)
                previous_gain = gain
            is_better = score > best_score
            best_score, best_gain = maximum(score, best_score), where(is_better, gain, best_gain)
            best_split = where(is_better, 2 * bin_index + missing_left, best_split)
    return best_gain, best_split


@inline
def searched_nodes(params: Struct, job: Struct, search: int) -> tuple[int, int]:
    """Return the range of nodes whose open leaves will share the split that a search finds."""
    node = job.n_nodes - job.n_searches + search
    return 0 if params.symmetric else node, node + 1


@subroutine
def search_groups(splitter: Splitter, nodes: np.ndarray, task: int, thread_id: int) -> None:
    """Find the best split of each feature in this task's groups, for the newest leaves.

    A group of the new histograms is completed just before its search, so that it is in cache.
    """
    params, layout, pool, job = splitter.params, splitter.layout, splitter.pool, splitter.job
    gains, n_tasks = splitter.gains[thread_id], len(splitter.gains)
    parent_slot = -1 if job.sibling == NO_NODE else nodes[job.sibling].slot
    for g in range(task, len(layout.groups), n_tasks):
        if job.built != NO_NODE:
            complete_group(layout, pool, g, job.built, nodes[job.built].slot, parent_slot)
        group, signs = layout.groups[g], load(layout.monotone, g * VECTOR_LANES, VECTOR_LANES)
        for search in range(job.n_searches):
            first, stop = searched_nodes(params, job, search)
            end = int64(0)
            for index in range(first, stop):
                node = nodes[index]
                if node.slot < 0 or node.count < 2 * params.min_rows:
                    continue
                histogram, cell = pool.slots[node.slot], group.cell
                if group.categorical:
                    _sort_categories(splitter, g, histogram, thread_id)
                    histogram, cell = splitter.sorted_bins[thread_id], 0
                counts = histogram[0][cell:]
                for output in range(splitter.quantization.first_output, len(histogram)):
                    node_params = gain_params(params, splitter.quantization, node)
                    sums, total = histogram[output][cell:], pool.totals[index, output]
                    end = max(
                        end, _add_gains(node_params, group, sums, counts, total, signs, gains)
                    )
            seed = job.threshold_seed + 0x632BE5AB * stop + 2 * group.cell
            gain, split = _take_best(group, params.random_thresholds, seed, end, gains)
            store(splitter.best_gains, (search, g * VECTOR_LANES), gain)
            store(splitter.best_splits, (search, g * VECTOR_LANES), split)
