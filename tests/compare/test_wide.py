"""Made-up tables with more numbers than rows: screening, shrunken centroids and whole runs."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_selection import f_classif
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestCentroid

import classwise as cw
from classwise.classifiers.discriminant.centroids import ShrunkenCentroids
from classwise.compare.search.portfolio import Portfolio
from tests.features.tables import encode, names, table_of


def genes(n_rows, n_columns, seed=0, shift=1.3, n_classes=2):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n_rows, n_columns)), np.arange(n_rows) % n_classes
    X[:, :10] += shift * y[:, None]
    return X, rng.permutation(n_classes)[y] if n_classes > 2 else y


def frame(X):
    return pl.DataFrame(X, [f"g{j}" for j in range(X.shape[1])], orient="row")


def screened(X, y, count, **options):
    table = table_of(**frame(X).to_dict())
    return names(encode(table, y, numbers="raw", screen=count, **options)[0], table)


def test_screening_keeps_the_numbers_of_highest_f():
    X, y = genes(60, 200, n_classes=3)
    expected = np.sort(np.argsort(-f_classif(X, y)[0])[:25])
    assert screened(X + 1e6, y, 25) == [f"g{j}" for j in expected]


def test_screening_takes_weights_as_repeats_and_passes_over_blanks_and_constants():
    X, y = genes(60, 100)
    X[::7, :50], X[:, 98], X[:, 99] = np.nan, np.nan, 0.1
    repeats = np.arange(60) % 3
    kept = screened(X, y, 20, weight=repeats * 1.0)
    assert kept == screened(X.repeat(repeats, 0), y.repeat(repeats), 20)
    assert {f"g{j}" for j in range(10)} <= set(kept) and not {"g98", "g99"} & set(kept)
    assert "g70" in screened(X, y, 3, monotone=("g70",))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shrunken_centroids_match_scikit_learns(n_classes):
    X, y = genes(60, 40, shift=0.8, n_classes=n_classes)
    theirs = NearestCentroid(shrink_threshold=0.7).fit(X, y)
    # Its scale is twice ours, so its threshold is half.
    scale = (theirs.within_class_std_dev_ + np.median(theirs.within_class_std_dev_)) / 2
    distances = (((X[:, None] - theirs.centroids_) / scale) ** 2).sum(axis=2)
    expected = np.exp(-distances / 2) / np.exp(-distances / 2).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(ShrunkenCentroids(1.4).fit(X, y).predict_proba(X), expected, 1e-5)


def test_spike_and_slab_keeps_clear_shifts_whole_and_drops_noise():
    X, y = genes(400, 200)
    whole = ShrunkenCentroids().fit(X, y).predictor_.coef[:, 0]
    shares = ShrunkenCentroids(4, spike_and_slab=True).fit(X, y).predictor_.coef[:, 0] / whole
    assert shares[:10].min() > 0.99 and np.median(shares[10:]) < 0.001


def test_a_wide_run_finds_the_few_columns_that_matter(tmp_path):
    (X, y), (new, new_y) = genes(80, 1200), genes(300, 1200, seed=1)
    data = frame(X).with_columns(sick=y)
    run = cw.train(data, "sick", models="logistic,bayes,tree", folds=4, shuffle=True)
    tried = [result.member.name.split(", ")[1] for result in run.comparison.search.results[:2]]
    assert tried == ["elastic net", "shrunken centroids"]
    run.model.save(tmp_path / "m.classwise")
    model = cw.load(tmp_path / "m.classwise")
    proba = model.predict_proba(frame(new))
    assert log_loss(new_y, proba) < 0.2
    for row in new[:1], frame(new[:1]).to_pandas(), frame(new).row(0, named=True):
        np.testing.assert_allclose(model.predict_proba(row), proba[:1], rtol=1e-5)
    assert run.importance()["column"][0] in frame(X).columns[:10]
    assert (run.recipe("bayes").fit(frame(X), y).predict(frame(new)) == new_y).mean() > 0.9
    assert "g" in str(run.refit("bayes").explain(frame(new[:1])))


def test_screening_inside_the_folds_sees_nothing_in_noise():
    X, y = genes(80, 1200, shift=0)
    run = cw.train(frame(X).with_columns(sick=y), "sick", models="bayes", folds=4, shuffle=True)
    assert min(result.predictions.loss for result in run.comparison.search.results) > 0.62


def test_a_constraint_holds_on_a_wide_table():
    X, y = genes(60, 300)
    data = frame(X).with_columns(sick=y)
    run = cw.train(data, "sick", models="logistic", decreasing="g0", folds=3, shuffle=True)
    raised = frame(X).with_columns(pl.col("g0") + 3)
    assert (run.model.predict_proba(raised) - run.model.predict_proba(data))[:, 1].max() < 1e-9


def test_every_later_candidate_is_screened_too():
    X, y = genes(60, 300)
    run = cw.train(frame(X).with_columns(sick=y), "sick", models="boosting", folds=2, time_limit=4)
    quick = run.comparison.search.results[:1]
    later = Portfolio(run.comparison.problem, run.comparison.options).later(quick)
    assert {one.view.encoding.screen for one in (quick[0].candidate, *later)} == {200} and later
