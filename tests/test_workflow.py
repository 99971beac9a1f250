import json
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import log_loss, roc_auc_score

import classwise as cw
from classwise.families import FAMILIES
from classwise.model.serialization import Packer
from tests.made_up import applicants, numbers

FRESH = applicants(3000, seed=1)
FEW = ["logistic", "tree", "bayes"]


def test_every_family_is_ranked_and_beats_the_baseline(full_run):
    board = full_run.leaderboard
    assert set(board["family"]) == {*FAMILIES, "ensemble", "baseline"}
    assert set(board["status"]) == {"ok"} and board["score"].is_sorted()
    assert board["family"][-1] == "baseline" and not board["tied_with_best"][-1]
    assert board["tied_with_best"][0] and full_run.chosen in board.filter("tied_with_best")["model"]
    assert ((board["low"] < board["score"]) & (board["score"] < board["high"])).all()


def test_the_estimate_holds_on_new_rows(full_run):
    actual = full_run.model.evaluate(FRESH).metrics
    for name in ("accuracy", "log_loss", "roc_auc"):
        assert full_run.evaluation.metrics[name].low < actual[name].value
        assert full_run.evaluation.metrics[name].high > actual[name].value
    proba = full_run.model.predict_proba(FRESH)
    assert actual["log_loss"].value == pytest.approx(log_loss(FRESH["approved"], proba))


def test_out_of_fold_predictions_give_the_leaderboard_score(full_run):
    rows = full_run.predictions
    assert rows["row"].to_list() == list(range(1, 401))
    assert rows["actual"].to_list() == applicants()["approved"].to_list()
    score = log_loss(rows["actual"], rows.select("probability_no", "probability_yes"))
    assert score == pytest.approx(
        full_run.leaderboard.filter(model=full_run.chosen)["score"].item()
    )


def test_an_ensemble_and_a_single_model_are_refitted(full_run):
    def counts(name):
        return {len(member.pipelines) for member in full_run.refit(name).trained.ensemble.members}

    assert counts("ensemble") == counts("forest") == {1}
    with pytest.raises(cw.InputError, match="Did you mean 'forest'"):
        full_run.refit("forrest")


def test_a_run_repeats_exactly_on_any_number_of_threads():
    def proba(**options):
        models = ["logistic", "boosting", "forest"]
        run = cw.train(applicants(200), "approved", models=models, folds=3, **options)
        return run.model.predict_proba(FRESH[:50])

    np.testing.assert_array_equal(proba(jobs=1), proba(jobs=3))
    assert not np.array_equal(proba(jobs=1), proba(seed=1))


def test_predictions_depend_on_names_and_not_on_the_batch(full_run):
    model, rows = full_run.model, FRESH[:40]
    proba = model.predict_proba(rows)
    shuffled = rows.select("region", "noise", "debt", "income", extra=1).to_pandas()
    np.testing.assert_array_equal(model.predict_proba(shuffled), proba)
    np.testing.assert_allclose(model.predict_proba(rows.row(7, named=True)), proba[7:8], atol=1e-6)
    assert model.predict(rows).tolist() == model.classes_[proba.argmax(axis=1)].tolist()
    with pytest.raises(cw.InputError, match="no column 'debt'"):
        model.predict(rows.drop("debt"))


def test_the_table_keeps_the_users_columns_and_warns_by_row(full_run):
    rows = FRESH[:2].with_columns(income=pl.Series([5e4, 9e9]), Prediction=pl.lit("mine"))
    table = full_run.model.predict_table(rows)
    added = ["prediction_2", "probability_no", "probability_yes", "warnings"]
    assert table.columns == rows.columns + added and table.select(rows.columns).equals(rows)
    assert table["warnings"][0] == "" and "far outside" in table["warnings"][1]


@pytest.mark.parametrize("labels", [(-1, 1), (False, True), ("01", "1"), (2.0, 7.0)])
def test_labels_come_back_as_they_went_in(labels, tmp_path):
    y = np.repeat(labels, 20)
    rows = numbers(np.repeat([0, 9], 20)[:, None] + np.random.default_rng(0).random((40, 1)), y)
    cw.train(rows, "y", models="logistic").model.save(tmp_path / "m")
    predicted = cw.load(tmp_path / "m").predict(rows).tolist()
    assert predicted == y.tolist() and type(predicted[0]) is type(labels[0])


def test_a_large_offset_hurts_no_family():
    x = np.r_[np.arange(40), 60 + np.arange(40)] + np.random.default_rng(0).random(80)
    rows = numbers(1.7e9 + x[:, None], np.repeat([0, 1], 40))
    run = cw.train(rows, "y", folds=2, time_limit=600)
    for family in FAMILIES:
        assert run.refit(family).predict(rows).tolist() == rows["y"].to_list(), family


def test_a_class_with_one_row_is_kept_and_named():
    X = np.random.default_rng(0).normal(size=(13, 2)) + np.repeat([0, 4, 8], [6, 6, 1])[:, None]
    run = cw.train(numbers(X, [*"aaaaaabbbbbbc"]), "y", folds=3, time_limit=600)
    assert run.model.classes_.tolist() == ["a", "b", "c"]
    assert "failed" not in run.leaderboard["status"]
    assert np.isfinite(run.leaderboard["score"].drop_nulls().to_numpy()).all()
    assert any("Not evaluated" in note and "'c'" in note for note in run.notes)


@pytest.mark.parametrize(("n", "width", "copies"), [(60, 2000, 1), (60, 5, 5)])
def test_random_labels_are_reported_as_chance(n, width, copies):
    rng = np.random.default_rng(0)
    rows = pl.concat([numbers(rng.normal(size=(n, width)), rng.permutation(n) % 2)] * copies)
    run = cw.train(rows, "y", models=[*FEW, "knn"])
    accuracy = run.evaluation.metrics["accuracy"]
    assert accuracy.low < 0.5 < accuracy.high
    assert any("beats the baseline" in note for note in run.notes)
    assert "untuned" in run.estimate.method and accuracy.high - accuracy.low > 0.3


def test_groups_stop_a_model_from_recognising_customers():
    rng = np.random.default_rng(0)
    customer = np.repeat(np.arange(60), 6)
    X = rng.normal(size=(60, 3))[customer] + rng.normal(size=(360, 3)) / 100
    rows = numbers(X, rng.integers(2, size=60)[customer])
    leaky = cw.train(rows, "y", models="knn", shuffle=True)
    honest = cw.train(rows.with_columns(shop=customer), "y", models="knn", group="shop")
    assert honest.evaluation.metrics["accuracy"].value < 0.7
    assert leaky.evaluation.metrics["accuracy"].value > 0.95


def test_order_by_scores_only_the_future_and_refits_on_everything():
    rows = applicants().with_columns(day=np.arange(400)[::-1] // 3)
    run = cw.train(rows, "approved", models=FEW, order_by="day")
    assert run.predictions["row"].max() <= 202
    assert {len(member.pipelines) for member in run.model.trained.ensemble.members} == {1}


def test_a_test_file_is_the_headline_and_is_never_trained_on():
    tested = cw.train(applicants(), "approved", models=FEW, holdout=0.25, test=FRESH)
    plain = cw.train(applicants(), "approved", models=FEW, holdout=0.25)
    assert (tested.evaluation.rows, plain.evaluation.rows) == (3000, 100)
    actual = plain.model.evaluate(FRESH).metrics["log_loss"].value
    assert tested.evaluation.metrics["log_loss"].value == pytest.approx(actual)


def test_copies_of_test_rows_are_not_trained_on():
    rows = applicants()
    run = cw.train(rows, "approved", models="knn", test=pl.concat([rows[:50], FRESH[:50]]))
    clean = cw.train(rows[50:], "approved", models="knn")
    assert run.evaluation.rows == 100 and any("50 training rows" in note for note in run.notes)
    np.testing.assert_array_equal(run.model.predict_proba(rows), clean.model.predict_proba(rows))
    with pytest.raises(cw.InputError, match="--test repeats 400 training rows"):
        cw.train(rows, "approved", test=rows)
    for answer in ("yes", "no"):
        with pytest.raises(cw.InputError, match="--test repeats"):
            cw.train(rows, "approved", test=rows.filter(approved=answer))


@pytest.mark.parametrize("values", [3, 20, 60])
def test_repeats_that_new_rows_would_have_stay_in_training(values):
    X = np.random.default_rng(0).integers(values, size=(900, 2))
    rows = numbers(X, (X[:, 0] > X[:, 1]) * 1)
    assert len(cw.train(rows[:600], "y", models="bayes", test=rows[600:]).dataset.y) == 600


def test_weights_shape_the_fit_and_the_score():
    flipped = applicants(seed=2).with_columns(
        pl.col("approved").replace({"yes": "no", "no": "yes"})
    )
    rows = pl.concat([applicants().with_columns(w=1.0), flipped.with_columns(w=0.001)])
    run = cw.train(rows, "approved", models=["logistic", "knn"], weight=["W"])
    assert run.evaluation.metrics["accuracy"].value > 0.75
    assert run.model.evaluate(rows).metrics["accuracy"].value > 0.75
    assert run.refit("knn").evaluate(FRESH).metrics["accuracy"].value > 0.7


def test_weighted_neighbours_vote_by_weight_over_distance(tmp_path):
    rows = applicants(100).with_columns(w=np.random.default_rng(0).uniform(0.1, 9, 100))
    cw.train(rows, "approved", models="knn", weight="w").model.save(tmp_path / "m")
    knn = cw.load(tmp_path / "m").trained.ensemble.parts()[0][2].heads[0].predictor
    X, y, w = knn.search.X, knn.y[:, 0], rows["w"].to_numpy()
    distances = np.linalg.norm(X - (query := X[:1] + 0.25), axis=1)
    near = distances.argsort()[: knn.n_neighbors]
    vote, prior = np.average(y[near], weights=w[near] / distances[near]), np.average(y, weights=w)
    expected = np.average([vote, prior], weights=[len(near), 0.5])
    assert knn.predict_proba(query)[0, 1] == pytest.approx(expected, rel=1e-5)


def test_the_roc_auc_of_few_rows_pairs_only_rows_of_one_fold():
    rows = applicants(90).with_columns(w=np.random.default_rng(0).uniform(0.1, 9, 90))
    run = cw.train(rows, "approved", models="tree", metric="roc_auc", weight="w", folds=4)
    areas, pairs = [], []
    for fold in run.predictions.with_columns(rows["w"]).partition_by("fold"):
        y, w = (fold["actual"] == "yes").to_numpy(), fold["w"].to_numpy()
        areas.append(roc_auc_score(y, fold["probability_yes"], sample_weight=w))
        pairs.append(w[y].sum() * w[~y].sum())
    score = run.leaderboard.filter(family="tree")["score"].item()
    assert score == pytest.approx(np.average(areas, weights=pairs))


def test_prefer_simple_takes_a_readable_model_among_the_tied():
    run = cw.train(applicants(), "approved", models=["mlp", "logistic", "svm"], prefer="simple")
    assert run.model.trained.family == "logistic"


def test_shareable_leaves_out_the_families_that_hold_rows(full_run):
    run = cw.train(applicants(), "approved", models="logistic,knn,svm", shareable=True)
    assert {"knn", "svm"} <= set(run.leaderboard.filter(status="skipped")["family"])
    assert not run.model.holds_rows and full_run.refit("knn").holds_rows


def test_shareable_results_tell_of_no_single_row(tmp_path):
    rows = applicants().with_columns(
        income=pl.Series(["987654", "secret", *map(str, applicants()["income"][2:])]),
        team=pl.Series(["loner", *"ab" * 199, "a"]),
    )
    options = {"models": "logistic", "protected": "team", "kind": {"income": "number"}}
    private = json.dumps(cw.train(rows, "approved", **options).to_dict()).replace(",", "")
    cw.train(rows, "approved", **options, shareable=True, out=tmp_path)
    for told in ("987654", "secret", "loner"):
        assert told in private
        for name in ("results.json", "report.html"):
            assert told not in (tmp_path / name).read_text("utf-8").replace(",", "")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_says_whether_it_holds_rows(full_run, family):
    model = full_run.refit(family)
    pipeline = model.trained.ensemble.parts()[0][2]
    X = pipeline.encoder.transform(full_run.comparison.problem.table)
    (packer := Packer()).pack(pipeline.heads)
    tables = [a for pool in packer.pools.values() for a in pool if a.shape[1:] == X.shape[1:]]
    assert model.holds_rows == any(len(table) > len(X) / 10 for table in tables)


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_constraints_hold_through_calibration_and_the_ensemble(positive):
    models = ["boosting", "forest", "tree", "logistic", "bayes"]
    constraints = {"increasing": "noise", "decreasing": "income", "positive": positive}
    run = cw.train(applicants(), "approved", models=models, folds=3, **constraints)
    assert run.leaderboard.filter(status="skipped", family="bayes").height == 1
    column = run.model.classes_.tolist().index(positive)
    for name, grid in {"noise": np.linspace(-4, 4, 40), "income": np.linspace(1e5, 0, 40)}.items():
        rows = (
            FRESH[:60]
            .drop(name)
            .join(pl.DataFrame({name: grid}), how="cross", maintain_order="left_right")
        )
        for model in (run.model, run.refit("forest"), run.refit("boosting")):
            assert np.diff(model.predict_proba(rows)[:, column].reshape(60, 40)).min() >= -1e-9


def test_labels_and_several_targets():
    X = np.random.default_rng(0).normal(size=(300, 3))
    rows = pl.from_numpy(X).with_columns(
        a=(X[:, 0] > 0) * 1, b=(X[:, 1] > 0.5) * 1, once=(np.arange(300) == 0) * 1
    )
    run = cw.train(rows, ["a", "b", "once"], folds=3, time_limit=10)
    assert "failed" not in run.leaderboard["status"]
    assert run.model.classes_.tolist() == ["a", "b", "once"]
    assert (run.model.predict(rows) == rows.select("a", "b", "once").to_numpy()).mean() > 0.97
    assert run.model.predict_proba(rows).shape == (300, 3)

    size = np.array(["s", "m", "l"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    rows = pl.from_numpy(X).with_columns(size=size, coat=np.where(X[:, 2] > 0, "long", "short"))
    model = cw.train(rows, ["size", "coat"], models=[*FEW, "knn"]).model
    assert (model.predict(rows) == rows.select("size", "coat").to_numpy()).mean() > 0.95
    assert [proba.shape[1] for proba in model.predict_proba(rows)] == [3, 2]


def test_the_folder_is_written_once_and_never_overwritten_unasked(tmp_path):
    options = {"target": "approved", "models": "logistic", "out": tmp_path / "run"}
    run = cw.train(applicants(), **options)
    assert json.loads((tmp_path / "run" / "results.json").read_text()) == run.to_dict()
    assert cw.load(tmp_path / "run").predict(FRESH).tolist() == run.model.predict(FRESH).tolist()
    with pytest.raises(cw.InputError, match="--overwrite"):
        cw.train(applicants(), **options)
    assert cw.train(applicants(), **options, overwrite=True).folder == tmp_path / "run"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "aproved"}, "Did you mean 'approved'"),
        ({"target": None}, "--target"),
        ({"target": applicants()["approved"]}, "AutoClassifier"),
        ({"threshold": 50, "test": "nowhere.csv", "target": "absent"}, "--threshold"),
        ({"increasing": "debt", "decreasing": "debt,income"}, "'debt' is in both"),
        ({"models": "forst"}, "Did you mean 'forest'"),
        ({"prefer": "fast"}, "--prefer"),
        ({"time_limit": 0}, "--time-limit"),
        ({"folds": 1}, "--folds"),
        ({"holdout": 20}, "--holdout"),
        ({"jobs": 0}, "--jobs"),
        ({"increasing": "region"}, "'region' cannot be increasing"),
        ({"test": FRESH.drop("debt")}, "no column 'debt'"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(cw.InputError, match=message):
        cw.train(applicants(), **{"target": "approved", **options})


def test_a_users_own_classifier_competes_but_cannot_go_in_a_file(tmp_path):
    with pytest.warns(UserWarning, match="cannot hold your classifier 'ridge'"):
        run = cw.train(applicants(), "approved", models=["tree", {"ridge": RidgeClassifier()}])
    own = pickle.loads(pickle.dumps(run.refit("ridge")))
    assert own.evaluate(FRESH).metrics["log_loss"].value < 0.45
    with pytest.raises(cw.InputError, match="cannot hold your classifier"):
        own.save(tmp_path / "m")
