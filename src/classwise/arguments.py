"""The loose forms in which users give `train` its lists: of models, of kinds and of columns."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from classwise.dataset.dataset import Dataset
from classwise.dataset.labels import select_columns
from classwise.dataset.target import Target
from classwise.errors import InputError
from classwise.families import BASELINE, ENSEMBLE, FAMILIES
from classwise.io.table import RawTable
from classwise.messages import suggest


def read_models(models: Any) -> tuple[tuple[str, ...], dict[str, Any]]:
    """Return the families asked for, and the user's own classifiers by name.

    >>> read_models("tree, knn")
    (('tree', 'knn'), {})
    """
    if models is None:
        return tuple(FAMILIES), {}
    if isinstance(models, str) or hasattr(models, "fit"):
        models = [models]
    families, foreign = list[str](), dict[str, Any]()
    for item in [models] if isinstance(models, Mapping) else models:
        if isinstance(item, str):
            families += filter(None, (name.strip().lower() for name in item.split(",")))
            continue
        own = item if isinstance(item, Mapping) else {type(item).__name__: item}
        for name, estimator in own.items():
            if not hasattr(estimator, "fit"):
                raise InputError(f"models holds {estimator!r}. Give family names or classifiers.")
            taken = name in {*FAMILIES, *foreign, BASELINE, ENSEMBLE}
            foreign[f"{name} {len(foreign) + 1}" if taken else name] = estimator
    for name in families or [""] * (not foreign):
        if name not in FAMILIES:
            raise InputError(f"--models has no family {name!r}. {suggest(name, FAMILIES)}")
    return tuple(dict.fromkeys(families)), foreign


def read_kinds(kind: Any) -> dict[str, str]:
    """Return each column's kind, from a dict or from texts such as "zip=category".

    >>> read_kinds(["zip=category", "a=b=text"])
    {'zip': 'category', 'a=b': 'text'}
    """
    if isinstance(kind, Mapping):
        return dict(kind)
    kinds = {}
    for text in _split_pairs([kind] if isinstance(kind, str) else kind or ()):
        column, equals, value = text.rpartition("=")
        if not equals:
            raise InputError(f"--kind is {text!r}. Give COLUMN=KIND, such as zip=category.")
        kinds[column.strip()] = value.strip()
    return kinds


def _split_pairs(texts: Iterable[str]) -> Iterator[str]:
    """Split "a=text,b=date" at its commas, but leave "size, cm=number" whole."""
    for text in texts:
        parts = text.split(",")
        yield from parts if all("=" in part for part in parts) else [text]


def read_directions(
    increasing: Any, decreasing: Any, dataset: Dataset, target: Target
) -> dict[str, int]:
    """Return the direction, 1 or -1, of the second class's probability in constrained columns."""
    used = RawTable(dataset.frame, f"The used part of {dataset.name}")
    rising = select_columns(used, increasing or (), "--increasing")
    falling = select_columns(used, decreasing or (), "--decreasing")
    if both := set(rising) & set(falling):
        raise InputError(f"{min(both)!r} is in both --increasing and --decreasing. Give one.")
    if (rising or falling) and target.positive is None:
        raise InputError("--increasing and --decreasing need a target with two classes.")
    sign = 1 if target.positive else -1
    return dict.fromkeys(rising, sign) | dict.fromkeys(falling, -sign)
