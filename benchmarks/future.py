"""Train on a real table's past, and score its future, beside untuned LightGBM.

    python -m benchmarks.future --data DIR [--save FILE] [--before FILE]

DIR holds `files/rain.csv.zip`, and `tables/NAME.train.parquet` and `NAME.test.parquet`. The latest
fifth of each table's rows is the future. `--before` takes what `--save` wrote under another version
of classwise. The exit status is 1 unless the log loss is the lowest on every table.
"""

import argparse
import json
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import polars as pl
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss

import classwise as cw

PAST_SHARE = 0.8


def _whole(folder: Path, name: str) -> pl.DataFrame:
    return pl.read_parquet(folder / "tables" / f"{name}.*.parquet")


def _rain(folder: Path) -> pl.DataFrame:
    with zipfile.ZipFile(folder / "files" / "rain.csv.zip") as archive:
        content = archive.read(archive.namelist()[0])
    rows = pl.read_csv(content, null_values="NA", try_parse_dates=True, infer_schema_length=None)
    return rows.drop("RISK_MM").rename({"Date": "date", "RainTomorrow": "label"})


def _hotel_bookings(folder: Path) -> pl.DataFrame:
    parts = [f"arrival_date_{part}" for part in ("year", "month", "day_of_month")]
    arrival = pl.concat_str(parts, separator=" ").str.to_date("%Y %B %d")
    rows = _whole(folder, "hotel_bookings").with_columns(date=arrival)
    return rows.drop(*parts, "arrival_date_week_number")


def _flights(folder: Path) -> pl.DataFrame:
    rows = _whole(folder, "flights").with_columns(date=pl.date(2013, "month", "day"))
    return rows.drop("month", "day")


def _marketing(folder: Path) -> pl.DataFrame:
    joined = pl.col("Dt_Customer").str.to_date("%d/%m/%Y")
    return _whole(folder, "marketing").with_columns(date=joined).drop("Dt_Customer")


TABLES: dict[str, Callable[[Path], pl.DataFrame]] = {
    "rain": _rain,
    "hotel_bookings": _hotel_bookings,
    "flights": _flights,
    "marketing": _marketing,
}


def _split(rows: pl.DataFrame, most: int | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the past, thinned at random to `most` rows in its own order, and the whole future."""
    is_past = rows["date"] < rows["date"].sort()[int(PAST_SHARE * rows.height)]
    past = rows.filter(is_past)
    if most:
        past = past.filter(pl.int_range(pl.len()).shuffle(seed=0) < most)
    return past, rows.filter(~is_past)


def _lightgbm(past: pl.DataFrame, future: pl.DataFrame, absolute: bool) -> float:
    """Give LightGBM the calendar parts of the date, and if `absolute` its year and day count."""
    day = pl.col("date").dt
    parts = {"month": day.month(), "day": day.day(), "weekday": day.weekday()}
    parts |= {"day_of_year": day.ordinal_day()}
    if absolute:
        parts |= {"year": day.year(), "days": day.epoch("d")}
    rows = pl.concat([past, future]).with_columns(**parts).drop("date", "label")
    X = rows.with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
    model = LGBMClassifier(verbose=-1).fit(X[: past.height], past["label"].to_numpy())
    return log_loss(future["label"], model.predict_proba(X[past.height :]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--rows", type=int, help="train on at most this many rows of the past")
    parser.add_argument("--time-limit", type=float, default=60)
    parser.add_argument("--save", type=Path, help="write the log losses of classwise here")
    parser.add_argument("--before", type=Path, help="compare with the log losses saved here")
    options = parser.parse_args()
    before = json.loads(options.before.read_bytes()) if options.before else {}
    losses, missed = {}, []
    for name in options.tables:
        past, future = _split(TABLES[name](options.data), options.rows)
        model = cw.train(past, "label", time_limit=options.time_limit).model
        losses[name] = log_loss(future["label"], model.predict_proba(future))
        others = {"before": before[name]} if before else {}
        others["LightGBM"] = _lightgbm(past, future, absolute=True)
        others["LightGBM, calendar only"] = _lightgbm(past, future, absolute=False)
        shown = "; ".join(f"{who} {loss:.4f}" for who, loss in others.items())
        print(f"{name}, {past.height:,} rows: classwise {losses[name]:.4f}; {shown}", flush=True)
        if losses[name] >= min(others.values()):
            missed.append(name)
    if options.save:
        options.save.write_text(json.dumps(losses), encoding="utf-8")
    print(f"Not the lowest on: {', '.join(missed) or 'none'}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
