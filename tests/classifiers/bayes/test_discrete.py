from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes

import classwise
from classwise import BernoulliNB, CategoricalNB, MultinomialNB

NAMES = ["MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"]


def counts(n_samples=200, n_features=7, n_classes=3):
    y = np.arange(n_samples) % n_classes
    random = np.random.default_rng(0)
    return random.poisson(random.uniform(0.2, 2, (n_classes, n_features))[y]).astype(float), y


def twins(name, **options):
    return getattr(classwise, name)(**options), getattr(naive_bayes, name)(**options)


def assert_same(ours, theirs, X):
    for name, expected in vars(theirs).items():
        if name.endswith("_"):
            found = getattr(ours, name)
            pair = map(np.hstack, (found, expected)) if type(found) is list else (found, expected)
            assert_allclose(*pair, rtol=1e-10, atol=1e-12, err_msg=name)
    for method in "predict_joint_log_proba", "predict_log_proba", "predict_proba":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    assert_array_equal(ours.predict(X), ours.predict_joint_log_proba(X).argmax(axis=1))


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(2, 70), st.sampled_from([1, 2, 3, 17, 70]), st.booleans(), st.booleans())
def test_agrees_with_scikit_learn(name, n_features, n_classes, is_sparse, weighted):
    X, y = counts(200, n_features, n_classes)
    X = sparse.csr_array(X) if is_sparse and name != "CategoricalNB" else X
    weights = np.linspace(0, 3, len(y)) if weighted else None
    assert_same(*(model.fit(X, y, weights) for model in twins(name)), X)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MultinomialNB", {"alpha": np.linspace(0.1, 2, 7), "class_prior": [0.7, 0.2, 0.1]}),
        ("MultinomialNB", {"alpha": 0.01, "fit_prior": False}),
        ("ComplementNB", {"norm": True}),
        ("BernoulliNB", {"binarize": 1.5, "alpha": 0.3}),
        ("CategoricalNB", {"min_categories": 12}),
        ("CategoricalNB", {"min_categories": np.arange(7) * 3, "alpha": 2}),
    ],
)
def test_options(name, options):
    X, y = counts()
    assert_same(*(model.fit(X, y) for model in twins(name, **options)), X)


@pytest.mark.parametrize("name", NAMES)
def test_batches_add_up_to_one_fit(name):
    X, y = counts()
    ours, theirs = twins(name)
    for rows in np.split(np.argsort(X.sum(axis=1)), [1, 30, 199]):
        ours.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert_same(ours, theirs.fit(X, y), X)


@pytest.mark.parametrize("name", NAMES)
def test_many_chunks(name):
    X, y = counts(60_000, 40)
    X = X if name in ("MultinomialNB", "CategoricalNB") else sparse.csr_array(X)
    assert_same(*(model.fit(X, y) for model in twins(name)), X)


@pytest.mark.parametrize("name", NAMES)
def test_no_smoothing_and_an_unseen_class_give_no_nan(name):
    model = twins(name, alpha=0)[0].partial_fit(np.eye(3)[:2], [0, 1], classes=[0, 1, 2])
    proba = model.predict_proba([[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 0]])
    assert_array_equal(proba[:2].argmax(axis=1), [0, 1])
    assert_allclose(proba.sum(axis=1), 1)


def test_a_tiny_alpha_is_raised_on_request():
    with pytest.warns(UserWarning, match="alpha too small"):
        model = MultinomialNB(alpha=0, force_alpha=False).fit(np.eye(2), [0, 1])
    assert model.feature_log_prob_[0, 1] == pytest.approx(np.log(1e-10))


def test_mistakes_are_named():
    X, y = counts()
    with pytest.raises(ValueError, match="Negative values"):
        MultinomialNB().fit(sparse.csr_array(-X), y)
    with pytest.raises(ValueError, match="alpha"):
        MultinomialNB(alpha=[1, 2]).fit(X, y)
    with pytest.raises(ValueError, match="binarize=None"):
        BernoulliNB(binarize=None).fit(X + 1, y)
    with pytest.raises(ValueError, match=r"Column 1 would need 1\.7e\+09 categories"):
        CategoricalNB().fit([[0, 1.7e9], [1, 0]], [0, 1])
    for code in 2, -1, 1e30:
        with pytest.raises(ValueError, match=r"Column 1 holds the category .* only 0 to 1"):
            CategoricalNB().fit(np.eye(2), [0, 1]).predict([[0, code]])


def test_a_damaged_predictor_is_refused():
    good = CategoricalNB().fit(np.eye(2), [0, 1]).predictor_
    for sizes in [2, 3], [5, -1]:
        with pytest.raises(ValueError, match="expected"):
            replace(good, n_categories=np.array(sizes)).check()
    with pytest.raises(ValueError, match="expected"):
        replace(good, intercept=np.zeros(3)).check()


@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_predict_refuses_a_late_cell_that_is_not_finite(name, form, value, word):
    model = getattr(classwise, name)().fit(*counts())
    X = counts(90_000)[0]
    X[-1, -1] = 1e308  # Its score overflows, but the cell is a number.
    assert len(model.predict(form(X))) == len(X)
    X[-1, -1] = value
    with pytest.raises(ValueError, match=word):
        model.predict(form(X))
