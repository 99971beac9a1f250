import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from classwise import SGDClassifier
from tests.classifiers.linear.samples import margins, table

IN_ORDER = {"shuffle": False, "max_iter": 3, "tol": None}
CONSTANT = {"learning_rate": "constant", "eta0": 0.003}
LOSSES = ["log_loss", "modified_huber", "squared_hinge", "perceptron", "squared_error", "huber"]
LOSSES += ["epsilon_insensitive", "squared_epsilon_insensitive"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 19])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": "l1", "alpha": 0.01},
        {"penalty": "elasticnet", "alpha": 0.01},
        {"penalty": None, "fit_intercept": False},
        {"learning_rate": "invscaling", "power_t": 0.3},
        {"learning_rate": "pa1", "penalty": None},
        {"learning_rate": "pa2", "penalty": None},
        {"class_weight": {0: 3, 1: 0.5}},
        {"average": True},
        {"average": 150, "alpha": 10, **CONSTANT},
        *({"loss": loss, **CONSTANT} for loss in LOSSES),
    ],
    ids=str,
)
def test_without_shuffling_every_step_is_scikit_learns(form, n_classes, options):
    X, y, weights = table(n_classes, 100, 21)
    ours, reference = (
        estimator(**IN_ORDER, **options).fit(form(X), y, sample_weight=weights + 0.5)
        for estimator in (SGDClassifier, linear_model.SGDClassifier)
    )
    np.testing.assert_allclose(ours.coef_, reference.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.intercept_, reference.intercept_, atol=1e-7)
    assert (ours.n_iter_, ours.t_) == (reference.n_iter_, reference.t_)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_average_is_that_of_every_step_under_l1(n_classes):
    X, y, _ = table(n_classes, 30)
    options = {"shuffle": False, "max_iter": 1, "tol": None, "penalty": "l1", "alpha": 0.1}
    y[:n_classes] = range(n_classes)
    steps = [SGDClassifier(**options).fit(X[:k], y[:k]).coef_ for k in range(5, 31)]
    averaged = SGDClassifier(average=5, **options).fit(X, y)
    np.testing.assert_allclose(averaged.coef_, np.mean(steps, axis=0), atol=1e-10)


@pytest.mark.parametrize("average", [False, 70])
def test_batches_add_up_to_one_epoch(average):
    X, y, _ = table(3)
    whole = SGDClassifier(shuffle=False, max_iter=1, tol=None, average=average).fit(X, y)
    streamed = SGDClassifier(shuffle=False, average=average)
    for start in range(0, len(X), 50):
        streamed.partial_fit(X[start : start + 50], y[start : start + 50], classes=[0, 1, 2])
    np.testing.assert_allclose(streamed.coef_, whole.coef_, rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"learning_rate": "adaptive"}, {"early_stopping": True}])
def test_stops_by_itself_as_near_the_optimum_as_scikit_learn(options):
    X, y, _ = table(3, 3000)
    ours, reference = (
        estimator(alpha=0.05, random_state=0, **options).fit(X.astype(np.float32), y)
        for estimator in (SGDClassifier, linear_model.SGDClassifier)
    )
    reached = [
        np.maximum(0, 1 - margins(model, X, y)).mean(axis=0).sum() + 0.025 * np.sum(model.coef_**2)
        for model in (ours, reference)
    ]
    assert reached[0] < 1.01 * reached[1]
    assert ours.n_iter_ < 2 * reference.n_iter_


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
def test_probabilities_are_scikit_learns_and_agree_with_predict(loss, n_classes):
    X, y, _ = table(n_classes)
    ours = SGDClassifier(loss, **IN_ORDER, **CONSTANT).fit(X, y)
    reference = linear_model.SGDClassifier(loss, **IN_ORDER, **CONSTANT).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), reference.predict_proba(X), atol=1e-9)
    np.testing.assert_array_equal(ours.predict_proba(X * 1e3).argmax(axis=1), ours.predict(X * 1e3))
    assert not hasattr(SGDClassifier(), "predict_proba")


def test_starts_from_given_or_previous_coefficients_without_changing_them():
    X, y, _ = table()
    model = SGDClassifier(warm_start=True, **IN_ORDER).fit(X, y)
    coef, before = model.coef_, model.coef_.copy()
    given = SGDClassifier(**IN_ORDER).fit(X, y, coef, model.intercept_)
    np.testing.assert_array_equal(model.fit(X, y).coef_, given.coef_)
    np.testing.assert_array_equal(coef, before)
    with pytest.raises(ValueError, match="start from"):
        given.fit(X, y, coef_init=np.ones(3))


def test_divergence_is_an_error_and_a_short_fit_a_warning():
    X, y, _ = table()
    with pytest.raises(ValueError, match="diverged"):
        SGDClassifier("squared_error").fit(X.astype(np.float32) * 1e30, y)
    with pytest.warns(ConvergenceWarning, match="max_iter=2 "):
        SGDClassifier(max_iter=2).fit(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0},
        {"early_stopping": True},
        {"class_weight": "balanced"},
        {"learning_rate": "pa1", "loss": "huber"},
        {"l1_ratio": None, "penalty": "elasticnet"},
    ],
)
def test_parameters_that_cannot_work_are_errors(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SGDClassifier(**options).partial_fit([[0.0], [1.0]], [0, 1], classes=[0, 1])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_that_stalls_ends_at_its_mean_over_those_epochs(n_classes):
    X, y, _ = table(n_classes)
    # No epoch after the first gains this much.
    stopped = SGDClassifier(tol=1e9, n_iter_no_change=3, random_state=0).fit(X, y)
    epochs = [SGDClassifier(tol=None, max_iter=n, random_state=0).fit(X, y) for n in (2, 3, 4)]
    assert stopped.n_iter_ == 4
    np.testing.assert_allclose(stopped.coef_, np.mean([m.coef_ for m in epochs], axis=0))
    np.testing.assert_allclose(stopped.intercept_, np.mean([m.intercept_ for m in epochs], axis=0))


@pytest.mark.parametrize("n_common", [1, 3])
def test_a_class_ends_at_its_last_epoch_if_one_row_far_outweighs_the_rest(n_common):
    X = np.random.default_rng(0).normal(size=(900, 4))
    y = np.append(np.arange(899) % n_common, n_common)
    options = {"class_weight": "balanced", "random_state": 0}
    stopped = SGDClassifier(tol=1e30, n_iter_no_change=3, **options).fit(X, y)
    last = SGDClassifier(tol=None, max_iter=4, **options).fit(X, y)
    np.testing.assert_array_equal(stopped.coef_, last.coef_)


def test_probabilities_keep_their_ratios_when_every_score_is_far_below_zero():
    model = SGDClassifier(loss="log_loss")
    model.coef_, model.intercept_, model.classes_ = np.eye(3), np.full(3, -2000.0), np.arange(3)
    np.testing.assert_allclose(model.predict_proba(np.log([[1, 2, 5]])), [[1 / 8, 2 / 8, 5 / 8]])
