"""The cards that say how the results were measured, and how to repeat the run."""

import os
import platform
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

from classwise.io.several import is_path_list
from classwise.messages import flag
from classwise.report.page import Card, table
from classwise.version import __version__

_LIBRARIES = ("numpy", "numba", "scikit-learn", "polars")


def method_card(facts: Mapping[str, str]) -> Card:
    """Return a table of these facts, and of the versions."""
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    versions = f"classwise {__version__}, Python {platform.python_version()}, {libraries}"
    rows = [*facts.items(), ("Versions", versions)]
    return table("How this was measured", "Every interval is 95%.", (), rows, texts=2)


def repeat_card(options: Mapping[str, Any]) -> Card:
    """Return the command that repeats a run, or the Python call if it was given objects."""
    if (line := command(options)) is not None:
        return Card("code", "Repeat this run", "Run this in the same folder.", line)
    given = (f"{name}={_python(name, value)}" for name, value in options.items())
    caption = "Names in capitals stand for the objects that were given."
    return Card("code", "Repeat this run", caption, f"cw.train({', '.join(given)})")


def command(options: Mapping[str, Any]) -> str | None:
    """Return the command for the arguments of `train`, or None if one cannot be typed.

    >>> command({"data": "loans.csv", "target": "ok", "ignore": ["a", "-b"], "shareable": True})
    'classwise train loans.csv --target ok --ignore a --ignore=-b --shareable'
    """
    if not all(_is_plain(name, value) for name, value in options.items()):
        return None
    paths = options["data"] if is_path_list(options["data"]) else [options["data"]]
    words = ["classwise", "train", *map(as_argument, paths)]
    for name, value in options.items():
        words += _words(flag(name), value) if name != "data" else ()
    return shell_line(words)


def as_argument(path: str | os.PathLike[str]) -> str:
    """Return a path that a command cannot take for an option."""
    text = os.fspath(path)
    return f".{os.sep}{text}" if text.startswith("-") else text


def shell_line(words: list[str]) -> str:
    """Return words quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _words(option: str, value: Any) -> Iterator[str]:
    if value is True and option != "--positive":
        yield option
        return
    if option == "--time-limit":
        value = f"{value:g}"
    if option == "--scale":
        value = ",".join(map(str, _as_list(value)))
    values = value
    if isinstance(value, Mapping):
        values = [f"{k}={v}" for k, given in value.items() for v in _as_list(given)]
    for text in map(str, _as_list(values)):
        yield from [f"{option}={text}"] if text.startswith("-") else [option, text]


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_plain(name: str, value: Any) -> bool:
    """Whether a value is an option's words, rather than rows or a classifier."""
    if name in ("data", "test", "costs"):
        return isinstance(value, str | os.PathLike) or (name == "data" and is_path_list(value))
    if isinstance(value, Mapping):
        return name in ("kind", "missing", "special", "bins") and all(
            _is_plain(name, given) and "," not in "".join(map(str, _as_list(given)))
            for given in value.values()
        )
    values = _as_list(value)
    return all(isinstance(one, str | int | float | os.PathLike) for one in values)


def _python(name: str, value: Any) -> str:
    if not _is_plain(name, value):
        return name.upper()
    if name == "data" and is_path_list(value):
        return repr(list(map(os.fspath, value)))
    return repr(os.fspath(value) if isinstance(value, os.PathLike) else value)
