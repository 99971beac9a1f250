"""An ablation of the network for tables: what each ingredient gives, alone and beside boosting.

    python -m benchmarks.mlp_ablation --data DIR
    python -m benchmarks.mlp_ablation --data DIR --tables development --time-limit 120

DIR holds tables/NAME.train.parquet, whose target is `label`. No test part is read. The network's
settings were chosen on the "development" tables, so the "confirmation" tables are the evidence.

A table gives at most 14,000 rows. Above 8,000, half are held out; otherwise there are three folds.
Each variant is the mean of two seeds' networks, as a saved ensemble is the mean of its folds'. The
figures are geometric means over the tables of calibrated log loss, as a ratio to that of:

    alone           the annealed network on robustly scaled numbers
    with boosting   the mean of three boosted models; the variant is blended with it
    with both       the blend of those and of all four annealed networks; the variant joins it
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import polars as pl

from classwise.compare.budget import WorkBudget
from classwise.compare.families import mlp
from classwise.compare.families.boosting import BOOSTING
from classwise.compare.families.size import ProblemSize
from classwise.compare.trials.cross_validation import cross_validate
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.trial import Candidate, ignore_convergence, run_on_threads
from classwise.compare.validation import ensemble_selection, folds
from classwise.compare.validation.calibrate import Calibrated, calibrate
from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.features.extract import fit_extractor
from classwise.features.rare import pool_schema
from classwise.io.raw import RawTable
from classwise.runtime.pool import thread_budget

TABLES = {
    "development": "adult,magic,credit_default,hotel_bookings,churn,satellite,hmeq,vehicle,"
    "german_credit,wine_red",
    "confirmation": "bank_full,electricity,heloc,dry_bean,job_change,spambase,student_dropout,"
    "segment,marketing,pima",
}
MAX_ROWS, MIN_HOLDOUT_ROWS, SEEDS = 14_000, 8_000, (0, 1)

Variant = Callable[[ProblemSize], list[Candidate]]


class UnscaledSweep(mlp.EpochsSweep):
    """Chooses the epochs by the plain log loss."""

    calibrated = True


def annealed(size: ProblemSize) -> list[Candidate]:
    """Return the baselines: cosine annealing over epochs guessed from boosting's rounds."""
    robust, standard = size.encoding("robust", "onehot"), size.encoding("standard", "onehot")
    piecewise = size.encoding("piecewise", "onehot")
    if size.scores == 1 and size.levels and size.rows >= 3_000:
        piecewise = replace(piecewise, repeated_numbers=True, crosses=12)
    epochs = int(np.clip(2.2 * (size.effective_rounds or 10) ** 1.15, 10, 150))
    return [
        mlp._network(size, robust, 0.12, (128, 64), epochs),
        mlp._network(size, piecewise, 0.1, (128, 64), epochs // 2),
        mlp._network(size, standard, 0.12, (128, 64), 2 * epochs, activation="relu"),
        mlp._network(size, standard, 0.2, (256, 128, 64), 4 * epochs),
    ]


def configured(size: ProblemSize, params: Any = None, **options: Any) -> list[Candidate]:
    options = {"frequency_scale": 0.15, "share": 0.15} | options
    candidate = mlp._configured(size, **options)
    candidate.estimator.set_params(**params or {})
    return [candidate]


def unscaled(size: ProblemSize) -> list[Candidate]:
    return [replace(one, sweep=UnscaledSweep(one.sweep.values)) for one in configured(size)]


VARIANTS: dict[str, Variant] = {
    "annealed": lambda size: annealed(size)[:1],
    "annealed, periodic": partial(configured, length=1),
    "all four annealed": annealed,
    "averaged, periodic": configured,
    "no embedding": partial(configured, frequency_scale=0.0),
    "no average": partial(configured, params={"average": 1e-9}),
    "no temperature": unscaled,
    "crosses": partial(configured, crosses=True),
    "the family's four": lambda size: list(mlp.MLP.table(size))[1:],
}


def load(file: Path, time_limit: float) -> tuple[Problem, ProblemSize]:
    frame = pl.read_parquet(file)
    frame = frame.sample(min(frame.height, MAX_ROWS), seed=0)
    dataset = build_dataset(RawTable(frame), DataOptions("label", shuffle=True))
    assert dataset.target is not None
    _, table = fit_extractor(*pool_schema(dataset.schema, dataset.frame), None, lambda *_: None)
    y, groups, n_classes = dataset.y, dataset.groups, dataset.target.n_classes
    validation = folds.cross_validation(y, groups, 3, seed=0)
    if len(y) > MIN_HOLDOUT_ROWS:
        validation = folds.holdout(y, groups, 0.5, seed=0)
    size = replace(
        ProblemSize.of(table, n_classes, 3),
        rows=len(validation.folds[-1].train),
        core_seconds=WorkBudget(time_limit).seconds_per_fold(n_folds=8, n_families=3),
    )
    return Problem(table, y, n_classes, None, groups, validation, seed=0), size


def score(problem: Problem, size: ProblemSize, names: Sequence[str]) -> Iterator[list[float]]:
    """Yield each variant's three ratios, its CPU seconds a fit, and those that were expected."""
    truth, scored = problem.truth, dict[str, tuple[np.ndarray, float, float]]()
    problems = [replace(problem, seed=seed) for seed in SEEDS]

    def blend(probas: list[np.ndarray]) -> Calibrated:
        by_part = ensemble_selection.EnsembleSelector(truth, probas).weights_by_part()
        return ensemble_selection.blend(truth, probas, by_part)[1]

    def mean(pairs: list[tuple[Problem, Candidate]]) -> np.ndarray:
        probas = [cross_validate(*pair, run_on_threads).predictions.proba for pair in pairs]
        return calibrate(np.mean(probas, axis=0), truth).proba

    def network(candidate: Candidate) -> tuple[np.ndarray, float, float]:
        key = repr((candidate.estimator.get_params(), candidate.view, candidate.sweep))
        if key not in scored:
            start, proba = process_time(), mean([(one, candidate) for one in problems])
            n_fits = len(SEEDS) * len(problem.validation.folds)
            scored[key] = proba, (process_time() - start) / n_fits, candidate.seconds
        return scored[key]

    assert BOOSTING.update_size
    size = BOOSTING.update_size(
        size, cross_validate(problem, next(BOOSTING.table(size)), run_on_threads)
    )
    trees = BOOSTING.templates["trees"]
    # Found features; those with random splits, crosses and rotation; one-hot with noisy gains.
    boosted = mean([(problem, trees.build(size, **trees.points[i])) for i in (8, 3, 5)])
    baselines = [network(one)[0] for one in annealed(size)]
    references = [blend(one).loss for one in (baselines[:1], [boosted], [boosted, *baselines])]
    for name in names:
        probas, seconds, expected = zip(*map(network, VARIANTS[name](size)), strict=True)
        losses = [
            blend([*others, *probas]).loss for others in ([], [boosted], [boosted, *baselines])
        ]
        yield [*np.divide(losses, references), sum(seconds), sum(expected)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", default="confirmation", help="or development, or names")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--time-limit", type=float, default=12.0, help="sizes the candidates")
    options = parser.parse_args()
    results = []
    with thread_budget(1), ignore_convergence():
        for table in TABLES.get(options.tables, options.tables).split(","):
            problem, size = load(
                options.data / "tables" / f"{table}.train.parquet", options.time_limit
            )
            results.append(list(score(problem, size, options.variants)))
            print(f"{table:16}", *(f"{row[0]:.3f}" for row in results[-1]), flush=True)
    print(f"{'':22}   alone  with boosting  with both  seconds  expected")
    for name, row in zip(options.variants, np.exp(np.log(results).mean(axis=0)), strict=True):
        print(f"{name:22}{row[0]:8.3f}{row[1]:15.3f}{row[2]:11.3f}{row[3]:9.2f}{row[4]:10.2f}")


if __name__ == "__main__":
    main()
