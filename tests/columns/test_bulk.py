"""Numbers that are converted in one call give what parsing each column gives."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from classwise.columns.column import Column
from classwise.columns.schema import Schema, TypedRows
from classwise.errors import InputError
from classwise.features.extract import fit_extractor
from classwise.io.raw import RawTable
from classwise.io.table import read_table

PLAIN = [Column(f"x{j}", "number", low=0.0, high=9.0, always_filled=j % 2 == 0) for j in range(60)]
SCHEMA = Schema(
    (
        Column("city", "category", ("Oslo", "Rome")),
        Column("coded", "number", low=0.0, high=9.0, special=(-1.0, 999.0)),
        Column("declared", "number", low=0.0, high=9.0, missing=("7",)),
        *PLAIN,
    )
)
ODD = [
    [None, 1.0],
    [np.nan, 2.5],
    [np.inf, 1.0],
    [1e9, 1.0],
    ["1,5", "x"],
    [True, False],
    [3, None],
]


def rows(seed):
    rng = np.random.default_rng(seed)
    cells = {"city": ["Oslo", "Bern"], "coded": [-1, 999 * (seed % 2)], "declared": [7, 1]}
    dtype = [np.float64, np.float32, np.int16][seed % 3]
    for column in PLAIN:
        usual = rng.uniform(0, 9, 2).astype(dtype)
        cells[column.name] = ODD[rng.integers(len(ODD))] if rng.random() < seed / 20 else usual
    return pl.DataFrame(cells).select(rng.permutation(list(cells)).tolist())


@pytest.mark.parametrize("seed", range(9))
def test_values_warnings_and_table_are_those_of_each_column_alone(seed):
    typed = SCHEMA.apply(RawTable(rows(seed)))
    alone = TypedRows(typed.raw, typed.columns)
    assert typed.bulk.taken.sum() >= 30 and typed.warnings == alone.warnings
    assert_frame_equal(typed.frame, alone.frame, check_exact=True)
    assert_frame_equal(typed.filter(np.array([False, True])).frame, alone.frame[1:])
    extractor, table = fit_extractor(SCHEMA, alone.frame)
    np.testing.assert_array_equal(extractor.extract_rows(typed).numbers, table.numbers)


def test_other_spellings_and_absent_columns_are_handled_as_in_a_narrow_table():
    expected = SCHEMA.apply(RawTable(rows(0))).frame
    assert_frame_equal(SCHEMA.apply(RawTable(rows(0).rename({"x5": "X 5"}))).frame, expected)
    with pytest.raises(InputError, match="no column 'x5'"):
        SCHEMA.apply(RawTable(rows(0).drop("x5")))


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("city", ["Rome", " rome", "Bern", None, "NA", 7, 1.5, True])
def test_one_row_is_read_as_each_column_alone(seed, city):
    row = rows(seed).with_columns(city=pl.lit(city))[seed % 2]
    typed = SCHEMA.apply(RawTable(row))
    alone = TypedRows(typed.raw, typed.columns)
    assert typed.bulk.taken.sum() >= 30 and typed.warnings == alone.warnings
    assert_frame_equal(typed.frame, alone.frame, check_exact=True)
    extractor, table = fit_extractor(SCHEMA, alone.frame)
    np.testing.assert_array_equal(extractor.extract_rows(typed).numbers, table.numbers)
    np.testing.assert_array_equal(extractor.extract_rows(typed).codes, table.codes)
    from_pandas = SCHEMA.apply(read_table(row.to_pandas(), expected=SCHEMA.names))
    assert_frame_equal(from_pandas.frame, alone.frame, check_exact=True)
