"""A text file, packed or not and in any encoding, as blocks of UTF-8 that end with a line."""

import bz2
import codecs
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

from classwise.errors import InputError
from classwise.io.raw import MAX_PACKING_RATIO, MAX_ROW_BYTES, PACKING_ALLOWANCE

BLOCK_BYTES = 1 << 22
_LINE_BYTES = 1 << 14
# `zipfile` raises RuntimeError for a password, and for a method that it lacks.
UNPACKING_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    UnicodeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not Path(member.filename).name.startswith(".")
        ]
        if len(members) != 1 or members[0].flag_bits & 1:
            raise InputError(
                f"{Path(file.name).name} must hold exactly one table, with no password; it holds "
                f"{len(members)} files. Unpack it, and give the file or folder to read."
            )
        return archive.open(members[0])


UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def _byte_blocks(path: Path) -> Iterator[bytes]:
    unpack = UNPACKERS.get(path.suffix.lower())
    size = 0
    try:
        with path.open("rb") as saved, (unpack or nullcontext)(saved) as file:
            while block := file.read(BLOCK_BYTES) + file.readline(_LINE_BYTES):
                size += len(block)
                if unpack and size > PACKING_ALLOWANCE + MAX_PACKING_RATIO * saved.tell():
                    raise InputError(
                        f"{path.name} unpacks to over {MAX_PACKING_RATIO} times its size, which "
                        "is the limit. If it is a real table, unpack it first."
                    )
                yield block
    except UNPACKING_ERRORS as error:
        raise InputError(f"{path.name} cannot be read: {error}. Save or copy it again.") from None


def _find_encoding(block: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # A full block may end inside a character. An even place beside a plain one never does.
    end = max(map(block.rfind, b"\n\r ,")) + 1 if len(block) >= BLOCK_BYTES else 0
    # Tables do not look like prose, so the look of the text is left out and valid bytes decide.
    match = from_bytes(
        block[: end // 2 * 2 or None],
        steps=1,
        chunk_size=1,
        threshold=99,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(
            f"{name} is not UTF-8, UTF-16 or Windows text. If it is text, name its code page "
            "with --encoding, such as cp1251 or shift_jis."
        )
    return match.encoding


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
        if decoder is None and not block.isascii():
            encoding = _find_encoding(block, path.name)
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
