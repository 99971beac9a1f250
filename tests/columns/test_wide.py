from dataclasses import astuple

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise.columns import wide
from classwise.columns.kinds import infer_columns
from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.io.raw import RawTable

WHOLE = st.integers(-50, 20_000).map(str)
PLAIN = WHOLE | st.sampled_from(["0.5", "1.234", "2e3", "-0.25", None])
ODD = ["NA", "NaN", "nan", "inf", "?", "007", "1,5", "1,234", "$3", "x", " 4", "+5", "9" * 18, None]


def assert_same_together_and_alone(raw):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wide, "_MIN_COLUMNS", 1)
        together = infer_columns(raw, raw.frame.columns, {})
    for one, alone in zip(together, infer_columns(raw, raw.frame.columns, {}), strict=True):
        assert astuple(one.column) == astuple(alone.column)
        assert (one.values.to_list(), one.notes) == (alone.values.to_list(), alone.notes)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    columns=st.lists(
        st.lists(WHOLE, min_size=19, max_size=19) | st.lists(PLAIN, min_size=19, max_size=19),
        min_size=3,
        max_size=3,
    ),
    odd=st.lists(st.sampled_from(ODD) | PLAIN, min_size=3, max_size=3),
)
def test_columns_of_text_read_the_same_together_and_alone(columns, odd):
    cells = {name: [*c, x] for name, c, x in zip(["a", "shop_id", "b"], columns, odd, strict=True)}
    assert_same_together_and_alone(RawTable(pl.DataFrame(cells), typed=False))


def test_typed_columns_read_the_same_together_and_alone():
    cells = {
        "gaps": [1.5, float("nan"), None, 2.0],
        "endless": [1.0, float("inf"), 2.0, 3.0],
        "empty": [float("nan")] * 4,
        "small": np.array([0.1, 0.2, 0.3, 0.4], np.float32),
        "zip": [1, 2, 3, 1],
        "date": [45355, 45356, 45357, 45358],
        "agent": ["7", "9", "7", "9"],
    }
    assert_same_together_and_alone(RawTable(pl.concat([pl.DataFrame(cells)] * 5)))


def test_plain_columns_are_taken_and_a_strong_one_is_found_among_many():
    rng, y = np.random.default_rng(0), np.arange(500) % 2
    frame = pl.DataFrame(rng.normal(size=(500, 150))).with_columns(
        column_140=4 * y + rng.normal(size=500), y=y
    )
    text = frame.cast(pl.String)
    assert list(wide.parse_plain_numbers(text, text.columns, ".")) == text.columns
    assert build_dataset(RawTable(text), DataOptions(target="y")).suspected_leaks == ("column_140",)
