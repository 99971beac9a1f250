"""The library's results as lines and tables."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from classwise.cli.display import results, show, show_table
from classwise.messages import count_of, list_some
from classwise.metrics.catalog import find_metric
from classwise.metrics.confidence import Interval
from classwise.metrics.evaluation import Evaluation, format_cell
from classwise.model.scorecard import scorecard_of
from classwise.report import cells, monitor_cells

if TYPE_CHECKING:
    from classwise.api.run import Run
    from classwise.compare.findings.estimate import Estimate
    from classwise.compare.findings.fairness import GroupRates
    from classwise.dataset.dataset import Dataset

_MAX_NAMED = 8
_MAX_CONFUSION_CLASSES = 12
_MAX_ROWS = 200


def show_data(dataset: "Dataset") -> None:
    """Print the size of the data, and its classes."""
    summary, target = dataset.summary(), dataset.target
    used = sum(column.used for column in dataset.columns)
    columns = f"{used:,} of {len(dataset.columns):,} columns used"
    show(f"{dataset.name}: {summary['rows']:,} rows, {columns}", "bold")
    if target is not None:
        sizes = list_some([f"{name} ({n:,})" for name, n in summary["classes"].items()], _MAX_NAMED)
        positive = None if target.positive is None else target.class_names[target.positive]
        show(f"{'Labels' if target.multilabel else 'Classes'}: {sizes}{_positive(positive)}")
        show(str(dataset.validation))


def show_columns(dataset: "Dataset") -> None:
    """Print how each column is read. Of very many, those that are left out come first."""
    columns = list(dataset.columns)
    if len(columns) > _MAX_ROWS:
        columns.sort(key=lambda column: column.used)
    rows = [(c.name, c.kind, "yes" if c.used else "no", c.reason) for c in columns]
    _show_long_table(("Column", "Kind", "Used", "Why"), rows, "")


def show_run(run: "Run") -> None:
    """Print the data, the leaderboard, and how good the chosen model is."""
    show_data(run.dataset)
    if left_out := [f"{c.name} ({c.reason})" for c in run.dataset.columns if not c.used]:
        show(f"Left out: {list_some(left_out, _MAX_NAMED, '; ')}")
    for sentence in run.leakage.sentences:
        show(sentence, "yellow")
    _show_leaderboard(run)
    show()
    show(run.why, "bold")
    _show_estimate(run.estimate, is_plain=run.model.trained.decision.is_plain)
    _show_weaknesses(run)


def notes_to_log(run: "Run") -> list[str]:
    """Return the run's notes, less those on leaks if `show_run` has put them on the same screen."""
    if not results.is_terminal:
        return list(run.notes)
    shown = [name for one in run.leakage.both_ways for name in one.columns]
    repeated = {run.dataset.leak_notes.get(name) for name in shown}
    return [note for note in run.notes if note not in repeated]


def saved_files(run: "Run") -> str:
    """Name what a reader will look for in the run's folder."""
    scorecard = ", scorecard.csv" if scorecard_of(run.model.trained) else ""
    return f"the model{scorecard}, results.json and report.html"


def _show_weaknesses(run: "Run") -> None:
    # Only training should wait for this import, which brings scikit-learn.
    from classwise.compare.findings.label_issues import CONFIDENT

    if run.weak_slices.found:
        show_table(*cells.slice_table(run.weak_slices), "<>>>>")
    if n_labels := run.doubted_labels.to_dict()["confident"]:
        where = "label-issues.csv" if run.options.get("show_rows") else "--show-rows"
        show(
            f"{count_of(n_labels, 'label')} may be wrong: the model disagrees with at least "
            f"{CONFIDENT:.0%} confidence. {where} lists such rows."
        )


def _show_leaderboard(run: "Run") -> None:
    rows = [cells.leaderboard_row(model, run.chosen) for model in run.comparison.ranked]
    headers = ("Model", run.metric.label, "95% interval", *cells.TIME_HEADERS, "")
    show_table(headers, rows, "<>>>>", bold=[row[0] for row in rows].index(run.chosen))
    show(f"These scores come from {run.estimate.held_out_rows}.", "dim")
    for models, why in cells.unranked_rows(run.comparison.unranked):
        show(f"{models}: {why}", "dim")


def _show_estimate(estimate: "Estimate", is_plain: bool) -> None:
    show(f"Estimated from {estimate.method}.")
    rows = cells.metric_rows(estimate.evaluation, estimate.baseline)
    show_table(("On new rows", "Estimate", "95% interval", "Baseline"), rows, "<>>>")
    if estimate.periods is not None:
        show("These intervals are for the next period, so they allow for change over time.", "dim")
    if not is_plain or estimate.decision.figures:
        show()
        show(estimate.decision.summary)
    if estimate.fairness:
        _show_fairness(estimate.fairness)
        show(f"These rates come from {estimate.held_out_rows}.", "dim")


def show_evaluation(evaluation: Evaluation, training: Mapping[str, Interval]) -> None:
    """Print the metrics, the confusion matrix if it is small, and the table of classes."""
    show(f"{evaluation.rows:,} labelled rows{_positive(evaluation.positive)}", "bold")
    show_table(*monitor_cells.metric_table(evaluation.metrics, training, {}), "<>>>")
    labels, counts = list(map(str, evaluation.confusion.labels)), evaluation.confusion.counts
    if counts.ndim == 2 and len(labels) <= _MAX_CONFUSION_CLASSES:
        matrix = zip(labels, counts.tolist(), strict=True)
        rows = [(label, *map(format_cell, row)) for label, row in matrix]
        show_table(("Actual \\ predicted", *labels), rows, "<" + ">" * len(labels))
    table = evaluation.per_class
    rows = [(str(name), *map(format_cell, rest)) for name, *rest in table.rows()]
    names = [name.capitalize() for name in table.columns[:3]]
    names += [find_metric(name).label for name in table.columns[3:]]
    _show_long_table(names, rows, "<" + ">" * table.width)
    if evaluation.groups:
        _show_fairness(evaluation.groups)


def _show_fairness(groups: Sequence["GroupRates"]) -> None:
    names = cells.rate_headers(groups[0])
    rows = [
        (f"{one.column}: {one.group}", f"{one.rows:,}", *(cells.rate(one.rates[n]) for n in names))
        for one in groups
    ]
    _show_long_table(("Group", "Rows", *names.values()), rows, "<>>>>>")
    if len(names) < len(groups[0].rates):
        show("--json gives the other classes' rates")
    if compared := [one for one in groups if one.impact]:
        headers, ratios = cells.impact_table(compared)
        rows = [(f"{one.column}: {one.group}", *r) for one, r in zip(compared, ratios, strict=True)]
        _show_long_table(("Adverse impact", *headers), rows, "<>>")


def _show_long_table(headers: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> None:
    show_table(headers, rows[:_MAX_ROWS], align)
    if len(rows) > _MAX_ROWS:
        show(f"and {len(rows) - _MAX_ROWS:,} more; --json gives them all")


def _positive(label: Any) -> str:
    return "" if label is None else f"; the positive class is {label}"
