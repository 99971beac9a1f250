import numpy as np

from classwise.metrics.outcome import Outcome
from classwise.report.mistakes import most_confident_mistakes


def decided(y, present):
    """Return the outcome of labels, given the probability that each is present."""
    proba = np.stack([1 - present, present], axis=-1).reshape(len(y), -1)
    return Outcome(y.astype(np.int32), proba, (present > 0.5).astype(np.int32), (2,) * y.shape[1])


def test_the_surest_mistake_comes_first_and_no_right_decision_is_listed():
    outcome = decided(np.array([[1], [1], [0], [0]]), np.array([[0.3], [0.99], [0.9], [0.0]]))
    rows, outputs = most_confident_mistakes(outcome)
    assert (rows.tolist(), outputs.tolist()) == ([2, 0], [0, 0])
    assert not len(most_confident_mistakes(outcome.take([1, 3]))[0])


def test_rare_labels_do_not_fill_the_list():
    shares = np.array([0.01] * 20 + [0.4, 0.3, 0.2])
    rng = np.random.default_rng(0)
    present = shares * rng.uniform(0.5, 1.5, (2_000, len(shares)))
    outcome = decided(rng.random(present.shape) < present, present)
    rows, outputs = most_confident_mistakes(outcome)
    assert outputs[:3].tolist() == [20, 21, 22]
    assert len(set(rows)) == len(set(outputs)) == 12
    assert (outcome.y[rows, outputs] != outcome.predicted[rows, outputs]).all()
