"""Stray separators, row names and second headers. All of the data is made up."""

import numpy as np
import pytest

from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.errors import InputError
from classwise.io import decoding
from classwise.io.table import read_table


@pytest.fixture
def save(tmp_path):
    def save(rows, separator=","):
        (path := tmp_path / "a.csv").write_text("".join(separator.join(r) + "\n" for r in rows))
        return path

    return save


def tickets(order, comment="late, and broken", every=12):
    """Return a header and rows, of which every positive one has a separator in its comment."""
    rng, rows = np.random.default_rng(0), []
    for n in range(240):
        is_odd = n % every == 5
        cells = {
            "id": f"T{n}",
            "amount": f"{rng.normal(50, 9):.1f}",
            "city": rng.choice(["Oslo", "Rome"]),
            "label": "yes" if is_odd or n % 60 == 0 else "no",
            "title": f"ticket number {n}",
            "comment": comment if is_odd else f"parcel {n} came",
        }
        rows.append(tuple(cells[name] for name in order.split()))
    return [tuple(order.split()), *rows]


@pytest.mark.parametrize(
    ("order", "comment", "separator", "every"),
    [
        ("id amount label comment", "late, and broken", ",", 12),
        ("id amount label comment", "late,broken,lost", ",", 12),
        ("id comment amount city label", "late,broken", ",", 12),
        ("comment label city", "late;broken", ";", 6),
        ("label title comment", "late, and broken", ",", 12),
        ("label comment title", "late, and broken", ",", 12),
    ],
)
@pytest.mark.parametrize("block_bytes", [1_000, 100_000])
def test_a_long_row_with_one_reading_is_kept(
    save, monkeypatch, order, comment, separator, every, block_bytes
):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block_bytes)
    rows = tickets(order, comment, every)
    table = read_table(save(rows, separator))
    assert table.frame.rows() == rows[1:]
    assert not table.ragged
    assert "extra separator at line 7" in table.notes[0]


def test_most_rows_being_long_does_not_make_row_names(save):
    header, *rows = tickets("id amount label comment")
    rows = [(*row[:3], "late, and broken") if n % 3 else row for n, row in enumerate(rows)]
    assert read_table(save([header, *rows])).frame.rows() == rows


@pytest.mark.parametrize(("typed", "read"), [("1,200", "1,200"), (",48.5", "48.5")])
def test_unquoted_thousands_and_doubled_separators(save, typed, read):
    rows = tickets("city amount label")
    rows[9] = ("Oslo", typed, "no")
    assert read_table(save(rows)).frame.row(8) == ("Oslo", read, "no")


@pytest.mark.parametrize(
    "order", ["label title comment", "title comment label", "title comment amount label"]
)
def test_long_rows_with_two_readings_are_refused_if_a_class_would_shrink(save, order):
    table = read_table(save(tickets(order, "late,broken")))
    with pytest.raises(InputError, match=r"line 7: .*20 of the 24 rows whose 'label' is 'yes'"):
        build_dataset(table, DataOptions(target="label"))


def test_a_class_that_only_long_rows_have_is_not_lost(save):
    rows = [("lost", *r[1:]) if "," in r[2] else r for r in tickets("label title comment", "a,b")]
    with pytest.raises(InputError, match="20 rows whose 'label' no other row has"):
        build_dataset(read_table(save(rows)), DataOptions(target="label"))


@pytest.mark.parametrize("order", ["amount city label", "amount comment label"])
def test_a_few_long_rows_that_fit_nowhere_are_left_out(save, order):
    rows = tickets(order, "fine")
    for n in (20, 50, 80, 110):
        rows[n] += ("checked",)
    data = build_dataset(read_table(save(rows)), DataOptions(target="label"))
    assert data.summary()["classes"] == {"no": 212, "yes": 24}


@pytest.mark.parametrize("n_rows", [1, 2, 30])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ('5.1 "New York"', ("5.1", "New York")),
        ('"a, b" "say \\"hi\\""', ("a, b", 'say "hi"')),
        ("5,1 NA", ("5,1", "NA")),
    ],
)
def test_write_table_of_r(save, n_rows, cells, expected):
    rows = [('"x"', '"y z"'), *((f'"{n + 1}"', cells) for n in range(n_rows))]
    frame = read_table(save(rows, " ")).frame
    assert frame.columns == ["column_1", "x", "y z"]
    assert frame.drop("column_1").rows() == [expected] * n_rows


def test_write_table_of_r_without_quotes(save):
    rows = [("x", "y"), *((f"r{n}", f"{n}.5", "u") for n in range(9))]
    assert read_table(save(rows, " ")).frame.row(0, named=True)["x"] == "0.5"


@pytest.mark.parametrize("expected", [(), ["label"]])
@pytest.mark.parametrize(
    ("order", "second"),
    [
        ("id city label", [("", "Response", "Response")]),
        ("comment city label", [("Open-Ended Response", "Response", "Response")]),
        ("id city label", [("", "Response", "Response"), ("{a}", "{b}", "{b}")]),
        ("id amount label", [("", "-", "")]),
    ],
)
def test_a_second_header_is_no_row(save, order, second, expected):
    header, *rows = tickets(order, "fine")
    frame = read_table(save([header, *second, *rows]), expected=expected).frame
    assert (tuple(frame.columns), frame.rows()) == (header, rows)


@pytest.mark.parametrize("first", [("T", "Bern", "maybe"), ("T", "Bern", "no"), ("T", "?", "?")])
def test_a_first_row_with_rare_values_is_data(save, first):
    header, *rows = tickets("id city label")
    assert read_table(save([header, first, *rows])).frame.row(0) == first
