"""What `--shareable` holds back from a run's results: whatever tells of one row, or a few."""

from typing import Any

from classwise.compare.findings.fairness import FEWEST_IN_A_GROUP
from classwise.dataset.dataset import Dataset
from classwise.messages import count_of
from classwise.report.answer import without_cells


def for_sharing(results: dict[str, Any], dataset: Dataset, names: list[Any]) -> dict[str, Any]:
    """Return the results without cells, ranges and small groups. `names` may be quoted."""
    names = [*names, *(column.name for column in dataset.columns)]
    notes = [note for note in results["notes"] if without_cells([note], names) == [note]]
    if held := len(results["notes"]) - len(notes):
        notes.append(f"--shareable holds back {count_of(held, 'note')} about single cells.")
    columns = [
        # A used column's reason gives its range, which is the values of two rows.
        one | {"reason": "used" if one["used"] else without_cells([one["reason"]], names)[0]}
        for one in results["columns"]
    ]
    groups = [group for group in results["groups"] if group["rows"] >= FEWEST_IN_A_GROUP]
    return results | {"notes": notes, "columns": columns, "groups": groups}
