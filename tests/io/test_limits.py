import struct
import zipfile

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from classwise.errors import InputError
from classwise.io import limits
from classwise.io.table import read_batches, read_table

LONG = "word " * 6000


def repeated(text, n_rows):
    return pa.DictionaryArray.from_arrays(np.zeros(n_rows, np.int32), [text])


@pytest.mark.parametrize(
    "nest",
    [
        lambda cells: cells,
        lambda cells: pa.ListArray.from_arrays([0, len(cells)], cells),
        lambda cells: pa.StructArray.from_arrays([cells], ["inner"]),
    ],
)
@pytest.mark.parametrize("store_schema", [False, True])
def test_a_text_that_parquet_stores_once_counts_for_every_cell(tmp_path, nest, store_schema):
    def save(text):
        table = pa.table({"a.note": nest(repeated(text, 40_000))})
        pq.write_table(table, tmp_path / "a.parquet", store_schema=store_schema)
        return tmp_path / "a.parquet"

    assert read_table(save(LONG[:2000])).frame.width == 1
    with pytest.raises(InputError, match=r"^a.parquet expands to 1,200,000,000 bytes of text"):
        next(read_batches(save(LONG)))


@pytest.mark.parametrize(
    "settings",
    [
        {"dictionary_pagesize_limit": 1000},
        {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
        {"row_group_size": 7000},
    ],
)
def test_parquet_text_in_any_encoding_is_read(tmp_path, settings):
    notes = [f"note {n}" if n % 9 else None for n in range(20_000)]
    frame = pl.DataFrame({"note": notes, "none": pl.Series([None] * 20_000, dtype=pl.String)})
    pq.write_table(frame.to_arrow(), tmp_path / "a.parquet", **settings)
    assert read_table(tmp_path / "a.parquet").frame.equals(frame)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_a_parquet_column_of_128_bit_integers_is_named(tmp_path, dtype):
    pl.DataFrame({"a": [1], "total": pl.Series([2], dtype=dtype)}).write_parquet(tmp_path / "a.pq")
    with pytest.raises(InputError, match=f"column 'total' has the type {dtype}.*Cast it to Int64"):
        read_table(tmp_path / "a.pq")


def test_the_cells_of_all_parquet_parts_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 1_000_000)
    for name in "ab":
        pl.DataFrame({"x": np.zeros(900_000)}).write_parquet(tmp_path / f"{name}.parquet")
    assert read_table(tmp_path / "a.parquet").frame.height == 900_000
    with pytest.raises(InputError, match="expands to 1,800,000 cells"):
        read_table(tmp_path)


def test_a_text_that_a_workbook_stores_once_counts_for_every_cell(tmp_path):
    def save(common, rare):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            book.add_worksheet().write_column(0, 0, ["note", rare, *[common] * 25_000])
        return tmp_path / "a.xlsx"

    assert read_table(save("short", LONG), expected=["note"]).frame.height == 25_001
    with pytest.raises(InputError, match=r"expands to 75\d,\d+,\d+ bytes of text"):
        read_table(save(LONG, "short"))


def test_the_gaps_of_all_sheets_count_together(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        for corner in ("Z700000", "Z800000"):
            book.add_worksheet().write(corner, "stray")
    with pytest.raises(InputError, match="column Z and row 800,000"):
        read_table(tmp_path / "a.xlsx")


def ods_row(*cells, times=1):
    """Each cell is its text, or None, and how often it repeats."""
    row = "".join(
        f'<table:table-cell table:number-columns-repeated="{n}"'
        + (f' office:value-type="string"><text:p>{text}</text:p>' if text else ">")
        + "</table:table-cell>"
        for text, n in cells
    )
    return f'<table:table-row table:number-rows-repeated="{times}">{row}</table:table-row>'


def save_ods(path, *rows):
    table = ods_row(("x", 1), (None, 1023)) + ods_row(("7", 1), (None, 1023), times=2)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        content = f'<table:table table:name="Made up">{table}{"".join(rows)}</table:table>'
        archive.writestr("content.xml", content)
    return path


def test_an_ods_sheet_may_end_in_any_number_of_empty_rows(tmp_path):
    path = save_ods(tmp_path / "a.ods", ods_row((None, 1024), times=1_048_000))
    assert read_table(path).frame["x"].to_list() == ["7", "7"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [ods_row((None, 1024), times=89_996), ods_row((None, 701), ("stray", 1))],
            "column ZZ and row 90,000",
        ),
        ([ods_row((LONG, 2), times=10_000)], "600,000,003 bytes of text"),
        ([ods_row(('<text:s text:c="900000000"/>', 1))], "900,000,003 bytes of text"),
        (["<table:table-row>"], "cannot be opened as a workbook"),
    ],
)
def test_an_ods_sheet_counts_what_it_repeats(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_table(save_ods(tmp_path / "a.ods", *rows))


@pytest.mark.parametrize(("n_sheets", "n_columns", "last"), [(1, 256, "IV"), (2, 104, "CZ")])
def test_the_extents_of_xls_sheets_count_together(tmp_path, n_sheets, n_columns, last):
    dimensions = struct.pack("<HHIIHHH", 0x200, 14, 0, 65_536, 0, n_columns, 0)
    (tmp_path / "a.xls").write_bytes(b"\xd0\xcf\x11\xe0" + n_sheets * dimensions)
    with pytest.raises(InputError, match=f"column {last} and row 65,536"):
        read_table(tmp_path / "a.xls")


def save_xlsb(path, cells):
    """Write a made-up workbook of one sheet, given the number at each row and column."""

    def record(kind, form="", *fields):
        data = struct.pack("<" + form, *fields)
        return (
            bytes([kind] if kind < 128 else [kind % 128 + 128, kind // 128])
            + bytes([len(data)])
            + data
        )

    rows, columns = zip(*cells, strict=True)
    sheet = record(129) + record(147, "23x") + record(148, "4I", 0, max(rows), 0, max(columns))
    sheet += record(145)
    for (row, column), number in cells.items():
        sheet += record(0, "I13x", row) + record(5, "IId", column, 0, number)
    listed = record(156, "IIIHIH", 0, 1, 1, ord("r"), 1, ord("s"))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.bin", listed + record(144) + record(132))
        link = '<Relationship Id="r" Type="/worksheet" Target="worksheets/sheet1.bin"/>'
        archive.writestr("xl/_rels/workbook.bin.rels", f"<Relationships>{link}</Relationships>")
        archive.writestr("xl/worksheets/sheet1.bin", sheet + record(146) + record(130))
    return path


def test_a_distant_cell_in_an_xlsb_sheet_is_refused(tmp_path):
    cells = {(0, 0): 1.5, (1, 0): 2.5, (2, 0): 3.5}
    table = read_table(save_xlsb(tmp_path / "a.xlsb", cells))
    assert table.frame.to_series().to_list() == [1.5, 2.5, 3.5]
    with pytest.raises(InputError, match="column ZZ and row 60,000"):
        read_table(save_xlsb(tmp_path / "a.xlsb", cells | {(59_999, 701): 4.5}))
