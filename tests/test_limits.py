"""The limits of docs/limits.md at their real sizes.

Those of a request are in tests/serve.
Where the input would take gigabytes, only its header is made, so the refusal cannot have read it.
"""

import bz2
import io
import struct
import zipfile
import zlib

import polars as pl
import pytest
from PIL import Image

import classwise as cw
from classwise.features.images.decode import open_image, read_each
from classwise.io.writers import write_table
from tests.made_up import applicants


def zip_claiming(path, name, size, padding=0):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("padding", bytes(padding))
        archive.writestr(name, "")
        archive.getinfo(name).file_size = size
    return path


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: "\n".join([",".join(["1"] * 100_001)] * 2), "100,001 columns.* limit is 100,000"),
        (lambda: f"a,b\n1,x\n2,{'x' * 10_000_001}\n", "line 3.* over 10,000,000 bytes"),
        (lambda: "x" * 64_000_001, "a line of over 64,000,000 bytes"),
        (lambda: ("1," * 9_999 + "1\n") * 300 + "1\n" * 10**6, "leave out over 30,000,000"),
    ],
    ids=["columns", "cell", "line", "short rows"],
)
def test_a_text_table(tmp_path, content, message):
    (tmp_path / "big.csv").write_bytes(content().encode())
    with pytest.raises(cw.InputError, match=f"big.csv.*{message}"):
        cw.read(tmp_path / "big.csv")


@pytest.mark.parametrize("form", ["{}", "[{}]"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lambda: ['{"a":' * 600 + "1" + "}" * 600], "line 1.* nested over 32 deep"),
        (lambda: [f'{{"{key}": 1}}' for key in range(6_000)], "leave out over 30,000,000"),
    ],
    ids=["depth", "keys"],
)
def test_json(tmp_path, form, rows, message):
    (tmp_path / "big.json").write_text(form.format(("\n" if form == "{}" else ",").join(rows())))
    with pytest.raises(cw.InputError, match=f"big.json.*{message}"):
        cw.read(tmp_path / "big.json")


def test_a_packed_file(tmp_path):
    (tmp_path / "big.csv.bz2").write_bytes(bz2.compress((b"1" * 98 + b",2\n") * 10_000) * 1_000)
    with pytest.raises(cw.InputError, match=r"big\.csv\.bz2 unpacks to over 250 times its size"):
        cw.read(tmp_path / "big.csv.bz2")


def test_a_text_in_a_folder(tmp_path):
    (tmp_path / "big.txt").write_bytes(b"x" * 10_000_001)
    with pytest.raises(cw.InputError, match=r"big\.txt is over 10,000,000 bytes"):
        cw.read(tmp_path)


def test_classes():
    rows = {"x": list(range(3 * 2001)), "y": [f"class {i}" for i in range(2001)] * 3}
    with pytest.raises(cw.InputError, match="the limit is 2,000"):
        cw.train(rows, "y")


@pytest.mark.parametrize(("size", "padding"), [(2_000_000_001, 8_000_000), (300_000_000, 0)])
def test_a_workbook(tmp_path, size, padding):
    with pytest.raises(cw.InputError, match="limit for a workbook is 2,000,000,000"):
        cw.read(zip_claiming(tmp_path / "big.xlsx", "sheet.xml", size, padding))


def test_a_distant_cell_that_its_sheet_does_not_declare(tmp_path):
    with zipfile.ZipFile(tmp_path / "far.xlsx", "w") as book:
        book.writestr("sheet1.xml", '<dimension ref="A1:B2"/><c r="XFD1048576"><v>1</v></c>')
    with pytest.raises(cw.InputError, match="column XFD and row 1,048,576"):
        cw.read(tmp_path / "far.xlsx")


@pytest.mark.parametrize("height", [8_901, 12_000, 1_000_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_an_image(height):
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "PNG")
    png = bytearray(file.getvalue())
    png[16:24] = struct.pack(">II", 10_000, height)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    _, reasons = read_each(pl.Series([bytes(png)]), range(1), lambda one: open_image(one, 8))
    assert reasons == {0: "The image in row 1 has more than 89 million pixels."}


def test_options():
    with pytest.raises(cw.InputError, match=r"--folds.* to 100"):
        cw.train(applicants(), "approved", folds=101)
    model = cw.train(applicants(), "approved", models="logistic").model
    with pytest.raises(cw.InputError, match=r"--reasons.* to 100"):
        model.predict_table(applicants(), reasons=101)


@pytest.mark.parametrize(
    "rows",
    [
        {"text": ["x" * 32_768]},
        {str(column): [1] for column in range(16_385)},
        {"n": range(1_048_576)},
    ],
    ids=["cell", "columns", "rows"],
)
def test_a_sheet(tmp_path, rows):
    with pytest.raises(cw.InputError, match="1,048,575 rows, 16,384 columns and 32,767 characters"):
        write_table([pl.DataFrame(rows)], tmp_path / "big.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("size", "padding", "message"),
    [(10**6, 0, "bytes unpacked, not 1,000,000"), (2**30 + 1, 6_000_000, "1 GiB of JSON")],
)
def test_a_model_file(tmp_path, size, padding, message):
    with pytest.raises(cw.InputError, match=message):
        cw.load(zip_claiming(tmp_path / "big.classwise", "model.json", size, padding))
