import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise.columns.column import Column
from classwise.numerals import distinct_digits, format_number, format_probability, percent

quick = settings(max_examples=200, derandomize=True, deadline=None)
numbers = st.floats(-1e18, 1e18)


@quick
@given(numbers)
def test_a_number_is_short_and_right_to_four_digits(value):
    text = format_number(value)
    assert float(text.replace(",", "")) == pytest.approx(value, rel=5.1e-4, abs=0)
    assert "." not in text or len(text.partition("e")[0].replace(".", "").lstrip("-0")) <= 4


@quick
@given(st.sets(numbers, max_size=6))
def test_distinct_numbers_are_written_differently(values):
    digits = distinct_digits(values)
    assert len({format_number(value, digits) for value in values}) == len(values)


@quick
@given(st.floats(1e-6, 1 - 1e-6))
def test_a_probability_never_reads_as_impossible_or_certain(value):
    assert 0 < float(format_probability(value)) < 1
    assert 0 < float(percent(value)[:-1]) < 100


@pytest.mark.parametrize("unit", [{"symbols": "%"}, {"symbols": "€"}, {"unit": "kg"}, {}])
@quick
@given(st.floats(-1e9, 1e9))
def test_a_column_reads_back_what_it_shows(unit, value):
    column = Column("x", "number", **unit)
    assert column.parse_cell(column.show(value)) == pytest.approx(value, rel=5.1e-4, abs=1e-300)
