import numpy as np
import pytest
from scipy.stats import ttest_1samp
from sklearn.metrics import log_loss

import classwise as cw
from classwise.compare.leaderboard.models import RankedModel
from classwise.compare.leaderboard.ranking import is_tied
from classwise.metrics.confidence import Jackknife
from tests.made_up import applicants


def _scored(losses):
    replicates = (losses.sum() - losses) / (len(losses) - 1)
    scores = Jackknife(losses.mean(), replicates, (0, np.inf))
    return RankedModel(None, "", "", (), None, None, loss=losses.mean(), jackknife=scores)


@pytest.mark.parametrize("n_units", [4, 8, 200])
@pytest.mark.parametrize(("share", "tied"), [(0.98, True), (1.02, False)])
def test_a_tie_is_a_gap_within_the_paired_t_interval(n_units, share, tied):
    shared, own = np.linspace(1, 2, n_units), np.linspace(-0.1, 0.1, n_units)
    margin = ttest_1samp(own, 0).confidence_interval().high
    assert is_tied(_scored(shared + share * margin + own), _scored(shared)) is tied


def test_the_choice_for_a_part_rests_on_the_other_parts():
    comparison = cw.train(applicants(), "approved", models="logistic", folds=4).comparison
    truth, best = comparison.problem.truth, comparison.ranked[0]
    proba = best.predictions.proba
    others = [truth.parts != part for part in range(4)]
    expected = [log_loss(truth.y[rows, 0], proba[rows]) for rows in others]
    np.testing.assert_allclose(best.loss_without_part, expected, rtol=1e-5)
