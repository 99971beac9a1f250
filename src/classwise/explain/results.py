"""An explanation, and its forms as text, HTML and JSON."""

from dataclasses import dataclass
from datetime import datetime
from html import escape
from itertools import zip_longest
from typing import Any

from classwise.explain.formatting import format_value
from classwise.metrics.evaluation import align_columns

HEADERS = ("Column", "Value", "Effect", "")

_MAX_COLUMNS, _MAX_PIECES, _PIECES_PER_REASON = 15, 6, 3
MIN_EFFECT = 1e-12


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

    @property
    def phrase(self) -> str:
        """The column and its value, or its strongest words, without the effect."""
        names = [repr(piece.name) for piece in self.pieces if piece.effect > 0][:_PIECES_PER_REASON]
        return f"{self.column}: {', '.join(names)}" if names else f"{self.column} is {self.shown}"

    def __str__(self) -> str:
        return f"{self.phrase} ({self.effect:+.2g})"


@dataclass(frozen=True)
class Change:
    """One column's part in a counterfactual. `shown` describes it in words."""

    column: str
    old: Any
    new: Any
    shown: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why one row got its prediction. `base` plus the effects is `score`.

    `Model.explain` returns these. One prints as a table, and renders in a notebook.

    Attributes
    ----------
    output : str
        The target column, or one label of multi-label data.
    prediction : label
        The predicted class; for a label, 1 or 0.
    base : float
        That class's probability for a typical row: the SHAP base value.
    score : float
        That class's probability for this row.
    contributions : tuple of Contribution
        Every column, by falling absolute effect. Each has the `column`, its `value`, the text
        `shown` for it, its SHAP value `effect` and, for a text or an image, `pieces`: words or
        regions, each with a `name` and an `effect`.
    details : tuple of str
        The decision rule, and what the model adds: a tree's rule, odds ratios or neighbours' votes.
    tried : tuple of str
        The columns that a counterfactual was allowed to change.
    changes : tuple of Change
        The counterfactual, or empty if none was found. Each has a `column`, and its `old` and `new`
        values.
    instead : label or None
        The class that is predicted after `changes`.
    warning : str
        What is unlike the training data in this row, or "".
    outputs : tuple of Explanation
        With several labels or targets, one for each. The other attributes then repeat the first,
        which among labels is the most probable.
    is_label : bool
        Whether `output` is a label of multi-label data.
    unit : str
        The scale of `base`, `score` and the effects: always "probability".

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
        """The predicted class's probability, which equals `score`."""
        return self.score

    @property
    def shown_outputs(self) -> tuple["Explanation", ...]:
        """The outputs that are printed: all targets, or the predicted labels, or else the first."""
        return tuple(one for one in self.outputs if not one.is_label or one.prediction) or (self,)

    def reasons(self, count: int) -> list[str]:
        """Return the columns that most raised the predicted class's probability.

        Parameters
        ----------
        count : int
            The most reasons to return.

        Returns
        -------
        reasons : list of str
            Such as "income is 23,193 (+0.44)", the strongest first. With several outputs, each item
            joins their reasons of that rank.
        """
        lists = []
        for one in self.shown_outputs:
            prefix = f"{one.decision}: " if self.outputs else ""
            positive = [c for c in one.contributions if c.effect > MIN_EFFECT]
            lists.append([f"{prefix}{contribution}" for contribution in positive[:count]])
        return ["; ".join(filter(None, rank)) for rank in zip_longest(*lists)]

    @property
    def decision(self) -> str:
        """The prediction in words, such as "approved = no"."""
        return self._phrase(self.prediction)

    def _phrase(self, decided: Any) -> str:
        if self.is_label:
            return self.output if decided else f"not {self.output}"
        return f"{self.output} = {decided}"

    def headline(self) -> str:
        """Describe the prediction and its probability.

        Returns
        -------
        headline : str
            The first line of the printed explanation.
        """
        typical = f"A typical row has {self.base:.3f}."
        return f"{self.decision}, with probability {self.score:.3f}. {typical}"

    def table(self) -> list[tuple[str, str, str, str]]:
        """Format the contributions as rows of text.

        Returns
        -------
        rows : list of tuple of str
            The column, value, effect and strongest pieces. Columns past the 15th share one row.
        """
        rows = []
        for one in self.contributions[:_MAX_COLUMNS]:
            pieces = ", ".join(f"{p.name} {p.effect:+z.3f}" for p in one.pieces[:_MAX_PIECES])
            rows.append((one.column, one.shown, f"{one.effect:+z.3f}", pieces))
        if rest := [one.effect for one in self.contributions[_MAX_COLUMNS:]]:
            rows.append((f"{len(rest):,} more", "", f"{sum(rest):+z.3f}", ""))
        return rows

    def remarks(self) -> list[str]:
        """Describe the details, the counterfactual and the warning.

        Returns
        -------
        remarks : list of str
            The sentences that are printed after the table.
        """
        lines = list(self.details)
        if self.changes:
            steps = " and ".join(change.shown for change in self.changes)
            lines.append(f"It would be {self._phrase(self.instead)} with {steps}.")
        elif self.tried:
            columns = ", ".join(self.tried)
            lines.append(f"No change to {columns} alone was found to turn this decision.")
        if self.warning:
            lines.append(f"Warning: {self.warning}")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Convert the explanation to plain data.

        Returns
        -------
        document : dict
            What `classwise explain --json` prints.
        """
        contributions = [
            {"column": one.column, "value": _json_value(one.value), "effect": one.effect}
            | ({"pieces": [dict(vars(piece)) for piece in one.pieces]} if one.pieces else {})
            for one in self.contributions
        ]
        changes = [
            {"column": one.column, "from": _json_value(one.old), "to": _json_value(one.new)}
            for one in self.changes
        ]
        names = "output", "prediction", "probability", "unit", "base", "score"
        document = {name: getattr(self, name) for name in names}
        document |= {"contributions": contributions, "changes": changes, "instead": self.instead}
        document |= {"details": list(self.details), "warning": self.warning}
        if self.outputs:
            document["outputs"] = [output.to_dict() for output in self.outputs]
        return document

    def __repr__(self) -> str:
        sections = []
        for one in self.shown_outputs:
            table = [f"  {line}" for line in align_columns(one.table())]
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


def _json_value(value: Any) -> Any:
    return format_value(value) if isinstance(value, datetime) else value
