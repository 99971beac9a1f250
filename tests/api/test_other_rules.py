"""Another threshold or other costs give what training with them gives."""

import pytest
from fastapi.testclient import TestClient

import classwise as cw
from classwise.serve.app import create_app
from tests.made_up import applicants

COSTS = {("no", "yes"): 1, ("yes", "no"): 6}
ROWS = applicants(200, seed=1)


def train(**options):
    return cw.train(applicants(), "approved", models="bayes", folds=2, **options).model


@pytest.fixture(scope="module")
def model():
    return train(min_precision=0.9, coverage=0.9)


@pytest.mark.parametrize("rule", [{"threshold": 0.2}, {"costs": COSTS}])
def test_each_interface_decides_as_a_model_trained_with_the_rule(model, rule):
    before, trained = model.predict(ROWS).tolist(), train(coverage=0.9, **rule)
    expected = trained.predict(ROWS).tolist()
    assert model.predict(ROWS, **rule).tolist() == expected != before
    assert model.predict_table(ROWS, **rule).equals(trained.predict_table(ROWS))
    found, wanted = model.evaluate(ROWS, **rule), trained.evaluate(ROWS)
    assert found.metrics.items() >= wanted.metrics.items()
    client = TestClient(create_app(model, public=True, **rule))
    answers = client.post("/predict", json=ROWS.drop("approved").to_dicts()).json()
    assert [one["prediction"] for one in answers] == expected
    assert model.predict(ROWS).tolist() == before


@pytest.mark.parametrize(
    ("rule", "words"),
    [({"threshold": 30}, "between 0 and 1"), ({"threshold": 0.3, "costs": COSTS}, "Give one")],
)
def test_a_rule_that_cannot_be_used_is_refused(model, rule, words):
    with pytest.raises(cw.InputError, match=words):
        model.predict(ROWS, **rule)
