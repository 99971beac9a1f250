import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise import HistGradientBoostingClassifier, MLPClassifier, SGDClassifier
from classwise.classifiers.holdout import hold_out


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 40), max_size=6), st.floats(0.1, 0.9), st.integers(0, 99))
def test_each_class_gives_its_share_and_keeps_a_row(sizes, share, seed):
    y = np.random.default_rng(seed).permutation(np.repeat(range(len(sizes) + 1), [50, *sizes]))
    weight = np.arange(len(y)) % 5
    held_out = hold_out(y, weight, share, seed)
    assert weight[held_out].all()
    for label in np.unique(y[weight > 0]):
        own = held_out[(y == label) & (weight > 0)]
        assert not own.all()
        assert abs(own.sum() - share * len(own)) <= 1


@pytest.mark.parametrize("family", [SGDClassifier, MLPClassifier, HistGradientBoostingClassifier])
def test_every_family_stops_early_with_a_class_of_one_row(family):
    y = np.append(np.arange(200) % 2, 2)
    X = np.random.default_rng(0).normal(size=(201, 3)) + 9 * np.eye(3)[y]
    model = family(early_stopping=True, random_state=0).fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="cannot split 201 rows"):
        family(early_stopping=True, validation_fraction=0.001).fit(X, y)
