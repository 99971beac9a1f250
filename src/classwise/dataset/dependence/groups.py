"""Finding a person or thing that recurs, in a column of its own or inside an ID.

A recurring value marks a group if its label hardly varies, or if the other columns identify it and
the quick model scores clearly worse on values that it has not seen. Any other is taken for a code
that new rows will share, such as a shop's. Numbers must also behave as names do: unlike a
measurement's, their neighbouring values have nothing in common.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from classwise.columns.format_inference import ParsedColumn
from classwise.dataset.dependence.quick_model import Gap, holding_out, random_folds
from classwise.dataset.dependence.rows import Rows, whole_groups
from classwise.dataset.duplicates import group_codes
from classwise.runtime.sampling import sample_rows

_MAX_ROWS, _MAX_COLUMNS = 60_000, 100
_MIN_CODES, _MIN_WORDS = 8, 20  # Recurring values; a few words are usually a plain category.
_MAX_GROUP_SHARE = 0.25
_CONSTANT_LABEL = 0.8  # The intraclass correlation from which a label hardly varies.
_SIMILAR_LABEL = 0.6
_MIN_Z = 4.0
_IDENTIFIED = 0.5
_IDENTIFIED_AMONG, _IDENTIFYING_ROWS = 50, 400
_MIN_GAP = 0.05
_MAX_FITTED = 2
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_MAX_TOKENS, _MAX_SPACES = 8, 2.5


@dataclass(frozen=True, eq=False)
class Recurring:
    """A column, or a part of it, whose values recur.

    `codes` numbers the `values` of the `rows` that share theirs, in order of size, and `y` is those
    rows' labels. `key` gives the values from the column.
    """

    column: pl.Series
    key: pl.Expr
    is_part: bool
    is_id: bool
    rows: np.ndarray
    codes: np.ndarray
    y: np.ndarray

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def is_number(self) -> bool:
        return self.column.dtype.is_numeric() and not self.is_id

    @cached_property
    def counts(self) -> np.ndarray:
        """The rows of each value and class."""
        k = self.y.max() + 1
        return np.bincount(self.codes * k + self.y, minlength=k * (self.codes.max() + 1)).reshape(
            -1, k
        )

    @cached_property
    def correlation(self) -> float:
        """The label's intraclass correlation: Fleiss's kappa between the rows of a value."""
        agreeing = (self.counts * (self.counts - 1)).sum(axis=1) / (self.counts.sum(axis=1) - 1)
        return self._beyond_chance(agreeing.sum() / len(self.y))

    @cached_property
    def shifts_label(self) -> bool:
        """Whether `correlation` is clearly above zero."""
        sizes = self.counts.sum(axis=1)
        standard_error = np.sqrt((2 * sizes / (sizes - 1)).sum()) / len(self.y)
        return bool(self.correlation > _MIN_Z * standard_error)

    @cached_property
    def is_quantity(self) -> bool:
        """Whether it is a number whose neighbouring values have similar labels."""
        shares = self.counts / self.counts.sum(axis=1, keepdims=True)
        sizes = self.counts.sum(axis=1)
        agreement = (shares[1:] * shares[:-1]).sum(axis=1)
        between = self._beyond_chance(np.average(agreement, weights=sizes[1:] + sizes[:-1]))
        return self.is_number and self.shifts_label and between > self.correlation / 2

    def _beyond_chance(self, agreement: float) -> float:
        chance = ((np.bincount(self.y) / len(self.y)) ** 2).sum()
        return float((agreement - chance) / (1 - chance)) if chance < 1 else 0.0

    @cached_property
    def groups(self) -> np.ndarray:
        """The group of every row of the table."""
        return group_codes(self.column.to_frame("cell").select(self.key).to_series())


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's group, the column that gives it, and why. `is_label` if that is no measurement."""

    groups: np.ndarray
    column: str | None
    reason: str
    is_label: bool = False


def find_recurring(
    columns: Sequence[ParsedColumn], ids: Collection[str], rows: Rows
) -> list[Recurring]:
    """Return the columns, and the parts of IDs, that have enough values that recur."""
    sample = rows.index
    if len(sample) > _MAX_ROWS:
        sample = sample[sample_rows(len(sample), _MAX_ROWS)]
    columns = [one for one in columns if one.column.kind in ("number", "category", "text")]
    # In a very wide table, what names a row is among its words or its first numbers.
    columns.sort(key=lambda one: one.column.kind == "number" and one.column.name not in ids)
    found = []
    for parsed in columns[:_MAX_COLUMNS]:
        if 0 < len(parsed.column.categories) < _MIN_CODES:
            continue
        cells, is_id = parsed.values.gather(sample), parsed.column.name in ids
        if not is_id and _is_prose(cells):
            continue
        for is_part, key in enumerate(_keys(cells, is_id)):
            values = cells.to_frame("cell").select(key).to_series()
            least = _MIN_CODES if is_id or _has_digits(values) else _MIN_WORDS
            if (recurring := _recurring_rows(values, least)) is not None:
                where, codes = sample[recurring[0]], recurring[1]
                is_name = is_id or bool(is_part)
                y = rows.classes[where]
                found.append(Recurring(parsed.values, key, bool(is_part), is_name, where, codes, y))
    return found


def _keys(cells: pl.Series, is_id: bool) -> Iterator[pl.Expr]:
    """Yield the whole cell, and for an ID its leading parts and each later part."""
    cell = pl.col("cell")
    yield cell
    if cells.dtype.is_numeric():
        yield from (cell // 10**digits for digits in (1, 2, 3) if is_id and _has_gaps(cells))
        return
    examples = cells.drop_nulls().head(50).cast(pl.String).to_list()
    n_tokens = int(np.median([len(_TOKEN.findall(one)) for one in examples] or [0]))
    is_compound = _has_digits(cells) and cells.n_unique() > len(cells) / 10
    if (is_id or is_compound) and 1 < n_tokens <= _MAX_TOKENS:
        tokens = cell.cast(pl.String).str.extract_all(_TOKEN.pattern)
        for i in range(1, n_tokens):
            yield tokens.list.head(i).list.join(" ")
            yield tokens.list.get(i, null_on_oob=True)


def _is_prose(cells: pl.Series) -> bool:
    """Whether cells have more words than a name does."""
    spaces = cells.drop_nulls().head(200).cast(pl.String).str.count_matches(" ")
    return spaces.sum() > _MAX_SPACES * len(spaces)


def _has_gaps(numbers: pl.Series) -> bool:
    """Whether IDs skip most numbers, as a person's number with a visit's after it does."""
    values = numbers.drop_nulls().to_numpy()
    return len(values) > 0 and np.ptp(values) > 1.2 * len(values)


def _has_digits(values: pl.Series) -> bool:
    cells = values.drop_nulls().head(50).cast(pl.String)
    return cells.str.contains(r"\d").sum() > 0.9 * len(cells)


def _recurring_rows(values: pl.Series, least: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the positions of the cells that recur and their codes, if there are enough."""
    filled = np.flatnonzero(values.is_not_null().to_numpy())
    values = values.drop_nulls().to_physical()
    keys = (values if values.dtype.is_numeric() else values.hash()).to_numpy()
    _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    recurs = counts > 1
    n_recurring = counts[recurs].sum()
    if recurs.sum() < least or n_recurring < 0.02 * len(keys):
        return None
    if counts.max() > _MAX_GROUP_SHARE * n_recurring:
        return None
    return filled[recurs[codes]], (np.cumsum(recurs) - 1)[codes[recurs[codes]]]


def find_groups(candidates: Sequence[Recurring], rows: Rows) -> Grouping | None:
    """Return the groups that new rows will not share with training, if there are any."""
    # The first test spares grouping all rows by each of the columns that cannot be the classes.
    candidates = [
        one
        for one in candidates
        if one.correlation < _SIMILAR_LABEL or rows.can_hold_out(one.groups)
    ]
    constant = [one for one in candidates if _has_constant_label(one, rows)]
    if constant:
        return _grouping(_likeliest(constant)[0], "its label hardly varies")
    identified = [one for one in candidates if _is_identified(one, rows) and _is_widespread(one)]
    for one in _likeliest(identified)[:_MAX_FITTED]:
        if (found := _on_new_values(one, rows, without=[one.name])).exceeds(_MIN_GAP):
            return _grouping(one, f"the other columns identify it, and on new ones {found}")
    # An ID is no input, so there is no estimate for known values to prefer.
    named = [one for one in candidates if one.is_id and not one.is_part and one.shifts_label]
    return _grouping(_likeliest(named)[0], "its rows have similar labels") if named else None


def _has_constant_label(one: Recurring, rows: Rows) -> bool:
    if one.correlation < _CONSTANT_LABEL or not one.shifts_label:
        return False
    # A few codes that each give the label are a strong category, and so is a quantity.
    is_plain = one.is_quantity or (len(one.counts) < _MIN_WORDS and not one.is_id)
    return not is_plain or _is_identified(one, rows)


def _is_widespread(one: Recurring) -> bool:
    """Whether most rows share their value, or those that do share much. A few relatives do not."""
    return (
        one.correlation > _SIMILAR_LABEL or np.mean(np.bincount(one.groups)[one.groups] > 1) > 0.5
    )


def _likeliest(candidates: Sequence[Recurring]) -> list[Recurring]:
    """Sort by the label's correlation, roughly; then names before numbers, and larger groups."""
    best = max((one.correlation for one in candidates), default=0.0)

    def key(one: Recurring) -> tuple[float, bool, bool, int]:
        shortfall = (best - one.correlation) // 0.1
        return shortfall, not _is_label(one), one.is_number, len(one.counts)

    return sorted(candidates, key=key)


def _is_label(one: Recurring) -> bool:
    """Whether the values only name the groups. Weight or income, say, also measures them."""
    if not one.is_number:
        return True
    distinct = np.unique(one.column.gather(one.rows).to_numpy())
    is_consecutive = np.mean(np.diff(distinct) == 1) > 0.9
    return bool(is_consecutive or (np.mean(distinct % 1 == 0) > 0.8 and not one.is_quantity))


def _grouping(one: Recurring, evidence: str) -> Grouping:
    what = f"A part of {one.name!r}" if one.is_part else f"A value of {one.name!r}"
    reason = f"{what} recurs in several rows, and {evidence}."
    return Grouping(one.groups, one.name, reason, _is_label(one))


def _is_identified(one: Recurring, rows: Rows) -> bool:
    """Whether, among some of the values, a row's nearest neighbour usually has the same one.

    Other codes are left out, since a hierarchy of them says nothing about the rows. So that a few
    columns that are fixed for a person count among many that vary, each is scaled by its spread
    within the values.
    """
    n_values = len(one.counts)
    n_taken = min(n_values, _IDENTIFIED_AMONG)
    # Pairs of neighbouring values, to see whether those are alike too.
    taken = np.linspace(0, n_values - 2, n_taken // 2).astype(int)
    positions = np.flatnonzero(np.isin(one.codes, [*taken, *taken + 1]))
    positions = whole_groups(positions, one.codes, _IDENTIFYING_ROWS, n_taken)
    _, codes, sizes = np.unique(one.codes[positions], return_inverse=True, return_counts=True)
    others = [feature.column for feature in rows.features if feature.is_code]
    X = rows.matrix(one.rows[positions], without=[one.name, *others])
    members = codes == np.arange(len(sizes))[:, None]
    deviations = X - (members @ X / sizes[:, None])[codes]
    within = (deviations**2).sum(axis=0) / max(1, len(X) - len(sizes))
    X = X / np.sqrt(within + 0.15 * X.var(axis=0) + 1e-6)
    distances = (X**2).sum(axis=1) - 2 * X @ X.T
    np.fill_diagonal(distances, np.inf)
    shuffled = np.random.default_rng(0).permutation(len(X))  # Breaks ties at random.
    nearest = shuffled[distances[:, shuffled].argmin(axis=1)]
    apart = abs(codes[nearest] - codes)[sizes[codes] > 1]
    same, near = np.mean(apart == 0), np.mean((apart > 0) & (apart <= 2))
    is_measurement = one.is_number and near > same / 4
    return bool(same > _IDENTIFIED and not is_measurement)


def _on_new_values(one: Recurring, rows: Rows, without: Collection[str]) -> Gap:
    sample = whole_groups(rows.index, one.groups, rows.sample_size, _IDENTIFIED_AMONG)
    X, y = rows.matrix(sample, without), rows.classes[sample]
    return holding_out(X, y, random_folds(one.groups[sample]), sample)


def shared_code_notes(candidates: Sequence[Recurring], rows: Rows) -> list[str]:
    """Give the estimate for new values of the code that matters most, if that is clearly worse."""
    inputs = {feature.column for feature in rows.features if feature.n_levels >= _MIN_WORDS}
    codes = [one for one in candidates if one.name in inputs and not one.is_part]
    codes = [one for one in codes if one.shifts_label and one.correlation > _MIN_GAP]
    if not codes:
        return []
    one = max(codes, key=lambda one: one.correlation)
    if not (found := _on_new_values(one, rows, without=())).exceeds(_MIN_GAP):
        return []
    return [
        f"The estimate is for rows whose {one.name!r} training has seen. For new ones, {found}. "
        "If new rows will bring new values, name the column with --group."
    ]
