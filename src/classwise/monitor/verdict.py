"""One verdict from the checks of all rows and of each period."""

from dataclasses import replace

import numpy as np
import polars as pl

from classwise.metrics.confidence import Interval
from classwise.model.evaluation import Sample
from classwise.model.trained import TrainedModel
from classwise.monitor.checks import FEW_ROWS, Checks
from classwise.monitor.dependence import dependence_on
from classwise.monitor.periods import cut_periods
from classwise.monitor.result import Monitoring
from classwise.monitor.scan import Scan

_MEASURED_COLUMNS, _MEASURED_DRIFTED_COLUMNS = 40, 300
_GRAVITY = {"ok": 0, "drifted": 1, "degraded": 2}


def judge(trained: TrainedModel, scan: Scan, metrics: dict[str, Interval] | None) -> Monitoring:
    """Return the verdict. `metrics` are those of the labelled rows, if there are any."""
    whole = Checks(trained, scan.rows, scan.labelled, known_metrics=metrics)
    periods, dated, notes = _periods(trained, scan) if "by" in scan.rows.extras else ({}, [], ())
    drifts = [one for checks in (whole, *periods.values()) for one in checks.drifts if one.drifted]
    wanted = [*drifts, *whole.drifts[:_MEASURED_COLUMNS]]
    names = list(dict.fromkeys(one.column for one in wanted))[:_MEASURED_DRIFTED_COLUMNS]
    dependence = dependence_on(trained, scan.examples, names)
    found = whole.result(dependence)
    each = {name: checks.result(dependence) for name, checks in periods.items()}
    found = replace(found, periods=each, notes=(*scan.notes, *notes, *found.notes))
    return _with_recent(found, dated)


def _with_recent(whole: Monitoring, dated: list[str]) -> Monitoring:
    """Take over a graver verdict of a recent period, since older rows must not hide a change.

    The last period may have just begun, be a mistyped year, or await its labels. So the recent ones
    reach back until they have enough rows to show drift, and enough labelled rows to show a fall.
    """
    n_rows = n_labelled = 0
    for name in reversed(dated):
        period = whole.periods[name]
        is_recent = (n_labelled if period.verdict == "degraded" else n_rows) < FEW_ROWS
        if is_recent and _GRAVITY[period.verdict] > _GRAVITY[whole.verdict]:
            which = "the latest" if name == dated[-1] else "a recent"
            reasons = [f"In {which} period, {name}: {why}" for why in period.reasons]
            whole = replace(whole, verdict=period.verdict, reasons=(*reasons, *whole.reasons))
        n_rows, n_labelled = n_rows + period.rows, n_labelled + period.labelled_rows
    return whole


def _periods(
    trained: TrainedModel, scan: Scan
) -> tuple[dict[str, Checks], list[str], tuple[str, ...]]:
    """Return each period's checks, the names of those that are dates, in order, and notes."""
    rows, labelled = scan.rows, scan.labelled
    cells = pl.concat([rows.extras["by"], labelled.extras["by"]], how="vertical_relaxed")
    n_kept = len(rows.outcome.y)
    periods = cut_periods(cells.to_series(), n_kept)
    of_rows, of_labelled = np.split(periods.codes, [n_kept])
    codes = np.unique(of_rows).tolist()
    # Together, the periods may raise half as many false alarms as all the rows do.
    checks = {
        periods.names[code]: Checks(
            trained,
            _part(rows, of_rows == code),
            _part(labelled, of_labelled == code),
            n_comparisons=2 * len(codes),
            fixed_column=None if periods.n_dated else cells.columns[0],
        )
        for code in codes
    }
    dated = [periods.names[code] for code in codes if code < periods.n_dated]
    notes = periods.notes
    if rows.outcome.sample is not None:
        notes += (f"The periods, and their rows, are estimated from a sample of {n_kept:,} rows.",)
    return checks, dated, notes


def _part(sample: Sample, keep: np.ndarray) -> Sample:
    """Return some rows. Those of a sample stand for their share of all."""
    outcome, extras = sample.take(keep)
    if (kept := sample.outcome.sample) is not None:
        outcome = replace(outcome, sample=(kept[0][keep], round(keep.mean() * kept[1])))
    return Sample(outcome, extras)
