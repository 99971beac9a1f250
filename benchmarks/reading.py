"""`classwise.read` against a bare `polars.read_csv`, on long and on wide files.

    python -m benchmarks.reading [--data DIR] [--only NAME ...]

Polars leaves categories and dates as text, where `read` types them too. The tables of `--data` are
written as CSV, and repeated to about a million rows.
"""

import argparse
import logging
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import classwise as cw
from benchmarks.made_up import genes
from benchmarks.timing import best_seconds

N_ROWS = 1_000_000
REAL = ("give_me_credit", "flights", "rain")


def numbers() -> pl.DataFrame:
    """Twelve made-up measurements and eight counts."""
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(50, 20, N_ROWS).round(2 + j % 4) for j in range(12)}
    return pl.DataFrame(columns | {f"n{j}": rng.poisson(3**j, N_ROWS) for j in range(8)})


def mixed() -> pl.DataFrame:
    """Made-up orders: six numbers, one with blanks, four categories and two dates."""
    rng = np.random.default_rng(0)
    columns = {f"x{j}": pl.Series(rng.lognormal(3, 1, N_ROWS).round(2)) for j in range(4)}
    columns["x0"] = columns["x0"].scatter(np.arange(0, N_ROWS, 13), None)
    columns |= {f"n{j}": pl.Series(rng.poisson(40 * j + 2, N_ROWS)) for j in range(2)}
    for size in (2, 6, 50, 400):
        levels = pl.Series([f"kind {level}" for level in range(size)])
        columns[f"kind{size}"] = levels[rng.integers(size, size=N_ROWS)]
    seconds = pl.Series(rng.integers(1_500_000_000, 1_700_000_000, N_ROWS))
    columns["ordered"] = pl.from_epoch(seconds).dt.to_string("%Y-%m-%d %H:%M:%S")
    columns["due"] = pl.from_epoch(seconds.shuffle(0)).dt.date()
    return pl.DataFrame(columns)


def repeated(path: Path) -> pl.DataFrame:
    """A table's rows, repeated."""
    table = pl.read_parquet(path)
    return pl.concat([table] * round(N_ROWS / table.height))


def main() -> None:
    """Print both times for each file, and their ratio."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", nargs="+")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    tables: dict[str, Callable[[], pl.DataFrame]] = {"numbers": numbers, "mixed": mixed}
    tables["wide"] = partial(genes, 200, 0, 80_000)
    for name in REAL if arguments.data else ():
        tables[name] = partial(repeated, arguments.data / f"tables/{name}.train.parquet")
    print("| File | Rows | Columns | Polars, s | `read`, s | Ratio |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only or tables:
            (table := tables[name]()).write_csv(path := Path(folder, "table.csv"))
            bare, ours = (best_seconds(partial(read, path), 3) for read in (pl.read_csv, cw.read))
            shape = f"{table.height:,} | {table.width:,}"
            print(f"| {name} | {shape} | {bare:.2f} | {ours:.2f} | {ours / bare:.1f} |", flush=True)


if __name__ == "__main__":
    main()
