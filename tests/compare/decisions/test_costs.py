from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise.compare.decisions.costs import read_costs
from classwise.dataset.target import Output
from classwise.errors import InputError

quick = settings(max_examples=60, derandomize=True, deadline=None)
RISK = Output("risk", ("bad", "good"))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("costs") / "costs.csv"

    def read(rows):
        path.write_bytes(f"actual;predicted;cost\n{rows}".encode())
        return read_costs(path, RISK)

    return read


@quick
@given(
    cents=st.tuples(st.integers(1, 10**9), st.integers(1, 10**9)),
    style=st.sampled_from(["{:.2f}", "${:,.2f}", "{:,.2f} €"]),
    marks=st.sampled_from([",.", ".,", " ,"]),
)
def test_costs_as_a_spreadsheet_writes_them(read, cents, style, marks):
    miss, alarm = (style.format(n / 100).translate(str.maketrans(",.", marks)) for n in cents)
    costs = read(f"bad;good;{miss}\ngood;bad;{alarm}\n")
    assert costs.tolist() == [[0, cents[0] / 100], [cents[1] / 100, 0]]


def test_another_cost_settles_a_doubtful_mark(read):
    assert read("bad;good;1.200\ngood;bad;2,5")[0, 1] == 1200
    with pytest.raises(InputError, match="line 2 has the cost '1,200'"):
        read("bad;good;1,200\ngood;bad;2")


@quick
@given(
    cost=st.text("019.,-e($ naif", max_size=6),
    rest=st.lists(
        st.sampled_from(["bad", "good", "5", "-1", "nan", "1e999", *';;;\n\n",']), max_size=9
    ),
)
def test_any_file_gives_finite_costs_or_is_refused(read, cost, rest):
    with suppress(InputError):
        costs = read(f"good;bad;1\nbad;good;{cost}\n{''.join(rest)}")
        assert np.isfinite(costs).all() and costs[1, 0] == 1
