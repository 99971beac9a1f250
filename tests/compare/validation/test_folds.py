import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise import InputError
from classwise.compare.validation.folds import (
    cross_validation,
    holdout,
    stratified_sample,
    with_scored_sample,
)
from classwise.compare.validation.ordered import forward_in_time, in_blocks

seeded = settings(derandomize=True, deadline=None, max_examples=40)


def _classes(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes).astype(np.int32)[:, None]


@seeded
@given(st.lists(st.integers(2, 40), min_size=2, max_size=5), st.integers(2, 8), st.integers(0, 9))
def test_each_row_is_scored_once_and_classes_are_spread_evenly(sizes, k, seed):
    y = _classes(*sizes)
    validation = cross_validation(y, None, k, seed)
    assert sorted(validation.rows) == list(range(len(y)))
    counts = [np.bincount(y[fold.test, 0], minlength=len(sizes)) for fold in validation.folds]
    assert np.ptp(counts, axis=0).max() <= 1
    for fold in validation.folds:
        assert sorted([*fold.train, *fold.test]) == list(range(len(y)))
        assert len(np.unique(y[fold.train])) == len(sizes)


@seeded
@given(st.integers(0, 99))
def test_no_group_is_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    y, groups = rng.integers(3, size=(200, 1)), rng.integers(60, size=200)
    order = groups + rng.integers(8, size=200)
    for validation in (
        cross_validation(y, groups, 5, seed),
        holdout(y, groups, 0.3, seed),
        forward_in_time(order, groups, 3, None, seed),
        in_blocks(y, groups, 4, None, seed),
    ):
        assert all(not set(groups[f.train]) & set(groups[f.test]) for f in validation.folds)
        scored = groups[validation.rows]
        assert len(set(zip(scored, validation.parts, strict=True))) == len(set(scored))


def test_the_only_row_of_a_class_always_trains():
    validation = cross_validation(_classes(6, 6, 1), None, 8, 0)
    assert all(12 in fold.train for fold in validation.folds)
    assert sorted(validation.rows) == list(range(12))


def test_rare_labels_are_spread_over_the_folds():
    y = (np.random.default_rng(0).random((400, 3)) < [0.5, 0.3, 0]).astype(np.int32)
    y[:4, 2] = 1
    assert [y[fold.test, 2].sum() for fold in cross_validation(y, None, 4, 0).folds] == [1] * 4


def test_a_holdout_keeps_the_class_shares():
    y = _classes(80, 20)
    (fold,) = holdout(y, None, 0.25, 0).folds
    assert np.bincount(y[fold.test, 0]).tolist() == [20, 5]


def test_time_runs_forward_and_one_moment_is_never_cut():
    order = np.random.default_rng(0).integers(20, size=300)
    folds = forward_in_time(order, None, 4, None, 0).folds
    assert len(folds) == 4
    assert all(order[fold.train].max() < order[fold.test].min() for fold in folds)
    with pytest.raises(InputError, match="several different values"):
        forward_in_time(np.zeros(50), None, 4, None, 0)


def test_a_gap_precedes_the_scored_rows_which_are_cross_fitted_by_period():
    validation = forward_in_time(np.arange(1000), None, 4, None, 0)
    assert [fold.test.min() - fold.train.max() - 1 for fold in validation.folds] == [20] * 4
    assert (np.diff(validation.parts) >= 0).all() and validation.parts.max() == 7
    assert len(np.unique(validation.independent_units(None))) == 16


def test_blocks_are_stretches_with_a_gap_on_each_side():
    y = np.random.default_rng(0).integers(2, size=(1000, 1))
    validation = in_blocks(y, None, 4, None, 0)
    assert validation.rows.tolist() == list(range(1000))
    assert all(abs(fold.train[:, None] - fold.test).min() >= 10 for fold in validation.folds)
    (last,) = in_blocks(y, None, 4, 0.25, 0).folds
    assert last.test.tolist() == list(range(750, 1000)) and last.train.max() < 741


def test_blocks_of_a_file_sorted_by_label_have_every_class():
    y = _classes(200, 100, 1)
    for fold in in_blocks(y, None, 4, None, 0).folds:
        assert np.bincount(y[fold.test, 0]).tolist() == [50, 25] and 300 in fold.train


def test_a_sample_keeps_the_shares_and_every_class():
    y = _classes(900, 99, 1)
    sample = stratified_sample(y, np.arange(1000), 100, 0)
    np.testing.assert_allclose(np.bincount(y[sample, 0]), [90, 10, 1], atol=1)
    assert 999 in sample


def test_a_sample_keeps_each_of_several_rare_classes():
    y = _classes(990, 1, 2, 3, 4)
    assert set(y[stratified_sample(y, np.arange(1000), 20, 0), 0]) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("size", [1, 50])
def test_a_scored_sample_keeps_every_class_fold_and_part_and_trains_as_before(size):
    y = _classes(500, 300, 2)
    whole = cross_validation(y, None, 8, 0)
    sampled = with_scored_sample(whole, y, size, 0)
    assert size <= len(sampled.rows) <= size + 3 + 8
    assert set(y[sampled.rows, 0]) == {0, 1, 2}
    assert (sampled.parts == sampled.fold_of).all() and len(set(sampled.parts)) == 8
    for before, after in zip(whole.folds, sampled.folds, strict=True):
        assert after.train is before.train and set(after.test) <= set(before.test)
    assert f"a sample of {len(sampled.rows)} rows" in sampled.method
    assert with_scored_sample(whole, y, len(y), 0) is whole
