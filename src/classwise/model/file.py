"""The model file: a compressed zip of JSON and `.npy` arrays. Nothing in it is ever run."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.lib import format as npy

from classwise.errors import InputError
from classwise.messages import list_some
from classwise.model.migrations import FORMAT_VERSION, StoredData, migrate
from classwise.model.serialization import Packer, Unpacker
from classwise.model.trained import TrainedModel
from classwise.runtime.files import atomic_write
from classwise.runtime.records import require
from classwise.version import __version__

T = TypeVar("T")

FILE_NAME = "model.classwise"  # In a run's folder.
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_JSON_BYTES = 2**30
MAX_COMPRESSION_RATIO = 200

_MANIFEST, _CHECKSUM, _PADDING = "model.json", "checksum", "padding"
_DEFLATE_LEVEL = 1
_SAMPLE_BLOCKS, _BLOCK_BYTES = 4, 2**16
_SAMPLE_ITEMS = 1_000  # Of a longer tuple, as with a record or an array for each of many columns.
# A pool this large is stored as it is if it hardly compresses, which would take seconds.
_LARGE_POOL_BYTES, _INCOMPRESSIBLE = 2**25, 0.8
_SMALL_BYTES = 1_000  # Arrays under this are joined, as each write has a cost of its own.
_ZIP_BYTES_PER_ENTRY = 150
# What an invalid zip, JSON document, array header or record can raise while it is read and checked.
_READ_ERRORS = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError,
    ValueError, TypeError, LookupError, AttributeError, ArithmeticError,
)  # fmt: skip


def write_model(model: TrainedModel, path: str | os.PathLike[str]) -> None:
    """Save `model`. The same model always gives the same bytes."""
    with atomic_write(path) as file:
        write_records(model, file)


def stored_size(root: Any) -> int:
    """Return the bytes of the file that `write_records` would make of a record, or of several."""
    write_records(root, file := io.BytesIO())
    return file.tell()


class _SamplingPacker(Packer):
    """Leaves out each very long tuple, and estimates its bytes from a few runs of its items."""

    def __init__(self) -> None:
        super().__init__()
        self.omitted_bytes: dict[tuple[int, int], float] = {}  # Shared items count once.

    def pack(self, value: Any) -> Any:
        if type(value) is not tuple or len(value) < 2 * _SAMPLE_ITEMS:
            return super().pack(value)
        if (key := (id(value[0]), len(value))) not in self.omitted_bytes:
            length = _SAMPLE_ITEMS // _SAMPLE_BLOCKS
            starts = np.linspace(0, len(value) - length, _SAMPLE_BLOCKS, dtype=int)
            sample = [item for start in starts for item in value[start : start + length]]
            self.omitted_bytes[key] = estimated_size(sample) * len(value) / len(sample)
        return None


def estimated_size(root: Any) -> int:
    """Return about `stored_size`, from samples of the large arrays and the long tuples."""
    packer = _SamplingPacker()
    packed = packer.pack(root)
    text = zlib.compress(json.dumps([packer.records, packed]).encode(), _DEFLATE_LEVEL)
    pools = sum(_deflated_size(arrays) + _ZIP_BYTES_PER_ENTRY for arrays in packer.pools.values())
    return len(text) + pools + round(sum(packer.omitted_bytes.values()))


def _deflated_size(arrays: list[np.ndarray]) -> int:
    small, size = [], 0.0
    for array in arrays:
        if array.nbytes <= _SAMPLE_BLOCKS * _BLOCK_BYTES:
            small.append(array.tobytes())
            continue
        raw = _as_bytes(array)
        sample = b"".join(part[:_BLOCK_BYTES].data for part in np.array_split(raw, _SAMPLE_BLOCKS))
        size += len(zlib.compress(sample, _DEFLATE_LEVEL)) * len(raw) / len(sample)
    return round(size) + len(zlib.compress(b"".join(small), _DEFLATE_LEVEL))


def _is_noise(arrays: list[np.ndarray]) -> bool:
    size = sum(array.nbytes for array in arrays)
    return size > _LARGE_POOL_BYTES and _deflated_size(arrays) > _INCOMPRESSIBLE * size


def _as_bytes(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def write_records(root: Any, file: BinaryIO, compress: bool = True) -> None:
    """Write a record, and all that it holds, in the format of a model file."""
    packer = Packer()
    packer.pack(root)
    manifest = {"format": FORMAT_VERSION, "written_by": __version__, "records": packer.records}
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    # Entries are opened by name, which gives them no date.
    with zipfile.ZipFile(file, "w", method, compresslevel=_DEFLATE_LEVEL) as archive:
        with archive.open(_MANIFEST, "w") as entry:
            entry.write(json.dumps(manifest, separators=(",", ":")).encode())
        for dtype, arrays in packer.pools.items():
            archive.compression = zipfile.ZIP_STORED if compress and _is_noise(arrays) else method
            with archive.open(f"{dtype}.npy", "w", force_zip64=True) as entry:
                _write_pool(entry, arrays)
        _pad(archive)
        archive.writestr(zipfile.ZipInfo(_CHECKSUM), _checksum(archive))


def _write_pool(entry: Any, arrays: list[np.ndarray]) -> None:
    """Write arrays as one `.npy`. `np.save` would need a joined copy of the whole model."""
    shape = (sum(array.size for array in arrays),)
    header = {"descr": npy.dtype_to_descr(arrays[0].dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(entry, header)
    for is_small, run in groupby(arrays, lambda array: array.nbytes < _SMALL_BYTES):
        for array in [np.concatenate(list(run), axis=None)] if is_small else run:
            entry.write(_as_bytes(array).data)


def _pad(archive: zipfile.ZipFile) -> None:
    """Lengthen a file that compresses so well that reading would refuse it, as zeros do."""
    entries = archive.infolist()
    least = sum(entry.file_size for entry in entries) // (MAX_COMPRESSION_RATIO - 1)
    if (lacking := least - sum(entry.compress_size for entry in entries)) > 0:
        archive.writestr(zipfile.ZipInfo(_PADDING), bytes(lacking))


def _checksum(archive: zipfile.ZipFile) -> bytes:
    """Hash the list of entries. Their own CRCs, which reading verifies, cover their contents."""
    entries = [entry for entry in archive.infolist() if entry.filename != _CHECKSUM]
    lines = sorted(f"{entry.filename} {entry.file_size} {entry.CRC}\n" for entry in entries)
    return hashlib.sha256("".join(lines).encode()).hexdigest().encode()


def read_model(path: str | os.PathLike[str]) -> TrainedModel:
    """Open a model file, or the one in a run's folder, and check all of it."""
    file = Path(path).expanduser()
    file = file / FILE_NAME if file.is_dir() else file
    if not file.is_file():
        runs = sorted(str(one.parent) for one in Path(path).expanduser().glob(f"*/{FILE_NAME}"))
        remedy = f"one run: {list_some(runs)}" if runs else f"the {FILE_NAME} that training wrote"
        raise InputError(f"{file} does not exist. Give {remedy}.")
    return read_records(file, TrainedModel)


def read_records(file: Path, kind: type[T]) -> T:
    """Return the checked record of this kind that `write_records` wrote."""
    try:
        with zipfile.ZipFile(file) as archive:
            root: T = _read_archive(archive, file)
        require(isinstance(root, kind), "a model")
        return root
    except (InputError, PermissionError):
        raise
    except _READ_ERRORS as error:
        raise InputError(
            f"{file} is damaged, or is not a classwise model ({error}). "
            "Copy it again, or train again."
        ) from error


def _read_archive(archive: zipfile.ZipFile, file: Path) -> Any:
    unpacked = sum(entry.file_size for entry in archive.infolist())
    limit = min(MAX_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * file.stat().st_size)
    require(unpacked <= limit, f"at most {limit:,} bytes unpacked, not {unpacked:,}")
    require(archive.getinfo(_MANIFEST).file_size <= MAX_JSON_BYTES, "under 1 GiB of JSON")
    manifest = json.loads(archive.read(_MANIFEST))
    version = manifest["format"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file} has the newer model format {version}, and this classwise "
            f"({__version__}) reads up to format {FORMAT_VERSION}. Upgrade classwise."
        )
    require(archive.read(_CHECKSUM) == _checksum(archive), "the contents that it was saved with")
    pools = {}
    for name in archive.namelist():
        if name.endswith(".npy"):
            with archive.open(name) as entry:
                pools[name.removesuffix(".npy")] = npy.read_array(entry, allow_pickle=False)
                require(not entry.read(1), f"nothing after the array in {name}")
    data = StoredData(manifest["records"], pools)
    migrate(data, version)
    return Unpacker(data.pools).build(data.records)
