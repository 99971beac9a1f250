import io
import zipfile
from datetime import date, datetime

import polars as pl
import pytest

from classwise.errors import InputError
from classwise.io.table import read_table
from classwise.io.writers import write_table

FRAME = pl.DataFrame({"code": ["007", 'a,"b"\nc', None], "x": [1.5, None, -2.0], "n": [1, 2, 3]})


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "xlsx", "parquet", "jsonl"])
def test_batches_read_back(tmp_path, suffix):
    write_table(FRAME.iter_slices(2), tmp_path / f"out.{suffix}")
    assert read_table(tmp_path / f"out.{suffix}").frame.cast(FRAME.schema).equals(FRAME)


def test_a_workbook_with_an_empty_column_reads_back_in_silence(tmp_path, caplog):
    write_table([FRAME.with_columns(warnings=pl.lit(""))], tmp_path / "out.xlsx")
    assert read_table(tmp_path / "out.xlsx").frame.width == 4
    assert not caplog.records


def test_csv_escapes_formulas_but_not_numbers():
    risky, harmless = (
        ["=1+1", "@SUM(A1)", "+cmd", "-2+3", " =A1"],
        ["-5", "+1.5e3", "-", "+", "a=b"],
    )
    stream = io.BytesIO()
    write_table([pl.DataFrame({"=name": risky + harmless})], stream)
    expected = ["'=name", *("'" + text for text in risky), *harmless]
    assert stream.getvalue().decode().splitlines() == expected


def test_a_workbook_holds_text_as_text(tmp_path):
    frame = pl.DataFrame({"a": ["=1+1"], "b": ["http://a.example"], "c": [2**60], "d": [date.max]})
    write_table([frame], tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        sheet = archive.read("xl/worksheets/sheet1.xml").decode()
    assert "<f>" not in sheet
    assert "hyperlink" not in sheet
    row = read_table(tmp_path / "out.xlsx", expected=list("abcd")).frame.row(0)
    assert row[:3] == ("=1+1", "http://a.example", str(2**60))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    def batches():
        yield FRAME
        raise InputError("stop")

    path = tmp_path / f"out.{suffix}"
    path.write_text("old")
    with pytest.raises(InputError, match="stop"):
        write_table(batches(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_what_cannot_be_written(tmp_path):
    with pytest.raises(InputError, match="does not name a format"):
        write_table([FRAME], tmp_path / "out.doc")
    with pytest.raises(InputError, match="folder that exists"):
        write_table([FRAME], tmp_path / "absent" / "out.csv")
    with pytest.raises(InputError, match="does not fit"):
        write_table([pl.DataFrame({"a": ["x" * 40_000]})], tmp_path / "out.xlsx")


def test_text_that_looks_like_a_sheet_s_markup_stays_text(tmp_path):
    texts = ["<r><t>a</t></r>", "<r>a & b</r>"]
    write_table([pl.DataFrame({"text": texts})], tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").frame["text"].to_list() == texts


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["29", "-1.50", "2.125"], [29, -1.5, 2.125]),
        *((texts, None) for texts in (["007", "1"], ["1.1", "1.10"], ["1.234", "7"], ["9" * 16])),
    ],
)
def test_a_sheet_gets_numbers_where_no_digit_is_lost(tmp_path, texts, numbers):
    write_table([pl.DataFrame({"x": texts})], tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").frame["x"].to_list() == (numbers or texts)


def test_too_many_rows_are_refused_before_any_cell_is_written(tmp_path, monkeypatch):
    written = []
    monkeypatch.setattr("classwise.io.writers._write_cell", lambda *cell: written.append(1))
    with pytest.raises(InputError, match="does not fit in a sheet"):
        write_table([pl.DataFrame({"n": range(400_000)})] * 3, tmp_path / "a.xlsx")
    assert not written and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series([123456789012345671, 123456789012345672]).cast(pl.Decimal(38, 0)),
        pl.Series(["1234567890123.45671", "1234567890123.45681"]).cast(pl.Decimal(38, 5)),
        pl.Series(["0.12345678901234567891", "0.5"]),
        pl.Series([2**64 - 1, 2**64 - 2], dtype=pl.UInt64),
    ],
)
def test_a_workbook_keeps_every_digit(tmp_path, cells):
    write_table([pl.DataFrame({"id": cells, "n": [1, 2]})], tmp_path / "out.xlsx")
    read = read_table(tmp_path / "out.xlsx", expected=["id", "n"]).frame["id"]
    assert read.to_list() == cells.cast(pl.String).to_list()


def test_a_workbook_keeps_amounts_as_numbers_and_times_in_their_zone(tmp_path):
    at = pl.Series([datetime(2024, 1, 1, 9)]).dt.replace_time_zone("Asia/Tokyo")
    price = pl.Series(["19.99"]).cast(pl.Decimal(9, 2))
    write_table([pl.DataFrame({"at": at, "price": price})], tmp_path / "out.xlsx")
    assert read_table(tmp_path / "out.xlsx").frame.row(0) == ("2024-01-01 09:00:00+09:00", 19.99)


@pytest.mark.parametrize("name", ["x.csv.gz", "X.CSV.GZ", "a.b.csv.gz"])
def test_gzip_holds_the_name_of_the_table(tmp_path, name):
    write_table([FRAME], tmp_path / name)
    assert (tmp_path / name).read_bytes()[10:].partition(b"\0")[0].decode() == name[:-3]
