import io
import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import classwise as cw
from classwise.families import FAMILIES
from classwise.model.ensemble import PriorPredictor
from classwise.model.file import _checksum, estimated_size, read_records, stored_size, write_records
from classwise.model.migrations import FORMAT_VERSION
from tests.made_up import applicants

ROWS = applicants(30, seed=1)


@pytest.fixture(scope="module")
def saved(full_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "forest.classwise"
    full_run.refit("tree").save(path)
    return path


def _rewrite(source, change, forge=True):
    """Save the file again after `change(entries)`, with a matching checksum if `forge`."""
    with zipfile.ZipFile(source) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries["model.json"] = json.loads(entries["model.json"])
    change(entries)
    entries["model.json"], checksum = json.dumps(entries["model.json"]), entries.pop("checksum")
    path = source.with_name("changed.classwise")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
        archive.writestr("checksum", _checksum(archive) if forge else checksum)
    return path


def _npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_the_size_of_a_wide_model_is_estimated_from_some_of_its_columns():
    X = np.random.default_rng(0).normal(size=(40, 3_000))
    rows = pl.from_numpy(X).with_columns(y=X[:, 0] > 0)
    trained = cw.train(rows, "y", models="bayes", folds=2).model.trained
    assert estimated_size(trained) == pytest.approx(stored_size(trained), rel=0.1)


@pytest.mark.parametrize("name", [*FAMILIES, "ensemble", "baseline"])
def test_every_model_predicts_the_same_after_saving(full_run, name, tmp_path):
    model = full_run.refit(name)
    model.save(tmp_path / "a")
    loaded = cw.load(tmp_path / "a")
    np.testing.assert_array_equal(loaded.predict_proba(ROWS), model.predict_proba(ROWS))
    np.testing.assert_array_equal(loaded.predict_proba(ROWS[0]), model.predict_proba(ROWS[0]))
    size = (tmp_path / "a").stat().st_size
    assert estimated_size(model.trained) == pytest.approx(size, rel=0.1, abs=600)
    loaded.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_new_process_predicts_without_the_learners(full_run, tmp_path):
    full_run.refit("ensemble").save(tmp_path / "m")
    row = ROWS.row(0, named=True)
    script = (
        f"import sys, classwise; print(classwise.load(sys.argv[1]).predict({row})[0],"
        "{'sklearn', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m"], text=True)
    assert printed.split() == [full_run.refit("ensemble").predict(row)[0], "set()"]


def test_the_file_names_no_module(saved):
    with zipfile.ZipFile(saved) as archive:
        assert not any(b"classwise" in archive.read(name) for name in archive.namelist())


def test_a_record_of_zeros_opens_however_well_it_compresses(tmp_path):
    with (tmp_path / "m").open("wb") as file:
        write_records(zeros := PriorPredictor(np.zeros(2_000_000)), file)
    assert (tmp_path / "m").stat().st_size == stored_size(zeros) < 100_000
    assert read_records(tmp_path / "m", PriorPredictor).n_classes == 2_000_000


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 8))
def test_a_cut_or_flipped_file_is_refused_or_unharmed(saved, place, bit):
    content = bytearray(saved.read_bytes())
    at = int(place * len(content))
    content[at:] = b"" if bit == 8 else bytes([content[at] ^ 1 << bit]) + content[at + 1 :]
    (path := saved.with_name("damaged.classwise")).write_bytes(content)
    try:
        model = cw.load(path)
    except cw.InputError as error:
        assert "damaged" in str(error)
    else:  # The bit was in a field of the zip that means nothing, such as a date.
        np.testing.assert_array_equal(model.predict_proba(ROWS), cw.load(saved).predict_proba(ROWS))


def test_an_edit_is_refused(saved):
    def edit(entries):
        entries["model.json"]["records"][-1]["fields"]["name"] = "other"

    assert cw.load(_rewrite(saved, edit)).trained.name == "other"
    with pytest.raises(cw.InputError, match="damaged"):
        cw.load(_rewrite(saved, edit, forge=False))


def test_a_newer_format_asks_for_an_upgrade(saved):
    newer = FORMAT_VERSION + 1
    with pytest.raises(cw.InputError, match=rf"newer model format {newer}.*Upgrade"):
        cw.load(_rewrite(saved, lambda entries: entries["model.json"].update(format=newer)))


@pytest.mark.parametrize(
    "change",
    [
        lambda e: e.update({"int32.npy": _npy(np.load(io.BytesIO(e["int32.npy"])) + 10_000)}),
        lambda e: e.update({"int32.npy": _npy(np.array([print], object))}),
        lambda e: e.update({"padding": bytes(50_000_000)}),
    ],
    ids=["index out of range", "pickle", "zip bomb"],
)
def test_a_forged_file_is_refused(saved, change):
    with pytest.raises(cw.InputError, match="damaged"):
        cw.load(_rewrite(saved, change))


def test_parts_that_do_not_fit_together_are_refused(full_run, tmp_path):
    other = cw.train(applicants().drop("noise"), "approved", models="logistic").model.trained
    cw.Model(replace(full_run.model.trained, extractor=other.extractor)).save(tmp_path / "m")
    with pytest.raises(cw.InputError, match="damaged"):
        cw.load(tmp_path / "m")


def test_a_folder_is_named_as_such(saved, tmp_path):
    (tmp_path / "loans-1").mkdir()
    with pytest.raises(cw.InputError, match="is a folder"):
        cw.load(saved).save(tmp_path / "loans-1")
    cw.load(saved).save(tmp_path / "loans-1" / "model.classwise")
    with pytest.raises(cw.InputError, match=r"Give one run: .*loans-1"):
        cw.load(tmp_path)


@pytest.mark.parametrize("command", [["inspect"], ["evaluate"], ["explain", "--row", "1"]])
def test_only_training_imports_scikit_learn(saved, command, tmp_path):
    ROWS.write_csv(data := tmp_path / "rows.csv")
    paths = [data] if command == ["inspect"] else [saved, data]
    words = [sys.executable, "-X", "importtime", "-m", "classwise", *command, *paths]
    imports = subprocess.run(words, capture_output=True, check=True).stderr
    assert b"polars" in imports and b"sklearn" not in imports
