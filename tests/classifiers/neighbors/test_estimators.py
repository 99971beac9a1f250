from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as reference
from sklearn.model_selection import cross_val_score

from classwise import KNeighborsClassifier, KNeighborsRegressor
from classwise.classifiers.neighbors.search import NeighborSearch

rng = np.random.default_rng(0)
X, QUERIES = rng.normal(size=(400, 6)), rng.normal(size=(90, 6))
Y = np.digitize(X[:, 0] + X[:, 1], [-1, 0, 1])
SETTINGS = [
    {},
    {"weights": "distance", "n_neighbors": 8},
    {"weights": lambda distances: np.exp(-distances)},
    {"metric": "manhattan", "algorithm": "kd_tree"},
    {"metric": "chebyshev", "algorithm": "ball_tree"},
    {"metric": "cosine", "algorithm": "brute"},
    {"p": 3},
    {"p": np.inf},
]


@pytest.mark.parametrize("params", SETTINGS)
def test_the_classifier_agrees_with_scikit_learn(params):
    ours = KNeighborsClassifier(**params).fit(X, Y)
    theirs = reference.KNeighborsClassifier(**params).fit(X, Y)
    assert ours.effective_metric_ == theirs.effective_metric_
    for queries in QUERIES, None:
        assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-9)
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-9)


@pytest.mark.parametrize("params", SETTINGS[:3])
@pytest.mark.parametrize("y", [X[:, 0], X[:, :1], X[:, :3]], ids=["flat", "column", "matrix"])
def test_the_regressor_agrees_with_scikit_learn(params, y):
    queries = np.vstack([QUERIES, X[:3]])
    expected = reference.KNeighborsRegressor(**params).fit(X, y).predict(queries)
    found = KNeighborsRegressor(**params).fit(X, y).predict(queries)
    assert_allclose(found, expected, strict=True)


def test_several_outputs():
    y = np.column_stack([Y, X[:, 2] > 0])
    ours = KNeighborsClassifier(weights="distance").fit(X, y)
    theirs = reference.KNeighborsClassifier(weights="distance").fit(X, y)
    assert_array_equal(ours.predict(QUERIES), theirs.predict(QUERIES))
    assert_allclose(
        np.hstack(ours.predict_proba(QUERIES)), np.hstack(theirs.predict_proba(QUERIES))
    )


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_the_graph_agrees_with_scikit_learn(mode):
    ours = KNeighborsClassifier().fit(X, Y).kneighbors_graph(QUERIES, 3, mode)
    theirs = reference.KNeighborsClassifier().fit(X, Y).kneighbors_graph(QUERIES, 3, mode)
    assert type(ours) is type(theirs)
    assert_allclose(ours.toarray(), theirs.toarray())


def test_precomputed_distances_in_cross_validation():
    given = cross_val_score(KNeighborsClassifier(metric="precomputed"), cdist(X, X), Y)
    assert_array_equal(given, cross_val_score(KNeighborsClassifier(), X, Y))


def test_a_large_offset_does_not_hurt():
    offset = 1.7e9
    model = KNeighborsClassifier(1).fit([[offset], [offset + 3]], ["a", "b"])
    assert model.predict([[offset + 2.25]]) == "b"
    assert model.kneighbors([[offset + 2.25]])[0] == 0.75


def test_equal_distances_go_by_row_number():
    model = KNeighborsClassifier(2).fit([[1, 0], [0, 1], [-1, 0], [0, -1]], [0, 1, 2, 3])
    assert_array_equal(model.kneighbors([[0, 0]], return_distance=False), [[0, 1]])


@pytest.mark.parametrize("near, far", ["ab", "ba"])
def test_a_tied_vote_goes_to_the_nearer_class(near, far):
    model = KNeighborsClassifier(2).fit([[3], [1]], [far, near])
    proba = model.predict_proba([[0]])
    assert model.predict([[0]]) == model.classes_[proba.argmax()] == near
    assert_allclose(proba, 0.5, rtol=1e-14)


def test_a_row_is_not_its_own_neighbour_among_duplicates():
    rows = KNeighborsClassifier(2).fit(np.zeros((5, 1)), [0] * 5).kneighbors()[1]
    assert_array_equal(rows, [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]])


@pytest.mark.parametrize(
    "params, rows, message",
    [
        ({"n_neighbors": 401}, X, "n_neighbors <= n_samples_fit"),
        ({"metric_params": {"w": 1}}, X, "metric_params"),
        ({"p": None}, X, "'p' must be"),
        ({"metric": "precomputed"}, X, "square"),
        ({"metric": "chebyshev"}, sparse.csr_array(X), "sparse"),
        ({"weights": np.zeros_like}, X, "zero weights"),
        ({"weights": np.negative}, X, "at least 0"),
    ],
)
def test_mistakes_are_named(params, rows, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(**params).fit(rows, Y).predict(rows)


def test_one_search_serves_every_k():
    predictor = replace(KNeighborsClassifier(weights="distance").fit(X, Y).predictor_, smoothing=2)
    for k, proba in zip([1, 9, 4], predictor.predict_proba_by_k(QUERIES, [1, 9, 4]), strict=True):
        assert_array_equal(proba, replace(predictor, n_neighbors=k).predict_proba(QUERIES))
        plain = (
            reference.KNeighborsClassifier(k, weights="distance").fit(X, Y).predict_proba(QUERIES)
        )
        assert_allclose(proba, (k * plain + 2 * np.bincount(Y) / len(Y)) / (k + 2))


def stray_column():
    rows = sparse.csr_array(X)
    rows.indices[0] = 6
    return rows


@pytest.mark.parametrize(
    "change",
    [
        {"y": np.full((400, 1), 4, np.int32)},
        {"y": np.zeros((399, 1), np.int32)},
        {"n_neighbors": 401},
        {"weights": "other"},
        {"smoothing": -1.0},
        {"search": NeighborSearch(X * np.nan)},
        {"search": NeighborSearch(X, p=0.0)},
        {"search": NeighborSearch(stray_column())},
    ],
)
def test_a_damaged_record_is_refused(change):
    with pytest.raises(ValueError, match="expected"):
        replace(KNeighborsClassifier().fit(X, Y).predictor_, **change).check()
