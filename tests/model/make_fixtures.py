"""Save a small model of each kind, trained on made-up data, with some rows and its answers.

Run `python -m tests.model.make_fixtures` once for each new format. The folder of a released format
is never made again: it stands for the files that users hold.
"""

import contextlib
import json
import tempfile
from dataclasses import replace
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

import classwise as cw
from classwise.compare.trials.problem import View
from classwise.compare.trials.trial import Candidate, Trial, run_trial
from classwise.families import FAMILIES
from classwise.features.encode import Encoding
from classwise.model.ensemble import Ensemble, Member
from classwise.model.migrations import FORMAT_VERSION
from tests.made_up import applicants
from tests.made_up_documents import dogs, messages, news, picture, write_photos
from tests.made_up_encoder import moods, write_encoder

FIXTURES = Path(__file__).parent / "fixtures"


def loans(n=40):
    """Return applicants as a spreadsheet saves them: money, dates and gaps as text."""
    rows = applicants(n)
    days = [date(2020, 1, 1) + timedelta(int(400 + 150 * noise)) for noise in rows["noise"]]
    return rows.drop("noise").with_columns(
        income=pl.Series([f"${income:,.2f}" for income in rows["income"]]),
        debt=rows["debt"].scatter([2, 30], None),
        applied=pl.Series([f"{day:%d/%m/%Y}" for day in days]),
    )


def bookings(n=80):
    """Return made-up rows with two dates, a time zone, a unit, a special code and rare names."""
    rng = np.random.default_rng(0)
    start = datetime(2024, 1, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo"))
    booked = [start + timedelta(int(day)) for day in rng.integers(0, 300, n)]
    wait = rng.integers(0, 30, n)
    columns = {
        "booked": [one.isoformat() for one in booked],
        "due": [
            (one + timedelta(int(days))).isoformat() for one, days in zip(booked, wait, strict=True)
        ],
        "luggage": [f"{kilos} kg" for kilos in rng.integers(5, 30, n)],
        "visits": np.where(rng.random(n) < 0.2, -9, rng.integers(0, 12, n)),
        "agent": [f"agent {min(one, 12)}" for one in rng.geometric(0.3, n)],
        "missed": wait + rng.normal(0, 8, n) > 15,
    }
    return pl.DataFrame(columns)


def wages(n=600):
    """Return made-up rows whose label follows pay against its trade's, and rent against pay."""
    rng = np.random.default_rng(0)
    trade, relative, burden = rng.integers(15, size=n), *rng.normal(0, 0.1, (2, n))
    pay = np.exp(5 + trade / 3 + relative)
    columns = {"pay": pay.round(), "rent": (pay * (0.4 + burden)).round()}
    return pl.DataFrame(columns | {"trade": [f"t{k}" for k in trade], "short": burden > relative})


def with_encodings(run, *pairs):
    """Return the run's model as an even mix of estimators, each on an encoding of our choice."""
    problem, members = run.comparison.problem, []
    width = run.model.trained.ensemble.width
    for estimator, encoding in pairs:
        one = Candidate(type(estimator).__name__, estimator, View(encoding))
        pipeline = run_trial(problem, Trial(one, None)).pipeline(one.sweep, 0, width)
        members.append(Member(one.name, "", (pipeline,)))
    ensemble = Ensemble(tuple(members), np.full(len(members), 1 / len(members)))
    return cw.Model(replace(run.model.trained, ensemble=ensemble))


def embedded():
    """Return a model that finds its made-up encoder beside it, wherever the fixtures are."""
    options = {"kind": {"note": "text"}, "keep": "note", "models": "logistic", "folds": 2}
    trained = cw.train(
        moods(), "mood", embed=write_encoder(Path("encoder")), **options
    ).model.trained
    terms, vectors = (layout := trained.extractor.layout).blocks
    vectors = replace(vectors, maker=replace(vectors.maker, name="encoder"))
    extractor = replace(trained.extractor, layout=replace(layout, blocks=(terms, vectors)))
    return cw.Model(replace(trained, extractor=extractor))


def cases(scratch):
    """Yield each name, the model, and the rows to ask it about."""

    def train(data, target, models, **options):
        return cw.train(data, target, models=models, folds=2, time_limit=600, **options)

    rows = loans()
    odd = {"income": "$900,000", "debt": None, "region": "east", "applied": "soon"}
    asked = [*rows.drop("approved").head(5).to_dicts(), odd]
    run = train(rows, "approved", None)
    for family in (*FAMILIES, "baseline"):
        yield family, run.refit(family), asked
    yield "ensemble", train(rows, "approved", "logistic,tree,bayes").refit("ensemble"), asked
    mix = with_encodings(  # A search on so few rows would choose none of these.
        run,
        (
            cw.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5),
            Encoding("raw", "native"),
        ),
        (cw.LogisticRegression(), Encoding("quantile", "target", arithmetic=2, rotation=2)),
        (cw.LogisticRegression(), Encoding("piecewise", "sparse")),
        (cw.LogisticRegression(), Encoding(categories="sparse", crosses=2, repeated_numbers=True)),
        (cw.GaussianNB(), Encoding("robust")),
        (cw.QuadraticDiscriminantAnalysis(reg_param=0.1), Encoding()),
        (cw.MultinomialNB(), Encoding(non_negative=True)),
    )
    yield "encodings", mix, asked
    network = cw.MLPClassifier((4,), n_frequencies=2, average=0.3, max_iter=5)
    yield "periodic", with_encodings(run, (network, Encoding("robust"))), asked

    booster = cw.HistGradientBoostingClassifier(max_iter=5)
    model = with_encodings(
        train(wages(), "short", "bayes", shuffle=True), (booster, Encoding("raw", arithmetic=4))
    )
    odd_wages = [{"pay": 0, "rent": 0, "trade": "new"}, {"pay": None, "rent": 9, "trade": None}]
    yield "found_features", model, [*wages().drop("short").head(5).to_dicts(), *odd_wages]

    (costs := scratch / "costs.csv").write_bytes(b"actual,predicted,cost\nno,yes,1\nyes,no,5\n")
    rules = {"threshold": 0.3, "costs": costs, "min_precision": 0.65, "coverage": 0.9}
    for option, value in rules.items():
        yield option, train(rows, "approved", "logistic", **{option: value}).model, asked

    model = train(bookings(), "missed", "logistic", special={"visits": [-9]}, shuffle=True).model
    asked = bookings().drop("missed").head(8).to_dicts()
    yield "dates_and_codes", model, [*asked, asked[0] | {"agent": "new", "visits": -9}]

    texts = [{"message": text} for text in ("Claim your FREE prize!", "lunch soon?", "", "新しい")]
    run, linear = train(messages().head(29), "label", "bayes"), cw.LogisticRegression()
    yield "text", run.model, texts
    yield "text_components", with_encodings(run, (linear, Encoding(reduce=2))), texts

    yield "embedding", embedded(), [{"note": text} for text in ("good good dog", "bad", "zebra")]

    picture(np.random.default_rng(1), "stripes").save("stripes.png")
    pictures = [{"image": "stripes.png"}]
    run = train(write_photos(scratch / "photos"), None, "logistic")
    yield "image", with_encodings(run, (linear, Encoding()), (linear, Encoding(reduce=2))), pictures

    stories = news(60).select("text", "topics")
    model = train(stories, "topics", "logistic", label_separator=";").model
    yield "multilabel", model, stories.select("text").head(5).to_dicts()
    model = train(dogs(60), ["breed", "size"], "tree").model
    yield "several_targets", model, dogs(60).select("weight", "ear").head(5).to_dicts()


def main():
    folder = FIXTURES / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(folder):
        for name, model, rows in cases(Path(scratch)):
            model.save(f"{name}.classwise")
            answers = model.predict_table(rows).drop(*rows[0], "warnings").to_dicts()
            record = {"data": "made up", "rows": rows, "answers": answers}
            Path(f"{name}.json").write_bytes(json.dumps(record, indent=1).encode() + b"\n")


if __name__ == "__main__":
    main()
