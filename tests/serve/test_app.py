import asyncio
import base64
import html
import json
import re
import shlex
import tracemalloc
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from fastapi import Request
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import classwise as cw
from classwise.columns.column import Column
from classwise.columns.schema import Schema
from classwise.serve import guard, service
from classwise.serve.app import create_app
from classwise.serve.rows import RequestError, read_rows
from tests.made_up import applicants
from tests.model.make_fixtures import FIXTURES

ROW = {"income": 51_000, "debt": 7_000.5, "noise": 0, "region": "west", "day": "2030-02-03"}
ROW |= {"note": "pays on time"}


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    rows = applicants(200).with_columns(
        day=pl.Series([date(2030, 1, 1) + timedelta(int(n)) for n in rng.integers(90, size=200)]),
        note=pl.Series(
            [" ".join(rng.choice(["pays", "on", "time", "late"], 6)) for _ in range(200)]
        ),
    )
    rows[0, "region"] = "only-one-row"
    return cw.train(rows, "approved", models="logistic", kind={"note": "text"}, coverage=0.9).model


@pytest.fixture(scope="module")
def client(model):
    with local(create_app(model)) as client:
        yield client


def local(app, address="127.0.0.1"):
    return TestClient(app, "http://localhost", client=(address, 50_000))


def places(response):
    assert response.status_code == 422
    return [(problem["row"], problem["field"]) for problem in response.json()["detail"]]


@pytest.mark.parametrize("route", ["/predict", "/explain"])
def test_each_bad_row_is_named_with_its_field(client, route):
    short = {name: cell for name, cell in ROW.items() if name != "debt"}
    changes = [{"income": "lots"}, {"day": "soon"}, {"region": {}}, {"debt": 10**400}]
    response = client.post(route, json=[ROW, short, 7, *(ROW | change for change in changes)])
    fields = ["debt", None, "income", "day", "region", "debt"]
    assert places(response) == list(enumerate(fields, 2))
    assert "Row 4, field 'income': 'lots' is not a number" in response.text
    assert len(places(client.post(route, json=[{}] * 50))) == 20
    assert client.post(route, json=[]).json() == []


def test_rows_are_read_as_predict_reads_them(client, model):
    rows = [ROW | {"income": "$51,000", "id": "x"}, ROW | {"region": "mars"}, dict.fromkeys(ROW)]
    answers = client.post("/predict", json=rows).json()
    assert answers == model.predict_table(rows).drop(*rows[0]).to_dicts()
    assert "new category" in answers[1]["warnings"] and "refer" in answers[0]
    shouted = client.post("/predict", json=[{name.upper(): cell for name, cell in ROW.items()}])
    assert shouted.json()[0] == pytest.approx(answers[0], abs=1e-6)


def test_a_number_beside_text_keeps_its_value_where_the_decimal_mark_is_a_comma():
    schema = Schema((Column("x", "number", decimal=","),))
    raw = read_rows(b'[{"x": 1.234}, {"x": "2,5"}, {"x": null}]', schema, 10)
    assert schema.apply(raw).frame["x"].to_list() == [1.234, 2.5, None]


CELLS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters())
    | st.sampled_from(["\ud800", "\0", "1e999", "9999-12-31", "1e308", 2**63, -(10**300)]),
    st.lists,
    max_leaves=2,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.dictionaries(st.sampled_from(list(ROW)), CELLS, max_size=2), max_size=3))
def test_any_cells_get_an_answer_or_a_422_that_names_a_field(client, changes):
    body = json.dumps([ROW | change for change in changes])
    for route in ("/predict", "/explain"):
        response = client.post(route, content=body)
        if response.status_code == 200:
            assert len(response.json()) == len(changes)
        else:
            assert all(field in changes[row - 1] for row, field in places(response))


def test_openapi_is_made_from_the_schema_and_its_example_works(client):
    document = client.get("/openapi.json")
    operation = document.json()["paths"]["/predict"]["post"]
    body = operation["requestBody"]["content"]["application/json"]
    assert set(body["schema"]["items"]["required"]) == set(ROW)
    assert "west" in document.text and "only-one-row" not in document.text
    answer = operation["responses"]["200"]["content"]["application/json"]["schema"]["items"]
    assert list(client.post("/predict", json=body["example"]).json()[0]) == list(
        answer["properties"]
    )


def test_a_local_server_answers_only_to_its_own_names(client):
    for host, status in {"localhost:80": 200, "[::1]:80": 200, "other.example": 403}.items():
        assert client.post("/predict", json=[ROW], headers={"Host": host}).status_code == status


def test_other_machines_are_answered_only_with_a_key_or_in_public(model):
    def status(headers=None, **options):
        other = local(create_app(model, **options), "192.0.2.1")  # No connection is made.
        return other.post("/predict", json=[ROW], headers=headers).status_code

    assert (status(), status(public=True), status(api_key="k", public=True)) == (403, 200, 401)
    assert status({"Authorization": "Bearer k"}, api_key="k") == 200
    with pytest.raises(cw.InputError, match="api_key is empty"):
        create_app(model, api_key="")


def test_the_page_describes_the_model_and_loads_nothing(client):
    page = client.get("/docs").text
    assert page == client.get("/").text
    assert all(f">{name}</td>" in page for name in ROW)
    assert "only-one-row" not in page and "<script" not in page
    command, answer = map(html.unescape, re.findall("(?s)<code>(.*?)</code>", page))
    _, url, *_, body = shlex.split(command)
    assert page.count("://") == 1 and url == client.base_url.join("/predict")
    assert client.post(url, content=body).json() == json.loads(answer)


@pytest.mark.parametrize(
    ("start", "item", "end"),
    [(b"[", b"{},", b"{}]"), (b"[", b"[],", b"0]"), (b'[{"x":[', b"{},", b"{}]}]")],
)
def test_an_oversized_request_is_refused_before_it_is_built(start, item, end):
    body = start + item * 1_500_000 + end
    tracemalloc.start()
    with pytest.raises(RequestError) as refusal:
        read_rows(body, Schema((Column("x", "number"),)), 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert refusal.value.status == 413 and peak < 10 * len(body)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.text('{}[],"\\ aé'), min_size=1, max_size=6))
def test_rows_are_counted_whatever_their_texts_hold(texts):
    body = json.dumps([{"x": text, "other": [{}, text]} for text in texts]).encode()
    schema = Schema((Column("x", "text"),))
    assert read_rows(body, schema, len(texts)).frame.height == len(texts)
    with pytest.raises(RequestError) as refusal:
        read_rows(body, schema, len(texts) - 1)
    assert f"has {len(texts)} rows" in refusal.value.problems[0]["message"]


def test_a_row_alone_gets_the_answer_that_it_gets_among_others():
    client = local(create_app(cw.train(applicants(200), "approved", models="logistic").model))
    rows = [ROW, ROW | {"income": 9_000_000, "region": "moon"}, ROW | {"debt": None}]
    for row, together in zip(rows, client.post("/predict", json=rows).json(), strict=True):
        (alone,) = client.post("/predict", json=[row]).json()
        assert list(alone) == list(together) and alone == pytest.approx(together, abs=1e-6)


def test_the_limits_on_time_and_on_waiting_bytes(client, monkeypatch):
    assert client.post("/explain", json=[ROW] * 101).status_code == 413
    wide = ROW | dict.fromkeys(map(str, range(100_000)))
    assert places(client.post("/predict", json=[wide])) == [(1, None)]
    assert places(client.post("/explain?change=nothing", json=[ROW])) == [(None, None)]
    monkeypatch.setattr(guard, "MAX_WAITING_BYTES", 1_000)
    assert client.post("/predict", json=[ROW] * 20).status_code == 503
    assert client.post("/predict", json=[ROW]).status_code == 200
    monkeypatch.setattr(service, "MAX_SECONDS", -1)
    assert "needs more than" in client.post("/predict", json=[ROW]).text


def test_a_body_that_stalls_is_refused(monkeypatch):
    async def read():
        async with guard.BodyReader().body(
            Request({"type": "http", "headers": []}, asyncio.Event().wait)
        ):
            pass

    monkeypatch.setattr(guard, "MAX_UPLOAD_SECONDS", 0)
    with pytest.raises(guard.RequestError) as refused:
        asyncio.run(read())
    assert refused.value.status == 408


def test_a_model_of_images_takes_fewer_rows():
    client = local(create_app(cw.load(FIXTURES / "format-1" / "image.classwise")))
    refused = client.post("/predict", json=[{"image": None}] * 257)
    assert refused.status_code == 413 and "256" in refused.text


def test_neighbours_are_never_shown():
    rows = applicants(100)
    client = local(create_app(cw.train(rows, "approved", models="knn").model))
    row = {name: ROW[name] for name in rows.columns[:4]}
    shown = (
        client.post("/explain?show_rows=true", json=[row]).text + client.get("/openapi.json").text
    )
    assert "contributions" in shown
    assert not any(f"{noise:.5f}"[:-1] in shown for noise in rows["noise"])


def test_several_labels():
    rows = applicants(100).with_columns(a=pl.col("noise") > 0, b=pl.col("debt") > 8_000)
    model = cw.train(
        rows.drop("approved"), ["a", "b"], models="logistic", keep=["noise", "debt"]
    ).model
    rows = rows.select(model.feature_names_in_)[:5]
    answers = local(create_app(model)).post("/predict", json=rows.to_dicts()).json()
    assert answers == model.predict_table(rows).drop(rows.columns).to_dicts()


def test_images_arrive_as_bytes_and_never_as_paths(tmp_path):
    rng, files = np.random.default_rng(0), [tmp_path / f"{n}.png" for n in range(40)]
    for n, file in enumerate(files):
        Image.fromarray(rng.integers(120 + 100 * (n % 2), size=(12, 12), dtype=np.uint8)).save(file)
    rows = {"photo": list(map(str, files)), "class": ["dark", "light"] * 20}
    model = cw.train(rows, "class", models="logistic", kind={"photo": "image"}).model
    client = local(create_app(model))

    def send(*cells, route="/predict"):
        return client.post(route, json=[{"photo": cell} for cell in cells])

    dark, light = (base64.encodebytes(file.read_bytes()).decode() for file in files[:2])
    answers = send(dark, f"data:image/png;base64,{light}", None).json()
    assert [answer["prediction"] for answer in answers[:2]] == ["dark", "light"]
    assert send(light, route="/explain").json()[0]["prediction"] == "light"
    for cell in (str(files[0]), files[0].as_uri(), "path/abc", dark[:80], "", 5):
        assert places(send(dark, cell)) == [(2, "photo")]
    assert send(*[dark] * 257).status_code == 413
