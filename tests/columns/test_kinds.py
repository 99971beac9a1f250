from datetime import datetime

import numpy as np
import polars as pl
import pytest

from classwise.columns.kinds import infer_columns
from classwise.errors import InputError
from classwise.io.raw import RawTable

rng = np.random.default_rng(0)


def read(cells, name="x", kind=None, **others):
    raw = RawTable(pl.DataFrame({name: list(cells), **others}), "a.csv", typed=False)
    return infer_columns(raw, [name], {name: kind} if kind else {})[0]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$54,321", "$900", "NA"], [54321, 900, None]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["70 kg", "81.5kg", "90"], [70, 81.5, 90]),
        (["1.250"] * 300 + ["2.500,75"], [1250] * 300 + [2500.75]),
    ],
)
def test_the_whole_column_decides_how_numbers_are_written(cells, numbers):
    reading = read(cells)
    assert reading.values.to_list() == numbers
    assert not reading.notes


def test_an_ambiguous_mark_is_said_and_the_option_decides_it():
    reading = read(["1,234", "5,678"])
    assert reading.values.to_list() == [1234, 5678]
    assert "--kind x=number:comma" in reading.notes[0]
    assert read(["1,234", "5,678"], kind="number:comma").values.to_list() == [1.234, 5.678]


def test_other_columns_decide_an_ambiguous_mark():
    assert read(["1.234", "5.678"], rate=["2,5", "3,75"]).values.to_list() == [1234, 5678]


def test_one_late_day_decides_the_date_order():
    reading = read(["01/02/2024"] * 500 + ["25/02/2024"])
    assert reading.values[0] == datetime(2024, 2, 1)
    assert not reading.notes


def test_an_ambiguous_date_order_is_said_and_the_option_decides_it():
    cells = ["01/02/2024", "03/04/2024"]
    assert "--kind x=date:dmy" in read(cells).notes[0]
    assert read(cells, kind="date:dmy").values[1] == datetime(2024, 4, 3)


def test_two_digit_years_stay_together():
    years = read(["16MAR39", "21JAN56", "18NOV71", "02JAN85"]).values.dt.year()
    assert years.to_list() == [1939, 1956, 1971, 1985]


def test_another_column_decides_an_ambiguous_date_order():
    reading = read(["01/02/2024", "03/04/2024"], left=["25/02/2024", "26/04/2024"])
    assert (reading.values[0], reading.notes) == (datetime(2024, 2, 1), ())


def test_a_year_that_may_stand_first_is_said():
    assert "--kind x=date:ymd" in read(["24-01-25", "24-02-03", "24-03-17"]).notes[0]
    assert not read(["25-01-24", "03-02-24", "17-03-24"]).notes


@pytest.mark.parametrize("cells", [[45355, 45356], ["20240304", "20240305"]])
def test_numbers_are_dates_only_under_a_date_s_name(cells):
    assert read(cells, "Order Date").values[0] == datetime(2024, 3, 4)
    assert read(cells, "income").column.kind == "number"


@pytest.mark.parametrize("n", [4, 8, 100])
@pytest.mark.parametrize("odd", ["True", "refused"])
@pytest.mark.parametrize("place", [0, 1])
def test_one_word_leaves_numbers_and_dates_as_they_are(n, odd, place):
    for cells, kind in (
        ([f"{i / 4}" for i in range(n)], "number"),
        ([f"{i % 4}" for i in range(n)], "number"),
        ([f"2024-01-{i % 28 + 1:02}" for i in range(n)], "date"),
    ):
        cells.insert(place, odd)
        reading = read(cells)
        assert reading.column.kind == kind
        assert reading.values.is_null().arg_true().to_list() == [place]


def test_a_boolean_among_zeros_and_ones_is_one_of_them():
    assert read(["0", "1"] * 50 + ["TRUE"]).values[100] == "1"


@pytest.mark.parametrize("usual", ["yes", "true", "Y", "t"])
def test_the_most_frequent_word_for_yes_names_it(usual):
    cells = ["yes", "true", "Y", "t", "no", "no", usual]
    assert read(cells).column.categories == ("no", usual)


def test_a_typo_is_missing_and_reported_with_its_row():
    reading = read([*map(str, range(50)), "14.6 9"])
    assert reading.values[50] is None
    assert "'14.6 9' at row 51" in reading.notes[0]


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["debt", "DEBT ", "debt", "car", "?"], ("car", "debt")),
        (["0", "1", "2", "3+"] * 9, ("0", "1", "2", "3+")),
        (["01234", "98765", "01234"], ("01234", "98765")),
        (["Yes", "Y", "Yes", "no", "FALSE", "no"], ("no", "Yes")),
        (["None", "unknown", "mild"], ("mild", "None", "unknown")),
        ([True, False, None], ("false", "true")),
    ],
)
def test_categories(cells, categories):
    reading = read(cells)
    assert reading.column.categories == categories
    assert reading.values.null_count() == sum(cell in ("?", None) for cell in cells)


def test_shared_codes_are_categories_and_repeated_amounts_are_not():
    popularity = rng.zipf(1.5, 5000) % 300
    codes = rng.choice(np.arange(100_000, 130_000), 300, replace=False)[popularity]
    assert read(codes.tolist(), "manager").column.kind == "category"
    assert read((popularity + 1).tolist(), "shop_id").column.kind == "category"
    assert read((codes // 500 * 500).tolist(), "credit").column.kind == "number"
    assert read(rng.normal(50_000, 80, 5000).round().tolist()).column.kind == "number"


def test_digits_kept_as_text_beside_typed_numbers_are_categories():
    raw = RawTable(pl.DataFrame({"agent": ["9", "147"] * 5, "nights": range(10)}))
    assert infer_columns(raw, ["agent"], {})[0].column.kind == "category"


@pytest.mark.parametrize(
    "cells",
    [
        [f"Family{n}, Mrs. Given{n}" for n in range(100)],
        [f"the parcel came {n} days too late" for n in range(10)] * 20,
        [f"这个产品非常好用我很喜欢{n}" for n in range(10)] * 3,
    ],
)
def test_text(cells):
    assert read(cells).column.kind == "text"


def test_paths_of_images_that_exist(tmp_path):
    (tmp_path / "a.png").touch()
    raw = RawTable(pl.DataFrame({"photo": ["a.png", None, "gone.png"]}), folder=tmp_path)
    reading = infer_columns(raw, ["photo"], {})[0]
    assert reading.column.kind == "image"
    assert reading.values.to_list() == [str(tmp_path / "a.png"), None, str(tmp_path / "gone.png")]


def test_a_forced_kind_must_exist_and_fit():
    assert read(["1", "2"], kind="category").column.categories == ("1", "2")
    assert read([20240304], kind="date").values[0] == datetime(2024, 3, 4)
    with pytest.raises(InputError, match="Did you mean 'category'"):
        read(["1"], kind="categorical")
    with pytest.raises(InputError, match=r"a\.csv, row 1: 'red' in column 'x' is not a number"):
        read(["red", "blue"], kind="number")


@pytest.mark.parametrize("place", [0, 150, 300])
def test_one_typo_does_not_turn_thousands_into_decimals(place):
    numbers = list(range(700, 9700, 30))
    cells = [f"{number:,}" for number in numbers]
    cells.insert(place, "2,5")
    numbers.insert(place, 2.5)
    assert read(cells, share=["0.25"] * 301).values.to_list() == numbers


def test_three_decimals_are_proved_by_one_such_cell_or_a_usual_share_of_shorter_ones():
    numbers = [n / 1000 for n in range(1001, 9000, 37)]
    for pattern, some in (("g", numbers), (".3f", [*numbers, 0.125])):
        cells = [format(number, pattern).replace(".", ",") for number in some]
        assert read(cells).values.to_list() == some


def test_a_full_stop_does_not_make_another_category():
    reading = read(["salaried", "salaried", "Salaried.", "ret.", "n.a."])
    assert reading.values.to_list() == ["salaried"] * 3 + ["ret.", None]
    for times in (1, 20):
        values, unread = reading.column.parse(pl.Series(["SALARIED. ", "ret"] * times))
        assert values.to_list() == ["salaried", "ret."] * times and not len(unread)


@pytest.mark.parametrize(
    ("usual", "last", "expected", "value"),
    [
        (["a", "b"], "c", {"categories": ("a", "b", "c")}, "c"),
        (["a", "b"], "B ", {"categories": ("a", "b")}, "b"),
        (["a", "b"], None, {"categories": ("a", "b"), "always_filled": False}, None),
        (["10001", "10002"], "01234", {"kind": "category"}, "01234"),
        (["1,234", "2,345"], "1,234,567", {"decimal": "."}, 1234567),
        (["2024-03-04"], "25/02/2021", {"date_order": "dmy"}, datetime(2021, 2, 25)),
        (["2024-03-04 10:00"], "2024-03-04 11:00Z", {"zone": "UTC"}, datetime(2024, 3, 4, 11)),
    ],
)
def test_the_last_cell_of_a_long_column_counts(usual, last, expected, value):
    cells = pl.Series("x", usual * (100_002 // len(usual))).append(
        pl.Series([last], dtype=pl.String)
    )
    (parsed,) = infer_columns(RawTable(cells.to_frame(), typed=False), ["x"], {})
    assert {name: getattr(parsed.column, name) for name in expected} == expected
    assert parsed.values[-1] == value
