import numpy as np
import polars as pl
import pytest

from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.io.table import read_table


def build(labels, typed=False, target="y", **options):
    columns = labels if isinstance(labels, dict) else {"y": labels}
    frame = pl.DataFrame(columns).with_columns(x=pl.int_range(pl.len()).sqrt())
    return build_dataset(RawTable(frame, "a.csv", typed=typed), DataOptions(target, **options))


@pytest.mark.parametrize(
    ("labels", "classes", "n_rows"),
    [
        (["NA", "None", "EU"], ("EU", "NA", "None"), 3),
        (["01", "1"], ("01", "1"), 2),
        (["0", "1", "NA"], (0, 1), 2),
        (["10", "-1", "2"], (-1, 2, 10), 3),
        (["yes", "no", "?"], ("no", "yes"), 2),
        (["cat", "dog", "N/A", None, " "], ("cat", "dog"), 2),
        (["none", "mild", "severe"], ("mild", "none", "severe"), 3),
        (["a"] * 30 + ["A"] * 20, ("A", "a"), 50),
        ([0.5, 1.5, float("nan")], (0.5, 1.5), 2),
    ],
)
def test_classes_and_unlabelled_rows(labels, classes, n_rows):
    data = build(labels)
    assert data.target.outputs[0].classes == classes
    assert data.source_rows.tolist() == list(range(n_rows))
    assert (data.summary()["rows"], data.summary()["labelled_rows"]) == (len(labels), n_rows)
    assert any("unlabelled" in note for note in data.notes) == (n_rows < len(labels))


def test_rare_spellings_join_their_class_with_a_note():
    data = build(["yes"] * 200 + ["yes "] * 3 + ["Yes"] * 2 + ["maybe"] * 50 + ["Maybe"])
    assert data.summary()["classes"] == {"yes": 205, "maybe": 51}
    assert "'yes ' as 'yes', 'Yes' as 'yes', 'Maybe' as 'maybe'" in data.notes[0]


@pytest.mark.parametrize(
    "labels",
    [np.int8([-1, 1]), np.float32([0.1, 1]), np.array([True, False]), np.array(["1", "0"], object)],
)
def test_labels_come_back_in_their_type(labels):
    data = build(pl.Series(labels.tolist() if labels.dtype == object else labels), typed=True)
    restored = data.target.outputs[0].labels()[data.y[:, 0]]
    assert restored.dtype == labels.dtype
    assert restored.tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("labels", "option", "positive"),
    [([*"YYN"], None, "Y"), ([*"aab"], None, "b"), ([*"abb"], None, "a"), ([*"011"], "0", 0)],
)
def test_the_positive_class(labels, option, positive):
    target = build(labels, positive=option).target
    assert target.class_names[target.positive] == positive


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([f"${n * 1.01:,.2f}" for n in range(5000)], {}, "looks like regression"),
        ([f"name {n}" for n in range(100)], {}, "too many to be classes"),
        ([f"c{n}" for n in range(2001)] * 3, {}, "the limit is 2,000"),
        (["a", "a", None], {}, "only the class 'a'"),
        ([*"ab"], {"target": "why"}, "no column 'why'"),
        (["good", "bad"], {"positive": "god"}, "Did you mean 'good'"),
        ([*"abc"], {"positive": "a"}, "two classes"),
    ],
)
def test_mistakes(labels, options, message):
    with pytest.raises(InputError, match=message):
        build(labels, **options)


def test_rare_classes_stay_and_are_named():
    data = build([*"a" * 6, *"b" * 6, "c"])
    assert data.target.n_classes == (3,)
    assert "'c' (1)" in data.notes[0]


def test_new_labels_are_matched_and_an_unknown_class_is_refused():
    target = build(["0", "1"]).target
    y, labelled = target.encode(read_table({"y": [1.0, None, 0.0]}))
    assert (y.ravel().tolist(), labelled.tolist()) == ([1, 0, 0], [True, False, True])
    with pytest.raises(InputError, match="row 2: '7' in column 'y'"):
        target.encode(read_table({"y": [1, 7]}))


def test_zero_one_columns_by_pattern():
    data = build(
        {"label_a": [1, 0, 0, None], "label_b": ["yes", "no", "yes", "no"]}, target="label_*"
    )
    assert data.target.form == "multilabel"
    assert data.y.tolist() == [[1, 1], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("blanks", "rows"), [("unlabelled", [[1, 1], [0, 1]]), ("empty", [[1, 1], [0, 0], [0, 1]])]
)
def test_joined_labels(blanks, rows):
    data = build(["joy; fear", None, "joy"], label_separator=";", blank_labels=blanks)
    assert data.target.class_names == ("fear", "joy")
    assert data.y.tolist() == rows


def test_joined_labels_are_noticed_unless_switched_off():
    labels = ["a", "b", "c", "a|b", "b|c", "a|c"]
    assert build(labels).target.n_classes == (2, 2, 2)
    assert build(labels, label_separator="none").target.n_classes == (6,)
    assert build(["Oslo, NO", "Rome, IT", "Bern, CH"]).target.form == "single"


def test_a_column_of_lists_is_multilabel():
    assert build([["a", "b"], [], ["b"]]).y.tolist() == [[1, 1], [0, 0], [0, 1]]


def test_several_categorical_columns():
    data = build({"breed": [*"abc"], "size": [*"sls"]}, target=["breed", "size"])
    assert (data.target.form, data.target.n_classes) == ("multioutput", (3, 2))
    assert data.target.outputs[1].labels()[data.y[:, 1]].tolist() == [*"sls"]
