"""The page in real Chromium and Firefox."""

import io
import json
import os
import re
import shlex
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from selenium.webdriver import Keys

import classwise as cw
from classwise.cli import main
from classwise.numerals import format_score
from classwise.plots.learning import draw_learning
from classwise.plots.style import draw_bars
from classwise.report.page import Overview, figure, render_page
from tests.browsers import set_viewport
from tests.made_up import applicants, numbers

COLUMNS = {"income": "重量 $a$", "debt": "a<b", "noise": "size, cm", "region": "t[0] {{7*7}}"}
CLASSES = {"yes": "$5 & $6", "no": "_<i>нет</i>"}
SCRIPT = "</svg><script>console.error(1)</script>"
MISFITS = Path(__file__).with_name("misfits.js").read_text("utf-8")
# WebDriver cannot emulate paper, so the page's own rules for it are turned on.
AS_PRINTED = """for (const rule of document.styleSheets[0].cssRules)
  if (rule.media?.mediaText === "print") rule.media.mediaText = "all";
  else if (rule.media?.mediaText.startsWith("screen")) rule.media.mediaText = "not all";"""


@pytest.fixture
def page(browser):
    """A browser whose page must log nothing, and ask for nothing but its own file."""
    problems = []
    errors = browser.script.add_javascript_error_handler(problems.append)
    messages = browser.script.add_console_message_handler(problems.append)
    yield browser
    links = browser.execute_script(
        """return [...document.querySelectorAll("[src], [*|href]")].map((element) =>
          ["src", "href", "xlink:href"].map((name) => element.getAttribute(name) ?? "").join(""))"""
    )
    assert [link for link in links if not link.startswith(("#", "data:"))] == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    browser.script.remove_javascript_error_handler(errors)
    browser.script.remove_console_message_handler(messages)
    assert problems == []


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Gives the run that a function trains, which both browsers then share."""
    return cache(lambda train, *given: train(tmp_path_factory.mktemp("runs") / "it's $a", *given))


def visit(page, run):
    page.get((run.folder / "report.html").as_uri())
    return run


def texts(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((one) => one.textContent)"
    return page.execute_script(script, selector)


def shown(page, *names):
    return [page.find_element("name", name).text for name in names]


def counts(page):
    cells = shown(page, "tn", "fp", "fn", "tp")
    return np.reshape([int(cell.replace(",", "")) for cell in cells], (2, 2))


def type_costs(page, alarm, miss):
    for name, text in (("alarm", alarm), ("miss", miss)):
        box = page.find_element("id", name)
        box.send_keys(Keys.END + Keys.BACKSPACE * len(box.get_property("value")) + str(text))


def counts_at(run, positive, threshold):
    actual = (run.predictions["actual"] == positive).to_numpy()
    called = (run.predictions[f"probability_{positive}"] >= threshold).to_numpy()
    return np.bincount(2 * actual + called, minlength=4).reshape(2, 2)


def with_costs(out, positive):
    costs = {("no", "yes"): 5, ("yes", "no"): 1}
    options = {"models": "logistic", "folds": 3, "costs": costs, "positive": positive}
    return cw.train(applicants(), "approved", out=out, **options)


def rare_fraud(out):
    """Made-up payments, of which 0.4% are fraud, with units and with three columns to leave out."""
    rng = np.random.default_rng(0)
    size, rate, score = rng.normal(size=(3, 12_000))
    is_fraud = size + 0.7 * rate + rng.logistic(size=len(size)) > 6.2
    rows = {
        "id": np.arange(len(size)),
        "shop": ["the same"] * len(size),
        "refunded": np.where(is_fraud, "paid back", "kept"),
        "amount": [f"${x:,.2f}" for x in 900 + 200 * size],
        "rate": [f"{x:.2f}%" for x in 12 + 3 * rate],
        "score": score,
        "fraud": np.where(is_fraud, "yes", "no"),
    }
    costs = {("yes", "no"): 300, ("no", "yes"): 1}
    options = {"models": "logistic", "prefer": "simple", "folds": 3, "shuffle": True}
    return cw.train(rows, "fraud", costs=costs, out=out, **options)


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_the_slider_agrees_with_the_results(page, trained, positive):
    run = visit(page, trained(with_costs, positive))
    results = json.loads((run.folder / "results.json").read_text())
    order = slice(None, None, 1 if positive == "yes" else -1)
    assert (counts(page) == np.array(results["confusion"]["counts"])[order, order]).all()
    for name in ("accuracy", "precision", "recall", "cost"):
        wanted = results["estimate"][name]["value"]
        assert float(*shown(page, name)) == pytest.approx(wanted, abs=6e-4)
    assert f"{results['estimate']['cost']['value']:.3f}" in texts(page, ".headline")[0]
    for row, line in zip(
        results["leaderboard"], texts(page, ".leaderboard tbody tr"), strict=False
    ):
        assert row["score"] is None or f"{row['score']:.4f}" in line

    page.find_element("id", "level").send_keys(Keys.ARROW_RIGHT * 3)
    expected = counts_at(run, positive, float(*shown(page, "shown")))
    assert shown(page, "shown") == ["0.86" if positive == "yes" else "0.19"]
    assert (counts(page) == expected).all()
    for alarm, miss in ((2, 8), (700, 900), (90_000, 50_000), (0.001, 0.002)):
        type_costs(page, alarm, miss)
        cost = (alarm * expected[0, 1] + miss * expected[1, 0]) / expected.sum()
        assert shown(page, "cost") == [format_score(cost)]


def test_the_cheapest_threshold_of_a_rare_class(page, trained):
    run = visit(page, trained(rare_fraud))
    assert shown(page, "shown")[0].startswith("0.0033")
    assert (counts(page) == run.evaluation.confusion.counts).all()
    labels = texts(page, ".rates label")
    assert labels == ["Cost if predicted yes, actually no", "Cost if predicted no, actually yes"]

    def cost_at(threshold):
        return (counts_at(run, "yes", threshold) * [[0, 1], [300, 0]]).sum() / 12_000

    cheapest, least = map(float, shown(page, "cheapest", "least"))
    best = min(map(cost_at, run.predictions.filter(actual="yes")["probability_yes"]))
    assert 0 < cheapest < 0.02
    assert least == pytest.approx(cost_at(cheapest), abs=6e-4)
    assert least < 1.05 * best
    page.find_element("name", "go").click()
    assert list(map(float, shown(page, "shown", "cost"))) == [cheapest, least]


def test_an_empty_cost_box_gives_no_cost(page, trained):
    visit(page, trained(with_costs, "yes"))
    type_costs(page, "", 1)
    assert shown(page, "cost", "cheapest", "least") == ["–"] * 3
    assert shown(page, "hint") == ["Type a number in both boxes."]
    type_costs(page, 0, 1)
    assert shown(page, "least", "hint") == ["0.000", ""]


@pytest.mark.skipif(os.name == "nt", reason="The command is split as a POSIX shell would.")
def test_the_sliders_command_applies_its_threshold(page, trained, tmp_path, monkeypatch):
    run = visit(page, trained(with_costs, "no"))
    page.find_element("id", "level").send_keys(Keys.ARROW_RIGHT * 20)
    (box := page.find_element("css selector", "#slider pre")).click()
    assert page.execute_script("return getSelection().toString()").strip() == box.text
    monkeypatch.chdir(tmp_path)
    (rows := applicants(seed=1)).write_csv("NEW.csv")
    with pytest.raises(SystemExit, match="0"):
        main([*shlex.split(box.text)[1:], "--out", "scored.csv"])
    passed = run.model.predict_proba(rows)[:, 0] >= float(*shown(page, "shown"))
    assert ((pl.read_csv("scored.csv")["prediction"] == "no").to_numpy() == passed).all()
    assert (passed != (run.model.predict(rows) == "no")).any()


def test_the_first_screen_names_every_column_left_out(page, trained):
    visit(page, trained(rare_fraud))
    line = page.find_element("class name", "left-out")
    assert re.findall("“(.*?)”", line.text) == ["id", "shop", "refunded"]
    assert line.rect["y"] + line.rect["height"] < 720
    assert texts(page, ".lead")[0].startswith("That figure is likely")


def test_a_rare_class_has_curves_that_rise_in_the_users_units(page, trained):
    visit(page, trained(rare_fraud))
    for column, unit in (("amount", r"\$[0-9,.]+"), ("rate", r"[0-9.]+%")):
        card = page.find_element("xpath", f"//figure[.//h3='Effect of {column}']")
        curve = card.find_element("css selector", "path[style*='--blue']")
        assert curve.rect["height"] > 0.2 * card.find_element("tag name", "svg").rect["height"]
        assert len(re.findall(f"% at {unit}", card.text)) == 2
        assert re.search(f"{column} ≤ {unit}", texts(page, "figure.tree")[0])
    text = " ".join(texts(page, "figure:not(.slider, .code) :is(p, td, text, li > div)"))
    assert not re.findall(r"\.0*[1-9][0-9]{6}|[0-9]{2}\.000\b|[0-9]e[-+−]?[0-9]", text)


def odd_names(out):
    rows = applicants().with_columns(
        pl.col("approved").replace(CLASSES), pl.col("region").replace({"west": SCRIPT})
    )
    rows = rows.rename(COLUMNS).with_columns(pl.lit(1).alias(SCRIPT + ": #000000"))
    return cw.train(rows, "approved", models="logistic", show_rows=True, out=out)


def test_names_appear_literally_in_tables_and_figures(page, trained):
    visit(page, trained(odd_names))
    drawn, cells = texts(page, "svg text"), texts(page, "td")
    for name in [*COLUMNS.values(), *CLASSES.values()]:
        assert name in drawn
        assert name in cells
    assert SCRIPT in texts(page, ".left-out")[0]
    assert len(texts(page, "script")) == 1


def many_classes(out, n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(10 * max(n_classes, 20)) % n_classes
    X = rng.normal(size=(n_classes, 4))[y] + rng.normal(size=(len(y), 4))
    rows = numbers(X * [1, 1e-3, 1e3, 1e7], [f"a_rather_long_name_of_class_{k}" for k in y])
    rows = rows.rename(lambda name: name.replace("column", "AColumnWithALongUnbrokenName"))
    return cw.train(rows, "y", models="bayes,knn", folds=3, out=out)


def awkward_axes(out, _):
    """An additive model with a pair, special codes, dates, and a narrow range far from 0."""
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 1_500))
    rows = {
        "months": np.where(rng.random(len(a)) < 0.2, rng.choice([-9, -8, -7], len(a)), 50 + 9 * a),
        "northing": 5_411_932.5 + 0.1 * b,
        "opened": [date(2024, 3, 1) + timedelta(int(60 * x)) for x in c],
        "y": 3 * a * b + a + b + c + rng.logistic(size=len(a)) > 0,
    }
    options = {"special": {"months": [-9, -8, -7]}, "keep": "opened", "shuffle": True}
    return cw.train(rows, "y", models="additive", folds=2, out=out, **options)


@pytest.mark.parametrize(
    ("train", "given"), [*((many_classes, n) for n in (2, 7, 18, 77)), (awkward_axes, None)]
)
def test_nothing_overlaps_or_is_cut_off(page, trained, train, given):
    visit(page, trained(train, given))
    for width in (1280, 360, 700):
        set_viewport(page, width, 800)
        if width == 700:
            page.execute_script(AS_PRINTED)
        assert page.execute_script(MISFITS) == [], width


def test_long_numbers_on_an_axis_are_thinned(page, tmp_path):
    sizes, names = 12_345_678 * 2 ** np.arange(6), ["a long name of a column, in cm"] * 2
    cards = [
        figure("Rows", "", lambda ax: draw_learning(ax, sizes, 0.69 + 1 / sizes)),
        figure("Bars", "", lambda ax: draw_bars(ax, names, [0.000012, -0.000007]), 2),
    ]
    html = render_page(Overview("", "", [], [], []), {"Figures": cards})
    (tmp_path / "page.html").write_text(html, "utf-8")
    page.get((tmp_path / "page.html").as_uri())
    assert page.execute_script(MISFITS) == []
    assert "395,061,696" in texts(page, "svg text")


@pytest.mark.parametrize("dark", [False, True])
def test_the_page_and_its_figures_follow_the_systems_colours(
    opened_browser, browser_name, trained, dark
):
    set_viewport(page := opened_browser(browser_name, dark), 1280, 720)
    visit(page, trained(with_costs, "yes"))
    for selector in ("header", "#errors svg", "#why svg", "#slider", "html"):
        element = page.find_element("css selector", selector)
        png = page.get_screenshot_as_png() if selector == "html" else element.screenshot_as_png
        light = np.asarray(Image.open(io.BytesIO(png)).convert("L")) / 255
        contrast = light if dark else 1 - light
        assert contrast[[0, 0, -1, -1], [0, -1, 0, -1]].max() < 0.2, selector
        assert np.mean(contrast > 0.7) > 0.001, selector
    fills = page.execute_script(
        """return [...document.querySelectorAll("#why svg text")].map((one) =>
          getComputedStyle(one).fill)"""
    )
    assert set(fills) == {page.execute_script("return getComputedStyle(document.body).color")}
