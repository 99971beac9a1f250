import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import classwise as cw
from tests.made_up import applicants

X, y = load_iris(return_X_y=True)
QUICK = cw.AutoClassifier(models=["bayes"], folds=2)
EXEMPT = {
    "check_sample_weight_equivalence_on_dense_data": "repeating a row changes the folds",
    "check_array_api_input": "it would skip itself, for want of a SciPy setting",
}


def test_scikit_learns_own_checks(subtests):
    for model, check in estimator_checks_generator(QUICK):
        if check.func.__name__ not in EXEMPT:
            with subtests.test(check.func.__name__):
                check(model)


def test_labels_are_never_merged_and_frames_are_read():
    auto = cw.AutoClassifier(models=["logistic", "tree", "bayes"])
    assert cross_val_score(auto, X, np.array(["a", "A", "a "])[y], cv=3).mean() > 0.9
    rows, fresh = applicants().to_pandas(), applicants(3000, seed=1).to_pandas()
    auto.fit(rows.drop(columns="approved"), rows["approved"])
    assert auto.score(fresh.drop(columns="approved"), fresh["approved"]) > 0.78


def test_a_grid_search_over_a_pipeline():
    grid = {"autoclassifier__metric": ["log_loss", "f1_macro"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), QUICK), grid, cv=2, error_score="raise")
    assert search.fit(X, y).best_score_ > 0.9


def test_a_pandas_category_of_numbers_is_a_category():
    shop = np.random.default_rng(0).integers(20, size=300)
    frame = pd.DataFrame({"shop": pd.Categorical(shop)})
    auto = cw.AutoClassifier(models="logistic", folds=2).fit(frame, shop % 2)
    assert auto.run_.dataset.columns[0].kind == "category"
    assert auto.score(frame, shop % 2) == 1


def test_a_class_without_weight_keeps_its_column():
    proba = clone(QUICK).fit(X, y, sample_weight=y != 1).predict_proba(X)
    assert proba[y != 1].argmax(axis=1).tolist() == y[y != 1].tolist()


class Interrupted(GaussianNB):
    def fit(self, X, y):
        raise KeyboardInterrupt


@pytest.mark.filterwarnings("ignore:A model file holds no code")
def test_ctrl_c_reaches_the_caller_and_leaves_the_finished_model():
    auto = cw.AutoClassifier(models=["bayes", Interrupted()], folds=2)
    with pytest.raises(KeyboardInterrupt):
        auto.fit(X, y)
    assert auto.score(X, y) > 0.9


def test_a_pickle_predicts_and_holds_no_training_rows():
    X = np.random.default_rng(0).normal(size=(200, 2))
    auto = cw.AutoClassifier(models="logistic").fit(X, X[:, 0] > 0)
    pickled = pickle.dumps(auto)
    assert sum(cell.tobytes() in pickled for cell in X.ravel()) < 10
    assert np.array_equal(pickle.loads(pickled).predict_proba(X), auto.predict_proba(X))
    assert pickle.loads(pickled).leaderboard_.equals(auto.run_.leaderboard)


ROWS = applicants().to_pandas()
FEATURES, APPROVED = ROWS[["income", "debt", "noise"]], ROWS["approved"]


def fitted(X=FEATURES, y=APPROVED, groups=None, **options):
    auto = cw.AutoClassifier(**{"models": "logistic", "folds": 3} | options)
    return clone(auto).fit(X, y, groups=groups)


@pytest.mark.parametrize("form", ["name", "position", "values"])
def test_a_group_stays_in_one_fold(form):
    person = np.random.default_rng(0).integers(30, size=len(ROWS))
    frame = FEATURES.assign(person=person)
    auto = {
        "name": lambda: fitted(frame, group="person"),
        "position": lambda: fitted(frame.to_numpy(), group=-1),
        "values": lambda: fitted(groups=person.astype(str)),
    }[form]()
    folds = auto.run_.predictions
    assert len(set(zip(person[folds["index"]], folds["fold"], strict=True))) == 30
    assert len(auto.model_.feature_names_in_) == 3


@pytest.mark.parametrize("order_by", ["day", 3])
def test_only_later_rows_are_scored(order_by):
    day = np.random.default_rng(0).permutation(len(ROWS))
    frame = FEATURES.assign(day=day)
    X = frame if order_by == "day" else frame.to_numpy()
    auto = fitted(X, order_by=order_by)
    scored = auto.run_.predictions.sort("fold")
    assert day[scored["index"]].min() == len(ROWS) - scored.height > 0
    assert auto.score(X, APPROVED) > 0.7


@pytest.mark.parametrize("names", [("no", "yes"), (7, 3), (1, 0), (False, True), (2.0, 1.0)])
def test_costs_and_thresholds_are_in_the_users_labels(names):
    no, yes = names
    labels = np.where(APPROVED == "yes", yes, no)
    for rule in {"costs": {(no, yes): 4, (yes, no): 1}}, {"threshold": 0.8, "positive": yes}:
        auto = fitted(y=labels, **rule)
        proba = auto.predict_proba(FEATURES)[:, auto.classes_.tolist().index(yes)]
        assert np.array_equal(auto.predict(FEATURES) == yes, proba > 0.8)


@pytest.mark.parametrize(("positive", "sign"), [("yes", 1), ("no", -1)])
def test_constraints_by_position_and_by_name(positive, sign):
    auto = fitted(models="boosting", increasing=[2], decreasing="debt", positive=positive)
    for name, direction in {"noise": sign, "debt": -sign}.items():
        grid = FEATURES.iloc[[0] * 30].assign(**{name: np.sort(FEATURES[name][:30])})
        assert (direction * np.diff(auto.predict_proba(grid)[:, 1]) >= -1e-12).all()


def test_rows_are_stored_only_if_allowed():
    X = np.random.default_rng(0).normal(size=(300, 2))
    for store_rows in False, True:
        auto = fitted(X, X[:, 0] * X[:, 1] > 0, models="knn,bayes", store_rows=store_rows)
        assert auto.model_.holds_rows == store_rows


@pytest.mark.parametrize("missing", [[0], {0: [0]}])
def test_a_declared_blank_is_no_label(missing):
    frame = FEATURES.assign(income=FEATURES["income"].where(FEATURES.index % 9 > 0, 0))
    auto = fitted(frame, missing=missing, special="none", shuffle=True)
    assert auto.run_.predictions.height == len(ROWS)
    zero, blank = (auto.predict_proba(FEATURES.assign(income=value)) for value in (0, np.nan))
    assert np.array_equal(zero, blank)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": 3}, "none at position 3"),
        ({"positive": "maybe"}, "not one of the classes"),
        ({"costs": {("no", "maybe"): 1}}, "no class"),
        ({"group": "debt", "groups": APPROVED}, "not both"),
        ({"groups": [1, 2]}, "inconsistent"),
        ({"shuffle": True, "order_by": "debt"}, "Give one"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(**options)
