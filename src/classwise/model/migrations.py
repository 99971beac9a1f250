"""Upgrade the plain data of an older model file, one format at a time, before records are built.

To add a field to a record, change the class and add one step to `MIGRATIONS`, under the
number of the next unreleased format::

    2: [add_field("model", "trained_at", None)],

The highest key is the format that is written. Steps under a released format never change. Any other
change is a function that edits a `StoredData` in place.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class StoredData(NamedTuple):
    """A file's records as JSON data, and its flat array of each dtype. See `serialization`."""

    records: list[dict[str, Any]]
    pools: dict[str, np.ndarray]

    def fields_of(self, tag: str) -> list[dict[str, Any]]:
        """Return the fields of every record that has this tag."""
        return [record["fields"] for record in self.records if record["tag"] == tag]


MigrationStep = Callable[[StoredData], None]


def add_field(tag: str, name: str, value: Any) -> MigrationStep:
    """Return a step that adds a field. `value` is JSON data, in which a tuple is a list."""

    def step(data: StoredData) -> None:
        for fields in data.fields_of(tag):
            fields[name] = value

    return step


# For each format, the steps that lead to it from the one before.
MIGRATIONS: dict[int, list[MigrationStep]] = {
    1: [],
    2: [
        add_field("column", "zone", "UTC"),
        add_field("column", "notation", "strict"),
        add_field("column", "symbols", None),
        add_field("column", "list_length", 0),
        add_field("column", "always_filled", False),
        add_field("column", "pools_rare", False),
        add_field("encoder", "pooling", None),
        add_field("column", "special", []),
        add_field("column", "missing", []),
        add_field("target", "missing", []),
        add_field("background", "collinear_with", []),
        add_field("embedding", "data_files", []),
        add_field("embedding", "settings", None),
        add_field("table.layout", "withheld", []),
        add_field("mlp", "embedding", None),
        add_field("model", "protected", []),
        add_field("model", "increasing", []),
        add_field("model", "decreasing", []),
        add_field("model", "reference", None),
    ],
}
FORMAT_VERSION = max(MIGRATIONS)


def migrate(data: StoredData, version: int) -> None:
    """Upgrade data of format `version` to the current format, in place."""
    for target in range(version + 1, max(MIGRATIONS) + 1):
        for step in MIGRATIONS[target]:
            step(data)
