"""Setting up the grower's inputs, and sharing a forest's trees among threads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from classwise.classifiers.arrays import as_matrix, read_only
from classwise.classifiers.trees.binning import CELLS_PER_STORED, BinnedMatrix
from classwise.classifiers.trees.cart import state, workspace
from classwise.classifiers.trees.cart.criterion import x_log_x_table
from classwise.classifiers.trees.cart.grower import grow
from classwise.classifiers.trees.cart.sampling import guide_table
from classwise.classifiers.trees.grown import GrownTrees
from classwise.classifiers.trees.pruning import prune
from classwise.classifiers.trees.store import ForestBuilder, NodeArrays, NodeStore
from classwise.runtime.outputs import first_columns
from classwise.runtime.pool import for_chunks
from classwise.runtime.stopping import checkpoint

_SAMPLES_PER_TASK = 1 << 15
_MIN_TASKS = 6


def label_rows(y: np.ndarray, n_classes: Sequence[int], weights: np.ndarray) -> state.LabelledRows:
    """Arrange class indices of shape (n_rows, n_outputs), and weights, for the grower."""
    labels = np.ascontiguousarray(y + first_columns(n_classes), np.int32)
    samples = (labels.astype(np.int64) << 32 | np.arange(len(y))[:, None]).ravel()
    samples.sort()
    return state.LabelledRows(labels, samples, weights, guide_table(weights))


class CartGrower:
    """The growing kernel with all that it only reads, which threads may share.

    `params` holds one `PARAMS` record, whose `integer_weights` this fills in.
    """

    def __init__(
        self,
        binned: BinnedMatrix,
        rows: state.LabelledRows,
        params: np.ndarray,
        monotonic_cst: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        self._matrix, self._sparse = _arrange_codes(binned, monotonic_cst, n_jobs)
        self.rows, self.n_features, self.n_jobs = rows, binned.shape[1], n_jobs
        self._params, self.params = params, params[0]
        n_draws = self.params["n_draws"]
        total = (n_draws or rows.weights.sum()) * self.params["n_outputs"]
        are_counts = n_draws > 0 or (rows.weights == np.rint(rows.weights)).all()
        fits_table = total <= max(4 * len(rows.samples), 1 << 16)
        self.params["integer_weights"] = are_counts and fits_table and not self.params["balance"]
        uses_table = self.params["integer_weights"] and self.params["entropy"]
        self._x_log_x = x_log_x_table(int(total)) if uses_table else np.empty(0)

    def workspace(self, tree: state.TreeSample | None = None, size: int = 0) -> state.CartWorkspace:
        """Return a workspace for whole trees, or for a subtree with `size` of a tree's samples."""
        if tree is None:
            tree = workspace.new_tree_sample(self.rows, self.n_features, self.params["n_draws"] > 0)
            size = len(tree.samples)
        return workspace.new_workspace(
            self._matrix, self._sparse, tree, size, self.params, self._x_log_x
        )

    def run(self, seeds: np.ndarray, work: state.CartWorkspace, store: NodeStore) -> GrownTrees:
        """Grow until there is a tree for each seed."""
        inputs = self._matrix, self._sparse, self.rows, self._params, seeds
        while not grow(*inputs, work, NodeArrays(**store.arrays)):
            checkpoint()
            workspace.enlarge(work, store)
        return store.finish(self.n_features, work.progress[0]["n_values"])


def grow_trees(grower: CartGrower, seeds: np.ndarray) -> GrownTrees:
    """Grow and prune one tree for each seed, each on one thread."""
    forest = ForestBuilder(len(seeds), grower.n_features, int(grower.params["n_classes"]))
    per_task = min(_SAMPLES_PER_TASK // len(grower.rows.samples), -(-len(seeds) // _MIN_TASKS))
    idle: list[state.CartWorkspace] = []

    def grow_some(first: int, stop: int) -> None:
        try:
            work = idle.pop()
        except IndexError:
            work = grower.workspace()
        grown = grower.run(seeds[first:stop], work, workspace.restart(work, stop - first))
        idle.append(work)
        forest.add(first, prune(grown, grower.params["ccp_alpha"]))

    for_chunks(grow_some, len(seeds), max(1, per_task), grower.n_jobs)
    return forest.finish()


def _arrange_codes(
    binned: BinnedMatrix, monotonic_cst: np.ndarray, n_jobs: int | None
) -> tuple[state.FeatureCodes, state.SparseCodes | None]:
    """Lay the codes out by column and by row: as dense bytes, unless they are very sparse."""
    bins, codes = binned.bins, binned.codes
    sparse = None
    if issparse(codes) and (
        codes.nnz * CELLS_PER_STORED < np.prod(binned.shape) or bins.needs_ranks().any()
    ):
        by_row = codes.tocsr()
        if binned.X.format == "csr" and np.array_equal(by_row.indices, binned.X.indices):
            by_row.indices = binned.X.indices  # Saves holding a copy.
        sparse = state.SparseCodes(bins.zero_bin, *_compressed(codes), *_compressed(by_row))
    by_column = read_only(np.empty((0, 0), np.uint8) if sparse else binned.by_column())
    # One form for both precisions and both orders, so that the grower is compiled once.
    X = binned.X if len(binned.ranks) else np.empty((0, 0))
    matrix = state.FeatureCodes(
        n_bins=bins.counts,
        bin_starts=bins.starts,
        lower=bins.lower,
        upper=bins.upper,
        monotonic_cst=monotonic_cst,
        positions=binned.positions,
        by_column=by_column,
        by_row=as_matrix(by_column.T, n_jobs),
        ranks=binned.ranks,
        values32=read_only(X.ravel("K") if X.dtype == np.float32 else np.empty(0, np.float32)),
        values64=read_only(X.ravel("K") if X.dtype == np.float64 else np.empty(0, np.float64)),
        row_step=X.shape[1] if X.flags.c_contiguous else 1,
        column_step=1 if X.flags.c_contiguous else X.shape[0],
    )
    return matrix, sparse


def _compressed(codes: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indices = read_only(np.ascontiguousarray(codes.indices, np.int32).view(np.uint32))
    return codes.indptr.astype(np.int64), indices, codes.data
