"""Write the made-up loan files in this folder: `python examples/make_loans.py`.

Approval follows a logistic rule with noise. The files then get the faults of a real export: an ID,
amounts typed as text, blanks, stray capitals and spaces, and a rate set only after approval.
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

PURPOSES = {"car": 0.3, "debt": -0.7, "education": 0.0, "home": 0.5}
EMPLOYMENT = {"salaried": 0.4, "self-employed": -0.3, "unemployed": -1.6}


def clean_loans(n: int, seed: int) -> pl.DataFrame:
    """Return applications with proper types and their outcome, `approved`."""
    rng = np.random.default_rng(seed)
    income = np.round(rng.lognormal(10.9, 0.42, n))
    amount = np.round(rng.lognormal(9.6, 0.55, n), -2)
    score = np.clip(np.round(rng.normal(680, 65, n)), 300, 850)
    debt_ratio = np.round(rng.beta(3, 7, n), 3)
    purpose = rng.choice(list(PURPOSES), n, p=[0.25, 0.35, 0.15, 0.25])
    employment = rng.choice(list(EMPLOYMENT), n, p=[0.7, 0.22, 0.08])
    merit = (
        0.6
        + (income - 58_000) / 20_000
        + (score - 680) / 48
        - (amount - 17_000) / 18_000
        - (debt_ratio - 0.3) * 5
        + np.array([PURPOSES[name] for name in purpose])
        + np.array([EMPLOYMENT[name] for name in employment])
    )
    days = np.sort(rng.integers(0, 730, n)).tolist()
    return pl.DataFrame(
        {
            "applied": [date(2024, 1, 1) + timedelta(days=day) for day in days],
            "age": rng.integers(21, 70, n),
            "income": np.where(rng.random(n) < 0.05, np.nan, income),
            "amount": amount,
            "credit_score": np.where(rng.random(n) < 0.04, np.nan, score),
            "debt_ratio": debt_ratio,
            "purpose": purpose,
            "employment": employment,
            "owns_home": rng.choice(["no", "yes"], n),
            "approved": np.where(rng.logistic(size=n) < merit, "yes", "no"),
        }
    ).fill_nan(None)


def messy_loans(clean: pl.DataFrame, seed: int, first_id: int = 10_001) -> pl.DataFrame:
    """Return the same applications as a spreadsheet would hold them."""
    rng = np.random.default_rng(seed)
    rows = []
    for number, row in enumerate(clean.iter_rows(named=True), first_id):
        rate = 4 + (850 - (row["credit_score"] or 680)) / 40 + rng.normal(0, 0.4)
        typed = {
            "income": row["income"] and f"${row['income']:,.0f}",
            "amount": f"${row['amount']:,.0f}",
            "credit_score": row["credit_score"] and int(row["credit_score"]),
            "debt_ratio": f"{row['debt_ratio']:.1%}",
            "purpose": row["purpose"].upper() + " " if rng.random() < 0.08 else row["purpose"],
            "agreed_rate": f"{rate:.2f}%" if row["approved"] == "yes" else None,
        }
        rows.append({"application_id": f"A{number}", **row, **typed})
    return pl.DataFrame(rows).select(pl.exclude("approved"), "approved")


if __name__ == "__main__":
    folder = Path(__file__).parent
    messy_loans(clean_loans(800, seed=1), seed=2).write_csv(folder / "loans.csv")
    new = messy_loans(clean_loans(20, seed=3), seed=4, first_id=10_801)
    new.drop("agreed_rate", "approved").write_csv(folder / "new-applications.csv")
