"""Train on texts, images and multi-label data, and print each test score beside its target.

    python -m benchmarks.documents --data DIR
    python -m benchmarks.documents --data DIR --rows sms,yeast

DIR holds the folders text, multilabel and images. Runs have the default options. The rows that
end in +embed need the text or the vision extra, and download an encoder. A baseline is the best of
a few stock scikit-learn pipelines. The row tfidf races our text features against TfidfVectorizer's,
both on one thread. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import timeit
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer

import classwise as cw
from classwise.columns.column import Column
from classwise.columns.schema import Schema
from classwise.features.encode import Encoding, fit_encoder
from classwise.features.extract import fit_extractor
from classwise.runtime.pool import thread_budget
from classwise.runtime.stopping import clock

TFIDF_TARGET = 2.0


@dataclass(frozen=True)
class Row:
    """`files` has {} for the part. With no test part, the run's own estimate is the score."""

    files: str
    target: str | None
    measure: str
    baseline: float | None
    wanted: float
    test: str | None = "test"
    embed: str | None = None


def _labelled(name: str, baseline: float, wanted: float) -> Row:
    return Row(f"multilabel/{name}.{{}}.parquet", "label_*", "f1_micro", baseline, wanted)


_BANKING = Row("text/banking77.{}.csv", "category", "accuracy", 0.912, 0.912)
ROWS = {
    "sms": Row("text/sms.tsv", "column_1", "accuracy", 0.990, 0.990, test=None),
    "banking77": _BANKING,
    "banking77+embed": replace(_BANKING, wanted=0.93, embed="Xenova/all-MiniLM-L6-v2"),
    "emotions": _labelled("emotions", 0.709, 0.72),
    "yeast": _labelled("yeast", 0.642, 0.67),
    "enron": _labelled("enron", 0.524, 0.60),
    "go-emotions": Row("multilabel/go-emotions.{}.csv", "emotions", "f1_micro", 0.484, 0.57),
    "fashion-mnist": Row("images/fashion-mnist.npz", None, "accuracy", 0.897, 0.915),
    "ants-bees+embed": Row(
        "images/ants-bees/{}", None, "accuracy", None, 0.95, "val", "facebook/dinov2-small"
    ),
}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", default=",".join([*ROWS, "tfidf"]), help="default: %(default)s")
    parser.add_argument("--images", type=Path, help="a folder that keeps the written-out images")
    parser.add_argument("--models", help="families to compare; by default all")
    parser.add_argument("--time-limit", type=float, default=60.0)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def _write_out(archive: Path, part: str, folder: Path) -> Path:
    """Return a folder of one part's images, with a subfolder for each class."""
    if not (folder / part).exists():
        arrays, unfinished = np.load(archive), folder / f"{part}.partial"
        for i, (pixels, label) in enumerate(
            zip(arrays[f"X_{part}"], arrays[f"y_{part}"], strict=True)
        ):
            (unfinished / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(unfinished / str(label) / f"{i}.png")
        unfinished.rename(folder / part)
    return folder / part


def _source(row: Row, part: str, data: Path, images: Path) -> Any:
    path = data / row.files.format(part)
    if path.suffix == ".npz":
        return _write_out(path, part, images)
    # Copies of a row would make the cross-validated score a different measure.
    return path if row.test else cw.read(path).unique(maintain_order=True)


def _measure(name: str, options: argparse.Namespace, images: Path) -> bool:
    """Print one row of the table, and return whether it reaches its target."""
    row = ROWS[name]
    train, start = _source(row, "train", options.data, images), clock()
    run = cw.train(
        train,
        row.target,
        embed=row.embed,
        models=options.models,
        time_limit=options.time_limit,
        seed=options.seed,
    )
    seconds, scored = clock() - start, run.evaluation
    if row.test:
        scored = run.model.evaluate(_source(row, row.test, options.data, images))
    score, estimate = (one.metrics[row.measure].value for one in (scored, run.evaluation))
    baseline = "-" if row.baseline is None else f"{row.baseline:.3f}"
    print(
        f"{name:17}{row.measure:9}{baseline:>9}{row.wanted:8.3f}{score:8.4f}{estimate:10.4f}"
        f"{seconds:9.1f}  {run.model.trained.name}{'' if score >= row.wanted else '  MISSED'}",
        flush=True,
    )
    return score >= row.wanted


def _race_tfidf(data: Path) -> bool:
    """Print how many times faster we turn texts into words, pairs and runs of characters."""
    frame = cw.read(data / _BANKING.files.format("train")).select("text")
    texts, y = frame["text"].to_list(), np.zeros((frame.height, 1), np.int32)
    kinds = [
        {"token_pattern": r"[^\W_]+|\S", "ngram_range": (1, 2)},
        {"analyzer": "char_wb", "ngram_range": (2, 4)},
    ]

    def ours() -> None:
        with thread_budget(1):
            table = fit_extractor(Schema((Column("text", "text"),)), frame)[1]
            fit_encoder(Encoding(), table, y, (2,))

    def theirs() -> None:
        for kind in kinds:
            TfidfVectorizer(min_df=2, sublinear_tf=True, dtype=np.float32, **kind).fit_transform(
                texts
            )

    seconds, peer = (min(timeit.repeat(one, number=1, repeat=3)) for one in (ours, theirs))
    print(f"{'tfidf':17}{'speed-up':18}{TFIDF_TARGET:8.1f}{peer / seconds:8.1f}{seconds:19.2f}")
    return peer / seconds >= TFIDF_TARGET


def main() -> int:
    options = _options()
    print(f"{'data':17}{'measure':10}baseline  target   score  estimate  seconds  chosen")
    with tempfile.TemporaryDirectory() as scratch:
        images = options.images or Path(scratch)
        reached = [
            _race_tfidf(options.data) if name == "tfidf" else _measure(name, options, images)
            for name in options.rows.split(",")
        ]
    return int(not all(reached))


if __name__ == "__main__":
    sys.exit(main())
