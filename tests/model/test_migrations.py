"""The migrations and record classes here are made up."""

from dataclasses import dataclass

import numpy as np
import pytest

from classwise.errors import InputError
from classwise.model.file import read_model, read_records, write_records
from classwise.model.migrations import FORMAT_VERSION, MIGRATIONS, StoredData, add_field, migrate
from classwise.model.trained import TrainedModel
from classwise.runtime.records import RECORD_TYPES
from tests.model.make_fixtures import FIXTURES

NEXT = FORMAT_VERSION + 1
FIXTURE = FIXTURES / "format-1" / "logistic.classwise"


@dataclass(frozen=True)
class Old:
    record_tag = "made_up"
    cutoffs: np.ndarray


@dataclass(frozen=True)
class New:
    record_tag = "made_up"
    thresholds: np.ndarray
    units: tuple


def rename_field(tag, old, new):
    def step(data):
        for fields in data.fields_of(tag):
            fields[new] = fields.pop(old)

    return step


def test_an_old_file_opens_with_a_renamed_and_an_added_field(tmp_path, monkeypatch):
    with (tmp_path / "old").open("wb") as file:
        write_records(Old(np.array([0.25, 0.5])), file)
    monkeypatch.setitem(RECORD_TYPES, "made_up", New)
    with pytest.raises(InputError, match="damaged"):
        read_records(tmp_path / "old", New)

    steps = [rename_field("made_up", "cutoffs", "thresholds"), add_field("made_up", "units", ["m"])]
    monkeypatch.setitem(MIGRATIONS, NEXT, steps)
    opened = read_records(tmp_path / "old", New)
    assert opened.thresholds.tolist() == [0.25, 0.5]
    assert opened.units == ("m",)


def test_a_released_model_gains_a_field_in_one_step(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Dated(TrainedModel):
        trained_at: str

    before = read_model(FIXTURE)
    monkeypatch.setitem(RECORD_TYPES, "model", Dated)
    monkeypatch.setitem(MIGRATIONS, NEXT, [add_field("model", "trained_at", "unknown")])
    after = read_model(FIXTURE)
    assert after.trained_at == "unknown"
    table = before.background.table(before.extractor.layout)
    np.testing.assert_array_equal(
        after.ensemble.predict_proba(table), before.ensemble.predict_proba(table)
    )


@pytest.mark.parametrize(
    ("version", "stored", "expected"),
    [
        (NEXT - 1, {"a": 1}, {"c": 1, "a": 0}),
        (NEXT, {"b": 1}, {"c": 1, "a": 0}),
        (NEXT + 1, {"c": 1, "a": 5}, {"c": 1, "a": 5}),
    ],
)
def test_only_later_steps_run_and_in_order(version, stored, expected, monkeypatch):
    monkeypatch.setitem(MIGRATIONS, NEXT + 1, [rename_field("x", "b", "c"), add_field("x", "a", 0)])
    monkeypatch.setitem(MIGRATIONS, NEXT, [rename_field("x", "a", "b")])
    tags = ["x", "other", "x"]
    data = StoredData([{"tag": tag, "fields": dict(stored)} for tag in tags], {})
    migrate(data, version)
    assert [record["fields"] for record in data.records] == [expected, stored, expected]


def test_no_format_is_skipped():
    assert sorted(MIGRATIONS) == list(range(1, FORMAT_VERSION + 1))
