"""Models use the days between dates, and not how late a row is. All the data is made up."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import classwise as cw

QUICK = {"folds": 2, "time_limit": 600}


def dates(days, start=date(2024, 1, 1)):
    return pl.Series([start + timedelta(int(day)) for day in days])


def bookings(n, first, span, seed):
    """Return rows whose label follows the days between two dates, and their true probabilities."""
    random = np.random.default_rng(seed)
    booked, wait = first + random.integers(span, size=n), random.integers(30, size=n)
    truth = expit(-3 + wait / 10)
    columns = {"booked_on": dates(booked), "due_on": dates(booked + wait)}
    return pl.DataFrame(
        columns | {"age": random.normal(size=n), "y": random.random(n) < truth}
    ), truth


@pytest.mark.parametrize(("span", "family"), [(42, "boosting"), (42, "logistic"), (900, "tree")])
def test_the_days_between_dates_hold_next_month(span, family):
    model = cw.train(bookings(2000, 0, span, 0)[0], "y", models=family, **QUICK).model
    new, truth = bookings(2000, span, 30, 1)
    proba = model.predict_proba(new)[:, 1]
    assert roc_auc_score(new["y"], proba) > roc_auc_score(new["y"], truth) - 0.03
    assert proba.mean() == pytest.approx(truth.mean(), abs=0.025)


def test_a_difference_is_explained_by_its_two_columns():
    model = cw.train(bookings(1500, 0, 42, 0)[0], "y", models="tree", **QUICK).model
    (found,) = model.explain({"booked_on": "2024-06-03", "due_on": "2024-06-04", "age": 0.0})
    effects = {one.column: one.effect for one in found.contributions}
    assert min(effects["booked_on"], effects["due_on"]) > 2 * abs(effects["age"])
    assert found.base == pytest.approx(0.79, abs=0.05)  # The background's waits are typical.
    assert "days from booked_on to due_on" in str(found)


def test_a_sampled_explanation_and_a_counterfactual_suit_a_later_row():
    rows = bookings(600, 0, 42, 0)[0]
    rows = rows.with_columns(y=(pl.col("due_on") - pl.col("booked_on")).dt.total_days() > 10)
    model = cw.train(rows, "y", models="knn", **QUICK).model
    row = {"booked_on": "2024-06-03", "due_on": "2024-06-05", "age": 0.0}
    (found,) = model.explain(row, change="due_on")
    assert all(one.effect > 0 for one in found.contributions if one.column != "age")
    assert found.base + sum(one.effect for one in found.contributions) == pytest.approx(found.score)
    assert date(2024, 6, 10) < found.changes[0].new.date() < date(2024, 6, 20)


def moves_with(rows, column, early, late, **options):
    """Return how far the probability moves between two values of a column."""
    model = cw.train(rows, "y", models="logistic", **QUICK | options).model
    asked = [rows.row(0, named=True) | {column: value} for value in (early, late)]
    return float(np.diff(model.predict_proba(asked)[:, 1])[0])


def over_time(effect, n=1200):
    random = np.random.default_rng(0)
    x, time = random.normal(size=n), np.arange(n) / n
    return pl.DataFrame({"x": x, "y": random.random(n) < expit(x + effect(time))}), time


MONDAYS = date(2024, 1, 1), date(2024, 2, 26)


def test_a_date_is_used_only_if_it_helps_on_later_rows_or_is_kept():
    rows, time = over_time(lambda time: 0 * time)
    rows = rows.with_columns(day=dates(60 * time))
    assert moves_with(rows, "day", *MONDAYS) == 0
    assert moves_with(rows, "day", *MONDAYS, keep="day") != 0
    rows = over_time(lambda time: 4 * time - 2)[0].with_columns(day=dates(60 * time))
    assert moves_with(rows, "day", *MONDAYS) > 0.4


@pytest.mark.parametrize("options", [{}, {"order_by": "day"}])
def test_a_counter_is_withheld_but_not_a_measurement_that_sorts_the_file(options):
    rows, time = over_time(lambda time: 0 * time)
    counter = 5000 + np.random.default_rng(0).integers(1, 9, len(time)).cumsum()
    rows = rows.with_columns(day=dates(60 * time), meter=counter)
    assert moves_with(rows, "meter", 5000, 9000, **options) == 0
    rows = rows.with_columns(meter=np.sort(np.random.default_rng(0).poisson(50, len(time))))
    assert moves_with(rows, "meter", 40, 60, shuffle=True) != 0


@pytest.mark.parametrize(("name", "years"), [("d", 60), ("date of birth", 5)])
def test_a_date_of_birth_is_used(name, years):
    rows, time = over_time(lambda time: 0 * time)
    rows = rows.with_columns(dates(-365 * years * time).alias(name))
    run = cw.train(rows.sample(fraction=1, shuffle=True, seed=0), "y", models="bayes", **QUICK)
    assert not any("the trend" in note for note in run.notes)


def test_a_withheld_date_still_tells_whether_it_is_missing():
    rows, time = over_time(lambda time: 3 * (np.arange(len(time)) % 2) - 1.5)
    rows = rows.with_columns(day=dates(5 * time).scatter(np.arange(0, len(time), 2), None))
    assert moves_with(rows, "day", None, date(2024, 3, 1)) > 0.4


def test_a_trend_among_the_rows_that_carry_the_weight_is_used():
    is_heavy = np.arange(2400) % 8 == 0
    rows, time = over_time(lambda time: is_heavy * (8 * time - 5), n=2400)
    rows = rows.with_columns(day=dates(time * 60), w=np.where(is_heavy, 100.0, 1.0))
    assert moves_with(rows, "day", *MONDAYS, weight="w") > 0.5
