"""The parts of a page about the rows: classes, columns, protected groups and drift."""

from collections.abc import Iterator, Sequence
from functools import partial

from classwise.compare.findings.fairness import FEWEST_IN_A_GROUP, GroupRates
from classwise.dataset.dataset import Dataset
from classwise.messages import count_of
from classwise.model.drift import Drift
from classwise.plots.counts import MAX_ROWS, draw_drift, draw_sizes
from classwise.report.cells import percent, rate, rate_headers
from classwise.report.page import Block, figure, table


def balance_block(sizes: dict[str, int], multilabel: bool) -> Block:
    """Return the figure of the classes' sizes."""
    most, least = max(sizes, key=sizes.__getitem__), min(sizes, key=sizes.__getitem__)
    reading = f"“{most}” has {count_of(sizes[most], 'row')} and “{least}” has {sizes[least]:,}."
    if sizes[most] == sizes[least]:
        reading = f"Each has {count_of(sizes[most], 'row')}."
    rows = len(sizes) if len(sizes) <= MAX_ROWS else None
    title = "Label balance" if multilabel else "Class balance"
    return figure(title, reading, partial(draw_sizes, sizes=sizes), rows)


def columns_block(dataset: Dataset, reasons: Sequence[str]) -> Block:
    """Return the table of columns, those left out first.

    A used column's reason is not shown, since its range is the values of two single rows.
    """
    uses = [
        ("Used; very strong" if one.name in dataset.strong else "Used")
        if one.used
        else f"Left out: {reason}"
        for one, reason in zip(dataset.columns, reasons, strict=True)
    ]
    pairs = sorted(zip(dataset.columns, uses, strict=True), key=lambda pair: pair[0].used)
    rows = [(one.name, one.kind, use, percent(one.missing)) for one, use in pairs]
    reading = f"The model uses {dataset.frame.width:,} of {count_of(len(rows), 'column')}."
    return table("Columns", reading, ("Column", "Kind", "Use", "Missing"), rows, texts=3)


def group_blocks(groups: Sequence[GroupRates], show_rows: bool) -> Iterator[Block]:
    """Yield the rates for the groups of each protected column."""
    for column in dict.fromkeys(one.column for one in groups):
        own = [one for one in groups if one.column == column]
        if not (shown := [one for one in own if show_rows or one.rows >= FEWEST_IN_A_GROUP]):
            continue
        names = rate_headers(shown[0])
        errors = [one.rates["error_rate"].value for one in shown]
        reading = (
            f"Error rates run from {percent(min(errors))} to {percent(max(errors))}; brackets hold "
            "95% intervals. The rates describe, and do not prove the model fair or unfair."
        ) + f" Groups of under {FEWEST_IN_A_GROUP} rows are hidden." * (len(shown) < len(own))
        rows = [
            (one.group, f"{one.rows:,}", *(rate(one.rates[name], "\n") for name in names))
            for one in shown
        ]
        reading += " The other classes' rates are in results.json." * (
            len(names) < len(shown[0].rates)
        )
        yield table(f"Rates by {column}", reading, ("Group", "Rows", *names.values()), rows)


def drift_blocks(found: Sequence[Drift]) -> Iterator[Block]:
    """Yield the figure and the table of how the columns have moved."""
    top, count = found[:MAX_ROWS], sum(one.drifted for one in found)
    if not found:
        return
    reading = "No column has clearly drifted from training."
    if count:
        reading = f"{count:,} of {count_of(len(found), 'column')} drifted from training (hatched)."
    yield figure("How far each column moved", reading, partial(draw_drift, drifts=top), len(top))
    rows = [
        (one.column, "Drifted" if one.drifted else "No", one.change, f"{one.psi:.2f}")
        for one in found
    ]
    reading = "A column has drifted if its index is 0.1 or more, and chance cannot explain that."
    yield table("What changed", reading, ("Column", "Drift", "Largest change", "PSI"), rows, 3)
