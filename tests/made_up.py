"""Made-up tables that the workflow's tests share."""

import numpy as np
import polars as pl


def applicants(n=400, seed=0):
    """Return loan decisions that depend on income, debt and region, and not on `noise`."""
    rng = np.random.default_rng(seed)
    income, debt, noise = rng.normal(size=(3, n))
    region = rng.choice(["north", "south", "west"], n)
    odds = 2 * income - 1.5 * debt + 1.5 * (region == "west")
    return pl.DataFrame(
        {
            "income": np.round(50_000 + 12_000 * income, 2),
            "debt": np.round(8_000 + 2_000 * debt, 2),
            "noise": noise,
            "region": region,
            "approved": np.where(odds + rng.logistic(size=n) > 0, "yes", "no"),
        }
    )


def numbers(X, y):
    """Return a matrix and its labels as a frame, whose target is `y`."""
    return pl.from_numpy(np.asarray(X, float), orient="row").with_columns(y=pl.Series(y))
