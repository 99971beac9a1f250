import numpy as np
import pytest

from classwise.model.decision import DecisionRule


def test_the_plain_rule_takes_each_outputs_likeliest_class():
    proba = np.array([[0.5, 0.5, 0.2, 0.3, 0.5], [0.1, 0.9, 0.4, 0.4, 0.2]])
    decided = DecisionRule((2, 3)).decide(proba)
    assert decided.dtype == np.int32
    assert decided.tolist() == [[0, 2], [1, 0]]
    assert DecisionRule((2, 3)).decide(proba[:0]).shape == (0, 2)


def test_a_threshold_is_on_the_positive_class_and_includes_itself():
    rule = DecisionRule((2,), positive=0, thresholds=np.array([0.25]))
    assert rule.decide(np.array([[0.25, 0.75], [0.2, 0.8]])).tolist() == [[0], [1]]
    assert "'bad' when its probability is at least 0.25" in rule.describe(["bad", "good"])


def test_equal_expected_costs_go_to_the_likelier_class():
    rule = DecisionRule((2,), costs=np.array([[0.0, 4.0], [1.0, 0.0]]))
    assert rule.decide(np.array([[0.21, 0.79], [0.2, 0.8]])).tolist() == [[0], [1]]


def test_rows_are_referred_unless_their_set_is_the_decided_class_alone():
    rule = DecisionRule((3,), coverage=0.9, set_cutoff=0.4)
    proba = np.array([[0.8, 0.1, 0.1], [0.45, 0.45, 0.1], [0.34, 0.33, 0.33]])
    assert rule.prediction_sets(proba).sum(axis=1).tolist() == [1, 2, 0]
    assert rule.refer(proba).tolist() == [False, True, True]
    rule.check()


@pytest.mark.parametrize(
    "fields",
    [
        {"n_classes": ()},
        {"n_classes": (2, -1)},
        {"n_classes": (2,), "positive": 2},
        {"n_classes": (3,), "thresholds": np.array([0.5])},
        {"n_classes": (2,), "thresholds": np.array([np.nan])},
        {"n_classes": (2,), "class_weights": np.ones(3)},
        {"n_classes": (2,), "class_weights": np.ones(2), "costs": np.ones((2, 2))},
        {"n_classes": (2, 2), "costs": np.ones((4, 4))},
        {"n_classes": (2,), "coverage": 0.9},
    ],
)
def test_check_refuses_fields_that_do_not_fit(fields):
    with pytest.raises(ValueError, match="expected"):
        DecisionRule(**fields).check()
