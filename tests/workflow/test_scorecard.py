"""A scorecard's files are the whole model. All data here is made up."""

import csv
import html
import json
import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import classwise as cw
from classwise.cli import main
from classwise.serve.service import Service

AREAS = ["=1+1", "missing", 'a "b", c', "<b>north</b>"]
QUICK = {"target": "outcome", "models": "scorecard", "folds": 2}


def applications(n=1500):
    rng = np.random.default_rng(0)
    ratio, months, area, day = (
        rng.random(n).round(2),
        *rng.integers([[60], [4], [400]], size=(3, n)),
    )
    large = rng.integers(40, size=n)
    is_code, is_blank = rng.random((2, n)) < 0.1
    log_odds = 4 * ratio + np.where(is_code, 1, -months / 20) + area + large / 15 + day / 150 - 5
    return pl.DataFrame(
        {
            "@ratio": np.where(is_blank, np.nan, ratio),
            "months": np.where(is_code, -9, months),
            "balance": large + 1_000_000_000.5,  # Float32 cannot tell these apart.
            "area": np.array(AREAS)[area],
            "opened": [date(2020, 1, 1) + timedelta(int(d)) for d in day],
            "outcome": np.where(log_odds + rng.logistic(size=n) > 0, "bad", "good"),
        }
    ).fill_nan(None)


def succeed(words):
    with pytest.raises(SystemExit, match="0"):
        main(words)


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def ends(label):
    parse = date.fromisoformat if re.search(r"\d-\d\d-", label) else float
    return [None if "inf" in end else parse(end) for end in label[1:-1].split(", ")]


def holds(label, value):
    if value is None or label.startswith("missing"):
        return value is None and label.startswith("missing")
    if isinstance(value, str):
        return value in json.loads(f"[{label.removesuffix('any other value').rstrip(', ')}]")
    if value == -9 or label.startswith("code"):
        return label == f"code {value:g}"
    low, high = ends(label)
    return (low is None or low <= value) and (high is None or value < high)


def add_by_hand(card, row):
    if opened := row["opened"]:
        parts = {"month": opened.month, "day of month": opened.day, "weekday": opened.isoweekday()}
        row = row | {f"opened ({name})": value for name, value in parts.items()}
    total = 0
    for column in {line["column"] for line in card}:
        lines = [line for line in card if line["column"] == column]
        found = [line for line in lines if holds(line["bin"], row.get(column.lstrip("'")))]
        (line,) = found or [line for line in lines if line["bin"].endswith("any other value")]
        total += int(line["points"])
    return total


def awkward_rows(card):
    """Rows with a value on each edge and just below it, blanks, and an unseen category."""
    rows = applications()[:40].drop("outcome").cast({"months": float}).to_dicts()
    changes = [("area", "unheard of"), ("months", -9.0), ("months", -8.0)]
    changes += [(name, None) for name in rows[0]]
    for line in card:
        if line["bin"].startswith("[") and (name := line["column"].lstrip("'")) in rows[0]:
            edge = ends(line["bin"])[0]
            below = edge - timedelta(1) if name == "opened" else float(np.nextafter(edge, -np.inf))
            changes += [(name, edge), (name, below)]
    return rows + [rows[0] | {name: value} for name, value in changes]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    options = {"special": {"months": [-9]}, "keep": ["opened", "balance"], "positive": "bad"}
    cw.train(applications(), **QUICK, **options, scale=(500, 10, 30), threshold=0.3, out=folder)
    return folder


def test_adding_the_points_by_hand_gives_the_saved_models_answers(folder):
    card = read(folder / "scorecard.csv")
    assert list(card[0]) == ["column", "bin", "rows", "event_rate", "woe", "points"]
    assert {line["column"] for line in card} >= {"'@ratio", "months", "balance", "area", "opened"}
    rows = awkward_rows(card)
    totals = np.array([add_by_hand(card, row) for row in rows])
    predicted = cw.load(folder).predict_table(rows)
    assert predicted["points"].to_list() == totals.tolist()
    proba = 1 / (1 + 10 * 2 ** ((totals - 500) / 30))
    assert_allclose(predicted["probability_bad"], proba, rtol=1e-12)
    assert predicted["prediction"].to_list() == np.where(proba >= 0.3, "bad", "good").tolist()
    by_total = {int(line["points"]): line for line in read(folder / "scorecard-totals.csv")}
    rule = json.loads((folder / "results.json").read_bytes())["scorecard"]["rule"]
    cutoff = int(re.search(r"total of (\d+) or more predicts “good”", rule)[1])
    for total, decision, bad in predicted["points", "prediction", "probability_bad"].rows():
        assert (by_total[total]["prediction"], float(by_total[total]["probability_bad"])) == (
            decision,
            bad,
        )
        assert (decision == "good") == (total >= cutoff)


def test_the_report_and_the_server_show_the_points(folder):
    model, page = cw.load(folder), (folder / "report.html").read_text("utf-8")
    assert "<b>north" not in page
    cells = re.findall(
        r'<tr><td class="long">(.*)</td><td class="n roomy">.*>(-?\d+)</td></tr>', page
    )
    shown = [(html.unescape(label), int(points)) for label, points in cells]
    assert shown == model.scorecard()["bin", "points"].rows()
    service = Service(model)
    assert (
        service.example_prediction["points"] == model.predict_table([service.example])["points"][0]
    )


def test_a_reason_is_the_same_for_every_value_in_a_bin_and_they_add_up(folder):
    model, row = cw.load(folder), applications().drop_nulls().row(0, named=True)
    first, second = model.explain([row | {"@ratio": 5.0}, row | {"@ratio": 6.0}])
    effects = [[one.effect for one in found.contributions] for found in (first, second)]
    assert effects[0] == effects[1]
    assert first.base + sum(effects[0]) == pytest.approx(first.score)


def test_the_command_sets_bins_and_another_model_removes_the_tables(tmp_path):
    applications(400).write_csv(data := tmp_path / "rows.csv")
    out = tmp_path / "run"
    words = ["train", str(data), "--target", "outcome", "--folds", "2", "--out", str(out)]
    bins = ["--bins", "months=12,24.5", "--bins", "area=MISSING|<b>north</b>", "--scale", "0,1,-10"]
    succeed([*words, "--models", "scorecard", "--special", "none", *bins])
    labels = {line["bin"] for line in read(out / "scorecard.csv")}
    assert labels >= {"(-inf, 12)", "[12, 24.5)", "[24.5, inf)", '"<b>north</b>", "missing"'}
    succeed([*words, "--models", "bayes", "--overwrite", *bins])
    assert not list(out.glob("scorecard*"))
    assert "no use for --scale or --bins" in (out / "results.json").read_text("utf-8")
    with pytest.raises(cw.InputError, match="not a single scorecard"):
        cw.load(out).scorecard()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "600,50"}, "three numbers"),
        ({"scale": (600, 0, 20)}, "odds above 0"),
        ({"bins": "1,2"}, "needs a column"),
        ({"bins": {"month": [1]}}, "months"),
        ({"bins": "months=soon"}, "not a number"),
        ({"bins": {"area": ["south"]}}, "not a category"),
        ({"bins": {"area": [["missing"], ["missing"]]}}, "twice"),
        ({"target": "area"}, "only decide between two classes"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(options, message):
    with pytest.raises(cw.InputError, match=message):
        cw.train(applications(200), **QUICK | options)


def test_a_column_of_many_categories_keeps_its_commonest_by_name():
    shop = np.append(np.arange(1200) % 300, np.arange(800) % 2)
    rows = {"shop": [f"shop_{k}" for k in shop], "outcome": np.where(shop == 1, "bad", "good")}
    model = cw.train(rows, **QUICK, kind={"shop": "category"}, keep="shop", shuffle=True).model
    points = dict(model.scorecard()["bin", "points"].rows())
    (other,) = [value for label, value in points.items() if label.endswith("any other value")]
    found = model.predict_table({"shop": ["shop_1", "shop_299", "new"]})["points"]
    assert found.to_list() == [points['"shop_1"'], other, other]
