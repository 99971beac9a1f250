"""Finding a pretrained encoder's files. Only `download` reaches the network.

An encoder's name is a folder, or a Hugging Face repository with an optional `@revision`.
"""

import glob
import hashlib
import mmap
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from classwise.errors import InputError, missing_extra
from classwise.features.pretrained.telemetry import disable_hub_telemetry
from classwise.messages import first_line

# Nothing else is fetched or read, so no code and no pickle from a model's authors ever runs.
CONFIG_FILES = {
    "text": ("tokenizer.json", "tokenizer_config.json", "1_Pooling/config.json"),
    "vision": ("config.json", "preprocessor_config.json"),
}
WEIGHT_FILES = {"text": ("onnx/model.onnx", "model.onnx"), "vision": ("model.safetensors",)}
_IDENTIFYING_FILE = {"vision": "preprocessor_config.json", "text": "tokenizer.json"}
# In onnx.proto, a tensor's `external_data` (field 13) has the key "location" (1) and a value (2).
_LOCATION = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")


def required_extra(folder: Path, name: str) -> str:
    """Return the extra, "text" or "vision", that runs the encoder in a folder."""
    for extra in _IDENTIFYING_FILE:
        if (folder / _IDENTIFYING_FILE[extra]).is_file():
            return extra
    raise _unsupported(name)


def weights(folder: Path, extra: str) -> Path:
    """Return the file of weights in a folder that has all that this kind of encoder needs."""
    for name in WEIGHT_FILES[extra]:
        if (folder / name).is_file() and (folder / CONFIG_FILES[extra][0]).is_file():
            return folder / name
    raise _unsupported(str(folder))


def external_data(folder: Path) -> tuple[str, ...]:
    """Return the files, such as onnx/model.onnx_data, in which an ONNX model keeps weights."""
    model = weights(folder, "text")
    if not model.stat().st_size:
        return ()
    locations = set()
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for found in _LOCATION.finditer(data):
            length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(found[1]))
            locations.add(data[found.end() : found.end() + length].decode(errors="replace"))
    if not all(map(is_inside, locations)):
        raise InputError(f"The encoder in {folder} takes weights from outside its folder.")
    return tuple(sorted((model.parent / x).relative_to(folder).as_posix() for x in locations))


def is_inside(name: object) -> bool:
    """Tell whether a file's name stays within the folder that it starts from, on any system."""
    path = PureWindowsPath(str(name))
    return isinstance(name, str) and not path.anchor and ".." not in path.parts


def _unsupported(name: str) -> InputError:
    return InputError(
        f"{name} is not an encoder that --embed can run. One for text has tokenizer.json and"
        " onnx/model.onnx, as Xenova/all-MiniLM-L6-v2 does. One for images has config.json,"
        " preprocessor_config.json and model.safetensors, as facebook/dinov2-small does."
    )


def pinned_name(name: str, folder: Path) -> str:
    """Return a name that will still mean these files: a whole path, or the repository's commit."""
    if Path(name).expanduser().is_dir():
        return str(folder.resolve())
    return f"{name.partition('@')[0]}@{folder.name}"


def checksum(folder: Path, extra: str, data_files: tuple[str, ...]) -> str:
    """Return one SHA-256 over the files that decide what the encoder gives."""
    if absent := [name for name in data_files if not (folder / name).is_file()]:
        raise InputError(f"The encoder in {folder} lacks {absent[0]}, which holds its weights.")
    total, names = hashlib.sha256(), CONFIG_FILES[extra] + data_files
    for path in (weights(folder, extra), *(folder / name for name in names)):
        if path.is_file():
            with path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def _folder(name: str, extra: str, files: tuple[str, ...], offline: bool) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    disable_hub_telemetry()
    try:
        from huggingface_hub import snapshot_download
    except ImportError as error:
        raise missing_extra(extra, "--embed") from error
    repository, _, revision = name.partition("@")
    options: dict[str, Any] = {"allow_patterns": list(files), "local_files_only": offline}
    try:
        return Path(snapshot_download(repository, revision=revision or None, **options))
    except (OSError, ValueError) as error:
        if offline:
            raise InputError(
                f"This model needs the encoder {name!r}, which is not on this machine."
                " Give its name or its folder with --embed; a name is then downloaded."
            ) from error
        raise InputError(
            f"--embed {name!r} is neither a folder nor a Hugging Face model that can be fetched"
            f" ({first_line(error)}). Check the name and the connection."
        ) from error


def patterns(extra: str, data_files: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Return the patterns of the files that an encoder needs in order to run."""
    return (*CONFIG_FILES[extra], *WEIGHT_FILES[extra], *map(glob.escape, data_files))


def download(name: str, extra: str, files: tuple[str, ...]) -> Path:
    """Return the folder `name`, or else fetch these files of a model."""
    return _folder(name, extra, files, offline=False)


def find(name: str, extra: str, files: tuple[str, ...]) -> Path:
    """Return the folder of an encoder whose files are already on this machine."""
    return _folder(name, extra, files, offline=True)
