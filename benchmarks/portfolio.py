"""Learn the portfolio of configurations from the tables' training parts, as TabRepo does.

    python -m benchmarks.portfolio --data DIR --cache DIR [--write]

Every configuration of every family's templates is scored on every table. The scores are kept in
`--cache`, so a later run scores only what is new. After changing a template's builder, give
`--forget` a pattern that finds its configurations. They are then ordered greedily, by what each
adds to the tables' ensembles for its cost (Salinas and Erickson, 2024). The order is judged on
tables that were left out of it, and `--write` saves the order of all tables in the package.
"""

import argparse
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import polars as pl

from benchmarks.made_up import accounts, rare_rules
from benchmarks.portfolio_scores import Scores, configurations, path_of, score_table
from classwise.compare.search.portfolio import LEARNED
from classwise.compare.validation.ensemble_selection import EnsembleSelector
from classwise.compare.validation.truth import GroundTruth

SOLVED = {"height_weight", "mushroom", "penguins", "shuttle", "skin"}  # By almost any model.
RESERVED = {"airline_tweets", "arrhythmia", "heart", "letter", "soybean"}  # To judge whole runs.
# Kinds of data that the real tables lack.
MADE_UP: dict[str, Callable[[], pl.DataFrame]] = {"accounts": accounts, "rare_rules": rare_rules}
LENGTH, N_GROUPS = 48, 6
MAX_GAIN = 0.02  # No one table may decide a step.
COST_EXPONENT = 0.5  # At 1, cheap configurations with gains of mere chance would lead.
BUDGETS = (0.4, 0.8, 1.6, 5.0)  # After the first round, in units of the work budget.


class Mixture:
    """The best weighted mean of the configurations that one table has taken so far."""

    def __init__(self, scores: Scores, keys: Sequence[str]) -> None:
        self._members = np.array([scores.likelihoods[key] for key in scores.quick])
        self._options = np.array([scores.likelihoods.get(key, self._members[0]) for key in keys])
        self._squares = self._options**2
        self.costs = np.array([scores.costs.get(key, 0.0) for key in keys])
        self._fit(np.ones(len(self._members), np.float32))

    def add(self, index: int) -> None:
        if self.costs[index]:
            self._members = np.vstack([self._members, self._options[index]])
            self._fit(np.append(self._weights + 0.002, 0.1).astype(np.float32))

    def _fit(self, weights: np.ndarray) -> None:
        """Fit the weights by expectation maximisation."""
        for _ in range(150):
            weights *= self._members @ (1 / (weights @ self._members)) / self._members.shape[1]
        self._weights, self._mean = weights, weights @ self._members

    def gains(self) -> np.ndarray:
        """Return the share of the loss that each option would remove, by one Newton step."""
        inverse = 1 / np.maximum(self._mean, 1e-3)
        first = self._options @ inverse / len(inverse)
        second = self._squares @ inverse**2 / len(inverse)
        slope, curvature = first - np.mean(self._mean * inverse), second - 2 * first + 1 + 1e-6
        step = np.clip(slope / curvature, 0, 1) * (self.costs > 0)
        gains = (step * slope - step**2 * curvature / 2) / -np.log(self._mean).mean()
        return MAX_GAIN * np.log1p(gains / MAX_GAIN)


def greedy_order(tables: Sequence[Scores], keys: Sequence[str]) -> list[str]:
    """Return the configurations that add most to the tables' ensembles for their cost, in turn."""
    mixtures = [Mixture(scores, keys) for scores in tables]
    costs = np.mean([mixture.costs for mixture in mixtures], axis=0) + 0.01
    order: list[int] = []
    for _ in range(min(LENGTH, len(keys))):
        merit = np.mean([mixture.gains() for mixture in mixtures], axis=0) / costs**COST_EXPONENT
        merit[order] = -np.inf
        order.append(int(merit.argmax()))
        for mixture in mixtures:
            mixture.add(order[-1])
    return [keys[index] for index in order]


def ensemble_loss(scores: Scores, order: Sequence[str], budget: float) -> float:
    """Return the cross-fitted loss of the first round and as much of `order` as `budget` buys."""
    order = [key for key in order if key in scores.costs]
    count = np.searchsorted(np.cumsum([scores.costs[key] for key in order]), budget)
    likelihoods = np.array([scores.likelihoods[key] for key in (*scores.quick, *order[:count])])
    n_rows = likelihoods.shape[1]
    parts = np.random.default_rng(0).permutation(n_rows) % 8
    truth = GroundTruth(np.zeros((n_rows, 1), int), (1,), np.ones(1), np.ones(n_rows), parts)
    weights = EnsembleSelector(truth, list(likelihoods[:, :, None])).weights_by_part()
    return float(-np.log((weights[parts].T * likelihoods).sum(axis=0)).mean())


def held_out_orders(tables: Sequence[Scores], keys: Sequence[str]) -> list[list[str]]:
    """Return for each table an order that was learned without it."""
    groups = np.arange(len(tables)) % N_GROUPS
    orders = [
        greedy_order([tables[i] for i in np.flatnonzero(groups != group).tolist()], keys)
        for group in range(N_GROUPS)
    ]
    return [orders[group] for group in groups]


def judge(tables: Sequence[Scores], orders: dict[str, Sequence[Sequence[str]]]) -> None:
    """Print each order's losses over those of the first round alone, for each budget."""
    quick = np.array([ensemble_loss(scores, [], 0) for scores in tables])
    print(f"{'order':10}{'budget':>7}{'mean':>8}{'median':>8}")
    for name, by_table in orders.items():
        for budget in BUDGETS:
            pairs = zip(tables, by_table, strict=True)
            ratios = [ensemble_loss(scores, order, budget) for scores, order in pairs] / quick
            print(f"{name:10}{budget:7}{geometric_mean(ratios):8.4f}{median(ratios):8.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--forget", type=re.compile, help="score these configurations again")
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    readers = MADE_UP | {
        file.name.split(".")[0]: partial(pl.read_parquet, file)
        for file in args.data.glob("tables/*.train.parquet")
    }
    builders, tables = dict(configurations()), []
    for name in sorted(readers.keys() - SOLVED - RESERVED):
        for key in filter(args.forget.search, builders) if args.forget else ():
            path_of(args.cache / name, key).unlink(missing_ok=True)
        tables.append(score_table(readers[name], args.cache / name, builders))
    keys = [key for key in builders if key not in tables[0].quick]
    print(f"{len(keys)} configurations on {len(tables)} tables")
    rng = np.random.default_rng(0)
    shuffled = [rng.permutation(keys).tolist() for _ in tables]
    judge(tables, {"random": shuffled, "learned": held_out_orders(tables, keys)})
    if args.write:
        LEARNED.write_text("".join(f"{key}\n" for key in greedy_order(tables, keys)))


if __name__ == "__main__":
    main()
