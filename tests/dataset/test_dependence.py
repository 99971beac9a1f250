"""Choosing the validation, on made-up tables whose structure is known."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks import situations
from benchmarks.situations import SITUATIONS
from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.io.raw import RawTable


@pytest.fixture(autouse=True)
def _few_new_rows(monkeypatch):
    monkeypatch.setattr(situations, "NEW_ROWS", 2)


def _table(situation, **options):
    return situation(np.random.default_rng(1), **options)[0]


def _dataset(table, **options):
    return build_dataset(RawTable(table), DataOptions("label", **options))


def _is_grouped_as(dataset, truth):
    pairs = set(zip(dataset.groups, truth, strict=True))
    return len(pairs) == len(set(truth)) == len(set(dataset.groups))


@pytest.mark.parametrize("name", SITUATIONS)
def test_each_situation_gets_its_validation(name):
    situation, kind = SITUATIONS[name]
    assert _dataset(_table(situation)).validation.kind == kind


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("device_id", "D{:04}"),
        ("subject", lambda person, _: person + 1),
        ("Proband", "Anna Meier {}"),
        ("пациент", lambda person, _: 40_000 + 37 * person),
        ("name", "phon_R01_S{:02}_{}"),
        ("file", "take{1}-spk{0}.wav"),
        ("id", lambda person, visit: 100 * person + visit),
        ("patient_id", situations.with_fractions),
        ("nummer", situations.with_fractions),
    ],
)
def test_a_person_is_a_group_and_no_input_whatever_the_id_is_like(name, form):
    dataset = _dataset(_table(situations.people, name=name, form=form, noise=0.2))
    assert (dataset.validation.kind, dataset.validation.column) == ("groups", name)
    assert _is_grouped_as(dataset, np.arange(480) // 8)
    assert name not in dataset.schema.names


def test_an_ignored_or_kept_id_still_marks_the_groups():
    table = _table(situations.people, name="who")
    assert _dataset(table, ignore="who").validation.column == "who"
    kept = _dataset(table, keep="who")
    assert kept.validation.column == "who" and "who" in kept.schema.names


def test_a_measurement_that_is_fixed_for_a_person_groups_the_rows_and_stays_an_input():
    table = _table(situations.people, name=None, noise=1)
    height = np.random.default_rng(0).normal(170, 10, 60).round(3).repeat(8)
    dataset = _dataset(table.with_columns(height=height))
    assert _is_grouped_as(dataset, height) and "height" in dataset.schema.names


def test_people_with_dated_visits_in_a_steady_world_are_groups():
    table = _table(situations.people)
    days = [
        date(2024, 1, 1) + timedelta(int(n))
        for n in np.random.default_rng(0).integers(300, size=480)
    ]
    assert _dataset(table.with_columns(visit=pl.Series(days))).validation.kind == "groups"


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("n_rare", [2, 10, 25, 300])
def test_the_copies_of_an_oversampled_class_share_a_group(n_rare, shuffle):
    table = _table(situations.oversampled, n_rare=n_rare)
    rare = _dataset(table, shuffle=shuffle).groups[table["label"].to_numpy() == 1]
    assert len(set(rare)) == table.filter(label=1).n_unique()


def test_shuffle_overrules_the_groups_of_copies_that_every_class_has():
    cases = pl.from_numpy(np.random.default_rng(0).normal(size=(200, 4)))
    table = cases.with_columns(label=pl.nth(0) > 0).sample(600, with_replacement=True, seed=0)
    assert len(set(_dataset(table).groups)) == table.n_unique()
    shuffled = _dataset(table, shuffle=True)
    assert shuffled.groups is None and "only if new rows repeat" in " ".join(shuffled.notes)


def test_a_shared_code_stays_an_input_and_the_other_estimate_is_given():
    dataset = _dataset(_table(situations.shared_codes, effect=2))
    assert dataset.validation.kind == "shuffled" and "code" in dataset.schema.names
    assert any("whose 'code' training has seen. For new ones" in note for note in dataset.notes)


def test_time_is_the_date_of_the_event_and_rows_without_one_come_first():
    table = _table(situations.changing, turn=2, shuffle=True)
    earlier = pl.Series(np.random.default_rng(0).integers(2_000, size=len(table)))
    table = table.with_columns(joined=pl.col("day") - pl.duration(days=earlier))
    table[0, "day"] = None
    dataset = _dataset(table.select("joined", pl.exclude("joined")))
    assert dataset.validation.column == "day" and dataset.order.argmin() == 0


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("turn", "kind"), [(0, "shuffled"), (1.1, "time")])
def test_a_rule_that_turns_slowly_is_found_in_a_table_of_middling_size(turn, kind, seed):
    rng, n_rows = np.random.default_rng(seed), 12_000
    X, angle = rng.normal(size=(n_rows, 6)), np.linspace(0, turn, n_rows)
    score = 2 * (np.cos(angle) * X[:, 0] + np.sin(angle) * X[:, 1])
    day = np.datetime64("2020-01-01") + np.arange(n_rows) * 700 // n_rows
    label = score + rng.logistic(size=n_rows) > 0
    table = pl.DataFrame(X).with_columns(day=pl.Series(day), label=label)
    assert _dataset(table).validation.kind == kind


def test_classes_that_were_collected_one_after_the_other_are_not_validated_in_time():
    table = _table(situations.clusters)
    days = pl.date_range(date(2024, 1, 1), date(2025, 1, 1), eager=True)[: len(table)]
    assert _dataset(table.with_columns(seen=days)).validation.kind == "shuffled"


def test_tight_clusters_that_are_the_classes_are_no_groups():
    table = _table(situations.people, n_people=30, name=None)
    assert _dataset(table.with_columns(label=np.arange(240) // 8)).validation.kind == "shuffled"


def test_the_options_overrule_the_evidence():
    table = _table(situations.changing, turn=2.5, n_people=80)
    assert _dataset(table).validation.column == "day"
    assert _dataset(table, group="kunde").validation.kind == "groups"
    assert _dataset(table, order_by="x0").validation.column == "x0"
    shuffled = _dataset(table, shuffle=True)
    assert shuffled.validation.kind == "shuffled" and shuffled.groups is shuffled.order is None
