from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import classwise as cw
from tests.made_up import applicants


def rows(n, seed):
    rng = np.random.default_rng(seed)
    return applicants(n, seed).with_columns(
        day=pl.Series([date(2024, 1, 1) + timedelta(int(k)) for k in rng.integers(365, size=n)]),
        shop=pl.Series([f"shop {k}" for k in rng.integers(300, size=n)]),
        note=pl.Series(["some words " * k for k in rng.integers(1, 9, size=n)]),
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "model.classwise"
    kinds = {"note": "text", "shop": "category"}
    cw.train(rows(500, 0), "approved", models="logistic", folds=2, kind=kinds).model.save(path)
    return cw.load(path)


@pytest.mark.parametrize("n", [1, 10, 40, 200, 3000])
def test_rows_from_the_same_source_have_not_drifted(model, n):
    assert not any(model.drift(rows(n, seed))["drifted"].any() for seed in range(1, 6))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (pl.col("income") + 12_000, "or more"),
        (pl.col("debt") / 100, "under"),
        (pl.when(pl.col("noise") < 0.5).then("noise"), "missing: 0% then"),
        (pl.col("region").replace({"west": "east"}), "other or new: 0% then"),
        (pl.when(pl.col("noise") < 0.5).then("day"), "missing: 0% then"),
        (pl.col("note") + " and more" * 12, "characters"),
    ],
)
def test_only_the_changed_column_has_drifted(model, change, words):
    found = model.drift(rows(300, 1).drop("approved").with_columns(change)).filter("drifted")
    assert found["column"].to_list() == [change.meta.output_name()]
    assert words in found["change"][0]


def test_a_bin_whose_rows_spread_over_all_others_is_the_largest_change():
    gaps = rows(1000, 0).with_columns(pl.when(pl.col("noise") < 0.5).then("noise"))
    model = cw.train(gaps, "approved", models="logistic", folds=2).model
    change = model.drift(rows(300, 1).with_columns(pl.col("noise") / 2)).filter(column="noise")
    assert change["change"][0].startswith("missing") and change["change"][0].endswith(" 0% now")


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_later_date_is_no_drift_even_if_the_model_uses_how_late_it_is(is_kept):
    old = rows(400, 0).select("income", "day", "approved", opened=pl.col("day").shuffle(0))
    keep = ["opened", "day"] if is_kept else ["opened"]
    model = cw.train(old, "approved", models="logistic", folds=2, keep=keep).model
    new = old.with_columns(pl.col("day") + timedelta(365))
    assert not model.drift(new)["drifted"].any()


def test_a_later_date_gets_no_warning_beside_a_birth_date_that_the_model_uses():
    old = rows(400, 0).select(
        "day", "approved", born=pl.date(1940 + pl.col("income").rank() // 8, 1, 1)
    )
    model = cw.train(old, "approved", models="logistic", folds=2).model
    assert model.trained.extractor.layout.relative_dates == [0]
    later = old.with_columns(pl.col("day") + timedelta(1_500))
    assert not any(model.predict_table(later)["warnings"])


def test_the_index_is_the_usual_one(model):
    old, new = (
        rows(500, 0),
        rows(500, 1).with_columns(
            pl.col("region").sort().head(400).sample(500, with_replacement=True, seed=0)
        ),
    )
    p, q = (f["region"].value_counts().sort("region")["count"].to_numpy() / 500 for f in (old, new))
    found = model.drift(new).filter(column="region")["psi"][0]
    assert found == pytest.approx(((q - p) * np.log(q / p)).sum(), rel=0.02)
