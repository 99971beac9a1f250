"""Growing one tree leaf-wise, from histograms (Ke et al., 2017).

Every leaf that may still be split holds a histogram and its best split. `split_next` takes the
leaf of highest gain, partitions its rows, builds the smaller child's histogram from rows and the
larger's by subtraction from the parent's, and finds the best split of both children. Where the leaf
limit cannot bind, the order does not change the tree, and the smallest leaf goes first, which keeps
fewer histograms alive.

A symmetric tree (Prokhorenkova et al., 2018) gives all the leaves of a level one split, so its
children are evaluated together once the level is done. A leaf for which that split gains nothing
waits for the next level.

The grower never sees a row. It reaches them only through `ask_shards`.
"""

from classwise.classifiers.trees.boosting import nodes, protocol
from classwise.classifiers.trees.boosting.protocol import NO_NODE, ROOT
from classwise.classifiers.trees.boosting.scheduler import ask_shards, search_histograms
from classwise.classifiers.trees.boosting.workspace import BoostingWorkspace
from classwise.runtime.jit import macro


@macro
def grow_root(workspace: BoostingWorkspace) -> None:
    """Start a tree: sample the rows, build their histogram, and find the root's best split."""
    nodes.add_root(workspace.tree)
    ask_shards(workspace, protocol.START_TREE, ROOT, ROOT)
    nodes.sum_root(workspace.tree, workspace.shards.answers, workspace.splitter.pool.totals)
    _evaluate(workspace, ROOT, NO_NODE, n_searches=1)


@macro
def split_next(workspace: BoostingWorkspace) -> bool:
    """Split the best leaf, and return whether the tree may grow further."""
    tree = workspace.tree

    # 1. Pop the leaf with the best split.
    parent = nodes.next_leaf(tree)
    if parent == NO_NODE:
        return _evaluate_next_level(workspace)
    if tree.nodes[parent].slot == nodes.EVICTED:
        tree.nodes[parent].slot = nodes.take_slot(tree, parent)
        ask_shards(workspace, protocol.HISTOGRAM, parent, parent)
        search_histograms(workspace, parent, NO_NODE, n_searches=0)
    if not nodes.add_children(tree, workspace.splitter, parent, workspace.request.goes_left):
        return True

    # 2. Partition its rows, and 3. build the smaller child's histogram while they are in cache.
    smaller, larger = nodes.assign_histograms(tree, parent)
    ask_shards(workspace, protocol.PARTITION, parent, smaller)

    # 4. Subtract it from the parent's to get the larger child's, and evaluate both children.
    if smaller != NO_NODE:
        _evaluate(workspace, smaller, larger, n_searches=0 if tree.params.symmetric else 2)
    return True


@macro
def finish_tree(workspace: BoostingWorkspace) -> None:
    """Give the leaves their values, store the tree, and add it to the scores of all rows."""
    ask_shards(workspace, protocol.LEAF_SUMS)
    nodes.store_tree(workspace.tree, workspace.shards.answers, workspace.request.leaf_values)
    ask_shards(workspace, protocol.UPDATE_SCORES)
    workspace.tree.state.n_nodes = 0


@macro
def _evaluate(workspace: BoostingWorkspace, built: int, sibling: int, n_searches: int) -> None:
    """Find the best split of each feature, and then the best feature, for the newest leaves."""
    search_histograms(workspace, built, sibling, n_searches)
    nodes.choose_splits(workspace.tree, workspace.splitter)


@macro
def _evaluate_next_level(workspace: BoostingWorkspace) -> bool:
    """Find the one split of a symmetric tree's next level. Return False if there is no level."""
    params, state = workspace.tree.params, workspace.tree.state
    if not (params.symmetric and state.has_new_leaves and state.level < params.max_depth):
        return False
    _evaluate(workspace, NO_NODE, NO_NODE, n_searches=1)
    return True
