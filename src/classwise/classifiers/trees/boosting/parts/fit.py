"""Fitting a booster to rows that are loaded a part at a time."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import accumulate, count
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from classwise.classifiers.fitting import all_or_nothing
from classwise.classifiers.inputs import class_factors, draw_seed
from classwise.classifiers.trees.binning import bin_features
from classwise.classifiers.trees.boosting.booster import run_boosting
from classwise.classifiers.trees.boosting.categories import categorical_mask
from classwise.classifiers.trees.boosting.codes import dense_codes, gather_codes
from classwise.classifiers.trees.boosting.config import BoostingConfig
from classwise.classifiers.trees.boosting.gradients import new_quantization, new_scored_rows
from classwise.classifiers.trees.boosting.hist import HistGradientBoostingClassifier
from classwise.classifiers.trees.boosting.layout import VECTOR_LANES, RowCells, lay_out_histogram
from classwise.classifiers.trees.boosting.parts.batch import Batch
from classwise.classifiers.trees.boosting.parts.memory import MAX_SHARD_ROWS, Footprint
from classwise.classifiers.trees.boosting.parts.part import Coding, Part, PartTotals
from classwise.classifiers.trees.boosting.parts.relay import Relay
from classwise.classifiers.trees.boosting.parts.store import ShardStore, Start
from classwise.classifiers.trees.boosting.plan import (
    BoostingPlan,
    prior_scores,
    splittable,
    tree_outputs,
)
from classwise.classifiers.trees.boosting.protocol import GRADIENTS, ShardRequest
from classwise.classifiers.trees.boosting.result import BoostingResult, TreeCollector
from classwise.classifiers.trees.boosting.shard import new_shards
from classwise.classifiers.trees.boosting.workspace import BoostingWorkspace
from classwise.classifiers.trees.checks import monotone_signs
from classwise.runtime.pool import n_threads, thread_budget
from classwise.runtime.stopping import checkpoint

MAX_ROWS = (1 << 31) - 1

# Growing the smallest leaf first leaves few others open, to be split in the same round trip.
_MIN_DEPTH_FIRST_LEAVES = 4096


class Progress(NamedTuple):
    """How far a fit has come."""

    parts_loaded: int
    rounds: int
    loss: float  # the mean log loss that early stopping monitors, or NaN while loading


class Stores(Protocol):
    """All the shards of a fit, wherever they are."""

    def load(self, report: Callable[[int], None]) -> list[PartTotals]:
        """Load every part, and report how many are done."""

    def start(self, start: Start) -> None:
        """Tell the shards what they need to know of each other."""

    def ask(self, batch: Batch) -> np.ndarray:
        """Return the sum of all the shards' answers."""

    def close(self) -> None:
        """Free all that the shards hold."""


@all_or_nothing
def fit_parts(
    estimator: HistGradientBoostingClassifier,
    loaders: Sequence[Callable[[], Part]],
    sample: Any,
    n_classes: int,
    *,
    folder: Path | None = None,
    memory: int | None = None,
    client: Any = None,
    progress: Callable[[Progress], None] | None = None,
) -> HistGradientBoostingClassifier:
    """Fit the estimator to the parts that the loaders return, with bins from a sample of their X.

    With a Dask `client`, its workers call the loaders, and again after one is lost. Otherwise they
    are called here, once each. The fit then adds at most `memory` bytes to the resident set,
    besides one loaded part, and keeps the rest in files under `folder`. The model is the same.

    Early stopping monitors the parts' held-out rows. After a round, `progress` may raise
    `StopIteration` to end the fit and keep its trees.
    """
    sample = estimator._check_fit_input(sample)
    estimator.classes_, estimator.categories_ = np.arange(n_classes), {}
    estimator.do_early_stopping_ = bool(estimator.early_stopping)
    estimator._seed = draw_seed(estimator.random_state)
    categorical = categorical_mask(estimator.categorical_features, sample, sample.shape[1])
    with ExitStack() as stack:
        if client is None:
            footprint = Footprint.of(estimator, sample.shape[1], n_classes)
            threads, room = _share_memory(footprint, memory, n_threads(estimator.n_jobs))
            stack.enter_context(thread_budget(threads))
            stores: Any = partial(_LocalStore, loaders, threads, room, folder)
        else:
            from classwise.classifiers.trees.boosting.parts.cluster import WorkerStores

            stores = partial(WorkerStores, client, loaders, estimator.n_jobs)
        boost_parts(estimator, sample, categorical, stores, progress)
    return estimator


def boost_parts(
    estimator: HistGradientBoostingClassifier,
    sample: Any,
    categorical: np.ndarray,
    new_stores: Callable[[Coding], Stores],
    progress: Callable[[Progress], None] | None = None,
) -> None:
    """Give trees to an estimator that has its columns, its classes and its seed."""
    report = progress or (lambda _: None)
    config, monotone = estimator._config(), monotone_signs(estimator, categorical)
    coding = _choose_coding(estimator, sample, categorical, monotone)
    with closing(new_stores(coding)) as stores:
        parts = stores.load(lambda n_loaded: report(Progress(n_loaded, 0, math.nan)))
        *first_rows, n_rows = accumulate((part.n_rows for part in parts), initial=0)
        check_row_count(n_rows)
        plan, factors = _plan(estimator, config, coding, monotone, parts)
        max_weight = max((part.max_weight * factors).max() for part in parts)
        shard_rows = min(plan.n_train, MAX_SHARD_ROWS)
        quantization = new_quantization(shard_rows, shard_weight=float(shard_rows * max_weight))
        request = plan.new_request(quantization, n_rows)
        types = request._replace(leaf_values=request.leaf_values[:0])
        stores.start(Start(first_rows, factors, plan.base, types))
        has_missing = np.any([part.has_missing for part in parts], axis=0)
        workspace = _new_workspace(plan, coding, request, has_missing)
        result = _grow(plan, workspace, stores, lambda *state: report(Progress(len(parts), *state)))
    losses = estimator._keep(result)[:2]
    estimator.n_iter_ = estimator.predictor_.n_rounds
    estimator.is_categorical_ = categorical if categorical.any() else None
    estimator._store_losses(losses, is_validated=bool(plan.total_weights[1]))


def check_row_count(n_rows: int) -> None:
    """Refuse no rows, and more than a histogram can count."""
    if not 0 < n_rows <= MAX_ROWS:
        raise ValueError(f"There are {n_rows:,} rows, and boosting takes from 1 to {MAX_ROWS:,}.")


def _share_memory(footprint: Footprint, memory: int | None, threads: int) -> tuple[int, float]:
    """Return the threads to use, and the room for resident shards."""
    if memory is None:
        return threads, math.inf
    if memory < footprint.working(1):
        raise ValueError(
            f"Boosting on these columns needs {footprint.working(1):,} bytes of memory, and has "
            f"{memory:,}."
        )
    while footprint.working(threads) > memory:
        threads -= 1
    return threads, memory - footprint.working(threads)


class _LocalStore:
    """All the parts in this process."""

    def __init__(
        self,
        loaders: Sequence[Callable[[], Part]],
        threads: int,
        room: float,
        folder: Path | None,
        coding: Coding,
    ) -> None:
        self._loaders, self._numbers = loaders, count()
        self._store = ShardStore(coding, threads, room, folder)

    def load(self, report: Callable[[int], None]) -> list[PartTotals]:
        parts = []
        for index, loader in enumerate(self._loaders):
            parts.append(self._store.add(index, loader, len(self._loaders)))
            report(len(parts))
        return parts

    def start(self, start: Start) -> None:
        self._store.start(start)

    def ask(self, batch: Batch) -> np.ndarray:
        return self._store.answer(next(self._numbers), batch)

    def close(self) -> None:
        self._store.close()


def _choose_coding(
    estimator: HistGradientBoostingClassifier,
    sample: Any,
    categorical: np.ndarray,
    monotone: np.ndarray,
) -> Coding:
    binned = bin_features(sample, estimator.max_bins, categorical, estimator.n_jobs)
    features, n_classes = splittable(binned.bins, 1), len(estimator.classes_)
    codes, bins = gather_codes(binned, features, None), binned.bins.select(features)
    layout, blocks = lay_out_histogram(codes, sample.shape[0], bins, monotone[features])
    n_scores = 1 if n_classes == 2 else n_classes
    return Coding(
        bins=binned.bins,
        features=features,
        layout=layout,
        blocks=blocks,
        n_classes=n_classes,
        n_output_groups=tree_outputs(estimator.multi_strategy, estimator.sketch_size, n_scores)[1],
        shard_rows=Footprint.of(estimator, sample.shape[1], n_classes).shard_rows,
    )


def _plan(
    estimator: HistGradientBoostingClassifier,
    config: BoostingConfig,
    coding: Coding,
    monotone: np.ndarray,
    parts: list[PartTotals],
) -> tuple[BoostingPlan, np.ndarray]:
    """Return the plan, and the factor on each class's weights that makes the mean weight 1."""
    weights = np.sum([part.weights for part in parts], axis=0).astype(float)
    classes = estimator.classes_
    factors = class_factors(estimator.class_weight, classes, np.arange(len(classes)), weights[0])
    n_train = int(sum(part.counts @ (factors > 0) for part in parts))
    if not n_train:
        raise ValueError("No training row has a weight above zero.")
    mean_weight = (weights[0] * factors).sum() / n_train
    factors /= mean_weight
    plan = BoostingPlan(
        config=config,
        bins=coding.bins,
        features=coding.features,
        monotone=monotone,
        base=prior_scores(weights[0] * factors / n_train),
        n_train=n_train,
        mean_weight=mean_weight,
        total_weights=(weights * factors).sum(axis=1),
        seed=estimator._seed,
    )
    plan.params["depth_first"] &= plan.params["max_leaves"] >= _MIN_DEPTH_FIRST_LEAVES
    return plan, factors


def _new_workspace(
    plan: BoostingPlan, coding: Coding, request: ShardRequest, has_missing: np.ndarray
) -> BoostingWorkspace:
    """Allocate a grower with no rows. It has the types, and so the kernel, of one with rows."""
    groups = coding.layout.groups.copy()  # The sample may have lacked missing values.
    groups["n_missing_sides"][coding.layout.feature_position[has_missing] // VECTOR_LANES] = 2
    codes = dense_codes(np.empty((len(plan.features), 0), np.uint8))
    rows = new_scored_rows(np.empty(0), np.empty((2, 0)), plan.base[:, None])
    shards = new_shards(codes, RowCells(coding.blocks, np.empty(0, np.uint16)), rows, request, 1)
    wide_totals = np.zeros((1, coding.n_output_groups + 1), np.int64)
    answers = shards.answers._replace(root_totals=wide_totals)
    shards = shards._replace(bounds=np.zeros(2, np.int64), answers=answers)
    return plan.new_workspace(coding.layout._replace(groups=groups), shards, request)


def _grow(
    plan: BoostingPlan,
    workspace: BoostingWorkspace,
    stores: Stores,
    report: Callable[[int, float], None],
) -> BoostingResult:
    trees, relay = TreeCollector(plan, workspace), Relay(workspace, stores.ask)
    progress, monitored = workspace.progress, workspace.progress["monitored"]
    while not progress["done"]:
        checkpoint()
        ends_round = workspace.request.header["kind"] == GRADIENTS and progress["round"] > 0
        relay.answer()
        if run_boosting(workspace, 0, 1):
            trees.collect()
        if ends_round:
            loss = workspace.losses[progress["round"], monitored] / plan.total_weights[monitored]
            try:
                report(int(progress["round"]), float(loss))
            except StopIteration:
                trees.collect()
                break
    return trees.finish()
