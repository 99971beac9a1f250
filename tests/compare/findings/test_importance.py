from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression

import classwise as cw
from classwise.compare.findings.importance import _shuffled_copies
from tests.made_up import applicants, numbers


@cache
def run():
    return cw.train(applicants(3000), target="approved", models="sgd")


def test_importance_agrees_with_scikit_learn():
    rows = applicants(3000)
    X = (rows.select("income", "debt", "noise").to_numpy() - [5e4, 8e3, 0]) / [12e3, 2e3, 1]
    X, y = np.column_stack([X, rows["region"] == "west"]), rows["approved"].to_numpy()
    peer = permutation_importance(
        LogisticRegression().fit(X, y), X, y, scoring="neg_log_loss", random_state=0
    )
    found = run().importance()
    assert found["column"].to_list() == ["income", "debt", "region", "noise"]
    np.testing.assert_allclose(found["importance"], peer.importances_mean[[0, 1, 3, 2]], atol=0.03)
    assert (found["low"][:3] > 0).all() and found["low"][3] < 0.001
    quick = run().importance(seconds=0)
    assert (quick["high"] - quick["low"])[0] > 3 * (found["high"] - found["low"])[0]


def test_a_model_that_memorises_noise_gets_no_credit():
    rng = np.random.default_rng(0)
    rows = numbers(rng.normal(size=(300, 3)), rng.integers(2, size=300))
    assert cw.train(rows, "y", models="forest").importance()["importance"].max() < 0.02


def test_of_many_columns_the_likeliest_are_tested():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 80))
    rows = numbers(X, X[:, 70] + rng.normal(size=300) > 0)
    found = cw.train(rows, "y", models="logistic").importance(seconds=0)
    assert found.height == 30 and found["column"][0] == "column_70"


def test_odds_ratios_are_in_natural_units():
    found = {row[:2]: row[3] for row in run().odds_ratios().rows()}
    assert np.log(found["income", "each 10,000 more"]) == pytest.approx(2 / 1.2, 0.15)
    assert np.log(found["debt", "each 1,000 more"]) == pytest.approx(-0.75, 0.15)
    region = [ratio for (_, change), ratio in found.items() if "west" in change]
    assert np.abs(np.log(region)) == pytest.approx(1.5, 0.25)


def test_curves_follow_the_cause():
    income, region = map(run().model.effect_curve, ["income", "region"])
    assert income["income"].is_sorted() and income["probability_yes"].is_sorted()
    assert region.sort("probability_yes")["region"][-1] == "west"


def test_a_small_tree_reads_in_the_users_terms():
    day = pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(600) % 100)
    rows = pl.select(day=day, shop="shop " + (pl.int_range(600) % 37).cast(str))
    late = (pl.col("day") > pl.date(2024, 2, 9)) & (pl.col("shop") != "shop 3")
    found = cw.train(rows.with_columns(y=late), "y", models="bayes").small_tree(3)
    early, later = found.root.children
    assert (early.condition, early.share, early.probabilities) == ("day ≤ 2024-02-09", 0.4, (1, 0))
    assert "day > 2024-02-09 and shop is shop 3" in [leaf.rule for leaf in later.children]
    assert found.accuracy > 0.95 and str(found).startswith("If day ≤ 2024-02-09: False")


def test_top_words():
    texts = [f"w{n % 7} and w{n % 11} {'jackpot' if n % 2 else 'meeting'} {n}" for n in range(200)]
    rows = {"note": texts, "y": ["ham", "spam"] * 100}
    found = cw.train(rows, "y", models="bayes", kind={"note": "text"}).top_words(1)
    assert found.select("outcome", "words").rows() == [("ham", ["meeting"]), ("spam", ["jackpot"])]


def test_a_shuffled_copy_takes_one_column_from_the_donors():
    table = run().comparison.problem.table
    width, rows, donors = len(table.layout.names), np.arange(5), np.arange(10, 15)
    columns = np.arange(-1, width)
    sources = np.where(np.arange(width) == columns[:, None, None], donors[:, None], rows[:, None])
    expected = table.mix(sources.reshape(-1, width))
    copies = _shuffled_copies(table, rows, donors, columns)
    np.testing.assert_array_equal(copies.numbers, expected.numbers)
    np.testing.assert_array_equal(copies.codes, expected.codes)
