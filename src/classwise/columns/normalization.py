"""Normalizing a cell's text, so that spellings of one value compare equal."""

import re
import unicodedata

from classwise.columns.markers import MISSING

_WHOLE_FLOAT = re.compile(r"-?\d+\.0+")


def trimmed_text(cell: object) -> str:
    """Return a cell of any type as trimmed text, with whole numbers written without a point.

    >>> trimmed_text(" New  York "), trimmed_text(3.0), trimmed_text("3.0"), trimmed_text(True)
    ('New York', '3', '3', 'true')
    """
    if isinstance(cell, bool):
        return "true" if cell else "false"
    text = " ".join(str(cell).rstrip("\0").split())
    return text.partition(".")[0] if text.endswith("0") and _WHOLE_FLOAT.fullmatch(text) else text


def normalized_text(cell: object) -> str:
    """Return `trimmed_text` of a cell, case-folded and in the Unicode form NFKC."""
    text = trimmed_text(cell)
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def without_formula_guard(text: str) -> str:
    """Return a text without the apostrophe that keeps a spreadsheet from running it: `'-47`."""
    return text[1:] if text.startswith(("'-", "'+", "'=", "'@")) else text


def category_key(cell: object) -> str:
    """Return `normalized_text` of a cell, without a full stop after its last letter.

    >>> category_key("Salaried. "), category_key("3."), category_key("n.a.")
    ('salaried', '3.', 'n.a.')
    """
    key = normalized_text(cell)
    return key.removesuffix(".") if key[-2:-1].isalpha() and key not in MISSING else key
