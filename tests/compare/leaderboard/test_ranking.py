import numpy as np
import pytest
from sklearn.metrics import log_loss

import classwise as cw
from classwise.compare.leaderboard.models import RankedModel
from classwise.compare.leaderboard.ranking import is_tied
from tests.made_up import applicants


def _scored(loss, resampled):
    return RankedModel(None, "", "", (), None, None, loss=loss, resampled_losses=resampled)


@pytest.mark.parametrize(("gap", "tied"), [(0.019, True), (0.021, False)])
def test_a_tie_is_a_gap_within_the_paired_interval(gap, tied):
    shared, own = np.linspace(0, 1, 200), np.tile([-0.01, 0.01], 100)
    best = _scored(0.5, shared)
    assert is_tied(_scored(0.5 + gap, shared + gap + own), best) is tied


def test_the_choice_for_a_part_rests_on_the_other_parts():
    comparison = cw.train(applicants(), "approved", models="logistic", folds=4).comparison
    truth, best = comparison.problem.truth, comparison.ranked[0]
    proba = best.predictions.proba
    others = [truth.parts != part for part in range(4)]
    expected = [log_loss(truth.y[rows, 0], proba[rows]) for rows in others]
    np.testing.assert_allclose(best.loss_without_part, expected, rtol=1e-5)
