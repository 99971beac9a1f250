"""Reading a category in SQL as `Column` does: from a cell's text to its level, and to its code."""

from classwise.columns.column import Column
from classwise.export.formula.columns import unseen_cell
from classwise.export.sql.cases import case
from classwise.export.sql.dialects import Dialect


def without_zeros(text: str) -> str:
    """Return a text that is a number without its leading and trailing zeros: 007.50 is 7.5."""
    is_number = f"{text} <> '' AND LTRIM({text}, '-.0123456789') = '' AND {text} NOT LIKE '%.%.%'"
    cut = f"CASE WHEN {text} LIKE '%.%' THEN RTRIM(RTRIM({text}, '0'), '.') ELSE {text} END"
    zero = f"CASE WHEN LTRIM({text}, '0') = '' OR LTRIM({text}, '0') LIKE '.%' THEN '0' ELSE '' END"
    return f"CASE WHEN {is_number} THEN {zero} || LTRIM({cut}, '0') ELSE {text} END"


def level(dialect: Dialect, text: str, key: str, column: Column, cells: dict[str, int]) -> str:
    """Return the model's spelling of a text, or NULL for a blank. An unseen one stays as it is.

    `key` is the text in lower case, and `cells` are the column's `spellings`.
    """
    keys: dict[int, set[str]] = {}
    for spelling, cell in cells.items():
        # SQLite, and PostgreSQL in the C locale, lower only ASCII letters.
        keys.setdefault(cell, set()).update({spelling.lower(), spelling.encode().lower().decode()})
    names = [name for name in column.categories if cells[name]]
    lines = [f"WHEN {dialect.is_in(text, names)} THEN {text}"] if names else []
    for cell in sorted(keys):
        result = dialect.text(column.levels[cell - 1]) if cell else "NULL"
        lines.append(f"WHEN {dialect.is_in(key, sorted(keys[cell]))} THEN {result}")
    return case(lines, text)


def code(dialect: Dialect, level: str, column: Column, cells: dict[str, int]) -> str:
    """Return a level's cell among `Levels`."""
    names = [name for name in column.categories if cells[name]]
    whens = [f"WHEN {dialect.text(name)} THEN {cells[name]}" for name in names]
    unseen = unseen_cell(column)
    filled = f"CASE {level} {' '.join(whens)} ELSE {unseen} END" if whens else unseen
    return f"CASE WHEN {level} IS NULL THEN 0 ELSE {filled} END"
