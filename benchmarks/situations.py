"""Made-up situations with a known truth, for `benchmarks.honesty` and the tests of validation.

Each takes a random generator, and returns a table to train on and many of the rows that its model
will meet. The target is `label`. `SITUATIONS` gives each with the validation that suits it.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl
from numpy.random import Generator

Tables = tuple[pl.DataFrame, pl.DataFrame]
Situation = Callable[[Generator], Tables]

NEW_ROWS = 20_000
_START = np.datetime64("2024-01-01T00", "us")


def _table(X: np.ndarray, label: np.ndarray, **columns: object) -> pl.DataFrame:
    numbers = {f"x{i}": values.round(4) for i, values in enumerate(X.T)}
    return pl.DataFrame(columns | numbers | {"label": label.astype(int)})


def _labels(rng: Generator, log_odds: np.ndarray) -> np.ndarray:
    return rng.logistic(size=len(log_odds)) < log_odds


def _signal(X: np.ndarray) -> np.ndarray:
    return 1.2 * X[:, 0] - 0.8 * X[:, 1] + 0.6 * X[:, 0] * X[:, 2]


def _dates(days: np.ndarray) -> np.ndarray:
    return _START + np.round(days * 24).astype("timedelta64[h]")


def _codes(pattern: str, *numbers: np.ndarray) -> list[str]:
    return [pattern.format(*row) for row in zip(*numbers, strict=True)]


def _split(table: pl.DataFrame, n: int, *sort_by: str) -> Tables:
    train = table.head(n)
    return train.sort(sort_by, maintain_order=True) if sort_by else train, table.slice(n)


# Independent rows.


def plain(
    rng: Generator,
    n: int = 800,
    width: int = 6,
    strength: float = 1.0,
    offset: float = 0.0,
    sort_by: Sequence[str] = (),
    step: float | None = None,
) -> Tables:
    """Numbers, which may be rounded to a `step`."""
    X = rng.normal(size=(n + NEW_ROWS, width))
    X = X if step is None else np.round(X / step) * step
    return _split(_table(X, _labels(rng, strength * _signal(X) + offset)), n, *sort_by)


def clusters(rng: Generator, n: int = 300, n_classes: int = 3) -> Tables:
    """A cloud of points for each class, sorted by label as iris is."""
    y = rng.integers(n_classes, size=n + NEW_ROWS)
    X = 1.3 * rng.normal(size=(n_classes, 4))[y] + rng.normal(size=(len(y), 4))
    return _split(_table(X.round(1), y), n, "label")


def shared_codes(
    rng: Generator,
    n: int = 1_500,
    n_codes: int = 60,
    pattern: str = "shop {}",
    effect: float = 0.8,
    sort_by: Sequence[str] = (),
) -> Tables:
    """Codes that shift the odds, and that new rows have too."""
    code = rng.integers(n_codes, size=n + NEW_ROWS)
    X = rng.normal(size=(len(code), 4))
    y = _labels(rng, _signal(X) + effect * rng.normal(size=n_codes)[code])
    return _split(_table(X, y, code=_codes(pattern, code)), n, *sort_by)


def nested_codes(rng: Generator, n: int = 2_000) -> Tables:
    """A manager within a department, and a resource, with no other column."""
    manager, resource = rng.integers(120, size=(2, n + NEW_ROWS))
    y = _labels(rng, 1 + rng.normal(size=120)[manager] + rng.normal(size=120)[resource])
    names = {"manager": manager, "department": manager // 3, "resource": resource}
    codes = {name: _codes(name[0] + "{}", values) for name, values in names.items()}
    return _split(_table(np.empty((len(y), 0)), y, **codes), n)


def born(rng: Generator, n: int = 1_000, name: str = "date_of_birth") -> Tables:
    """A date of birth, with an effect of age."""
    X, age = rng.normal(size=(n + NEW_ROWS, 4)), rng.uniform(18, 80, n + NEW_ROWS)
    y = _labels(rng, _signal(X) + (age - 50) / 15)
    return _split(_table(X, y, **{name: _dates(np.round(-365 * age))}), n)


def steady_dates(
    rng: Generator, n: int = 1_200, weekend: float = 0.0, sort_by: Sequence[str] = ("day",)
) -> Tables:
    """Dated rows from a world that does not change."""
    X, day = rng.normal(size=(n + NEW_ROWS, 4)), rng.integers(364, size=n + NEW_ROWS)
    y = _labels(rng, _signal(X) + weekend * (day % 7 >= 5))
    day[n:] += 364
    return _split(_table(X, y, day=_dates(day)), n, *sort_by)


def numbered(rng: Generator, n: int = 600) -> Tables:
    """An invoice number of several parts, which say nothing."""
    X, i = rng.normal(size=(n + NEW_ROWS, 4)), np.arange(n + NEW_ROWS)
    invoice = _codes("INV-{:02}-{:05}", rng.integers(40, size=len(i)), i)
    return _split(_table(X, _labels(rng, _signal(X)), invoice=invoice), n)


def few_values(rng: Generator, n: int = 900) -> Tables:
    """So few possible rows that most of them repeat."""
    X = rng.integers(-1, 2, size=(n + NEW_ROWS, 4)).astype(float)
    return _split(_table(X, _labels(rng, _signal(X))), n)


# People and things that recur.


def people(
    rng: Generator,
    n_people: int = 60,
    visits: int = 8,
    name: str | None = "participant_id",
    form: str | Callable[..., np.ndarray] = "P{:03}",
    noise: float = 0.05,
    strength: float = 0.0,
    shuffle: bool = False,
) -> Tables:
    """People with similar rows and one label each. `form` makes the ID, from person and visit."""
    person = np.concatenate(
        [np.repeat(np.arange(n_people), visits), n_people + np.arange(NEW_ROWS)]
    )
    traits = rng.normal(size=(n_people + NEW_ROWS, 6))
    X = traits[person] + noise * rng.normal(size=(len(person), 6))
    y = _labels(rng, strength * _signal(traits))[person]
    visit = np.arange(len(person)) % visits + 1
    ids = form(person, visit) if callable(form) else _codes(form, person, visit)
    train, new = _split(_table(X, y, **{name: ids} if name else {}), n_people * visits)
    return train[rng.permutation(len(train))] if shuffle else train, new


def with_fractions(person: np.ndarray, _: np.ndarray) -> np.ndarray:
    """IDs as floats, of which every twelfth is not whole."""
    return 1_000 + 7 * person + 0.5 * (person % 12 == 3)


def activities(rng: Generator, n_people: int = 24, each: int = 40) -> Tables:
    """Every person has rows of both classes, and a style of their own."""
    person = np.concatenate([np.repeat(np.arange(n_people), each), n_people + np.arange(NEW_ROWS)])
    y = rng.integers(2, size=len(person))
    base, style = rng.normal(size=(2, n_people + NEW_ROWS, 8))
    X = 1.5 * base[person] + (y[:, None] - 0.5) * (style[person] + 0.7)
    X += 0.4 * rng.normal(size=X.shape)
    train, new = _split(_table(X, y, proband=person + 1), n_people * each)
    return train[rng.permutation(len(train))], new


def oversampled(rng: Generator, n_rare: int = 10, jitter: float = 0.0) -> Tables:
    """Noise: 400 rows of one class, and a few of the other copied up to 400."""
    rare = rng.normal(size=(n_rare, 6))[np.arange(400) % n_rare]
    X = np.vstack([rng.normal(size=(400, 6)), rare + jitter * rng.normal(size=rare.shape)])
    train = _table(X, np.arange(800) >= 400)[rng.permutation(800)]
    return train, _table(rng.normal(size=(NEW_ROWS, 6)), np.arange(NEW_ROWS) % 2)


# Time and order.


def runs(rng: Generator, n: int = 1_500, length: int = 25, dated: bool = True) -> Tables:
    """Hourly rows whose labels are random in runs, beside columns that move slowly."""
    hour = np.arange(n + n // 16)
    slow = rng.normal(size=(len(hour), 2)).cumsum(axis=0)
    X = np.column_stack([slow, rng.normal(size=len(hour))])
    y = rng.integers(2, size=len(hour))[hour // length]
    train, new = _split(_table(X, y, **{"at": _dates(hour / 24)} if dated else {}), n)
    # The labels to come are random whatever the columns do, so each row is given with both.
    return train, pl.concat([new, new.with_columns(label=1 - pl.col("label"))])


def changing(
    rng: Generator,
    n: int = 2_400,
    turn: float = 0.0,
    trend: float = 0.0,
    shocks: float = 0.0,
    n_people: int = 0,
    shuffle: bool = False,
) -> Tables:
    """Over 320 days the rule turns, or the odds rise or jump. New rows are the next 20 days'."""
    day = np.concatenate([np.sort(rng.integers(320, size=n)), rng.integers(320, 340, NEW_ROWS)])
    X, angle = rng.normal(size=(len(day), 4)), turn * day / 320
    log_odds = 2 * (np.cos(angle) * X[:, 0] + np.sin(angle) * X[:, 1])
    log_odds += trend * (day / 320 - 0.5) + shocks * rng.normal(size=34)[day // 10]
    columns: dict[str, object] = {"day": _dates(day)}
    if n_people:
        person = rng.integers(n_people, size=len(day))
        traits = rng.normal(size=(n_people, 5))[person]
        X, log_odds = np.hstack([X, traits[:, 1:]]), log_odds + 1.5 * traits[:, 0]
        columns["kunde"] = _codes("K{}", person)
    train, new = _split(_table(X, _labels(rng, log_odds), **columns), n)
    return train[rng.permutation(n)] if shuffle else train, new


def batches(rng: Generator, n_batches: int = 48, each: int = 25) -> Tables:
    """Unnamed batches in the order of the file, each with its own offsets and odds."""
    batch = np.concatenate([np.repeat(np.arange(n_batches), each), n_batches + np.arange(NEW_ROWS)])
    offsets, X = rng.normal(size=(n_batches + NEW_ROWS, 5))[batch], rng.normal(size=(len(batch), 3))
    y = _labels(rng, _signal(X) + 2.5 * offsets[:, 0])
    X = np.hstack([X, offsets[:, 1:] + 0.25 * rng.normal(size=(len(batch), 4))])
    return _split(_table(X, y), n_batches * each)


SITUATIONS: dict[str, tuple[Situation, str]] = {
    "plain": (plain, "shuffled"),
    "few rows": (partial(plain, n=120), "shuffled"),
    "noise": (partial(plain, n=200, width=20, strength=0), "shuffled"),
    "rare positives": (partial(plain, n=2_000, offset=-4), "shuffled"),
    "nearly separable": (partial(plain, width=3, strength=12), "shuffled"),
    "rounded numbers": (partial(plain, width=4, strength=3, step=0.1), "shuffled"),
    "sorted by label": (clusters, "shuffled"),
    "ten classes, sorted": (partial(clusters, n=800, n_classes=10), "shuffled"),
    "sorted by a column": (partial(plain, strength=2, sort_by=["x0"]), "shuffled"),
    "sorted by label and column": (partial(plain, sort_by=["label", "x0"]), "shuffled"),
    "shops": (shared_codes, "shuffled"),
    "sorted by shop": (partial(shared_codes, sort_by=["code"]), "shuffled"),
    "products": (partial(shared_codes, n_codes=300, pattern="SKU-{:04}"), "shuffled"),
    "nested codes": (nested_codes, "shuffled"),
    "date of birth": (born, "shuffled"),
    "date of birth, unnamed": (partial(born, name="d1"), "shuffled"),
    "steady dates": (steady_dates, "shuffled"),
    "weekends": (partial(steady_dates, weekend=1, sort_by=()), "shuffled"),
    "invoice numbers": (numbered, "shuffled"),
    "natural repeats": (few_values, "shuffled"),
    "people": (people, "groups"),
    "people, shuffled": (partial(people, name="被験者", shuffle=True), "groups"),
    "numbered people": (partial(people, name="subject", form=lambda p, _: p + 1), "groups"),
    "people with signal": (
        partial(people, n_people=150, visits=4, noise=0.5, strength=1.5),
        "groups",
    ),
    "pairs": (partial(people, n_people=300, visits=2, name="øre", strength=1), "groups"),
    "person inside an ID": (
        partial(people, name="name", form="rec_S{:02}_{}", noise=0.3),
        "groups",
    ),
    "person inside a number": (partial(people, name="id", form=lambda p, v: 100 * p + v), "groups"),
    "ID with fractions": (partial(people, name="patient_id", form=with_fractions), "groups"),
    "people with no ID": (partial(people, name=None, shuffle=True), "groups"),
    "activities": (activities, "groups"),
    "oversampled": (oversampled, "groups"),
    "oversampled with noise": (partial(oversampled, n_rare=30, jitter=0.03), "groups"),
    "runs": (runs, "time"),
    "runs, undated": (partial(runs, dated=False), "blocks"),
    "batches": (batches, "blocks"),
    "turning rule": (partial(changing, turn=2), "time"),
    "turning rule, shuffled": (partial(changing, turn=2, shuffle=True), "time"),
    "rising odds": (partial(changing, trend=3), "time"),
    "shocks": (partial(changing, shocks=1), "time"),
    "people in time": (partial(changing, turn=2.5, n_people=80), "time"),
}
