"""Each configuration's out-of-fold likelihoods and cost on each table, cached on disk."""

import hashlib
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import polars as pl

from classwise.compare.families.search_space import Template, search_space
from classwise.compare.families.size import ProblemSize
from classwise.compare.trials.cross_validation import CVResult, cross_validate
from classwise.compare.trials.problem import Problem, View
from classwise.compare.trials.trial import Candidate, ignore_convergence, run_on_threads
from classwise.compare.validation import folds
from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.families import FAMILIES
from classwise.features.extract import fit_extractor
from classwise.features.rare import pool_schema
from classwise.io.raw import RawTable
from classwise.runtime.files import atomic_write
from classwise.runtime.pool import serial_blas, thread_budget

# One split of a large table costs less than folds do, and scores as many rows.
MAX_ROWS, MIN_HOLDOUT_ROWS, N_FOLDS = 12_000, 2_000, 3
HOLDOUT_SECONDS, FOLD_SECONDS = 1.0, 0.4  # The work budget of one split.

Builder = Callable[[ProblemSize], Candidate | None]


@dataclass(frozen=True)
class Scores:
    """One table's probabilities of the true class, and shares of the work budget, by key."""

    likelihoods: dict[str, np.ndarray]
    costs: dict[str, float]

    @property
    def quick(self) -> list[str]:
        """The keys of the first round, which every search begins with."""
        return [key for key in self.costs if not json.loads(key)[1]]


def key_of(family: str, template: str, params: dict[str, Any]) -> str:
    """Return a configuration as a line of the portfolio's file."""
    return json.dumps([family, template, params], sort_keys=True)


def _points(template: Template) -> list[dict[str, Any]]:
    """Return the points to score. A larger `n_samples` keeps those of a smaller one."""
    rng, points = random.Random(0), list[dict[str, Any]]()
    count = min(
        template.n_samples, prod(len(set(map(repr, values))) for values in template.grid.values())
    )
    while len(points) < count:
        point = {name: rng.choice(values) for name, values in template.grid.items()}
        points += [point] * (point not in points)
    return [*template.points, *points]


def _quick(family: str, size: ProblemSize) -> Candidate:
    return next(search_space(family).table(replace(size, effective_rounds=None)))


def configurations() -> Iterator[tuple[str, Builder]]:
    """Yield each configuration's key and builder, with the first round's under no template."""
    for family in FAMILIES:
        if not FAMILIES[family].holds_rows and family != "scorecard":
            yield key_of(family, "", {}), partial(_quick, family)
            for name, template in search_space(family).templates.items():
                for params in _points(template):
                    yield key_of(family, name, params), partial(template.build, **params)


def load_problem(frame: pl.DataFrame) -> tuple[Problem, ProblemSize]:
    """Return the problem of a table, or of a sample of it."""
    frame = frame.sample(min(frame.height, MAX_ROWS), seed=0)
    dataset = build_dataset(RawTable(frame), DataOptions("label", shuffle=True))
    assert dataset.target is not None
    _, table = fit_extractor(*pool_schema(dataset.schema, dataset.frame), None, lambda *_: None)
    y, groups, n_classes = dataset.y, dataset.groups, dataset.target.n_classes
    if len(y) >= MIN_HOLDOUT_ROWS:
        validation, seconds = folds.holdout(y, groups, 0.45, seed=0), HOLDOUT_SECONDS
    else:
        validation, seconds = folds.cross_validation(y, groups, N_FOLDS, seed=0), FOLD_SECONDS
    fold = validation.folds[-1]
    size = ProblemSize.of(table, n_classes, N_FOLDS)
    size = replace(size, rows=len(fold.train), scored_rows=len(fold.test), core_seconds=seconds)
    return Problem(table, y, n_classes, None, groups, validation, seed=0), size


def path_of(folder: Path, key: str) -> Path:
    return folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.npz"


def score_table(
    read: Callable[[], pl.DataFrame], folder: Path, builders: dict[str, Builder]
) -> Scores:
    """Return a table's scores, after adding to `folder` those that it lacks."""
    if missing := {key: one for key, one in builders.items() if not path_of(folder, key).exists()}:
        print(f"Scoring {len(missing)} configurations on {folder.name}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        with thread_budget(1), serial_blas(), ignore_convergence():
            _score(*load_problem(read()), folder, missing)
    scores = Scores({}, {})
    for key in builders:
        with np.load(path_of(folder, key)) as saved:
            if len(likelihoods := saved["likelihoods"]):
                scores.likelihoods[key], scores.costs[key] = likelihoods, float(saved["share"])
    return scores


def _score(problem: Problem, size: ProblemSize, folder: Path, builders: dict[str, Builder]) -> None:
    """Save each configuration's scores. One that does not apply to the table gets no rows."""
    n_folds, encoding_seconds = len(problem.validation.folds), dict[View, float]()

    def validate(candidate: Candidate) -> tuple[CVResult, float]:
        """Charge each candidate for its encoding, though they share it here."""
        start = process_time()
        for fold in range(n_folds):
            problem.encoded(candidate.view, fold)
        encoded = process_time()
        encoding = encoding_seconds.setdefault(candidate.view, encoded - start)
        result = cross_validate(problem, candidate, run_on_threads)
        return result, encoding + process_time() - encoded

    for family in FAMILIES:
        if update_size := search_space(family).update_size:
            size = update_size(size, validate(_quick(family, size))[0])
    for key, build in builders.items():
        likelihoods, share = np.empty(0), 0.0
        if candidate := build(size):
            result, seconds = validate(candidate)
            likelihoods = problem.truth.likelihoods(result.predictions.proba)[:, 0]
            share = seconds / n_folds / size.core_seconds
        with atomic_write(path_of(folder, key)) as out:
            np.savez(out, key=key, likelihoods=likelihoods.astype(np.float32), share=share)
