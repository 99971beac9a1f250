"""A text file, compressed or not, as blocks of UTF-8 that each end with a whole line.

The standard library decompresses and decodes, and charset-normalizer detects the encoding. The file
is read in one pass, so a large one takes bounded memory.
"""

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
from classwise.io.limits import MAX_COMPRESSION_RATIO, MAX_ROW_BYTES, max_decompressed_bytes

BLOCK_BYTES = 1 << 22
_LINE_BYTES = 1 << 14
# `zipfile` raises RuntimeError for a password, and for a method that it lacks.
DECOMPRESSION_ERRORS = (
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
        files = [member for member in archive.infolist() if not member.is_dir()]
        members = [member for member in files if not Path(member.filename).name.startswith(".")]
        if len(members) != 1 or members[0].flag_bits & 1:
            raise InputError(
                f"{Path(file.name).name} must hold exactly one table, with no password; it holds "
                f"{len(members)} files. Unpack it, and give the file or folder to read."
            )
        return archive.open(members[0])


DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def _byte_blocks(path: Path) -> Iterator[bytes]:
    decompress = DECOMPRESSORS.get(path.suffix.lower())
    size = 0
    try:
        with path.open("rb") as on_disk, (decompress or nullcontext)(on_disk) as file:
            while block := file.read(BLOCK_BYTES) + file.readline(_LINE_BYTES):
                size += len(block)
                if decompress and size > max_decompressed_bytes(on_disk.tell()):
                    raise InputError(
                        f"{path.name} unpacks to over {MAX_COMPRESSION_RATIO} times its size, "
                        "which is the limit. If it is a real table, unpack it first."
                    )
                yield block
    except DECOMPRESSION_ERRORS as error:
        raise InputError(f"{path.name} cannot be read: {error}. Save or copy it again.") from None


def _detect_encoding(block: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # A full block may end inside a character, so cut it at an even offset beside an ASCII one.
    end = max(map(block.rfind, b"\n\r ,")) + 1 if len(block) >= BLOCK_BYTES else 0
    # Tables are not prose, so the library's plausibility score is off and valid bytes decide.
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


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)  # Unlike `codecs.lookup`, this refuses codecs such as base64.
    except LookupError:
        raise InputError(
            f"--encoding {encoding!r} is not known. Try utf-8, utf-16, cp1252 or cp1251."
        ) from None
    return codecs.getincrementaldecoder(encoding)()


def _utf8_blocks(path: Path, encoding: str | None, notes: list[str]) -> Iterator[bytes]:
    """Yield the file as UTF-8. The encoding is detected from the first block that is not ASCII."""
    decoder = _decoder(encoding) if encoding else None
    for block in _byte_blocks(path):
        if decoder is None and not block.isascii():
            encoding = _detect_encoding(block, path.name)
            decoder = _decoder(encoding)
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
    previous, partial_line = None, b""
    for number, block in enumerate(_utf8_blocks(path, encoding, notes)):
        block = partial_line + (block if number else block.removeprefix(codecs.BOM_UTF8))
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        partial_line = block[end:]
        if len(partial_line) > MAX_ROW_BYTES:
            raise InputError(
                f"{path.name} has a line of over {MAX_ROW_BYTES:,} bytes, which is the limit. "
                "Save it with one row on each line."
            )
        if end:
            if previous is not None:
                yield previous, False
            previous = block[:end]
    yield (previous or b"") + partial_line, True


def read_text(path: Path, encoding: str | None) -> str:
    """Return the whole of a text file."""
    return b"".join(block for block, _ in text_blocks(path, encoding, [])).decode()
