"""`classwise.train`: the one place where its keywords become options."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from classwise import defaults
from classwise.api.run import Run
from classwise.compare.budget import WorkBudget
from classwise.compare.decisions.decide import DecisionOptions
from classwise.compare.options import CompareOptions, is_splitter, parse_max_size
from classwise.dataset.declared import Values
from classwise.dataset.options import DataOptions, Names, parse_kinds
from classwise.io.raw import ReadOptions
from classwise.metrics.catalog import get_metric
from classwise.runtime.memory import MemoryBudget
from classwise.runtime.progress import Progress
from classwise.workflow.options import TrainOptions, check_target, parse_models, without_defaults
from classwise.workflow.pipeline import run_training
from classwise.workflow.scorecard import parse_scale


def train(
    data: Any,
    target: Names | None = None,
    *,
    metric: str = defaults.METRIC,
    prefer: str = defaults.PREFER,
    models: Any = None,
    time_limit: float = defaults.TIME_LIMIT,
    max_size: str | int | None = None,
    seed: int = defaults.SEED,
    jobs: int | None = None,
    folds: Any = None,
    holdout: float | None = None,
    test: Any = None,
    group: str | None = None,
    order_by: str | None = None,
    shuffle: bool = False,
    ignore: Names = (),
    keep: Names = (),
    kind: Mapping[str, str] | Names = (),
    missing: Values = (),
    special: Values = (),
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
    scale: str | Sequence[float | str] = (),
    bins: Values = (),
    show_rows: bool = False,
    shareable: bool = False,
    store_rows: bool = False,
    embed: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    cluster: Any = None,
    memory_limit: str | int | None = None,
    sample_only: bool = False,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Compare the classifiers on labelled data, and return the best with an honest estimate.

    Each keyword but `progress` is the option of `classwise train` with the same name. Where several
    columns are wanted, a name may be a pattern such as `"label_*"`.

    Parameters
    ----------
    data : path, list of paths or table
        A CSV, Excel, Parquet, JSON Lines, ARFF, libsvm, Stata, SPSS or SAS file, or several with
        the same columns; a folder of Parquet parts, or with a subfolder of texts or images for each
        class; a pandas or Polars frame; a dict; or a list of dicts.
    target : str or list of str, default=None
        The column of labels. Several 0/1 columns are multi-label, and several categorical ones get
        a prediction each. A folder or a libsvm file needs none.
    metric : str, default="log_loss"
        What the models are ranked by, such as "accuracy", "roc_auc" or "f1". For a metric that
        depends on the decision threshold, such as "f1", the threshold is tuned too.
    prefer : {"accuracy", "speed", "simple"}, default="accuracy"
        Which of the models tied with the best to choose: the best, or the fastest. "simple"
        chooses a model that can be read whole, even if it is not tied, and says what that costs.
    models : str, list or dict, default=None
        The families to compare, by default all: "logistic", "sgd", "linear_svm", "svm", "fourier",
        "bayes", "discriminant", "knn", "tree", "forest", "extra_trees", "boosting", "additive",
        "scorecard" and "mlp". It may also hold your own scikit-learn classifiers, which a dict
        gives names to. Those cannot go in a model file.
    time_limit : float, default=60.0
        Seconds from reading the data to the saved model and report, not counting the first compile.
        It also sizes the candidates. One model always finishes.
    max_size : str or int, default=None
        The most that the model file may take: a size such as "5MB", bytes, or "none". It is kept,
        or refused with the least that would do. By default 10 MB, or 2 MB under 2,000 rows, unless
        that would cost over 3% in log loss.
    seed : int, default=0
        Seeds the folds and the models.
    jobs : int, default=None
        The number of threads. None and -1 use every core.
    folds : int or splitter, default=None
        The number of cross-validation folds, from 2 to 100. By default 8, or 4 where the data is
        large for the time limit. A scikit-learn splitter, such as `TimeSeriesSplit()`, makes the
        folds itself, from the labelled rows in their order and the column `group`.
    holdout : float, default=None
        Validate on this share of the rows, in place of `folds`.
    test : path or table, default=None
        Labelled rows on which to report the score. They are never trained on, and training rows
        that were copied into them are left out.
    group : str, default=None
        A column. Rows with the same value in it stay in one fold.
    order_by : str, default=None
        A column of dates or numbers. Each validation row is predicted from earlier rows only.
    shuffle : bool, default=False
        Whether to validate on random folds even if the rows depend on each other. Without
        `shuffle`, `group` or `order_by`, the validation is chosen from the data.
    ignore : str or list of str, default=()
        Columns to leave out.
    keep : str or list of str, default=()
        Columns to use even if they look like identifiers or leaks.
    kind : dict, str or list of str, default=()
        Columns' kinds, as `{"zip": "category"}` or `"zip=category"`. The kinds are "number",
        "category", "text", "date" and "image", and with a format "number:comma", "number:point",
        "date:dmy", "date:mdy" and "date:ymd". The others are inferred.
    missing : list or dict, default=()
        Values that are blanks, such as `["n.d.", 999]`, or `{"income": [99999999]}` for one column.
    special : list or dict, default=()
        Numbers that are special codes, each a case of its own and no quantity, in the same two
        forms. Codes that are plain from the data are found too, unless one value is "none".
    weight : str, default=None
        The column of sample weights, for both fitting and scoring.
    protected : str or list of str, default=()
        Columns that are never inputs. Selection and error rates are reported for their groups.
    label_separator : str, default=None
        What joins several labels in one cell, or "none" to take each whole cell as a class. By
        default it is detected.
    blank_labels : {"unlabelled", "empty"}, default="unlabelled"
        Whether a blank cell of multi-label data means that the labels are unknown, or that there
        are none.
    positive : label, default=None
        The positive one of two classes. By default the one that reads as 1, true or yes, or else
        the rarer.
    threshold : float, default=None
        Predict the positive class when its probability is at least this. Give at most one of
        `threshold`, `costs` and `min_precision`.
    costs : path, frame or dict, default=None
        Predict the class with the least expected cost. A table with the columns actual, predicted
        and cost, or a dict from (actual, predicted) to cost.
    min_precision : float, default=None
        Choose the threshold with the most recall at this precision. It needs two classes.
    coverage : float, default=None
        Add conformal prediction sets, which hold the true class for this share of rows.
    increasing : str or list of str, default=()
        Monotonic constraints: as these columns rise, the positive class's probability never falls.
        Families that cannot guarantee it are skipped.
    decreasing : str or list of str, default=()
        As these columns rise, the positive class's probability never rises.
    scale : str or list of float, default=()
        A scorecard's points at some odds against the positive class, those odds, and the points
        that double them; by default `(600, 50, 20)`. With a negative third, more points make the
        positive class likelier.
    bins : dict, str or list of str, default=()
        A scorecard's bins, set by hand: edges, as `{"age": [25, 40]}` or `"age=25,40"`, or groups
        of categories, as `{"area": [["north", "east"], "south"]}` or `"area=north|east,south"`.
    show_rows : bool, default=False
        Whether the report may show training rows, and `out` gets `label-issues.csv`.
    shareable : bool, default=False
        Whether to skip the models that store training rows, and keep single rows' values out of the
        results.
    store_rows : bool, default=False
        Whether the chosen model may hold training rows, as KNN and the kernel SVM do. Naming only
        such families in `models` also allows it. Otherwise they are ranked, but never chosen.
    embed : str, default=None
        A pretrained encoder for text or images: a Hugging Face name or a folder.
    encoding : str, default=None
        A text file's encoding, such as "cp1251". By default it is detected.
    separator : str, default=None
        What separates a text file's cells, such as ";". By default it is detected.
    sheet : str or int, default=None
        The sheet of a workbook. By default it is chosen from the contents.
    cluster : str or distributed.Client, default=None
        A Dask cluster on a trusted network, to run the trials and boosting on all rows on.
    memory_limit : str or int, default=None
        A size such as "2GB", or bytes; by default 80% of the machine's or container's memory. The
        run keeps to it, beside what your program already holds. Data that needs more is compared on
        a sample, and boosting, SGD, naive Bayes and the MLP then learn from all of it.
    sample_only : bool, default=False
        Whether to skip learning from the rows outside such a sample.
    out : path, default=None
        A folder for the model, the report and `results.json`. Without it, nothing is written.
    overwrite : bool, default=False
        Whether to replace an earlier run in `out`.
    resume : bool, default=False
        Whether to reuse the finished trials of the run that was cut off in `out`.
    progress : callable, default=None
        Called as `progress(what, done, total)` while the work goes on. `total` is 0 if unknown.

    Returns
    -------
    Run
        The chosen model, the leaderboard, and the estimate of its scores on new rows.

    Raises
    ------
    InputError
        If the data or an option is wrong, or no model can be trained.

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
            missing=missing,
            special=special,
            weight=weight,
            group=group,
            order_by=order_by,
            shuffle=shuffle,
            has_splitter=is_splitter(folds),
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
            store_rows,
            parse_max_size(max_size),
        ),
        decision=DecisionOptions(threshold, costs, min_precision, coverage),
        data=data,
        test=test,
        embed=embed,
        metric=get_metric(metric),
        increasing=increasing,
        decreasing=decreasing,
        scale=parse_scale(scale),
        bins=bins,
        jobs=jobs,
        cluster=cluster,
        memory=MemoryBudget.of(memory_limit),
        sample_only=sample_only,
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
            max_size=max_size,
            seed=seed,
            jobs=jobs,
            folds=folds,
            holdout=holdout,
            test=test,
            group=group,
            order_by=order_by,
            shuffle=shuffle,
            ignore=ignore,
            keep=keep,
            kind=kind,
            missing=missing,
            special=special,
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
            scale=scale,
            bins=bins,
            show_rows=show_rows,
            shareable=shareable,
            store_rows=store_rows,
            embed=embed,
            encoding=encoding,
            separator=separator,
            sheet=sheet,
            memory_limit=memory_limit,
            sample_only=sample_only,
        ),
    )
    return run_training(options, progress or (lambda *_: None), Run)
