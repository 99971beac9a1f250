import json

import numpy as np
import polars as pl
import pytest

from classwise.compare.findings.fairness import group_rates
from classwise.metrics.outcome import Outcome


def outcome_of(y, predicted, n_classes=2, **fields):
    y, predicted = (np.array(part, np.int32)[:, None] for part in (y, predicted))
    return Outcome(y, None, predicted, (n_classes,), **fields)


def test_each_groups_rates_are_those_of_its_rows():
    protected = pl.DataFrame({"sex": ["f", "f", "f", "f", "m", "m", None]})
    outcome = outcome_of([1, 1, 0, 0, 1, 1, 0], [1, 0, 0, 0, 1, 1, 1], positive=1)
    women, men, unknown = group_rates(protected, outcome, ["no", "yes"])
    assert {name: rate.value for name, rate in women.rates.items()} == {
        "selection_rate": 0.25,
        "error_rate": 0.25,
        "false_positive_rate": 0.0,
        "false_negative_rate": 0.5,
    }
    assert men.rates["selection_rate"].low < 0.5
    assert json.loads(json.dumps(men.to_dict()))["false_positive_rate"]["value"] is None
    assert (unknown.group, unknown.rows) == ("(missing)", 1)


@pytest.mark.parametrize(
    "values, first, n_groups",
    [
        (np.arange(100.0), "up to 24", 4),
        (np.arange(100) % 2, "0", 2),
        (np.arange(100) % 2 == 0, "false", 2),
        ([f"town {n % 50:02}" for n in range(100)], "town 00", 21),
    ],
)
def test_every_row_falls_in_one_of_a_few_groups(values, first, n_groups):
    outcome = outcome_of(np.arange(100) % 3, np.zeros(100), n_classes=3)
    found = group_rates(pl.DataFrame({"count": values}), outcome, "abc")
    assert (found[0].group, len(found)) == (first, n_groups)
    assert sum(group.rows for group in found) == 100
    assert found[0].rates["selection_rate_a"].value == 1
