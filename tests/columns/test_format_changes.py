from datetime import datetime, timedelta

import polars as pl
import pytest

from classwise.columns.kinds import infer_columns
from classwise.columns.schema import Schema
from classwise.errors import InputError
from classwise.io.table import read_batches, read_table

DAYS = [datetime(1939, 1, 5) + timedelta(9 * i) for i in range(40)]


def trained(**columns):
    raw = read_table(columns)
    return Schema(tuple(reading.column for reading in infer_columns(raw, list(columns), {})))


def typed(schema, batch_rows=1000, **columns):
    batches = schema.apply_batches(read_batches(columns, batch_rows=batch_rows))
    return pl.concat(batch.frame for batch in batches).to_dict(as_series=False)


def written(pattern, days=DAYS):
    return [day.strftime(pattern) for day in days]


@pytest.mark.parametrize("batch_rows", [3, 1000])
@pytest.mark.parametrize("old", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"])
@pytest.mark.parametrize(
    "new", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%d %b %Y", "%d-%b-%y"]
)
def test_dates_in_any_format_that_the_column_proves(old, new, batch_rows):
    assert typed(trained(day=written(old)), batch_rows, day=written(new)) == {"day": DAYS}


def test_counts_of_days():
    counts = [(day - datetime(1899, 12, 30)).days for day in DAYS]
    for cells in (counts, list(map(float, counts)), list(map(str, counts))):
        assert typed(trained(day=DAYS), day=cells) == {"day": DAYS}


@pytest.mark.parametrize("old", ["%Y-%m-%d", "%d %b %Y"])
@pytest.mark.parametrize("cell", ["12/01/2024", "12/01/24"])
def test_a_date_with_two_readings_is_refused(old, cell):
    with pytest.raises(InputError, match=r"row 2: .* 'day' could be 12 January \d+ or 01 December"):
        typed(trained(day=written(old)), day=["2024-01-01", cell])


def test_the_trained_order_decides_an_ambiguity_and_outlasts_a_typo():
    schema = trained(day=written("%d/%m/%Y"))
    assert typed(schema, day=["12/01/2024"])["day"] == [datetime(2024, 1, 12)]
    days = typed(schema, day=["12/01/2024"] * 40 + ["12/25/2024"])["day"]
    assert days == [datetime(2024, 1, 12)] * 40 + [None]


def test_another_column_decides_an_ambiguity():
    rows = typed(trained(a=DAYS, b=DAYS), a=["12/01/2024"], b=["13/01/2024"])
    assert rows["a"] == [datetime(2024, 1, 12)]
    schema = trained(pay=[0.0, 90_000.0], rate=[0.1, 9.5])
    assert typed(schema, pay=["62.639"], rate=["2,5"]) == {"pay": [62_639], "rate": [2.5]}


def test_a_proof_that_comes_after_rows_were_scored_is_an_error():
    schema = trained(day=written("%m/%d/%Y"))
    with pytest.raises(InputError, match="only after row 3 that it has the day first"):
        typed(schema, 2, day=["11/01/2024", "12/01/2024", "13/01/2024"])


@pytest.mark.parametrize("n", [1, 20])
@pytest.mark.parametrize(
    ("old", "new", "numbers"),
    [
        ([0.5, 9.5], ["3,427", "2,5"], [3.427, 2.5]),
        (["0,5", "9,5"], ["3.427", "2.5"], [3.427, 2.5]),
        ([150, 81_000], ["$5.849", "$200,50"], [5849, 200.5]),
        ([150, 81_000], ["5,849", "200,5"], [5849, 200.5]),
        ([150, 81_000], ["5.849", "99.5"], [5.849, 99.5]),
        ([150, 81_000], [f"{i}.000 €" for i in range(1, 6)], [1000, 2000, 3000, 4000, 5000]),
        ([0, 81_000], ["5.849"], [5.849]),
    ],
)
def test_numbers_with_either_mark(old, new, numbers, n):
    assert typed(trained(x=old), x=new * n) == {"x": numbers * n}


def test_a_lone_number_that_fits_only_with_the_other_mark_is_refused():
    with pytest.raises(InputError, match=r"'5\.849' in column 'pay' could be 5\.849 or 5849"):
        typed(trained(pay=[150, 81_000]), pay=["5.849"])


@pytest.mark.parametrize("slip", ["(1,234", "-1,234-", "1,234e999"])
def test_a_typo_that_looks_like_thousands_is_only_missing(slip):
    cells = [slip, *map(str, range(300, 850, 10))]
    assert typed(trained(score=cells), score=[slip, "310"]) == {"score": [None, 310]}
