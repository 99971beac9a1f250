"""Finding the target's form and classes in a labelled table."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from classwise.columns.markers import MISSING, MISSING_OR_PLACEHOLDER, NO, YES
from classwise.columns.normalization import normalized_text, trimmed_text
from classwise.columns.numbers import parse_number
from classwise.dataset.target import Output, Target, distinct_cells, distinct_label_sets
from classwise.errors import InputError
from classwise.io.names import find_columns
from classwise.io.raw import RawTable
from classwise.messages import count_of, list_some, quote, suggest
from classwise.metrics.labels import default_positive

MAX_CLASSES = 2000
_FEW_CLASSES = 20
_RARE_ROWS = 5
_RARE_VARIANT_SHARE = 0.1
_IMBALANCE_RATIO = 10


def select_columns(
    raw: RawTable, wanted: str | Sequence[str], option: str, labels: Collection[str] = ()
) -> list[str]:
    """Return the columns for some names, patterns such as `label_*`, or lists joined by commas.

    A pattern does not match the `labels`.
    """
    columns, names = raw.frame.columns, []
    present = set(columns)
    for item in map(str, [wanted] if isinstance(wanted, str | int) else wanted):
        if item in present:
            names.append(item)
        elif "*" in item and (matches := [name for name in columns if fnmatchcase(name, item)]):
            names += [name for name in matches if name not in labels]
        elif "," in item and not any("," in name for name in columns):
            names += select_columns(raw, [part.strip() for part in item.split(",")], option, labels)
        else:
            names += find_columns(raw, [item], f"named by {option}")
    return list(dict.fromkeys(names))


def find_target(
    raw: RawTable, names: list[str], separator: str | None, blank_is_empty: bool, positive: object
) -> tuple[Target, list[str]]:
    """Describe the target that the named columns hold, with notes on how it was read."""
    notes: list[str] = []
    cells = [raw.frame.get_column(name) for name in names]
    if separator and len(names) > 1:
        raise InputError("--label-separator splits one column. Give --target only that column.")
    if len(names) == 1 and separator is None and (separator := _find_separator(cells[0])):
        notes.append(
            f"Column {names[0]!r} holds labels joined by {separator!r}, so a row can have several. "
            "To take each whole cell as one class, set --label-separator none."
        )
    if separator and separator != "none":
        outputs = _joined_outputs(raw, cells[0], separator)
        target = Target(tuple(names), "multilabel", outputs, separator, blank_is_empty)
    elif len(names) > 1 and all(map(_is_indicator, cells)):
        outputs = tuple(Output(name, (0, 1), 1, "int64") for name in names)
        target = Target(tuple(names), "multilabel", outputs, None, blank_is_empty)
    else:
        outputs = tuple(_find_output(raw, column, notes) for column in cells)
        target = Target(tuple(names), "single" if len(names) == 1 else "multioutput", outputs)
    return (target if positive is None else _with_positive(target, positive)), notes


def _is_indicator(cells: pl.Series) -> bool:
    keys = {normalized_text(cell) for cell in distinct_cells(cells)[0][1:]}
    return keys <= YES | NO | MISSING


def _find_separator(cells: pl.Series) -> str | None:
    """Return a character that splits cells into labels which mostly also occur alone."""
    if cells.dtype == pl.List:
        return ","
    if cells.dtype != pl.String:
        return None
    distinct = {cell.strip() for cell in cells.head(50_000).drop_nulls().unique().to_list()}
    for separator in ",;|":
        joined = [cell for cell in distinct if separator in cell]
        parts = {part.strip() for cell in joined for part in cell.split(separator)}
        is_decimal = separator == "," and all(re.fullmatch(r"\d+,\d+", cell) for cell in joined)
        if len(joined) >= 3 and len(parts & distinct) >= 0.7 * len(parts) and not is_decimal:
            return separator
    return None


def _joined_outputs(raw: RawTable, cells: pl.Series, separator: str) -> tuple[Output, ...]:
    sets, inverse = distinct_label_sets(cells, separator)
    counts: Counter[str] = Counter()
    for labels, size in zip(sets, np.bincount(inverse, minlength=len(sets)).tolist(), strict=True):
        counts.update(dict.fromkeys(labels or (), size))
    names = sorted(_merge_spellings(counts)[0])
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(
            f"{raw.name}: column {cells.name!r} has {count_of(len(names), 'label')} when split at "
            f"{separator!r}, and needs from 2 to {MAX_CLASSES:,}. Check --label-separator."
        )
    return tuple(Output(name, (0, 1), 1, "int64") for name in names)


def _count_classes(
    name: str, cells: list, sizes: list[int], notes: list[str]
) -> tuple[Counter[str], dict[str, object]]:
    """Return the rows of each class by its text, and the most frequent cell for each text."""
    counts: Counter[str] = Counter()
    given: dict[str, object] = {}
    padded = []
    for cell, size in sorted(zip(cells, sizes, strict=True), key=lambda pair: -pair[1]):
        if (text := trimmed_text(cell)) and cell == cell:  # NaN is not equal to itself.
            if text in given:
                padded.append(f"{quote(given[text] if cell == text else cell)} as {text!r}")
            counts[text] += size
            given.setdefault(text, cell)
    for marker in _missing_markers(counts):
        notes.append(f"{marker!r} in column {name!r} is read as no label, not as a class.")
        del counts[marker]
    counts, merged = _merge_spellings(counts)
    if padded or merged:
        notes.append(f"In column {name!r}, read {list_some(padded + merged)}.")
    return counts, given


def _find_output(raw: RawTable, cells: pl.Series, notes: list[str]) -> Output:
    distinct, inverse = distinct_cells(cells)
    sizes = np.bincount(inverse, minlength=len(distinct)).tolist()
    _refuse_regression(raw, cells.name, distinct[1:], sizes[1:])
    counts, given = _count_classes(cells.name, distinct[1:], sizes[1:], notes)
    n_spellings = Counter(map(normalized_text, counts))
    if variants := [text for text in counts if n_spellings[normalized_text(text)] > 1]:
        shown = list_some(list(map(repr, sorted(variants, key=normalized_text))), 4)
        notes.append(
            f"In column {cells.name!r}, {shown} are different classes, as each is common. "
            "If case does not matter, spell them alike."
        )
    if len(counts) < 2:
        found = f"only the class {quote(next(iter(counts)))}" if counts else "no labels"
        raise InputError(
            f"{raw.name}: column {cells.name!r} has {found}. A classifier needs rows of at least "
            "two classes; check --target."
        )
    values, dtype = _typed_classes([given[text] for text in counts], cells, raw.typed)
    classes, totals = zip(*sorted(zip(values, counts.values(), strict=True)), strict=True)
    positive = int(default_positive(classes, np.array(totals))) if len(classes) == 2 else None
    return Output(cells.name, classes, positive, dtype)


def _refuse_regression(raw: RawTable, name: str, distinct: list, sizes: list[int]) -> None:
    count, n_rows = len(distinct), sum(sizes)
    if count <= _FEW_CLASSES:
        return
    numbers = [parse_number(cell) for cell in distinct[:: max(count // 200, 1)]]
    numbers = [number for number in numbers if isinstance(number, float)]
    is_numeric = len(numbers) >= 0.9 * min(count, 200)
    has_fractions = is_numeric and any(number % 1 for number in numbers)  # type: ignore[operator]
    # A continuous target has many values that occur once, and numbered classes do not.
    has_tails = is_numeric and count > max(100, n_rows / 5) and sizes.count(1) > count / 50
    mostly_unique = count > n_rows / 2 or has_tails
    if not (has_fractions or mostly_unique or count > MAX_CLASSES):
        return
    found = f"{raw.name}: column {name!r} has {count:,} different values in {n_rows:,} rows"
    if is_numeric:
        raise InputError(
            f"{found}, such as {quote(distinct[count // 2])}. This looks like regression, not "
            "classification. Group the values into a few bands, or check --target."
        )
    raise InputError(
        f"{found}, too many to be classes (the limit is {MAX_CLASSES:,}, with two rows each on "
        "average). Check --target; if a cell joins several labels, set --label-separator."
    )


def _missing_markers(counts: Counter[str]) -> list[str]:
    """Return the labels that stand for "not labelled", given what the other labels are."""
    keys = {text: normalized_text(text) for text in counts}
    candidates = [text for text in counts if keys[text] in MISSING_OR_PLACEHOLDER]
    others = [text for text in counts if text not in candidates]
    are_values = (keys[t] in YES | NO or isinstance(parse_number(t), float) for t in others)
    if len(others) >= 2 and all(are_values):
        return candidates
    # Beside other short codes, NA is North America or Namibia; and "None" is a grade like "Mild".
    are_codes = any(re.fullmatch("[A-Z]{2,5}", text) for text in others)
    markers = [t for t in candidates if keys[t] in MISSING and not (are_codes and t == "NA")]
    return markers if len(counts) - len(markers) >= 2 else [t for t in markers if t == "?"]


def _merge_spellings(counts: Counter[str]) -> tuple[Counter[str], list[str]]:
    """Count a spelling with the most frequent one that differs from it only in case.

    Two common spellings stay apart, as `a` and `A` do among letters, unless they are words and a
    rare one shows that the column was typed without care for case.
    """
    first_by_key: dict[str, str] = {}
    ordered = sorted(counts, key=lambda text: (-counts[text], text))
    canonical = {text: first_by_key.setdefault(normalized_text(text), text) for text in ordered}
    others = [text for text in ordered if text != canonical[text]]
    variants = {text for text in others if _is_rare_variant(counts[text], counts[canonical[text]])}
    case_varies = any(len(text) > 2 for text in variants)
    variants |= {text for text in others if len(text) > 1 and normalized_text(text) in YES | NO}
    variants |= {text for text in others if len(text) > 2 and case_varies}
    merged: Counter[str] = Counter()
    for text in ordered:
        merged[canonical[text] if text in variants else text] += counts[text]
    return merged, [f"{text!r} as {canonical[text]!r}" for text in others if text in variants]


def _is_rare_variant(n_rows: int, n_main_rows: int) -> bool:
    return n_rows <= _RARE_VARIANT_SHARE * n_main_rows or (n_rows <= 1 and n_main_rows > 3)


def _typed_classes(given: list, cells: pl.Series, typed: bool) -> tuple[list, str]:
    """Return the classes in their own type: in a text file, numbers if they print the same."""
    if not isinstance(given[0], str):
        dtype = cells.head(0).to_numpy().dtype.name
        return given, dtype if dtype.startswith(("int", "uint", "bool", "float32")) else "float64"
    texts = [cell.strip() for cell in given]
    if not typed and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts):
        return [int(text) for text in texts], "int64"
    are_numbers = not typed and all(re.fullmatch(r"-?[0-9]{1,15}\.[0-9]+", text) for text in texts)
    if are_numbers and all(repr(float(text) + 0.0) == text for text in texts):
        return [float(text) for text in texts], "float64"
    return texts, "object"


def _with_positive(target: Target, positive: object) -> Target:
    output = target.outputs[0]
    if target.n_classes != (2,):
        raise InputError(
            f"--positive needs one target with two classes, which {list_some(list(target.columns))}"
            " is not. Leave it out."
        )
    if (index := output.find(positive)) is None:
        raise InputError(
            f"--positive {quote(positive)} is not a class of column {output.name!r}. "
            f"{suggest(str(positive), map(str, output.classes))}"
        )
    return replace(target, outputs=(replace(output, positive=index),))


def class_sizes(target: Target, y: np.ndarray) -> dict[str, int]:
    """Return the rows of each class, or of each label in multi-label data."""
    pairs = zip(y.T, target.n_classes, strict=True)
    counts = [np.bincount(labels, minlength=n_classes) for labels, n_classes in pairs]
    sizes = np.concatenate([count[1:] if target.multilabel else count for count in counts])
    return dict(zip(map(str, target.class_names), sizes.tolist(), strict=True))


def describe_balance(target: Target, y: np.ndarray) -> list[str]:
    """Return notes on rare classes and on imbalance."""
    sizes, notes = class_sizes(target, y), []
    if rare := [f"{name!r} ({size})" for name, size in sizes.items() if size < _RARE_ROWS]:
        notes.append(f"Too few rows to learn or judge well: {list_some(rare)}.")
    largest, smallest = max(sizes, key=sizes.__getitem__), min(sizes, key=sizes.__getitem__)
    if target.form == "single" and sizes[largest] >= _IMBALANCE_RATIO * sizes[smallest]:
        notes.append(
            f"The classes are imbalanced: {largest!r} has {sizes[largest]:,} rows and {smallest!r} "
            f"has {sizes[smallest]:,}. Judge by recall for each class, not by accuracy alone."
        )
    return notes
