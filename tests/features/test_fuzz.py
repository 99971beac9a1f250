"""Any bytes give a table or an `InputError`, and a training table reads the same to predict."""

import zipfile
from contextlib import suppress

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise.columns.kinds import infer_columns
from classwise.columns.schema import Schema
from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.errors import InputError
from classwise.features.extract import fit_extractor
from classwise.io.table import read_batches, read_table
from classwise.io.writers import write_table
from examples.make_loans import clean_loans

quick = settings(max_examples=100, derandomize=True, deadline=None)

NUMBERS = ["7", "0", "-3", "007", "1.5", "2,5", "1,234", "5.678", "$4,000", "9%", "1e308", "3 kg"]
DATES = ["2024-01-02", "01/02/2024", "25/02/24", "2/26/2024", "3.4.05", "4 May 2024", "45367"]
ODD = [
    "",
    " ",
    "NA",
    "-",
    "Total",
    "yes",
    "TRUE",
    "é",
    "٣",
    "²",
    "0001-01-01",
    "24:00",
    "\0",
    "inf",
]
CELLS = st.sampled_from([*NUMBERS, *DATES, *ODD, "a", "b", "y"])
MARKS = st.sampled_from([*",,,,;\t| \n\n\n\r\"'\\#", "\r\n", "sep=", "\ufeff"])
COLUMNS = st.one_of(
    st.lists(st.sampled_from(cells) | CELLS, min_size=1, max_size=3).flatmap(
        lambda odd, cells=cells: st.lists(st.sampled_from(cells), min_size=1, max_size=4).map(
            lambda usual: (usual * 30)[len(odd) : 30] + odd
        )
    )
    for cells in (NUMBERS, DATES)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def read_and_check(path, target):
    with suppress(InputError):
        raw = read_table(path, expected=(names := [target] if target else []))
        lines = raw.line_numbers().tolist()
        assert len(lines) == raw.frame.height and lines == sorted(set(lines))
        assert sum(part.frame.height for part in read_batches(path, expected=names)) == len(lines)
        build_dataset(raw, DataOptions(target=target)).summary()


@quick
@given(parts=st.lists(CELLS | MARKS, max_size=60), target=st.sampled_from([None, "y"]))
def test_any_text_is_a_table_or_is_refused(folder, parts, target):
    (folder / "a.csv").write_bytes(("a,b,y\n" * bool(target) + "".join(parts)).encode())
    read_and_check(folder / "a.csv", target)


@quick
@given(
    rows=st.lists(st.tuples(*[CELLS.filter(lambda cell: "," not in cell)] * 2), min_size=1),
    title=st.sampled_from(["", "Report\n", "Report,,\n\n"]),
)
def test_no_filled_row_under_a_known_header_is_lost(folder, rows, title):
    lines = ["n,a,b", *(",".join([str(n), *row]) for n, row in enumerate(rows, 1))]
    (folder / "a.csv").write_bytes((title + "\n".join(lines)).encode())
    frame = read_table(folder / "a.csv", expected=["n", "a", "b"]).frame
    assert frame.fill_null("").rows() == [(str(n), *row) for n, row in enumerate(rows, 1)]


@pytest.mark.parametrize("suffix", ["csv.gz", "jsonl", "parquet", "xlsx"])
@settings(quick, max_examples=30)
@given(changes=st.lists(st.tuples(st.integers(0, 10**6), st.binary(max_size=2)), max_size=3))
def test_a_damaged_file_is_a_table_or_is_refused(folder, suffix, changes):
    def damage(data):
        for place, new in changes:
            at = place * 7919 % len(data)
            data = data[:at] + new + data[at + 1 :]
        return data

    write_table([clean_loans(6, seed=0)], path := folder / f"a.{suffix}")
    if suffix == "xlsx":
        with zipfile.ZipFile(path) as book:
            members = {name: book.read(name) for name in book.namelist()}
        with zipfile.ZipFile(path, "w") as book:
            for name, data in members.items():
                book.writestr(name, damage(data) if "sheet1" in name else data)
        read_and_check(path, "approved")
    path.write_bytes(damage(path.read_bytes()))
    read_and_check(path, "approved")


@quick
@given(a=COLUMNS, b=COLUMNS, new=COLUMNS)
def test_training_cells_read_the_same_to_predict_and_others_read_or_are_refused(a, b, new):
    raw = read_table({"a": a, "b": b})
    readings = infer_columns(raw, ["a", "b"], {})
    schema = Schema(tuple(reading.column for reading in readings))
    frame = schema.apply(raw).frame
    assert frame.equals(pl.DataFrame([reading.values for reading in readings]))
    extractor, _ = fit_extractor(schema, frame)
    for cells in (new, new[-1:]):
        with suppress(InputError):
            rows = read_table({"a": cells, "b": b[: len(cells)]})
            assert extractor.extract(schema.apply(rows).frame).n_rows == len(cells)
