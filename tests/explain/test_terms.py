"""An additive model, read from `curves()` and the report, and explained, on made-up loans."""

from datetime import date, timedelta
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import classwise as cw
from classwise.explain.shap.lookup import LookupShap


def loans(n_rows=3000):
    rng = np.random.default_rng(0)
    income, age = rng.uniform(1e4, 9e4, n_rows).round(-2), rng.integers(20, 70, n_rows) * 1.0
    town, shop = rng.choice(["<b>", "$a$", "c"], n_rows), rng.integers(0, 300, n_rows)
    kind = rng.integers(0, 10, n_rows)
    score = np.select([kind == 0, kind == 1], [2.5, -1], (age - 45) / 20) + shop % 2
    score += np.where(town == "c", 1.5, -1) * np.sign(income - 5e4)
    age = np.select([kind == 0, kind == 1], [-9, np.nan], age)
    columns = {"income": income, "age": age, "town": town, "shop": [f"s{i}" for i in shop]}
    return pl.DataFrame(columns, nan_to_null=True), score + rng.logistic(size=n_rows)


def train(rows, labels, **options):
    rows = rows.with_columns(label=labels)
    return cw.train(rows, "label", models="additive", special="age=-9", folds=2, **options)


def add_up(curves, row):
    """Score a row from the table alone, as a person would."""

    def holds(term, prefix):
        name = term[f"{prefix}column"][0]
        if name is None:
            return pl.lit(True)
        value = {None: "missing", -9: "special code -9"}.get(row[name], row[name])
        if isinstance(value, str):
            return pl.col(f"{prefix}bin") == value
        ends = term[f"{prefix}up_to"]
        return pl.col(f"{prefix}up_to") == ends.filter(ends >= value).min()

    terms = curves.partition_by("column", "paired_column")
    cells = [term.filter(holds(term, ""), holds(term, "paired_")) for term in terms]
    return sum(cell["effect"].to_numpy() for cell in cells)


@pytest.mark.parametrize("positive", ["no", "yes", None])
def test_the_curves_of_a_saved_model_add_up_to_its_probabilities(positive, tmp_path):
    rows, score = loans()
    labels = np.array(["no", "yes", "yes" if positive else "zero"])[np.digitize(score, [0, 1.5])]
    train(rows, labels, positive=positive).model.save(tmp_path / "model.classwise")
    model = cw.load(tmp_path / "model.classwise")
    curves = model.curves()
    assert ("income", "town") in curves.select("column", "paired_column").rows()
    scores = np.array([add_up(curves, row) for row in rows[:40].to_dicts()])
    proba = model.predict_proba(rows[:40])
    if positive:
        assert_allclose(expit(scores[:, 0]), proba[:, int(positive == "yes")], atol=1e-6)
    else:
        assert_allclose(softmax(scores, axis=1), proba, atol=1e-6)


def test_a_constrained_curve_leaves_its_code_free_and_the_report_draws_every_term(tmp_path):
    rows, score = loans()
    opened = [date(2020, 1, 1) + timedelta(int(7 * one)) for one in np.arange(len(rows)) % 40]
    run = train(
        rows.with_columns(opened=pl.Series(opened)), score > 0, increasing="age", keep="opened"
    )
    curves = run.model.curves()
    age = curves.filter(column="age")
    steps = age.drop_nulls("up_to")["effect"]
    assert steps.is_sorted()
    assert age.filter(bin="special code -9")["effect"].item() > steps.max()
    assert curves.filter(column="opened")["bin"][0].startswith("≤ 2020-01-04")
    run.save_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for title in "income", "age", "town", "shop", "income with town":
        assert f"<h3>{title}</h3>" in page
    assert ">code -9</text>" in page
    assert ">&lt;b&gt;</text>" in page


def test_another_model_says_that_it_has_no_curves():
    rows, score = loans(100)
    run = cw.train(rows.with_columns(label=score > 0), "label", models="logistic", folds=2)
    with pytest.raises(cw.InputError, match="Only an additive model"):
        run.model.curves()


def test_effects_are_the_shapley_values_of_their_definition():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = X[:, 0] * X[:, 1] + X[:, 1] * X[:, 2] + X[:, 0] > rng.logistic(size=2000) / 2
    predictor = cw.AdditiveClassifier(random_state=0).fit(X, y).predictor_
    assert len(predictor.terms) >= 5
    background, row, expected = X[1:30], X[0], np.zeros(3)
    for order in permutations(range(3)):
        mixed = background.copy()
        for j in order:
            before = predictor.scores(mixed).mean()
            mixed[:, j] = row[j]
            expected[j] += (predictor.scores(mixed).mean() - before) / 6
    shap = LookupShap(predictor, background)
    assert_allclose(shap.effects(X[:1], np.ones((1, 1)))[0], expected)
    assert_allclose(shap.expected, predictor.scores(background).mean())
