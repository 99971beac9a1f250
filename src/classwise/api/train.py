"""`classwise.train`: the one place where its keywords become options."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from classwise import defaults
from classwise.api.run import Run
from classwise.compare.budget import WorkBudget
from classwise.compare.decisions.decide import DecisionOptions
from classwise.compare.options import CompareOptions
from classwise.dataset.options import DataOptions, Names
from classwise.io.table import ReadOptions
from classwise.metrics.catalog import get_metric
from classwise.runtime.memory import MemoryBudget
from classwise.runtime.progress import Progress
from classwise.workflow.kinds import parse_kinds
from classwise.workflow.options import TrainOptions, check_target, parse_models, without_defaults
from classwise.workflow.pipeline import run_training


def train(
    data: Any,
    target: Names | None = None,
    *,
    metric: str = defaults.METRIC,
    prefer: str = defaults.PREFER,
    models: Any = None,
    time_limit: float = defaults.TIME_LIMIT,
    seed: int = defaults.SEED,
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
    blank_labels: str = defaults.BLANK_LABELS,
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
    check_target(target)
    families, own_classifiers = parse_models(models)
    options = TrainOptions(
        reading=ReadOptions(encoding, separator, sheet),
        columns=DataOptions(
            target=target,
            ignore=ignore,
            keep=keep,
            kind=parse_kinds(kind),
            weight=weight,
            group=group,
            order_by=order_by,
            protected=protected,
            label_separator=label_separator,
            blank_labels=blank_labels,
            positive=positive,
        ),
        compare=CompareOptions(
            families,
            own_classifiers,
            prefer,
            WorkBudget(time_limit),
            seed,
            folds,
            holdout,
            shareable,
        ),
        decision=DecisionOptions(threshold, costs, min_precision, coverage),
        data=data,
        test=test,
        embed=embed,
        metric=get_metric(metric),
        increasing=increasing,
        decreasing=decreasing,
        jobs=jobs,
        cluster=cluster,
        memory=MemoryBudget.of(memory_limit),
        out=None if out is None else Path(out).expanduser(),
        overwrite=overwrite,
        resume=resume,
        given=without_defaults(
            data=data,
            target=target,
            metric=metric,
            prefer=prefer,
            models=models,
            time_limit=time_limit,
            seed=seed,
            jobs=jobs,
            folds=folds,
            holdout=holdout,
            test=test,
            group=group,
            order_by=order_by,
            ignore=ignore,
            keep=keep,
            kind=kind,
            weight=weight,
            protected=protected,
            label_separator=label_separator,
            blank_labels=blank_labels,
            positive=positive,
            threshold=threshold,
            costs=costs,
            min_precision=min_precision,
            coverage=coverage,
            increasing=increasing,
            decreasing=decreasing,
            show_rows=show_rows,
            shareable=shareable,
            embed=embed,
            encoding=encoding,
            separator=separator,
            sheet=sheet,
            memory_limit=memory_limit,
        ),
    )
    result = run_training(options, progress or (lambda *_: None))
    return Run(**vars(result))
