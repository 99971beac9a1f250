"""How a table's rows are validated, and why."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["shuffled", "time", "blocks", "groups"]


@dataclass(frozen=True)
class ValidationChoice:
    """The kind of validation, the column that it goes by, and the reason as a sentence."""

    kind: Kind
    column: str | None
    reason: str

    def to_dict(self) -> dict[str, str | None]:
        return dict(vars(self))

    def __str__(self) -> str:
        scored = {
            "shuffled": "shuffled rows",
            "time": "later rows",
            "blocks": "stretches of the file",
            "groups": "unseen groups",
        }[self.kind]
        by = "" if self.column is None else f", by {self.column!r}"
        return f"Validated on {scored}{by}. {self.reason}"
