"""The additive model against made-up data whose true log-odds are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from classwise import AdditiveClassifier
from classwise.classifiers.additive.predictor import BAND, Axis, BinFinder


def sample(log_odds, n_rows=4000, n_features=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, n_features))
    return X, rng.random(n_rows) < expit(log_odds(X))


def fit(X, y, weight=None, **settings):
    return AdditiveClassifier(random_state=0, **settings).fit(X, y, weight)


def bent(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 - 1


def crossed(X):
    return X[:, 0] + 1.5 * np.sign(X[:, 1]) * np.sign(X[:, 2])


def test_a_pair_is_seldom_invented():
    n_terms = [len(fit(*sample(bent, 1000, seed=seed)).terms_) for seed in range(30)]
    assert np.mean(np.array(n_terms) > 4) <= 0.2  # The false discovery rate.


def test_curves_recover_the_truth():
    X, y = sample(bent, 10_000)
    model = fit(X, y)
    assert np.abs(model.decision_function(X) - bent(X)).mean() < 0.15
    assert model.feature_importances_[:2].sum() > 0.85


def test_a_pair_without_main_effects_is_found_and_leaves_them_to_the_curves():
    X, y = sample(crossed)
    model = fit(X, y)
    pair = model.terms_[4]
    assert pair.features == (1, 2)
    assert np.abs(model.decision_function(X) - crossed(X)).mean() < 0.3
    for axis in 0, 1:
        assert_allclose((pair.shares * pair.effects[..., 0]).sum(axis=axis), 0, atol=1e-6)
    assert_allclose(
        model.term_effects(X).sum(axis=1) + model.intercept_, model.decision_function(X)
    )
    assert len(fit(X, y, interactions=0).terms_) == 4


def test_bands_cover_the_true_curve_and_narrow_with_more_rows():
    covered, widths = [], []
    for seed, n_rows in enumerate([2000] * 6 + [16000]):
        X, y = sample(bent, n_rows, seed=seed)
        model = fit(X, y)
        curve, bins = model.terms_[0], model.predictor_.cells(X)[0]
        truth = np.sin(2 * X[:, 0])
        misses = np.abs(curve.effects[bins, 0] - (truth - truth.mean()))
        covered.append(np.mean(misses < BAND * curve.errors[bins, 0]))
        widths.append(curve.errors[bins].mean())
    assert 0.85 < np.mean(covered) < 0.999
    assert widths[-1] < 0.7 * widths[0]


@pytest.mark.parametrize("signs", [[1, 1, 0, 0], [-1, 0, -1, 0], [0, -1, 1, 1]])
def test_constraints_hold_for_the_whole_model(signs):
    X, y = sample(lambda X: crossed(X) + bent(X) + X[:, 0] * X[:, 3])
    X[::9] = np.where(np.eye(4)[0], np.nan, X[::9])
    model = fit(X, y, monotonic_cst=signs)
    for j in np.flatnonzero(signs):
        rows = np.repeat(X[:40], 101, axis=0)
        rows[:, j] = np.tile(np.linspace(-3, 3, 101), 40)
        assert (signs[j] * np.diff(model.decision_function(rows).reshape(40, 101)) >= 0).all()


@pytest.mark.parametrize("codes", [[-9, 0.1], {"x": [0.1, -9]}, {0: [-9, 0.1]}])
def test_codes_blanks_and_categories_have_effects_of_their_own(codes):
    rng = np.random.default_rng(0)
    x, kind = rng.uniform(-2, 2, 8000), rng.integers(0, 8, 8000)
    effect = np.select([kind == 0, kind == 1, kind == 2], [2, -2, 1], x)
    x = np.select([kind == 0, kind == 1, kind == 2], [-9, 0.1, np.nan], x).astype(np.float32)
    town = rng.choice(["a", "b", "c"], 8000)
    truth = effect + (town == "b")
    frame = pd.DataFrame({"x": x, "town": pd.Categorical(town)})
    y = rng.random(8000) < expit(truth)
    model = fit(frame, y, special_codes=codes, monotonic_cst={"x": 1})
    errors = pd.Series(model.decision_function(frame) - truth)
    assert errors.groupby([kind.clip(max=3), town]).mean().abs().max() < 0.3
    assert_array_equal(model.term_effects(frame.assign(town="new"))[:, 1], 0)


def test_many_classes_recover_the_truth():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (5000, 4))
    scores = np.column_stack([bent(X), crossed(X), 0 * X[:, 0]])
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    model = fit(X, y)
    assert model.terms_[4].features == (1, 2)
    assert np.abs(model.predict_proba(X) - softmax(scores, axis=1)).mean() < 0.04


def test_weights_shift_the_odds_and_rows_without_any_are_ignored():
    X, y = sample(bent)
    plain = fit(X, y).decision_function(X)
    weighted = fit(X, y, np.where(y, 3e6, 1e6)).decision_function(X)
    assert np.mean(weighted - plain) == pytest.approx(np.log(3), abs=0.05)
    padded = fit(np.vstack([X, X + 1]), np.append(y, ~y), np.repeat([1, 0], len(y)))
    assert_array_equal(padded.decision_function(X), plain)


@pytest.mark.parametrize("seed", range(20))
def test_bins_are_those_of_a_plain_search(seed):
    rng = np.random.default_rng(seed)
    thresholds, levels = (np.unique(rng.integers(0, 30, rng.integers(n))) / 2 for n in (20, 5))
    values = np.append(np.arange(-1, 16, 0.25), np.nan)
    axis = Axis(0, thresholds, levels)
    expected = thresholds.searchsorted(values)
    expected[np.isin(values, levels)] = axis.n_intervals + np.arange(len(levels))
    expected[-1] = axis.n_bins - 1
    assert_array_equal(BinFinder([axis]).find(values[:, None])[0], expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"special_codes": {"y": [1]}}, "not a column name"),
        ({"special_codes": [np.nan]}, "finite numbers"),
        ({"special_codes": {0: [1]}, "categorical_features": [0]}, "a numeric column"),
        ({"monotonic_cst": [1], "categorical_features": [0]}, "no order"),
    ],
)
def test_settings_that_do_not_fit_the_data_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(np.arange(20.0)[:, None], np.arange(20) % 2, **settings)


def test_it_has_no_twin():
    with pytest.raises(ValueError, match="no estimator like AdditiveClassifier"):
        fit(*sample(bent, 50)).as_sklearn()
