"""Each solver, called by name, against an optimum that SciPy finds for the same problem."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.datasets import load_wine

from classwise import LinearSVC, SGDClassifier
from classwise.classifiers.arrays import as_matrix
from classwise.classifiers.linear.dual import solve_dual
from classwise.classifiers.linear.interior_point import solve_interior_point
from classwise.classifiers.linear.lasso import solve_lasso
from classwise.classifiers.linear.newton import solve_newton
from classwise.classifiers.linear.problem import LinearProblem
from classwise.classifiers.losses import HINGE, LOG, SQUARED_HINGE
from classwise.classifiers.rows import squared_norms
from tests.classifiers.linear.samples import table

pytestmark = pytest.mark.filterwarnings("error")
FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
FREE = np.inf


def make_problem(form, n_classes, loss, l2, l1, intercept_scaling):
    X, y, weights = table(n_classes, 80, 10)
    if n_classes == 2:
        positive = np.ones(1)
    else:
        positive = np.ones(n_classes) if loss == LOG else np.linspace(0.5, 2, n_classes)
    X, y = as_matrix(form(X)), y.astype(np.int32)
    return LinearProblem(X, y, n_classes, weights, loss, l2, l1, intercept_scaling, positive)


def design(problem):
    """X with the intercept's column, and a mask of the penalised columns."""
    X = problem.X.toarray() if sparse.issparse(problem.X) else problem.X
    free = problem.intercept_scaling == FREE
    A = np.column_stack([X, np.full(len(X), 1 if free else problem.intercept_scaling)])
    return A, np.append(np.ones(X.shape[1]), 0 if free else 1)[:, None]


def one_vs_rest(problem):
    """The sign and the weight of each row in each binary problem."""
    positive = problem.y[:, None] == np.arange(problem.n_classes)[-problem.n_scores :]
    weights = problem.weights[:, None] * np.where(positive, problem.positive_weights, 1)
    return np.where(positive, 1, -1), weights


def loss_and_gradient(problem, scores):
    if problem.loss == LOG and problem.n_classes > 2:
        target, weights = np.eye(problem.n_classes)[problem.y], problem.weights[:, None]
        loss = -np.sum(weights * target * log_softmax(scores, axis=1))
        return loss, weights * (softmax(scores, axis=1) - target)
    signs, weights = one_vs_rest(problem)
    z = signs * scores
    violation = np.maximum(0, 1 - z)
    loss, slope = {
        LOG: (np.logaddexp(0, -z), -expit(-z)),
        HINGE: (violation, -np.sign(violation)),
        SQUARED_HINGE: (violation**2, -2 * violation),
    }[problem.loss]
    return np.sum(weights * loss), weights * signs * slope


def objective(problem, coef, intercept):
    penalised = np.vstack([coef, intercept / (problem.intercept_scaling or 1)])
    penalty = problem.l2 * np.sum(penalised**2) / 2 + problem.l1 * np.abs(penalised).sum()
    return loss_and_gradient(problem, problem.X @ coef + intercept)[0] + penalty


def bounded_minimum(function, upper):
    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 10**5, "maxfun": 10**5}
    bounds = [(0, bound) for bound in upper]
    point = np.zeros(len(upper))
    for _ in range(3):  # L-BFGS-B can stall short of the minimum, and a restart clears its memory.
        result = minimize(function, point, jac=True, bounds=bounds, options=options)
        point = result.x
    return result.fun


def smooth_optimum(problem):
    """With w split into its positive and negative parts, the L1 penalty is linear."""
    A, penalised = design(problem)
    shape = 2, A.shape[1], problem.n_scores

    def function(flat):
        parts = flat.reshape(shape)
        w = parts[0] - parts[1]
        loss, slopes = loss_and_gradient(problem, A @ w)
        penalty = np.sum(penalised * (problem.l2 * w**2 / 2 + problem.l1 * parts.sum(axis=0)))
        gradient = A.T @ slopes + problem.l2 * penalised * w
        return loss + penalty, np.ravel(np.stack([gradient, -gradient]) + problem.l1 * penalised)

    return bounded_minimum(function, np.full(np.prod(shape), np.inf))


def hinge_optimum(problem):
    """The hinge's dual is a smooth problem in a box, and has the same optimal value."""
    A, _ = design(problem)
    signs, weights = one_vs_rest(problem)

    def negative_dual(alpha):
        w = A.T @ (alpha.reshape(signs.shape) * signs) / problem.l2
        return problem.l2 * np.sum(w**2) / 2 - alpha.sum(), np.ravel(signs * (A @ w) - 1)

    return -bounded_minimum(negative_dual, weights.ravel())


def assert_optimal(problem, result):
    assert result.converged
    best = hinge_optimum(problem) if problem.loss == HINGE else smooth_optimum(problem)
    found = objective(problem, result.predictor.coef, result.predictor.intercept)
    assert found == pytest.approx(best, rel=1e-6)


@FORMS
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("l2", "l1"), [(2.0, 0.0), (0.0, 4.0), (1.0, 2.0)])
@pytest.mark.parametrize(("loss", "scaling"), [(LOG, FREE), (LOG, 0), (SQUARED_HINGE, 2)])
def test_newton_and_its_proximal_step(form, n_classes, l2, l1, loss, scaling):
    problem = make_problem(form, n_classes, loss, l2, l1, scaling)
    assert_optimal(problem, solve_newton(problem, 1e-8, 1000))


@FORMS
@pytest.mark.parametrize(
    ("n_classes", "loss", "scaling"),
    [
        (2, LOG, FREE),
        (2, LOG, 0),
        (2, HINGE, 2),
        (3, HINGE, 0),
        (2, SQUARED_HINGE, 0),
        (3, SQUARED_HINGE, 2),
    ],
)
def test_dual_coordinate_descent(form, n_classes, loss, scaling):
    problem = make_problem(form, n_classes, loss, 10.0, 0.0, scaling)
    assert_optimal(problem, solve_dual(problem, squared_norms(problem.X), 1e-8, 10_000, seed=0))


@FORMS
@pytest.mark.parametrize("l2", [0.0, 1.0])
@pytest.mark.parametrize(
    ("n_classes", "loss", "scaling"),
    [(2, LOG, FREE), (2, LOG, 0), (2, SQUARED_HINGE, 0), (3, SQUARED_HINGE, 2)],
)
def test_lasso(form, l2, n_classes, loss, scaling):
    problem = make_problem(form, n_classes, loss, l2, 8.0, scaling)
    result = solve_lasso(problem, 1e-8, 200)
    assert_optimal(problem, result)
    assert 0 < np.count_nonzero(result.predictor.coef) < result.predictor.coef.size


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1", [0.01, 8.0])
@pytest.mark.parametrize("scaling", [0, 2])
def test_interior_point(n_classes, l1, scaling):
    problem = make_problem(np.asarray, n_classes, SQUARED_HINGE, 0.0, l1, scaling)
    assert_optimal(problem, solve_interior_point(problem, 1e-6, 60))


def test_a_weak_l1_svm_reaches_the_optimum_of_unscaled_separable_data():
    # The case that needs the interior-point solver. Weak duality gives a lower bound.
    X, y = load_wine(return_X_y=True)
    problem = LinearProblem(X, y, 3, np.ones(len(y)), SQUARED_HINGE, 0.0, 0.01, 1, np.ones(3))
    model = LinearSVC(penalty="l1", C=100).fit(X, y)
    precise = LinearSVC(penalty="l1", C=100, tol=1e-13).fit(X, y)
    slopes = loss_and_gradient(problem, precise.decision_function(X))[1]
    correlation = np.abs(design(problem)[0].T @ slopes).max(axis=0)
    alpha = np.abs(slopes) * np.minimum(problem.l1 / correlation, 1)
    bound = np.sum(alpha - alpha**2 / 4)
    assert objective(problem, model.coef_.T, model.intercept_) == pytest.approx(bound, rel=1e-2)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
def test_sgd(l1_ratio):
    problem = make_problem(np.asarray, 2, LOG, 8 * (1 - l1_ratio), 8 * l1_ratio, 0)
    alpha = 8 / np.count_nonzero(problem.weights)
    options = {"penalty": "elasticnet", "fit_intercept": False, "tol": None, "random_state": 0}
    model = SGDClassifier("log_loss", alpha=alpha, l1_ratio=l1_ratio, **options)
    model.fit(problem.X, problem.y, sample_weight=problem.weights)
    found = objective(problem, model.coef_.T, model.intercept_)
    assert found == pytest.approx(smooth_optimum(problem), rel=1e-3)
