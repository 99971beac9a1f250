"""Upper bounds on the memory and the disk that a fit in parts takes."""

from dataclasses import dataclass

from classwise.classifiers.trees.boosting.config import UNLIMITED
from classwise.classifiers.trees.boosting.hist import HistGradientBoostingClassifier
from classwise.classifiers.trees.boosting.layout import MAX_HISTOGRAM_BINS, UNROLL, VECTOR_LANES
from classwise.classifiers.trees.boosting.parts.relay import AHEAD_BYTES
from classwise.classifiers.trees.boosting.plan import POOL_BYTES, tree_outputs
from classwise.runtime.tile import round_up

MAX_SHARD_ROWS = (1 << 18) - 1
"""So many leave 45 bits of a packed gradient to the derivatives."""

_SHARD_BYTES, _MIN_SHARD_ROWS = 32 << 20, 1024
_NODE_BYTES = 48  # in the predictor and the gains, as they grow
_BUFFERED_NODES = 1 << 13
_SPARE_BYTES = 48 << 20  # for machine code, and for what the allocator keeps


@dataclass(frozen=True)
class Footprint:
    """The sizes of a fit, in bytes."""

    row: int  # in a shard
    grower: int  # with its trees
    thread: int  # besides the shard that it has mapped

    @classmethod
    def of(
        cls, estimator: HistGradientBoostingClassifier, n_features: int, n_classes: int
    ) -> "Footprint":
        n_scores = 1 if n_classes == 2 else n_classes
        per_tree, n_groups = tree_outputs(estimator.multi_strategy, estimator.sketch_size, n_scores)
        n_lanes = round_up(n_features, VECTOR_LANES) + VECTOR_LANES  # Categories lie apart.
        histogram = 8 * (n_groups + 1) * n_lanes * (MAX_HISTOGRAM_BINS + 1)
        n_leaves = min(
            estimator.max_leaf_nodes or UNLIMITED, 1 << min(estimator.max_depth or 30, 30)
        )
        pool = (n_leaves + 2) * histogram
        pool = pool if estimator.symmetric else min(pool, max(POOL_BYTES, 2 * histogram))
        batch = histogram + min(AHEAD_BYTES, n_leaves * histogram) + 64 * n_leaves * per_tree
        n_trees = estimator.max_iter * n_scores // per_tree + 4
        trees = (n_trees * n_leaves + _BUFFERED_NODES) * (2 * _NODE_BYTES + 9 * per_tree)
        codes = n_features + 2 * (n_features + UNROLL * n_lanes // VECTOR_LANES // 2)
        state = 25 + 4 * n_scores + 8 * n_groups + (8 if n_scores > 1 else 0)
        return cls(codes + state, pool + 2 * batch + trees + _SPARE_BYTES, 2 * batch + histogram)

    @property
    def shard_rows(self) -> int:
        """The most rows of a shard."""
        return min(max(_SHARD_BYTES // self.row, _MIN_SHARD_ROWS), MAX_SHARD_ROWS)

    def working(self, n_threads: int) -> int:
        """Return the memory needed besides resident shards. One more shard is being coded."""
        shard = self.shard_rows * self.row
        return self.grower + shard + n_threads * (self.thread + shard)


def least_memory(estimator: HistGradientBoostingClassifier, n_features: int, n_classes: int) -> int:
    """Return the least `memory` that `fit_parts` accepts."""
    return Footprint.of(estimator, n_features, n_classes).working(1)


def disk_bytes(
    estimator: HistGradientBoostingClassifier, n_rows: int, n_features: int, n_classes: int
) -> int:
    """Return the most that the files of `fit_parts` take."""
    return n_rows * Footprint.of(estimator, n_features, n_classes).row
