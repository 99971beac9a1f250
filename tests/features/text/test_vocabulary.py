import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

from classwise.features.text import ngrams, vocabulary
from classwise.features.text.attribution import split_words, word_effects
from classwise.features.text.vocabulary import fit_vocabulary
from tests.features.tables import encode, extracted, names, table_of

TEXTS = [
    "Win a FREE prize!",
    "a free lunch, a free\nlunch",
    "lunch at noon?",
    "win at noon",
    "",
    None,
]
WORD = r"[a-zé\d]+|\S"


def naive_grams(text):
    words = re.findall(WORD, text)
    padded = [f" {run} " for run in text.split()]
    runs = [p[i : i + n] for p in padded for n in range(2, 5) for i in range(len(p) - n + 1)]
    return Counter([*((word,) for word in words), *pairwise(words), *runs])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("abé1!字🙂 \n", max_size=20), min_size=1, max_size=8))
def test_counts_agree_with_a_naive_count(texts):
    found, counts = fit_vocabulary(pl.Series(texts))
    words, runs = found.terms[: found.n_words], found.terms[found.n_words :]
    terms = [*(tuple(re.findall(WORD, term)) for term in words), *runs]
    naive = [naive_grams(text) for text in texts]
    n_rows = Counter(term for row in naive for term in row)
    assert Counter(terms) == Counter(term for term, n in n_rows.items() if n >= 2)
    assert counts.toarray().tolist() == [[row[term] for term in terms] for row in naive]
    assert (found.extract(pl.Series(texts)) != counts).nnz == 0


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_any_text_is_read(text):
    found, counts = fit_vocabulary(pl.Series([text, text]))
    found.check()
    assert counts[[0], : found.n_words].sum() == max(0, 2 * len(split_words(text)) - 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ＦＲＥＥ Cafe\u0301", ["free", "café"]),
        ("Привет, мир", ["привет", ",", "мир"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("猫が好き😀😀", ["猫", "が", "好", "き", "😀", "😀"]),
        ("a\0b\u00a0c", ["a", "b", "c"]),
    ],
)
def test_words_in_any_script(text, words):
    assert split_words(text) == words


def test_chunks_change_nothing_and_report_progress(monkeypatch):
    whole, counts = fit_vocabulary(pl.Series(TEXTS * 5))
    monkeypatch.setattr(ngrams, "_CHUNK_CHARACTERS", 30)
    steps = []
    cut, cut_counts = fit_vocabulary(pl.Series(TEXTS * 5), lambda *step: steps.append(step))
    assert cut.terms == whole.terms and (cut_counts != counts).nnz == 0
    assert len(steps) > 5 and steps[-1] == ("Reading texts", 30, 30)


def test_the_densest_longest_text_fits_a_chunk():
    texts = pl.Series(["!" * (ngrams._CHUNK_CHARACTERS - 2), "!" * 10**6])
    found, counts = fit_vocabulary(texts)
    assert counts[:, [found.terms.index("!")]].toarray().tolist() == [[255], [255]]


def test_much_text_is_counted_by_words_alone(monkeypatch):
    monkeypatch.setattr(vocabulary, "_CHARACTER_BUDGET", 10)
    found, counts = fit_vocabulary(pl.Series(TEXTS))
    assert 0 < found.n_words == found.width
    assert (found.extract(pl.Series(TEXTS)) != counts).nnz == 0


def test_a_damaged_vocabulary_is_refused():
    found, _ = fit_vocabulary(pl.Series(TEXTS))
    for damage in ({"keys": found.keys[::-1]}, {"spellings": found.spellings[:-1]}):
        with pytest.raises(ValueError, match="expected"):
            replace(found, **damage).check()


def test_weights_agree_with_scikit_learn():
    table = table_of(note=TEXTS)
    encoder, X = encode(table)
    features, halves = encoder.describe(table.layout), []
    for kind, options in {
        "word": {"token_pattern": WORD, "ngram_range": (1, 2)},
        "letters": {
            "analyzer": lambda text: [
                g for g in naive_grams(text.lower()).elements() if isinstance(g, str)
            ]
        },
    }.items():
        twin = TfidfVectorizer(min_df=2, sublinear_tf=True, **options)
        expected = twin.fit_transform([text or "" for text in TEXTS]).toarray()
        order = [twin.vocabulary_[f.values[0]] for f in features if f.kind == kind]
        assert len(order) == expected.shape[1]
        halves.append(expected[:, order] / np.sqrt(2))
    assert_allclose(X.toarray(), np.hstack(halves), atol=1e-6)


@pytest.mark.parametrize("reduce", [None, 2])
def test_rows_outside_the_fold_change_nothing(reduce):
    matrices = [
        encode(table_of(note=[*TEXTS, *others]).take(slice(6)), reduce=reduce)[1]
        for others in ([], ["prize prize noon", "free prize"])
    ]
    assert abs(matrices[0] - matrices[1]).max() == 0


def test_an_empty_text_and_an_unseen_word_have_no_features():
    extractor, table, _ = extracted(note=TEXTS)
    new = extractor.extract(pl.DataFrame({"note": ["", None, "zzz"]}))
    assert encode(table)[0].transform(new).nnz == 0
    assert "prize" not in extractor.layout.blocks[0].maker.terms


def test_the_most_frequent_terms_are_kept():
    table = table_of(note=["x y", "x y", "x"])
    assert names(encode(table, characters=False, max_terms=1)[0], table) == ['note has "x"']


def test_components_keep_the_distances_between_rows():
    table = table_of(note=TEXTS)
    whole, reduced = encode(table)[1].toarray(), encode(table, reduce=50)[1]
    gaps = [np.linalg.norm(X - X[0], axis=1) for X in (whole, reduced)]
    assert_allclose(gaps[0] / gaps[0].max(), gaps[1] / gaps[1].max(), atol=1e-4)
    assert reduced.var(axis=0).mean() == pytest.approx(1, abs=1e-4)


def test_effects_go_back_to_their_words():
    table = table_of(size=np.arange(6.0), note=TEXTS)
    encoder, X = encode(table)
    features = names(encoder, table)
    effects = np.zeros(encoder.n_features)
    effects[[features.index('note has "a free"'), features.index('note has "…unc…"')]] = 4, 6
    shares = word_effects(encoder, table.layout, 1, TEXTS[1], effects)
    assert_array_equal(shares, [1, 1, 3, 0, 1, 1, 3])
    row = X[[0]].toarray()[0]
    assert word_effects(encoder, table.layout, 1, TEXTS[0], row).sum() == pytest.approx(
        row[1:].sum()
    )
