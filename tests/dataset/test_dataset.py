import csv
import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris

from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.io.table import read_table
from classwise.io.writers import write_table
from examples.make_loans import clean_loans, messy_loans

N = 400
rng = np.random.default_rng(0)
Y = rng.random(N) < 0.3
NOISE = rng.normal(size=N)
EXAMPLE = Path(__file__).parents[2] / "examples" / "loans.csv"


def build(columns, **options):
    table = {"noise": NOISE, **columns, "y": np.where(Y, "left", "stayed")}
    return build_dataset(read_table(table), DataOptions("y", **options))


def only_where(mask, values):
    return [value if keep else None for keep, value in zip(mask, values, strict=True)]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("ref", [f"LP{n:05}" for n in rng.permutation(N)], "an ID"),
        ("CLIENTNUM", rng.choice(10**9, N, replace=False), "an ID"),
        ("customerId", rng.choice(10**4, N, replace=False), "an ID"),
        ("n", np.arange(N), "a row number"),
        ("country", ["NO"] * N, "constant"),
        ("nothing", [None] * N, "empty"),
        ("flag", Y.astype(int), "a copy of y"),
        ("status", np.where(Y, "closed", "open"), "a copy of y"),
        ("claim", np.where(Y, NOISE**2, 0), "other than zero"),
        ("closed", only_where(Y, [f"2024-01-{n % 28 + 1:02}" for n in range(N)]), "filled"),
        ("why", only_where(Y, [f"moved away to town number {n}" for n in range(N)]), "filled"),
    ],
)
def test_columns_that_are_left_out_unless_kept(name, cells, reason):
    report = build({name: cells}).columns[1]
    assert not report.used
    assert reason in report.reason
    assert name in build({name: cells}, keep=[name]).frame.columns


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("income", rng.choice(10**6, N, replace=False)),
        ("amount_paid", rng.choice(10**6, N, replace=False)),
        ("loan", np.sort(rng.choice(10**6, N, replace=False))),
        ("departs", [f"{n // 60:02}:{n % 60:02}" for n in rng.permutation(N)]),
        *((name, NOISE**3) for name in ("size, cm", "t[0]", "重量", "a<b")),
        ("clock", 1_700_000_000 + np.arange(N)),
        ("name", [f"Family{n}, Mr. Given" for n in range(N)]),
        ("symptom", np.where(Y & (NOISE > 0), NOISE, 0)),
        ("ticked", only_where(NOISE > 0, ["x"] * N)),
        ("test", Y ^ (rng.random(N) < 0.02)),
        ("odour", np.where(Y, rng.choice(["foul", "fishy"], N), rng.choice(["anise", "nil"], N))),
    ],
)
def test_honest_columns_stay(name, cells):
    assert name in build({name: cells}).frame.columns


def test_names_that_polars_reads_as_patterns_get_a_suffix():
    table = pl.DataFrame({"*": NOISE, "^a$": -NOISE, "y": Y})
    assert build_dataset(read_table(table), DataOptions("y")).frame.columns == ["*_", "^a$_"]


def test_a_lone_column_is_used_even_if_it_counts_the_rows():
    table = {"x": list(range(40)), "y": [0] * 20 + [1] * 20}
    assert build_dataset(read_table(table), DataOptions("y")).frame.columns == ["x"]


def test_a_pandas_category_of_numbers_stays_one_and_labels_keep_their_type():
    table = pd.DataFrame({"shop": np.arange(N) % 5, "y": Y.astype(int)}).astype("category")
    data = build_dataset(read_table(table), DataOptions("y"))
    assert data.schema.columns[0].categories == tuple("01234")
    assert data.target.class_names == (0, 1)


def test_petal_length_stays_and_is_pointed_out():
    data = build_dataset(read_table(load_iris(as_frame=True).frame), DataOptions("target"))
    assert data.frame.width == 4
    assert set(data.suspected_leaks) == {"petal length (cm)", "petal width (cm)"}


def test_noise_is_never_strong():
    assert build({"code": [f"c{n}" for n in rng.integers(0, 150, N)]}).suspected_leaks == ()


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def test_a_repeating_id_becomes_the_group():
    ids = rng.integers(10**6, 10**6 + 900, N)
    data = build({"ID": ids})
    assert data.frame.columns == ["noise"]
    assert same_partition(data.groups, ids)
    assert "Rows with the same 'ID' are kept in the same fold" in str(data.validation)
    assert "recurring ID" not in str(data.validation)


def test_exact_duplicates_share_a_group_unless_repeats_are_natural():
    originals = np.arange(N) % 80
    assert same_partition(build({"noise": NOISE[originals]}).groups, originals)
    natural = build({"noise": rng.integers(18, 80, N), "sex": rng.choice(["f", "m"], N)})
    assert natural.groups is None
    assert not any("duplicated" in note for note in natural.notes)


def test_ids_and_duplicates_are_joined():
    ids, noise = np.arange(N) * 7, NOISE.copy()
    ids[1], noise[2] = ids[0], noise[1]
    groups = build({"ID": ids, "noise": noise}).groups
    assert same_partition(groups, np.maximum(np.arange(N), 2))


def test_columns_with_a_role_are_no_inputs():
    columns = {"w": NOISE**2, "shop": np.arange(N) % 7, "sex": ["f", "m"] * (N // 2), "a": -NOISE}
    options = {"weight": "w", "group": "shop", "protected": ["sex"], "ignore": ["a"]}
    data = build(columns, order_by="noise", **options)
    assert data.frame.columns == ["noise"]
    assert data.weight.tolist() == columns["w"].tolist()
    assert same_partition(data.groups, columns["shop"])
    assert data.protected["sex"].to_list() == columns["sex"]
    assert data.order.argsort().tolist() == NOISE.argsort().tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "k"}, "row 1: column 'k' has 'a', but --weight needs a number"),
        ({"order_by": "k"}, "--order-by needs a date or a number"),
        ({"group": "k"}, "has one value"),
        ({"ignore": ["nois"]}, "no column 'nois', named by --ignore. Did you mean 'noise'"),
        ({"ignore": ["noise"]}, "no column to learn from"),
        ({"ignore": ["k"], "keep": ["k"]}, "leave out --keep"),
        ({"protected": ["y"]}, "is the target"),
    ],
)
def test_mistakes_in_options(options, message):
    with pytest.raises(InputError, match=message):
        build({"k": ["a"] * N}, **options)


def test_long_rows_are_left_out_and_too_many_are_refused(tmp_path):
    path, good = tmp_path / "a.csv", "".join(f"{n * n},{n % 2}\n" for n in range(12))
    path.write_text("x,y\n1,a,0\n" + good)
    assert build_dataset(read_table(path), DataOptions("y")).source_rows[0] == 1
    path.write_text("x,y\n" + "1,a,0\n" * 4 + good)
    with pytest.raises(InputError, match="line 2: the row has 3 cells for 2 columns"):
        build_dataset(read_table(path), DataOptions("y"))


def test_a_table_whose_only_row_is_too_long_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text('x,y\nb1/2/03"2,5aay,y')
    with pytest.raises(InputError, match="3 cells for 2 columns"):
        build_dataset(read_table(tmp_path / "a.csv"), DataOptions())


def test_the_messy_loan_file_gives_exactly_its_clean_twin():
    clean = clean_loans(800, seed=1)
    assert read_table(EXAMPLE).frame.equals(messy_loans(clean, seed=2).cast(pl.String))
    messy = build_dataset(read_table(EXAMPLE), DataOptions("approved"))
    twin = build_dataset(read_table(clean), DataOptions("approved"))
    assert messy.frame.equals(twin.frame)
    assert np.array_equal(messy.y, twin.y)
    summary = json.loads(json.dumps(messy.summary()))
    unused = [column["name"] for column in summary["columns"] if not column["used"]]
    assert (summary["rows"], unused) == (800, ["application_id", "agreed_rate"])


def test_a_folder_needs_no_target(tmp_path):
    for label in ("01", "spam"):
        (tmp_path / label).mkdir()
        (tmp_path / label / "a.txt").write_text(label)
    data = build_dataset(read_table(tmp_path), DataOptions())
    assert [(column.name, column.kind) for column in data.schema.columns] == [("text", "text")]
    assert data.target.class_names == ("01", "spam")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


def assert_reads_as(path, table):
    """The file trains on the table's inputs, and a model trained on either reads the other so."""
    sources = [read_table(table), read_table(path)]
    original, saved = (build_dataset(raw, DataOptions("approved")) for raw in sources)
    assert saved.frame.equals(original.frame)
    assert np.array_equal(saved.y, original.y)
    assert saved.schema.apply(sources[0]).frame.equals(original.frame)


def loans(seed):
    purpose = pl.col("purpose").replace("home", 'café, "bar"; etc')
    return clean_loans(60, seed).with_columns(purpose)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    marks=st.sampled_from([",.", ".,", "\xa0,"]),
    day=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y"]),
    missing=st.sampled_from(["", "NA", "?", "#N/A"]),
    extras=st.sets(st.sampled_from(["title", "gap", "header", "column", "packed"])),
)
def test_a_table_is_the_same_however_it_is_saved_as_text(
    folder, seed, separator, quoting, line_end, encoding, marks, day, missing, extras
):
    def write(cell):
        if isinstance(cell, float):
            return f"{cell:,}".removesuffix(".0").translate(str.maketrans(",.", marks))
        return missing if cell is None else format(cell, day if hasattr(cell, "day") else "")

    table = loans(seed)
    rows = [table.columns, *([write(cell) for cell in row] for row in table.rows())]
    rows[30:30] = [[]] * ("gap" in extras) + rows[:1] * ("header" in extras)
    rows = [[*row, ""] for row in rows] if "column" in extras else rows
    text = io.StringIO(newline="")
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_end)
    writer.writerows([["Loans, by date"], []] * ("title" in extras) + rows)
    data = text.getvalue().encode(encoding)
    path = folder / ("a.csv.gz" if "packed" in extras else "a.csv")
    path.write_bytes(gzip.compress(data) if "packed" in extras else data)
    assert_reads_as(path, table)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl"])
def test_a_table_is_the_same_in_every_format(folder, suffix):
    write_table([loans(0)], folder / f"a.{suffix}")
    assert_reads_as(folder / f"a.{suffix}", loans(0))


PIECES = [
    *',,,;\t\n\n\n\r"" ',
    "y",
    "y",
    "a",
    "b",
    "1",
    "0",
    "2,5",
    "1/2/03",
    "NA",
    "Total",
    "é",
    "\0",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    start=st.sampled_from([b"", b"x,y\n", b"x,y\n1,a\n2,b\n", b"\xff\xfe"]),
    rest=st.lists(st.sampled_from(PIECES), max_size=60).map(lambda parts: "".join(parts).encode())
    | st.binary(max_size=40),
    target=st.sampled_from([None, "y"]),
)
def test_any_bytes_give_a_dataset_or_a_message(folder, start, rest, target):
    (folder / "any.csv").write_bytes(start + rest)
    try:
        raw = read_table(folder / "any.csv")
        data = build_dataset(raw, DataOptions(target))
    except InputError as error:
        assert "any.csv" in str(error)
    else:
        assert len(data.y) == len(data.source_rows) <= raw.frame.height
        assert data.schema.apply(raw).frame.columns == data.frame.columns


def test_a_pattern_passes_over_the_target():
    raw = RawTable(pl.DataFrame({"age": [1, 2, 4, 8], "x": [5, 3, 9, 1], "approved": [*"nyny"]}))
    assert build_dataset(raw, DataOptions(target="approved", ignore="a*")).schema.names == ("x",)


@pytest.mark.parametrize(
    ("strays", "classes"), [([], ("DEBT", "debt", "home")), (["HOME"], ("debt", "home"))]
)
def test_common_spellings_are_one_class_where_case_is_careless(strays, classes):
    y = ["debt"] * 30 + ["DEBT"] * 20 + ["home"] * 30 + strays
    data = build_dataset(
        RawTable(pl.DataFrame({"x": np.sin(range(len(y))), "y": y})), DataOptions("y")
    )
    assert data.target.class_names == classes
    assert any("'DEBT'" in note for note in data.notes)
