"""Found features: the kernel against a naive version, and the search on made-up tables."""

import numpy as np
import pytest

from classwise.features.encoders.arithmetic import Arithmetic, CategoryContrasts, calculate
from classwise.features.encoders.pair_search import score_recipes
from classwise.features.encoders.scaling import make_scaler
from tests.features.tables import category, encode, table_of


def sized_columns(n_columns=12, n_rows=2500):
    rng = np.random.default_rng(0)
    values = np.exp(rng.normal(0, 1.5, n_rows) + rng.normal(0, 0.5, (n_columns, n_rows)))
    return {f"x{j}": column for j, column in enumerate(values)}


def found(table, y, count=4, **options):
    encoder, _ = encode(table, y, numbers="raw", arithmetic=count, **options)
    return [one for one in encoder.describe(table.layout) if one.kind == "found"]


@pytest.mark.parametrize("n_rows", [5, 100])
def test_scores_match_a_search_of_every_interval(n_rows):
    rng = np.random.default_rng(n_rows)
    operands, residuals = rng.normal(size=(2, n_rows)).round(1), rng.normal(size=(2, n_rows))
    operands[0, 3], operands[1, 4] = np.nan, 0
    recipes = np.array([[operation, 0, 1] for operation in range(4)])
    with np.errstate(all="ignore"):
        functions = np.divide, np.subtract, np.multiply, np.add
        results = [function(*operands).astype(np.float32) for function in functions]
    scaled = (residuals - residuals.mean(1, keepdims=True)) / residuals.std(1, keepdims=True)
    for values, score in zip(results, score_recipes(operands, recipes, residuals), strict=True):
        below = [values <= end for end in (np.nan, np.inf, *values[2:32])]
        expected = max(
            sum(g[side].sum() ** 2 / (g[side] @ g[side] + 2) for side in (a ^ b, ~(a ^ b)))
            for a in below
            for b in below
            for g in scaled
        )
        assert score == pytest.approx(expected, rel=1e-3)


def test_two_ratios_are_found_among_sixty_numbers():
    x = sized_columns(60)
    y = x["x7"] / x["x31"] > x["x44"] / x["x18"]
    assert {(7, 31), (18, 44)} <= {one.columns for one in found(table_of(**x), y)}


def test_two_columns_being_equal_is_found():
    x, y = sized_columns(), np.arange(2500) % 10 == 0
    x["x3"] = np.where(y, x["x5"], x["x3"])
    assert found(table_of(**x), y)[0].columns == (3, 5)


def test_each_class_and_label_gets_its_own():
    x = sized_columns()
    first, second = x["x0"] > x["x1"], x["x2"] > 2 * x["x3"]
    for y in first + 2 * second, np.column_stack([first, second]):
        assert {(0, 1), (2, 3)} <= {one.columns for one in found(table_of(**x), y, 8)}


def test_rows_of_no_weight_are_not_learned_from():
    x, counted = sized_columns(), np.arange(2500) < 600
    y = np.where(counted, x["x0"] > x["x1"], x["x2"] > x["x3"])
    assert found(table_of(**x), y, weight=counted * 1.0)[0].columns == (0, 1)


def test_a_constrained_column_takes_no_part():
    x = sized_columns()
    features = found(table_of(**x), x["x0"] > x["x1"], 16, monotone=("x0",))
    assert features and all(0 not in one.columns for one in features)


def test_a_number_is_set_against_its_categorys_mean():
    rng = np.random.default_rng(0)
    trade, relative = rng.integers(40, size=2000), rng.normal(size=2000)
    trade[0] = 40  # Too rare for a mean of its own.
    pay = 50.0 * trade + relative
    table = table_of(pay=pay, trade=category(trade))
    encoder, _ = encode(table, relative > 0, numbers="raw", arithmetic=2)
    (part,) = [part for part in encoder.parts if isinstance(part, CategoryContrasts)]
    words = [one.values[0] for one in part.describe(table.layout)]
    means = np.array([pay.mean(), *(pay[trade == k].mean() for k in trade[1:])])
    column = words.index("pay minus its mean for the same trade")
    np.testing.assert_allclose(part.unscaled(table)[:, column], pay - means, atol=1e-9)


def test_an_undefined_result_is_missing():
    table = table_of(a=[1.0, 0.0, None, 1e308, 6.0], b=[0.0, 0.0, 1.0, 1e-9, 3.0])
    part = Arithmetic(np.array([[0, 0, 1]]), make_scaler(np.arange(1), fill=-1.0))
    assert part.transform(table).ravel().tolist() == [-1, -1, -1, -1, 2]
    assert np.isnan(calculate(np.array([2]), np.array([[1e200]]), np.array([[1e200]]))).all()


def test_a_ratio_is_found_among_hundreds_of_rare_classes():
    x = sized_columns()
    y = np.where(np.arange(2500) < 900, 2 + np.arange(2500) // 3, x["x0"] > x["x1"])
    assert found(table_of(**x), y)[0].columns == (0, 1)
