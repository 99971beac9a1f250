import json

import polars as pl
import pytest

import classwise as cw
from classwise.cli import main
from classwise.errors import InputError
from classwise.serve.openapi import prediction_schema
from classwise.serve.service import Service
from tests.made_up import applicants

CODES = """Column,Code,Text,Value,Prediction
Income,01,Low income,,no
income,02,No file,-9,no
debt,03,High debt,,no
region,04,Northern,NORTH,no
unused,05,Not in the model,,no
"""
NEW = [
    {"income": 20_000, "debt": 9_000, "noise": 0, "region": "south"},
    {"income": -9, "debt": 8_000, "noise": 0, "region": "north"},
    {"income": 90_000, "debt": 2_000, "noise": 0, "region": "west"},
]


@pytest.fixture(scope="module")
def model():
    has_no_file = (pl.col("approved") == "no") & (pl.col("noise") > 0.5)
    rows = applicants().with_columns(income=pl.when(has_no_file).then(-9).otherwise("income"))
    return cw.train(rows, "approved", models="logistic", special=[-9], folds=2).model


@pytest.fixture
def codes(tmp_path):
    (tmp_path / "codes.csv").write_text(CODES)
    return tmp_path / "codes.csv"


def test_refusals_get_the_wording_and_approvals_none(model, codes):
    ((frame, notes),) = model.score_batches(NEW, reason_codes=codes)
    assert frame["reason_1"].to_list() == ["Low income", "No file", None]
    assert frame["reason_code_1"].to_list() == ["01", "02", None]
    assert frame.columns[-1] == "reason_code_4"
    texts = frame.select(r"^reason_\d$").rows()
    assert "region is south" in texts[0] and "Northern" in texts[1]
    assert "does not cover 'noise'" in notes[0]


def test_columns_that_share_a_reason_give_it_once(model):
    shared = {"column": ["income", "debt"], "code": [7, 7], "text": ["Affordability"] * 2}
    frame = model.predict_table(NEW[:1], reasons=3, reason_codes=shared)
    assert frame["reason_code_1"].item() == "7"
    assert frame.row(0).count("Affordability") == 1


def test_the_command_and_the_server_agree(model, codes, tmp_path):
    saved, new, out = (str(tmp_path / name) for name in ("m.classwise", "new.csv", "out.csv"))
    model.save(saved)
    pl.DataFrame(NEW).write_csv(new)
    with pytest.raises(SystemExit, match="0"):
        main(["predict", saved, new, "--reason-codes", str(codes), "--out", out])
    service, body = Service(model, 2, codes), json.dumps(NEW).encode()
    served = [row["reason_code_1"] for row in json.loads(service.predict(body))]
    assert served == pl.read_csv(out, infer_schema=False)["reason_code_1"].to_list()
    assert json.loads(service.explain(body))[1]["reasons"][0] == {"code": "02", "text": "No file"}
    assert "null" in prediction_schema(service)["properties"]["reason_2"]["type"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("column,code\nincome,1\n", "text"),
        ("column,code,text\nincome,,Low\n", "line 2 has no code"),
        ("column,code,text\nincome,1,Low\nincome,2,High\n", "second reason"),
        ("column,code,text\nsalary,1,Low\n", "none of the model's columns"),
        ("column,code,text,value\nincome,1,Low,lots\n", "is no number"),
        ("column,code,text,prediction\nincome,1,Low,refused\n", "never predicts"),
    ],
)
def test_a_bad_table_is_refused_by_its_cause(model, codes, text, message):
    codes.write_text(text)
    with pytest.raises(InputError, match=message):
        model.predict_table(NEW, reason_codes=codes)


def test_a_category_is_shown_as_it_was_written(model):
    (why,) = model.explain([NEW[0] | {"region": "SOUTH"}])
    assert {one.column: one.shown for one in why.contributions}["region"] == "SOUTH"
