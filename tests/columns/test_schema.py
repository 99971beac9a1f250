import pickle
from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

from classwise.columns.column import Column
from classwise.columns.schema import Schema
from classwise.errors import InputError
from classwise.io.table import read_table

SCHEMA = Schema(
    (
        Column("credit score", "number", low=300.0, high=850.0),
        Column("colour", "category", ("blue", "red")),
        Column("born", "date", date_order="dmy", first_year=1920),
        Column("note", "text"),
    )
)
ROW = {"credit score": 700, "colour": "red", "born": "03/04/39", "note": "hi"}
TYPED = (700.0, "red", datetime(1939, 4, 3), "hi")


def apply(rows):
    return SCHEMA.apply(read_table(rows))


@pytest.mark.parametrize("n", [1, 40])
@pytest.mark.parametrize(
    "row",
    [
        ROW,
        {"extra": 1, **dict(reversed(ROW.items()))},
        {"Credit_Score": " 700.0", "COLOUR": "Red ", "born": date(1939, 4, 3), "note": "hi"},
        ROW | {"born": datetime(1939, 4, 3, tzinfo=UTC)},
    ],
)
def test_columns_match_by_name_and_parse_as_in_training(row, n):
    typed = apply([row] * n)
    assert typed.frame.rows() == [TYPED] * n
    assert typed.frame.dtypes == [pl.Float64, pl.Enum(["blue", "red"]), pl.Datetime, pl.String]
    assert typed.warnings == [""] * n


@pytest.mark.parametrize("n", [0, 40])
@pytest.mark.parametrize(
    ("change", "value", "warning"),
    [
        (
            {"credit score": 99999},
            99999,
            "99999 is far outside the training range, about 300 to 850",
        ),
        ({"credit score": "good"}, None, "'good' is not a number"),
        ({"credit score": float("inf")}, None, "'inf' is not a number"),
        ({"colour": "green"}, None, "'green' is a new category"),
    ],
)
def test_an_ambiguous_cell_warns_on_its_own_row(change, value, warning, n):
    typed = apply([ROW] * n + [ROW | change])
    (name,) = change
    assert typed.frame[name][n] == value
    assert typed.warnings == [""] * n + [f"{name}: {warning}"]


def test_a_date_in_another_order_is_missing_among_many_and_read_alone():
    other = ROW | {"born": "12/25/1990"}
    typed = apply([ROW] * 40 + [other])
    assert typed.frame["born"][40] is None
    warning = "born: '12/25/1990' is not in the trained format; use year-month-day"
    assert typed.warnings == [""] * 40 + [warning]
    alone = apply([other])
    assert alone.frame["born"][0] == datetime(1990, 12, 25)
    assert alone.raw.notes == ("Column 'born' is read with the month first, as its table shows.",)


def test_filtered_rows_keep_the_format_that_their_table_proved():
    typed = apply([ROW | {"born": "01/02/1990"}, ROW | {"born": "12/25/1990"}])
    first = typed.filter(np.array([True, False]))
    assert pickle.loads(pickle.dumps(first)).frame["born"].to_list() == [datetime(1990, 1, 2)]


@pytest.mark.parametrize("n", [0, 1, 40])
def test_blanks_are_missing_without_a_warning(n):
    typed = SCHEMA.apply(read_table([dict.fromkeys(ROW)] * n, expected=SCHEMA.names))
    assert typed.frame.rows() == [(None,) * 4] * n
    assert not any(typed.warnings)


def test_an_absent_column_is_named():
    with pytest.raises(InputError, match=r"no column 'colour'.*Did you mean 'color'"):
        apply({"color": "red"} | {name: ROW[name] for name in ROW if name != "colour"})


def test_an_absent_column_with_no_near_name_is_to_be_added():
    with pytest.raises(InputError, match=r"no column 'colour', which the model needs\. Add it"):
        apply({"id": 7} | {name: ROW[name] for name in ROW if name != "colour"})


@pytest.mark.parametrize(
    ("column", "cell", "shown"),
    [
        (Column("x", "number", low=12_204.0, high=199_191.0), 9e9, "10,000 to 200,000"),
        (Column("x", "number", low=-0.312, high=0.7), 50, "-0.4 to 0.7"),
        (Column("x", "number", low=5123.0, high=5123.0), 0, "5,100 to 5,200"),
        (Column("x", "date", low=-86_400.0, high=4e6), "2024-01-01", "1969-12-01 to 1970-03-01"),
    ],
)
def test_a_warning_does_not_give_away_the_ends_of_the_range(column, cell, shown):
    (warning,) = Schema((column,)).apply(read_table({"x": cell})).warnings
    assert warning.endswith(f"about {shown}")


def test_a_malformed_row_is_scored_with_a_warning(tmp_path):
    (tmp_path / "a.csv").write_text("credit score,colour,born,note\n700,red,1/1/90,a\n700,red\n")
    assert apply(tmp_path / "a.csv").warnings == ["", "the row has 2 cells, not 4"]


def test_codes_and_flags_survive_a_spreadsheet():
    codes, flags = (
        Column("zip", "category", ("01234", "98765")),
        Column("ok", "category", ("N", "Y")),
    )
    assert codes.parse(pl.Series([1234.0, 98765.0] * 20))[0].to_list() == ["01234", "98765"] * 20
    assert flags.parse(pl.Series([True, False]))[0].to_list() == ["Y", "N"]


def test_images_come_as_paths_or_bytes():
    typed = Schema((Column("photo", "image"),)).apply(read_table({"photo": b"\x89PNG"}))
    assert typed.frame["photo"].to_list() == [b"\x89PNG"]


@pytest.mark.parametrize(
    "change", [{"kind": "x"}, {"categories": ("a", "a")}, {"low": "0"}, {"date_order": "y"}]
)
def test_an_altered_column_fails_its_check(change):
    SCHEMA.columns[0].check()
    with pytest.raises(ValueError, match="expected"):
        replace(SCHEMA.columns[0], **change).check()


@pytest.mark.parametrize("n", [1, 20])
@pytest.mark.parametrize(
    ("categories", "cell", "category"),
    [
        (("1", "2"), "1.0", "1"),
        (("1", "2"), "1,00", "1"),
        (("1234", "77"), "1,234", "1234"),
        (("1234", "77"), "01234", "1234"),
        (("1.5", "2.5", "none"), "1,50", "1.5"),
        (("false", "true"), "TRUE", "true"),
        (("01", "001"), "1", None),
        (("1.234", "1234"), "1,234", None),
        (("12345678901234567",), "12345678901234568", None),
    ],
)
def test_a_category_is_known_by_its_number_if_no_other_has_it(categories, cell, category, n):
    values, _ = Column("x", "category", categories).parse(pl.Series([cell] * n))
    assert values.to_list() == [category] * n


@pytest.mark.parametrize("n", [1, 20])
@pytest.mark.parametrize("cells", [[True, False], ["TRUE", "no"]])
def test_booleans_are_numbers_only_in_a_column_of_zeros_and_ones(cells, n):
    flag, age = Column("x", "number", low=0.0, high=1.0), Column("x", "number", low=0.0, high=90.0)
    assert flag.parse(pl.Series(cells * n))[0].to_list() == [1, 0] * n
    assert age.parse(pl.Series(cells * n))[0].to_list() == [None, None] * n


def test_a_column_that_is_mostly_unreadable_is_refused():
    rows = [ROW | {"credit score": f"about {600 + i}"} for i in range(10)]
    with pytest.raises(
        InputError, match="row 1: 'about 600' in column 'credit score' is not a num"
    ):
        _ = apply(rows).frame
    assert all(apply([ROW | {"credit score": "refused"}] * 10).warnings)


@pytest.mark.parametrize("n", [1, 200])
def test_a_number_beside_text_keeps_its_value_under_a_decimal_comma(n):
    schema = Schema((Column("x", "number", decimal=","),))
    typed = schema.apply(read_table([{"x": 1.234}, {"x": "2,5"}, {"x": "1.234"}] * n))
    assert typed.frame["x"].to_list() == [1.234, 2.5, 1234] * n
