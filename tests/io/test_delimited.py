import bz2
import csv
import gzip
import io
import lzma
import zipfile

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise.errors import InputError
from classwise.io import decoding, limits
from classwise.io.raw import ReadOptions
from classwise.io.table import read_batches, read_table

ROWS = [("Ann", "31", "Oslo"), ("Bo", "45", "Rome"), ("Cy", "28", "Oslo"), ("Di", "52", "Rome")]
PLAIN = "name,age,city\n" + "".join(",".join(row) + "\n" for row in ROWS)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("delimited")

    def save(content, name="people.csv"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN + "\n\n,,\n  \n",
        *(PLAIN.replace(",", mark) for mark in (";", "\t", "|", " ", "   ")),
        *(PLAIN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n")),
        "\ufeff" + PLAIN,
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Staff list\n\n" + PLAIN,
        "Staff list,,\n,,\n" + PLAIN,
        "# exported today, by hand\n" + PLAIN,
        "Exported,2024-01-01\nBy,Ann\n\n" + PLAIN,
        "X1,X2,X3\n" + PLAIN,
        "Staff list, by office, as of today\n" + PLAIN,
        PLAIN.replace("city\n", "city\n----,---,----\n"),
        PLAIN.replace("city\n", "city\n,(years),\n"),
        PLAIN.replace("Cy", "\n,,\nCy"),
        PLAIN.replace("Cy", "Second office,,\nname,age,city\nCy"),
        PLAIN + "Total,156,\n",
        PLAIN + "(4 rows affected)\n",
        PLAIN + "\nSource: payroll\n",
        PLAIN.replace("name,age", " name , age"),
        PLAIN.replace("Oslo", '"Oslo"').replace(',"', ', "'),
        PLAIN.replace("Oslo", "'Oslo'").replace("Rome", "'Rome'"),
    ],
)
def test_ways_of_saving_give_the_same_table(save, text):
    frame = read_table(save(text)).frame
    assert frame.columns == ["name", "age", "city"]
    assert frame.rows() == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(save, encoding):
    table = read_table(save(PLAIN.replace("Oslo", "Tromsø – “nord”").encode(encoding)))
    assert table.frame.row(0) == ("Ann", "31", "Tromsø – “nord”")
    assert bool(table.notes) == (not encoding.startswith("utf-8"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["€", "é", "ÄÖÜ", "½ °C", "Ã", "’s"])
@pytest.mark.parametrize("block_bytes", [40, 41, 10_000])
def test_a_lone_sign_is_read_right_in_any_block(save, monkeypatch, encoding, word, block_bytes):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block_bytes)
    path = save(PLAIN.replace("Rome", word).encode(encoding))
    assert read_table(path, expected=["name", "age"]).frame["city"].to_list() == ["Oslo", word] * 2


def test_utf_16_without_its_mark_takes_the_option(save):
    path = save(PLAIN.encode("utf-16-le"))
    with pytest.raises(InputError, match="--encoding utf-16-le"):
        read_table(path)
    assert read_table(path, ReadOptions(encoding="utf-16-le")).frame.rows() == ROWS


def test_a_row_that_starts_like_a_compressed_file_is_text(save):
    assert read_table(save("f,n\nx^2,1\nx^3,2\n")).frame.rows() == [("x^2", "1"), ("x^3", "2")]


def test_a_word_in_the_first_row_does_not_make_it_a_header(save):
    path = save(PLAIN.replace("31,Oslo", "refused,Bern"))
    assert read_table(path, expected=["city"]).frame.row(0) == ("Ann", "refused", "Bern")


def test_another_code_page_takes_the_option(save):
    path = save(PLAIN.replace("Oslo", "Москва").encode("cp1251"))
    assert read_table(path, ReadOptions(encoding="cp1251")).frame["city"][0] == "Москва"
    with pytest.raises(InputError, match="not utf-8 text"):
        read_table(path, ReadOptions(encoding="utf-8"))
    with pytest.raises(InputError, match="not known"):
        read_table(path, ReadOptions(encoding="klingon"))


def test_an_accent_after_the_first_block_decides_the_encoding(save, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 100)
    path = save((PLAIN + "Ed,30,Rome\n" * 50 + "Zoë,20,Genève\n").encode("cp1252"))
    assert read_table(path).frame.row(-1) == ("Zoë", "20", "Genève")


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(save, suffix, module):
    packed = module.compress(PLAIN.encode())
    assert read_table(save(packed, f"a.csv.{suffix}")).frame.rows() == ROWS
    with pytest.raises(InputError, match="cannot be read"):
        read_table(save(packed[:-12], f"a.csv.{suffix}"))


def test_a_zip_holds_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", PLAIN)
    assert read_table(tmp_path / "a.zip").frame.rows() == ROWS
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", PLAIN)
    with pytest.raises(InputError, match="holds 2 files"):
        read_table(tmp_path / "a.zip")


def test_without_a_header_the_columns_are_numbered(save):
    table = read_table(save(PLAIN.partition("\n")[2]))
    assert table.frame.columns == ["column_1", "column_2", "column_3"]
    assert table.frame.rows() == ROWS
    assert "No header" in table.notes[0]


def test_a_sparse_first_row_without_a_header_is_data(save):
    assert read_table(save("1,,,,u\n" + "2,3,4,5,u\n" * 5)).frame.height == 6


def test_expected_names_decide_an_ambiguous_header(save):
    assert read_table(save("2023,2024\n1,2\n"), expected=["2023", "2024"]).frame.height == 1
    assert read_table(save("red,round\n"), expected=["column_1", "column_2"]).frame.height == 1


def test_numbered_blank_and_repeated_names(save):
    assert read_table(save("0,1,2\n5,1,7\n6,4,2\n")).frame.columns == ["0", "1", "2"]
    assert read_table(save(",a,a\n0,5,6\n1,7,8\n")).frame.columns == ["column_1", "a", "a_2"]
    assert read_table(save("x\tb\nr1\t1\t2\nr2\t3\t4\nr3\t5\t6\n")).frame["x"][0] == "1"


def test_malformed_rows_are_kept_and_reported_by_line(save):
    text = PLAIN.replace("Ann", '"Ann\nLee"').replace("28,Oslo", "28") + "Ed,1,200,Rome\n"
    table = read_table(save(text))
    assert table.frame.rows()[2:] == [("Cy", "28", None), ROWS[3], ("Ed", "1", "200,Rome")]
    assert table.ragged_rows() == {2: 2, 4: 4}
    assert "line 5" in table.notes[0]
    assert "line 7" in table.notes[1]


def test_a_short_row_is_seen_beside_quoted_separators(save):
    table = read_table(save(PLAIN.replace("Ann", '"Lee, Ann"').replace("28,Oslo", "28")))
    assert table.ragged == {4: 2}


def test_lines_count_the_breaks_inside_quotes(save):
    assert read_table(save(PLAIN.replace("Bo", '"B\no"'))).lines.tolist() == [2, 3, 5, 6]


def test_stray_quotes_never_merge_rows(save):
    texts = ['"Hi" he said', '"Open and never closed', 'a 5" nail', '"Once more', 'ends so"', "x"]
    path = save("label\ttext\n" + "".join(f"ham\t{text}\n" for text in texts))
    assert read_table(path).frame["text"].to_list() == texts


def test_one_column_of_sentences_is_not_split(save):
    texts = ["Well, no", "fine", "a, b, c", "good stuff", "bad; very", "ok"]
    assert read_table(save("text\n" + "\n".join(texts))).frame["text"].to_list() == texts


@pytest.mark.parametrize(
    ("content", "message"), [("", "is empty"), ("\n \n", "is empty"), ("%PDF-1.4", "not a text")]
)
def test_files_that_are_no_table(save, content, message):
    with pytest.raises(InputError, match=f"people.csv.*{message}"):
        read_table(save(content))


def test_a_missing_file_gets_the_nearest_name(save):
    with pytest.raises(InputError, match=r"does not exist. Did you mean 'people\.csv'"):
        read_table(save(PLAIN).with_name("poeple.csv"))


def test_limits(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELL_BYTES", 100)
    with pytest.raises(InputError, match=r"line 3.*'name' is over 100 bytes"):
        read_table(save(PLAIN.replace("Bo", "o" * 101)))
    monkeypatch.setattr(decoding, "MAX_ROW_BYTES", 100)
    with pytest.raises(InputError, match="a line of over 100 bytes"):
        read_table(save("o" * 101))
    monkeypatch.setattr(limits, "DECOMPRESSION_ALLOWANCE", 0)
    with pytest.raises(InputError, match="unpacks to over"):
        read_table(save(bz2.compress(b"1,2\n" * 100_000), "a.csv.bz2"))
    monkeypatch.setattr(limits, "MAX_COLUMNS", 2)
    with pytest.raises(InputError, match="3 columns, and the limit is 2"):
        read_table(save(PLAIN))


CELLS = st.text('ab ,;"\n\r\té', max_size=6)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=25),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block_bytes=st.sampled_from([40, 97, 10_000]),
    batch_rows=st.integers(1, 30),
)
def test_any_valid_csv_reads_back_in_any_blocks(
    save, rows, separator, quoting, block_bytes, batch_rows
):
    rows = [(str(number), *row) for number, row in enumerate(rows)]
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("n", "x", "y"), *rows])
    path, options = save(text.getvalue()), ReadOptions(separator=separator)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "BLOCK_BYTES", block_bytes)
        whole = read_table(path, options, ["n", "x", "y"])
        batches = list(read_batches(path, options, ["n", "x", "y"], batch_rows))
    assert whole.frame.fill_null("").rows() == rows
    assert pl.concat(batch.frame for batch in batches).equals(whole.frame)
    assert [n for batch in batches for n in batch.line_numbers()] == whole.lines.tolist()
    assert all(batch.frame.height == batch_rows for batch in batches[:-1])
