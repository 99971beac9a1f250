import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import binomtest

from classwise import InputError
from classwise import metrics as cm
from classwise.metrics import statistics
from classwise.metrics.catalog import get_metric, standard_metrics
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import intervals, resample_counts, score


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
    drawn = resample_counts(50, 19, seed=1)
    for counts in (drawn, drawn == 0):
        scores = score(names, outcome, counts)
        for b in (0, 18):
            rows = np.repeat(np.arange(50), counts[b].astype(int))
            repeated = outcome.take(rows)
            assert {k: v[b] for k, v in scores.items()} == pytest.approx(score(names, repeated))


def test_resamples_are_seeded():
    counts = resample_counts(30, 8, seed=3)
    assert counts.dtype == np.uint8
    assert (counts.sum(axis=1) == 30).all()
    assert (counts == resample_counts(30, 8, seed=3)).all()
    assert (counts != resample_counts(30, 8, seed=4)).any()


@pytest.mark.parametrize("n, right", [(10, 10), (20, 19), (120, 60), (20, 0), (20_000, 16_000)])
def test_accuracy_gets_the_wilson_interval(n, right):
    found = cm.interval("accuracy", np.ones(n, int), (np.arange(n) < right).astype(int))
    low, high = binomtest(right, n).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.05 * (high - low))


def test_intervals_cover_the_true_value():
    names = ["accuracy", "f1", "mcc", "roc_auc", "average_precision", "log_loss", "brier"]
    truth = score(names, made_up(100_000, (2,), positive=1))
    samples = [intervals(names, made_up(60, (2,), seed, positive=1)) for seed in range(100)]
    for name in names:
        assert sum(found[name].low <= truth[name] <= found[name].high for found in samples) >= 88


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
