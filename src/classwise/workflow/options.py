"""The options of `train`, parsed and checked before any work starts.

`api/train.py` passes each keyword by name to the group of the stage that uses it.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from classwise import defaults
from classwise.classifiers.scorecard.predictor import Scale
from classwise.compare.decisions.decide import DecisionOptions
from classwise.compare.options import CompareOptions
from classwise.dataset.options import DataOptions, Names
from classwise.errors import InputError
from classwise.families import BASELINE, ENSEMBLE, FAMILIES
from classwise.io.raw import ReadOptions
from classwise.messages import suggest
from classwise.metrics.catalog import Metric
from classwise.runtime.memory import MemoryBudget
from classwise.workflow.folder import check_folder


@dataclass(frozen=True, eq=False)
class TrainOptions:
    """One call of `train`: four groups for the lower layers, and what the workflow itself uses.

    `given` is a record for the report's "Repeat this run" and for `--resume` to compare: the
    arguments that shape the result and differ from their defaults, as the user wrote them.
    """

    reading: ReadOptions
    columns: DataOptions
    compare: CompareOptions
    decision: DecisionOptions
    data: Any
    test: Any
    embed: str | None
    metric: Metric
    increasing: Names
    decreasing: Names
    scale: Scale
    bins: Any
    jobs: int | None
    cluster: Any
    memory: MemoryBudget
    sample_only: bool
    out: Path | None
    overwrite: bool
    resume: bool
    given: Mapping[str, Any]

    def __post_init__(self) -> None:
        if (jobs := self.jobs) is not None and (not isinstance(jobs, int) or jobs == 0):
            raise InputError(f"--jobs is {jobs!r}. Give a number of threads, or -1 for all cores.")
        if own := self.compare.classifiers:
            problem = f"A model file holds no code, so it cannot hold your classifier {min(own)!r}."
            if self.out is not None:
                raise InputError(f"{problem} Leave out `out`, or leave it out of `models`.")
            warnings.warn(f"{problem} A model that uses it can only be pickled.", stacklevel=4)
        if self.out is not None:
            check_folder(self.out, self.overwrite, self.resume)
        elif self.resume:
            raise InputError("`resume` needs `out`, the folder of the run that was cut off.")


_DEFAULTS = {
    "metric": defaults.METRIC,
    "prefer": defaults.PREFER,
    "time_limit": defaults.TIME_LIMIT,
    "seed": defaults.SEED,
    "blank_labels": defaults.BLANK_LABELS,
    "shuffle": False,
    "show_rows": False,
    "shareable": False,
    "store_rows": False,
    "sample_only": False,
}


def without_defaults(**arguments: Any) -> dict[str, Any]:
    """Return the arguments of `train` that are neither absent nor at their defaults.

    >>> without_defaults(seed=0, folds=None, ignore=(), positive=0)
    {'positive': 0}
    """

    def is_default(name: str, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return not value
        return isinstance(value, str | int | float | None) and value == _DEFAULTS.get(name)

    return {name: value for name, value in arguments.items() if not is_default(name, value)}


def check_target(target: Any) -> None:
    """Refuse an array of labels, which scikit-learn's `(X, y)` would put in this place."""
    if getattr(target, "shape", ()):
        raise InputError(
            f"`target` is of type {type(target).__name__}. Give the table, and then the name of "
            "its column of labels, or a list of names. For X and y, use AutoClassifier().fit(X, y)."
        )


def parse_models(models: Any) -> tuple[tuple[str, ...], dict[str, Any]]:
    """Return the families asked for, and the user's own classifiers by name.

    >>> parse_models("tree, knn")
    (('tree', 'knn'), {})
    """
    if models is None:
        return tuple(FAMILIES), {}
    if isinstance(models, str | Mapping) or hasattr(models, "fit"):
        models = [models]
    families, own = list[str](), dict[str, Any]()
    for item in models:
        if isinstance(item, str):
            families += filter(None, (name.strip().lower() for name in item.split(",")))
            continue
        named = item if isinstance(item, Mapping) else {type(item).__name__: item}
        for name, estimator in named.items():
            if not hasattr(estimator, "fit"):
                raise InputError(f"models holds {estimator!r}. Give family names or classifiers.")
            is_taken = name in {*FAMILIES, *own, BASELINE, ENSEMBLE}
            own[f"{name} {len(own) + 1}" if is_taken else name] = estimator
    if not families and not own:
        families = [""]  # Refused below, with the list of choices.
    for name in families:
        if name not in FAMILIES:
            raise InputError(f"--models has no family {name!r}. {suggest(name, FAMILIES)}")
    return tuple(dict.fromkeys(families)), own
