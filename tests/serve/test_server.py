"""A real server process on loopback."""

import asyncio
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest
import uvicorn
from fastapi import Response
from uvicorn.server import ServerState

import classwise as cw
from benchmarks.serving import serving
from classwise.cli import main
from classwise.serve.guard import MAX_BODY_BYTES
from classwise.serve.server import MAX_HEADER_BYTES, _BoundedHeadersProtocol, _RedactingFormatter
from classwise.serve.service import MAX_ROWS
from tests.made_up import applicants

KEY = "a-made-up-key"
HEAD = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n".encode()
ROWS = applicants(300, seed=1).drop("approved").to_dicts()
MALFORMED = {
    b"": 400,
    b"[{": 400,
    b"\xff\xfe\xfa": 400,
    b"[" * 100_000: 400,
    b"[" + b"9" * 5_000 + b"]": 400,
    b"null": 422,
    b"[[1, 2]]": 422,
    json.dumps([ROWS[0] | {"income": "PRIVATE"}]).encode(): 422,
    json.dumps([ROWS[0]] * (MAX_ROWS + 1)).encode(): 413,
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model.classwise"
    cw.train(applicants(), "approved", models="logistic").model.save(path)
    return path


@pytest.fixture(scope="module")
def server(path):
    with serving(path, os.environ | {"CLASSWISE_API_KEY": KEY}) as (port, log):
        yield port, log


@pytest.fixture
def client(server):
    url, headers = f"http://127.0.0.1:{server[0]}", {"Authorization": f"Bearer {KEY}"}
    with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
        yield client


def answers(path, rows):
    table = cw.load(path).predict_table(rows).drop(*rows[0])
    return [pytest.approx(row, abs=1e-6) for row in table.to_dicts()]


def first_line(port, request):
    with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
        connection.sendall(request)
        return connection.makefile("rb").readline()


def test_answers_are_those_of_predict_and_explain(client, path):
    assert client.post("/predict", json=ROWS).json() == answers(path, ROWS)
    explained = client.post("/explain", json=ROWS[:2], params={"change": "income,debt"}).json()
    expected = cw.load(path).explain(ROWS[:2], change=["income", "debt"])
    assert explained == [one.to_dict() for one in expected]
    assert explained[0]["changes"]


def test_it_stays_right_among_concurrent_bad_requests_and_logs_none(client, server, path):
    bad, logged = list(MALFORMED), server[1].read_text()

    def pair(n):
        status = client.post("/predict", content=bad[n % len(bad)]).status_code
        return status == MALFORMED[bad[n % len(bad)]], *client.post(
            "/predict", json=[ROWS[n]]
        ).json()

    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(pair, range(90)))
    assert results == [(True, answer) for answer in answers(path, ROWS[:90])]
    assert server[1].read_text() == logged


def test_an_oversized_body_is_refused_whether_or_not_it_is_announced(client, server):
    assert b" 413 " in first_line(server[0], HEAD + b"Content-Length: 9999999999\r\n\r\n")
    chunks = (b" " * 1_000_000 for _ in range(MAX_BODY_BYTES // 1_000_000 + 1))
    assert client.post("/predict", content=chunks).status_code == 413
    assert client.post("/predict", json=ROWS[:1]).status_code == 200


def test_endless_headers_end_their_connection(client, server):
    with pytest.raises(ConnectionError):
        first_line(server[0], HEAD + b"Padding: " + b"a" * 30 * MAX_HEADER_BYTES + b"\r\n\r\n")
    assert client.get("/health").status_code == 200


def test_broken_and_stalled_connections_hold_nobody_up(client, server):
    assert b" 400 " in first_line(server[0], b"PRIVATE nonsense\r\n\r\n")
    with socket.create_connection(("127.0.0.1", server[0])) as stalled:
        stalled.sendall(HEAD + b"Content-Length: 100\r\n\r\n[")
        assert client.post("/predict", json=ROWS[:1]).status_code == 200
    assert client.get("/health").json() == {"status": "ok"}
    assert "PRIVATE" not in server[1].read_text() and "ERROR" not in server[1].read_text()


def test_all_but_the_health_check_needs_the_key(client):
    for wrong in ("", "Bearer", "Bearer wrong", "Basic ???", "Basic YQ"):
        client.headers["Authorization"] = wrong
        assert client.post("/predict", json=ROWS[:1]).status_code == 401
        assert client.get("/openapi.json").status_code == 401
    assert client.get("/health").status_code == 200
    assert client.get("/docs", auth=("anyone", KEY)).status_code == 200


def test_a_taken_port_and_an_empty_key_each_get_one_message(server, path, capsys, monkeypatch):
    for key, words in ((KEY, "Choose another --host or --port"), (" ", "is empty")):
        monkeypatch.setenv("CLASSWISE_API_KEY", key)
        with pytest.raises(SystemExit) as stop:
            main(["serve", str(path), "--port", str(server[0])])
        assert stop.value.code == 2 and words in capsys.readouterr().err


def test_other_machines_are_served_only_on_purpose(path, capsys, monkeypatch):
    def listen(host, port):
        raise cw.InputError("It would listen.")

    def told(*options):
        with pytest.raises(SystemExit):
            main(["serve", str(path), "--host", "0.0.0.0", *options])
        return capsys.readouterr().err

    monkeypatch.setattr("classwise.serve.server.listen", listen)
    monkeypatch.delenv("CLASSWISE_API_KEY", raising=False)
    assert "Set CLASSWISE_API_KEY to a secret, or add --public" in told()
    assert "It would listen" in told("--public")
    monkeypatch.setenv("CLASSWISE_API_KEY", KEY)
    assert "It would listen" in told()


@pytest.mark.parametrize("sent", [b"", HEAD, b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" + HEAD])
def test_headers_that_never_end_lose_their_connection(sent, monkeypatch):
    async def ask():
        config = uvicorn.Config(Response(), log_config=None, timeout_keep_alive=600)
        protocol = partial(_BoundedHeadersProtocol, config, ServerState(), {})
        ours, theirs = socket.socketpair()
        await asyncio.get_running_loop().connect_accepted_socket(protocol, theirs)
        reader, writer = await asyncio.open_connection(sock=ours)
        writer.write(sent)
        await asyncio.wait_for(reader.read(), 120)
        writer.close()
        return reader.at_eof()

    monkeypatch.setattr("classwise.serve.server.MAX_HEADER_SECONDS", 0.05)
    assert asyncio.run(ask())


def test_a_logged_exception_has_no_message():
    with pytest.raises(ValueError) as caught:
        float("private".upper())
    text = _RedactingFormatter().formatException((caught.type, caught.value, caught.tb))
    assert "ValueError" in text and "PRIVATE" not in text
