"""A text file, packed or not and in any encoding, as blocks of UTF-8 that end with a line."""

import bz2
import codecs
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from classwise.errors import InputError
from classwise.readers.raw import MAX_PACKING_RATIO, MAX_ROW_BYTES, PACKING_ALLOWANCE

BLOCK_BYTES = 1 << 22
_SAMPLE_BYTES = 1 << 14
# In order of trust: bytes that are valid in an earlier one are hardly ever meant as a later one.
_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be"]


def _open_zip(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not Path(member.filename).name.startswith(".")
        ]
        if len(members) != 1 or members[0].flag_bits & 1:
            raise InputError(
                f"{path.name} must hold exactly one table, with no password; it holds "
                f"{len(members)} files. Unpack it, and give the file or folder to read."
            )
        return archive.open(members[0])


UNPACKERS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def _read_on(file: IO[bytes]) -> bytes:
    return file.read(BLOCK_BYTES) + file.readline(_SAMPLE_BYTES)


def _read_once(file: IO[bytes]) -> bytes:
    """Read what `_read_on` does without joining two parts, which costs as much as reading them."""
    start = file.tell()
    file.seek(start + BLOCK_BYTES)
    size = BLOCK_BYTES + len(file.readline(_SAMPLE_BYTES))
    file.seek(start)
    return file.read(size)


def _byte_blocks(path: Path) -> Iterator[bytes]:
    unpack = UNPACKERS.get(path.suffix.lower())
    allowed = PACKING_ALLOWANCE + MAX_PACKING_RATIO * path.stat().st_size
    try:
        with (unpack or Path.open)(path, "rb") as file:
            while block := (_read_on if unpack or not path.is_file() else _read_once)(file):
                allowed -= len(block)
                if unpack and allowed < 0:
                    raise InputError(
                        f"{path.name} unpacks to over {MAX_PACKING_RATIO} times its size, which "
                        "is the limit. If it is a real table, unpack it first."
                    )
                yield block
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} cannot be read: {error}. Save or copy it again.") from None


def guess_encoding(data: bytes, name: str) -> str:
    """Return the encoding of bytes that are not plain ASCII: UTF-8, UTF-16 or Windows text."""
    from charset_normalizer import from_bytes

    if _is_wide(data):
        # The sample ends with a whole character: two bytes, and not half of a surrogate pair.
        sample = data[: min(len(data), _SAMPLE_BYTES) // 2 * 2]
        sample = sample[:-2] if any(0xD8 <= byte <= 0xDB for byte in sample[-2:]) else sample
        match = from_bytes(sample, cp_isolation=_WIDE, threshold=99).best()
        possible = [match.encoding] if match else []
    else:
        start = int(np.argmax(np.frombuffer(data, np.uint8) > 127))
        end = data.find(b"\n", start + _SAMPLE_BYTES)
        sample = data[start : end if end > 0 else None]
        matches = from_bytes(sample, cp_isolation=_NARROW, threshold=99, preemptive_behaviour=False)
        found = {encoding for match in matches for encoding in match.could_be_from_charset}
        possible = [encoding for encoding in _NARROW if encoding in found]
    if not possible:
        raise InputError(
            f"{name} is not UTF-8, UTF-16 or Windows text. If it is text, name its code page "
            "with --encoding, such as cp1251 or shift_jis."
        )
    return possible[0]


def _is_wide(data: bytes) -> bool:
    start = data[:400]
    return start.startswith((b"\xff\xfe", b"\xfe\xff")) or start.count(0) * 5 > len(start)


def _check_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"--encoding {encoding!r} is not known. Try utf-8, utf-16, cp1252 or cp1251."
        ) from None
    return encoding


def _utf8_blocks(path: Path, encoding: str | None, notes: list[str]) -> Iterator[bytes]:
    """Yield the file as UTF-8. The encoding is settled by the first block that is not ASCII."""
    decoder = codecs.getincrementaldecoder(_check_encoding(encoding))() if encoding else None
    for block in _byte_blocks(path):
        if decoder is None and (not block.isascii() or _is_wide(block)):
            encoding = guess_encoding(block, path.name)
            decoder = codecs.getincrementaldecoder(encoding)()
            if encoding != "utf_8":
                notes.append(f"Read as {encoding} text. If letters look wrong, set --encoding.")
        try:
            yield block if decoder is None else decoder.decode(block).encode()
        except UnicodeError as error:
            at = getattr(error, "start", 0)
            raise InputError(
                f"{path.name} is not {encoding} text throughout: see "
                f"{block[max(at - 20, 0) : at + 20]!r}. Save it as UTF-8, or set --encoding."
            ) from None


def text_blocks(path: Path, encoding: str | None, notes: list[str]) -> Iterator[tuple[bytes, bool]]:
    """Yield blocks of whole lines in UTF-8, each with whether it is the last; add to `notes`."""
    ready, rest = None, b""
    for number, block in enumerate(_utf8_blocks(path, encoding, notes)):
        block = rest + (block if number else block.removeprefix(codecs.BOM_UTF8))
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        rest = block[end:]
        if len(rest) > MAX_ROW_BYTES:
            raise InputError(
                f"{path.name} has a line of over {MAX_ROW_BYTES:,} bytes, which is the limit. "
                "Save it with one row on each line."
            )
        if end:
            if ready is not None:
                yield ready, False
            ready = block[:end]
    yield (ready or b"") + rest, True


def read_text(path: Path, encoding: str | None) -> str:
    """Return the whole of a text file."""
    return b"".join(block for block, _ in text_blocks(path, encoding, [])).decode()
