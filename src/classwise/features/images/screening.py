"""What training does about images that are broken, or too hard for the built-in features."""

import numpy as np

from classwise.errors import InputError
from classwise.features.images.decode import describe_unreadable
from classwise.features.table import Layout, Table
from classwise.messages import count_of

# Built-in features do poorly if their loss is above this share of the baseline's.
_POOR_LOSS_RATIO = 0.4


def readable_rows(table: Table, source: str) -> tuple[np.ndarray, str]:
    """Return the mask of the rows with no broken image, and a note. If most have one, refuse."""
    named = describe_unreadable(table.unreadable)
    rows = count_of(len(table.unreadable), "row")
    if 2 * len(table.unreadable) > table.n_rows:
        raise InputError(
            f"{source} has {rows} of {table.n_rows:,} with an image that cannot be used. "
            f"{named} Check the paths, which start from the table's folder."
        )
    keep = np.ones(table.n_rows, bool)
    keep[list(table.unreadable)] = False
    return keep, f"Left out {rows} with a broken image. {named}"


def suggest_encoder(layout: Layout, loss: float, baseline_loss: float) -> list[str]:
    """Return a note if a model with this log loss gets little from the built-in image features."""
    builtin = any(block.maker.kind == "image" for block in layout.blocks)
    if not builtin or loss <= _POOR_LOSS_RATIO * baseline_loss:
        return []
    return [
        "The built-in image features explain little of these labels. For photographs a pretrained "
        "encoder does far better: install the vision extra, and add --embed facebook/dinov2-small."
    ]
