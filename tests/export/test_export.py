"""Exports score rows as their models do. All data is made up."""

import json
import sqlite3
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache

import duckdb
import numpy as np
import onnx
import polars as pl
import psycopg
import pytest

import classwise as cw
from classwise.classifiers.mlp.activations import ACTIVATIONS
from classwise.cli import main
from classwise.columns.column import Column
from classwise.export.formula import columns, features, predictors
from classwise.export.onnx.graph import Graph
from classwise.export.sql import dialects
from classwise.export.sql.statement import quote_table
from classwise.families import FAMILIES
from classwise.features.date_parts import DATE_PARTS
from classwise.features.encode import Encoding
from classwise.runtime.records import RECORD_TYPES
from tests.made_up import applicants
from tests.model.make_fixtures import FIXTURES, with_encodings

MODELS = sorted(FIXTURES.glob("format-*/*.classwise"))
DOCUMENTS = {"text", "text_components", "embedding", "image", "multilabel"}
NEWEST = MODELS[-1].parent
QUICK = {"folds": 2, "shuffle": True, "time_limit": 600}
QUERY_ERRORS = sqlite3.OperationalError, duckdb.ConversionException, psycopg.DataError


def fixture(name):
    return cw.load(NEWEST / f"{name}.classwise")


def assert_scores_alike(found, model, rows):
    expected = model.predict_table(rows).drop("warnings")
    assert found.width == expected.width
    for given, wanted in list(zip(found, expected, strict=True))[rows.width :]:
        if wanted.name.startswith("probability_"):
            np.testing.assert_allclose(given, wanted, rtol=0, atol=1e-5)
        else:
            assert given.cast(wanted.dtype).to_list() == wanted.to_list()


def typed_rows(model, path):
    """Return a fixture's rows with their numbers and dates parsed."""
    rows = pl.DataFrame(json.loads(path.with_suffix(".json").read_bytes())["rows"], strict=False)
    return pl.DataFrame(
        [
            rows[one.name].cast(pl.String)
            if one.kind == "category"
            else one.parse(rows[one.name])[0]
            for one in model.trained.schema.columns
        ]
    )


def exportable(paths):
    chosen = [p for p in paths if p.stem not in {*DOCUMENTS, "knn"}]
    return pytest.mark.parametrize("path", chosen, ids=lambda p: f"{p.parent.name}/{p.stem}")


@exportable(MODELS)
def test_every_saved_model_exports_to_onnx(path, tmp_path):
    cw.load(path).export(tmp_path / "model.onnx")  # It checks itself.
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert {node.domain for node in graph.node} <= {"", "ai.onnx.ml"}
    assert [one.name for one in graph.output] == ["prediction", "probabilities"]


SQL_CASES = "additive baseline costs dates_and_codes encodings forest found_features scorecard"


@exportable([NEWEST / f"{name}.classwise" for name in f"{SQL_CASES} several_targets tree".split()])
def test_saved_models_score_alike_in_each_database(path, in_database):
    rows = typed_rows(model := cw.load(path), path)
    assert_scores_alike(in_database(model, rows), model, rows)


def test_a_forest_with_many_thresholds_in_sqlite(tmp_path, monkeypatch):
    monkeypatch.setattr("classwise.export.sql.cases._MANY_THRESHOLDS", 0)
    fixture("forest").export(path := tmp_path / "m.sql", dialect="sqlite", table="t")
    assert "<= IFNULL(" in path.read_text()  # And it passed its own check.


def test_every_family_and_record_has_an_exporter_or_is_refused_for_a_reason():
    for path in NEWEST.glob("*.classwise"):
        cw.load(path)  # It registers the records.
    ours = {t: kind for t, kind in RECORD_TYPES.items() if kind.__module__.startswith("classwise")}
    predicting = {t for t, kind in ours.items() if hasattr(kind, "predict_proba")} - {"ensemble"}
    assert predicting - set(predictors.PREDICTORS) == {"neighbors"}
    parts = {t for t, kind in ours.items() if {"transform", "describe"} <= set(dir(kind))}
    of_documents = {"encoder.tfidf", "encoder.whole", "encoder.reduced"}
    assert parts - set(features.PARTS) - {"encoder"} == of_documents
    assert set(FAMILIES) <= {path.stem for path in NEWEST.iterdir()}  # So each is exported above.
    assert set(predictors.ACTIVATIONS) == set(ACTIVATIONS)
    assert set(columns.DATE_PARTS) == set(DATE_PARTS)


@cache
def orders():
    """Return a run on rows with dates in a zone, special codes, blanks and many categories."""
    rng, n = np.random.default_rng(0), 500
    start = datetime(2023, 1, 1, tzinfo=UTC)
    placed = [start + timedelta(seconds=int(s)) for s in rng.integers(0, 4e7, n)]
    rows = pl.DataFrame(
        {
            "placed": pl.Series(placed).dt.convert_time_zone("Europe/Berlin"),
            "due": [date(2024, 1, 1) + timedelta(int(days)) for days in rng.integers(0, 400, n)],
            "price": pl.Series(rng.lognormal(3, 1, n).round(2)).scatter([3, 9, 27], None),
            "serial": 1e9 + rng.normal(0, 1, n),
            "visits": rng.choice([-9, -1.5, 0, 0.1, 2, 3, 999], n),
            "shop": [f"shop {k}" for k in rng.geometric(0.06, n)],
            "size": rng.choice(["S", "M", "L", None], n).tolist(),
        }
    )
    signal = rows["placed"].dt.hour() / 8 + rows["visits"].clip(-2, 2) + rows["shop"].hash() % 3
    label = np.digitize(signal + rows["serial"] - 1e9 + rng.normal(0, 1, n), [1.5, 3.5])
    options = {"special": {"visits": [-9]}, "missing": {"visits": [999]}, "keep": rows.columns}
    labelled = rows.with_columns(label=label)
    return cw.train(labelled[:400], "label", models="bayes", **options, **QUICK), rows[300:]


@cache
def mixture():
    trees = cw.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5)
    network = cw.MLPClassifier((6,), "silu", max_iter=3, n_frequencies=2)
    return with_encodings(
        orders()[0],
        (trees, Encoding("raw", "native", rotation=2, arithmetic=2)),
        (trees, Encoding("raw", "target", crosses=4, repeated_numbers=True)),
        (cw.LogisticRegression(), Encoding("quantile", "sparse", crosses=3, repeated_numbers=True)),
        (cw.SVC(), Encoding("standard", "target")),
        (cw.BernoulliNB(), Encoding("standard")),
        (network, Encoding("robust", max_onehot=4)),
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_dates_codes_crosses_and_a_network_in_onnx(in_onnx):
    session = in_onnx(mixture(), orders()[1])
    assert [(one.name, one.type, one.shape) for one in session.get_inputs()][-3::2] == [
        ("visits", "tensor(double)", ["N", 1]),
        ("size", "tensor(string)", ["N", 1]),
    ]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_dates_codes_crosses_and_a_network_in_sql(in_database):
    rows = orders()[1]
    assert_scores_alike(in_database(mixture(), rows), mixture(), rows)


def test_a_time_with_no_zone_is_on_the_clock_of_its_column(in_database):
    run, rows = orders()
    rows = rows.with_columns(pl.col("placed").dt.replace_time_zone(None))
    assert_scores_alike(in_database(run.model, rows), run.model, rows)


def test_the_parts_of_dates_over_four_centuries():
    from onnx.reference import ReferenceEvaluator

    moments = np.datetime64("1800-01-01", "us") + np.arange(150_000) * np.timedelta64(23, "h")
    graph = Graph([column := Column("day", "date")])
    seconds, _ = graph.date(column)
    names = [graph.tensor(columns.DATE_PARTS[part](seconds * 1e6)) for part in DATE_PARTS]
    made = onnx.helper.make_graph(graph.nodes.values(), "dates", [], [], graph.constants.values())
    day = moments.astype(float)[:, None] / 1e6
    found = ReferenceEvaluator(made, opsets={"": 18}).run(names, {"day": day})
    for values, part in zip(found, DATE_PARTS.values(), strict=True):
        np.testing.assert_array_equal(values[:, 0], part(moments))


NAMES = [
    'a "b"; DROP TABLE rows; --',
    "prediction",
    "source",
    "step_1",
    "true",
    "é" * 40,
    "%s {0} ?",
]
LEVELS = ["it's", "back\\slash\\", "'); DROP TABLE rows; --", "ÉCOLE", "{0} %s $1", "/* x", "日本"]
CLASSES = ["o'no " + "x" * 70 + "1", "o'no " + "x" * 70 + "2", 'y"es']


@cache
def hostile(family):
    rng, n = np.random.default_rng(1), 210
    level = rng.integers(len(LEVELS), size=n)
    values = [np.array(LEVELS)[level], *(level + rng.normal(0, 3, (len(NAMES) - 1, n)))]
    rows = pl.DataFrame(dict(zip(NAMES, values, strict=True)))
    label = np.array(CLASSES)[(level + (rng.random(n) < 0.3)) % 3]
    options = {"kind": {NAMES[0]: "category"}, "keep": [NAMES[0]]}
    return cw.train(
        rows.with_columns(label=label), "label", models=family, **options, **QUICK
    ).model, rows


@pytest.mark.parametrize("family", ["logistic", "tree"])
def test_hostile_names_and_categories_stay_text(family, in_database, dialect):
    model, rows = hostile(family)
    found = in_database(model, rows, table="step_1" if family == "tree" else "my 'rows'; --")
    assert_scores_alike(found, model, rows)
    assert found.columns[:5] == NAMES[:5] and found.columns[len(NAMES)] == "prediction_2"


def test_hostile_names_in_onnx(in_onnx):
    session = in_onnx(*hostile("tree"))
    assert [one.name for one in session.get_inputs()] == NAMES
    assert [one.name for one in session.get_outputs()] == ["prediction_2", "probabilities"]


def test_names_that_differ_only_in_case(in_database, dialect):
    rows = applicants(80).select("approved", x="income", X="debt")
    model, rows = cw.train(rows, "approved", models="bayes", **QUICK).model, rows.drop("approved")
    if dialect == "postgres":
        assert_scores_alike(in_database(model, rows), model, rows)
    else:
        with pytest.raises(cw.InputError, match="takes the columns 'x' and 'X' for one"):
            in_database(model, rows)


@pytest.mark.parametrize(
    ("given", "quoted"),
    [("a.B", '"a"."B"'), ('a."b.c"', '"a"."b.c"'), ("a b", '"a b"'), ('a"; --', '"a""; --"')],
)
def test_a_table_is_a_name_and_never_code(given, quoted):
    assert quote_table(given, dialects.DIALECTS["duckdb"]) == quoted


@cache
def members():
    rng, n = np.random.default_rng(2), 200
    rows = {"age": rng.integers(18, 80, n), "branch": rng.choice([1, 2, 10], n)}
    rows |= {"owner": rng.choice(["yes", "no"], n), "town": rng.choice(["Oslo", "Rome", ""], n)}
    rows |= {"paid": rng.integers(2, size=n)}
    rows["joined"] = [date(2020, 1, 1) + timedelta(int(d)) for d in rng.integers(0, 900, n)]
    score = rows["age"] / 20 + rows["branch"] / 5 + (rows["owner"] == "yes") + rows["paid"]
    label = score + (rows["town"] == "Oslo") + rng.normal(size=n) > 5
    options = {"kind": {"branch": "category", "paid": "number"}, "keep": "joined"}
    return cw.train(rows | {"label": label}, "label", models="logistic", **options, **QUICK).model


@pytest.mark.parametrize(
    "stored",
    [
        {},
        {
            "age": ["30", "", " 41.5 ", "N/A"],
            "joined": ["2021-03-04", "", "2020-02-29 13:30", None],
        },
        {"age": [30.5, float("nan"), float("inf"), None], "branch": [1.0, 10.0, 2.5, None]},
        {"age": [Decimal("30.25")] * 4, "branch": [Decimal("10.00"), Decimal("2.00")] * 2},
        {"owner": [True, False, None, True], "paid": [True, False, None, False]},
        {"owner": ["Y", "NO", "", "1"], "town": [" oslo ", "ROME", "NA", "Paris"]},
    ],
    ids=["plain", "text", "floats", "decimals", "booleans", "spellings"],
)
def test_the_types_that_tables_hold(stored, in_database):
    rows = {"id": [4, 3, 2, 1], "age": [30, 61, None, 45], "branch": [1, 10, 7, None]}
    rows |= {"owner": ["yes", "no", None, "no"], "town": ["Oslo", "", None, "Bern"]}
    rows |= {"paid": [0, 1, 1, None], "joined": [date(2021, 3, 4), None, *[date(2020, 2, 29)] * 2]}
    rows = pl.DataFrame(rows | stored)
    found = in_database(members(), rows)
    assert found.columns == [*rows.columns, "prediction", "probability_False", "probability_True"]
    assert found["id"].to_list() == [4, 3, 2, 1]
    assert_scores_alike(found, members(), rows)


@cache
def untidy():
    """Return a model of cells that the reader tidies, and its rows."""
    jobs = ["Self  employed", "Civil\xa0servant", "Retired.", "Élève", "Straße", "other"]
    job, branch = np.arange(240) % 6, np.arange(240) // 6 % 4
    rows = pl.DataFrame({"job": np.array(jobs)[job], "branch": np.array([0, 7, 120, 1.2])[branch]})
    label = (job + branch) % 3 + job // 3 > 1
    options = {"kind": {"branch": "category"}, "missing": {"branch": [999]}, "keep": rows.columns}
    run = cw.train(rows.with_columns(label=label), "label", models="bayes", **options, **QUICK)
    return run.model, rows


def test_a_category_is_found_however_the_model_would_find_it(in_database):
    model, rows = untidy()
    jobs = ["other\r", "\tother\n", "Other.", "retired", "ÉLÈVE", "E\u0301le\u0300ve", "STRASSE"]
    jobs += ["self     employed", "\u3000other", "other..", "ot her"]
    branches = ["007", "00", "0120", "120.00", "01.20", "1.2.0", "999.0", "0.0", "", "70", "0.7"]
    others = pl.DataFrame({"job": jobs, "branch": branches})
    rows = pl.concat([rows[:24].cast(pl.String), others])
    assert_scores_alike(in_database(model, rows), model, rows)


@pytest.mark.parametrize("trained_as", [pl.Float32, pl.Float64])
def test_a_float32_cell_means_what_it_did_in_training(trained_as, in_database, dialect):
    if dialect == "sqlite":
        pytest.skip("SQLite has no float32.")
    step = np.arange(400) % 10
    rows = pl.DataFrame({"rate": (7 + step) / 20}).cast(trained_as)
    label = np.arange(400) // 10 % 10 < np.array([1, 1, 1, 1, 1, 1, 1, 5, 9, 9])[step]
    labelled = rows.with_columns(label=label)
    model = cw.train(labelled, "label", models="scorecard", **QUICK).model
    found = in_database(model, rows[:10].cast(pl.Float32))
    assert_scores_alike(found, model, rows[:10])


def test_a_point_that_may_group_thousands_stops_the_query(in_database):
    pay = [f"{1 + n // 20}.{100 + n},50" for n in range(80)]
    rows = {"pay": pay, "label": [n > 40 for n in range(80)]}
    model = cw.train(rows, "label", models="bayes", keep="pay", **QUICK).model
    for plain in [1.125, 3140.5], ["0.125", "3140.125", "2.5"]:
        rows = pl.DataFrame({"pay": plain})
        assert_scores_alike(in_database(model, rows), model, rows.cast(pl.Float64))
    with pytest.raises(QUERY_ERRORS, match="column pay"):
        in_database(model, pl.DataFrame({"pay": ["3.140"]}))


def test_a_date_with_an_offset_is_read_as_written_if_training_had_none(in_database):
    rows = orders()[1][:20].with_columns(pl.col("due").dt.to_string("%FT23:30:00-05:00"))
    assert_scores_alike(in_database(orders()[0].model, rows), orders()[0].model, rows)


@pytest.mark.parametrize(
    "stored",
    [{"age": "$1,200"}, {"age": "12 years"}]
    + [{"joined": text} for text in ("soon", "today", "03/04/21", "03-04-21")],
)
def test_text_that_is_no_number_or_date_stops_the_query(stored, in_database):
    row = {"age": "1", "branch": 1, "owner": "no", "town": "", "paid": 1, "joined": "2020-01-01"}
    with pytest.raises(QUERY_ERRORS):
        in_database(members(), pl.DataFrame([row | stored]))


@cache
def labels():
    rows = applicants(120).select("income", "debt", "region")
    tags = {
        "a'": rows["income"] > rows["income"].median(),
        "b": rows["debt"] > rows["debt"].median(),
    }
    labelled = rows.with_columns(**{name: one.cast(pl.Int64) for name, one in tags.items()})
    return cw.train(labelled, list(tags), models="logistic", keep=rows.columns, **QUICK).model, rows


def test_several_labels(in_database, in_onnx):
    assert_scores_alike(in_database(*labels()), *labels())
    in_onnx(*labels())


@pytest.mark.parametrize("family", ["scorecard", "additive"])
def test_reasons_are_those_of_predict(family, in_database):
    rows = applicants(300, seed=3).drop("approved")
    model = readable(family)
    found, expected = in_database(model, rows, reasons=3), model.predict_table(rows, reasons=3)
    for name in "reason_1", "reason_2", "reason_3":
        assert found[name].to_list() == [one and one.split(" is ")[0] for one in expected[name]]
    assert found["reason_1"].n_unique() > 1


@cache
def readable(family):
    return cw.train(applicants(), "approved", models=family, **QUICK).model


def test_a_scorecard_reads_like_its_table(tmp_path):
    model = readable("scorecard")
    model.export(tmp_path / "card.sql", dialect="duckdb", table="rows")
    text = (tmp_path / "card.sql").read_text()
    income = model.trained.ensemble.first_pipeline.heads[0].predictor.characteristics[0]
    assert f'WHEN "income" < {income.bins.edges[0]:g} THEN {income.points[0]}\n' in text
    assert 'AS "points for income"' in text


def test_a_threshold_that_equals_a_leaf(in_onnx, in_database):
    rows = applicants().drop("approved")
    for share in np.unique(readable("tree").predict_proba(rows)[:, 1])[1:3]:
        model = readable("tree").with_decision(threshold=float(share))
        in_onnx(model, rows)
        assert_scores_alike(in_database(model, rows), model, rows)


@pytest.mark.parametrize("name", ["model.onnx", "model.sql"])
@pytest.mark.parametrize("fault", ["threshold", "unseen", "decision"])
def test_the_check_catches_a_wrong_export(name, fault, tmp_path, monkeypatch):
    model = members() if fault == "unseen" else readable("tree")
    if fault == "threshold":  # One double too high.
        cuts = features.Features.cuts
        monkeypatch.setattr(features.Features, "cuts", lambda *a: np.nextafter(cuts(*a), np.inf))
    elif fault == "unseen":
        for module in "onnx.graph", "sql.cases", "sql.categories":
            monkeypatch.setattr(f"classwise.export.{module}.unseen_cell", lambda column: 1)
    else:
        model = model.with_decision(threshold=0.01)
        decide = "classwise.export.formula.model._decide"
        monkeypatch.setattr(decide, lambda rule, proba: proba.backend.argmax(proba))
    (path := tmp_path / name).write_text("earlier")
    options = {"dialect": "sqlite", "table": "t"} if name.endswith("sql") else {}
    with pytest.raises(cw.InputError, match="failed its check"):
        model.export(path, **options)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("model", "name", "options", "message"),
    [
        ("knn", "m.onnx", {}, "nearest neighbours, whose ties.*--models tree,"),
        ("text", "m.onnx", {}, "'message'.*classwise serve"),
        ("tree", "m.classwise", {}, "ends in .onnx or .sql"),
        ("tree", "m.sql", {}, "--dialect duckdb --table"),
        ("tree", "m.onnx", {"table": "t"}, "are for SQL"),
        ("tree", "m.sql", {"dialect": "access", "table": "t"}, "one of duckdb, postgres, sqlite"),
        ("tree", "m.sql", {"dialect": "sqlite", "table": "t", "reasons": 1}, "--models additive"),
        ("tree", "absent/m.onnx", {}, "cannot be written"),
    ],
)
def test_refusals(model, name, options, message, tmp_path):
    with pytest.raises(cw.InputError, match=message):
        fixture(model).export(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_one_refusal_names_all_the_options_that_give_an_exportable_model(tmp_path):
    rows = applicants(60).with_columns(note=pl.format("about {} a year", pl.col("income") // 9000))
    options = {"kind": {"note": "text"}, "folds": 2}
    with pytest.raises(cw.InputError, match=r"--ignore note --models tree,") as refusal:
        cw.train(rows, "approved", models="knn", **options).model.export(tmp_path / "m.onnx")
    _, ignore, _, families = str(refusal.value).rstrip(".").split()[-4:]
    assert "knn" not in families
    model = cw.train(rows, "approved", models=families.split(",")[0], ignore=ignore, folds=2).model
    model.export(tmp_path / "m.onnx")


def test_a_model_too_wide_for_the_database_is_refused_with_options_that_work(tmp_path):
    trained = fixture("fourier").trained
    member = trained.ensemble.members[0]
    head = member.pipelines[0].heads[0]
    (linear,), times = head.predictor.outputs, 2000 // head.predictor.frequencies.shape[1] + 1
    frequencies = np.random.default_rng(0).random(head.predictor.frequencies.repeat(times, 1).shape)
    outputs = (replace(linear, coef=linear.coef.repeat(times, 0)),)
    wide = replace(head.predictor, frequencies=frequencies.astype(np.float32), outputs=outputs)
    pipeline = replace(member.pipelines[0], heads=(replace(head, predictor=wide),))
    ensemble = replace(trained.ensemble, members=(replace(member, pipelines=(pipeline,)),))
    with pytest.raises(cw.InputError, match="PostgreSQL allows 1,600") as refusal:
        cw.Model(replace(trained, ensemble=ensemble)).export(
            tmp_path / "m.sql", dialect="postgres", table="t"
        )
    _, families, _, size = str(refusal.value).rstrip(".").split()[-4:]
    smaller = cw.train(applicants(100), "approved", models=families, max_size=size, **QUICK).model
    smaller.export(tmp_path / "m.sql", dialect="postgres", table="t")


def test_the_command_replaces_nothing_by_mistake(tmp_path, capsys):
    fixture("tree").save(model := tmp_path / "model.classwise")
    saved, out = model.read_bytes(), tmp_path / "model.onnx"
    (link := tmp_path / "link.onnx").hardlink_to(model)

    def export(*arguments):
        with pytest.raises(SystemExit) as end:
            main(["export", str(tmp_path), "--out", *map(str, arguments)])
        return end.value.code, " ".join(capsys.readouterr().err.split())

    code, said = export(out)
    assert code == 0 and "agrees with the model" in said
    assert "exists already" in export(out)[1]
    assert export(out, "--overwrite", "--threshold", 0.2)[0] == 0
    assert "is an input" in export(link, "--overwrite")[1]
    assert model.read_bytes() == saved
