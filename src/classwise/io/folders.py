"""Folders of texts or images, with a subfolder for each class or none."""

import os
from pathlib import Path

import polars as pl

from classwise.errors import InputError
from classwise.io.decoding import read_text
from classwise.io.limits import MAX_CELL_BYTES
from classwise.io.raw import RawTable
from classwise.messages import count_of, list_some

_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
IMAGE_SUFFIXES = (*_JPEG_SUFFIXES, ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
TEXT_SUFFIXES = (".txt", ".text", ".md", ".eml", ".rst", ".html", ".htm")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}


def list_files(folder: Path) -> list[Path]:
    """Return the files under a folder in a fixed order, without hidden and system ones."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    # Class folders may be links, which the walk does not follow.
    for link in folder.iterdir():
        if link.is_symlink() and link.is_dir():
            files += [file for file in link.iterdir() if file.is_file() and file.name[0] != "."]
    return sorted(files, key=lambda file: file.parts)


def is_text(file: Path) -> bool:
    # Mail and news collections number their files, or end their names with a checksum.
    suffix = file.suffix.lower()
    return suffix in TEXT_SUFFIXES or not suffix or suffix[1:].isdecimal() or len(suffix) > 12


def read_documents(folder: Path, files: list[Path], name: str, encoding: str | None) -> RawTable:
    """Return a row for each file: `file`, `image` or `text`, and its subfolder as `label`."""
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    texts = [file for file in files if is_text(file)]
    is_images = len(images) * 2 > len(texts)
    chosen = images if is_images else texts
    if not chosen:
        raise InputError(
            f"{name} holds no images, text files or Parquet parts. Give a folder with a "
            "subfolder of texts or images for each class, or give a table's own file."
        )
    depth = len(folder.parts)
    nested = [file for file in chosen if len(file.parts) > depth + 1]
    has_classes = len(nested) > len(chosen) / 2
    chosen = nested if has_classes else chosen
    paths = ["/".join(file.parts[depth:]) for file in chosen]
    if undecodable := [path for path in paths if path != path.encode(errors="replace").decode()]:
        raise InputError(
            f"{name}: the name {undecodable[0]!a} is not Unicode text. Rename the file."
        )
    columns = {"file": paths}
    if is_images:
        columns["image"] = paths
    else:
        columns["text"] = [_read_document(file, encoding) for file in chosen]
    if has_classes:
        columns["label"] = [file.parts[depth] for file in chosen]
        _refuse_splits(chosen, depth, name)
    notes = []
    if skipped := ["/".join(file.parts[depth:]) for file in sorted(set(files) - set(chosen))]:
        notes.append(f"Skipped {count_of(len(skipped), 'stray file')}: {list_some(skipped)}.")
    kinds = {"file": "text", "text": "text", "image": "image", "label": "category"}
    frame, target = pl.DataFrame(columns), "label" if has_classes else None
    return RawTable(frame, name, tuple(notes), folder, documents=True, target=target, kinds=kinds)


def _refuse_splits(files: list[Path], depth: int, name: str) -> None:
    subfolders = sorted({file.parts[depth] for file in files})
    have_class_folders = all(len(file.parts) > depth + 2 for file in files)
    if have_class_folders and _SPLITS.issuperset(subfolder.lower() for subfolder in subfolders):
        raise InputError(
            f"The subfolders of {name} ({list_some(subfolders)}) are parts of a data set, not "
            "classes. Give the folder of one part, and the held-out part with --test."
        )


def _read_document(file: Path, encoding: str | None) -> str:
    if file.stat().st_size > MAX_CELL_BYTES:
        raise InputError(
            f"{file} is over {MAX_CELL_BYTES:,} bytes, which is the limit for one text. "
            "Shorten or remove it."
        )
    return read_text(file, encoding)
