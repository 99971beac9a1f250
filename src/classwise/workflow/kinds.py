"""Parsing `--kind`. It stands apart from `options.py` so that `inspect` loads no classifier."""

from collections.abc import Mapping
from typing import Any

from classwise.errors import InputError


def parse_kinds(kind: Any) -> dict[str, str]:
    """Return each column's kind, from a dict or from texts of the form COLUMN=KIND.

    A comma separates pairs only if every part is one, since a column's name may have a comma.

    >>> parse_kinds(["zip=category,a=b=text", "size, cm=number"])
    {'zip': 'category', 'a=b': 'text', 'size, cm': 'number'}
    """
    if isinstance(kind, Mapping):
        return dict(kind)
    kinds = {}
    for text in [kind] if isinstance(kind, str) else kind or ():
        parts = text.split(",")
        for pair in parts if all("=" in part for part in parts) else [text]:
            column, equals, value = pair.rpartition("=")
            if not equals:
                raise InputError(f"--kind is {pair!r}. Give COLUMN=KIND, such as zip=category.")
            kinds[column.strip()] = value.strip()
    return kinds
