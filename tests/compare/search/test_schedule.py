"""Failures, the time limit and Ctrl-C, brought about by classifiers of the tests' own."""

import signal
import time
from pkgutil import resolve_name

import pytest
from sklearn.naive_bayes import GaussianNB

import classwise as cw
from classwise.compare.search.schedule import Search
from classwise.families import FAMILIES
from classwise.runtime.stopping import checkpoint
from tests.made_up import applicants

pytestmark = pytest.mark.filterwarnings("ignore:A model file holds no code")


class Broken(GaussianNB):
    def fit(self, X, y):
        raise RuntimeError("out of order")


class Interrupted(GaussianNB):
    def fit(self, X, y):
        raise KeyboardInterrupt


class StallsOnItsSecondFold(GaussianNB):
    fits = 0

    def fit(self, X, y):
        type(self).fits += 1
        for _ in range(60_000 * (self.fits > 1)):
            checkpoint()
            time.sleep(0.001)
        return super().fit(X, y)


def _row(run, family):
    return next(row for row in run.to_dict()["leaderboard"] if row["family"] == family)


def test_a_failed_candidate_is_shown_with_its_reason():
    run = cw.train(applicants(), "approved", models=["logistic", Broken()])
    row = _row(run, "Broken")
    assert (row["status"], row["reason"]) == ("failed", "RuntimeError: out of order")
    assert run.model.trained.family in ("logistic", "ensemble")


def test_it_is_an_error_if_no_candidate_succeeds():
    with pytest.raises(cw.InputError, match=r"No model could be trained.*out of order"):
        cw.train(applicants(), "approved", models=[Broken()])


def test_a_model_threshold_between_folds_is_not_ranked():
    models = ["logistic", StallsOnItsSecondFold()]
    run = cw.train(applicants(), "approved", models=models, time_limit=2)
    row = _row(run, "StallsOnItsSecondFold")
    assert (row["status"], row["score"]) == ("timed_out", None)
    assert any("time limit" in note for note in run.notes)


def test_one_model_finishes_however_short_the_limit():
    run = cw.train(applicants(), "approved", time_limit=1e-6)
    assert run.model.trained.family == "logistic"
    assert run.leaderboard["status"].to_list().count("timed_out") == len(FAMILIES) - 1


def test_ctrl_c_keeps_the_best_finished_model():
    run = cw.train(applicants(), "approved", models=["logistic", "bayes", Interrupted()])
    assert run.interrupted and run.evaluation.metrics["accuracy"].value > 0.75
    assert _row(run, "Interrupted")["reason"] == "the run was interrupted"
    with pytest.raises(KeyboardInterrupt):
        cw.train(applicants(), "approved", models=[Interrupted()])


class InterruptedInItsRefit(GaussianNB):
    def fit(self, X, y):
        if len(y) == 400:
            raise KeyboardInterrupt
        return super().fit(X, y)


def test_ctrl_c_in_the_refit_keeps_the_fold_models():
    run = cw.train(applicants(), "approved", models=[InterruptedInItsRefit()], folds=3)
    assert run.interrupted and len(run.model.trained.ensemble.members[0].pipelines) == 3
    assert run.model.evaluate(applicants(seed=1)).metrics["accuracy"].value > 0.75


class FailsInItsRefit(GaussianNB):
    def fit(self, X, y):
        if len(y) == 400:
            raise MemoryError("too many rows")
        return super().fit(X, y)


def test_a_refit_that_fails_keeps_the_fold_models():
    run = cw.train(applicants(), "approved", models=[FailsInItsRefit()], folds=3)
    assert not run.interrupted and len(run.model.trained.ensemble.members[0].pipelines) == 3
    assert any("too many rows" in note for note in run.notes)


def _press_ctrl_c_before(step, times, monkeypatch):
    usual = resolve_name(step)

    def pressed(*arguments):
        for _ in range(times):
            signal.raise_signal(signal.SIGINT)
        return usual(*arguments)

    monkeypatch.setattr(step, pressed)


@pytest.mark.parametrize(
    ("step", "n_pipelines"),
    [
        ("classwise.compare.comparison.rank", 3),
        ("classwise.workflow.finish.estimate", 1),
        ("classwise.workflow.result.write_records", 1),
        ("classwise.report.training.render_page", 1),
    ],
)
def test_one_ctrl_c_after_the_search_loses_nothing(step, n_pipelines, tmp_path, monkeypatch):
    _press_ctrl_c_before(step, 1, monkeypatch)
    run = cw.train(applicants(), "approved", models="logistic", folds=3, out=tmp_path)
    assert run.interrupted and (tmp_path / "report.html").exists()
    assert len(cw.load(tmp_path).trained.ensemble.members[0].pipelines) == n_pipelines
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_stops_the_run_and_keeps_its_trials(tmp_path, monkeypatch):
    options = {"models": "logistic", "folds": 3, "out": tmp_path}
    _press_ctrl_c_before("classwise.compare.comparison.rank", 2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        cw.train(applicants(), "approved", **options)
    monkeypatch.undo()
    assert cw.train(applicants(), "approved", resume=True, **options).reused_trials >= 3


def test_a_candidate_that_cannot_finish_in_time_is_tried_smaller(monkeypatch):
    shares, within_deadline = [], Search._within_deadline

    def with_too_little_time(search, planned):
        with monkeypatch.context() as patch:
            patch.setattr(search, "_can_finish", lambda one, _: one.seconds < 0.9 * planned.seconds)
            tried = within_deadline(search, planned)
        shares.append(tried.seconds / planned.seconds)
        return tried

    monkeypatch.setattr(Search, "_trials_end", lambda _: float("inf"))
    monkeypatch.setattr(Search, "_within_deadline", with_too_little_time)
    run = cw.train(applicants(10_000), "approved", models=["boosting"], time_limit=1)
    assert min(shares) < 0.9 and max(shares) <= 1
    assert run.to_dict()["time_limit_reached"]
