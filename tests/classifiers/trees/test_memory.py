import pickle
import tracemalloc

import numpy as np
import pytest

import classwise as cw

MODELS = {
    "tree": lambda: cw.DecisionTreeClassifier(),
    "random tree": lambda: cw.DecisionTreeClassifier(splitter="random"),
    "forest": lambda: cw.RandomForestClassifier(40),
    "extra trees": lambda: cw.ExtraTreesClassifier(12),
    "boosting": lambda: cw.HistGradientBoostingClassifier(max_iter=2),
}


def peak_of(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((70_000, 36), np.float32)
    return X, X[:, :8].sum(axis=1) > 0


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("name", MODELS)
def test_working_memory_is_within_twice_the_input(data, name, order):
    X, y = np.asarray(data[0], order=order), data[1]
    model = MODELS[name]().set_params(random_state=0, n_jobs=2)
    model.fit(X[:300].copy(order), y[:300]).predict(X[:99])  # Compiling takes memory too.
    peak = peak_of(lambda: model.fit(X, y))[1]
    assert peak - len(pickle.dumps(model)) <= 2 * X.nbytes

    model.predict(X[:99])  # The trees are laid out once.
    proba, peak = peak_of(lambda: model.predict_proba(X))
    assert peak - proba.nbytes <= 0.6 * X.nbytes


def test_boosting_keeps_little_but_a_score_for_each_row_and_class(data):
    X, y = data[0][:20_000, :4].copy(), np.arange(20_000) % 200
    model = cw.HistGradientBoostingClassifier(max_iter=1, max_depth=1, early_stopping=False)
    model.fit(X[:400], y[:400])
    assert peak_of(lambda: model.fit(X, y))[1] <= 1.5 * 4 * 200 * len(X)


def test_boosting_never_holds_its_trees_twice(data):
    X, y = data[0][:500, :4].copy(), np.arange(500) % 20
    model = cw.HistGradientBoostingClassifier(learning_rate=0.01, min_samples_leaf=2, max_iter=2)
    model.fit(X, y).set_params(max_iter=400)
    peak = peak_of(lambda: model.fit(X, y))[1]
    assert peak <= 1.6 * len(pickle.dumps(model))
