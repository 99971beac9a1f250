import io
import warnings

import numpy as np
import pytest
from matplotlib import pyplot, rc_context
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_iris, make_classification, make_multilabel_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC

import classwise as cw
from tests.made_up import applicants

X, Y = make_classification(120, 2, n_redundant=0, flip_y=0.2, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def names(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


@pytest.mark.parametrize(
    ("name", "more"),
    [
        *((name, ()) for name in ("confusion", "roc", "precision_recall", "calibration")),
        *((name, ()) for name in ("threshold", "class_balance", "leaderboard", "speed", "tree")),
        *((name, ()) for name in ("importance", "odds_ratios", "learning_curve", "sweep")),
        ("sweep", ("boosting",)),
        ("effect", ("region",)),
    ],
)
def test_a_runs_figures_draw_on_the_axes_given(full_run, ax, name, more):
    assert getattr(cw.plots, name)(full_run, *more, ax=ax) is ax
    assert ax.has_data()
    ax.figure.savefig(io.BytesIO(), format="svg")


@pytest.mark.parametrize(
    "name",
    ["leaderboard", "speed", "tree", "odds_ratios", "sweep", "importance", "learning_curve"],
)
def test_a_figure_of_a_run_says_so_to_a_model(full_run, ax, name):
    with pytest.raises(cw.InputError, match=r"the run that cw\.train returned"):
        getattr(cw.plots, name)(full_run.model, ax=ax)


def test_other_wrong_arguments_are_named(ax):
    with pytest.raises(cw.InputError, match="given a list"):
        cw.plots.confusion([0, 1], [0, 1], ax=ax)
    with pytest.raises(cw.InputError, match="classwise run or model"):
        cw.plots.drift(SVC(), X, ax=ax)
    with pytest.raises(cw.InputError, match="of numbers"):
        cw.plots.decision_regions(SVC(), [["red", 1]], [0], ax=ax)


def test_without_axes_a_new_figure_is_made(full_run):
    ax = cw.plots.drift(full_run, applicants(seed=1))
    assert ax.figure is pyplot.gcf()
    assert set(names(ax)) == set(full_run.model.feature_names_in_)
    pyplot.close(ax.figure)


@pytest.mark.parametrize("positive", [0, 1])
def test_the_roc_curve_has_scikit_learns_area(ax, positive):
    model = LinearSVC().fit(X, Y)
    area = metrics.auc(*cw.plots.roc(model, X, Y, positive=positive, ax=ax).lines[0].get_data())
    assert area == pytest.approx(metrics.roc_auc_score(Y, model.decision_function(X)), abs=1e-3)


def test_precision_and_recall_are_scikit_learns(ax):
    model = LogisticRegression().fit(X, Y)
    precision, recall, _ = metrics.precision_recall_curve(Y, model.predict_proba(X)[:, 1])
    drawn = cw.plots.precision_recall(model, X, Y, ax=ax).lines[0].get_xydata()[1:]
    assert set(map(tuple, drawn)) <= set(zip(recall, precision, strict=True))


def test_calibration_is_scikit_learns_and_needs_probabilities(ax):
    X, y = make_classification(2000, flip_y=0.1, random_state=0)
    model = LogisticRegression().fit(X, y)
    seen, said = calibration_curve(y, model.predict_proba(X)[:, 1], n_bins=10)
    assert np.allclose(cw.plots.calibration(model, X, y, ax=ax).lines[0].get_data(), [said, seen])
    with pytest.raises(cw.InputError, match="probabilities"):
        cw.plots.calibration(LinearSVC().fit(X, y), X, y, ax=ax)


def test_the_confusion_matrix_has_a_row_for_each_actual_class(ax):
    X, y = load_iris(return_X_y=True)
    model = LogisticRegression().fit(X[:, :1], y)
    drawn = {
        t.get_position()[::-1]: int(t.get_text())
        for t in cw.plots.confusion(model, X[:, :1], y, ax=ax).texts
    }
    assert drawn == dict(np.ndenumerate(metrics.confusion_matrix(y, model.predict(X[:, :1]))))


def test_a_multilabel_classifier_has_a_curve_for_each_label(ax):
    X, y = make_multilabel_classification(n_classes=3, random_state=0)
    model = RandomForestClassifier(5, random_state=0).fit(X, y)
    assert len(cw.plots.roc(model, X, y, ax=ax).get_legend().get_texts()) == 3


def test_a_saved_model_is_scored_on_the_rows_given(full_run, ax):
    cw.plots.confusion(full_run.model, applicants(50, seed=1), ax=ax)
    assert sum(int(text.get_text()) for text in ax.texts) == 50


def test_names_are_never_mathematics_or_hidden(ax):
    y = np.array(["$\\bad{$", "_重量"])[Y]
    model = LogisticRegression().fit(X, y)
    cw.plots.decision_regions(model, X, y, ax=ax)
    cw.plots.confusion(model, X, y, ax=ax.figure.add_subplot(2, 1, 1))
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(action="ignore"):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert svg.getvalue().count(">$\\bad{$<") == svg.getvalue().count(">_重量<") == 3


def test_regions_are_the_models_answers_side_by_side():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X = X.iloc[:, 2:]
    models = {"a": KNeighborsClassifier(1).fit(X, y), "b": cw.GaussianNB().fit(X, y)}
    axes = cw.plots.decision_regions(models, X, y, ax=Figure().subplots(1, 2))
    assert [(ax.get_title(), ax.get_xlabel()) for ax in axes] == [(n, X.columns[0]) for n in "ab"]
    regions = axes[0].images[0].get_array()
    assert (regions[0, 0], regions[100, 100], regions[-1, -1]) == (0, 1, 2)


def test_the_neighbours_are_the_nearest_rows(ax):
    cw.plots.neighbours(KNeighborsClassifier(4).fit(X, Y), X, Y, [0, 0], ax=ax)
    nearest = X[np.argsort((X**2).sum(axis=1))[:4]]
    assert np.allclose([line.get_xydata()[1] for line in ax.lines], nearest)


def test_the_margin_rings_the_support_vectors(ax):
    model = SVC(kernel="linear").fit(X, Y)
    ringed = cw.plots.margin(model, X, Y, ax=ax).collections[-1].get_offsets()
    assert np.allclose(ringed, model.support_vectors_)
    ringed = cw.plots.margin(LinearSVC().fit(X, Y), X, Y, ax=ax).collections[-1].get_offsets()
    assert 0 < len(ringed) < len(X)


def test_the_logistic_curve_is_the_models_probability(ax):
    model = LogisticRegression().fit(X[:, 1:], Y)
    x, p = cw.plots.logistic_curve(model, X[:, 1:], Y, ax=ax).lines[0].get_data()
    assert np.allclose(p, model.predict_proba(x[:, None])[:, 1])


def test_loss_falls_in_ours_and_in_scikit_learns(ax):
    for kind in (GradientBoostingClassifier, cw.GradientBoostingClassifier):
        losses = cw.plots.loss_curve(kind(n_estimators=10).fit(X, Y), ax=ax).lines[-1].get_ydata()
        assert losses[0] > losses[-1] > 0


@pytest.mark.parametrize(
    ("draw", "remedy"),
    [
        (lambda model, run: cw.plots.roc(model), "Give the rows"),
        (lambda model, run: cw.plots.roc(run, positive="maybe"), "two classes"),
        (lambda model, run: cw.plots.logistic_curve(model, X, Y), "1 column"),
        (lambda model, run: cw.plots.neighbours(model, X, Y, [0, 0]), "nearest-neighbours"),
        (lambda model, run: cw.plots.loss_curve(model), "no loss_curve_"),
        (lambda model, run: cw.plots.sweep(run, "bayes"), "no curve"),
        (lambda model, run: cw.plots.top_words(run, "yes"), "no text column"),
    ],
)
def test_a_mistake_gets_a_remedy(full_run, draw, remedy):
    with pytest.raises(cw.InputError, match=remedy):
        draw(LogisticRegression().fit(X, Y), full_run)
