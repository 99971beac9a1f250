"""`classwise train`: compare the models, print the leaderboard, and write the run's folder."""

import time
from contextlib import nullcontext
from typing import Annotated

import typer

from classwise import defaults
from classwise.cli import options as shared
from classwise.cli.loading import loading
from classwise.cli.options import flag, number, option
from classwise.cli.paths import check_several
from classwise.families import FAMILIES

_FAMILIES = ", ".join(FAMILIES)


def train(
    data: shared.SeveralData,
    target: shared.Target = None,
    out: Annotated[
        str | None, option("DIR", "The run's folder. Default: the next free runs/<data name>-N.")
    ] = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace an earlier run in --out.")] = False,
    resume: Annotated[
        bool, flag("--resume", "Continue an unfinished run, in --out or the last in runs/.")
    ] = False,
    as_json: shared.AsJson = False,
    metric: Annotated[
        str,
        option(
            "NAME",
            "What to choose by: log_loss, accuracy, balanced_accuracy, roc_auc, "
            "average_precision, f1, f2, f1_macro, mcc, brier, cost and others.",
        ),
    ] = defaults.METRIC,
    prefer: Annotated[
        str, option("WHAT", "accuracy, speed, or simple for an interpretable model.")
    ] = defaults.PREFER,
    models: Annotated[
        list[str] | None, option("NAMES", f"Compare only these families: {_FAMILIES}.")
    ] = None,
    time_limit: Annotated[
        float, number(float, "SECONDS", "The most that the whole run may take.")
    ] = defaults.TIME_LIMIT,
    max_size: Annotated[
        str | None,
        option(
            "SIZE",
            "The largest model file, such as 5MB, or none. Default: 10MB, or 2MB under 2,000 rows.",
        ),
    ] = None,
    seed: Annotated[int, number(int, "N", "Seeds the folds and the models.")] = defaults.SEED,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    memory_limit: Annotated[
        str | None, option("SIZE", "The most memory to use, such as 2GB. Default: 80% of all.")
    ] = None,
    sample_only: Annotated[
        bool, flag("--sample-only", "Past the memory limit, learn from the sample alone.")
    ] = False,
    folds: Annotated[int | None, number(int, "N", "The number of cross-validation folds.")] = None,
    holdout: Annotated[
        float | None, number(float, "FRACTION", "Validate on this share of the rows, not by folds.")
    ] = None,
    test: Annotated[
        str | None, option("FILE", "Score on these labelled rows, and never train on them.")
    ] = None,
    group: shared.Group = None,
    order_by: shared.OrderBy = None,
    shuffle: Annotated[
        bool, flag("--shuffle", "Validate on random folds, even if rows depend on each other.")
    ] = False,
    ignore: shared.Ignore = None,
    keep: shared.Keep = None,
    kind: shared.Kind = None,
    missing: shared.Missing = None,
    special: shared.Special = None,
    weight: shared.Weight = None,
    protected: shared.Protected = None,
    label_separator: shared.LabelSeparator = None,
    blank_labels: shared.BlankLabels = defaults.BLANK_LABELS,
    positive: shared.Positive = None,
    threshold: Annotated[
        float | None, number(float, "P", "Predict the positive class at this probability or more.")
    ] = None,
    costs: Annotated[
        str | None, option("FILE", "Decide by least cost: a CSV of actual, predicted, cost.")
    ] = None,
    min_precision: Annotated[
        float | None,
        number(float, "P", "Take the threshold with the most recall at this precision."),
    ] = None,
    coverage: Annotated[
        float | None,
        number(float, "P", "Add prediction sets that hold the true class for this share of rows."),
    ] = None,
    increasing: Annotated[
        list[str] | None,
        option("COLUMNS", "As these rise, the positive class never gets less likely."),
    ] = None,
    decreasing: Annotated[
        list[str] | None,
        option("COLUMNS", "As these rise, the positive class never gets likelier."),
    ] = None,
    scale: Annotated[
        str | None,
        option(
            "POINTS,ODDS,DOUBLE",
            "A scorecard's base points, its odds there, and the points to double the odds (PDO). "
            "Default: 600,50,20.",
        ),
    ] = None,
    bins: Annotated[
        list[str] | None,
        option("COLUMN=BINS", "A scorecard's bins, as age=25,40 or 'area=north|east,south'."),
    ] = None,
    show_rows: Annotated[
        bool, flag("--show-rows", "Let the report show training rows, and write label-issues.csv.")
    ] = False,
    shareable: Annotated[
        bool, flag("--shareable", "Keep single rows' values out of results.json and the model.")
    ] = False,
    store_rows: Annotated[
        bool, flag("--store-rows", "Let the model hold training rows (KNN, the kernel SVM).")
    ] = False,
    embed: Annotated[
        str | None,
        option("MODEL", "A pretrained encoder of text or images: a Hugging Face name or a folder."),
    ] = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    sheet: shared.Sheet = None,
) -> None:
    """Compare the models on labelled data, and save the best.

    Only DATA and --target are needed.
    Give several columns or names with commas, or by repeating the option.
    Ctrl-C ends the search early and keeps the best model so far.

    \b
    Examples:
      classwise train loans.csv --target approved
      classwise train loans.csv --target approved --prefer simple --protected sex,age
      classwise train fraud.parquet --target fraud --metric f2 --order-by date
      classwise train loans.csv --target defaulted --models scorecard
      classwise train 2023.csv 2024.csv --target churned
      classwise train photos/ --time-limit 300 --out runs/photos
    """
    started = time.perf_counter()
    with loading():
        from classwise.cli import display
        from classwise.cli.progress import progress

    check_several(data)
    with progress("Loading") as report:
        with loading():
            from classwise.api.train import train
            from classwise.cli.views import notes_to_log, saved_files, show_run
            from classwise.compare.budget import after_imports
            from classwise.workflow.folder import claim_run_folder

        run_folder = nullcontext(out) if out else claim_run_folder(data[0], resume)
        with after_imports(time.perf_counter() - started), run_folder as folder:
            run = train(
                data if len(data) > 1 else data[0],
                target,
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
                ignore=ignore or (),
                keep=keep or (),
                kind=kind or (),
                missing=missing or (),
                special=special or (),
                weight=weight,
                protected=protected or (),
                label_separator=label_separator,
                blank_labels=blank_labels,
                positive=positive,
                threshold=threshold,
                costs=costs,
                min_precision=min_precision,
                coverage=coverage,
                increasing=increasing or (),
                decreasing=decreasing or (),
                scale=scale or (),
                bins=bins or (),
                show_rows=show_rows,
                shareable=shareable,
                store_rows=store_rows,
                embed=embed,
                encoding=encoding,
                separator=separator,
                sheet=sheet,
                cluster=cluster,
                memory_limit=memory_limit,
                sample_only=sample_only,
                overwrite=overwrite,
                resume=resume,
                out=folder,
                progress=report,
            )
    if as_json:
        display.show_json(run.to_dict())
    else:
        show_run(run)
        display.show()
    display.log_notes(run.notes if as_json else notes_to_log(run))
    write = display.log if as_json else display.show
    write(f"Saved {saved_files(run)} in {run.folder}")
    if run.interrupted:
        raise typer.Exit(130)
