"""The learned portfolio, and how much of it a budget buys."""

import json
from dataclasses import replace

import numpy as np
import pytest

import classwise as cw
from classwise.compare.budget import Deadline, WorkBudget
from classwise.compare.families.search_space import search_space
from classwise.compare.families.size import ProblemSize
from classwise.compare.search import portfolio, schedule
from tests.made_up import applicants

LINES = [json.loads(line) for line in portfolio.LEARNED.read_text().splitlines()]
TABLE = ProblemSize(5_000, 700, (2,), 6, (3, 40), 0, 0.0, (), core_seconds=3.0)
SIZES = {
    "mixed": TABLE,
    "one number": replace(TABLE, numbers=1, levels=()),
    "one category": replace(TABLE, numbers=0, levels=(5,)),
    "tiny": replace(TABLE, rows=6, scored_rows=2),
    "many classes": replace(TABLE, rows=100_000, n_classes=(500,)),
    "several labels": replace(TABLE, n_classes=(2,) * 30),
    "with text": replace(TABLE, texts=1, terms=80.0),
}


@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_every_learned_configuration_fits_its_template(size):
    candidates = [candidate for line in LINES for candidate in portfolio._learned(line, size)]
    assert len(candidates) >= len(LINES) / 3
    assert all(0 < candidate.seconds < np.inf for candidate in candidates)
    assert all(template in search_space(family).templates for family, template, _ in LINES)


def test_documents_keep_their_own_candidates():
    family, template, params = LINES[0]
    text = replace(TABLE, numbers=0, levels=(), texts=1, terms=80.0)
    assert not list(search_space(family).configured(text, template, params))


def _tried(**options):
    run = cw.train(applicants(), "approved", models="boosting,bayes", folds=2, **options)
    assert not run.to_dict()["time_limit_reached"]
    return [result.candidate for result in run.comparison.search.results]


def test_the_search_ends_at_the_planned_work_whatever_the_clock(monkeypatch):
    monkeypatch.setattr(Deadline, "search_end", lambda *_: np.inf)
    monkeypatch.setattr(schedule, "_MIN_GAIN", -1)  # It never stalls.
    monkeypatch.setattr(schedule, "_MIN_LATER", 0)
    short, long = _tried(time_limit=0.2), _tried(time_limit=2)
    assert 2 < len(short) < len(long)
    assert 2 * sum(candidate.seconds for candidate in long) <= WorkBudget(2).search_seconds(0)


def test_the_search_ends_once_its_patience_has_gained_nothing(monkeypatch):
    monkeypatch.setattr(schedule, "_MIN_GAIN", 1)  # No gain is enough.
    assert len(_tried(time_limit=600)) == 2 + WorkBudget(600).patience(400, 0)


def test_the_cheapest_model_goes_first_where_the_usual_one_would_overrun(monkeypatch):
    comparison = cw.train(applicants(), "approved", models="logistic,bayes", folds=2).comparison
    for n_classes, first in (2, "logistic"), (2_000, "bayes"):
        size = replace(TABLE, n_classes=(n_classes,))
        monkeypatch.setattr(portfolio, "_size_of", lambda *_, size=size: size)
        assert portfolio.Portfolio(comparison.problem, comparison.options).quick[0].family == first
