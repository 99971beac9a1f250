import html
import json
import re
import shlex
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import classwise as cw
from classwise.cli import main
from classwise.compare import budget
from classwise.compare.findings import readable
from classwise.compare.findings.learning import learning_curve
from classwise.report import training
from classwise.report.explanations import tree_cards
from classwise.report.method import command
from classwise.report.overview import redact_cells
from classwise.runtime.stopping import clock
from tests.made_up import applicants

QUICK = {"models": "logistic", "folds": 3}


def page_of(run, tmp_path, **options):
    run.save_report(tmp_path / "page.html", **options)
    return (tmp_path / "page.html").read_text("utf-8")


def titles(page, level=3):
    return [html.unescape(text) for text in re.findall(f"<h{level}>(.*?)</h{level}>", page)]


def words(page):
    return html.unescape(
        re.sub(r"<style.*?</style>|<script.*?</script>|<.*?>", " ", page, flags=re.S)
    )


def call(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


def test_a_full_run_has_every_part(full_run, tmp_path):
    page = page_of(full_run, tmp_path)
    sections = [
        "Comparison",
        "Errors",
        "Threshold",
        "Slices",
        "Labels",
        "Why",
        "Learning",
        "Data",
        "Method",
    ]
    assert titles(page, 2) == sections
    assert {
        *("Score and time to fit", "Calibration", "Effect of income", "Odds ratios"),
        *("A small tree of the same data", "Would more data help?", "The choice of K"),
        "Boosting's loss curve",
    } <= set(titles(page))
    assert "Shuffling “income” hurts the model most, then “debt”" in page
    assert all(re.findall("</h3><p>(.*?)</p>", page))
    assert len(page.encode()) < 3_000_000


def _varied():
    rng = np.random.default_rng(0)
    return applicants(150).with_columns(
        day=pl.Series([date(2024, 1, 1) + timedelta(3 * n) for n in range(150)]),
        w=rng.choice([0, 0.5, 2.5], 150),
        shop=rng.integers(20, size=150),
        rich=pl.col("income") > 55_000,
        owing=pl.col("debt") > 9_000,
    )


def _new_refusals():
    return _varied().filter(approved="no").with_columns(pl.col("noise") + 0.5)


@pytest.mark.parametrize(
    ("target", "options", "present", "absent"),
    [
        ("approved", {"weight": "w", "group": "shop", "metric": "f2"}, "Try another threshold", ""),
        ("approved", {"order_by": "day", "protected": "region"}, "Rates by region", ""),
        ("approved", {"holdout": 0.2, "folds": None, "coverage": 0.9}, "ROC curve", ""),
        ("approved", {"test": _new_refusals()}, "Each class", "ROC curve"),
        ("approved", {"increasing": "income", "models": "boosting,knn"}, "Not ranked", ""),
        ("region", {"metric": "mcc", "protected": "rich"}, "Odds ratios", "Try another threshold"),
        (["rich", "owing"], {}, "Labels found and missed", "A small tree of the same data"),
        (["region", "approved"], {}, "Confusion matrix", "Try another threshold"),
    ],
)
def test_each_kind_of_run_has_the_parts_that_apply(tmp_path, target, options, present, absent):
    rows = _varied()
    run = cw.train(rows, target, **QUICK | options)
    run.model.evaluate(rows, report=tmp_path / "new.html", show_rows=True)
    page = page_of(run, tmp_path, show_rows=True)
    assert present in titles(page)
    assert absent not in titles(page)
    for text in (page, (tmp_path / "new.html").read_text("utf-8"), run._repr_html_()):
        assert not re.search(r"\b(nan|None|inf)\b", words(text).replace("folds=None", ""))


@pytest.mark.parametrize(
    "column",
    [[1, 2, 8, 9], ["a", "a", "b", "b"], [date(2024, month, 1) for month in (1, 2, 8, 9)]],
)
def test_four_rows_have_a_report(tmp_path, column):
    run = cw.train({"x": column, "y": [0, 0, 1, 1]}, "y", keep="x", models="logistic,tree")
    assert "Confusion matrix" in titles(page_of(run, tmp_path))


@pytest.mark.parametrize(
    ("options", "metric", "phrase"),
    [
        ({}, "accuracy", "gets “approved” right for {:.0%} of new rows"),
        ({"threshold": 0.3}, "recall", "finds {:.0%} of new rows where “approved” is “yes”"),
        ({"costs": {("no", "yes"): 5, ("yes", "no"): 1}}, "cost", "at a mean cost of {:.3f} on"),
    ],
)
def test_the_headline_is_what_the_rule_aims_at(options, metric, phrase):
    run = cw.train(applicants(), "approved", **QUICK | options)
    assert phrase.format(run.evaluation.metrics[metric].value) in words(run._repr_html_())


def test_the_separator_of_joined_labels_is_no_secret(tmp_path):
    rows = applicants(90).with_columns(tags=pl.Series(["a", "b", "c", "a;b", "b;c", "a;c"] * 15))
    assert "joined by ';'" in words(page_of(cw.train(rows, "tags", **QUICK), tmp_path))


def test_a_users_classifier_that_needs_more_rows_has_no_learning_curve(tmp_path):
    X = np.random.default_rng(0).normal(size=(150, 12))
    rows = pl.from_numpy(X).with_columns(y=X[:, 0] + X[:, 1] > 0)
    with pytest.warns(UserWarning, match="cannot hold your classifier"):
        run = cw.train(rows, "y", models=[QuadraticDiscriminantAnalysis()], folds=3)
    page = page_of(run, tmp_path)
    assert "Would more data help?" not in titles(page)
    assert "cw.train(data=DATA, target='y', models=MODELS, folds=3)" in words(page)


def test_no_value_of_a_single_row_is_shown_unasked(tmp_path):
    rows = applicants().with_columns(pl.col("debt").cast(pl.String), sex=pl.lit("f"))
    rows[0, "income"], rows[0, "approved"] = 987_654.0, "no"
    rows[1, "debt"], rows[2, "region"], rows[3, "sex"] = "ask Ann", "Atlantis", "unique"
    run = cw.train(rows, "approved", protected="sex", **QUICK)
    run.model.evaluate(rows, report=tmp_path / "new.html")
    page, secrets = page_of(run, tmp_path), ["987,654", "ask Ann", "unique"]
    for text in (page, (tmp_path / "new.html").read_text("utf-8")):
        assert not [one for one in [*secrets, "987654", "Atlantis"] if one in words(text)]
    assert "read as missing" in page
    assert all(one in page_of(run, tmp_path, show_rows=True) for one in secrets)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(min_size=1), st.text(min_size=1))
def test_a_note_keeps_names_and_loses_cells(name, cell):
    (note,) = redact_cells([f"The model's {name!r} has {name + cell + '!'!r} in it."], [name])
    assert note == f"The model's {name!r} has “…” in it."


def test_text_has_top_words(tmp_path):
    texts = [f"{word} is what I say {n} times" for n in range(30) for word in ("good", "bad")]
    rows = {"review": texts, "liked": ["yes", "no"] * 30}
    page = page_of(cw.train(rows, "liked", kind={"review": "text"}, models="bayes"), tmp_path)
    assert re.search(r'>yes</th><td><span class="word">good', page)
    assert not any(text in page for text in texts)


def test_images_have_thumbnails_only_on_request(tmp_path):
    rng = np.random.default_rng(0)
    for n in range(24):
        (folder := tmp_path / "photos" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(255, size=(16, 16), dtype=np.uint8)).save(folder / f"{n}.png")
    run = cw.train(tmp_path / "photos", **QUICK)
    wrong = run.predictions.filter(pl.col("actual") != pl.col("prediction")).height
    assert "<img" not in page_of(run, tmp_path)
    assert page_of(run, tmp_path, show_rows=True).count("<img") == min(wrong, 12) > 0


def test_a_late_report_is_whole_and_says_that_its_samples_are_smaller(full_run, tmp_path):
    full_run.write(tmp_path, deadline=clock())
    late, planned = (tmp_path / "report.html").read_text("utf-8"), page_of(full_run, tmp_path)
    assert [one.partition(" of ")[0] for one in titles(late)] == [
        one.partition(" of ")[0] for one in titles(planned)
    ]
    assert "importance, effect curves, the small tree, odds and words, the learning curve" in late
    assert "Smaller samples" not in planned


def test_an_overrun_while_drawing_is_in_the_notes_the_results_and_the_page(tmp_path, monkeypatch):
    late_by, draw = [0], training.TrainingReport._model

    def draw_slowly(report):
        late_by[0] = 1_000
        yield from draw(report)

    monkeypatch.setattr(budget, "clock", lambda: clock() + late_by[0])
    monkeypatch.setattr(training.TrainingReport, "_model", draw_slowly)
    run = cw.train(applicants(), "approved", out=tmp_path, time_limit=600, **QUICK)
    (note,) = [note for note in run.notes if "over the time limit of 600 s" in note]
    assert json.loads((tmp_path / "results.json").read_text()) == run.to_dict()
    assert note in run.to_dict()["notes"] and note in (tmp_path / "report.html").read_text("utf-8")


def test_the_plain_logistic_regression_can_keep_to_the_commonest_classes():
    y = np.repeat([*"abcd"], [20, 60, 30, 50])
    x = np.random.default_rng(0).normal(size=len(y)) + (y == "d")
    run = cw.train({"x": x, "y": y}, "y", models="bayes", folds=2, shuffle=True)
    linear = readable.readable_linear(run.comparison, run.trained, max_classes=2)
    (odds,) = readable.readable_odds(run.comparison, linear, max_classes=2)
    assert odds.outcome == "d" and 1 < odds.low < odds.ratio < odds.high


def test_a_report_in_time_repeats_exactly(full_run, tmp_path):
    pages = []
    for deadline in (clock() + 1e4, clock() + 1e6):
        full_run.write(tmp_path, deadline)
        pages.append((tmp_path / "report.html").read_bytes())
    assert pages[0] == pages[1]


def test_a_learning_curve_without_time_ends_at_fewer_rows():
    comparison = cw.train(applicants(3_000), "approved", **QUICK).comparison
    whole, short = (learning_curve(comparison, 0.0, seconds) for seconds in (np.inf, 0.0))
    assert whole.rows == (250, 500, 1_000, 2_000)
    assert short.rows == (20, 40, 80, 160)
    assert short.losses[0] > short.losses[-1] > whole.losses[-1] - 0.02


@pytest.mark.parametrize(
    ("options", "is_said"),
    [
        ({"threshold": 0.3}, False),
        ({"metric": "f2"}, True),
        ({"metric": "f2", "test": applicants(seed=1)}, False),
    ],
)
def test_only_a_threshold_tuned_on_the_sliders_rows_is_called_so(tmp_path, options, is_said):
    page = page_of(cw.train(applicants(), "approved", **QUICK | options), tmp_path)
    assert ("tuned on these same rows" in page) is is_said


def test_the_small_tree_decides_by_the_models_rule(monkeypatch):
    rows = {"x": np.repeat([0.0, 1.0], 500), "y": np.r_[[0] * 500, [0, 0, 0, 0, 1] * 100]}
    plain, eager = (
        cw.train(rows, "y", shuffle=True, **QUICK | rule) for rule in ({}, {"threshold": 0.1})
    )
    assert plain.small_tree().accuracy == pytest.approx(0.9)
    assert eager.small_tree().accuracy == pytest.approx(0.6)
    assert "If x is 1: 0 (80% of them" in repr(plain.small_tree())
    assert "If x is 1: 1 (20% of them" in repr(eager.small_tree())
    monkeypatch.setattr(readable, "_TREE_SCORED_ROWS", 600)
    scored = readable.small_tree(eager.comparison, eager.trained)
    (card,) = tree_cards(scored, eager.estimate.cross_fitted, is_plain=False)
    assert "a sample of 60" in card.caption
    assert len(set(re.findall(r"finds 100% of “1”, with a precision of (\d+)%", card.caption))) == 1
    assert card.caption.count("finds 100%") == 2


@pytest.mark.parametrize("family", ["knn", "boosting", "logistic"])
def test_a_validation_curve_has_the_leaderboards_loss(full_run, family):
    row = full_run.leaderboard.row(by_predicate=pl.col("family") == family, named=True)
    ring, curve = cw.plots.sweep(full_run, family, ax=Figure().subplots()).lines
    ((value, loss),) = ring.get_xydata()
    assert row["model"].endswith(f"={value:g}")
    assert dict(curve.get_xydata().tolist())[value] == loss == pytest.approx(row["score"])


def test_the_command_on_the_page_repeats_the_run(tmp_path):
    path = tmp_path / "it's $HOME.csv"
    applicants().rename({"noise": "-size, cm", "approved": "ok?"}).write_csv(path)
    options = {"ignore": ["-size, cm"], "kind": {"region": "category"}, "shareable": True}
    run = cw.train(path, "ok?", seed=3, **QUICK | options)
    line = html.unescape(re.search("<code>(classwise train .*)</code>", page_of(run, tmp_path))[1])
    assert call(*shlex.split(line)[1:], "--out", tmp_path / "again") == 0
    assert (cw.load(tmp_path / "again").predict_proba(path) == run.model.predict_proba(path)).all()
    assert command({"data": applicants(5), "target": "ok"}) is None


def test_evaluate_reports_drift_and_overwrites_nothing_unasked(tmp_path):
    model, data, report = (tmp_path / name for name in ("m.classwise", "new.csv", "new.html"))
    cw.train(applicants(), "approved", **QUICK).model.save(model)
    rows = applicants(seed=1).with_columns(pl.col("debt") + 2_000)
    rows[0, "approved"], rows[7, "income"], rows[7, "approved"] = None, 123_456.0, "no"
    rows[7, "debt"], rows[7, "region"] = 0.0, "west"
    rows.write_csv(data)
    assert call("evaluate", model, data, "--report", report, "--show-rows") == 0
    page = words(report.read_text("utf-8"))
    assert "Column 'debt' has drifted from training (" in page
    assert re.search(r"Check whether their labels are right.\s+Row 8 is[^R]*123,456", page)
    assert call("evaluate", model, data, "--report", report) == 2
    assert call("evaluate", model, data, "--report", data, "--overwrite") == 2
    assert call("evaluate", model, data, "--report", tmp_path / "no" / "new.html") == 2
    assert call("evaluate", model, data, "--report", report, "--overwrite") == 0


def test_a_run_and_a_model_render_in_a_notebook():
    run = cw.train(applicants().rename({"approved": "<b>", "debt": "<u>"}), "<b>", **QUICK)
    assert f"{run.leaderboard['score'][0]:.4f}" in run._repr_html_()
    assert "&lt;b&gt;" in run._repr_html_()
    assert "&lt;u&gt;" in run.model._repr_html_()
