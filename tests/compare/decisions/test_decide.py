import numpy as np
import pytest
from sklearn import metrics as sk

from classwise import InputError
from classwise.compare.decisions.decide import DecisionOptions, plan_decision
from classwise.compare.decisions.report import report_decision
from classwise.dataset.target import Output, Target
from classwise.metrics.catalog import get_metric

TWO = Target(("risk",), "single", (Output("risk", ("bad", "good"), positive=0),))
THREE = Target(("kind",), "single", (Output("kind", ("a", "b", "c")),))
LABELS = Target(tuple("abc"), "multilabel", tuple(Output(name, (0, 1), 1) for name in "abc"))


def plan(target, metric="log_loss", **options):
    return plan_decision(DecisionOptions(**options), get_metric(metric), target)


def calibrated(n, shares, seed=0):
    """Labels drawn from their own probabilities, and five folds."""
    rng = np.random.default_rng(seed)
    proba = rng.dirichlet(2 * np.array(shares), n)
    y = (proba.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1, keepdims=True)
    return y.astype(np.int32), proba, np.arange(n) % 5


def fit(plan, y, proba, weight):
    return plan.fit(plan.outcome(y, proba, weight))


def cross_fit(plan, y, proba, weight, folds):
    return plan.cross_fit(plan.outcome(y, proba, weight), folds)


def report_on(plan, y, proba, weight, folds):
    return report_decision(plan, plan.outcome(y, proba, weight), folds)


def test_the_default_and_accuracy_keep_the_likeliest_class():
    y, proba, folds = calibrated(200, [0.2, 0.8])
    for metric in ("log_loss", "accuracy", "roc_auc"):
        assert fit(plan(TWO, metric), y, proba, None).is_plain
        assert (cross_fit(plan(TWO, metric), y, proba, None, folds)[:, 0] == proba.argmax(1)).all()


@pytest.mark.parametrize(
    "metric, reference",
    [
        ("f1", lambda y, p, **k: sk.f1_score(y, p, pos_label=0, **k)),
        ("f2", lambda y, p, **k: sk.fbeta_score(y, p, beta=2, pos_label=0, **k)),
        ("mcc", sk.matthews_corrcoef),
        ("balanced_accuracy", sk.balanced_accuracy_score),
    ],
)
def test_a_tuned_threshold_is_as_good_as_a_search(metric, reference):
    y, proba, _ = calibrated(1000, [0.15, 0.85])
    weight = np.random.default_rng(0).uniform(0.5, 2, 1000)
    rule = fit(plan(TWO, metric), y, proba, weight)
    rule.check()
    searched = [
        reference(y, proba[:, 0] < t, sample_weight=weight) for t in np.linspace(0.03, 0.7, 25)
    ]
    assert reference(y, rule.decide(proba), sample_weight=weight) > max(searched) - 0.003


def test_cross_fitting_does_not_profit_from_noise():
    tuned, honest = [], []
    for seed in range(30):
        y, proba = calibrated(60, [0.5, 0.5], seed)[0], calibrated(60, [0.5, 0.5], seed + 99)[1]
        chosen = plan(TWO, "balanced_accuracy")
        tuned.append(sk.balanced_accuracy_score(y, fit(chosen, y, proba, None).decide(proba)))
        folds = np.arange(60) % 5
        honest.append(sk.balanced_accuracy_score(y, cross_fit(chosen, y, proba, None, folds)))
    assert abs(np.mean(honest) - 0.5) < 0.03 < np.mean(tuned) - 0.5


def test_class_weights_help_the_rare_classes():
    y, proba, folds = calibrated(4000, [0.85, 0.1, 0.05])
    predicted = cross_fit(plan(THREE, "balanced_accuracy"), y, proba, None, folds)
    plain = sk.balanced_accuracy_score(y, proba.argmax(1))
    assert sk.balanced_accuracy_score(y, predicted) > plain + 0.1


def test_multilabel_thresholds_are_shared_for_micro_f1_and_shrunk_for_macro():
    parts = [calibrated(2000, [1 - p, p], seed) for seed, p in enumerate([0.3, 0.1, 0.002])]
    y, proba = (np.hstack([part[i] for part in parts]) for i in (0, 1))
    rule = fit(plan(LABELS), y, proba, None)
    assert len(set(rule.thresholds)) == 1
    plain = sk.f1_score(y, proba[:, 1::2] > 0.5, average="micro")
    assert sk.f1_score(y, rule.decide(proba), average="micro") > plain + 0.01
    y[:, 2] = 0
    y[proba[:, 5].argmin(), 2] = 1
    assert fit(plan(LABELS, "f1_macro"), y, proba, None).thresholds[2] > 0.1
    assert fit(plan(LABELS, "hamming_loss"), y, proba, None).is_plain


def test_costs_are_read_minimised_and_reported(tmp_path):
    path = tmp_path / "costs.csv"
    path.write_text("Actual;Predicted;Cost\nbad;GOOD;5\ngood;bad;1\n")
    y, proba, folds = calibrated(3000, [0.3, 0.7])
    chosen = plan(TWO, "cost", costs=path)
    assert ((fit(chosen, y, proba, None).decide(proba)[:, 0] == 0) == (proba[:, 0] > 1 / 6)).all()
    figures = report_on(chosen, y, proba, None, folds).figures
    assert figures["saving"].low > 0
    assert figures["saving"].value == pytest.approx(
        figures["plain_cost"].value - figures["cost"].value
    )


@pytest.mark.parametrize(
    "rows, message",
    [
        ("bad,good,5", "no cost for actual 'good', predicted 'bad'"),
        ("bad,god,5", "line 2 names 'god', which is no class. Did you mean 'good'"),
        ("bad,good,5\ngood,bad,much", "line 3 has the cost 'much'"),
        ("bad,good,inf\ngood,bad,1", "line 2 has the cost 'inf'"),
        ("bad,good,5\ngood,bad,1\nbad,good,4", "line 4 repeats"),
        ("bad,good,1,200\ngood,bad,1\ngood,good,0", "line 2"),
        ("bad,good,-5\ngood,bad,-1", "positive costs"),
    ],
)
def test_mistakes_in_the_cost_file_are_named(tmp_path, rows, message):
    path = tmp_path / "costs.csv"
    path.write_text(f"actual,predicted,cost\n{rows}\n")
    with pytest.raises(InputError, match=message):
        plan(TWO, costs=path)


def test_min_precision_gives_the_most_recall_at_that_precision():
    y, proba, folds = calibrated(3000, [0.3, 0.7])
    chosen = plan(TWO, min_precision=0.7)
    predicted = fit(chosen, y, proba, None).decide(proba)
    precision, recall, _ = sk.precision_recall_curve(y == 0, proba[:, 0])
    assert sk.precision_score(y, predicted, pos_label=0) >= 0.7
    assert sk.recall_score(y, predicted, pos_label=0) == recall[precision >= 0.7].max()
    assert report_on(chosen, y, proba, None, folds).notes == ()


def test_one_lucky_row_does_not_reach_a_precision():
    y, _, folds = calibrated(500, [0.3, 0.7])
    proba = calibrated(500, [0.3, 0.7], seed=1)[1]
    y[proba[:, 0].argmax()] = 0
    report = report_on(plan(TWO, min_precision=0.95), y, proba, None, folds)
    assert "cannot be reached" in report.notes[0]
    assert fit(plan(TWO, min_precision=0.95), y, np.tile([0.3, 0.7], (500, 1)), None).is_plain


def test_prediction_sets_cover_new_rows_at_the_stated_rate():
    chosen, covered = plan(THREE, coverage=0.9), []
    for seed in range(300):
        y, proba, folds = calibrated(129, [0.5, 0.3, 0.2], seed)
        sets = fit(chosen, y[:29], proba[:29], None).prediction_sets(proba[29:])
        covered.append(np.take_along_axis(sets, y[29:], axis=1).mean())
    assert np.mean(covered) == pytest.approx(0.9, abs=0.01)
    figures = report_on(chosen, y, proba, None, folds).figures
    assert figures["coverage"].low < 0.9 < figures["coverage"].high
    assert "every row is referred" in report_on(chosen, y[:5], proba[:5], None, folds[:5]).notes[0]


@pytest.mark.parametrize(
    "target, options, message",
    [
        (TWO, {"threshold": 70}, "--threshold is 70"),
        (TWO, {"coverage": float("nan")}, "between 0 and 1"),
        (TWO, {"threshold": 0.3, "min_precision": 0.9}, "Give one"),
        (TWO, {"metric": "cost"}, "Add --costs"),
        (THREE, {"threshold": 0.3}, "needs two classes"),
        (LABELS, {"coverage": 0.9}, "one label a row"),
    ],
)
def test_options_are_checked_before_any_work(target, options, message):
    with pytest.raises(InputError, match=message):
        plan(target, **options)
