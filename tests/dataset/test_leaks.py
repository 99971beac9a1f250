"""The leak checks on made-up tables."""

import numpy as np
import pytest

from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.io.table import read_table

N = 1000
rng = np.random.default_rng(0)
OTHERS = {f"x{i}": rng.normal(size=N) for i in range(7)}
AMOUNT = np.round(np.exp(OTHERS["x0"] + rng.normal(size=N)) * (rng.random(N) < 0.7), 1)
Y = AMOUNT > 1
GRADE = np.digitize(AMOUNT, [0.5, 2])


def build(cells, y=Y, others=OTHERS, **options):
    return build_dataset(read_table({**others, "c": cells, "y": y}), DataOptions("y", **options))


def blank_unless(mask, values):
    return [value if keep else None for keep, value in zip(mask, values.tolist(), strict=True)]


def by_class(yes, no):
    return np.where(Y, rng.choice(yes, N), rng.choice(no, N))


SUBTYPE = by_class(["moved", "price", "service"], ["renewed", "upgraded"])
LEAKS = {
    "the label as an amount": (AMOUNT, Y),
    "with a few slips": (np.where(np.arange(N) < 3, 50, AMOUNT), Y),
    "with blanks": (blank_unless(rng.random(N) < 0.8, -AMOUNT), Y),
    "three grades": (AMOUNT + 7, GRADE),
    "a rare class": (OTHERS["x1"] + OTHERS["x2"], OTHERS["x1"] + OTHERS["x2"] > 2.6),
    "outside a band": (OTHERS["x1"] - OTHERS["x2"], abs(OTHERS["x1"] - OTHERS["x2"]) > 1),
    "a status": (SUBTYPE, Y),
    "a subtype": (blank_unless(rng.random(N) < np.where(Y, 0.8, 0.3), SUBTYPE), Y),
    "a numbered subtype": (
        blank_unless(rng.random(N) < np.where(Y, 0.3, 0.6), by_class([1, 3], [2, 4])),
        Y,
    ),
    "a subtype of one class": (blank_unless(Y & (rng.random(N) < 0.5), SUBTYPE), Y),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_column_that_gives_the_label_is_left_out_unless_kept(kind):
    data = build(*LEAKS[kind])
    assert data.frame.columns == list(OTHERS)
    assert list(data.leak_bins) == ["c"]
    kept = build(*LEAKS[kind], keep=["c"])
    assert "c" in kept.frame.columns
    assert kept.suspected_leaks[0] == "c"


ODOUR = np.where(rng.random(N) < 0.3, "none", by_class(["foul", "fishy"], ["anise", "almond"]))
HONEST = {
    "a strong measurement": (Y + rng.normal(0, 0.25, N), Y),
    "an odour": (ODOUR, Y),
    "an odour with random blanks": (blank_unless(rng.random(N) < 0.8, ODOUR), Y),
    "blanks that carry signal": (blank_unless(rng.random(N) < np.where(Y, 0.3, 0.9), ODOUR), Y),
    "noise beside a rare class": (blank_unless(rng.random(N) < 0.5, ODOUR), np.arange(N) % 99 == 0),
    "batches in order": (np.arange(N) // 20 * 1.5, np.arange(N) >= 400),
}


@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_column_is_no_leak(kind):
    assert not build(*HONEST[kind]).leak_bins


def test_a_small_table_keeps_the_column_that_gives_its_label():
    assert "c" in build(AMOUNT + 1, others={"x0": OTHERS["x0"]}).frame.columns
    few = {name: values[:150] for name, values in OTHERS.items()}
    assert "c" in build(AMOUNT[:150] + 1, Y[:150], few).frame.columns


def test_an_easy_problem_keeps_all_its_columns():
    apart = {name: values + 20 * Y for name, values in OTHERS.items()}
    assert build(AMOUNT, others=apart).frame.width == 8
