"""Columns that were lost or mistyped: each is read as what it means. All the data is made up."""

from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import classwise as cw
from classwise.columns.durations import parse_duration
from classwise.columns.kinds import infer_columns
from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.io.raw import RawTable
from classwise.io.table import read_batches, read_table

NUMBERS = [str(n) for n in range(5, 90)]


def read(cells, name="x"):
    return infer_columns(RawTable(pl.DataFrame({name: cells}), typed=False), [name], {})[0]


@pytest.mark.parametrize("times", [1, 300])
@pytest.mark.parametrize(
    "written",
    [
        {"<5": 5, ">150": 150, "90+": 90},
        {"≤ 0.5": 0.5, ">=1,000.5": 1000.5, "under 3": 3, "95 or more": 95},
        {"'-47": -47, "'-0.5": -0.5, "'+3": 3},
    ],
)
def test_bounds_and_guarded_signs_among_numbers(written, times):
    parsed = read([*written] * times + NUMBERS)
    assert parsed.values.head(len(written)).to_list() == [*written.values()]
    assert not parsed.notes and parsed.column.always_filled


@pytest.mark.parametrize(
    ("written", "unit"),
    [
        ({"2 years": 730.5, "3 weeks": 21, "14 months": 426.125, "1 day": 1}, "days"),
        ({"< 1 year": 1, "2 years": 2, "5 years": 5, "10+ years": 10}, "years"),
        ({"1h 30m": 5400, "45 min": 2700, "2 hrs": 7200}, "seconds"),
        ({"0 days 03:54:56": 14096, "-1 days +23:00:00": -3600}, "seconds"),
        ({"PT3H": 10800, "P1DT2M": 86520}, "seconds"),
        ({"735-739": 737, "740-744": 742, "745-749": 747}, ""),
        ({"Under 18": 18, "18 – 24": 21, "25 – 34": 29.5, "35 to 64": 49.5, "65+": 65}, ""),
        ({"[0-10)": 5, "[10-20)": 15, "[90-100)": 95}, ""),
        ({"(-5.0, 0.0]": -2.5, "(0.0, 5.0]": 2.5, "(5.0, 10.0]": 7.5}, ""),
        ({"$0 - $9,000": 4500, "$10,000 - $20,000": 15000, "$30,000 - $50,000": 40000}, ""),
        ({"0-6 months": 91.3125, "6-12 months": 273.9375, "1-3 years": 730.5}, "days"),
        ({"0-10 km": 5, "10-20 km": 15, "20-50 km": 35}, "km"),
    ],
)
def test_durations_and_ranges_are_numbers(written, unit):
    parsed = read([*written, None] * 10)
    assert (parsed.column.kind, parsed.column.unit) == ("number", unit)
    assert parsed.values.head(len(written)).to_list() == pytest.approx([*written.values()])


@pytest.mark.parametrize(
    "cells",
    [
        ["0-1", "1-2", "0-3", "2-4", "1-3"],
        ["555-1234", "555-9876", "556-2000"],
        ["001-002", "003-004", "005-006"],
        ["18-24", "25-34", "35-44", "prefer not to say"],
        ["2d", "3d", "4h"],
        ["Month-to-month", "One year", "Two year"],
    ],
)
def test_scores_and_codes_are_no_ranges_or_durations(cells):
    assert read(cells * 10).column.kind == "category"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.timedeltas(timedelta(-9999), timedelta(9999)))
def test_durations_read_back_as_python_and_pandas_write_them(length):
    texts = [str(length), str(pd.Timedelta(length)), pd.Timedelta(abs(length)).isoformat()]
    expected = [length.total_seconds()] * 2 + [abs(length).total_seconds()]
    assert [parse_duration(text.lower()) for text in texts] == pytest.approx(expected, abs=1e-6)


def test_many_bounds_with_a_unit():
    parsed = read(["<5 kg", ">150 kg"] * 99 + [f"{number} kg" for number in NUMBERS])
    assert parsed.values.head(2).to_list() == [5, 150]


def test_a_percent_sign_that_some_cells_omit():
    assert read(["75%", "40", "12.5 %", "9"] * 200).values[:4].to_list() == [75, 40, 12.5, 9]
    assert read(["75%", "0.4"] * 200).values[:2].to_list() == [0.75, 0.4]


@pytest.mark.parametrize(
    "codes",
    [
        ["003.1", "003.10", "041.85"],
        ["250", "250.0", "250.00", "008.45", "V45.81"],
        ["01.11", "01.12", "47.19", "96.02"],
    ],
)
def test_padded_codes_with_a_point_stay_apart(codes):
    parsed = read(codes * 20)
    assert parsed.values.to_list() == codes * 20
    assert parsed.column.parse(pl.Series(codes))[0].to_list() == codes
    wide = pl.DataFrame(
        {f"x{i}": ["0.25"] * 20 * len(codes) for i in range(60)} | {"c": codes * 20}
    )
    assert cw.read(wide)["c"].to_list() == codes * 20


def test_one_padded_cell_in_any_row_decides_among_codes_of_one_width():
    cells = [str(n) for n in range(10_000, 50_000)]
    assert read([cells[0], "01234", *cells]).column.kind != "number"
    assert read([f"{n / 10:05.1f}" for n in range(1500)] * 2).column.kind == "number"
    assert read(["05.5", *(f"{n / 10}" for n in range(1500))]).column.kind == "number"


@pytest.mark.parametrize("form", [int, str, Decimal, lambda n: -n, lambda n: str(-n)])
@pytest.mark.parametrize("first", [1_700_000_000_000_000_001, 9_100_000_000_000_001])
def test_codes_too_long_for_a_float_stay_apart(first, form):
    codes = [form(first + n) for n in range(6)]
    parsed = read(codes * 10)
    assert parsed.values.to_list() == [str(code) for code in codes] * 10
    assert parsed.column.parse(pl.Series(codes[:1]))[0].to_list() == [str(codes[0])]


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("form", ["P{:06}".format, "shelf {}".format, int])
def test_codes_of_a_few_rows_each_are_counted_over_all_rows(form, in_order):
    codes = np.repeat(np.arange(30_000), 4)
    codes = codes if in_order else np.random.default_rng(0).permutation(codes)
    cells = pl.Series([form(n) for n in range(30_000)]).gather(codes)
    frame = pl.DataFrame({"product_code": cells, "y": np.arange(len(codes)) % 2})
    (column,) = build_dataset(RawTable(frame), DataOptions("y", shuffle=True)).schema.columns
    assert len(column.categories) == 30_000


@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "+09:00", "Asia/Kathmandu"])
def test_times_at_any_offset_are_dates(zone, tmp_path):
    frame = pd.DataFrame({"at": pd.date_range("2024-03-04 10:00", periods=30, freq="h", tz=zone)})
    frame.to_parquet(path := tmp_path / "a.parquet")
    for raw in (*map(read_table, (frame, pa.table(frame), path)), next(read_batches(path))):
        assert infer_columns(raw, ["at"], {})[0].values[0] == datetime(2024, 3, 4, 10)
        assert cw.read(raw)["at"].to_list() == frame["at"].tolist()


@pytest.mark.parametrize("form", [int, str, lambda n: n + 0.25])
def test_numbers_that_could_be_counts_of_days_get_a_note(form):
    (note,) = read([form(n) for n in range(45_292, 45_600)], "applied").notes
    assert "--kind applied=date" in note
    assert not read([form(n) for n in range(20_000, 90_000, 97)], "applied").notes
