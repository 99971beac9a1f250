"""Candidates for data that is mostly text or images.

The families that suit the data get most of the time, and go first: the linear ones on sparse
n-grams, and the kernel SVM on the components of images and embeddings. The others start on the
components of one sample of rows, which they share, since finding components costs more than
their quick fits do.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from classwise.classifiers.bayes.multinomial import MultinomialNB
from classwise.classifiers.linear.logistic import LogisticRegression
from classwise.classifiers.linear.sgd import SGDClassifier
from classwise.classifiers.linear.svc import LinearSVC
from classwise.compare.families import local, network
from classwise.compare.families.repertoire import Recipe, Repertoire
from classwise.compare.families.size import QUICK, ProblemSize
from classwise.compare.trials.problem import View
from classwise.compare.trials.sweeps import LogisticPath, ParameterSweep, Strengths
from classwise.compare.trials.trial import Candidate, Refit
from classwise.features.encode import Encoding

_GRAMS = Encoding()
_COMMON_GRAMS = Encoding(max_terms=15_000)
_WORDS = Encoding(characters=False, max_terms=20_000)
_WORDS_A_ROW = 40  # At most this many of a short text's n-grams are words or pairs of words.
_COMPONENTS = Encoding(reduce=200)
_SAMPLE_ROWS_A_SECOND = 150
_MAX_SWEPT_CELLS = 5_000_000  # A sample is quick to fit, but all of a fold's rows are scored.
_REFIT_EFFORT = 4.0  # A refit may take as long as this many folds did.


def _with_refit(size: ProblemSize, candidate: Candidate, order: int = 1) -> Candidate:
    """Let a candidate that the folds sample refit on more rows. Its time is rows ** `order`."""
    if (rows := candidate.view.max_rows) is None:
        return candidate
    most = round(rows * _REFIT_EFFORT ** (1 / order))
    effort = (min(most, size.rows + size.scored_rows) / rows) ** order
    return replace(candidate, refit=Refit(most, effort))


def _values_a_row(size: ProblemSize, encoding: Encoding) -> float:
    letters = 0 if encoding.characters else max(0, size.terms - max(_WORDS_A_ROW, size.terms / 5))
    return size.width(encoding) - letters


def _linear(
    size: ProblemSize,
    name: str,
    estimator: Any,
    encoding: Encoding,
    share: float,
    passes: float,
    sweep: ParameterSweep,
) -> Candidate:
    """Return a linear model on n-grams that takes so many `passes` for each value of `sweep`."""
    vectors = size.outputs + size.scores / 6
    cost = passes * len(sweep.values) * vectors * (1e-8 + 1e-9 * _values_a_row(size, encoding))
    view, seconds = size.affordable(encoding, share, cost + 1e-8 * size.terms)
    return _with_refit(size, Candidate(name, estimator, view, seconds, sweep))


def _usual_strength(size: ProblemSize) -> float:
    """Return a linear SVM's C. Many classes are fine distinctions, and many rows need less."""
    if max(size.n_classes) > 10 or (size.outputs == 1 and size.rows < 10_000):
        return 1.0
    return 0.1 if size.rows > 20_000 else 0.3


def _text_svm(size: ProblemSize) -> Iterator[Candidate]:
    estimator, C = LinearSVC(tol=0.1, max_iter=30), _usual_strength(size)
    yield _linear(size, "", estimator, _GRAMS, 0.1, 10, Strengths((C,)))
    yield _linear(size, "", estimator, _GRAMS, 0.1, 10, Strengths((float(f"{0.3 * C:.1g}"), 3 * C)))


def _text_logistic(size: ProblemSize) -> Iterator[Candidate]:
    C = 20 * _usual_strength(size)
    ridge = LogisticRegression(warm_start=True, tol=1e-4, max_iter=25)
    few_words = LogisticRegression(penalty="l1", tol=1e-3, max_iter=8)
    share = 0.12 if size.outputs == 1 else 0.25
    plain = _linear(size, "", ridge, _COMMON_GRAMS, share, 45, LogisticPath((C,)))
    lasso = _linear(size, "words, L1", few_words, _WORDS, 0.12, 40, LogisticPath((0.75 * C,)))
    if size.scores > size.outputs:
        yield plain
    else:  # A yes or no often hangs on a few words, which L1 finds, and cheaply for many labels.
        yield from (lasso, plain) if size.outputs > 1 else (plain, lasso)
    yield _linear(size, "", ridge, _GRAMS, 0.2, 45, LogisticPath((C / 4, C, 5 * C)))


def _text_sgd(size: ProblemSize) -> Iterator[Candidate]:
    estimator = SGDClassifier(loss="modified_huber", max_iter=5, tol=None)
    candidate = _linear(size, "modified Huber", estimator, _GRAMS, 0.08, 9, ParameterSweep())
    rows = candidate.view.max_rows or size.rows
    estimator.set_params(alpha=0.4 / _usual_strength(size) / rows, average=rows)
    yield candidate


def _text_bayes(size: ProblemSize) -> Iterator[Candidate]:
    encoding = Encoding(categories="sparse", non_negative=True)
    yield _linear(
        size, "multinomial", MultinomialNB(alpha=0.05), encoding, 0.04, 3, ParameterSweep()
    )


def _text_network(size: ProblemSize, share: float, units: int, most_epochs: int) -> Candidate:
    """Return a network on n-grams. Each step moves all weights, so large batches are cheap."""
    batch = int(np.clip(size.rows // 64, 16, 256))
    a_row = 3e-10 * size.width(_COMMON_GRAMS) + 1e-9 * _COMMON_GRAMS.max_terms / batch
    cost = size.outputs * units * a_row
    view, seconds = size.affordable(_COMMON_GRAMS, share, 3 * cost)
    epochs = int(np.clip(3 * share * size.budget / seconds, 3, most_epochs))
    settings = {"max_iter": epochs, "batch_size": batch, "learning_rate_init": 0.01}
    regular = {"dropout": 0.5, "weight_decay": 0.1, "scale_inputs": False, "alpha": 0.0}
    estimator = network.network(size, _COMMON_GRAMS, share, (units,), epochs).estimator
    estimator.set_params(**settings, **regular)
    candidate = Candidate(f"{units}, {epochs} epochs", estimator, view, seconds * epochs / 3)
    return _with_refit(size, candidate)


def _text_mlp(size: ProblemSize) -> Iterator[Candidate]:
    yield _text_network(size, 0.04, 64, 6 if size.scores > 30 else 3)
    yield _text_network(size, 0.12, 128, 12 if size.scores > 30 else 5)


def _sample(size: ProblemSize) -> View:
    return size.affordable(size.encoding(), 1.0, size.outputs**0.5 / _SAMPLE_ROWS_A_SECOND)[0]


def _on_sample(family: Recipe, size: ProblemSize) -> Iterator[Candidate]:
    """Yield a table's first candidate on the shared sample, then one with the rows it affords."""
    view = _sample(size)
    rows = view.max_rows or size.rows
    first = next(family(replace(size, rows=rows)))
    seconds = first.seconds * rows / (first.view.max_rows or rows)
    cells = len(first.sweep.values) * size.scored_rows * sum(size.n_classes)
    sweep = first.sweep.thinned(1 + cells // _MAX_SWEPT_CELLS)
    yield replace(first, view=view, seconds=seconds, sweep=sweep)
    yield list(islice(family(size), 2))[-1]


def _kernel_svm(size: ProblemSize, share: float, *Cs: float) -> Candidate:
    candidate = local.kernel_svm(size, _COMPONENTS, share, None, *Cs)
    return _with_refit(size, replace(candidate, name="RBF"), order=2)


def _dense_svm(size: ProblemSize) -> Iterator[Candidate]:
    def on_sample(size: ProblemSize) -> Iterator[Candidate]:
        yield replace(_kernel_svm(size, QUICK, 6), refit=None)

    yield next(_on_sample(on_sample, size))
    yield _kernel_svm(size, 0.5, 6)
    yield _kernel_svm(size, 0.1, 1.5, 25)


def _dense_mlp(size: ProblemSize) -> Iterator[Candidate]:
    yield next(_on_sample(network.mlp, size))
    for share, layers, epochs in [(0.08, (256,), 15), (0.2, (512, 128), 30)]:
        settings = {"dropout": 0.3, "learning_rate_init": 0.005}
        yield _with_refit(
            size, network.network(size, _COMPONENTS, share, layers, epochs, **settings)
        )


def repertoire(size: ProblemSize, tabular: Mapping[str, Recipe]) -> Repertoire:
    """Return the candidates for texts, for images, or for either with an embedding."""
    families: dict[str, Recipe] = {name: partial(_on_sample, one) for name, one in tabular.items()}
    families |= {"svm": _dense_svm, "mlp": _dense_mlp}
    if not size.texts:
        return Repertoire(families, ("svm", "logistic", "mlp"), ("svm", "mlp", "logistic", "mlp"))
    sparse = {
        "linear_svm": _text_svm,
        "logistic": _text_logistic,
        "mlp": _text_mlp,
        "bayes": _text_bayes,
        "sgd": _text_sgd,
    }
    later = ("svm",) * bool(size.dense_blocks) + ("logistic", "mlp", "linear_svm", "logistic")
    return Repertoire(families | sparse, tuple(sparse), later)
