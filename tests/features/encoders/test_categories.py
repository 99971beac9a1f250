import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from tests.features.tables import category, dense, encode, names, table_of


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_onehot_pools_rare_unseen_and_missing_levels():
    table = table_of(c=category([*"aaabbbcd", "e", None]))
    encoder, _ = encode(table.take(slice(8)))
    assert names(encoder, table) == ["c is a", "c is b", "c is a rare value"]
    assert_array_equal(encoder.transform(table), np.eye(3)[[0, 0, 0, 1, 1, 1, 2, 2, 2, 2]])


def test_two_levels_take_one_column():
    table = table_of(c=category("aaabb"))
    encoder, X = encode(table)
    assert (names(encoder, table), X.tolist()) == (["c is b"], [[0], [0], [0], [1], [1]])


def test_sparse_agrees_with_scikit_learn(random):
    values = random.choice(list("abcdefghijk"), (90, 2))
    X = encode(table_of(a=category(values[:, 0]), b=category(values[:, 1])), categories="sparse")[1]
    assert_array_equal(X.toarray(), OneHotEncoder().fit_transform(values).toarray())


def test_native_codes_name_their_levels_and_give_way_to_target_encodings():
    table = table_of(
        few=category([*"aac" * 199, "c", None, "b"]), many=category(np.arange(600) // 2)
    )
    encoder, _ = encode(table.take(slice(598)), categories="native")
    assert encoder.categorical.tolist() == [True, False, False]
    assert encoder.describe(table.layout)[0].values == ("a", "c")
    assert_array_equal(encoder.transform(table)[-4:, 0], [1, 1, np.nan, 1])


def test_target_encodings_are_smoothed_weighted_log_odds(random):
    levels, y, weight = random.integers(5, size=200), random.random(200) < 0.3, random.random(200)
    table = table_of(c=category(levels))
    encoder, _ = encode(table, y, weight, categories="target")
    weight = weight / weight.mean()
    prior = (weight @ y + 0.5) / 201
    share = (np.bincount(levels, weight * y) + 4 * prior) / (np.bincount(levels, weight) + 4)
    shift = np.log(share / (1 - share)) - np.log(prior / (1 - prior))
    expected = np.column_stack([shift, np.log1p(np.bincount(levels)) / 4])[levels]
    assert_allclose(encoder.transform(table), expected, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4, 30])
def test_a_row_never_sees_its_own_label(random, n_classes):
    table = table_of(c=category(random.integers(20, size=200)))
    y = np.arange(200) % n_classes
    X = encode(table, y, categories="target")[1]
    assert X.shape[1] == {2: 2, 4: 5, 30: 9}[n_classes]
    for row in range(5):
        changed = y.copy()
        changed[row] = (y[row] + 1) % n_classes
        after = encode(table, changed, categories="target")[1]
        assert_allclose(after[row], X[row], atol=1e-6)
        assert not np.allclose(after, X)


def test_a_row_never_sees_the_labels_of_its_group(random):
    groups = np.arange(400) // 4
    y = random.integers(2, size=100)[groups]
    X = encode(table_of(c=category(groups)), y, groups=groups, categories="target")[1]
    assert not X[:, 0].any()


def test_many_outputs_have_a_bounded_width(random):
    table = table_of(c=category(random.integers(9, size=99)))
    assert encode(table, random.integers(2, size=(99, 40)), categories="target")[1].shape[1] == 9


@pytest.mark.parametrize("style", ["onehot", "native", "target", "sparse"])
def test_levels_of_one_training_row_and_of_none_are_alike(style):
    table = table_of(c=category([*"aabbbbcde", None, *"cfgg"]))
    encoder, _ = encode(table.take(slice(10)), categories=style, min_level_rows=1)
    X = dense(encoder.transform(table))
    assert (X[[7, 8, 10, 11, 12, 13]] == X[6]).all()
    assert not any((X[row] == X[6]).all() for row in (0, 3, 9))


def test_crosses_see_what_neither_column_does(random):
    a, b = random.integers(6, size=(2, 2000))
    table, y = table_of(a=category(a), b=b.astype(float)), (a + b) % 2
    settings = {"crosses": 1, "repeated_numbers": True}
    encoder, _ = encode(table.take(slice(1000)), y[:1000], **settings)
    assert encoder.describe(table.layout)[-2].columns == (0, 1)
    assert roc_auc_score(y[1000:], encoder.transform(table)[1000:, -2]) == 1
    X = encode(table, y, categories="sparse", **settings)[1].toarray()[:, -36:]
    assert_array_equal(X @ X.T, (a == a[:, None]) & (b == b[:, None]))
