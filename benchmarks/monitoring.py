"""How often `monitor` raises a false alarm, and how often it catches a real change.

    python -m benchmarks.monitoring [--data DIR] [--seed N] [--sources NAMES]
    python -m benchmarks.monitoring --time

Each source trains five kinds of model, each on its own draw of 500 or 3,000 rows. A healthy batch
is a fresh draw from the source, with labels. For a real table that is a draw, with replacement,
from the rows that did not train. A shift adds half a standard deviation to the number on which the
model depends most, in rows without labels. A fall changes enough labels to cost five points of
accuracy. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import classwise as cw

TABLES = ("adult", "magic", "dry_bean", "credit_default", "bank_full")
MODELS = ("logistic", "tree", "forest", "boosting", "logistic,boosting,extra_trees")
TRAINING_ROWS = (500, 3_000)
HEALTHY_BATCHES = {200: 4, 1_000: 4, 10_000: 1, 100_000: 1}
N_CHANGED_BATCHES, SHIFT, FALL = 3, 0.5, 0.05
MOST_ALARMS, LEAST_CAUGHT = 0.05, 0.9

Draw = Callable[[int, np.random.Generator], pl.DataFrame]


def made_up(
    n: int,
    rng: np.random.Generator,
    width: int = 8,
    strength: float = 1.0,
    intercept: float = 0.0,
    n_classes: int = 2,
    by_group: float = 0.0,
    days: tuple[int, int] | None = None,
) -> pl.DataFrame:
    """Return rows whose label depends on the first numbers, a category, and any date's weekday."""
    X, shop = rng.normal(size=(n, width)), rng.zipf(1.5, n) % 40
    columns = {"shop": np.char.add("shop ", shop.astype(str))}
    odds = intercept + 0.5 * strength * (shop == 1)
    if by_group:
        customers = np.arange(n) // 20
        effects = by_group * rng.normal(size=(customers[-1] + 1, width + 1))[customers]
        X, odds = X + effects[:, 1:], odds + effects[:, 0]
        columns["customer"] = np.char.add("c", customers.astype(str))
    if days:
        columns["day"] = np.datetime64("2022-01-01") + rng.integers(*days, n)
        odds = odds + 2.0 * ~np.is_busday(columns["day"]) - 0.5
    logits = rng.gumbel(size=(n, n_classes))
    for k in range(1, n_classes):
        logits[:, k] += odds + strength * (2 * X[:, k - 1] - X[:, k] + X[:, k + 1] * X[:, k] / 2)
    numbers = {f"x{j}": X[:, j] for j in range(width)}
    return pl.DataFrame(numbers | columns | {"label": logits.argmax(axis=1)})


def later_week(n: int, rng: np.random.Generator) -> pl.DataFrame:
    """Return dated rows of one later week."""
    start = int(rng.integers(800, 1_500))
    return made_up(n, rng, days=(start, start + 7))


MADE_UP: dict[str, Draw] = {
    "plain": made_up,
    "weak": partial(made_up, strength=0.2),
    "rare": partial(made_up, intercept=-5.5),
    "classes": partial(made_up, n_classes=5, strength=1.5),
    "wide": partial(made_up, width=60),
    "groups": partial(made_up, by_group=0.7),
    "dates": partial(made_up, days=(0, 730)),
}


def split(name: str, n: int, rng: np.random.Generator, data: Path) -> tuple[pl.DataFrame, Draw]:
    """Return training rows, and what draws healthy batches."""
    if name in MADE_UP:
        return MADE_UP[name](n, rng), later_week if name == "dates" else MADE_UP[name]
    table = pl.read_parquet(data / "tables" / f"{name}.train.parquet")
    table = table[rng.permutation(len(table))]
    rest = table[n:]
    return table[:n], lambda size, rng: rest[rng.integers(len(rest), size=size)]


def with_fall(model: cw.Model, rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Give another class to enough of the rows that the model gets right."""
    labels, classes = rows["label"].to_numpy().copy(), model.classes_.tolist()
    right = np.flatnonzero(model.predict_table(rows)["prediction"].to_numpy() == labels)
    for row in rng.choice(right, round(FALL * len(rows)), replace=False):
        others = [one for one in classes if one != labels[row]]
        labels[row] = others[rng.integers(len(others))]
    return rows.with_columns(label=pl.Series(labels.tolist()))


def trials(
    model: cw.Model, old: pl.DataFrame, draw: Draw, rng: np.random.Generator
) -> Iterator[tuple[str, bool, tuple[str, ...]]]:
    """Yield each batch's kind, whether it was reported, and why."""
    for size, count in HEALTHY_BATCHES.items():
        for _ in range(count):
            found = model.monitor(draw(size, rng))
            yield f"healthy, {size:,} rows", found.verdict != "ok", found.reasons
    ranked = found.columns.sort("dependence", descending=True, nulls_last=True)["name"]
    column = next(one for one in ranked if old[one].dtype.is_numeric() and old[one].n_unique() > 20)
    shift = pl.col(column) + SHIFT * old[column].std()
    for _ in range(N_CHANGED_BATCHES):
        for size in (200, 1_000):
            found = model.monitor(draw(size, rng).drop("label").with_columns(shift))
            yield f"shift, {size:,} rows", found.verdict == "drifted", ()
        found = model.monitor(with_fall(model, draw(1_000, rng), rng))
        yield "fall, 1,000 rows", found.verdict == "degraded", ()


def simulate(sources: list[str], data: Path, seed: int) -> bool:
    """Print each source's alarms, and the totals. Return whether the targets are met."""
    totals: dict[str, list[bool]] = defaultdict(list)
    for position, name in enumerate(sources):
        counts: Counter[str] = Counter()
        for number, models in enumerate(MODELS):
            rng = np.random.default_rng([seed, number, *name.encode()])
            n_rows = TRAINING_ROWS[(seed + position + number) % 2]
            old, draw = split(name, n_rows, rng, data)
            group = "customer" if "customer" in old.columns else None
            model = cw.train(old, "label", models=models, group=group, time_limit=3).model
            for kind, is_reported, reasons in trials(model, old, draw, rng):
                totals[kind].append(is_reported)
                totals[f"{kind.partition(',')[0]}, trained on {n_rows:,}"].append(is_reported)
                counts[kind] += is_reported
                if reasons:
                    print(f"  false alarm ({models}, {n_rows}; {kind}): {reasons[0]}")
        print(f"{name}: " + "; ".join(f"{kind}: {n}" for kind, n in counts.items()), flush=True)
    met = True
    for kind, reported in sorted(totals.items()):
        rate = float(np.mean(reported))
        print(f"{kind:<28} {sum(reported):>4} of {len(reported):<4} {rate:.1%}")
        if kind.startswith("healthy") or kind.endswith("1,000 rows"):
            met &= rate <= MOST_ALARMS if kind.startswith("healthy") else rate >= LEAST_CAUGHT
    return met


def time_calls() -> None:
    """Print the seconds to monitor a CSV file, beside those to predict it."""
    rng = np.random.default_rng(0)
    model = cw.train(MADE_UP["dates"](3_000, rng), "label", models="boosting", time_limit=3).model
    calls = {
        "predict": lambda path: sum(len(frame) for frame, _ in model.score_batches(path)),
        "monitor": model.monitor,
        "monitor by day": partial(model.monitor, by="day"),
    }
    with tempfile.TemporaryDirectory() as folder:
        for n_rows, repeats in (1_000, 3), (1_000_000, 1):
            made_up(n_rows, rng, days=(800, 1_165)).write_csv(path := Path(folder) / "rows.csv")
            for name, call in calls.items():
                seconds = []
                for _ in range(repeats):
                    start = time.perf_counter()
                    call(path)
                    seconds.append(time.perf_counter() - start)
                print(f"{n_rows:>9,} rows  {name:<15} {min(seconds):.3f} s")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="adds the real tables in DIR/tables")
    parser.add_argument("--sources", help="only these, joined by commas")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--time", action="store_true")
    options = parser.parse_args()
    if options.time:
        time_calls()
        return 0
    sources = [*MADE_UP, *(TABLES if options.data else ())]
    sources = options.sources.split(",") if options.sources else sources
    return 0 if simulate(sources, options.data or Path(), options.seed) else 1


if __name__ == "__main__":
    sys.exit(main())
