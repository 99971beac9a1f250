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
