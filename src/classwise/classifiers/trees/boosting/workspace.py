"""All the state of a fit. It lives in arrays, so the kernel can return after any step."""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.trees.boosting.nodes import GrowingTree
from classwise.classifiers.trees.boosting.protocol import ShardRequest
from classwise.classifiers.trees.boosting.shard import Shards
from classwise.classifiers.trees.boosting.splits import Splitter
from classwise.runtime.structs import Struct


class BoostingWorkspace(NamedTuple):
    """The parts of a fit, each defined in the module that works on it. `solver` builds them."""

    # The booster's.
    progress: Struct  # the round, and the state of early stopping
    losses: np.ndarray  # (rounds + 1, 4): the sums of the shards' `chunk_losses`
    # The grower's.
    tree: GrowingTree
    splitter: Splitter
    # The rows, and the message to them.
    shards: Shards
    request: ShardRequest
    # The scheduler's.
    schedule: Struct
    task_slots: np.ndarray
