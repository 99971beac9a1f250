"""Runs the loan walk-through."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import classwise as cw
from classwise.cli import main

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "explanations.md").read_text("utf-8")


def test_from_the_file_to_a_refused_applicants_reasons(tmp_path, monkeypatch, capsys):
    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command)[1:])
        assert stop.value.code == 0
        return capsys.readouterr().out

    shutil.copytree(ROOT / "examples", tmp_path / "examples", copy_function=shutil.copy)
    monkeypatch.chdir(tmp_path)
    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
    printed = [run(command) for command in commands][-1]
    assert printed.startswith("Row 7: approved = no") and "It would be approved = yes" in printed
    assert cw.read("scored.xlsx")["reason_1"][6].startswith("income is $23,193 (+")
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})

    found = json.loads(run(f"{commands[-1]} --json"))
    effects = sum(one["effect"] for one in found["contributions"])
    assert found["base"] + effects == pytest.approx(found["score"]) == found["probability"]
    assert found["contributions"][0]["value"] == 23_193
    assert all(change["to"] < change["from"] for change in found["changes"])
