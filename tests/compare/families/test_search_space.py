import pytest

import classwise as cw
from classwise.compare.families import bayes
from classwise.compare.families.search_space import SearchSpace
from classwise.compare.families.size import QUICK_SHARE
from classwise.compare.trials.trial import Candidate
from classwise.families import FAMILIES, SEARCH_ORDER, Family
from tests.made_up import applicants
from tests.made_up_documents import dogs, messages


def test_the_search_order_names_only_families():
    mentioned = {name for orders in SEARCH_ORDER.values() for name in " ".join(orders).split()}
    assert mentioned <= set(FAMILIES)


def _candidates(size):
    encoding = size.encoding("standard", "onehot")
    view, seconds = size.affordable(encoding, QUICK_SHARE, 1e-9 * size.width(encoding))
    yield Candidate("", cw.GaussianNB(var_smoothing=0.1), view, seconds)


@pytest.mark.parametrize(
    ("rows", "target"),
    [(applicants(), "approved"), (messages(), "label"), (dogs(), ["breed", "size"])],
    ids=["table", "text", "several targets"],
)
def test_a_new_family_needs_only_its_candidates_and_one_entry(rows, target, monkeypatch):
    monkeypatch.setattr(bayes, "TOY", SearchSpace(_candidates), raising=False)
    monkeypatch.setitem(FAMILIES, "toy", Family("a toy", "bayes:TOY"))
    run = cw.train(rows, target, models="toy", folds=3, time_limit=600)
    scores = dict(run.leaderboard.select("family", "score").iter_rows())
    assert scores["toy"] < scores["baseline"]
