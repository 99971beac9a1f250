"""The main job: read, prepare, search and finish."""

import os
from collections.abc import Mapping
from typing import Any

from classwise.api.run import Run
from classwise.compare.comparison import search_models
from classwise.dataset.options import Names
from classwise.report.budget import report_seconds
from classwise.runtime.pool import serial_blas, thread_budget
from classwise.runtime.progress import Progress
from classwise.workflow.finishing import finish
from classwise.workflow.preparing import Prepared, prepare
from classwise.workflow.request import Request, read_request
from classwise.workflow.resources import Resources, resources_for


def train(
    data: Any,
    target: Names | None = None,
    *,
    metric: str = "log_loss",
    prefer: str = "accuracy",
    models: Any = None,
    time_limit: float = 60.0,
    seed: int = 0,
    jobs: int | None = None,
    folds: int | None = None,
    holdout: float | None = None,
    test: Any = None,
    group: str | None = None,
    order_by: str | None = None,
    ignore: Names = (),
    keep: Names = (),
    kind: Mapping[str, str] | Names = (),
    weight: str | None = None,
    protected: Names = (),
    label_separator: str | None = None,
    blank_labels: str = "unlabelled",
    positive: Any = None,
    threshold: float | None = None,
    costs: Any = None,
    min_precision: float | None = None,
    coverage: float | None = None,
    increasing: Names = (),
    decreasing: Names = (),
    show_rows: bool = False,
    shareable: bool = False,
    embed: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    cluster: Any = None,
    memory_limit: str | int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Compare the classifiers on labelled data, and return the best with an honest estimate.

    Each keyword is the option of `classwise train` with the same name.

    Parameters
    ----------
    data : path or table
        A file, a folder with a subfolder for each class, a pandas or Polars frame, or a dict.
    target : str or list of str
        The column of labels, or several for multi-label data. A folder needs none.
    models : list or dict, optional
        The families to compare; by default all. It may also hold scikit-learn classifiers of your
        own, which a dict gives names to. Those cannot go in a model file.
    time_limit : float
        Seconds from reading to the saved model and report, not counting the first compile.
    cluster : str or distributed.Client, optional
        A Dask cluster to run the trials on.
    memory_limit : str or int, optional
        Such as "2GB". Data that needs more is compared on a sample, and streamed.
    out : path, optional
        A folder for the model, the report and the results. Without it, nothing is written.
    resume : bool
        Go on with the run that was cut off in `out`.
    progress : function, optional
        Called with what is being done, how many steps are done, and of how many (0 if unknown).

    Examples
    --------
    >>> import classwise as cw
    >>> from sklearn.datasets import load_iris
    >>> run = cw.train(load_iris(as_frame=True).frame, target="target", models=["logistic", "knn"])
    >>> run.evaluation.metrics["accuracy"].value > 0.9
    True
    """
    request = read_request(dict(locals()), train.__kwdefaults__ or {})
    progress = progress or (lambda *_: None)
    with thread_budget(jobs), serial_blas(), resources_for(request, progress) as resources:
        rows = prepare(resources.read(), request, progress)
        execute, streamed = resources.executor(rows), resources.stream(rows)
        search = search_models(
            rows.problem,
            request.comparing,
            strong=rows.dataset.strong,
            deadline=resources.deadline - _seconds_after_search(rows, request, resources),
            progress=progress,
            execute=execute,
            ahead=resources.ahead,
            streamed=streamed,
        )
        return finish(search, rows, request, resources, progress)


def _seconds_after_search(rows: Prepared, request: Request, resources: Resources) -> float:
    """Return the time for the report and the test rows. The search allows for its own refit."""
    limit = request.comparing.time_limit
    reporting = 0 if request.out is None else report_seconds(rows.problem, limit)
    # Scoring a test row is taken to cost what preparing a training row did.
    share = 0 if rows.test is None else rows.test.frame.height / len(rows.problem.y)
    return reporting + share * (resources.seconds_used + 1)
