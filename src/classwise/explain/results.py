"""An explanation, and its forms as text, HTML and JSON."""

from dataclasses import dataclass
from datetime import datetime
from html import escape
from itertools import zip_longest
from typing import Any

from classwise.explain.formatting import format_value

HEADERS = ("Column", "Value", "Effect", "")

_MOST_COLUMNS, _MOST_PIECES, _PIECES_A_REASON = 15, 6, 3
_NOTHING = 1e-12


@dataclass(frozen=True)
class Piece:
    """A word of a text or a region of an image, and its part of that column's effect."""

    name: str
    effect: float


@dataclass(frozen=True)
class Contribution:
    """How far one column's `value` moved the probability. `shown` is the cell as it was written."""

    column: str
    value: Any
    effect: float
    shown: str
    pieces: tuple[Piece, ...] = ()

    def __str__(self) -> str:
        names = [repr(piece.name) for piece in self.pieces if piece.effect > 0][:_PIECES_A_REASON]
        what = f"{self.column}: {', '.join(names)}" if names else f"{self.column} is {self.shown}"
        return f"{what} ({self.effect:+.2g})"


@dataclass(frozen=True)
class Change:
    """One column's part in a change that turns the decision."""

    column: str
    old: Any
    new: Any
    shown: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why one row got its decision. `base` plus the effects is `score`.

    Attributes
    ----------
    output : str
        The target column, or one label of multi-label data.
    prediction
        The decided class; for a label, 1 or 0.
    base, score : float
        That class's probability for a typical row, and for this one.
    contributions : tuple of Contribution
        Every column, the largest effect first, whatever its sign.
    details : tuple of str
        The decision rule, and the family's own account: a tree's rule, odds ratios or votes.
    tried, changes, instead
        The columns that were allowed to change; a change of them that turns the decision, if one
        was found; and the class that it gives.
    warning : str
        What is unlike training in the row's values.
    outputs : tuple of Explanation
        With several labels or targets, one for each. The other attributes then repeat the first,
        which among labels is the likeliest.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5], "size": ["small"] * 4 + ["big"] * 4}
    >>> (why,) = cw.train(rows, target="size", models="logistic").model.explain({"length": [2]})
    >>> why.prediction, why.contributions[0].column, why.contributions[0].effect > 0
    ('small', 'length', True)
    """

    output: str
    prediction: Any
    base: float
    score: float
    contributions: tuple[Contribution, ...]
    details: tuple[str, ...] = ()
    tried: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    instead: Any = None
    warning: str = ""
    outputs: tuple["Explanation", ...] = ()
    is_label: bool = False

    unit = "probability"

    @property
    def probability(self) -> float:
        """The decided class's probability."""
        return self.score

    @property
    def shown_outputs(self) -> tuple["Explanation", ...]:
        """Every target; or the labels that were given, and without any the likeliest."""
        return tuple(one for one in self.outputs if not one.is_label or one.prediction) or (self,)

    def reasons(self, count: int) -> list[str]:
        """Return up to `count` columns that pushed towards the decision, the strongest first."""
        lists = []
        for one in self.shown_outputs:
            prefix = f"{one.decision}: " if self.outputs else ""
            pushing = [c for c in one.contributions if c.effect > _NOTHING]
            lists.append([f"{prefix}{contribution}" for contribution in pushing[:count]])
        return ["; ".join(filter(None, rank)) for rank in zip_longest(*lists)]

    @property
    def decision(self) -> str:
        """The decision in words."""
        return self._phrase(self.prediction)

    def _phrase(self, decided: Any) -> str:
        if self.is_label:
            return self.output if decided else f"not {self.output}"
        return f"{self.output} = {decided}"

    def headline(self) -> str:
        """Return the decision and its probability as a sentence."""
        typical = f"A typical row has {self.base:.3f}."
        return f"{self.decision}, with probability {self.score:.3f}. {typical}"

    def table(self) -> list[tuple[str, str, str, str]]:
        """Return the cells under `HEADERS`. The smallest effects share the last row."""
        rows = []
        for one in self.contributions[:_MOST_COLUMNS]:
            pieces = ", ".join(f"{p.name} {p.effect:+z.3f}" for p in one.pieces[:_MOST_PIECES])
            rows.append((one.column, one.shown, f"{one.effect:+z.3f}", pieces))
        if rest := [one.effect for one in self.contributions[_MOST_COLUMNS:]]:
            rows.append((f"{len(rest):,} more", "", f"{sum(rest):+z.3f}", ""))
        return rows

    def remarks(self) -> list[str]:
        """Return the sentences that follow the table."""
        lines = list(self.details)
        if self.changes:
            steps = " and ".join(change.shown for change in self.changes)
            lines.append(f"It would be {self._phrase(self.instead)} with {steps}.")
        elif self.tried:
            lines.append(
                f"No change to {', '.join(self.tried)} alone was found to turn this decision."
            )
        return lines + [f"Warning: {self.warning}"] * bool(self.warning)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data: what `classwise explain --json` prints."""
        contributions = [
            {"column": one.column, "value": _plain(one.value), "effect": one.effect}
            | ({"pieces": [dict(vars(piece)) for piece in one.pieces]} if one.pieces else {})
            for one in self.contributions
        ]
        changes = [
            {"column": one.column, "from": _plain(one.old), "to": _plain(one.new)}
            for one in self.changes
        ]
        names = "output", "prediction", "probability", "unit", "base", "score"
        document = {name: getattr(self, name) for name in names}
        document |= {"contributions": contributions, "changes": changes, "instead": self.instead}
        document |= {"details": list(self.details), "warning": self.warning}
        return document | (
            {"outputs": [one.to_dict() for one in self.outputs]} if self.outputs else {}
        )

    def __repr__(self) -> str:
        sections = []
        for one in self.shown_outputs:
            rows = one.table()
            name, value = (max(len(row[at]) for row in rows) for at in range(2))
            table = [f"  {a:{name}}  {b:{value}}  {c}  {d}".rstrip() for a, b, c, d in rows]
            sections.append("\n".join([one.headline(), *table, *one.remarks()]))
        return "\n\n".join(sections)

    def _repr_html_(self) -> str:
        def line(tag: str, cells: tuple[str, ...]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        parts = []
        for one in self.shown_outputs:
            parts += [f"<p><b>{escape(one.headline())}</b></p><table>", line("th", HEADERS)]
            parts += [*(line("td", row) for row in one.table()), "</table>"]
            parts += [f"<p>{escape(remark)}</p>" for remark in one.remarks()]
        # The classes keep a notebook from reading two amounts in dollars as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _plain(value: Any) -> Any:
    return format_value(value) if isinstance(value, datetime) else value
