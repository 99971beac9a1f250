import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_distances

from classwise.classifiers.neighbors.search import NeighborSearch


def naive(X, queries, k, p=2.0):
    distances = cdist(queries, X, "minkowski", p=p or np.inf)
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def assert_exact(X, queries, k, p=2.0, form=np.asarray):
    distances, rows = NeighborSearch(form(X), p=p).nearest(form(queries), k)
    expected = naive(X, queries, k, p)
    assert_allclose(distances, expected[0], rtol=1e-12)
    assert_array_equal(rows, expected[1])


def mostly_zeros(rng, shape):
    return rng.normal(size=shape) * (rng.random(shape) < 0.05)


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(0, 3, shape).astype(float),
    "offset": lambda rng, shape: 1.7e9 + rng.integers(0, 400, shape) / 4,
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "far clusters": lambda rng, shape: (
        rng.normal(size=shape) + 1e7 * rng.integers(0, 3, (shape[0], 1))
    ),
    "uneven scales": lambda rng, shape: rng.normal(size=shape) * np.logspace(-2, 2, shape[1]),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-40,
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e40,
    "constant": lambda rng, shape: np.full(shape, 5.0),
}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    kind=st.sampled_from(sorted(KINDS)),
    n_samples=st.integers(1, 1500),
    n_queries=st.integers(1, 200),
    n_features=st.sampled_from([1, 2, 3, 15, 16, 17, 70]),
    k=st.integers(1, 90),
    p=st.sampled_from([2.0, 2.0, 1.0, None]),
    seed=st.integers(0, 1000),
)
def test_the_search_equals_sorting_all_distances(
    kind, n_samples, n_queries, n_features, k, p, seed
):
    rows = KINDS[kind](np.random.default_rng(seed), (n_samples + n_queries, n_features))
    assert_exact(rows[:n_samples], rows[n_samples:], min(k, n_samples), p)


@pytest.mark.parametrize("p", [0.5, 1.5, 3.0, 12.0])
def test_any_order(p):
    rows = np.random.default_rng(0).normal(size=(2300, 5))
    assert_exact(rows[:2000], rows[2000:], 4, p)


@pytest.mark.parametrize("shape", [(20_000, 2), (5000, 12), (400, 784)])
def test_deep_trees_and_wide_rows_in_float32(shape):
    X = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    assert_exact(X[300:], X[:300], 5)


def test_rows_near_a_subspace_are_pruned_by_its_axes():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5200, 4)) @ rng.normal(size=(4, 61)) + rng.normal(size=(5200, 61)) / 99
    rows[::100] += 1e4
    search = NeighborSearch(rows[:5000])
    assert_array_equal(search.nearest(rows[5000:], 5)[1], naive(rows[:5000], rows[5000:], 5)[1])
    assert search._index(None).quantiser.axes is not None


@pytest.mark.parametrize("kind", ["normal", "ties", "heavy tails", "far clusters"])
def test_many_neighbours_in_a_tree_of_several_subtrees(kind):
    rows = KINDS[kind](np.random.default_rng(0), (40_040, 3))
    assert_exact(rows[40:], rows[:40], 300)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((100_000, 28), np.float32), ((300_000, 2), np.float64), ((1500, 3000), np.float32)],
)
def test_the_working_memory_is_under_twice_the_rows(shape, dtype):
    X = np.random.default_rng(0).random(shape, dtype)
    NeighborSearch(X[:200]).nearest(X[:100], 5)  # Compiling takes memory too.
    tracemalloc.start()
    NeighborSearch(X).nearest(X[:100], 5, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


def test_queries_far_outside_the_rows():
    rng = np.random.default_rng(0)
    assert_exact(rng.normal(size=(900, 3)), 1e5 * rng.normal(size=(100, 3)), 3)


def test_distances_that_overflow_still_name_real_rows():
    X = 1e300 * np.random.default_rng(0).normal(size=(300, 3))
    rows = NeighborSearch(X).nearest(X[:5], 3)[1]
    assert_array_equal(rows[:, 0], np.arange(5))
    assert rows.max() < len(X)


@pytest.mark.parametrize("p", [1.0, 2.0])
def test_sparse_rows_with_ties_and_an_offset(p):
    rows = np.round(2 * mostly_zeros(np.random.default_rng(0), (700, 90)))
    assert_exact(rows[:600], rows[600:], 7, p, sparse.csr_array)
    rows[:, 0] += 1.7e9
    assert_exact(rows[:600], rows[600:], 7, p, sparse.csr_array)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("asked", [np.asarray, sparse.csr_array])
def test_cosine_distances_with_rows_of_zeros(stored, asked):
    rows = mostly_zeros(np.random.default_rng(0), (260, 60))
    rows[[0, -1]] = 0
    X, queries = rows[:200], rows[200:]
    distances, found = NeighborSearch(stored(X), "cosine").nearest(asked(queries), 200)
    expected = cosine_distances(queries, X)
    assert_allclose(distances, np.sort(expected, axis=1), atol=1e-12)
    assert_allclose(distances, np.take_along_axis(expected, found, axis=1), atol=1e-12)


def test_precomputed_distances_dense_or_sparse():
    given = np.array([[3.0, 1, 1, 0], [2, 5, 4, 9]])
    search = NeighborSearch(np.zeros((4, 4)), "precomputed")
    assert_array_equal(search.nearest(given, 2)[1], [[3, 1], [0, 2]])
    assert_array_equal(search.nearest(sparse.csr_array(given), 2)[1], [[1, 2], [0, 2]])
    with pytest.raises(ValueError, match="only 3"):
        search.nearest(sparse.csr_array(given), 4)
    with pytest.raises(ValueError, match="Negative"):
        search.nearest(-given, 1)


def test_the_index_is_not_pickled():
    X = np.random.default_rng(0).normal(size=(500, 4))
    search = NeighborSearch(X)
    before = len(pickle.dumps(search))
    search.nearest(X, 1)
    assert len(pickle.dumps(search)) == before
