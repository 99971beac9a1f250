"""The arguments of `train`, dealt to the stages that use them, and checked before any work."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

from classwise.api.folder import check_folder
from classwise.arguments import read_kinds, read_models
from classwise.compare.decisions.decide import DecisionOptions
from classwise.compare.options import CompareOptions
from classwise.dataset.options import DataOptions, Names
from classwise.errors import InputError
from classwise.io.table import ReadOptions
from classwise.metrics.catalog import Metric, get_metric
from classwise.runtime.memory import MemoryBudget

T = TypeVar("T")

_NOT_IN_THE_RESULT = ("progress", "out", "overwrite", "resume", "cluster")


@dataclass(frozen=True, eq=False)
class Request:
    """What one call of `train` asks for.

    An argument goes to the field of its name, here or in one of the four groups of options.
    `given` has those that differ from their defaults, which are enough to repeat the run.
    """

    reading: ReadOptions
    columns: DataOptions
    comparing: CompareOptions
    deciding: DecisionOptions
    data: Any
    test: Any
    embed: str | None
    metric: Metric
    increasing: Names
    decreasing: Names
    jobs: int | None
    cluster: Any
    memory_limit: MemoryBudget
    out: Path | None
    overwrite: bool
    resume: bool
    given: Mapping[str, Any]


def read_request(arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> Request:
    """Return the request, or raise `InputError` for any mistake that shows without the data."""

    def filled(kind: type[T], /, **settled: Any) -> T:
        names = (field.name for field in fields(kind))  # type: ignore[arg-type]
        return kind(**{name: arguments[name] for name in names if name not in settled}, **settled)

    _check_target(arguments["target"])
    families, foreign = read_models(arguments["models"])
    request = filled(
        Request,
        reading=filled(ReadOptions),
        columns=filled(DataOptions, kind=read_kinds(arguments["kind"])),
        comparing=filled(CompareOptions, models=families, foreign=foreign),
        deciding=filled(DecisionOptions),
        metric=get_metric(arguments["metric"]),
        memory_limit=MemoryBudget.of(arguments["memory_limit"]),
        out=None if arguments["out"] is None else Path(arguments["out"]).expanduser(),
        given=_changed(arguments, defaults),
    )
    if (jobs := request.jobs) is not None and (not isinstance(jobs, int) or jobs == 0):
        raise InputError(f"--jobs is {jobs!r}. Give a number of threads, or -1 for all cores.")
    _check_destination(request)
    return request


def _changed(arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    def is_default(name: str, value: Any) -> bool:
        return isinstance(value, str | int | float | tuple | None) and value == defaults.get(name)

    shaping = (item for item in arguments.items() if item[0] not in _NOT_IN_THE_RESULT)
    return {name: value for name, value in shaping if not is_default(name, value)}


def _check_target(target: Any) -> None:
    if getattr(target, "shape", ()):
        raise InputError(
            f"`target` is of type {type(target).__name__}. Give the table, and then the name of "
            "its column of labels, or a list of names. For X and y, use AutoClassifier().fit(X, y)."
        )


def _check_destination(request: Request) -> None:
    if foreign := request.comparing.foreign:
        problem = f"A model file holds no code, so it cannot hold your classifier {min(foreign)!r}."
        if request.out is not None:
            raise InputError(f"{problem} Leave out `out`, or leave it out of `models`.")
        warnings.warn(f"{problem} A model that uses it can only be pickled.", stacklevel=4)
    if request.out is not None:
        check_folder(request.out, request.overwrite, request.resume)
    elif request.resume:
        raise InputError("`resume` needs `out`, the folder of the run that was cut off.")
