from datetime import datetime

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from classwise.columns.column import Column
from classwise.columns.dates import ORDERS, choose_century, parse_date
from classwise.columns.markers import UNREADABLE
from classwise.columns.numbers import parse_number

quick = settings(max_examples=100, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("cell", "decimal", "number"),
    [
        ("$54,321", ".", 54321),
        ("-$1,234.50", ".", -1234.5),
        ("$-3", ".", -3),
        ("($80)", ".", -80),
        ("80-", ".", -80),
        ("−7", ".", -7),
        ("1.234", ",", 1234),
        ("1,234", ",", 1.234),
        ("0,125", ".", 0.125),
        ("1\u202f234,5 €", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("12,34,567", ".", 1234567),
        ("R$ 9,90", ",", 9.9),
        ("2:30 PM", ".", 14.5),
        ("26.1%", ".", 0.261),
        ("1,5E-3", ",", 0.0015),
        ("１２", ".", 12),
        *((cell, ".", None) for cell in ("", " ", "N/A", "?", "-", "#DIV/0!", "nan")),
        *((cell, ".", UNREADABLE) for cell in ("14.6 9", "1,2,3", "3+", "inf", "(5", "--5", "1-2")),
    ],
)
def test_numbers(cell, decimal, number):
    assert parse_number(cell, decimal) == number


@pytest.mark.parametrize(
    ("cell", "order", "moment"),
    [
        ("2024-03-04", "dmy", "2024-03-04"),
        ("3/4/2024", "dmy", "2024-04-03"),
        ("3/4/24", "mdy", "2024-03-04"),
        ("25.12.2024", "", "2024-12-25"),
        ("Monday, March 4th, 2024", "dmy", "2024-03-04"),
        ("4-Sept-24", "mdy", "2024-09-04"),
        ("Dec-2015", "mdy", "2015-12-01"),
        ("2024年3月4日", "dmy", "2024-03-04"),
        ("20240304", "ymd", "2024-03-04"),
        ("45355,5", "", "2024-03-04 12:00"),
        (7306, "", "1920-01-01"),
        (20240304.0, "", "2024-03-04"),
        (45355.5, "ymd", "2024-03-04 12:00"),
        ("3/4/2024 12:05 am", "mdy", "2024-03-04 00:05"),
        ("2024-03-04T10:00:00.25+05:30", "ymd", "2024-03-04 04:30:00.25"),
    ],
)
def test_dates(cell, order, moment):
    assert parse_date(cell, order) == datetime.fromisoformat(moment)


@pytest.mark.parametrize(
    ("cell", "order"),
    [("2023-02-29", "ymd"), ("25/12/2024", "mdy"), ("3/4/2024", ""), ("12/11/24", "")],
)
def test_a_date_outside_the_order_is_not_guessed(cell, order):
    assert parse_date(cell, order) is UNREADABLE


@pytest.mark.parametrize(
    "years",
    [(1918, 1940, 1965, 1987), (1939, 1960, 1985), (1998, 2004), (2027, 2031), (1950, 1955)],
)
def test_the_century_keeps_years_together(years):
    first = choose_century([year % 100 for year in years], 2026)
    assert all(first <= year < first + 100 for year in years)


@quick
@given(cents=st.integers(-(10**12), 10**12), marks=st.sampled_from([",.", ".,", " ,", "'."]))
def test_written_amounts_read_back(cents, marks):
    text = f"{cents / 100:,.2f} €".translate(str.maketrans(",.", marks))
    assert parse_number(text, marks[1]) == cents / 100


@quick
@given(
    moment=st.datetimes(datetime(1900, 1, 1)).map(lambda moment: moment.replace(microsecond=0)),
    style=st.sampled_from(
        [("%d/%m/%Y %H:%M:%S", "dmy"), ("%m-%d-%Y %I:%M:%S %p", "mdy"), ("%d%b%Y:%H:%M:%S", "ymd")]
    ),
)
def test_written_dates_read_back(moment, style):
    assert parse_date(moment.strftime(style[0]), style[1]) == moment


def assert_same_alone_and_in_bulk(column, cells):
    alone = [column.parse(pl.Series([cell], dtype=pl.String)) for cell in cells]
    values, unread = column.parse(pl.Series(cells * 250))
    assert values.head(len(cells)).to_list() == [value[0] for value, _ in alone]
    assert [row in unread for row in range(len(cells))] == [len(bad) == 1 for _, bad in alone]


@quick
@given(
    cells=st.lists(
        st.text("0011259.,.,-+e$€% ()n", max_size=9)
        | st.from_regex(
            r"-?[$€]?[0-9]{1,4}([.,][0-9]{3})?([.,][0-9]{0,3})?(%| €)?", fullmatch=True
        ),
        min_size=1,
        max_size=12,
    ),
    decimal=st.sampled_from(".,"),
)
@example(cells=["0,", "1,e2"], decimal=",")
def test_any_cell_is_the_same_number_alone_and_in_bulk(cells, decimal):
    assert_same_alone_and_in_bulk(Column("x", "number", decimal=decimal), cells)


@quick
@given(
    first=st.sampled_from(["2024-03-04", "04/03/2024", "04.03.2024 10:00", "2024-03-04T10:00:00"]),
    cells=st.lists(
        st.from_regex(
            r" ?[0-3]{1,4}[-/.][01]?[0-9][-/.][0-3]{1,4}([ T][0-2]?[04]:[06]0(:[06]0)?)?",
            fullmatch=True,
        )
        | st.builds(
            datetime.strftime,
            st.datetimes(datetime(1900, 1, 1)),
            st.sampled_from(["%y-%m-%d", "%d/%m/%y", "%d.%m.%y %H:%M", "%m/%d/%Y"]),
        )
        | st.text(max_size=12),
        max_size=10,
    ),
    order=st.sampled_from(["", *ORDERS]),
)
def test_any_cell_is_the_same_date_alone_and_in_bulk(first, cells, order):
    assert_same_alone_and_in_bulk(Column("x", "date", date_order=order), [first, *cells])
