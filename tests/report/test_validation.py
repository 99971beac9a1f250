import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import classwise as cw
from classwise.compare.findings.fairness import ratio_interval
from classwise.explain.log_odds import log_odds_table
from classwise.metrics.resampling import mean_interval
from classwise.report.validation import decile_sums, whole_model_cards
from tests.made_up import applicants, numbers


def with_group(rows):
    return rows.with_columns(group=pl.when(pl.col("income") > 45_000).then(1).otherwise(2))


@pytest.fixture(scope="module")
def run():
    options = {"protected": "group", "decreasing": "debt", "positive": "yes", "folds": 2}
    return cw.train(with_group(applicants()), "approved", models="logistic", **options)


def test_deciles_match_sorted_tenths_and_share_ties():
    rng = np.random.default_rng(0)
    proba = rng.random(200)
    is_case, order = rng.random(200) < proba, np.argsort(-proba)
    expected = [x[order].reshape(10, -1).sum(axis=1) for x in (proba, is_case)]
    np.testing.assert_allclose(decile_sums(proba, is_case, np.ones(200)), expected, atol=1e-9)
    tied = decile_sums(np.full(200, 0.5), np.sort(is_case), np.ones(200))[1]
    np.testing.assert_allclose(tied, is_case.sum() / 10)


def test_the_interval_of_a_ratio_covers_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        rates = (mean_interval(rng.random(n) < p, None) for n, p in [(40, 0.3), (90, 0.6)])
        ratio = ratio_interval(*rates)
        covered += ratio.low <= 0.5 <= ratio.high
    assert 182 <= covered <= 198


def test_a_saved_model_gives_its_groups_rates(run, tmp_path):
    run.model.save(tmp_path / "m.classwise")
    model, new = cw.load(tmp_path / "m.classwise"), with_group(applicants(seed=1))
    new[0, "approved"] = None
    found = model.evaluate(new, report=tmp_path / "page.html").to_dict()["groups"]
    approved, group = model.predict(new[1:]) == "yes", new["group"][1:].to_numpy()
    ratio = approved[group == 2].mean() / approved[group == 1].mean()
    assert [one["rows"] for one in found] == np.bincount(group)[1:].tolist()
    impact = found[1]["adverse_impact_ratio"]["yes"]
    assert impact["low"] < impact["value"] == pytest.approx(ratio) and impact["high"] < 0.8
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(text in page for text in ("Adverse impact by group", "Never rises", "Gains by"))
    assert "no protected column 'group'" in model.evaluate(applicants()).notes[-1]
    assert len(model.evaluate(new, protected="region").groups) == 3


def test_the_log_odds_add_up_to_the_model(run):
    table = log_odds_table(run.trained, 500)
    last = {column: (value, adds[0]) for column, value, adds in table.terms}
    row = {column: value for column, (value, _) in last.items()}
    total = table.base[0] + sum(adds for _, adds in last.values())
    assert set(row) == set(run.model.feature_names_in_) and table.outcomes == ["yes"]
    assert expit(total) == pytest.approx(run.model.predict_proba(row)[0, 1], abs=0.02)


def test_a_chosen_tree_is_shown_whole_unless_a_leaf_is_tiny():
    trained = cw.train(applicants(1000), "approved", models="tree", folds=2).trained
    (card,) = whole_model_cards(trained, 1000, show_rows=False)
    n_nodes = len(trained.ensemble.first_pipeline.heads[0].predictor.feature)
    assert repr(card.content).count("If ") == (n_nodes + 1) // 2
    assert not list(whole_model_cards(trained, 10, show_rows=False))


def test_the_log_odds_of_a_wide_table_are_of_the_columns_that_the_model_uses():
    rows = numbers(np.random.default_rng(0).normal(size=(60, 300)), np.arange(60) % 2)
    last = rows.columns[-2]
    rows = rows.with_columns(pl.col(last) + 2 * pl.col("y"))
    trained = cw.train(rows, "y", models="logistic", folds=2, prefer="simple").trained
    assert last in {column for column, _, _ in log_odds_table(trained, 299).terms}
