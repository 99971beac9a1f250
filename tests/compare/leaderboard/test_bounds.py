import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss

import classwise as cw
from classwise.compare.leaderboard import bounds
from classwise.compare.leaderboard.pruning import Pruner
from classwise.compare.search.portfolio import Portfolio
from classwise.compare.validation.truth import GroundTruth
from classwise.io.raw import RawTable
from classwise.runtime.memory import parse_size
from tests.made_up import applicants

FRESH = applicants(40, seed=1)
MODELS = ["logistic", "bayes", "extra_trees", "boosting"]


def curved(n=300):
    """Made-up rows on which trees do far better than a line."""
    x = np.random.default_rng(0).normal(size=(n, 3))
    return pl.DataFrame(x, ["a", "b", "c"]).with_columns(y=x[:, 0] * x[:, 1] > 0)


def train(rows=None, models=MODELS, **options):
    rows, target = (applicants(), "approved") if rows is None else (rows, "y")
    return cw.train(rows, target, models=models, folds=3, time_limit=20, **options)


def size_of(model, folder):
    model.save(folder / "m")
    return (folder / "m").stat().st_size


def members(n_rows=20_000):
    """Four noisy views of known probabilities, of which the first two are the same."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=n_rows)
    y = (rng.random(n_rows) < 1 / (1 + np.exp(-scores))).astype(int)[:, None]
    views = 1 / (1 + np.exp(-scores - rng.normal(0, 0.5, (3, n_rows))))
    truth = GroundTruth(y, (2,), np.full(2, 0.5), np.ones(n_rows), np.zeros(n_rows, int))
    return truth, [np.column_stack([1 - p, p]) for p in views[[0, 0, 1, 2]]]


def test_pruning_drops_a_duplicate_first_and_the_costlier_one():
    pruner = Pruner(*members(), np.array([1, 1, 2, 2]) / 6)
    path = list(pruner.path(np.array([9.0, 1, 1, 1])))
    assert [np.count_nonzero(weights) for weights in path] == [4, 3, 2, 1]
    np.testing.assert_allclose(path[1], [0, 1 / 3, 1 / 3, 1 / 3], atol=1e-4)


def test_the_distance_foretells_the_rise_in_log_loss():
    truth, probas = members()
    weights, alone = np.array([1, 1, 2, 2]) / 6, np.array([0, 0, 1.0, 0])
    whole = log_loss(truth.y, np.tensordot(weights, probas, 1))
    rise = log_loss(truth.y, probas[2]) / whole - 1
    assert Pruner(truth, probas, weights).distance(alone) == pytest.approx(rise, rel=0.25)


@pytest.mark.parametrize("max_size", [15_000, 60_000])
def test_a_bound_is_kept_and_the_results_describe_the_saved_model(max_size, tmp_path):
    run = train(curved(), max_size=max_size)
    assert size_of(run.model, tmp_path) <= max_size
    ensemble = (loaded := cw.load(tmp_path / "m")).trained.ensemble
    saved = list(zip([one.name for one in ensemble.members], ensemble.weights, strict=True))
    assert [(one["model"], one["weight"]) for one in run.to_dict()["members"]] == saved
    rows = curved(50).drop("y")
    np.testing.assert_array_equal(loaded.predict_proba(rows), run.model.predict_proba(rows))
    held_out = run.comparison.chosen.predictions.loss
    assert run.leaderboard.filter(model=run.chosen)["score"].item() == pytest.approx(held_out)


def test_a_refusal_names_the_least_size_that_does(tmp_path):
    with pytest.raises(cw.InputError, match="No model fits in --max-size 1kB") as refusal:
        train(curved(), ["bayes", "extra_trees"], max_size="1kB")
    least = re.search(r"needs --max-size (\S+)\.$", str(refusal.value))[1]
    run = train(curved(), ["bayes", "extra_trees"], max_size=least)
    assert 0.98 * parse_size(least) < size_of(run.model, tmp_path) <= parse_size(least)
    assert "--max-size" in run.leaderboard.filter(family="extra_trees")["reason"].item()
    assert any("A higher --max-size" in note for note in run.notes)


def test_a_member_that_outgrows_its_estimate_is_chosen_again(tmp_path, monkeypatch):
    measure = bounds.Bounds._measure
    monkeypatch.setattr(bounds.Bounds, "_measure", lambda *given: measure(*given) // 3)
    assert size_of(train(curved(), max_size="40kB").model, tmp_path) <= 40_000


def test_the_default_bound_gives_way_to_accuracy_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(bounds, "_SMALL_TABLE_BYTES", 20_000)
    run = train(curved(), ["bayes", "extra_trees"])
    assert run.evaluation.metrics["accuracy"].value > 0.8
    assert size_of(run.model, tmp_path) > 20_000
    assert any("over the default bound of 20kB" in note for note in run.notes)


def test_without_a_bound_every_fold_is_kept_and_with_one_each_member_is_refitted():
    def counts(**options):
        ensemble = train(**options).refit("ensemble").trained.ensemble
        return {len(member.pipelines) for member in ensemble.members}

    assert (counts(max_size="none"), counts()) == ({3}, {1})


def test_one_row_gets_the_answer_of_a_batch(full_run):
    results = full_run.comparison.search.results
    trained = full_run.model.trained
    table = trained.extractor.extract(trained.schema.apply(RawTable(FRESH)).frame)
    for encoder in {result.member.pipelines[0].encoder for result in results}:
        together = encoder.transform(table)
        for row in range(0, table.n_rows, 4):
            alone, expected = encoder.transform(table.take([row])), together[[row]]
            if not isinstance(expected, np.ndarray):
                alone, expected = alone.toarray(), expected.toarray()
            np.testing.assert_allclose(alone, expected, atol=1e-5)


@pytest.mark.parametrize("given", ["small", "-1MB", 0])
def test_a_bad_size_is_refused(given):
    with pytest.raises(cw.InputError, match="--max-size is"):
        train(max_size=given)


def test_auto_classifier_takes_a_bound(tmp_path):
    rows = curved()
    auto = cw.AutoClassifier(models=MODELS, folds=3, max_size="20kB").fit(rows.drop("y"), rows["y"])
    assert size_of(auto.model_, tmp_path) <= 20_000


def test_under_the_default_bound_a_smaller_model_that_is_nearly_as_good_is_chosen(
    tmp_path, monkeypatch
):
    def more_trees(portfolio, _):
        (quick,) = portfolio.quick
        return [
            replace(
                quick, name="big", estimator=clone(quick.estimator).set_params(n_estimators=200)
            )
        ]

    monkeypatch.setattr(Portfolio, "later", more_trees)
    options = {"models": "extra_trees", "folds": 3, "time_limit": 600}
    free = cw.train(applicants(), "approved", **options)
    monkeypatch.setattr(bounds, "_SMALL_TABLE_BYTES", limit := size_of(free.model, tmp_path) // 2)
    run = cw.train(applicants(), "approved", **options)
    assert free.chosen == "big" and size_of(run.model, tmp_path) <= limit
    assert run.leaderboard["score"][0] <= 1.03 * free.leaderboard["score"][0]


def test_in_time_the_results_give_the_rounds_of_the_saved_boosting(monkeypatch):
    monkeypatch.setattr(Portfolio, "later", lambda *_: [])
    run = train(curved().with_columns(day=pl.int_range(pl.len())), "boosting", order_by="day")
    ensemble = replace(run.comparison.chosen, family="ensemble")
    (saved,), (described,) = run.comparison.build(ensemble)[0].members, ensemble.members
    assert described["model"] == saved.name != run.chosen
    n_rounds = saved.pipelines[0].heads[0].predictor.n_rounds
    assert described["params"]["hyperparameters"]["max_iter"] == n_rounds
