"""The special codes that are found in real tables, and the test log loss with and without them.

python -m benchmarks.special_codes --data DIR
"""

import argparse
from pathlib import Path

import polars as pl
from sklearn.metrics import log_loss

import classwise as cw
from classwise.dataset.declared import read_columns
from classwise.io.raw import RawTable


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="A folder that has tables/.")
    for path in sorted((parser.parse_args().data / "tables").glob("*.train.parquet")):
        train = pl.read_parquet(path)
        columns = read_columns(RawTable(train), train.drop("label").columns, {}, (), ())
        if not (codes := sorted({code for parsed in columns for code in parsed.column.special})):
            continue
        test = pl.read_parquet(path.with_name(path.name.replace(".train.", ".test.")))
        losses = []
        for special in ("none", ()):
            run = cw.train(
                train, "label", models="logistic", special=special, folds=4, time_limit=15
            )
            losses.append(log_loss(test["label"], run.model.predict_proba(test)))
        print(f"{path.name}: {codes}; log loss {losses[0]:.3f} without, {losses[1]:.3f} with")


if __name__ == "__main__":
    main()
