import pickle
import subprocess
import sys
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from classwise.features.date_parts import DATE_PARTS
from classwise.features.table import Table
from tests.features.tables import category, dense, extracted


@pytest.fixture(scope="module")
def mixed():
    return extracted(
        size=[1.5, None, np.inf, 4.0],
        colour=category(["red", None, "blue", "red"]),
        note=["good dog", "bad dog", None, "good cat"],
        born=[datetime(1939, 3, 16), None, datetime(1985, 1, 2), datetime(1985, 1, 2)],
    )


def assert_same(left, right):
    assert_array_equal(left.numbers, right.numbers)
    assert_array_equal(left.codes, right.codes)
    for one, other in zip(left.blocks, right.blocks, strict=True):
        assert_array_equal(dense(one), dense(other))


def test_each_kind_has_its_place(mixed):
    _, table, _ = mixed
    assert_array_equal(table.numbers[:, 0], [1.5, np.nan, np.nan, 4])
    assert_array_equal(table.codes, np.int32([[0], [-1], [1], [0]]), strict=True)
    assert table.layout.number_parts == ("", "days since 1970", "month", "day of month", "weekday")
    assert table.layout.number_columns.tolist() == [0, 3, 3, 3, 3]
    assert np.isnan(table.numbers[1]).all()
    assert [block.column for block in table.layout.blocks] == [2]


@settings(derandomize=True, deadline=None)
@given(st.datetimes(datetime(1600, 1, 1), datetime(2400, 1, 1)).map(lambda d: d.replace(second=0)))
def test_date_parts_agree_with_the_calendar(moment):
    found = [part(np.array([moment], "datetime64[us]"))[0] for part in DATE_PARTS.values()]
    days = (moment - datetime(1970, 1, 1)).total_seconds() / 86400
    hour = moment.hour + moment.minute / 60
    assert found == pytest.approx(
        [days, moment.month, moment.day, moment.isoweekday(), hour], abs=1e-3
    )


def test_a_row_is_the_same_alone_as_in_training(mixed):
    extractor, table, frame = mixed
    assert_same(Table.concat([extractor.extract(frame[i : i + 1]) for i in range(4)]), table)
    assert_same(extractor.extract(frame.clear()), table.take(slice(0)))


def test_mix_takes_each_column_from_its_own_row(mixed):
    extractor, table, frame = mixed
    rows = np.random.default_rng(0).integers(4, size=(9, 4))
    shuffled = pl.DataFrame([column.gather(rows[:, i]) for i, column in enumerate(frame)])
    assert_same(table.mix(rows), extractor.extract(shuffled))


def test_a_table_survives_pickling(mixed):
    assert_same(pickle.loads(pickle.dumps(mixed[1])), mixed[1])


def test_a_layout_that_points_outside_the_frame_is_refused(mixed):
    layout = mixed[0].layout
    layout.check()
    with pytest.raises(ValueError, match="the layout's columns"):
        replace(layout, code_columns=np.array([4])).check()


def test_predicting_needs_no_heavy_import():
    heavy = "{'sklearn', 'pandas', 'matplotlib', 'scipy.stats', 'PIL', 'onnxruntime', 'torch'}"
    code = (
        "import sys, classwise.features.encode, classwise.features.extract;"
        f"sys.exit(str({heavy} & set(sys.modules)) if {heavy} & set(sys.modules) else 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
