"""Candidates of logistic regression, the linear SVM and SGD. They take text as sparse n-grams."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from classwise.classifiers.linear.logistic import LogisticRegression
from classwise.classifiers.linear.sgd import SGDClassifier
from classwise.classifiers.linear.svc import LinearSVC
from classwise.compare.families.documents import COMMON_NGRAMS, with_larger_refit
from classwise.compare.families.search_space import SearchSpace, Template
from classwise.compare.families.size import QUICK_SHARE, ProblemSize, significant
from classwise.compare.trials.problem import View
from classwise.compare.trials.sweeps import ParameterSweep, RegularizationPath
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding

_ALL_NGRAMS = Encoding()
_WORDS = Encoding(characters=False, max_terms=20_000)
_WORDS_PER_ROW = 40  # At most this many of a short text's n-grams are words or pairs of words.
_USUAL_CS = (0.003, 0.03, 0.2, 1, 10)
_NO_SWEEP = ParameterSweep()


class LogisticPath(RegularizationPath):
    """Values of C for a model whose probabilities need no calibration to be compared."""

    calibrated = True


def _encoding(size: ProblemSize, numbers: Any = "standard", **options: Any) -> Encoding:
    reduce = 256 if size.dense_blocks and not size.texts else None
    return Encoding(numbers, reduce=reduce, **options)


def _is_sparse(size: ProblemSize, encoding: Encoding) -> bool:
    return bool(size.texts) or encoding.categories == "sparse"


def row_seconds(size: ProblemSize, encoding: Encoding, passes: float) -> float:
    """Return the seconds per row for so many passes, each of them one product with the weights."""
    cell_seconds = 1e-9 if _is_sparse(size, encoding) else 1.5e-10
    vectors = size.outputs * (1 + size.scores / size.outputs / 6)
    return passes * vectors * (1e-8 + cell_seconds * size.width(encoding))


def _until_convergence(
    size: ProblemSize, encoding: Encoding, share: float, n_fits: int
) -> tuple[View, float]:
    """Return the view and the seconds for a solver that runs until it has converged.

    With as many dense columns as rows the classes are almost separable, which takes three times the
    passes. Fewer rows would only make that worse, so the sample stays as it is.
    """
    view, seconds = size.affordable(encoding, share, row_seconds(size, encoding, 30 * n_fits))
    if _is_sparse(size, encoding):
        return view, seconds
    width = used_width = size.width(encoding)
    if encoding.numbers == "piecewise":
        used_width -= size.binary_numbers * encoding.n_bins
    slowdown = 1 + 2 * min(1, used_width / (view.max_rows or size.rows))
    return view, seconds * used_width / width * slowdown


def on_ngrams(
    size: ProblemSize,
    name: str,
    estimator: Any,
    encoding: Encoding,
    share: float,
    passes: float,
    sweep: ParameterSweep = _NO_SWEEP,
) -> Candidate:
    """Return a linear model of text that takes so many `passes` for each value of `sweep`."""
    nonzeros = size.width(encoding)
    if not encoding.characters:
        nonzeros -= max(0, size.terms - max(_WORDS_PER_ROW, size.terms / 5))
    vectors = size.outputs + size.scores / 6
    cost = passes * len(sweep.values) * vectors * (1e-8 + 1e-9 * nonzeros)
    view, seconds = size.affordable(encoding, share, cost + 1e-8 * size.terms)
    return with_larger_refit(size, Candidate(name, estimator, view, seconds, sweep))


def _usual_text_c(size: ProblemSize) -> float:
    """Return a linear SVM's usual C on text: high for many classes, and low for many rows."""
    if max(size.n_classes) > 10 or (size.outputs == 1 and size.rows < 10_000):
        return 1.0
    return 0.1 if size.rows > 20_000 else 0.3


def _path(
    size: ProblemSize, name: str, encoding: Encoding, share: float, Cs: tuple[float, ...]
) -> Candidate:
    estimator = LogisticRegression(warm_start=True, tol=3e-4 / size.scores**0.5, max_iter=60)
    view, seconds = _until_convergence(size, encoding, share, len(Cs))
    return Candidate(name, estimator, view, seconds, LogisticPath(Cs))


def _on_numbers(size: ProblemSize, numbers: str, derived: bool) -> Candidate | None:
    if not size.numbers or (derived and (size.interpretable or size.numbers < 2)):
        return None
    words = [
        {"piecewise": "curves", "quantile": "ranks"}.get(numbers),
        "found features" * derived,
    ]
    Cs = (0.01, 0.04, 0.15, 0.6, 3) if numbers == "piecewise" else (0.01, 0.1, 1, 10, 100)
    encoding = _encoding(size, numbers, arithmetic=16 * derived)
    return _path(size, ", ".join(filter(None, words)), encoding, 0.06, Cs)


def _on_crosses(size: ProblemSize, categories: str, crosses: int) -> Candidate | None:
    if size.interpretable or len(size.levels) < 2 or (categories == "target" and size.scores > 1):
        return None
    encoding = _encoding(
        size, "piecewise", categories=categories, crosses=crosses, repeated_numbers=True
    )
    name = f"{crosses} crosses" + ", target encoded" * (categories == "target")
    return _path(size, name, encoding, 0.2, (0.01, 0.05, 0.25, 1))


def _logistic(size: ProblemSize) -> Iterator[Candidate]:
    yield _path(size, "", _encoding(size), 2 * QUICK_SHARE, _USUAL_CS)
    if curves := _on_numbers(size, "piecewise", derived=False):
        yield curves
    yield _path(size, "", _encoding(size), 0.1, _USUAL_CS)


def _logistic_multilabel(size: ProblemSize) -> Iterator[Candidate]:
    """Robust scaling leaves 0/1 columns alone. Standardised, a rare one overfits a rare label."""
    first, *others = _logistic(size)
    view = replace(first.view, encoding=replace(first.view.encoding, numbers="robust"))
    yield replace(first, view=view, sweep=LogisticPath((0.004, 0.015, 0.06, 0.3, 2)))
    yield from others


def _logistic_text(size: ProblemSize) -> Iterator[Candidate]:
    C = 20 * _usual_text_c(size)
    l2 = LogisticRegression(warm_start=True, tol=1e-4, max_iter=25)
    l1 = LogisticRegression(penalty="l1", tol=1e-3, max_iter=8)
    share = 0.12 if size.outputs == 1 else 0.25
    ridge = on_ngrams(size, "", l2, COMMON_NGRAMS, share, 45, LogisticPath((C,)))
    lasso = on_ngrams(size, "words, L1", l1, _WORDS, 0.12, 40, LogisticPath((0.75 * C,)))
    if max(size.n_classes) > 2:
        yield ridge
    else:  # A binary label often depends on a few words, which L1 finds, cheaply for many labels.
        yield from (lasso, ridge) if size.outputs > 1 else (ridge, lasso)
    yield on_ngrams(size, "", l2, _ALL_NGRAMS, 0.2, 45, LogisticPath((C / 4, C, 5 * C)))


def _svm(size: ProblemSize) -> Iterator[Candidate]:
    for share, Cs in [(QUICK_SHARE, (0.1,)), (0.2, (0.002, 0.02, 1))]:
        view, seconds = _until_convergence(size, _encoding(size), share, len(Cs))
        estimator = LinearSVC(tol=1e-2, max_iter=100)
        yield Candidate("", estimator, view, seconds, RegularizationPath(Cs))


def _svm_text(size: ProblemSize) -> Iterator[Candidate]:
    C = _usual_text_c(size)
    for Cs in [(C,), (significant(0.3 * C, 1), 3 * C)]:
        estimator = LinearSVC(tol=0.1, max_iter=30)
        yield on_ngrams(size, "", estimator, _ALL_NGRAMS, 0.1, 10, RegularizationPath(Cs))


def _sgd(size: ProblemSize) -> Iterator[Candidate]:
    encoding = _encoding(size, "robust")
    view, seconds = size.affordable(encoding, QUICK_SHARE, row_seconds(size, encoding, 40))
    rows = view.max_rows or size.rows
    estimator = SGDClassifier(
        "modified_huber", alpha=30 / rows, max_iter=10, tol=None, average=rows
    )
    yield Candidate("modified Huber", estimator, view, seconds)


def _sgd_text(size: ProblemSize) -> Iterator[Candidate]:
    estimator = SGDClassifier(loss="modified_huber", max_iter=5, tol=None)
    candidate = on_ngrams(size, "modified Huber", estimator, _ALL_NGRAMS, 0.08, 9)
    rows = candidate.view.max_rows or size.rows
    estimator.set_params(alpha=0.4 / _usual_text_c(size) / rows, average=rows)
    yield candidate


def _sgd_streaming(X: Any, fraction_done: float, is_first: bool) -> dict[str, Any]:
    """Averaged SGD, at a constant rate that falls with the first chunk's mean squared norm."""
    if not is_first:
        return {}
    eta0 = 0.05 * X.shape[0] / max(float((X * X).sum()), X.shape[0])
    schedule = {"learning_rate": "constant", "eta0": eta0, "average": True}
    return {"loss": "log_loss", "alpha": 1e-7, **schedule}


LOGISTIC = SearchSpace(
    _logistic,
    text=_logistic_text,
    multilabel=_logistic_multilabel,
    templates={
        "numbers": Template(
            _on_numbers, {"numbers": ["robust", "quantile", "piecewise"], "derived": [False, True]}
        ),
        "crosses": Template(_on_crosses, {"categories": ["sparse", "target"], "crosses": [10, 60]}),
    },
)
LINEAR_SVM = SearchSpace(_svm, text=_svm_text)
SGD = SearchSpace(_sgd, text=_sgd_text, streaming=_sgd_streaming)
