from dataclasses import replace

import pytest

from classwise.compare.families import linear
from classwise.compare.families.size import ProblemSize

WIDE = ProblemSize(900, 300, (2,) * 50, 1_000, (), 0, 0.0, (), budget=1e9)


@pytest.mark.parametrize("family", [linear.logistic, linear.linear_svm])
def test_a_row_costs_more_where_columns_outnumber_rows(family):
    wide, tall = (next(family(replace(WIDE, rows=n))).seconds / n for n in (900, 900_000))
    assert wide / tall == pytest.approx(3, rel=0.01)


def test_flags_cost_nothing_more_as_curves():
    plain, curves, _ = linear.logistic(replace(WIDE, flags=1_000))
    assert curves.name == "curves" and curves.seconds == pytest.approx(plain.seconds, rel=0.1)
