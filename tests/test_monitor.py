"""`monitor`, and what `evaluate` shares with it, on made-up rows with a known truth."""

import json
from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import classwise as cw
from classwise.model import evaluation
from classwise.monitor.periods import cut_periods
from tests.made_up import applicants
from tests.made_up_documents import dogs, messages, news
from tests.model.make_fixtures import FIXTURES
from tests.report.test_pages import call

QUICK = {"models": "bayes", "folds": 3}


@pytest.fixture(scope="module")
def run():
    return cw.train(applicants(2_000), "approved", models="logistic,tree", folds=3, time_limit=5)


@pytest.fixture(scope="module")
def model(run):
    return run.refit("logistic")


def flipped(rows, share):
    other = pl.col("approved").replace({"yes": "no", "no": "yes"})
    is_flipped = pl.Series(np.random.default_rng(0).random(len(rows)) < share)
    return rows.with_columns(pl.when(is_flipped).then(other).otherwise("approved"))


def dated(n, seed, start, n_days):
    """Return rows in the order of `day`. At weekends nearly all are approved."""
    rng = np.random.default_rng(seed + 100)
    days = pl.Series([start + timedelta(int(k)) for k in np.sort(rng.integers(n_days, size=n))])
    is_waved = (days.dt.weekday() > 5) & pl.Series(rng.random(n) < 0.9)
    approved = pl.when(is_waved).then(pl.lit("yes")).otherwise("approved")
    return applicants(n, seed).with_columns(day=days, approved=approved)


@pytest.mark.parametrize("family", ["logistic", "tree"])
@pytest.mark.parametrize("n", [1, 200, 20_000])
def test_rows_from_the_same_source_are_ok(run, family, n):
    found = run.refit(family).monitor(applicants(n, seed=1))
    assert (found.verdict, found.reasons, found.rows) == ("ok", (), n)


def test_a_fall_is_degraded_in_both_methods_and_on_the_page(run, tmp_path):
    rows, page = flipped(applicants(1_000, seed=1), 0.15), tmp_path / "page.html"
    found, evaluated = run.model.monitor(rows), run.model.evaluate(rows, report=page)
    assert found.verdict == evaluated.verdict == "degraded"
    assert found.reasons[0].startswith("Accuracy has fallen")
    assert found.to_dict()["training"] == run.to_dict()["estimate"]
    assert found.to_dict()["metrics"] == evaluated.to_dict()["metrics"]
    assert "The model has degraded." in page.read_text("utf-8")
    assert run.model.monitor(rows.drop("approved")).verdict == "ok"


def test_drift_is_ranked_by_dependence_and_not_by_size(model):
    rows = applicants(1_000, seed=1).drop("approved")
    found = model.monitor(rows.with_columns(pl.col("income") + 6_000, pl.col("noise") + 2))
    first, second = found.columns.filter("drifted").to_dicts()
    assert (found.verdict, first["name"], second["name"]) == ("drifted", "income", "noise")
    assert first["psi"] < second["psi"] and found.metrics is None


def test_drift_in_a_column_that_the_model_ignores_is_only_a_note():
    old = applicants(400).select("noise", "income", high=pl.col("income") > 50_000)
    model = cw.train(old, "high", models="tree", keep="income", folds=2).model
    found = model.monitor(old.drop("high").with_columns(pl.col("noise") + 2))
    assert found.verdict == "ok" and "hardly depends on them: 'noise'" in found.notes[0]
    blank = model.monitor(old.with_columns(noise=None))
    assert blank.verdict == "drifted" and "'noise' is blank in every row" in blank.reasons[0]


def test_scores_drift_when_columns_only_pair_up_differently(model):
    rows = applicants(1_000, seed=1).select(pl.col("income", "debt").sort(), "noise", "region")
    found = model.monitor(rows)
    assert not found.columns["drifted"].any() and found.score_psi > 1
    assert found.verdict == "drifted" and "scores have drifted" in found.reasons[0]


def test_a_rare_class_that_triples_is_drift():
    def rows(rate, seed):
        rng = np.random.default_rng(seed)
        fraud = rng.random(6_000) < rate
        return {"x": rng.normal(size=6_000) + 4 * fraud, "fraud": fraud}

    found = cw.train(rows(0.01, 0), "fraud", keep="x", **QUICK).model.monitor(rows(0.03, 1))
    assert not found.columns["drifted"].any() and found.classes["drifted"].all()
    assert [why.split(" class True")[0] for why in found.reasons[-2:]] == [
        "The model expects",
        "The labels have",
    ]


def test_the_estimate_without_labels_follows_harder_rows(model):
    rows = applicants(30_000, seed=1)
    rows = rows.filter(np.abs(model.predict_proba(rows)[:, 0] - 0.5) < 0.3)
    found, predicted = model.monitor(rows.drop("approved")), model.predict(rows)
    truth = {
        "accuracy": metrics.accuracy_score(rows["approved"], predicted),
        "recall": metrics.recall_score(rows["approved"], predicted, pos_label="yes"),
    }
    assert truth["accuracy"] < found.training["accuracy"].value - 0.1
    assert {name: found.estimated[name] for name in truth} == pytest.approx(truth, abs=0.04)


def test_labels_on_the_hard_rows_alone_are_no_fall(model):
    rows = applicants(5_000, seed=1)
    is_hard = pl.Series(np.abs(model.predict_proba(rows)[:, 0] - 0.5) < 0.25)
    reviewed = pl.when(is_hard).then("approved")
    found = model.monitor(rows.with_columns(reviewed))
    assert (found.verdict, found.labelled_rows) == ("ok", is_hard.sum())
    assert model.monitor(flipped(rows, 0.5).with_columns(reviewed)).verdict == "degraded"
    assert model.monitor(rows.with_columns(approved=None)).metrics is None


def test_a_later_date_and_a_single_weekday_are_no_drift():
    old = dated(2_000, 0, date(2022, 1, 1), 700)
    model = cw.train(old, "approved", models="boosting", keep="day", folds=2, time_limit=3).model
    sunday = dated(2_000, 1, date(2025, 6, 1), 1)
    assert model.predict_proba(sunday)[:, 1].mean() > 0.85
    assert model.monitor(sunday).reasons == ()
    assert model.monitor(flipped(sunday, 0.2)).verdict == "degraded"
    assert model.monitor(sunday.with_columns(pl.col("income") - 9_000)).verdict != "ok"


def test_columns_may_vary_as_they_did_among_the_groups_of_training():
    def rows(seed):
        level = np.random.default_rng(seed + 50).normal(0, 24_000, 20).repeat(50)
        return applicants(1_000, seed).with_columns(
            pl.col("income") + level, branch=pl.int_range(1_000) // 50
        )

    grouped = cw.train(rows(0), "approved", group="branch", **QUICK).model
    shuffled = cw.train(rows(0).drop("branch"), "approved", shuffle=True, **QUICK).model
    alarms = [
        sum(model.drift(rows(seed))["drifted"].any() for seed in range(1, 11))
        for model in (grouped, shuffled)
    ]
    assert alarms[0] <= 1 and alarms[1] >= 8


def test_a_fall_in_the_latest_period_is_not_hidden_by_the_earlier_ones(model):
    rows = applicants(12_000, seed=1)
    rows = pl.concat([rows[:11_700], flipped(rows[11_700:], 0.2)])
    months = np.append(np.arange(11_700) % 11 + 1, [12] * 300)
    rows = rows.with_columns(When=pl.Series([f"15/{month:02}/2025" for month in months]))
    assert model.monitor(rows).verdict == "ok"
    found = model.monitor(rows, by="when")
    assert [one.verdict for one in found.periods.values()] == ["ok"] * 11 + ["degraded"]
    assert found.reasons[0].startswith("In the latest period, 2025-12: Accuracy")
    last = rows[11_700:]
    accuracy = metrics.accuracy_score(last["approved"], model.predict(last))
    assert found.periods["2025-12"].metrics["accuracy"].value == pytest.approx(accuracy)


@pytest.mark.parametrize(
    ("n_rows", "day", "is_labelled"),
    [(3, date(2026, 1, 1), True), (1, date(2205, 6, 1), True), (600, date(2026, 1, 9), False)],
    ids=["just begun", "mistyped", "not yet labelled"],
)
def test_a_last_period_that_shows_little_hides_no_fall(model, n_rows, day, is_labelled):
    rows, last = applicants(12_000, seed=1), applicants(n_rows, seed=2).with_columns(when=day)
    rows = pl.concat([rows[:11_700], flipped(rows[11_700:], 0.2)])
    months = np.append(np.arange(11_700) % 11 + 1, [12] * 300)
    rows = rows.with_columns(when=pl.Series([date(2025, month, 15) for month in months]))
    rows = pl.concat([rows, last if is_labelled else last.drop("approved")], how="diagonal")
    found = model.monitor(rows, by="when")
    assert found.verdict == "degraded" and "2025-12: Accuracy" in found.reasons[0]


def test_a_category_that_the_model_uses_is_not_blamed_for_its_own_effect(model):
    rows = applicants(9_000, seed=1)
    assert {one.verdict for one in model.monitor(rows, by="region").periods.values()} == {"ok"}
    debt = pl.col("debt") + 2_000 * (pl.col("region") == "south")
    found = model.monitor(rows.drop("approved").with_columns(debt), by="region")
    assert [one.verdict for one in found.periods.values()] == ["ok", "drifted", "ok"]


def spaced(step, count):
    return [datetime(2024, 1, 1) + step * (k % count) for k in range(2_400)]


@pytest.mark.parametrize(
    ("cells", "n_periods", "first"),
    [
        (spaced(timedelta(minutes=30), 48), 24, "2024-01-01 00:00"),
        (spaced(timedelta(1), 20), 20, "2024-01-01"),
        (spaced(timedelta(1), 56), 8, "week of 2024-01-01"),
        ([*spaced(timedelta(1), 182), datetime(2204, 1, 1), None], 8, "2024-01"),
        (spaced(timedelta(10), 180), 20, "2024 Q1"),
        (spaced(timedelta(366), 12), 12, "2024"),
        (["10", "9", "9.0", None] * 10, 3, "9"),
        (list(np.arange(1_000.0)), 10, "under 100"),
        ([f"shop {k % 50:02}" for k in range(500)], 37, "shop 00"),
        ([None, None], 1, "(missing)"),
    ],
)
def test_a_column_is_cut_into_periods_that_suit_it(cells, n_periods, first):
    periods = cut_periods(pl.Series("by", cells), len(cells))
    used = np.unique(periods.codes)
    assert (len(used), periods.names[used[0]]) == (n_periods, first)


def test_a_long_file_gives_the_same_from_a_bounded_sample(run, model, monkeypatch):
    rows = applicants(30_000, seed=1).with_columns(pl.col("debt") + 1_000)
    options = {"against": run.refit("tree"), "protected": "region"}
    whole, compared = model.monitor(rows, by="region"), model.evaluate(rows, **options)
    monkeypatch.setattr(evaluation, "_MAX_ROWS", 4_000)
    monkeypatch.setattr("classwise.model.batches._BATCH_CELLS", 20_000)
    found, bounded = model.monitor(rows, by="region"), model.evaluate(rows, **options)
    assert (found.verdict, found.rows) == (whole.verdict, 30_000)
    assert found.estimated == pytest.approx(whole.estimated, abs=0.02)
    assert found.periods["west"].rows == pytest.approx(whole.periods["west"].rows, rel=0.1)
    assert bounded.against.disagreements.equals(compared.against.disagreements)
    differences = (one.against.differences["accuracy"].value for one in (bounded, compared))
    assert next(differences) == pytest.approx(next(differences))
    assert sum(group.rows for group in bounded.groups) <= 4_000


def test_against_gives_the_paired_difference_and_the_disagreements(model):
    other = cw.train(applicants().drop("debt"), "approved", **QUICK).model
    rows = applicants(800, seed=1)
    found, right = model.evaluate(rows, against=other).against, rows["approved"].to_numpy()
    is_yes = (right == "yes").astype(int)
    ours, theirs = (-np.log(m.predict_proba(rows)[np.arange(800), is_yes]) for m in (model, other))
    margin = 1.96 * (ours - theirs).std(ddof=1) / 800**0.5
    assert (found.metric, found.better) == ("log_loss", "model")
    assert found.difference.value == pytest.approx((ours - theirs).mean())
    assert found.difference.high - found.difference.value == pytest.approx(margin, rel=0.03)
    differ = np.flatnonzero(model.predict(rows) != other.predict(rows))
    assert found.disagreements["row"].to_list() == (differ + 1).tolist()
    assert found.model_right == (model.predict(rows) == right)[differ].sum()
    assert other.evaluate(rows, against=model).against.better == "other"
    assert model.evaluate(rows, against=model).against.better == "tied"
    with pytest.raises(cw.InputError, match="same classes"):
        model.evaluate(rows, against=cw.train(applicants(), "region", **QUICK).model)


def test_a_model_chosen_by_cost_is_compared_by_accuracy_once_a_threshold_replaces_its_costs(model):
    costs = {("no", "yes"): 1, ("yes", "no"): 5}
    costed = cw.train(applicants(), "approved", costs=costs, metric="cost", **QUICK).model
    rows = applicants(seed=1)
    assert costed.evaluate(rows, against=model).against.metric == "cost"
    assert costed.evaluate(rows, against=model, threshold=0.4).against.metric == "accuracy"


def test_another_rule_is_not_taken_for_a_fall(model, tmp_path):
    model.with_decision(threshold=0.97).save(tmp_path / "strict.classwise")
    found = cw.load(tmp_path / "strict.classwise").monitor(applicants(1_000, seed=1))
    assert found.metrics["accuracy"].high < found.training["accuracy"].low
    assert found.verdict == "ok" and "accuracy" not in found.comparable_training


def test_a_model_without_a_reference_is_judged_by_its_own_probabilities(model):
    old, rows = cw.Model(replace(model.trained, reference=None)), applicants(1_000, seed=1)
    assert [old.monitor(one).verdict for one in (rows, flipped(rows, 0.2))] == ["ok", "degraded"]
    assert old.monitor(rows.with_columns(pl.col("debt") + 2_000)).columns["drifted"][0]


@pytest.mark.parametrize("name", ["ensemble", "costs", "text", "image", "multilabel"])
def test_a_format_1_file_is_monitored(name, monkeypatch):
    monkeypatch.chdir(FIXTURES / "format-1")
    rows = json.loads((FIXTURES / "format-1" / f"{name}.json").read_bytes())["rows"]
    found = cw.load(f"{name}.classwise").monitor(rows).to_dict()
    assert (found["training"], found["score_psi"], found["rows"]) == (None, None, len(rows))
    assert found["estimated"] and "Train again" in " ".join(found["notes"])


@pytest.mark.parametrize(
    ("rows", "target", "options"),
    [
        (applicants().with_columns(w=pl.int_range(400) % 3), "region", {"weight": "w"}),
        (messages(), "label", {}),
        (
            news(200).select("text", "topics").filter(pl.col("topics") != ""),
            "topics",
            {"label_separator": ";"},
        ),
        (dogs(200), ["breed", "size"], {}),
    ],
)
def test_every_kind_of_target_is_checked_with_and_without_labels(rows, target, options):
    model = cw.train(rows, target, **QUICK, **options).model
    rows = rows.with_columns(part=pl.int_range(pl.len()) % 2)
    for some, n_labelled in (rows, len(rows)), (rows.drop(target), 0):
        found = json.loads(json.dumps(model.monitor(some, by="part").to_dict(), allow_nan=False))
        assert (found["verdict"], found["labelled_rows"]) == ("ok", n_labelled)
        assert [one["period"] for one in found["periods"]] == ["0", "1"]
    assert model.evaluate(rows, against=model).against.disagreements.is_empty()


def test_the_command_exits_with_3_unless_the_verdict_is_ok(model, tmp_path, capsys):
    path, data, page = (tmp_path / name for name in ("m.classwise", "new.csv", "new.html"))
    model.save(path)
    rows = applicants(600, seed=1).drop("approved")
    rows.write_csv(data)
    assert call("monitor", path, data) == 0
    assert "Verdict: ok." in capsys.readouterr().out
    rows.with_columns(pl.col("region").replace("west", "<b>")).write_csv(data)
    assert call("monitor", path, data, "--json", "--by", "region", "--report", page) == 3
    found = json.loads(capsys.readouterr().out)
    assert (found["verdict"], found["columns"][0]["name"]) == ("drifted", "region")
    assert "Column 'region' has a new category" in " ".join(found["notes"])
    assert "&lt;b&gt;" in page.read_text("utf-8")
    rows.drop("debt").write_csv(data)
    assert call("monitor", path, data) == 2
    assert "no column 'debt'" in capsys.readouterr().err
    rows.clear().write_csv(data)
    assert call("monitor", path, data) == 2
