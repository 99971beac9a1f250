"""What the growing kernels read and write.

An **item** is a row with one of its labels, packed as `label << 32 | row`; a row has an item for
each output, and the classes of all outputs are numbered together. Summed over items, Gini and
entropy rank splits as their mean over the outputs does, so several outputs need no other code.
A node owns a run of items, which stay in order of label.

An **entry** is a code of one feature, a label counted among the classes present in the node, and
a mass. A **mass** is a weight in fixed point above a count of items, in one integer: one addition
sums both, and exactly, in any order. Whole weights are used as they are; others are rescaled in
each node, so that tiny ones keep their precision.
"""

from typing import Any, NamedTuple

import numpy as np

Record = Any  # One element of a structured array, which kernels share by reference.

UNDECIDED = -1
"""The `missing_left` of a split that has seen no missing value."""


def _fields(**names_by_type: str) -> np.dtype:
    pairs = [(name, kind) for kind, names in names_by_type.items() for name in names.split()]
    return np.dtype(pairs, align=True)


RULES = _fields(
    i8="n_outputs n_classes max_depth min_split min_leaf max_features max_leaves n_draws fork_size",
    f8="min_weight_fraction min_decrease",
    bool="entropy random_cuts balance whole_weights",
)
"""The settings. Sizes count items; `max_leaves`, `n_draws` and `fork_size` are 0 when unused."""

NODE = _fields(
    f8="threshold cover impurity gain least most middle",
    i4="index start stop depth n_constant mark feature child cut missing_left",
)
"""A node on its way to the place `index` of the store. Codes up to `cut` go left; `least` and
`most` bound a monotonic tree's probability, and `middle` parts that range between the children.
Its rows have its `mark` in `Members`."""

SEARCH = _fields(
    i8="n_present count_bits total first min_mass min_count direction cut n_drawn n_known unread",
    f8="scale squares least most best middle",
)
"""The node being searched: its mass and its first class's, its limits, and the best score so far.
`cut` is the cut with that score, or -1 if it was not on the feature in hand. The counts of
features let a paused search carry on."""

PROGRESS = _fields(
    i8="n_trees root n_nodes n_pending n_open n_values budget paused", f8="root_cover"
)
"""Where growth stands. `budget` is the cells that this call may still read."""


class Matrix(NamedTuple):
    """The bins of every feature, and the codes of a dense matrix."""

    n_bins: np.ndarray
    bin_starts: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    directions: np.ndarray  # the monotonic constraint on each feature
    places: np.ndarray  # as in `BinnedMatrix`
    by_column: np.ndarray
    by_row: np.ndarray
    fine: np.ndarray
    # The values that `fine` ranks, flat, in whichever of these has their precision.
    singles: np.ndarray
    doubles: np.ndarray
    row_step: int
    column_step: int


class Cells(NamedTuple):
    """The codes of a sparse matrix, by column and by row."""

    zero_bin: np.ndarray
    column_starts: np.ndarray
    rows: np.ndarray
    column_codes: np.ndarray
    row_starts: np.ndarray
    columns: np.ndarray
    row_codes: np.ndarray


class Chances(NamedTuple):
    """Each row's chance of being drawn; both arrays are empty if the chances are equal."""

    cumulative: np.ndarray
    guide: np.ndarray  # the first row whose cumulative chance passes i / n_samples


class Targets(NamedTuple):
    """The labels and weights that every tree's sample is drawn from."""

    labels: np.ndarray  # (n_samples, n_outputs)
    items: np.ndarray
    weights: np.ndarray
    chances: Chances


class Entries(NamedTuple):
    """Room for a node's own entries, then a sparse column's, then a histogram's.

    Like the sorter's and the running sums', it is padded, so a whole vector may be read or written
    at any entry.
    """

    codes: np.ndarray
    labels: np.ndarray
    masses: np.ndarray


class Sorter(NamedTuple):
    """Room to put entries in order."""

    keys: np.ndarray
    spare: np.ndarray
    histogram: np.ndarray  # all zero between uses
    counts: np.ndarray


class Running(NamedTuple):
    """Sums over the ordered entries up to each place of a block."""

    left: np.ndarray
    first_left: np.ndarray
    left_squares: np.ndarray
    right_squares: np.ndarray


class Classes(NamedTuple):
    """The classes present in the node being searched."""

    labels: np.ndarray
    starts: np.ndarray  # where each one's entries begin
    weights: np.ndarray
    totals: np.ndarray  # masses
    left: np.ndarray
    terms: np.ndarray
    x_log_x: np.ndarray  # a table for whole weights, or empty


class Sample(NamedTuple):
    """The tree being grown."""

    random: np.ndarray
    weights: np.ndarray
    items: np.ndarray
    features: np.ndarray  # a permutation that starts with those constant in the current node


class Members(NamedTuple):
    """For sparse columns: which node holds each row."""

    marks: np.ndarray
    line: np.ndarray  # room to spread a column out; all zero between uses
    labels: np.ndarray  # for each class, its number in the node


class Workspace(NamedTuple):
    """All that one thread needs to grow trees, with the place that it has reached."""

    progress: np.ndarray
    search: np.ndarray
    node: np.ndarray  # the one in hand
    pending: np.ndarray  # a stack of nodes to search
    open: np.ndarray  # a heap of nodes that wait to be split best first, or else those handed back
    sample: Sample
    entries: Entries
    sorter: Sorter
    running: Running
    classes: Classes
    members: Members
