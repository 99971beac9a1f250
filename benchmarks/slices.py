"""How often a planted weak slice comes first, and noise gives any: `python -m benchmarks.slices`.

The tables are made up. A planted slice has random labels, and the predictions are those of a
logistic regression in five folds; where a fifth of all labels are random, they are the true ones.
With `--speed`, it times the search on 100,000 rows of 50 columns, and on 2,000 rows of 10,000.
"""

import argparse
from collections.abc import Callable

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from benchmarks.timing import timed
from classwise.columns.column import Column
from classwise.compare.findings.slices.select import WeakSlices, find_slices
from classwise.metrics.outcome import Outcome

REGIONS = tuple("abcdefgh")
PLANTED = {
    "a category": pl.col("region") == "c",
    "a range": pl.col("age").is_between(40, 47),
    "blanks": pl.col("income").is_null(),
    "two columns": (pl.col("age") > 60) & (pl.col("plan") == "basic"),
}


def made_up(n_rows: int, n_columns: int, rng: np.random.Generator) -> pl.DataFrame:
    """Return independent columns, of which only the first three will bear on the label."""
    income = np.where(rng.random(n_rows) < 0.1, np.nan, rng.lognormal(10, 1, n_rows))
    return pl.from_numpy(rng.normal(size=(n_rows, n_columns - 4)), orient="row").with_columns(
        region=pl.Series(rng.choice(REGIONS, n_rows), dtype=pl.Enum(REGIONS)),
        plan=pl.Series(rng.choice(["basic", "gold"], n_rows), dtype=pl.Enum(["basic", "gold"])),
        age=rng.integers(18, 80, n_rows).astype(float),
        income=pl.Series(income, nan_to_null=True),
    )


def searcher(frame: pl.DataFrame, y: np.ndarray, p: np.ndarray) -> Callable[[], WeakSlices]:
    """Return the search for the slices of predictions `p`."""
    decided = (p > 0.5).astype(np.int32)[:, None]
    outcome = Outcome(y.astype(np.int32)[:, None], np.c_[1 - p, p], decided, (2,), positive=1)
    columns = [
        (Column(one.name, "category", tuple(one.dtype.categories)), one)
        if isinstance(one.dtype, pl.Enum)
        else (Column(one.name, "number"), one)
        for one in frame
    ]
    return lambda: find_slices(outcome, columns, np.arange(len(y)))


def succeeds(case: str, positives: float, n_rows: int, seed: int) -> bool:
    """Tell whether the planted slice comes first, or for noise, whether there is no slice."""
    rng = np.random.default_rng(seed)
    frame = made_up(n_rows, 12, rng)
    signal = frame[:, :3].to_numpy() @ [3.0, 2.0, 1.0]
    if case in PLANTED:
        signal += rng.logistic(size=n_rows)
        is_random = frame.select(PLANTED[case].fill_null(False)).to_series().to_numpy()
    else:
        is_random = rng.random(n_rows) < (1.0 if case == "random labels" else 0.2)
    y = signal > np.quantile(signal, 1 - positives)
    y = np.where(is_random, rng.random(n_rows) < positives, y)
    p = cross_val_predict(LogisticRegression(), frame[:, :8].to_numpy(), y, method="predict_proba")
    p = p[:, 1]
    if case == "a fifth random":  # A fitted model really is worse near its boundary.
        p = np.where(signal > np.quantile(signal, 1 - positives), 0.8, 0) + 0.2 * positives
    found = searcher(frame, y, p)().found
    if case not in PLANTED:
        return not found
    named = {name for name in frame.columns if found and f"{name} " in found[0].condition}
    return named == set(PLANTED[case].meta.root_names())


def time_search(n_rows: int, n_columns: int, offset: float) -> str:
    """Return the seconds for one search, where several slices are weak."""
    rng = np.random.default_rng(0)
    frame = made_up(n_rows, n_columns, rng)
    p = expit(frame[:, :3].to_numpy() @ [3.0, 2.0, 1.0] - offset)
    y = rng.random(n_rows) < np.where(frame["region"] == "c", p.mean(), p)
    seconds, slices = timed(searcher(frame, y, p), 2)
    shape = f"{n_rows:,} x {n_columns:,}, {y.mean():.0%} positive"
    return f"{shape}: {seconds:.2f} s, {len(slices.found)} slices"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    if options.speed:
        for shape in (100_000, 50, 0), (100_000, 50, 6), (2_000, 10_000, 6):
            print(time_search(*shape), flush=True)
        return
    print(f"Successes in {options.repeats}: 3,000 balanced rows, and 10,000 with 5% positives")
    for case in (*PLANTED, "random labels", "a fifth random"):
        counts = [
            sum(succeeds(case, positives, n_rows, seed) for seed in range(options.repeats))
            for positives, n_rows in ((0.5, 3_000), (0.05, 10_000))
        ]
        print(f"{case:16}", *(f"{count:4}" for count in counts), flush=True)


if __name__ == "__main__":
    main()
