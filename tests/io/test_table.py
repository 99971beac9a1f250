import json
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from classwise.errors import InputError
from classwise.io import decoding, workbook_limits
from classwise.io.names import find_columns
from classwise.io.raw import ReadOptions
from classwise.io.table import read_batches, read_table

FRAME = pl.DataFrame({"x": [1.5, None, 1e-12], "k": ["a", "NA", None], "n": [1, 2, 3]})


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write_column(0, 0, ["A made-up table", "See the next sheet"])
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Quarterly figures")
        for number, row in enumerate([FRAME.columns, *FRAME.rows(), ("Total", None, 6)], 2):
            sheet.write_row(number, 1, row)
    return tmp_path / "book.xlsx"


def test_a_workbook_gives_its_table_with_exact_numbers(workbook):
    table = read_table(workbook)
    assert table.frame.equals(FRAME)
    assert table.frame.schema == FRAME.schema
    assert table.where(0) == "row 4"
    assert "'Data'" in table.notes[0]


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1e-12, "oops", 3], ["1e-12", "oops", "3"]),
        ([250, True, 3], ["250", "true", "3"]),
        ([1.234, "1.234", "2,5"], ["1.2340", "1.234", "2,5"]),
        (["007", "12"], ["007", "12"]),
        ([True, False], [True, False]),
        (
            [date(2024, 1, 2), None, date(1920, 3, 4)],
            [datetime(2024, 1, 2), None, datetime(1920, 3, 4)],
        ),
        ([date(2024, 1, 2), 45300], ["2024-01-02 00:00:00", "45300"]),
        ([time(14, 30), time(0, 0, 1)], ["14:30:00", "00:00:01"]),
        ([timedelta(hours=31.2), "none", 2], ["31:12:00", "none", "2"]),
    ],
)
def test_cells_of_any_type_in_one_column(tmp_path, cells, expected, date_1904):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"date_1904": date_1904}) as book:
        sheet, styles = book.add_worksheet(), {date: "d/m/yy", time: "h:mm", timedelta: "[h]:mm"}
        sheet.write_row(0, 0, ["n", "x"])
        for row, cell in enumerate(cells, 1):
            style = book.add_format({"num_format": styles.get(type(cell), "General")})
            sheet.write(row, 0, row)
            sheet.write(row, 1, cell, style)
    assert read_table(tmp_path / "a.xlsx", expected=["n", "x"]).frame["x"].to_list() == expected


def test_choosing_a_sheet(workbook):
    assert read_table(workbook, ReadOptions(sheet="about")).frame.width == 1
    assert read_table(workbook, ReadOptions(sheet=2)).frame.width == 3
    with pytest.raises(InputError, match=r"no sheet 'Dta'\. Did you mean 'Data'"):
        read_table(workbook, ReadOptions(sheet="Dta"))


def test_a_workbook_past_the_limit(workbook, monkeypatch):
    monkeypatch.setattr(workbook_limits, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="limit for a workbook"):
        read_table(workbook)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.jsonl"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("not what the name says")
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name)
    with pytest.raises(InputError, match=name):
        list(read_batches(tmp_path / name))


def test_parquet_parts_whole_and_in_batches(tmp_path):
    for name in ("part-0.parquet", "part[1].parquet"):
        FRAME.write_parquet(tmp_path / name)
    (tmp_path / "_SUCCESS").touch()
    both = pl.concat([FRAME, FRAME])
    assert read_table(tmp_path).frame.equals(both)
    batches = list(read_batches(tmp_path, batch_rows=4))
    assert [batch.frame.height for batch in batches] == [4, 2]
    assert pl.concat(batch.frame for batch in batches).equals(both)
    assert batches[1].where(0) == "row 5"


def test_json_lines_keep_one_type_a_column_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 30)
    rows = [{"x": 1}] * 8 + [{"x": 2.5, "late": "a"}, {"x": float("nan")}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-16")
    frames = [batch.frame for batch in read_batches(tmp_path / "a.jsonl", batch_rows=3)]
    assert pl.concat(frames).rows() == [(1.0, None)] * 8 + [(2.5, "a"), (None, None)]


def test_a_broken_json_line_is_named(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": 1}\n\n{"x": \n{"x": 3}\n')
    with pytest.raises(InputError, match=r"a\.jsonl, line 3"):
        read_table(tmp_path / "a.jsonl")


def test_a_json_list(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(FRAME.to_dicts(), indent=2))
    assert read_table(tmp_path / "a.json").frame.equals(FRAME)


@pytest.mark.parametrize(
    "source",
    [FRAME, FRAME.lazy(), FRAME.to_pandas(), FRAME.to_dicts(), FRAME.to_dict(as_series=False)],
)
def test_tables_in_memory(source):
    assert read_table(source).frame.fill_nan(None).equals(FRAME)


def test_awkward_pandas_columns():
    source = pd.DataFrame(
        {
            0: [1, None, "two"],
            "k": pd.Categorical(["b", None, "a"]),
            "n": pd.array([1, None, 3], dtype="Int64"),
            "d": [date(2024, 1, 2), None, date(2024, 1, 3)],
            "t": pd.to_datetime(["2024-01-02", None, "2024-01-03"]),
        }
    )
    frame = read_table(source).frame
    assert frame.columns == ["0", "k", "n", "d", "t"]
    assert frame.rows()[:2] == [("1", "b", 1, date(2024, 1, 2), datetime(2024, 1, 2)), (None,) * 5]
    assert read_table(source.iloc[0]).frame.shape == (1, 5)


def test_arrays_take_the_expected_names():
    array = np.arange(4.0).reshape(2, 2)
    assert read_table(array).frame.columns == ["column_1", "column_2"]
    assert read_table(array, expected=["a", "b"]).frame.to_dicts()[1] == {"a": 2.0, "b": 3.0}
    assert read_table(["hi", "ho"], expected=["text"]).frame["text"].to_list() == ["hi", "ho"]
    with pytest.raises(InputError, match="not a table"):
        read_table(np.zeros((2, 2, 2)))


def make_files(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"Café {name}", encoding="cp1252")


def test_a_folder_of_texts_for_each_class(tmp_path):
    make_files(tmp_path, ["spam/1.txt", "ham/2.txt", "ham/3", "ham/.DS_Store", "README.md"])
    table = read_table(tmp_path)
    assert table.frame.columns == ["file", "text", "label"]
    assert table.frame.row(0) == ("ham/2.txt", "Café ham/2.txt", "ham")
    assert table.frame["label"].to_list() == ["ham", "ham", "spam"]
    assert table.notes == ("Skipped 1 stray file: README.md.",)
    assert read_table(tmp_path / "spam").frame.columns == ["file", "text"]
    assert read_table(tmp_path / "spam/1.txt", expected=["text"]).frame["text"][0][:4] == "Café"


def test_a_folder_of_images_for_each_class(tmp_path):
    make_files(tmp_path, ["cat/1.JPG", "dog/2.png", "dog/Thumbs.db"])
    table = read_table(tmp_path)
    assert table.frame.rows() == [("cat/1.JPG",) * 2 + ("cat",), ("dog/2.png",) * 2 + ("dog",)]
    assert table.folder == tmp_path
    assert read_table(tmp_path / "cat/1.JPG").frame["image"].to_list() == ["1.JPG"]


def test_train_and_test_folders_are_not_classes(tmp_path):
    make_files(tmp_path, ["train/cat/1.jpg", "train/dog/2.jpg", "val/cat/3.jpg"])
    with pytest.raises(InputError, match="not classes"):
        read_table(tmp_path)


def test_a_distant_cell_is_refused_but_distant_formatting_is_not(tmp_path):
    def save(value):
        with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["x", 1, 2])
            sheet.write("ZZ60000", value, book.add_format({"bold": True}))
        return tmp_path / "far.xlsx"

    assert read_table(save(None)).frame["x"].to_list() == [1, 2]
    with pytest.raises(InputError, match="column ZZ and row 60,000"):
        read_table(save("stray"))


def test_a_name_is_suggested_only_if_one_column_is_absent():
    raw = read_table({"income": [1], "age": [2]})
    with pytest.raises(InputError, match="Did you mean 'income'"):
        find_columns(raw, ["incme", "age"])
    with pytest.raises(InputError, match="right table: it has 'income', 'age'"):
        find_columns(raw, ["incme", "fare"])
