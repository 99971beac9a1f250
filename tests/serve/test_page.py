"""The server's page: read in a browser, and its command pasted into a shell."""

import html
import json
import os
import re
import shutil
import subprocess
from urllib.parse import quote

import numpy as np
import polars as pl
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

import classwise as cw
from benchmarks.serving import serving
from classwise.serve.app import create_app
from classwise.serve.page import curl_command
from tests.browsers import set_viewport
from tests.made_up import applicants

KEY = "a made-up $key"
NAME = 'it\'s `touch a`  $(touch b) !! "q" \\ </code>é\u00a0重'
LEVEL = "'; touch c; echo '<b>x</b>\ty"
needs_shell = pytest.mark.skipif(
    os.name == "nt" or not shutil.which("curl"), reason="The command needs a POSIX shell and curl."
)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    rows = applicants().with_columns(
        income=pl.format("${}", "income"),
        weight=pl.Series([f"{kg:.1f} kg" for kg in rng.uniform(52, 178, 400)]),
        rate=pl.Series([f"{rate:.1f}%" for rate in rng.uniform(3, 28, 400)]),
        region=pl.col("region").replace({"north": LEVEL, "south": LEVEL}),
    )
    return cw.train(rows.rename({"region": NAME}), "approved", models="logistic", folds=2).model


def words(app, path="/docs"):
    page = TestClient(app, "http://localhost:81").get(path).text
    return " ".join(html.unescape(re.sub(r"(?s)<style.*?</style>|<.*?>", " ", page)).split())


def paste(command, folder):
    environment = {"PATH": os.environ["PATH"], "CLASSWISE_API_KEY": KEY}
    options = {"cwd": folder, "env": environment, "capture_output": True, "check": True}
    return subprocess.run("sh", input=command.encode(), **options).stdout


@needs_shell
def test_the_command_works_as_the_browser_shows_it(browser, model, tmp_path):
    model.save(path := tmp_path / "model.classwise")
    with serving(path, os.environ | {"CLASSWISE_API_KEY": KEY}) as (port, _):
        set_viewport(browser, 360, 800)
        browser.get(f"http://anyone:{quote(KEY)}@127.0.0.1:{port}/docs")
        first, *_, last = browser.find_elements("tag name", "pre")
        first.click()
        command = browser.execute_script("return getSelection().toString()").strip()
        answer = json.loads(last.get_property("innerText"))
        assert "\n" not in command and "<b>x</b>" in command
        assert json.loads(paste(command, tmp_path)) == answer
        assert list(tmp_path.iterdir()) == [path]
        assert KEY not in browser.page_source
        assert "Authorization: Bearer" in browser.find_element("tag name", "header").text
        assert browser.find_elements("css selector", "script, main b") == []
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


@needs_shell
@pytest.mark.parametrize("n_columns", [1, 5_000])
def test_the_shell_passes_any_row_on_unchanged(tmp_path, n_columns):
    row = {f"{NAME}{i}": f"{LEVEL}\n\x1b\x7f\u202e\U000e0001%s" for i in range(n_columns)}
    (fake := tmp_path / "curl").write_text(
        '#!/bin/sh\nif [ "$5" = @- ]; then cat; else printf %s "$5"; fi\n'
    )
    fake.chmod(0o755)
    command = curl_command("http://localhost/predict", row, needs_key=False)
    assert command.isprintable()
    assert json.loads(paste(f"PATH=.:$PATH\n{command}", tmp_path)) == [row]


def test_fields_have_their_units_and_rounded_ranges(model):
    text = words(create_app(model, public=True))
    assert re.search(r"weight A number\. In kg\. 50( kg)? to 180 kg", text)
    assert re.search(r"income A number\. In \$\. \$?[0-9]+,000 to \$?[0-9]+,000", text)
    assert "rate A number. As a fraction: 0.25 is 25%." in text
    assert "It needs no key." in text and "Bearer $" not in text


@pytest.mark.parametrize(
    ("rule", "shown"),
    [
        ({}, "Predicts the likeliest class."),
        ({"threshold": 0.003312}, "From a probability of yes 0.003312"),
        ({"costs": {("no", "yes"): 5, ("yes", "no"): 1200}}, "Cost no yes 5 yes no 1,200"),
    ],
)
def test_the_rule_is_the_one_in_force(model, rule, shown):
    assert shown in words(create_app(model, public=True, **rule))


@pytest.mark.parametrize("path", ["/loans/docs", "/loans/?a=1"])
def test_the_address_is_where_the_application_is_mounted(model, path):
    (outer := FastAPI()).mount("/loans", create_app(model, public=True))
    assert "curl http://localhost:81/loans/predict -H" in words(outer, path)
