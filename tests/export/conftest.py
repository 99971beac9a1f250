import os

import numpy as np
import polars as pl
import pytest

from classwise.export.onnx.file import feed, open_session
from tests.export.databases import postgres_programs, postgres_server, run_query


@pytest.fixture(scope="session")
def postgres():
    if not postgres_programs() and not os.environ.get("CI"):
        pytest.skip("This test needs PostgreSQL, which .ci/run installs.")
    with postgres_server() as connection:
        yield connection


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def dialect(request):
    return request.param


@pytest.fixture
def in_database(dialect, request, tmp_path):
    """Exports a model, and returns what its query gives for some rows."""
    postgres = request.getfixturevalue("postgres") if dialect == "postgres" else None

    def score(model, rows, table="rows", **options):
        model.export(path := tmp_path / "model.sql", dialect=dialect, table=table, **options)
        query = path.read_bytes().decode()
        return pl.DataFrame(run_query(query, dialect, rows, table, postgres))

    return score


@pytest.fixture
def in_onnx(tmp_path):
    """Exports a model, and checks that ONNX Runtime scores some rows as it does."""

    def check(model, rows):
        model.export(path := tmp_path / "model.onnx")
        session = open_session(path.read_bytes())
        labels, proba = session.run(None, feed(model.trained.schema.columns, rows))
        expected = model.predict_proba(rows)
        expected = np.hstack(expected) if isinstance(expected, list) else expected
        np.testing.assert_allclose(proba, expected, rtol=0, atol=1e-5)
        assert labels.tolist() == model.predict(rows).tolist()
        return session

    return check
