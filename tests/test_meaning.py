"""New rows mean what the training rows did, or are refused. All the data is made up."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import classwise as cw
from classwise.columns.kinds import infer_columns
from classwise.columns.schema import Schema
from classwise.io.table import read_table
from classwise.serve.rows import RequestError
from classwise.serve.service import Service, run_with_timeout
from tests.model.make_fixtures import FIXTURES

QUICK = {"models": "logistic", "folds": 2, "shuffle": True, "time_limit": 600}
LOCAL = pd.Series(pd.date_range("2024-03-01 09:00", periods=60, freq="25h"))
TOKYO, BERLIN = LOCAL.dt.tz_localize("Asia/Tokyo"), LOCAL.dt.tz_localize("Europe/Berlin")
LENGTHS = pd.Series(pd.to_timedelta(np.arange(1, 61), "h"))
WHOLE = list(range(1, 100))


def read_as_trained(trained, new, n):
    """Return the values of `n` new cells, and those of the training cells in the same rows."""
    (parsed,) = infer_columns(read_table({"x": trained}), ["x"], {})
    typed = Schema((parsed.column,)).apply(read_table({"x": new[:n]}))
    return typed.frame["x"].to_list(), parsed.values.head(n).to_list()


@pytest.mark.parametrize("n", [1, 60])
@pytest.mark.parametrize(
    ("trained", "new"),
    [
        (TOKYO, LOCAL),
        (TOKYO, TOKYO.dt.tz_convert("UTC")),
        (TOKYO.astype(str), LOCAL.astype(str)),
        (TOKYO.astype(str), TOKYO.dt.tz_convert("-03:30")),
        (BERLIN, LOCAL.astype(str)),
        (BERLIN, BERLIN.astype(str)),
        (BERLIN, BERLIN.dt.tz_convert("UTC").dt.strftime("%d %b %Y %H:%M UTC")),
        (BERLIN.astype(str), BERLIN.tolist()),
        (LOCAL.dt.normalize(), TOKYO.dt.normalize()),
        (LENGTHS, [timedelta(hours=n) for n in range(1, 61)]),
        (LENGTHS, [f"{n}:00:00" for n in range(1, 61)]),
        (LENGTHS, LENGTHS.astype(str)),
        (LENGTHS, list(LENGTHS.to_numpy().astype("m8[ns]"))),
        (LENGTHS.astype(str), LENGTHS),
        ([f"{n}:00:00" for n in range(1, 61)], LENGTHS),
        ([f"{12 * n} months" for n in range(1, 61)], [f"{n} years" for n in range(1, 61)]),
        ([f"{n}%" for n in WHOLE], [n / 100 for n in WHOLE]),
        ([n / 100 for n in WHOLE], [f"{n}%" for n in WHOLE]),
        ([f"${n}" for n in WHOLE], WHOLE),
    ],
)
def test_cells_written_another_way_mean_the_same(trained, new, n):
    values, expected = read_as_trained(trained, new, n)
    assert values == expected


@pytest.mark.parametrize("n", [1, 60])
@pytest.mark.parametrize(
    ("trained", "new", "cause"),
    [
        (LOCAL, TOKYO, "has a time zone"),
        (LOCAL.astype(str), TOKYO.astype(str), "has a time zone"),
        (LOCAL, LOCAL.dt.strftime("%Y-%m-%dT%H:%M:%S.000Z"), "has a time zone"),
        (BERLIN.astype(str), LOCAL, "has no time zone"),
        (BERLIN.astype(str), LOCAL.astype(str), "has no time zone"),
        (WHOLE, ["75%"] * 60, "is a percentage"),
        ([n / 10 for n in range(300)], ["7,5 %"] * 60, "is a percentage"),
        ([f"{n}%" for n in WHOLE], [75] * 60, "has no % sign"),
        ([f"{n}%" for n in WHOLE], ["75"] * 60, "has no % sign"),
        (WHOLE, LENGTHS, "is a duration"),
        (WHOLE, ["1:30"] * 60, "is a time"),
        ([f"${n}" for n in WHOLE], ["¥75"] * 60, "another currency"),
    ],
)
def test_cells_that_may_mean_something_else_are_refused(trained, new, cause, n):
    with pytest.raises(cw.InputError, match=f"row 1: .* in column 'x' .*{cause}"):
        read_as_trained(trained, new, n)


@pytest.fixture(scope="module")
def rows():
    random, n = np.random.default_rng(0), 600
    vectors, share = random.normal(size=(n, 8)), random.integers(1, 100, n)
    columns = {
        "share": share,
        "vector": list(vectors),
        "at": BERLIN.astype(str).sample(n, replace=True, random_state=0).tolist(),
        "wait": pd.to_timedelta(random.integers(60, 90_000, n), "s"),
        "plan": random.choice(["basic", "plus"], n),
        "user": [f"user {k}" if k < 40 else f"once {i}" for i, k in enumerate(share)],
        "pets": np.where(random.random(n) < 0.1, np.nan, random.integers(4, size=n)),
        "y": vectors[:, 2] - vectors[:, 5] > 0,
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def model(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("meaning") / "a.classwise"
    cw.train(rows, "y", kind={"user": "category"}, keep="user", **QUICK).model.save(path)
    return cw.load(path)


def as_json(rows):
    return json.loads(rows.astype({"wait": str}).to_json(orient="records"))


def test_a_list_of_numbers_is_that_many_columns_in_every_form(rows, model, tmp_path):
    assert "vector[7]" in model.feature_names_in_
    assert (model.predict(rows) == rows["y"]).mean() > 0.9
    expected = model.predict_proba(rows)
    rows.to_parquet(tmp_path / "a.parquet")
    rows.to_csv(tmp_path / "a.csv", index=False)
    for form in (tmp_path / "a.parquet", tmp_path / "a.csv", as_json(rows), cw.read(rows)):
        assert_allclose(model.predict_proba(form), expected, atol=1e-5)
    assert "vector[" in model.predict_table(as_json(rows)[0], reasons=1)["reason_1"][0]
    with pytest.raises(cw.InputError, match="list of 3 numbers, and in training each had 8"):
        model.predict(as_json(rows)[0] | {"vector": [1, 2, 3]})


def test_the_server_agrees_with_python(rows, model):
    service, sent = Service(model), as_json(rows.head(30))
    sent[1] = dict.fromkeys(sent[1])
    answers = pl.DataFrame(json.loads(service.predict(json.dumps(sent).encode())))
    expected = model.predict_table(sent)
    assert_allclose(answers["probability_True"], expected["probability_True"])
    assert answers["warnings"].to_list() == expected["warnings"].to_list()
    assert "share: it is blank" in answers["warnings"][1]
    for field, cell in (("share", "75%"), ("at", "2024-03-04 10:00"), ("vector", [1.5])):
        with pytest.raises(RequestError) as refusal:
            run_with_timeout(
                service.predict, json.dumps([sent[0], sent[0] | {field: cell}]).encode()
            )
        assert [(one["row"], one["field"]) for one in refusal.value.problems] == [(2, field)]


@pytest.mark.parametrize(("name", "blank"), [("share", None), ("plan", "N/A"), ("at", "")])
def test_a_blank_matters_only_in_a_column_that_was_always_filled(rows, model, name, blank):
    known = rows[rows["share"] < 40]
    with pytest.raises(cw.InputError, match=f"'{name}' is blank in all of"):
        model.predict(known.assign(**{name: blank}))
    row = as_json(known)[0] | {"pets": None, "vector": [0, 0, 3, 0, 0, 0, 0, 0]}
    warnings = model.predict_table([row | {name: blank}] + [row] * 30)["warnings"]
    assert warnings.to_list() == [f"{name}: it is blank, which no training row was"] + [""] * 30


def test_a_new_category_warns_where_that_is_rare_or_may_change_the_decision(rows, model):
    assert (model.predict_table(rows.assign(user="newcomer"))["warnings"] != "").mean() < 0.05
    assert model.predict_table(rows.assign(plan="gold"))["warnings"].str.contains("gold").all()
    telling = rows[["user", "pets"]].assign(y=(rows["share"] < 40) ^ (rows.index % 10 == 0))
    model = cw.train(telling, "y", kind={"user": "category"}, keep="user", **QUICK).model
    assert "newcomer" in model.predict_table({"user": "newcomer", "pets": 1})["warnings"][0]


def test_later_dates_warn_only_if_they_can_change_the_answer():
    random = np.random.default_rng(0)
    booked = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(42, size=600), "D")
    wait = random.integers(20, size=600)
    rows = pd.DataFrame({"booked": booked, "due": booked + pd.to_timedelta(wait, "D")})
    rows["y"] = wait + random.normal(0, 3, 600) > 10
    model = cw.train(rows, "y", **QUICK).model
    later = rows[["booked", "due"]] + pd.Timedelta(weeks=52)
    assert_allclose(model.predict_proba(later), model.predict_proba(rows))
    assert not any(model.predict_table(later)["warnings"])
    assert all(model.predict_table(rows.assign(due=later["due"]))["warnings"])


def test_a_word_that_training_had_for_a_blank_is_no_fault():
    pay = [*map(str, range(100)), "refused", "refused", "oops"]
    model = cw.train({"pay": pay, "y": np.arange(103) > 50}, "y", **QUICK).model
    warnings = model.predict_table({"pay": ["Refused", "oops"]})["warnings"]
    assert warnings.to_list() == ["", "pay: 'oops' is not a number"]
    assert json.loads(Service(model).predict(b'[{"pay": "refused"}]'))[0]["warnings"] == ""


def test_one_row_of_a_model_that_has_only_a_list(rows):
    model, vector = cw.train(rows[["vector", "y"]], "y", **QUICK).model, rows["vector"][0]
    for row in ({"vector": vector}, {"vector": [vector]}, rows[["vector"]].iloc[0], vector[None]):
        assert_allclose(model.predict_proba(row), model.predict_proba(rows)[:1], atol=1e-6)


def test_a_format_1_model_reads_cells_as_it_did():
    model = cw.load(next((FIXTURES / "format-1").glob("logistic*.classwise")))
    number = next(column for column in model.trained.schema.columns if column.kind == "number")
    values, _ = number.parse(pl.Series(["<5", "5"]))
    assert values.to_list() == [None, 5]
