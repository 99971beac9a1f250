import polars as pl
import pytest

from classwise.errors import InputError
from classwise.io.names import find_columns
from classwise.io.raw import RawTable


def test_a_name_is_matched_loosely_only_if_one_column_fits():
    raw = RawTable(pl.DataFrame({"Loan Size": [1], "LOAN_SIZE": [2], "AGE": [3]}))
    assert find_columns(raw, ["age", "LOAN_SIZE"]) == ["AGE", "LOAN_SIZE"]
    with pytest.raises(InputError, match="no column 'loan_size'"):
        find_columns(raw, ["loan_size"])
