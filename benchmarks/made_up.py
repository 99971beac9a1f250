"""Made-up tables with a known structure: ratios, company accounts, pay by trade, and genes."""

import numpy as np
import polars as pl
from scipy.special import expit


def _frame(X: np.ndarray, y: np.ndarray, prefix: str) -> pl.DataFrame:
    names = [f"{prefix}{j}" for j in range(X.shape[1])]
    return pl.DataFrame(X, names, orient="row", nan_to_null=True).with_columns(label=y.astype(int))


def two_ratios(n_rows: int = 6000, seed: int = 0) -> pl.DataFrame:
    """60 numbers of one shared size. The label follows two ratios, and no number says much."""
    rng = np.random.default_rng(seed)
    X = np.exp(rng.normal(0, 1.5, (n_rows, 1)) + rng.normal(0, 0.5, (n_rows, 60)))
    score = 6 * np.log(X[:, 7] / X[:, 31]) - 6 * np.log(X[:, 44] / X[:, 18])
    return _frame(X, rng.random(n_rows) < expit(score), "x")


def accounts(n_rows: int = 8000, seed: int = 0) -> pl.DataFrame:
    """64 heavy-tailed ratios of 20 items, with blanks. A dozen other ratios each add a little."""
    design, rng = np.random.default_rng(1), np.random.default_rng(seed)
    shared = rng.standard_t(4, (n_rows, 3)) @ design.normal(0, 0.7, (3, 20))
    items = np.exp(shared + 0.3 * rng.standard_t(3, (n_rows, 20)).clip(-20, 20))
    items[:, 4:8] *= np.where(rng.random((n_rows, 4)) < 0.15, -1, 1)
    is_equal = rng.random(n_rows) < 0.15
    items[is_equal, 9] = items[is_equal, 8]
    shown = np.array([(top, bottom) for top in range(4, 20) for bottom in range(4)])
    X = items[:, shown[:, 0]] / items[:, shown[:, 1]]
    X[rng.random(X.shape) < design.choice([0, 0.01, 0.2], 64, p=[0.5, 0.4, 0.1])] = np.nan
    score = 2.0 * is_equal - 4.5
    for top, bottom in (design.choice(np.arange(4, 20), 2, replace=False) for _ in range(12)):
        ranks = (items[:, top] / items[:, bottom]).argsort().argsort() / n_rows
        score += 1.5 * (np.abs(ranks - design.uniform(0, 1)) < 0.15)
    return _frame(X, rng.random(n_rows) < expit(score - 3), "ratio")


def pay(n_rows: int = 6000, seed: int = 0) -> pl.DataFrame:
    """The label follows pay against the usual pay of one's trade, of which there are 80."""
    rng = np.random.default_rng(seed)
    trade, relative = rng.integers(80, size=n_rows), rng.normal(0, 0.2, n_rows)
    X = rng.lognormal(size=(n_rows, 6))
    X[:, 0] = np.exp(np.random.default_rng(1).normal(10, 1, 80)[trade] + relative)
    frame = _frame(X, rng.random(n_rows) < expit(-12 * relative), "x")
    return frame.with_columns(trade=pl.Series([f"trade {k}" for k in trade]))


def genes(n_rows: int = 200, seed: int = 0, n_columns: int = 20_000) -> pl.DataFrame:
    """Independent normal columns, of which 60 are 0.65 higher in the second class."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n_rows, n_columns)), rng.random(n_rows) < 0.5
    X[np.ix_(y, np.random.default_rng(1).choice(n_columns, 60, replace=False))] += 0.65
    return _frame(X.round(3), y, "gene")


def rare_rules(n_rows: int = 4000, seed: int = 0) -> pl.DataFrame:
    """Six measurements with blanks, and 16 rare flags. Sharp rules make 6% of the rows positive."""
    rng = np.random.default_rng(seed)
    values = np.exp(0.5 * (rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, 6)))).round(2)
    values[rng.random(values.shape) < 0.08] = np.nan
    flags = rng.random((n_rows, 16)) < 0.08
    y = (values[:, 0] < 0.45) & (values[:, 1] > 0.4) & ~flags[:, 0] & ~flags[:, 1]
    y |= (values[:, 2] > 3) & flags[:, 2]
    y = np.where(y, rng.random(n_rows) < 0.95, rng.random(n_rows) < 0.003)
    return _frame(np.hstack([values, flags]), y, "x")
