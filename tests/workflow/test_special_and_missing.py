"""Special codes and declared blanks, from the options to the explanations. All data is made up."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import classwise as cw
from classwise.cli import main
from classwise.report.method import command
from classwise.serve.service import Service

RISKS = {-9: 0.5, -8: 0.9, -7: 0.1}
QUICK = {"folds": 2, "time_limit": 8}


def bureau(n=3000, seed=0, risks=RISKS):
    """The risk falls with the months, and each code has a risk of its own."""
    random = np.random.default_rng(seed)
    months = random.integers(0, 60, n).astype(float)
    risk = 0.8 - months / 100
    for code, rows in zip(risks, random.permutation(n).reshape(10, -1), strict=False):
        months[rows], risk[rows] = code, risks[code]
    noise = random.normal(size=n).round(2)
    return pl.DataFrame({"months": months, "noise": noise, "bad": random.random(n) < risk})


def risk_at(model, months):
    return model.predict_proba({"months": months, "noise": [0.0] * len(months)})[:, 1]


@pytest.fixture(scope="module")
def logistic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("special") / "run"
    cw.train(bureau(), "bad", models="logistic", prefer="simple", out=folder, **QUICK)
    return cw.load(folder)


@pytest.mark.parametrize("family", ["logistic", "tree", "forest", "boosting", "knn"])
def test_each_code_has_its_own_effect(family):
    model = cw.train(bureau(), "bad", models=family, folds=2, time_limit=3).model
    rows = bureau(seed=1)
    risk = model.predict_proba(rows)[:, 1]
    for code, truth in RISKS.items():
        assert risk[rows["months"] == code].mean() == pytest.approx(truth, abs=0.1)


@pytest.mark.parametrize("family", ["tree", "forest", "boosting"])
@pytest.mark.parametrize("risks", [RISKS, {99_999_999: 0.95}])
def test_codes_escape_a_constraint_and_the_run_says_so(family, risks):
    run = cw.train(bureau(risks=risks), "bad", models=family, decreasing="months", **QUICK)
    assert (np.diff(risk_at(run.model, np.arange(60.0))) <= 1e-9).all()
    rows = bureau(seed=1, risks=risks)
    risk = run.model.predict_proba(rows)[:, 1]
    for code, truth in risks.items():
        assert risk[rows["months"] == code].mean() == pytest.approx(truth, abs=0.1)
    found, escaped = (note for note in run.notes if "codes" in note)
    where = f"{', '.join(map(str, risks))} in 'months'"
    assert where in found and where in escaped and "--decreasing" in escaped


def test_a_code_is_named_in_reasons_and_gets_no_range_warning(logistic):
    coded, far = logistic.explain({"months": [-8, -80], "noise": [0, 0]})
    assert coded.reasons(1)[0].startswith("months is special code -8 (+")
    assert (coded.contributions[0].value, coded.warning) == (-8, "")
    assert "far outside the training range, about 0 to" in far.warning


def test_a_counterfactual_proposes_only_quantities(logistic):
    for why in logistic.explain({"months": [-8, 2], "noise": [0, 0]}, change="months"):
        assert 20 < why.changes[0].new < 60


def test_odds_ratios_and_the_effect_curve_keep_codes_apart(logistic):
    from classwise.explain.coefficients import odds_ratios

    ratios = {one.change.split(",")[0]: one.ratio for one in odds_ratios(logistic.trained)}
    assert ratios["special code -8"] > 5 and ratios["special code -7"] < 0.2
    curve = logistic.effect_curve("months")
    codes, line = curve.filter("is_special"), curve.filter(~pl.col("is_special"))
    assert codes["months"].to_list() == [*RISKS] and line["months"].min() >= 0
    np.testing.assert_allclose(codes[:, 2], [*RISKS.values()], atol=0.1)
    ax = cw.plots.effect(logistic, "months")
    assert min(ax.lines[0].get_xdata()) >= 0
    assert [text.get_text() for text in ax.texts] == ["code -9", "code -8", "code -7"]


def test_background_rows_have_codes_as_often_as_training(logistic):
    table = logistic.trained.background_table()
    special = table.layout.special
    np.testing.assert_allclose(table.numbers[:, special.indicators].mean(axis=0), 0.1, atol=0.02)
    assert np.nanmin(table.numbers[:, 0]) >= 0


def test_a_trees_rule_names_the_code():
    model = cw.train(bureau(), "bad", models="tree", **QUICK).model
    coded, plain = model.explain({"months": [-7, 30], "noise": [0, 0]})
    assert "months is special code -7" in coded.details[0]
    assert "missing" not in plain.details[0] and "code -7" not in plain.details[0]


def test_drift_from_one_code_to_another_is_seen(logistic):
    rows = bureau(seed=1).with_columns(pl.col("months").replace({-8: -9, -7: -9}))
    drift = logistic.drift(rows).row(0, named=True)
    assert drift["drifted"] and drift["change"] == "special code -9: 10% then, 30% now"


def inspected(tmp_path, capsys, frame, *options):
    frame.write_csv(path := tmp_path / "rows.csv")
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", str(path), "--target", "bad", "--json", *options])
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "from 0 to 59; special codes -9, -8, -7"),
        ("--special none", "from -9 to 59"),
        ("--special months=none", "from -9 to 59"),
        ("--special none,-9", "from -8 to 59; special codes -9"),
        ("--special -9,-8 --special none", "from -7 to 59; special codes -9, -8"),
        ("--special months=0,59", "from 1 to 58; special codes -9, -8, -7, 0, 59"),
        ("--special noise=0", "from 0 to 59; special codes -9, -8, -7"),
        ("--missing -9", "from 0 to 59; special codes -8, -7; 300 missing"),
        ("--missing months=-9,-8,-7.0", "from 0 to 59; 900 missing"),
    ],
)
def test_the_options_of_the_command(tmp_path, capsys, options, expected):
    summary = inspected(tmp_path, capsys, bureau(), *options.split())
    assert summary["columns"][0]["reason"] == expected


def test_read_takes_blanks_in_any_kind_of_column_however_they_are_written():
    rows = {
        "pay": ["$1,200", "n.d.", "$99,999", "$900"],
        "shop": ["a", "N.D.", "b", "99999"],
        "ends": ["13/01/2024", "14/01/2024", "01/01/1900", "n.d."],
        "ratio": np.array([0.5, 99.9, 1.5, 2.5], np.float32),
    }
    frame = cw.read(rows, missing=["n.d.", 99999, "1900-01-01", 99.9])
    assert frame.null_count().row(0) == (2, 2, 2, 1)
    assert frame["pay"].to_list() == [1200, None, None, 900]
    assert cw.read(rows, missing={"shop": ["a"]})["shop"].null_count() == 1


def test_declared_values_are_saved_and_hold_for_new_rows_and_labels(tmp_path):
    rows = bureau(600).with_columns(pl.col("months", "bad").cast(pl.String))
    rows[[*range(40)], "months"], rows[[*range(40, 50)], "bad"] = "n.d.", "n.d."
    options = {"missing": ["n.d.", 0], "special": {"months": [30, -5]}}
    run = cw.train(rows, "bad", models="logistic", **options, **QUICK)
    run.model.save(tmp_path / "model.classwise")
    model = cw.load(tmp_path / "model.classwise")
    assert len(model.classes_) == 2 and model.evaluate(rows).rows == 590
    assert np.ptp(risk_at(model, [None, "N.D.", "0", "-5"])) == 0
    (why,) = model.explain({"months": [30], "noise": [1]})
    assert "special code 30" in str(why)
    body = json.dumps([{"months": cell, "noise": 1} for cell in ("n.d.", None)]).encode()
    declared, blank = json.loads(Service(model).predict(body))
    assert declared == blank


def test_a_code_that_training_had_only_in_another_column_is_no_quantity():
    rows = bureau(600).with_columns(noise=bureau(600, 1, {-9: 0.5})["months"])
    model = cw.train(rows, "bad", models="logistic", **QUICK).model
    unseen, blank, quantity = model.predict_proba({"months": [5] * 3, "noise": [-8, None, -3]})
    assert unseen[1] == blank[1] != quantity[1]
    warning = model.explain({"months": [5], "noise": [-8]})[0].warning
    assert warning.startswith("noise: -8 is read as a blank")


@pytest.mark.parametrize("form", ["{}%", "{} months", "${}", "{} kg"])
def test_bare_codes_and_blanks_are_taken_among_numbers_with_a_sign_or_unit(form):
    rows = bureau(600, risks={-9: 0.9, 999: 0.5})
    cells = [f"{x:.0f}" if x in (-9, 999) else form.format(int(x)) for x in rows["months"]]
    rows = rows.with_columns(months=pl.Series(cells))
    model = cw.train(rows, "bad", models="logistic", missing=[999], **QUICK).model
    coded, blank = model.explain({"months": ["-9", "999"], "noise": [0, 0]})
    assert "special code -9" in str(coded) and "missing" in str(blank)
    assert coded.warning == blank.warning == ""
    assert len(model.predict(rows)) == 600


def test_a_constant_with_a_code_is_no_constant(tmp_path, capsys):
    frame = bureau().with_columns(pl.col("months").clip(-9, 0).replace({-8: -9, -7: -9}))
    assert inspected(tmp_path, capsys, frame, "--special=-9")["columns"][0]["used"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"special": ["n.d."]}, "'n.d.', which is not a number"),
        ({"special": {"mnths": [1]}}, "Did you mean 'months'"),
        ({"special": {"day": [1]}}, "a date column"),
        ({"missing": "months="}, "no value for 'months'"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    rows = {"months": [1, 2, 3], "day": [date(2024, 1, 1) + timedelta(n) for n in range(3)]}
    with pytest.raises(cw.InputError, match=message):
        cw.read(rows, **options)


def test_the_report_repeats_the_options_as_a_command():
    given = {"data": "a.csv", "special": {"age": [998, 999]}, "missing": [-1]}
    expected = "classwise train a.csv --special age=998 --special age=999 --missing=-1"
    assert command(given) == expected
