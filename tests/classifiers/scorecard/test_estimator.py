"""The scorecard against exhaustive search, textbook formulas and made-up data of a known truth."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, xlogy

from classwise import ScorecardClassifier
from classwise.classifiers.scorecard.binning import roundest
from classwise.classifiers.scorecard.partition import BIN_PENALTY, TURN_PENALTY, optimal_cuts
from classwise.classifiers.scorecard.regression import (
    PRIOR_MEAN,
    PRIOR_PRECISION,
    fit_garrote,
    usual_penalty,
)


def sample(log_odds, n_features=1, n_rows=4000):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (n_rows, n_features))
    return X, (rng.random(n_rows) < expit(log_odds(X))).astype(int)


def intervals(model, column="x0"):
    rows = model.scorecard().iter_rows(named=True)
    return [row["points"] for row in rows if row["column"] == column and row["bin"][0] in "(["]


@pytest.mark.parametrize("seed", range(9))
def test_no_partition_is_better(seed):
    counts = np.random.default_rng(seed).uniform(1, 60, (8, 2))
    direction, totals = seed % 3 - 1, counts.sum(axis=0)

    def objective(cuts):
        merged = np.array([counts[a:b].sum(axis=0) for a, b in pairwise([0, *cuts, 8])])
        sizes = merged.sum(axis=1, keepdims=True)
        steps = np.sign(np.diff(merged[:, 1] / sizes[:, 0]))
        if sizes.min() < 55 or (steps * direction < 0).any():
            return -np.inf
        penalty = BIN_PENALTY * len(merged) + TURN_PENALTY * np.count_nonzero(np.diff(steps))
        return xlogy(merged, merged / sizes).sum() - penalty

    best = max(objective(cuts) for n in range(4) for cuts in combinations(range(1, 8), n))
    assert objective(optimal_cuts(counts, totals, 4, 55, direction)) == pytest.approx(best)


def test_the_garrote_agrees_with_a_general_optimiser():
    X, y = sample(lambda X: X @ [1, 0.5, -1, 0], 4, 500)
    evidence, weight = np.vstack([np.ones(500), X.T]), np.linspace(0.5, 2, 500)

    def objective(coef):
        scores = coef @ evidence
        losses = np.logaddexp(0, scores) - y * scores
        return (
            weight @ losses
            + 3 * coef[1:].sum()
            + PRIOR_PRECISION * ((coef[1:] - PRIOR_MEAN) ** 2).sum() / 2
        )

    expected = minimize(objective, np.zeros(5), bounds=[(None, None)] + [(0, None)] * 4).x
    assert_allclose(
        fit_garrote(evidence, y, weight, usual_penalty(np.full(4, 3.0)), 4), expected, atol=1e-3
    )


def test_a_round_edge_separates_its_neighbours():
    rng = np.random.default_rng(0)
    values = np.sort(rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000))
    for low, high in (values[:-1], values[1:]), (values, np.nextafter(values, np.inf)):
        edges = roundest(low, high)
        assert ((low < edges) & (edges <= high)).all()


def test_evidence_and_information_follow_the_textbook():
    X, y = sample(lambda X: X[:, 0] - 1)
    model = ScorecardClassifier(bins={0: [-1, 0.5]}).fit(X, y)
    counts = pd.crosstab(np.digitize(X[:, 0], [-1, 0.5]), y).to_numpy()
    good, bad = (counts / counts.sum(axis=0)).T
    table = model.scorecard()[:3]
    assert table["bin"].to_list() == ["(-inf, -1)", "[-1, 0.5)", "[0.5, inf)"]
    assert_array_equal(table["rows"], counts.sum(axis=1))
    assert_allclose(table["event_rate"], counts[:, 1] / counts.sum(axis=1))
    assert_allclose(table["woe"], np.log(good / bad))
    assert_allclose(model.information_values_, [(good - bad) @ np.log(good / bad)])


@pytest.mark.parametrize(("pos_label", "to_double"), [(None, 20), (0, 20), (1, -35)])
def test_the_probability_is_the_scale_of_the_whole_points(pos_label, to_double):
    X, y = sample(lambda X: X[:, 0] - X[:, 1] - 1, 2)
    scale = {"base_points": 500, "base_odds": 4, "points_to_double": to_double}
    model = ScorecardClassifier(pos_label=pos_label, **scale).fit(X, y)
    points, proba = model.points(X), model.predict_proba(X)
    assert points.dtype.kind == "i"
    assert_allclose(proba[:, int(pos_label != 0)], 1 / (1 + 4 * 2 ** ((points - 500) / to_double)))
    assert np.abs(proba[:, 1] - expit(X[:, 0] - X[:, 1] - 1)).mean() < 0.04


def test_bins_turn_only_where_the_truth_does_and_the_user_allows():
    X, y = sample(lambda X: X[:, 0] ** 2 + X[:, 0] + 0.5 * X[:, 1] - 1, 2)
    model = ScorecardClassifier().fit(X, y)
    assert np.count_nonzero(np.diff(np.sign(np.diff(intervals(model))))) == 1
    assert (np.diff(intervals(model, "x1")) < 0).all()
    for options in {}, {"bins": {0: [-1.5, -0.5, 1]}}, {"pos_label": 0}:
        model = ScorecardClassifier(monotonic_cst=[1, 0], **options).fit(X, y)
        proba = model.predict_proba(np.column_stack([np.linspace(-3, 3, 99), np.zeros(99)]))[:, 1]
        assert (np.diff(proba) >= 0).all()
        assert proba[-1] > proba[0]


def test_a_column_whose_sign_would_reverse_is_left_out():
    X, y = sample(lambda X: 1.5 * X[:, 0] - 0.5 * X[:, 1], 2)
    X[:, 1] += X[:, 0]  # Alone it raises the risk, and beside the first it lowers it.
    model = ScorecardClassifier().fit(X, y)
    assert model.information_values_[1] > 0.1
    assert set(model.scorecard()["column"]) == {"x0"}


def test_the_weakest_columns_go_unless_their_bins_were_set_by_hand():
    X, y = sample(lambda X: X[:, :3] @ [1, 0.4, 0.8], 12)
    model = ScorecardClassifier(max_features=3, bins={11: [0]}).fit(X, y)
    assert set(model.scorecard()["column"]) == {"x0", "x2", "x11"}


def test_blanks_and_codes_have_bins_of_their_own():
    X, y = sample(lambda X: X[:, 0])
    X[:200], y[:200] = -9, np.arange(200) % 10 > 0
    X[200:400], y[200:400] = np.nan, np.arange(200) % 10 == 0
    model = ScorecardClassifier(special_codes=[-9], monotonic_cst=[1]).fit(X, y)
    assert model.scorecard()["bin", "rows"][-2:].rows() == [("code -9", 200), ("missing", 200)]
    assert_allclose(model.predict_proba([[-9], [np.nan]])[:, 1], [0.9, 0.1], atol=0.02)


def test_categories_are_grouped_by_risk_or_by_hand():
    X = pd.DataFrame({"area": pd.Categorical(list("abcd") * 100)})
    y = (np.arange(400) % 2 == 0) ^ (np.arange(400) % 5 == 0)
    found = ScorecardClassifier().fit(X, y).scorecard()["bin"].to_list()
    assert found == ['"b", "d"', '"a", "c"', "any other value", "missing"]
    table = ScorecardClassifier(bins={"area": [["a", "b"], "c"]}).fit(X, y).scorecard()
    assert table["bin", "rows"][:3].rows() == [
        ('"a", "b"', 200),
        ('"c"', 100),
        ("any other value", 100),
    ]
    for wrong in [["a", "z"]], ["a", "a"]:
        with pytest.raises(ValueError, match="each once"):
            ScorecardClassifier(bins={"area": wrong}).fit(X, y)


def test_it_says_why_it_has_no_twin():
    with pytest.raises(ValueError, match="no estimator like ScorecardClassifier"):
        ScorecardClassifier().fit(*sample(lambda X: X[:, 0], n_rows=50)).as_sklearn()
