from dataclasses import replace

import pytest

from classwise.compare.families import linear
from classwise.compare.families.size import ProblemSize

WIDE = ProblemSize(900, 300, (2,) * 50, 1_000, (), 0, 0.0, (), core_seconds=1e9)


@pytest.mark.parametrize("family", [linear.LOGISTIC.table, linear.LINEAR_SVM.table])
def test_a_row_costs_more_where_columns_outnumber_rows(family):
    wide, tall = (next(family(replace(WIDE, rows=n))).seconds / n for n in (900, 900_000))
    assert wide / tall == pytest.approx(3, rel=0.01)


def test_binary_columns_cost_no_more_when_encoded_piecewise():
    plain, curves, _ = linear.LOGISTIC.table(replace(WIDE, binary_numbers=1_000))
    assert curves.name == "curves" and curves.seconds == pytest.approx(plain.seconds, rel=0.1)
