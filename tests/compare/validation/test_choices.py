"""Calibration, ensemble selection and cross-fitted choices, against independent references."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

import classwise as cw
from classwise.compare.trials.cross_validation import best_of
from classwise.compare.validation.calibrate import Calibrated, calibrate
from classwise.compare.validation.ensemble_selection import EnsembleSelector, blend
from classwise.compare.validation.truth import GroundTruth
from tests.made_up import applicants


def _truth(y, k, weight=None):
    weight = np.ones(len(y)) if weight is None else weight / weight.mean()
    shares = np.bincount(y, weight, k) / len(y)
    return GroundTruth(y[:, None].astype(np.int32), (k,), shares, weight, np.arange(len(y)) % 5)


def _draw(proba, rng):
    return (proba.cumsum(axis=1) < rng.random((len(proba), 1))).sum(axis=1)


def test_calibration_reaches_the_optimum_that_scipy_finds():
    rng = np.random.default_rng(0)
    scores, weight = rng.normal(size=(4000, 3)) * 2, rng.random(4000)
    y = _draw(softmax(scores + np.array([1, 0, -1]), axis=1), rng)
    truth, raw = _truth(y, 3, weight), softmax(scores / 3, axis=1)

    def loss(theta):
        proba = softmax(theta[0] * np.log(raw) + theta[1] * np.log(truth.shares), axis=1)
        return log_loss(y, proba, sample_weight=weight)

    best, found = minimize(loss, [1, 0]), calibrate(raw, truth)
    assert [found.calibration.power, found.calibration.pull] == pytest.approx(best.x, abs=0.03)
    assert found.loss == pytest.approx(log_loss(y, found.proba, sample_weight=weight))
    assert best.fun < found.loss < best.fun + 0.002


@pytest.mark.parametrize(
    ("shifts", "in_time", "corrected"),
    [
        ([0.6] * 5, True, 0.6),  # The model's bias.
        ([2.1, 1.9, 2.2, 1.8, 2.0], True, 2.0),
        ([1.5, -0.3, 1.2, -0.2, 0.3], True, 0.0),  # Seasons.
        ([1.5, -0.3, 1.2, -0.2, 0.3], False, 0.55),
    ],
)
def test_in_time_only_a_steady_shift_is_calibrated_away(shifts, in_time, corrected):
    rng = np.random.default_rng(0)
    scores = rng.normal(-2, 1, size=20_000)
    y = (rng.random(len(scores)) < expit(scores + np.resize(shifts, len(scores)))).astype(int)
    truth = replace(_truth(y, 2), shares=np.array([0.85, 0.15]), in_time=in_time)
    found = calibrate(expit(np.column_stack([-scores, scores])), truth)
    assert np.mean(np.log(found.proba[:, 1] / found.proba[:, 0]) - scores) == pytest.approx(
        corrected, abs=0.1
    )
    assert found.loss == pytest.approx(log_loss(y, found.proba))


@pytest.mark.parametrize(
    ("options", "growth"),
    [({"order_by": "day"}, 1 / (0.6875 - 0.02)), ({"holdout": 0.3, "shuffle": True}, 1)],
)
def test_an_ensemble_in_time_is_refitted_with_rounds_in_proportion_to_its_rows(options, growth):
    rows = applicants(800).with_row_index("day")
    run = cw.train(rows, "approved", models="boosting,bayes", time_limit=5, **options)
    for name, factor in [("ensemble", growth), ("boosting", 1)]:
        tuned = run.comparison.find(name).cv_results
        pairs = [
            (member.pipelines[0].heads[0].predictor.n_rounds, result.candidate.sweep.values[-1])
            for member, result in zip(run.refit(name).trained.ensemble.members, tuned, strict=True)
            if member.family == "boosting"
        ]
        saved, chosen = np.array(pairs).T
        assert saved == pytest.approx(factor * chosen, rel=0.01, abs=0.6)


def test_calibration_never_reverses_the_order_and_leaves_no_class_impossible():
    y = np.arange(200) % 2
    backwards = np.eye(2)[1 - y]
    found = calibrate(backwards, _truth(y, 2))
    assert found.calibration.power == 0
    np.testing.assert_allclose(found.proba, 0.5, atol=0.01)


def test_the_ensemble_finds_the_true_mix_and_leaves_out_noise():
    rng = np.random.default_rng(1)
    members = [np.c_[1 - p, p] for p in expit(rng.normal(size=(3, 20_000)) * 3)]
    y = _draw(0.75 * members[0] + 0.25 * members[1], rng)
    selector = EnsembleSelector(_truth(y, 2), members)
    weights, loss = selector.select()
    assert loss == pytest.approx(log_loss(y, np.tensordot(weights, members, 1)), rel=1e-4)
    weights, _ = blend(_truth(y, 2), members, selector.weights_by_part())
    np.testing.assert_allclose(weights, [0.75, 0.25, 0], atol=0.03)


def test_the_best_of_many_guesses_is_not_reported_as_skill():
    rng = np.random.default_rng(2)
    naive, crossed = [], []
    for _ in range(30):
        truth = _truth(rng.integers(2, size=60), 2)
        guesses = [np.c_[1 - p, p] for p in rng.choice([0.4, 0.6], (100, 60))]
        best, honest = best_of([Calibrated(g, truth.part_losses(g), None) for g in guesses], truth)
        naive.append((guesses[best].argmax(axis=1) == truth.y[:, 0]).mean())
        crossed.append((honest.proba.argmax(axis=1) == truth.y[:, 0]).mean())
    assert np.mean(naive) > 0.63
    assert np.mean(crossed) == pytest.approx(0.5, abs=0.04)


def test_a_tuned_threshold_transfers_to_the_refitted_tree():
    fresh = applicants(2000, seed=99)
    for seed in range(10):
        run = cw.train(applicants(600, seed), "approved", models="tree", min_precision=0.9)
        found = run.model.evaluate(fresh).metrics
        assert found["recall"].value > 0.1 and found["precision"].value > 0.8, seed
        rule = run.model.trained.decision.describe(["no", "yes"])
        assert run.estimate.decision.summary.startswith(rule)


def _says(y, is_right, confidence):
    return np.where(np.eye(2)[np.where(is_right, y, 1 - y)], confidence, 1 - confidence)


def test_a_part_is_calibrated_without_its_own_labels():
    rng = np.random.default_rng(3)
    truth = _truth(y := rng.integers(2, size=5000), 2)
    first = truth.parts == 0
    found = calibrate(_says(y, rng.random(5000) < np.where(first, 0.5, 0.9), 0.55), truth)
    assert found.proba[first].max(axis=1) == pytest.approx(0.9, abs=0.03)
    assert found.proba[~first].max(axis=1) == pytest.approx(0.8, abs=0.03)


def test_a_part_is_ensembled_without_its_own_labels():
    rng = np.random.default_rng(4)
    truth = _truth(y := rng.integers(2, size=5000), 2)
    first = truth.parts == 0
    steady = _says(y, rng.random(5000) < 0.66, 0.6)
    lucky = np.where(first[:, None], _says(y, True, 0.99), 0.5)
    by_part = EnsembleSelector(truth, [steady, lucky]).weights_by_part()
    found = blend(truth, [steady, lucky], by_part)[1].proba
    np.testing.assert_array_equal(found[first].argmax(axis=1), steady[first].argmax(axis=1))
    assert len(np.unique(found[first, 1].round(9))) == 2
