"""What the grower may ask of a shard, and what the shard answers.

    GRADIENTS      once a round: the losses, and the sums that the quantisation scales come from
    START_TREE     sample and quantise the rows; their total, and the root's histogram
    PARTITION      split a leaf's rows between its children; the smaller child's histogram
    HISTOGRAM      the histogram of a leaf that gave up its own for lack of room
    LEAF_SUMS      the gradients and Hessians in each leaf
    UPDATE_SCORES  add the leaves' values to the scores

Answers are integers, or sums over fixed chunks of rows, so they add up to the same however the rows
are sharded. `parts/` sends the same requests in batches.
"""

from typing import NamedTuple

import numpy as np

from classwise.runtime.structs import Struct, new_struct

GRADIENTS, START_TREE, PARTITION, HISTOGRAM, LEAF_SUMS, UPDATE_SCORES = range(6)
ROOT, NO_NODE = 0, -1


class ShardRequest(NamedTuple):
    """All that a shard is told."""

    header: Struct
    quantization: Struct
    classes: np.ndarray  # the tree's scores; output group `j` sums `classes[j::n_output_groups]`
    goes_left: np.ndarray  # for PARTITION: 1 or 0 for each code
    leaf_values: np.ndarray  # for UPDATE_SCORES: (nodes, scores a tree)


class ShardAnswers(NamedTuple):
    """All that the shards tell, besides histograms."""

    # (chunks, 4): in training, in validation, in the last tree's bag; and the weight of that bag
    chunk_losses: np.ndarray
    chunk_sums: np.ndarray  # (chunks, scores, 3): of |gradient|, gradient², Hessian
    root_totals: np.ndarray  # (shards, outputs): sums of packed gradients
    leaf_sums: np.ndarray  # (shards, nodes, scores a tree, 2): of gradient, Hessian


def new_request(
    quantization: Struct,
    subsample: float,
    all_train: bool,
    shape: tuple[int, int],
    n_output_groups: int,
) -> ShardRequest:
    """Allocate the request. `shape` is that of `leaf_values`; `all_train` means none held out."""
    header = new_struct(
        kind=GRADIENTS,
        node=ROOT,  # whose rows to partition, between the two newest of `n_nodes`
        feature=0,
        n_nodes=0,
        histogram_node=NO_NODE,  # whose histogram to build afterwards
        first_class=0,  # the first score that the tree updates
        n_output_groups=n_output_groups,
        subsample=float(subsample),
        has_out_of_bag=subsample < 1 or not all_train,
        subsample_seed=0,
        rounding_seed=0,
    )
    goes_left, leaf_values = np.zeros(256, np.uint8), np.zeros(shape, np.float32)
    return ShardRequest(header, quantization, np.arange(shape[1]), goes_left, leaf_values)
