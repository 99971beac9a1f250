"""The findings of `monitor` as the cells of tables, the same on a page and in the terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from classwise.metrics.catalog import find_metric
from classwise.metrics.confidence import Interval
from classwise.metrics.evaluation import format_cell
from classwise.numerals import percent
from classwise.report.cells import span

if TYPE_CHECKING:
    from classwise.monitor.against import Against
    from classwise.monitor.result import Monitoring

Cells = tuple[list[str], list[tuple[str, ...]]]


def _filled(columns: Mapping[str, list[str]]) -> Cells:
    """Return the headers and the rows of those columns that have anything in them."""
    kept = {header: cells for header, cells in columns.items() if any(cells)}
    return list(kept), list(zip(*kept.values(), strict=True))


def _cell(value: float | None, spec: str = "") -> str:
    if value is None:
        return ""
    return format(value, spec) if spec else format_cell(value)


def main_metric(found: "Monitoring") -> str | None:
    """Return the first metric that can be estimated without labels."""
    return next(iter(found.estimated), None)


def estimate_sentence(found: "Monitoring") -> list[str]:
    """Return what training estimated and, if there are no labels, what is estimated now."""
    if (name := main_metric(found)) is None:
        return []
    label, sentences = find_metric(name).label, []
    if then := found.comparable_training.get(name):
        sentences.append(f"{label} was estimated at {then} in training.")
    if found.metrics is None:
        sentences.append(
            f"{label} is now about {format_cell(found.estimated[name])}, if the probabilities are "
            "still calibrated."
        )
    return sentences


def metric_table(
    metrics: Mapping[str, Interval] | None,
    training: Mapping[str, Interval],
    estimated: Mapping[str, float],
) -> Cells:
    """Return each metric now, in training, and as estimated without labels."""
    names = list(metrics or estimated)
    now = list((metrics or {}).values())
    return _filled(
        {
            "Metric": [find_metric(name).label for name in names],
            "Value": [format_cell(one.value) for one in now],
            "95% interval": [span(one.low, one.high) for one in now],
            "Without labels": [_cell(estimated.get(name)) for name in names],
            "In training": [str(training.get(name, "")) for name in names],
        }
    )


def class_table(found: "Monitoring") -> Cells:
    """Return each class's shares, drifted ones first."""
    classes = found.classes.sort("drifted", descending=True, maintain_order=True)
    columns = {
        "Class": classes["name"].to_list(),
        "Drift": ["Drifted" if one else "No" for one in classes["drifted"] if found.training],
    }
    shares = {"training": "In training", "expected": "Expected now", "actual": "Labelled now"}
    for key, header in shares.items():
        columns[header] = ["" if share is None else percent(share) for share in classes[key]]
    return _filled(columns)


def column_table(found: "Monitoring") -> Cells:
    """Return how each column has moved, and how much the model depends on it."""
    rows: list[tuple[str, ...]] = [
        (name, "Drifted" if drifted else "No", change, f"{psi:.2f}", _cell(dependence, ".2f"))
        for name, psi, drifted, dependence, change in found.columns.rows()
    ]
    return ["Column", "Drift", "Largest change", "PSI", "Dependence"], rows


def period_table(found: "Monitoring") -> Cells:
    """Return each period's verdict and main figures."""
    name, periods = main_metric(found) or "", found.periods.values()
    columns = {
        "Period": list(found.periods),
        "Verdict": [str(one.verdict) for one in periods],
        "Rows": [f"{one.rows:,}" for one in periods],
    }
    if name:
        label = find_metric(name).label
        columns[label] = [str((one.metrics or {}).get(name, "")) for one in periods]
        header = "Without labels" if found.metrics else f"{label}, without labels"
        columns[header] = [_cell(one.estimated.get(name)) for one in periods]
    return _filled(columns | {"Score PSI": [_cell(one.score_psi, ".2f") for one in periods]})


def against_table(metrics: Mapping[str, Interval], against: "Against") -> Cells:
    """Return each metric of both models, and their paired difference."""
    rows: list[tuple[str, ...]] = [
        (
            find_metric(name).label,
            format_cell(metrics[name].value),
            format_cell(against.other[name].value),
            format_cell(one.value),
            span(one.low, one.high),
        )
        for name, one in against.differences.items()
    ]
    return ["Metric", "This model", "The other", "Difference", "95% interval"], rows


def disagreement_table(against: "Against") -> Cells:
    """Return the rows that two models decide differently."""
    frame = against.disagreements
    headers = [name[0].upper() + name[1:] for name in frame.columns]
    return headers, [tuple(map(str, row)) for row in frame.rows()]
