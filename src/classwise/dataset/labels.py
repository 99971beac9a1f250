"""Finding the target's form and classes in a labelled table."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from classwise.columns.normalization import (
    MISSING,
    MISSING_OR_PLACEHOLDER,
    NO,
    YES,
    normalized_text,
    trimmed_text,
)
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
_STRAY_SHARE = 0.1
_IMBALANCE = 10


def select_columns(
    raw: RawTable, wanted: str | Sequence[str], option: str, labels: Collection[str] = ()
) -> list[str]:
    """Return the columns for some names, patterns such as `label_*`, or lists joined by commas.

    A pattern passes over the `labels`.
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
    elif len(names) > 1 and all(map(_is_flag, cells)):
        outputs = tuple(Output(name, (0, 1), 1, "int64") for name in names)
        target = Target(tuple(names), "multilabel", outputs, None, blank_is_empty)
    else:
        outputs = tuple(_find_output(raw, column, notes) for column in cells)
        target = Target(tuple(names), "single" if len(names) == 1 else "multioutput", outputs)
    return (target if positive is None else _with_positive(target, positive)), notes


def _is_flag(cells: pl.Series) -> bool:
    keys = {normalized_text(cell) for cell in distinct_cells(cells)[0][1:]}
    return keys <= YES | NO | MISSING


def _find_separator(cells: pl.Series) -> str | None:
    """Return a mark that splits cells into labels which mostly also stand alone in other cells."""
    if cells.dtype == pl.List:
        return ","
    if cells.dtype != pl.String:
        return None
    distinct = {cell.strip() for cell in cells.head(50_000).drop_nulls().unique().to_list()}
    for mark in ",;|":
        joined = [cell for cell in distinct if mark in cell]
        parts = {part.strip() for cell in joined for part in cell.split(mark)}
        is_decimal = mark == "," and all(re.fullmatch(r"\d+,\d+", cell) for cell in joined)
        if len(joined) >= 3 and len(parts & distinct) >= 0.7 * len(parts) and not is_decimal:
            return mark
    return None


def _joined_outputs(raw: RawTable, cells: pl.Series, separator: str) -> tuple[Output, ...]:
    sets, places = distinct_label_sets(cells, separator)
    counts: Counter[str] = Counter()
    for labels, size in zip(sets, np.bincount(places, minlength=len(sets)).tolist(), strict=True):
        counts.update(dict.fromkeys(labels or (), size))
    names = sorted(_merge_spellings(counts)[0])
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(
            f"{raw.name}: column {cells.name!r} has {count_of(len(names), 'label')} when split at "
            f"{separator!r}, and needs from 2 to {MAX_CLASSES:,}. Check --label-separator."
        )
    return tuple(Output(name, (0, 1), 1, "int64") for name in names)


def _find_output(raw: RawTable, cells: pl.Series, notes: list[str]) -> Output:
    distinct, places = distinct_cells(cells)
    counts: Counter[str] = Counter()
    given: dict[str, object] = {}
    sizes = np.bincount(places, minlength=len(distinct)).tolist()
    _refuse_quantities(raw, cells.name, distinct[1:], sizes[1:])
    padded = []
    for cell, size in sorted(zip(distinct[1:], sizes[1:], strict=True), key=lambda pair: -pair[1]):
        if (text := trimmed_text(cell)) and cell == cell:
            padded += (
                [f"{quote(given[text] if cell == text else cell)} as {text!r}"]
                if text in given
                else []
            )
            counts[text] += size
            given.setdefault(text, cell)
    for gap in _find_gaps(counts):
        notes.append(f"{gap!r} in column {cells.name!r} is read as no label, not as a class.")
        del counts[gap]
    counts, merged = _merge_spellings(counts)
    if padded or merged:
        notes.append(f"In column {cells.name!r}, read {list_some(padded + merged)}.")
    spellings = Counter(map(normalized_text, counts))
    if twins := sorted(
        (text for text in counts if spellings[normalized_text(text)] > 1), key=normalized_text
    ):
        notes.append(
            f"In column {cells.name!r}, {list_some(list(map(repr, twins)), 4)} are different "
            "classes, as each is common. If case does not matter, spell them alike."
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


def _refuse_quantities(raw: RawTable, name: str, distinct: list, sizes: list[int]) -> None:
    count, n_rows = len(distinct), sum(sizes)
    if count <= _FEW_CLASSES:
        return
    numbers = [parse_number(cell) for cell in distinct[:: max(count // 200, 1)]]
    numbers = [number for number in numbers if isinstance(number, float)]
    is_numeric = len(numbers) >= 0.9 * min(count, 200)
    has_fractions = is_numeric and any(number % 1 for number in numbers)  # type: ignore[operator]
    # A quantity has tails of values that occur once; numbered classes of a few rows each do not.
    has_tails = is_numeric and count > max(100, n_rows / 5) and sizes.count(1) > count / 50
    is_sparse = count > n_rows / 2 or has_tails
    if not (has_fractions or is_sparse or count > MAX_CLASSES):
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


def _find_gaps(counts: Counter[str]) -> list[str]:
    """Return the labels that stand for "not labelled", given what the other labels are."""
    doubtful = [text for text in counts if normalized_text(text) in MISSING_OR_PLACEHOLDER]
    others = [text for text in counts if normalized_text(text) not in MISSING_OR_PLACEHOLDER]
    are_values = all(
        normalized_text(text) in YES | NO or isinstance(parse_number(text), float)
        for text in others
    )
    if are_values and len(others) >= 2:
        return doubtful
    # Beside other short codes, NA is North America or Namibia; and "None" is a grade like "Mild".
    are_codes = any(re.fullmatch("[A-Z]{2,5}", text) for text in others)
    gaps = [
        text
        for text in doubtful
        if normalized_text(text) in MISSING and not (are_codes and text == "NA")
    ]
    return gaps if len(counts) - len(gaps) >= 2 else [text for text in gaps if text == "?"]


def _merge_spellings(counts: Counter[str]) -> tuple[Counter[str], list[str]]:
    """Count a spelling with the commonest one that differs from it only in case.

    Two common spellings stay apart, as `a` and `A` do among letters, unless they are words and a
    rare one shows that the column was typed without care for case.
    """
    usual: dict[str, str] = {}
    ordered = sorted(counts, key=lambda text: (-counts[text], text))
    mains = {text: usual.setdefault(normalized_text(text), text) for text in ordered}
    others = [text for text in ordered if text != mains[text]]
    strays = {
        text
        for text in others
        if counts[text] <= max(_STRAY_SHARE * counts[mains[text]], counts[mains[text]] > 3)
    }
    is_careless = any(len(text) > 2 for text in strays)
    strays |= {text for text in others if len(text) > 1 and normalized_text(text) in YES | NO}
    strays |= {text for text in others if len(text) > 2 and is_careless}
    merged: Counter[str] = Counter()
    for text in ordered:
        merged[mains[text] if text in strays else text] += counts[text]
    return merged, [f"{text!r} as {mains[text]!r}" for text in others if text in strays]


def _typed_classes(given: list, cells: pl.Series, typed: bool) -> tuple[list, str]:
    """Return the classes in their own type: in a text file, numbers if they print the same."""
    if not isinstance(given[0], str):
        dtype = cells.head(0).to_numpy().dtype.name
        return given, dtype if dtype[:3] in (
            "int",
            "uin",
            "boo",
        ) or dtype == "float32" else "float64"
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
    if target.form == "single" and sizes[largest] >= _IMBALANCE * sizes[smallest]:
        notes.append(
            f"The classes are imbalanced: {largest!r} has {sizes[largest]:,} rows and {smallest!r} "
            f"has {sizes[smallest]:,}. Judge by recall for each class, not by accuracy alone."
        )
    return notes
