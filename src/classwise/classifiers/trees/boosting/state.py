"""Everything that the boosting kernel reads and writes, so that it can stop after any step.

A row's gradient, Hessian and a count of one are packed into a 64-bit *word*, from the high bits to
the low. The first two are whole numbers of a unit that is chosen for each tree so that their sums
just fit, rounded at random to be unbiased. One addition then updates a histogram's cell, and sums
are exact: subtraction loses nothing, and the order of the rows or threads cannot matter. Words only
choose the splits; the leaves' values come from the gradients themselves.

A tree has one *plane* of words and histograms for each set of classes that guides its splits.

The rows are cut into one *shard* for each member of the team. Within a shard, a node owns a run of
`order` for the rows that it is fitted to, and one for its *passengers*: the rows that are held out,
weightless or not sampled, which need only their scores updated.
"""

from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.trees.boosting.codes import Codes
from classwise.classifiers.trees.boosting.layout import Cells, Layout, fields

CHUNK = 512
"""Rows whose floating-point sums are taken together. Shards are whole chunks."""

START, DERIVE, ROOT, SEARCH, SPLIT, REBUILD, SUM, UPDATE, DONE = range(9)
CLOSED, EVICTED = -1, -2
FITTED, PASSENGERS = range(2)

Record = Any  # One item of a structured array, whose fields a kernel reads as attributes.

PLAN = fields(
    # Fixed for the fit. Weights are scaled to a mean of 1, and the penalties with them.
    max_rounds=np.int64,
    max_leaves=np.int64,
    max_depth=np.int64,
    min_rows=np.int64,
    min_hessian=np.float64,
    l2=np.float64,
    learning_rate=np.float64,
    max_step=np.float64,
    subsample=np.float64,
    tree_features=np.int64,
    split_features=np.int64,
    random_strength=np.float64,
    random_thresholds=bool,
    symmetric=bool,
    depth_first=bool,
    constrained=bool,
    has_passengers=bool,
    trees_per_round=np.int64,
    count_bits=np.int64,
    hessian_bits=np.int64,
    gradient_bits=np.int64,
    rows_to_share=np.int64,
    share_search=bool,
    watched=np.int64,  # the column of `losses` that stops the fit
    patience=np.int64,
    patience_fraction=np.float64,
    min_rounds=np.int64,
    tol=np.float64,
    # The fit so far.
    step=np.int64,
    round=np.int64,
    best_round=np.int64,
    best_loss=np.float64,
    first_class=np.int64,
    n_stored=np.int64,
    n_values=np.int64,
    n_sets=np.int64,
    # The tree in hand. Its nodes start at `root` in the output, and are numbered from there.
    root=np.int64,
    n_nodes=np.int64,
    level=np.int64,
    rounding_salt=np.int64,
    sample_salt=np.int64,
    cut_salt=np.int64,
    gradient_unit=np.float64,
    hessian_unit=np.float64,
    min_hessian_units=np.int64,
    noise=np.float64,
    n_free=np.int64,
    # The split in hand. The histogram of `built` comes from rows, and `sibling` gets the rest.
    parent=np.int64,
    table=np.int64,
    built=np.int64,
    sibling=np.int64,
    n_searches=np.int64,  # 2 for a split's children, 1 for a root or a level, and otherwise 0
)

# Until a node is split, `feature`, `cut` and `missing_left` hold its best split, if `gain` > 0.
# A leaf has no `child`, and `cut` is its row of `values`; a categorical split's is its table.
NODE = fields(
    feature=np.int32,
    cut=np.int32,
    child=np.int32,
    count=np.int32,
    depth=np.int32,
    slot=np.int32,  # its histogram, or EVICTED, or CLOSED once it cannot be split
    gain=np.float32,
    lower=np.float32,
    upper=np.float32,
    missing_left=bool,
)


class Targets(NamedTuple):
    """What is known of each row. Rows are padded to whole vectors, with no weight."""

    y: np.ndarray
    weights: np.ndarray  # (2, rows): in training, in validation
    scores: np.ndarray  # (scores, rows)
    softmax: np.ndarray  # (2, rows): the top score, and 1 over the sum of odds against it
    derivatives: np.ndarray  # (2, rows): the gradients and Hessians of one score
    chunk_losses: np.ndarray  # (chunks, 2)
    chunk_sums: np.ndarray  # (chunks, scores, 3): of |gradient|, gradient², Hessian
    classes: np.ndarray  # those that the tree feeds; plane `p` has every n_planes-th from `p`


class Rows(NamedTuple):
    """Which rows each node holds."""

    shards: np.ndarray  # (shards + 1,) bounds
    order: np.ndarray
    spare: np.ndarray
    runs: np.ndarray  # (shards, nodes, FITTED or PASSENGERS, start or stop)


class Histograms(NamedTuple):
    """The sums of words. Helper `m` builds its share of a histogram in slot `m - 1`."""

    slots: np.ndarray  # (slots, planes, cells)
    helped: np.ndarray  # (shards, padding): whether the helper's slot holds a share
    totals: np.ndarray  # (nodes, planes)


class Search(NamedTuple):
    """Each member's scratch for finding splits, and the best split of each lane."""

    gains: np.ndarray  # (members, sides, lines, GROUP)
    ranked: np.ndarray  # (members, planes, cells): a group of categories, sorted
    keys: np.ndarray  # (members, lines)
    ranks: np.ndarray  # (members, lines)
    best_gains: np.ndarray  # (2, lanes)
    best_cuts: np.ndarray  # (2, lanes): twice the last line that goes left, plus 1 if line 0 does


class Output(NamedTuple):
    """The trees grown since the solver last emptied these buffers, and the loss of each round."""

    nodes: np.ndarray
    values: np.ndarray
    tables: np.ndarray  # (sets, 256): whether each code goes left
    losses: np.ndarray  # (rounds + 1, 2): weighted sums, in training and in validation


class Workspace(NamedTuple):
    """All the arrays of a fit."""

    task_slots: np.ndarray
    plans: np.ndarray  # one PLAN
    codes: Codes
    layout: Layout
    cells: Cells
    targets: Targets
    rows: Rows
    histograms: Histograms
    search: Search
    output: Output
    words: np.ndarray  # (planes, rows)
    sampled: np.ndarray
    shard_totals: np.ndarray  # (shards, planes)
    leaf_sums: np.ndarray  # (shards, nodes, scores a tree, gradient or Hessian)
    features: np.ndarray  # the tree's own come first
    free: np.ndarray  # a stack of unused slots
    random: np.ndarray
