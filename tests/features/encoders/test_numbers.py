import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, rankdata
from sklearn.preprocessing import RobustScaler, StandardScaler

from tests.features.tables import encode, table_of

STYLES = ["raw", "standard", "robust", "quantile", "piecewise"]
SKEWED = np.random.default_rng(0).lognormal(size=1001)


def test_standard_agrees_with_scikit_learn_and_flags_missing_values():
    values = np.append(SKEWED, np.nan)
    table = table_of(x=values)
    encoder, X = encode(table, numbers="standard")
    expected = np.nan_to_num(StandardScaler().fit_transform(values[:, None]))
    assert_allclose(X, np.column_stack([expected, np.isnan(values)]), atol=1e-5)
    value, flag = encoder.describe(table.layout)
    assert_allclose(value.offset + value.scale * X[:-1, 0], SKEWED, atol=1e-5)
    assert (value.kind, flag.kind, flag.name) == ("number", "missing", "x is missing")


def test_robust_is_scikit_learns_with_a_smooth_clip():
    plain = RobustScaler().fit_transform(SKEWED[:, None])
    X = encode(table_of(x=SKEWED), numbers="robust")[1]
    assert_allclose(X, plain / np.sqrt(1 + (plain / 3) ** 2), atol=1e-5)


@pytest.mark.parametrize("values", [SKEWED, np.floor(SKEWED).clip(0, 3)])
def test_quantile_gives_the_normal_score_of_the_mid_rank(values):
    X = encode(table_of(x=values), numbers="quantile")[1]
    assert np.abs(X[:, 0] - norm.ppf(rankdata(values) / 1002)).mean() < 0.02


def test_piecewise_linear_features_add_up_to_the_value():
    table = table_of(x=SKEWED)
    encoder, X = encode(table, numbers="piecewise", n_bins=5)
    ramps = encoder.describe(table.layout)[1:]
    assert len(ramps) == 5
    assert_allclose(X[:, 1:] @ [ramp.scale for ramp in ramps] + SKEWED.min(), SKEWED, atol=1e-4)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (-1e15, 1), (0, 1e-60), (0, 1e100)])
def test_offset_and_scale_merge_no_values(style, offset, scale):
    X = encode(table_of(x=offset + scale * np.arange(40.0)), numbers=style)[1]
    assert (np.diff(X[:, 0]) > 0).all()
    if style != "raw":
        assert_allclose(X, encode(table_of(x=np.arange(40.0)), numbers=style)[1], atol=1e-5)


def test_raw_is_float64_only_where_no_offset_can_help():
    times = 1.7e9 + np.arange(40.0)
    assert encode(table_of(x=times), numbers="raw")[1].dtype == np.float32
    both = np.append(times, np.arange(40.0))
    assert_array_equal(encode(table_of(x=both), numbers="raw")[1][:, 0], both, strict=True)


@pytest.mark.parametrize("style", STYLES)
def test_wild_values_give_finite_features(style):
    encoder, X = encode(table_of(x=np.append(SKEWED, 1e300)), numbers=style, rotation=1)
    assert np.isfinite(X).all()
    assert np.isfinite(encoder.transform(table_of(x=[-1.7e308, 1.7e308]))).all()


@pytest.mark.parametrize("style", STYLES)
def test_a_value_too_rare_for_the_sample_still_counts(style):
    values = np.zeros((20_000, 8))
    values[np.arange(8), np.arange(8)] = 1
    X = encode(table_of(**dict(zip("abcdefgh", values.T, strict=True))), numbers=style)[1]
    assert (X.diagonal()[:8] > X[-1, :8]).all()


def test_rotation_starts_with_the_direction_that_separates():
    shared, gap = np.random.default_rng(0).normal(size=(2, 500))
    table = table_of(a=1e9 + shared + gap / 10, b=shared - gap / 10)
    X = encode(table, gap > 0, numbers="raw", rotation=2)[1]
    assert abs(np.corrcoef(X[:, 2], gap)[0, 1]) > 0.99
    assert abs(np.corrcoef(X[:, 3], shared)[0, 1]) > 0.99
