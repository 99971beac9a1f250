"""Runs the examples of the README and the docs, with two families where they would use all."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer
from matplotlib import pyplot

import classwise as cw
from classwise.cli import app, main
from classwise.workflow.options import parse_models
from tests.made_up_documents import messages, picture, write_photos

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These have tests of their own, which also check what the page says of the results.
TESTED_ELSEWHERE = {
    "python": {"explanations.md", "text-and-images.md", "tutorial.md"},
    "sh": {"explanations.md"},
}
# A command with one of these needs the network or does not end soon, so it is only parsed.
NOT_RUN = {"--cluster", "--embed", "--memory-limit", "--resume", "serve", "warmup"}
FEW = "logistic,tree"


def blocks(page, language):
    if page.name in TESTED_ELSEWHERE[language]:
        return []
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "")
    found = re.findall(r"(?:^|uv run |&& )classwise ([^&>|\n]*)", lines, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


def on_each(pages):
    return pytest.mark.parametrize(
        "page", pages, ids=lambda page: page.relative_to(ROOT).as_posix()
    )


@pytest.fixture(scope="module")
def loans():
    return cw.train(ROOT / "examples" / "loans.csv", "approved", models=FEW, folds=3)


@pytest.fixture(autouse=True)
def files(loans, tmp_path, monkeypatch):
    """What the pages take for granted."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "classwise.api.train.parse_models", lambda models: parse_models(models or FEW)
    )
    shutil.copytree(ROOT / "examples", "examples", copy_function=shutil.copy)
    for name in "this-year.csv", "last-night.csv":
        shutil.copy("examples/loans.csv", name)
    for folder in Path("runs/loans-1"), Path("runs/loans-2"):
        folder.mkdir(parents=True)
        loans.model.save(folder / "model.classwise")
    loans.model.save("loans.classwise")
    Path("costs.csv").write_text("actual,predicted,cost\nno,yes,1\nyes,no,5\n", "utf-8")
    messages().write_csv("messages.csv")
    write_photos(Path("photos"))
    picture(np.random.default_rng(1), "stripes").save("new.png")


@on_each([page for page in PAGES if blocks(page, "python")])
def test_python(page, loans):
    X, y = [[1.0], [2.0], [3.0], [4.0]], [0, 0, 1, 1]
    names = {"cw": cw, "run": loans, "model": loans.model, "X": X, "y": y}
    names["classifier"] = cw.GaussianNB().fit(X, y)
    pyplot.switch_backend("agg")
    for code in blocks(page, "python"):
        exec(compile(code, page, "exec"), names)
    pyplot.close("all")


@on_each([page for page in PAGES if commands(page)])
def test_commands(page):
    for name, *words in commands(page):
        if NOT_RUN & {name, *words}:
            typer.main.get_command(app).commands[name].make_context(name, words)
            continue
        with pytest.raises(SystemExit) as stop:
            main([name, *words])
        assert stop.value.code == 0
