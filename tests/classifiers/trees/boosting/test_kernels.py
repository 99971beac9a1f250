"""The partition, histogram and split kernels, each against a naive NumPy version."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from classwise.classifiers.trees.binning import bin_features
from classwise.classifiers.trees.boosting import protocol
from classwise.classifiers.trees.boosting.codes import gather_codes
from classwise.classifiers.trees.boosting.gradients import new_quantization, new_scored_rows
from classwise.classifiers.trees.boosting.histograms import new_pool
from classwise.classifiers.trees.boosting.layout import VECTOR_LANES, lay_out_histogram, list_cells
from classwise.classifiers.trees.boosting.nodes import NODE
from classwise.classifiers.trees.boosting.shard import IN_BAG, OUT_OF_BAG, answer, new_shards
from classwise.classifiers.trees.boosting.splits import new_splitter, search_groups
from classwise.runtime.jit import kernel
from classwise.runtime.structs import new_struct

N_ROWS, SCALE = 1600, 2.0**-12


@kernel
def call_answer(shards, request, shard, histogram):
    answer(shards, request, shard, histogram, shard >= 0)


@kernel
def call_search(splitter, nodes, task):
    search_groups(splitter, nodes, task, task)


def made_up(kind):
    """Return a matrix, and which of its columns are categorical."""
    rng = np.random.default_rng(0)
    if kind == "sparse":
        X = rng.normal(size=(N_ROWS, 50)) * (rng.random((N_ROWS, 50)) < 0.03)
        return sparse.csr_array(X), np.zeros(50, bool)
    X = rng.normal(size=(N_ROWS, 40))  # enough bins for several groups and blocks
    X[:, 1::5] = np.maximum(X[:, 1::5], 0.5)  # a dominant bin
    X[:, 3] = rng.integers(6, size=N_ROWS)
    X[:, :4][rng.random((N_ROWS, 4)) < [0.2, 0.1, 0.7, 0.15]] = np.nan
    return X, np.arange(40) == 3


class Harness:
    """A started tree over made-up rows, whose kernels are called one at a time."""

    def __init__(self, kind="dense", n_shards=1, min_rows=1, l2=0.0, monotone=0):
        X, self.categorical = made_up(kind)
        binned, rng = bin_features(X, 255, self.categorical), np.random.default_rng(1)
        self.codes, self.n_codes = binned.by_column(), binned.bins.counts
        self.signs = np.where(self.categorical, 0, monotone)
        codes = gather_codes(binned, np.arange(X.shape[1]), None)
        self.layout, blocks = lay_out_histogram(codes, N_ROWS, binned.bins, self.signs)
        cells = list_cells(codes, N_ROWS, self.layout, blocks, 1)
        self.y, self.scores = rng.integers(2, size=N_ROWS), rng.normal(size=(1, N_ROWS))
        self.weights = rng.uniform(0.5, 2, N_ROWS) * (rng.random(N_ROWS) < 0.9)
        rows = new_scored_rows(self.y, np.array([self.weights, np.zeros(N_ROWS)]), self.scores)
        self.quantization = new_quantization(N_ROWS)
        self.quantization["gradient_scale"] = self.quantization["hessian_scale"] = SCALE
        self.request = protocol.new_request(self.quantization, 1.0, False, (3, 1), 1)
        self.shards = new_shards(codes, cells, rows, self.request, n_shards)
        self.pool = new_pool((1, cells.blocks["stop"][-1]), 2, 3, n_shards)
        self.pool.has_partial[1:] = 1
        params = new_struct(
            min_rows=min_rows,
            l2=l2,
            constrained=monotone != 0,
            symmetric=False,
            random_thresholds=False,
        )
        self.splitter = new_splitter(params, self.quantization, self.layout, self.pool)
        self.nodes = np.zeros(3, NODE)
        self.nodes["lower"], self.nodes["upper"] = -np.inf, np.inf
        # The right child inherits the root's histogram.
        self.nodes["slot"] = n_shards - 1, n_shards, n_shards - 1

        self.ask(protocol.GRADIENTS)
        self.ask(protocol.START_TREE, histogram_node=0)
        self.packed = self.shards.packed[0, :N_ROWS]
        self.pool.totals[0], self.nodes["count"][0] = self.packed.sum(), (self.weights > 0).sum()
        self.search(built=0, sibling=protocol.NO_NODE, n_searches=1, n_nodes=1)

    def ask(self, kind, histogram_node=protocol.NO_NODE):
        self.request.header["kind"], self.request.header["histogram_node"] = kind, histogram_node
        for shard in range(len(self.shards.ranges)):
            slot = shard - 1 if shard else self.nodes["slot"][histogram_node]
            call_answer(self.shards, self.request, shard, self.pool.slots[slot])

    def search(self, built, sibling, n_searches, n_nodes):
        job = self.splitter.job
        job["built"], job["sibling"], job["n_searches"] = built, sibling, n_searches
        job["n_nodes"] = n_nodes
        for task in range(len(self.shards.ranges)):
            call_search(self.splitter, self.nodes, task)

    def split(self, feature):
        """Split the root by a random set of codes, and return which rows should go left."""
        self.request.goes_left[:] = np.random.default_rng(2).integers(2, size=256)
        self.request.header["feature"], self.request.header["n_nodes"] = feature, 3
        self.ask(protocol.PARTITION, histogram_node=1)
        is_left = self.request.goes_left[self.codes[feature]] == 1
        for node, rows in (1, is_left), (2, ~is_left):
            self.pool.totals[node] = self.packed[rows].sum()
            self.nodes["count"][node] = np.count_nonzero(self.weights[rows])
        self.search(built=1, sibling=2, n_searches=2, n_nodes=3)
        return is_left

    def rows_of(self, node, bag):
        ranges = self.shards.ranges[:, node, bag]
        return np.concatenate([self.shards.order[start:stop] for start, stop in ranges])

    def histogram(self, node, feature):
        """Return the sums for each code, with that of missing values last."""
        cell = self.layout.lanes["cell"][self.layout.feature_position[feature]]
        bins = self.pool.slots[self.nodes["slot"][node], 0, cell::VECTOR_LANES]
        return np.roll(bins[: self.n_codes[feature] + 1], -1)

    def unpack(self, packed):
        """Return the gradient, the Hessian and the count."""
        rest, count = np.divmod(packed, 2 ** self.quantization["count_bits"])
        gradient, hessian = np.divmod(rest, 2 ** self.quantization["hessian_bits"])
        return gradient * SCALE, hessian * SCALE, count


shapes = pytest.mark.parametrize(
    ("kind", "n_shards"), [("dense", 1), ("dense", 3), ("sparse", 1), ("sparse", 3)]
)


def test_packed_gradients_are_the_derivatives_rounded_without_bias():
    harness = Harness()
    p = 1 / (1 + np.exp(-harness.scores[0]))
    gradient, hessian, count = harness.unpack(harness.packed)
    for found, expected in (gradient, p - harness.y), (hessian, p * (1 - p)):
        errors = (found - harness.weights * expected) / SCALE
        assert np.abs(errors).max() < 1.01
        assert abs(errors.mean()) < 0.05
    assert_array_equal(count, harness.weights > 0)
    assert harness.shards.answers.root_totals.sum() == harness.packed.sum()


@shapes
@pytest.mark.parametrize("feature", [0, 1, 3])
def test_a_partition_keeps_each_side_in_order(kind, n_shards, feature):
    harness = Harness(kind, n_shards)
    is_left = harness.split(feature)
    assert 0 < is_left.sum() < N_ROWS
    for bag, in_it in (IN_BAG, harness.weights > 0), (OUT_OF_BAG, harness.weights == 0):
        assert len(harness.rows_of(0, bag)) == 0
        assert_array_equal(harness.rows_of(1, bag), np.flatnonzero(in_it & is_left))
        assert_array_equal(harness.rows_of(2, bag), np.flatnonzero(in_it & ~is_left))


@shapes
def test_built_and_subtracted_histograms_are_the_sums_by_bin(kind, n_shards):
    harness = Harness(kind, n_shards)

    def check(node, rows):
        for feature, codes in enumerate(harness.codes):
            expected = np.zeros(harness.n_codes[feature] + 1, np.int64)
            np.add.at(expected, codes[rows], harness.packed[rows])
            assert_array_equal(harness.histogram(node, feature), expected)

    check(0, np.ones(N_ROWS, bool))
    is_left = harness.split(1)
    check(1, is_left)
    check(2, ~is_left)


def naive_gains(harness, rows, goes_left, sign):
    """Return the gain of each split, given as a row of flags for `rows`."""
    params, total = harness.splitter.params, harness.packed[rows].sum()
    left = goes_left @ harness.packed[rows]
    gradient, hessian, count = harness.unpack(np.array([left, total - left, 0 * left + total]))
    allowed = count[:2].min(axis=0) >= params["min_rows"]
    value = -gradient / np.where(allowed, hessian + params["l2"], 1)
    allowed &= (value[1] - value[0]) * sign >= 0
    score = -gradient * value
    return np.where(allowed, score[0] + score[1] - score[2], 0)


@shapes
@pytest.mark.parametrize("limits", [{}, {"min_rows": 12, "l2": 5.0}, {"monotone": -1}])
def test_each_features_split_is_the_best_of_all(kind, n_shards, limits):
    harness = Harness(kind, n_shards, **limits)
    is_left = harness.split(0)
    n_useful = 0
    for (search, rows), feature in itertools.product(enumerate([is_left, ~is_left]), range(40)):
        codes, n_codes = harness.codes[feature, rows], harness.n_codes[feature]
        if harness.categorical[feature]:
            splits = np.array(list(itertools.product([False, True], repeat=n_codes + 1)))[:, codes]
        else:
            below = codes <= np.arange(n_codes)[:, None]
            splits = np.concatenate([below, below | (codes == n_codes)])
        gains = naive_gains(harness, rows, splits, harness.signs[feature])
        lane = harness.layout.feature_position[feature]
        found = harness.splitter.best_gains[search, lane]
        assert_allclose(found, max(gains.max(), 0), rtol=1e-3, atol=1e-3)
        if found > 0 and not harness.categorical[feature]:
            last_bin, missing_left = divmod(harness.splitter.best_splits[search, lane], 2)
            assert_allclose(gains[missing_left * n_codes + last_bin - 1], found, 1e-3, 1e-3)
            n_useful += 1
    assert n_useful > 10
