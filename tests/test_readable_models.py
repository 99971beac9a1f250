"""`--prefer simple` and constrained logistic regression, on made-up rows."""

import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import classwise as cw
from classwise.compare.leaderboard.ranking import choose


def labelled(odds, rng, **columns):
    bad = odds + rng.logistic(size=len(odds)) > 0
    return pl.DataFrame(columns | {"bad": np.where(bad, "yes", "no")}).fill_nan(None)


@pytest.fixture(scope="module")
def curved():
    """Risk rises with `use` but for a dip, and is low for its code and high for its blanks."""
    rng = np.random.default_rng(0)
    use, age, kind = rng.uniform(0, 10, 1500), rng.uniform(-2, 2, 1500), rng.random(1500)
    odds = 0.4 * use - 2 * (abs(use - 5) < 1) + 1.5 * age**2 - 4
    odds = np.select([kind < 0.1, kind < 0.2], [-4, 4], odds)
    use = np.select([kind < 0.1, kind < 0.2], [999, np.nan], use)
    return labelled(odds, rng, use=use, age=age)


def test_constrained_curves_rise_while_codes_and_blanks_escape(curved):
    options = {"increasing": "use", "special": {"use": [999]}, "positive": "yes", "folds": 2}
    run = cw.train(curved, "bad", models="logistic,fourier", **options)
    assert run.leaderboard.filter(family="fourier")["status"].item() == "skipped"
    assert "curves" in run.leaderboard.filter(family="logistic")["model"].item()
    uses = [*np.linspace(-5, 15, 60).tolist(), 999.0, None]
    *risk, coded, blank = run.model.predict_proba({"use": uses, "age": [1.0] * 62})[:, 1]
    assert np.diff(risk).min() >= 0 and risk[-1] > risk[0] + 0.2
    assert coded < 0.1 and blank > 0.9


def test_one_family_gives_its_best(curved):
    assert "curves" in cw.train(curved, "bad", models="logistic", folds=2).chosen


def test_simple_stays_readable_where_that_costs_and_says_so():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 1500))
    rows = labelled(6 * (a + c) * (b - c), rng, a=a, b=b, c=c)
    run = cw.train(rows, "bad", models="logistic,tree,mlp", prefer="simple", folds=2)
    assert run.model.trained.family == "tree"
    params = json.loads(run.leaderboard.filter(family="tree")["params"].item())
    assert params["hyperparameters"]["max_leaf_nodes"] == 32
    scores = run.leaderboard.filter(status="ok")
    cost = scores.filter(family="tree")["score"].item() - scores["score"].min()
    assert f"costs {cost:.4f}" in run.why and "a real difference" in run.why


def test_a_tie_on_few_rows_does_not_buy_a_much_worse_model():
    n_tied = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=80)
        rows = labelled(x, rng, x=x)
        run = cw.train(rows, "bad", models="logistic,tree", prefer="simple", folds=2)
        board = {row["family"]: row for row in run.leaderboard.to_dicts()}
        if board["tree"]["score"] > 1.01 * board["logistic"]["score"]:
            assert run.model.trained.family == "logistic"
            n_tied += board["tree"]["tied_with_best"]
    assert n_tied


@pytest.mark.parametrize(("best", "expected"), [(0.994, "logistic"), (0.9, "scorecard")])
def test_two_allowances_never_add_up(monkeypatch, best, expected):
    monkeypatch.setattr("classwise.compare.leaderboard.ranking.is_tied", lambda *models: True)
    losses = {"ensemble": best, "logistic": 1.0, "scorecard": 1.008, "tree": 1.02}
    ranked = [
        SimpleNamespace(
            family=family,
            is_eligible=True,
            is_readable=family != "ensemble",
            predictions=SimpleNamespace(loss=loss),
        )
        for family, loss in losses.items()
    ]
    assert choose(ranked, "simple").family == expected


def test_simple_says_when_no_model_is_readable(curved):
    run = cw.train(curved, "bad", models="bayes", prefer="simple", folds=2)
    assert any("no model that can be read whole" in note for note in run.notes)
