"""Running an exported query in SQLite, DuckDB, or a PostgreSQL server that is started for it."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import polars as pl
import psycopg
from psycopg import sql

from classwise.export.sql.dialects import DIALECTS
from classwise.export.sql.embedded import fill_sqlite


def postgres_programs():
    """Return the folder of PostgreSQL's programs, or None. Debian keeps them off the PATH."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    return Path(found[0]).resolve().parent if found[0] and os.name == "posix" else None


@contextmanager
def postgres_server():
    """Yield a connection to a new server, which listens only on a socket in a temporary folder."""
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [postgres_programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-k {folder} -c listen_addresses= -c fsync=off -c jit=off"
        run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            place = {"host": folder, "user": "tester", "dbname": "postgres"}
            with psycopg.connect(**place, autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "-w", "-m", "fast", "stop")


def _postgres_type(dtype):
    if dtype == pl.Datetime:
        return "timestamptz" if dtype.time_zone else "timestamp"
    if dtype.is_integer():
        return "bigint"
    if dtype.is_decimal():
        return f"numeric(30, {dtype.scale})"
    types = {pl.Float64: "float8", pl.Float32: "real", pl.Boolean: "boolean", pl.Date: "date"}
    return types.get(dtype, "text")


def run_query(query, dialect, rows, table="rows", postgres=None):
    """Put rows in a table, and return the query's columns."""
    quoted = DIALECTS[dialect].identifier(table)
    if dialect == "duckdb":
        with duckdb.connect() as database:
            database.register("given", rows.to_arrow())
            database.execute(f"CREATE TABLE {quoted} AS SELECT * FROM given")
            result = database.sql(query).to_arrow_table()
        return list(map(pl.Series, result.column_names, result.columns))
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as connection:
            fill_sqlite(connection, quoted, rows)
            return _columns(connection.execute(query))
    with postgres.transaction(force_rollback=True), postgres.cursor() as cursor:
        names = (sql.Identifier(name).as_string() for name in rows.columns)
        columns = map("{} {}".format, names, map(_postgres_type, rows.dtypes))
        cursor.execute(f"CREATE TABLE {quoted} ({', '.join(columns)})")
        with cursor.copy(f"COPY {quoted} FROM STDIN") as copy:
            for row in rows.iter_rows():
                copy.write_row(row)
        return _columns(cursor.execute(query))


def _columns(cursor):
    names, columns = [one[0] for one in cursor.description], zip(*cursor.fetchall(), strict=True)
    return [pl.Series(*pair, strict=False) for pair in zip(names, columns, strict=True)]
