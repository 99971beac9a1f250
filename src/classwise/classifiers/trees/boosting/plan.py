"""All that the grower needs to know of a fit before it starts, wherever the rows are.

Weights are scaled to a mean of 1, and the penalties with them.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from classwise.classifiers.trees.bins import Bins
from classwise.classifiers.trees.boosting.config import UNLIMITED, BoostingConfig
from classwise.classifiers.trees.boosting.histograms import new_pool
from classwise.classifiers.trees.boosting.layout import HistogramLayout
from classwise.classifiers.trees.boosting.nodes import new_tree
from classwise.classifiers.trees.boosting.protocol import ShardRequest, new_request
from classwise.classifiers.trees.boosting.shard import Shards
from classwise.classifiers.trees.boosting.splits import new_splitter
from classwise.classifiers.trees.boosting.workspace import BoostingWorkspace
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.runtime.random import stream
from classwise.runtime.structs import Struct, new_struct
from classwise.runtime.workers import new_task_slots

POOL_BYTES = 64 << 20
"""The room for leaves' histograms. One that does not fit is built again from its rows if needed."""

WORK_PER_ROW = 8
"""Work is counted in additions to a histogram, each about a third of a nanosecond."""

_MIN_SHARED_CELLS = 6000


@dataclass(frozen=True, kw_only=True)
class BoostingPlan:
    """The hyperparameters, the columns, and the totals of the rows."""

    config: BoostingConfig
    bins: Bins
    features: np.ndarray  # the columns that may be split
    monotone: np.ndarray
    base: np.ndarray  # the scores before the first tree
    n_train: int
    mean_weight: float
    total_weights: np.ndarray  # once scaled: in training, in validation
    seed: int
    warm_start: TreePredictor | None = None

    @property
    def first_round(self) -> int:
        return self.warm_start.n_rounds if self.warm_start else 0

    @cached_property
    def params(self) -> Struct:
        """The limits of a tree, as the kernel reads them."""
        config = self.config
        max_leaves, max_depth = config.max_leaf_nodes or UNLIMITED, config.max_depth or UNLIMITED
        if config.symmetric:
            max_depth = min(max_depth, int(max_leaves).bit_length() - 1)
        min_rows = min(int(config.min_samples_leaf), self.n_train)
        possible_leaves = min(self.n_train // min_rows, 1 << min(int(max_depth), 30))
        features_per_tree = math.ceil(config.colsample_bytree * len(self.features))
        return new_struct(
            max_leaves=min(max_leaves, possible_leaves),
            max_depth=max_depth,
            min_rows=min_rows,
            min_split_rows=max(min(config.min_samples_split, UNLIMITED), 2 * min_rows),
            min_gain=float(config.min_gain * config.subsample * self.n_train),
            min_hessian=float(config.min_child_weight) / self.mean_weight,
            l2=float(config.l2_regularization) / self.mean_weight,
            learning_rate=float(config.learning_rate),
            max_step=float(config.max_delta_step or math.inf),
            features_per_tree=features_per_tree,
            features_per_split=math.ceil(config.max_features * features_per_tree),
            random_strength=float(config.random_strength),
            random_thresholds=config.splitter == "random",
            symmetric=config.symmetric,
            depth_first=possible_leaves <= max_leaves and not config.symmetric,
            max_interacting=config.interactions.max_features if config.interactions else UNLIMITED,
            constrained=self.monotone.any(),
        )

    def new_request(self, quantization: Struct, n_rows: int) -> ShardRequest:
        """Allocate the request to shards that hold so many rows in all."""
        strategy, sketch_size = self.config.multi_strategy, self.config.sketch_size
        scores_per_tree, n_output_groups = tree_outputs(strategy, sketch_size, len(self.base))
        shape = 2 * self.params["max_leaves"] + 1, scores_per_tree
        all_train = self.n_train == n_rows
        return new_request(quantization, self.config.subsample, all_train, shape, n_output_groups)

    def new_workspace(
        self, layout: HistogramLayout, shards: Shards, request: ShardRequest
    ) -> BoostingWorkspace:
        """Allocate the grower, with a thread for each of the shards."""
        n_nodes, scores_per_tree = request.leaf_values.shape
        n_threads, n_outputs = shards.answers.root_totals.shape
        blocks = shards.cells.blocks
        n_cells, row_work = blocks["stop"][-1], blocks["width"].sum() * n_outputs + WORK_PER_ROW
        n_slots = self._count_slots(slot_bytes=8 * n_outputs * n_cells)
        pool = new_pool((n_outputs, n_cells), n_slots, n_nodes, n_threads)
        splitter = new_splitter(self.params, request.quantization, layout, pool)
        constraints = self.config.interactions
        groups = constraints.groups[:, self.features] if constraints else np.empty((0, 0))
        interactions, random = (
            np.ascontiguousarray(groups, bool),
            stream(self.seed, self.first_round),
        )
        return BoostingWorkspace(
            progress=self._new_progress(len(self.base) // scores_per_tree),
            losses=np.empty((int(self.config.max_iter) + 1, 4)),
            tree=new_tree(splitter, scores_per_tree, interactions, random),
            splitter=splitter,
            shards=shards,
            request=request,
            schedule=new_struct(
                has_rows=shards.bounds[-1] > 0,
                # Smaller tasks take less time than handing them over and adding their histograms.
                min_shared_rows=4 * n_cells * n_outputs // row_work,
                share_request=True,
                share_search=n_cells * n_outputs >= _MIN_SHARED_CELLS,
                is_search=False,  # what the posted tasks are
                slot=0,  # where thread 0 builds its histogram
            ),
            task_slots=new_task_slots(n_threads),
        )

    def _new_progress(self, trees_per_round: int) -> Struct:
        config, monitored = self.config, 1 if self.total_weights[1] else 0
        return new_struct(
            round=self.first_round,
            first_round=self.first_round,
            max_rounds=config.max_iter,
            trees_per_round=trees_per_round,
            done=False,
            monitored=monitored,  # the column of `losses` that stops the fit
            best_round=self.first_round,
            best_loss=math.inf,
            patience=config.n_iter_no_change or UNLIMITED,
            compares_with_worst=config.compares_with_worst,
            patience_fraction=float(config.patience_fraction),
            min_rounds=config.min_estimators,
            tol=float(config.tol) * self.total_weights[monitored],
        )

    def _count_slots(self, slot_bytes: int) -> int:
        """Count the histograms to keep. A symmetric tree searches a whole level's together."""
        params = self.params
        if params["symmetric"]:
            return params["max_leaves"]
        # No more leaves wait to be split than splits remain.
        useful = self.n_train.bit_length() if params["depth_first"] else params["max_leaves"] // 2
        return min(useful + 2, max(POOL_BYTES // slot_bytes, 2))


def tree_outputs(multi_strategy: str, sketch_size: int, n_scores: int) -> tuple[int, int]:
    """Return how many scores a tree updates, and in how many output groups it sums them."""
    scores_per_tree = n_scores if multi_strategy == "multi_output_tree" else 1
    return scores_per_tree, min(scores_per_tree, int(sketch_size))


def splittable(bins: Bins, min_rows: int) -> np.ndarray:
    """Return the features that could fill two leaves, as few words of a text can; never none."""
    features = np.flatnonzero(bins.n_separable >= min_rows)
    return features if len(features) else np.zeros(1, np.intp)


def prior_scores(shares: np.ndarray) -> np.ndarray:
    """Return the scores that predict these shares of the classes."""
    scores = np.log(np.maximum(shares, 1e-15))
    return scores[1:] - scores[0] if len(shares) == 2 else scores - scores.mean()
