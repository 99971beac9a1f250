import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from classwise.classifiers.trees.binning import bin_features


def awkward_matrix(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    X[:, 1] = rng.integers(-3, 4, n_rows)
    X[:, 2] = 1.7e9 + rng.integers(0, 40, n_rows)
    X[rng.random(n_rows) < 0.8, 3] = 0
    X[rng.random(n_rows) < 0.3, 4] = np.nan
    X[:, 5] = rng.choice([np.nan, 0.0, -1.0])
    return X


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 700), st.sampled_from([2, 5, 255]))
def test_codes_agree_with_thresholds(seed, n_rows, max_bins):
    X = awkward_matrix(seed, n_rows)
    binned = bin_features(X, max_bins)
    for f, (values, codes) in enumerate(zip(X.T, binned.by_column(), strict=True)):
        present, n_bins = ~np.isnan(values), binned.bins.counts[f]
        assert n_bins == min(max_bins, len(np.unique(values[present])))
        assert (codes[~present] == n_bins).all()
        assert binned.bins.has_missing[f] == (~present).any()
        thresholds = binned.bins.thresholds(np.full(n_bins, f), np.arange(n_bins))
        assert (codes[present] == np.searchsorted(thresholds, values[present])).all()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 700))
def test_layout_changes_nothing(seed, n_rows):
    X = awkward_matrix(seed, n_rows)
    expected = bin_features(X)
    every_bin = np.nonzero(np.arange(255) < expected.bins.counts[:, None])
    for other in (np.asfortranarray(X), sparse.csr_array(X), np.repeat(X, 2, axis=1)[:, ::2]):
        binned = bin_features(other)
        assert (binned.by_column() == expected.by_column()).all()
        assert (binned.bins.counts == expected.bins.counts).all()
        assert (binned.bins.thresholds(*every_bin) == expected.bins.thresholds(*every_bin)).all()


def test_a_common_value_does_not_use_up_the_bins():
    values = np.concatenate([np.arange(1000.0), np.full(9000, 5000.0)])
    counts = np.bincount(bin_features(values[:, None], 11).by_column()[0])
    assert counts.tolist() == [100] * 10 + [9000]


def test_no_limit_gives_ranks():
    X = np.random.default_rng(0).integers(0, [3, 900], (2000, 2)).astype(float)
    binned = bin_features(X, None)
    ranks = [np.unique(column, return_inverse=True)[1] for column in X.T]
    assert (binned.by_column()[0] == ranks[0]).all()
    assert (binned.ranks[0] == ranks[1]).all()


def test_neighbouring_and_infinite_values_are_separated():
    values = np.array([-np.inf, 1.0, np.nextafter(1.0, 2), 1e308, 1.7e308, np.inf])
    thresholds = bin_features(values[:, None]).bins.thresholds(np.zeros(5, int), np.arange(5))
    assert ((values[:-1] <= thresholds) & (thresholds < values[1:])).all()


def test_a_category_is_its_own_bin():
    X = np.array([[7.0], [0], [np.nan], [3]])
    assert bin_features(X, 2, np.array([True])).by_column().tolist() == [[7, 0, 8, 3]]


@pytest.mark.parametrize("wrong", [-1, 0.5, 255, np.inf])
def test_a_category_must_be_a_code(wrong):
    with pytest.raises(ValueError, match="Categorical column 0 holds"):
        bin_features(np.array([[0.0], [wrong]]), categorical=np.array([True]))


@pytest.mark.parametrize("n_values", [1, 15, 16, 17, 255, 256, 257, 4096, 4097, 70_000])
@pytest.mark.parametrize("has_missing", [False, True])
def test_ranks_are_right_at_every_depth_of_the_search(n_values, has_missing):
    ranks = np.random.default_rng(0).permutation(n_values + has_missing)
    binned = bin_features(np.where(ranks < n_values, ranks - 9.0, np.nan)[:, None], None)
    assert ((binned.ranks if len(ranks) > 256 else binned.by_column()) == ranks[None]).all()
    assert len(binned.ranks) + len(binned.by_column()) == 1
