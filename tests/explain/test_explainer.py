import json
import pickle
import subprocess
import sys
from dataclasses import replace
from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import classwise as cw
from classwise.explain.shap.ensemble import EnsembleShap
from classwise.explain.shap.exact import ExactShap
from classwise.explain.shap.sampled import PermutationShap
from classwise.families import FAMILIES
from classwise.model.calibration import Calibration
from tests.made_up import applicants


def caused(n=1500, seed=0):
    """The label follows `cause`, and a little `region`."""
    rows = applicants(n, seed).rename({"income": "cause"}).drop("debt")
    odds = (rows["cause"] - 50_000) / 3_000 + (rows["region"] == "west")
    passed = odds.to_numpy() + np.random.default_rng(seed + 9).logistic(size=n) > 0
    return rows.with_columns(approved=pl.Series(np.where(passed, "yes", "no")))


def train(rows, models, target="approved", **options):
    return cw.train(rows, target=target, models=models, time_limit=20, folds=3, **options).model


def effects(explanations, names):
    by_name = ({c.column: c.effect for c in one.contributions} for one in explanations)
    return np.array([[row[name] for name in names] for row in by_name])


def assert_adds_up(explanations):
    """If a class has the same base in every row, the effects carry all of the rest."""
    bases = {}
    for one in (output for row in explanations for output in row.outputs or [row]):
        assert one.base + sum(c.effect for c in one.contributions) == pytest.approx(one.score)
        assert bases.setdefault(one.decision, one.base) == pytest.approx(one.base, abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_names_the_cause_and_not_the_noise(family):
    model, rows = train(caused(), family), caused(60, seed=1)
    found = model.explain(rows)
    assert_adds_up(found)
    assert [one.prediction for one in found] == model.predict(rows).tolist()
    np.testing.assert_allclose([one.score for one in found], model.predict_proba(rows).max(axis=1))
    cause, noise = np.abs(effects(found, ["cause", "noise"])).mean(axis=0)
    assert noise < 0.1 * cause
    assert all(one.contributions[0].column == "cause" for one in found if one.score > 0.95)
    for one, row in zip(model.explain(rows[:4], change="cause"), rows.to_dicts(), strict=False):
        (change,) = one.changes
        assert model.predict([row | {"cause": change.new}])[0] == one.instead != one.prediction


@cache
def blend():
    """An ensemble of each method, with a calibration of its own."""
    run = cw.train(
        applicants(),
        "approved",
        models=["logistic", "boosting", "mlp", "forest"],
        folds=3,
    )
    trained, entries = run.model.trained, run.comparison.search.results
    members = tuple({entry.member.family: entry.member for entry in entries}.values())
    calibration = Calibration((2,), np.array([0.4, 0.6]), power=1.3, pull=0.2, floor=0.01)
    weights = np.full(len(members), 1 / len(members))
    ensemble = replace(trained.ensemble, members=members, weights=weights, calibration=calibration)
    return cw.Model(replace(trained, ensemble=ensemble))


def test_an_ensemble_adds_up_without_rescaling(monkeypatch):
    trained = blend().trained
    monkeypatch.setattr(
        "classwise.explain.shap.ensemble.rescale_to_total", lambda effects, _: effects
    )
    table = trained.background_table()
    found = EnsembleShap(trained, seconds=1).explain(table, trained.ensemble.predict_proba(table))
    first = np.where(found.predicted == 0, found.base, 1 - found.base)
    assert np.ptp(first) < 1e-6


def test_fewer_folds_give_nearly_the_same_effects():
    trained = blend().trained
    table = trained.background_table()
    proba = trained.ensemble.predict_proba(table)
    few, many = EnsembleShap(trained, seconds=1e-3), EnsembleShap(trained, seconds=1)
    assert len(few.methods) < len(many.methods)
    gaps = few.explain(table, proba).effects - many.explain(table, proba).effects
    assert np.abs(gaps).mean() < 0.02


def test_a_row_is_explained_alike_alone_in_a_batch_and_after_saving(tmp_path):
    model, rows = blend(), applicants(150, seed=2)
    names, batch = model.feature_names_in_, model.explain(rows)
    assert_adds_up(batch)
    model.save(tmp_path / "m.classwise")
    for copy in (cw.load(tmp_path / "m.classwise"), pickle.loads(pickle.dumps(model))):
        alone = [copy.explain(rows, row=row + 1)[0] for row in (0, 77, 149)]
        np.testing.assert_allclose(
            effects(alone, names), effects(batch, names)[[0, 77, 149]], atol=1e-6
        )


def test_explaining_needs_no_scikit_learn(tmp_path):
    blend().save(tmp_path / "m.classwise")
    code = (
        "import sys, classwise as cw; row = dict(income=1, debt=2, noise=3, region='west');"
        "cw.load(sys.argv[1]).explain([row], change='debt');"
        "assert not {'sklearn', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "m.classwise"], check=True)


def test_linear_effects_are_in_proportion_to_the_terms():
    model = train(applicants().drop("region"), "logistic")
    trained, rows = model.trained, applicants(20, seed=3)
    pipeline = trained.ensemble.members[0].pipelines[0]
    layout = trained.extractor.layout
    typical = pipeline.encoder.transform(trained.background.table(layout)).mean(axis=0)
    frame = rows.select(layout.names)
    terms = pipeline.encoder.transform(trained.extractor.extract(frame)) - typical
    terms = terms * pipeline.heads[0].predictor.coef[:, 0]
    owners = np.eye(3)[[feature.columns[0] for feature in pipeline.encoder.describe(layout)]]
    found, terms = effects(model.explain(rows), layout.names), terms @ owners
    np.testing.assert_allclose(found / found[:, :1], terms / terms[:, :1], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("family", ["logistic", "bayes", "boosting", "tree", "knn"])
def test_many_classes_with_missing_and_absurd_values(family):
    rows = applicants().with_columns(
        band=(pl.col("income") // 9_000).clip(4, 7).cast(pl.Int64),
        debt=pl.when(pl.col("noise") < 1).then("debt"),
    )
    model = train(rows.drop("approved"), family, "band", keep="income")
    odd = [{"income": 1e30, "debt": None, "noise": -1e300, "region": "moon"}]
    found = model.explain(rows[:40]) + model.explain(odd)
    assert_adds_up(found[:-1])
    assert np.abs(effects(found[:-1], ["income", "debt", "noise"])).mean(axis=0).argmax() == 0
    document = json.loads(json.dumps(found[-1].to_dict(), allow_nan=False))
    assert {c["column"]: c["value"] for c in document["contributions"]} == odd[0]
    assert "new category" in document["warning"]


@pytest.mark.parametrize("family", ["logistic", "tree", "extra_trees", "mlp", "knn"])
def test_each_label_has_its_own_reasons(family):
    rows = applicants().drop("approved")
    rows = rows.with_columns(
        rich=(pl.col("income") + 4_000 * pl.col("noise") > 50_000).cast(int),
        owing=(pl.col("debt") + 700 * pl.col("noise") > 8_000).cast(int),
    ).drop("noise")
    model = train(rows, family, ["rich", "owing"])
    row = [{"income": 75_000, "debt": 12_000, "region": "west"}]
    (found,) = model.explain(row, change="income")
    assert_adds_up(model.explain(rows[:30]))
    labels = {one.output: one for one in found.outputs}
    assert labels["rich"].contributions[0].column == "income"
    assert labels["owing"].contributions[0].column == "debt"
    assert labels["rich"].instead == 0
    (reason,) = model.predict_table(row, reasons=1)["reason_1"]
    assert "rich: income is 75,000" in reason and "owing: debt is 12,000" in reason


@pytest.mark.parametrize("family", ["boosting", "forest"])
def test_several_targets(family):
    rows = applicants().with_columns(size="size " + (pl.col("debt") // 2_500).clip(2, 4).cast(str))
    model = train(rows, family, ["approved", "size"], keep="debt")
    found = model.explain(rows[:30])
    assert_adds_up(found)
    assert [[o.prediction for o in one.outputs] for one in found] == model.predict(
        rows[:30]
    ).tolist()
    assert {one.outputs[1].contributions[0].column for one in found} == {"debt"}


@pytest.mark.parametrize("family", ["logistic", "bayes", "svm"])
def test_a_text_shows_its_words(family):
    rng = np.random.default_rng(0)
    filler = [" ".join(rng.choice([f"w{n}x" for n in range(25)], 6)) for _ in range(200)]
    texts = [f"{text} {'jackpot' if n % 2 else 'meeting'}" for n, text in enumerate(filler)]
    rows = {"note": texts, "kind": ["ham", "spam"] * 100}
    model = train(rows, family, "kind", kind={"note": "text"}, keep="note")
    new = {"note": ["w1x Jackpot w2x w1x", "", None]}
    (note,) = model.explain(new)[0].contributions
    assert note.pieces[0].name == "jackpot"
    assert sum(piece.effect for piece in note.pieces) == pytest.approx(note.effect)
    assert model.predict_table(new, reasons=1)["reason_1"][0].startswith("note: 'jackpot'")
    with pytest.raises(cw.InputError, match="cannot alter the text in 'note'"):
        model.explain(new, change="note")


def test_an_image_shows_its_regions(tmp_path):
    rng, paths = np.random.default_rng(0), [str(tmp_path / f"{n}.png") for n in range(60)]
    for n, path in enumerate(paths):
        pixels = rng.integers(40, size=(28, 28), dtype=np.uint8)
        pixels[2:7, 21:26] = 255 * (n % 2)
        Image.fromarray(pixels).save(path)
    rows = {"photo": paths, "spot": ["no", "yes"] * 30}
    model = train(rows, "logistic", "spot", kind={"photo": "image"})
    found, broken = model.explain({"photo": [paths[1], str(tmp_path / "lost.png")]})
    assert "A blank image was used" in broken.warning
    assert found.prediction == "yes"
    assert found.contributions[0].pieces[0].name == "top right"


def test_a_classifier_of_the_user_is_sampled():
    with pytest.warns(UserWarning, match="holds no code"):
        model = train(caused().drop("region"), [QuadraticDiscriminantAnalysis()])
    assert model.explain({"cause": [80_000], "noise": [1]})[0].contributions[0].column == "cause"


class Opaque:
    """A made-up predictor that only predicts, as a new family's may."""

    def __init__(self, linear):
        self.predict_proba = linear.predict_proba


class Additive(Opaque):
    """The same model, which also offers the terms of its scores."""

    def __init__(self, linear):
        super().__init__(linear)
        self.scores, self.intercept = linear.scores, linear.intercept
        self.score_terms = lambda X, k: X * linear.coef[:, k]


@pytest.mark.parametrize(
    ("kind", "method", "tolerance"), [(Additive, ExactShap, 1e-6), (Opaque, PermutationShap, 0.15)]
)
def test_a_new_predictor_gets_the_method_that_it_supports(kind, method, tolerance):
    trained, rows = train(caused(), "logistic").trained, caused(20, seed=1)
    pipeline = trained.ensemble.first_pipeline
    (head,) = pipeline.heads
    pipeline = replace(pipeline, heads=(replace(head, predictor=kind(head.predictor)),))
    member = replace(trained.ensemble.members[0], family="new", pipelines=(pipeline,))
    new = replace(trained, ensemble=replace(trained.ensemble, members=(member,)))
    assert [type(chosen) for _, chosen in EnsembleShap(new).methods] == [method]
    found, exact = (cw.Model(model).explain(rows) for model in (new, trained))
    assert_adds_up(found)
    names = trained.schema.names
    np.testing.assert_allclose(effects(found, names), effects(exact, names), atol=tolerance)


def test_the_baseline_has_no_reasons():
    model = cw.train(caused(), "approved", models="tree").refit("baseline")
    assert model.predict_table(caused(3), reasons=2)["reason_1"].null_count() == 3


def test_reasons_push_towards_the_decision_largest_first():
    model, rows = blend(), applicants(30, seed=4)
    table = model.predict_table(rows, reasons=4).select("^reason_.*$")
    for reasons, one in zip(table.rows(), model.explain(rows), strict=True):
        pushed = sorted((c for c in one.contributions if c.effect > 0), key=lambda c: -c.effect)
        assert [r.split()[0] for r in reasons if r] == [c.column for c in pushed]


def test_changes_are_small_possible_and_checked():
    rows = applicants().with_columns((pl.col("debt") / 50).round() * 50)
    model = train(rows, "logistic", threshold=0.7)
    new = rows.drop("approved")[:12]
    for one, row in zip(model.explain(new, change="debt, REGION"), new.to_dicts(), strict=True):
        changed = row | {change.column: change.new for change in one.changes}
        assert (model.predict([changed])[0] != one.prediction) == bool(one.changes)
        assert changed["debt"] % 50 == 0
        assert rows["debt"].min() <= changed["debt"] <= rows["debt"].max()
        halfway = changed | {"debt": (row["debt"] + changed["debt"]) / 2}
        if abs(changed["debt"] - row["debt"]) > 200:
            assert model.predict([halfway])[0] == one.prediction
    (sure,) = model.explain([row | {"income": 99_000, "debt": 3_000}], change=["noise"])
    assert not sure.changes and "No change to noise alone" in str(sure)


@cache
def constrained():
    return train(applicants(), ["boosting", "forest"], increasing="income", decreasing="debt")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-1e5, 2e5), min_size=2, max_size=19),  # 20 rows of blanks are refused.
    st.none() | st.floats(-5, 5),
    st.sampled_from(["north", "west", "moon", None]),
)
def test_a_constrained_model_is_monotonic(incomes, noise, region):
    rows = [
        {"income": income, "debt": 12_000 - income / 10, "noise": noise, "region": region}
        for income in sorted(incomes)
    ]
    assert np.diff(constrained().predict_proba(rows)[:, 1]).min() >= -1e-12


def test_a_tree_gives_a_true_rule_with_each_column_once():
    model, rows = train(applicants(1500), "tree"), applicants(25, seed=5)
    for one, row in zip(model.explain(rows), rows.to_dicts(), strict=True):
        rule = one.details[0].removeprefix("The tree's rule: ").split(". It covers")[0]
        assert all(rule.count(name) <= 1 for name in row)
        code = (
            rule.replace(",", "")
            .replace("≤", "<=")
            .replace(" is not ", " != ")
            .replace(" is ", " == ")
        )
        assert eval(code, {name: name for name in ("north", "south", "west")} | row)


def test_a_tree_joins_a_date_being_known_with_its_range():
    days = [None if day % 4 == 0 else date(2020, 1, 1) + timedelta(day) for day in range(600)]
    kinds = ["none" if not day else "old" if day.year == 2020 else "new" for day in days]
    rows = pl.DataFrame({"opened": days, "kind": kinds})
    explanations = train(rows, "tree", "kind").explain(rows[[0, 1, 599]])
    rules = [one.details[0].split(": ")[1].split(". It")[0] for one in explanations]
    assert rules == ["opened is missing", "opened ≤ 2020-12-31", "opened > 2020-12-31"]


def test_a_column_can_be_named_by_a_number():
    model = train(caused().rename({"cause": "2020"}), "logistic")
    assert model.effect_curve(2020).equals(model.effect_curve("2020"))


def test_training_rows_are_shown_only_on_request():
    rows = applicants().drop("noise")
    model, income = train(rows, "knn"), round(rows["income"][0])
    (plain,), (shown,) = (model.explain(rows, row=1, show_rows=ask) for ask in (False, True))
    assert len(plain.details) == 1 and plain.details[0].startswith("Votes of the nearest")
    nearest = shown.details[1].replace(",", "")
    assert float(nearest.split("income ")[1].split(";")[0]) == pytest.approx(income, abs=1)
    assert f"region {rows['region'][0]}" in nearest


def test_markup_stays_text():
    rows = caused().rename({"cause": "<script>"})
    (one,) = train(rows, "logistic").explain(rows[:1].with_columns(region=pl.lit("<b>")))
    assert "<script>" not in one._repr_html_() and "&lt;b&gt; (new)" in one._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"row": 0}, "Rows count from 1"),
        ({"row": 6}, "has 5 rows"),
        ({"change": "incom"}, "no column 'incom'. Did you mean 'income'"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(cw.InputError, match=message):
        blend().explain(applicants(5), **options)


def test_no_rows_give_no_explanations():
    assert blend().explain(applicants()[:0]) == []
    assert blend().predict_table(applicants()[:0], reasons=1)["reason_1"].len() == 0
