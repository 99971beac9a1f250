"""The page in real Chromium."""

import json
import os
import shutil

import numpy as np
import polars as pl
import pytest

import classwise as cw
from docs.make_pictures import chromium
from tests.made_up import applicants, numbers

COLUMNS = {"income": "重量 $a$", "debt": "a<b", "noise": "size, cm", "region": "t[0] {{7*7}}"}
CLASSES = {"yes": "$5 & $6", "no": "_<i>нет</i>"}
SCRIPT = "</svg><script>console.error(1)</script>"

# Text that leaves the page or its figure, and texts in one figure that cover each other.
MISFITS = """() => {
  const found = document.documentElement.scrollWidth > innerWidth ? ["the page"] : [];
  for (const box of document.querySelectorAll("figure > div"))
    if (box.scrollWidth > box.clientWidth + 1) found.push(box.parentNode.innerText.slice(0, 20));
  for (const svg of document.querySelectorAll("svg")) {
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")];
    const boxes = texts.map((text) => text.getBoundingClientRect());
    boxes.forEach((a, i) => {
      const outside = Math.max(
        frame.left - a.left, a.right - frame.right, frame.top - a.top, a.bottom - frame.bottom);
      const covers = boxes.slice(0, i).some((b) =>
        Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2 &&
        Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2);
      if (outside > 2 || covers) found.push(texts[i].textContent);
    });
  }
  return found;
}"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium") and not os.environ.get("CI"):
        pytest.skip("These tests need chromium on the PATH, which .ci/run installs.")
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    """A page that must log no error, and ask for nothing but its own file."""
    page, problems, requests = browser.new_page(), [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    page.close()


def shown(page, *names):
    return [page.locator(f"output[name={name}]").inner_text() for name in names]


def counts(page):
    return np.reshape(
        [int(n.replace(",", "")) for n in shown(page, "tn", "fp", "fn", "tp")], (2, 2)
    )


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_the_slider_agrees_with_the_results(page, tmp_path, positive):
    costs = {("no", "yes"): 5, ("yes", "no"): 1}
    options = {"models": "logistic", "folds": 3, "costs": costs, "positive": positive}
    run = cw.train(applicants(), "approved", out=tmp_path, **options)
    results = json.loads((tmp_path / "results.json").read_text())
    page.goto((tmp_path / "report.html").as_uri())

    order = slice(None, None, 1 if positive == "yes" else -1)
    assert (counts(page) == np.array(results["confusion"]["counts"])[order, order]).all()
    for name in ("accuracy", "precision", "recall", "cost"):
        wanted = results["estimate"][name]["value"]
        assert float(*shown(page, name)) == pytest.approx(wanted, abs=6e-4)
    assert f"{results['estimate']['cost']['value']:.3f}" in page.inner_text(".headline")
    for row in results["leaderboard"]:
        assert (
            f"{row['score']:.4f}"
            in page.locator(".leaderboard tr", has_text=row["model"]).inner_text()
        )

    page.locator("#level").fill("0.29")
    page.locator("#level").press("ArrowRight")
    actual = (run.predictions["actual"] == positive).to_numpy()
    called = (run.predictions[f"probability_{positive}"] >= 0.3).to_numpy()
    expected = np.bincount(2 * actual + called).reshape(2, 2)
    assert shown(page, "shown") == ["0.30"]
    assert (counts(page) == expected).all()
    page.locator("#alarm").fill("2")
    page.locator("#miss").fill("8")
    cost = (2 * expected[0, 1] + 8 * expected[1, 0]) / len(actual)
    assert float(*shown(page, "cost")) == pytest.approx(cost, abs=6e-4)


def test_names_appear_literally_in_tables_and_figures(page, tmp_path):
    rows = applicants().with_columns(
        pl.col("approved").replace(CLASSES), pl.col("region").replace({"west": SCRIPT})
    )
    cw.train(rows.rename(COLUMNS), "approved", models="logistic", show_rows=True, out=tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    drawn, cells = (page.locator(what).all_text_contents() for what in ("svg text", "td"))
    for name in [*COLUMNS.values(), *CLASSES.values()]:
        assert name in drawn
        assert name in cells
    assert SCRIPT in page.inner_text("body")
    assert page.locator("script").count() == 1


@pytest.mark.parametrize("n_classes", [2, 7, 18, 77])
def test_nothing_overlaps_or_is_cut_off(page, tmp_path, n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(10 * max(n_classes, 20)) % n_classes
    X = rng.normal(size=(n_classes, 4))[y] + rng.normal(size=(len(y), 4))
    rows = numbers(X * [1, 1e-3, 1e3, 1e7], [f"a_rather_long_name_of_class_{k}" for k in y])
    rows = rows.rename(lambda name: name.replace("column", "AColumnWithALongUnbrokenName"))
    cw.train(rows, "y", models="bayes,knn", folds=3).save_report(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    for width, media in ((1280, "screen"), (360, "screen"), (700, "print")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate(MISFITS) == [], width
