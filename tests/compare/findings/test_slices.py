import json
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binom
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedKFold

import classwise as cw
from benchmarks.slices import PLANTED, made_up, searcher, succeeds
from classwise.cli import main
from classwise.columns.column import Column
from classwise.compare.findings.slices.bins import _roundest_number
from classwise.compare.findings.slices.scan import Totals
from classwise.compare.findings.slices.select import find_slices
from classwise.metrics.outcome import Outcome

N = 2_000


def conditions(series, wrong, column=None, weight=None, groups=None):
    """Return the slices of one column, for a model that is wrong on these rows."""
    y = (np.arange(len(wrong)) % 2).astype(np.int32)[:, None]
    predicted = y ^ np.asarray(wrong)[:, None]
    outcome = Outcome(y, np.c_[1 - predicted, predicted] * 1.0, predicted, (2,), weight, 1)
    columns = [(column or Column("x", "number"), series)]
    return [one.condition for one in find_slices(outcome, columns, np.arange(N), groups).found]


def table(n=1_500):
    """Return rows whose label is the sign of a sum, but in the small region at random."""
    rng = np.random.default_rng(0)
    a, b = rng.choice([-1, 1], n) * rng.uniform(1, 2, n), rng.normal(size=n)
    region = rng.choice(["north", "south", "<west>"], n, p=[0.44, 0.44, 0.12])
    is_random = region == "<west>"
    y = np.where(is_random, rng.random(n) < 0.5, a > 0)
    return pl.DataFrame({"a": a, "b": b, "region": region, "y": y}), is_random


@pytest.mark.parametrize(("positives", "n_rows"), [(0.5, 3_000), (0.05, 10_000)])
@pytest.mark.parametrize("case", [*PLANTED, "random labels", "a fifth random"])
def test_a_planted_slice_comes_first_and_noise_gives_none(case, positives, n_rows):
    assert succeeds(case, positives, n_rows, seed=100)


def test_random_labels_do_not_gather_where_a_rare_class_is_predicted():
    assert all(succeeds("a fifth random", 0.05, 10_000, seed) for seed in range(5))


def test_the_statistic_bounds_the_binomial_tail():
    for n, wrong, rate in (30, 30, 0.5), (30, 4, 0.001), (500, 90, 0.1), (100, 5, 0.1):
        statistic = Totals(*np.array([n, n, n, wrong, n * rate])).statistic()
        assert 1 <= np.exp(-statistic) / binom.sf(wrong - 1, n, rate) < 20


@given(st.lists(st.floats(-1e300, 1e300), min_size=2, max_size=2, unique=True))
def test_an_edge_separates_its_quantiles(ends):
    assert min(ends) < _roundest_number(*sorted(ends)) <= max(ends)


def test_conditions_are_in_round_values_of_the_column():
    x = np.random.default_rng(0).uniform(0, 100_000, N)
    assert conditions(pl.Series(x), x >= 80_000) == ["x ≥ 80,000"]
    assert conditions(pl.Series(x), (x >= 20_000) & (x < 30_000)) == ["20,000 ≤ x < 30,000"]
    assert sorted(conditions(pl.Series(x), abs(x - 5e4) > 4e4)) == ["x < 10,000", "x ≥ 90,000"]
    assert conditions(pl.Series(x // 20_000), x < 20_000) == ["x is 0"]
    pay, rate = Column("x", "number", symbols="$"), Column("x", "number", symbols="%")
    assert conditions(pl.Series(x), x >= 80_000, pay) == ["x ≥ $80,000"]
    assert conditions(pl.Series(x / 1e5), x >= 70_000, rate) == ["x ≥ 70%"]
    coded = Column("x", "number", special=(-9.0,))
    found = conditions(pl.Series(np.where(x < 9_000, -9, x)), x < 9_000, coded)
    assert found == ["x is special code -9"]
    days = pl.Series([date(2030, 1, 1) + timedelta(int(n)) for n in x / 100]).cast(pl.Datetime)
    late = (days.dt.year() >= 2032).to_numpy()
    assert conditions(days, late, Column("day", "date")) == ["day ≥ 2032-01-01"]
    texts = pl.Series(["a" * int(n) for n in x / 100])
    found = conditions(texts, x < 10_000, Column("note", "text"))
    assert found == ["length of note < 100 characters"]


def test_no_slice_is_a_few_rows_or_a_few_people():
    pets = Column("pet", "category", ("cat", "yak"))
    for n_yaks, people, expected in (29, None, []), (30, None, ["pet is yak"]), (80, 20, []):
        is_yak = np.arange(N) < n_yaks
        series = pl.Series(np.where(is_yak, "yak", "cat"), dtype=pets.dtype)
        groups = people and np.arange(N) // people
        assert conditions(series, is_yak, pets, groups=groups) == expected


def test_rows_that_repeat_one_case_count_as_one():
    rng, groups = np.random.default_rng(0), np.arange(N) // 20
    x, wrong = pl.Series(rng.random(100)[groups]), (rng.random(100) < 0.2)[groups]
    assert conditions(x, wrong)
    assert not conditions(x, wrong, groups=groups)


def test_weights_count_but_a_heavy_row_is_still_one_row():
    rng = np.random.default_rng(0)
    x, wrong = pl.Series(np.arange(N) // 200 * 1.0), rng.random(N) < 0.2
    assert not conditions(x, wrong, weight=rng.lognormal(0, 3, N))
    assert conditions(x, wrong, weight=np.where(wrong & (x == 3).to_numpy(), 4.0, 1.0)) == [
        "x is 3"
    ]


def test_more_of_the_rare_class_is_no_weakness_but_missing_it_is():
    rng = np.random.default_rng(0)
    frame = made_up(20_000, 5, rng).drop("column_0")
    is_risky, is_blind = ((frame["region"] == name).to_numpy() for name in "ab")
    prior = np.where(is_risky, 0.3, 0.03)
    y = rng.random(len(prior)) < prior
    hint = rng.normal(size=len(y)) + np.where(y, 1.25, -1.25)
    p = expit(
        np.log(prior / (1 - prior)) + np.where(is_blind, 0.01 * rng.random(len(y)), 2.5 * hint)
    )
    wrong = (p > 0.5) != y
    assert wrong[is_risky].mean() > 2 * wrong[is_blind].mean()
    (found,) = searcher(frame, y, p)().found
    assert (found.condition, found.rows) == ("region is b", is_blind.sum())
    assert found.score.value == pytest.approx(roc_auc_score(y[is_blind], p[is_blind]))


def test_a_sample_is_searched_and_all_rows_are_scored():
    x = np.arange(N) % 10 * 1.0
    y = (np.arange(N) // 10 % 2).astype(np.int32)[:, None]
    outcome = Outcome(y, np.full((N, 2), 0.5), y ^ (x == 4)[:, None], (2,))
    columns = [(Column(f"x{i}", "number"), pl.Series(x)) for i in range(400)]
    slices = find_slices(outcome, columns, np.arange(N), max_cells=150_000)
    assert (slices.searched_rows, slices.searched_columns) == (500, 300)
    assert [one.rows for one in slices.found] == [N // 10]
    assert not find_slices(replace(outcome, predicted=y), columns[:2], np.arange(N)).found


@pytest.mark.parametrize(
    "options",
    [{"folds": 3}, {"protected": "region", "folds": RepeatedKFold(n_splits=2, n_repeats=2)}],
)
def test_a_run_gives_the_score_of_its_own_predictions(options):
    rows, is_random = table()
    run = cw.train(rows, "y", models="logistic", **options)
    (found,) = run.slices().to_dicts()
    assert (found["slice"], found["rows"]) == ("region is <west>", is_random.sum())
    inside = run.predictions.filter(is_random[run.predictions["index"]])
    accuracy = (inside["actual"] == inside["prediction"]).mean()
    assert found["score"] == pytest.approx(accuracy, abs=1e-9 if options["folds"] == 3 else 0.05)
    assert found["low"] < found["score"] < found["high"] and found["metric"] == "accuracy"


@pytest.mark.parametrize("target", [["three"], ["y", "large"], ["y", "three"]])
def test_many_classes_and_several_targets(target):
    rows = table()[0].with_columns(
        three=pl.when("y")
        .then(pl.lit("p"))
        .when(pl.col("b") > 0)
        .then(pl.lit("q"))
        .otherwise(None),
        large=pl.col("b") > 1,
    )
    rows = rows.with_columns(pl.col("three").fill_null("r")).select("a", "b", "region", *target)
    run = cw.train(rows, target, models="logistic", folds=2, keep="a,b")
    assert run.slices()["slice"][0] == "region is <west>"


def test_the_command_prints_them_and_the_shortest_limit_keeps_them(tmp_path, capsys):
    table()[0].write_csv(data := tmp_path / "rows.csv")
    options = "--target y --models logistic --folds 2 --time-limit 0.01 --shareable"
    with pytest.raises(SystemExit):
        main(["train", str(data), *options.split(), "--out", str(tmp_path)])
    assert "region is <west>" in capsys.readouterr().out
    (saved,) = json.loads((tmp_path / "results.json").read_text())["slices"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f"Where region is &lt;west&gt;, it is right for {saved['score']:.0%} of rows" in page
    assert "Labels that may be wrong" in page
