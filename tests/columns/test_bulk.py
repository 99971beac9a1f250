"""Numbers that are converted in one call give what parsing each column gives."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from classwise.columns.column import Column
from classwise.columns.schema import Schema, TypedRows
from classwise.errors import InputError
from classwise.features.extract import fit_extractor
from classwise.io.cells import cells_in_memory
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


ROW_FORMS = {
    "dict": lambda row: row.row(0, named=True),
    "dict of NumPy scalars": lambda row: {one.name: one.to_numpy()[0] for one in row},
    "dict of lists": lambda row: row.to_dict(as_series=False),
    "list of dicts": lambda row: row.to_dicts(),
    "list of lists": lambda row: row.select(SCHEMA.names).rows(),
    "array": lambda row: np.array(row.select(SCHEMA.names).rows(), object),
    "pandas": lambda row: row.to_pandas(),
    "pandas series": lambda row: row.to_pandas().iloc[0],
}


def assert_cells_read_as_a_table(schema, source):
    typed = schema.apply_cells(cells_in_memory(source, schema.names, 100))
    alone = TypedRows(read_table(source, expected=schema.names), schema.columns)
    assert typed.warnings == alone.warnings
    assert_frame_equal(typed.frame, alone.frame, check_exact=True)
    return typed


@pytest.mark.parametrize("seed", [0, 4, 8])
@pytest.mark.parametrize("form", ROW_FORMS)
def test_one_row_in_any_form_makes_columns_only_of_its_odd_cells(seed, form):
    typed = assert_cells_read_as_a_table(SCHEMA, ROW_FORMS[form](rows(seed)[seed % 8 // 4]))
    assert typed.raw.frame.width == np.count_nonzero(~typed.bulk.taken) < 30


@pytest.mark.parametrize("n_rows", [1, 25])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_a_wide_matrix_makes_columns_only_of_those_with_odd_cells(n_rows, dtype):
    schema = Schema(tuple(PLAIN))
    matrix = np.random.default_rng(0).uniform(0, 9, (n_rows, 60)).astype(dtype)
    assert assert_cells_read_as_a_table(schema, matrix).raw.frame.shape == (n_rows, 0)
    matrix[0, 7] = 999
    for source in matrix, pd.DataFrame(matrix, columns=schema.names).iloc[:, ::-1]:
        assert assert_cells_read_as_a_table(schema, source).raw.frame.columns == ["x7"]


@pytest.mark.parametrize(
    "cell",
    [10**400, pd.NA, pd.NaT, pd.Timestamp("2024-03-04").as_unit("ns"), pd.Timedelta(5), "\ud800"],
    ids=lambda cell: type(cell).__name__,
)
def test_an_unusual_cell_is_read_as_in_a_table(cell):
    schema = Schema((Column("x", "number", low=0.0, high=1e20, symbols=None),))
    assert_cells_read_as_a_table(schema, {"x": cell, "other": 1})
    if not isinstance(cell, str | int):
        assert_cells_read_as_a_table(schema, pd.DataFrame({"x": [cell]}))
