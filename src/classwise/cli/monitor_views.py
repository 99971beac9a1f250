"""What `monitor` and `evaluate` print."""

from classwise.cli.display import show, show_table
from classwise.cli.views import show_evaluation
from classwise.messages import count_of
from classwise.monitor.performance import ASSUMPTION
from classwise.monitor.result import ModelEvaluation, Monitoring
from classwise.report import monitor_cells as cells

_MAX_ROWS = 10
_STYLES = {"ok": "bold green", "drifted": "bold yellow", "degraded": "bold red"}


def show_monitoring(found: Monitoring) -> None:
    """Print the figures of each check, and last the verdict."""
    show(f"{count_of(found.rows, 'row')}, {found.labelled_rows:,} labelled", "bold")
    show_table(
        *cells.metric_table(found.metrics, found.comparable_training, found.estimated), "<>>>>"
    )
    show(ASSUMPTION, "dim")
    _show_first(cells.class_table(found), "<<>>>")
    if found.score_psi is not None:
        show(f"The scores have a stability index (PSI) of {found.score_psi:.2f}.")
    _show_first(cells.column_table(found), "<<<>>")
    if found.periods:
        show_table(*cells.period_table(found), "<<>>>>")
    _show_verdict(found)


def show_model_evaluation(evaluation: ModelEvaluation) -> None:
    """Print the evaluation, the verdict, and any comparison with another model."""
    show_evaluation(evaluation, evaluation.monitoring.comparable_training)
    _show_verdict(evaluation.monitoring)
    if against := evaluation.against:
        show_table(*cells.against_table(evaluation.metrics, against), "<>>>>")
        _show_first(cells.disagreement_table(against), ">", against.n_disagreements)
        show()
        show(against.summary, "bold")


def _show_verdict(found: Monitoring) -> None:
    show()
    show(f"Verdict: {found.verdict}. {found.summary}", _STYLES[found.verdict])
    for reason in found.reasons:
        show(f"- {reason}")


def _show_first(table: cells.Cells, align: str, total: int = 0) -> None:
    headers, rows = table
    if rows:
        show_table(headers, rows[:_MAX_ROWS], align)
    if (n_more := max(total, len(rows)) - _MAX_ROWS) > 0:
        show(f"and {n_more:,} more; see --json", "dim")
