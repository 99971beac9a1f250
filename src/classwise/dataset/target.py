"""What a model predicts: its outputs and their classes, and reading them from labelled rows."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.column import plain_cells
from classwise.columns.declared_missing import blank_columns
from classwise.columns.markers import MISSING_OR_PLACEHOLDER, with_yes_no_synonyms
from classwise.columns.normalization import category_key, normalized_text, trimmed_text
from classwise.errors import InputError
from classwise.io.names import find_columns
from classwise.io.raw import RawTable
from classwise.messages import quote, suggest
from classwise.metrics.outcome import Outcome
from classwise.runtime.records import record, require

FORMS = ("single", "multilabel", "multioutput")
UNLABELLED = -1
_UNKNOWN = -2
_BLANK_CELLS = ("", "?", "nan", "n/a", "null")
_DTYPES = {"object", "bool", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


@record("output")
class Output:
    """One thing to predict.

    Attributes
    ----------
    name : str
        The target column, or one label of multi-label data.
    classes : tuple
        The classes in sorted order, as text, numbers or booleans. A label has (0, 1).
    positive : int or None
        With two classes, the index of the positive one.
    dtype : str
        The NumPy type in which the classes were given.
    """

    name: str
    classes: tuple
    positive: int | None = None
    dtype: str = "object"

    def check(self) -> None:
        """Raise `ValueError` unless the fields can be used."""
        plain = all(isinstance(label, str | int | float) for label in self.classes)
        require(isinstance(self.name, str) and plain, "an output's name and classes")
        require(len(set(self.classes)) == len(self.classes) >= 2, "two or more distinct classes")
        require(self.positive in (0, 1, None) and self.dtype in _DTYPES, "a known type of class")

    @cached_property
    def _lookups(self) -> tuple[Mapping[str, int], Mapping[str, int]]:
        exact = {trimmed_text(label): index for index, label in enumerate(self.classes)}
        normalized: dict[str, int] = {}
        for index, label in enumerate(self.classes):
            key = normalized_text(label)
            normalized[key] = _UNKNOWN if key in normalized else index
        return exact, with_yes_no_synonyms(normalized)

    def labels(self) -> np.ndarray:
        """Return the classes, in the type in which they were given."""
        return np.array(self.classes, dtype=self.dtype)

    def find(self, cell: object) -> int | None:
        """Return the index of the class that a cell names, whatever its padding, case or full stop.

        >>> Output("approved", ("no", "yes")).find(" Yes"), Output("pay", ("<5K", "5K")).find("5K.")
        (1, 1)
        """
        exact, normalized = self._lookups
        key = normalized_text(cell)
        loose_match = normalized.get(key, normalized.get(category_key(cell), _UNKNOWN))
        index = exact.get(trimmed_text(cell), loose_match)
        return None if index == _UNKNOWN else index


@record("target")
class Target:
    """The target columns and the outputs that they hold.

    Attributes
    ----------
    columns : tuple of str
        The columns of a labelled table.
    form : str
        "single"; "multilabel", from 0/1 columns or one of joined labels; or "multioutput".
    outputs : tuple of Output
    separator : str or None
        What joins the labels in one column.
    blank_is_empty : bool
        Whether a blank cell of multi-label data means "no label" rather than "not labelled".
    missing : tuple of str
        Values that the user has declared to be blanks.
    """

    columns: tuple[str, ...]
    form: str
    outputs: tuple[Output, ...]
    separator: str | None = None
    blank_is_empty: bool = False
    missing: tuple[str, ...] = ()

    def check(self) -> None:
        """Raise `ValueError` unless the columns and outputs belong together."""
        require(all(isinstance(name, str) for name in self.columns), "named target columns")
        require(self.outputs and all(isinstance(out, Output) for out in self.outputs), "outputs")
        require(self.form in FORMS and isinstance(self.separator, str | None), "a known target")
        require(all(isinstance(text, str) for text in self.missing), "blanks to be text")
        n_columns = 1 if self.separator else len(self.outputs)
        require(len(self.columns) == n_columns, "a target column for each output")

    @property
    def n_classes(self) -> tuple[int, ...]:
        """The number of classes of each output."""
        return tuple(len(output.classes) for output in self.outputs)

    @property
    def multilabel(self) -> bool:
        """Whether each output is one label, which a row has or lacks."""
        return self.form == "multilabel"

    @property
    def positive(self) -> int | None:
        """The index of the positive class, if there is one output with two classes."""
        return self.outputs[0].positive if self.form == "single" else None

    @property
    def class_names(self) -> tuple:
        """The classes of a single output, the labels, or "output: class" for several outputs."""
        if self.multilabel:
            return tuple(output.name for output in self.outputs)
        if self.form == "single":
            return self.outputs[0].classes
        return tuple(f"{out.name}: {label}" for out in self.outputs for label in out.classes)

    def outcome(
        self, y: np.ndarray, proba: np.ndarray, weight: np.ndarray | None, costs: np.ndarray | None
    ) -> Outcome:
        """Return probabilities with their true classes, as the metrics take them, undecided."""
        return Outcome(
            y, proba, None, self.n_classes, weight, self.positive, self.multilabel, costs
        )

    def encode(self, raw: RawTable) -> tuple[np.ndarray, np.ndarray]:
        """Return every row's class indices, int32 (n, n_outputs), and which rows are labelled.

        An unlabelled row holds zeros. A class that training did not have is an error.

        >>> target = Target(("y",), "single", (Output("y", ("no", "yes"), 1),))
        >>> y, labelled = target.encode(RawTable(pl.DataFrame({"y": ["yes", "?", "No"]})))
        >>> y.ravel().tolist(), labelled.tolist()
        ([1, 0, 0], [True, False, True])
        """
        remedy = "To score rows that have no labels, use predict."
        names = find_columns(raw, self.columns, "which holds the labels", remedy)
        raw = blank_columns(raw, dict.fromkeys(names, self.missing))
        if self.separator:
            y = self._encode_joined(raw, names[0])
        else:
            pairs = zip(names, self.outputs, strict=True)
            y = np.column_stack([_encode_column(raw, name, output) for name, output in pairs])
        if self.blank_is_empty:
            return np.maximum(y, 0), np.ones(len(y), bool)
        labelled = (y != UNLABELLED).all(axis=1)
        y[~labelled] = 0
        return y, labelled

    def _encode_joined(self, raw: RawTable, name: str) -> np.ndarray:
        sets, inverse = distinct_label_sets(raw.frame.get_column(name), self.separator or "")
        known = Output(name, tuple(output.name for output in self.outputs))
        indicators = np.zeros((len(sets), len(self.outputs)), np.int32)
        for position, labels in enumerate(sets):
            if labels is None:
                indicators[position] = UNLABELLED
            for label in labels or ():
                if (index := known.find(label)) is None:
                    raise _unknown_class(raw, int(np.argmax(inverse == position)), label, known)
                indicators[position, index] = 1
        return indicators[inverse]


def distinct_cells(cells: pl.Series) -> tuple[list[Any], np.ndarray]:
    """Return a column's distinct cells with None first, and each row's index among them."""
    cells = plain_cells(cells)
    if cells.dtype.is_temporal() or cells.dtype == pl.Binary:
        cells = cells.cast(pl.String, strict=False)
    distinct = cells.drop_nulls().unique().sort()
    if distinct.is_empty():
        return [None], np.zeros(len(cells), np.intp)
    inverse = cells.replace_strict(distinct, np.arange(1, len(distinct) + 1), default=0)
    return [None, *distinct.to_list()], inverse.to_numpy()


def distinct_label_sets(
    cells: pl.Series, separator: str
) -> tuple[list[list[str] | None], np.ndarray]:
    """Like `distinct_cells`, with each cell split into its labels, or None if it is blank."""
    is_list = cells.dtype == pl.List
    if is_list:
        cells = cells.cast(pl.List(pl.String)).list.join(separator)
    distinct, inverse = distinct_cells(cells)
    sets: list[list[str] | None] = []
    for cell in distinct:
        text = "" if cell is None else trimmed_text(cell)
        # Python writes a list into a cell as ['a', 'b'].
        is_list_literal = text[:1] == "[" and text[-1:] == "]"
        parts = (text[1:-1] if is_list_literal else text).split(separator)
        labels = [trimmed_text(part.strip(" '\"") if is_list_literal else part) for part in parts]
        is_blank = cell is None or (not is_list and normalized_text(text) in _BLANK_CELLS)
        sets.append(None if is_blank else [label for label in labels if label])
    return sets, inverse


def _encode_column(raw: RawTable, name: str, output: Output) -> np.ndarray:
    distinct, inverse = distinct_cells(raw.frame.get_column(name))
    indices = np.full(len(distinct), UNLABELLED, np.int32)
    for position, cell in enumerate(distinct[1:], 1):
        if (index := output.find(cell)) is not None:
            indices[position] = index
        elif normalized_text(cell) not in MISSING_OR_PLACEHOLDER:
            raise _unknown_class(raw, int(np.argmax(inverse == position)), cell, output)
    return indices[inverse]


def _unknown_class(raw: RawTable, row: int, cell: object, output: Output) -> InputError:
    return InputError(
        f"{raw.name}, {raw.where(row)}: {quote(cell)} in column {output.name!r} is not a class "
        f"that the model was trained on. {suggest(str(cell), map(str, output.classes))} "
        "Correct or remove such rows, or train on data that has the class."
    )
