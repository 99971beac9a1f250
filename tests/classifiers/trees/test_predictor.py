import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, softmax

from classwise.classifiers.trees.predict import row_blocks
from classwise.classifiers.trees.predict.traversal import traverse
from classwise.classifiers.trees.predictor import LEAF, TreePredictor


def random_trees(seed, n_splits=6, n_classes=3, width=1, link="softmax", categories=True):
    """Six trees over four columns, of which the last may be categorical."""
    rng = np.random.default_rng(seed)
    size = 2 * n_splits + 1
    feature, child = np.full((6, size), LEAF, np.int32), rng.integers(0, 9, (6, size), np.int32)
    cover = np.ones((6, size))
    for tree in range(6):
        leaves = [0]
        for left in range(1, size, 2):
            node = leaves.pop(rng.integers(len(leaves)))
            feature[tree, node], child[tree, node] = rng.integers(4), left
            cover[tree, left : left + 2] = cover[tree, node] / 2
            leaves += [left, left + 1]
    threshold = np.where(feature == 3, rng.integers(0, 5, (6, size)), rng.normal(size=(6, size)))
    values = rng.random((9, width))
    values[:width] = np.eye(width)
    return TreePredictor(
        n_features=4,
        n_classes=n_classes,
        link=link,
        base=rng.normal(size=1 if link == "logistic" else n_classes),
        starts=np.arange(7) * size,
        feature=feature.ravel(),
        threshold=threshold.ravel(),
        child=child.ravel(),
        missing_left=rng.random(6 * size) < 0.5,
        cover=cover.ravel(),
        values=values,
        categorical=np.arange(4) == 3 if categories else None,
        category_sets=rng.integers(0, 256, (5, 32), np.uint8) if categories else None,
    )


def random_rows(seed, n_rows, missing=True):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    X[:, 3] = rng.choice([0, 1, 9, 200, 255, 256, -1, 2.5], n_rows)
    X[rng.random(X.shape) < 0.1 * missing] = np.nan
    return X


def naive_leaf(trees, root, row):
    node = root
    while (f := trees.feature[node]) != LEAF:
        value, threshold = float(row[f]), trees.threshold[node]
        if trees.categorical is not None and trees.categorical[f]:
            members = np.unpackbits(trees.category_sets[int(threshold)], bitorder="little")
            left = members[int(value)] if value in range(256) else trees.missing_left[node]
        else:
            left = trees.missing_left[node] if np.isnan(value) else value <= threshold
        node = root + trees.child[node] + (not left)
    return node


def reference_leaves(trees, X):
    """The plain traversal's leaves, numbered through all the trees."""
    return traverse(trees.arrays, X) + trees.starts[:-1]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.booleans(), st.sampled_from([np.float32, np.float64]))
def test_the_plain_traversal_follows_the_documented_rules(seed, categories, dtype):
    trees, X = random_trees(seed, 40, categories=categories), random_rows(seed, 40).astype(dtype)
    X[np.random.default_rng(seed).random(X.shape) < 0.4] = 0
    X[::3, 0] = trees.threshold[trees.feature == 0][:1].sum()  # A tie goes left.
    expected = [[naive_leaf(trees, root, row) for root in trees.starts[:-1]] for row in X]
    for form in (X, np.asfortranarray(X), sparse.csr_array(X), sparse.csc_matrix(X)):
        assert (reference_leaves(trees, form) == expected).all()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    n_splits=st.sampled_from([0, 6, 31, 32, 150, 255, 400]),
    n_rows=st.sampled_from([1, 30, 50, 300]),
    shape=st.sampled_from([(3, 1), (3, 3), (6, 6)]),
    plain=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_scores_match_the_plain_traversal(seed, n_splits, n_rows, shape, plain, dtype):
    trees = random_trees(seed, n_splits, *shape, categories=not plain)
    trees.check()
    X = random_rows(seed, n_rows, missing=not plain).astype(dtype)
    leaves = reference_leaves(trees, X)
    expected = trees.base + trees.values[trees.child[leaves]].reshape(n_rows, -1, shape[0]).sum(1)
    assert (trees.apply(X) == leaves - trees.starts[:-1]).all()
    np.testing.assert_allclose(trees.scores(X), expected)
    np.testing.assert_allclose(trees.predict_proba(sparse.csr_array(X)), softmax(expected, axis=1))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    n_splits=st.sampled_from([1, 15, 31, 32, 255, 256]),
    n_rows=st.sampled_from([42, 43, 64, 65, 513, 1100]),
    shared_bits=st.sampled_from([0, 1 << 16, 1 << 26]),
    plain=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_shared_conditions_give_the_sums_in_tree_order(
    seed, n_splits, n_rows, shared_bits, plain, dtype
):
    trees = random_trees(seed, n_splits, n_classes=2, categories=not plain)
    thresholds = np.where(trees.threshold < -1.5, np.inf, trees.threshold.round())
    trees = replace(trees, threshold=thresholds)
    distinct = random_rows(seed, 40, missing=not plain).round().astype(dtype)
    leaves = reference_leaves(trees, distinct)
    chosen = np.random.default_rng(seed).integers(40, size=n_rows)
    added = trees.values[trees.child[leaves]][chosen].reshape(n_rows, 3, 2).swapaxes(0, 1)
    expected = np.cumsum([np.broadcast_to(trees.base, (n_rows, 2)), *added], axis=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_blocks, "_SMALL_SHARED_BITS", shared_bits)
        assert (trees.staged_scores(distinct[chosen], range(4), 1) == expected).all()
    assert (trees.scores(sparse.csr_array(distinct[chosen])) == expected[-1]).all()


def test_stages_are_the_truncated_models():
    trees, X = random_trees(0, n_classes=2, link="logistic"), random_rows(0, 600)
    for n_rounds, proba in zip([0, 2, 6], trees.staged_proba(X, [0, 2, 6]), strict=True):
        shorter = trees.truncated(n_rounds)
        shorter.check()
        np.testing.assert_allclose(proba[:, 1], expit(shorter.scores(X)[:, 0]))
        np.testing.assert_allclose(proba.sum(axis=1), 1)
    with pytest.raises(ValueError, match="up to 6"):
        trees.staged_proba(X, [7])


@pytest.mark.parametrize("n_rows", [1, 100])
def test_float32_values_keep_their_side_of_a_float64_threshold(n_rows):
    value = np.float32(0.1)
    trees = random_trees(0, n_splits=1, categories=False)
    trees = replace(trees, threshold=np.full(18, np.nextafter(float(value), 0)))
    assert (trees.apply(np.full((n_rows, 4), value)) == 2).all()


@pytest.mark.parametrize(("n_classes", "width"), [(2, 2), (3, 1)])
def test_leaves_that_are_all_pure(n_classes, width):
    trees, X = random_trees(0, 20, n_classes, width), random_rows(0, 100)
    child = np.where(trees.feature == LEAF, trees.child % width, trees.child)
    trees = replace(trees, child=child, values=np.eye(width))
    for rows in (X, X[:3]):
        added = trees.values[child[trees.apply(rows) + trees.starts[:-1]]]
        expected = trees.base + added.reshape(len(rows), -1, n_classes).sum(axis=1)
        np.testing.assert_allclose(trees.scores(rows), expected)


def test_a_pickle_holds_only_the_fields():
    trees, X = random_trees(0), random_rows(0, 5)
    before = pickle.dumps(trees)
    expected = trees.predict_proba(X)
    assert pickle.dumps(trees) == before
    assert (pickle.loads(before).predict_proba(X) == expected).all()


@pytest.mark.parametrize(
    ("field", "index", "value"),
    [
        ("child", 0, 0),
        ("child", 0, 12),
        ("child", 0, 3),
        ("child", -1, 9),
        ("child", -1, -1),
        ("feature", 0, 4),
        ("feature", 0, -2),
        ("starts", 1, 0),
        ("starts", -1, 99),
        ("threshold", slice(None), 5),
        ("threshold", -1, np.nan),
        ("cover", 0, 0),
        ("values", 0, np.inf),
    ],
)
def test_check_refuses_damage(field, index, value):
    trees = random_trees(0)
    getattr(trees, field)[index] = value
    with pytest.raises(ValueError, match="expected"):
        trees.check()


def test_a_row_scores_the_same_in_any_row_block():
    trees, X = random_trees(0, n_splits=150), random_rows(0, 25_000)
    expected = np.concatenate([trees.scores(part) for part in np.split(X, 100)])
    for n_jobs in (1, 3):
        assert (trees.scores(X, n_jobs) == expected).all()


@pytest.mark.parametrize("cover", [1.0, 5e-324, 1e308])
def test_more_well_covered_splits_than_the_top_levels_hold(cover):
    trees, X = random_trees(0, n_splits=400), random_rows(0, 60)
    expected = reference_leaves(trees, X)
    trees = replace(trees, cover=np.full_like(trees.cover, cover))
    assert (trees.apply(X) + trees.starts[:-1] == expected).all()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    n_splits=st.sampled_from([0, 1, 40]),
    n_trees=st.sampled_from([1, 2]),
    n_rows=st.sampled_from([1, 33, 5200]),
    width=st.sampled_from([3, 6]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_few_trees_match_the_plain_traversal(seed, n_splits, n_trees, n_rows, width, dtype):
    trees = random_trees(seed, n_splits, width, width, "mean", categories=False).subset(0, n_trees)
    trees = replace(trees, base=trees.base * (seed % 2))
    rng, distinct = np.random.default_rng(seed), random_rows(seed, 50).astype(dtype)
    distinct[rng.random(distinct.shape) < 0.6] = 0
    leaves = reference_leaves(trees, distinct)
    chosen = rng.integers(50, size=n_rows)
    X, leaves = distinct[chosen], leaves[chosen]
    expected = (trees.base + trees.values[trees.child[leaves]].sum(axis=1)) / n_trees
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    for form in (X, np.asfortranarray(X), strided, sparse.csr_array(X), sparse.csc_matrix(X)):
        assert (trees.apply(form) == leaves - trees.starts[:-1]).all()
        np.testing.assert_allclose(trees.predict_proba(form), expected)
        assert (trees.predict_indices(form) == expected.argmax(axis=1)).all()
