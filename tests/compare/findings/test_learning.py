import numpy as np

import classwise as cw
from classwise.compare.findings.learning import learning_curve
from tests.made_up import numbers


def curve_of(X, y):
    return learning_curve(cw.train(numbers(X, y), "y", models="logistic", folds=4).comparison, 5)


def test_more_rows_help_a_model_with_many_weights():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 80))
    curve = curve_of(X, X.sum(axis=1) + rng.normal(size=400) > 0)
    assert curve.rows == (37, 75, 150, 300)
    assert curve.losses[0] > curve.losses[-2] > curve.losses[-1]
    assert curve.gain.low > 0


def test_more_rows_do_not_help_a_model_that_has_learned_all_there_is():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1))
    assert abs(curve_of(X, X[:, 0] + rng.logistic(size=2000) > 0).gain.value) < 0.003
