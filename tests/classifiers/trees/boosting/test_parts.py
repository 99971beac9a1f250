"""Boosting on rows in parts, against the fit in memory. All the data is made up."""

import math
from fractions import Fraction
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss

from classwise import HistGradientBoostingClassifier
from classwise.classifiers.trees.bin_search import search_sorted
from classwise.classifiers.trees.boosting import plan
from classwise.classifiers.trees.boosting.parts import (
    Part,
    disk_bytes,
    fit,
    fit_parts,
    least_memory,
    relay,
)
from classwise.classifiers.trees.boosting.parts.part import _exact_sums

STYLES = [
    (2, {}),
    (2, {"subsample": 0.6, "colsample_bytree": 0.7, "max_features": 0.6, "random_strength": 1}),
    (2, {"symmetric": True, "max_leaf_nodes": 16, "splitter": "random"}),
    (2, {"monotonic_cst": [1, 0, 0, 0, -1, 0], "interaction_cst": "pairwise"}),
    (2, {"max_leaf_nodes": 60, "max_depth": 7, "min_samples_leaf": 5}),
    (3, {"class_weight": "balanced"}),
    (6, {"multi_strategy": "multi_output_tree", "class_weight": {0: 0.0}}),
]


def made_up(n_rows=3000, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6))
    X[:, 1], X[:, 3] = np.maximum(X[:, 1], 0.5), rng.integers(9, size=n_rows)
    signal = np.column_stack([X[:, :3], np.sin(3 * X[:, 3])]) @ rng.normal(size=(4, n_classes))
    y = (signal + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    X[:, [0, 3]] = np.where(rng.random((n_rows, 2)) < 0.15, np.nan, X[:, [0, 3]])
    return Part(X, y, rng.uniform(0.5, 2, n_rows).astype(np.float32))


def booster(**parameters):
    usual = {"max_iter": 4, "random_state": 0, "early_stopping": False, "categorical_features": [3]}
    return HistGradientBoostingClassifier(**usual | parameters)


def loaders(rows, cuts=()):
    return [
        partial(Part, *(None if array is None else array[start:stop] for array in rows))
        for start, stop in pairwise([0, *cuts, len(rows.y)])
    ]


def fitted(rows, cuts=(), options=None, **parameters):
    n_classes = rows.y.max() + 1
    return fit_parts(booster(**parameters), loaders(rows, cuts), rows.X, n_classes, **options or {})


def assert_same_model(model, expected):
    for name in ("feature", "threshold", "child", "missing_left", "cover", "values", "base"):
        assert_array_equal(getattr(model.predictor_, name), getattr(expected.predictor_, name))
    assert_array_equal(model.train_score_, expected.train_score_)
    assert_array_equal(model.validation_score_, expected.validation_score_)


@pytest.mark.parametrize(("n_classes", "style"), STYLES)
def test_the_trees_are_those_of_a_fit_in_memory(n_classes, style):
    rows = made_up(n_classes=n_classes)
    model, expected = fitted(rows, [700], **style), booster(**style).fit(*rows[:3])
    model.predictor_.check()
    # The two round their gradients differently, so splits of equal gain may come in either order.
    assert_array_equal(np.sort(model.predictor_.cover), np.sort(expected.predictor_.cover))
    assert_allclose(model.predict_proba(rows.X), expected.predict_proba(rows.X), atol=1e-5)
    assert_allclose(model.train_score_, expected.train_score_, rtol=1e-5)


@pytest.mark.parametrize(("n_classes", "style"), STYLES)
def test_cuts_threads_and_files_never_change_the_model(n_classes, style, tmp_path):
    rows = made_up(n_classes=n_classes)
    rows = rows._replace(held_out=np.arange(len(rows.y)) % 7 == 0)
    expected = fitted(rows, n_jobs=1, **style)
    least = least_memory(booster(**style), 6, n_classes)
    assert_same_model(fitted(rows, [0, 1, 1, 530, 2999], n_jobs=3, **style), expected)
    for room in (0, 40_000):  # Nothing is resident, or a part of the rows' state.
        options = {"folder": tmp_path, "memory": least + room}
        assert_same_model(fitted(rows, [17, 2000], options, **style), expected)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("n_classes", "style"), [*STYLES, (2, {"max_depth": 4, "subsample": 0.2})])
def test_splitting_ahead_changes_nothing(n_classes, style, monkeypatch):
    rows = made_up(n_classes=n_classes)
    rows.X[:, 5] = rows.X[:, 2]  # Their splits tie.
    model = fitted(rows, **style)
    for room in (0, 300_000):
        with monkeypatch.context() as patch:
            patch.setattr(relay, "AHEAD_BYTES", room)
            assert_same_model(fitted(rows, **style), model)
    monkeypatch.setattr(plan, "POOL_BYTES", 600_000)  # Leaves split ahead lose their histograms.
    assert_same_model(fitted(rows, **style), model)


@pytest.mark.parametrize(
    ("style", "most"),
    [({"max_leaf_nodes": 128}, 25), ({"max_leaf_nodes": 64, "max_depth": 6}, 9)],
)
def test_a_tree_takes_about_a_batch_a_level(style, most, monkeypatch):
    batches, ask = [], fit._LocalStore.ask
    monkeypatch.setattr(fit._LocalStore, "ask", lambda *a: batches.append(a) or ask(*a))
    model = fitted(made_up(20_000), max_iter=1, **style)
    assert len(model.predictor_.values) > 0.9 * style["max_leaf_nodes"]
    assert len(batches) <= most


def test_sums_past_one_shards_bits_are_right(monkeypatch):
    # Eleven bits count a shard's rows. Every gradient of the second half has the same sign.
    monkeypatch.setattr(fit, "MAX_SHARD_ROWS", 2047)
    X = np.arange(40_000.0)[:, None] // 200
    rows = Part(X, (X[:, 0] >= 100).astype(int))
    model = fitted(rows, range(2000, 40_000, 2000), categorical_features=None, max_leaf_nodes=2)
    assert_array_equal(model.predictor_.cover[:3], [40_000, 20_000, 20_000])
    assert model.predictor_.threshold[0] == 99.5
    assert_allclose(model.predictor_.values[:2, 0], [-0.2, 0.2], rtol=1e-5)


def test_what_the_sample_lacks_is_still_learned():
    X = np.random.default_rng(0).normal(size=(2000, 2)).astype(np.float32)
    X[1500:, 0] = np.nan
    rows = Part(X, (np.isnan(X[:, 0]) | (X[:, 0] < -0.5)).astype(int))
    estimator = booster(categorical_features=None, max_leaf_nodes=2, learning_rate=1, max_iter=1)
    model = fit_parts(estimator, loaders(rows, [1000]), X[:1000].astype(float), 3)
    assert model.score(X, rows.y) > 0.99
    assert_allclose(
        -model.train_score_[-1], log_loss(rows.y, model.predict_proba(X), labels=[0, 1, 2]), 1e-4
    )


def test_early_stopping_watches_the_held_out_rows_alone():
    rows, held_out, seen = made_up(), np.arange(3000) >= 2400, []
    style = {"early_stopping": True, "max_iter": 200, "learning_rate": 0.5, "n_iter_no_change": 3}
    model = fitted(rows._replace(held_out=held_out), [2500], {"progress": seen.append}, **style)
    assert model.n_iter_ == model.best_iteration_ + 3 < 200
    assert model.predictor_.cover[0] == 2400
    X, y, weight = (array[held_out] for array in rows[:3])
    assert_allclose(seen[-1].loss, log_loss(y, model.predict_proba(X), sample_weight=weight), 1e-5)
    expected = [(1, 0), (2, 0)] + [(2, done + 1) for done in range(model.n_iter_)]
    assert [state[:2] for state in seen] == expected
    assert math.isnan(seen[0].loss)


def test_progress_can_end_the_fit_and_keep_its_trees():
    def stop(state):
        if state.rounds == 2:
            raise StopIteration

    rows = made_up(n_classes=3)
    assert_same_model(fitted(rows, options={"progress": stop}), fitted(rows, max_iter=2))


def test_sparse_parts_give_the_dense_model():
    rows = made_up()
    rows.X[np.abs(rows.X) < 0.8] = 0
    assert_same_model(fitted(rows._replace(X=sparse.csr_array(rows.X)), [900]), fitted(rows))


def test_files_are_within_their_bound_and_go_after_an_interrupt(tmp_path):
    def interrupt(state):
        if state.rounds:
            size = sum(path.stat().st_size for path in tmp_path.glob("*/*"))
            assert 0.5 < size / disk_bytes(booster(), 3000, 6, 2) <= 1
            raise KeyboardInterrupt

    options = {"folder": tmp_path, "memory": least_memory(booster(), 6, 2), "progress": interrupt}
    with pytest.raises(KeyboardInterrupt):
        fitted(made_up(), [1000], options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.ones((5, 4))}, "6 columns"),
        ({"X": np.full((5, 6), np.inf)}, "infinity"),
        ({"X": np.full((5, 6), 300.0)}, "Categorical column 3 holds 300"),
        ({"y": np.full(5, 2)}, "positions from 0 to 1"),
        ({"y": np.zeros(4, int)}, "same rows"),
        ({"weight": np.full(5, np.nan)}, "numbers from 0"),
        ({"weight": np.zeros(5)}, "No training row"),
        ({"held_out": np.ones(5, bool)}, "No training row"),
    ],
)
def test_a_bad_part_is_refused(change, message):
    part, model = Part(np.ones((5, 6)), np.arange(5) % 2)._replace(**change), booster()
    with pytest.raises(ValueError, match=message):
        fit_parts(model, [lambda: part], made_up().X, 2)
    assert not hasattr(model, "classes_")


def test_too_little_memory_is_refused_before_loading():
    with pytest.raises(ValueError, match=f"needs {least_memory(booster(), 6, 2):,} bytes"):
        fit_parts(booster(), [pytest.fail], made_up().X, 2, memory=1000)


def test_weights_are_added_without_rounding():
    rng = np.random.default_rng(0)
    y, weight = rng.integers(3, size=500), (10 ** rng.uniform(-40, 30, 500)).astype(np.float32)
    expected = [sum(map(Fraction, weight[y == k].tolist())) for k in range(3)]
    assert _exact_sums(y, weight, 3).tolist() == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_edges", [1, 8, 16, 17, 255])
def test_search_sorted_is_numpys(dtype, n_edges):
    edges = np.append(np.sort(np.random.default_rng(0).normal(size=n_edges - 1)), np.inf)
    near = edges[:-1].astype(dtype)
    values = np.concatenate(
        [near, np.nextafter(near, 9), np.nextafter(near, -9), dtype([np.nan, 0])]
    )
    assert_array_equal(search_sorted(edges, values), edges.searchsorted(values))
