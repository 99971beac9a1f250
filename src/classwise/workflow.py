"""The main job: read, compare, refit, and write the run's folder."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from classwise.api.folder import check_folder
from classwise.api.model import Model
from classwise.api.run import Run
from classwise.arguments import read_kinds, read_models, read_names
from classwise.compare.comparison import Comparison, compare, pose_problem
from classwise.compare.decisions.decide import DecisionOptions, plan_decision
from classwise.compare.findings.estimate import estimate
from classwise.compare.leaderboard.contenders import BASELINE
from classwise.compare.leaderboard.ranking import justify
from classwise.compare.options import CompareOptions
from classwise.compare.trials.trial import run_on_threads
from classwise.errors import InputError, suggest
from classwise.features.dataset import DataOptions, Dataset
from classwise.features.extract import fit_extractor
from classwise.features.images.screening import drop_unreadable, suggest_encoder
from classwise.features.respelling import with_formats
from classwise.features.table import Progress
from classwise.features.target import Target
from classwise.metrics.catalog import get_metric
from classwise.model.background import fit_background
from classwise.model.decision import DecisionRule
from classwise.model.ensemble import Ensemble
from classwise.model.trained import Trained
from classwise.readers.table import RawTable, ReadOptions, read_table
from classwise.report.budget import report_seconds
from classwise.resources import Resources, resources_for
from classwise.runtime.pool import serial_blas, thread_budget
from classwise.runtime.stopping import clock

Names = str | Sequence[str]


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
    arguments, start = dict(locals()), clock()
    if jobs is not None and (not isinstance(jobs, int) or jobs == 0):
        raise InputError(f"--jobs is {jobs!r}. Give a number of threads, or -1 for all cores.")
    progress = progress or (lambda *_: None)
    with thread_budget(jobs), serial_blas(), resources_for(arguments, progress) as resources:
        return _train(arguments, resources, progress, start)


def _train(
    arguments: dict[str, Any], resources: Resources, progress: Progress, start: float
) -> Run:
    metric, reading = get_metric(arguments["metric"]), _options(ReadOptions, arguments)
    folder = None if arguments["out"] is None else Path(arguments["out"]).expanduser()
    families, foreign = read_models(arguments["models"])
    _check_destination(folder, arguments["overwrite"], arguments["resume"], foreign)

    progress("Reading", 0, 0)
    dataset, target = _read(arguments, reading, resources)
    directions = {
        key: read_names(arguments[key], dataset, key) for key in ("increasing", "decreasing")
    }
    options = _options(CompareOptions, arguments, models=families, foreign=foreign, **directions)
    plan = plan_decision(_options(DecisionOptions, arguments), metric, target)
    test = _read_test(arguments["test"], reading, dataset, target)
    extractor, table = fit_extractor(dataset.schema, dataset.frame, arguments["embed"], progress)
    dataset, table = drop_unreadable(dataset, table)
    problem = pose_problem(dataset, table, plan, options)
    background = fit_background(dataset.schema, dataset.frame, table, options.seed)
    execute = resources.executor(problem, target, _given(arguments))
    streamed = resources.stream(problem, options, dataset, extractor)
    start += resources.seconds_aside

    # Scoring the test rows is taken to cost, a row, what preparing the training rows did.
    testing = 0 if test is None else test.frame.height / table.n_rows * (clock() - start + 1)
    reporting = 0 if folder is None else report_seconds(problem, options.time_limit)
    deadline = start + options.time_limit - testing - reporting
    comparison = compare(
        problem,
        metric,
        plan,
        options,
        strong=dataset.strong,
        deadline=deadline,
        progress=progress,
        execute=execute,
        ahead=resources.ahead,
        streamed=streamed,
    )
    chosen = comparison.chosen.contender
    progress(f"Building {chosen.name}", 0, 0)
    ensemble, decision = _build_chosen(comparison)
    comparison.search.execute = run_on_threads  # The run outlives its cluster and its kept trials.
    described = background, chosen.name, chosen.family, metric.name, arguments["weight"]
    model = Model(Trained(dataset.schema, extractor, ensemble, decision, target, *described))
    tested, test_notes = (None, []) if test is None else model.outcome(test)
    found = estimate(comparison, metric, decision, dataset.protected, tested)
    notes = [
        *dataset.notes,
        *resources.notes(),
        *comparison.notes,
        *(f"In the test rows: {note}" for note in test_notes),
        *found.evaluation.notes,
        *found.decision.notes,
        *_remarks(comparison, model, options.time_limit, clock() - start),
    ]
    why = justify(comparison.ranked, comparison.chosen, metric, options.prefer)
    record = tuple(notes), _given(arguments), folder, resources.reused_trials
    run = Run(model, metric, dataset, comparison, found, why, *record)
    if folder is not None:
        progress("Saving, and drawing the report", 0, 0)
        run.write(folder, start + options.time_limit)
    return run


def _build_chosen(comparison: Comparison) -> tuple[Ensemble, DecisionRule]:
    """Return the model to save. After Ctrl-C in its refit, that is its finished fold models."""
    try:
        return comparison.build(comparison.chosen.contender)
    except KeyboardInterrupt:
        comparison.search.interrupted = True
        return comparison.build(comparison.chosen.contender, refit=False)


def _options(kind: Any, arguments: dict[str, Any], /, **settled: Any) -> Any:
    """Return a dataclass of options, filled from the arguments of the same names."""
    given = {field.name: arguments[field.name] for field in fields(kind) if field.name in arguments}
    return kind(**given | settled)


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that were changed from their defaults, and that shape the result."""
    defaults = (train.__kwdefaults__ or {}) | {"data": None, "target": None}
    return {
        name: value
        for name, value in arguments.items()
        if name not in ("progress", "out", "overwrite", "resume", "cluster")
        and not (isinstance(value, str | int | float | tuple | None) and value == defaults[name])
    }


def _check_destination(
    folder: Path | None, overwrite: bool, resume: bool, foreign: Mapping[str, Any]
) -> None:
    if foreign:
        problem = f"A model file holds no code, so it cannot hold your classifier {min(foreign)!r}."
        if folder is not None:
            raise InputError(f"{problem} Leave out `out`, or leave it out of `models`.")
        warnings.warn(f"{problem} A model that uses it can only be pickled.", stacklevel=4)
    if folder is not None:
        check_folder(folder, overwrite, resume)
    elif resume:
        raise InputError("`resume` needs `out`, the folder of the run that was cut off.")


def _read(
    arguments: dict[str, Any], reading: ReadOptions, resources: Resources
) -> tuple[Dataset, Target]:
    options = _options(DataOptions, arguments, kind=read_kinds(arguments["kind"]))
    dataset = resources.read(reading, options)
    if dataset.target is None:
        raise InputError(
            f"Name the column of {dataset.name} to predict with --target. "
            + suggest("", [column.name for column in dataset.columns])
        )
    return dataset, dataset.target


def _read_test(
    source: Any, reading: ReadOptions, dataset: Dataset, target: Target
) -> RawTable | None:
    """Read the test rows, so that a mistake in them shows before the search and not after it."""
    if source is None:
        return None
    raw = read_table(source, reading, (*dataset.schema.names, *target.columns))
    if not target.encode(raw)[1].any():
        raise InputError(f"{raw.name} has no row with a label in {target.columns[0]!r}.")
    dataset.schema.apply(next(with_formats(dataset.schema, [raw])))
    return raw


def _remarks(comparison: Comparison, model: Model, limit: float, seconds: float) -> list[str]:
    search, remarks = comparison.search, []
    if search.interrupted:
        remarks.append("The search was interrupted; this is the best of the finished models.")
    if seconds > limit + max(1, limit / 10):
        remarks.append(
            f"The run took {seconds:.0f} s, over the time limit of {limit:g} s: reading the data, "
            "one model and saving it are finished however long they take."
        )
    if search.limit_reached:
        remarks.append(
            f"The time limit of {limit:g} s cut the search short, so another run may differ. "
            "A higher --time-limit may find a better model."
        )
    losses = (
        one.predictions.loss for one in (comparison.chosen.contender, comparison.find(BASELINE))
    )
    remarks += suggest_encoder(comparison.problem.table.layout, *losses)
    if model.holds_rows:
        remarks.append(
            "The model holds training rows, so it is as private as the data. "
            "--shareable trains one that holds none."
        )
    return remarks
