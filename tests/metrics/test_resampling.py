import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap, ttest_1samp

from benchmarks.coverage import LEAST, MOST, SITUATIONS, coverage, true_scores
from classwise import InputError
from classwise import metrics as cm
from classwise.metrics import statistics
from classwise.metrics.catalog import get_metric, standard_metrics
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import intervals, jackknife, mean_interval, score


def made_up(n, n_classes, seed=0, **fields):
    rng = np.random.default_rng(seed)
    parts = [rng.dirichlet(np.ones(k), n) for k in n_classes]
    y = np.column_stack([(p.cumsum(1) < rng.random((n, 1))).sum(1) for p in parts])
    predicted = np.column_stack([p.argmax(1) for p in parts])
    return Outcome(
        y.astype(np.int32), np.hstack(parts), predicted.astype(np.int32), n_classes, **fields
    )


@pytest.mark.parametrize(
    "outcome",
    [
        made_up(50, (2,), positive=0, costs=np.array([[0, 5.0], [1, 0]])),
        made_up(50, (4,), weight=np.linspace(0, 2, 50)),
        made_up(50, (2, 2, 2), multilabel=True),
        made_up(50, (2, 3)),
    ],
)
def test_a_weighting_scores_like_its_repeated_rows(outcome, monkeypatch):
    monkeypatch.setattr(statistics, "_CALL_SIZE", 150)
    names = [*standard_metrics(outcome), "roc_auc_micro", "ks_weighted"]
    drawn = np.random.default_rng(1).multinomial(50, np.full(50, 0.02), 19)
    for counts in (drawn, drawn == 0):
        scores = score(names, outcome, counts)
        for b in (0, 18):
            rows = np.repeat(np.arange(50), counts[b].astype(int))
            repeated = outcome.take(rows)
            assert {k: v[b] for k, v in scores.items()} == pytest.approx(score(names, repeated))


def test_buckets_are_seeded():
    outcome = made_up(3000, (2,))
    first, again, other = (intervals(["log_loss"], outcome, seed) for seed in (3, 3, 4))
    assert first == again != other


def test_a_replicate_is_the_score_without_one_group():
    outcome, groups = made_up(60, (2,), positive=1), np.arange(60) % 5
    for name, found in jackknife(["roc_auc", "f1"], outcome, groups=groups).items():
        expected = [score([name], outcome.take(groups != group))[name] for group in range(5)]
        assert found.replicates == pytest.approx(expected)


def test_a_mean_over_few_groups_gets_the_t_interval_of_their_means():
    values = np.random.default_rng(0).normal(size=(5, 20)) + np.arange(5)[:, None]
    found = mean_interval(values.ravel(), None, groups=np.arange(5).repeat(20))
    expected = ttest_1samp(values.mean(axis=1), 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected)


@pytest.mark.parametrize("n, right", [(10, 10), (120, 60), (20, 0), (20_000, 16_000)])
def test_accuracy_gets_the_wilson_interval(n, right):
    found = cm.interval("accuracy", np.ones(n, int), (np.arange(n) < right).astype(int))
    low, high = binomtest(right, n).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.05 * (high - low))


@pytest.mark.parametrize(
    "situation, figures",
    [
        ("4 periods", ["accuracy", "log_loss", "roc_auc"]),
        ("5 groups", ["accuracy", "log_loss", "tie log_loss"]),
        ("8 groups", ["log_loss", "tie log_loss"]),
        ("9 positives in 500", ["roc_auc", "balanced_accuracy"]),
        ("150 rows", ["log_loss", "f1"]),
    ],
)
def test_intervals_cover_the_true_value(situation, figures):
    truth = true_scores(SITUATIONS[situation], 200_000)
    found = coverage(SITUATIONS[situation], 500, {name: truth[name] for name in figures})
    assert all(LEAST <= share <= MOST for share in found.values()), found


def test_many_rows_get_about_the_percentile_bootstrap():
    outcome = SITUATIONS["1,200 rows"].draw(np.random.default_rng(0))[0]
    losses = -np.log(np.take_along_axis(outcome.proba, outcome.y, axis=1))[:, 0]
    low, high = bootstrap([losses], np.mean, method="percentile", rng=0).confidence_interval
    found = intervals(["log_loss"], outcome)["log_loss"]
    assert found.high - found.low == pytest.approx(high - low, rel=0.1)


@pytest.mark.parametrize("confidence", [0.5, 0.9, 1.0])
@pytest.mark.parametrize("groups", [None, [0] * 8, [0] * 4 + [1] * 4])
def test_eight_rows_never_give_a_narrow_interval(confidence, groups):
    y = np.arange(8) % 2
    found = cm.evaluate(y, y, np.where(y, confidence, 1 - confidence), groups=groups).metrics
    for name in ("accuracy", "log_loss", "brier", "roc_auc", "f1"):
        assert 0.15 < found[name].high - found[name].low < np.inf, name


def test_few_large_groups_that_agree_give_a_narrow_interval():
    outcome = SITUATIONS["1,200 rows"].draw(np.random.default_rng(0))[0]
    found = intervals(["accuracy"], outcome, groups=np.arange(1200) % 6)["accuracy"]
    assert found.high - found.low < 0.12


def test_a_flawless_tiny_sample_promises_little():
    y = [0] * 20 + [1] * 4
    metrics = cm.evaluate(y, y, np.array(y) * 0.8 + 0.1).metrics
    assert metrics["recall"].low < 0.55 < metrics["f1"].high
    assert metrics["roc_auc"].low < 0.8 < metrics["specificity"].low < 0.9


def test_copies_within_a_group_add_no_certainty():
    outcome = made_up(100, (2,))
    y, predicted = outcome.y.repeat(9), outcome.predicted.repeat(9)
    grouped = cm.interval("accuracy", y, predicted, groups=np.arange(100).repeat(9))
    plain = cm.interval("accuracy", outcome.y, outcome.predicted)
    assert grouped.low == pytest.approx(plain.low, abs=0.015)


def test_an_evaluation_shows_undefined_values_and_neglected_classes():
    result = cm.evaluate(["ok"] * 30 + ["fraud"] * 5, ["ok"] * 35)
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert document["metrics"]["precision"] == {"value": None, "low": None, "high": None}
    assert document["confusion"] == {"labels": ["fraud", "ok"], "counts": [[0, 5], [0, 30]]}
    assert document["per_class"][0]["precision"] is None
    assert "never predicts 'fraud'" in document["notes"][0]
    assert "undefined" in repr(result)
    assert "nan" not in repr(result)


@pytest.mark.parametrize(
    "typed, name, greater_is_better, needs_decision",
    [
        ("Macro-F1", "f1_macro", True, True),
        ("f0.50", "f0.5", True, True),
        ("AUC", "roc_auc", True, False),
        ("log loss", "log_loss", False, False),
        ("cost", "cost", False, True),
    ],
)
def test_metric_names(typed, name, greater_is_better, needs_decision):
    metric = get_metric(typed)
    assert (metric.name, metric.greater_is_better) == (name, greater_is_better)
    assert metric.needs_decision == needs_decision


@pytest.mark.parametrize(
    "typed, message",
    [
        ("recall", "calls every row positive"),
        ("precision_macro", "cannot choose a model"),
        ("acuracy", "Did you mean 'accuracy'"),
        ("mcc_micro", "no micro form"),
        ("f0", "no metric"),
        ("macro", "no metric"),
        ("", "no metric"),
    ],
)
def test_refused_metric_names(typed, message):
    with pytest.raises(InputError, match=message):
        get_metric(typed)


def test_metrics_do_not_import_scikit_learn():
    code = "import sys, classwise.metrics; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
