import csv
import gc
import inspect
import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import typer

import classwise as cw
from classwise.cli import app, main
from classwise.cli import warmup_jobs as warmup_jobs
from classwise.cli.train import train

ODD_NAME = "[red]重量\x1b[2J"


def run(*arguments, encoding="utf-8", terminal=False):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2))
    out.isatty = lambda: terminal
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    printed, told = (stream.buffer.getvalue().decode() for stream in (out, err))
    return SimpleNamespace(code=stop.value.code, out=printed, err=told)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng = np.random.default_rng(0)
    income = rng.normal(50, 10, 200).round(1)
    table = {
        "id": [f"A{n:04}" for n in range(200)],
        "income": income,
        "sex": rng.choice(["f", "m"], 200),
        ODD_NAME: rng.random(200).round(2),
        "approved": np.where(income + rng.normal(0, 5, 200) > 52, "yes", "no"),
    }
    path = tmp_path_factory.mktemp("data") / "loans.csv"
    pl.DataFrame(table).write_csv(path)
    return path


@pytest.fixture(scope="module")
def model(data):
    path = data.with_name("loans.classwise")
    cw.train(data, target="approved", models="logistic").model.save(path)
    return path


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_help_has_examples_and_loads_nothing_heavy():
    for command in typer.main.get_command(app).commands:
        assert f"  classwise {command}" in run(command, "--help").out.partition("Examples:")[2]
    command = [sys.executable, "-X", "importtime", "-m", "classwise", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Examples:" in done.stdout
    assert not any(heavy in done.stderr for heavy in ("numpy", "polars", "numba"))


def test_the_help_of_train_lists_each_option_once_and_the_main_ones_first():
    text = run("train", "--help").out
    listed = re.findall(r"^  (--[a-z-]+)", text.partition("Main options:")[2], re.MULTILINE)
    assert listed[:5] == ["--target", "--ignore", "--metric", "--time-limit", "--out"]
    parameters = typer.main.get_command(app).commands["train"].params
    assert sorted(listed) == sorted(one.opts[0] for one in parameters if one.name != "data")
    assert text.startswith("Usage: classwise train DATA... [OPTIONS]")


@pytest.mark.parametrize("terminal", [False, True])
def test_a_leak_gets_a_note_unless_the_screen_shows_it_already(data, terminal):
    leak = pl.when(pl.col("approved") == "yes").then(pl.col("income") / 7)
    pl.read_csv(data).with_columns(rate=leak).write_csv("leak.csv")
    options = "--target", "approved", "--models", "tree", "--folds", 2
    done = run("train", "leak.csv", *options, terminal=terminal)
    assert "'rate' may give the answer away" in done.out
    assert ("Left out 'rate'" in done.err) != terminal


def test_every_keyword_of_train_is_an_option():
    options = set(inspect.signature(train).parameters) - {"context", "as_json"}
    assert options == set(inspect.signature(cw.train).parameters) - {"progress"}


def test_train_prints_the_leaderboard_and_never_replaces_a_run(data, tmp_path):
    arguments = "train", data, "--target", "approved", "--models", "logistic"
    first = run(*arguments, "--protected", "sex", "--threshold", "0.3")
    assert first.code == 0
    for part in ("baseline", "positive class is yes", "at least 0.3", "sex: f", "Accuracy"):
        assert part in first.out
    assert re.search(r"Classes: no \(\d+\), yes \(\d+\);", first.out)
    assert " \n" not in first.out
    second = json.loads(run(*arguments, "--json", "--seed", "0").out)
    assert second == json.loads((tmp_path / "runs/loans-2/results.json").read_text())
    refused = run(*arguments, "--out", "runs/loans-1")
    assert (refused.code, refused.out) == (2, "")
    assert cw.load("runs/loans-1").trained.decision.thresholds == [0.3]
    assert run(*arguments, "--out", "runs/loans-1", "--overwrite").code == 0
    assert cw.load("runs/loans-1").trained.decision.is_plain


def test_predict_gives_the_rows_with_the_models_answers(model, data):
    rows = list(csv.DictReader(io.StringIO(run("predict", model, data).out)))
    assert list(rows[0])[5:] == ["prediction", "probability_no", "probability_yes", "warnings"]
    assert [row["prediction"] for row in rows] == cw.load(model).predict(data).tolist()
    written = run("predict", model, data, "--out", "scored.parquet")
    assert (written.code, written.out) == (0, "")
    assert pl.read_parquet("scored.parquet")["id"].to_list() == [row["id"] for row in rows]


def test_predict_destroys_nothing(model, data, tmp_path):
    before, other = data.read_bytes(), tmp_path / "other.csv"
    same = data.parent / ".." / data.parent.name / data.name
    assert run("predict", model, data, "--out", same, "--overwrite").code == 2
    assert data.read_bytes() == before
    other.write_text("a,b\n1,2\n")
    assert "--overwrite" in run("predict", model, data, "--out", other).err
    assert run("predict", model, data, "--out", other, "--overwrite").code == 0
    assert pl.read_csv(other).height == 200


def test_no_output_replaces_the_model_in_a_runs_folder(model, data, tmp_path):
    saved = shutil.copy(model, tmp_path / "model.classwise")
    assert run("evaluate", tmp_path, data, "--report", saved, "--overwrite").code == 2
    assert saved.read_bytes() == model.read_bytes()


def test_evaluate_agrees_with_the_metrics(model, data):
    document = json.loads(run("evaluate", model, data, "--json").out)
    truth, predicted = pl.read_csv(data)["approved"], cw.load(model).predict(data)
    assert document["metrics"]["f1"]["value"] == pytest.approx(cw.metrics.f1(truth, predicted))
    assert document["confusion"] == cw.metrics.confusion_matrix(truth, predicted).to_dict()
    assert "Actual \\ predicted" in run("evaluate", model, data).out


def test_inspect_follows_the_options(data):
    options = "--ignore", "sex", "--kind", "income=category", "--json"
    document = json.loads(run("inspect", data, "--target", "approved", *options).out)
    columns = {column["name"]: column for column in document["columns"]}
    assert (document["rows"], sum(document["classes"].values())) == (200, 200)
    assert (columns["id"]["used"], columns["sex"]["used"]) == (False, False)
    assert columns["income"]["kind"] == "category"


def test_users_text_is_shown_literally_in_any_encoding(model, data):
    assert "[red]重量\\x1b[2J" in run("inspect", data).out
    assert "[red]\\u91cd\\u91cf\\x1b[2J" in run("inspect", data, encoding="ascii").out
    assert "[red]重量\\x1b[2J" in run("predict", model, data, terminal=True).out
    plain = run("inspect", data, encoding="ascii").out
    assert "-----" in plain and "|" not in plain
    assert ODD_NAME in run("predict", model, data, encoding="ascii").out


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("train missing.csv --target y", "does not exist"),
        ("train DATA --target aproved", "Did you mean 'approved'"),
        ("train DATA", "--target"),
        ("train DATA --time-limit 2m", "'--time-limit': '2m'. Give a number"),
        ("explain MODEL DATA --row first", "'--row': 'first'. Give a whole number"),
        ("train DATA --target approved --metric recall", "cannot choose a model"),
        ("train DATA --target approved --folds 0", "--folds is 0"),
        ("train DATA --target approved --out DATA/run", "cannot be written"),
        ("predict DATA DATA", "model"),
        ("inspect MODEL", "is a model"),
        ("predict DATA MODEL", "Give the model first"),
        ("evaluate DATA MODEL", "Give the model first"),
        ("explain DATA MODEL --row 1", "Give the model first"),
        ("evaluate MODEL DATA --report .", "is a folder"),
        ("predict MODEL DATA --out nowhere/scored.csv", "cannot be written"),
        ("predict MODEL DATA --out scored.doc", ".xlsx"),
        ("evaluate missing.classwise DATA", "missing.classwise"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(arguments, message, data, model, tmp_path):
    words = (w.replace("DATA", str(data)).replace("MODEL", str(model)) for w in arguments.split())
    failed = run(*words)
    assert (failed.code, failed.out) == (2, "")
    assert failed.err.splitlines()[-1].startswith("Error: ")
    assert message in failed.err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_ctrl_c_exits_quietly(data, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("classwise.api.train.train", interrupt)
    stopped = run("train", data, "--target", "approved")
    assert (stopped.code, stopped.out) == (130, "")


def test_a_closed_pipe_gives_no_traceback(model, data):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "classwise", "predict", model, data]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writing)
    assert done.returncode == 1
    assert "Error" not in done.stderr


def test_the_garbage_collector_is_on_again_once_the_libraries_are_loaded(data):
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("classwise.cli.views.show_data", lambda _: seen.append(gc.isenabled()))
        assert run("inspect", data).code == 0
    assert seen == [True]


def test_warmup_leaves_nothing_for_a_new_process_to_compile(monkeypatch):
    jobs = warmup_jobs.warmup_jobs()
    assert set(warmup_jobs._HYPERPARAMETERS) < set(jobs)
    monkeypatch.setattr(warmup_jobs, "warmup_jobs", lambda: {"GaussianNB": jobs["GaussianNB"]})
    assert "ready" in run("warmup").out
    code = (
        "import classwise as cw; from classwise.runtime.stopping import compile_seconds;"
        "cw.GaussianNB().fit([[0.0], [1.0]], [0, 1]).predict([[0.5]]); print(compile_seconds())"
    )
    assert float(subprocess.check_output([sys.executable, "-c", code])) == 0
