"""Which numbers are taken for special codes. All data is made up."""

import numpy as np
import polars as pl
import pytest

from classwise.columns.declared_missing import without_missing
from classwise.columns.special_codes import find_codes, may_have_codes

RANDOM, N = np.random.default_rng(0), 2000
INCOMES = np.round(RANDOM.lognormal(10.8, 0.6, N))
COUNTS = RANDOM.poisson(3, N).astype(float)
MONTHS = np.floor(RANDOM.exponential(20, N))
AGES = RANDOM.integers(18, 100, N).astype(float)
CELSIUS = np.round(RANDOM.normal(8, 9, N), 1)


def mixed(numbers, *codes, rows=30):
    return np.concatenate([numbers, np.repeat(codes, rows), [np.nan]])


CODED = {
    "bureau codes": (MONTHS, [-9, -8, -7]),
    "bureau codes without -9": (MONTHS, [-8]),
    "nines among incomes": (INCOMES, [99_999_999]),
    "two codes among incomes": (INCOMES, [9_999_998, 9_999_999]),
    "nines a few times beyond a short tail": (np.round(RANDOM.normal(15e4, 3e4, N)), [999_999]),
    "a refusal on a short scale": (RANDOM.integers(1, 6, N), [-9]),
    "yes, no or 99": (RANDOM.integers(0, 2, N), [99]),
    "survey codes among days": (RANDOM.integers(1, 31, N), [77, 88, 99]),
    "96 and 98 among counts": (COUNTS, [96, 98]),
    "999 beside real ages of 99": (AGES, [999]),
    "a sensor's code among real negatives": (CELSIUS, [-999.9]),
    "a code at each end": (CELSIUS, [-9999, 9999]),
    "-1 for an unknown age": (AGES, [-1]),
    "-1 beside other codes": (MONTHS, [-9, -7, -1]),
    "an unknown year": (RANDOM.integers(1950, 2025, N), [9999]),
}
QUANTITIES = {
    "many zeros": mixed(INCOMES, 0, rows=1500),
    "top-coded amounts": np.minimum(INCOMES, 99_999),
    "top-coded beyond a long tail": mixed(np.round(RANDOM.lognormal(8.5, 0.7, 200)), 99_999),
    "top-coded hours": mixed(np.round(RANDOM.uniform(1, 90, N)), 99),
    "whole temperatures down to -9": np.maximum(np.round(CELSIUS), -9),
    "changes that reach -1": np.maximum(np.round(RANDOM.normal(6, 4, N)), -1),
    "a total loss": np.maximum(np.round(RANDOM.normal(0, 1, N), 2), -1),
    "minus one, zero and one": RANDOM.integers(-1, 2, N),
    "months of delay": RANDOM.integers(-2, 10, N),
    "time zones": RANDOM.choice([-8, -5, 0, 1, 2], N),
    "a price list": RANDOM.choice([9.99, 19.99, 49.99, 999.99], N),
    "fees": RANDOM.choice([0, 10, 25, 99], N),
    "a refund": mixed(INCOMES, -250),
    "one outlier": mixed(COUNTS, 99, rows=1),
    "nothing but codes": mixed([], -9, 99),
}


@pytest.mark.parametrize("name", CODED)
def test_codes_that_are_plain_from_the_data_are_found(name):
    quantities, codes = CODED[name]
    numbers = mixed(quantities, *codes)
    assert find_codes(numbers) == codes
    assert may_have_codes(np.nanmin(numbers), np.nanmax(numbers))
    assert find_codes(quantities) == []


@pytest.mark.parametrize("name", QUANTITIES)
def test_quantities_stay_quantities(name):
    assert find_codes(QUANTITIES[name]) == []


def test_a_cell_is_declared_missing_alone_as_in_a_batch():
    cells = pl.Series(["n.d.", " N.D. ", "999", "999.0", "9.99e2", "99", "nd", None, "1999"] * 3)
    missing = ("N.d.", "999")
    together = without_missing(cells, missing).to_list()
    assert together == ([None] * 5 + ["99", "nd", None, "1999"]) * 3
    assert together == [without_missing(cells[i : i + 1], missing)[0] for i in range(len(cells))]
