"""Every field of every kind of record, spoiled in many ways in a file whose checksum still holds.

Such a file must be refused, or else be harmless: it predicts and explains without an error. With
`NUMBA_BOUNDSCHECK=1`, that includes every index in a kernel.
"""

import copy
import io
import json
import math
import zipfile
from functools import cache

import numpy as np
import pytest

import classwise as cw
from classwise.model.file import _checksum
from classwise.model.migrations import FORMAT_VERSION
from classwise.runtime.records import RECORD_TYPES
from tests.model.make_fixtures import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
CHECKED_BY_THEIR_OWNERS = ("table.block", "table.shape")
FOLDER = FIXTURES / f"format-{FORMAT_VERSION}"
FAR = 1_000_000


@cache
def _opened(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        pools = {name[:-4]: np.load(io.BytesIO(archive.read(name))) for name in names}
        return json.loads(archive.read("model.json")), pools


def _examples():
    """Return a file and a place for each tag, once for each set of fields that it is found with."""
    found = {}
    for path in sorted(FOLDER.glob("*.classwise"), key=lambda path: path.stat().st_size):
        for place, record in enumerate(_opened(path)[0]["records"]):
            filled = tuple(value not in (None, []) for value in record["fields"].values())
            found.setdefault(record["tag"], {}).setdefault(filled, (path, place))
    return {tag: list(places.values()) for tag, places in found.items()}


EXAMPLES = _examples()


def _spoiled_arrays(array):
    yield from (array[:-1], array[..., :-1], array[None], np.concatenate([array, array]))
    yield array.astype(np.int16 if array.dtype.kind == "f" else np.float64)
    if array.dtype.kind in "iu" and array.size:
        for value in (-FAR, -1, 0, int(array.max()) + 1, FAR):
            yield np.full(array.shape, value).astype(array.dtype)
            yield np.append(array.ravel()[:-1], value).astype(array.dtype).reshape(array.shape)


def _spoiled(value, pools):
    """Yield what could stand for a field's value. New arrays are added to `pools`."""
    yield from (None, "other")
    match value:
        case bool():
            yield not value
        case int():
            yield from (-1, 0, value - 1, value + 1, FAR, 0.5)
        case [first, *rest]:
            yield from (rest, [first, *value])
            yield from ([wrong, *rest] for wrong in _spoiled(first, pools))
        case {"record": place}:
            yield from ({"record": 0}, {"record": place - 1})
        case {"csr": parts}:
            yield from ({"csr": wrong} for wrong in _spoiled(parts, pools))
        case {"array": [dtype, start, shape]}:
            array = pools[dtype][start : start + math.prod(shape)].reshape(shape)
            for wrong in _spoiled_arrays(np.nan_to_num(array).clip(-FAR // 100, FAR // 100)):
                pool = pools.get(name := wrong.dtype.name, wrong.ravel()[:0])
                pools[name] = np.concatenate([pool, wrong.ravel()])
                yield {"array": [name, len(pool), wrong.shape]}


def _forgeries(tag, to):
    """Write each forgery of a kind of record, and yield what it is and rows to ask it about."""
    for path, place in EXAMPLES[tag]:
        rows = json.loads(path.with_suffix(".json").read_bytes())["rows"]
        for field, value in _opened(path)[0]["records"][place]["fields"].items():
            manifest, pools = copy.deepcopy(_opened(path))
            for wrong in _spoiled(value, pools):
                manifest["records"][place]["fields"][field] = wrong
                with zipfile.ZipFile(to, "w") as archive:
                    archive.writestr("model.json", json.dumps(manifest))
                    for name, pool in pools.items():
                        with archive.open(f"{name}.npy", "w") as entry:
                            np.save(entry, pool)
                    archive.writestr("checksum", _checksum(archive))
                yield f"{path.stem}: {field} = {str(wrong)[:60]}", rows


def _harm(tag, path):
    """Return the forgeries of a kind of record that load, and then fail."""
    harmful = []
    for what, rows in _forgeries(tag, path):
        try:
            cw.load(path).predict_table(rows, reasons=1)
        except cw.InputError:  # The file is refused, or asks for a column by another name.
            pass
        except Exception as error:
            harmful.append(f"{what}: {error!r:.100}")
    return harmful


@pytest.mark.parametrize("tag", EXAMPLES)
def test_a_forged_record_is_refused_or_harmless(tag, tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER)
    cw.load(EXAMPLES[tag][0][0])  # It registers the record.
    kind, refusals = RECORD_TYPES[tag], []
    name = next((name for name in ("check", "check_against") if hasattr(kind, name)), None)

    def counted(*arguments):
        try:
            check(*arguments)
        except ValueError as error:
            refusals.append(error)
            raise

    if name:
        check = getattr(kind, name)
        monkeypatch.setattr(kind, name, counted)
    assert not (harmful := _harm(tag, tmp_path / "forged")), "\n".join(harmful)
    assert refusals or tag in CHECKED_BY_THEIR_OWNERS


def test_the_forgeries_do_harm_once_a_check_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(RECORD_TYPES["decision_rule"], "check", lambda self: None)
    assert _harm("decision_rule", tmp_path / "forged")
