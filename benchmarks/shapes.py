"""The data that the speed race runs on: six standard shapes, and others, most of them made up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import StandardScaler

import classwise as cw

MAX_PREDICTIONS = 20_000


@dataclass(frozen=True)
class Data:
    """A training part and a test part. Labels are class indices."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    weights: np.ndarray | None = None

    def rows(self, chosen: Any) -> "Data":
        """Keep only the chosen training rows, in the same memory order."""
        X = self.X.iloc[chosen] if isinstance(self.X, pd.DataFrame) else self.X[chosen]
        if isinstance(self.X, np.ndarray) and np.isfortran(self.X):
            X = np.asfortranarray(X)
        weights = None if self.weights is None else self.weights[chosen]
        return replace(self, X=X, y=self.y[chosen], weights=weights)

    def converted(self, convert: Callable[[Any], Any]) -> "Data":
        """Apply one conversion to the features of both parts."""
        return replace(self, X=convert(self.X), X_test=convert(self.X_test))


def _split(X: Any, labels: Any, n_train: int) -> Data:
    y = np.unique(labels, return_inverse=True)[1]
    test = slice(n_train, n_train + MAX_PREDICTIONS)
    return Data(X[:n_train], y[:n_train], X[test], y[test])


def _standardised(data: Data) -> Data:
    scaler = StandardScaler().fit(data.X)
    return data.converted(lambda X: np.ascontiguousarray(scaler.transform(X), np.float32))


def _table(folder: Path, name: str) -> Data:
    parts = [pd.read_parquet(folder / f"tables/{name}.{p}.parquet") for p in ("train", "test")]
    frame = pd.concat(parts)
    X = pd.get_dummies(frame.drop(columns="label")).to_numpy(np.float64)
    return _standardised(_split(X, frame["label"], len(parts[0])))


def _fashion(folder: Path) -> Data:
    with np.load(folder / "images/fashion-mnist.npz") as arrays:
        X, y = arrays["X_test"], arrays["y_test"]
        X = np.concatenate([arrays["X_train"][:10_000], X])
        y = np.concatenate([arrays["y_train"][:10_000], y])
    return _split(X.reshape(len(X), -1) / np.float32(255), y, 10_000)


def _banking(folder: Path) -> Data:
    parts = [pd.read_csv(folder / f"text/banking77.{p}.csv") for p in ("train", "test")]
    frame = pd.concat(parts)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, dtype=np.float32).fit(parts[0]["text"])
    return _split(words.transform(frame["text"]), frame["category"], len(parts[0]))


def _messages(folder: Path, vectoriser: type[CountVectorizer]) -> Data:
    frame = cw.read(folder / "text/sms.tsv")
    texts, n_train = frame[:, 1].to_list(), 4000
    words = vectoriser(dtype=np.float32).fit(texts[:n_train])
    return _split(words.transform(texts), frame[:, 0].to_numpy(), n_train)


def _made_up(n_samples: int = 20_000, n_features: int = 40, **options: Any) -> Data:
    options = {"n_informative": min(n_features, 16), "n_redundant": 0, **options}
    n_test = min(n_samples // 2, MAX_PREDICTIONS)
    X, y = make_classification(n_samples + n_test, n_features, random_state=0, **options)
    return _standardised(_split(X, y, n_samples))


def _documents(n_documents: int = 2000, n_terms: int = 104_000) -> Data:
    """TF-IDF of long texts. Terms follow Zipf's law, and each leans a little to one class."""
    rng = np.random.default_rng(0)
    y, lean = rng.integers(2, size=n_documents), rng.normal(0, 0.05, n_terms)
    frequencies = rng.permutation(np.arange(3.0, n_terms + 3) ** -0.95)
    rows = np.repeat(np.arange(n_documents), rng.gamma(5, 220, n_documents).astype(int) + 20)
    terms = np.empty(len(rows), np.int32)
    for label, sign in enumerate((-1, 1)):
        odds, chosen = frequencies * np.exp(sign * lean), y[rows] == label
        terms[chosen] = rng.choice(n_terms, chosen.sum(), p=odds / odds.sum())
    cells = np.ones(len(rows), np.float32), (rows.astype(np.int32), terms)
    counts = sparse.csr_array(cells, (n_documents, n_terms))
    return _split(TfidfTransformer(sublinear_tf=True).fit_transform(counts), y, 1400)


def _rare_class(n_rows: int = 48_000) -> Data:
    """Twenty categories with skewed levels, as 193 columns of 0 and 1; 1.5% are positive."""
    rng = np.random.default_rng(0)
    shared, columns = rng.normal(size=n_rows), []
    for n_levels in [2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 7, 8, 10, 12, 12, 15, 20, 26, 40]:
        shares = rng.dirichlet(np.full(n_levels, 0.7))
        ranks = (rng.uniform(0, 2) * shared + rng.normal(size=n_rows)).argsort().argsort()
        levels = np.searchsorted(shares.cumsum(), ranks / n_rows)
        columns.append(np.eye(n_levels, dtype=np.float32)[levels])
    X = np.hstack(columns)
    scores = X @ rng.normal(0, 0.5, X.shape[1]) + rng.logistic(size=n_rows)
    return _split(X, scores > np.quantile(scores, 0.985), 34_000)


def _with_gaps(X: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)


def _weighted(data: Data) -> Data:
    return replace(data, weights=np.random.default_rng(0).uniform(0.1, 2, len(data.y)))


STANDARD: dict[str, Callable[[Path], Data]] = {
    "small": lambda folder: _table(folder, "german_credit"),
    "mixed": lambda folder: _table(folder, "adult"),
    "classes": lambda folder: _table(folder, "letter"),
    "tall": lambda _: _made_up(300_000, 28, n_redundant=4, n_clusters_per_class=6),
    "wide": _fashion,
    "sparse": _banking,
}
UNTUNED: dict[str, Callable[[Path], Data]] = {
    "float64": lambda _: _made_up(n_classes=3).converted(lambda X: X.astype(np.float64)),
    "fortran": lambda _: _made_up().converted(np.asfortranarray),
    "frame": lambda _: _made_up().converted(lambda X: pd.DataFrame(X).add_prefix("x")),
    "2-columns": lambda _: _made_up(50_000, 2),
    "5000-columns": lambda _: _made_up(1_500, 5_000, n_redundant=500),
    "100-classes": lambda _: _made_up(10_000, n_classes=100, n_clusters_per_class=1, class_sep=2),
    "missing": lambda _: _made_up().converted(_with_gaps),
    "weights": lambda _: _weighted(_made_up()),
    "counts": lambda folder: _messages(folder, CountVectorizer),
    "tf-idf": lambda folder: _messages(folder, TfidfVectorizer),
    "documents": lambda _: _documents(),
    "rare-class": lambda _: _rare_class(),
    "7-classes": lambda folder: _table(folder, "dry_bean"),
}
SHAPES = STANDARD | UNTUNED
TEXT = ("counts", "tf-idf")
SPARSE = ("sparse", "documents", *TEXT)
