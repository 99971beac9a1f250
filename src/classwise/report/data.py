"""The cards about the data: classes, columns and protected groups."""

from collections.abc import Iterator, Sequence
from functools import partial

from classwise.compare.findings.fairness import MIN_GROUP_ROWS, GroupRates
from classwise.dataset.dataset import Dataset
from classwise.messages import count_of
from classwise.numerals import percent
from classwise.plots.counts import MAX_ROWS, draw_sizes
from classwise.report.cells import impact_table, rate, rate_headers
from classwise.report.page import Card, figure, table


def balance_card(sizes: dict[str, int], multilabel: bool) -> Card:
    """Return the figure of the classes' sizes."""
    most, least = max(sizes, key=sizes.__getitem__), min(sizes, key=sizes.__getitem__)
    caption = f"“{most}” has {count_of(sizes[most], 'row')} and “{least}” has {sizes[least]:,}."
    if sizes[most] == sizes[least]:
        caption = f"Each has {count_of(sizes[most], 'row')}."
    rows = len(sizes) if len(sizes) <= MAX_ROWS else None
    title = "Label balance" if multilabel else "Class balance"
    return figure(title, caption, partial(draw_sizes, sizes=sizes), rows)


def columns_card(dataset: Dataset, reasons: Sequence[str]) -> Card:
    """Return the table of columns, those left out first.

    A used column's reason is not shown, since its range is the values of two single rows.
    """
    rows = []
    pairs = zip(dataset.columns, reasons, strict=True)
    for column, reason in sorted(pairs, key=lambda pair: pair[0].used):
        used = "Used; very strong" if column.name in dataset.suspected_leaks else "Used"
        use = used if column.used else f"Left out: {reason}"
        rows.append((column.name, column.kind, use, percent(column.missing)))
    caption = f"The model uses {dataset.frame.width:,} of {count_of(len(rows), 'column')}."
    return table("Columns", caption, ("Column", "Kind", "Use", "Missing"), rows, texts=3)


def group_cards(groups: Sequence[GroupRates], show_rows: bool) -> Iterator[Card]:
    """Yield the rates for the groups of each protected column."""
    for column in dict.fromkeys(one.column for one in groups):
        own = [one for one in groups if one.column == column]
        if not (shown := [one for one in own if show_rows or one.rows >= MIN_GROUP_ROWS]):
            continue
        names = rate_headers(shown[0])
        errors = [one.rates["error_rate"].value for one in shown]
        caption = (
            f"Error rates run from {percent(min(errors))} to {percent(max(errors))}; brackets hold "
            "95% intervals. The rates describe, and do not prove the model fair or unfair."
        )
        if len(shown) < len(own):
            caption += f" Groups of under {MIN_GROUP_ROWS} rows are hidden."
        rows = [
            (one.group, f"{one.rows:,}", *(rate(one.rates[name], "\n") for name in names))
            for one in shown
        ]
        if len(names) < len(shown[0].rates):
            caption += " The other classes' rates are in results.json."
        yield table(f"Rates by {column}", caption, ("Group", "Rows", *names.values()), rows)
        if shown[0].impact:
            yield _impact_card(shown)


def _impact_card(groups: Sequence[GroupRates]) -> Card:
    headers, ratios = impact_table(groups)
    caption = (
        "How often a group gets a decision, over how often the group that gets it most does, with "
        "95% intervals. Read the favourable decision: the four-fifths rule flags a ratio under 0.8."
    )
    rows = [(one.group, *cells) for one, cells in zip(groups, ratios, strict=True)]
    return table(f"Adverse impact by {groups[0].column}", caption, ("Group", *headers), rows)
