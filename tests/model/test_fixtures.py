"""Models that earlier releases saved still open, and give the answers that they gave then.

If one fails, the code needs a migration. Never make its fixture again.
"""

import json
import zipfile

import pytest

import classwise as cw
from classwise.families import FAMILIES
from classwise.model.migrations import FORMAT_VERSION
from classwise.runtime.records import RECORD_TYPES
from tests.model.make_fixtures import FIXTURES

MODELS = sorted(FIXTURES.glob("format-*/*.classwise"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_answers_as_it_did(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    record = json.loads(path.with_suffix(".json").read_bytes())
    found = cw.load(path).predict_table(record["rows"]).to_dicts()
    for row, expected in zip(found, record["answers"], strict=True):
        # Another processor sums float32 in another order.
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_the_current_format_has_a_fixture_for_every_family_and_kind_of_record():
    current = [path for path in MODELS if path.parent.name == f"format-{FORMAT_VERSION}"]
    assert {path.stem for path in current} >= set(FAMILIES)
    tags = set()
    for path in current:
        cw.load(path)  # It registers the families' records.
        with zipfile.ZipFile(path) as archive:
            tags |= {record["tag"] for record in json.loads(archive.read("model.json"))["records"]}
    ours = {tag for tag, kind in RECORD_TYPES.items() if kind.__module__.startswith("classwise")}
    # A trial is never in a model file.
    assert ours - tags <= {"trial", "trial.all_rows"}
