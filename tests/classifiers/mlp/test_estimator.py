import logging
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network
from sklearn.datasets import load_digits, make_multilabel_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss

from classwise import MLPClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

DIGITS, LABELS = load_digits(return_X_y=True)
X, y = DIGITS[:450] / 16, LABELS[:450]


def twins(**options):
    """Both draw the same first weights, so without shuffling they take the same steps."""
    options = {"hidden_layer_sizes": (20, 9), "max_iter": 6, "shuffle": False} | options
    kinds = MLPClassifier, neural_network.MLPClassifier
    return [kind(random_state=0, **options) for kind in kinds]


def assert_same(ours, theirs, rows, tolerance=1e-7):
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=tolerance)
    assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=tolerance)
    for name in "n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_":
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.best_loss_ == pytest.approx(theirs.best_loss_, rel=tolerance)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activation": "tanh", "alpha": 0.5, "beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3},
        {"activation": "logistic", "hidden_layer_sizes": 70, "batch_size": 7},
        {"activation": "identity", "hidden_layer_sizes": ()},
        {"tol": 0.1, "n_iter_no_change": 2},
        {"solver": "sgd", "learning_rate_init": 0.1},
        {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 1, "max_iter": 200},
    ],
    ids=str,
)
def test_each_epoch_is_scikit_learns(options):
    assert_same(*(model.fit(X, y) for model in twins(**options)), X)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_two_classes_with_weights(container, dtype):
    rows, weights = container(X.astype(dtype)), np.arange(len(y)) % 4
    ours, theirs = (model.fit(rows, y > 4, sample_weight=weights) for model in twins())
    assert_same(ours, theirs, rows, 1e-4 if dtype is np.float32 else 1e-7)
    assert ours.coefs_[0].dtype == dtype


def test_multi_label():
    rows, sets = make_multilabel_classification(300, n_classes=4, random_state=0)
    ours, theirs = (model.fit(rows, sets) for model in twins())
    assert_same(ours, theirs, rows)
    assert_array_equal(ours.predict(rows), theirs.predict(rows))
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_allclose(ours.predictor_.predict_proba(rows)[:, ::2], 1 - ours.predict_proba(rows))
    assert_same(twins()[0].fit(rows, sparse.csr_array(sets)), theirs, rows)
    with pytest.raises(ValueError, match="0 or 1"):
        twins()[0].fit(rows, 2 * sets)


def test_partial_fit_continues_through_a_pickle_and_a_change_of_storage():
    ours, theirs = twins()
    for i, rows in enumerate(np.array_split(np.arange(len(y)), 5)):
        batch = sparse.csr_array(X[rows]) if i % 2 else X[rows]
        ours = pickle.loads(pickle.dumps(ours.partial_fit(batch, y[rows], classes=range(10))))
        theirs.partial_fit(batch, y[rows], classes=range(10))
    assert_same(ours, theirs, X)
    with pytest.raises(ValueError, match="not in the classes"):
        ours.partial_fit(X[:2], [3, 11])
    with pytest.raises(ValueError, match="same columns"):
        ours.partial_fit(X[:2], np.eye(2))
    assert_array_equal(ours.classes_, range(10))
    assert not hasattr(MLPClassifier(solver="lbfgs"), "partial_fit")


def test_warm_start():
    ours, theirs = (model.fit(X, y).fit(X, y) for model in twins(warm_start=True))
    assert_same(ours, theirs, X)
    with pytest.raises(ValueError, match="same classes"):
        ours.fit(X, y % 3)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_weights_that_a_user_sets_are_used():
    ours, theirs = twins()[0].fit(X, y), twins(max_iter=30)[1].fit(X, y)
    ours.coefs_, ours.intercepts_ = theirs.coefs_, theirs.intercepts_
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_lbfgs_reaches_scikit_learns_objective():
    ours, theirs = (
        model.fit(X, y)
        for model in twins(hidden_layer_sizes=(), solver="lbfgs", alpha=1, tol=1e-6, max_iter=999)
    )
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-5)
    assert MLPClassifier(solver="lbfgs", random_state=0).fit(X, y).score(X, y) == 1
    with pytest.warns(ConvergenceWarning):
        assert MLPClassifier(solver="lbfgs", max_fun=5).fit(X, y).n_iter_ <= 5


def test_shuffled_training_is_as_good_as_scikit_learns():
    order = np.argsort(y)
    ours, theirs = (
        model.fit(X[order], y[order]).score(DIGITS[450:] / 16, LABELS[450:])
        for model in twins(hidden_layer_sizes=50, shuffle=True, max_iter=100)
    )
    assert ours == pytest.approx(theirs, abs=0.02)


def test_early_stopping_keeps_the_best_epoch_and_the_labels():
    labels = np.where(y > 4, "dog", "cat")
    options = {"early_stopping": True, "learning_rate_init": 0.01, "random_state": 0}
    model = MLPClassifier(**options).fit(X, labels)
    best = int(np.argmax(model.validation_scores_)) + 1
    assert model.n_iter_ == best + 11
    assert model.best_validation_score_ == max(model.validation_scores_) > 0.9
    assert model.t_ == 405 * model.n_iter_
    assert_array_equal(
        MLPClassifier(max_iter=best, **options).fit(X, labels).coefs_[0], model.coefs_[0]
    )
    assert set(model.predict(X)) == {"dog", "cat"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_divergence_is_an_error(dtype, activation):
    model = MLPClassifier(
        activation=activation, solver="sgd", learning_rate_init=1e6, random_state=0
    )
    with pytest.raises(ValueError, match="divergence"):
        model.fit(X.astype(dtype), y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_batch_that_diverges_leaves_a_model_that_can_go_on():
    model = twins()[0].partial_fit(X, y, classes=range(10))
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="divergence"):
        model.partial_fit(X * 1e200, y)
    assert_array_equal(model.predict_proba(X), before)
    assert log_loss(y, model.partial_fit(X, y).predict_proba(X)) < log_loss(y, before)


def test_overflow_in_predicting_is_an_error():
    model = twins()[0].fit(X.astype(np.float32), y)
    with pytest.raises(ValueError, match="overflowed"):
        model.predict_proba(X * 1e300)


def test_a_batch_with_no_weight_is_harmless():
    model = twins(batch_size=50)[0].fit(X, y, sample_weight=np.arange(len(y)) >= 100)
    assert model.loss_curve_[-1] < model.loss_curve_[0]


def test_learned_scales_let_noise_fade():
    rows = np.random.default_rng(0).normal(size=(3000, 40)).astype(np.float32)
    labels = rows[:, 0] * rows[:, 1] > 0
    options = {"learning_rate": "cosine", "learning_rate_init": 0.01, "random_state": 0}
    plain, scaled = (
        MLPClassifier(max_iter=40, scale_inputs=flag, **options).fit(rows[:1000], labels[:1000])
        for flag in (False, True)
    )
    losses = [log_loss(labels[1000:], m.predict_proba(rows[1000:])) for m in (plain, scaled)]
    assert scaled.n_iter_ == 40
    assert losses[1] < losses[0] / 2


def test_steps_shared_between_threads_give_one_result():
    options = {"max_iter": 2, "dropout": 0.2, "scale_inputs": True, "random_state": 0}
    one, *others = (
        MLPClassifier((300, 300), n_jobs=n_jobs, **options).fit(DIGITS.astype(np.float32), LABELS)
        for n_jobs in (1, 2, 7)
    )
    for other in others:
        assert other.loss_curve_ == one.loss_curve_
        assert_array_equal(other.coefs_[0], one.coefs_[0])


@pytest.mark.parametrize(
    "options",
    [
        {"hidden_layer_sizes": (5, 0)},
        {"solver": "lbfgs", "dropout": 0.1},
        {"solver": "lbfgs", "average": 0.1},
        {"solver": "lbfgs", "learning_rate": "cosine"},
        {"early_stopping": True, "validation_fraction": 0.001},
    ],
    ids=str,
)
def test_hyperparameters_that_cannot_work_are_refused(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        MLPClassifier(**options).fit(X, y)


def test_verbose_logs_each_epoch(caplog):
    with caplog.at_level(logging.INFO, "classwise"):
        twins(verbose=True)[0].fit(X, y)
    assert len(caplog.records) == 6


def test_a_damaged_predictor_is_refused():
    good = twins()[0].fit(X, y).predictor_
    for change in (
        {"coefs": good.coefs[::-1]},
        {"coefs": (), "intercepts": ()},
        {"intercepts": good.intercepts[:-1]},
        {"intercepts": tuple(b.astype(np.float32) for b in good.intercepts)},
        {"activation": "step"},
    ):
        with pytest.raises(ValueError, match="expected"):
            replace(good, **change).check()


def test_an_output_activation_that_is_set_by_hand_is_not_ignored():
    model = twins()[0].fit(X, y)
    model.out_activation_ = "identity"
    with pytest.raises(ValueError, match="out_activation_"):
        model.predict_proba(X)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_an_activation_cannot_hide_a_value_that_is_not_finite(value, activation):
    rows = np.array([[0.0, 1.0], [1.0, 0.0]])
    model = MLPClassifier((1,), activation, solver="lbfgs", random_state=0).fit(rows, [0, 1])
    with pytest.raises(ValueError, match="X contains"):
        model.predict([[0.0, 0.0], [0.0, value]])


def test_an_embedding_learns_a_wave_and_leaves_indicators_alone():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.integers(2, size=1500), rng.uniform(-2, 2, 1500)].astype(np.float32)
    wave = np.sin(9 * rows[:, 1]) > 0
    model = MLPClassifier(
        (16,), batch_size=32, learning_rate_init=0.01, max_iter=10, random_state=0
    )
    assert model.fit(rows[:1000], wave[:1000]).score(rows[1000:], wave[1000:]) < 0.7
    model.set_params(n_frequencies=16, frequency_scale=1.0).fit(rows[:1000], wave[:1000])
    assert model.score(rows[1000:], wave[1000:]) > 0.93
    assert model.embedding_.columns.tolist() == [1]
    assert_array_equal(model.predict_proba(sparse.csr_array(rows)), model.predict_proba(rows))
    with pytest.raises(ValueError, match="X contains"):
        model.predict(np.float32([[0, np.inf]]))


def test_an_embedding_goes_on_learning_and_needs_dense_rows():
    model = MLPClassifier((8,), n_frequencies=2, average=0.3, scale_inputs=True, random_state=0)
    before = model.partial_fit(X, y, classes=range(10)).embedding_
    copy = pickle.loads(pickle.dumps(model))
    assert not np.allclose(model.partial_fit(X, y).embedding_.terms, before.terms)
    assert_array_equal(copy.partial_fit(X, y).predict_proba(X), model.predict_proba(X))
    for fit in model.partial_fit, model.fit:
        with pytest.raises(TypeError, match="dense"):
            fit(sparse.csr_array(X), y)
