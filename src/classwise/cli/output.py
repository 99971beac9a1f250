"""Making sure that a file which a command writes takes nothing's place."""

import os
from pathlib import Path

from classwise.errors import InputError


def check_output(option: str, path: Path, model: Path, data: Path, overwrite: bool) -> None:
    """Refuse a path that cannot be written, is an input, or exists without `overwrite`."""
    if path.parent.is_dir() and not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written. Check its folder's permissions.")
    if not path.is_file():
        return
    same = any(source.exists() and source.samefile(path) for source in (model, data))
    if same or data.resolve() in path.resolve().parents:
        raise InputError(f"{path} is an input of this command. Give {option} another name.")
    if not overwrite and path.stat().st_size:
        raise InputError(f"{path} exists already. Give {option} another name, or add --overwrite.")
