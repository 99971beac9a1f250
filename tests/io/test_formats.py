"""ARFF, libsvm, Stata, SPSS, SAS, partitioned Parquet and several files. The data is made up."""

import gzip
import sys
from datetime import date, datetime

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pyreadstat
import pytest
from sklearn.datasets import dump_svmlight_file

import classwise as cw
from classwise.io import limits, statistical
from classwise.io.table import read_batches, read_table
from classwise.report.method import command

ARFF = r"""% Made up.
@RELATION 'the weather'
@attribute 'wind speed' REAL % in knots
@attribute sky{'part, cloudy',clear}
@attribute note string
@attribute day date "dd/MM/yyyy HH:mm"
@attribute code {1,2}

@DATA
1.5, 'part, cloudy', 'it\'s 5% "wet"', "01/02/2024 10:30", 2
% A comment.
?,	clear,"a\tb",?,1,
{2 'x, y', 3 '03/02/2024 00:00'}
{0 7,1 clear, 4 ?} % Sparse.
"""
X = np.random.default_rng(0).normal(size=(80, 3)).round(2)
TABLE = pl.DataFrame({"x": X[:, 0], "sex": 1 + (X[:, 1] > 0), "ok": 1 * (X[:, 0] + X[:, 1] > 0)})


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, text):
    with (gzip.open if name.endswith(".gz") else open)(name, "wb") as file:
        file.write(text.encode())
    return name


def train(data, target="ok"):
    return cw.train(data, target, models="logistic", folds=2)


@pytest.mark.parametrize(
    ("name", "end"), [("a.arff", "\n"), ("a.ARFF.gz", "\r\n"), ("a.txt", "\n")]
)
def test_arff_dense_and_sparse(name, end):
    table = read_table(save(name, ARFF.replace("\n", end)))
    assert table.frame.columns == ["wind speed", "sky", "note", "day", "code"]
    assert table.frame.rows() == [
        ("1.5", "part, cloudy", 'it\'s 5% "wet"', datetime(2024, 2, 1, 10, 30), "2"),
        (None, "clear", "a\tb", None, "1"),
        ("0", "part, cloudy", "x, y", datetime(2024, 2, 3), "1"),
        ("7", "clear", None, None, None),
    ]
    assert (table.lines.tolist(), table.notes) == ([10, 12, 13, 14], ())
    assert cw.read(name)["code"].dtype == pl.Enum


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("note string", "note relational", "line 5: .* is not a numeric, nominal"),
        ("{0 7", "{5 7", "line 14: .* not a sparse row"),
        ("01/02/2024", "31/02/2024", "line 10: .* date format"),
        (",?,1,", ",?,1,{3}", "line 12: .* --weight"),
        (ARFF[ARFF.index("@DATA") :], "", "no @data"),
    ],
)
def test_faults_in_arff_are_named(old, new, message):
    with pytest.raises(cw.InputError, match=message):
        read_table(save("a.arff", ARFF.replace(old, new)))


@pytest.mark.parametrize(("name", "first"), [("a.libsvm", 1), ("a9a", 0), ("a.txt", 1)])
def test_libsvm_reads_back(name, first):
    dump_svmlight_file(X * (X > 0), TABLE["ok"].to_numpy(), name, zero_based=not first, comment="c")
    frame = cw.read(name)
    assert frame.columns == ["label", *(f"feature_{first + n}" for n in range(3))]
    np.testing.assert_allclose(frame.to_numpy(), np.c_[TABLE["ok"], X * (X > 0)])


def test_new_libsvm_rows_may_have_other_columns_and_no_label():
    dump_svmlight_file(X, TABLE["ok"].to_numpy() * 2 - 1, "a.svm", zero_based=False)
    model = train("a.svm", None).model
    dense = {"feature_1": [0.0, 0.0], "feature_2": [1.5, -1.0], "feature_3": [0.0, 0.0]}
    for text in ("+1 2:1.5\n-1 2:-1\n", "2:1.5 9:4\n2:-1\n"):
        assert (model.predict_proba(save("new.svm", text)) == model.predict_proba(dense)).all()
    assert model.predict(dense).tolist() == [1, -1]


def test_libsvm_files_of_different_widths_with_several_labels():
    frame = cw.read([save("a.svm", "1,2 qid:4 1:5\n"), save("b.svm", "3 qid:6 7:2\n")])
    assert frame.drop("label").rows() == [(4, 5, 0), (6, 0, 2)]
    assert read_table("a.svm").frame["label"][0] == "1,2"


@pytest.mark.parametrize("line", ["1 3:1 2:1", "yes 1:1", "1 1:x", "1 99999999999:1"])
def test_faults_in_libsvm_are_named(line):
    with pytest.raises(cw.InputError, match="line 4: this is not libsvm"):
        read_table(save("a.svm", "1 1:1\n" * 3 + line + "\n0 1:2\n"))


def test_sparse_files_have_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ABSENT_CELLS", 1_000)
    header = "@relation r\n" + "".join(f"@attribute a{n} real\n" for n in range(99)) + "@data\n"
    libsvm = "".join(f"1 {n}:1\n" for n in range(99))
    for path in (save("a.arff", header + "{}\n" * 99), save("a.svm", libsvm)):
        with pytest.raises(cw.InputError, match="leave out over 1,000 zeros"):
            read_table(path)


@pytest.mark.parametrize("suffix", ["dta", "sav", "por", "xpt"])
def test_statistical_files_read_back_in_parts(suffix, monkeypatch):
    monkeypatch.setattr(statistical, "_PART_CELLS", 4)
    day = date(2024, 2, 1)
    frame = pl.DataFrame({"N": [None, None, 3, 4], "S": ["a", None, "b", "c"], "D": [day] * 4})
    getattr(pyreadstat, "write_" + suffix.replace("xpt", "xport"))(frame, f"a.{suffix}")
    read = read_table(f"a.{suffix}").frame
    assert read.equals(frame) and read.schema == frame.schema


def test_single_precision_in_stata_reads_as_it_was_typed():
    pl.DataFrame({"x": [5.1, 0.2]}).cast(pl.Float32).to_pandas().to_stata("a.dta")
    assert cw.read("a.dta")["x"].to_list() == [5.1, 0.2]


def test_value_labels_and_declared_missing_values():
    frame = pl.DataFrame({"vote": [1, 2, 9, 3], "age": [30, 99, 85, 41]})
    labels = {"vote": {1: "yes", 2: "other", 3: "other", 9: "refused"}, "age": {85: "85 or more"}}
    missing = {"vote": [9], "age": [{"lo": 97, "hi": 99}]}
    pyreadstat.write_sav(frame, "a.sav", variable_value_labels=labels, missing_ranges=missing)
    assert cw.read("a.sav").rows() == [
        ("yes", 30),
        ("other (2)", None),
        (None, 85),
        ("other (3)", 41),
    ]
    tagged = pl.DataFrame({"v": pl.Series([1, "a", 2], dtype=pl.Object)})
    labels = {"v": {1: "yes", 2: "no", "a": "refused"}}
    pyreadstat.write_dta(
        tagged, "a.dta", variable_value_labels=labels, missing_user_values={"v": ["a"]}
    )
    assert cw.read("a.dta")["v"].to_list() == ["yes", None, "no"]


@pytest.mark.parametrize("sexes", [{1: "f", 2: "m"}, {1: "f"}, {}])
def test_coded_rows_score_the_same_whichever_codes_are_beside_them(sexes):
    def write(frame, name, sexes):
        labels = {"ok": {0: "no", 1: "yes"}} | ({"sex": sexes} if sexes else {})
        pyreadstat.write_dta(frame, name, variable_value_labels=labels)
        return name

    model = train(write(TABLE, "a.dta", sexes)).model
    assert model.classes_.tolist() == ["no", "yes"]
    women = TABLE["sex"] == 1
    expected = model.predict_proba("a.dta")[women.to_numpy()]
    alone = write(TABLE.filter(women), "b.dta", {1: "f", 2: "m"})
    beside = pl.concat([TABLE.filter(women), TABLE.head(1).with_columns(pl.col("sex") * 7)])
    np.testing.assert_allclose(model.predict_proba(alone), expected)
    np.testing.assert_allclose(model.predict_proba(write(beside, "c.dta", sexes))[:-1], expected)
    assert cw.read(["a.dta", "b.dta"])["sex"].n_unique() == 2


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.sas7bdat"])
def test_a_damaged_file_and_a_missing_extra_are_named(name, monkeypatch):
    with pytest.raises(cw.InputError, match=f"{name} cannot be read as S"):
        read_table(save(name, "x,y\n1,2\n"))
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(cw.InputError, match=r"pip install '\.\[stats\]'"):
        read_table(name)


@pytest.mark.parametrize("keys", [["region"], ["year", "zip"], ["region", "year"]])
@pytest.mark.parametrize("writer", ["pyarrow", "polars"])
def test_partitions_are_columns(keys, writer):
    columns = {
        "region": ["a/b é", None, "x=y"],
        "year": [2023, 2024, 2024],
        "zip": ["007", "7", "7"],
    }
    frame = pl.DataFrame({"n": [1, 2, 3], **columns})
    if writer == "polars":
        frame.write_parquet("table", partition_by=keys)
    else:
        pq.write_to_dataset(frame.to_arrow(), "table", partition_cols=keys)
    batches = pl.concat(raw.frame for raw in read_batches("table", batch_rows=2))
    for read in (read_table("table").frame, batches):
        assert read.select(frame.columns).sort("n").rows() == frame.rows()


@pytest.mark.parametrize("second", ["b.csv", "b.parquet", "b.jsonl"])
def test_several_files_train_as_one(second):
    TABLE.head(50).write_csv("a.csv", separator=";")
    rest = TABLE.tail(30).select("ok", "sex", X="x")
    {"b.csv": rest.write_csv, "b.parquet": rest.write_parquet, "b.jsonl": rest.write_ndjson}[
        second
    ](second)
    run = train(["a.csv", second])
    np.testing.assert_allclose(
        run.model.predict_proba(TABLE), train(TABLE).model.predict_proba(TABLE)
    )
    assert command(run.options).startswith(f"classwise train a.csv {second} --target ok")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (TABLE.drop("ok"), "b.csv has no column 'ok', which a.csv has"),
        (TABLE.with_columns(z=1), "a.csv has no column 'z', which b.csv has"),
    ],
)
def test_several_files_must_agree(second, message):
    TABLE.write_csv("a.csv")
    second.write_csv("b.csv")
    with pytest.raises(cw.InputError, match=message):
        cw.read(["a.csv", "b.csv"])
    with pytest.raises(cw.InputError, match="given twice"):
        cw.read(["a.csv", "./a.csv"])


@pytest.mark.parametrize(
    ("one", "other"), [("5.123", "4,321"), ("$5.25", "4,5 €"), ("13/01/2024", "01/13/2024")]
)
def test_several_files_must_write_a_column_alike(one, other):
    paths = [save("a.csv", f"x;y\n{one};a\n"), save("b.csv", f"x;y\n{other};b\n")]
    with pytest.raises(cw.InputError, match=r"'x' is written with .* in a\.csv, and .* in b\.csv"):
        cw.read(paths)


def test_images_are_found_beside_each_of_several_files(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "1.png").touch()
        save(f"{folder}/t.csv", "photo,size\n1.png,2\n")
    found = cw.read(["a/t.csv", "b/t.csv"])["photo"].to_list()
    assert found == [str(tmp_path / folder / "1.png") for folder in "ab"]
