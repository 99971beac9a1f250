from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from classwise.columns.column import Column
from classwise.columns.schema import Schema
from classwise.features.extract import fit_extractor
from classwise.features.rare import pool_schema
from classwise.model.background import fit_background
from classwise.model.marginals import summarise

SCHEMA = Schema(
    (
        Column("pay", "number"),
        Column("twice", "number"),
        Column("town", "category", ("a", "b", "c")),
    )
)


def fitted():
    pay = np.random.default_rng(0).normal(50_000, 9_000, 40).round(2)
    town = pl.Series(["a"] * 30 + ["b"] * 9 + ["c"], dtype=SCHEMA.columns[2].dtype)
    frame = pl.DataFrame({"pay": pay, "twice": 2 * pay, "town": town})
    schema, frame = pool_schema(SCHEMA, frame)
    _, table = fit_extractor(schema, frame)
    return fit_background(schema, frame, table, 0), table, schema


def test_it_keeps_nothing_of_a_single_row():
    background, table, _ = fitted()
    kept = np.concatenate([background.values.ravel(), *background.choices])
    assert not np.isin(table.numbers, kept).any()
    assert background.choices[2].tolist() == [0, 1]
    assert abs(np.corrcoef(background.values[:, :2].T)[0, 1]) < 0.4


def test_even_its_first_rows_are_typical():
    background, table, _ = fitted()
    for count in (8, 64):
        assert background.values[:count, 0].mean() == pytest.approx(
            table.numbers[:, 0].mean(), 0.03
        )
        assert (background.values[:count, 2] == 0).mean() == 0.75


def test_a_code_out_of_range_is_refused():
    background, table, schema = fitted()
    background.check_against(schema, table.layout)
    with pytest.raises(ValueError, match="codes"):
        replace(background, values=background.values + 5).check_against(schema, table.layout)


@pytest.mark.parametrize("n_rows", [1, 9, 450])
def test_columns_are_summarised_the_same_together_and_alone(n_rows):
    rng = np.random.default_rng(0)
    cells = np.array(
        [rng.normal(0, 10.0**j, n_rows).round(k) for j in range(3) for k in (-1, 0, 9)]
    )
    cells[rng.random(cells.shape) < np.linspace(0, 1, len(cells))[:, None]] = np.nan
    together = summarise(cells := np.sort(cells), "number", 64)
    for index, row in enumerate(cells):
        for ours, alone in zip(together, summarise(row[None], "number", 64), strict=True):
            np.testing.assert_array_equal(ours[index], alone[0])
