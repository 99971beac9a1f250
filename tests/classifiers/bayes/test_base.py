import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import naive_bayes

import classwise

random = np.random.default_rng(0)
X, y = random.integers(0, 4, (90, 5)).astype(float), np.arange(90) % 3
DISCRETE = ["MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"]
EDITABLE = [
    *[("GaussianNB", attribute) for attribute in ("class_prior_", "theta_", "var_")],
    *[(name, "class_log_prior_") for name in DISCRETE],
    *[(name, "feature_log_prob_") for name in DISCRETE],
]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("name", "attribute"), EDITABLE)
def test_an_edited_attribute_acts_as_in_scikit_learn(name, attribute, in_place):
    ours, theirs = (getattr(library, name)().fit(X, y) for library in (classwise, naive_bayes))
    ours = pickle.loads(pickle.dumps(ours))
    ours.predict(X)
    for model in ours, theirs:
        values = getattr(model, attribute) if in_place else np.array(getattr(model, attribute))
        values[0] *= 1.5
        if not in_place:
            setattr(model, attribute, values)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize("name", DISCRETE)
def test_probabilities_follow_each_batch(name):
    ours, theirs = (getattr(library, name)() for library in (classwise, naive_bayes))
    assert not hasattr(ours, "feature_log_prob_")
    for rows in slice(50), slice(50, None):
        for model in ours, theirs:
            model.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_an_attribute_of_the_wrong_shape_is_refused():
    model = classwise.MultinomialNB().fit(X, y)
    model.class_log_prior_ = np.log([0.5, 0.5])
    with pytest.raises(ValueError, match="shape"):
        model.predict(X)
