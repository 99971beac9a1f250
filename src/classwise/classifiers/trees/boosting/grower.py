"""Growing one tree leaf-wise, from histograms (Ke et al., 2017).

Every leaf that may still be split holds a histogram and its best split. Each step takes the
leaf of highest gain, partitions its rows, builds the smaller child's histogram from rows and the
larger's by subtraction from the parent's, and finds the best split of both children. Where the leaf
limit cannot bind, the order does not change the tree, and the smallest leaf goes first, which keeps
fewer histograms alive.

A symmetric tree (Prokhorenkova et al., 2018) gives all the leaves of a level one split, so its
children are evaluated together once the level is done. A leaf for which that split gains nothing
waits for the next level.

The grower never sees a row. It leaves a request for the shards (see `protocol`), and is called
again with their answer, so the rows may be in this process, on disk or on other machines.
"""

from numba import int64

from classwise.classifiers.trees.boosting import nodes, protocol
from classwise.classifiers.trees.boosting.protocol import NO_NODE, ROOT
from classwise.classifiers.trees.boosting.scheduler import search_histograms, set_request
from classwise.classifiers.trees.boosting.workspace import BoostingWorkspace
from classwise.runtime.jit import macro


@macro
def start_tree(workspace: BoostingWorkspace) -> None:
    """Ask the shards to sample the rows, and to build their histogram."""
    nodes.add_root(workspace.tree)
    set_request(workspace, protocol.START_TREE, ROOT, ROOT)


@macro
def grow(workspace: BoostingWorkspace) -> None:
    """Take the histogram just built, and ask for the next split, or else for the leaves' sums."""
    tree, header = workspace.tree, workspace.request.header
    params, state = tree.params, tree.state
    built, sibling, n_searches = header.histogram_node, int64(NO_NODE), int64(0)
    if header.kind == protocol.START_TREE:
        nodes.sum_root(tree, workspace.shards.answers, workspace.splitter.pool.totals)
        n_searches = 1
    elif header.kind == protocol.PARTITION and built != NO_NODE:
        # The larger child's histogram is the parent's less the smaller's. Left children are odd.
        sibling = built + 1 if built % 2 else built - 1
        n_searches = 0 if params.symmetric else 2
    while True:
        if built != NO_NODE or n_searches:
            search_histograms(workspace, built, sibling, n_searches)
            nodes.choose_splits(tree, workspace.splitter)
        if _split_next(workspace):
            break
        if not (params.symmetric and state.has_new_leaves and state.level < params.max_depth):
            set_request(workspace, protocol.LEAF_SUMS)
            break
        built, sibling, n_searches = NO_NODE, NO_NODE, 1  # the one split of the next level


@macro
def _split_next(workspace: BoostingWorkspace) -> bool:
    """Ask for what it takes to split the best leaf. Return False if no leaf can be split."""
    tree = workspace.tree
    parent = nodes.next_leaf(tree)
    while parent != NO_NODE:
        if tree.nodes[parent].slot == nodes.EVICTED:
            tree.nodes[parent].slot = nodes.take_slot(tree, parent)
            set_request(workspace, protocol.HISTOGRAM, parent, parent)
            break
        if nodes.add_children(tree, workspace.splitter, parent, workspace.request.goes_left):
            # The smaller child's histogram is built while its rows are still in cache.
            smaller = nodes.assign_histograms(tree, parent)
            set_request(workspace, protocol.PARTITION, parent, smaller)
            break
        parent = nodes.next_leaf(tree)
    return parent != NO_NODE


@macro
def finish_tree(workspace: BoostingWorkspace) -> None:
    """Give the leaves their values, store the tree, and ask to add it to the scores of all rows."""
    nodes.store_tree(workspace.tree, workspace.shards.answers, workspace.request.leaf_values)
    set_request(workspace, protocol.UPDATE_SCORES)
