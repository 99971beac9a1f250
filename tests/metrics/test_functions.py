import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import ks_2samp
from sklearn import metrics as sk

from classwise import InputError
from classwise import metrics as cm

quick = settings(max_examples=15, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32 - 1)
AVERAGES = ["macro", "micro", "weighted"]


def close(value):
    return pytest.approx(value, nan_ok=True, abs=1e-9)


def made_up(seed, n_classes, weighted):
    """Every class occurs, some may never be predicted, and scores often tie."""
    rng = np.random.default_rng(seed)
    n = rng.integers(n_classes, 40)
    y = np.r_[np.arange(n_classes), rng.integers(n_classes, size=n - n_classes)]
    proba = rng.integers(1, rng.choice([4, 1000]), size=(n, n_classes)).astype(float)
    weight = rng.uniform(0.1, 3, n) if weighted else None
    return y, rng.integers(n_classes, size=n), proba / proba.sum(axis=1, keepdims=True), weight


def assert_rates_agree(y, predicted, weight, average):
    ours = {"average": average, "sample_weight": weight}
    theirs = {**ours, "zero_division": np.nan}
    assert cm.precision(y, predicted, **ours) == close(sk.precision_score(y, predicted, **theirs))
    assert cm.recall(y, predicted, **ours) == close(sk.recall_score(y, predicted, **theirs))
    assert cm.f1(y, predicted, **ours) == close(sk.f1_score(y, predicted, **theirs))
    assert cm.fbeta(y, predicted, beta=0.5, **ours) == close(
        sk.fbeta_score(y, predicted, beta=0.5, **theirs)
    )


@quick
@given(seeds, st.integers(2, 5), st.booleans())
def test_decision_metrics_agree_with_scikit_learn(seed, n_classes, weighted):
    y, predicted, _, weight = made_up(seed, n_classes, weighted)
    options = {"sample_weight": weight}
    for average in AVERAGES + ["binary"] * (n_classes == 2):
        assert_rates_agree(y, predicted, weight, average)
    for ours, theirs in [
        (cm.accuracy, sk.accuracy_score),
        (cm.balanced_accuracy, sk.balanced_accuracy_score),
        (cm.hamming_loss, sk.hamming_loss),
    ]:
        assert ours(y, predicted, **options) == close(theirs(y, predicted, **options))
    mcc = sk.matthews_corrcoef(y, predicted, **options) if len(set(predicted)) > 1 else np.nan
    assert cm.mcc(y, predicted, **options) == close(mcc)
    assert cm.confusion_matrix(y, predicted, **options).counts == close(
        sk.confusion_matrix(y, predicted, **options)
    )
    specificities = [sk.recall_score(y != k, predicted != k, **options) for k in range(n_classes)]
    table = cm.class_table(y, predicted, **options)
    assert table["specificity"].to_list() == close(specificities)
    assert cm.specificity(y, predicted, average="macro", **options) == close(np.mean(specificities))


@quick
@given(seeds, st.booleans())
def test_two_class_scores_agree_with_scikit_learn(seed, weighted):
    y, _, proba, weight = made_up(seed, 2, weighted)
    p, options = proba[:, 1], {"sample_weight": weight}
    for ours, theirs in [
        (cm.log_loss, sk.log_loss),
        (cm.brier, sk.brier_score_loss),
        (cm.roc_auc, sk.roc_auc_score),
        (cm.average_precision, sk.average_precision_score),
    ]:
        assert ours(y, p, **options) == close(theirs(y, p, **options))
        assert ours(y, proba, **options) == close(theirs(y, p, **options))
    assert cm.gini(y, p, **options) == close(2 * sk.roc_auc_score(y, p, **options) - 1)
    assert cm.ks(y, p) == close(ks_2samp(p[y == 0], p[y == 1], method="exact").statistic)
    fpr, tpr, thresholds = sk.roc_curve(y, p, drop_intermediate=False, **options)
    assert cm.roc_curve(y, p, **options).to_numpy() == close(np.c_[thresholds, fpr, tpr])
    precision, recall, thresholds = sk.precision_recall_curve(y, p, **options)
    assert cm.precision_recall_curve(y, p, **options).to_numpy()[::-1] == close(
        np.c_[thresholds, precision[:-1], recall[:-1]]
    )


@quick
@given(seeds, st.integers(3, 5), st.booleans())
def test_many_class_scores_agree_with_scikit_learn(seed, n_classes, weighted):
    y, _, proba, weight = made_up(seed, n_classes, weighted)
    options = {"sample_weight": weight}
    assert cm.log_loss(y, proba, **options) == close(sk.log_loss(y, proba, **options))
    assert cm.brier(y, proba, **options) == close(sk.brier_score_loss(y, proba, **options))
    for average in AVERAGES:
        options["average"] = average
        assert cm.roc_auc(y, proba, **options) == close(
            sk.roc_auc_score(y, proba, multi_class="ovr", **options)
        )
        assert cm.average_precision(y, proba, **options) == close(
            sk.average_precision_score(y, proba, **options)
        )
    assert cm.roc_curve(y, proba, positive=2).equals(cm.roc_curve(y == 2, proba[:, 2]))


@quick
@given(seeds, st.booleans())
def test_multilabel_metrics_agree_with_scikit_learn(seed, weighted):
    rng = np.random.default_rng(seed)
    y = np.r_[np.eye(3, dtype=int), rng.integers(2, size=(20, 3))]
    proba = rng.uniform(0.05, 0.95, y.shape).round(1)
    predicted, weight = (proba > 0.6).astype(int), rng.uniform(0.1, 3, 23) if weighted else None
    options = {"sample_weight": weight}
    for average in AVERAGES:
        assert_rates_agree(y, predicted, weight, average)
        assert cm.roc_auc(y, proba, average=average, **options) == close(
            sk.roc_auc_score(y, proba, average=average, **options)
        )
    for ours, theirs in [
        (cm.subset_accuracy, sk.accuracy_score),
        (cm.hamming_loss, sk.hamming_loss),
    ]:
        assert ours(y, predicted, **options) == close(theirs(y, predicted, **options))
    assert cm.confusion_matrix(sparse.csr_array(y), predicted, **options).counts == close(
        sk.multilabel_confusion_matrix(y, predicted, **options)
    )
    for ours, theirs, answers in [
        (cm.mcc, sk.matthews_corrcoef, predicted),
        (cm.balanced_accuracy, sk.balanced_accuracy_score, predicted),
        (cm.log_loss, sk.log_loss, proba),
        (cm.brier, sk.brier_score_loss, proba),
    ]:
        each = [theirs(y[:, j], answers[:, j], **options) for j in range(3)]
        assert ours(y, answers, **options) == close(np.mean(each))


def test_several_categorical_targets():
    y = pl.DataFrame({"breed": ["pug", "lab", "pug"], "size": ["s", "l", "m"]})
    predicted = [["pug", "s"], ["lab", "m"], ["lab", "l"]]
    result = cm.evaluate(y, predicted)
    assert result.metrics["subset_accuracy"].value == close(1 / 3)
    assert result.metrics["hamming_loss"].value == close(1 / 2)
    assert result.metrics["balanced_accuracy"].value == close((3 / 4 + 1 / 3) / 2)
    assert result.confusion.labels[:3] == ("breed: lab", "breed: pug", "size: l")
    assert result.confusion.counts[:2].tolist() == [[1, 0, 0, 0, 0], [1, 1, 0, 0, 0]]


@pytest.mark.parametrize("box", [list, np.array, pd.Series, pl.Series, pd.Categorical])
@pytest.mark.parametrize("no, yes", [("no", "yes"), (False, True), (-1, 1), ("N", "Y"), (0.0, 1.0)])
def test_labels_as_users_have_them(box, no, yes):
    y, predicted = box([yes, yes, yes, no]), box([yes, no, no, no])
    assert cm.recall(y, predicted) == close(1 / 3)
    assert cm.recall(y, predicted, positive=no) == 1
    assert cm.confusion_matrix(y, predicted).labels == (no, yes)


def test_the_rarer_class_is_positive_but_one_column_of_scores_is_the_last_class():
    y = ["bad", "good", "good"]
    assert cm.evaluate(y, y).positive == "bad"
    assert cm.roc_auc(y, [0.1, 0.8, 0.9]) == 1
    assert cm.roc_auc(y, [0.9, 0.2, 0.1], positive="bad") == 1
    assert cm.roc_auc(y, [[0.1, 0.9], [0.8, 0.2], [0.7, 0.3]], labels=["good", "bad"]) == 1


def test_undefined_values_are_nan_without_a_warning():
    with warnings.catch_warnings(action="error"):
        assert np.isnan(cm.precision([0, 1], [0, 0]))
        assert np.isnan(cm.recall([0, 0], [0, 0]))
        assert np.isnan(cm.roc_auc([1, 1], [0.2, 0.4]))
        assert np.isnan(cm.mcc([0, 1, 1], [1, 1, 1], sample_weight=[0.1, 0.2, 0.7]))
        assert np.isnan(cm.specificity([1, 1, 1], [1, 0, 1], sample_weight=[0.1, 0.2, 0.7]))
        assert cm.evaluate([1], [1], [0.9]).metrics["accuracy"].low < 0.3


@pytest.mark.parametrize("average", AVERAGES)
def test_two_classes_have_one_ranking_under_any_average(average):
    y, margins = [0, 0, 0, 1, 1], [-3.0, 2.5, 4.0, 3.0, 9.0]
    for ours, theirs in (
        (cm.roc_auc, sk.roc_auc_score),
        (cm.average_precision, sk.average_precision_score),
    ):
        assert ours(y, margins, average=average) == close(theirs(y, margins, average=average))


def test_tiny_probabilities_keep_their_order_for_both_classes():
    table = cm.class_table([0, 0, 1, 1], [0] * 4, [1e-40, 1e-30, 1e-20, 1e-19])
    assert table["roc_auc"].to_list() == [1, 1]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_columns_of_frames_are_matched_by_name(frame):
    proba = frame({"yes": [0.1, 0.8], "no": [0.9, 0.2]})
    assert cm.log_loss(["no", "yes"], proba) == close(-np.log(0.9 * 0.8) / 2)
    tags = frame({"a": [1, 0, 1], "b": [0, 1, 1]})
    assert cm.subset_accuracy(tags, tags[["b", "a"]]) == 1
    assert cm.roc_auc(tags, tags[["b", "a"]]) == 1


def test_fractions_can_be_classes():
    assert cm.accuracy([0.5, 1.0, 1.5], [0.5, 0.5, 1.5]) == close(2 / 3)
    assert cm.accuracy([0.5, 1.0], [1.0, 1.0]) == 0.5
    assert cm.accuracy([1.0, 1.0], [0.5, 1.0], labels=[0.5, 1.0]) == 0.5


def test_rows_of_one_class_can_name_the_positive_one():
    assert cm.specificity(["no"] * 2, ["no"] * 2, positive="yes") == 1
    assert np.isnan(cm.recall([1, 1], [1, 1], positive=2))
    assert cm.recall(["yes"] * 2, ["yes"] * 2, positive="yes") == 1
    assert cm.brier(["no"] * 2, [0.1, 0.1], positive="yes") == close(0.01)


def test_rows_of_no_weight_set_no_threshold():
    curve = cm.precision_recall_curve([0, 1, 0], [0.9, 0.6, 0.2], sample_weight=[0, 1, 1])
    assert curve.rows() == [(0.6, 1.0, 1.0), (0.2, 0.5, 1.0)]


def test_deciles_keep_ties_together_and_add_up():
    rng = np.random.default_rng(0)
    scores = rng.random(1000)
    y = rng.random(1000) < scores
    table = cm.decile_table(y, scores)
    assert table["rows"].to_list() == [100] * 10
    assert table["positives"].to_list() == y[np.argsort(-scores)].reshape(10, -1).sum(1).tolist()
    assert cm.decile_table(y, scores > 0.5)["rows"].sum() == 1000
    assert cm.decile_table(y, scores > 0.5).height == 2


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: cm.accuracy([0, 1], [0]), "must match"),
        (lambda: cm.accuracy([], []), "at least one row"),
        (lambda: cm.accuracy([0, 1], ["0", "1"]), "mix text and numbers"),
        (lambda: cm.accuracy(["a", np.nan], ["a", "b"]), "missing label"),
        (lambda: cm.accuracy(pd.Series(["a", None], dtype="string"), ["a", "b"]), "missing label"),
        (lambda: cm.accuracy([0, 1], [0.2, 0.7]), "looks like a probability"),
        (lambda: cm.accuracy([0, 1], [-1.3, 2.5]), "y_pred holds -1.3"),
        (lambda: cm.accuracy(["no", "yes"], [0.2, 0.7]), "looks like a probability"),
        (lambda: cm.accuracy([0.2, 0.7], [0, 1]), "true labels come first"),
        (lambda: cm.accuracy(np.array(["2020", "NaT"], "M8[D]"), [0, 1]), "missing label"),
        (lambda: cm.accuracy([0, 1], [0, 1], sample_weight=[0, 0]), "not all 0"),
        (lambda: cm.log_loss(["yes", "yes"], [0.9, 0.8]), "all of one class"),
        (lambda: cm.accuracy([["a"], ["a", "b"]], [["a"], ["b"]]), "matrix of 0 and 1"),
        (lambda: cm.accuracy([0, 1], [0, 1], sample_weight=[1, -1]), "negative"),
        (lambda: cm.accuracy([0, 2], [0, 1], labels=[0, 1]), "label 2 is not in labels"),
        (lambda: cm.recall(["no", "yes"], ["no", "yes"], positive="Yes"), "Did you mean 'yes'"),
        (lambda: cm.f1([0, 1, 2], [0, 1, 2], average="binary"), "two classes"),
        (lambda: cm.f1([0, 1], [0, 1], average="mean"), "average must be"),
        (lambda: cm.log_loss([0, 1], [-2.0, 3.0]), "must hold probabilities"),
        (lambda: cm.roc_auc([0, 1], [0.1, np.nan]), "missing or infinite"),
        (lambda: cm.roc_auc([0, 1, 2], [0.1, 0.2, 0.3]), "3 classes"),
        (lambda: cm.roc_curve([0, 1, 2], np.eye(3)), "Set positive"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
