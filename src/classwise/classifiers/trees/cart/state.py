"""What the growing kernels read and write.

A **sample** is a row with one of its labels, stored as `label << 32 | row`. A row has a sample for
each output, and the classes of all outputs are numbered together. Summed over samples, Gini and
entropy rank splits as their mean over the outputs does, so several outputs need no other code.
A node owns `samples[start:stop]`, which stay in order of label. Its **cover** is their weight.

A **packed weight** is `weight << count_bits | count`, with the weight in fixed point: one addition
sums both, and exactly, in any order. Integer weights are used as they are; others are rescaled in
each node, so that tiny ones keep their precision.

An **entry** is what a split search reads: a feature's bin code, a label numbered among the classes
present in the node, and a packed weight. It stands for one sample, or for several that agree.
"""

from typing import NamedTuple

import numpy as np

UNDECIDED = -1
"""The `missing_left` of a split that has seen no missing value."""


def _fields(**names_by_type: str) -> np.dtype:
    pairs = [(name, kind) for kind, names in names_by_type.items() for name in names.split()]
    return np.dtype(pairs, align=True)


PARAMS = _fields(
    i8="n_outputs n_classes max_depth min_split min_leaf max_features max_leaves n_draws",
    i4="min_subtree",
    f8="min_weight_fraction min_decrease ccp_alpha",
    bool="entropy random_splits balance integer_weights",
)
"""The hyperparameters. Sizes count samples. `n_draws` is the size of the bootstrap, and `balance`
gives its classes equal weight. Two children of `min_subtree` samples are left to other threads.
`max_leaves`, `n_draws` and `min_subtree` are 0 when unused."""

NODE = _fields(
    f8="threshold cover impurity gain lower upper middle",
    i4="index start stop depth n_constant mark feature child split_bin missing_left",
)
"""A node being grown, which will be stored at `index`. Codes up to `split_bin` go left. `lower` and
`upper` bound a monotonic tree's probability, and `middle` divides that range between the children.
Its rows have its `mark` in `RowMembership`."""

SEARCH = _fields(
    i8="n_present count_bits total first_total min_packed min_count direction split_bin",
    i4="n_drawn n_known unread",
    f8="scale squares lower upper best middle",
    bool="entropy",
)
"""The split search of one node: its number of classes, its packed weight and its first class's, its
limits, and the `best` score so far. `split_bin` has that score, or is -1 if another feature has it.
The counts of features let a paused search resume."""

PROGRESS = _fields(
    i8="n_trees root n_nodes n_pending n_open n_values budget paused", f8="root_cover"
)
"""Where growth stands. `budget` is the number of cells that this kernel call may still read."""


class FeatureCodes(NamedTuple):
    """The bins of every feature, and the codes of a dense matrix."""

    n_bins: np.ndarray
    bin_starts: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    monotonic_cst: np.ndarray
    positions: np.ndarray  # as in `BinnedMatrix`
    by_column: np.ndarray
    by_row: np.ndarray
    ranks: np.ndarray
    # The values that `ranks` ranks, flat, in whichever of these has their precision.
    values32: np.ndarray
    values64: np.ndarray
    row_step: int
    column_step: int


class SparseCodes(NamedTuple):
    """The codes of a sparse matrix, as CSC and as CSR."""

    zero_bin: np.ndarray
    column_starts: np.ndarray
    rows: np.ndarray
    column_codes: np.ndarray
    row_starts: np.ndarray
    columns: np.ndarray
    row_codes: np.ndarray


class GuideTable(NamedTuple):
    """For drawing rows by weight (Chen and Asau, 1974). Both are empty if the weights are equal."""

    cumulative: np.ndarray
    guide: np.ndarray  # the first row whose cumulative probability passes i / n_rows


class LabelledRows(NamedTuple):
    """The labels and weights that every tree's samples are drawn from."""

    labels: np.ndarray  # (n_rows, n_outputs)
    samples: np.ndarray
    weights: np.ndarray
    table: GuideTable


class Entries(NamedTuple):
    """A node's own entries, then a sparse column's, then a histogram's.

    Like the arrays of `ScanBuffers`, these are padded, so a whole vector may be read or written at
    any entry.
    """

    codes: np.ndarray
    labels: np.ndarray
    packed: np.ndarray


class ScanBuffers(NamedTuple):
    """Memory for sorting entries, and for the prefix sums over a block of sorted ones."""

    keys: np.ndarray
    spare_keys: np.ndarray
    histogram: np.ndarray  # all zero between uses
    digit_counts: np.ndarray
    left: np.ndarray  # packed weights
    first_left: np.ndarray  # of the first class alone
    left_squares: np.ndarray
    right_squares: np.ndarray


class NodeClasses(NamedTuple):
    """The classes present in the node being searched."""

    labels: np.ndarray
    starts: np.ndarray  # where each one's entries begin
    weights: np.ndarray
    totals: np.ndarray  # packed weights
    left: np.ndarray  # each one's sum to the left of a split
    terms: np.ndarray  # each one's part of that split's entropy score
    x_log_x: np.ndarray  # a table for integer weights, or empty


class TreeSample(NamedTuple):
    """What was drawn for the tree being grown."""

    random: np.ndarray
    weights: np.ndarray
    samples: np.ndarray
    features: np.ndarray  # a permutation that starts with those constant in the current node


class RowMembership(NamedTuple):
    """For sparse columns: which node holds each row."""

    marks: np.ndarray
    column: np.ndarray  # a dense column to scatter into; all zero between uses
    labels: np.ndarray  # for each class, its number in the node


class CartWorkspace(NamedTuple):
    """All that one thread needs to grow trees. The first three each hold one record."""

    progress: np.ndarray
    search: np.ndarray
    node: np.ndarray
    pending: np.ndarray  # a stack of nodes to search
    open: np.ndarray  # a heap of nodes to split best first, or else those left to other threads
    tree: TreeSample
    entries: Entries
    buffers: ScanBuffers
    classes: NodeClasses
    members: RowMembership
