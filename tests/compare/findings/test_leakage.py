"""Possible leaks, near-perfect scores, and which rows a figure comes from. The data is made up."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import classwise as cw
from classwise.cli.views import show_run
from tests.made_up import applicants

N = 600
rng = np.random.default_rng(0)
SICK = rng.random(N) < 0.5
NOISE = {"age": rng.normal(50, 9, N) + 4 * SICK, "pulse": rng.normal(70, 8, N)}
VIRAL_LOAD = np.where(SICK & (rng.random(N) < 0.96), rng.lognormal(5, 1, N), 0)
NOTE = [f"seen on ward {n} by the doctor" if sick else None for n, sick in enumerate(SICK)]


def train(columns, label=SICK, **options):
    options = {"models": "tree", "folds": 3, "shuffle": True} | options
    return cw.train({**NOISE, **columns, "y": label}, "y", **options)


@pytest.mark.parametrize("keep", [[], ["c"]])
@pytest.mark.parametrize(("cells", "truth"), [(VIRAL_LOAD, 0.98), (-VIRAL_LOAD, 0.98), (NOTE, 1)])
def test_a_doubtful_column_is_scored_both_ways(cells, truth, keep):
    (found,) = train(
        {"c": cells}, keep=keep, models="logistic" if cells is NOTE else "tree"
    ).to_dict()["possible_leaks"]
    assert (found["columns"], found["used"]) == (["c"], bool(keep))
    assert found["with"]["accuracy"]["value"] == pytest.approx(truth, abs=0.015)
    assert found["without"]["accuracy"]["value"] == pytest.approx(0.56, abs=0.08)


def test_both_estimates_lead_the_terminal_and_the_report(capsys, tmp_path):
    run = train({"viral_load": VIRAL_LOAD}, out=tmp_path / "run")
    (both,) = run.leakage.both_ways
    assert both.excluded["accuracy"].value == run.evaluation.metrics["accuracy"].value
    show_run(run)
    lines = capsys.readouterr().out.partition("95% interval")[0]
    top = (tmp_path / "run" / "report.html").read_text("utf-8").partition("</header>")[0]
    for text in (lines, top, repr(run), run._repr_html_()):
        for scores in (both.included, both.excluded):
            assert f"accuracy {scores['accuracy'].value:.3f}" in text


def test_a_near_perfect_score_names_its_cause():
    start, days = rng.uniform(0, 300, N), np.where(SICK, 40, 5) + rng.random(N)
    cause = train({"start": start, "end": start + days}, models="logistic").leakage.near_perfect
    assert "'start'" in cause
    assert "'end'" in cause
    assert "'pulse'" not in cause
    lone = cw.train({"x": SICK + rng.random(N) / 2, "y": SICK}, "y", models="tree", folds=3)
    assert "'x', the only column" in lone.to_dict()["near_perfect"]


def test_a_rare_class_alone_makes_no_score_near_perfect():
    run = train({}, np.arange(N) % 75 == 0)
    assert run.evaluation.metrics["accuracy"].value > 0.98
    assert run.leakage.sentences == []


def test_decision_figures_come_from_the_test_rows_and_the_others_say_so(capsys, tmp_path):
    rows = applicants(600).with_columns(sex=pl.Series(["f", "m"] * 300))
    costs = {("no", "yes"): 5, ("yes", "no"): 1}
    options = {"costs": costs, "coverage": 0.9, "protected": "sex", "models": "logistic"}
    run = cw.train(rows[:400], "approved", test=rows[400:], out=tmp_path / "run", **options)
    found = run.to_dict()
    assert found["decision"]["cost"] == found["estimate"]["cost"]
    assert "On the test rows" in found["decision"]["summary"]
    assert found["scored_rows"]["groups"] == "400 held-out training rows"
    show_run(run)
    assert capsys.readouterr().out.count("come from 400 held-out training rows") == 2
    page = (tmp_path / "run" / "report.html").read_text("utf-8")
    sources = {
        part.split('"')[0]: part.partition("<div")[0] for part in page.split('<section id="')
    }
    assert "the 200 test rows" in sources["errors"]
    assert "400 held-out training rows" in sources["comparison"]
    assert "rates come from 400 held-out" in sources["data"]


@pytest.mark.parametrize(("seed", "coverage"), [(0, 0.9), (1, 0.95), (2, 0.8)])
def test_a_lone_tree_reports_the_share_that_it_refers(seed, coverage):
    rows = applicants(6600, seed)
    run = cw.train(rows[:600], "approved", models="tree", coverage=coverage, folds=4)
    proba = run.model.predict_proba(rows[600:])
    reported = run.to_dict()["decision"]["referred"]["value"]
    assert run.trained.decision.refer(np.asarray(proba)).mean() == pytest.approx(reported, abs=0.06)


def test_odds_ratios_have_wald_intervals_and_name_collinear_columns(tmp_path):
    x, other = rng.normal(size=(2, N))
    label = rng.random(N) < expit(x + other)
    columns = {"x": x, "twin": x + rng.normal(0, 0.03, N), "other": other}
    run = cw.train({**columns, "y": label}, "y", models="logistic", out=tmp_path / "run")
    odds = {row["column"]: row for row in run.odds_ratios().rows(named=True)}
    assert [odds[name]["collinear_with"] for name in columns] == ["twin", "x", ""]
    assert odds["x"]["low"] < 1 < odds["x"]["high"]
    X, p = np.column_stack([np.ones(N), *columns.values()]), expit(x + other)
    error = np.sqrt(np.linalg.inv((X.T * p * (1 - p)) @ X)[3, 3])
    step = float(odds["other"]["change"].split()[1])
    width = np.log(odds["other"]["high"] / odds["other"]["low"])
    assert width == pytest.approx(2 * 1.96 * error * step, rel=0.15)
    assert "“twin” and “x”" in (tmp_path / "run" / "report.html").read_text("utf-8")
    (why,) = cw.load(tmp_path / "run").explain({name: [0.0] for name in columns})
    assert sum("too like" in line for line in why.details) == 2


@pytest.mark.parametrize("n_classes", [2, 3])
def test_no_effect_is_more_than_a_probability_can_move(n_classes):
    start, gap = rng.normal(0, 10, N), rng.normal(size=N)
    label = np.digitize(gap + rng.normal(0, 0.3, N), [-0.4, 0.4][3 - n_classes :])
    rows = pl.DataFrame({"start": start, "end": start + gap, "y": label})
    for why in cw.train(rows, "y", models="logistic", folds=3).model.explain(rows[:50]):
        effects = [one.effect for one in why.contributions]
        assert np.abs(effects).max() <= 1
        assert 0 <= why.base <= 1
        assert why.base + sum(effects) == pytest.approx(why.score)
